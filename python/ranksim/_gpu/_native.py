"""The functions and structures of the C++ half."""

import ctypes
from ctypes import POINTER, Structure, c_bool, c_char_p, c_double, c_int, c_int64, c_void_p
from pathlib import Path
from typing import Any

from ranksim._gpu._build import Unavailable

DEVICES_MAX = 127


class Tally(Structure):
    _fields_ = [(name, c_int64) for name in ("current", "peak", "allocated", "freed")]


TALLIES = ("allocation", "allocated_bytes", "requested_bytes", "reserved_bytes")


class Account(Structure):
    """One GPU's memory, as `memory.cpp` explains it."""

    _fields_ = [
        *((name, Tally) for name in TALLIES),
        *((name, c_int64) for name in ("highest_bytes", "refusals", "capacity", "others_bytes")),
        ("fraction", c_double),
    ]


_library: ctypes.PyDLL | None = None


def load(path: Path) -> None:
    global _library
    try:
        # Global, for the sake of `extensions.cpp`.
        _library = ctypes.PyDLL(str(path), ctypes.RTLD_GLOBAL)
    except OSError as error:
        raise Unavailable(
            f"cannot load the compiled virtual GPUs: {error}; delete {path}, and set CXX to a "
            "compiler no newer than the C++ library of this Python"
        ) from None
    _library.ranksim_accounts.restype = POINTER(Account * DEVICES_MAX)
    _library.ranksim_is_in_use.restype = _library.ranksim_is_in_bad_fork.restype = c_bool
    _library.ranksim_stream.restype = c_int64
    _library.ranksim_set_stream.argtypes = c_int, c_int64
    for name, result, arguments in (
        ("add_action", c_int64, ()),
        ("claim", c_bool, (c_int64, c_void_p, c_int64, c_bool)),
        ("finish_action", c_char_p, (c_int64,)),
        ("has_blocked", c_bool, ()),
        ("has_claimed_made_up", c_bool, (c_int64, c_int64)),
        ("is_blank", c_bool, (c_void_p,)),
        ("is_made_up", c_bool, (c_void_p,)),
        ("keeps_values", c_bool, (c_bool, c_bool, c_int64)),
        ("last_writer", c_int64, (c_void_p, c_int64)),
        ("locate", c_int64, (c_void_p, POINTER(c_int64))),
        ("note_delivery", None, (c_int64, c_int64, c_bool)),
        ("number_of_text", c_int64, (c_char_p,)),
        ("origin_at", c_int64, (c_void_p,)),
        ("record_stream", None, (c_int64, c_int64)),
        ("take_log", c_int64, (POINTER(c_void_p),)),
        ("use_on_host", None, (c_char_p, c_void_p, c_int64, c_bool)),
    ):
        function = getattr(_library, f"ranksim_{name}")
        function.restype, function.argtypes = result, arguments


def is_loaded() -> bool:
    return _library is not None


def library() -> ctypes.PyDLL:
    assert _library is not None
    return _library


def set_host(gpus: int) -> None:
    library().ranksim_set_host(gpus)


def accounts() -> Any:
    return library().ranksim_accounts().contents
