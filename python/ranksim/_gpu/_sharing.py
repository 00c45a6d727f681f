"""Keeps hundreds of ranks from copying the pages of the process that they are forked from.

It takes a second or two, and saves each rank of a large job half of its memory. Each step only
saves memory, so one that does not find Python or PyTorch as it expects does nothing.
"""

import contextlib
import ctypes
import gc
import json
import mmap
import sys
import sysconfig
import traceback
import types
from typing import Any

from ranksim import _hooks, _posting
from ranksim._gpu import _build, _native

_RANKS_MIN = 32
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
# The last whose allocator and reference counts are known to be as this file takes them.
_PYTHON_MAX = 3, 14
_IMMORTAL_BIT = 1 << 31

# pybind11 lists each of its objects in a table whose entries lie all over the heap, and a new entry
# changes an old one. A copy has them side by side. Freeing the original would leave holes.
# Headers that do not fit PyTorch's build get an empty table of their own from pybind11.
_PACKING = """
#include <pybind11/pybind11.h>
extern "C" __attribute__((visibility("default"))) void ranksim_pack_instances() {
  auto& instances = pybind11::detail::get_internals().registered_instances;
  auto& copy = *new std::remove_reference_t<decltype(instances)>;
  // Growing would change every entry.
  copy.reserve(2 * instances.size());
  copy.insert(instances.begin(), instances.end());
  instances.swap(copy);
}
"""


def _pack_instances() -> None:
    # It needs Python's headers, which may not be installed.
    with contextlib.suppress(_build.Unavailable, OSError):
        headers = f"-I{sysconfig.get_path('include')}"
        library = _build.compiled("packing", _PACKING, [headers], sys.version.encode())
        ctypes.PyDLL(str(library)).ranksim_pack_instances()


def _plug_holes() -> None:
    """A rank would put its first objects in the heap's holes, and copy a page for each."""
    batch_bytes, batches_max = 32 << 10, 256
    dense_pages_max = 2 * batch_bytes // mmap.PAGESIZE + 2
    for name, size_max in (("PyObject_Malloc", 512), ("PyMem_RawMalloc", 1024)):
        allocate = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.c_size_t)((name, ctypes.pythonapi))
        for size in range(size_max, 0, -16):
            for _ in range(batches_max):
                pages = {allocate(size) // mmap.PAGESIZE for _ in range(batch_bytes // size)}
                if len(pages) <= dense_pages_max:
                    break


def _use_one_heap() -> None:
    """Python takes small objects from malloc if it gets no arena, and C++ can reuse their room."""
    # A context, and the functions that allocate and free.
    allocator = (ctypes.c_void_p * 3)()
    ctypes.pythonapi.PyObject_GetArenaAllocator(allocator)
    allocator[1] = ctypes.cast(_native.library().ranksim_refuse_arena, ctypes.c_void_p)
    ctypes.pythonapi.PyObject_SetArenaAllocator(allocator)


def _share_lists_of_ranks(meshes: Any) -> None:
    """FSDP2 makes a mesh for each parameter, and each would have a tuple of all the job's ranks."""
    known: dict[tuple[int, ...], tuple[int, ...]] = {}

    @_hooks.around(meshes.DeviceMesh, "__init__")
    def make_and_share(make: Any, mesh: Any, /, *arguments: Any, **named: Any) -> None:
        make(mesh, *arguments, **named)
        if isinstance(ranks := vars(mesh).get("_flatten_rank_map"), tuple):
            vars(mesh)["_flatten_rank_map"] = known.setdefault(ranks, ranks)


def _turn_off_caches() -> None:
    # DTensor notes stacks that it never shows, and each rank would keep the text of their files.
    with contextlib.suppress(AttributeError, TypeError):
        vars(traceback.StackSummary)["extract"].__func__.__kwdefaults__["lookup_lines"] = False
    # DTensor has a cache of its own for all that it asks of fake tensors.
    with contextlib.suppress(AttributeError, KeyError):
        sys.modules["torch._dynamo.config"].fake_tensor_cache_enabled = False  # type: ignore[attr-defined]


def _count_of(each: object) -> ctypes.c_uint32:
    return ctypes.c_uint32.from_address(id(each))


def _can_make_immortal() -> bool:
    """Before 3.12 nothing is, and a build for debugging may keep the count elsewhere."""
    count = _count_of(probe := object())
    before, holders = count.value, [probe] * 3
    return count.value == before + len(holders) and _count_of(None).value >= _IMMORTAL_BIT


def _parts_of(each: Any) -> list[Any]:
    """The collector leaves out what cannot be in a cycle."""
    if type(each) is types.CodeType:
        return [each.co_consts, each.co_names, each.co_filename, each.co_name]
    return gc.get_referents(each) + (list(each) if type(each) is dict else [])


def _make_objects_immortal() -> None:
    """Python counts each reference in the object itself, unless the count marks it as immortal."""
    immortal = _count_of(None).value
    # PyTorch empties its caches when Python frees the thread's dict, and crashes if it never does.
    of_thread = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThreadState_GetDict", ctypes.pythonapi))()
    pending = gc.get_objects()
    while pending:
        each = pending.pop()
        count = _count_of(each)
        if count.value < _IMMORTAL_BIT and id(each) not in (id(pending), of_thread):
            count.value = immortal
            pending += _parts_of(each)


def share_pages() -> None:
    """No object that the process has now will ever be freed."""
    _hooks.after_import("torch.distributed.device_mesh", _share_lists_of_ranks)
    _turn_off_caches()
    gc.collect()
    _plug_holes()
    _pack_instances()
    if sys.implementation.name == "cpython" and sys.version_info[:2] <= _PYTHON_MAX:
        if _can_make_immortal():
            _make_objects_immortal()
        _use_one_heap()
    # Otherwise glibc raises these as large blocks are freed, and then keeps such blocks.
    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
        set_option(_MMAP_THRESHOLD, 64 << 10)
        set_option(_TRIM_THRESHOLD, 128 << 10)


def prepare_to_fork(variables: dict[str, str]) -> None:
    """For a fork server that has imported PyTorch, given the variables of its first rank."""
    job = json.loads(variables[_posting.VARIABLE])
    is_large = job["shapes_only"] and job["size"] >= _RANKS_MIN
    if is_large and not sysconfig.get_config_var("Py_GIL_DISABLED"):
        share_pages()
