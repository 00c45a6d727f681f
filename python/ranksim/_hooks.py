"""Ways into modules, before and after they are imported."""

import bisect
import contextlib
import functools
import importlib.util
import itertools
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from ranksim._sites import Origin, origin_of

#: It is given the module.
Action = Callable[[Any], object]


class _NotifyingLoader:
    def __init__(self, loader: Any, watch: "_ImportWatch") -> None:
        self._loader = loader
        self._watch = watch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._loader
        if module.__spec__ is not None:
            module.__spec__.loader = self._loader
        for action in self._watch.first_actions:
            action()
        if sys.modules.get(module.__name__, module) is module:
            self._loader.exec_module(module)
        self._watch.notify()


class _ImportWatch:
    def __init__(self, name: str) -> None:
        self._name = name
        self.first_actions: list[Callable[[], object]] = []
        self.actions: list[Action] = []
        self._is_looking = False

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self._name or self._is_looking:
            return None
        self._is_looking = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._is_looking = False
        if spec is None or spec.loader is None:
            return None
        spec.loader = _NotifyingLoader(spec.loader, self)
        found: ModuleSpec = spec
        return found

    def notify(self) -> None:
        sys.meta_path.remove(self)
        for action in _watches.pop(self._name).actions:
            action(sys.modules[self._name])


_watches: dict[str, _ImportWatch] = {}


def _watch_for(name: str) -> _ImportWatch:
    if name not in _watches:
        _watches[name] = _ImportWatch(name)
        sys.meta_path.insert(0, _watches[name])
    return _watches[name]


def before_import(name: str, action: Callable[[], object]) -> None:
    """If the action puts a module in `sys.modules`, the importer gets that one, and none is run."""
    _watch_for(name).first_actions.append(action)


def after_import(name: str, action: Action) -> None:
    """At once, if the module has been imported. Those for one module run in the order given."""
    if name in sys.modules and name not in _watches:
        action(sys.modules[name])
    else:
        _watch_for(name).actions.append(action)


def around(owner: object, name: str) -> Callable[[Callable[..., Any]], None]:
    """Puts a function in the place of one of `owner`'s, which it gets as its first argument."""
    original = getattr(owner, name)

    def replace(function: Callable[..., Any]) -> None:
        @functools.wraps(original)
        def wrapper(*arguments: Any, **named: Any) -> Any:
            return function(original, *arguments, **named)

        setattr(owner, name, wrapper)

    return replace


# The sorted names of all modules, those of the user's, and that of the newest.
_names: list[str] = []
_users: list[str] = []
_newest = ""


def _is_indexed(name: str) -> bool:
    place = bisect.bisect_left(_names, name)
    return _names[place : place + 1] == [name]


def index_modules() -> None:
    """It looks only at the new ones, since a fork copies a page for each that it looks at."""
    global _newest
    last: list[str] = []
    # Another thread may be importing.
    with contextlib.suppress(RuntimeError):
        last = list(itertools.takewhile(lambda name: name != _newest, reversed(sys.modules)))
    # Reloading a module moves it to the end.
    new = [name for name in last if not _is_indexed(name)]
    if len(_names) + len(new) != len(sys.modules):
        _names[:], _users[:] = [], []
        last = new = list(sys.modules)[::-1]
    for name in new:
        bisect.insort(_names, name)
        module = sys.modules.get(name)
        file = vars(module).get("__file__") if type(module) is ModuleType else None
        if isinstance(file, str) and origin_of(file) is Origin.USER:
            _users.append(name)
    _newest = last[0] if last else _newest


def rebind(replacements: Sequence[tuple[object, object]], home: str) -> None:
    """Replaces objects in the package `home`, and where the user has imported them by name."""
    by_identity = {id(old): new for old, new in replacements}
    index_modules()
    first, end = (bisect.bisect_left(_names, home + mark) for mark in "./")
    for module in map(sys.modules.get, [home, *_names[first:end], *_users]):
        names = vars(module) if type(module) is ModuleType else {}
        for key in [key for key, value in names.items() if id(value) in by_identity]:
            names[key] = by_identity[id(names[key])]
