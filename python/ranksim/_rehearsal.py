"""Finds out what a script does before it imports PyTorch, which reads its settings as it loads.

A fork runs the script up to that import, with no input or output. It ends early wherever the script
would leave a trace, so the ranks find everything as it was.
"""

import ctypes
import json
import os
import resource
import signal
import stat
import struct
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from ranksim import _fork_server, _hooks

_SECONDS_MAX = 10
# Landlock's system calls, which have these numbers on every architecture.
_MAKE_RULES, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_BENEATH_A_PATH = 1
_SET_NO_NEW_PRIVILEGES = 38
# Audit events, by how their names begin.
_ON_PATHS = ("os.mkdir", "os.remove", "os.rmdir", "os.rename", "os.link", "os.symlink", "os.utime")
_HARMLESS = ("os.putenv", "os.unsetenv", "os.chdir", "os.listdir", "os.scandir", "os.walk")
_ON_SOCKETS = ("socket.connect", "socket.send", "socket.getaddr", "socket.gethostby")
_WITH_EFFECTS = ("os.", "subprocess.", "_posixsubprocess.", "fcntl.", "sqlite3.", "syslog.")
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC


@dataclass
class Opening:
    """How things stand when the script imports PyTorch."""

    #: The variables that it has changed. None stands for one that it has removed.
    changes: dict[str, str | None]
    #: What it, and Python for it, have added to `sys.path`.
    folders: list[str]
    #: The files of its modules.
    files: list[str]


class InRehearsal(Exception):
    """Raised in the fork, whose caller must go on to the script."""


def changes_between(old: dict[str, str], new: dict[str, str]) -> dict[str, str | None]:
    """In the form of `Opening.changes`."""
    return {name: new.get(name) for name in old | new if old.get(name) != new.get(name)}


def _leave(*_: object) -> NoReturn:
    os._exit(0)


def _bar_native_writes(scratch: str) -> None:
    """Native code raises no audit events. Linux's Landlock stops it, if the kernel has that."""
    libc = ctypes.CDLL(None)
    # Writing to a file, and removing or making one of any kind.
    changes, writing = 0x1FF2, 0x2
    rules = libc.syscall(_MAKE_RULES, struct.pack("Q", changes), ctypes.c_size_t(8), 0)
    if rules < 0:
        return
    for path, allowed in ((scratch, changes), (os.devnull, writing)):
        place = os.open(path, os.O_PATH)
        libc.syscall(_ADD_RULE, rules, _BENEATH_A_PATH, struct.pack("=Qi", allowed, place), 0)
    libc.prctl(_SET_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    libc.syscall(_RESTRICT_SELF, rules, 0)


def _bar_effects(scratch: str) -> None:
    def is_own(path: Any) -> bool:
        is_path = isinstance(path, str | bytes | os.PathLike)
        return is_path and os.path.abspath(os.fsdecode(path)).startswith((scratch, os.devnull))

    def has_effect(event: str, arguments: tuple[Any, ...]) -> bool:
        if event == "open":
            path, _, flags = arguments
            if isinstance(path, int) or is_own(path):
                return False
            # What is read from a pipe is gone.
            is_pipe = os.path.exists(path) and stat.S_ISFIFO(os.stat(path).st_mode)
            return is_pipe or bool(flags & _WRITING)
        if event in _ON_PATHS:
            paths = (it for it in arguments if isinstance(it, str | bytes | os.PathLike))
            return not all(map(is_own, paths))
        return event.startswith(_WITH_EFFECTS + _ON_SOCKETS) and event not in _HARMLESS

    sys.addaudithook(lambda *heard: _leave() if has_effect(*heard) else None)
    vars(time)["sleep"] = _leave
    sys.dont_write_bytecode = True
    # Some libraries try out the file system as they load.
    tempfile.tempdir = scratch
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        os.dup2(nothing, descriptor)
    _bar_native_writes(scratch)
    signal.alarm(_SECONDS_MAX)


def _begin(variables: dict[str, str], result: Path) -> None:
    os.environ.update(variables)
    before, folders, modules = dict(os.environ), set(sys.path), set(sys.modules) - {"__main__"}

    def tell_and_leave() -> NoReturn:
        changes = changes_between(before, dict(os.environ))
        added = [os.path.abspath(it) for it in sys.path if it not in folders]
        files = [getattr(sys.modules[it], "__file__", None) for it in set(sys.modules) - modules]
        opening = Opening(changes, added, [os.path.abspath(it) for it in files if it])
        result.write_text(json.dumps(vars(opening)))
        _leave()

    _hooks.before_import("torch", tell_and_leave)
    _bar_effects(os.path.join(result.parent, ""))


def rehearse(variables: dict[str, str], workspace: str) -> Opening | None:
    """None unless the script, with a rank's `variables`, gets as far as importing PyTorch."""
    result = Path(tempfile.mkdtemp(dir=workspace), "opening")
    child = _fork_server.fork()
    if child == 0:
        _begin(variables, result)
        raise InRehearsal
    os.waitpid(child, 0)
    try:
        return Opening(**json.loads(result.read_text()))
    except (OSError, ValueError):
        return None
