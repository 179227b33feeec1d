"""The debugger's LDS tab: a grid for each array, in its declared type."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from gpukern.core.chips import divide_up
from gpukern.core.signature import DataType
from gpukern.runtime.debugging.scene import LocalArray, Masked
from gpukern.views import lanes
from gpukern.views.lanes import Line
from gpukern.views.markup import Html, joined, tag

_NUMBERS_IN_A_ROW = 16
_LONGEST_ROW = 64
"""A longer row of a matrix is folded, like an array of one dimension."""


class _Plain(NamedTuple):
    """An array of numbers or vectors. An array of structs is one of these for each field."""

    pattern: str
    """An element's name, with `{}` for each index."""
    type: DataType | None
    shape: tuple[int, ...]
    values: Masked


def grids(arrays: Sequence[LocalArray], format: str, room: int) -> Html:
    """`format` is for the arrays of no known type. All share `room` rows."""
    wholes = (_Plain(each.name + "[{}]" * len(each.shape), *each[1:]) for each in arrays)
    plains = [plain for each in wholes for plain in _by_field(each)]
    share = max(2, room // max(1, min(len(plains), room)))
    shown = [_grid(each, format, share) for each in plains[:room]]
    return joined([*shown, lanes.left_out(len(plains) - room, "arrays")])


def _by_field(array: _Plain) -> Iterator[_Plain]:
    if not (array.type and array.type.fields):
        yield array
        return
    for field in array.type.fields:
        pattern = f"{array.pattern}.{field.name}" + "[{}]" * len(field.shape)
        shape = (*array.shape, *field.shape)
        values = lanes.field(array.values, field.name)
        yield from _by_field(_Plain(pattern, field.type, shape, values))


def _grid(array: _Plain, format: str, room: int) -> Html:
    *outer, length = array.shape or (1,)
    width = array.type.lanes if array.type else 1
    is_matrix = bool(outer) and length <= _LONGEST_ROW
    columns = length if is_matrix else min(length, max(1, _NUMBERS_IN_A_ROW // width))
    values = array.values.reshape(*outer, length, -1)[..., :width]
    starts = ((*row, n) for row in np.ndindex(*outer) for n in range(0, length, columns))
    lines = []
    for *row, first in islice(starts, room):
        texts = lanes.as_text(
            values[(*row, slice(first, first + columns))], format * (not array.type)
        )
        cells = [_vector(texts[n : n + width]) for n in range(0, len(texts), width)]
        lines.append(Line(array.pattern.format(*row, first), cells))
    name = array.pattern.format(*array.shape)
    title = tag("code", f"{array.type} {name}") if array.type else f"{name}, as words of 4 bytes"
    grid = lanes.grid(Line("", [f"+{n}" for n in range(columns)], "c"), lines)
    rows = math.prod(outer) * divide_up(length, columns)
    return tag(
        "div.gk-array", tag("div.gk-title", title), grid, lanes.left_out(rows - room, "rows")
    )


def _vector(numbers: list[str]) -> str:
    is_bare = len(numbers) == 1 or set(numbers) == {lanes.UNSET}
    return numbers[0] if is_bare else f"({', '.join(numbers)})"
