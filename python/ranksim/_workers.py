"""Scripts that start their own workers.

Nobody can tell such a script from one rank's before it runs. So the command starts it once for each
rank, and holds all copies but the first at a gate. If the first turns out to be a rank, the gate
opens. If its descendants call init_process_group, they knock at a door, and take the others' place.
"""

import ctypes
import fcntl
import functools
import math
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from ranksim import _clock, _errors, _hooks, _link, _posting, _rank, _seeds, _turns, _variables

# In nanoseconds, between two looks at a worker.
_PAUSE_MIN, _PAUSE_MAX = 10**6, 10**9

# How many workers had ended when this process began.
_ended_before = 0
_is_under_torchs_spawn = False


def _wait_at_the_gate() -> None:
    if _posting.current["rank"] != 0:
        with open(Path(_posting.current["meeting_place"], "gate")) as gate:
            fcntl.flock(gate, fcntl.LOCK_SH)


def _knock(place: Path) -> socket.socket | None:
    # A socket's path has room for only a hundred bytes.
    folder = os.open(place, os.O_PATH)
    door = socket.socket(socket.AF_UNIX)
    try:
        door.connect(f"/proc/self/fd/{folder}/door")
    except OSError:
        door.close()
        return None
    finally:
        os.close(folder)
    return door


def leave_it_to_the_first_copy() -> None:
    """For a process that starts workers, or is one. In another copy, it waits to be killed."""
    _posting.mark("workers").touch()
    if _posting.current["rank"] != 0:
        _posting.mark("resigned").touch()
        threading.Event().wait()


@functools.cache
def _leave_word_of_the_exit(worker: int) -> None:
    """Python shows a bare SystemExit to no hook, but libc's are called with the status."""
    file = Path(_posting.current["workspace"], f"status-{worker}")
    libc = ctypes.CDLL(None)
    libc.fopen.restype = ctypes.c_void_p
    stream = ctypes.c_void_p(libc.fopen(os.fsencode(file), b"we"))
    libc.setbuf(stream, None)
    libc.on_exit(libc.fputc, stream)

    @_hooks.around(os, "_exit")
    def note_and_exit(exit_now: Callable[[int], NoReturn], status: int) -> NoReturn:
        if os.getpid() == worker:
            libc.fputc(status, stream)
        exit_now(status)


def claim(rank: int, size: int) -> _link.Link:
    """Makes this process a rank, for a script that has started it."""
    posting = _posting.current
    if "meeting_place" in posting and not 0 <= rank < size <= posting["size"]:
        raise _errors.UsageError(
            f"init_process_group: this worker asks to be rank {rank} of {size}, but the job has "
            f"{posting['size']} GPUs; --ranks sets how many"
        )
    place = Path(posting.get("meeting_place", ""))
    door = _knock(place) if "meeting_place" in posting else None
    if door is None:
        raise _errors.UsageError(
            "init_process_group: this process was started by a rank, and so cannot be one; a "
            "script that starts its own workers must do so before it uses a store or a group"
        )
    leave_it_to_the_first_copy()
    _leave_word_of_the_exit(os.getpid())
    dumps = os.open(place / f"stack-{os.getpid()}", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    if _is_under_torchs_spawn and threading.current_thread() is threading.main_thread():
        _outlast_a_sibling()
    else:
        # If it died out of turn, its script would end the others before ranksim had heard of it.
        _turns.always_take()
    link = _rank.connect(door.detach(), dumps, posting, rank=rank, size=size, after=_ended_before)
    # If it failed before all had come, its script would end those that had not.
    link.ask("muster")
    return link


def _outlast_a_sibling() -> None:
    """When one worker dies, the script ends the others, at a moment that no seed fixes."""
    if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        signal.signal(signal.SIGTERM, lambda *_: None)
        os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))


def resign_if_a_copy(link: _link.Link, rank: int, size: int) -> None:
    """A script may start all workers but itself. Then its other copies leave them their places."""
    is_at_start = link.requests == 0 and not link.has_formed_a_world and not link.is_worker
    is_the_first_again = rank == 0 and link.rank != 0 and size == link.size
    if is_at_start and is_the_first_again and "meeting_place" in _posting.current:
        if _clock.has_children():
            threading.Event().wait()


def say_goodbye(error: BaseException | None, final_status: int | None = None) -> None:
    was_worker = _link.active is not None and _link.active.is_worker
    # The shell around it may end well, however this does.
    if _link.active and _link.active.has_met_others:
        _leave_word_of_the_exit(os.getpid())
    _rank.say_goodbye(error, final_status)
    if was_worker:
        with open(_posting.mark("workers"), "ab") as tally:
            tally.write(b".")


def _run_and_say_goodbye(run: Callable[[], None]) -> None:
    """A child of multiprocessing runs no exit handlers, and shows its exceptions to no hook."""
    try:
        run()
    except BaseException as thrown:
        if _link.active is None:
            raise
        status = _errors.status_for(thrown.code) if isinstance(thrown, SystemExit) else 1
        error = thrown
        # It turns an exception into an exit.
        may_hide_one = _is_under_torchs_spawn and isinstance(thrown, SystemExit)
        if may_hide_one and isinstance(thrown.__context__, Exception):
            error = thrown.__context__
        if not isinstance(error, SystemExit):
            sys.excepthook(type(error), error, error.__traceback__)
        say_goodbye(error if status else None, status)
        raise SystemExit(status) from None
    say_goodbye(None, 0)


def begin_as_a_child() -> None:
    global _ended_before
    if "meeting_place" in _posting.current:
        _wait_at_the_gate()
        tally = _posting.mark("workers")
        ranks = {name: os.environ.get(name) for name in ("RANK", "LOCAL_RANK")}
        # Its parent has given it a rank, and may poll it for as long as its imports take.
        if any(text not in (None, _posting.current["given"][name]) for name, text in ranks.items()):
            tally.touch()
        _ended_before = tally.stat().st_size if tally.exists() else 0


def _follow_multiprocessing(processes: Any) -> None:
    @_hooks.around(processes.BaseProcess, "start")
    def start_and_note(start: Any, process: Any) -> None:
        link = _link.active
        is_inside = getattr(processes.current_process(), "_ranksim_is_of_a_rank", False)
        process._ranksim_is_of_a_rank = is_inside or (link is not None and link.has_formed_a_world)
        process._ranksim_touched = set(_variables.touched)
        start(process)

    @_hooks.around(processes.BaseProcess, "_bootstrap")
    def bootstrap_as_a_worker(bootstrap: Any, process: Any, *arguments: Any, **named: Any) -> Any:
        global _is_under_torchs_spawn
        _seeds.seed_as_child(process._identity)
        if "meeting_place" in _posting.current and not process._ranksim_is_of_a_rank:
            # A new interpreter has imported the script again, and has its own to add.
            _variables.touched |= process._ranksim_touched
            begin_as_a_child()
            spawn = sys.modules.get("torch.multiprocessing.spawn")
            _is_under_torchs_spawn = spawn is not None and process._target is spawn._wrap
            if _is_under_torchs_spawn:
                _posting.mark("spawned").touch()
                # Such as a queue, or a lock.
                if any(
                    type(it).__module__.startswith("multiprocessing") for it in process._args[2]
                ):
                    _turns.always_take()
            _variables.fit_to_a_worker(
                process, process._args[1] if _is_under_torchs_spawn else None
            )
            process.run = functools.partial(_run_and_say_goodbye, process.run)
        return bootstrap(process, *arguments, **named)

    _hooks.around(processes.BaseProcess, "join")(_let_the_worker_end)


def _let_the_worker_end(wait: Any, process: Any, timeout: float | None = None) -> Any:
    """A rank that waits for a worker must do so in virtual time, or that would never run."""
    link, is_main = _link.active, threading.current_thread() is threading.main_thread()
    may_have_workers = link and link.has_formed_a_world and "meeting_place" in _posting.current
    if link and may_have_workers and is_main and _posting.mark("workers").exists():
        start, limit = link.now, math.inf if timeout is None else _link.nanoseconds(timeout)
        while link.ask("look_for_worker", pid=process.pid).fields["is_running"]:
            if link.now - start >= limit:
                return wait(process, 0)
            link.ask("sleep", duration=min(max(link.now - start, _PAUSE_MIN), _PAUSE_MAX))
            # Its process has yet to go, which takes real time.
            timeout = None
    return wait(process, timeout)


def prepare() -> None:
    _hooks.after_import("multiprocessing.process", _follow_multiprocessing)
    _hooks.around(subprocess.Popen, "wait")(_let_the_worker_end)


def hold_if_a_copy() -> None:
    """The copies import PyTorch side by side, and go no further."""

    def hold(_: object) -> None:
        if _link.active is not None and _link.active.requests == 0:
            _wait_at_the_gate()

    _hooks.after_import("torch", hold)
