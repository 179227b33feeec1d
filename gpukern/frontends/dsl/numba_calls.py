"""The functions of Python's and `math`'s that Numba's CUDA target types in its own way."""

from __future__ import annotations

import math
from functools import partial, reduce

import numpy as np

from gpukern.frontends.dsl import built_ins, calls, numbers, operators, sequences
from gpukern.frontends.dsl.context import Context
from gpukern.frontends.dsl.registry import compiles
from gpukern.frontends.dsl.values import Known, Live, Value, tuple_of
from gpukern.frontends.typed.types import DOUBLE, FLOAT, INT, LONG

_numbas = partial(compiles, folds=True, only_for_numba=True)


def _numpys(function: object, cx: Context, *arguments: Value) -> Value:
    return calls.call(cx, Known(function), arguments, {})


@_numbas(int)
def _int(cx: Context, x: Value, /) -> Value:
    number = numbers.lift(cx, x)
    is_integer = numbers.rank(number.number) is numbers.Rank.INTEGER
    return number if is_integer else Live(numbers.cast(cx, x, LONG))


@_numbas(float)
def _float(cx: Context, x: Value, /) -> Value:
    number = numbers.lift(cx, x)
    return number if number.number.is_float else Live(numbers.cast(cx, x, DOUBLE))


@compiles(range, only_for_numba=True)
def _range(
    cx: Context, first: Value, stop: Value | None = None, step: Value | None = None, /
) -> Value:
    """A float is cut to an int, as in `range(math.ceil(n / 2))`."""
    bounds = [_numpys(int, cx, each) for each in (first, stop, step) if each]
    known = [each.value for each in bounds if isinstance(each, Known)]
    return (
        cx.fold(range, *known) if len(known) == len(bounds) else sequences.make_range(cx, *bounds)
    )


@compiles(built_ins.is_float, folds=True)
def _is_float(cx: Context, value: Value) -> Value:
    return Known(isinstance(value, Live) and value.type.is_float)


def _rounded(function: object, cx: Context, x: Value, /) -> Value:
    """Unlike Python's, the result is a float."""
    return _numpys(function, cx, _float(cx, x))


_numbas(math.floor)(partial(_rounded, np.floor))
_numbas(math.ceil)(partial(_rounded, np.ceil))
_numbas(math.trunc)(partial(_rounded, np.trunc))


@_numbas(round)
def _round(cx: Context, x: Value, ndigits: Value | None = None) -> Value:
    number = cx.held(numbers.lift(cx, x))
    if ndigits is None:
        return Live(numbers.cast(cx, _numpys(np.round, cx, number), LONG))
    scale = cx.hold(
        operators.binary(cx, "**", Known(10.0), numbers.integer(cx, ndigits, "ndigits"))
    )
    whole = cx.hold(_numpys(np.rint, cx, operators.binary(cx, "*", number, scale)))
    rounded = numbers.cast(cx, operators.binary(cx, "/", whole, scale), number.number)
    return operators.select(cx, _numpys(np.isfinite, cx, whole), Live(rounded), number)


def _extreme(function: object, cx: Context, first: Value, /, *rest: Value) -> Value:
    """The numbers are promoted to one type, and among floats alone a NaN is skipped."""
    values = [first, *rest] if rest else sequences.items(cx, first)
    if not values:
        raise cx.error("there is nothing to choose from", "give it at least one value")
    lifted, type = [numbers.lift(cx, each) for each in values], numbers.common(cx, values).type
    promoted: list[Value] = [Live(numbers.cast(cx, each, type)) for each in lifted]
    if len({each.number.is_float for each in lifted}) > 1:
        return operators.extreme(cx, "<" if function is np.fmin else ">", promoted)
    return reduce(partial(_numpys, function, cx), promoted)


_numbas(min)(partial(_extreme, np.fmin))
_numbas(max)(partial(_extreme, np.fmax))


@_numbas(math.modf)
def _modf(cx: Context, x: Value, /) -> Value:
    number = cx.hold(_float(cx, x))
    whole = cx.hold(_numpys(np.trunc, cx, number))
    zero = Live(numbers.cast(cx, Known(0), numbers.lift(cx, whole).number))
    rest = operators.binary(cx, "-", number, whole)
    rest = operators.select(cx, _numpys(np.isinf, cx, number), zero, rest)
    return tuple_of([_numpys(np.copysign, cx, rest, number), whole])


@_numbas(math.frexp)
def _frexp(cx: Context, x: Value, /) -> Value:
    number = cx.held(numbers.lift(cx, _float(cx, x)))
    is_plain = operators.binary(
        cx, "&", _numpys(np.isfinite, cx, number), _numpys(bool, cx, number)
    )
    power = operators.binary(cx, "+", Live(cx.library("ilogb", number.expression)), Known(1))
    exponent = cx.hold(Live(numbers.cast(cx, operators.select(cx, is_plain, power, Known(0)), INT)))
    return tuple_of([_numpys(np.ldexp, cx, number, operators.unary(cx, "-", exponent)), exponent])


@_numbas(math.pow)
def _pow(cx: Context, x: Value, y: Value, /) -> Value:
    base, exponent = numbers.lift(cx, x), numbers.lift(cx, y)
    is_single = base.type is FLOAT and exponent.type in (FLOAT, INT)
    return operators.binary(cx, "**", base if is_single else Live(numbers.cast(cx, x, DOUBLE)), y)
