"""Finds the user's line on a stack that is mostly PyTorch's."""

import enum
import functools
import os
import site
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from types import CodeType, FrameType

#: A file and a line, followed by those of each caller.
Site = tuple[str | int, ...]
NOWHERE: Site = ("", 0)


class Origin(enum.Enum):
    USER = enum.auto()
    INSTALLED = enum.auto()
    TORCH = enum.auto()
    PYTHON = enum.auto()
    RANKSIM = enum.auto()


def _folder(path: str) -> str:
    return os.path.join(path, "")


_OWN = _folder(os.path.dirname(__file__))
_PYTHON = (_folder(sysconfig.get_path("stdlib")), "<frozen ")
_C10D_FILES = ("/distributed_c10d.py", "/c10d_logger.py", "/_dynamo/eval_frame.py")
_STACK_MAX = 8
# The frames beyond it are those of the process that the rank was forked from.
FORKING_FILE = _OWN + "_command.py"
INSTALLED = tuple(map(_folder, [*site.getsitepackages(), site.getusersitepackages()]))


@functools.cache
def _torch_folders() -> tuple[str, ...]:
    # Importing it takes seconds, and is left to the program.
    places = (os.path.join(folder, "torch") for folder in sys.path)
    return tuple(_folder(place) for place in places if os.path.isdir(place))


def hidden_folders() -> list[str]:
    return [_OWN, *_PYTHON, *_torch_folders()]


def library_folders() -> tuple[str, ...]:
    return _OWN, *_PYTHON, *INSTALLED


@functools.cache
def origin_of(file: str) -> Origin:
    if file.startswith(_OWN):
        return Origin.RANKSIM
    if file.startswith(_torch_folders()):
        return Origin.TORCH
    if file.startswith(INSTALLED):
        return Origin.INSTALLED
    if file.startswith(_PYTHON):
        return Origin.PYTHON
    return Origin.INSTALLED if file.startswith("<") else Origin.USER


def is_call_of_torchs_own() -> bool:
    """Whether the caller of the torch.distributed function that is running is PyTorch itself."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        file = frame.f_code.co_filename
        if origin_of(file) is not Origin.RANKSIM and not file.endswith(_C10D_FILES):
            return origin_of(file) is Origin.TORCH
    return False


def is_object_collective(code: CodeType) -> bool:
    return "_object" in code.co_name and code.co_filename.endswith(_C10D_FILES)


def is_in_object_collective() -> bool:
    return any(is_object_collective(it.f_code) for it, _ in traceback.walk_stack(sys._getframe()))


class Locator:
    """Shows paths below `base` without it."""

    def __init__(self, base: str) -> None:
        self.base = _folder(base)

    def caller(self) -> Site:
        return self._pick(traceback.walk_stack(sys._getframe()))

    def thrower(self, error: BaseException) -> Site:
        found = self._pick(reversed(list(traceback.walk_tb(error.__traceback__))))
        if isinstance(error, SyntaxError) and error.filename and error.lineno:
            return self.shown(error.filename), error.lineno
        return found

    def shown(self, file: str) -> str:
        return file.removeprefix(self.base)

    def _pick(self, innermost_first: Iterable[tuple[FrameType, int | None]]) -> Site:
        second_best = NOWHERE
        stack: list[str | int] = []
        for frame, line in innermost_first:
            file = frame.f_code.co_filename
            origin = origin_of(file)
            if origin is Origin.USER:
                # A compiled function has several frames, and a recursion may have many.
                place: list[str | int] = [self.shown(file), line or 0]
                if stack[-2:] != place:
                    stack += place
            elif origin is Origin.INSTALLED and second_best is NOWHERE:
                second_best = file, line or 0
            if stack and (len(stack) == 2 * _STACK_MAX or file == FORKING_FILE):
                break
        return tuple(stack) or second_best
