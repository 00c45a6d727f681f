"""Compiles the C++ half for the installed PyTorch, once."""

import contextlib
import fcntl
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

_SOURCES = Path(__file__).parent / "native"
_WAY_OUT = "or run without GPUs: pass --no-gpus to `ranksim exec`, or gpus=False to a test"
_COMPLAINT_LINES_MAX = 20

Waiting = Callable[[], contextlib.AbstractContextManager[object]]


class Unavailable(RuntimeError):
    """There can be no virtual GPUs on this machine as it is. The message says what to do."""


def _cache() -> Path:
    if named := os.environ.get("RANKSIM_CACHE"):
        return Path(named).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "ranksim")


def _compiler() -> list[str]:
    named = shlex.split(os.environ.get("CXX", ""))
    for words in [named] if named else [["c++"], ["g++"], ["clang++"]]:
        if shutil.which(words[0]):
            return words
    missing = f"CXX is {named[0]!r}, which is no program" if named else "there is none on the PATH"
    raise Unavailable(
        f"virtual GPUs need a C++20 compiler, once for each PyTorch, and {missing}; install one, "
        f"as by `apt install g++` or `conda install -c conda-forge cxx-compiler`, {_WAY_OUT}"
    )


def _compile(torch_folder: Path, unit: str, flags: list[str], target: Path) -> None:
    import torch

    command = [*_compiler(), *flags, f"-I{_SOURCES}", "-isystem", str(torch_folder / "include")]
    # Conda and Debian keep PyTorch's headers with all others.
    command += ["-idirafter", str(Path(sys.prefix, "include")), "-x", "c++", "-"]
    command += [f"-L{torch_folder / 'lib'}", "-lc10", "-ltorch_cpu"]
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        made = Path(scratch, target.name)
        done = subprocess.run(
            [*command, "-o", str(made)], input=unit, capture_output=True, errors="replace"
        )
        if done.returncode != 0:
            complaint = "\n".join(done.stderr.splitlines()[:_COMPLAINT_LINES_MAX])
            raise Unavailable(
                f"{command[0]} could not compile virtual GPUs for PyTorch {torch.__version__}; set "
                f"CXX to GCC 12 or Clang 19 or later, {_WAY_OUT}\n{complaint}"
            )
        made.replace(target)


def compiled(
    name: str,
    unit: str,
    own_flags: list[str],
    included: bytes,
    while_building: Waiting = contextlib.nullcontext,
    notice: str = "",
) -> Path:
    """The library for a unit of C++. `included` stands for what else it depends on."""
    import torch

    torch_folder = Path(torch.__file__).parent
    flags = ["-std=c++20", "-O2", "-shared", "-fPIC", "-fvisibility=hidden", "-w", *own_flags]
    # Some of PyTorch's classes have more members without this, and its releases are built with it.
    flags.append("-DNDEBUG")
    flags.append(f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}")
    # Two builds of one release may differ in what the library binds to.
    build = (torch_folder / "lib" / "libtorch_cpu.so").stat().st_size
    key = hashlib.sha256(
        repr((torch.__version__, torch.version.git_version, build, flags)).encode()
    )
    key.update(unit.encode() + included)
    target = _cache() / f"{name}-{key.hexdigest()[:24]}.so"
    try:
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            with while_building(), open(target.with_suffix(".lock"), "w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not target.exists():
                    print(notice, end="", file=sys.stderr, flush=True)
                    _compile(torch_folder, unit, flags, target)
    except OSError as error:
        raise Unavailable(
            f"cannot keep the compiled virtual GPUs in {target.parent}: {error.strerror}; set "
            f"RANKSIM_CACHE to a folder that you may write to, {_WAY_OUT}"
        ) from None
    return target


def library_path(while_building: Waiting = contextlib.nullcontext) -> Path:
    """Raises Unavailable. `while_building` spans a compilation, by this process or another."""
    import torch

    # As one file, since nearly all the time goes to PyTorch's headers. A name in quotes would be
    # looked for in the user's working folder first.
    unit = "".join(f"#include <{source.name}>\n" for source in sorted(_SOURCES.glob("*.cpp")))
    sources = b"".join(source.read_bytes() for source in sorted(_SOURCES.glob("*.?pp")))
    notice = (
        f"ranksim: compiling virtual GPUs for PyTorch {torch.__version__}, once; "
        "this takes under a minute\n"
    )
    return compiled("gpus", unit, [], sources, while_building, notice)
