"""Virtual GPUs: a CUDA backend whose memory is the host's, and whose kernels are the CPU's.

Its C++ half is in `native`. Importing this module does not import PyTorch.
"""

import contextlib

from ranksim import _posting
from ranksim._gpu import _native
from ranksim._gpu._build import Unavailable, Waiting, library_path

__all__ = [
    "Unavailable",
    "install",
    "is_in_use",
    "is_shapes_only",
    "library_path",
    "note_choice",
    "place",
    "slot_of",
]


def install(while_building: Waiting = contextlib.nullcontext) -> None:
    """For a process that has imported PyTorch. It has no GPU until it is placed on a host."""
    from ranksim._gpu import (
        _cuda,
        _foreign,
        _libraries,
        _memory,
        _stand_ins,
        _streams,
        _tensors,
        _work_log,
    )

    if _native.is_loaded():
        return
    _native.load(library_path(while_building))
    _stand_ins.install_on_twins()
    _native.library().ranksim_install()
    _native.library().ranksim_install_kernels()
    for part in (_work_log, _stand_ins, _cuda, _streams, _memory, _tensors, _libraries, _foreign):
        part.install()


def place(gpus: int, bytes_each: int) -> None:
    from ranksim._gpu import _cuda, _memory

    if is_shapes_only():
        _cuda.start_autograd_without_threads()
    _native.set_host(gpus)
    _memory.set_capacity(bytes_each)
    _native.library().ranksim_set_shapes_only(is_shapes_only())


def is_shapes_only() -> bool:
    return bool(_posting.current.get("shapes_only"))


def is_in_use() -> bool:
    """Whether the process has chosen a GPU, or put a tensor on one."""
    return _native.is_loaded() and bool(_native.library().ranksim_is_in_use())


def note_choice() -> None:
    _native.library().ranksim_note_choice()


def slot_of(index: int) -> int:
    """The place in its host of the GPU that the process knows as `cuda:index`."""
    return int(_native.library().ranksim_slot_of(index))
