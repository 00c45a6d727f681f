"""torchrun and `accelerate launch`, which read their own flags, and then start nothing.

Asked to describe the job, a launcher writes down what it would have started. Inside a script, it
starts its workers plainly, and they become ranks as any script's do.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any, NoReturn

from ranksim import _errors, _hooks, _posting, _workers

_TORCHRUN = "torch.distributed.launcher.api"
_ACCELERATE = "accelerate.commands.launch"


def _describe(
    command: list[str], variables: dict[str, str], hosts: int, per_host: int, restarts: int
) -> NoReturn:
    before = _posting.current["variables"]
    job = {
        "command": command,
        "variables": {name: text for name, text in variables.items() if before.get(name) != text},
        "hosts": hosts,
        "ranks_per_host": per_host,
        "restarts": restarts,
    }
    text = json.dumps(job, ensure_ascii=False)
    Path(_posting.current["workspace"], "job").write_text(text, "utf-8", "replace")
    sys.stdout.flush()
    os._exit(0)


def _describe_torchrun(config: Any, entrypoint: Any, arguments: list[str], **_: Any) -> NoReturn:
    # With --run-path it is a function, which runs the script.
    program = entrypoint if isinstance(entrypoint, str) else sys.executable
    shape = config.max_nodes, config.nproc_per_node, config.max_restarts
    _describe([program, *arguments], dict(os.environ), *shape)


def _describe_one_process(arguments: Any) -> NoReturn:
    command, variables = sys.modules[_ACCELERATE].prepare_simple_launcher_cmd_env(arguments)
    _describe(command, variables, hosts=1, per_host=1, restarts=0)


def _start_workers(config: Any, entrypoint: Any, arguments: list[Any], **_: Any) -> dict[int, Any]:
    from torch.distributed.elastic import multiprocessing as elastic
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
    from torch.distributed.elastic.utils import macros

    per_host, size = config.nproc_per_node, config.nproc_per_node * config.max_nodes
    if size > _posting.current["size"]:
        raise _errors.UsageError(
            f"torchrun is to start {size} workers, but the job has {_posting.current['size']} "
            "GPUs; --ranks sets how many"
        )

    def variables_of(rank: int) -> dict[str, str]:
        numbers = {"RANK": rank, "ROLE_RANK": rank, "WORLD_SIZE": size, "ROLE_WORLD_SIZE": size}
        numbers |= {"LOCAL_RANK": rank % per_host, "LOCAL_WORLD_SIZE": per_host}
        numbers |= {"GROUP_RANK": rank // per_host, "GROUP_WORLD_SIZE": config.max_nodes}
        return {name: str(number) for name, number in numbers.items()}

    _workers.leave_it_to_the_first_copy()
    workers = elastic.start_processes(
        name=config.role,
        entrypoint=entrypoint,
        args={
            rank: tuple(macros.substitute(arguments, str(rank % per_host))) for rank in range(size)
        },
        envs={rank: variables_of(rank) for rank in range(size)},
        logs_specs=elastic.DefaultLogsSpecs(log_dir=_posting.current["meeting_place"]),
        start_method=config.start_method,
    )
    result = workers.wait(period=config.monitor_interval)
    if result.failures:
        raise ChildFailedError(config.role, result.failures)
    results: dict[int, Any] = result.return_values
    return results


def _replace(module: str, name: str, function: object) -> None:
    _hooks.after_import(module, lambda loaded: setattr(loaded, name, function))


def describe_the_job() -> None:
    _posting.current["variables"] = dict(os.environ)
    _replace(_TORCHRUN, "launch_agent", _describe_torchrun)
    _replace(_ACCELERATE, "simple_launcher", _describe_one_process)


def start_workers_plainly() -> None:
    _replace(_TORCHRUN, "launch_agent", _start_workers)
