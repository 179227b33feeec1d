"""`mdef` and `mcall`. A macro becomes a function with registers of its own."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gpukern.il.model import Destination, File, Function, Instruction, Register, Source
from gpukern.il.scope import Numbers, Scope
from gpukern.il.shorthands import Writer
from gpukern.il.syntax import Line

_DEFINITION = re.compile(r"mdef\((\d{1,9})\)_out\((\d{1,3})\)_in\((\d{1,3})\)(_outline)?")
_CALL = re.compile(r"mcall\((\d{1,9})\)")


@dataclass
class Macro:
    function: Function
    scope: Scope
    inputs: list[Register]
    outputs: list[Register]


class Macros:
    def __init__(self, numbers: Numbers) -> None:
        self.numbers = numbers
        self.defined: dict[int, Macro] = {}

    def define(self, line: Line) -> Macro:
        match = _DEFINITION.fullmatch(line.mnemonic)
        if not match or line.operands:
            raise line.error("cannot read this macro's head", "write it like mdef(1)_out(1)_in(2)")
        number, outputs, inputs = map(int, match.groups()[:3])
        if number in self.defined:
            raise line.error(f"macro {number} is defined twice", "give this one another number")
        function = Function(self.numbers.function(), name=f"macro{number}", location=line.location)
        function.inlining = "noinline" if match[4] else "always_inline"
        scope = Scope(self.numbers, is_macro=True)
        parameters = []
        for file, count in ((File.MACRO_INPUT, inputs), (File.MACRO_OUTPUT, outputs)):
            parameters.append([self.numbers.temp() for _ in range(count)])
            scope.names.update((Register(file, n), temp) for n, temp in enumerate(parameters[-1]))
        self.defined[number] = Macro(function, scope, *parameters)
        return self.defined[number]

    def called_by(self, line: Line) -> Macro:
        match = _CALL.fullmatch(line.mnemonic)
        if not match:
            raise line.error("cannot read this macro call", "write it like mcall(1) (r0), (r1, r2)")
        macro = self.defined.get(int(match[1]))
        if macro is None:
            hint = "define it above il_cs_2_0, with mdef"
            raise line.error(f"there is no macro {match[1]}", hint)
        if len(line.operands) != len(macro.outputs) + len(macro.inputs):
            takes = f"{len(macro.outputs)} out and {len(macro.inputs)} in"
            hint = "write mcall(N) (OUTPUTS), (INPUTS)"
            raise line.error(f"macro {match[1]} takes {takes}", hint)
        return macro


def call(
    write: Writer, macro: Macro, outputs: Sequence[Destination], inputs: Sequence[Source]
) -> Iterator[Instruction]:
    yield from (write("mov", *pair) for pair in zip(macro.inputs, inputs, strict=True))
    yield write("call", None, number=macro.function.number)
    yield from (write("mov", *pair) for pair in zip(outputs, macro.outputs, strict=True))
