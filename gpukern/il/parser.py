"""IL text to the IL model. It goes line by line, so that one build reports several errors."""

from __future__ import annotations

import re
from dataclasses import replace

from gpukern.core.diagnostics import CompileError, Diagnostic, Location, SourceFile, warning
from gpukern.il import catalyst, literals, macros, metadata, unsupported
from gpukern.il.declarations import Declarations, expect
from gpukern.il.mnemonics import read_opcode
from gpukern.il.model import COMPONENTS, File, Function, Instruction, Module, Register, Source
from gpukern.il.opcodes import Opcode, Type
from gpukern.il.operands import read_destination, read_integer, read_source
from gpukern.il.scope import Numbers, Scope
from gpukern.il.shorthands import SHORTHANDS, Writer
from gpukern.il.syntax import Line, Operand, parse_line, split_comments

MAX_ERRORS = 20

_VERSION = re.compile(r"il_([a-z]+)(_\d+){0,2}")
_VERSION_LINE = re.compile(r"\s*il_[cpvghd]s", re.IGNORECASE)
_ENDINGS = ("end", "endmain", "endfunc")
_STAGES = {"vs": "vertex", "gs": "geometry", "hs": "hull", "ds": "domain"}


def parse(source: SourceFile) -> tuple[Module, list[Diagnostic]]:
    """The module, and warnings. `validator` checks what spans lines."""
    parser = _Parser(Numbers(source.text))
    errors: list[Diagnostic] = []
    lines = split_comments(source)
    version = next((n for n, (code, _) in enumerate(lines, 1) if _VERSION_LINE.match(code)), 0)
    for number, (code, comment) in enumerate(lines, start=1):
        if not code or len(errors) >= MAX_ERRORS:
            continue
        if number < version and not parser.macro and _is_preamble(source, number, code):
            continue
        try:
            _read_line(parser, source, number, code, comment)
        except CompileError as error:
            errors += error.diagnostics
            if parser.module.location is None and not parser.macro:
                break
    if parser.macro and not errors:
        raise CompileError("this macro never ends", parser.macro.function.location, "add 'mend'")
    if errors:
        raise CompileError.of(errors)
    if parser.module.location is None:
        raise CompileError("there is no IL here", Location(source, 1), "start with il_cs_2_0")
    comments = [(n, comment) for n, (code, comment) in enumerate(lines, start=1) if not code]
    catalyst.refuse_unsupported(source, comments)
    metadata.read(parser.module, source, comments)
    catalyst.read(parser.module, source, comments)
    return parser.module, parser.warnings + literals.warnings(parser.module, parser.integers)


def _read_line(parser: _Parser, source: SourceFile, number: int, code: str, comment: str) -> None:
    try:
        parser.read(parse_line(source, number, code, comment))
    except CompileError:
        unsupported.refuse_line(source, number, code)
        raise


def _is_preamble(source: SourceFile, number: int, code: str) -> bool:
    """Whether a line above the version is no IL, as `ShaderType = IL_SHADER_COMPUTE` in a dump."""
    if code.lstrip().lower().startswith(("mdef", "mcall", "mend", "dcl_", "#")):
        return False
    try:
        read_opcode(parse_line(source, number, code, ""))
    except CompileError:
        return True
    return False


def _example(opcode: Opcode) -> str:
    operands = [f"src{n}" for n in range(len(opcode.sources))]
    return ", ".join(["dst"] * bool(opcode.result) + operands + ["NUMBER"] * opcode.numbered)


class _Parser:
    def __init__(self, numbers: Numbers) -> None:
        self.module = Module()
        self.warnings: list[Diagnostic] = []
        self.code: list[Instruction] | None = self.module.main
        self.ended = False
        self.integers: literals.Integers = {}
        self.own_scope, self.macros = Scope(numbers), macros.Macros(numbers)
        self.macro: macros.Macro | None = None
        """The one that is being defined."""

    @property
    def scope(self) -> Scope:
        return self.macro.scope if self.macro else self.own_scope

    @property
    def _declarations(self) -> Declarations:
        return Declarations(self.module, self.scope, self.integers)

    def read(self, line: Line) -> None:
        if line.mnemonic.startswith("mdef") and not self.macro:
            self.macro = self.macros.define(line)
            if self.macro.is_outlined:
                self.module.functions[self.macro.function.number] = self.macro.function
        elif self.macro:
            self._read_in_macro(line, self.macro)
        elif self.module.location is None:
            self._read_version(line)
        elif self.ended:
            raise line.error("there is code after 'end'", "end the main program with 'endmain'")
        elif line.mnemonic in _ENDINGS:
            expect(line, 0, "")
            self.code, self.ended = None, line.mnemonic == "end"
        elif line.mnemonic == "func":
            self._start_function(line)
        else:
            self._read_statement(line, self.code)

    def _read_in_macro(self, line: Line, macro: macros.Macro) -> None:
        if line.mnemonic.startswith(("mdef", "il_", "func")) or line.mnemonic in _ENDINGS:
            raise line.error(f"'{line.mnemonic}' cannot stand in a macro", "add 'mend' above it")
        if line.mnemonic == "mend":
            self.macro = None
        else:
            self._read_statement(line, macro.function.body)

    def _read_statement(self, line: Line, code: list[Instruction] | None) -> None:
        if line.mnemonic.startswith("dcl_") or line.mnemonic in ("def", "defb"):
            self._declarations.read(line)
        elif code is None:
            raise line.error("this instruction is in no function", "put 'func N' above it")
        elif line.mnemonic.startswith("mcall"):
            code += self._read_macro_call(line)
        else:
            instruction = self._read_instruction(line)
            if spell_out := SHORTHANDS.get(instruction.opcode.name):
                code += spell_out(self._writer(line), instruction)
            else:
                code.append(self.scope.instruction(instruction))

    def _writer(self, line: Line) -> Writer:
        return Writer(self.scope, line.location, self._declarations.new_literal)

    def _read_macro_call(self, line: Line) -> list[Instruction]:
        macro = self.macros.called_by(line)
        outputs, inputs = line.operands[: len(macro.outputs)], line.operands[len(macro.outputs) :]
        destinations = [self.scope.destination(read_destination(line, each)) for each in outputs]
        sources = [self.scope.source(self._read_source(line, each, Type.FLOAT)) for each in inputs]
        return self.macros.call(self._writer(line), macro, destinations, sources)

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
        expect(line, 1, "NUMBER")
        number = read_integer(line, line.operands[0])
        words = line.comment.replace(";", " ").split()
        function = Function(number, location=line.location, is_built_in="builtin" in words[1:])
        if "noinline" in words:
            function.inlining = "noinline"
        elif "always_inline" in words:
            function.inlining = "always_inline"
        if words and words[0].isidentifier() and words[0] != function.inlining:
            function.name = words[0]
        promised = re.findall(r"\brestrict:r(\d{1,9})\.([xyzw])\b", line.comment)
        function.restrict = tuple((int(n), COMPONENTS.index(c)) for n, c in promised)
        self.code = function.body
        if self.module.functions.setdefault(number, function) is not function:
            raise line.error(f"function {number} is defined twice", "give this one another number")

    def _read_instruction(self, line: Line) -> Instruction:
        if line.mnemonic == "loop" and line.operands[:1] and line.operands[0].text == "repeat":
            line = replace(line, operands=line.operands[1:])
        opcode, controls = read_opcode(line)
        expect(line, bool(opcode.result) + len(opcode.sources) + opcode.numbered, _example(opcode))
        operands = list(line.operands)
        instruction = Instruction(opcode, controls=controls, location=line.location)
        if opcode.result:
            instruction.destination = read_destination(line, operands.pop(0))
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
        return source
