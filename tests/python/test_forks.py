"""The ranks of `ranksim exec` share one import of PyTorch, and each must seem to start afresh."""

import ctypes
import gzip
import importlib
import json
import os
import sys
from pathlib import Path

import pytest
from support import execute, launch, write

from ranksim import _hooks

SHOW = """
    import atexit, gzip, json, os, random, sys
    rank = os.environ["RANK"]
    seen = {"had_torch": "torch" in sys.modules, "random": random.random()}
    os.environ.update(TORCH_SHOW_CPP_STACKTRACES="1", PYTORCH_JIT="0", OMP_NUM_THREADS="2")
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ["LOCAL_RANK"]
    print("before", rank)
    from torch.distributed import all_reduce, init_process_group
    import numpy, torch
    os.environ["TORCHDYNAMO_VERBOSE"] = "1"
    import torch._dynamo

    class Last:
        def __del__(self):
            self.file.write("finalised")

    init_process_group("nccl")
    all_reduce(total := torch.rand(1, device="cuda"))
    seen |= {"argv": sys.argv, "path": sys.path[0], "name": __name__, "total": total.item()}
    seen |= {"jit": bool(torch.jit._state._enabled), "threads": torch.get_num_threads()}
    seen |= {"gpus": torch.cuda.device_count(), "numpy": numpy.random.rand()}
    seen |= {"verbose": torch._dynamo.config.verbose, "variables": sorted(os.environ)}
    seen |= {"shares": "libtorch" in open(f"/proc/{os.getppid()}/maps").read(), "hash": hash("a")}
    # Nothing closes these files.
    json.dump(seen, file := open(f"seen-{rank}", "w"))
    torch.held = gzip.open(f"held-{rank}", "wt")
    atexit.register(torch.held.write, "at exit")
    last = Last()
    last.file = open(f"last-{rank}", "w")
"""


def seen_by(ranks):
    return [json.loads(Path(f"seen-{rank}").read_text()) for rank in range(ranks)]


def test_a_fork_sees_what_a_new_process_does():
    write("show.py", SHOW)
    words = ["torchrun", "--nproc-per-node", 2, "-m", "show", "${local_rank}"]
    forked = launch(words)
    forks = seen_by(2)
    assert forked.returncode == 0 and forked.stdout.count("before") == 2
    assert gzip.open("held-1", "rt").read() == "at exit"
    assert Path("last-1").read_text() == "finalised"

    assert launch(words, env={"RANKSIM_FRESH": "1"}).report["digest"] == forked.report["digest"]
    for fork, fresh in zip(forks, seen_by(2), strict=True):
        fresh["variables"].remove("RANKSIM_FRESH")
        assert fork.pop("shares") and not fresh.pop("shares") and fork == fresh
    assert forks[1]["argv"][1:] == ["1"] and forks[1]["verbose"] and not forks[1]["jit"]


def test_many_ranks_share_pytorch_and_each_ends_in_its_own_way():
    script = write(
        "ends.py",
        """
        import json, os, sys
        import torch.distributed as dist, torch
        dist.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
        model(torch.ones(2)).sum().backward()
        torch.optim.SGD(model.parameters()).step()
        sizes = dict(line.split()[:2] for line in open("/proc/self/smaps_rollup"))
        rank = dist.get_rank()
        with open(f"seen-{rank}", "w") as file:
            json.dump([hash("a"), os.getppid(), int(sizes["Private_Dirty:"]) >> 10], file)
        if rank == 1:
            sys.exit(0)
        if rank == 2:
            raise SystemExit(4)
        for leave in (sys.exit, lambda: exec("raise SystemExit(4)")) * (rank == 3):
            try:
                leave()
            except SystemExit as leaving:
                if leaving.code:
                    raise
        """,
    )
    findings = execute(script, "--ranks", 16).report["findings"]
    assert [(it["kind"], it["culprits"]) for it in findings] == [("exception", [2, 3])]
    hashes, parents, mebibytes = zip(*seen_by(16), strict=True)
    assert len(set(parents)) == 2 and max(mebibytes) < 40
    assert all(hashes[0] != hashes[stride] for stride in (1, 2, 4, 8))


def test_a_search_varies_the_order_of_sets_and_each_seed_repeats_its_own():
    text = "import os; open('hashes-' + os.environ['RANK'], 'a').write(f'{hash(\"a\")} ')"
    script = write("hashes.py", text)

    def hashes(*flags):
        launch([sys.executable, script], "--ranks", 2, "--no-gpus", *flags)
        files = [Path(f"hashes-{rank}") for rank in range(2)]
        seen = [file.read_text().split() for file in files]
        for file in files:
            file.unlink()
        return seen

    first, second = hashes("--seed", 30, "--seeds", 4, "--jobs", 1, "--no-guide", "--no-shrink")
    assert len(set(first)) == 1 and len({*first, *second}) == 3
    assert hashes("--seed", 1_000_000_033) == [first[-1:], second[-1:]]


def test_a_rank_with_settings_of_its_own_starts_afresh():
    script = write(
        "own.py",
        """
        import json, os
        if os.environ["RANK"] == "1":
            os.environ["PYTORCH_JIT"] = "0"
        import torch
        torch.distributed.init_process_group("gloo")
        with open("seen-" + os.environ["RANK"], "w") as file:
            json.dump(bool(torch.jit._state._enabled), file)
        os.environ["TORCH" + "DYNAMO_VERBOSE"] = "1"
        """,
    )
    done = execute(script, "--ranks", 2, env={"PYTHONHASHSEED": "7"})
    assert done.returncode == 0 and seen_by(2) == [True, False]
    assert done.stderr.count("own.py:8: RuntimeWarning: TORCHDYNAMO_VERBOSE may have no") == 1


def test_no_rank_gets_the_settings_of_the_one_that_was_rehearsed():
    script = write(
        "own.py",
        """
        import json, os, tempfile
        rank = os.environ["RANK"]
        os.environ.update(TMPDIR=rank, TORCHDYNAMO_VERBOSE=str(int(rank == "2")))
        import torch._dynamo
        torch.distributed.init_process_group("gloo")
        shares = hasattr(os.putenv, "__wrapped__")
        folder = os.path.basename(tempfile.gettempdir())
        with open(f"seen-{rank}", "w") as file:
            json.dump([folder, torch._dynamo.config.verbose, shares], file)
        """,
    )
    for rank in range(4):
        os.mkdir(str(rank))
    assert execute(script, "--ranks", 4).returncode == 0
    assert seen_by(4) == [[str(rank), rank == 2, rank != 2] for rank in range(4)]


def test_a_module_beside_the_script_hides_one_that_pytorch_uses():
    write("cProfile.py", "is_mine = True")
    script = write("own.py", "import torch, cProfile; print(cProfile.is_mine)")
    assert execute(script, "--ranks", 1).stdout.startswith("True")


HAS_LANDLOCK = ctypes.CDLL(None).syscall(444, None, 0, 1) > 0
NATIVE = f"c = ctypes.CDLL(None); c.write(c.open(b'log', {os.O_WRONLY | os.O_APPEND}), b'.', 1)"


@pytest.mark.parametrize(
    "effect",
    ["open('log', 'a').write('.')", "os.system('printf . >>log')", *[NATIVE] * HAS_LANDLOCK],
)
def test_what_comes_before_the_import_happens_once_for_each_rank(effect):
    Path("torch.py").touch()
    Path("log").touch()
    text = f"import ctypes, os; {effect}; print(input()); import torch"
    done = launch([sys.executable, "-c", text], "--ranks", 1, input="typed\n")
    assert done.stdout.startswith("typed\n") and Path("log").read_text() == "."


def test_a_reloaded_module_makes_a_fork_look_at_no_other(monkeypatch):
    module = importlib.import_module("colorsys")
    importlib.import_module("stringprep")
    _hooks.index_modules()
    looked_at = []
    monkeypatch.setattr(_hooks, "origin_of", looked_at.append)

    # That moves it to the end of sys.modules.
    importlib.reload(module)
    monkeypatch.setitem(sys.modules, "newcomer", module)
    _hooks.index_modules()

    assert looked_at == [module.__file__]
