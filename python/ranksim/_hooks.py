"""Ways into modules, before and after they are imported."""

import functools
import importlib.util
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from ranksim._sites import Origin, origin_of

#: It is given the module.
Action = Callable[[Any], object]


class _NotifyingLoader:
    def __init__(self, loader: Any, notify: Callable[[], None]) -> None:
        self._loader = loader
        self._notify = notify

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._loader
        if module.__spec__ is not None:
            module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._notify()


class _ImportWatch:
    def __init__(self, name: str) -> None:
        self._name = name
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
        spec.loader = _NotifyingLoader(spec.loader, self._notify)
        found: ModuleSpec = spec
        return found

    def _notify(self) -> None:
        sys.meta_path.remove(self)
        for action in _watches.pop(self._name).actions:
            action(sys.modules[self._name])


_watches: dict[str, _ImportWatch] = {}


def after_import(name: str, action: Action) -> None:
    """At once, if the module has been imported. Those for one module run in the order given."""
    if name in sys.modules and name not in _watches:
        action(sys.modules[name])
        return
    if name not in _watches:
        _watches[name] = _ImportWatch(name)
        sys.meta_path.insert(0, _watches[name])
    _watches[name].actions.append(action)


def around(owner: object, name: str) -> Callable[[Callable[..., Any]], None]:
    """Puts a function in the place of one of `owner`'s, which it gets as its first argument."""
    original = getattr(owner, name)

    def replace(function: Callable[..., Any]) -> None:
        @functools.wraps(original)
        def wrapper(*arguments: Any, **named: Any) -> Any:
            return function(original, *arguments, **named)

        setattr(owner, name, wrapper)

    return replace


def rebind(replacements: Sequence[tuple[object, object]], home: str) -> None:
    """Replaces objects in the package `home`, and where the user has imported them by name."""
    by_identity = {id(old): new for old, new in replacements}
    for name, module in list(sys.modules.items()):
        if type(module) is not ModuleType:
            continue
        names = vars(module)
        is_at_home = name == home or name.startswith(home + ".")
        file = names.get("__file__")
        if is_at_home or (isinstance(file, str) and origin_of(file) is Origin.USER):
            for key in [key for key, value in names.items() if id(value) in by_identity]:
                names[key] = by_identity[id(names[key])]
