"""Cuts a long kernel into parts, since LLVM's time grows with the square of a function's length."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from gpukern.emulator.engines.native.segments import Segment
from gpukern.emulator.lanes import ir

_HEAVIEST = 2500
"""The weight at which a part ends. In a loop, it goes on to twice that."""


@dataclass(eq=False)
class Piece:
    """A block, or those of its segments that lie in one part."""

    block: int
    entry: int
    """The number by which other parts go to it. A block's first piece has the block's."""
    part: int
    segments: list[Segment]
    following: Piece | None = None
    """The rest of its block."""

    def statements(self) -> list[ir.Statement]:
        return [each for part in self.segments for each in (*part.for_wave, *part.for_slice)]


def pieces_of(segments: Sequence[list[Segment]], loops: Sequence[tuple[int, int]]) -> list[Piece]:
    """Takes the segments of each block, and the first and last block of each loop."""
    in_loops = {block for first, last in loops for block in range(first + 1, last + 1)}
    heads = {first for first, _ in loops}
    pieces: list[Piece] = []
    part = weight = 0
    for block, own in enumerate(segments):
        for number, segment in enumerate(own):
            is_in_loop = block in in_loops or (number > 0 and block in heads)
            is_cut = weight > _HEAVIEST * (2 if is_in_loop else 1)
            if is_cut:
                part, weight = part + 1, 0
            if number == 0:
                pieces.append(Piece(block, block, part, []))
            elif is_cut:
                pieces.append(Piece(block, len(segments) + len(pieces), part, []))
                pieces[-2].following = pieces[-1]
            pieces[-1].segments.append(segment)
            weight += segment.weight
    return pieces


def scalars_taken(piece: Piece, block: ir.Block) -> list[ir.Value]:
    """The wave's values that the piece has from earlier pieces of its block."""
    statements = piece.statements()
    made = {result for each in statements for result in each.results}
    used = [arg for each in statements for arg in each.args]
    used += [block.selector] if block.selector and not piece.following else []
    return [v for v in dict.fromkeys(used) if not (v.varying or v.number is not None or v in made)]
