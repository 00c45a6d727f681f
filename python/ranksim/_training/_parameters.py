"""Gives each parameter the number by which the checks know it, and describes it to them once."""

import collections
import glob
import itertools
from dataclasses import dataclass, field, replace
from typing import Any

from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from ranksim import _gpu, _link
from ranksim._training import _ddp, _reductions
from ranksim._training._layouts import Layout, layouts_of
from ranksim._training._readings import Reading, local_part, note_when_read, read

_numbers = itertools.count()
# By module, and then by attribute and layout. So a parameter keeps its number in a new optimizer.
_numbers_by_owner = WeakIdKeyDictionary()
_namesakes: collections.Counter[str] = collections.Counter()


@dataclass
class Tracked:
    tensor: Tensor
    layout: Layout
    number: int | None = None
    fresh_gradient: Reading = field(default_factory=list)


def describe(layout: Layout, tensor: Tensor, owner: Any, is_buffer: bool = False) -> int:
    """The number lasts as long as `owner` does."""
    # FSDP1 shows only a shard's, which differs between ranks.
    shape = [] if layout.shards else list(tensor.shape)
    key = f"{layout.key} {shape} {tensor.dtype} {layout.basis} {layout.replicas}"
    known: dict[tuple[str, str], int] = _numbers_by_owner.setdefault(owner, {})
    if (layout.attribute, key) not in known:
        known[layout.attribute, key] = next(_numbers)
        _namesakes[key] += 1
        link = _link.current()
        link.note(
            "parameter",
            name=layout.name,
            identity=f"{key} {_namesakes[key]}",
            elements=local_part(tensor).numel(),
            is_narrow=tensor.itemsize < 4,
            is_buffer=is_buffer,
            basis=layout.basis,
            replicas=layout.replicas,
            shards=layout.shards,
        )
        if layout.is_ignored:
            link.note("allow", kind="divergence", pattern=glob.escape(layout.name))
    return known[layout.attribute, key]


def number_of(tracked: Tracked, optimizer: Any) -> int:
    """At a step, since a reduction by hand shows only once it has been made."""
    layout = tracked.layout
    if layout.basis == "none":
        members, place = _reductions.sharers_of(tracked.tensor.grad)
        if len(members) > 1:
            # Slices of one flat gradient are different parameters, whatever they are called.
            tracked.layout = layout = replace(
                layout, key=f"{layout.key} at {place}", basis="reduced_by_hand", replicas=members
            )
            tracked.number = None
    if tracked.number is None:
        owner = layout.owner() if layout.owner else None
        tracked.number = describe(layout, tracked.tensor, optimizer if owner is None else owner)
    return tracked.number


@dataclass
class _Roll:
    ddps_known: int
    tracked: list[Tracked]


#: Every live optimizer, and its parameters once they have been looked up.
rolls = WeakIdKeyDictionary()


def tracked_by(optimizer: Any) -> list[Tracked]:
    """In the order of its groups. Without values, the first stands for all."""
    tensors = [each for group in optimizer.param_groups for each in group["params"]]
    if _gpu.is_shapes_only():
        del tensors[1:]
    roll: _Roll | None = rolls.get(optimizer)
    if (
        roll is None
        or roll.ddps_known != _ddp.made
        or [id(each.tensor) for each in roll.tracked] != list(map(id, tensors))
    ):
        tracked = []
        for index, (tensor, layout) in enumerate(zip(tensors, layouts_of(tensors), strict=True)):
            name = f"parameter {index} of {type(optimizer).__name__}"
            tracked.append(Tracked(tensor, layout or Layout(name, name)))
        roll = rolls[optimizer] = _Roll(_ddp.made, tracked)
    return roll.tracked


def tell_last_values() -> None:
    rows = [
        [number, read(vars(owner).get("_parameters", {}).get(attribute), has_norm=False)]
        for owner, known in list(_numbers_by_owner.items())
        for (attribute, _), number in known.items()
    ]
    if rows:
        note_when_read("left", parameters=rows)
