"""Python's operators on numbers. `python.cl`, in the library, has those that C lacks."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from gpukern.frontends.dsl import numbers
from gpukern.frontends.dsl.context import Context
from gpukern.frontends.dsl.values import (
    Known,
    Live,
    Tuple,
    Value,
    describe,
    known_integer,
    opened,
    tuple_of,
)
from gpukern.frontends.typed import build, folding
from gpukern.frontends.typed.tree import Expression
from gpukern.frontends.typed.types import CHAR, DOUBLE, INT, LONG, ULONG, Number, as_number

BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
}
UNARY: dict[str, Callable[[Any], Any]] = {
    "-": operator.neg,
    "+": operator.pos,
    "~": operator.invert,
}

_BITWISE = ("&", "|", "^")
_ON_BOOLS = {"+": "|", "*": "&"}
_GROWING = ("+", "-", "*", "**", "<<")
_KEEPS_NATURAL = ("+", "*", "//", "%", ">>", *_BITWISE)
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_LARGEST_CONSTANT = 1 << 16
"""In bits, or in items. Python would go on until memory ran out."""
_LONGEST_PRODUCT = 4
"""A higher power of a float is left to `pow`, which rounds less."""


def unary(cx: Context, symbol: str, operand: Value) -> Value:
    if isinstance(operand, Known):
        return cx.fold(UNARY[symbol], operand.value)
    number = numbers.lift(cx, operand)
    type = number.number
    if numbers.is_bool(type) and not number.is_weak:
        if symbol != "~":
            raise cx.error(f"'{symbol}' cannot take a bool", "use 'not', or int(...) first")
        return binary(cx, "^", number, Known(True))
    if symbol == "~" and type.is_float:
        raise cx.error(f"'~' cannot take {describe(operand)}", "it takes integers")
    value = numbers.cast(cx, number, INT if numbers.is_bool(type) else type)
    return Live(value if symbol == "+" else build.unary(symbol, value, cx.at), number.is_weak)


def binary(cx: Context, symbol: str, left: Value, right: Value) -> Value:
    if isinstance(left, Known) and isinstance(right, Known):
        _check_size(cx, symbol, left, right)
        return cx.fold(BINARY[symbol], left.value, right.value)
    first, second = opened(left), opened(right)
    if symbol == "+" and isinstance(first, Tuple) and isinstance(second, Tuple):
        return tuple_of(first.parts + second.parts)
    type, is_weak = numbers.common(cx, (left, right))
    if numbers.is_bool(type) and not is_weak:
        symbol = _ON_BOOLS.get(symbol, symbol)
    type = _result_type(cx, symbol, type, is_weak, right)
    if type.is_float and symbol in ("<<", ">>", *_BITWISE):
        message = f"'{symbol}' cannot take {describe(left)} and {describe(right)}"
        hint = "it takes integers; u64 mixes only with unsigned"
        raise cx.error(message, "use ** for a power" if symbol == "^" else hint)
    a, b = numbers.convert(cx, left, type), numbers.convert(cx, right, type)
    are_natural = [numbers.lift(cx, each).is_natural for each in (left, right)]
    if symbol in ("//", "%") and type.is_integer:
        result = _divide(cx, symbol, a, b, is_weak and all(are_natural))
    else:
        result = _OPERATIONS.get(symbol, _plain)(cx, symbol, a, b)
    is_natural = {"&": any(are_natural), "%": are_natural[1]}.get(symbol, all(are_natural))
    is_natural &= is_weak and type.is_integer and symbol in _KEEPS_NATURAL
    return Live(result, is_weak, is_natural)


def _check_size(cx: Context, symbol: str, left: Known, right: Known) -> None:
    a, b = left.value, right.value
    if symbol in ("**", "<<") and isinstance(a, int) and isinstance(b, int):
        size = b * (a.bit_length() - 1 if symbol == "**" else 1)
    elif symbol == "*" and (isinstance(a, tuple | str) or isinstance(b, tuple | str)):
        size = known_integer(left) or known_integer(right) or 0
    else:
        return
    if size > _LARGEST_CONSTANT:
        raise cx.error("this constant is too large", "a kernel's integers have up to 64 bits")


def _result_type(cx: Context, symbol: str, type: Number, is_weak: bool, right: Value) -> Number:
    count = known_integer(right) or 0
    if type.is_float or symbol in _BITWISE:
        return type
    if symbol == "/" or (symbol == "**" and is_weak and count < 0):
        return cx.unit.float if is_weak else DOUBLE.with_lanes(type.lanes)
    if count < 0 and (symbol == "**" or (is_weak and symbol in ("<<", ">>"))):
        hint = "convert the base to a float" if symbol == "**" else "shift the other way"
        raise cx.error(f"an integer's '{symbol}' cannot take a negative number", hint)
    if is_weak:
        outgrows = symbol == "<<" and count >= INT.bits - 1
        outgrows |= symbol in _GROWING and cx.unit.integer is LONG
        return type if type.bits == 64 else LONG if outgrows else INT
    if numbers.is_bool(type) and symbol == "-":
        raise cx.error("'-' cannot take two NumPy bools", "write int(a) - int(b), or use ^")
    return CHAR.with_lanes(type.lanes) if numbers.is_bool(type) else type


def _plain(cx: Context, symbol: str, a: Expression, b: Expression) -> Expression:
    return build.binary(symbol, a, b, cx.at)


def _constant(value: Expression) -> folding.Scalar | None:
    """What every lane is."""
    values = set(getattr(value, "values", ()))
    return values.pop() if len(values) == 1 else None


def _floored(cx: Context, symbol: str, a: Expression, b: Expression) -> Expression:
    return cx.library("__floor_divide" if symbol == "//" else "__modulo", a, b)


def _divide(cx: Context, symbol: str, a: Expression, b: Expression, natural: bool) -> Expression:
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
    return cx.library("sqrt", a) if exponent == 0.5 else cx.library("pow", a, b)


def _product(cx: Context, base: Expression, exponent: int) -> Expression:
    """By repeated squaring."""
    if exponent < 2:
        return base if exponent == 1 else build.constant(1, base.type, cx.at)
    base = cx.once(base)
    even = _product(cx, _plain(cx, "*", base, base), exponent // 2)
    return _plain(cx, "*", even, base) if exponent % 2 else even


_OPERATIONS = {"//": _floored, "%": _floored, "<<": _shift, ">>": _shift, "**": _power}


def compare(cx: Context, symbol: str, left: Value, right: Value) -> Value:
    if isinstance(left, Known) and isinstance(right, Known):
        return cx.fold(folding.COMPARISONS[symbol], left.value, right.value)
    first, second = opened(left), opened(right)
    if symbol in ("==", "!=") and isinstance(first, Tuple) and isinstance(second, Tuple):
        pairs = zip(first.parts, second.parts, strict=False)
        tests = [compare(cx, symbol, Known(len(first.parts)), Known(len(second.parts)))]
        tests += (compare(cx, symbol, *pair) for pair in pairs)
        return accumulate(cx, "&" if symbol == "==" else "|", tests)
    type, is_weak = numbers.common(cx, (left, right))
    if all(numbers.lift(cx, each).number.is_integer for each in (left, right)):
        one, other = _exact_type(cx, left, right), _exact_type(cx, right, left)
        if ULONG in (one, other) and (one.is_signed or other.is_signed):
            if one is ULONG:
                symbol, left, right = _MIRRORED[symbol], right, left
            return _compare_with_u64(cx, symbol, cx.hold(left), right)
        type = numbers.promoted(one, other).with_lanes(type.lanes)
    a, b = numbers.cast(cx, left, type), numbers.cast(cx, right, type)
    return numbers.boolean(build.compare(symbol, a, b, cx.at), is_weak)


def _exact_type(cx: Context, value: Value, other: Value) -> Number:
    """Integers compare by value, whatever their types. This is one that holds `value`."""
    number, theirs = numbers.lift(cx, value), numbers.lift(cx, other)
    own, wanted = number.number.element, theirs.number.element
    if not number.is_weak or (isinstance(other, Known) and theirs.is_weak):
        return own
    is_held = number.literals and all(numbers.fits(each, wanted) for each in number.literals)
    return wanted if is_held or (number.is_natural and wanted.bits >= own.bits) else own


def _compare_with_u64(cx: Context, symbol: str, signed: Value, unsigned: Value) -> Value:
    """No type holds both, so a negative number is decided apart."""
    bits = Live(numbers.cast(cx, signed, ULONG.with_lanes(numbers.lift(cx, signed).number.lanes)))
    ordinary = compare(cx, symbol, bits, unsigned)
    if folding.COMPARISONS[symbol](-1, 0):
        return binary(cx, "|", compare(cx, "<", signed, Known(0)), ordinary)
    return binary(cx, "&", compare(cx, ">=", signed, Known(0)), ordinary)


def select(cx: Context, condition: Value, if_true: Value, if_false: Value) -> Live:
    """Lane by lane, as `np.where`."""
    type, is_weak = numbers.common(cx, (if_true, if_false))
    mask = numbers.lift(cx, condition)
    type = type.with_lanes(numbers.common(cx, (mask, if_true, if_false)).type.lanes)
    a, b = numbers.convert(cx, if_true, type), numbers.convert(cx, if_false, type)
    return Live(build.choose(numbers.test(cx, mask), a, b, cx.at), is_weak and type.lanes == 1)


def extreme(cx: Context, symbol: str, values: list[Value]) -> Value:
    """Python's `min` for "<" and `max` for ">": the first value, unless a later one beats it."""
    best = cx.hold(values[0])
    for value in map(cx.hold, values[1:]):
        beats = compare(cx, symbol, value, best)
        if isinstance(beats, Known):
            best = value if beats.value else best
        else:
            best = cx.hold(select(cx, beats, *_widened(cx, value, best)))
    return best


def _widened(cx: Context, a: Value, b: Value) -> Sequence[Value]:
    """A Python int that `min` or `max` picks keeps its value, even beside a narrower type."""
    type, is_weak = numbers.common(cx, (a, b))
    if is_weak or not all(numbers.lift(cx, each).number.is_integer for each in (a, b)):
        return a, b
    exact = numbers.promoted(_exact_type(cx, a, b), _exact_type(cx, b, a)).with_lanes(type.lanes)
    if exact.is_float or exact is type:
        return a, b
    return [Live(numbers.cast(cx, each, exact)) for each in (a, b)]


def accumulate(cx: Context, symbol: str, values: Sequence[Value]) -> Value:
    """From the first value to the last."""
    return reduce(lambda total, value: cx.hold(binary(cx, symbol, total, value)), values)
