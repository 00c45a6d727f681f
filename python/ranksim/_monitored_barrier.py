"""Gloo's monitored_barrier, which is made of sends and receives."""

from collections.abc import Callable
from datetime import timedelta

import torch.distributed as dist

from ranksim import _errors
from ranksim._work import Work

#: Starts a "send" or a "recv" of a token, with a peer and a timeout.
Start = Callable[[str, int, timedelta], Work]


def report(start: Start, rank: int, timeout: timedelta) -> None:
    """For each rank but 0. It has the group's timeout."""
    try:
        for kind in ("send", "recv"):
            start(kind, 0, timeout).wait()
    except dist.DistError as error:
        text = (
            f"Rank {rank} successfully reached monitoredBarrier, but received errors while "
            "waiting for send/recv from rank 0, whose error names the rank at fault"
        )
        raise _errors.reworded(error, text) from None


def monitor(
    start: Start, turn_away: Callable[[int], None], size: int, timeout: timedelta, names_all: bool
) -> None:
    """Rank 0 hears from all, and then answers all."""
    others = range(1, size)
    milliseconds = timeout // timedelta(milliseconds=1)
    if others and milliseconds <= 0:
        raise RuntimeError(f"Rank 0 timed out in monitoredBarrier after {milliseconds} ms")
    works = {peer: start("recv", peer, timeout) for peer in others}
    errors = {peer: found for peer, work in works.items() if (found := _error_of(work))}
    if not errors:
        for work in [start("send", peer, timeout) for peer in others]:
            work.wait()
        return
    for peer in others:
        if peer not in errors:
            turn_away(peer)
    who = f"Ranks {', '.join(map(str, errors))}" if names_all else f"Rank {min(errors)}"
    text = f"[Rank 0]: {who} failed to pass monitoredBarrier in {milliseconds} ms"
    raise _errors.reworded(errors[min(errors)], text)


def _error_of(work: Work) -> Exception | None:
    try:
        work.wait()
    except dist.DistError:
        return work.exception()
    return None
