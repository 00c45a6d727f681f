"""Ranks that throw, exit, crash or never call again."""

import ctypes
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from support import clean_run, first_finding, is_alive, lines_of

import ranksim


def throw():
    raise KeyError("no such shard")


def leave():
    raise SystemExit(3)


def crash():
    ctypes.string_at(0)


def vanish():
    os._exit(7)


def spin():
    while True: pass  # fmt: skip  # noqa: E701


def idle():
    while True:
        time.sleep(1)


def on_rank_1(mishap):
    def program():
        dist.barrier()
        if dist.get_rank() == 1:
            mishap()
        dist.all_reduce(torch.ones(1))

    return program


@pytest.mark.parametrize(
    ("mishap", "kind", "words", "line"),
    [
        (throw, "exception", "KeyError: 'no such shard'", "raise KeyError"),
        (leave, "exception", "sys.exit(3)", "raise SystemExit(3)"),
        (crash, "rank_lost", "was killed by SIGSEGV", "ctypes.string_at(0)"),
        (vanish, "rank_lost", "exited with status 7", "dist.barrier()"),
        (spin, "rank_lost", "made no call for 2 s of real time", "while True"),
    ],
)
def test_the_rank_is_named_with_its_line(mishap, kind, words, line):
    report = ranksim.run(on_rank_1(mishap), 3, patience="2s")
    (finding,) = report.findings
    assert (finding.kind, finding.culprits, finding.victims) == (kind, [1], [0, 2])
    assert words in finding.message
    assert any(each.startswith(line) for each in lines_of(finding, 1))
    assert lines_of(finding, 0) == ["dist.all_reduce(torch.ones(1))"]


def test_a_rank_may_be_stuck_before_its_first_call():
    def program():
        spin() if dist.get_rank() == 1 else dist.barrier()

    assert "no call for 2 s" in first_finding(program, 3, "rank_lost", [1], patience="2s").message


def test_a_rank_that_only_sleeps_is_stopped():
    late, stopped = ranksim.run(on_rank_1(idle), 3).findings
    assert (late.kind, late.culprits) == ("late_rank", [1])
    assert "did nothing but sleep or poll" in stopped.message
    assert lines_of(stopped, 1) == ["time.sleep(1)"]


def test_leaving_early_with_success_is_no_excuse():
    first_finding(on_rank_1(sys.exit), 3, "unmatched_call", [1])


def test_only_the_first_cause_prints_a_traceback(capfd):
    ranksim.run(on_rank_1(throw), 4)
    errors = capfd.readouterr().err
    assert errors.count("Traceback") == 1 and "no such shard" in errors


def test_an_error_inside_pytorch_points_at_the_callers_line():
    def program():
        torch.nn.Linear(2, 2)(torch.ones(3))

    finding = first_finding(program, 1, "exception", [0])
    assert lines_of(finding, 0) == ["torch.nn.Linear(2, 2)(torch.ones(3))"]


@pytest.mark.parametrize("mishap", [throw, crash])
def test_a_restart_follows_it_but_does_not_excuse_it(mishap):
    def program():
        if os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
            on_rank_1(mishap)()
        dist.barrier()
        return os.environ["TORCHELASTIC_RESTART_COUNT"]

    slow = {"slow": {"rank": 0, "factor": 2}}
    report = ranksim.run(program, 2, restarts=1, faults=[slow])
    assert report.results == ["1", "1"]
    assert [(each.severity, each.culprits) for each in report.findings] == [("error", [1])]
    assert [each.culprits for each in report.restarts] == [[1]]


@pytest.mark.parametrize("kind", ["crash", "hang"])
def test_a_fault_strikes_the_process(kind):
    def program():
        Path(f"pid-{dist.get_rank()}").write_text(str(os.getpid()))
        dist.barrier()
        Path(f"went-on-{dist.get_rank()}").touch()

    finding = first_finding(
        program, 2, "rank_lost", [1], faults=[{kind: {"rank": 1, "before_call": 1}}]
    )
    assert "allow restarts" in finding.help and "regroup" not in finding.help
    assert not Path("went-on-1").exists()
    assert not is_alive(Path("pid-1").read_text())


def test_no_descendant_is_left_behind():
    def program():
        sleeper = [sys.executable, "-c", "import time; time.sleep(600)"]
        return [subprocess.Popen(sleeper, start_new_session=flees).pid for flees in (False, True)]

    assert not any(map(is_alive, sum(clean_run(program, 2).results, [])))


def test_data_loaders_may_fork():
    def program():
        sampler = torch.utils.data.DistributedSampler(range(8))
        loader = torch.utils.data.DataLoader(range(8), sampler=sampler, num_workers=1)
        dist.all_reduce(total := sum(loader))
        return total.item()

    assert clean_run(program, 2).results == [28, 28]
