"""The emulator's errors as PyTorch's, and a program's exceptions as the emulator's failures."""

from typing import Any

from ranksim._sites import Locator, Site

Failure = dict[str, Any]

_MESSAGE_MAX = 4000


class UsageError(ValueError, TypeError, RuntimeError):
    """Bad arguments, for which PyTorch raises any of these three."""


def exception_for(failure: Failure, is_of_a_store: bool) -> Exception:
    kind: type[Exception] = UsageError
    if failure["kind"] != "usage":
        import torch.distributed as dist

        kind = dist.DistBackendError
        if failure["is_empty_queue"]:
            kind = dist.QueueEmptyError
        elif is_of_a_store:
            kind = dist.DistNetworkError if failure["kind"] == "network" else dist.DistStoreError
    error = kind(failure["message"])
    mark(error, failure)
    return error


def reworded(error: Exception, text: str) -> Exception:
    """The run hears of it as of `error`."""
    other = type(error)(f"{text}: {error}")
    vars(other).update(vars(error))
    return other


def mark(error: BaseException, failure: Failure) -> None:
    """If nothing catches `error`, the run hears of `failure` in its place."""
    vars(error)["_ranksim_failure"] = failure


def marked(error: BaseException) -> Failure:
    """Empty for an error of the program's own."""
    found: Failure = vars(error).get("_ranksim_failure", {})
    return found


def is_of_communication(error: BaseException) -> bool:
    return marked(error).get("kind") not in (None, "usage")


def describe(error: BaseException) -> str:
    try:
        text = str(error)[:_MESSAGE_MAX]
    except Exception:
        text = ""
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def status_for(exit_code: object) -> int:
    return exit_code % 256 if isinstance(exit_code, int) else int(exit_code is not None)


def failure_for_exit(exit_code: object, site: Site) -> Failure:
    """With its status, which tells if the program has caught it and ended in another way."""
    message = f"called sys.exit({exit_code!r})"
    return {"kind": "foreign", "message": message, "site": site, "status": status_for(exit_code)}


def failure_for(error: BaseException, locator: Locator) -> Failure:
    if isinstance(error, SystemExit):
        return failure_for_exit(error.code, locator.thrower(error))
    if failure := marked(error):
        return failure
    # An error of the program's own that only passes ours on.
    if (cause := error.__cause__) and is_of_communication(cause):
        return marked(cause)
    kind = "usage" if isinstance(error, UsageError) else "foreign"
    message = str(error) if isinstance(error, UsageError) else describe(error)
    site = locator.thrower(error)
    return {"kind": kind, "message": message, "site": site, "type": type(error).__name__}
