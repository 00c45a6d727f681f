"""Ends a forked rank without taking apart what it shares, which takes longer than most runs.

The script's exit handlers run, and its objects go in order, as in any Python.
"""

import atexit
import contextlib
import ctypes
import dis
import gc
import io
import itertools
import os
import sys
import threading
import traceback
import weakref
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any, NoReturn

from ranksim import _heap, _hooks, _sites

_RUNNERS = "__main__", "runpy"


def _is_uncaught(leaving: SystemExit, outermost: FrameType) -> bool:
    trace = leaving.__traceback__
    handlers = getattr(dis.Bytecode(outermost.f_code), "exception_entries", None)
    if trace is None or trace.tb_frame is not outermost or handlers is None:
        return False
    return not any(each.start <= trace.tb_lasti < each.end for each in handlers)


def _scripts_modules() -> list[str]:
    """The newest come first."""
    newer = itertools.takewhile(lambda name: name != __name__, reversed(sys.modules))
    return [*(name for name in newer if name != "torch"), "__mp_main__", "__main__"]


def _is_native(name: str) -> bool:
    module = sys.modules.get(name)
    file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    is_library = isinstance(file, str) and file.endswith(".so")
    return is_library and _sites.origin_of(file) is not _sites.Origin.PYTHON


def _depth_of(file: object) -> int:
    """Text may wrap a compressor, which wraps a buffer, which wraps a descriptor."""
    if isinstance(file, io.TextIOBase):
        return 0
    if isinstance(file, io.RawIOBase):
        return 3
    return 2 if isinstance(file, io.BufferedWriter | io.BufferedRandom) else 1


def _files() -> list[Any]:
    return [it for it in gc.get_objects() if issubclass(type(it), io.IOBase)]


def _finalise(names: list[str]) -> None:
    """Those modules, as Python would."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    # They stay open for the finalisers.
    files = _files()
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
    vars(sys)["meta_path"] = None
    taken = (sys.modules.pop(name, None) for name in names)
    modules = [weakref.ref(it) for it in taken if isinstance(it, ModuleType)]
    gc.collect()
    for reference in modules:
        # The libraries stay whole, so that the script's finalisers can use them.
        contents = getattr(reference(), "__dict__", {})
        file = contents.get("__file__")
        is_users = isinstance(file, str) and _sites.origin_of(file) is _sites.Origin.USER
        if is_users or contents.get("__name__") == "__main__":
            contents.update(dict.fromkeys(it for it in contents if not it.startswith("__")))
    gc.collect()
    for file in sorted(files + _files(), key=_depth_of):
        with contextlib.suppress(Exception):
            file.close()


class Ending:
    """Made before the fork, once the shared modules have been imported."""

    def __init__(self, heavy_modules: set[str]) -> None:
        self._heavy_modules = heavy_modules
        self._process = 0
        self._outermost: FrameType | None = None
        self._leaving: SystemExit | None = None
        self._libc = ctypes.CDLL(None)
        if hasattr(self._libc, "on_exit"):
            # It is called with the status, ahead of the destructors of all libraries so far.
            self._libc.on_exit(self._libc._exit, None)
            self._libc["__cxa_atexit"](self._libc.fflush, None, None)
        # Each would take its operators out of the dispatcher.
        for finaliser in list(vars(weakref.finalize)["_registry"]):
            if isinstance((finaliser.peek() or [None])[0], sys.modules["torch.library"].Library):
                finaliser.atexit = False
        _hooks.around(sys, "exit")(self._exit_and_note)
        # It marks the end of the shared ones.
        sys.modules[__name__] = sys.modules.pop(__name__)

    def _exit_and_note(self, leave: Callable[..., NoReturn], *arguments: Any) -> NoReturn:
        try:
            leave(*arguments)
        except SystemExit as leaving:
            is_success = leaving.code is None or (type(leaving.code) is int and leaving.code == 0)
            self._leaving = leaving if is_success else None
            raise

    def follow_the_script(self) -> None:
        """In a rank, from within its script."""
        self._process = os.getpid()
        _heap.thaw(vars(sys.modules["__main__"]))
        if threading.current_thread() is threading.main_thread():
            *_, (self._outermost, _) = traceback.walk_stack(sys._getframe())
        # Python lets go of the exit handlers once it has run them all.
        handler = lambda: None  # noqa: E731
        self._watch = weakref.ref(handler, self._end)
        atexit.register(handler)

    def _is_sure_of_success(self) -> bool:
        """Python tells no hook of its exit status."""
        frame, leaving = self._outermost, self._leaving
        self._outermost = self._leaving = None
        # PyTorch may have been imported by `usercustomize`, or a prompt may follow the script.
        if not frame or frame.f_globals.get("__name__") not in _RUNNERS or sys.flags.inspect:
            return False
        has_returned = dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN_")
        return has_returned or (leaving is not None and _is_uncaught(leaving, frame))

    def _end(self, _: object) -> None:
        # The program, or multiprocessing in a child, may have cleared the handlers.
        if os.getpid() != self._process or sys._getframe().f_back is not None:
            return
        is_success = self._is_sure_of_success()
        # Only Python can stop the other threads, and bring a native library to its own end.
        if threading.active_count() == 1:
            modules = _scripts_modules()
            own = (it for it in modules if it.partition(".")[0] not in self._heavy_modules)
            is_simple = is_success and not any(map(_is_native, own))
            _finalise(modules)
            if is_simple:
                self._libc.fflush(None)
                os._exit(0)
        for file in sorted(_files(), key=_depth_of):
            with contextlib.suppress(Exception):
                file.flush()
        for name in self._heavy_modules:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(sys.modules.pop(name, None)))
