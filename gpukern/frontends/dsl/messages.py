"""`print`, f-strings and the message of an `assert`. The host does the formatting."""

from __future__ import annotations

from collections.abc import Sequence

from gpukern.core.signature import Message, Placeholder
from gpukern.frontends.dsl import numbers
from gpukern.frontends.dsl.context import Context
from gpukern.frontends.dsl.registry import compiles
from gpukern.frontends.dsl.values import (
    NONE,
    Known,
    Live,
    Text,
    Tuple,
    Value,
    describe,
    is_complex,
    is_number,
)
from gpukern.frontends.typed import build, tree
from gpukern.frontends.typed.types import BFLOAT, FLOAT, INT

_PLAIN, _SPACE, _NEWLINE = Known(""), Known(" "), Known("\n")


def shown(cx: Context, value: Value, spec: Value = _PLAIN, as_repr: bool = False) -> Value:
    """The value as it prints: a known string, or a `Text`."""
    if not isinstance(spec, Known):
        raise cx.error("a format must be known when compiling", "use a constant width")
    if isinstance(value, Known):
        if as_repr:
            return cx.fold(format, repr(value.value), spec.value)
        return cx.fold(format, value.value if spec.value else str(value.value), spec.value)
    if isinstance(value, Text) and not spec.value:
        return value
    if isinstance(value, Tuple) and not spec.value:
        parts = _separated([shown(cx, part) for part in value.parts], Known(", "))
        return concatenate([Known("("), *parts, Known(",)" if len(parts) == 1 else ")")])
    if not is_number(value):
        hint = "show its .real and .imag" if is_complex(value) else "show its elements one by one"
        raise cx.error(f"a kernel cannot show {describe(value)}", hint)
    try:
        format(0.0 if numbers.lift(cx, value).number.is_float else 0, str(spec.value))
    except ValueError:
        message = f"the format '{spec.value}' cannot show {describe(value)}"
        hint = "use one such as '5d' for an integer, or '8.3f' for a float"
        raise cx.error(message, hint) from None
    number = numbers.exact(cx, value)
    if number.number.element is BFLOAT:  # The host need not have `ml_dtypes`.
        floats = numbers.cast(cx, number, FLOAT.with_lanes(number.type.lanes))
        return Text((Live(floats),), (str(spec.value or "g"),))
    return Text((number,), (str(spec.value),))


def _separated(texts: Sequence[Value], separator: Value) -> list[Value]:
    return [each for text in texts for each in (separator, text)][1:]


def _as_text(text: Value) -> Text:
    return text if isinstance(text, Text) else Text((text,), ("",))


def concatenate(texts: Sequence[Value]) -> Value:
    """Joins results of `shown`."""
    parts: list[Value] = []
    formats: list[str] = []
    for text in map(_as_text, texts):
        for part, format in zip(text.parts, text.formats, strict=True):
            if isinstance(part, Known) and parts and isinstance(parts[-1], Known):
                parts[-1] = Known(f"{parts[-1].value}{part.value}")
            else:
                parts.append(part)
                formats.append(format)
    if any(isinstance(part, Live) for part in parts):
        return Text(tuple(parts), tuple(formats))
    return parts[0] if parts else _PLAIN


def send(cx: Context, text: Value, is_failure: bool) -> None:
    text = _as_text(text)
    pieces: list[str | Placeholder] = []
    for part, format in zip(text.parts, text.formats, strict=True):
        if isinstance(part, Live):
            pieces.append(build.placeholder(part.expression, format))
        elif isinstance(part, Known):
            pieces.append(str(part.value))
    values = tuple(part.expression for part in text.parts if isinstance(part, Live))
    cx.run(tree.Print(INT, cx.at, Message(tuple(pieces), is_failure), values))


@compiles(print)
def _print(cx: Context, *values: Value, sep: Value = _SPACE, end: Value = _NEWLINE) -> Value:
    texts = _separated([shown(cx, value) for value in values], shown(cx, sep))
    send(cx, concatenate([*texts, shown(cx, end)]), is_failure=False)
    return NONE
