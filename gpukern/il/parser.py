"""IL text to the IL model. It goes line by line, so that one build reports several errors."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace

from gpukern.diagnostics import CompileError, Diagnostic, Location, SourceFile, warning
from gpukern.il import metadata
from gpukern.il.mnemonics import check_controls, read_opcode, split_mnemonic
from gpukern.il.model import File, Function, Image, Index, Instruction, Module, Register, Source
from gpukern.il.opcodes import Opcode, Type
from gpukern.il.operands import (
    read_destination,
    read_integer,
    read_register,
    read_source,
    read_word,
)
from gpukern.il.syntax import Line, Operand, parse_line, split_comments

MAX_ERRORS = 20
MAX_ELEMENTS = 4096
"""Of a constant buffer or an indexed temporary."""

_VERSION = re.compile(r"il_([a-z]+)(_\d+){0,2}")
_STAGES = {"vs": "vertex", "gs": "geometry", "hs": "hull", "ds": "domain"}


def parse(source: SourceFile) -> tuple[Module, list[Diagnostic]]:
    """The module, and warnings. `validator` checks what spans lines."""
    parser = _Parser()
    errors: list[Diagnostic] = []
    lines = split_comments(source)
    for number, (code, comment) in enumerate(lines, start=1):
        if not code or len(errors) >= MAX_ERRORS:
            continue
        try:
            parser.read(parse_line(source, number, code, comment))
        except CompileError as error:
            errors += error.diagnostics
            if parser.module.location is None:
                break
    if errors:
        raise CompileError.of(errors)
    if parser.module.location is None:
        raise CompileError("there is no IL here", Location(source, 1), "start with il_cs_2_0")
    comments = [(n, comment) for n, (code, comment) in enumerate(lines, start=1) if not code]
    metadata.read(parser.module, source, comments)
    return parser.module, parser.warnings


def _expect(line: Line, count: int, example: str) -> None:
    if len(line.operands) != count:
        plural = "" if count == 1 else "s"
        message = f"'{line.mnemonic}' takes {count} operand{plural}, not {len(line.operands)}"
        raise line.error(message, f"write {line.mnemonic} {example}".rstrip())


def _example(opcode: Opcode) -> str:
    operands = [f"src{n}" for n in range(len(opcode.sources))]
    return ", ".join(["dst"] * bool(opcode.result) + operands + ["NUMBER"] * opcode.numbered)


class _Parser:
    def __init__(self) -> None:
        self.module = Module()
        self.warnings: list[Diagnostic] = []
        self.code: list[Instruction] | None = self.module.main
        self.ended = False
        # A literal may be declared again, and then means its nearest declaration above.
        self.renamed_literals: dict[int, int] = {}

    def read(self, line: Line) -> None:
        if self.module.location is None:
            self._read_version(line)
        elif self.ended:
            raise line.error("there is code after 'end'", "end the main program with 'endmain'")
        elif line.mnemonic in ("end", "endmain", "endfunc"):
            _expect(line, 0, "")
            self.code, self.ended = None, line.mnemonic == "end"
        elif line.mnemonic == "func":
            self._start_function(line)
        elif line.mnemonic.startswith("dcl_"):
            name, controls = split_mnemonic(line, _DECLARATIONS)
            declare, allowed = _DECLARATIONS[name]
            check_controls(line, name, controls, allowed.split())
            if self.module.is_pixel_shader and re.search("lds|thread", name):
                raise line.error(f"a pixel shader has no '{name}'", "start with il_cs_2_0")
            declare(self, line, controls)
        elif self.code is None:
            raise line.error("this instruction is in no function", "put 'func N' above it")
        else:
            self.code.append(self._read_instruction(line))

    def _read_version(self, line: Line) -> None:
        match = _VERSION.fullmatch(line.mnemonic)
        if match and match[1] in _STAGES:
            message = f"{_STAGES[match[1]]} shaders are not supported"
            raise line.error(message, "kernels start with il_cs_2_0 or il_ps_2_0")
        if not match or match[1] not in ("cs", "ps"):
            raise line.error("IL starts with its version", "put il_cs_2_0 above this line")
        self.module.location = line.location
        self.module.is_pixel_shader = match[1] == "ps"

    def _start_function(self, line: Line) -> None:
        _expect(line, 1, "NUMBER")
        number = read_integer(line, line.operands[0])
        words = line.comment.replace(";", " ").split()
        function = Function(number, location=line.location)
        if "noinline" in words:
            function.inlining = "noinline"
        elif "always_inline" in words:
            function.inlining = "always_inline"
        if words and words[0].isidentifier() and words[0] != function.inlining:
            function.name = words[0]
        self.code = function.body
        if self.module.functions.setdefault(number, function) is not function:
            raise line.error(f"function {number} is defined twice", "give this one another number")

    def _read_instruction(self, line: Line) -> Instruction:
        opcode, controls = read_opcode(line)
        _expect(line, bool(opcode.result) + len(opcode.sources) + opcode.numbered, _example(opcode))
        operands = list(line.operands)
        instruction = Instruction(opcode, controls=controls, location=line.location)
        if opcode.result:
            destination = read_destination(line, operands.pop(0))
            register = self._rename(destination.register)
            instruction.destination = replace(destination, register=register)
        if opcode.numbered:
            instruction.number = read_integer(line, operands.pop())
        instruction.sources = tuple(
            self._read_source(line, operand, kind)
            for operand, kind in zip(operands, opcode.sources, strict=True)
        )
        instruction.volatile = line.comment == "volatile"
        if unroll := re.fullmatch(r"unroll:([0-9]{1,9})", line.comment):
            instruction.unroll = int(unroll[1])
        return instruction

    def _read_source(self, line: Line, operand: Operand, kind: Type) -> Source:
        if operand.text in ("0", "1"):
            message = f"a bare {operand.text} is read as the swizzle constant {operand.text}.0"
            hint = "it is a float even in an integer instruction; dcl_literal gives any value"
            self.warnings.append(warning(message, line.locate(operand), hint))
            return Source(Register(File.TEMP), operand.text * 4)
        source = read_source(line, operand)
        if kind.is_pair and source.swizzle[1] * 3 == source.swizzle[1:]:
            # On a 64-bit operand, `.zw` repeats as a pair.
            source = replace(source, swizzle=source.swizzle[:2] * 2)
        if self.renamed_literals:
            source = replace(source, register=self._rename(source.register))
        return source

    def _rename(self, register: Register) -> Register:
        if register.file is File.LITERAL:
            number = self.renamed_literals.get(register.number, register.number)
            return Register(File.LITERAL, number)
        if register.index and (source := register.index.source):
            source = replace(source, register=self._rename(source.register))
            return replace(register, index=Index(register.index.offset, source))
        return register

    def declare_literal(self, line: Line, controls: dict[str, str]) -> None:
        _expect(line, 5, "l0, X, Y, Z, W")
        name = _declared_register(line, File.LITERAL, "l0, X, Y, Z, W").number
        x, y, z, w = (read_word(line, operand) for operand in line.operands[1:])
        literals = self.module.literals
        if literals.setdefault(name, (x, y, z, w)) != (x, y, z, w) or name in self.renamed_literals:
            number = self.renamed_literals[name] = max(literals) + 1
            literals[number] = (x, y, z, w)

    def declare_constant_buffer(self, line: Line, controls: dict[str, str]) -> None:
        _declare_elements(line, File.CONSTANTS, self.module.constant_buffers)

    def declare_array(self, line: Line, controls: dict[str, str]) -> None:
        _declare_elements(line, File.ARRAY, self.module.arrays)

    def declare_uav(self, line: Line, controls: dict[str, str]) -> None:
        _expect(line, 0, "")
        if controls.get("access") == "private":
            self.module.private_uavs[int(controls["id"])] = int(controls.get("length", 0))
        else:
            self.module.uavs.add(int(controls["id"]))

    def declare_lds(self, line: Line, controls: dict[str, str]) -> None:
        _expect(line, 1, "BYTES")
        size = read_integer(line, line.operands[0])
        if size < 0:
            raise line.error("an LDS size cannot be negative", "it counts bytes", line.operands[0])
        self.module.lds[int(controls["id"])] = size

    def declare_group_size(self, line: Line, controls: dict[str, str]) -> None:
        sizes = [read_integer(line, operand) for operand in line.operands]
        if not 1 <= len(sizes) <= 3 or min(sizes) < 1:
            hint = f"write {line.mnemonic} 64, or {line.mnemonic} 8, 8, 1"
            raise line.error("a group size is one to three positive numbers", hint)
        x, y, z = (*sizes, 1, 1)[:3]
        self.module.group_size = (x, y, z)

    def declare_lds_per_item(self, line: Line, controls: dict[str, str]) -> None:
        _expect(line, 1, "WORDS")
        words = self.module.lds_words_per_item = read_integer(line, line.operands[0])
        if words not in range(4, 65, 4):
            hint = "it counts words: a multiple of 4, up to 64"
            raise line.error(f"a work-item cannot own {words} words of LDS", hint, line.operands[0])

    def declare_lds_sharing(self, line: Line, controls: dict[str, str]) -> None:
        if len(controls) != 1:
            raise line.error("which sharing mode?", "add _wavefrontRel or _wavefrontAbs")
        self.module.lds_sharing = next(iter(controls)).removeprefix("wavefront")

    def declare_image(self, line: Line, controls: dict[str, str]) -> None:
        _expect(line, 0, "")
        shape, _, unnormalized = controls["type"].partition(",")
        image = Image(shape, not unnormalized, controls.get("fmtx", "unknown"))
        self.module.images[int(controls["id"])] = image

    def declare_output(self, line: Line, controls: dict[str, str]) -> None:
        _expect(line, 1, "o0")
        self.module.outputs.add(_declared_register(line, File.OUTPUT, "o0").number)

    def declare_nothing(self, line: Line, controls: dict[str, str]) -> None:
        """For declarations that only repeat what the code shows."""


def _declared_register(line: Line, file: File, example: str) -> Register:
    register = read_register(line, line.operands[0])
    if register.file is not file:
        message = f"'{line.mnemonic}' cannot declare '{line.operands[0].text}'"
        raise line.error(message, f"write {line.mnemonic} {example}", line.operands[0])
    return register


def _declare_elements(line: Line, file: File, sizes: dict[int, int]) -> None:
    example = f"{file.value}0[SIZE]"
    _expect(line, 1, example)
    register = _declared_register(line, file, example)
    index = register.index
    if index is None or index.source or not 0 < index.offset <= MAX_ELEMENTS:
        hint = "it counts 16-byte elements"
        raise line.error(f"the size must be from 1 to {MAX_ELEMENTS}", hint, line.operands[0])
    sizes[register.number] = max(index.offset, sizes.get(register.number, 0))


_DECLARATIONS: dict[str, tuple[Callable[[_Parser, Line, dict[str, str]], None], str]] = {
    "dcl_literal": (_Parser.declare_literal, ""),
    "dcl_cb": (_Parser.declare_constant_buffer, ""),
    "dcl_indexed_temp_array": (_Parser.declare_array, ""),
    "dcl_raw_uav": (_Parser.declare_uav, "id"),
    "dcl_typeless_uav": (_Parser.declare_uav, "id stride length access"),
    "dcl_lds": (_Parser.declare_lds, "id"),
    "dcl_num_thread_per_group": (_Parser.declare_group_size, ""),
    "dcl_max_thread_per_group": (_Parser.declare_nothing, ""),
    "dcl_total_num_thread_group": (_Parser.declare_nothing, ""),
    "dcl_global_flags": (_Parser.declare_nothing, ""),
    "dcl_input": (_Parser.declare_nothing, "position generic interp usage"),
    "dcl_output": (_Parser.declare_output, "generic color usage"),
    "dcl_resource": (_Parser.declare_image, "id type fmtx fmty fmtz fmtw"),
    "dcl_lds_size_per_thread": (_Parser.declare_lds_per_item, ""),
    "dcl_lds_sharing_mode": (_Parser.declare_lds_sharing, "wavefrontrel wavefrontabs"),
}
