"""Knows when a GradScaler expects gradients to overflow, so that doing so is no finding."""

from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from ranksim import _gpu, _hooks

_SHARDED = "torch.distributed.fsdp.sharded_grad_scaler"

# By scaler, from its `scale` to its `update`: whether an overflow can be put down to it.
_verdicts: dict[int, bool] = {}
# Those that have just skipped a step, whose gradients the program may yet log.
_skippers: set[int] = set()
#: By which a loss was last multiplied.
last_scale = 1.0


def may_overflow() -> bool:
    return any(_verdicts.values()) or bool(_skippers)


def _is_finite(loss: torch.Tensor) -> bool:
    # Of a DTensor, only this rank's part, since more would take a call.
    local = getattr(loss, "_local_tensor", loss)
    return bool(local.is_meta or local.detach().cpu().isfinite().all())


def _follow(kind: Any) -> None:
    @_hooks.around(kind, "scale")
    def scale_and_note(scale: Any, scaler: Any, outputs: Any) -> Any:
        global last_scale
        scaled = scale(scaler, outputs)
        _skippers.discard(id(scaler))
        if scaler.is_enabled() and not torch.compiler.is_compiling() and not _gpu.is_shapes_only():
            # No scale can mend a loss that is not finite, nor a gradient that overflows unscaled.
            losses = [each for each in tree_leaves(outputs) if isinstance(each, torch.Tensor)]
            last_scale = scaler.get_scale()
            is_its_doing = last_scale > 1 and all(map(_is_finite, losses))
            _verdicts[id(scaler)] = _verdicts.get(id(scaler), True) and is_its_doing
        return scaled

    @_hooks.around(kind, "update")
    def update_and_forget(update: Any, scaler: Any, *arguments: Any, **named: Any) -> None:
        before = scaler.get_scale() if _verdicts.get(id(scaler)) else 0
        update(scaler, *arguments, **named)
        if _verdicts.pop(id(scaler), False) and scaler.get_scale() < before:
            _skippers.add(id(scaler))


def install() -> None:
    _follow(torch.amp.GradScaler)
    _hooks.after_import(_SHARDED, lambda module: _follow(module.ShardedGradScaler))
