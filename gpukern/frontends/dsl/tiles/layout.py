"""What a tile is: blocks of 16 by 16, of each of which every lane holds one vector.

That vector is part of a column, as the matrix unit lays out its sums (docs/il.md). The unit takes
its factors in other layouts, and a load cannot know which factor its tile will be. So it reads
those layouts too, as spare values, and the optimiser drops the ones that nothing uses.

A product does not care in which order its columns or its terms come. So neighbouring blocks take
turns at the columns, and at runs of terms, and a lane's elements lie side by side in memory.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gpukern.core.guards import Rule
from gpukern.frontends.dsl import numbers
from gpukern.frontends.dsl.context import Context
from gpukern.frontends.dsl.values import Known, Live, Tile, Value, describe, is_number
from gpukern.frontends.typed import build
from gpukern.frontends.typed.tree import Expression
from gpukern.frontends.typed.types import INT, UINT, Number

SIDE = 16
_WIDEST_ACCESS = 8
"""In halves."""
_WHOLE_WAVE = "works on a tile while some lanes of its wave are off"
_IS_UNIFORM = Rule.of(
    "x0 == x1",
    "has another tile, array or number here than the first lane of its wave",
    "a whole wave holds one tile: choose it by gk.group_id and gk.wave_id, not by the id of "
    "a work-item",
)


Pair = tuple[int, int]


@dataclass(frozen=True)
class Share:
    """The elements of a tile that a lane holds."""

    row: Expression
    column: Expression
    blocks: list[list[Pair]]
    """For each block, row by row: how far its elements lie from the lane's `row` and `column`."""


def turns(length: int) -> int:
    """How many blocks take turns at the columns of a tile that is this wide."""
    return math.gcd(length // SIDE, _WIDEST_ACCESS)


class Layout:
    """Of this chip and wave size. Making one checks that the whole wave is there."""

    def __init__(self, cx: Context) -> None:
        self.cx, chip, size = cx, cx.unit.chip, cx.unit.wave_size
        self.count, self.inputs = SIDE * SIDE // size, chip.tile_inputs
        self._step = size // SIDE if chip.interleaves_tile_rows else 1
        lane = cx.copy(build.convert(cx.library("get_sub_group_local_id"), INT))
        self.position = self.compute("&", lane, SIDE - 1)
        self.first_lane = self.compute("&", lane, -SIDE)
        """Of the 16 lanes that hold the same rows as this one."""
        self._part = self.compute("/", lane, SIDE)
        hint = "launch groups of whole waves, of gk.wave_size() each, and branch only by the wave"
        on = cx.copy(cx.library("sub_group_ballot", self.constant(1)))
        words = (Live(build.swizzle(on, (n,), cx.at)) for n in (0, size // 32 - 1))
        cx.guard(Rule.of(f"x0 == x1 == {UINT.maximum}", _WHOLE_WAVE, hint), *words)

    def sums(self, shape: Pair) -> Share:
        first = self._part if self._step > 1 else self.compute("*", self._part, self.count)
        rows = [range(n, n + SIDE, self._step)[: self.count] for n in range(0, shape[0], SIDE)]
        return self._in_columns(first, rows, shape[1])

    def right_factor(self, shape: Pair) -> Share:
        return self._in_columns(*self._terms(shape[0]), shape[1])

    def left_factor(self, shape: Pair) -> Share:
        first, runs = self._terms(shape[1])
        blocks = [[(row, k) for k in run] for row in range(0, shape[0], SIDE) for run in runs]
        return Share(self.position, first, blocks)

    def _in_columns(self, first: Expression, rows: Sequence[range], width: int) -> Share:
        count = turns(width)
        columns = [SIDE * (n - n % count) + n % count for n in range(width // SIDE)]
        blocks = [[(row, column) for row in run] for run in rows for column in columns]
        return Share(first, self.compute("*", self.position, count), blocks)

    def _terms(self, depth: int) -> tuple[Expression, list[range]]:
        """The lane's first term of a product's sum, and from there its terms in each block."""
        count = min(turns(depth), max(1, _WIDEST_ACCESS // self.inputs))
        start = self.compute("&", self.compute("*", self._part, self.inputs), SIDE - 1)
        starts = (SIDE * (n - n % count) + n % count * self.inputs for n in range(depth // SIDE))
        return self.compute("*", start, count), [range(n, n + self.inputs) for n in starts]

    def compute(self, symbol: str, a: Expression, b: Expression | int) -> Expression:
        """On ints that are not negative, so `/` by a constant is a shift."""
        if isinstance(b, int):
            symbol, b = (">>", b.bit_length() - 1) if symbol == "/" else (symbol, b)
            b = self.constant(b)
        return self.cx.once(build.binary(symbol, a, b, self.cx.at))

    def constant(self, value: int) -> Expression:
        return build.constant(value, INT, self.cx.at)

    def holder_of(self, row: Expression) -> tuple[Expression, Expression]:
        """For a row of a block: the first of its 16 lanes, and its place in their vectors."""
        size = self._step if self._step > 1 else self.count
        part, place = self.compute("/", row, size), self.compute("&", row, size - 1)
        part, place = (place, part) if self._step > 1 else (part, place)
        return self.compute("*", part, SIDE), place


def holder_of_column(column: int, width: int) -> Pair:
    """Which block of a row of blocks has this column, and in which of 16 lanes."""
    count = turns(width)
    group, within = divmod(column, SIDE * count)
    return group * count + within % count, within // count


def uniform(cx: Context, number: Live) -> Live:
    """The number, which must be the same in all lanes. The result is known to be."""
    own = cx.once(number.expression)
    first = cx.copy(build.convert(cx.library("sub_group_broadcast_first", own), own.type))
    words = (build.reinterpret(each, number.number.unsigned, cx.at) for each in (own, first))
    cx.guard(_IS_UNIFORM, *(Live(build.convert(each, _word_for(each))) for each in words))
    return Live(first, number.is_weak, number.is_natural)


def _word_for(bits: Expression) -> Number:
    assert isinstance(bits.type, Number)
    return bits.type if bits.type.bits == 64 else UINT


def require(cx: Context, value: Value) -> Tile:
    if not isinstance(value, Tile):
        hint = "make one with gk.tile_load or gk.tile_zeros"
        raise cx.error(f"expected a tile, but this is {describe(value)}", hint)
    if isinstance(value.origin, Live):
        uniform(cx, value.origin)
    return value


def apply(cx: Context, operation: Callable[..., Value], *operands: Value) -> Value:
    """The operation on the operands. If any is a tile, it is applied to each block of those."""
    shapes = list(dict.fromkeys(each.shape for each in operands if isinstance(each, Tile)))
    if not shapes:
        return operation(*operands)
    if len(shapes) > 1:
        message = f"cannot combine tiles of the shapes {shapes[0]} and {shapes[1]}"
        raise cx.error(message, "give them one shape; for a matrix product, write a @ b")
    Layout(cx)
    given = [_operand(cx, each) for each in operands]
    results = []
    for number in range(shapes[0][0] * shapes[0][1] // SIDE**2):
        blocks = (each.blocks[number] if isinstance(each, Tile) else each for each in given)
        results.append(cx.hold(operation(*blocks)))
    if not all(isinstance(each, Live) and each.type.lanes > 1 for each in results):
        hint = "tiles take what works on each element; store it, and go on with the array"
        raise cx.error("this cannot work on a tile", hint)
    return Tile.of(cx.at, shapes[0], results)


def _operand(cx: Context, value: Value) -> Value:
    if isinstance(value, Tile | Known):
        return require(cx, value) if isinstance(value, Tile) else value
    if not (is_number(value) and numbers.lift(cx, value).type.lanes == 1):
        hint = "load an array with gk.tile_load"
        raise cx.error(f"cannot combine a tile with {describe(value)}", hint)
    return uniform(cx, numbers.exact(cx, value))
