"""What can be read from a kernel's bytes without running them: its listing and its counts."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpukern.core.binary import Binary, Counts
from gpukern.core.chips import divide_up

USUAL_GROUP_SIZE = 256
_FLOAT_SUFFIXES = {16: "h", 32: "f", 64: ""}
_SHORT_FLOAT = re.compile(r"-?([\d.]{3,8}|[\d.]{1,4}e[-+]\d+)f")


@dataclass(frozen=True)
class Stats:
    """Static counts."""

    code_bytes: int
    instructions: int
    bundles: int | None
    """ALU bundles; `None` where the chip has none."""
    gprs: int
    sgprs: int
    scratch_bytes: int
    """Per work-item."""
    lds_bytes: int
    """Per group."""
    calls: int
    waves: int
    """Resident per SIMD, before any `gk.Local`."""
    ack_waits: int
    """Waits that a store must finish to satisfy."""

    def to_dict(self) -> dict[str, int | None]:
        return asdict(self)


class Row(NamedTuple):
    """One line of a listing."""

    text: str
    address: int | None = None
    meaning: str = ""
    is_ack_wait: bool = False
    slot: int | None = None
    """In its VLIW bundle."""
    bundle: int | None = None
    brief: str = ""
    """For the views: on one line, without its slot, and with floats as floats."""
    spill: str = ""
    """As `Origin.spill`, with a question mark where another compiler's code only looks like it."""


class BasicBlock(NamedTuple):
    name: str
    """As the listing has it."""
    rows: range
    successors: tuple[int, ...]
    """The first row of each."""


@dataclass(frozen=True)
class Disassembly:
    text: str
    rows: list[Row]
    stats: Stats
    blocks: list[BasicBlock]


def basic_blocks(
    edges: dict[int, tuple[int, ...]], starts: list[int], name: Callable[[int], str]
) -> list[BasicBlock]:
    """`starts` gives each instruction's first row, and then the number of rows.

    `name` names a block by its first row.
    """
    bounds = pairwise([*(starts[first] for first in edges), starts[-1]])
    return [
        BasicBlock(name(first), range(first, end), tuple(dict.fromkeys(starts[n] for n in exits)))
        for (first, end), exits in zip(bounds, edges.values(), strict=True)
    ]


def float_text(bits: int, width: int = 32) -> str | None:
    """The fewest digits that give these bits. A NaN or a denormal is better seen as bits: None."""
    number = np.array(bits, f"u{width // 8}").view(f"f{width // 8}")[()]
    if np.isnan(number) or 0 < abs(number) < np.finfo(number.dtype).tiny:
        return None
    return str(number) + _FLOAT_SUFFIXES[width] * bool(np.isfinite(number))


def float_remark(word: int) -> str:
    """A word that is only moved has no type. If it is a short float, it is likely meant as one."""
    text = float_text(word) or ""
    return f" ; {text}" if word and _SHORT_FLOAT.fullmatch(text) else ""


def stats_of(binary: Binary, counts: Counts) -> Stats:
    return Stats(
        code_bytes=len(binary.code),
        gprs=binary.gprs,
        sgprs=binary.sgprs,
        scratch_bytes=binary.scratch_bytes,
        lds_bytes=binary.lds_bytes,
        waves=resident_waves(binary),
        **counts._asdict(),
    )


def resident_waves(binary: Binary) -> int:
    chip = binary.occupancy_chip
    group_size = math.prod(binary.signature.group_size or (USUAL_GROUP_SIZE,))
    group_waves = divide_up(group_size, binary.wave_size)
    by_registers = chip.waves_by_registers(binary.gprs, binary.sgprs)
    return min(by_registers, chip.waves_by_lds(binary.lds_bytes, group_waves))
