"""PyTorch, imported once for many ranks of `ranksim exec`, each of which seems to import it itself.

A rank that would have got another PyTorch than this one starts afresh.
"""

import builtins
import contextlib
import fcntl
import importlib
import importlib.machinery
import os
import re
import socket
import sys
import tempfile
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NoReturn

from ranksim import _ending, _fork_server, _heap, _hooks, _posting, _rank, _rehearsal, _sites
from ranksim._gpu import _sharing

# Native code reads these as it loads, where Python does not see it.
_NATIVE_SETTINGS = re.compile(
    r"(G?OMP|KMP|MKL|OPENBLAS|GOTO|BLIS|ONEDNN|DNNL|ATEN|C10|CAFFE2|GLOG|FBGEMM|KINETO|NPY|NUMPY"
    r"|PYTORCH(?!_CUDA_ALLOC|_ALLOC)|TORCH(?!_NCCL))_"
)
_COMPILERS_SETTING = re.compile(rb"""["']((?:TORCHDYNAMO|TORCHINDUCTOR|TORCH_COMPILE)\w*)""")
# The compiler reads these as it loads, but also at each use.
_FOLDERS = frozenset({"TMPDIR", "TEMP", "TMP", "TORCHINDUCTOR_CACHE_DIR"})
_PLUMBING = _sites.Origin.PYTHON, _sites.Origin.RANKSIM
# torchrun fills this in.
_MACRO = "${local_rank}"


def _change_variables(changes: Mapping[str, str | None]) -> None:
    for name, text in changes.items():
        if text is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = text


@contextlib.contextmanager
def _names_read() -> Iterator[set[str]]:
    names = set[str]()

    class Watched(os._Environ):  # type: ignore[type-arg]
        def __getitem__(self, name: str) -> Any:
            # Going through them all is no sign of interest in one.
            if sys._getframe(1).f_code.co_name not in ("__iter__", "copy"):
                names.add(name)
            return super().__getitem__(name)

    os.environ.__class__ = Watched
    try:
        yield names
    finally:
        os.environ.__class__ = os._Environ


def _sets_up_the_compiler_later(opening: _rehearsal.Opening) -> bool:
    own = (it for it in opening.files if _sites.origin_of(it) is _sites.Origin.USER)
    texts = (Path(it).read_bytes() for it in own if it.endswith(".py") and os.path.isfile(it))
    names = {name.decode() for text in texts for name in _COMPILERS_SETTING.findall(text)}
    return not names <= opening.changes.keys()


class _Preloaded:
    def __init__(self, opening: _rehearsal.Opening) -> None:
        own_modules, own_variables = set(sys.modules), dict(os.environ)
        _change_variables(opening.changes)
        self._variables = dict(os.environ)
        with _names_read() as self._settings:
            self._threads = importlib.import_module("torch").get_num_threads()
        self._own_changes = _rehearsal.changes_between(self._variables, dict(os.environ))
        with _names_read() as self._late_settings:
            if not _sets_up_the_compiler_later(opening):
                _fork_server.preload()
        _change_variables(_rehearsal.changes_between(dict(os.environ), own_variables))
        # Each rank looks for its own, once it needs it.
        tempfile.tempdir = None
        modules = set(sys.modules) - own_modules
        self._ending = _ending.Ending(modules)
        #: Whether the script's folders have a module of their own in the place of one of these.
        self.is_shadowed = any(
            (spec := importlib.machinery.PathFinder.find_spec(name, opening.folders))
            and spec.origin
            for name in modules
            if "." not in name and not name.startswith("__")
        )

    def _is_as_if_imported_now(self) -> bool:
        changes = _rehearsal.changes_between(self._variables, os.environ.copy())
        settings = self._settings | self._late_settings.difference(
            _FOLDERS, _posting.current["given"]
        )
        return not any(name in settings or _NATIVE_SETTINGS.match(name) for name in changes)

    def _warn_of_a_late_setting(self, put: Any, name: bytes, text: bytes) -> None:
        put(name, text)
        word = os.fsdecode(name)
        if word not in self._late_settings or self._variables.get(word) == os.fsdecode(text):
            return
        files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
        origins = enumerate(map(_sites.origin_of, files), 1)
        level, origin = next((it for it in origins if it[1] not in _PLUMBING), (1, None))
        if origin is not _sites.Origin.TORCH and _COMPILERS_SETTING.match(b'"' + name):
            warnings.warn(
                f"{word} may have no effect, since ranksim has imported torch._dynamo already; set "
                "it before `import torch`, or set RANKSIM_FRESH=1",
                RuntimeWarning,
                stacklevel=level,
            )

    def hide(self, start_afresh: Callable[[], NoReturn]) -> None:
        """Until the script imports it. Hiding its submodules too would copy a page for each."""
        torch = sys.modules.pop("torch")
        entries = (builtins, "__import__"), (importlib, "import_module")
        originals = [getattr(*entry) for entry in entries]

        def import_torch_first(load: Any, name: str, *arguments: Any, **named: Any) -> Any:
            if name.startswith("torch.") and "torch" not in sys.modules:
                load("torch")
            return load(name, *arguments, **named)

        for entry in entries:
            _hooks.around(*entry)(import_torch_first)
        wrappers = [getattr(*entry) for entry in entries]

        def reveal() -> None:
            if not self._is_as_if_imported_now():
                start_afresh()
            for entry, original, wrapper in zip(entries, originals, wrappers, strict=True):
                if getattr(*entry) is wrapper:
                    setattr(*entry, original)
            _change_variables(self._own_changes)
            # OpenMP has started afresh in the fork, before the script could set its variables.
            if torch.get_num_threads() != self._threads:
                torch.set_num_threads(self._threads)
            _hooks.around(os, "putenv")(self._warn_of_a_late_setting)
            self._ending.follow_the_script()
            sys.modules["torch"] = torch

        _hooks.before_import("torch", reveal)


def _require_room_to_import() -> None:
    if not _posting.current["has_room_to_import"]:
        _rank.complain(
            f"there is too little memory for {_posting.current['size']} ranks that each import "
            "PyTorch, and these cannot share it; make the script import it before it writes a "
            "file, sleeps or starts a process, and with the same settings on all ranks"
        )


def _way_to_start_afresh() -> Callable[[], NoReturn]:
    variables, folder, words = os.environ.copy(), os.getcwd(), list(sys.orig_argv)

    def start_afresh() -> NoReturn:
        _require_room_to_import()
        os.chdir(folder)
        os.execve(sys.executable, words, variables)

    return start_afresh


def _settle_in(given: tuple[int, int]) -> None:
    """Gives a fork the descriptors and the arguments that a new process would have had."""
    posting = _posting.current
    first = posting["socket"]["descriptor"]
    copies = [fcntl.fcntl(each, fcntl.F_DUPFD, first + len(given)) for each in given]
    for each in given:
        os.close(each)
    for number, copy in enumerate(copies, first):
        os.dup2(copy, number)
        os.close(copy)
    for words in (sys.argv, sys.orig_argv) if posting["has_launcher"] else ():
        words[:] = [word.replace(_MACRO, posting["given"]["LOCAL_RANK"]) for word in words]


def fork_ranks(orders: socket.socket) -> None:
    """Returns in each rank, which has yet to attach. In this process it does not."""
    variables = _fork_server.first_order(orders)
    opening = _rehearsal.rehearse(variables, _posting.current["workspace"])
    preloaded = None
    # If that fails, so will the script, at a line of its own.
    with contextlib.suppress(Exception):
        preloaded = _Preloaded(opening) if opening else None
    if preloaded:
        _sharing.prepare_to_fork(variables)
    _settle_in(_fork_server.fork_ranks(orders))
    _heap.note_that_none_is_the_programs()
    if opening is None:
        _hooks.before_import("torch", _require_room_to_import)
    elif preloaded is None or preloaded.is_shadowed:
        _way_to_start_afresh()()
    else:
        preloaded.hide(_way_to_start_afresh())
