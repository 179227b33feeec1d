"""The compiler's remarks, as plain text."""

from __future__ import annotations

from gpukern.binary import Binary, Origin, Remark
from gpukern.isa.disassembly import Disassembly


def explain(binary: Binary, disassembly: Disassembly) -> str:
    remarks = list(binary.remarks)
    if not binary.chip.generation.is_vliw:
        waits = (row.address or 0 for row in disassembly.rows if row.is_ack_wait)
        remarks += (_counter_wait(binary.origins.get(address, Origin())) for address in waits)
    remarks.sort(key=lambda remark: remark.location.line if remark.location else 0)
    texts = dict.fromkeys(map(_text, remarks))
    return "\n\n".join(texts) or "There is no call, private array, spill or wait for a store."


def _counter_wait(origin: Origin) -> Remark:
    return Remark(
        origin.location,
        "an s_waitcnt stalls the wave until an earlier store has finished",
        "vmcnt counts loads and stores in order, and this waits for something after a store",
        "load before you store; restrict or -fno-alias lets the compiler do that for you",
    )


def _text(remark: Remark) -> str:
    lines = [f"remark: {remark.what}"]
    lines += remark.location.excerpt() if remark.location else []
    lines.append(f"  = cause: {remark.cause}")
    lines += [f"  = cure: {remark.cure}"] if remark.cure else []
    return "\n".join(lines)
