"""The `Family` of the VLIW chips. Each method names the module that does the work."""

from __future__ import annotations

import re
from dataclasses import replace

from gpukern.core.binary import Binary, Origin
from gpukern.core.chips import Chip
from gpukern.core.options import Options
from gpukern.emulator.images import Setup
from gpukern.emulator.lifting import Lifted
from gpukern.emulator.stepping.outstanding import Effect
from gpukern.families.catalyst import CatalystNotes
from gpukern.families.interface import Family, RegisterNames
from gpukern.families.vliw import arithmetic, assemble, catalyst, codegen, isa, lift, timing
from gpukern.families.vliw.chips import CAYMAN
from gpukern.families.vliw.isa import disassembly
from gpukern.families.vliw.isa.forms import SLOT_NAMES
from gpukern.families.vliw.isa.liveness import liveness
from gpukern.families.vliw.lift import outstanding
from gpukern.ir.model import Kernel
from gpukern.ir.pipeline import Observer
from gpukern.isa.disassembly import Disassembly, Row
from gpukern.isa.lines import Line, Warn
from gpukern.timing.arithmetic import Arithmetic
from gpukern.timing.steps import Code


class Vliw(Family):
    name = "VLIW"
    example_chip = "cypress"
    listing_pattern = re.compile(r"(\d+\s+)?([xyzwt]:\s*[A-Z]|ALU|TEX|VTX|MEM_|EXP_)")
    registers = RegisterNames("GPR", "R", "Registers of four words: each work-item has its own")

    def generate(self, kernel: Kernel, chip: Chip, options: Options, observe: Observer) -> Binary:
        return codegen.generate(kernel, chip, options, observe)

    def assemble(self, code: list[Line], header: Binary, warn: Warn) -> Binary:
        return assemble.assemble(code, header)

    def mnemonics(self, chip: Chip) -> list[str]:
        tables = (isa.ALU, isa.CF, isa.FETCH)
        return [name for table in tables for name in table if table[name].runs_on(chip)]

    def disassemble(self, binary: Binary) -> Disassembly:
        return disassembly.disassemble(binary)

    def first_rows(self, binary: Binary, count: int) -> list[Row]:
        return disassembly.first_rows(binary, count)

    def slot_names(self, chip: Chip) -> str:
        return isa.CHANNELS if chip.generation is CAYMAN else SLOT_NAMES

    def analysed(self, binary: Binary) -> Binary:
        generation = binary.chip.generation
        program = isa.decode(binary.code, generation)
        return replace(
            binary,
            origins={each.address: Origin() for each in isa.instructions(program)},
            live_ranges=liveness(program),
            stack_entries=isa.stack_entries(program, generation),
        )

    def with_catalyst_state(self, binary: Binary, notes: CatalystNotes) -> Binary:
        return catalyst.with_state(binary, notes)

    def lift(self, binary: Binary, setup: Setup, stepwise: bool = False) -> Lifted:
        return lift.lift(binary, setup, stepwise)

    def access_effects(self, binary: Binary) -> dict[int, Effect]:
        return dict(outstanding.effects(binary))

    def arithmetic(self, binary: Binary) -> Arithmetic:
        return arithmetic.arithmetic(binary)

    def timed_code(self, binary: Binary) -> Code:
        return timing.VliwCode(binary)
