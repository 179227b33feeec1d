"""Complex numbers: a real and an imaginary part, which are floats of one type."""

from __future__ import annotations

import cmath
import operator
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from gpukern.core.guards import Rule
from gpukern.frontends.dsl import arrays, elementwise, numbers, operators, views
from gpukern.frontends.dsl.context import Context
from gpukern.frontends.dsl.forms import ComplexType
from gpukern.frontends.dsl.registry import compiles, compiles_for_complex
from gpukern.frontends.dsl.values import (
    Complex,
    Known,
    Live,
    Value,
    describe,
    is_array,
    is_complex,
    known_integer,
    opened,
    tuple_of,
)
from gpukern.frontends.typed import build
from gpukern.frontends.typed.tree import Expression
from gpukern.frontends.typed.types import DOUBLE, FLOAT, Number

_LONGEST_PRODUCT = 100
"""Up to this power, Python and NumPy multiply."""
_NO_ZERO_DIVISOR = Rule.of("x0 != 0 or x1 != 0", "divides by zero", "test the divisor first")
_IS_DEFINED = Rule.of(
    "abs(x0) < inf and abs(x1) < inf or not (abs(x2) < inf and abs(x3) < inf)",
    "computes a complex number that is undefined or too large",
    "test the argument first, or use NumPy, which gives NaN or infinity",
)
_ZERO = Known(0)


def parts(cx: Context, value: Value) -> Sequence[Value]:
    value = opened(value)
    return value.parts if isinstance(value, Complex) else (numbers.lift(cx, value), _ZERO)


def of_pair(cx: Context, pair: Expression, is_weak: bool = False) -> Complex:
    pair = cx.once(pair)
    return Complex(tuple(Live(build.swizzle(pair, (n,), cx.at), is_weak) for n in (0, 1)))


def as_pair(cx: Context, value: Value, part: Number) -> Expression:
    halves = [numbers.cast(cx, each, part) for each in parts(cx, value)]
    return build.concatenate(halves, part.with_lanes(2), cx.at)


def common(cx: Context, values: Sequence[Value]) -> numbers.Common:
    """The type of the parts in which these meet."""
    type, is_weak = numbers.common(cx, [each for value in values for each in parts(cx, value)])
    if type.lanes > 1:
        raise cx.error("a vector cannot hold complex numbers", "work on its lanes one by one")
    return numbers.Common(cx.unit.float if type.is_integer else _at_least_float(type), is_weak)


def _at_least_float(type: Number) -> Number:
    return DOUBLE if type is DOUBLE else FLOAT


def _operands(cx: Context, *values: Value) -> tuple[list[Expression], bool]:
    """The parts of each in one type, and whether they are Python's numbers."""
    type, is_weak = common(cx, values)
    every = (each for value in values for each in parts(cx, value))
    return [cx.once(numbers.cast(cx, each, type)) for each in every], is_weak


def _made(real: Expression, imag: Expression, is_weak: bool) -> Complex:
    return Complex((Live(real, is_weak), Live(imag, is_weak)))


def binary(cx: Context, symbol: str, left: Value, right: Value) -> Value:
    if symbol not in ("+", "-", "*", "/", "**"):
        message = f"'{symbol}' cannot take {describe(left)} and {describe(right)}"
        raise cx.error(message, "use .real, .imag or abs(...) of a complex number")
    (a, b, c, d), is_weak = _operands(cx, left, right)
    apply = partial(build.binary, at=cx.at)
    if symbol in ("+", "-"):
        return _made(apply(symbol, a, c), apply(symbol, b, d), is_weak)
    if symbol == "*":
        real = apply("-", apply("*", a, c), apply("*", b, d))
        return _made(real, apply("+", apply("*", a, d), apply("*", b, c)), is_weak)
    if symbol == "/":
        if is_weak:
            cx.guard(_NO_ZERO_DIVISOR, Live(c), Live(d))
        return of_pair(cx, cx.library("__complex_divide", a, b, c, d), is_weak)
    exponent = known_integer(right)
    if exponent is not None and 0 < abs(exponent) <= _LONGEST_PRODUCT:
        result = _product(cx, _made(a, b, is_weak), abs(exponent))
        result = result if exponent > 0 else binary(cx, "/", Known(1), result)
    else:
        result = of_pair(cx, cx.library("__complex_power", a, b, c, d), is_weak)
    return _checked(cx, result, a, b) if is_weak else result


def _product(cx: Context, base: Value, exponent: int) -> Value:
    """A power, by repeated squaring."""
    if exponent == 1:
        return base
    even = _product(cx, cx.hold(binary(cx, "*", base, base)), exponent // 2)
    return binary(cx, "*", even, base) if exponent % 2 else even


def _checked(cx: Context, result: Value, real: Expression, imag: Expression) -> Value:
    """Python raises where finite arguments give a result that is not."""
    result = cx.hold(result)
    own = (numbers.lift(cx, each) for each in parts(cx, result))
    cx.guard(_IS_DEFINED, *own, Live(real), Live(imag))
    return result


def unary(cx: Context, symbol: str, value: Value) -> Value:
    return Complex(tuple(operators.unary(cx, symbol, each) for each in parts(cx, value)))


def compare(cx: Context, symbol: str, left: Value, right: Value) -> Value:
    if symbol not in ("==", "!="):
        hint = "compare their .real, .imag or abs(...)"
        raise cx.error("complex numbers have no order", hint)
    (a, b, c, d), is_weak = _operands(cx, left, right)
    real, imag = build.compare(symbol, a, c, cx.at), build.compare(symbol, b, d, cx.at)
    both = build.logical("&&" if symbol == "==" else "||", real, imag, cx.at)
    return numbers.boolean(both, is_weak)


def select(cx: Context, condition: Value, if_true: Value, if_false: Value) -> Value:
    (a, b, c, d), _ = _operands(cx, if_true, if_false)
    condition = cx.hold(condition)
    pairs = ((a, c), (b, d))
    return Complex(tuple(operators.select(cx, condition, Live(x), Live(y)) for x, y in pairs))


def converted(cx: Context, part: Number, is_weak: bool, real: Value, imag: Value = _ZERO) -> Value:
    """As `complex(real, imag)`, in which either may itself be complex."""
    (a, b), (c, d) = parts(cx, real), parts(cx, imag)
    if is_complex(imag):
        a = operators.binary(cx, "-", a, d)
    b = operators.binary(cx, "+", b, c) if is_complex(real) and imag is not _ZERO else b
    halves = (a, b if is_complex(real) else c)
    return cx.hold(Complex(tuple(Live(numbers.cast(cx, each, part), is_weak) for each in halves)))


def _pythons_part(cx: Context, *values: Value) -> Number:
    given = (numbers.lift(cx, each).type for value in values for each in parts(cx, value))
    return DOUBLE if DOUBLE in given else cx.unit.float


@compiles(complex, folds=True)
def _complex(cx: Context, real: Value, imag: Value = _ZERO) -> Value:
    return converted(cx, _pythons_part(cx, real, imag), True, real, imag)


def _part(number: int, cx: Context, value: Value, /) -> Value:
    """The real one, for 0, or the imaginary one. Of an array, it is a view."""
    if is_array(value):
        array = arrays.view(cx, value)
        if isinstance(array.element, ComplexType):
            return views.complex_part(cx, array, number)
        return elementwise.apply(cx, partial(_part, 1), array) if number else array
    if is_complex(value) or not number:
        return parts(cx, value)[number]
    real = numbers.lift(cx, value)
    return Live(build.zero(real.type, cx.at), real.is_weak)


compiles(np.real, folds=True)(partial(_part, 0))
compiles(np.imag, folds=True)(partial(_part, 1))


@compiles(np.conjugate, folds=True)
def conjugate(cx: Context, value: Value, /) -> Value:
    a, b = parts(cx, value)
    return Complex((a, operators.unary(cx, "-", b))) if is_complex(value) else value


def squared_size(cx: Context, value: Value) -> Value:
    own = parts(cx, cx.hold(value))[: 1 + is_complex(value)]
    return operators.accumulate(cx, "+", [operators.binary(cx, "*", x, x) for x in own])


def _size(is_numpy: bool, cx: Context, value: Value, /) -> Value:
    (a, b), is_weak = _operands(cx, value)
    return Live(cx.library("hypot", a, b), is_weak and not is_numpy)


def _angle(is_numpy: bool, cx: Context, value: Value, /) -> Value:
    (a, b), _ = _operands(cx, value if is_numpy else _complex(cx, value))
    return Live(cx.library("atan2", b, a), not is_numpy)


def _function(name: str, is_numpy: bool, cx: Context, value: Value, /) -> Value:
    (a, b), _ = _operands(cx, value if is_numpy else _complex(cx, value))
    result = of_pair(cx, cx.library(f"__complex_{name}", a, b), not is_numpy)
    return result if is_numpy else _checked(cx, result, a, b)


def _test(name: str, is_numpy: bool, cx: Context, value: Value, /) -> Value:
    one, other = (cx.library(name, each) for each in _operands(cx, value)[0])
    either = build.logical("&&" if name == "isfinite" else "||", one, other, cx.at)
    return numbers.boolean(either, not is_numpy)


@compiles(cmath.polar, folds=True)
def _polar(cx: Context, value: Value, /) -> Value:
    value = _complex(cx, value)
    return tuple_of([_size(False, cx, value), _angle(False, cx, value)])


@compiles(cmath.rect, folds=True)
def _rect(cx: Context, size: Value, angle: Value, /) -> Value:
    type = _pythons_part(cx, size, angle)
    length, turn = (cx.once(numbers.cast(cx, each, type)) for each in (size, angle))
    x, y = (build.binary("*", length, cx.library(name, turn), cx.at) for name in ("cos", "sin"))
    return _checked(cx, _made(x, y, True), length, turn)


compiles_for_complex(abs, operator.abs)(partial(_size, False))
compiles_for_complex(np.abs)(partial(_size, True))
compiles(np.angle, folds=True, is_elementwise=True)(partial(_angle, True))
compiles(cmath.phase, folds=True)(partial(_angle, False))
_FAMILIES: dict[Callable[..., Value], Sequence[str]] = {
    _function: ("exp", "log", "sqrt"),
    _test: ("isnan", "isinf", "isfinite"),
}
for _handler, _names in _FAMILIES.items():
    for _name in _names:
        compiles_for_complex(getattr(np, _name))(partial(_handler, _name, True))
        compiles(getattr(cmath, _name), folds=True)(partial(_handler, _name, False))
