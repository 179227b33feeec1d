"""GCN instructions over virtual registers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

from gpukern.codegen.machine import MachineOp, RegisterFile, Word, Words, rename
from gpukern.core.binary import Origin
from gpukern.families.gcn import isa
from gpukern.families.gcn.isa import Constant, Opcode, Register, Unit

VGPRS = RegisterFile("vector registers", per_lane=True)
SGPRS = RegisterFile("scalar registers", per_lane=False)

Operand = Words | Register | Constant
"""A `Register` is one of the special ones, such as EXEC."""

UNKNOWN_DISTANCE = Constant(0x7FFF_FFFF)
"""To a subroutine. It takes as much room as any real one."""

ACCUMULATING = {"v_mad_f32": "v_mac_f32", "v_fma_f32": "v_fmac_f32"}
"""The shorter forms of multiply-adds, whose addend is their destination."""

_LATENCY = {Unit.VMEM: 160, Unit.SMEM: 40, Unit.LDS: 32}
_BETWEEN_UNITS = 8
"""On RDNA, the scalar and the vector unit each wait long for an SGPR that the other has written."""
_MOVES = ("v_mov_b32", "s_mov_b32", "s_mov_b64")


def is_vector(operand: Operand) -> bool:
    return isinstance(operand, tuple) and operand[0].file is VGPRS


def is_literal(operand: Operand) -> bool:
    """Whether it is a 32-bit constant that takes a word of its own in the code."""
    return isinstance(operand, Constant) and not isa.is_inline(operand.bits)


def _words(operands: tuple[Operand, ...]) -> Words:
    return tuple([word for each in operands if isinstance(each, tuple) for word in each])


class Inst(MachineOp):
    __slots__ = ("dsts", "fields", "opcode", "srcs")

    def __init__(self, opcode: Opcode, *operands: Operand, origin: Origin, **fields: Any) -> None:
        """`fields` are those of `isa.Instruction`, but that a `target` is a block."""
        self.opcode, name = opcode, opcode.row
        count = len(self.opcode.dsts)
        self.dsts, self.srcs, self.fields = operands[:count], operands[count:], fields
        super().__init__(_words(self.dsts), _words(self.srcs), origin)
        if fields.get("glc") and opcode.routine == "atomic" and not opcode.dsts:
            # The old value comes back in the data registers.
            self.defs = self.uses[: 2 if name.endswith("_x2") else 1]
        if self.opcode.reads_destination:
            self.uses += self.defs
        if name in _MOVES and self.defs:
            self.is_copy = bool(self.uses) and self.uses[0].file is self.defs[0].file
            self.is_constant = isinstance(self.srcs[0], Constant)

    @property
    def latency(self) -> int:
        if not self.defs:
            return 0
        is_scalar = self.defs[0].file is SGPRS and not (self.is_copy or self.is_constant)
        is_mask_logic = self.opcode.unit is Unit.SALU and self.defs[0].span.preferred
        is_slow = is_scalar and not is_mask_logic and "s_delay_alu" in self.opcode.isa.rows
        return _LATENCY.get(self.opcode.unit, _BETWEEN_UNITS * is_slow)

    @property
    def reusable(self) -> Word | None:
        can_accumulate = ACCUMULATING.get(self.opcode.row) in self.opcode.isa.rows
        addend = self.srcs[2] if can_accumulate else None
        return addend[0] if isinstance(addend, tuple) else super().reusable

    def renamed(self, words: Mapping[Word, Word]) -> Self:
        def operands(old: tuple[Operand, ...]) -> tuple[Operand, ...]:
            return tuple(rename(each, words) if isinstance(each, tuple) else each for each in old)

        result = super().renamed(words)
        result.dsts, result.srcs = operands(self.dsts), operands(self.srcs)
        return result
