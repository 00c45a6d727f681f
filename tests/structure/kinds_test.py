"""A kind of finding is a string in the public API, so no compiler sees a misspelt one."""

import re
import unittest
from pathlib import Path

import rules

ROOT = Path(__file__).parents[2]


class Kinds(unittest.TestCase):
    def test_every_kind_that_the_code_names_is_declared(self):
        table = (ROOT / "harness/checks/table.hpp").read_text()
        declared = set(re.findall(r'\.name = "(\w+)"', table))
        named = {
            (kind, str(file.relative_to(ROOT)))
            for folder in rules.USES
            for file in (ROOT / folder).rglob("*.[ch]pp")
            for kind in re.findall(r'\bkind (?:=|==|!=) "(\w+)"', file.read_text())
        }
        self.assertGreater(len(named), 40)
        self.assertEqual([each for each in named if each[0] not in declared], [])


if __name__ == "__main__":
    unittest.main()
