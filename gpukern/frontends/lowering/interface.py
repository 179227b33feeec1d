"""A kernel's parameters and messages. Its code adds to them: a constant sampler, a `printf`."""

from __future__ import annotations

from dataclasses import replace

from gpukern.core.abi import ImageWord
from gpukern.core.chips import round_up
from gpukern.core.diagnostics import CompileError, Location
from gpukern.core.images import Sampler
from gpukern.core.signature import MESSAGE_BUFFER, DataType, Field, Kind, Message, Parameter
from gpukern.frontends.typed import tree
from gpukern.frontends.typed.types import (
    BOOL,
    SAMPLER,
    AddressSpace,
    Array,
    Image,
    Number,
    Pointer,
    Record,
    Type,
    as_number,
    innermost,
)
from gpukern.il import model as il

_KINDS = {
    AddressSpace.GLOBAL: Kind.GLOBAL,
    AddressSpace.CONSTANT: Kind.CONSTANT,
    AddressSpace.LOCAL: Kind.LOCAL,
}
_UNKNOWN = DataType.of("void")
_SLOT_BYTES = 16


class Interface:
    def __init__(self, module: il.Module) -> None:
        self._module = module
        self.parameters: list[Parameter] = []
        self.messages: list[Message] = []
        self.argument_bytes = 0

    def declare(self, variable: tree.Variable) -> Parameter:
        name, type, size = variable.name, variable.type, variable.type.size
        if isinstance(type, Pointer):
            kind = _KINDS[type.space]
            parameter = Parameter(
                name,
                kind,
                data_type(type.target),
                const=type.qualifiers.const or kind is Kind.CONSTANT,
                restrict=variable.qualifiers.restrict,
                dimensions=len(variable.extents),
                is_strided=bool(variable.strides),
            )
            size = 4 + 4 * len(parameter.layout_names)
        elif isinstance(type, Image):
            parameter = Parameter(name, Kind.IMAGE, _UNKNOWN, is_image=True, image_kind=type.kind)
            size = 4 * len(ImageWord) if len(type.axes) == 3 else size
        elif type == SAMPLER:
            parameter = Parameter(name, Kind.SAMPLER, _UNKNOWN)
        else:
            parameter = Parameter(name, Kind.VALUE, data_type(type))
        return self.parameters[self._add(parameter, size)]

    def _add(self, parameter: Parameter, size: int = _SLOT_BYTES) -> int:
        resource = self._new_resource(parameter.kind)
        self.parameters.append(replace(parameter, offset=self.argument_bytes, resource=resource))
        self.argument_bytes += round_up(max(size, 1), _SLOT_BYTES)
        return len(self.parameters) - 1

    def _new_resource(self, kind: Kind) -> int:
        if kind in (Kind.IMAGE, Kind.SAMPLER):
            return sum(each.kind is kind for each in self.parameters)
        if kind not in (Kind.GLOBAL, Kind.CONSTANT):
            return 0
        uav = max([il.FIRST_POINTER_UAV - 1, *self._module.uavs]) + 1
        self._module.uavs.add(uav)
        return uav

    def _implicit(self, parameter: Parameter) -> int:
        names = [each.name for each in self.parameters]
        return names.index(parameter.name) if parameter.name in names else self._add(parameter)

    def constant_sampler(self, sampler: Sampler) -> int:
        name = f"(sampler {sampler.code})"
        return self._implicit(Parameter(name, Kind.SAMPLER, _UNKNOWN, sampler=sampler))

    def message_buffer(self) -> Parameter:
        word = DataType.of("uint")
        buffer = Parameter(MESSAGE_BUFFER, Kind.GLOBAL, word, restrict=True, dimensions=1)
        return self.parameters[self._implicit(buffer)]

    def message_number(self, message: Message) -> int:
        """The message's number, counted from 1."""
        if message not in self.messages:
            self.messages.append(message)
        return self.messages.index(message) + 1

    def use_image(self, number: int, texel: Number, writes: bool, at: Location) -> Parameter:
        """An image's first use settles how a launch presents its array."""
        image, type = self.parameters[number], data_type(texel)
        if image.type == _UNKNOWN and writes:
            uav = self._new_resource(Kind.GLOBAL)
            image = replace(image, kind=Kind.GLOBAL, type=type, resource=uav)
        elif image.type == _UNKNOWN:
            image = replace(image, type=type)
            format = "float" if texel.is_float else "uint"
            self._module.images[image.resource] = il.Image("2d", False, format)
        if writes != (image.kind is Kind.GLOBAL):
            hint = "read one image, and write another"
            raise CompileError(f"the image '{image.name}' is both read and written", at, hint)
        is_alike = (image.type.name == "float") == texel.is_float
        if not is_alike or (writes and image.type != type):
            message = f"the texels of '{image.name}' are used as both {image.type} and {type}"
            raise CompileError(message, at, "keep to one, or pass the image twice")
        self.parameters[number] = image
        return image


def data_type(type: Type) -> DataType:
    """A type as the host sees it. An array is seen as its elements."""
    type = innermost(type)
    if not type.is_complete:
        return _UNKNOWN
    if isinstance(type, Record):
        fields = tuple(
            Field(each.name, data_type(each.type), each.offset, shape_of(each.type))
            for each in type.named_fields()
        )
        return DataType(type.name or "anonymous", type.size, fields=fields)
    scalar = as_number(type).element
    return DataType.of("uchar" if scalar is BOOL else str(scalar), type.lanes)


def shape_of(type: Type) -> tuple[int, ...]:
    return (type.length or 0, *shape_of(type.element)) if isinstance(type, Array) else ()
