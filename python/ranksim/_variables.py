"""torchrun's variables in a script that starts its own workers, which on a cluster has none."""

import os
import sys
import traceback
from typing import Any

from ranksim import _posting
from ranksim._sites import Origin, origin_of

# Their processes work for a rank.
_HELPERS = ("torch.utils.data.", "multiprocessing.managers")

#: Those that the script has set, or has read and so might have set had they been absent.
touched: set[str] = set()


def _note(name: str) -> None:
    if name in _posting.current["made_up"]:
        frames = traceback.walk_stack(sys._getframe())
        origins = (origin_of(frame.f_code.co_filename) for frame, _ in frames)
        outsiders = (each for each in origins if each not in (Origin.PYTHON, Origin.RANKSIM))
        if next(outsiders, Origin.TORCH) is not Origin.TORCH:
            touched.add(name)


class _Environment(os._Environ):  # type: ignore[type-arg]
    def __getitem__(self, name: str) -> Any:
        # Going through them all is no sign of interest in one.
        if sys._getframe(1).f_code.co_name not in ("__iter__", "copy"):
            _note(name)
        return super().__getitem__(name)

    def __setitem__(self, name: str, text: str) -> None:
        _note(name)
        super().__setitem__(name, text)


def watch() -> None:
    os.environ.__class__ = _Environment


def fit_to_a_worker(process: Any, index: int | None) -> None:
    """It must not take itself for the rank that its script was told to be.

    Only a worker of PyTorch's `spawn` has an `index`.
    """
    if (getattr(process._target, "__module__", None) or "").startswith(_HELPERS):
        return
    untouched = set(_posting.current["made_up"]) - touched
    for name in ("RANK", "LOCAL_RANK", "ROLE_RANK"):
        if os.environ.get(name) == _posting.current["given"][name]:
            del os.environ[name]
            if index is not None:
                os.environ[name] = str(index)
    for name in untouched if index is not None else ():
        os.environ.pop(name, None)
