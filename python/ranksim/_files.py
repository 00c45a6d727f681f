"""Tells the checks which files a rank reads and writes."""

import functools
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from ranksim import _hooks, _link, _sites, _turns

_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/")
# Python and PyTorch keep these caches right themselves.
_CACHES = ("/__pycache__/", "/torchinductor_")

# What has been told since the rank's last request, or its last use of another kind.
_told: set[tuple[str, str]] = set()
_told_at = -1
_is_noting = False


@functools.cache
def _foreign_folders() -> tuple[str, ...]:
    home = os.path.realpath(os.path.expanduser("~"))
    return (*_SYSTEM, os.path.join(home, "."))


def _shown(path: str, base: str) -> str | None:
    """None for a file that is no part of the job."""
    if any(each in path for each in _CACHES):
        return None
    if run_folder := os.environ.get("RANKSIM_RUN_DIR"):
        inside = path.removeprefix(os.path.realpath(run_folder))
        if inside != path:
            return f"$RANKSIM_RUN_DIR{inside}"
    if path.startswith(_sites.library_folders()):
        return None
    # The job may itself lie in one of those folders.
    own = len(base) if path.startswith(base) else 0
    if any(path.startswith(each) and len(each) > own for each in _foreign_folders()):
        return None
    return path[own:]


def _askers() -> Iterator[str]:
    """The files of the functions that are running, innermost first."""
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
    return (file for file in files if _sites.origin_of(file) is not _sites.Origin.RANKSIM)


def note(use: str, file: Any, is_by_package: bool = False) -> tuple[str, str] | None:
    """Returns the file's path and how it is shown, unless it is of no interest."""
    global _told_at, _is_noting
    link = _link.active
    if (
        not (link and link.wants_facts)
        or _is_noting
        or not isinstance(file, str | bytes | os.PathLike)
    ):
        return None
    name = os.fsdecode(file)
    # Most are those of imports, and resolving a path is slow.
    if name.startswith(_sites.library_folders()):
        return None
    _is_noting = True
    try:
        path = os.path.realpath(name)
        # The tempfile module opens a folder, and has its opener make the file.
        is_folder = use == "write" and os.path.isdir(path)
        shown = None if is_folder else _shown(path, link.locator.base)
    except (OSError, ValueError):
        # The program is about to hear of that from its own call.
        return None
    finally:
        _is_noting = False
    if shown is None:
        return None
    if _told_at != link.requests or use not in ("read", "see", "list"):
        _told_at = link.requests
        _told.clear()
    if (use, path) not in _told:
        _told.add((use, path))
        link.note(
            "file",
            use=use,
            path=path,
            shown_path=shown,
            site=link.locator.caller(),
            is_before_world=not link.has_formed_a_world,
            is_by_package=is_by_package,
        )
    return path, shown


def _pause_while_writing(written: tuple[str, str] | None) -> None:
    if written and (resuming := sys.modules.get("ranksim._training._resuming")):
        resuming.pause(*written)


def _note_open(file: Any, mode: str | None, flags: int) -> None:
    # Without a mode it is os.open, with which programs take locks and make markers.
    if mode and flags & os.O_TRUNC:
        origins = (it for it in map(_sites.origin_of, _askers()) if it is not _sites.Origin.PYTHON)
        written = note("write", file, next(origins, None) is _sites.Origin.INSTALLED)
        # Nothing tells of its closing, so half of the old contents stands for half of the new.
        if written and os.access(written[0], os.F_OK):
            _pause_while_writing(written)
    elif flags & os.O_CREAT:
        note("touch", file)
    elif mode:
        note("read", file)


def _note_rename(source: Any, target: Any, *folders: int | None) -> None:
    if all(each in (None, -1) for each in folders):
        note("replace", target)


def _note_in(use: str) -> Callable[..., None]:
    """For an event that ends with the descriptor of the folder that its path starts from."""

    def note_use(path: Any, *rest: Any) -> None:
        if not rest or rest[-1] in (None, -1):
            note(use, path)

    return note_use


def _note_listing(folder: Any) -> None:
    # An import lists the script's folder, and the program learns nothing from that.
    if "importlib" not in next(_askers(), ""):
        note("list", "." if folder is None else folder)


def _note_lock(descriptor: int, *_: Any) -> None:
    note("lock", f"/proc/self/fd/{descriptor}")


_LISTENERS: dict[str, Callable[..., None]] = {
    "open": _note_open,
    "os.rename": _note_rename,
    "os.remove": _note_in("remove"),
    "os.mkdir": _note_in("touch"),
    "os.listdir": _note_listing,
    "os.scandir": _note_listing,
    "fcntl.flock": _note_lock,
    "fcntl.lockf": _note_lock,
}


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _turns.LISTENERS:
        _turns.LISTENERS[event](*arguments)
    if event in _LISTENERS and _link.active:
        _LISTENERS[event](*arguments)


def _follow_stat() -> None:
    """It has no audit event, and programs wait for each other by it."""
    original = os.stat

    @_hooks.around(os, "stat")
    def stat_and_note(stat: Any, path: Any, **named: Any) -> Any:
        status = stat(path, **named)
        if named.get("dir_fd") is None:
            note("see", path)
        return status

    for abilities in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        if original in abilities:
            abilities.add(os.stat)


def _follow_torch(torch: Any) -> None:
    """It writes from C++, where Python's audit does not reach."""

    @_hooks.around(torch.serialization._open_zipfile_writer_file, "__exit__")
    def finish_and_note(finish: Any, writer: Any, *arguments: Any) -> None:
        finish(writer, *arguments)
        _pause_while_writing(note("write", getattr(writer, "name", None)))


def _follow_safetensors(module: Any) -> None:
    for name, use, place in (("save_file", "write", 1), ("load_file", "read", 0)):
        _hooks.around(module, name)(functools.partial(_call_and_note, use, place))


def _call_and_note(use: str, place: int, call: Any, *arguments: Any, **named: Any) -> Any:
    _turns.take()
    noted = note(use, arguments[place] if place < len(arguments) else named.get("filename"))
    result = call(*arguments, **named)
    if use == "write":
        _pause_while_writing(noted)
    return result


def watch() -> None:
    sys.addaudithook(_hear)
    _follow_stat()
    _turns.watch()
    _hooks.after_import("torch", _follow_torch)
    _hooks.after_import("safetensors.torch", _follow_safetensors)
