"""A kernel as static HTML: one line of counts, then the listing beside its source lines."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gpukern.binary import Binary
from gpukern.isa.disassembly import Disassembly, Row, Stats
from gpukern.views.page import counted, page, span, text

_MAX_ROWS = 1000
"""Keeps a saved notebook small. `kernel.isa` and `kernel.il` always have it all."""
_MAX_SOURCE_WIDTH = 100
_COMMENT_COLUMN = 58
_OPCODE = re.compile(r"\b(?!label_)[A-Za-z_]\w+")
_NUMBER = re.compile(r"(?<![\w\[:.(-])(-?(?:0x[0-9a-fA-F]+|\d[\d.]*(?:e[-+]\d+)?f?))(?![\w:.])")


@dataclass(frozen=True)
class KernelView:
    binary: Binary
    disassembly: Disassembly
    il: str
    options: str


def _facts(stats: Stats) -> Iterator[tuple[str, str]]:
    """Each with what it means."""
    yield counted(stats.instructions, "instruction"), f"{stats.code_bytes:,} bytes of code"
    if stats.bundles is None:
        yield counted(stats.gprs, "VGPR"), "Vector registers: each work-item has its own"
        yield counted(stats.sgprs, "SGPR"), "Scalar registers: a wave's work-items share them"
    else:
        yield counted(stats.bundles, "bundle"), "Groups of ALU operations that issue together"
        yield counted(stats.gprs, "GPR"), "Registers of four words: each work-item has its own"
    if stats.lds_bytes:
        yield f"{stats.lds_bytes:,} B LDS", "Local memory for each work-group"
    if stats.scratch_bytes:
        yield f"{stats.scratch_bytes:,} B scratch", "Private data that lives in slow memory"
    yield counted(stats.waves, "wave"), "Resident on each SIMD; more of them hide more latency"
    if stats.ack_waits:
        yield counted(stats.ack_waits, "ACK wait"), "Places that wait for a store to finish"


def summary(binary: Binary, stats: Stats) -> str:
    facts = ", ".join(fact for fact, _ in _facts(stats))
    return f"{binary.signature.name} for {binary.chip.name}: {facts}"


def kernel_html(views: Sequence[KernelView]) -> str:
    """Several views stand side by side."""
    sides = "".join(f"<div>{_side(view, len(views) == 1)}</div>" for view in views)
    return page(f'<div class="gk-sides">{sides}</div>')


def _side(view: KernelView, is_wide: bool) -> str:
    binary = view.binary
    facts = "".join(
        span("w" if "ACK" in fact else "", fact, meaning)
        for fact, meaning in _facts(view.disassembly.stats)
    )
    build = span("gk-dim", f"for {binary.chip.name} {view.options}".strip())
    il = [_il_line(line) for line in view.il.splitlines()[: _MAX_ROWS + 1]]
    return (
        f'<div class="gk-stats"><b>{text(binary.signature.name)}</b>{build}{facts}</div>'
        f"{_code(_listing(view, is_wide), 'isa')}"
        f"<details><summary>AMD IL</summary>{_code(il, 'il')}</details>"
    )


def _code(lines: list[str], attribute: str) -> str:
    if len(lines) > _MAX_ROWS:
        lines = [*lines[:_MAX_ROWS], span("c", f"... print(kernel.{attribute}) shows the rest")]
    body = "\n".join(lines)
    return f'<div class="gk-code" tabindex="0"><pre>{body}</pre></div>'


def _listing(view: KernelView, with_bytes: bool) -> list[str]:
    lines: list[str] = []
    shown = None
    for row in view.disassembly.rows[: _MAX_ROWS + 1]:
        origin = view.binary.origins.get(row.address) if row.address is not None else None
        place = origin.location if origin else None
        if place and (place.file.name, place.line) != shown:
            shown = (place.file.name, place.line)
            source = place.file.line(place.line).strip()[:_MAX_SOURCE_WIDTH]
            lines.append(span("s", f"; {place.line}: {source}"))
        lines.append(_row(row, with_bytes))
    return lines


def _row(row: Row, with_bytes: bool) -> str:
    line = _highlighted(row.text, row.meaning)
    if row.is_ack_wait:
        line = f'<span class="w" title="Waits for a store to finish">{line}</span>'
    if row.comment and with_bytes:
        line += " " * max(1, _COMMENT_COLUMN - len(row.text)) + span("c", f"// {row.comment}")
    return line


def _il_line(line: str) -> str:
    code, semicolon, comment = line.partition(";")
    return _highlighted(code) + (span("c", f";{comment}") if semicolon else "")


def _highlighted(code: str, meaning: str = "") -> str:
    opcode = _OPCODE.search(code)
    if opcode is None:
        return text(code)
    parts = _NUMBER.split(code[opcode.end() :])
    operands = (span("n", part) if n % 2 else text(part) for n, part in enumerate(parts))
    return text(code[: opcode.start()]) + span("o", opcode[0], meaning) + "".join(operands)
