import os
import time

import pytest
import torch
import torch.distributed as dist
from support import clean_run, execute, first_finding, line_at, write

import ranksim


def touchy_sum():
    """It is 0, 1 or 2, by the order of adding."""
    total = torch.tensor([1e8, 1.0, -1e8, 1.0][dist.get_rank()], device=f"cuda:{dist.get_rank()}")
    dist.all_reduce(total)
    return total


def algorithms_in(report):
    return [each["algorithm"] for each in report.json["plans"]]


def test_a_script_pins_its_own_plan():
    def job():
        os.environ["NCCL_ALGO"] = "NVLS"
        return touchy_sum().item()

    report = clean_run(job, 4)

    assert (report.results, algorithms_in(report)) == ([2] * 4, ["NVLS"])


def test_ranks_must_agree_on_the_variables():
    def job():
        if dist.get_rank() == 2:
            os.environ["NCCL_PROTO"] = "Simple"
        touchy_sum()

    assert "NCCL_PROTO=simple on rank 2" in first_finding(job, 4, "mismatch", [2]).message


def test_a_bad_variable_is_an_error_of_the_first_call():
    def job():
        os.environ["NCCL_ALGO"] = "Rnig"
        touchy_sum()

    assert "NCCL_ALGO" in first_finding(job, 4, "usage", [0, 1, 2, 3]).message


def test_deterministic_algorithms_and_gloo_do_without_the_switch(monkeypatch):
    def job(backend, is_deterministic=False):
        torch.use_deterministic_algorithms(is_deterministic)
        dist.init_process_group(backend)
        dist.all_reduce(torch.ones(2**20, device=f"cuda:{dist.get_rank()}"))

    assert algorithms_in(clean_run(lambda: job("nccl"), 6, init=False)) == ["NVLS"]
    assert algorithms_in(clean_run(lambda: job("nccl", True), 6, init=False)) == ["Ring"]
    monkeypatch.setenv("NCCL_ALGO", "PAT")
    assert algorithms_in(clean_run(lambda: job("gloo"), 6, init=False)) == ["Ring"]


def test_outputs_reach_the_report():
    def job():
        ranksim.output("matrix", torch.arange(6, device="cuda").view(2, 3).T)
        ranksim.output("number", 0.1)

    outputs = clean_run(job, 1).json["outputs"]

    assert [(it["name"], it["shape"], it["values"]) for it in outputs] == [
        ("matrix", [3, 2], [0, 3, 1, 4, 2, 5]),
        ("number", [], [0.1]),
    ]
    ranksim.output("outside", 1)


def test_a_search_gives_the_spread_and_passes():
    def job():
        torch.cuda.set_device(dist.get_rank())
        total = touchy_sum()
        ranksim.output("total", total)
        # Its length follows the sum, but the program's course does not.
        dist.all_gather_object([None] * 4, "x" * 100 * int(total))

    search = clean_run(job, 4, plans=6).json["search"]

    assert [(it["name"], it["low"], it["high"]) for it in search["spreads"]] == [("total", 0, 2)]


def test_a_search_fails_a_tolerance_and_its_line_repeats_that(monkeypatch):
    @ranksim.rank_test(ranks=4, plans=6)
    def test():
        assert touchy_sum().item() < 1.5

    with pytest.raises(ranksim.Failed) as failure:
        test()
    first, second = failure.value.report.findings

    assert (first.kind, second.kind) == ("order_dependence", "exception")
    assert line_at(first.sites[0]) == "dist.all_reduce(total)"
    monkeypatch.setenv(
        "RANKSIM_VARIANT", str(failure.value).split("RANKSIM_VARIANT=")[1].split()[0]
    )
    with pytest.raises(ranksim.Failed, match="error.exception") as again:
        test()
    assert "search" not in again.value.report.json


def test_exec_fails_a_branch():
    script = write(
        "stopping.py",
        """
        import torch, torch.distributed as dist
        dist.init_process_group("nccl")
        for step in range(2):
            loss = torch.tensor([1e8, 1.0, -1e8, 1.0][dist.get_rank()])
            dist.all_reduce(loss)
            if loss < 0.5:
                break
        dist.destroy_process_group()
        """,
    )
    done = execute(script, "--ranks", 4, "--plans", 4, "--record-dir", "")

    assert done.returncode == 1
    assert "makes all_reduce #2 on world" in done.report["findings"][0]["message"]
    assert f"--variant {done.report['search']['variant']} --" in done.stdout


def test_numbers_are_read_once_and_a_groups_options_count():
    def job():
        touchy_sum()
        os.environ |= {"NCCL_MAX_NCHANNELS": "1", "NCCL_ALGO": "Tree"}
        options = dist.ProcessGroupNCCL.Options()
        options.config.max_ctas = 3
        dist.all_reduce(
            torch.ones(2**20, device=f"cuda:{dist.get_rank()}"),
            group=dist.new_group(pg_options=options),
        )

    plans = clean_run(job, 4).json["plans"]

    assert [it["max_channels"] for it in plans if it["algorithm"] == "Tree"] == [3]


def test_a_branch_on_the_time_is_not_blamed_on_a_sum():
    def job():
        torch.cuda.set_device(dist.get_rank())
        touchy_sum().item()
        start = time.perf_counter_ns()
        # A short call is over before the host has made its next.
        dist.all_reduce(torch.empty(1 << 26, device="meta"))
        ranksim.output("time", time.perf_counter_ns() - start)

    report = ranksim.run(job, 4, plans=6)

    assert report.passed
    assert "timing alone" in report.findings[-1].message


def test_an_infinity_outside_a_sum_is_an_overflow():
    def job():
        inverse = 1 / (touchy_sum().view(1) - 2)
        dist.all_gather([torch.empty_like(inverse) for _ in range(4)], inverse)

    assert "is finite under" in ranksim.run(job, 4, plans=20).findings[0].message


def test_a_search_of_all_tests_runs_a_pinned_one_once(monkeypatch):
    monkeypatch.setenv("RANKSIM_PLANS", "4")

    with pytest.raises(ranksim.Failed, match="the body ran"):
        ranksim.rank_test(1, algorithm="ring")(lambda: pytest.fail("the body ran"))()
