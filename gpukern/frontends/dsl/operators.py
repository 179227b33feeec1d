"""Python's operators on numbers. `python.cl`, in the library, has those that C lacks."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from gpukern.frontends.dsl import (
    complexes,
    domains,
    elementwise,
    integers,
    machine,
    mixed,
    numba_rules,
    numbers,
)
from gpukern.frontends.dsl.context import Context
from gpukern.frontends.dsl.values import (
    Known,
    Live,
    Quotient,
    Tuple,
    Value,
    View,
    describe,
    is_array,
    is_complex,
    is_number,
    known_integer,
    opened,
    tuple_of,
)
from gpukern.frontends.typed import build, folding
from gpukern.frontends.typed.types import BOOL, CHAR, DOUBLE, INT, LONG, ULONG, Number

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
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_LARGEST_CONSTANT = 1 << 16
"""The most bits of an int, or items of a sequence. Python would go on until memory ran out."""


def _as_numba_converts(cx: Context, symbol: str, *operands: Value) -> Sequence[Value]:
    """The operands in the type in which Numba applies this operator. Constants stay known."""
    are_pythons = all(type(getattr(each, "value", None)) in (int, float) for each in operands)
    if not cx.unit.is_numba or are_pythons or not all(map(is_number, operands)):
        return operands
    first, second = (numbers.lift(cx, each).number for each in operands)
    common = numbers.common(cx, operands).type
    if common.lanes > 1:
        return operands
    if symbol not in _MIRRORED or first.is_float or second.is_float:
        common = numba_rules.operand_type(symbol, first, second, common)
    return [
        Known(np.asarray(each.value).astype(common.dtype)[()])
        if isinstance(each, Known)
        else Live(numbers.cast(cx, each, common))
        for each in operands
    ]


def unary(cx: Context, symbol: str, operand: Value) -> Value:
    if cx.unit.is_numba and symbol != "~" and getattr(operand, "type", None) is BOOL:
        operand = Live(numbers.cast(cx, operand, LONG))
    if isinstance(operand, Known):
        return cx.fold(UNARY[symbol], operand.value)
    if is_array(operand):
        return _on_arrays(cx, unary, symbol, operand)
    if is_complex(operand):
        return complexes.unary(cx, symbol, operand)
    number = numbers.lift(cx, operand)
    type = number.number
    if numbers.is_bool(type) and not number.is_weak:
        if symbol != "~":
            raise cx.error(f"'{symbol}' cannot take a bool", "use 'not', or int(...) first")
        return binary(cx, "^", mixed.require_own_type(cx, number), Known(True))
    if symbol == "~" and type.is_float:
        raise cx.error(f"'~' cannot take {describe(operand)}", "it takes integers")
    if symbol == "+":
        return numbers.python_int(cx, number) if numbers.is_bool(type) else number
    if type.is_float:
        result = Live(
            build.unary("-", number.expression, cx.at), number.is_weak, mixed=number.mixed
        )
        of = number.quotient
        return replace(result, quotient=of and of._replace(is_negated=not of.is_negated))
    start = Known(0 if symbol == "-" else -1)  # `~x` is `-1 - x`.
    if number.is_weak:
        difference = numbers.lift(cx, binary(cx, "-", start, number))
        value = build.unary(symbol, build.convert(number.expression, difference.type), cx.at)
        return replace(difference, expression=value)
    result = Live(build.unary(symbol, number.expression, cx.at))
    return mixed.checked(cx, "-", numbers.lift(cx, start), number, result)


def binary(cx: Context, symbol: str, left: Value, right: Value) -> Value:
    left, right = _as_numba_converts(cx, symbol, left, right)
    if isinstance(left, Known) and isinstance(right, Known):
        _check_size(cx, symbol, left, right)
        return cx.fold(BINARY[symbol], left.value, right.value)
    if is_array(left) or is_array(right):
        return _on_arrays(cx, binary, symbol, left, right)
    if is_complex(left) or is_complex(right):
        return complexes.binary(cx, symbol, left, right)
    first, second = opened(left), opened(right)
    if symbol == "+" and isinstance(first, Tuple) and isinstance(second, Tuple):
        return tuple_of(first.parts + second.parts)
    symbol, right = _on_bits(cx, symbol, left, right)
    type, is_weak = numbers.common(cx, (left, right))
    is_bool = numbers.is_bool(type) and not is_weak
    type = _result_type(
        cx, _ON_BOOLS.get(symbol, symbol) if is_bool else symbol, type, is_weak, right
    )
    if type.is_float and symbol in ("<<", ">>", *_BITWISE):
        message = f"'{symbol}' cannot take {describe(left)} and {describe(right)}"
        hint = "it takes integers; u64 mixes only with unsigned"
        raise cx.error(message, "use ** for a power" if symbol == "^" else hint)
    if is_weak and numbers.rank(type) is numbers.Rank.INTEGER:
        return integers.binary(cx, symbol, numbers.lift(cx, left), numbers.lift(cx, right), type)
    if is_weak:
        return _of_python_numbers(cx, symbol, left, right, type)
    return _of_numpys(cx, symbol, left, right, type)


def _on_arrays(cx: Context, apply: Callable[..., Value], symbol: str, *operands: Value) -> Value:
    if all(isinstance(each, View) and each.is_tuple for each in filter(is_array, operands)):
        hint = "make it a NumPy array, to work on each of its elements"
        raise cx.error(f"'{symbol}' cannot take a tuple that is indexed at run time", hint)
    return elementwise.apply(cx, lambda cx, *items: apply(cx, symbol, *items), *operands)


def _on_bits(cx: Context, symbol: str, left: Value, right: Value) -> tuple[str, Value]:
    """Dividing a Python int by a power of two is a shift or a mask, which needs fewer bits."""
    divisor = right.value if isinstance(right, Known) else None
    if symbol not in ("//", "%") or not isinstance(divisor, int) or divisor < 2:
        return symbol, right
    number = numbers.lift(cx, left)
    if divisor.bit_count() > 1 or not number.is_weak or number.number.is_float:
        return symbol, right
    return ("&", Known(divisor - 1)) if symbol == "%" else (">>", Known(divisor.bit_length() - 1))


def _of_python_numbers(cx: Context, symbol: str, left: Value, right: Value, type: Number) -> Live:
    """Where the result is a float, or a bool."""
    if symbol in ("/", "//", "%", "**"):
        left, right = cx.hold(left), cx.hold(right)
    a, b = (Live(numbers.cast(cx, each, type)) for each in (left, right))
    if symbol in ("/", "//", "%"):
        cx.guard(integers.NO_ZERO_DIVISOR, b)
    result = Live(machine.binary(cx, symbol, a.expression, b.expression), is_weak=True)
    if symbol == "**":
        return domains.checked(cx, "pow", (a, b), result)
    if symbol == "/" and all(map(_is_small_int, (left, right))):
        top, bottom = (numbers.python_int(cx, numbers.exact(cx, each)) for each in (left, right))
        return replace(result, quotient=Quotient(top, bottom))
    return result


def _is_small_int(value: Value) -> bool:
    if isinstance(value, Known):
        return isinstance(value.value, int) and numbers.fits(value.value, LONG)
    return isinstance(value, Live) and not value.number.is_float


def _of_numpys(cx: Context, symbol: str, left: Value, right: Value, type: Number) -> Live:
    is_mixed = any(isinstance(each, Live) and each.mixed for each in (left, right))
    if is_mixed or symbol == "**":
        left, right = cx.hold(left), cx.hold(right)
    a, b = numbers.convert(cx, left, type), numbers.convert(cx, right, type)
    if symbol == "**" and type.is_integer and type.is_signed:
        cx.guard(integers.NO_NEGATIVE_POWER, Live(b))
    done = _ON_BOOLS.get(symbol, symbol) if numbers.is_bool(type) else symbol
    result = Live(machine.binary(cx, done, a, b))
    if not is_mixed:
        return result
    return mixed.checked(cx, symbol, numbers.lift(cx, left), numbers.lift(cx, right), result)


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


def compare(cx: Context, symbol: str, left: Value, right: Value) -> Value:
    left, right = _as_numba_converts(cx, symbol, left, right)
    if isinstance(left, Known) and isinstance(right, Known):
        return cx.fold(folding.COMPARISONS[symbol], left.value, right.value)
    if is_array(left) or is_array(right):
        return _on_arrays(cx, compare, symbol, left, right)
    if is_complex(left) or is_complex(right):
        return complexes.compare(cx, symbol, left, right)
    first, second = opened(left), opened(right)
    if symbol in ("==", "!=") and isinstance(first, Tuple) and isinstance(second, Tuple):
        pairs = zip(first.parts, second.parts, strict=False)
        tests = [compare(cx, symbol, Known(len(first.parts)), Known(len(second.parts)))]
        tests += (compare(cx, symbol, *pair) for pair in pairs)
        return accumulate(cx, "&" if symbol == "==" else "|", tests)
    left, right = _exact_bound(_MIRRORED[symbol], right, left), _exact_bound(symbol, left, right)
    type, is_weak = numbers.common(cx, (left, right))
    if all(numbers.lift(cx, each).number.is_integer for each in (left, right)):
        one, other = _exact_type(cx, left, right), _exact_type(cx, right, left)
        if ULONG in (one, other) and (one.is_signed or other.is_signed):
            operands = [numbers.lift(cx, each) for each in (left, right)]
            if one is ULONG:
                symbol, left, right = _MIRRORED[symbol], right, left
            holds = numbers.lift(cx, _compare_with_u64(cx, symbol, cx.hold(left), right))
            return mixed.compared(cx, operands, Live(holds.expression, is_weak))
        type = numbers.promoted(one, other).with_lanes(type.lanes)
    a, b = numbers.cast(cx, left, type), numbers.cast(cx, right, type)
    result = numbers.boolean(build.compare(symbol, a, b, cx.at), is_weak)
    return mixed.compared(cx, [numbers.lift(cx, each) for each in (left, right)], result)


def _exact_bound(symbol: str, number: Value, bound: Value) -> Value:
    """A `bound` that gives `number symbol bound` Python's answer, where a float would round.

    Python compares an int with a float exactly: 999_999_999 < 1e9, though not as `f32`s.
    """
    if not (isinstance(bound, Known) and type(bound.value) is float and isinstance(number, Live)):
        return bound
    is_python_int = number.is_weak and number.number.is_integer
    if not (is_python_int and abs(bound.value) <= -number.number.minimum):
        return bound
    if symbol in ("==", "!=") and not bound.value.is_integer():
        return Known(0.5)  # No integer rounds to this fraction.
    return Known((math.ceil if symbol in ("<", ">=") else math.floor)(bound.value))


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
            best = cx.hold(_either(cx, cx.hold(beats), value, best))
    return best


def _either(cx: Context, condition: Value, if_true: Value, if_false: Value) -> Live:
    """One of two numbers, each of which keeps its own type in Python."""
    sides = [numbers.lift(cx, each) for each in (if_true, if_false)]
    result = select(cx, condition, *_widened(cx, if_true, if_false))
    type = result.number
    if type.is_float and any(not (each.is_weak or each.number.is_float) for each in sides):
        message = f"the result can be {describe(if_true)} or {describe(if_false)}"
        raise cx.error(message, "convert them to one type first, as with gk.f32(...)")
    result = replace(result, is_natural=all(each.is_natural for each in sides))
    return mixed.chosen(cx, result, numbers.test(cx, numbers.lift(cx, condition)), *sides)


def _widened(cx: Context, a: Value, b: Value) -> Sequence[Value]:
    """A Python number that `min` or `max` picks keeps its value, even beside a narrower type."""
    type, is_weak = numbers.common(cx, (a, b))
    if any(numbers.outgrows(numbers.lift(cx, each), type) for each in (a, b)):
        return [Live(numbers.cast(cx, each, cx.unit.float), is_weak=True) for each in (a, b)]
    if is_weak or not all(numbers.lift(cx, each).number.is_integer for each in (a, b)):
        return a, b
    exact = numbers.promoted(_exact_type(cx, a, b), _exact_type(cx, b, a)).with_lanes(type.lanes)
    if exact.is_float or exact is type:
        return a, b
    return [Live(numbers.cast(cx, each, exact)) for each in (a, b)]


def accumulate(cx: Context, symbol: str, values: Sequence[Value]) -> Value:
    """Applies the operator from the first value to the last."""
    return reduce(lambda total, value: cx.hold(binary(cx, symbol, total, value)), values)
