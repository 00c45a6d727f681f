"""Tells of each optimizer step: the parameters before and after it, and what went into it."""

import sys
import traceback
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _NormBase
from torch.optim.optimizer import (
    Optimizer,
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from ranksim import _link, _sites
from ranksim._training import _batches, _ddp, _inputs, _origins, _parameters, _resuming, _watching
from ranksim._training._layouts import Layout, layouts_of, members_of
from ranksim._training._parameters import Tracked
from ranksim._training._readings import Reading, note_when_read, read

_STEP_CODE = Optimizer.profile_hook_step(print).__code__


@dataclass
class _Begun:
    optimizer: int
    before: list[Reading]
    circumstances: dict[str, Any]


_begun: _Begun | None = None
_has_loaded_weights = False


def is_a_step_of_training() -> bool:
    """An optimizer may step others, and a checkpoint steps one to make it allocate its state."""
    codes = [frame.f_code for frame, _ in traceback.walk_stack(sys._getframe())]
    return sum(code is _STEP_CODE for code in codes) <= 1 and not any(
        "/torch/distributed/checkpoint/" in code.co_filename for code in codes
    )


def _settings_of(group: dict[str, Any]) -> dict[str, str]:
    def text(value: Any) -> str | None:
        if isinstance(value, Tensor) and value.is_cpu and value.numel() == 1:
            value = value.item()
        parts = value if isinstance(value, tuple | list) else [value]
        is_plain = parts and all(isinstance(each, Real) for each in parts)
        return ", ".join(f"{float(each):.12g}" for each in parts) if is_plain else None

    texts = {str(key): text(value) for key, value in group.items() if key != "params"}
    return {key: each for key, each in texts.items() if each is not None}


def _gradient_of(parameter: Tensor) -> Reading:
    gradient = parameter.grad if parameter.is_leaf else None
    # A partial sum differs between replicas, until the optimizer completes it.
    is_whole = getattr(gradient, "placements", None) == getattr(parameter, "placements", None)
    return read(gradient) if is_whole else []


def _state_of(optimizer: Any, parameter: Tensor) -> dict[str, Reading]:
    state = optimizer.state.get(parameter)
    items = state.items() if isinstance(state, dict) else ()
    return {str(key): read(value, has_norm=False) for key, value in items}


def _buffers_of(ddp: Any) -> list[list[Any]]:
    """Those that DDP does not broadcast. A norm's statistics play no part in training."""
    if ddp.broadcast_buffers:
        return []
    rows = []
    members = members_of(ddp.process_group)
    for prefix, module in ddp._modules["module"].named_modules():
        for name, buffer in module.named_buffers(prefix, recurse=False):
            if isinstance(module, _NormBase) or name in ddp.parameters_to_ignore:
                continue
            layout = Layout(name, name, attribute=name, basis="ddp", replicas=members)
            number = _parameters.describe(layout, buffer, module, is_buffer=True)
            values = read(buffer, has_norm=False)
            rows.append([number, 0, values, values, [], [], {}, False])
    return rows


def _tell(tracked: list[Tracked], rows: list[list[Any]], **fields: Any) -> None:
    global _has_loaded_weights
    layouts = [each.layout for each in tracked]
    ddps = {each.ddp() for each in layouts if each.ddp} - {None}
    activities = [_ddp.records[ddp].activity for ddp in ddps]
    states = {_ddp.reducer_state(ddp) for ddp in ddps}
    ddp_rows = [
        row
        for ddp in sorted(ddps, key=lambda it: _ddp.records[it].serial)
        for row in _buffers_of(ddp)
    ]
    data_parallel = max((each.data_parallel for each in layouts), key=len)
    if all(each.basis == "reduced_by_hand" for each in layouts):
        data_parallel = min((each.replicas for each in layouts), key=len)
    link = _link.current()
    link.note("step")
    note_when_read(
        "step_values",
        site=link.locator.caller(),
        data_parallel=data_parallel,
        has_loaded_weights=_has_loaded_weights,
        reducer=next(
            (it for it in ("hooked", "unused", "paused", "reduced") if it in states), "absent"
        ),
        unwrapped_at=max((it.unwrapped_at for it in activities), default=_sites.NOWHERE),
        inputs=activities[0].inputs if len(activities) == 1 else _inputs.of_fsdp,
        parameters=rows + ddp_rows,
        **fields,
    )
    _has_loaded_weights, _inputs.of_fsdp = False, []
    for activity in activities:
        activity.is_spent = True
    _origins.forget()


def _begin_step(optimizer: Any, *_: Any) -> None:
    global _begun
    if is_a_step_of_training():
        tracked = _parameters.tracked_by(optimizer)
        before = [read(each.tensor) for each in tracked]
        _begun = _Begun(id(optimizer), before, {})
        if _resuming.is_tested():
            states = [_state_of(optimizer, each.tensor) for each in tracked]
            _begun.circumstances = _resuming.circumstances(states)


def _end_step(optimizer: Any, *_: Any) -> None:
    global _begun
    if _begun is None or _begun.optimizer != id(optimizer) or not is_a_step_of_training():
        return
    begun, _begun = _begun, None
    tracked = _parameters.tracked_by(optimizer)
    groups = optimizer.param_groups
    places = [place for place, group in enumerate(groups) for _ in group["params"]]
    del places[len(tracked) :]
    if not tracked or len(tracked) != len(begun.before):
        return
    rows: list[list[Any]] = [
        [
            _parameters.number_of(each, optimizer),
            place,
            before,
            read(each.tensor),
            each.fresh_gradient,
            _gradient_of(each.tensor),
            _state_of(optimizer, each.tensor),
            each.tensor.is_leaf and each.tensor.grad is not None,
        ]
        for each, place, before in zip(tracked, places, begun.before, strict=True)
    ]
    for each in tracked:
        each.fresh_gradient = []
    settings = [_settings_of(group) for group in groups]
    _tell(tracked, rows, has_optimizer=True, settings=settings, circumstances=begun.circumstances)
    _batches.note_step(rows[0][0])
    _resuming.pause()


def _look_at(ddp: Any) -> None:
    """For a model that the program updates without an optimizer, or through copies."""
    parameters = [each for each in ddp.parameters() if each.requires_grad]
    tracked = [
        Tracked(each, replace(layout, key=f"{layout.key} without an optimizer"))
        for each, layout in zip(parameters, layouts_of(parameters), strict=True)
        if layout
    ]
    rows = []
    for each in tracked:
        values = read(each.tensor)
        rows.append([_parameters.number_of(each, ddp), 0, values, values, [], [], {}, False])
    if rows:
        _tell(tracked, rows, has_optimizer=False, settings=[{}], circumstances={})


def _note_backward(*_: Any, accumulate_grad: bool = False, **__: Any) -> None:
    if not accumulate_grad or torch._C._current_graph_task_id() != -1:
        return
    _batches.note_backward()
    optimized = set()
    for optimizer in list(_parameters.rolls):
        for each in _parameters.tracked_by(optimizer):
            optimized.add(each.layout.ddp() if each.layout.ddp else None)
            if each.layout.basis in ("ddp", "placement"):
                each.fresh_gradient = _gradient_of(each.tensor)
    for ddp, record in list(_ddp.records.items()):
        if record.current_activity().has_reduced and ddp not in optimized:
            _look_at(ddp)


def _note_load(_: Any, module: torch.nn.Module, *__: Any, **___: Any) -> None:
    global _has_loaded_weights
    groups = [group for optimizer in list(_parameters.rolls) for group in optimizer.param_groups]
    trained = {id(each) for group in groups for each in group["params"]}
    # It may be a moving average, or a copy of the best weights so far.
    if trained and trained.isdisjoint(map(id, module.parameters())):
        return
    _has_loaded_weights = True
    _batches.note_load()


def _note_optimizer(_: None, optimizer: Any, *__: Any, **___: Any) -> None:
    _parameters.rolls.setdefault(optimizer, None)


def install() -> None:
    register_optimizer_step_pre_hook(_watching.unseen(_begin_step))
    register_optimizer_step_post_hook(_watching.unseen(_end_step))
    _watching.after(Optimizer, "_patch_step_function")(_note_optimizer)
    _watching.after(torch.autograd, "_engine_run_backward")(_note_backward)
    _watching.after(torch.nn.Module, "load_state_dict")(_note_load)
