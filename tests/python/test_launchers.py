"""The ways in which people start a job, and jobs that never become one."""

import json
import os
import sys
from pathlib import Path

import pytest
import torch.distributed as dist
from support import clean_run, command, execute, first_finding, launch, lines_of, write

SUM = """
    import os, sys, torch, torch.distributed as dist

    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl")
    dist.all_reduce(total := torch.ones(1, device="cuda"))
    print("sum", total.item(), total.device, os.environ["GROUP_RANK"], *sys.argv[1:])
"""

SPAWN = """
    import os, sys, torch, torch.distributed as dist, torch.multiprocessing as mp

    def work(rank, size):
        os.environ.update(MASTER_ADDR="localhost", MASTER_PORT="12355")
        torch.cuda.set_device(rank)
        dist.init_process_group("nccl", rank=rank, world_size=size)
        total = torch.rand(1, device="cuda")
        BEFORE
        dist.all_reduce(total)
        print("worker", rank, "of", size)
        dist.destroy_process_group()

    if __name__ == "__main__":
        size = torch.cuda.device_count()
        START
        print("the end")
"""


def spawner(start="mp.spawn(work, (size,), size)", before="pass"):
    return write("spawn.py", SPAWN.replace("START", start).replace("BEFORE", before))


def said(done, word):
    return sorted(line for line in done.stdout.splitlines() if line.startswith(word))


def test_torchruns_flags_give_ranks_hosts_and_restarts():
    crash = write("crash.yaml", "faults: [{crash: {rank: 1, before_call: 1}}]\n")
    words = ["torchrun", "--nnodes=2", "--nproc_per_node", 1, "--max-restarts", 1]
    flags = ["--scenario", crash, "--record", "run.ranksim"]
    done = launch([*words, write("sum.py", SUM), "--nnodes", "a b"], *flags)
    assert done.returncode == 0 and len(done.report["restarts"]) == 1
    assert said(done, "sum") == [f"sum 2.0 cuda:0 {host} --nnodes a b" for host in (0, 1)]


def test_torchrun_as_a_module_replays():
    write("sum.py", SUM)
    words = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=gpu", "-m", "sum"]
    done = launch(words, "--ranks", 2, "--record", "run.ranksim")
    assert said(done, "sum") == ["sum 2.0 cuda:0 0", "sum 2.0 cuda:1 0"]
    again = command("replay", "run.ranksim", "--json", "--", *words)
    assert json.loads(again.stdout)["replay"]["same_digest"], again.stderr


@pytest.mark.parametrize(
    "text",
    [
        "echo start; torchrun --nproc-per-node 2 sum.py",
        "count=$(python3 -c 'print(2)') && torchrun --nproc-per-node $count sum.py",
        "for i in 0 1; do RANK=$i LOCAL_RANK=$i python3 sum.py & done; wait",
    ],
)
def test_a_shell_script_starts_the_job(text):
    write("sum.py", SUM)
    done = launch(["sh", "-c", text], "--ranks", 2)
    assert done.returncode == 0 and said(done, "sum") == ["sum 2.0 cuda:0 0", "sum 2.0 cuda:1 0"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--ranks 3 -- torchrun --nproc-per-node 2 ok.py", "the launcher would start 2"),
        ("-- torchrun --nproc-per-node 2 absent.py", "absent.py: there is no such script"),
        ("-- torchrun --no-such-flag ok.py", "without starting a job"),
        ("-- torchrun --nproc-per-node 9999 ok.py", "from 1 to 4096 ranks"),
    ],
)
def test_bad_input_for_torchrun(words, cause):
    write("ok.py", "open('ran', 'w')")
    done = command("exec", *words.split())
    assert done.returncode == 2 and cause in done.stderr and not Path("ran").exists()


@pytest.mark.parametrize(
    "start",
    [
        "mp.spawn(work, (size,), size)",
        "ones = [mp.Process(target=work, args=(i, size)) for i in range(size)]; "
        "[it.start() for it in ones]; [it.join() for it in ones]",
        "other = mp.get_context('spawn').Process(target=work, args=(1, size)); "
        "other.start(); work(0, size); other.join()",
        "import time; time.sleep(1); mp.start_processes(work, (size,), size, start_method='fork')",
    ],
    ids=["spawn", "fork", "beside the script", "after a sleep"],
)
def test_a_script_starts_its_own_workers(start):
    done, again = (execute(spawner(start), "--ranks", 2) for _ in range(2))
    assert said(done, "worker") == ["worker 0 of 2", "worker 1 of 2"]
    assert said(done, "the end") == ["the end"] and done.report["findings"] == []
    assert done.report["digest"] == again.report["digest"]


def test_a_script_may_poll_workers_that_are_slow_to_start():
    write("sum.py", SUM)
    script = write(
        "poll.py",
        """
        import os, subprocess, sys, time
        slow = "import select; select.select([], [], [], 11); import sum"
        places = [os.environ | {"RANK": i, "LOCAL_RANK": i} for i in "01"]
        workers = [subprocess.Popen([sys.executable, "-c", slow], env=it) for it in places]
        while any(each.poll() is None for each in workers):
            time.sleep(0.5)
        """,
    )
    done = execute(script, "--ranks", 2)
    assert done.returncode == 0 and len(said(done, "sum 2.0")) == 2


def test_a_script_starts_workers_twice():
    start = "[mp.start_processes(work, (n,), n, start_method='fork') for n in (size, 2)]"
    done = execute(spawner(start), "--ranks", 3)
    assert done.report["findings"] == [] and len(said(done, "worker")) == 5


@pytest.mark.parametrize(
    ("before", "kind", "line"),
    [
        ("if rank == 1: return", "unmatched_call", None),
        ("1 / (1 - rank)", "exception", "1 / (1 - rank)"),
        ("if rank == 1: os.abort()", "rank_lost", "if rank == 1: os.abort()"),
    ],
)
def test_a_workers_failure_is_the_cause(before, kind, line):
    (finding,) = execute(spawner(before=before), "--ranks", 2).report["findings"]
    assert finding["kind"] == kind and (line is None or lines_of(finding, 1) == [line])


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        ("mp.spawn(work, (size,), size); raise KeyError('late')", "KeyError: 'late'"),
        ("mp.spawn(work, (3,), 2)", "the job has 2 GPUs; --ranks sets how many"),
        ("mp.start_processes(print, (), 2, start_method='fork')", "none of them called"),
        (
            "mp.start_processes(lambda _: dist.init_process_group(), (), 2, start_method='fork')",
            "environment variable RANK expected",
        ),
        (
            "import subprocess; open('w.py', 'w').write('import spawn; spawn.work(int(spawn.sys"
            ".argv[1]), 2); raise SystemExit(3)'); "
            "[it.wait() for it in [subprocess.Popen([sys.executable, 'w.py', i]) for i in '01']]",
            "exited with status 3",
        ),
        ("mp.spawn(work, (2,), 1)", "rank 1 never called init_process_group"),
    ],
)
def test_a_script_that_starts_workers_wrongly_fails(start, cause):
    done = execute(spawner(start), "--ranks", 2, "--patience", "5s")
    assert done.returncode == 1 and cause in done.stdout


def test_a_crashed_worker_restarts_the_script():
    crash = write("crash.yaml", "restarts: 1\nfaults: [{crash: {rank: 1, before_call: 1}}]\n")
    start = "mp.start_processes(work, (size,), size, start_method='fork')"
    done = execute(spawner(start), "--ranks", 2, "--scenario", crash)
    assert done.returncode == 0 and len(done.report["restarts"]) == 1
    assert said(done, "the end") == ["the end"]


def test_a_search_over_a_script_with_workers():
    start = "mp.start_processes(work, (size,), size, start_method='fork')"
    script = spawner(start, before="assert rank or total < 0.5")
    search = execute(script, "--ranks", 2, "--seeds", 16, "--no-shrink").report["search"]
    assert 0 < search["failures"] < 16


def test_ranks_that_never_meet_do_not_pass():
    done = execute(write("alone.py", "print('training')"), "--ranks", 2)
    (finding,) = done.report["findings"]
    assert done.returncode == 1 and finding["kind"] == "no_group"
    assert "ranks 0-1 ran to the end without calling init_process_group" in done.stdout
    assert execute("alone.py", "--ranks", 1).returncode == 0


def test_worlds_of_one_do_not_pass():
    def program():
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        dist.barrier()

    finding = first_finding(program, 2, "no_group", [0, 1], init=False)
    assert "with a world size of 1" in finding.message
    assert "HashStore" in lines_of(finding, 0)[0]
    clean_run(program, 2, init=False, checks={"drop": ["no_group"]})


@pytest.mark.parametrize(
    ("terms", "words"),
    [
        (("nccl", "tcp://localhost:2"), "nccl at port 2"),
        (("gloo", "tcp://localhost:1"), "gloo at port 1"),
    ],
)
def test_ranks_that_disagree_on_the_port_or_backend_do_not_pass(terms, words):
    def program():
        rank = int(os.environ["RANK"])
        dist.init_process_group(
            *terms if rank == 2 else ("nccl", "tcp://localhost:1"), rank=rank, world_size=3
        )

    assert (
        f"rank 2 called init_process_group for ranks 0-2, with {words}"
        in first_finding(program, 3, "no_group", [2], init=False).message
    )


def test_ranks_that_meet_at_different_files_do_not_pass(tmp_path):
    def program():
        rank = int(os.environ["RANK"])
        (folder := tmp_path / str(rank // 2)).mkdir(exist_ok=True)
        dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=3)
        dist.barrier()

    assert "1/store" in first_finding(program, 3, "no_group", [2], init=False).message
