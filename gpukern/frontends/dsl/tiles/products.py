"""Multiplies tiles: on the matrix unit, or else with shuffles and plain arithmetic."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product

from gpukern.frontends.dsl import numbers, operators, wave_names
from gpukern.frontends.dsl.context import Context
from gpukern.frontends.dsl.registry import compiles
from gpukern.frontends.dsl.tiles import layout
from gpukern.frontends.dsl.tiles.layout import SIDE, Layout
from gpukern.frontends.dsl.values import NONE, Known, Live, Tile, Value, describe
from gpukern.frontends.dsl.waves import from_lane
from gpukern.frontends.typed import build
from gpukern.frontends.typed.tree import Expression
from gpukern.frontends.typed.types import BFLOAT, FLOAT, UINT, Number, as_number

WORDS = UINT.with_lanes(8)
"""A lane's part of a factor, as the matrix unit takes it."""
_SUMS = FLOAT.with_lanes(8)


def has_unit_for(cx: Context, element: Number) -> bool:
    return bool(cx.unit.chip.tile_inputs) and numbers.is_short_float(element)


def _padded(cx: Context, vector: Expression, type: Number) -> Expression:
    count = type.lanes // vector.type.lanes
    parts = [vector, *[build.zero(vector.type, cx.at)] * (count - 1)]
    return build.concatenate(parts, type, cx.at) if count > 1 else vector


def _packed(cx: Context, halves: Expression) -> Expression:
    return build.reinterpret(halves, UINT.with_lanes(halves.type.lanes // 2), cx.at)


def as_words(cx: Context, halves: Expression) -> Expression:
    return cx.copy(_padded(cx, _packed(cx, halves), WORDS))


def _picked(cx: Context, vector: Expression, place: Expression) -> Expression:
    found = build.swizzle(vector, (build.integer_value(place) or 0,), cx.at)
    for lane in range(1, vector.type.lanes) if build.integer_value(place) is None else ():
        is_it = build.compare("==", place, build.constant(lane, place.type, cx.at), cx.at)
        found = build.choose(is_it, build.swizzle(vector, (lane,), cx.at), found, cx.at)
    return cx.once(found)


def _in_own_column(lanes: Layout, block: Expression, row: int) -> Expression:
    first, place = lanes.holder_of(lanes.constant(row))
    element = _picked(lanes.cx, block, place)
    return from_lane(lanes.cx, element, lanes.compute("+", first, lanes.position))


def _halves_from(cx: Context, block: Live, lane: Expression) -> Expression:
    words = from_lane(cx, _packed(cx, block.expression), lane)
    return cx.once(build.reinterpret(words, block.number, cx.at))


def joined(cx: Context, halves: Sequence[Expression]) -> Expression:
    type = as_number(halves[0].type).with_lanes(len(halves))
    return as_words(cx, build.concatenate(halves, type, cx.at))


def _left_factors(lanes: Layout, tile: Tile) -> Iterator[Expression]:
    """Each lane fetches part of a row, from the lanes that hold its columns."""
    cx, share, width = lanes.cx, lanes.left_factor(tile.shape), tile.shape[1]
    first, place = lanes.holder_of(share.row)
    start = lanes.compute("+", first, lanes.compute("/", share.column, layout.turns(width)))
    for elements in share.blocks:
        halves = []
        for row, column in elements:
            across, lane = layout.holder_of_column(column, width)
            block = tile.blocks[row * width // SIDE**2 + across]
            halves.append(
                _picked(cx, _halves_from(cx, block, lanes.compute("+", start, lane)), place)
            )
        yield joined(cx, halves)


def _right_factors(lanes: Layout, tile: Tile) -> Iterator[Expression]:
    """A lane needs all of its column, or else one vector of it, from one of two blocks."""
    cx, share, across = lanes.cx, lanes.right_factor(tile.shape), tile.shape[1] // SIDE
    for number, ((start, _), *_) in enumerate(share.blocks):
        if lanes.inputs == SIDE:
            block = tile.blocks[number].expression
            yield joined(cx, [_in_own_column(lanes, block, row) for row in range(SIDE)])
            continue
        row = lanes.compute("+", share.row, start % SIDE)
        lane = lanes.compute(
            "+", lanes.holder_of(lanes.compute("&", row, SIDE - 1))[0], lanes.position
        )
        column = tile.blocks[start // SIDE * across + number % across :: across]
        upper, *lower = (_halves_from(cx, each, lane) for each in column[:2])
        is_upper = build.compare("<", row, lanes.constant(SIDE), cx.at)
        yield as_words(cx, build.choose(is_upper, upper, lower[0], cx.at) if lower else upper)


def _factors(lanes: Layout, tile: Tile, is_left: bool) -> Sequence[Expression]:
    if spare := [each.expression for each in tile.factors]:
        return spare[: len(tile.blocks)] if is_left else spare[len(tile.blocks) :]
    return list((_left_factors if is_left else _right_factors)(lanes, tile))


def _on_the_unit(lanes: Layout, a: Tile, b: Tile, sums: list[Live]) -> None:
    cx, depth, width = lanes.cx, a.shape[1] // SIDE, b.shape[1] // SIDE
    left, right = _factors(lanes, a, True), _factors(lanes, b, False)
    name = "sub_group_tile_mad" + "_bf16" * (a.element is BFLOAT)
    for k, number in product(range(depth), range(len(sums))):
        i, j = divmod(number, width)
        before = _padded(cx, sums[number].expression, _SUMS)
        after = cx.copy(cx.library(name, left[i * depth + k], right[k * width + j], before))
        sums[number] = Live(cx.copy(build.swizzle(after, tuple(range(lanes.count)), cx.at)))


def _by_arithmetic(lanes: Layout, a: Tile, b: Tile, sums: list[Live]) -> None:
    """For each k, a lane fetches its rows of column k of A, and its column of row k of B."""
    cx, depth, width = lanes.cx, a.shape[1] // SIDE, b.shape[1] // SIDE
    left, right = ([cx.once(numbers.cast(cx, n, sums[0].number)) for n in t.blocks] for t in (a, b))
    for k in range(a.shape[1]):
        (across, lane), (down, row) = layout.holder_of_column(k, a.shape[1]), divmod(k, SIDE)
        holder = lanes.compute("+", lanes.first_lane, lane)
        columns = [Live(from_lane(cx, each, holder)) for each in left[across::depth]]
        rows = [Live(_in_own_column(lanes, each, row)) for each in right[down * width :][:width]]
        for number, (x, y) in enumerate(product(columns, rows)):
            total = operators.binary(cx, "+", sums[number], operators.binary(cx, "*", x, y))
            sums[number] = Live(cx.copy(numbers.cast(cx, total, sums[number].number)))


@compiles(wave_names.tile_matmul)
def matmul(cx: Context, a: Value, b: Value, accumulator: Value = NONE) -> Value:
    left, right = (layout.require(cx, cx.hold(each)) for each in (a, b))
    shape = left.shape[0], right.shape[1]
    is_given = not (isinstance(accumulator, Known) and accumulator.value is None)
    start = [layout.require(cx, accumulator)] if is_given else []
    if left.shape[1] != right.shape[0] or any(each.shape != shape for each in start):
        message = f"cannot multiply {describe(left)} by {describe(right)}"
        message += f" into {describe(accumulator)}" * is_given
        raise cx.error(message, "their shapes must be (m, k), (k, n) and (m, n)")
    result = numbers.promoted(*(each.element for each in (left, right, *start)))
    lanes, is_short = Layout(cx), numbers.is_short_float(result)
    type = (FLOAT if is_short else result).with_lanes(lanes.count)
    zeros = [Live(build.zero(type, cx.at))] * (shape[0] * shape[1] // SIDE**2)
    sums = [Live(numbers.cast(cx, each, type)) for each in (start[0].blocks if start else zeros)]
    suits_unit = left.element is right.element and type.element is FLOAT
    multiply = _on_the_unit if suits_unit and has_unit_for(cx, left.element) else _by_arithmetic
    multiply(lanes, left, right, sums)
    if is_short and is_given:
        sums = [Live(numbers.cast(cx, each, result.with_lanes(lanes.count))) for each in sums]
    return Tile.of(cx.at, shape, sums)
