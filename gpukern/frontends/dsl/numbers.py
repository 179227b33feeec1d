"""The types in which numbers meet, by NumPy 2's rules, and the conversions to them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from gpukern.core.guards import Rule
from gpukern.frontends.dsl import forms, mixed, overflow
from gpukern.frontends.dsl.context import Context
from gpukern.frontends.dsl.values import (
    Known,
    Live,
    Method,
    Text,
    Tuple,
    Value,
    View,
    describe,
    hint_for,
    is_array,
    is_complex,
    is_number,
    known_integer,
    python_number,
    type_name,
)
from gpukern.frontends.typed import build, folding, tree
from gpukern.frontends.typed.tree import Expression
from gpukern.frontends.typed.types import (
    BFLOAT,
    BOOL,
    DOUBLE,
    FLOAT,
    HALF,
    INT,
    LONG,
    ULONG,
    Number,
    as_number,
)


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
    number = _lifted(cx, value)
    if not (cx.unit.is_numba and number.is_weak):
        return number
    own, value = number.number, overflow.exact(cx, number)
    type = DOUBLE if own.is_float else own if own in (BOOL, ULONG) else LONG
    # Extending with zeros tells the optimiser that the upper word needs no arithmetic.
    bits = build.convert(value.expression, own.unsigned if number.is_natural else own)
    return Live(build.convert(bits, type), is_natural=number.is_natural)


def _lifted(cx: Context, value: Value) -> Live:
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
    return python_number(constant, BOOL if isinstance(constant, bool) else type, cx.at)


def _advice(value: Value) -> str:
    constant = value.value if isinstance(value, Known) else None
    if is_complex(value):
        return "take its .real, its .imag or its abs(...); cmath's functions take it whole"
    if is_array(value):
        return "index it or reduce it; for each element, use NumPy's function, such as np.exp"
    if isinstance(value, View):
        return "pick a field, as in p['x']"
    if isinstance(value, Tuple) or isinstance(constant, tuple):
        return "index it, and work on its elements"
    if isinstance(value, Text) or isinstance(constant, str):
        return 'text can only be printed; put numbers in it with an f-string, as in f"{x}"'
    return (
        "call it"
        if callable(constant) or isinstance(value, Method)
        else hint_for(value, forms.TYPE_HINT)
    )


def type_of(cx: Context, spelling: Value) -> Number:
    """The type that an argument such as `gk.f32` names."""
    named = spelling.value if isinstance(spelling, Known) else None
    integer = LONG if cx.unit.is_numba else INT
    type = (
        integer if named is int else cx.unit.float if named is float else forms.number_type(named)
    )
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
    if BFLOAT in types:  # It holds the integers that a half does, but no half.
        others = promoted(HALF, *(each for each in types if each is not BFLOAT))
        return others if others is not HALF else FLOAT if HALF in types else BFLOAT
    result = forms.number_type(np.result_type(*(type.dtype for type in types)))
    assert result is not None
    return result


def exact(cx: Context, value: Value) -> Live:
    """Like `lift`, for a use that needs all of an int's bits."""
    return overflow.exact(cx, lift(cx, value))


def cast(cx: Context, value: Value, type: Number) -> Expression:
    """Converts as `astype` does: an integer wraps. A scalar goes to every lane of a vector."""
    constant = value.value if isinstance(value, Known) else None
    if isinstance(constant, float | np.floating) and rank(type) is Rank.INTEGER:
        _check_constant(cx, cx.fold(int, constant), type)
    if isinstance(constant, int | float):
        return build.constant(constant, type, cx.at)
    number = exact(cx, value)
    if number.number.lanes not in (1, type.lanes):
        hint = "pick lanes, as with .x or .xy, or build a vector with gk.vector(...)"
        raise cx.error(f"cannot convert {describe(value)} to {type_name(type)}", hint)
    if is_bool(type) and not is_bool(number.number):
        return build.convert(boolean(test(cx, number)).expression, type)
    if number.number.is_float and not type.is_float:
        number = cx.held(number)
        cx.guard(_float_fits(number.number.element, type.element), number)
    return build.convert(number.expression, type)


def _float_fits(source: Number, target: Number) -> Rule:
    """The conversion cuts the fraction off, so all above `minimum - 1` fits."""
    below = float((np.float64 if source is DOUBLE else np.float32)(target.minimum - 1))
    lower = f"{below} {'<=' if below == target.minimum else '<'} x0"
    message = f"converts {{0}} to an integer, but {type_name(target)} cannot hold it"
    hint = "limit it first, as with min and max" + ", or write gk.i64(...)" * (target.bits < 64)
    return Rule.of(f"{lower} < {float(target.maximum + 1)}", message, hint, "x0")


def wrapped(cx: Context, value: Value, type: Number) -> Expression:
    """Like `cast`, for a use that needs only a Python int's low bits."""
    if isinstance(value, Live) and rank(type) is Rank.INTEGER:
        pending = [each for each in overflow.pending_checks(cx, value) if each.bits < type.bits]
        value = replace(value, formula=None, pending=tuple(pending))
    return cast(cx, value, type)


def convert(cx: Context, value: Value, type: Number) -> Expression:
    """Like `cast`, but a Python int that does not fit is an error, as it is in NumPy."""
    if is_number(value) and isinstance(value, Live) and not value.is_weak:
        if rank(type) is Rank.INTEGER:
            mixed.require_fit(cx, value, overflow.limits(type))
        return cast(cx, value, type)
    is_numpys = isinstance(value, Known) and isinstance(value.value, np.generic)
    return cast(cx, value, type) if is_numpys else fitted(cx, value, type)


def stored(cx: Context, value: Value, type: Number) -> Expression:
    """Converts as `array[i] = value` does: NumPy's integers wrap only into an unsigned array."""
    return (fitted if type.is_signed else convert)(cx, value, type)


def fitted(cx: Context, value: Value, type: Number) -> Expression:
    """Like `cast`, but any scalar integer that does not fit is an error."""
    if rank(type) is not Rank.INTEGER or cx.unit.is_numba:
        return cast(cx, value, type)
    if isinstance(value, Known):
        _check_constant(cx, value, type)
        return cast(cx, value, type)
    number = lift(cx, value)
    if rank(number.number) is Rank.INTEGER and number.type.lanes == 1:
        number = cx.held(exact(cx, number) if type.bits > number.number.bits else number)
        terms, name = overflow.Terms(cx), type_name(type.element)
        formula = overflow.true_value(terms, number)
        fits = overflow.within(formula, overflow.limits(type), terms.ranges)
        terms.guard(fits, f"converts {{0}} to {name}, which cannot hold it", _cure(type), formula)
        number = Live(number.expression)
    return cast(cx, number, type)


def _check_constant(cx: Context, value: Known, type: Number) -> None:
    constant = known_integer(value)
    if constant is not None and not fits(constant, type):
        message = f"{constant} is out of bounds for {type_name(type.element)}"
        raise cx.error(message, _cure(type, str(constant)))


def _cure(type: Number, value: str = "...") -> str:
    name = type_name(type.element)
    return f"write gk.{name}({value}) to wrap it, or convert the other side to a wider type"


def fits(constant: int | float, type: Number) -> bool:
    return type.is_float or type.minimum <= constant <= type.maximum


def is_short_float(type: Number) -> bool:
    return type.element in (HALF, BFLOAT)


def outgrows(number: Live, type: Number) -> bool:
    """Whether this Python number would lose digits or range as a 16-bit float."""
    is_exact = number.literals and all(n != n or folding.fit(n, type) == n for n in number.literals)
    return number.is_weak and is_short_float(type) and type.lanes == 1 and not is_exact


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
    if number.is_weak and rank(type) is Rank.INTEGER:
        return number
    if type.is_float:
        wanted = LONG if type is DOUBLE else cx.unit.integer
        return Live(cast(cx, value, wanted), is_weak=True)
    wanted = forms.integer_type(type.maximum) or INT
    is_natural = number.is_natural or not type.is_signed
    return Live(cast(cx, value, wanted), is_weak=True, is_natural=is_natural)


def test(cx: Context, number: Live) -> Expression:
    """Which lanes are not zero, in the form that a condition takes."""
    expression = overflow.exact(cx, number).expression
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


def boxed(cx: Context, value: Value) -> Live:
    """The number as a NumPy function takes it: a Python int is an i64. A float keeps its width."""
    number = lift(cx, value)
    if number.number.is_float:
        return number
    if not number.is_weak:
        return (
            Live(number.expression) if number.type is LONG else mixed.require_own_type(cx, number)
        )
    type = number.number if number.number in (BOOL, ULONG) else LONG
    return Live(cast(cx, value, type))
