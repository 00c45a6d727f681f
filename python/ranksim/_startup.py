"""What a Python that `ranksim exec` has started does before its script."""

import atexit
import os
import socket
import sys
from typing import Any

from ranksim import (
    _launchers,
    _posting,
    _preloading,
    _rank,
    _rehearsal,
    _seeds,
    _variables,
    _workers,
)


def _is_inherited(ticket: dict[str, Any]) -> bool:
    try:
        return bool(os.fstat(ticket["descriptor"]).st_ino == ticket["inode"])
    except OSError:
        return False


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
    # The first to be registered is the last to run.
    atexit.register(lambda: _workers.say_goodbye(getattr(sys, "last_value", None)))
    ticket = posting.get("fork_server") or posting["socket"]
    # A shell may start several ranks side by side.
    rank = os.environ.get("RANK")
    is_another_rank = "meeting_place" in posting and rank not in (None, posting["given"]["RANK"])
    if is_another_rank or not _is_inherited(ticket):
        if "fork_server" in posting:
            return
        _workers.begin_as_a_child()
        _rank.take_place(posting, _seeds.derive(posting["seed"], rank))
    else:
        if "fork_server" in posting:
            try:
                _preloading.fork_ranks(socket.socket(fileno=ticket["descriptor"]))
            except _rehearsal.InRehearsal:
                return
            ticket = posting["socket"]
        _rank.attach(ticket["descriptor"], ticket["descriptor"] + 1, posting)
    _variables.watch()
    if "meeting_place" in _posting.current:
        _launchers.start_workers_plainly()
        _workers.hold_if_a_copy()
