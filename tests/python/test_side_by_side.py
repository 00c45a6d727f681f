"""Ranks compute at once, and all that they share stays in one order."""

import ctypes
import os
import sys
import time
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from support import clean_run, command, execute, first_finding, write

import ranksim
from ranksim import _link

RANKS = 3


@pytest.fixture(autouse=True)
def all_at_once(monkeypatch):
    monkeypatch.setenv("RANKSIM_AT_ONCE", str(RANKS))


def compute(seconds):
    ctypes.CDLL(None).usleep(int(seconds * 1e6))


def line_up():
    """The ranks go on in the order of their numbers, and in real time the first is the slowest."""
    time.sleep(0)
    time.sleep(1 + dist.get_rank() * 1e-5 - _link.current().now / 1e9)
    compute(0.05 * (RANKS - 1 - dist.get_rank()))


def test_ranks_compute_at_the_same_time():
    # ranksim does not see these.
    pipes = [os.pipe() for _ in range(RANKS)]

    def program():
        dist.all_reduce(torch.ones(1))
        for _, entrance in pipes:
            os.write(entrance, b".")
        return [os.read(pipes[dist.get_rank()][0], 1) for _ in pipes]

    clean_run(program, RANKS, patience="10s")


def test_one_at_a_time_gives_the_same_run(monkeypatch):
    def program():
        torch.cuda.set_device(dist.get_rank())
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 8).cuda())
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        spans = []
        for _ in range(2):
            model(torch.randn(4, 8, device="cuda")).sum().backward()
            optimizer.step()
            dist.all_reduce(torch.ones(1, device="cuda"))
            torch.cuda.synchronize()
            began = time.clock_gettime(time.CLOCK_MONOTONIC)
            compute(0.01)
            spans.append((began, time.clock_gettime(time.CLOCK_MONOTONIC)))
        return spans

    together = clean_run(program, RANKS)
    monkeypatch.setenv("RANKSIM_AT_ONCE", "1")
    alone = clean_run(program, RANKS)
    assert (alone.digest, alone.virtual_time) == (together.digest, together.virtual_time)
    moments = sum(sorted(sum(alone.results, [])), ())
    assert list(moments) == sorted(moments)


def test_output_comes_in_the_order_of_virtual_time(capfd):
    def program():
        rank = dist.get_rank()
        compute(0.05 * (RANKS - 1 - rank))
        print("first", rank)
        line_up()
        print("print", rank)
        os.write(1, f"write {rank}\n".encode())
        os.system(f"echo child {rank}")

    clean_run(program, RANKS)
    expected = [f"first {rank}" for rank in range(RANKS)]
    expected += [f"{it} {rank}" for rank in range(RANKS) for it in ("print", "write", "child")]
    assert capfd.readouterr().out.splitlines() == expected


def append(rank):
    with open("log", "a") as log:
        log.write(str(rank))


def count_lines(rank, held):
    held.write(b"\n")
    return held.tell() - 1


def count_folders(rank, _):
    count = sum(os.path.exists(f"mark-{each}") for each in range(RANKS))
    os.mkdir(f"mark-{rank}")
    return count


def count_checkpoints(rank, _):
    torch.save(torch.ones(1), f"part-{rank}.pt")
    return len(list(Path().glob("part-*"))) - 1


@pytest.mark.parametrize("count_earlier", [count_lines, count_folders, count_checkpoints])
def test_files_are_used_in_that_order(count_earlier):
    def program():
        held = open("log", "ab", buffering=0) if count_earlier is count_lines else None
        line_up()
        return count_earlier(dist.get_rank(), held)

    assert ranksim.run(program, RANKS).results == [0, 1, 2]


def test_what_a_rank_prints_before_it_dies_out_of_turn_is_kept(capfd):
    def program():
        line_up()
        print("rank", dist.get_rank())
        if dist.get_rank() == 2:
            os.abort()

    first_finding(program, RANKS, "rank_lost", [2])
    assert capfd.readouterr().out.splitlines() == ["rank 0", "rank 1", "rank 2"]


@pytest.mark.parametrize("fault", ["crash", "hang"])
def test_a_fault_does_not_cut_computing_short(fault):
    def program():
        line_up()
        compute(0.1)
        append(dist.get_rank())
        dist.barrier()

    faults = [{fault: {"rank": 1, "at": "1000150us"}}]
    first_finding(program, RANKS, "rank_lost", [1], faults=faults)
    assert Path("log").read_text() == "012"


def test_waiting_for_a_turn_takes_no_patience():
    def program():
        line_up()
        while dist.get_rank() == 0:
            compute(1)
        append(dist.get_rank())

    report = ranksim.run(program, RANKS, patience="1s")
    assert [(it.kind, it.culprits) for it in report.findings] == [("rank_lost", [0])]
    assert Path("log").read_text() == "12"


@pytest.mark.parametrize("has_made_a_call", [False, True])
def test_waiting_for_a_core_takes_no_patience(has_made_a_call):
    def program():
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        if has_made_a_call:
            time.sleep(1)
        for _ in range(7):
            if os.fork() == 0:
                while True:
                    pass
        end = time.clock_gettime(time.CLOCK_PROCESS_CPUTIME_ID) + 0.4
        while time.clock_gettime(time.CLOCK_PROCESS_CPUTIME_ID) < end:
            pass

    clean_run(program, 1, patience="2s")


def test_only_the_cores_that_the_job_may_use_count(monkeypatch):
    def program():
        line_up()
        began = time.clock_gettime(time.CLOCK_MONOTONIC)
        compute(0.3)
        return began, time.clock_gettime(time.CLOCK_MONOTONIC)

    monkeypatch.delenv("RANKSIM_AT_ONCE")
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        (_, first_end), _, (third_start, _) = clean_run(program, RANKS).results
    finally:
        os.sched_setaffinity(0, cores)
    assert first_end < third_start


def test_the_flag_overrides_the_variable():
    script, bad = write("sleep.py", "import time; time.sleep(1)"), {"RANKSIM_AT_ONCE": "0"}
    assert execute(script, "--ranks", 1, "--at-once", 1, env=bad).returncode == 0
    refused = command("exec", "--ranks", 1, "--", sys.executable, script, env=bad)
    assert refused.returncode == 2 and "RANKSIM_AT_ONCE: expected at least 1" in refused.stderr
