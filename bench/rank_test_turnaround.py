"""Seconds for the test of peers/torch_turnaround.py as a rank test, not counting the imports."""

import statistics
import timeit

import torch
import torch.distributed as dist

import ranksim

RANKS = 8
RUNS = 21


@ranksim.rank_test(ranks=RANKS)
def test_all_reduce() -> None:
    data = torch.full((256,), float(dist.get_rank() % 2))
    dist.all_reduce(data)
    assert bool((data == RANKS // 2).all())
    dist.destroy_process_group()


if __name__ == "__main__":
    print(f"{statistics.median(timeit.repeat(test_all_reduce, number=1, repeat=RUNS)):.6f}")
