"""The directives that say what a launch must know: printed from a `Binary`, and read back.

Saved programs hold them too, so a directive keeps its meaning in every later release.
"""

from __future__ import annotations

import re
import shlex
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from gpukern.core.abi import (
    CONSTANT_DATA_ADDRESS,
    MAX_CONSTANT_DATA,
    MAX_PROGRAM_DATA,
    PROGRAM_DATA_ADDRESS,
    Binding,
    Hidden,
    HiddenArgument,
    Library,
    Preload,
    Preloaded,
    Table,
)
from gpukern.core.binary import (
    Binary,
    Guard,
    Space,
    Variable,
    WordType,
    WordTypes,
)
from gpukern.core.chips import Chip, Feature, round_up
from gpukern.core.diagnostics import SourceFile, did_you_mean
from gpukern.core.guards import Rule
from gpukern.core.images import IMAGE_AXES, Sampler
from gpukern.core.signature import (
    MAX_DIMENSIONS,
    SCALAR_SIZES,
    DataType,
    Field,
    Kind,
    Message,
    Parameter,
    Signature,
)
from gpukern.isa.lines import Line, read_each, split

_Choice = TypeVar("_Choice")
_SLOT_BYTES, _DATA_PER_LINE, _LARGEST = 16, 32, 1 << 24
_LAST_REGISTER, _MOST_VGPRS = 511, 256
_KINDS = {kind.name.lower(): kind for kind in Kind}
_WRITABLE = (Kind.GLOBAL, Kind.UAV, Kind.GLOBAL_BUFFER, Kind.OUTPUT)
_FLAGS = {"const": "const", "restrict": "restrict", "normalized": "normalized", "image": "is_image"}
_FLAGS["strided"] = "is_strided"
_MARKS = ("plain", "pixel_shader", "any_groups")
_NUMBERS = ("dimensions", "own_bytes", "alignment")
_MOST = {"dimensions": MAX_DIMENSIONS, "slot": 127}
_TABLES = {table.name.lower(): table for table in Table}
_PRELOADS = {what.value: what for what in Preload}
_INDICES = {Preload.GROUP_ID: 2, Preload.ARGUMENT_WORD: 1023}
"""The last index of the sources that are always written with one."""
_OF_PARAMETERS = (Preload.RESOURCE, Preload.IMAGE)
_SIZES = {
    "lds": "lds_bytes",
    "scratch": "scratch_bytes",
    **{n: n for n in ("gprs", "agprs", "sgprs")},
}


def write(binary: Binary) -> Iterator[str]:
    yield from _kernel(binary)
    yield from _arguments(binary.signature, binary.chip)
    yield from _uses(binary)
    yield from map(_message, binary.signature.messages)
    yield from _resources(binary)
    for variable in binary.variables:
        if variable.space is Space.GLOBAL:
            yield from _constant(variable)


def checked(binary: Binary) -> Binary:
    """A file's numbers get the limits that a listing's directives have."""
    read(split(SourceFile("", "\n".join(write(replace(binary, variables=()))))), binary.chip)
    filled = max((each.register + each.what.words for each in binary.preloads), default=0)
    return replace(binary, sgprs=max(binary.sgprs, filled))


def guards(binary: Binary) -> Iterator[str]:
    """They name addresses and registers, so they hold only for the code with this checksum."""
    if binary.guards:
        yield _line("guarded_code", checksum(binary.code))
    for guard in binary.guards:
        yield _line("guard", hex(guard.address), guard.rule.to_json(), *guard.registers)


def checksum(code: bytes) -> str:
    return f"{zlib.crc32(code):08x}"


def _kernel(binary: Binary) -> Iterator[str]:
    signature = binary.signature
    marks = zip(
        _MARKS, (signature.plain, signature.is_pixel_shader, not binary.sees_groups), strict=True
    )
    yield _line("kernel", signature.name, *(mark for mark, applies in marks if applies))
    if binary.wave_size != binary.chip.default_wave_size:
        yield _line("wave_size", binary.wave_size)
    if signature.group_size:
        yield _line("group_size", *signature.group_size)
    if binary.max_group_size:
        yield _line("max_group_size", binary.max_group_size)
    if binary.cu_mode:
        yield _line("cu_mode")
    if binary.id_dimensions != 3:
        yield _line("id_dimensions", binary.id_dimensions)


def _uses(binary: Binary) -> Iterator[str]:
    """What the code does with its arguments."""
    signature = binary.signature
    if binary.written != _usually_written(signature):
        names = (each.name for each in signature.parameters)
        yield _line("written", *(name for name in names if name in binary.written))
    if signature.plain:
        needs = (f"{name}={size}" if size else name for name, size in binary.needed.items())
        yield _line("needed", *needs)
    for name, (leading, repeated) in binary.word_types.items():
        letters = ["".join(each.value for each in part) for part in (leading, repeated)]
        yield _line("types", name, *filter(None, [letters[0], letters[1] and f"{letters[1]}..."]))
    if binary.float_mode != binary.chip.float_mode:
        yield _line("float_mode", f"{binary.float_mode:#x}")
    if binary.hidden_arguments is not None:
        yield _line("hidden_arguments", binary.hidden_arguments, binary.library.value)
    if binary.hidden:
        yield _line("hidden_at", *(f"{what.value}={offset}" for what, offset in binary.hidden))


def _message(message: Message) -> str:
    return _line("message", "assert" if message.is_failure else "print", message.to_json())


def _resources(binary: Binary) -> Iterator[str]:
    for name, field in _SIZES.items():
        if size := getattr(binary, field):
            yield _line(name, size)
    for each in binary.preloads:
        source = _source(binary.signature, each.what, each.index)
        yield _line("preload", f"s{each.register}", *source)
    for binding in binary.bindings:
        words = _source(binary.signature, binding.what, binding.index)
        words += [f"stride={binding.stride}"] if binding.stride != 1 else []
        words += [] if binding.cached else ["uncached"]
        yield _line("bind", binding.table.name.lower(), binding.slot, *words)


def _constant(table: Variable) -> Iterator[str]:
    directive = "variable" if table.writable else "constant"
    yield _line(directive, table.name, hex(table.address), table.size, table.element_size)
    for start in range(0, len(table.data), _DATA_PER_LINE):
        yield _line("data", table.data[start : start + _DATA_PER_LINE].hex())


def _line(name: str, *words: object) -> str:
    return f".{name} {shlex.join(map(str, words))}".rstrip()


def _source(signature: Signature, what: Preload, index: int) -> list[object]:
    if what in _OF_PARAMETERS:
        return [what.value, signature.parameters[index].name]
    return [what.value, index] if index or what in _INDICES else [what.value]


def _usually_written(signature: Signature) -> frozenset[str]:
    return frozenset(p.name for p in signature.parameters if p.kind in _WRITABLE and not p.const)


def _next_offset(before: Sequence[Parameter], parameter: Parameter, chip: Chip) -> int:
    """Chips with 64-bit pointers lay arguments out as C does a struct's fields."""
    if not before:
        return 0
    last = before[-1]
    if chip.pointer_bits == 32:
        size = last.type.size if last.kind is Kind.VALUE else 1
        return round_up(last.offset + size, _SLOT_BYTES)
    size = _bytes_of(parameter)
    return round_up(last.offset + _bytes_of(last), max(1, size & -size))


def _bytes_of(parameter: Parameter) -> int:
    return {Kind.VALUE: parameter.type.size, Kind.LOCAL: 4}.get(parameter.kind, 8)


def _arguments(signature: Signature, chip: Chip) -> Iterator[str]:
    structs: dict[DataType, str] = {}
    for number, each in enumerate(signature.parameters):
        yield from _struct(each.type, structs)
        words = [word for word, field in _FLAGS.items() if getattr(each, field)]
        words += [f"{name}={getattr(each, name)}" for name in _NUMBERS if getattr(each, name)]
        words += [f"shape={each.image_kind}"] if each.image_kind != "image2d" else []
        words += [f"sampler={each.sampler.code}"] if each.sampler else []
        words += [f"slot={each.slot}"] if each.slot is not None else []
        if each.offset != _next_offset(signature.parameters[:number], each, chip):
            words.append(f"offset={each.offset}")
        type_ = structs.get(each.type, each.type)
        yield _line("argument", each.name, each.kind.name.lower(), type_, *words)


def _struct(type_: DataType, names: dict[DataType, str]) -> Iterator[str]:
    if not type_.fields or type_ in names:
        return
    for field in type_.fields:
        yield from _struct(field.type, names)
    namesakes = sum(other.name == type_.name for other in names)
    names[type_] = type_.name + "+" * namesakes
    yield _line("struct", names[type_], type_.size)
    for field in type_.fields:
        inner = names.get(field.type, field.type)
        yield _line("field", field.name, inner, field.offset, *field.shape)


def read(lines: list[Line], chip: Chip, name: str = "") -> Binary:
    """A `Binary` with what the directives declare, and no code yet."""
    reader = _Reader(chip, name or "kernel")
    read_each(lines, reader.read)
    return reader.binary()


def _name_of(line: Line) -> str:
    return line.text.split()[0].removeprefix(".")


class _Reader:
    def __init__(self, chip: Chip, name: str) -> None:
        self.chip, self.signature = chip, Signature(name)
        self.fields: dict[str, Any] = {"gprs": 0, "preloads": (), "bindings": (), "guards": ()}
        self.structs: dict[str, DataType] = {}
        self.constants: list[tuple[Variable, bytearray]] = []
        self.is_named = False
        self.line: Line

    def read(self, line: Line) -> None:
        self.line, name = line, _name_of(line)
        if name not in DIRECTIVES:
            hint = did_you_mean(name, DIRECTIVES, f"the directives are {', '.join(DIRECTIVES)}")
            raise line.error(f"unknown directive '.{name}'", hint)
        method, form = DIRECTIVES[name]
        try:
            method(self, *shlex.split(line.text)[1:])
        except (ValueError, TypeError, LookupError):
            hint = f"it should read .{name} {form}"
            raise line.error("cannot read this directive", hint) from None

    def binary(self) -> Binary:
        chip = self.chip
        names = [
            each.name
            for each in self.signature.explicit
            if not each.own_bytes and each.kind is not Kind.SAMPLER
        ]
        usual = {"written": _usually_written(self.signature), "needed": dict.fromkeys(names, 0)}
        variables = tuple(replace(variable, data=bytes(data)) for variable, data in self.constants)
        fields: dict[str, Any] = {
            "wave_size": chip.default_wave_size,
            "float_mode": chip.float_mode,
        }
        fields |= usual | self.fields
        return Binary(self.chip, self.signature, b"", variables=variables, **fields)

    def _number(self, text: str, least: int = 0) -> int:
        return self.line.integer(text, least, _LARGEST)

    def _choice(self, what: str, word: str, choices: dict[str, _Choice]) -> _Choice:
        if word not in choices:
            hint = f"it is one of: {', '.join(choices) or 'none so far'}"
            raise self.line.error(f"unknown {what} '{word}'", did_you_mean(word, choices, hint))
        return choices[word]

    def _word(self, what: str, word: str, words: Iterable[str]) -> str:
        return self._choice(what, word, {each: each for each in words})

    def _type(self, name: str) -> DataType:
        known = {each: DataType.of(each) for each in SCALAR_SIZES} | self.structs
        return self.structs.get(name) or DataType.named(name) or self._choice("type", name, known)

    def _parameter(self, name: str) -> int:
        numbers = {each.name: n for n, each in enumerate(self.signature.parameters)}
        return self._choice("argument", name, numbers)

    def _source(self, what: str, index: str = "0") -> tuple[Preload, int]:
        source = self._choice("source", what, _PRELOADS)
        if source in _OF_PARAMETERS:
            return source, self._parameter(index)
        return source, self.line.integer(index, 0, _INDICES.get(source, 15))

    def kernel(self, name: str, *marks: str) -> None:
        if self.is_named:
            raise self.line.error("a listing holds one kernel", "give each a cell or a file")
        self.is_named = True
        for mark in marks:
            self._word("mark", mark, _MARKS)
        plain, is_pixel_shader, any_groups = (mark in marks for mark in _MARKS)
        named = replace(self.signature, name=name)
        self.signature = replace(named, plain=plain, is_pixel_shader=is_pixel_shader)
        self.fields["sees_groups"] = not any_groups

    def group_size(self, x: str, y: str = "1", z: str = "1") -> None:
        width, height, depth = (self._number(each.rstrip(","), 1) for each in (x, y, z))
        if width * height * depth > self.chip.max_group_size:
            hint = f"the limit is {self.chip.max_group_size}"
            raise self.line.error("this group is too large", hint)
        self.signature = replace(self.signature, group_size=(width, height, depth))

    def wave_size(self, lanes: str) -> None:
        sizes = self.chip.wave_sizes or (self.chip.default_wave_size,)
        self.fields["wave_size"] = self._choice("wave size", lanes, {str(n): n for n in sizes})

    def max_group_size(self, size: str) -> None:
        self.fields["max_group_size"] = self.line.integer(size, 1, self.chip.max_group_size)

    def cu_mode(self) -> None:
        self.fields["cu_mode"] = True

    def id_dimensions(self, count: str) -> None:
        self.fields["id_dimensions"] = self.line.integer(count, 1, 3)

    def argument(self, name: str, kind: str, type_: str, *words: str) -> None:
        others = self.signature.parameters
        if any(each.name == name for each in others):
            raise self.line.error(f"there is an argument '{name}' already", "rename one of them")
        fields: dict[str, Any] = {"offset": -1}
        for key, _, value in (word.partition("=") for word in words):
            if key == "sampler":
                fields[key] = Sampler.of_code(self._number(value))
            elif key == "shape":
                fields["image_kind"] = self._word("shape", value, IMAGE_AXES)
            elif value:
                self._word("setting", key, ("offset", "slot", *_NUMBERS))
                fields[key] = self.line.integer(value, 0, _MOST.get(key, 1 << 16))
            else:
                fields[self._choice("flag", key, _FLAGS)] = True
        parameter = Parameter(name, self._choice("kind", kind, _KINDS), self._type(type_), **fields)
        if parameter.offset < 0:
            parameter = replace(parameter, offset=_next_offset(others, parameter, self.chip))
        self.signature = replace(self.signature, parameters=(*others, parameter))

    def struct(self, name: str, size: str) -> None:
        self.structs.pop(name, None)
        self.structs[name] = DataType(name.rstrip("+"), self._number(size, 1))

    def field(self, name: str, type_: str, offset: str, *shape: str) -> None:
        owner, struct = list(self.structs.items())[-1]
        lengths = tuple(map(self._number, shape))
        field = Field(name, self._type(type_), self._number(offset), lengths)
        if field.offset + field.size > struct.size or name in (each.name for each in struct.fields):
            raise ValueError(name)
        self.structs[owner] = replace(struct, fields=(*struct.fields, field))

    def written(self, *names: str) -> None:
        for name in names:
            self._parameter(name)
        self.fields["written"] = frozenset(names)

    def needed(self, *words: str) -> None:
        sizes = {name: size or "0" for name, _, size in (word.partition("=") for word in words)}
        for name in sizes:
            self._parameter(name)
        self.fields["needed"] = {name: self._number(size) for name, size in sizes.items()}

    def types(self, name: str, *words: str) -> None:
        self._parameter(name)
        parts = {
            "repeated" if word.endswith("...") else "leading": tuple(
                map(WordType, word.rstrip("."))
            )
            for word in words
        }
        self.fields["word_types"] = self.fields.get("word_types", {}) | {name: WordTypes(**parts)}

    def hidden_arguments(self, offset: str, library: str = "libclc") -> None:
        self.fields["library"] = self._choice("library", library, {e.value: e for e in Library})
        self.fields["hidden_arguments"] = self.line.integer(offset, 0, 1 << 16)

    def hidden_at(self, *words: str) -> None:
        known = {each.value: each for each in Hidden}
        self.fields["hidden"] = self.fields.get("hidden", ()) + tuple(
            HiddenArgument(
                self._choice("hidden argument", name, known), self.line.integer(at, 0, 1 << 16)
            )
            for name, at in (word.split("=") for word in words)
        )

    def float_mode(self, bits: str) -> None:
        if Feature.FLOAT_MODES not in self.chip.features:
            raise self.line.error(f"{self.chip.name} has only one float mode", "remove this line")
        self.fields["float_mode"] = self.line.integer(bits, 0, 0xFF_FFFF)

    def message(self, kind: str, text: str) -> None:
        is_failure = self._word("kind", kind, ("print", "assert")) == "assert"
        message = Message.of_json(text, is_failure)
        self.signature = replace(self.signature, messages=(*self.signature.messages, message))

    def guard(self, address: str, text: str, *registers: str) -> None:
        rule = Rule.of_json(text)
        if rule.operands and rule.operands[-1] >= len(registers):
            raise ValueError(text)
        numbers = tuple(self.line.integer(each, 0, _LAST_REGISTER) for each in registers)
        self.fields["guards"] += (Guard(self._number(address), rule, numbers),)

    def size(self, number: str) -> None:
        name, chip = _name_of(self.line), self.chip
        most = {
            "lds": chip.lds_per_group,
            "scratch": 1 << 20,
            "gprs": chip.max_gprs,
            "agprs": max(0, chip.max_gprs - _MOST_VGPRS),
            "sgprs": chip.max_sgprs + 2,
        }
        self.fields[_SIZES[name]] = self.line.integer(number, 0, most[name])

    def preload(self, register: str, *source: str) -> None:
        if Feature.SCALAR_REGISTERS not in self.chip.features:
            raise self.line.error(f"{self.chip.name} has no registers to preload", "use .bind")
        first = re.fullmatch(r"s\[?(\d+)(?::\d+\])?", register)
        what, index = self._source(*source)
        if not first or what is Preload.RETURN_BUFFER:
            raise ValueError(register)
        start = self.line.integer(first[1], 0, self.chip.max_sgprs - what.words)
        for other in self.fields["preloads"]:
            end = other.register + other.what.words
            if start < end and other.register < start + what.words:
                taken = max(start, other.register)
                hint = f"the first register after that is s{end}"
                raise self.line.error(f"s{taken} is filled by '{other.what.value}' already", hint)
        self.fields["preloads"] += (Preloaded(what, start, index),)

    def bind(self, table: str, slot: str, *words: str) -> None:
        strides = [word for word in words if word.startswith("stride=")]
        source = self._source(*(word for word in words if word not in ("uncached", *strides)))
        stride = self._number(strides[0].removeprefix("stride="), 1) if strides else 1
        place = self._choice("table", table, _TABLES), self._number(slot)
        self.fields["bindings"] += (Binding(*place, *source, stride, "uncached" not in words),)

    def constant(self, name: str, address: str, size: str, element: str = "1") -> None:
        end = PROGRAM_DATA_ADDRESS + MAX_PROGRAM_DATA
        start = self.line.integer(address, CONSTANT_DATA_ADDRESS, end)
        if start < PROGRAM_DATA_ADDRESS:
            end = CONSTANT_DATA_ADDRESS + MAX_CONSTANT_DATA
            self.line.integer(address, CONSTANT_DATA_ADDRESS, end)
        sizes = self.line.integer(size, 0, end - start), self._number(element, 1)
        writable = _name_of(self.line) == "variable"
        variable = Variable(name, Space.GLOBAL, start, *sizes, writable=writable)
        self.constants.append((variable, bytearray()))

    def data(self, *digits: str) -> None:
        variable, data = self.constants[-1]
        data += bytes.fromhex("".join(digits))
        if len(data) > variable.size:
            raise self.line.error(f"'{variable.name}' is full", f"it has {variable.size:,} bytes")

    def nothing(self, *words: str) -> None:
        """For what has been read already."""


DIRECTIVES: dict[str, tuple[Callable[..., None], str]] = {
    "kernel": (_Reader.kernel, "NAME [plain] [pixel_shader] [any_groups]"),
    "target": (_Reader.nothing, "CHIP"),
    "group_size": (_Reader.group_size, "X [Y [Z]]"),
    "wave_size": (_Reader.wave_size, "32|64"),
    "max_group_size": (_Reader.max_group_size, "WORK_ITEMS"),
    "cu_mode": (_Reader.cu_mode, ""),
    "id_dimensions": (_Reader.id_dimensions, "1|2|3"),
    "argument": (_Reader.argument, "NAME value|global|constant|local TYPE [const] [restrict]"),
    "struct": (_Reader.struct, "NAME BYTES"),
    "field": (_Reader.field, "NAME TYPE OFFSET [LENGTH...], below its .struct"),
    "written": (_Reader.written, "[ARGUMENT...]"),
    "needed": (_Reader.needed, "[ARGUMENT[=BYTES]...]"),
    "types": (_Reader.types, "ARGUMENT [LETTERS] [LETTERS...], with letters from fidltx-"),
    "hidden_arguments": (_Reader.hidden_arguments, "OFFSET [libclc|rocm|unknown]"),
    "hidden_at": (_Reader.hidden_at, "NAME=OFFSET..."),
    "float_mode": (_Reader.float_mode, "BITS"),
    "message": (_Reader.message, "print|assert JSON"),
    "guard": (_Reader.guard, "ADDRESS JSON [REGISTER...]"),
    "guarded_code": (_Reader.nothing, "CHECKSUM"),
    **dict.fromkeys(_SIZES, (_Reader.size, "NUMBER")),
    "preload": (_Reader.preload, "s0 arguments|geometry|memory|group_id DIMENSION|resource NAME"),
    "bind": (_Reader.bind, "constants|fetch|rat SLOT arguments|geometry|memory [uncached]"),
    "constant": (_Reader.constant, "NAME ADDRESS BYTES [ELEMENT_BYTES]"),
    "variable": (_Reader.constant, "NAME ADDRESS BYTES [ELEMENT_BYTES]"),
    "data": (_Reader.data, "HEX, below its .constant or .variable"),
}
