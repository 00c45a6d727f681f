"""What a job at its real size takes with shapes only: `llama.py`, on any number of ranks.

Run it with a Python that has PyTorch. Arguments that it does not know go to `llama.py`.
"""

import argparse
import contextlib
import functools
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

SCRIPT = Path(__file__).with_name("llama.py")


def descendants(parent: int) -> list[int]:
    found: list[int] = []
    with contextlib.suppress(OSError):
        for task in Path(f"/proc/{parent}/task").iterdir():
            for child in map(int, (task / "children").read_text().split()):
                found += [child, *descendants(child)]
    return found


def mib_of(process: int) -> float:
    """Its share of the pages that it maps, and its page tables."""
    with contextlib.suppress(OSError):
        text = "".join(
            Path(f"/proc/{process}/{it}").read_text() for it in ("smaps_rollup", "status")
        )
        return sum(map(int, re.findall(r"^(?:Pss|VmPTE):\s*(\d+)", text, re.MULTILINE))) / 1024
    return 0


class MemoryWatch(threading.Thread):
    """Keeps the highest total of this process and all below it."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.peak_mib = 0.0

    def run(self) -> None:
        while True:
            began = time.thread_time()
            total = sum(map(mib_of, [os.getpid(), *descendants(os.getpid())]))
            self.peak_mib = max(self.peak_mib, total)
            # Looking is slow, and may take a twentieth of one core.
            time.sleep(max(20 * (time.thread_time() - began), 0.5))


def by_exec(command: str, ranks: int, words: list[str]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        flags = [f"--ranks={ranks}", "--shapes-only", f"--report={report}"]
        subprocess.run([command, "exec", *flags, "--", sys.executable, SCRIPT, *words])
        fields: dict[str, Any] = json.loads(report.read_text())
    return fields


def by_run(command: str, ranks: int, words: list[str]) -> dict[str, Any]:
    os.environ["RANKSIM_COMMAND"] = command
    sys.path.insert(0, str(SCRIPT.parent.with_name("python")))
    import llama
    import ranksim

    report = ranksim.run(functools.partial(llama.main, words), ranks, init=False, shapes_only=True)
    print(report.text, end="")
    return report.json


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("command", help="the path of ranksim")
    parser.add_argument("--ranks", type=int, default=512)
    parser.add_argument("--hang", type=int, help="a rank that is to hang, and to be named for it")
    parser.add_argument("--run", action="store_true", help="use ranksim.run, and not exec")
    given, words = parser.parse_known_args()
    words += [] if given.hang is None else [f"--hang={given.hang}"]

    watch, began = MemoryWatch(), time.perf_counter()
    watch.start()
    report = (by_run if given.run else by_exec)(given.command, given.ranks, words)
    seconds, usage = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    errors = [each["culprits"] for each in report["findings"] if each["severity"] == "error"]
    if errors != ([] if given.hang is None else [[given.hang]]):
        sys.exit(
            f"expected {'no error' if given.hang is None else 'that rank alone'}, got {errors}"
        )
    print(
        f"{given.ranks} ranks: {seconds:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} s of CPU, "
        f"{watch.peak_mib:.0f} MiB"
    )


if __name__ == "__main__":
    main()
