import torch
import torch.distributed as dist

import ranksim


def mean_over_ranks(value: float) -> float:
    total = torch.tensor([value])
    dist.all_reduce(total)
    return float(total) / int(dist.get_world_size())


@ranksim.rank_test(ranks=8)
def test_mean() -> None:
    assert mean_over_ranks(float(dist.get_rank())) == 3.5


@ranksim.rank_test(ranks=4, faults=[{"crash": {"rank": 2, "before_call": 1}}], restarts=1)
def test_mean_after_a_crash() -> None:
    assert mean_over_ranks(1.0) == 1.0
