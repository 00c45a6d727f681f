"""Times commands, ours and the peers', in the same way."""

import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

PEERS = Path(__file__).parent / "peers"

PLATFORM = """<?xml version='1.0'?>
<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">
<platform version="4.1">
  <cluster id="c" prefix="n" suffix="" radical="0-{last}" speed="1Gf" bw="50GBps" lat="1us"/>
</platform>
"""

Command = Sequence[str | Path | int]


class FailedError(Exception):
    """A command gave a wrong result, or could not run."""


class TooSlowError(FailedError):
    """A command was stopped at its limit."""


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_mib: float
    output: str


def run(command: Command, limit_s: float = 600, folder: Path | None = None) -> Run:
    """From the start of the process to its end."""
    words = [str(word) for word in command]
    with tempfile.TemporaryFile("w+") as output:
        began = time.perf_counter()
        try:
            process = subprocess.Popen(words, stdout=output, cwd=folder, process_group=0)
        except OSError as error:
            raise FailedError(f"cannot run {words[0]}: {error.strerror}") from error
        timer = threading.Timer(limit_s, os.killpg, (process.pid, signal.SIGKILL))
        timer.start()
        try:
            _, status, usage = os.wait4(process.pid, 0)
        except KeyboardInterrupt:
            os.killpg(process.pid, signal.SIGKILL)
            raise
        finally:
            timer.cancel()
        seconds = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        if seconds >= limit_s:
            raise TooSlowError(f"{words[0]} took over {limit_s:.3g} s")
        if process.returncode != 0:
            raise FailedError(f"{' '.join(words)} exited with {process.returncode}")
        output.seek(0)
        return Run(seconds, usage.ru_maxrss / 1024, output.read())


def best_run(command: Command, limit_s: float = 600, folder: Path | None = None) -> Run:
    """The fastest of five, or of as many as begin within ten seconds."""
    runs = [run(command, limit_s, folder)]
    while len(runs) < 5 and sum(each.seconds for each in runs) < 10:
        runs.append(run(command, folder=folder))
    return min(runs, key=lambda each: each.seconds)


def best_of_smpi(ranks: int, iterations: int, elements: int) -> tuple[str, Run]:
    """SMPI at its fastest settings, and the name of its fastest algorithm."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run(["smpicc", "-O3", PEERS.resolve() / "all_reduce.c", "-o", folder / "all_reduce"])
        (folder / "cluster.xml").write_text(PLATFORM.format(last=ranks - 1))
        runs: dict[str, Run] = {}
        for algorithm in ("redbcast", "rdb", "lr"):
            settings = (
                f"smpi/allreduce:{algorithm}",
                "smpi/simulate-computation:no",
                "smpi/privatization:no",
                "contexts/stack-size:256",
                "contexts/guard-size:0",
            )
            command: Command = [
                *("smpirun", "-np", ranks, "-platform", "cluster.xml"),
                *(f"--cfg={setting}" for setting in settings),
                *("--log=root.thres:critical", "./all_reduce", iterations, elements),
            ]
            # One that is far behind the best so far need not finish.
            limit_s = min((1.5 * each.seconds for each in runs.values()), default=600)
            try:
                runs[algorithm] = best_run(command, limit_s, folder)
            except TooSlowError:
                if not runs:
                    raise
        return min(runs.items(), key=lambda item: item[1].seconds)
