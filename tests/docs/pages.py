"""Reads the README and docs/*.md into their fenced blocks and their prose."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

_FENCE = re.compile(r"( *)(`{3,}|~{3,})\s*([^`\s]*)[^`]*")
_COMMENT = re.compile(r"\s*<!--\s*(.*?)\s*-->\s*")


class Flaw(Exception):
    """Something on a page that is wrong, or that nothing checks."""


@dataclass
class Block:
    line: int  # Of the opening fence, from 1.
    indent: str
    language: str
    marker: str  # The HTML comment on the line above, or empty.
    lines: list[str]

    @property
    def text(self):
        return "".join(f"{line}\n" for line in self.lines)


class Page:
    def __init__(self, path):
        self.path = path
        self.name = str(path.relative_to(ROOT)) if path.is_relative_to(ROOT) else path.name
        self.lines = path.read_text().splitlines()
        self.blocks = []
        self.prose = {}  # The lines outside the blocks, by their numbers.
        closing = None
        for number, line in enumerate(self.lines, 1):
            if closing and line.strip() == closing:
                closing = None
            elif closing:
                self.blocks[-1].lines.append(line.removeprefix(self.blocks[-1].indent))
            elif fence := _FENCE.fullmatch(line):
                indent, closing, language = fence.groups()
                comment = _COMMENT.fullmatch(self.prose.get(number - 1, ""))
                marker = comment[1] if comment else ""
                self.blocks.append(Block(number, indent, language, marker, []))
            else:
                self.prose[number] = line
        if closing:
            raise Flaw(f"{self.name}:{self.blocks[-1].line}: this block is never closed")

    def code_spans(self):
        """Each `span` of the prose, with its line's number."""
        text = "\n".join(self.prose.get(number + 1, "") for number in range(len(self.lines)))
        for span in re.finditer(r"`([^`]+)`", text):
            yield text.count("\n", 0, span.start()) + 1, " ".join(span[1].split())

    def rewrite(self, changes):
        """Gives each block of the pairs in `changes` its new lines."""
        lines = list(self.lines)
        for block, fresh in sorted(changes, key=lambda change: -change[0].line):
            indented = [(block.indent + line).rstrip() for line in fresh]
            lines[block.line : block.line + len(block.lines)] = indented
        self.path.write_text("".join(f"{line}\n" for line in lines))


def all_pages():
    return [Page(path) for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]]
