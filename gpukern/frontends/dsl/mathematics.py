"""Python's, `math`'s, `operator`'s and NumPy's functions of numbers, on OpenCL C's library."""

from __future__ import annotations

import math
import operator
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from gpukern.frontends.dsl import (
    calls,
    complexes,
    domains,
    expressions,
    integers,
    language,
    mixed,
    numbers,
    operators,
    overflow,
)
from gpukern.frontends.dsl.context import Context
from gpukern.frontends.dsl.registry import compiles
from gpukern.frontends.dsl.values import (
    NONE,
    Known,
    Live,
    Value,
    is_complex,
    is_none,
    known_integer,
    tuple_of,
)
from gpukern.frontends.typed import build, folding
from gpukern.frontends.typed.types import BFLOAT, DOUBLE, HALF, INT

_ZERO = Known(0)
_pure = partial(compiles, folds=True)
_numpys = partial(compiles, folds=True, boxes=True)

# OpenCL C's names. NumPy spells a few in its own way.
_OF_ONE = (
    "sqrt cbrt exp exp2 expm1 log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh "
    "acosh atanh erf erfc lgamma fabs degrees radians"
)
_OF_TWO = "atan2 hypot copysign nextafter"
_TESTS = "isnan isinf isfinite signbit"


def _in_floats(name: str, is_numpy: bool, cx: Context, *values: Value) -> Live:
    """An f32 or an f64 keeps its type. Otherwise `math` gives a Python float, and NumPy its own."""
    type, is_weak = numbers.common(cx, values)
    if not is_numpy and type.lanes == 1 and (type.is_integer or numbers.is_short_float(type)):
        type, is_weak = cx.unit.float, True
    elif type.is_integer:
        element = cx.unit.float if is_weak else numbers.promoted(type.element, HALF)
        type = element.with_lanes(type.lanes)
    if name == "nextafter" and type.element is BFLOAT:
        raise cx.error("np.nextafter cannot take a bf16", "step its bits, with gk.bitcast")
    is_weak &= not is_numpy
    arguments = [cx.held(Live(numbers.cast(cx, each, type))) for each in values]
    result = Live(cx.library(name, *(each.expression for each in arguments)), is_weak)
    return result if is_numpy else domains.checked(cx, name, arguments, result)


def _of_one(name: str, is_numpy: bool, cx: Context, x: Value, /) -> Value:
    return _in_floats(name, is_numpy, cx, x)


def _of_two(name: str, is_numpy: bool, cx: Context, x: Value, y: Value, /) -> Value:
    return _in_floats(name, is_numpy, cx, x, y)


def _test(name: str, is_numpy: bool, cx: Context, x: Value, /) -> Value:
    result = _in_floats(name, False, cx, x)
    return numbers.boolean(numbers.test(cx, result), not is_numpy and result.type.lanes == 1)


for _names, _handler in ((_OF_ONE, _of_one), (_OF_TWO, _of_two), (_TESTS, _test)):
    for _name in _names.split():
        for _module in (math, np):
            if hasattr(_module, _name):
                _pure(getattr(_module, _name))(partial(_handler, _name, _module is np))

_pure(math.gamma)(partial(_of_one, "tgamma", False))
_pure(np.log)(partial(_of_one, "log", True))
_pure(np.rint)(partial(_of_one, "rint", True))
_pure(np.rad2deg)(partial(_of_one, "degrees", True))
_pure(np.deg2rad)(partial(_of_one, "radians", True))
for _name in ("pow", "fmod", "remainder"):
    _pure(getattr(math, _name))(partial(_of_two, _name, False))


@_pure(math.hypot)
def _hypot(cx: Context, first: Value, second: Value, /, *rest: Value) -> Value:
    return reduce(partial(_in_floats, "hypot", False, cx), (second, *rest), first)


@_pure(language.rsqrt, is_elementwise=True)
def _rsqrt(cx: Context, x: Value, /) -> Value:
    number = numbers.lift(cx, x)
    return _in_floats("rsqrt", number.number.is_float and not number.is_weak, cx, x)


@_pure(math.log)
def _log(cx: Context, x: Value, base: Value | None = None, /) -> Value:
    result = _in_floats("log", False, cx, x)
    if base is None:
        return result
    divisor = cx.fold(math.log, base.value) if isinstance(base, Known) else _log(cx, base)
    divisor = cx.hold(divisor)
    cx.guard(integers.NO_ZERO_DIVISOR, numbers.lift(cx, divisor))
    return operators.binary(cx, "/", result, divisor)


def _ldexp(is_numpy: bool, cx: Context, x: Value, exponent: Value, /) -> Value:
    type = numbers.lift(cx, x).number
    keeps_type = type.is_float and (is_numpy or not numbers.is_short_float(type))
    number = numbers.lift(cx, cx.hold(x if keeps_type else _float(cx, x)))
    count = cx.once(numbers.fitted(cx, numbers.integer(cx, exponent, "an exponent"), INT))
    result = Live(cx.library("ldexp", number.expression, count), number.is_weak)
    return result if is_numpy else domains.checked(cx, "ldexp", (number, Live(count)), result)


_pure(math.ldexp)(partial(_ldexp, False))
_pure(np.ldexp)(partial(_ldexp, True))


# Rounding and converting


def _rounded(name: str, cx: Context, x: Value, /) -> Value:
    if isinstance(x, Live) and x.quotient:
        return _float(cx, integers.rounded_quotient(cx, name, x.quotient))
    return _in_floats(name, True, cx, x) if numbers.lift(cx, x).number.is_float else x


def _rounded_to_int(name: str, cx: Context, x: Value, /) -> Value:
    if isinstance(x, Live) and x.quotient:
        return integers.rounded_quotient(cx, name, x.quotient)
    return numbers.python_int(cx, _rounded(name, cx, x))


for _name in ("floor", "ceil", "trunc"):
    _numpys(getattr(np, _name))(partial(_rounded, _name))
    _pure(getattr(math, _name))(partial(_rounded_to_int, _name))


@_numpys(np.round, is_elementwise=True)
def _numpys_round(cx: Context, x: Value, /, decimals: Value = _ZERO) -> Value:
    digits = known_integer(decimals)
    if digits is None or digits < 0:
        hint = "write np.rint(x * scale) / scale"
        raise cx.error("the number of decimals must be a constant, and not negative", hint)
    if not (digits and numbers.lift(cx, x).number.is_float):
        return _rounded("rint", cx, x)
    scale = cx.fold(pow, 10.0, digits)
    whole = _rounded("rint", cx, operators.binary(cx, "*", x, scale))
    return operators.binary(cx, "/", whole, scale)


@_pure(round)
def _round(cx: Context, x: Value, /, ndigits: Value = NONE) -> Value:
    if is_none(ndigits):
        return _rounded_to_int("rint", cx, x)
    if numbers.lift(cx, x).is_weak:
        raise cx.error("a kernel cannot round a Python number to decimals", "write np.round")
    return _numpys_round(cx, x, ndigits)


@_pure(int)
def _int(cx: Context, x: Value, /) -> Value:
    if isinstance(x, Live) and x.quotient:
        return integers.rounded_quotient(cx, "trunc", x.quotient)
    return numbers.python_int(cx, x)


@_pure(operator.index)
def _index(cx: Context, x: Value, /) -> Value:
    return numbers.python_int(cx, numbers.integer(cx, x, "the argument"))


@_pure(float)
def _float(cx: Context, x: Value, /) -> Value:
    if isinstance(x, Live) and x.quotient:
        return x
    type = DOUBLE if numbers.lift(cx, x).type is DOUBLE else cx.unit.float
    return Live(numbers.cast(cx, x, type), is_weak=True)


@_pure(bool)
def _bool(cx: Context, x: Value, /) -> Value:
    return expressions.python_bool(expressions.truth(cx, x))


# Operators by other names


def _binary(symbol: str, cx: Context, a: Value, b: Value, /) -> Value:
    apply = operators.compare if symbol in folding.COMPARISONS else operators.binary
    return apply(cx, symbol, a, b)


def _unary(symbol: str, cx: Context, x: Value, /) -> Value:
    return operators.unary(cx, symbol, x)


_UFUNCS = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
    "//": np.floor_divide,
    "%": np.remainder,
    "<<": np.left_shift,
    ">>": np.right_shift,
    "&": np.bitwise_and,
    "|": np.bitwise_or,
    "^": np.bitwise_xor,
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    ">": np.greater,
    "<=": np.less_equal,
    ">=": np.greater_equal,
}
for _symbol, _function in (operators.BINARY | folding.COMPARISONS).items():
    _pure(_function)(partial(_binary, _symbol))
    compiles(_UFUNCS[_symbol], folds=True, boxes=_symbol != "/")(partial(_binary, _symbol))
_pure(pow)(partial(_binary, "**"))
for _symbol, _inverse in (("-", np.negative), ("~", np.invert)):
    _pure(operators.UNARY[_symbol])(partial(_unary, _symbol))
    _numpys(_inverse)(partial(_unary, _symbol))


def _logical(symbol: str, cx: Context, a: Value, b: Value, /) -> Value:
    truths = (numbers.boolean(numbers.test(cx, numbers.lift(cx, each))) for each in (a, b))
    return operators.binary(cx, symbol, *truths)


for _symbol, _ufunc in (("&", np.logical_and), ("|", np.logical_or), ("^", np.logical_xor)):
    _pure(_ufunc)(partial(_logical, _symbol))


@_pure(np.logical_not)
def _logical_not(cx: Context, x: Value, /) -> Value:
    return _logical("^", cx, x, Known(True))


@_pure(divmod)
@_numpys(np.divmod)
def _divmod(cx: Context, a: Value, b: Value, /) -> Value:
    a, b = cx.hold(a), cx.hold(b)
    return tuple_of([operators.binary(cx, symbol, a, b) for symbol in ("//", "%")])


@_pure(np.fmod)
def _fmod(cx: Context, a: Value, b: Value, /) -> Value:
    if not numbers.common(cx, (a, b)).type.is_float:
        raise cx.error("np.fmod takes only floats in a kernel", "use % for integers")
    return _in_floats("fmod", True, cx, a, b)


@_numpys(np.square)
def _square(cx: Context, x: Value, /) -> Value:
    return operators.binary(cx, "**", x, Known(2))


@_pure(abs, operator.abs, is_elementwise=True)
@_numpys(np.abs)
def _abs(cx: Context, x: Value, /) -> Value:
    number = cx.held(numbers.exact(cx, x))
    type = number.number
    if number.is_natural or not (type.is_float or type.is_signed):
        return numbers.python_int(cx, number) if number.is_weak else number
    size = cx.library("fabs" if type.is_float else "abs", number.expression)
    result = Live(build.convert(size, type), number.is_weak, mixed=number.mixed)
    if type.is_float:
        return result
    mixed.require_symmetry(cx, number)
    if not number.is_weak:
        return result
    return overflow.with_check(
        cx, replace(result, is_natural=True), f"x0 != {type.minimum}", number
    )


@_numpys(np.sign)
def _sign(cx: Context, x: Value, /) -> Value:
    x, zero = cx.hold(x), Known(0)
    if numbers.lift(cx, x).number.is_float:
        rest = operators.select(cx, operators.compare(cx, "<", x, zero), Known(-1), _abs(cx, x))
        return operators.select(cx, operators.compare(cx, ">", x, zero), Known(1), rest)
    lowest = Known(-1 if numbers.lift(cx, x).number.is_signed else 0)
    return _clip(cx, x, lowest, Known(1))


# Choosing


def _skipping_nan(name: str, cx: Context, a: Value, b: Value, /) -> Live:
    type, is_weak = numbers.common(cx, (a, b))
    wide = INT.with_lanes(type.lanes) if numbers.is_bool(type) else type
    result = cx.library(name, *(numbers.convert(cx, each, wide) for each in (a, b)))
    sides = [numbers.lift(cx, each) for each in (a, b)]
    return mixed.derived(cx, sides, Live(numbers.cast(cx, Live(result), type), is_weak))


def _keeping_nan(name: str, cx: Context, a: Value, b: Value, /) -> Value:
    a, b = cx.hold(a), cx.hold(b)
    result = _skipping_nan(name, cx, a, b)
    for each in (b, a):
        is_nan = operators.compare(cx, "!=", each, each)
        if numbers.lift(cx, each).number.is_float and getattr(is_nan, "value", True):
            result = operators.select(cx, is_nan, each, result)
    return result


for _name in ("min", "max"):
    _numpys(getattr(np, f"f{_name}"))(partial(_skipping_nan, _name))
    _numpys(getattr(np, f"{_name}imum"))(partial(_keeping_nan, _name))


@_numpys(np.clip, is_elementwise=True)
def _clip(cx: Context, x: Value, /, min: Value = NONE, max: Value = NONE) -> Value:
    x = x if is_none(min) else _keeping_nan("max", cx, x, min)
    return x if is_none(max) else _keeping_nan("min", cx, x, max)


@compiles(np.where, is_elementwise=True)
def _where(cx: Context, condition: Value, if_true: Value, if_false: Value, /) -> Value:
    if is_complex(if_true) or is_complex(if_false):
        return complexes.select(cx, condition, if_true, if_false)
    return operators.select(cx, condition, *calls.for_numpy(cx, (if_true, if_false)))
