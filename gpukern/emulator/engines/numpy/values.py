"""How the engine holds a value, and the operations on masks and choices.

A value is a NumPy scalar, or an array with the axes (groups, waves of a group, lanes). An axis
along which it does not vary has length 1, so broadcasting does the least work: a loop counter stays
a scalar, and an address made from local ids is computed once for all groups. Values never change in
place, which makes copying a register free.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gpukern.emulator.lanes.ir import Type

Lanes = Any
"""A value, as above. NumPy's own annotations cannot follow the mix of scalars and arrays."""

DTYPES = {type: np.dtype(f"{type.kind}{type.size}") for type in Type}
UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}

_SMALL = 1024


def is_uniform(value: Lanes) -> bool:
    return type(value) is not np.ndarray


def anywhere(condition: Lanes) -> bool:
    return bool(condition if is_uniform(condition) else np.count_nonzero(condition))


def select(condition: Lanes, chosen: Lanes, otherwise: Lanes) -> Lanes:
    if type(condition) is not np.ndarray:
        return chosen if condition else otherwise
    count = np.count_nonzero(condition)
    if count == condition.size:
        return chosen
    if not count:
        return otherwise
    if condition.size <= _SMALL and chosen.size <= _SMALL:
        return np.where(condition, chosen, otherwise)
    # `where` branches on each element, which costs ten times as much as blending the bits.
    dtype = chosen.dtype
    bits = UNSIGNED[dtype.itemsize]
    otherwise = otherwise.view(bits)
    blend = (chosen.view(bits) ^ otherwise) * condition
    blend ^= otherwise
    return blend.view(dtype)


class Wave:
    """The operations that depend on the number of lanes in a wave."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.lane = np.arange(size, dtype=np.uint32).reshape(1, 1, size)
        self._mask = UNSIGNED[size // 8]
        self._none = self._mask.type(0)
        self._all = ~self._none

    def ballot(self, condition: Lanes) -> Lanes:
        if is_uniform(condition) or condition.shape[2] == 1:
            return select(condition, self._all, self._none)
        masks = np.packbits(condition, bitorder="little").view(self._mask)
        raw = masks.tobytes()
        if raw == raw[: masks.itemsize] * masks.size:
            return masks[0]
        return masks.reshape(*condition.shape[:2], 1)

    def lanes(self, masks: Lanes) -> Lanes:
        if is_uniform(masks):
            if masks == self._all or not masks:
                return np.bool_(masks)
            masks = masks.reshape(1, 1, 1)
        raw = masks.tobytes()
        if raw == b"\xff" * len(raw):
            return np.True_
        bits = np.unpackbits(np.frombuffer(raw, np.uint8), bitorder="little")
        return bits.view(np.bool_).reshape(*masks.shape[:2], self.size)

    def read_lane(self, value: Lanes, lane: Lanes) -> Lanes:
        if is_uniform(value) or value.shape[2] == 1:
            return value
        if is_uniform(lane):
            result = value[:, :, lane, np.newaxis]
        else:
            result = np.take_along_axis(value, lane.astype(np.intp), axis=2)
        first = result.flat[0]
        return result.copy() if anywhere(result != first) else first


def read_indexed(registers: dict[int, Lanes], keys: tuple[int, ...], index: Lanes) -> Lanes:
    if is_uniform(index):
        return registers[keys[min(index, len(keys) - 1)]]
    index = np.minimum(index, len(keys) - 1)
    result = registers[keys[0]]
    for each in np.unique(index):
        result = select(index == each, registers[keys[each]], result)
    return result


def write_indexed(
    registers: dict[int, Lanes], keys: tuple[int, ...], index: Lanes, mask: Lanes, value: Lanes
) -> None:
    index = np.minimum(index, len(keys) - 1)
    for each in (index,) if is_uniform(index) else np.unique(index):
        key = keys[each]
        registers[key] = select(select(index == each, mask, np.False_), value, registers[key])
