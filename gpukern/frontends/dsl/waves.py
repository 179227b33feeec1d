"""Shuffles, votes, reductions and scans, on OpenCL C's sub-group and work-group functions."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from gpukern.core.guards import Rule
from gpukern.frontends.dsl import expressions, mixed, numbers, operators, vectors, wave_names
from gpukern.frontends.dsl.context import Context
from gpukern.frontends.dsl.registry import compiles
from gpukern.frontends.dsl.values import (
    Complex,
    Known,
    Live,
    Tuple,
    Value,
    describe,
    is_number,
    known_integer,
    map_leaves,
)
from gpukern.frontends.typed import build
from gpukern.frontends.typed.tree import Expression
from gpukern.frontends.typed.types import INT, LONG, UINT, ULONG

_NO = Known(False)
_LANE_IS_ON = Rule.of(
    "x0 != 0",
    "shuffles from lane {0}, which does not take part",
    "that lane has returned, is in another branch, or lies beyond its group: shuffle outside the "
    "branch, in groups of whole waves. gk.wave_sum and its kin work on any lanes",
    "x1",
)
_WHOLE_WAVE = Rule.of(
    "x0 == x1",
    "works across its group, but only {0} of its wave's {1} work-items have come here",
    "all must: move the call out of the branch, as in gk.group_sum(x[i] if i < n else 0)",
    "x0",
    "x1",
)


def _query(name: str, cx: Context) -> Live:
    return Live(cx.copy(build.convert(cx.library(name), INT)), is_weak=True, is_natural=True)


lane_id = compiles(wave_names.lane_id)(partial(_query, "get_sub_group_local_id"))
compiles(wave_names.wave_id)(partial(_query, "get_sub_group_id"))


@compiles(wave_names.wave_size)
def _wave_size(cx: Context) -> Value:
    return Known(cx.unit.wave_size)


# Votes


def _words(cx: Context, condition: Value) -> Expression:
    return cx.library("sub_group_ballot", expressions.truth(cx, condition))


@compiles(wave_names.ballot)
def _ballot(cx: Context, condition: Value) -> Live:
    words = _words(cx, condition)
    return Live(cx.copy(build.reinterpret(build.swizzle(words, (0, 1), cx.at), ULONG, cx.at)))


def _require_whole_group(cx: Context) -> None:
    """A whole wave that stays away is for the sanitizer to find, as at any barrier."""
    present = cx.library("popcount", _ballot(cx, Known(True)).expression)
    counts = build.convert(present, UINT), cx.library("get_sub_group_size")
    cx.guard(_WHOLE_WAVE, *map(Live, counts))
    cx.unit.history.barrier()


def _vote(scope: str, name: str, cx: Context, condition: Value) -> Value:
    if scope == "work":
        _require_whole_group(cx)
    found = cx.copy(cx.library(f"{scope}_group_{name}", expressions.truth(cx, condition)))
    return expressions.python_bool(build.truth(found))


compiles(wave_names.wave_any)(partial(_vote, "sub", "any"))
compiles(wave_names.wave_all)(partial(_vote, "sub", "all"))
compiles(wave_names.group_any)(partial(_vote, "work", "any"))
compiles(wave_names.group_all)(partial(_vote, "work", "all"))


# Shuffles


def from_lane(cx: Context, value: Expression, lane: Expression) -> Expression:
    """Undefined if that lane is off."""
    return cx.copy(build.convert(cx.library("sub_group_shuffle", value, lane), value.type))


def _movable(cx: Context, value: Value) -> Value:
    """The value with its overflow checks made, since those cannot follow it to another lane."""
    if isinstance(value, Tuple | Complex):
        return replace(value, parts=tuple(_movable(cx, part) for part in value.parts))
    if isinstance(value, Live) and is_number(value):
        return replace(numbers.exact(cx, value), quotient=None)
    if not isinstance(value, Known):
        raise cx.error(f"cannot shuffle {describe(value)}", "shuffle an element, or an index")
    return value


def _shuffled(cx: Context, value: Value, lane: Value) -> Value:
    source = cx.once(numbers.cast(cx, lane, UINT))
    bit = cx.library("sub_group_ballot_bit_extract", _words(cx, Known(True)), source)
    cx.guard(_LANE_IS_ON, Live(bit), Live(source))
    return map_leaves(_movable(cx, value), lambda leaf: from_lane(cx, leaf.expression, source))


def _within_wave(cx: Context, given: Value, what: str) -> Value:
    size, number = cx.unit.wave_size, cx.held(numbers.exact(cx, numbers.integer(cx, given, what)))
    hint = f"a wave has gk.wave_size() lanes, which is {size} here"
    if known_integer(given) not in (None, *range(size)):
        raise cx.error(f"{what} cannot be {known_integer(given)}", hint)
    cx.guard(Rule.of(f"0 <= x0 < {size}", f"shuffles with {{0}} as {what}", hint, "x0"), number)
    return Live(numbers.cast(cx, number, INT))


@compiles(wave_names.shuffle)
def _shuffle(cx: Context, value: Value, lane: Value) -> Value:
    return _shuffled(cx, value, _within_wave(cx, lane, "a lane"))


@compiles(wave_names.shuffle_xor)
def _shuffle_xor(cx: Context, value: Value, mask: Value) -> Value:
    flipped = _within_wave(cx, mask, "a mask")
    return _shuffled(cx, value, operators.binary(cx, "^", lane_id(cx), flipped))


def _shifted(symbol: str, cx: Context, value: Value, distance: Value) -> Value:
    own, steps = lane_id(cx), _within_wave(cx, distance, "a distance")
    other = cx.held(Live(numbers.cast(cx, operators.binary(cx, symbol, own, steps), UINT)))
    exists = operators.compare(cx, "<", other, Known(cx.unit.wave_size))
    return _shuffled(cx, value, operators.select(cx, exists, other, own))


compiles(wave_names.shuffle_up)(partial(_shifted, "-"))
compiles(wave_names.shuffle_down)(partial(_shifted, "+"))


# Reductions and scans


def _summand(cx: Context, number: Live) -> Live:
    """Bools are counted. Python's ints are added in 64 bits, unless they are known to be small."""
    if numbers.is_bool(number.number):
        return Live(numbers.cast(cx, number, INT), is_weak=True, is_natural=True)
    if not number.is_weak or number.number.is_float:
        return number
    if (
        number.literals
        and max(map(abs, number.literals)) * cx.unit.chip.max_group_size <= INT.maximum
    ):
        return number
    if number.number.bits == 64:
        return Live(number.expression)
    return Live(numbers.cast(cx, number, LONG), is_weak=True, is_natural=number.is_natural)


def _combined(name: str, cx: Context, value: Value) -> Live:
    """A vector is combined lane by lane."""
    number = numbers.exact(cx, value)
    if number.type.lanes > 1:
        parts = [_combined(name, cx, each) for each in vectors.lanes(cx, number)]
        return vectors.make(cx, parts[0].number.with_lanes(len(parts)), parts)
    if name.startswith("work"):
        _require_whole_group(cx)
    number = _summand(cx, number) if name.endswith("add") else number
    result = cx.copy(build.convert(cx.library(name, number.expression), number.type))
    return mixed.derived(cx, [number], Live(result, number.is_weak, number.is_natural))


def _scan(scope: str, cx: Context, value: Value, exclusive: Value = _NO) -> Value:
    if not isinstance(exclusive, Known):
        raise cx.error("'exclusive' must be known when compiling", "pass True or False")
    kind = "exclusive" if cx.fold(bool, exclusive.value).value else "inclusive"
    return _combined(f"{scope}_group_scan_{kind}_add", cx, value)


compiles(wave_names.wave_sum)(partial(_combined, "sub_group_reduce_add"))
compiles(wave_names.wave_min)(partial(_combined, "sub_group_reduce_min"))
compiles(wave_names.wave_max)(partial(_combined, "sub_group_reduce_max"))
compiles(wave_names.wave_scan)(partial(_scan, "sub"))
compiles(wave_names.group_sum)(partial(_combined, "work_group_reduce_add"))
compiles(wave_names.group_min)(partial(_combined, "work_group_reduce_min"))
compiles(wave_names.group_max)(partial(_combined, "work_group_reduce_max"))
compiles(wave_names.group_scan)(partial(_scan, "work"))
