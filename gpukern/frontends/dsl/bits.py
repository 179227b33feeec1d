"""The names of `language` that work on a number's bits."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gpukern.frontends.dsl import language, mixed, numbers
from gpukern.frontends.dsl.context import Context
from gpukern.frontends.dsl.registry import compiles
from gpukern.frontends.dsl.values import Live, Value, describe
from gpukern.frontends.typed import build
from gpukern.frontends.typed.types import FLOAT, INT, UINT


def _typed(cx: Context, number: Live) -> Live:
    return Live(number.expression) if number.type is UINT else mixed.require_own_type(cx, number)


def _bits(cx: Context, x: Value) -> Live:
    """A Python int is a u32."""
    number = numbers.lift(cx, x)
    if numbers.rank(number.number) is not numbers.Rank.INTEGER:
        hint = "gk.bitcast gives a float's bits"
        raise cx.error(f"this takes an integer, not {describe(x)}", hint)
    return Live(numbers.wrapped(cx, x, UINT)) if number.is_weak else _typed(cx, number)


def _count(cx: Context, count: Value) -> Live:
    """A shift or rotation count. Only its low bits matter, whatever its type."""
    return _bits(cx, replace(count, mixed=None) if isinstance(count, Live) else count)


@compiles(language.rotate)
def _rotate(cx: Context, x: Value, count: Value) -> Value:
    bits = _bits(cx, x)
    turn = numbers.cast(cx, _count(cx, count), bits.number)
    return Live(cx.library("rotate", bits.expression, turn))


@compiles(language.bitalign)
def _bitalign(cx: Context, high: Value, low: Value, count: Value) -> Value:
    operands = [_count(cx, each) for each in (high, low, count)]
    type = UINT.with_lanes(numbers.common(cx, operands).type.lanes)
    return Live(cx.library("amd_bitalign", *(numbers.cast(cx, each, type) for each in operands)))


@compiles(language.popcount)
def _popcount(cx: Context, x: Value) -> Value:
    count = Live(cx.library("popcount", _bits(cx, x).expression))
    if count.type.lanes > 1:
        return count
    return Live(numbers.cast(cx, count, INT), is_weak=True, is_natural=True)


@compiles(language.bitcast, np.generic.view)
def _bitcast(cx: Context, x: Value, dtype: Value) -> Value:
    number, type = numbers.lift(cx, x), numbers.type_of(cx, dtype)
    number = _typed(cx, number) if number.mixed else number
    if number.is_weak:
        number = Live(numbers.cast(cx, x, FLOAT)) if number.number.is_float else _bits(cx, x)
    if type.lanes == 1 and type.bits == number.number.bits:
        type = type.with_lanes(number.type.lanes)
    if type.size != number.type.size or numbers.is_bool(type):
        message = f"the bits of {describe(number)} cannot be {describe(Live(cx.variable(type)))}"
        raise cx.error(message, "choose a type of the same size, or convert it first")
    return Live(build.reinterpret(number.expression, type, cx.at))
