"""Operators on operands of one type, with NumPy's meaning. `python.cl` has those that C lacks."""

from __future__ import annotations

from gpukern.frontends.dsl.context import Context
from gpukern.frontends.typed import build, folding
from gpukern.frontends.typed.tree import Expression
from gpukern.frontends.typed.types import BFLOAT, FLOAT, HALF, as_number

_LONGEST_PRODUCT = 4
"""A higher power of a float is left to `pow`, which rounds less."""


def binary(cx: Context, symbol: str, a: Expression, b: Expression) -> Expression:
    if symbol in ("//", "%") and as_number(a.type).is_integer:
        return divide(cx, symbol, a, b, natural=False)
    if symbol in ("//", "%", "**") and as_number(a.type).element in (HALF, BFLOAT):
        floats = (build.convert(each, FLOAT.with_lanes(a.type.lanes)) for each in (a, b))
        return build.convert(binary(cx, symbol, *floats), a.type)
    return _OPERATIONS.get(symbol, _plain)(cx, symbol, a, b)


def _plain(cx: Context, symbol: str, a: Expression, b: Expression) -> Expression:
    return build.binary(symbol, a, b, cx.at)


def _constant(value: Expression) -> folding.Scalar | None:
    """What every lane is."""
    values = set(getattr(value, "values", ()))
    return values.pop() if len(values) == 1 else None


def _floored(cx: Context, symbol: str, a: Expression, b: Expression) -> Expression:
    return cx.library("__floor_divide" if symbol == "//" else "__modulo", a, b)


def divide(cx: Context, symbol: str, a: Expression, b: Expression, natural: bool) -> Expression:
    type, divisor = as_number(a.type), int(_constant(b) or 0)
    if divisor > 0 and divisor.bit_count() == 1:
        operand = divisor.bit_length() - 1 if symbol == "//" else divisor - 1
        return _plain(cx, ">>" if symbol == "//" else "&", a, build.constant(operand, type, cx.at))
    if natural:
        a, b = build.convert(a, type.unsigned), build.convert(b, type.unsigned)
    if divisor and not as_number(a.type).is_signed:
        return build.convert(_plain(cx, symbol[0], a, b), type)
    return build.convert(_floored(cx, symbol, a, b), type)


def _shift(cx: Context, symbol: str, a: Expression, b: Expression) -> Expression:
    if _constant(b) in range(as_number(a.type).bits):
        return _plain(cx, symbol, a, b)
    return cx.library("__shift_left" if symbol == "<<" else "__shift_right", a, b)


def _power(cx: Context, symbol: str, a: Expression, b: Expression) -> Expression:
    type, exponent = as_number(a.type), _constant(b)
    if type.is_integer and exponent is None:
        return cx.library("__integer_power", a, b)
    if type.is_integer or exponent in range(_LONGEST_PRODUCT + 1):
        return _product(cx, a, int(exponent or 0))
    if exponent == -1:
        return _plain(cx, "/", build.constant(1, type, cx.at), a)
    return cx.library("__half_power", a) if exponent == 0.5 else cx.library("pow", a, b)


def _product(cx: Context, base: Expression, exponent: int) -> Expression:
    """A power, by repeated squaring."""
    if exponent < 2:
        return base if exponent == 1 else build.constant(1, base.type, cx.at)
    base = cx.once(base)
    even = _product(cx, _plain(cx, "*", base, base), exponent // 2)
    return _plain(cx, "*", even, base) if exponent % 2 else even


_OPERATIONS = {"//": _floored, "%": _floored, "<<": _shift, ">>": _shift, "**": _power}
