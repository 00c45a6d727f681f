"""Scenarios whose work is in proportion to a count, to show how ranksim's cost grows with it."""

from collections.abc import Callable
from dataclasses import dataclass


def _groups(count: int, **call: str) -> dict[str, object]:
    names = [f"group{number}" for number in range(count)]
    steps: list[object] = [{"barrier": {"group": name, **call}} for name in names]
    if call:
        steps.append({"wait": call["async"]})
    return {"ranks": 4, "groups": dict.fromkeys(names, "all"), "steps": steps}


def _stuck_groups(count: int) -> dict[str, object]:
    faults = [{"hang": {"rank": 3, "before_call": 1}}]
    return _groups(count, **{"async": "all"}) | {
        "faults": faults,
        "expect": {"finding": "rank_lost"},
    }


def _calls_in_flight(count: int) -> dict[str, object]:
    tensor = {"tensor": {"name": "bucket", "shape": 4}}
    call = {"all_reduce": {"tensor": "bucket", "async": "all"}}
    return {"ranks": 2, "steps": [{"repeat": count, "steps": [tensor, call]}, {"wait": "all"}]}


def _faults(count: int) -> dict[str, object]:
    slow = {"rank": 1, "factor": 2, "for": "500us"}
    return {
        "ranks": 2,
        "faults": [{"slow": slow | {"at": f"{number + 1}ms"}} for number in range(count)],
        "steps": [{"repeat": count + 1, "steps": [{"compute": "1ms"}, "barrier"]}],
    }


@dataclass(frozen=True)
class Load:
    noun: str
    count: int
    scenario: Callable[[int], dict[str, object]]


LOADS = (
    Load("groups", 1000, _groups),
    Load("groups with a call in flight", 1000, lambda count: _groups(count, **{"async": "all"})),
    Load("groups that hang", 1000, _stuck_groups),
    Load("calls in flight", 10_000, _calls_in_flight),
    Load("faults", 1000, _faults),
)
