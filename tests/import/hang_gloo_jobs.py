"""Hangs real Gloo jobs of four ranks on loopback, and saves their Flight Recorder dumps.

Usage: hang_gloo_jobs.py FOLDER [JOB...]

Each job gets a subfolder. Paths in the stacks are rewritten, so that the dumps can serve as
fixtures.
"""

import contextlib
import datetime
import json
import multiprocessing
import os
import pickletools
import struct
import sys
import tempfile
import threading
import time
from pathlib import Path

os.environ.update(GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1", TORCH_FR_BUFFER_SIZE="12")

import torch
import torch._inductor.standalone_compile  # A dump imports it, which takes each rank seconds.
import torch.distributed as dist
from torch._C import _distributed_c10d as recorder

RANKS = 4
PATIENCE = 120


def stall():
    threading.Event().wait()


def warm_up(steps):
    for _ in range(steps):
        dist.all_reduce(torch.ones(8, 4))


def pairs(**options):
    """Every rank makes both groups, and gets its own."""
    groups = [dist.new_group([first, first + 1], group_desc="tp", **options) for first in (0, 2)]
    return groups[dist.get_rank() // 2]


def stalled(rank):
    """Rank 2 never comes to step 20, by when the buffers have wrapped."""
    warm_up(19)
    if rank == 2:
        stall()
    dist.all_reduce(torch.ones(8, 4))


def mismatch(rank):
    """Rank 0 makes another call than the rest."""
    warm_up(2)
    if rank == 0:
        dist.barrier()
    dist.all_reduce(torch.ones(8, 4))


def subgroups(rank):
    """Rank 3 stalls, rank 2 waits for it in their pair, and the other pair waits for both."""
    pair = pairs()
    for step in range(3):
        if rank == 3 and step == 2:
            stall()
        dist.all_gather([torch.ones(16), torch.ones(16)], torch.ones(16), group=pair)
        dist.all_reduce(torch.ones(8, 4))


def skipped(rank):
    """Rank 1 skips a call of its subgroup, and goes on to the world's."""
    trio = dist.new_group([0, 1, 2])
    for step in range(2):
        if rank != 3 and (rank, step) != (1, 1):
            dist.all_reduce(torch.ones(16), group=trio)
        dist.barrier()


def timed_out(rank):
    """Rank 1 stalls. The dumps come after its peer has timed out, which Gloo marks as retired."""
    pair = pairs(timeout=datetime.timedelta(seconds=2))
    dist.barrier()
    dist.all_reduce(torch.ones(16), group=pair)
    dist.barrier()
    if rank == 1:
        stall()
    dist.all_reduce(torch.ones(16), group=pair)
    dist.barrier()


def healthy(rank):
    """Calls whose sizes rightly differ between ranks, and nothing hangs."""
    one, each = torch.ones(4), [torch.ones(4) for _ in range(RANKS)]
    dist.broadcast(one, 1)
    dist.reduce(one, 2)
    dist.gather(one, each if rank == 1 else None, 1)
    dist.scatter(one, each if rank == 3 else None, 3)
    dist.monitored_barrier()
    sent = [rank + 1] * RANKS
    dist.all_to_all_single(torch.ones(10), torch.ones(sum(sent)), [1, 2, 3, 4], sent)
    dist.all_gather(each, one)
    dist.barrier()


# For each job, when its ranks are where they will stay: the number of calls that each has issued,
# and of those that are not retired.
JOBS = {
    stalled: [(20, 1), (20, 1), (19, 0), (20, 1)],
    mismatch: [(3, 1)] * RANKS,
    subgroups: [(6, 1), (6, 1), (5, 1), (4, 0)],
    skipped: [(3, 1), (3, 1), (3, 1), (2, 1)],
    timed_out: [(4, 0), (3, 0), (5, 1), (5, 1)],
    healthy: [(7, 0)] * RANKS,
}
AS_JSON = {mismatch, healthy}


def progress():
    entries = json.loads(recorder._dump_fr_trace_json()).get("entries", [])
    issued = entries[-1]["record_id"] + 1 if entries else 0
    return issued, sum(not entry["retired"] for entry in entries)


def with_neutral_paths(dump):
    """Changes only the strings, so that the rest stays as PyTorch pickled it."""
    parts, copied = [], 0
    for opcode, text, position in pickletools.genops(dump):
        if opcode.name != "BINUNICODE" or not text.startswith("/"):
            continue
        _, library, rest = text.partition("/lib/python")
        path = (f"/env{library}{rest}" if library else f"/job/{Path(text).name}").encode()
        parts += [dump[copied:position], b"X", struct.pack("<I", len(path)), path]
        copied = position + 5 + len(text.encode())
    return b"".join([*parts, dump[copied:]])


def train(job, rank):
    # After its timeout, a rank stays until it has been dumped.
    with contextlib.suppress(RuntimeError):
        job(rank)


def run_rank(job, rank, store, folder, meeting):
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=RANKS)
    threading.Thread(target=train, args=(job, rank), daemon=True).start()
    deadline = time.monotonic() + PATIENCE
    while progress() != JOBS[job][rank]:
        if time.monotonic() > deadline:
            sys.exit(f"{job.__name__}: rank {rank} stopped at {progress()}")
        time.sleep(0.02)
    meeting.wait(PATIENCE)
    # Whatever could still finish does so now.
    time.sleep(0.2)
    if job in AS_JSON:
        (folder / f"rank_{rank}.json").write_bytes(recorder._dump_fr_trace_json())
    else:
        (folder / f"trace_{rank}").write_bytes(with_neutral_paths(recorder._dump_fr_trace()))
    meeting.wait(PATIENCE)
    os._exit(0)


def hang(job, folder):
    folder.mkdir(parents=True, exist_ok=True)
    context = multiprocessing.get_context("fork")
    meeting = context.Barrier(RANKS)
    with tempfile.TemporaryDirectory() as scratch:
        processes = [
            context.Process(target=run_rank, args=(job, rank, f"{scratch}/store", folder, meeting))
            for rank in range(RANKS)
        ]
        for process in processes:
            process.start()
        deadline = time.monotonic() + 2 * PATIENCE
        for process in processes:
            process.join(max(0, deadline - time.monotonic()))
            process.kill()
    if any(process.exitcode != 0 for process in processes):
        sys.exit(f"{job.__name__} did not hang as planned")


if __name__ == "__main__":
    by_name = {job.__name__: job for job in JOBS}
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(by_name):
        sys.exit(f"{__doc__}\nThe jobs: {', '.join(by_name)}")
    for name in sys.argv[2:] or by_name:
        hang(by_name[name], Path(sys.argv[1]) / name)
