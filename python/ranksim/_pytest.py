"""The decorator for tests. It needs nothing of pytest, and works under unittest too."""

import functools
import inspect
import os
import shlex
import warnings
from collections.abc import Callable
from typing import Any, ParamSpec

from ranksim._report import Failed, Report
from ranksim._run import run

Arguments = ParamSpec("Arguments")

_VARIABLES = ("seed", "seeds", "patience", "trace", "html")


def _overrides() -> dict[str, Any]:
    found: dict[str, Any] = {name: os.environ.get(f"RANKSIM_{name.upper()}") for name in _VARIABLES}
    found = {name: value for name, value in found.items() if value}
    # One seed is asked for to see that run, and not a search from it.
    return {"seeds": None} | found if "seed" in found else found


def _with_replay(report: Report) -> str:
    test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0]
    command = f" pytest {shlex.quote(test)}" if test else ""
    return f"{report.text}replay: RANKSIM_SEED={report.seed}{command}"


def rank_test(
    ranks: int | None = None, **options: Any
) -> Callable[[Callable[Arguments, Any]], Callable[Arguments, None]]:
    """Runs the test on each rank, and fails it with the report. `options` are those of `run`.

    Fixtures are set up once, and each rank gets a copy of them.
    """
    if callable(ranks):
        raise TypeError("rank_test: expected a number of ranks, as in @rank_test(ranks=4)")

    def decorate(test: Callable[Arguments, Any]) -> Callable[Arguments, None]:
        if inspect.iscoroutinefunction(test) or inspect.isgeneratorfunction(test):
            raise TypeError("rank_test: expected a plain function, whose body runs when called")

        @functools.wraps(test)
        def on_ranks(*arguments: Arguments.args, **named: Arguments.kwargs) -> None:
            __tracebackhide__ = True

            def body() -> None:
                test(*arguments, **named)

            report = run(body, ranks, **options | _overrides())
            if not report.as_expected:
                raise Failed("\n" + _with_replay(report), report)
            if report.passed and report.findings and "expect" not in options:
                warnings.warn("\n" + _with_replay(report), stacklevel=2)

        return on_ranks

    return decorate
