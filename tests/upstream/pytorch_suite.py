"""Runs the `distributed_test` that is installed with PyTorch, each test as a job of four ranks."""

import argparse
import collections
import os
import re
import sys
import tempfile
import types
import unittest
from datetime import timedelta
from pathlib import Path

import torch.distributed as dist

import ranksim
from ranksim import _gpu

RANKS = 4
PASSES_MIN = {"gloo": 170, "nccl": 140}
# docs/virtual-gpus.md says why.
KNOWN_TO_FAIL = {
    "test_ddp_logging_data_cpu",
    "test_ddp_profiling_torch_profiler",
    "test_nccl_high_priority_stream",
    "test_post_localSGD_optimizer_step_reload",
}
# It convolves images of a million pixels, hundreds of times.
TOO_HEAVY = "test_ddp_uneven_inputs"


def load_suite(backend):
    # The suite decides what to skip as it is imported, by these and by the GPUs that it sees.
    os.environ.update(BACKEND=backend, WORLD_SIZE=str(RANKS))
    _gpu.install()
    _gpu.place(RANKS, 80 << 30)
    # It needs only this base class of a package that neither Debian nor conda-forge has.
    sys.modules.setdefault("expecttest", types.SimpleNamespace(TestCase=unittest.TestCase))
    from torch.testing._internal.distributed import distributed_test

    return distributed_test


def be_rank(suite, name, folder):
    """What the suite's own workers do, but for reporting through a pipe."""
    from torch.testing._internal.common_distributed import TEST_SKIPS
    from torch.testing._internal.common_utils import set_rng_seed

    os.environ["TEMP_DIR"] = folder
    os.dup2(log := os.open(f"{folder}/log", os.O_WRONLY | os.O_CREAT | os.O_APPEND), 1)
    os.dup2(log, 2)
    test = type("Test", (suite.TestDistBackend, suite.DistributedTest._DistTestBase), {})(name)
    test.rank, test.file_name = int(os.environ["RANK"]), f"{folder}/store"
    timeout = timedelta(seconds=suite.CUSTOM_PG_TIMEOUT.get(name, suite.default_pg_timeout))
    dist.init_process_group(suite.BACKEND, test.init_method, timeout, RANKS, test.rank)
    set_rng_seed(1234)
    test._barrier()
    try:
        getattr(suite.DistributedTest._DistTestBase, name)(test)
    except unittest.SkipTest:
        return "skipped"
    except SystemExit as leaving:
        if leaving.code in (skip.exit_code for skip in TEST_SKIPS.values()):
            return "skipped"
        raise
    test._barrier()
    dist.destroy_process_group()
    return "passed"


def run_test(suite, name, is_verbose):
    if getattr(getattr(suite.DistributedTest._DistTestBase, name), "__unittest_skip__", False):
        return "skipped", ""
    if name == TOO_HEAVY:
        return "left out", "it takes a CPU too long"
    with tempfile.TemporaryDirectory() as folder:
        for part in ("barrier", "test_dir"):
            Path(folder, part).mkdir()
        report = ranksim.run(lambda: be_rank(suite, name, folder), RANKS, init=False)
        if is_verbose:
            print(Path(folder, "log").read_text(), report.text)
    errors = [each for each in report.findings if each.severity == "error"]
    cause = f"{errors[0].kind}: {errors[0].message.splitlines()[0]:.150}" if errors else ""
    if "skipped" in report.results:
        return "skipped", ""
    if report.results != ["passed"] * RANKS:
        return "failed", cause
    # Some provoke a hang or a mismatch, and expect its exception.
    return "passed, with a finding" if errors else "passed", cause


def main():
    parser = argparse.ArgumentParser(prog="./dev upstream", description=__doc__)
    parser.add_argument("backend", choices=PASSES_MIN)
    parser.add_argument("pattern", nargs="?", help="run only the tests that match, and show all")
    arguments = parser.parse_args()
    suite, counts = load_suite(arguments.backend), collections.Counter()
    has_regressed = False
    for name in dir(suite.DistributedTest._DistTestBase):
        if name.startswith("test_") and re.search(arguments.pattern or "", name):
            outcome, cause = run_test(suite, name, is_verbose=bool(arguments.pattern))
            counts[outcome] += 1
            has_regressed |= outcome == "failed" and name not in KNOWN_TO_FAIL
            if cause:
                print(f"{arguments.backend}: {name}: {outcome}: {cause}", flush=True)
    print(
        f"{arguments.backend}:",
        "; ".join(f"{n} {outcome}" for outcome, n in sorted(counts.items())),
    )
    if arguments.pattern:
        return counts["failed"] > 0 or not counts
    return has_regressed or counts["passed"] < PASSES_MIN[arguments.backend]


if __name__ == "__main__":
    sys.exit(main())
