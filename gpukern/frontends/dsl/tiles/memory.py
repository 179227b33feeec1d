"""Makes, loads and stores tiles."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

from gpukern.core.guards import Rule
from gpukern.frontends.dsl import arrays, flow, numbers, vectors, wave_names
from gpukern.frontends.dsl.context import Context
from gpukern.frontends.dsl.registry import compiles
from gpukern.frontends.dsl.tiles import layout
from gpukern.frontends.dsl.tiles.layout import SIDE, Layout, Pair, Share
from gpukern.frontends.dsl.tiles.products import WORDS, has_unit_for, joined
from gpukern.frontends.dsl.values import (
    NONE,
    Known,
    Live,
    Tile,
    Value,
    View,
    describe,
    known_integer,
)
from gpukern.frontends.typed import build, tree
from gpukern.frontends.typed.tree import Expression
from gpukern.frontends.typed.types import INT, UINT, AddressSpace, Number, Pointer, as_number

_MOST_ELEMENTS = 128 * 128
_ORIGIN = Known((0, 0))
_IS_OFFSET = Rule.of(
    f"0 <= x0 < {INT.maximum - _MOST_ELEMENTS}",
    "places a tile at the offset {0}",
    "an offset counts from the array's start, and has 32 bits",
    "x0",
)


def _shape(cx: Context, given: Value) -> Pair:
    lengths = [known_integer(each) or 0 for each in arrays.indices(given)]
    if len(lengths) != 2 or any(each < 1 or each % SIDE for each in lengths):
        hint = "write one such as (32, 16); the array itself can have any size"
        raise cx.error(f"a tile's shape must be two constant multiples of {SIDE}", hint)
    if lengths[0] * lengths[1] > _MOST_ELEMENTS:
        message = f"a tile of {lengths[0]} by {lengths[1]} is too large for a wave's registers"
        raise cx.error(message, "64 by 64 fills about half of them")
    return lengths[0], lengths[1]


def _element(cx: Context, type: object) -> Number:
    if not isinstance(type, Number) or type.lanes > 1:
        raise cx.error("a tile holds single real numbers", "use a type such as gk.f16 or gk.f32")
    return type


def _blank(cx: Context, shape: Pair, element: Number) -> Tile:
    count, lanes = shape[0] * shape[1] // SIDE**2, SIDE**2 // cx.unit.wave_size
    block, words = (Live(build.zero(each, cx.at)) for each in (element.with_lanes(lanes), WORDS))
    return Tile.of(cx.at, shape, [block] * count, [words] * 2 * count * has_unit_for(cx, element))


@compiles(wave_names.tile_zeros)
def _zeros(cx: Context, shape: Value, dtype: Value) -> Value:
    return _blank(cx, _shape(cx, shape), _element(cx, numbers.type_of(cx, dtype)))


class _Window:
    """The part of an array that starts at a tile's offset."""

    def __init__(self, cx: Context, array: View, offset: Value) -> None:
        if len(array.shape) != 2:
            hint = "index its other axes first, as in x[batch]"
            raise cx.error(f"a tile needs a 2-D array, but this is {describe(array)}", hint)
        if array.pointer.space is AddressSpace.PRIVATE:
            raise cx.error("a wave cannot share a private array", "use gk.local_array")
        if array.pointer.target.size != array.element.size:
            raise cx.error("a tile cannot take a field that is not aligned", "use align=True")
        if len(starts := arrays.indices(offset)) != 2:
            raise cx.error("a tile's offset is a row and a column", "write (row, column)")
        self.cx, self.layout, self.element = cx, Layout(cx), _element(cx, array.element)
        compute, first = self.layout.compute, [self._start(each) for each in starts]
        lengths = [self._shared(each) for each in array.shape]
        self.rows, self.columns = (compute("-", *pair) for pair in zip(lengths, first, strict=True))
        """How many the array has from the offset on."""
        self.strides = [self._shared(each) for each in array.strides]
        typed = replace(array.pointer, target=self.element)
        self.pointer = cx.once(build.convert(array.address.expression, typed))
        self.start = self.index(*first)
        self._shared(Live(build.convert(self.pointer, as_number(typed))))

    def _start(self, given: Value) -> Expression:
        number = self.cx.held(numbers.exact(self.cx, numbers.integer(self.cx, given, "an offset")))
        self.cx.guard(_IS_OFFSET, number)
        return self._shared(number)

    def _shared(self, number: Value) -> Expression:
        word = numbers.cast(self.cx, number, INT)
        is_constant = isinstance(word, tree.Constant)
        return word if is_constant else layout.uniform(self.cx, Live(word)).expression

    def index(self, row: Expression, column: Expression) -> Expression:
        compute = self.layout.compute
        return compute(
            "+", compute("*", row, self.strides[0]), compute("*", column, self.strides[1])
        )

    def holds(self, row: Expression, column: Expression, further: Pair = (0, 0)) -> Expression:
        at, compute = self.cx.at, self.layout.compute
        has_row = build.compare("<", row, compute("-", self.rows, further[0]), at)
        has_column = build.compare("<", column, compute("-", self.columns, further[1]), at)
        return build.truth(build.binary("&", has_row, has_column, at))

    def holds_all(self, shape: Pair) -> Expression:
        return self.holds(self.layout.constant(shape[0] - 1), self.layout.constant(shape[1] - 1))

    def has(self, share: Share, distance: Pair) -> Expression:
        """Whether the array has that element of this lane's."""
        return self.holds(share.row, share.column, distance)

    def address(
        self, share: Share, distance: Pair, is_there: Expression | None = None
    ) -> Expression:
        """Of that element, or else of the tile's first. The wave's terms are added up first."""
        at, compute = self.cx.at, self.layout.compute
        shared = compute("+", self.start, self.index(*map(self.layout.constant, distance)))
        own = self.index(share.row, share.column)
        if is_there is None:
            return build.offset(build.offset(self.pointer, shared, at), own, at)
        index = build.choose(is_there, compute("+", own, shared), self.start, at)
        return build.offset(self.pointer, index, at)

    def runs(self, share: Share) -> Iterator[list[Pair]]:
        """The lane's elements, in runs that one access can reach.

        Only the chips with a matrix unit allow an access that is not aligned.
        """
        axis = int(build.integer_value(self.strides[1]) == 1)
        is_dense = build.integer_value(self.strides[axis]) == 1 and self.layout.inputs
        left = dict.fromkeys(sorted(each for block in share.blocks for each in block))
        while left:
            row, column = next(iter(left))
            run = [
                (row + n * (1 - axis), column + n * axis) for n in range(16 // self.element.size)
            ]
            while len(run) > 1 and not (is_dense and all(each in left for each in run)):
                del run[len(run) // 2 :]
            run = run if len(run) * self.element.size >= UINT.size else run[:1]
            for each in run:
                del left[each]
            yield run

    def words(self, share: Share, run: list[Pair]) -> Expression:
        """The memory of a run. Words, unlike halves, move in one access."""
        address = self.address(share, run[0])
        assert isinstance(address.type, Pointer)
        type = (
            UINT.with_lanes(len(run) * self.element.size // UINT.size) if run[1:] else self.element
        )
        pointer = build.convert(address, replace(address.type, target=type))
        return tree.Dereference(type, self.cx.at, pointer, min(type.size, UINT.size))


def _read_whole(window: _Window, share: Share) -> Iterator[tuple[Pair, Expression]]:
    cx = window.cx
    for run in window.runs(share):
        found = cx.copy(window.words(share, run))
        if len(run) == 1:
            yield run[0], found
            continue
        vector = cx.copy(build.reinterpret(found, window.element.with_lanes(len(run)), cx.at))
        yield from ((each, build.swizzle(vector, (n,), cx.at)) for n, each in enumerate(run))


def _read_part(window: _Window, share: Share) -> Iterator[tuple[Pair, Expression]]:
    """In place of an element that the array lacks, the tile's first is read and dropped."""
    cx, zero = window.cx, build.zero(window.element, window.cx.at)
    for each in chain(*share.blocks):
        is_there = cx.once(window.has(share, each))
        address = window.address(share, each, is_there)
        found = cx.copy(build.dereference(address, cx.at))
        yield each, cx.copy(build.choose(is_there, found, zero, cx.at))


def _loaded(window: _Window, shape: Pair, is_whole: bool) -> Tile:
    cx, lanes = window.cx, window.layout

    def read(share: Share) -> list[list[Expression]]:
        found = dict((_read_whole if is_whole else _read_part)(window, share))
        return [[found[each] for each in block] for block in share.blocks]

    type = window.element.with_lanes(lanes.count)
    blocks = [
        Live(cx.copy(build.concatenate(each, type, cx.at))) for each in read(lanes.sums(shape))
    ]
    if not has_unit_for(cx, window.element):
        return Tile.of(cx.at, shape, blocks)
    factors = read(lanes.left_factor(shape)) + read(lanes.right_factor(shape))
    return Tile.of(cx.at, shape, blocks, [Live(joined(cx, each)) for each in factors])


@compiles(wave_names.tile_load)
def _load(cx: Context, array: Value, shape: Value, offset: Value = _ORIGIN) -> Value:
    size, window = _shape(cx, shape), _Window(cx, arrays.view(cx, array), offset)
    constant = window.layout.constant

    def at_an_edge() -> Value:
        zeros = partial(_blank, cx, size, window.element)
        overlaps = window.holds(constant(0), constant(0))
        return flow.choose(cx, overlaps, partial(_loaded, window, size, False), zeros)

    return flow.choose(cx, window.holds_all(size), partial(_loaded, window, size, True), at_an_edge)


@compiles(wave_names.tile_store)
def _store(cx: Context, array: Value, tile: Value, offset: Value = _ORIGIN) -> Value:
    target, source = arrays.view(cx, array), layout.require(cx, tile)
    arrays.check_writable(cx, target)
    cx.unit.history.write(target.address.arrays)
    window = _Window(cx, target, offset)
    share, elements = window.layout.sums(source.shape), {}
    for places, block in zip(share.blocks, source.blocks, strict=True):
        for place, element in zip(places, vectors.lanes(cx, block), strict=True):
            elements[place] = cx.once(numbers.cast(cx, element, window.element))
    with cx.nested() as whole:
        for run in window.runs(share):
            memory, value = window.words(share, run), elements[run[0]]
            if run[1:]:
                type = window.element.with_lanes(len(run))
                vector = build.concatenate([elements[each] for each in run], type, cx.at)
                value = build.reinterpret(vector, as_number(memory.type), cx.at)
            cx.run(build.assign(memory, value, cx.at))
    with cx.nested() as part:
        for place, value in elements.items():
            write = build.assign(
                build.dereference(window.address(share, place), cx.at), value, cx.at
            )
            cx.code.append(tree.If(cx.at, window.has(share, place), tree.Evaluate(cx.at, write)))
    cx.code.append(tree.If(cx.at, window.holds_all(source.shape), whole, part))
    return NONE
