"""Seconds for peers/ddp_job.py under `ranksim exec`, and under torchrun with Gloo."""

from pathlib import Path

from measure import PEERS, Command, best_run

SMALL: Command = [PEERS / "ddp_job.py"]
# Nearly all of its time goes to products of matrices.
HEAVY: Command = [*SMALL, "--width", 1024, "--batch", 2048, "--steps", 30]


def under_torchrun(python: Path, ranks: int, job: Command) -> float:
    settings = ["GLOO_SOCKET_IFNAME=lo", "OMP_NUM_THREADS=1", "CUDA_VISIBLE_DEVICES="]
    torchrun: Command = [python, "-m", "torch.distributed.run", "--master-addr", "127.0.0.1"]
    return best_run(["env", *settings, *torchrun, "--nproc-per-node", ranks, *job]).seconds


def under_exec(ranksim: Path, python: Path, ranks: int, job: Command) -> float:
    return best_run([ranksim, "exec", "--ranks", ranks, "--", python, *job]).seconds
