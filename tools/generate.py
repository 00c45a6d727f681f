"""Writes the scenario schema and the manual's reference tables from the declarations in the code.

A page takes a table between the lines `<!-- generated: NAME -->` and `<!-- end -->`.
"""

import argparse
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from scenario_schema import scenario_schema
from schema_parts import Json
from tables import TABLES

ROOT = Path(__file__).resolve().parents[1]
_MARKED = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def lay_out(value: object, depth: int = 0) -> str:
    """With a line for each key or definition, which keeps a diff readable and the file short."""
    if not isinstance(value, dict) or depth == 2:
        return json.dumps(value)
    lines = (f"{json.dumps(key)}: {lay_out(each, depth + 1)}" for key, each in value.items())
    indent = "\n" + "  " * (depth + 1)
    return "{" + indent + f",{indent}".join(lines) + indent[:-2] + "}"


def fresh_files(declared: Json) -> Iterator[tuple[Path, str]]:
    yield ROOT / "scenarios/scenario.schema.json", lay_out(scenario_schema(declared)) + "\n"
    unused = set(TABLES)
    for page in sorted(ROOT.glob("docs/*.md")):
        text = page.read_text()
        unused -= {found[2] for found in _MARKED.finditer(text)}
        yield page, _MARKED.sub(lambda it: it[1] + TABLES[it[2]](declared) + it[3], text)
    if unused:
        sys.exit(f"no page has the table {', '.join(sorted(unused))}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("declarations", help="the program that prints them")
    parser.add_argument("--check", action="store_true", help="fail on a stale file instead")
    arguments = parser.parse_args()
    declared = json.loads(subprocess.check_output([arguments.declarations]))
    stale = [(path, text) for path, text in fresh_files(declared) if path.read_text() != text]
    for path, text in stale:
        if arguments.check:
            print(f"{path.relative_to(ROOT)} is stale; run ./dev generate")
        else:
            path.write_text(text)
    return int(arguments.check and bool(stale))


if __name__ == "__main__":
    sys.exit(main())
