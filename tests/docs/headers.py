"""Reads the names that a C++ header offers its users."""

import re

_TYPE = re.compile(r"\b(enum class|class|struct|concept|using) (?:\[\[\w+\]\] )?(\w+)")
_ACCESS = re.compile(r"\b(public|protected|private):")


def _outline(header):
    """Without comments, directives and template parameters, and with @ for each (...)."""
    text = re.sub(r"//.*|^ *#(.*\\\n)*.*|template <.*>", "", header, flags=re.MULTILINE)
    while (shorter := re.sub(r"\([^()]*\)", "@", text)) != text:
        text = shorter
    return re.sub(r"<[^<>;]*@>", "", text)


def _declared(statement):
    if re.search(r"\b(friend|operator|namespace|static_assert)\b", statement):
        return None
    if kind := _TYPE.search(statement):
        return kind[2]
    name = re.search(r"[\w>&*] +(\w+) *(@|=|$)", statement)
    return name and name[1].removesuffix("_async")


def public_names(header):
    """Its types, functions, methods and fields. A call stands for its async twin."""
    names = set(re.findall(r"^#define (RANK_\w+)", header, re.MULTILINE))
    is_public = [True]  # For each open brace.
    for text, end in re.findall(r"([^;{}]*)([;{}])", _outline(header)):
        *labels, statement = _ACCESS.split(" ".join(text.split()))
        if labels:
            is_public[-1] = labels[-1] == "public"
        if all(is_public) and (name := _declared(statement)):
            names.add(name)
        if end == "{":
            is_public.append(bool(re.search(r"\bstruct |namespace ranksim$", statement)))
        elif end == "}":
            is_public.pop()
    return names
