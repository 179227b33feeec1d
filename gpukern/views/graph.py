"""The machine code's control flow: its blocks in order, with arcs for the jumps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gpukern.core.words import counted
from gpukern.isa.disassembly import BasicBlock, Row
from gpukern.views.links import Links
from gpukern.views.markup import Html, box, drawing, joined, label, note, tag
from gpukern.views.view import Build, Detail

_BOX_WIDTH, _BOX_HEIGHT, _PITCH, _TRACK = 400, 24, 38, 12
_Edge = tuple[int, int]
"""From one block to another, by position."""


def control_flow(build: Build, links: Links, detail: Detail) -> Html:
    every = build.disassembly.blocks
    if not every:
        return tag("p.gk-dim", "The kernel is too long for its graph to be saved.", data_cut=True)
    blocks = every[: min(detail.value // 8, 500)]
    positions = {block.rows.start: n for n, block in enumerate(blocks)}
    edges = [
        (n, positions[start])
        for n, block in enumerate(blocks)
        for start in block.successors
        if start in positions
    ]
    back = _tracks([(a, b) for a, b in edges if b <= a])
    ahead = _tracks([(a, b) for a, b in edges if b > a + 1])
    left = _TRACK * (max(back.values(), default=0) + 1)
    shapes = [
        _arrow(left + _BOX_WIDTH / 2, a * _PITCH + _BOX_HEIGHT) for a, b in edges if b == a + 1
    ]
    shapes += (_arc("loop", edge, left, -_TRACK * track) for edge, track in back.items())
    shapes += (_arc("", edge, left + _BOX_WIDTH, _TRACK * track) for edge, track in ahead.items())
    for n, block in enumerate(blocks):
        shapes += _node(block, build.disassembly.rows, links, left, n * _PITCH)
    width = left + _BOX_WIDTH + _TRACK * (max(ahead.values(), default=0) + 1)
    picture = drawing(width, len(blocks) * _PITCH - 10, "The control-flow graph", *shapes)
    legend = "Loops go back on the left; branches and calls skip ahead on the right."
    rest = f" These are the first {len(blocks)} of {len(every):,} blocks." * (blocks != every)
    cut = tag("span", data_cut=True) if blocks != every and detail is not Detail.WHOLE else ""
    return joined([tag("div.gk-scroll", picture, tabindex=0), note(legend, rest, cut)])


def _tracks(edges: list[_Edge]) -> dict[_Edge, int]:
    """How far out each arc runs: beyond every shorter one that it overlaps."""
    tracks: dict[_Edge, int] = {}
    reach: dict[int, int] = {}
    for edge in sorted(edges, key=lambda edge: abs(edge[0] - edge[1])):
        passed = range(min(edge), max(edge) + 1)
        tracks[edge] = 1 + max(reach.get(n, 0) for n in passed)
        reach.update(dict.fromkeys(passed, tracks[edge]))
    return tracks


def _arrow(x: float, y: float) -> Html:
    return tag("path.edge", d=f"M{x:g} {y:g}v{_PITCH - _BOX_HEIGHT}m-3-5l3 5l3-5")


def _arc(kind: str, edge: _Edge, x: float, out: float) -> Html:
    start, end = edge[0] * _PITCH + _BOX_HEIGHT - 6, edge[1] * _PITCH + 7
    tip = 5 if out > 0 else -5
    path = f"M{x:g} {start}h{out:g}V{end}h{-out:g}m{tip} -3l{-tip} 3l{tip} 3"
    return tag(f"path.edge.{kind}", d=path)


def _node(
    block: BasicBlock, rows: Sequence[Row], links: Links, x: float, y: float
) -> Iterator[Html]:
    addresses = [rows[n].address for n in block.rows if rows[n].address is not None]
    places = (links.origin(address).location for address in addresses)
    lines = sorted({place.line for place in places if place})
    where = f"line {lines[0]}" if lines else ""
    where = f"lines {lines[0]} to {lines[-1]}" if len(lines) > 1 else where
    yield box("node", x, y + 0.5, _BOX_WIDTH, _BOX_HEIGHT - 1, rx=4, data_to=addresses[0])
    yield label(block.name, x + 8, y + 16, "mono")
    yield label(counted(len(addresses), "instruction"), x + 190, y + 16)
    yield label(where, x + _BOX_WIDTH - 8, y + 16, "end")
