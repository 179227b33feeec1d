"""A launch's arguments, kept so that each of many launches can have a copy of its own."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from gpukern.core.diagnostics import Error
from gpukern.core.images import Image
from gpukern.runtime.dtypes import describe
from gpukern.runtime.wrappers import Raw, arrays_of, as_numpy

Key = int | str
"""An argument's position, or its keyword."""


@dataclass(frozen=True)
class _Place:
    """Where an array lies in a block of bytes."""

    block: int
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    dtype: np.dtype[Any]

    def within(self, blocks: list[NDArray[np.uint8]]) -> NDArray[Any]:
        return np.ndarray(self.shape, self.dtype, blocks[self.block], self.offset, self.strides)


class Snapshot:
    """Arrays that overlap share a block, so that their copies overlap in the same way."""

    def __init__(
        self, args: object, more: Mapping[str, object] | None = None, packs: bool = False
    ) -> None:
        """`more` adds arguments by name to `args` by position.

        Without `packs`, a copy keeps its strides, on which a kernel's time depends.
        """
        keyed = _keyed(args) | dict(more or {})
        given: dict[Key, Any] = {key: as_numpy(value) for key, value in keyed.items()}
        self._order = list(given)
        self._blocks: list[NDArray[np.uint8]] = []
        self._places: dict[Key, _Place] = {}
        arrays = arrays_of(given)
        for group in _overlapping(arrays):
            self._add_block(group, packs and len(group) == 1)
        self._wrappers = {k: type(given[k]) for k in arrays if isinstance(given[k], Raw | Image)}
        self._others = {key: value for key, value in given.items() if key not in arrays}

    def _add_block(self, arrays: dict[Key, NDArray[Any]], is_packed: bool) -> None:
        number = len(self._blocks)
        bounds = [byte_bounds(each) for each in arrays.values()]
        start, end = min(low for low, _ in bounds), max(high for _, high in bounds)
        size = sum(each.nbytes for each in arrays.values()) if is_packed else end - start
        self._blocks.append(np.zeros(size, np.uint8))
        for key, array in arrays.items():
            offset, strides = (0, None) if is_packed else (array.ctypes.data - start, array.strides)
            self._places[key] = _Place(number, offset, array.shape, strides, array.dtype)
            self._places[key].within(self._blocks)[...] = array

    @property
    def nbytes(self) -> int:
        return sum(block.nbytes for block in self._blocks)

    def of_zeros(self) -> Snapshot:
        """Arrays of the same types and shapes, which take no memory until they are copied."""
        other = copy.copy(self)
        other._blocks = [np.broadcast_to(np.uint8(0), each.shape) for each in self._blocks]
        return other

    def copy(self) -> dict[Key, object]:
        blocks = [block.copy() for block in self._blocks]
        values = dict(self._others)
        for key, place in self._places.items():
            array = place.within(blocks)
            values[key] = self._wrappers[key](array) if key in self._wrappers else array
        return {key: values[key] for key in self._order}


def as_call(arguments: Mapping[Key, object]) -> tuple[list[Any], dict[str, Any]]:
    """The arguments that go by position, and those that go by name."""
    by_position = [value for key, value in arguments.items() if isinstance(key, int)]
    return by_position, {key: value for key, value in arguments.items() if isinstance(key, str)}


def _keyed(args: object) -> dict[Key, Any]:
    if isinstance(args, tuple | list):
        return dict(enumerate(args))
    if isinstance(args, Mapping) and all(isinstance(key, str) for key in args):
        return dict(args)
    hint = 'pass a tuple, as in args=(x,), or a dict by name, as in args={"uav0": x}'
    raise Error(f"args cannot be {describe(args)}", hint=hint)


def _overlapping(arrays: dict[Key, NDArray[Any]]) -> Iterator[dict[Key, NDArray[Any]]]:
    group: dict[Key, NDArray[Any]] = {}
    reached = 0
    for key in sorted(arrays, key=lambda key: byte_bounds(arrays[key])):
        low, high = byte_bounds(arrays[key])
        if group and low >= reached:
            yield group
            group = {}
        group[key], reached = arrays[key], max(reached, high)
    if group:
        yield group
