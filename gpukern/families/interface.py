"""All that the rest of gpukern may ask of a family of chips, after Cranelift's `TargetIsa`."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from gpukern import emulator
from gpukern.core.abi import Library
from gpukern.core.binary import Binary
from gpukern.core.chips import Chip
from gpukern.core.diagnostics import CompileError, Error, Location, SourceFile
from gpukern.core.objects import CodeObject, ExportedKernel, Places
from gpukern.core.options import Options
from gpukern.emulator.images import Setup
from gpukern.emulator.lifting import Lifted
from gpukern.emulator.stepping.outstanding import Effect
from gpukern.families.catalyst import CatalystNotes
from gpukern.ir.model import Kernel
from gpukern.ir.pipeline import Observer
from gpukern.isa.disassembly import Disassembly, Row, stats_of
from gpukern.isa.lines import Line, Warn
from gpukern.timing.arithmetic import Arithmetic
from gpukern.timing.steps import Code


class RegisterNames(NamedTuple):
    """How the views speak of a work-item's registers."""

    name: str
    prefix: str
    """What stands before a register's number in a listing."""
    meaning: str


class Family(ABC):
    name: str
    example_chip: str
    """The chip that a hint suggests."""
    listing_pattern: re.Pattern[str]
    """Matches the start of a line that only this family's listings have."""
    registers: RegisterNames

    # Making machine code.

    @abstractmethod
    def generate(self, kernel: Kernel, chip: Chip, options: Options, observe: Observer) -> Binary:
        """Compiles optimised SSA. `observe` is shown the kernel after each further pass."""

    @abstractmethod
    def assemble(self, code: list[Line], header: Binary, warn: Warn) -> Binary:
        """Gives `header`, which holds what the listing's directives say, with these lines' code."""

    def assemble_file(self, source: SourceFile, chip: Chip, warn: Warn) -> list[Binary]:
        """The kernels of a whole `.s` file, as LLVM writes one for amdhsa."""
        message = f"this is a file for amdhsa, which {chip.name} does not have"
        raise CompileError(message, Location(source, 1), "choose the chip that it was made for")

    @abstractmethod
    def mnemonics(self, chip: Chip) -> list[str]:
        """The names of the chip's instructions."""

    # Reading it.

    @abstractmethod
    def disassemble(self, binary: Binary) -> Disassembly: ...

    @abstractmethod
    def first_rows(self, binary: Binary, count: int) -> list[Row]:
        """The listing of about `count` instructions, without decoding the rest."""

    def abridged(self, binary: Binary, count: int) -> Disassembly | None:
        """Only the first rows, and no blocks. None if the whole would not be much more work."""
        if binary.counts is None or binary.counts.instructions < 4 * count:
            return None
        return Disassembly("", self.first_rows(binary, count), stats_of(binary, binary.counts), [])

    def slot_names(self, chip: Chip) -> str:
        """A letter for each slot of a bundle, if the chip has bundles."""
        return ""

    # Other compilers' code.

    @abstractmethod
    def analysed(self, binary: Binary) -> Binary:
        """Adds what only our own compiler records: instructions' addresses and live registers."""

    @abstractmethod
    def with_catalyst_state(self, binary: Binary, notes: CatalystNotes) -> Binary:
        """Adds the register counts, preloads and bindings that a Catalyst binary asks for."""

    def kernels_of(
        self, source: CodeObject, library: Library | None
    ) -> dict[str, Callable[[], Binary]]:
        """By name, what links each kernel of a code object, or raises `Error`."""
        raise Error(f"{self.name} chips have no amdhsa objects")

    def exported(self, binary: Binary, places: Places) -> ExportedKernel:
        """The kernel as a code object has it. Only for chips with pointers of 64 bits."""
        raise Error(f"{self.name} chips have no amdhsa objects")

    # Running it.

    @abstractmethod
    def lift(self, binary: Binary, setup: Setup, stepwise: bool = False) -> Lifted:
        """Gives lane IR, or raises `CompileError` for code that the chip would run wrongly."""

    def load(self, binary: Binary) -> emulator.Executable:
        """Lifts the code for `emulator.run`, unless that has been done."""
        return emulator.load(binary, self.lift)

    @abstractmethod
    def access_effects(self, binary: Binary) -> dict[int, Effect]:
        """The accesses that the instruction at each address starts or waits for, for the
        debugger."""

    @abstractmethod
    def timed_code(self, binary: Binary) -> Code:
        """The code as the timing model sees it, with the family's figures."""

    @abstractmethod
    def arithmetic(self, binary: Binary) -> Arithmetic:
        """The floating-point operations of each instruction, and the chip's peak."""
