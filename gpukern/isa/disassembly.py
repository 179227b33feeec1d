"""What can be read from a kernel's bytes without running them: its listing and its counts."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass

from gpukern.binary import Binary
from gpukern.isa import gcn, vliw
from gpukern.isa.gcn.counts import ack_waits

USUAL_GROUP_SIZE = 256


@dataclass(frozen=True)
class Stats:
    """Static counts."""

    code_bytes: int
    instructions: int
    bundles: int | None
    """ALU bundles; `None` on GCN."""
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


@dataclass(frozen=True)
class Row:
    """One line of a listing."""

    text: str
    address: int | None = None
    comment: str = ""
    """The address and the bytes."""
    meaning: str = ""
    is_ack_wait: bool = False


@dataclass(frozen=True)
class Disassembly:
    text: str
    rows: list[Row]
    stats: Stats


def disassemble(binary: Binary) -> Disassembly:
    return _of_vliw(binary) if binary.chip.generation.is_vliw else _of_gcn(binary)


def _of_gcn(binary: Binary) -> Disassembly:
    lines = gcn.listing_lines(binary.code)
    waits = ack_waits(gcn.decode(binary.code))
    rows = []
    for index, line in enumerate(lines):
        rows += [Row(f"{line.label}:")] if line.label else []
        comment = f"{line.address:08X}: {line.hex}"
        meaning = line.opcode.meaning
        rows.append(Row(f"  {line.text}", line.address, comment, meaning, index in waits))
    calls = sum(line.opcode.routine == "call" for line in lines)
    stats = _stats(binary, len(lines), None, calls, len(waits))
    return Disassembly("".join(f"{line}\n" for line in lines), rows, stats)


def _of_vliw(binary: Binary) -> Disassembly:
    lines = vliw.listing_lines(binary.code, binary.chip.generation)
    rows = [
        Row(line.text, line.address, "", line.opcode.meaning, line.opcode.routine == "wait")
        for line in lines
    ]
    counts = vliw.counts(vliw.decode(binary.code, binary.chip.generation))
    stats = _stats(binary, counts.instructions, counts.bundles, counts.calls, counts.ack_waits)
    return Disassembly("".join(f"{line}\n" for line in lines), rows, stats)


def _stats(binary: Binary, instructions: int, bundles: int | None, calls: int, acks: int) -> Stats:
    return Stats(
        code_bytes=len(binary.code),
        instructions=instructions,
        bundles=bundles,
        gprs=binary.gprs,
        sgprs=binary.sgprs,
        scratch_bytes=binary.scratch_bytes,
        lds_bytes=binary.lds_bytes,
        calls=calls,
        waves=resident_waves(binary),
        ack_waits=acks,
    )


def resident_waves(binary: Binary) -> int:
    chip = binary.chip
    group_size = math.prod(binary.signature.group_size or (USUAL_GROUP_SIZE,))
    by_registers = chip.waves_by_registers(binary.gprs, binary.sgprs)
    return min(by_registers, chip.waves_by_lds(binary.lds_bytes, group_size))
