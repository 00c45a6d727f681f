#!/usr/bin/env python3
"""Compiles each given source and header by itself, since a build compiles whole folders as one.

Usage: compile_alone.py BUILD JOBS FILE..., where BUILD has a command for each source.
"""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def read_commands(build: Path) -> dict[Path, list[str]]:
    """Each lacks its source and its output."""
    entries = json.loads((build / "compile_commands.json").read_bytes())
    commands = {Path(entry["file"]): shlex.split(entry["command"]) for entry in entries}
    return {file: words[: words.index("-o")] for file, words in commands.items()}


def is_first_include_of_its_source(header: Path) -> bool:
    source = header.with_suffix(".cpp")
    return source.exists() and source.read_text().partition("\n")[0].endswith(f'{header.name}"')


def nearest_command(file: Path, commands: dict[Path, list[str]]) -> list[str]:
    """For a header, that of the source beside it which has the most flags."""

    def nearness(other: Path) -> tuple[bool, int, int]:
        return other == file, len(os.path.commonpath([file, other])), len(commands[other])

    return commands[max(commands, key=nearness)]


def complaint_about(file: Path, commands: dict[Path, list[str]]) -> str:
    # A header need not use what it declares.
    flags = ["-x", "c++-header", "-w"] if file.suffix == ".hpp" else []
    command = [*nearest_command(file, commands), "-O0", "-fsyntax-only", *flags, str(file)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return "" if result.returncode == 0 else result.stderr


def main(build: str, jobs: str, *names: str) -> int:
    commands = read_commands(Path(build))
    folders = {file.parent for file in commands}
    given = [Path(name).resolve() for name in names]
    # The other files belong to outside projects, or to parts that this machine cannot build.
    sources = [file for file in given if file in commands]
    headers = [
        file
        for file in given
        if file.suffix == ".hpp"
        and (file.parent in folders or "include" in file.parts[-4:])
        and not (is_first_include_of_its_source(file) and file.with_suffix(".cpp") in sources)
    ]
    with ThreadPoolExecutor(int(jobs)) as pool:
        complaints = "".join(
            pool.map(lambda file: complaint_about(file, commands), sources + headers)
        )
    sys.stderr.write(complaints)
    return 1 if complaints else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
