"""Two listings as one aligned diff, beside their source."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from itertools import islice

from gpukern.families import family_of
from gpukern.isa.disassembly import Row
from gpukern.views import changes, panes
from gpukern.views.links import Links
from gpukern.views.markup import Html, joined, note, tag
from gpukern.views.view import Build, Detail

_SIGNS = "-+"


def diff(
    builds: Sequence[Build], links: Sequence[Links], titles: Sequence[str], detail: Detail
) -> Html:
    a, b = builds
    is_comparable = changes.are_comparable(a, b)
    shapes = [changes.shapes(each) for each in builds]
    keys = _keys(builds, links, shapes)
    pairs = list(islice(changes.aligned(*keys), detail.value + 1))
    rows = []
    for pair in pairs[: detail.value]:
        i, j = pair
        is_same = i is not None and j is not None and shapes[0][i] == shapes[1][j]
        is_marked = is_comparable and not is_same
        halves = (_half(builds[n], links[n], row, n, is_marked) for n, row in enumerate(pair))
        rows.append(tag("span.p" + ".q" * is_same, joined(halves, "<u> │ </u>"), "\n"))
    names = (
        tag("span", sign * is_comparable, " ", title)
        for sign, title in zip(_SIGNS, titles, strict=True)
    )
    is_cut = len(pairs) > detail.value
    cut = "print(kernel.isa) shows the rest of each" * is_cut
    kind = "gk-isa.gk-diff" + ".gk-unlike" * (not is_comparable)
    listing = panes.pane(joined(names, " "), kind, rows, cut, width=130)
    legend = (
        "Marked instructions differ in more than their registers."
        if is_comparable
        else "The chips have no instruction in common, so the listings are aligned by source line."
    )
    return joined([panes.side_by_side(*_sources(builds, links, detail), listing), note(legend)])


def _keys(
    builds: Sequence[Build], links: Sequence[Links], shapes: Sequence[list[changes.Shape]]
) -> Sequence[Sequence[Hashable]]:
    """What two rows must share to be aligned: their opcode, and in one source also their line."""
    lines = list(map(_source_texts, builds, links))
    if not changes.are_comparable(*builds):
        return lines
    opcodes = [[(each.opcode, each.spill) for each in side] for side in shapes]
    if not _share_source(links):
        return opcodes
    return [list(zip(*side, strict=True)) for side in zip(opcodes, lines, strict=True)]


def _source_texts(build: Build, links: Links) -> list[str | None]:
    places = (links.origin(row.address).location for row in build.disassembly.rows)
    return [place.file.line(place.line).strip() if place else None for place in places]


def _share_source(links: Sequence[Links]) -> bool:
    places = ((origin.location for origin in each.binary.origins.values()) for each in links)
    first, second = ({place.file for place in each if place} for each in places)
    return bool(first & second)


def _half(build: Build, links: Links, number: int | None, side: int, is_marked: bool) -> Html:
    if number is None:
        return tag("span.r.n")
    row = build.disassembly.rows[number]
    marks = "r" + " w" * row.is_ack_wait + (" x", " d")[side] * is_marked
    sign = _SIGNS[side] if is_marked else " "
    code = panes.instruction(row, _slot(build, row))
    return Html(
        f"<span class='{marks}' data-side={side}{links.of(row.address)}>{sign}{code}</span>"
    )


def _slot(build: Build, row: Row) -> str:
    if row.slot is None:
        return ""
    chip = build.binary.chip
    return f"{row.bundle:>5} {family_of(chip).slot_names(chip)[row.slot]}: "


def _sources(builds: Sequence[Build], links: Sequence[Links], detail: Detail) -> list[Html]:
    """One pane if the kernels have the same lines. Otherwise two, with what differs marked."""
    sides = [side for side in zip(builds, links, strict=True) if side[0].language != "isa"]
    lines = [panes.source_lines(build) for build, _ in sides]
    if len(sides) == 2 and not (
        _share_source(links) and len({b.binary.signature.name for b in builds}) == 1
    ):
        texts = [[each.file.line(each.line).strip() for each in side] for side in lines]
        shown = [
            panes.source_pane(
                *sides[n],
                detail,
                f"Source of the {place}",
                {lines[n][k]: "xd"[n] for k in changes.new_lines(texts[1 - n], texts[n])},
            )
            for n, place in enumerate(("first", "second"))
        ]
    else:
        shown = [panes.source_pane(*side, detail) for side in sides[:1]]
    return [panes.stack(*shown)] if shown else []
