"""Has the command run functions on ranks that are forked from this process."""

import atexit
import contextlib
import functools
import io
import json
import os
import pickle
import shutil
import socket
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, NoReturn

from ranksim import _errors, _fork_server, _gpu, _hooks, _link, _posting, _rank
from ranksim._gpu import _sharing

_BAD_INPUT = 2

# They have ended their ranks, and are exiting.
_ending_servers: list[int] = []


def _find_command() -> str:
    named = os.environ.get("RANKSIM_COMMAND")
    if found := shutil.which(named or "ranksim"):
        return found
    if named:
        raise FileNotFoundError(f"RANKSIM_COMMAND is {named!r}, and there is no such program")
    raise FileNotFoundError("put the command ranksim on the PATH, or its path in RANKSIM_COMMAND")


def _spell(value: Any) -> str:
    if isinstance(value, timedelta):
        return f"{_link.nanoseconds(value)}ns"
    raise TypeError(f"expected a setting that a scenario file could hold, got {value!r}")


def skip_types() -> tuple[type[BaseException], ...]:
    pytest, unittest = sys.modules.get("pytest"), sys.modules.get("unittest")
    from_pytest = (pytest.skip.Exception, pytest.xfail.Exception) if pytest else ()
    return (*from_pytest, *((unittest.SkipTest,) if unittest else ()))


class _ResultPickler(pickle.Pickler):
    """Moves tensors to the CPU, since the caller has no virtual GPUs."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, sys.modules["torch"].Tensor) and value.is_cuda:
            return value.detach().cpu().__reduce_ex__(pickle.DEFAULT_PROTOCOL)
        return NotImplemented


def _be_rank(
    function: Callable[[], Any], init: bool | str, folder: Path, keeps_result: bool
) -> int:
    import torch.distributed as dist

    result_file = folder / f"result-{_link.current().rank}"
    error: BaseException | None = None
    status = 0
    try:
        result_file.unlink(missing_ok=True)
        if init:
            dist.init_process_group("nccl" if init is True else init)
        result = function()
        if keeps_result and result is not None:
            _ResultPickler(pickled := io.BytesIO()).dump(result)
            result_file.write_bytes(pickled.getvalue())
    except skip_types() as skip:
        (folder / f"skip-{skip_types().index(type(skip))}").write_text(str(skip))
        _link.current().ask("skip", reason=str(skip))
    except SystemExit as leaving:
        status = _errors.status_for(leaving.code)
        error = leaving if status else None
    except BaseException as thrown:
        error, status = thrown, 1
        sys.excepthook(type(thrown), thrown, thrown.__traceback__)
    sys.stdout.flush()
    sys.stderr.flush()
    _rank.say_goodbye(error, status)
    return status


def _be_fork_server(orders: socket.socket, be_rank: Callable[[], int], has_gpus: bool) -> NoReturn:
    """Nothing may return or be raised from here, into a second copy of the caller."""
    status = 1
    try:
        import torch

        # A pool of threads does not survive a fork.
        torch.set_num_threads(1)
        # OpenMP starts afresh in each fork, and would then take every core.
        os.environ.setdefault("OMP_NUM_THREADS", "1")
        # It speaks of this machine's GPUs.
        os.environ.pop("CUDA_VISIBLE_DEVICES", None)
        if not has_gpus:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        sys.stdout, sys.stderr = (open(each, "w", buffering=1, closefd=False) for each in (1, 2))
        _rank.prepare(has_gpus)
        _sharing.prepare_to_fork(_fork_server.first_order(orders))
        _rank.attach(*_fork_server.fork_ranks(orders), _posting.current)
        status = be_rank()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


@contextlib.contextmanager
def _fork_server_for(be_rank: Callable[[], int], has_gpus: bool) -> Iterator[int]:
    """Yields the descriptor for its orders."""
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with theirs:
        fork_server = _fork_server.fork()
        if fork_server == 0:
            ours.close()
            _be_fork_server(theirs, be_rank, has_gpus)
    try:
        yield ours.fileno()
    finally:
        ours.shutdown(socket.SHUT_WR)
        # It has been reset if the server has died with orders unread.
        with contextlib.suppress(ConnectionError):
            ours.recv(1)
        ours.close()
        _ending_servers.append(fork_server)


@atexit.register
def _reap_servers() -> None:
    while _ending_servers:
        with contextlib.suppress(ChildProcessError):
            os.waitpid(_ending_servers.pop(), 0)


@contextlib.contextmanager
def run_command(
    name: str,
    functions: Sequence[Callable[[], Any]],
    flags: dict[str, Any],
    settings: dict[str, Any],
    *,
    init: bool | str,
    gpus: bool,
    keeps_results: bool = False,
    switches: Sequence[str] = (),
) -> Iterator[Path]:
    """Yields a folder with `report.json`, `report.txt` and the ranks' `result-N`.

    It raises ValueError for bad input.
    """
    if flags["scenario"] is not None and settings:
        raise ValueError(f"expected a scenario or settings, got both: {', '.join(settings)}")
    if _link.active:
        raise ValueError("expected a call from outside any rank, since runs do not nest")
    command = [_find_command(), name, *switches]
    _fork_server.preload()
    _rank.load_own_modules(gpus)
    if gpus:
        _gpu.library_path()
    else:
        command.append("--no-gpus")

    with tempfile.TemporaryDirectory(prefix="ranksim-") as path:
        folder = Path(path)
        flags = flags | {"report": folder / "report.json", "internal-text": folder / "report.txt"}
        if settings:
            flags["scenario"] = folder / "settings"
            text = json.dumps(settings, default=_spell, ensure_ascii=False)
            flags["scenario"].write_text(text, "utf-8")
        for flag, value in flags.items():
            if value is not None:
                command.append(
                    f"--{flag}={_spell(value) if isinstance(value, timedelta) else value}"
                )

        _hooks.index_modules()
        with contextlib.ExitStack() as servers:
            ranks = (
                functools.partial(_be_rank, it, init, folder, keeps_results) for it in functions
            )
            orders = [servers.enter_context(_fork_server_for(each, gpus)) for each in ranks]
            command.append(f"--internal-fork-server={','.join(map(str, orders))}")
            done = subprocess.run(command, pass_fds=orders)
            _reap_servers()
        complaint = folder / "report.txt"
        if (folder / "report.json").exists():
            yield folder
        elif done.returncode == _BAD_INPUT and complaint.exists():
            raise ValueError(complaint.read_text(errors="replace").replace(f"{path}/", ""))
        else:
            raise RuntimeError(f"{command[0]} ended with status {done.returncode}, and no report")


def raise_any_skip(folder: Path) -> None:
    for index, kind in enumerate(skip_types()):
        if (skip := folder / f"skip-{index}").exists():
            raise kind(skip.read_text())
