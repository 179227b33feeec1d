"""A sweep's times along its longest axis, with a line for each combination of the others."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gpukern.core.words import duration
from gpukern.views.markup import Html, drawing, joined, label, tag

_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 600, 12, 182
_COLOURS, _DASHES = 9, 4
_CHARACTER_WIDTH = 8
"""At the larger size of a narrow window."""


class Point(NamedTuple):
    labels: tuple[str, ...]
    """A label for each axis."""
    seconds: float
    title: str
    kind: str
    """One of "best", "wrong" and ""."""


class _Scale:
    """Logarithmic if the times lie far apart, and else from zero."""

    def __init__(self, times: list[float]) -> None:
        self.low, self.high = min(times), max(times)
        self.is_logarithmic = self.high > 12 * self.low

    def y(self, seconds: float) -> float:
        share = seconds / (1.05 * self.high)
        if self.is_logarithmic:
            share = math.log(1.3 * seconds / self.low) / math.log(1.5 * self.high / self.low)
        return round(_BOTTOM - share * (_BOTTOM - _TOP), 1)

    def ticks(self) -> list[float]:
        if self.is_logarithmic:
            powers = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
            steps = (1, 2, 5) if self.high < 200 * self.low else (1,)
            ticks = [step * 10.0**power for power in powers for step in steps]
            return [each for each in ticks if self.low / 1.3 <= each <= self.high * 1.15]
        unit = 10.0 ** math.floor(math.log10(self.high / 5))
        step = next(each * unit for each in (1, 2, 5, 10) if self.high / (each * unit) < 6)
        return [step * n for n in range(int(1.05 * self.high / step) + 1)]


def plot(axes: list[str], points: list[Point]) -> Html:
    if len(points) < 2:
        return Html()
    values = [_in_order(each.labels[n] for each in points) for n in range(len(axes))]
    across = max(range(len(axes)), key=lambda n: (_is_scale(values[n]), len(values[n]), n))
    styled = [n for n in range(len(axes)) if n != across and len(values[n]) > 1][:2]
    scale = _Scale([each.seconds for each in points])
    width = (_RIGHT - _LEFT) / len(values[across])
    places = {text: round(_LEFT + width * (n + 0.5), 1) for n, text in enumerate(values[across])}
    lines: dict[tuple[str, ...], list[Point]] = {}
    for point in points:
        lines.setdefault(point.labels[:across] + point.labels[across + 1 :], []).append(point)
    shapes = [*_grid(scale), *_captions(axes[across], places, width)]
    for line in lines.values():
        styles = [
            _style(n, values[axis].index(line[0].labels[axis])) for n, axis in enumerate(styled)
        ]
        spots = [(places[each.labels[across]], scale.y(each.seconds), each) for each in line]
        shapes.append(tag(".".join(["g", *styles]), *_line(spots)))
    keys = (_key(n, axes[axis], values[axis]) for n, axis in enumerate(styled))
    figure = drawing(_RIGHT + 10, _BOTTOM + 38, f"Estimated time by {axes[across]}", *shapes)
    return joined([figure, *keys])


def _size(text: str) -> tuple[float, ...] | None:
    """Sorts a number, or a size such as 16x8, which goes by its product. None for a word."""
    try:
        sides = [float(each) for each in text.rstrip("fu").split("x")]
    except ValueError:
        return None
    return math.prod(sides), *sides


def _is_scale(labels: list[str]) -> bool:
    return sum(_size(each) is not None for each in labels) > 1


def _in_order(labels: Iterable[str]) -> list[str]:
    """Words, such as "default", as they came, and then numbers from the least up."""

    def key(label: str) -> tuple[str, tuple[float, ...]]:
        option, _, value = label.rpartition(" ")  # As in "--unroll 8".
        size = _size(value)
        return (option, size) if size else ("", ())

    return sorted(dict.fromkeys(labels), key=key)


def _style(rank: int, number: int) -> str:
    """The first of the other axes sets the colour, and the second the dashes."""
    return f"d{number % _DASHES}" if rank else f"c{number % _COLOURS}"


def _grid(scale: _Scale) -> Iterator[Html]:
    for tick in scale.ticks():
        y = scale.y(tick)
        yield tag("path.gk-grid", d=f"M{_LEFT} {y:g}H{_RIGHT}")
        yield label(duration(tick) if tick else "0", _LEFT - 6, y + 4, "gk-tick")


def _captions(name: str, places: dict[str, float], width: float) -> Iterator[Html]:
    """Numbers are thinned out to fit, and words cut short."""
    longest = max(map(len, places))
    every = math.ceil(min(longest + 1, 8) * _CHARACTER_WIDTH / width)
    room = int(every * width / _CHARACTER_WIDTH)
    for text, x in list(places.items())[::every]:
        yield label(text if len(text) <= room else text[: room - 1] + "…", x, _BOTTOM + 16)
    yield label(name, (_LEFT + _RIGHT) / 2, _BOTTOM + 33)


def _line(spots: list[tuple[float, float, Point]]) -> Iterator[Html]:
    right = sorted((x, y) for x, y, point in spots if point.kind != "wrong")
    if len(right) > 1:
        yield tag("polyline", points=" ".join(f"{x:g},{y:g}" for x, y in right))
    for x, y, point in spots:
        title = tag("title", point.title)
        if point.kind == "wrong":
            yield tag("path", title, d=f"M{x:g} {y:g}m-4-4l8 8m0-8l-8 8")
        else:
            radius = 6 if point.kind == "best" else 3
            yield tag(f"circle.{point.kind}", title, cx=f"{x:g}", cy=f"{y:g}", r=radius)


def _key(rank: int, name: str, values: list[str]) -> Html:
    entries = []
    for number, text in enumerate(values):
        stroke = tag(f"g.{_style(rank, number)}", tag("polyline", points="0,5 24,5"))
        entries.append(tag("span", tag("svg", stroke, width=24, height=10), " ", text))
    return tag("p.gk-series", f"{name}:", *entries)
