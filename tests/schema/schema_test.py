"""Checks that the JSON Schema and ranksim's reader agree on what a scenario file is.

Exits with 77, to be skipped, without jsonschema or PyYAML, unless RANKSIM_SKIP_NOTHING is set.
Usage: schema_test.py RANKSIM [UNITTEST ARGUMENTS]
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import cases

try:
    import jsonschema
    import yaml
except ImportError as error:
    print(f"there is no {error.name}; Debian has python3-jsonschema and python3-yaml")
    sys.exit(1 if os.environ.get("RANKSIM_SKIP_NOTHING") else 77)

ROOT = Path(__file__).resolve().parents[2]
SCHEMA = json.loads((ROOT / "scenarios/scenario.schema.json").read_text())
VALIDATOR = jsonschema.Draft7Validator(SCHEMA)
STRANGER = "qqqqqqqqqqqq"


class EditorLoader(yaml.SafeLoader):
    """YAML 1.2, as editors read it. PyYAML's own is 1.1, where `yes` and `16_384` are no text."""

    yaml_implicit_resolvers = {}


for tag, pattern in {
    "null": "~|null|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "[-+]?(0|[1-9][0-9]*)",
    "float": r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?|[-+]?\.inf|\.nan",
    "merge": "<<",
}.items():
    EditorLoader.add_implicit_resolver(
        f"tag:yaml.org,2002:{tag}", re.compile(f"({pattern})$"), None
    )


def complaints(text):
    """The schema's best complaint, or None, under each version of YAML."""
    documents = (yaml.load(text, loader) for loader in (yaml.SafeLoader, EditorLoader))
    return [jsonschema.exceptions.best_match(VALIDATOR.iter_errors(each)) for each in documents]


def refusal(text):
    """Why ranksim refuses the file, or None if it runs it."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "case.yaml").write_text(text)
        run = subprocess.run(
            [RANKSIM, "run", "case.yaml"], cwd=folder, capture_output=True, text=True, check=False
        )
    assert run.returncode in (0, 1, 2), run
    return run.stderr if run.returncode == 2 else None


def listed_for(document):
    """The words that ranksim expects in place of STRANGER, if it lists them."""
    message = refusal(json.dumps({"ranks": 2} | document)) or ""
    listed = re.search(rf"{STRANGER}.*; expected (?:one of )?(.*)", message)
    listed = listed or re.search(rf"expected (?:one of )?(.*), got '{STRANGER}'", message)
    return listed and set(re.findall(r"[\w$]+", listed[1])) - {"or"}


def places(schema, path=(), seen=()):
    """Yields each part of the schema, with the keys and list indices that lead to it in a file."""
    if not isinstance(schema, dict):
        return
    if name := schema.get("$ref", "").rpartition("/")[2]:
        if name not in seen:
            yield from places(SCHEMA["$defs"][name], path, (*seen, name))
        return
    yield path, schema
    for other in schema.get("anyOf", []) + schema.get("allOf", []):
        yield from places(other, path, seen)
    yield from places(schema.get("items"), (*path, 0), seen)
    for key, value in schema.get("properties", {}).items():
        yield from places(value, (*path, key), seen)


def document_with(path, value):
    for key in reversed(path):
        value = [value] if key == 0 else {key: value}
    return value


class Files(unittest.TestCase):
    def expect_valid(self, text):
        for complaint in complaints(text):
            self.assertIsNone(complaint)

    def test_it_is_a_schema(self):
        # Draft 7 does not look into $defs by itself.
        for schema in [SCHEMA, *SCHEMA["$defs"].values()]:
            jsonschema.Draft7Validator.check_schema(schema)

    def test_shipped_scenarios_are_valid(self):
        files = [*ROOT.glob("scenarios/**/*.yaml"), *ROOT.glob("docs/**/*.yaml")]
        self.assertGreater(len(files), 80)
        for file in files:
            with self.subTest(file):
                self.expect_valid(file.read_text())

    def test_both_take_what_people_type(self):
        for text in cases.RIGHT:
            with self.subTest(text):
                self.expect_valid(text)
                self.assertIsNone(refusal(text))

    def test_both_refuse_wrong_files(self):
        for text in cases.WRONG:
            with self.subTest(text):
                self.assertNotIn(None, complaints(text))
                self.assertIsNotNone(refusal(text))


class Drift(unittest.TestCase):
    """Compares the schema's lists with those in the reader's errors."""

    def test_the_walk_reaches_what_the_others_compare(self):
        closed = {
            path for path, each in places(SCHEMA) if each.get("additionalProperties") is False
        }
        self.assertLessEqual({(), ("steps", 0, "send"), ("faults", 0, "crash")}, closed)
        worded = {path for path, each in places(SCHEMA) if "enum" in each}
        self.assertLessEqual({("algorithm",), ("steps", 0, "reduce", "op")}, worded)

    def test_keys(self):
        for path, schema in places(SCHEMA):
            if schema.get("additionalProperties") is not False or "batch" in path[:-1]:
                continue
            keys = set(schema["properties"])
            if path == ("checks",):
                keys = set(SCHEMA["$defs"]["check"]["anyOf"][0]["enum"])
            elif path[-1:] == (0,):
                # Only the verbs or the faults are listed, and not what may stand beside them.
                keys -= cases.BESIDE
            with self.subTest(path):
                self.assertEqual(listed_for(document_with(path, {STRANGER: True})), keys)

    def test_parameters_of_workloads(self):
        rules = SCHEMA["$defs"]["workload"]["anyOf"][1]["allOf"]
        self.assertTrue(rules)
        for rule in rules:
            name = rule["if"]["properties"]["name"]["const"]
            with self.subTest(name):
                listed = listed_for({"workload": {"name": name, STRANGER: True}})
                self.assertEqual(listed, set(rule["then"]["properties"]))

    def test_words(self):
        for path, schema in places(SCHEMA):
            words = set(schema.get("enum", []))
            if words <= cases.KEYWORDS or "batch" in path or path[0] == "workload":
                continue
            document = document_with(path, STRANGER)
            if path[-1] == "dtype":
                document["steps"][0]["tensor"]["name"] = "x"
            with self.subTest(path):
                self.assertEqual(listed_for(document), words)

    def test_words_may_have_any_case(self):
        for path, schema in places(SCHEMA):
            choices = schema.get("anyOf", [])
            for word in (word for choice in choices for word in choice.get("enum", [])):
                with self.subTest(path=path, word=word):
                    self.assertTrue(VALIDATOR.evolve(schema=schema).is_valid(word.upper()))

    def test_dtype_aliases(self):
        source = (ROOT / "scenarios/language/value.hpp").read_text()
        aliases = re.findall(r'\{"(\w+)", DType::', source)
        self.assertIn("bf16", aliases)
        for alias in aliases:
            self.assertTrue(
                VALIDATOR.evolve(schema=SCHEMA["$defs"]["dtype"]).is_valid(alias), alias
            )

    def test_every_key_has_a_description(self):
        for path, schema in places(SCHEMA):
            for key, value in schema.get("properties", {}).items():
                if value is not False:
                    target = SCHEMA["$defs"].get(value.get("$ref", "").rpartition("/")[2], {})
                    self.assertIn("description", value | target, (*path, key))


if __name__ == "__main__":
    RANKSIM = os.path.abspath(sys.argv.pop(1))
    unittest.main()
