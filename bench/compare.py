"""Runs ranksim beside its peers, and prints the ratios. `./dev bench` builds what it needs."""

import argparse
import functools
import json
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch_jobs
from growth import LOADS
from measure import PEERS, Command, FailedError, Run, best_of_smpi, best_run, run
from wreckage import write_dumps, write_log

ROOT = Path(__file__).parent.parent
SCENARIOS = ROOT / "scenarios"
SMALL_ELEMENTS = 256

smpi = functools.cache(best_of_smpi)


@dataclass(frozen=True)
class Row:
    work: str
    ours: str
    peer: str
    ratio: float
    target: float | None

    def __str__(self) -> str:
        aim = ""
        if self.target is not None:
            aim = f"{self.target:g}{'' if self.ratio >= self.target else ', missed'}"
        cells = (self.work, self.ours, self.peer, f"{self.ratio:.3g}", aim)
        return f"| {' | '.join(cells)} |"


def time_of(seconds: float) -> str:
    scale, unit = next(
        (each for each in ((1, "s"), (1e-3, "ms"), (1e-6, "us")) if seconds >= each[0]),
        (1e-9, "ns"),
    )
    return f"{seconds / scale:.3g} {unit}"


def by_time(work: str, ours: float, name: str, peer: float, target: float | None) -> Row:
    return Row(work, time_of(ours), f"{name}, {time_of(peer)}", peer / ours, target)


def by_memory(ours: Run, name: str, peer_mib: float, target: float) -> Row:
    peer = f"{name}, {peer_mib:.0f} MiB"
    return Row("Its memory", f"{ours.peak_mib:.0f} MiB", peer, peer_mib / ours.peak_mib, target)


def rank_program(build: Path, name: str, **flags: int) -> Run:
    words = [f"--{flag}={value}" for flag, value in flags.items()]
    return best_run([build / "bench/bench_rank_programs", name, *words])


def python_with_torch(build: Path) -> Path:
    return Path(os.environ.get("RANKSIM_TORCH", build.parent / "torch")) / "bin/python"


def run_with_ranksim(build: Path, script: str) -> str:
    places = [f"PYTHONPATH={ROOT / 'python'}", f"RANKSIM_COMMAND={build / 'ranksim'}"]
    return run(["env", *places, python_with_torch(build), ROOT / "bench" / script]).output


def turnaround(build: Path) -> Iterator[Row]:
    python = python_with_torch(build)
    peer = float(run([python, PEERS / "torch_turnaround.py", "threads", "--runs", 51]).output)
    ours = float(rank_program(build, "turnaround", runs=501).output)
    yield by_time("A test of 8 ranks, in a warm process", ours, "PyTorch's threads", peer, 100)


def pytest(build: Path) -> Iterator[Row]:
    python = python_with_torch(build)
    gloo: Command = [python, PEERS / "torch_turnaround.py", "gloo"]
    forked = float(run([*gloo, "--start", "fork", "--runs", 21]).output)
    ours = float(run_with_ranksim(build, "rank_test_turnaround.py"))
    spawned = float(run([*gloo, "--start", "spawn", "--runs", 1]).output)
    yield by_time("A PyTorch test of 8 ranks", ours, "forked Gloo", forked, 1)
    yield by_time("The same", ours, "spawned Gloo", spawned, 20)


def torchrun(build: Path) -> Iterator[Row]:
    python = python_with_torch(build)
    for work, job, ranks, target in (
        ("A small DDP script on 64 ranks", torch_jobs.SMALL, 64, 0.5),
        ("A compute-bound DDP script on 2 ranks", torch_jobs.HEAVY, 2, 1 / 1.2),
    ):
        ours = torch_jobs.under_exec(build / "ranksim", python, ranks, job)
        peer = torch_jobs.under_torchrun(python, 2, job)
        yield by_time(work, ours, "2 ranks under torchrun", peer, target)


def virtual_gpu(build: Path) -> Iterator[Row]:
    on_cpu, on_gpu = map(float, run_with_ranksim(build, "virtual_gpu.py").split())
    yield by_time("A transformer's step on a virtual GPU", on_gpu, "CPU tensors", on_cpu, 0.77)


def streams(build: Path) -> Iterator[Row]:
    checked, unchecked, *peaks = map(float, run_with_ranksim(build, "streams.py").split())
    work = "A small transformer's step under FSDP2, on 2 ranks"
    yield by_time(work, checked, "without the checks of streams", unchecked, 0.77)
    for whose, short, long in zip(("the emulator", "a rank"), peaks[:2], peaks[2:], strict=True):
        yield by_memory(Run(0, long, ""), f"{whose} over a tenth of the steps", short, 0.9)


def training_checks(build: Path) -> Iterator[Row]:
    checked, without, bare = map(float, run_with_ranksim(build, "training_checks.py").split())
    work = "A small transformer's step under DDP, on 2 ranks"
    yield by_time(work, checked, "without the checks of training", without, 0.8)
    yield by_time(work, checked, "without those of streams and numerics either", bare, 0.8)


def shapes_only(build: Path) -> Iterator[Row]:
    """512 ranks take most of half an hour, so this extends the line through two smaller jobs."""
    few, many, wanted = 32, 64, 512

    def cost_of(ranks: int) -> list[int]:
        script: Command = [python_with_torch(build), ROOT / "bench/real_size.py", build / "ranksim"]
        summary = run([*script, "--ranks", ranks], limit_s=1800).output.splitlines()[-1]
        return [int(each) for each in re.findall(r"(\d+) (?:s,|MiB)", summary)]

    seconds, mib = (
        low + (high - low) * (wanted - few) / (many - few)
        for low, high in zip(cost_of(few), cost_of(many), strict=True)
    )
    work = f"{wanted} ranks of an 8B transformer with shapes only, projected from {few} and {many}"
    yield Row(work, f"{seconds:.0f} s", "the limit, 1800 s", 1800 / seconds, 1)
    yield by_memory(Run(0, mib, ""), "the limit", 20 << 10, 1)


def all_reduce_scenario(build: Path, ranks: int, iterations: int, elements: int) -> Run:
    """The steps of the C++ program, as a user would write them."""
    steps = [
        {"fill": {"tensor": "x", "value": 1}},
        {"all_reduce": {"tensor": "x"}},
        {"check": {"tensor": "x", "equals": ranks}},
    ]
    tensor = {"tensor": {"name": "x", "shape": [elements]}}
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump({"ranks": ranks, "steps": [tensor, {"repeat": iterations, "steps": steps}]}, file)
        file.flush()
        return best_run([build / "ranksim", "run", file.name])


def beside_smpi(build: Path, work: str, sizes: tuple[int, int, int], target: float) -> list[Row]:
    """`sizes` are the ranks, the iterations and the elements."""
    algorithm, peer = smpi(*sizes)
    flags = dict(zip(("ranks", "iterations", "elements"), sizes, strict=True))
    program, scenario = (
        rank_program(build, "all_reduce", **flags),
        all_reduce_scenario(build, *sizes),
    )
    return [
        by_time(work, program.seconds, f"SMPI {algorithm}", peer.seconds, target),
        by_time("The same as a scenario", scenario.seconds, "SMPI", peer.seconds, target),
    ]


def small(build: Path) -> Iterator[Row]:
    work = "64 ranks, 1,000 all_reduces of 1 KiB"
    yield from beside_smpi(build, work, (64, 1000, SMALL_ELEMENTS), 20)


def wide(build: Path) -> Iterator[Row]:
    sizes = (16384, 1, SMALL_ELEMENTS)
    yield from beside_smpi(build, "16,384 ranks, one all_reduce of 1 KiB", sizes, 40)
    ours = rank_program(build, "all_reduce", ranks=16384)
    yield by_memory(ours, "SMPI", smpi(*sizes)[1].peak_mib, 3)


def heavy(build: Path) -> Iterator[Row]:
    elements = 4 << 20
    yield from beside_smpi(build, "8 ranks, 10 all_reduces of 16 MiB", (8, 10, elements), 2.5)
    ours, copies = (
        rank_program(build, name, iterations=10, elements=elements)
        for name in ("all_reduce", "copy")
    )
    yield by_time("The C++ program", ours.seconds, "memcpy of each input", copies.seconds, None)


def hang(build: Path) -> Iterator[Row]:
    _, peer = smpi(16384, 1, SMALL_ELEMENTS)
    ours = rank_program(build, "hang", ranks=1 << 20)
    work = "1,048,576 ranks split, all_reduce, and one hangs"
    yield by_time(work, ours.seconds, "five times SMPI's 16,384", 5 * peer.seconds, 1)
    yield by_memory(ours, "the limit", 12 << 10, 1)


def kernels(build: Path) -> Iterator[Row]:
    report = json.loads(run([build / "bench/bench_kernels", "--benchmark_format=json"]).output)
    if any(each.get("error_occurred") for each in report["benchmarks"]):
        raise FailedError("our sums differ from Eigen's")
    seconds = {each["name"]: each["cpu_time"] * 1e-9 for each in report["benchmarks"]}
    for dtype in ("float16", "bfloat16"):
        ours, peer = seconds[f"{dtype}/ranksim"], seconds[f"{dtype}/eigen"]
        yield by_time(f"4,096 sums in {dtype}", ours, "Eigen", peer, 4)


def explore(build: Path) -> Iterator[Row]:
    command: Command = [build / "ranksim", "explore", SCENARIOS / "crash.yaml", "--seeds=2000"]
    one, two = (best_run([*command, f"--jobs={jobs}"]).seconds for jobs in (1, 2))
    yield by_time("A search of 2,000 seeds, on two cores", two, "one core", one, 1.6)


def guided(build: Path) -> Iterator[Row]:
    for line in run([build / "bench/bench_guided_search", ROOT]).output.splitlines():
        origin, name, blind, ours = line.split()
        # A search's first run is a plain one, so no guide can take fewer than two.
        target = 3 if float(blind) >= 10 else 1
        work = f"Runs to find the {origin.replace('_', '-')} race `{name}`"
        yield Row(work, ours, f"--no-guide, {blind}", float(blind) / float(ours), target)


def meta(build: Path) -> Iterator[Row]:
    ours = run([build / "ranksim", "run", SCENARIOS / "large/straggler.yaml"])
    yield by_time("A step of 16,384 ranks, and a straggler", ours.seconds, "the limit", 60, 1)


def length(build: Path) -> Iterator[Row]:
    # A child's peak memory starts at this process's, so the world has to be larger than that.
    one, short, long = (
        rank_program(build, "all_reduce", ranks=1024, iterations=1 + more) for more in (0, 40, 400)
    )
    # Start-up is in each, and must not count ten times.
    tenfold = 10 * (short.seconds - one.seconds)
    work = "1,024 ranks, 400 more all_reduces"
    yield by_time(work, long.seconds - one.seconds, "ten times 40 more", tenfold, 0.9)
    yield by_memory(long, "that with 40 more", short.peak_mib, 0.9)


def growth(build: Path) -> Iterator[Row]:
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:

        def cost_of(scenario: dict[str, object]) -> Run:
            Path(file.name).write_text(json.dumps(scenario))
            return best_run([build / "ranksim", "run", file.name])

        for load in LOADS:
            few, many = (cost_of(load.scenario(times * load.count)) for times in (1, 10))
            tenfold = f"ten times {load.count:,}"
            work = f"{10 * load.count:,} {load.noun}"
            yield by_time(work, many.seconds, tenfold, 10 * few.seconds, 0.6)
            yield by_memory(many, tenfold, 10 * few.peak_mib, 0.9)


def imported(build: Path, path: Path) -> Run:
    scenario = path.with_suffix(".yaml")
    quietly: Command = ["sh", "-c", 'exec "$@" 2>/dev/null', "sh"]
    ours = best_run([*quietly, build / "ranksim", "import", path, "--json", "-o", scenario])
    if [each["rank"] for each in json.loads(ours.output)["import"]["culprits"]] != [1]:
        raise FailedError(f"the import of {path.name} does not blame rank 1")
    return ours


def logs(build: Path) -> Iterator[Row]:
    for content, lists_calls in (("training output", False), ("NCCL's calls", True)):
        with tempfile.TemporaryDirectory() as folder:
            log = Path(folder) / "job.log"
            write_log(log, 1 << 27, lists_calls=lists_calls)
            eighth = imported(build, log)
            write_log(log, 1 << 30, lists_calls=lists_calls)
            ours, peer = imported(build, log), best_run(["grep", "-c", "NCCL", log])
        yield by_time(f"Importing 1 GiB of {content}", ours.seconds, "grep -c", peer.seconds, 0.1)
        yield by_time("The same", ours.seconds, "eight times 128 MiB", 8 * eighth.seconds, 0.8)
        yield by_memory(ours, "the limit", 256, 1)


def dumps(build: Path) -> Iterator[Row]:
    def cost_of(ranks: int) -> tuple[float, int]:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name) / "dumps"
            folder.mkdir()
            write_dumps(folder, ranks)
            size = sum(each.stat().st_size for each in folder.iterdir())
            return imported(build, folder).seconds, size

    # Each dump lists all ranks, so the input grows faster than their number.
    (few, few_size), (many, size) = cost_of(2048), cost_of(16384)
    work = f"Importing 16,384 dumps of 100 calls, {size / 2**30:.1f} GiB"
    yield by_time(work, many, "the limit", 60, 1)
    yield by_time("The same", many, "2,048, scaled by bytes", few * size / few_size, 0.8)


BENCHMARKS: dict[str, Callable[[Path], Iterator[Row]]] = {
    each.__name__: each
    for each in (
        turnaround,
        pytest,
        torchrun,
        virtual_gpu,
        streams,
        training_checks,
        shapes_only,
        small,
        wide,
        heavy,
        hang,
        kernels,
        explore,
        guided,
        meta,
        length,
        growth,
        logs,
        dumps,
    )
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in BENCHMARKS:
            parser.error(f"there is no benchmark {name!r}; expected {', '.join(BENCHMARKS)}")

    print("| Work | ranksim | Against | Ratio | Target |\n|---|---|---|---|---|", flush=True)
    try:
        for name in arguments.names or BENCHMARKS:
            for row in BENCHMARKS[name](arguments.build):
                print(row, flush=True)
    except FailedError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
