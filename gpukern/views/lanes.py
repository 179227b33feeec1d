"""Numbers across a wave's lanes, or across LDS, as aligned text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpukern.runtime.debugging.scene import Masked
from gpukern.views.markup import Html, joined, note, tag

FORMATS = ("int", "float", "hex")
UNSET = "·"


class Line(NamedTuple):
    name: str
    cells: Sequence[str]
    """A cell for each column, or one for them all."""
    kind: str = ""
    """A class, for a line that stands out."""


class Column(NamedTuple):
    is_on: bool = True
    """A lane that is off is dimmed."""
    mark: str = ""
    """A class, for a lane that stands out."""


def as_text(numbers: NDArray[Any], format: str = "") -> list[str]:
    """The numbers as text. With a format, their bits are shown in it, whatever their type."""
    data, unset = np.ma.getdata(numbers).ravel(), np.ma.getmaskarray(numbers).ravel()
    size = data.itemsize
    if format == "hex":
        texts = [f"{bits:0{2 * size}x}" for bits in data.view(f"u{size}").tolist()]
    else:
        shown = data.view(f"{format[0]}{size}") if format and size >= 4 else data
        with np.errstate(all="ignore"):
            texts = [f"{n:.6g}" if isinstance(n, float) else str(int(n)) for n in shown.tolist()]
    return [UNSET if is_unset else text for text, is_unset in zip(texts, unset, strict=True)]


def parts(name: str, values: NDArray[Any], skip: bool) -> Iterator[tuple[str, NDArray[Any]]]:
    """Each element, field and vector lane on its own. With `skip`, the first axis stays."""
    if values.ndim > skip:
        for n in range(values.shape[skip]):
            element = values[:, n, ...] if skip else values[n, ...]
            yield from parts(f"{name}[{n}]", element, skip)
    elif values.dtype.names:
        for each in values.dtype.names:
            yield from parts(f"{name}.{each}", field(values, each), skip)
    else:
        yield name, values


def field(structs: NDArray[Any], name: str) -> Masked:
    """Plain indexing would warn of the fill value, if the field is an array."""
    masks: NDArray[Any] = np.ma.getmaskarray(structs)
    return np.ma.MaskedArray(np.ma.getdata(structs)[name], masks[name])


def grid(heading: Line, lines: Sequence[Line], columns: Sequence[Column] = ()) -> Html:
    """With `columns`, each is a lane, and a line of one cell holds for all of them."""
    across = [line for line in (heading, *lines) if len(line.cells) > 1 or len(columns) < 2]
    width = max((len(cell) for line in across for cell in line.cells), default=0)
    margin = max(len(line.name) for line in (heading, *lines))
    rows = (_row(line, margin, width, columns) for line in (heading, *lines))
    whole = tag("span", *rows, style=f"--column:{width + 2}ch" if columns else None)
    return tag("pre.gk-code.gk-lanes", whole, tabindex=0)


def _row(line: Line, margin: int, width: int, columns: Sequence[Column]) -> Html:
    name, cells = tag("u", line.name.ljust(margin)), [f" {cell:>{width}} " for cell in line.cells]
    if len(cells) == 1 < len(columns):
        words = tag("s", " in all lanes") if line.kind != "c" else ""
        return tag(f"span.{line.kind}", tag("span.gk-for-all", name, cells[0], words), "\n")
    stretches = []
    pairs = zip(cells, columns or [Column()] * len(cells), strict=False)
    for (is_on, mark), run in groupby(pairs, lambda pair: pair[1]):
        text: str = "".join(cell for cell, _ in run)
        text = text if is_on else tag("s", text)
        stretches.append(tag(f"mark.{mark}", text) if mark else text)
    return tag(f"span.{line.kind}", name, joined(stretches), "\n")


def left_out(count: int, what: str) -> Html:
    return note(f"{count:,} more {what} can be read from Python.") if count > 0 else Html()
