"""Builders for JSON Schema, and the schemas of the plain values that a scenario has."""

from collections.abc import Iterable
from typing import Any

Json = dict[str, Any]

_DIGITS = r"[0-9]+(_[0-9]+|,[0-9]{3})*"
_REAL = rf"\+?({_DIGITS}(\.[0-9_]*)?|\.[0-9_]+)([eE][-+]?[0-9_]+)?"
_WHOLE = rf"({_DIGITS}(\.0*)?|[0-9_,.]+[eE][-+]?[0-9_]+)"
_PREFIX = "([kKmMgGtT][iI]?)?"


def any_case(words: Iterable[str]) -> str:
    """A pattern for one of them. Schemas have no flag for ignoring case."""
    letters = (f"[{each}{each.upper()}]" if each.islower() else each for each in "|".join(words))
    return f"({''.join(letters)})"


def ref(name: str, description: str = "") -> Json:
    return described({"$ref": f"#/$defs/{name}"}, description)


def described(schema: Json, description: str) -> Json:
    return {"description": description} | schema if description else schema


def either(*choices: Json) -> Json:
    """Choices of choices are flattened."""
    return {"anyOf": [each for choice in choices for each in choice.get("anyOf", [choice])]}


def words(names: Iterable[str], aliases: Iterable[str] = (), prefix: str = "") -> Json:
    """Editors complete from the enum, and the pattern takes any case."""
    names = list(names)
    pattern = f"^{prefix}{any_case([*names, *aliases])}$"
    return either({"enum": names}, {"type": "string", "pattern": pattern})


def list_of(item: Json) -> Json:
    return {"type": "array", "items": item}


def one_or_more(item: Json) -> Json:
    return either(item, list_of(item))


def record(properties: Json, required: Iterable[str] = ()) -> Json:
    """One that needs no key may be left empty."""
    needs = {"required": list(required)} if required else {"type": ["object", "null"]}
    return {"type": "object", "additionalProperties": False} | needs | {"properties": properties}


def _spelled(types: list[str], pattern: str, expected: str, **more: object) -> Json:
    return {
        "type": [*types, "string"],
        "pattern": f"^ *({pattern}) *$",
        "patternErrorMessage": f"Expected {expected}.",
    } | more


_SPECIAL = rf"[-+]?\.?{any_case(['inf', 'infinity', 'nan'])}|{any_case(['true', 'false'])}"
_TIME_UNIT = f"({any_case('ns us ms s sec m min h d'.split())}|[\u00b5\u03bc][sS])"
_RATE_UNIT = f"(?![kmgt]i?b/[sS]){_PREFIX}(B|b|bit)(/[sS]|ps)"
_RANK = "[+.0-9][+._0-9eE]*"

VALUES: Json = {
    "text": {"type": ["string", "number", "boolean"]},
    "flag": _spelled(["boolean"], any_case("true false yes no on off".split()), "true or false"),
    "number": _spelled(["number", "boolean"], f"-?{_REAL}|{_SPECIAL}", "a number, inf or nan"),
    "integer": _spelled(["integer"], f"[-+]?{_WHOLE}", "a whole number"),
    "count": _spelled(["integer"], rf"\+?{_WHOLE}", "a whole number", minimum=0),
    "positive": _spelled(["integer"], rf"\+?{_WHOLE}", "a whole number", minimum=1),
    "duration": _spelled(
        [], f"{_REAL} *{_TIME_UNIT}", "a duration with a unit, such as 5ms", examples=["5ms", "30s"]
    ),
    "timeout": either(ref("duration"), words(["none"])),
    "size": _spelled(
        ["number"],
        f"{_REAL} *({_PREFIX}[bB])?",
        "a size such as 4096, 64KiB or 4MB",
        examples=["64KiB", "8GiB"],
        minimum=0,
    ),
    "bandwidth": _spelled(
        [],
        f"{_REAL} *{_RATE_UNIT}",
        "a bandwidth such as 50GB/s (bytes) or 400Gbps (bits)",
        examples=["50GB/s", "400Gbps"],
    ),
    "share": _spelled(["number"], f"{_REAL} *%?", "a share such as 1%", minimum=0, maximum=1),
    "jitter": either(ref("share"), ref("duration")),
    "rank_range": either(
        _spelled(
            ["integer"], f"{_RANK}( *[-,] *{_RANK})*", "ranks such as 3, 2-5 or all", minimum=0
        ),
        words(["all"]),
    ),
    "ranks": one_or_more(ref("rank_range")),
}
