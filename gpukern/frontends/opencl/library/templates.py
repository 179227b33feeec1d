"""Indexes the library's `.cl` files, and works out a template's types from a call's arguments.

A definition starts in the first column, after a line that lists the types that `T` may be:

    WIDE(floats)    `T` is also any vector of them, and the body works on whole vectors.
    EACH(floats)    The body is for scalars. A call with vectors runs it on each lane.
    ONLY(float4)    `T` is exactly one of these.

`types_for` lists the other types that a template can name. A pointer parameter takes the address
space of its argument. Unlike a program, a template can cast one vector to another, write `as_U` or
`convert_I`, call IL instructions as `__il_NAME`, and call the helpers whose names start with `__`.
A body that is one expression replaces its call, so those cost no more than their instructions.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import NamedTuple

from gpukern.frontends.opencl.check.conversions import common_scalar
from gpukern.frontends.opencl.vocabulary import TYPE_NAMES
from gpukern.frontends.typed.types import (
    FLOAT,
    INT,
    NUMBERS,
    UINT,
    VOID,
    Number,
    Pointer,
    Type,
    number,
)

_SETS = {
    "floats": "float double",
    "narrow": "char uchar short ushort",
    "signed": "char short int long",
    "unsigned": "uchar ushort uint ulong",
    "integers": "char uchar short ushort int uint long ulong",
}
_DEFINITION = re.compile(
    r"^(?P<mode>WIDE|EACH|ONLY)\((?P<types>.*)\)\n"
    r"(?P<text>(?P<result>\w+) (?P<name>\w+)\((?P<parameters>[^)]*)\) \{(?:.*\}$|(?s:.*?)^\}))",
    re.MULTILINE,
)
_TABLE = re.compile(r"^__constant \w+ (\w+)\[(?s:.*?)^\};", re.MULTILINE)


class Parameter(NamedTuple):
    type: str
    is_pointer: bool


@dataclass(frozen=True, eq=False)
class Template:
    name: str
    mode: str
    types: tuple[Number, ...]
    result: str
    parameters: tuple[Parameter, ...]
    text: str
    file: str

    @property
    def prototype(self) -> str:
        return " ".join(self.text[: self.text.index("{")].split())


@dataclass(frozen=True)
class Index:
    templates: dict[str, list[Template]]
    tables: dict[str, str]
    """The text of each `__constant` array."""


@cache
def index() -> Index:
    result = Index({}, {})
    files = (each for each in resources.files(__package__).iterdir() if each.name.endswith(".cl"))
    for file in sorted(files, key=lambda each: each.name):
        text = file.read_text(encoding="utf-8")
        result.tables.update((match[1], match[0]) for match in _TABLE.finditer(text))
        for match in _DEFINITION.finditer(text):
            result.templates.setdefault(match["name"], []).append(_template(match, file.name))
    return result


def _template(match: re.Match[str], file: str) -> Template:
    names = " ".join(_SETS.get(word, word) for word in match["types"].split(", ")).split()
    parameters = tuple(
        Parameter(each.replace("const ", "").split()[0].rstrip("*"), "*" in each)
        for each in match["parameters"].split(",")
    )
    types = tuple(NUMBERS[name] for name in names)
    name, mode, result, text = match.group("name", "mode", "result", "text")
    return Template(name, mode, types, result, parameters, text, file)


@cache
def types_for(type: Number, result: Number | None = None) -> dict[str, Number]:
    """The types that a template can name when `T` is `type`."""
    scalars = ("int", "uint", "long", "ulong", "float", "double")
    return {
        **{name.upper(): NUMBERS[name].with_lanes(type.lanes) for name in scalars},
        "T": type,
        "S": type.element,
        "I": type.signed,
        "U": type.unsigned,
        "TWICE": number(type.family, min(64, type.bits * 2), type.lanes),
        "PAIR": type.with_lanes(2),
        "TRUTH": INT if type.lanes == 1 else type.signed,
        "R": (result or type).with_lanes(type.lanes),  # What a conversion gives.
    }


def type_named(template: Template, name: str, type: Number, result: Number | None = None) -> Type:
    """The type that a word of the template's prototype has in a call."""
    if name == "void":
        return VOID
    named = types_for(type, result).get(name) or NUMBERS.get(name) or TYPE_NAMES[name]
    assert isinstance(named, Number)
    is_mapped = template.mode == "EACH" and type.lanes > 1
    return named.with_lanes(type.lanes) if is_mapped else named


def infer(
    templates: Sequence[Template], arguments: Sequence[Type]
) -> tuple[Template, Number] | None:
    """The template that takes the arguments, and its `T`, with the lanes of the whole call.

    Scalars of different types meet in their common type, where a stricter compiler would call
    `max(x, 0)` ambiguous; and integers become floats for a function that takes only floats.
    """
    numbers = [each.target if isinstance(each, Pointer) else each for each in arguments]
    lanes = max(each.lanes for each in numbers)
    for element in _candidates(templates[0], arguments):
        type = element.with_lanes(lanes)
        for template in templates:
            if (type if template.mode == "ONLY" else element) in template.types:
                return template, type
    return None


def _candidates(template: Template, arguments: Sequence[Type]) -> list[Number]:
    """What the elements of `T` could be, best first."""
    scalars = []
    for parameter, argument in zip(template.parameters, arguments, strict=True):
        given = argument.target if isinstance(argument, Pointer) else argument
        if parameter.type == "T" and isinstance(given, Number):
            if given.lanes > 1 or parameter.is_pointer:
                return [given.element]
            scalars.append(given)
    if not scalars:
        return []
    common = scalars[0]
    for scalar in scalars:
        common = common_scalar(common, scalar)
    exact = [scalars[0]] if len(set(scalars)) == 1 else []
    if common.is_float:
        return [common, FLOAT]
    return [*exact, common, INT if common.is_signed else UINT, UINT, FLOAT]
