"""Source, IL and machine code, each as a pane of linked rows."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from html import unescape
from itertools import count, groupby

from gpukern.core.diagnostics import Location, SourceFile
from gpukern.families import family_of
from gpukern.il import printer
from gpukern.il.model import Module
from gpukern.isa.disassembly import Row
from gpukern.views import highlight
from gpukern.views.links import Links
from gpukern.views.markup import Html, escaped, tag
from gpukern.views.view import Build, Detail

Gutter = Callable[[int], Html]
"""What stands before a row of machine code, given the row's number."""

_CHUNK = 20
"""A browser lays out only the chunks of this many rows that are in sight."""
_CONTEXT = 3
_WIDEST_GAP = 16
"""The longest stretch of source lines without code that is still shown."""
_WIDTHS, _SLOT_WIDTH, _MEASURED_ROWS = range(32, 66), 24, 150
_ALIGNMENT = 10
"""About what a row gains in width when its operands are aligned."""
_TAG = re.compile(r"<[^>]*>")
_SPILLS = {
    "spill": "Registers ran out, so this puts a value away",
    "reload": "Registers ran out, so this fetches a value that was put away",
    "spill?": "A fixed place in scratch memory: a spill, or else a private variable",
    "reload?": "A fixed place in scratch memory: a spill's reload, or else a private variable",
}


def pane(title: object, kind: str, rows: Sequence[Html], cut: str = "", width: int = 0) -> Html:
    """`cut` says where to find the rows that were left out.

    Panes share the window by their `width` in characters, which is what most rows need.
    """
    chunks = [tag("span.k", *rows[n : n + _CHUNK]) for n in range(0, len(rows), _CHUNK)]
    chunks += [tag("span.r.c", f"… {cut}", data_cut=True)] if cut else []
    code = tag("pre.gk-code", *chunks, tabindex=0)
    style = f"--width:{width or _usual_width(rows)}"
    return tag(f"div.gk-pane.{kind}", tag("div.gk-title", title), code, style=style)


def _usual_width(rows: Sequence[Html]) -> int:
    lengths = sorted(len(unescape(_TAG.sub("", row))) for row in rows[:_MEASURED_ROWS]) or [0]
    return min(max(_WIDTHS.start, lengths[len(lengths) * 9 // 10]), _WIDTHS.stop)


def _row(*children: object, **attributes: object) -> Html:
    return tag("span.r", *children, "\n", **attributes)


def source_pane(
    build: Build,
    links: Links,
    detail: Detail,
    title: str = "Source",
    marks: Mapping[Location, str] = {},
) -> Html:
    """`marks` has a class for the row of each line that is to stand out."""
    used, rows, limit = _lines_with_code(build), list[Html](), detail.value // 2
    for file, numbers in used.items():
        rows += [_row(tag("span.c", file.name))] if len(used) > 1 else []
        for n, stretch in enumerate(_stretches(file, numbers)):
            rows += [_row(tag("span.c", "  ⋯"))] if n else []
            shown = stretch[: max(0, limit + 1 - len(rows))]
            coloured = highlight.lines_of(file, shown, build.language)
            for number, line in zip(shown, coloured, strict=False):
                place = Location(file, number)
                name = f"span.r.{'n' * (number not in numbers)}.{marks.get(place, '')}"
                margin = tag("span.g", f"{number:>3} ")
                rows.append(tag(name, margin, line, "\n", data_s=links.line(place)))
    cut = "the source goes on" if len(rows) > limit else ""
    return pane(title, "gk-source", rows[:limit], cut)


def source_lines(build: Build) -> list[Location]:
    """Those that `source_pane` shows, but for its margins, which may be another kernel's."""
    return [
        Location(file, n)
        for file, used in _lines_with_code(build).items()
        for each in _stretches(file, used)
        for n in range(max(each.start, min(used)), min(each.stop, max(used) + 1))
    ]


def _lines_with_code(build: Build) -> dict[SourceFile, set[int]]:
    used: dict[SourceFile, set[int]] = defaultdict(set)
    locations = [each.location for each in build.binary.origins.values()]
    if module := build.module:
        locations = [module.location, *(each.location for each in module.instructions())]
    for location in locations:
        if location:
            used[location.file].add(location.line)
    return used


def _stretches(file: SourceFile, numbers: Collection[int]) -> Iterator[range]:
    """The lines that have code, and a few around them."""
    first = last = min(numbers)
    for number in [*sorted(numbers), None]:
        if number is None or number - last > _WIDEST_GAP:
            around = range(max(1, first - _CONTEXT), last + _CONTEXT + 1)
            filled = [n for n in around if file.line(n).strip()] or [first]
            yield range(filled[0], filled[-1] + 1)
            first = number or 0
        last = number or 0


def il_pane(module: Module, links: Links, detail: Detail) -> Html:
    """Declarations and metadata are left to `kernel.il`, but for the literals, which go last."""
    rows, literals = list[Html](), list[Html]()
    numbers, limit = count(), detail.value // 2
    for text, printed in printer.lines(module):
        if printed:
            line = links.line(printed.location)
            rows.append(_row(highlight.assembly(text), data_s=line, data_i=next(numbers)))
        elif text.startswith(("func", "endfunc", "dcl_literal")):
            (literals if text.startswith("dcl") else rows).append(_row(tag("span.c", text)))
        if len(rows) > limit:
            break
    rows += literals
    cut = "print(kernel.il) shows the rest" if len(rows) > limit else ""
    return pane("AMD IL", "gk-il", rows[:limit], cut)


def isa_pane(
    build: Build,
    links: Links,
    detail: Detail,
    gutter: Gutter,
    title: object,
    changed: Collection[int] = (),
    kind: str = "",
) -> Html:
    """The rows whose numbers are in `changed` are marked."""
    rows = build.disassembly.rows
    names = family_of(build.binary.chip).slot_names(build.binary.chip)
    shown = []
    for is_alu, group in _groups(rows, detail.value):
        first, row = group[0]
        if is_alu:
            slots = list(map(_empty_slot, names))
            for number, each in group:
                slots[each.slot or 0] = _cell(names[each.slot or 0], each, links, number in changed)
            head = f"<span class=g>{gutter(first)}{_address(row)}{row.bundle:>3} </span>"
            shown.append(Html(f"<span class='r b{len(names)}'>{head}{''.join(slots)}\n</span>"))
        else:
            marks = "r" + " w" * row.is_ack_wait + " d" * (first in changed)
            text = f"{gutter(first)}{instruction(row)}"
            shown.append(Html(f"<span class='{marks}'{links.of(row.address)}>{text}\n</span>"))
    cut = "print(kernel.isa) shows the rest" if len(rows) > detail.value else ""
    if names:
        return pane(title, f"gk-isa.gk-bundles.{kind}", shown, cut, _SLOT_WIDTH * len(names))
    return pane(title, f"gk-isa.gk-aligned.{kind}", shown, cut, _usual_width(shown) + _ALIGNMENT)


def instruction(row: Row, slot: str = "") -> Html:
    """A row of machine code, with its address, and a tag if it spills."""
    if row.address is None:
        return Html(escaped(row.brief))
    code = highlight.assembly(row.brief, row.meaning)
    spill = row.spill and " " + tag("em", row.spill, title=_SPILLS[row.spill])
    return Html(f"{_address(row)}{slot}{code}{spill}")


def _address(row: Row) -> str:
    return f"<span class=a>{row.address:04x} </span>"


def _groups(rows: Sequence[Row], limit: int) -> Iterator[tuple[bool, list[tuple[int, Row]]]]:
    """Numbered rows, alone or in their bundle, up to about `limit`."""

    def key(numbered: tuple[int, Row]) -> tuple[bool, int | None]:
        number, row = numbered
        return (False, number) if row.slot is None else (True, row.bundle)

    for (is_alu, _), group in groupby(enumerate(rows), key):
        members = list(group)
        if members[0][0] >= limit:
            return
        yield is_alu, members


def _cell(slot_name: str, row: Row, links: Links, is_changed: bool) -> str:
    kind, code = "s d" if is_changed else "s", highlight.assembly(row.brief, row.meaning)
    return f"<span class='{kind}'{links.of(row.address)}><u>{slot_name}: </u>{code} </span>"


def _empty_slot(name: str) -> str:
    return f"<span class='s e'><u>{name}: </u>· </span>"


def meter(share: float, text: str, title: str = "") -> Html:
    """A number on a bar that is `share` full."""
    tip = f" title='{escaped(title)}'" if title else ""
    return Html(f"<span class=m style='--m:{share:.0%}'{tip}>{escaped(text)} </span>")


def stack(*panes: Html, unfolds: bool = False) -> Html:
    """One above the other. If it `unfolds`, they stand side by side in a wide window."""
    return tag("div.gk-stack" + ".gk-unfolds" * unfolds, *panes)


def side_by_side(*panes: Html) -> Html:
    return tag("div.gk-panes", *panes)
