"""The functions and structures of the C++ half."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from ctypes import POINTER, Structure, c_bool, c_char_p, c_double, c_int, c_int64, c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ranksim import _clock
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


class _Access(Structure):
    _fields_ = [("begin", c_void_p), ("size", c_int64), ("is_write", c_bool)]


_Observer = ctypes.CFUNCTYPE(None, c_char_p, c_int, c_int64, POINTER(_Access), c_int)

_library: ctypes.PyDLL | None = None
_read_clock = ctypes.CFUNCTYPE(c_int64)(_clock.read_for_an_event)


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
    _library.ranksim_elapsed_time.argtypes = c_void_p, c_void_p
    _library.ranksim_elapsed_time.restype = c_double


def is_loaded() -> bool:
    return _library is not None


def library() -> ctypes.PyDLL:
    assert _library is not None
    return _library


def set_host(gpus: int) -> None:
    library().ranksim_set_host(gpus, _read_clock)


def accounts() -> Any:
    return library().ranksim_accounts().contents


@dataclass(frozen=True)
class Op:
    """What one op has done. A range is of addresses, from a tensor's first byte to its last."""

    name: str
    device: int
    stream: int
    reads: list[range]
    writes: list[range]


@contextlib.contextmanager
def observing(listen: Callable[[Op], object]) -> Iterator[None]:
    def hear(name: bytes, device: int, stream: int, accesses: Any, count: int) -> None:
        op = Op(name.decode(), device, stream, [], [])
        for each in accesses[:count]:
            (op.writes if each.is_write else op.reads).append(
                range(each.begin, each.begin + each.size)
            )
        listen(op)

    observer = _Observer(hear)
    library().ranksim_observe(observer)
    try:
        yield
    finally:
        library().ranksim_observe(None)
