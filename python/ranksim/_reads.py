"""Tells the run when the program reads a call's result before it has waited for the call.

PyTorch shows its ops to the C++ half of the virtual GPUs, whatever their device.
"""

import ctypes
import sys

from ranksim import _link, _sites
from ranksim._gpu import _native
from ranksim._tensors import Loan

# By storage: each loan's call, and its place among that call's.
_watched: dict[int, dict[Loan, tuple[int, int]]] = {}


def _hear(storage: int, begin: int, end: int, widest_gap: int) -> None:
    if _sites.origin_of(sys._getframe(1).f_code.co_filename) is _sites.Origin.RANKSIM:
        return
    for loan, (work, index) in list(_watched.get(storage, {}).items()):
        if loan.has_any_of(begin, end) and loan.size > widest_gap and _link.active:
            unwatch(loan)
            _link.active.ask("read", work=work, tensor=index)


_listener = ctypes.CFUNCTYPE(None, ctypes.c_void_p, *[ctypes.c_int64] * 3)(_hear)


def watch(loan: Loan, work: int, index: int) -> None:
    if not _native.is_loaded():
        return
    _watched.setdefault(loan.storage_key, {})[loan] = work, index
    _native.library().ranksim_watch_reads(ctypes.c_void_p(loan.storage_key), _listener)


def unwatch(loan: Loan) -> None:
    loans = _watched.get(loan.storage_key, {})
    if loans.pop(loan, None) is not None and not loans:
        del _watched[loan.storage_key]
        _native.library().ranksim_watch_reads(ctypes.c_void_p(loan.storage_key), None)
