"""The short cuts to memory, each of which checks a whole slice at once.

An access tries the one that suits its guessed stride. If the addresses do not follow it, or leave
the site's window, the slice goes lane by lane instead.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from gpukern.binary import Space
from gpukern.emulator.engines.native import lanewise
from gpukern.emulator.engines.native.state import EXCHANGE_ROW, Frame, Reach, Record, Window
from gpukern.emulator.engines.native.strides import Stride
from gpukern.emulator.engines.native.writer import SCALAR, Arm, Pointer, Wire
from gpukern.emulator.lanes import ir
from gpukern.emulator.lanes.ir import Type

_LONGEST_STRIDE = 1 << 16
_DENSE = 4
"""Up to this many elements from lane to lane, it pays to load all and drop those between."""

Shortcut = tuple[Wire, Arm]
"""When it applies, and what it does."""


@dataclass
class Slice:
    """The lanes that the code being written works on. With a width of `SCALAR`, the wave does."""

    frame: Frame
    task: Record
    wave: Record
    width: int
    first: Wire
    """The number of its first lane."""
    patterns: dict[tuple[str, str, int], tuple[Wire, Wire]] = field(default_factory=dict)

    def pattern(self, offset: Wire, mask: Wire, stride: int) -> tuple[Wire, Wire]:
        """The first lane's offset, and whether the lanes that are on follow it at this stride."""
        code, key = offset.code, (offset.name, mask.name, stride)
        if offset.lanes == SCALAR:
            return offset, code.constant(Type.BOOL, stride == 0)
        if key not in self.patterns:
            start = offset.lane(0)
            steps = code.vector(Type.U32, [stride * lane for lane in range(self.width)])
            self.patterns[key] = start, ~((offset != steps + start) & mask).anywhere()
        return self.patterns[key]


def access(
    slice: Slice, site: int, statement: ir.MemoryStatement, args: list[Wire], stride: Stride
) -> list[Wire]:
    """Gives the statement's results."""
    writer = _Access(slice, site, statement, args)
    code, is_coherent = writer.code, statement.access.coherent
    if is_coherent:
        code.emit("fence acq_rel")
    shortcut = writer.shortcut(stride)
    results = code.either(*shortcut, writer.lanewise) if shortcut else writer.lanewise()
    if is_coherent:
        code.emit("fence acq_rel")
    return [wire.to(value.type) for wire, value in zip(results, statement.results, strict=True)]


class _Access:
    def __init__(
        self, slice: Slice, site: int, statement: ir.MemoryStatement, args: list[Wire]
    ) -> None:
        self.slice, self.site, self.statement = slice, site, statement
        self.mask, self.base, self.offset, *data = args
        self.code = self.base.code
        self.width = slice.width
        self.element, self.count = statement.access.element, statement.access.count
        self.space = statement.access.space
        self.data = [each.to(self.element).spread(self.width) for each in data]
        self.window = Record(Window, slice.task.pointer + slice.frame.window(site))

    def lanewise(self) -> list[Wire]:
        slice, code, width = self.slice, self.code, self.width
        exchange = slice.task.pointer + slice.frame.exchange
        exchange.store((self.base + self.offset).spread(width))
        rows = [exchange + EXCHANGE_ROW * (1 + part) for part in range(self.count + 1)]
        for row, wire in zip(rows, self.data, strict=False):
            row.store(wire)
        site = code.constant(Type.U32, self.site)
        if self.statement.access.scalar:
            site, bits = self.mask.select(site, 0), code.constant(Type.U64, 1)
            for row in rows[: self.count]:  # What it gets if it misses, with no lane on.
                row.store(code.constant(self.element, 0))
        else:
            bits = self._bits()
        reach = site.like(list(slice.frame.reaches).index(Reach.of(self.statement)))
        name = lanewise.function_for(code.module, slice.frame, lanewise.Kind.of(self.statement))
        code.call(name, slice.task.pointer, slice.wave.pointer, site, reach, slice.first, bits)
        return [row.load(self.element, width) for row in rows[: len(self.statement.results)]]

    def shortcut(self, stride: Stride) -> Shortcut | None:
        size = self.element.size
        if self.offset.lanes == SCALAR:
            stride = 0
        is_regular = stride is not None and 0 <= stride < _LONGEST_STRIDE and stride % size == 0
        if not is_regular or self.space is Space.PRIVATE:
            stride = None
        if isinstance(self.statement, ir.Load):
            return self._gather() if stride is None else self._regular_load(stride)
        if isinstance(self.statement, ir.Store):
            return self._scatter() if stride is None else self._regular_store(stride)
        return None

    def _bits(self) -> Wire:
        return self.mask.spread(self.width).bits()

    def _all_on(self) -> Wire:
        return self._bits() == (1 << self.width) - 1

    # Lanes at a fixed stride.

    def _run(self, stride: int, overshoot: int = 0) -> tuple[Wire, Pointer]:
        """Whether all of the run is inside the window, and where it starts."""
        start, follows = self.slice.pattern(self.offset, self.mask, stride)
        place = start + self.base - self.window["start"].get()
        last = place.to(Type.U64) + (stride * max(0, self.width - 1) + overshoot)
        fits = (last < self.window["room"].get().to(Type.U64)) & self._is_aligned(place)
        return follows & fits, self.window.follow("host") + place

    def _is_aligned(self, place: Wire) -> Wire:
        return place & self.element.size - 1 == 0

    def _regular_load(self, stride: int) -> Shortcut:
        element, width, parts = self.element, self.width, range(self.count)
        apart = stride // element.size
        is_dense = self.count <= apart <= max(_DENSE, self.count)
        applies, start = self._run(stride, is_dense * (apart - self.count) * element.size)

        def load() -> list[Wire]:
            if stride == 0:
                return [(start + n * element.size).load(element).spread(width) for n in parts]
            if is_dense:
                return _columns(start.load(element, apart * width), apart)[: self.count]
            return self._load_each([start + lane * stride for lane in range(width)])

        return applies, load

    def _regular_store(self, stride: int) -> Shortcut:
        applies, start = self._run(stride)

        def store() -> None:
            if stride == self.count * self.element.size:
                start.store(_interleaved(self.data))
            else:
                self._store_each([start + lane * stride for lane in range(self.width)])

        def blend() -> None:
            """No other thread sees LDS, so the lanes that are off can write back what is there."""
            start.store(self.mask.select(self.data[0], start.load(self.element, self.width)))

        if self.space is Space.LOCAL and stride == self.element.size and self.count == 1:
            return applies, blend
        return applies & self._all_on(), store

    # Lanes anywhere in the window.

    def _scattered(self) -> tuple[Wire, Wire]:
        """Whether every lane is inside, and their places. Those that are off take the first."""
        place = self.offset + (self.base - self.window["start"].get())
        place = self.mask.select(place, 0).spread(self.width)
        misses = (place >= self.window["room"].get()) | ~self._is_aligned(place)
        return ~misses.anywhere(), place

    def _pointers(self, place: Wire) -> list[Pointer]:
        host, slice = self.window.follow("host"), self.slice
        if self.space is Space.PRIVATE:
            host += slice.wave["scratch"].get()
            lanes = self.code.vector(Type.U32, range(self.width)) + slice.first
            place += lanes * slice.task["scratch_bytes"].get()
        return [host + place.lane(lane) for lane in range(self.width)]

    def _gather(self) -> Shortcut:
        applies, place = self._scattered()
        return applies, lambda: self._load_each(self._pointers(place))

    def _scatter(self) -> Shortcut:
        applies, place = self._scattered()
        return applies & self._all_on(), lambda: self._store_each(self._pointers(place))

    def _load_each(self, pointers: Sequence[Pointer]) -> list[Wire]:
        rows = [pointer.load(self.element, self.count) for pointer in pointers]
        return _columns(_joined(rows), self.count)

    def _store_each(self, pointers: Sequence[Pointer]) -> None:
        rows, count = _interleaved(self.data), self.count
        for lane, pointer in enumerate(pointers):
            pointer.store(rows.shuffle(range(lane * count, (lane + 1) * count)))


def _joined(vectors: list[Wire]) -> Wire:
    """End to end. They are all as long, and a power of two in number."""
    while len(vectors) > 1:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [left.shuffle(range(2 * left.lanes), right) for left, right in pairs]
    return vectors[0]


def _columns(rows: Wire, count: int) -> list[Wire]:
    return [rows.shuffle(range(part, rows.lanes, count)) for part in range(count)]


def _interleaved(columns: list[Wire]) -> Wire:
    count, width = len(columns), columns[0].lanes
    padding = columns[:1] * ((1 << (count - 1).bit_length()) - count)
    order = [part * width + lane for lane in range(width) for part in range(count)]
    return _joined(columns + padding).shuffle(order)
