"""The beginning and the end of a process's life as a rank."""

import builtins
import contextlib
import faulthandler
import fcntl
import importlib
import os
import signal
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import TracebackType
from typing import Any, NoReturn

from ranksim import _clock, _errors, _files, _gpu, _hooks, _intents, _link, _posting, _seeds
from ranksim._posting import Posting
from ranksim._sites import NOWHERE, Origin, origin_of

# What the last sys.exit would be reported as.
_exit_failure: _errors.Failure | None = None


def _exit(status: Any = None, /) -> NoReturn:
    global _exit_failure
    if link := _link.active:
        _exit_failure = _errors.failure_for_exit(status, link.locator.caller()) if status else None
    raise SystemExit(status)


def _say_goodbye_and_exit(exit_now: Callable[[int], NoReturn], status: int) -> NoReturn:
    link = _link.active
    if status == 0 and link and not link.is_broken:
        dist = sys.modules.get("torch.distributed")
        is_cut_short = dist is not None and dist.is_initialized()
        link.ask("goodbye", failure=None, status=None, is_cut_short=is_cut_short)
    exit_now(status)


@contextlib.contextmanager
def _excused_from_patience() -> Iterator[None]:
    # A test has compiled them before its run.
    folder = _posting.current.get("workspace")
    with open(Path(folder, "building") if folder else os.devnull, "a") as sign:
        fcntl.flock(sign, fcntl.LOCK_SH)
        yield


def load_own_modules(has_gpus: bool) -> None:
    """Those that change nothing until they are installed, for a process that forks many servers."""
    of_gpus = "cuda", "foreign", "libraries", "memory", "streams", "tensors", "work_log"
    for name in ("_patches", "_training", *(f"_gpu._{each}" for each in of_gpus if has_gpus)):
        importlib.import_module(f"ranksim.{name}")


def _patch_torch(has_gpus: bool) -> None:
    from ranksim import _patches, _training

    _patches.install(has_gpus)
    if has_gpus:
        _install_gpus()
    _training.install()


def _install_gpus() -> None:
    try:
        _gpu.install(_excused_from_patience)
    except _gpu.Unavailable as error:
        if not _posting.current:
            raise
        complain(str(error))


def complain(reason: str) -> NoReturn:
    """Why the job cannot run on this machine. The command says it once, in a report's place."""
    draft = Path(_posting.current["workspace"], f"complaint-{os.getpid()}")
    draft.write_text(reason, "utf-8", "replace")
    draft.replace(draft.with_name("complaint"))
    os._exit(1)


def _forget_link() -> None:
    _link.active = None


def prepare(has_gpus: bool) -> None:
    """What all ranks have in common, so it may be done before they are forked."""
    _hooks.after_import("torch", lambda _: _patch_torch(has_gpus))
    _clock.install()
    _files.watch()
    sys.exit = _exit
    _hooks.around(os, "_exit")(_say_goodbye_and_exit)
    vars(builtins).update(exit=_exit, quit=_exit)
    os.register_at_fork(after_in_child=_forget_link)
    _seeds.follow_forks()


def take_place(posting: Posting, seed: int) -> None:
    """Gives a rank, or another process of the job, its host's GPUs and its random numbers."""
    if posting["has_gpus"]:
        _hooks.after_import("torch", lambda _: _gpu.place(posting["gpus"], posting["gpu_memory"]))
    _seeds.seed_all(seed)


def _follow_origins() -> None:
    from ranksim._training import _origins

    _origins.follow()


def _take_part_in_comparison(posting: Posting) -> None:
    from ranksim._training import _nudges, _samples

    if posting["sampled_steps"]:
        _samples.follow(posting["sampled_steps"])
    if posting["nudge"] is not None:
        _nudges.follow(posting["nudge"])


def connect(descriptor: int, dumps: int, posting: Posting, **claim: int) -> _link.Link:
    link = _link.active = _link.Link(descriptor, posting, **claim)
    if link.wants_facts:
        _hooks.after_import("torch", lambda _: _follow_origins())
    if posting["sampled_steps"] or posting["nudge"] is not None:
        _hooks.after_import("torch", lambda _: _take_part_in_comparison(posting))
    for intent in _intents.stated:
        link.note("allow", **intent)
    faulthandler.enable(dumps, all_threads=False)
    # The watchdog asks with this signal, which does no harm if it is not handled.
    faulthandler.register(signal.SIGURG, dumps, all_threads=False)
    sys.excepthook = show_uncaught
    return link


def attach(descriptor: int, dumps: int, posting: Posting) -> None:
    link = connect(descriptor, dumps, posting)
    take_place(posting, posting["seed"])
    # Until then it may be a wrapper, which will hand the socket on to the real program.
    _hooks.after_import("torch", lambda _: link.keep_from_children())


def _without_own_frames(trace: TracebackType | None) -> TracebackType | None:
    entries = []
    while trace:
        if origin_of(trace.tb_frame.f_code.co_filename) is not Origin.RANKSIM:
            entries.append(trace)
        trace = trace.tb_next
    for entry in reversed(entries):
        trace = TracebackType(trace, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return trace


def show_uncaught(
    kind: type[BaseException], error: BaseException, trace: TracebackType | None
) -> None:
    """Leaves out the errors that repeat or echo another rank's, which would bury it."""
    if (link := _link.active) and not link.is_broken:
        news = link.ask("failing", site=link.locator.thrower(error), type=kind.__name__).fields
        if not news["is_first" if _errors.is_of_communication(error) else "is_new"]:
            return
    # Our frames tell only of a bug of ours.
    if _errors.marked(error):
        error.__traceback__ = trace = _without_own_frames(trace)
    sys.__excepthook__(kind, error, trace)


def say_goodbye(error: BaseException | None, final_status: int | None = None) -> None:
    """With a `final_status`, the caller must do nothing more but exit."""
    link = _link.active
    if link is None or link.is_broken:
        return
    failure = _errors.failure_for(error, link.locator) if error else None
    if final_status is None:
        failure = failure or _exit_failure
    if failure is None and not final_status and (work := sys.modules.get("ranksim._work")):
        try:
            work.settle_all()
        except Exception as late:
            show_uncaught(type(late), late, late.__traceback__)
            say_goodbye(late, final_status=1)
            os._exit(1)
    if training := sys.modules.get("ranksim._training"):
        training.note_end()
    link.ask("goodbye", site=NOWHERE, failure=failure, status=final_status)
    # What finalisers do is no part of the run.
    _link.active = None
