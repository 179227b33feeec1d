"""The types in which numbers meet, by NumPy 2's rules, and the conversions to them."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from gpukern.frontends.dsl import forms
from gpukern.frontends.dsl.context import Context
from gpukern.frontends.dsl.values import (
    Known,
    Live,
    Text,
    Tuple,
    Value,
    View,
    describe,
    is_number,
    type_name,
)
from gpukern.frontends.typed import build, tree
from gpukern.frontends.typed.tree import Expression
from gpukern.frontends.typed.types import BOOL, DOUBLE, INT, LONG, Number, as_number


class Common(NamedTuple):
    type: Number
    is_weak: bool


class Rank(IntEnum):
    """NumPy's kinds of number. Each can hold those before it."""

    BOOL = 0
    INTEGER = 1
    FLOAT = 2


def is_bool(type: Number) -> bool:
    return type.element is BOOL


def rank(type: Number) -> Rank:
    if type.is_float:
        return Rank.FLOAT
    return Rank.BOOL if is_bool(type) else Rank.INTEGER


def lift(cx: Context, value: Value) -> Live:
    """A number as a run-time value, in the type that it has on its own."""
    if not is_number(value):
        raise cx.error(f"expected a number, but this is {describe(value)}", _advice(value))
    if isinstance(value, Live):
        return value
    assert isinstance(value, Known)
    constant = value.value
    if isinstance(constant, np.generic):
        return Live(build.constant(constant.item(), type_of(cx, Known(constant.dtype)), cx.at))
    assert isinstance(constant, int | float)
    is_float = isinstance(constant, float)
    type = cx.unit.float if is_float else forms.integer_type(int(constant))
    if type is None:
        raise cx.error("this integer does not fit in 64 bits", "write it as a float")
    expression = build.constant(constant, BOOL if isinstance(constant, bool) else type, cx.at)
    is_natural = not is_float and constant >= 0
    return Live(expression, is_weak=True, is_natural=is_natural, literals=(constant,))


def _advice(value: Value) -> str:
    constant = value.value if isinstance(value, Known) else None
    if isinstance(value, View | Tuple) or isinstance(constant, np.ndarray | tuple):
        return "index it, and work on its elements"
    if isinstance(value, Text) or isinstance(constant, str):
        return 'text can only be printed; put numbers in it with an f-string, as in f"{x}"'
    return "call it" if callable(constant) else forms.TYPE_HINT


def type_of(cx: Context, spelling: Value) -> Number:
    """The type that an argument such as `gk.f32` names."""
    named = spelling.value if isinstance(spelling, Known) else None
    type = INT if named is int else cx.unit.float if named is float else forms.number_type(named)
    if type is None:
        raise cx.error("this is not a type of number that a kernel has", forms.TYPE_HINT)
    return type


def common(cx: Context, values: Sequence[Value]) -> Common:
    numbers = [lift(cx, value) for value in values]
    widths = {each.number.lanes for each in numbers}
    if len(widths - {1}) > 1:
        names = " and ".join(describe(each) for each in numbers if each.number.lanes > 1)
        raise cx.error(f"cannot mix {names}", "give them as many lanes, with a swizzle such as .xy")
    weak = [each.number for each in numbers if each.is_weak]
    strong = [each.number.element for each in numbers if not each.is_weak]
    widest = max(weak, key=lambda type: (rank(type), type.bits, not type.is_signed), default=BOOL)
    if not strong:
        return Common(widest, is_weak=True)
    element = promoted(*strong)
    if rank(widest) > rank(element):
        element = DOUBLE if widest.is_float else LONG
    return Common(element.with_lanes(max(widths)), is_weak=False)


def promoted(*types: Number) -> Number:
    result = forms.number_type(np.result_type(*(type.dtype for type in types)))
    assert result is not None
    return result


def cast(cx: Context, value: Value, type: Number) -> Expression:
    """As `astype` does: an integer wraps. A scalar goes to every lane of a vector."""
    if isinstance(value, Known) and isinstance(value.value, int | float):
        return build.constant(value.value, type, cx.at)
    number = lift(cx, value)
    if number.number.lanes not in (1, type.lanes):
        hint = "pick lanes, as with .x or .xy, or build a vector with gk.vector(...)"
        raise cx.error(f"cannot convert {describe(value)} to {type_name(type)}", hint)
    if is_bool(type) and not is_bool(number.number):
        return build.convert(boolean(test(cx, number)).expression, type)
    return build.convert(number.expression, type)


def convert(cx: Context, value: Value, type: Number) -> Expression:
    """As `cast`, but a Python int that does not fit is an error, as it is in NumPy."""
    constant = value.value if isinstance(value, Known) else None
    if isinstance(constant, int) and rank(type) is Rank.INTEGER and not fits(constant, type):
        name = type_name(type.element)
        hint = f"write gk.{name}({constant}) to wrap it, or convert the other side to a wider type"
        raise cx.error(f"{constant} is out of bounds for {name}", hint)
    return cast(cx, value, type)


def fits(constant: int | float, type: Number) -> bool:
    return type.is_float or type.minimum <= constant <= type.maximum


def integer(cx: Context, value: Value, what: str) -> Live:
    """Insist on a scalar integer."""
    number = lift(cx, value) if is_number(value) else None
    if number is None or rank(number.number) is not Rank.INTEGER or number.number.lanes > 1:
        hint = "use // to divide, or convert it with int(...)"
        raise cx.error(f"{what} must be an integer, but this is {describe(value)}", hint)
    return number


def python_int(cx: Context, value: Value) -> Live:
    """`int(value)`, in 32 bits unless its type can hold more."""
    number = lift(cx, value)
    type = number.number.element
    if type.is_float:
        wanted = LONG if type is DOUBLE and not number.is_weak else INT
        return Live(cast(cx, value, wanted), is_weak=True)
    wanted = forms.integer_type(type.maximum) or INT
    is_natural = number.is_natural or not type.is_signed
    return Live(cast(cx, value, wanted), is_weak=True, is_natural=is_natural)


def test(cx: Context, number: Live) -> Expression:
    """Which lanes are not zero, in the form that a condition takes."""
    expression = number.expression
    if isinstance(expression, tree.Convert) and expression.type is BOOL:
        return build.truth(expression.operand)
    return build.compare("!=", expression, build.zero(number.type, cx.at), cx.at)


def negated(condition: Expression) -> Expression:
    at = condition.location
    return build.compare("==", condition, build.zero(condition.type, at), at)


def boolean(condition: Expression, is_weak: bool = False) -> Live:
    """The value of a comparison: 0 or 1 in each lane."""
    type, at = as_number(condition.type), condition.location
    if type.lanes > 1:
        condition = build.binary("&", condition, build.constant(1, type, at), at)
    return Live(build.convert(condition, BOOL.with_lanes(type.lanes)), is_weak)
