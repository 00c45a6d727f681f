"""Keeps hundreds of ranks from copying the pages of the process that they are forked from.

It takes a second or two, and saves each rank of a large job a third of its memory.
"""

import contextlib
import ctypes
import gc
import sys
import sysconfig
import traceback
import types
from typing import Any

from ranksim import _hooks
from ranksim._gpu import _build

_RANKS_MIN = 32
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3

# pybind11 lists each of its objects in a table whose entries lie all over the heap, and a new entry
# changes an old one. A copy has them side by side. Freeing the original would leave holes.
_PACKING = """
#include <pybind11/pybind11.h>
extern "C" __attribute__((visibility("default"))) void ranksim_pack_instances() {
  auto& instances = pybind11::detail::get_internals().registered_instances;
  instances.swap(*new auto(instances));
}
"""


def _pack_instances() -> None:
    # It needs Python's headers, which may not be installed.
    with contextlib.suppress(_build.Unavailable, OSError):
        headers = f"-I{sysconfig.get_path('include')}"
        library = _build.compiled("packing", _PACKING, [headers], sys.version.encode())
        ctypes.PyDLL(str(library)).ranksim_pack_instances()


def _share_lists_of_ranks(meshes: Any) -> None:
    """FSDP2 makes a mesh for each parameter, and each would have a tuple of all the job's ranks."""
    known: dict[tuple[int, ...], tuple[int, ...]] = {}

    @_hooks.around(meshes.DeviceMesh, "__init__")
    def make_and_share(make: Any, mesh: Any, *arguments: Any, **named: Any) -> None:
        make(mesh, *arguments, **named)
        if isinstance(ranks := vars(mesh).get("_flatten_rank_map"), tuple):
            vars(mesh)["_flatten_rank_map"] = known.setdefault(ranks, ranks)


def _parts_of(each: Any) -> list[Any]:
    """The collector leaves out what cannot be in a cycle."""
    if type(each) is types.CodeType:
        return [each.co_consts, each.co_names, each.co_filename, each.co_name]
    return gc.get_referents(each) + (list(each) if type(each) is dict else [])


def _make_objects_immortal() -> None:
    """Python counts each reference in the object itself, unless the count marks it as immortal."""
    count_at = ctypes.c_uint32.from_address
    immortal = count_at(id(None)).value
    # PyTorch empties its caches when Python frees the thread's dict, and crashes if it never does.
    of_thread = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_GetDict", ctypes.pythonapi))()
    pending = gc.get_objects()
    while pending:
        each = pending.pop()
        count = count_at(id(each))
        if count.value < 1 << 31 and id(each) not in (id(pending), of_thread):
            count.value = immortal
            pending += _parts_of(each)


def prepare_to_fork(ranks: int) -> None:
    """For a process whose objects are all its libraries', since none will ever be freed."""
    if ranks < _RANKS_MIN or sysconfig.get_config_var("Py_GIL_DISABLED"):
        return
    _hooks.after_import("torch.distributed.device_mesh", _share_lists_of_ranks)
    # DTensor notes stacks that it never shows, and each rank would keep the text of their files.
    vars(traceback.StackSummary)["extract"].__func__.__kwdefaults__["lookup_lines"] = False
    gc.collect()
    _pack_instances()
    if sys.version_info >= (3, 12) and sys.byteorder == "little":
        _make_objects_immortal()
    # Otherwise glibc raises these as large blocks are freed, and then keeps such blocks.
    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
        set_option(_MMAP_THRESHOLD, 64 << 10)
        set_option(_TRIM_THRESHOLD, 128 << 10)
