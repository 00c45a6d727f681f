"""What --help says that the command and a test binary take."""

import functools
import re
import subprocess

from pages import Flaw

FLAG = re.compile(r"(?<![\w-])--?[A-Za-z][\w-]*")


@functools.cache
def _help(*words):
    return subprocess.run([*words, "--help"], capture_output=True, text=True, check=True).stdout


def _flags_in(text):
    # CLI11 joins the names of a flag with commas, and puts them first on their line.
    return {
        flag for names in re.findall(r"^ {2,}(-\S+)", text, re.M) for flag in FLAG.findall(names)
    }


class Usage:
    def __init__(self, build):
        self.command = build / "tests/docs/docs_ranksim"
        self._tests = build / "tests/docs/docs_snippets"

    def commands(self):
        listed = _help(self.command).partition("Subcommands:\n")[2].partition("\n\n")[0]
        return re.findall(r"^  ([a-z]+) ", listed, re.M)

    def flags(self, *command):
        return _flags_in(_help(self.command, *command))

    def examples(self):
        """Those that end each command's help."""
        helps = [_help(self.command), *(_help(self.command, each) for each in self.commands())]
        return re.findall(r"^  (ranksim .*)", "".join(helps), re.M)

    def test_flags(self):
        return _flags_in(_help(self._tests).partition("ranksim's flags")[2])

    def require_valid(self, line):
        """For "ranksim COMMAND ...", as prose or a synopsis has it, which cannot be run."""
        words = line.partition(" -- ")[0].split()
        command = [] if words[1].startswith("-") else words[1:2]
        if command and command[0] not in self.commands():
            raise Flaw(f"ranksim has no command '{command[0]}'")
        if unknown := set(FLAG.findall(" ".join(words))) - self.flags(*command):
            raise Flaw(f"{' '.join(['ranksim', *command])} has no {', '.join(sorted(unknown))}")
