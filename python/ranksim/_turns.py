"""Keeps what ranks share in one order, although they compute side by side.

A rank has the *turn* once those that were answered before it have made their next requests. It
waits for that before it touches a file or another process, and it hands its output to the emulator.
"""

import contextlib
import functools
import io
import os
import sys
from collections.abc import Callable
from typing import Any

from ranksim import _hooks, _link, _posting, _sites

_PRIVATE = ("/proc/", "/sys/", "/dev/null", "/dev/urandom")
_STANDARD = (1, 2, "/dev/stdout", "/dev/stderr", "/dev/tty")
_WRITING = os.O_WRONLY | os.O_RDWR

# Files that may change while they are open. Python tells of no read or write, only of the opening.
_opened: set[str] = set()
_is_always_in_turn = False
_real_stat = os.stat


def take(*_: object) -> None:
    if link := _link.active:
        link.take_turn()


def always_take() -> None:
    """For a process that shares something whose uses cannot be seen."""
    global _is_always_in_turn
    _is_always_in_turn = True
    take()


def _holds_a_shared_file() -> bool:
    held = set()
    for descriptor in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            held.add(os.readlink(f"/proc/self/fd/{descriptor}"))
    _opened.intersection_update(held)
    return bool(_opened)


def _is_needed_at_once() -> bool:
    return _is_always_in_turn or (bool(_opened) and _holds_a_shared_file())


def _is_shared(path: Any) -> bool:
    if not isinstance(path, str | bytes | os.PathLike):
        return path is None
    return not os.fsdecode(path).startswith((*_PRIVATE, *_sites.library_folders()))


def take_for(path: Any, *_: object) -> None:
    if _link.active and not _link.active.has_turn and _is_shared(path):
        take()


def _hear_open(path: Any, mode: object, flags: int) -> None:
    if path in _STANDARD:
        always_take()
    elif _is_shared(path):
        take()
        with contextlib.suppress(OSError, ValueError):
            if flags & _WRITING or _real_stat(path).st_mtime_ns >= _posting.current.get("epoch", 0):
                _opened.add(os.path.realpath(os.fsdecode(path)))


def _take_the_terminal(*_: object) -> None:
    if link := _link.active:
        link.take_turn(is_for_output=True)


_ON_PATHS = "listdir", "scandir", "mkdir", "rmdir", "remove", "rename", "truncate", "utime", "chmod"
_ON_OTHERS = (
    "os.link",
    "os.symlink",
    "os.fork",
    "os.kill",
    "os.killpg",
    "fcntl.flock",
    "fcntl.lockf",
)
_ON_SOCKETS = "socket.bind", "socket.connect", "socket.sendto"
_ON_THE_TERMINAL = "os.system", "os.exec", "os.posix_spawn", "subprocess.Popen", "builtins.input"

#: By the name of an audit event.
LISTENERS: dict[str, Callable[..., None]] = {
    "open": _hear_open,
    "sqlite3.connect": lambda path: _hear_open(path, None, os.O_RDWR),
    **{f"os.{name}": take_for for name in _ON_PATHS},
    **dict.fromkeys((*_ON_OTHERS, *_ON_SOCKETS), take),
    **dict.fromkeys((*_ON_THE_TERMINAL, "builtins.breakpoint"), _take_the_terminal),
}


def _write(descriptor: int, write: Callable[[Any], int | None], data: Any) -> int | None:
    link = _link.active
    if link is None or not link.has_to_hand_over_output():
        return write(data)
    status = os.fstat(descriptor)
    streams, identity = _posting.current["streams"], [status.st_dev, status.st_ino]
    # Otherwise the program, or a shell, has sent it elsewhere.
    if identity in streams:
        text = memoryview(data).tobytes()
        if link.hand_over_output(1 + streams.index(identity), text):
            return len(text)
    link.take_turn()
    return write(data)


def _follow_stream(stream: Any) -> None:
    buffer = getattr(stream, "buffer", None)
    file = getattr(buffer, "raw", buffer)
    if isinstance(file, io.FileIO) and not file.closed and file.fileno() in (1, 2):
        vars(file).setdefault("write", functools.partial(_write, file.fileno(), file.write))


def _write_in_turn(write: Callable[[int, Any], int], descriptor: int, data: Any) -> int | None:
    if descriptor in (1, 2):
        return _write(descriptor, functools.partial(write, descriptor), data)
    return write(descriptor, data)


def _look_in_turn(look: Callable[..., Any], path: Any, *arguments: Any, **named: Any) -> Any:
    take_for(path)
    return look(path, *arguments, **named)


def _follow_torch(torch: Any) -> None:
    """It opens the file in C++."""

    @_hooks.around(torch.serialization._open_zipfile_writer_file, "__init__")
    def open_in_turn(open_file: Any, *arguments: Any, **named: Any) -> None:
        take()
        open_file(*arguments, **named)


def watch() -> None:
    """Of what has no audit event."""
    _link.needs_turn_at_once = _is_needed_at_once
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        _follow_stream(stream)
    _hooks.around(os, "write")(_write_in_turn)
    for name in ("stat", "lstat", "access"):
        original = getattr(os, name)
        _hooks.around(os, name)(_look_in_turn)
        for ability in ("dir_fd", "fd", "follow_symlinks", "effective_ids"):
            if original in (able := getattr(os, f"supports_{ability}")):
                able.add(getattr(os, name))
    _hooks.after_import("torch", _follow_torch)
