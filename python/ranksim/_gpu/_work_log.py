"""Carries the log of the GPUs' work to the emulator, and carries out the actions that come due."""

import ctypes
import enum
import os
from collections.abc import Callable
from datetime import timedelta
from types import CodeType

import torch

from ranksim import _link, _sites
from ranksim._gpu import _native


class HostWait(enum.IntEnum):
    """Those of `work_log.hpp` that only Python needs."""

    DEVICE = 2
    FREE = 4


#: By number, the actions that are not ops. Each is told whether its call has succeeded.
actions: dict[int, Callable[[bool], None]] = {}
#: By an action's number, what to do once it is over and before any other begins.
sequels: dict[int, list[Callable[[], None]]] = {}
#: The shortest timeout of any call so far, which a stall must stay well within.
shortest_timeout = timedelta.max

_MOVERS_OF_PARAMETERS = ("/nn/modules/module.py", "/distributed/fsdp/")

_kept: list[object] = []
_set_eval_frame = torch._C._dynamo.eval_frame.set_eval_frame


def block_host(kind: HostWait, device: int) -> None:
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
        torch.ops.ranksim.block_host(int(kind), device)


class _WorkLog:
    def __init__(self) -> None:
        self.has_been_used = False

    def take(self) -> bytes:
        start = ctypes.c_void_p()
        size = _native.library().ranksim_take_log(ctypes.byref(start))
        self.has_been_used |= size > 0
        return ctypes.string_at(start, size) if size else b""

    def has_blocked(self) -> bool:
        return bool(_native.library().ranksim_has_blocked())

    def carry_out(self, due: list[int]) -> list[Exception]:
        errors: list[Exception] = []
        for number in due:
            if action := actions.pop(abs(number), None):
                action(number > 0)
            if message := _native.library().ranksim_finish_action(abs(number)):
                # As on a GPU, it surfaces at a later line than the op's.
                text = message.decode(errors="replace")
                errors.append(RuntimeError(f"CUDA error: an earlier op has failed: {text}"))
            for sequel in sequels.pop(abs(number), ()):
                sequel()
        return errors


def _classify(code: CodeType) -> int:
    """The negative numbers are those of `Code`, in `work_log.hpp`."""
    origin, file = _sites.origin_of(code.co_filename), code.co_filename
    if origin is _sites.Origin.TORCH and any(each in file for each in _MOVERS_OF_PARAMETERS):
        return -2
    if file == _sites.FORKING_FILE:
        return -3
    if _sites.is_object_collective(code):
        return -4
    if origin is _sites.Origin.TORCH and file.endswith("/_tensor_str.py"):
        return -5
    if origin not in (_sites.Origin.USER, _sites.Origin.INSTALLED):
        return -1
    shown = _link.locator().shown(file) if origin is _sites.Origin.USER else file
    number = _native.library().ranksim_number_of_text(shown.encode(errors="replace"))
    return int(2 * number + (origin is _sites.Origin.INSTALLED))


def _ask(question: str, target: int) -> int:
    link = _link.active
    if link is None:
        return -1
    if not link.can_ask():
        return 0
    # The op that asks may be in the middle of a compiled function.
    tracer = _set_eval_frame(None)
    try:
        reply = link.ask(
            "streams",
            question=question.removesuffix("_unasked"),
            target=target,
            timeout=_link.nanoseconds(shortest_timeout),
            is_unasked=question.endswith("_unasked"),
        )
    finally:
        _set_eval_frame(tracer)
    return int(reply.fields["answer"])


def install() -> None:
    classifier = ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.py_object)(_classify)
    _native.library().ranksim_set_classifier(classifier)
    ops = torch.library.Library("ranksim", "FRAGMENT")
    ops.impl("ask", _ask, "CPU")
    _kept.extend([classifier, ops])
    # Triton's interpreter copies all of a kernel's tensors to the host, even those it only writes.
    _native.library().ranksim_follow_undefined_data(os.environ.get("TRITON_INTERPRET") != "1")
    _link.work_log = _WorkLog()
