"""What a Python that `ranksim exec` has started does before its script."""

import atexit
import contextlib
import ctypes
import os
import socket
import sys
from typing import Any

from ranksim import _fork_server, _launchers, _posting, _rank, _seeds, _variables, _workers


def _is_inherited(ticket: dict[str, Any]) -> bool:
    try:
        return bool(os.fstat(ticket["descriptor"]).st_ino == ticket["inode"])
    except OSError:
        return False


def _skip_teardown_of(modules: set[str]) -> None:
    """Taking PyTorch apart takes longer than most runs. The script's objects still go in order."""
    for name in modules:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(sys.modules.pop(name, None)))
    library = ctypes.CDLL(None)
    if hasattr(library, "on_exit"):
        # It is called with the status, ahead of all C++ destructors.
        library.on_exit(library._exit, None)


def begin() -> None:
    posting = _posting.read()
    if not posting:
        return
    _rank.prepare(posting["has_gpus"])
    if posting.get("describes_the_job"):
        _rank.take_place(posting, seed=0)
        _launchers.describe_the_job()
        return
    _workers.prepare()
    ticket = posting.get("fork_server") or posting["socket"]
    # A shell may start several ranks side by side.
    rank = os.environ.get("RANK")
    is_another_rank = "meeting_place" in posting and rank not in (None, posting["given"]["RANK"])
    if is_another_rank or not _is_inherited(ticket):
        if "fork_server" in posting:
            return
        _workers.begin_as_a_child()
        _rank.take_place(posting, _seeds.derive(posting["seed"], rank))
    elif "fork_server" in posting:
        own_modules, preloaded = set(sys.modules), set[str]()
        atexit.register(_skip_teardown_of, preloaded)
        # If that fails, so will the script, at a line of its own.
        with contextlib.suppress(Exception):
            _fork_server.preload()
        preloaded |= set(sys.modules) - own_modules
        _fork_server.fork_ranks(socket.socket(fileno=ticket["descriptor"]))
    else:
        _rank.attach(ticket["descriptor"], ticket["descriptor"] + 1, posting)
    _variables.watch()
    # The first to be registered is the last to run.
    atexit.register(lambda: _workers.say_goodbye(getattr(sys, "last_value", None)))
    if "meeting_place" in _posting.current:
        _launchers.start_workers_plainly()
        _workers.hold_if_a_copy()
