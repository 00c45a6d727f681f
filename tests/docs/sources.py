"""Finds a block in the files that CI builds and runs."""

import functools
import re
import shlex
import textwrap

from pages import ROOT, Flaw

_FOLDERS = ("docs/examples", "scenarios", "tests")
_PATTERNS = {
    "cmake": ("CMakeLists.txt", "*.cmake"),
    "cpp": ("*.cpp", "*.hpp", "*.cu"),
    "json": ("*.json",),
    "python": ("*.py",),
}
EXCERPTED = tuple(_PATTERNS)


@functools.cache
def _files(*patterns):
    paths = (path for folder in _FOLDERS for one in patterns for path in (ROOT / folder).rglob(one))
    return {path: path.read_text(errors="replace") for path in paths}


def _has_excerpt(text, lines):
    wanted = textwrap.dedent("\n".join(lines))
    found = text.splitlines()
    return any(
        textwrap.dedent("\n".join(found[start : start + len(lines)])) == wanted
        for start, line in enumerate(found)
        if line.strip() == lines[0].strip()
    )


def require_excerpt(block):
    """Whole lines in a row, which may be indented otherwise."""
    files = _files(*_PATTERNS[block.language])
    if not any(_has_excerpt(text, block.lines) for text in files.values()):
        hint = "; C++ can go into tests/docs/snippets.cpp" if block.language == "cpp" else ""
        raise Flaw(f"no file under {', '.join(_FOLDERS)} has these lines{hint}")


def _commands(text):
    for line in text.replace("\\\n", " ").splitlines():
        for command in re.split(r"&&|\|\||[;|]|\$\(", line):
            try:
                words = shlex.split(command, comments=True)
            except ValueError:
                words = command.split()
            if words := [word for word in words if word not in ("$", "sudo")]:
                yield words


def _is_made_by(shown, made):
    """Whether `made` has the program, and then the other words of `shown` in their order.

    An argument with a variable or in capitals stands for any other that is not a flag.
    """

    def fits(word, other):
        if word.startswith("-") or other.startswith("-"):
            return word.partition("=")[0] == other.partition("=")[0]
        return word == other or word.isupper() or "$" in word + other

    names = [word.rpartition("/")[2] for word in made]
    program = shown[0].rpartition("/")[2]
    if program not in names:
        return False
    arguments = made[names.index(program) + 1 :]
    # A subcommand comes first.
    if shown[1:] and shown[1].isalpha() and not (arguments and fits(shown[1], arguments[0])):
        return False
    rest = iter(arguments)
    return all(any(fits(word, other) for other in rest) for word in shown[1:])


def _is_started_by_ci(name):
    starters = [(ROOT / ".ci/run").read_text(), *_files("CMakeLists.txt").values()]
    return name == ".ci/run" or any(name.rpartition("/")[2] in text for text in starters)


def require_run_by(block, name):
    if not (ROOT / name).is_file():
        raise Flaw(f"there is no file {name}")
    if not _is_started_by_ci(name):
        raise Flaw(f"neither .ci/run nor a test's CMakeLists.txt names {name}")
    made = list(_commands((ROOT / name).read_text()))
    is_transcript = block.language == "console"
    typed = (line for line in block.lines if line.startswith("$ ") or not is_transcript)
    for shown in _commands("\n".join(typed)):
        if not any(_is_made_by(shown, each) for each in made):
            raise Flaw(f"{name} has no command like `{' '.join(shown)}`")
