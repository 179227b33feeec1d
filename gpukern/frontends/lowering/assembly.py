"""Copies a stretch of IL into a kernel, with registers and literals of its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from gpukern.frontends.lowering.emitter import Emitter, Value, components
from gpukern.il import model as il

_Operand = TypeVar("_Operand", il.Source, il.Destination)


def splice(out: Emitter, module: il.Module, arguments: Sequence[Value]) -> Value:
    """Each argument is repeated to fill r1, r2 and so on. Gives r0."""
    operands = [each for code in module.main for each in (code.destination, *code.sources) if each]
    named = {each.register.number for each in operands if each.register.file is il.File.TEMP}
    renamed = {
        il.Register(il.File.LITERAL, number): out.new_literal(words)
        for number, words in module.literals.items()
    }
    out.keep()
    for number in sorted({0, *named}):
        register = out.allocate(4)
        start = arguments[number - 1] if 0 < number <= len(arguments) else (0,)
        out.assign(register, (start * 4)[:4])
        renamed[il.Register(il.File.TEMP, number)] = register[0].register

    def rename(operand: _Operand) -> _Operand:
        return replace(operand, register=renamed.get(operand.register, operand.register))

    for code in module.main:
        destination = code.destination and rename(code.destination)
        copy = out.emit(code.opcode, destination, tuple(map(rename, code.sources)), code.controls)
        copy.number, copy.unroll = code.number, code.unroll
    return components(renamed[il.Register(il.File.TEMP, 0)])
