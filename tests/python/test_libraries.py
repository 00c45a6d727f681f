"""Accelerate, the Trainer of transformers, and Lightning each train as one job."""

import importlib.util
import sys

import pytest
from support import HERE, launch

SCRIPT = HERE / "scripts" / "libraries.py"
FLAGS = ["--multi_gpu", "--num_processes", 2, "--mixed_precision", "fp16"]


@pytest.mark.parametrize(
    ("library", "starter"),
    [
        ("accelerate", ["accelerate", "launch", *FLAGS]),
        ("transformers", [sys.executable]),
        ("lightning", [sys.executable]),
        ("lightning", ["env", "STRATEGY=ddp_fork", sys.executable]),
    ],
)
def test_a_library_trains_on_two_gpus(library, starter):
    if not importlib.util.find_spec(library):
        pytest.skip(f"{library} is not installed")
    done = launch([*starter, SCRIPT, library], "--ranks", 2, env={"HF_HUB_OFFLINE": "1"})
    slopes = sorted(line for line in done.stdout.splitlines() if line.startswith("slope"))
    assert slopes == [f"slope 3.0 on cuda:{rank} of 2" for rank in range(2)]
    assert done.report["findings"] == []
