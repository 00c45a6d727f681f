"""Keeps a fork from going through the objects that it shares, which would copy all their pages."""

import ctypes
import gc
from collections.abc import Callable
from typing import Any

from ranksim import _hooks

_may_have_frozen_ones = True


def note_that_none_is_the_programs() -> None:
    """Of the objects that are frozen now."""
    global _may_have_frozen_ones
    _may_have_frozen_ones = False

    @_hooks.around(gc, "freeze")
    def note_and_freeze(freeze: Callable[[], None]) -> None:
        global _may_have_frozen_ones
        _may_have_frozen_ones = True
        freeze()


def thaw(frozen: object) -> None:
    if gc.is_tracked(frozen):
        ctypes.pythonapi.PyObject_GC_UnTrack(ctypes.py_object(frozen))
        ctypes.pythonapi.PyObject_GC_Track(ctypes.py_object(frozen))


def programs_objects() -> list[Any]:
    """All of them that the collector knows, among others. It lists none that is frozen."""
    if not _may_have_frozen_ones or gc.get_freeze_count() == 0:
        return gc.get_objects()
    gc.unfreeze()
    everything = gc.get_objects()
    gc.freeze()
    return everything
