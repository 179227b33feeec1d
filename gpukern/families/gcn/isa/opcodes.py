"""An opcode, as one row of the table describes it for one generation. `table.py` makes them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property

from gpukern.core.enums import QuickEnum
from gpukern.families.gcn.chips import GcnGeneration
from gpukern.families.gcn.isa.encodings import DUAL_NUMBERS, Format, Variant
from gpukern.families.gcn.isa.formats import Encoding
from gpukern.families.gcn.isa.generations import Traits
from gpukern.families.gcn.isa.operands import EXEC, M0, SCC, VCC, Register, Type


class Unit(QuickEnum):
    """The part of a compute unit that carries an instruction out."""

    SALU = "scalar ALU"
    VALU = "vector ALU"
    SMEM = "scalar memory"
    VMEM = "vector memory"
    LDS = "LDS"
    EXPORT = "export"


@dataclass(frozen=True, slots=True)
class Slot:
    """One operand of an opcode."""

    type: Type
    field: str
    """Where it is encoded. A mask whose field the short encoding lacks is VCC there, and
    the field "exec" stands for EXEC, which is neither encoded nor written in a listing."""
    scalar: bool
    """Whether VGPRs are barred."""
    vector: bool = False
    """Whether all but vector registers are barred, although the field could hold them."""
    accumulator: bool = False
    """Whether it is always an AGPR."""


@dataclass(frozen=True, eq=False, repr=False)
class Opcode:
    isa: InstructionSet
    row: str
    """Its name in the table, which is the same in every generation. Code compares this one."""
    name: str
    """Its name in this generation's listings."""
    encoding: Encoding
    """Its shortest encoding."""
    number: int
    unit: Unit
    dsts: tuple[Slot, ...]
    srcs: tuple[Slot, ...]
    cycles: int
    """To issue it for one wave on GCN 1.0."""
    slowed: str
    """How `cycles` grows on chips with slow doubles: the table's "d" or "f", or not at all."""
    meaning: str
    action: str

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, ...]:
        return _by_name, (self.isa, self.name)

    def cost(self, double_rate: float) -> int:
        """Cycles on a chip with this `Chip.double_rate`."""
        factors = {"": 1, "d": round(1 / (2 * double_rate)), "f": 4 if double_rate < 1 / 8 else 1}
        return self.cycles * factors[self.slowed]

    @cached_property
    def routine(self) -> str:
        """The lifter's routine, for an action that is no formula."""
        return self.action.split()[0][1:] if self.action.startswith("@") else ""

    @cached_property
    def argument(self) -> str:
        """What the table tells that routine."""
        return self.action.partition(" ")[2] if self.routine else ""

    @cached_property
    def is_gather(self) -> bool:
        return self.name.startswith("image_gather4")

    def address_parts(self, axes: int = 2) -> list[str]:
        """What each register of an image instruction's address holds."""
        marks = self.name.split("_")
        if "resinfo" in marks:
            return ["mip"]
        before = [mark for mark in ("o", "b", "c") if mark in marks]
        slopes = ["slope"] * 2 * axes if "d" in marks or "cd" in marks else []
        after = [mark for mark in ("cl", "l", "mip") if mark in marks]
        return [*before, *slopes, *["coordinate"] * axes, *after]

    @cached_property
    def _names(self) -> tuple[set[str], set[str]]:
        """What the action reads before it writes it, and what it writes."""
        read: set[str] = set()
        written: set[str] = set()
        for statement in self.action.split(";"):
            targets, _, formula = statement.rpartition(" = ")
            read |= set(re.findall(r"\w+", formula)) - written
            written |= set(re.findall(r"\w+", targets))
        return read, written

    def uses(self, name: str) -> bool:
        return name in self._names[0]

    @cached_property
    def exec(self) -> Register:
        """What its action calls `exec`. A scalar instruction such as `s_and_saveexec_b32` has a
        width of its own; any other means the wave's mask."""
        if self.unit is Unit.SALU and self.dsts:
            return EXEC.part(0, self.dsts[0].type.words)
        return self.isa.exec

    @property
    def _implicit(self) -> dict[str, Register]:
        return {"scc": SCC, "vcc": self.isa.vcc, "exec": self.exec, "m0": M0}

    @cached_property
    def implicit_reads(self) -> tuple[Register, ...]:
        reads = [register for name, register in self._implicit.items() if self.uses(name)]
        if self.obeys_exec and self.exec not in reads:
            reads.append(self.exec)
        if self.unit is Unit.LDS and self.isa.traits.limits_lds_by_m0:
            reads.append(M0)
        return tuple(reads)

    @cached_property
    def implicit_writes(self) -> tuple[Register, ...]:
        return tuple(each for name, each in self._implicit.items() if name in self._names[1])

    @cached_property
    def reads_destination(self) -> bool:
        return self.uses("old")

    @cached_property
    def crosses_lanes(self) -> bool:
        """Whether it moves one lane, on or off, to or from a scalar register."""
        slots = (*self.dsts, *self.srcs[:1])
        return self.unit is Unit.VALU and any(s.scalar and not s.type.is_mask for s in slots)

    @cached_property
    def obeys_exec(self) -> bool:
        return self.unit not in (Unit.SALU, Unit.SMEM) and not self.crosses_lanes

    @cached_property
    def is_branch(self) -> bool:
        """Whether its immediate is the distance to a label."""
        return "taken" in self._names[1]

    @cached_property
    def falls_through(self) -> bool:
        return self.routine not in ("end", "jump", "call", "trap") and self.action != "taken = True"

    @cached_property
    def ends_block(self) -> bool:
        is_special = self.routine in ("barrier", "fork", "join")
        return self.is_branch or not self.falls_through or is_special

    @cached_property
    def has_immediate(self) -> bool:
        return self.encoding is Encoding.SOPK or self.uses("k") or self.is_branch

    @cached_property
    def is_atomic(self) -> bool:
        return self.routine == "atomic" or "_atomic_" in self.row

    @cached_property
    def is_matrix(self) -> bool:
        return self.row.startswith(("v_wmma_", "v_mfma_", "v_smfmac_"))

    @cached_property
    def matrix_passes(self) -> int:
        """The turns of four cycles for which an MFMA keeps a matrix core busy."""
        _, _, _, shape, *marks = self.row.split("_")
        if marks[-1] == "f64":
            return 4 if shape == "4x4x4" else 8
        passes = (8 if shape.startswith("32") else 4) * (2 if marks[-1] == "f32" else 1)
        return {"2b": 16, "4b": 8, "16b": 2}.get(marks[0], passes)

    @cached_property
    def is_transcendental(self) -> bool:
        return self.row.startswith(_TRANSCENDENTAL)

    @cached_property
    def short_layout(self) -> Format | None:
        """Its own encoding's layout, unless that is VOP3."""
        if self.encoding is Encoding.VOP3:
            return None
        return self.isa.traits.encodings.layouts[self._variant or self.encoding]

    @property
    def _variant(self) -> Variant | None:
        match self.encoding:
            case Encoding.DS if self.routine.endswith("_two"):
                return Variant.TWO_ADDRESSES
            case Encoding.SOP1 if self.has_immediate:
                return Variant.SOP1_IMMEDIATE
            case Encoding.SOPC if self.has_immediate:
                return Variant.SOPC_IMMEDIATE
            case Encoding.SMEM if self.has_immediate:
                return Variant.SMEM_IMMEDIATE
            case Encoding.VOP3P if self.srcs[0].type is Type.MIXED:
                return Variant.MIXED
            case Encoding.VOP3P if self.is_matrix and self.isa.traits.has_agprs:
                return Variant.SPARSE_MATRIX if self.srcs[2].field == "index" else Variant.MATRIX
        return None

    @cached_property
    def long_layout(self) -> Format | None:
        """Its VOP3 form, which takes modifiers, and any operand in any place."""
        encodings = self.isa.traits.encodings
        if self.encoding not in encodings.vop3_base or self._is_only_short:
            return None
        if self.encoding is Encoding.VOPC:
            return encodings.layouts[Variant.COMPARE]
        return encodings.layouts[Variant.CARRY if len(self.dsts) == 2 else Encoding.VOP3]

    @property
    def _is_only_short(self) -> bool:
        if self.encoding is Encoding.VOP3:
            return False
        if self.isa.generation is GcnGeneration.RDNA3 and self.row in _ONLY_SHORT_ON_RDNA3:
            return True
        has_literal = any(slot.field == "literal" for slot in self.srcs)
        return has_literal or self.crosses_lanes or self.row.startswith(_ONLY_SHORT)

    @cached_property
    def half_operands(self) -> dict[str, int]:
        """By field: the bit of `op_sel` that chooses the half, for operands written as `v0.h`."""
        if not self.isa.traits.names_halves or self.encoding is Encoding.VOP3P:
            return {}
        slots = (slot for slot in (*self.dsts, *self.srcs) if slot.type.bits == 16)
        return {slot.field: OP_SEL_BITS[slot.field] for slot in slots if slot.field != "literal"}

    @cached_property
    def op_sel_bits(self) -> tuple[int, ...]:
        """The bits that the items of `op_sel:[...]` stand for."""
        if self.row.startswith("v_permlane"):
            return (1, 2)  # They are DPP's two flags.
        has_halves = any(slot.type.bits == 16 for slot in (*self.dsts, *self.srcs))
        if not (has_halves or self.encoding is Encoding.VOP3P or self.row.endswith(_TO_BYTES)):
            return ()
        sources = 3 if self.row.startswith("v_cvt_sr") else len(self.srcs)
        has_result = self.encoding not in (Encoding.VOP3P, Encoding.VOPC)
        return (1, 2, 4)[:sources] + (OP_SEL_BITS["vdst"],) * has_result


OP_SEL_BITS = {"src0": 1, "src1": 2, "src2": 4, "vdst": 8}
_TRANSCENDENTAL = ("v_exp_", "v_log_", "v_rcp_", "v_rsq_", "v_sqrt_", "v_sin_", "v_cos_")
_TO_BYTES = ("fp8_f32", "bf8_f32")
_ONLY_SHORT = ("v_swap", "v_accvgpr_mov", "v_permlane64")
_ONLY_SHORT_ON_RDNA3 = ("v_dot2c_f32_f16", "v_pk_fmac_f16")


class InstructionSet:
    """A generation's opcodes, for waves of one size: that sets the width of every lane mask."""

    def __init__(self, traits: Traits, wave_size: int) -> None:
        self.traits = traits
        self.generation = traits.generation
        self.wave_size = wave_size
        self.exec = EXEC.part(0, wave_size // 32)
        self.vcc = VCC.part(0, wave_size // 32)
        self.opcodes: dict[str, Opcode] = {}
        """By this generation's names."""
        self.rows: dict[str, Opcode] = {}
        """By `Opcode.row`."""

    def mnemonics(self) -> list[str]:
        """With the names of VOPD's halves, where it has those."""
        has_duals = Encoding.VOPD in self.traits.encodings.layouts and self.wave_size == 32
        duals = [f"v_dual_{self.rows[row].name[2:]}" for row in DUAL_NUMBERS if has_duals]
        return [n for n, each in self.opcodes.items() if each.encoding is not Encoding.VOPD] + duals

    def __reduce__(self) -> tuple[object, ...]:
        return _instruction_set, (self.generation, self.wave_size)


def _instruction_set(generation: GcnGeneration, wave_size: int) -> InstructionSet:
    from gpukern.families.gcn.isa.table import instruction_set

    return instruction_set(generation, wave_size)


def _by_name(isa: InstructionSet, name: str) -> Opcode:
    return isa.opcodes[name]
