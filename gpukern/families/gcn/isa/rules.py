"""What one instruction may and may not do. `waits.py` has the rules between instructions.

Sources: CLRX's `GcnOperands.md`, and the limitations listed in its `GcnInstrsVop*.md`.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import compress
from operator import attrgetter

from gpukern.families.gcn.isa.encodings import DUAL_NUMBERS
from gpukern.families.gcn.isa.formats import COLOUR_CHANNELS, Encoding
from gpukern.families.gcn.isa.immediates import dpp_pattern
from gpukern.families.gcn.isa.instruction import Instruction
from gpukern.families.gcn.isa.opcodes import Slot, Unit
from gpukern.families.gcn.isa.operands import (
    APERTURES,
    EXECZ,
    LDS_DIRECT,
    M0,
    NULL,
    OFF,
    SCC,
    VCCZ,
    Constant,
    Operand,
    Register,
)
from gpukern.families.gcn.isa.table import GCN1
from gpukern.isa.bitfields import Layout, bit

MODIFIERS = (
    *("neg", "abs", "clamp", "omod", "immediate", "offset", "offset1", "offen", "idxen"),
    *("addr64", "glc", "slc", "tfe", "lds", "gds", "dfmt", "nfmt"),
    *("dmask", "unorm", "da", "r128", "lwe", "export", "done", "vm"),
    *("op_sel", "op_sel_hi", "neg_hi", "cbsz", "abid", "blgp", "dlc", "sc1", "format"),
)
"""The attributes of an instruction that go, as they are, into the field of the same name."""
ACCUMULATOR_BITS = {"src0": "acc0", "src1": "acc1"} | dict.fromkeys(
    ("vdst", "src2", "vdata", "data0", "data1"), "acc"
)
"""By an operand's field: the bit that makes it an AGPR."""

_modifiers_of = attrgetter(*MODIFIERS)
_READ_ONLY = {each.code for each in (VCCZ, EXECZ, SCC, LDS_DIRECT, *APERTURES)}
_NAMEABLE_HALVES = 128
"""The VGPRs whose halves a short encoding can name."""
_VGPR_BANKS = 4


def problem(instruction: Instruction) -> str | None:
    """Why the hardware cannot run this instruction, if it cannot."""
    found = _own_problem(instruction)
    if instruction.dual:
        found = found or _own_problem(instruction.dual) or _dual_problem(*instruction.halves)
    elif instruction.opcode.encoding is Encoding.VOPD:
        return "it exists only as a half of a dual instruction"
    elif instruction.dpp or instruction.sdwa:
        found = _extension_problem(instruction) or found
    return found or _constant_problem(instruction)


def _own_problem(instruction: Instruction) -> str | None:
    opcode = instruction.opcode
    if len(instruction.dsts) != len(opcode.dsts) or len(instruction.srcs) != len(opcode.srcs):
        return f"it takes {len(opcode.dsts)} destinations and {len(opcode.srcs)} sources"
    if (instruction.dpp or instruction.sdwa) and not (opcode.unit is Unit.VALU and opcode.srcs):
        return "only a vector instruction with a source can have DPP or SDWA"
    layout = instruction.layout
    for slot, operand in instruction.operands():
        if found := _operand_problem(instruction, layout, slot, operand):
            return found
    if any(each.code in _READ_ONLY for each in instruction.dsts):
        return "its destination is read-only"
    if opcode.isa.traits.has_agprs and (found := _accumulator_problem(instruction, layout)):
        return found
    return _modifier_problem(instruction, layout)


def clear_ignored_bits(instruction: Instruction) -> None:
    """Drops the modifiers of operands that the opcode lacks, which no listing could show."""
    opcode = instruction.opcode
    if opcode.unit is Unit.VALU:
        sources = (1 << len(opcode.srcs)) - 1
        instruction.neg &= sources
        instruction.abs &= sources
        instruction.neg_hi &= sources
        instruction.op_sel &= sum(opcode.op_sel_bits)
        if "op_sel_hi" in instruction.layout:
            instruction.op_sel_hi |= 7 & ~sources | 7 * opcode.row.startswith("v_accvgpr")
    elif not opcode.has_immediate:
        instruction.immediate = 0


def fits_short(instruction: Instruction) -> bool:
    """Whether the 32-bit encoding can hold this vector instruction."""
    has_short = instruction.opcode.short_layout is not None
    return has_short and problem(replace(instruction, long=False)) is None


def shortest(instruction: Instruction) -> Instruction:
    """The same instruction, in VOP3 only if it has to be."""
    opcode = instruction.opcode
    if opcode.short_layout is None or opcode.long_layout is None:
        return instruction
    short = replace(instruction, long=False) if instruction.long else instruction
    return replace(instruction, long=True) if problem(short) else short


def constant_bus_reads(instruction: Instruction) -> int:
    """How many scalar registers and literals a vector instruction reads."""
    scalars: set[Register] = set()
    for half in instruction.halves:
        opcode = half.opcode
        registers = (each for each in half.srcs if isinstance(each, Register))
        scalars.update(each for each in registers if not each.is_vector and each != LDS_DIRECT)
        scalars.update(each for each in opcode.implicit_reads if each is not opcode.exec)
        if opcode.crosses_lanes and half.srcs[-1] == M0:
            scalars.discard(M0)  # As a lane number, M0 has a path of its own.
    return sum(each.code != NULL.code for each in scalars) + len(instruction.literals())


def scalar_alignment(count: int) -> int:
    """What the first of `count` SGPRs must be a multiple of."""
    return min(count, 4)


def operand_words(instruction: Instruction, slot: Slot) -> int:
    if instruction.opcode.unit is not Unit.VALU:
        return _memory_words(instruction, slot)
    return slot.type.words


def flat_words(instruction: Instruction, slot: Slot, has_saddr: bool, has_vaddr: bool) -> int:
    """The registers in an operand of a flat, global or scratch instruction."""
    encoding = instruction.opcode.encoding
    if slot.field == "saddr":
        return has_saddr * (1 if encoding is Encoding.SCRATCH else 2)
    if slot.field == "addr" and encoding is Encoding.SCRATCH:
        return int(has_vaddr)
    if slot.field == "addr":
        return 1 if has_saddr and encoding is Encoding.GLOBAL else 2
    is_unreturned = slot.field == "vdst" and instruction.opcode.is_atomic and not instruction.glc
    return 0 if is_unreturned else slot.type.words


def _memory_words(instruction: Instruction, slot: Slot) -> int:
    opcode, sources = instruction.opcode, instruction.srcs
    if opcode.encoding.is_flat:
        return flat_words(instruction, slot, sources[-1:] != (OFF,), sources[:1] != (OFF,))
    if slot.field == "vdata" and opcode.dsts and opcode.isa is not GCN1:
        return 0 if instruction.lds else slot.type.words + instruction.tfe
    if slot.field == "vaddr":
        return 2 if instruction.addr64 else instruction.offen + instruction.idxen
    if slot.field == "texel":
        return 4 if instruction.opcode.is_gather else max(1, instruction.dmask.bit_count())
    if slot.field == "coordinates":
        return len(instruction.opcode.address_parts())
    if slot.field == "srsrc" and instruction.r128:
        return 4
    if slot.field in COLOUR_CHANNELS:
        return bit(COLOUR_CHANNELS.index(slot.field)).get(instruction.dmask)
    return slot.type.words


def takes_only_vgprs(layout: Layout, slot: Slot) -> bool:
    """Such a field holds a VGPR's number, where others hold an operand code."""
    return not slot.scalar and layout.fields[slot.field].width == 8


def _operand_problem(
    instruction: Instruction, layout: Layout, slot: Slot, operand: Operand
) -> str | None:
    opcode = instruction.opcode
    if slot.field == "literal":
        return None if isinstance(operand, Constant) else f"{operand} must be a constant"
    if slot.field == "exec":
        return None if operand == opcode.isa.exec else f"it writes only {opcode.isa.exec}"
    if slot.field not in layout.fields:
        vcc = opcode.isa.vcc
        return None if operand == vcc else f"the short encoding takes only {vcc} as a mask"
    if isinstance(operand, Register) and operand.is_vector:
        if not slot.scalar:
            return _register_problem(instruction, slot, operand)
        is_optional = slot.field == "saddr" or (slot.field == "soffset" and "sbase" in layout)
        if operand == OFF and is_optional and "offset" in layout:
            return None
        return f"its {slot.field} cannot be a vector register"
    if operand == LDS_DIRECT and (opcode.unit is not Unit.VALU or slot.field != "src0"):
        return "only a vector instruction's first source can be lds_direct"
    indexed = slot.field == "src0" and opcode.routine in ("move_from", "move_between")
    is_vector = slot.vector or slot.accumulator or indexed
    if not slot.scalar and (is_vector or takes_only_vgprs(layout, slot)):
        return f"its {slot.field} must be a vector register"
    if isinstance(operand, Constant):
        needs_register = indexed or slot.field in ("sbase", "srsrc", "ssamp", "sdst", "saddr")
        needs_register |= opcode.unit is Unit.SMEM and "offset" in layout
        return f"its {slot.field} must be a register" if needs_register else None
    if opcode.is_matrix:
        return f"its {slot.field} must be a vector register or an inline constant"
    if operand.code in _READ_ONLY and layout[slot.field].width < 8:
        return f"its {slot.field} cannot be {operand}"
    return _register_problem(instruction, slot, operand)


def _register_problem(instruction: Instruction, slot: Slot, register: Register) -> str | None:
    words, traits = operand_words(instruction, slot), instruction.opcode.isa.traits
    if register.count != words:
        return f"its {slot.field} takes {words} register{'s' * (words != 1)}, not {register}"
    if not traits.has(register):
        return f"there is no register {register}"
    if not register.is_vector:
        step = scalar_alignment(words)
        return f"{register} must start at a multiple of {step}" if register.code % step else None
    if traits.aligns_vgprs and words > 1 and register.index % 2:
        return f"{register} must start at an even register"
    is_short_half = slot.field in instruction.opcode.half_operands and not instruction.is_vop3
    if is_short_half and register.index >= _NAMEABLE_HALVES:
        return f"the short encoding names halves only below v{_NAMEABLE_HALVES}"
    if slot.accumulator and not register.is_accumulator:
        return f"its {slot.field} must be an accumulation register, such as a0"
    return None


def _accumulator_problem(instruction: Instruction, layout: Layout) -> str | None:
    chosen: dict[str, Register] = {}
    for slot, operand in instruction.operands():
        if not isinstance(operand, Register) or operand == OFF or slot.accumulator:
            continue
        flag = ACCUMULATOR_BITS.get(slot.field, "")
        if flag not in layout:
            if operand.is_accumulator:
                return f"its {slot.field} cannot be an accumulation register"
        elif chosen.setdefault(flag, operand).is_accumulator != operand.is_accumulator:
            return f"{chosen[flag]} and {operand} must be registers of the same kind"
    return None


def _modifier_problem(instruction: Instruction, layout: Layout) -> str | None:
    values = _modifiers_of(instruction)
    for name, value in compress(zip(MODIFIERS, values, strict=True), values):
        if name not in layout:
            if name == "op_sel" and not value & ~_halves_named(instruction):
                continue
            return f"this encoding has no {name}"
        if not layout[name].holds(value):
            return f"its {name} of {value} does not fit in {layout[name].width} bits"
    if instruction.addr64 and (instruction.offen or instruction.idxen):
        return "addr64 excludes offen and idxen"
    return None


def _halves_named(instruction: Instruction) -> int:
    """The bits of `op_sel` that a short encoding can hold in its registers' numbers."""
    halves = instruction.opcode.half_operands
    registers = ((s, each) for s, each in instruction.operands() if isinstance(each, Register))
    return sum(halves.get(slot.field, 0) for slot, each in registers if each.is_vector)


def _extension_problem(instruction: Instruction) -> str | None:
    opcode, dpp = instruction.opcode, instruction.dpp
    traits, name = opcode.isa.traits, "DPP8" if dpp and dpp.is_dpp8 else "DPP" if dpp else "SDWA"
    if opcode.unit is not Unit.VALU or not opcode.srcs:
        return None  # `_own_problem` has said so.
    if dpp and instruction.sdwa:
        return "it cannot have both DPP and SDWA"
    if instruction.extension not in traits.encodings.extensions:
        return f"{traits.generation.value} has no {name}"
    if instruction.layout.size > 8 and not traits.long_literals:
        return f"only the short encoding can have {name}"
    if _lacks_extension(instruction):
        return f"it has no form with {name}"
    if instruction.literals():
        return f"with {name} it can have no literal"
    if dpp and not dpp.is_dpp8 and dpp_pattern(traits.generation, dpp.control) is None:
        return f"{traits.generation.value} has no DPP pattern {dpp.control:#x}"
    second = instruction.srcs[1:2]
    if dpp and second and not (isinstance(second[0], Register) and second[0].is_vector):
        return "with DPP its src1 must be a vector register"
    return f"a 64-bit operand cannot have this {name}" if _is_too_wide(instruction) else None


def _lacks_extension(instruction: Instruction) -> bool:
    opcode = instruction.opcode
    if opcode.encoding is Encoding.VOP3P:
        return not opcode.row.startswith(("v_dot2", "v_fma_mix"))
    if instruction.sdwa and opcode.reads_destination:
        return opcode.row != "v_pk_fmac_f16"
    return opcode.crosses_lanes or opcode.row.startswith(("v_swap", "v_permlane"))


def _is_too_wide(instruction: Instruction) -> bool:
    opcode, dpp = instruction.opcode, instruction.dpp
    if dpp and not dpp.is_dpp8:
        pattern = dpp_pattern(opcode.isa.generation, dpp.control)
        if pattern and pattern.startswith("row_newbcast"):
            return False
    slots = (*opcode.dsts, *opcode.srcs)
    return any(slot.type.element_bits == 64 and not slot.type.is_mask for slot in slots)


def _dual_problem(first: Instruction, second: Instruction) -> str | None:
    isa = first.opcode.isa
    if Encoding.VOPD not in isa.traits.encodings.layouts or isa.wave_size != 32:
        return "only RDNA3 has dual instructions, and only in waves of 32"
    for half in (first, second):
        if half.opcode.row not in DUAL_NUMBERS:
            return f"{half.opcode.name} cannot be a half of a dual instruction"
        if half.long or half.dpp or half.sdwa:
            return "a dual instruction takes no modifiers"
    if not isa.traits.encodings.layouts[Encoding.VOPD]["op"].holds(DUAL_NUMBERS[first.opcode.row]):
        return f"{first.opcode.name} can only be the second half"
    if first.dsts[0].index % 2 == second.dsts[0].index % 2:
        return "one half must write an even VGPR, and the other an odd one"
    for port, banks in enumerate((_VGPR_BANKS, _VGPR_BANKS, 2)):
        one, other = _read_through(first, port), _read_through(second, port)
        if one and other and one.index % banks == other.index % banks:
            return f"its halves read {one} and {other}, which are in the same bank of registers"
    return None


def _read_through(half: Instruction, port: int) -> Register | None:
    """The VGPR that a half of a dual instruction reads through one of the three ports."""
    sources = (*half.srcs, *half.dsts[: half.opcode.reads_destination])
    source = sources[port] if port < len(sources) else None
    return source if isinstance(source, Register) and source.is_vector else None


def _constant_problem(instruction: Instruction) -> str | None:
    opcode = instruction.opcode
    unit, traits = opcode.unit, opcode.isa.traits
    if unit is Unit.SMEM:
        offsets = (each.bits for each in instruction.srcs if isinstance(each, Constant))
        fits = all(map(instruction.layout["soffset"].holds, offsets))
        return None if fits else "its offset must be 0 to 255 words"
    literals = instruction.literals()
    takes_long_ones = unit is Unit.VALU and traits.long_literals and not opcode.is_matrix
    if literals and instruction.layout.size > 4 and not takes_long_ones:
        return "this encoding takes no literal"
    if None in literals:
        return "no 32-bit literal gives its 64-bit constant"
    if len(literals) > 1:
        return "it has two different literals"
    if unit is Unit.VALU and (reads := constant_bus_reads(instruction)) > 1:
        if traits.constant_bus == 1:
            return "a vector instruction can read only one scalar register or literal"
        if opcode.row.endswith(("rev_b64", "rev_i64")):
            return "a 64-bit shift can read only one scalar register or literal"
        if reads > traits.constant_bus:
            return "a vector instruction can read only two scalar registers or literals"
    return None
