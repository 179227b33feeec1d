"""The comments that carry a kernel's name, arguments and variables; `docs/il.md` has the format.

`pointer`, `value`, `constarg`, `reflection` and `cws` are Catalyst's. The other kinds in
`_LINES` are ours. Lines of any unknown kind are passed over.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from gpukern.core.abi import CONSTANT_DATA_ADDRESS, MAX_CONSTANT_DATA
from gpukern.core.binary import Space, Variable
from gpukern.core.diagnostics import CompileError, Location, SourceFile
from gpukern.core.guards import Rule
from gpukern.core.images import IMAGE_AXES, Sampler
from gpukern.core.signature import (
    MAX_DIMENSIONS,
    DataType,
    Field,
    Kind,
    Message,
    Parameter,
    Signature,
)
from gpukern.il.model import Module

_TYPE_CODES = {
    "char": "i8",
    "short": "i16",
    "int": "i32",
    "long": "i64",
    "uchar": "u8",
    "ushort": "u16",
    "uint": "u32",
    "ulong": "u64",
    "half": "half",
    "bfloat": "bfloat",
    "float": "float",
    "double": "double",
    "void": "opaque",
}
_SCALARS = {code: name for name, code in _TYPE_CODES.items()} | {"i1": "int", "struct": "void"}
_MEMORY_CODES = {Kind.GLOBAL: "uav", Kind.CONSTANT: "c", Kind.LOCAL: "hl"}
_KINDS = {code: kind for kind, code in _MEMORY_CODES.items()}
_KINDS |= {"hc": Kind.CONSTANT, "l": Kind.LOCAL}
_DATA_PER_LINE = 32
_MAX_NUMBER = 1 << 24


def write(module: Module) -> Iterator[str]:
    signature = module.signature
    if signature is None:
        yield from [_join("kernel", module.name)] if module.name else []
        return
    yield f";ARGSTART:{signature.name}"
    if signature.group_size:
        yield _join("cws", *signature.group_size)
    structs: dict[DataType, str] = {}
    for number, parameter in enumerate(signature.parameters):
        if parameter.is_image or parameter.kind is Kind.SAMPLER:
            yield _write_handle(parameter)
        else:
            yield from _write_data(number, parameter, structs)
    for message in signature.messages:
        yield _join("message", "assert" if message.is_failure else "print", message.to_json())
    yield from (_join("guard", rule.to_json()) for rule in module.guards)
    for literal, variable in module.variables.items():
        sizes = (variable.size, variable.element_size)
        yield _join("variable", f"l{literal}", _word(variable.name), variable.space.value, *sizes)
        for start in range(0, len(variable.data), _DATA_PER_LINE):
            yield _join("data", f"l{literal}", variable.data[start : start + _DATA_PER_LINE].hex())
    yield f";ARGEND:{signature.name}"


def _join(*fields: object) -> str:
    return ";" + ":".join(map(str, fields))


def _word(name: str) -> str:
    return re.sub(r"[:\s]+", " ", name)


def _write_handle(parameter: Parameter) -> str:
    place = (parameter.name, parameter.resource, parameter.offset)
    if parameter.is_image:
        access = "RO" if parameter.kind is Kind.IMAGE else "WO"
        return _join(parameter.image_kind, *place, access, parameter.type)
    return _join("sampling", *place, *([parameter.sampler.code] if parameter.sampler else []))


def _write_data(number: int, parameter: Parameter, structs: dict[DataType, str]) -> Iterator[str]:
    yield from _write_struct(parameter.type, structs)
    yield _write_parameter(parameter)
    if parameter.const:
        yield _join("constarg", number, parameter.name)
    if parameter.dimensions:
        yield _join("shape", number, parameter.dimensions, *["strided"] * parameter.is_strided)
    pointer = "" if parameter.kind is Kind.VALUE else "*"
    yield _join("reflection", number, f"{structs.get(parameter.type, parameter.type)}{pointer}")


def _write_parameter(parameter: Parameter) -> str:
    kind, name = parameter.kind, parameter.name
    code = _TYPE_CODES.get(parameter.type.name, "struct")
    if kind is Kind.VALUE:
        count = parameter.type.size if parameter.type.fields else parameter.type.lanes
        return _join("value", name, code, count, 1, parameter.offset)
    place = (1, 1, parameter.offset, _MEMORY_CODES[kind], parameter.resource, parameter.type.size)
    access = "RO" if parameter.const or kind is Kind.CONSTANT else "RW"
    return _join("pointer", name, code, *place, access, 0, int(parameter.restrict))


def _write_struct(type_: DataType, names: dict[DataType, str]) -> Iterator[str]:
    if not type_.fields or type_ in names:
        return
    for field in type_.fields:
        yield from _write_struct(field.type, names)
    name = _word(type_.name)
    while name in names.values():
        name += "'"
    names[type_] = name
    yield _join("struct", name, type_.size)
    for field in type_.fields:
        field_type = names.get(field.type, field.type)
        yield _join("field", name, field.name, field_type, field.offset, *field.shape)


def read(module: Module, source: SourceFile, comments: list[tuple[int, str]]) -> None:
    """Fill in the module's signature and variables from the first ARGSTART block."""
    reader: _Reader | None = None
    for line, comment in comments:
        kind, *fields = comment.split(":")
        if kind == "kernel" and len(fields) == 1 and fields[0].isidentifier():
            module.name = fields[0]
        elif reader is None:
            reader = _Reader(module, ":".join(fields)) if kind == "ARGSTART" else None
        elif kind == "ARGEND":
            break
        elif kind in _LINES:
            method, form = _LINES[kind]
            try:
                method(reader, *fields)
            except (ValueError, TypeError, LookupError):
                place, hint = Location(source, line), f"it should read ;{kind}:{form}"
                raise CompileError("cannot read this metadata", place, hint) from None
    if reader:
        parameters, messages = tuple(reader.parameters), tuple(reader.messages)
        module.signature = Signature(reader.name, parameters, module.group_size, messages=messages)


def _number(text: str, least: int = 0) -> int:
    if not least <= int(text) <= _MAX_NUMBER:
        raise ValueError(text)
    return int(text)


class _Reader:
    def __init__(self, module: Module, name: str) -> None:
        self.module = module
        self.name = re.sub(r"^__OpenCL_(.*)_kernel$", r"\1", name.strip()) or "kernel"
        self.parameters: list[Parameter] = []
        self.structs: dict[str, DataType] = {}
        self.messages: list[Message] = []

    def _type(self, name: str) -> DataType:
        type_ = self.structs.get(name) or DataType.named(name)
        if type_ is None:
            raise LookupError(name)
        return type_

    def _add(self, parameter: Parameter) -> None:
        if parameter.offset % 4 or any(parameter.name == other.name for other in self.parameters):
            raise ValueError(parameter.name)
        self.parameters.append(parameter)

    def group_size(self, x: str, y: str, z: str) -> None:
        self.module.group_size = (_number(x, 1), _number(y, 1), _number(z, 1))

    def value(self, name: str, code: str, count: str, buffer: str, offset: str) -> None:
        if code == "struct":
            type_ = DataType.opaque(_number(count, 1))
        else:
            type_ = self._type(_SCALARS[code] + ("" if count == "1" else count))
        self._add(Parameter(name, Kind.VALUE, type_, _number(offset)))

    def pointer(
        self, name: str, code: str, count: str, buffer: str, offset: str, memory: str, *rest: str
    ) -> None:
        type_, restrict = DataType.of(_SCALARS[code]), rest[4:5] == ("1",)
        place = (_number(offset), _number(rest[0]))
        self._add(Parameter(name, _KINDS[memory], type_, *place, restrict=restrict))

    def image(
        self, name: str, resource: str, offset: str, access: str, texel: str, *, shape: str
    ) -> None:
        kind, type_ = {"RO": Kind.IMAGE, "WO": Kind.GLOBAL}[access], self._type(texel)
        if texel not in ("float4", "int4", "uint4", "void"):
            raise ValueError(texel)
        place = (_number(offset), _number(resource))
        self._add(Parameter(name, kind, type_, *place, is_image=True, image_kind=shape))

    def sampler(self, name: str, resource: str, offset: str, code: str = "") -> None:
        state = Sampler.of_code(_number(code)) if code else None
        place = (_number(offset), _number(resource))
        self._add(Parameter(name, Kind.SAMPLER, DataType.of("void"), *place, sampler=state))

    def shape(self, number: str, dimensions: str, layout: str = "") -> None:
        parameter = self.parameters[int(number)]
        if parameter.kind is not Kind.GLOBAL or _number(dimensions, 1) > MAX_DIMENSIONS:
            raise ValueError(dimensions)
        is_strided = {"": False, "strided": True}[layout]
        self.parameters[int(number)] = replace(
            parameter, dimensions=int(dimensions), is_strided=is_strided
        )

    def message(self, kind: str, *text: str) -> None:
        is_failure = {"print": False, "assert": True}[kind]
        self.messages.append(Message.of_json(":".join(text), is_failure))

    def guard(self, *text: str) -> None:
        self.module.guards.append(Rule.of_json(":".join(text)))

    def constant(self, number: str, name: str) -> None:
        self.parameters[int(number)] = replace(self.parameters[int(number)], const=True)

    def reflection(self, number: str, spelling: str) -> None:
        parameter = self.parameters[int(number)]
        try:
            type_ = self._type(spelling.removesuffix("*").strip())
        except LookupError:
            return  # A typedef, whose meaning the parameter's own line gave.
        self.parameters[int(number)] = replace(parameter, type=type_)

    def struct(self, name: str, size: str) -> None:
        self.structs[name] = DataType(name.rstrip("'"), _number(size, 1))

    def field(self, owner: str, name: str, type_: str, offset: str, *shape: str) -> None:
        struct = self.structs[owner]
        field = Field(name, self._type(type_), _number(offset), tuple(map(_number, shape)))
        if field.offset + field.size > struct.size:
            raise ValueError(name)
        self.structs[owner] = replace(struct, fields=(*struct.fields, field))

    def variable(self, literal: str, name: str, space: str, size: str, element: str) -> None:
        number = int(literal.removeprefix("l"))
        address = self.module.literals[number][0]
        variable = Variable(name, Space(space), address, _number(size), _number(element, 1))
        start = CONSTANT_DATA_ADDRESS if variable.space is Space.GLOBAL else 0
        if not start <= address <= start + MAX_CONSTANT_DATA:
            raise ValueError(name)
        self.module.variables[number] = variable

    def data(self, literal: str, digits: str) -> None:
        number = int(literal.removeprefix("l"))
        variable = self.module.variables[number]
        data = variable.data + bytes.fromhex(digits)
        if len(data) > variable.size:
            raise ValueError(literal)
        self.module.variables[number] = replace(variable, data=data)


_LINES: dict[str, tuple[Callable[..., None], str]] = {
    "cws": (_Reader.group_size, "X:Y:Z"),
    "value": (_Reader.value, "NAME:TYPE:LANES:1:OFFSET"),
    "pointer": (_Reader.pointer, "NAME:TYPE:1:1:OFFSET:uav|c|hl:ID:ALIGNMENT:RO|RW:0:RESTRICT"),
    **{
        kind: (partial(_Reader.image, shape=kind), "NAME:ID:OFFSET:RO|WO:float4|int4|uint4|void")
        for kind in IMAGE_AXES
    },
    "sampling": (_Reader.sampler, "NAME:ID:OFFSET[:STATE]"),
    "shape": (_Reader.shape, "NUMBER:DIMENSIONS[:strided]"),
    "message": (_Reader.message, 'print|assert:["TEXT", ["DTYPE", LANES, "FORMAT"], ...]'),
    "guard": (_Reader.guard, '["TEST", "MESSAGE", "HINT", "VALUE", ...]'),
    "constarg": (_Reader.constant, "NUMBER:NAME"),
    "reflection": (_Reader.reflection, "NUMBER:TYPE"),
    "struct": (_Reader.struct, "NAME:BYTES"),
    "field": (_Reader.field, "STRUCT:NAME:TYPE:OFFSET[:LENGTH...]"),
    "variable": (_Reader.variable, "LITERAL:NAME:global|local|private:BYTES:ELEMENT_BYTES"),
    "data": (_Reader.data, "LITERAL:HEX"),
}
