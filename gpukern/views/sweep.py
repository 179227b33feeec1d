"""A sweep's rows, as a table with a plot and as plain text."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from gpukern.core.words import counted, duration
from gpukern.families import find_chip
from gpukern.isa.disassembly import Stats
from gpukern.timing import Profile
from gpukern.views.markup import Html, asset, joined, tag
from gpukern.views.sweep_plot import Point, plot

_TEXT_ROWS, _SAVED_ROWS, _LIVE_ROWS = 40, 120, 5000
_LABEL_LENGTH = 40
_WITH_DEFAULTS = ("options", "local_size", "num_warps", "num_stages")


class Row(Protocol):
    @property
    def stats(self) -> Stats | None: ...
    @property
    def profile(self) -> Profile | None: ...
    @property
    def error(self) -> str | None: ...
    @property
    def mismatch(self) -> str | None: ...

    def __getitem__(self, name: str, /) -> Any: ...


class _Count(NamedTuple):
    heading: str
    of: Callable[[Stats, Profile], int]


_COUNTS = (
    _Count("occupancy", lambda stats, profile: profile.occupancy),
    _Count("gprs", lambda stats, profile: stats.gprs),
    _Count("lds_bytes", lambda stats, profile: stats.lds_bytes),
    _Count("scratch_bytes", lambda stats, profile: stats.scratch_bytes),
    _Count("instructions", lambda stats, profile: stats.instructions),
    _Count("ack_waits", lambda stats, profile: stats.ack_waits),
)


def _target(row: Row) -> str:
    return find_chip(row["card"]).label if row["card"] else str(row["target"])


def _label(name: str, value: object) -> str:
    """Short, on one line, and with no address that changes from run to run."""
    if name == "local_size" and isinstance(value, tuple):
        return "x".join(map(str, value))
    if value is None or (isinstance(value, str) and not value):
        return "default" if name in _WITH_DEFAULTS else repr(value)
    text = " ".join(str(getattr(value, "__name__", value)).split())
    return (
        text
        if len(text) <= _LABEL_LENGTH * (2 if name == "options" else 1)
        else text[: _LABEL_LENGTH - 1] + "…"
    )


def _heading_cell(name: str) -> Html:
    return tag("th" + ".gk-options" * (name == "options"), name)


def _choice_cell(name: str, text: str) -> Html:
    """In a narrow window, a line breaks between options."""
    if name != "options":
        return tag("td", text)
    return tag(
        "td.gk-options", joined((tag("span", each) for each in re.split(" (?=-)", text)), " ")
    )


def _problem(row: Row) -> str:
    if row.error:
        return row.error.partition("\n")[0]
    return f"mismatch: {row.mismatch}" if row.mismatch else ""


class SweepView:
    def __init__(
        self,
        rows: Sequence[Row],
        axes: list[str],
        best: int | None,
        is_compared: bool,
        is_search: bool,
    ) -> None:
        self._rows, self._axes = rows, axes or ["target"]
        self._best, self._is_compared = best, is_compared
        self._is_search = is_search
        ran = [(row.stats, row.profile) for row in rows if row.stats and row.profile]
        self._counts = [count for count in _COUNTS if any(count.of(*each) for each in ran)]
        self._longest = max((profile.seconds for _, profile in ran), default=0)

    def _labels(self, row: Row) -> list[str]:
        return [
            _target(row) if name == "target" else _label(name, row[name]) for name in self._axes
        ]

    def _choices(self, row: Row) -> str:
        pairs = zip(self._axes, self._labels(row), strict=True)
        return ", ".join(text if name == "target" else f"{name}={text}" for name, text in pairs)

    def _verdict(self) -> str:
        failed = sum(bool(row.error) for row in self._rows)
        wrong = sum(bool(row.mismatch) for row in self._rows)
        parts = [counted(len(self._rows), "variant")]
        if failed:
            parts.append(f"{failed:,} failed")
        if wrong:
            parts.append(f"{wrong:,} with other results")
        elif self._is_compared and len(self._rows) - failed > 1:
            parts.append("the rest agree" if failed else "all agree")
        return ", ".join(parts) + "."

    def _winner(self) -> str:
        row = None if self._best is None else self._rows[self._best]
        if not (row and row.profile):
            return ""
        time = duration(row.profile.seconds)
        text, first = (
            f"Best by estimate: row {self._best} ({self._choices(row)}), {time}",
            self._rows[0],
        )
        if not (self._is_search and first.profile and row.profile.seconds):
            return f"{text}."
        if row is first:
            return f"{text}: no variant beats the kernel as it is."
        gain = first.profile.seconds / row.profile.seconds
        if gain < 1.01:
            return f"{text}: within 1% of the kernel as it is, in row 0."
        return f"{text}: {gain:.3g} times as fast as the kernel as it is, in row 0."

    def _shown(self, limit: int) -> tuple[list[int], str]:
        """The first few that went wrong and then the fastest, in their own order."""
        if len(self._rows) <= limit:
            return list(range(len(self._rows))), ""
        wrong = [n for n, row in enumerate(self._rows) if _problem(row)]
        times = {
            n: row.profile.seconds
            for n, row in enumerate(self._rows)
            if row.profile and not _problem(row)
        }
        kept = wrong[: max(limit // 4, limit - len(times))]
        kept += sorted(times, key=times.__getitem__)[: limit - len(kept)]
        return sorted(
            kept
        ), f"Not shown: {counted(len(self._rows) - limit, 'slower or failed row')}."

    def _headings(self) -> list[str]:
        """The names of the same columns in `to_pandas`."""
        figures = ["seconds", "bound", *(each.heading for each in self._counts)]
        choices = {*self._rows[0]["defines"], *self._rows[0]["constants"]}
        return ["#", *self._axes, *(name + "_" * (name in choices) for name in figures)]

    def _figures(self, stats: Stats, profile: Profile) -> list[str]:
        return [
            profile.bound,
            *(f"{each.of(stats, profile):,}" for each in self._counts),
        ]

    def text(self) -> str:
        numbers, omitted = self._shown(_TEXT_ROWS)
        table, notes = [self._headings()], [""]
        for number in numbers:
            row = self._rows[number]
            table.append([str(number), *self._labels(row)])
            if row.stats and row.profile:
                table[-1] += [duration(row.profile.seconds), *self._figures(row.stats, row.profile)]
            notes.append("best" if number == self._best else _problem(row))
        widths = [
            max(len(each[n]) for each in table if n < len(each)) for n in range(len(table[0]))
        ]
        lines = [f"{self._verdict()} {self._winner()}"]
        for cells, note in zip(table, notes, strict=True):
            lines.append("  ".join([*map(str.rjust, cells, widths), note]))
        if self._best is None and self._rows[0].error:
            lines += ["", self._rows[0].error]
        return "\n".join(line.rstrip() for line in [*lines, omitted]).rstrip()

    def page(self) -> Html:
        return joined([tag("style", Html(asset("sweep.css"))), self.render(_SAVED_ROWS)])

    def render(self, limit: int = _LIVE_ROWS) -> Html:
        numbers, omitted = self._shown(limit)
        head = tag("thead", tag("tr", *map(_heading_cell, self._headings())))
        body = tag("tbody", *map(self._table_row, numbers))
        return tag(
            "div.gk-sweep.tex2jax_ignore.mathjax_ignore",
            tag("p", tag("strong", self._verdict()), " ", self._winner()),
            "" if self._is_search else plot(self._axes, self._points(numbers)),
            tag("div.gk-rows", tag("table", head, body), tabindex=0),
            tag("p", omitted) if omitted else "",
        )

    def _table_row(self, number: int) -> Html:
        row = self._rows[number]
        cells = [tag("td", number), *map(_choice_cell, self._axes, self._labels(row))]
        if row.stats and row.profile:
            cells.append(self._time_cell(row.profile))
        rest = len(self._headings()) - len(cells)
        if row.error:
            is_open = (number == 0 and self._best is None) or None
            whole = tag(
                "details", tag("summary", _problem(row)), tag("pre", row.error), open=is_open
            )
            cells.append(tag("td.gk-wrong", whole, colspan=rest))
        elif row.mismatch:
            cells.append(tag("td.gk-wrong", _problem(row), colspan=rest))
        elif row.stats and row.profile:
            cells += [tag("td", each) for each in self._figures(row.stats, row.profile)]
        return tag("tr" + ".gk-best" * (number == self._best), *cells)

    def _time_cell(self, profile: Profile) -> Html:
        seconds = profile.seconds
        share = seconds / self._longest if self._longest else 0
        key = f"{seconds:.6g}"
        return tag("td.gk-time", duration(seconds), style=f"--share:{share:.0%}", data_key=key)

    def _points(self, numbers: list[int]) -> list[Point]:
        points = []
        for number in numbers:
            row = self._rows[number]
            if row.profile and row.profile.seconds:
                title = f"Row {number} ({self._choices(row)}): {duration(row.profile.seconds)}"
                kind = "best" if number == self._best else "wrong" if _problem(row) else ""
                points.append(Point(tuple(self._labels(row)), row.profile.seconds, title, kind))
        return points
