"""Gathers and scatters within one region, with short cuts for the usual patterns of addresses."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gpukern.chips import round_up
from gpukern.emulator.engines.numpy.cohort import spread
from gpukern.emulator.engines.numpy.values import DTYPES, Lanes, is_uniform
from gpukern.emulator.lanes.ir import Access
from gpukern.emulator.memory import Region

Index = Lanes
"""Which element each lane wants: a value, or a `Run`."""


class Run:
    """Lanes that go through memory one after another, with no gap."""

    __slots__ = ("first", "shape", "size")

    def __init__(self, first: int, lanes: Lanes) -> None:
        self.first = first
        self.shape = lanes.shape
        self.size = lanes.size


class Window:
    """A region as one instruction sees it: rows of elements.

    Global memory has one row, LDS one for each group, and private memory one for each work-item.
    """

    def __init__(self, region: Region, access: Access, rows: Lanes) -> None:
        """`rows` holds the bytes of the whole address space, unless the region has its own."""
        dtype = DTYPES[access.element]
        size = dtype.itemsize
        self.region = region
        self.count = access.count
        if region.data is not None:
            self.start, self.origin = region.address, 0
            rows = region.data[np.newaxis, : region.size // size * size]
        else:
            self.start = round_up(region.address, size)
            self.origin = self.start // size
        self.rows = rows.view(dtype) if rows.size else np.empty((len(rows), 0), dtype)
        self.flat = self.rows.reshape(-1)
        self.last = (region.end - self.start) // size - access.count
        """The highest index at which the access fits."""
        self._size = size
        self._start = np.uint32(self.start)
        self._shift = np.uint32(size.bit_length() - 1)

    def index(self, base: Lanes, offset: Lanes) -> Lanes:
        """Each lane's element. A misaligned address gives one far beyond `last`."""
        return self._rotated(offset + (base - self._start))

    def _rotated(self, place: Lanes) -> Lanes:
        return place >> self._shift | place << 32 - self._shift if self._shift else place

    def checked_index(self, mask: Lanes, base: Lanes, offset: Lanes) -> Index | None:
        """None if a lane that is on misses. Lanes that are off get element 0."""
        place = offset + (base - self._start)
        if mask is not np.True_:
            place = place * mask
        if type(place) is not np.ndarray:
            element, rest = divmod(int(place), self._size)
            return element if element <= self.last and not rest else None
        if mask is np.True_ and (run := self._as_run(place)):
            return run
        index = self._rotated(place)
        return index if index.item(index.argmax()) <= self.last else None

    def _as_run(self, place: Lanes) -> Run | None:
        step = self._size * self.count
        first, rest = divmod(place.item(0), self._size)
        if rest or place.item(-1) - place.item(0) != step * (place.size - 1):
            return None
        flat = place.reshape(-1)
        if np.count_nonzero(flat[1:] - flat[:-1] != step):
            return None
        return Run(first, place) if first + (place.size - 1) * self.count <= self.last else None

    def flat_index(self, index: Index, row: Lanes | None) -> Lanes:
        if isinstance(index, Run):
            stop = index.first + index.size * self.count
            index = np.arange(index.first, stop, self.count).reshape(index.shape)
        if row is None:
            return index + self.origin if self.origin else index
        return row * self.rows.shape[1] + self.origin + index

    def _is_columns(self, index: Index, row: Lanes | None) -> bool:
        """Whether the lanes want the same elements of every row, or there is only one row."""
        return row is None and (len(self.rows) == 1 or type(index) is int or index.shape[0] == 1)

    def _run(self, run: Run) -> Lanes:
        start = self.origin + run.first
        elements = self.rows[:, start : start + run.size * self.count]
        return elements.reshape(-1, *run.shape[1:], self.count)

    def read(self, index: Index, row: Lanes | None) -> Sequence[Lanes]:
        """With `row` None, the first axis of the lanes goes through all the rows."""
        parts = range(self.count)
        if type(index) is int and len(self.rows) == 1:
            return [self.flat[self.origin + index + part] for part in parts]
        if self._is_columns(index, row):
            if isinstance(index, Run):
                elements = self._run(index)
                return [elements[..., part].copy() for part in parts]
            if len(self.rows) > 1:
                columns = np.full((1, 1), index) if type(index) is int else index[0]
                return [self.rows.take(columns + (self.origin + part), axis=1) for part in parts]
        index = self.flat_index(index, self.every_row(row))
        if not self.flat.flags.aligned:  # `take` would copy the whole array.
            return [self.flat[part:][index] for part in parts]
        return [self.flat[part:].take(index, mode="wrap") for part in parts]

    def every_row(self, row: Lanes | None) -> Lanes | None:
        if row is None and len(self.rows) > 1:
            return np.arange(len(self.rows)).reshape(-1, 1, 1)
        return row

    def write(self, index: Index, row: Lanes | None, mask: Lanes, data: Sequence[Lanes]) -> None:
        if isinstance(index, Run) and self._is_columns(index, row):
            elements = self._run(index)
            if all(_fits(value, elements.shape) for value in data):
                for part, value in enumerate(data):
                    elements[..., part] = value
                return
        index = np.asarray(self.flat_index(index, self.every_row(row)), np.intp)
        shape = np.broadcast(index, mask, *data).shape or (1,)
        chosen = slice(None) if is_uniform(mask) else spread(mask, shape)
        index = spread(index, shape)[chosen]
        for part, value in enumerate(data):
            self.flat[part:][index] = value if is_uniform(value) else spread(value, shape)[chosen]


def _fits(value: Lanes, shape: tuple[int, ...]) -> bool:
    return all(own <= room for own, room in zip(value.shape, shape, strict=False))
