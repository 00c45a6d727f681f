"""Puts functions into `torch._C`, where a CUDA build has those that talk to the driver."""

from collections.abc import Callable, Mapping
from typing import Any

import torch


def bind(prefix: str, functions: Mapping[str, Callable[..., Any]]) -> None:
    for name, function in functions.items():
        setattr(torch._C, prefix + name, distinct(function))


def distinct(function: Callable[..., Any]) -> Callable[..., Any]:
    """Dynamo keys its rules by PyTorch's functions, so each must be hashable, and its own."""
    return lambda *arguments, **named: function(*arguments, **named)


def nothing(*_: Any, **__: Any) -> None:
    pass
