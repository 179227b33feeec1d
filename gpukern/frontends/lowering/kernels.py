"""Makes one kernel's module: its signature, its arguments, its body and all that it calls."""

from __future__ import annotations

from gpukern import abi
from gpukern.chips import Chip, divide_up, round_up
from gpukern.frontends.lowering import arithmetic, launch
from gpukern.frontends.lowering.emitter import Emitter
from gpukern.frontends.lowering.expressions import Expressions
from gpukern.frontends.lowering.memory import LDS_ID
from gpukern.frontends.lowering.statements import Statements
from gpukern.frontends.lowering.storage import Storage
from gpukern.frontends.typed import tree
from gpukern.frontends.typed.types import (
    BOOL,
    UINT,
    AddressSpace,
    Array,
    Pointer,
    Record,
    Type,
    as_number,
    innermost,
)
from gpukern.il import model as il
from gpukern.options import Options
from gpukern.signature import DataType, Field, Kind, Parameter, Signature

_KINDS = {
    AddressSpace.GLOBAL: Kind.GLOBAL,
    AddressSpace.CONSTANT: Kind.CONSTANT,
    AddressSpace.LOCAL: Kind.LOCAL,
}


def lower_kernel(kernel: tree.Function, options: Options, chip: Chip) -> il.Module:
    """`kernel` and all that it calls must be defined, and free of recursion and of `goto`."""
    parameters, argument_bytes = _parameters(kernel)
    module = il.Module(group_size=kernel.group_size, location=kernel.location)
    module.signature = Signature(kernel.name, parameters, kernel.group_size)
    module.constant_buffers[abi.GEOMETRY_BUFFER] = abi.GEOMETRY_BYTES // 16
    if parameters:
        module.constant_buffers[abi.ARGUMENT_BUFFER] = argument_bytes // 16
    module.uavs.update(each.resource for each in parameters if each.resource)

    out = Emitter(module)
    storage = Storage(out, chip)
    expressions = Expressions(storage, options)
    for variable, parameter in zip(kernel.parameters, parameters, strict=True):
        out.location = variable.location
        _receive(storage, variable, parameter)
    assert kernel.body is not None
    no_result = tree.Variable("", kernel.result, kernel.location)
    Statements(out, expressions, no_result).body(kernel.body)
    for callee in storage.callees:  # The list grows as we go.
        assert callee.function.body is not None
        out.begin(callee.code)
        expressions.in_builtin = callee.function.is_builtin
        Statements(out, expressions, callee.result).body(callee.function.body)
        out.statement("ret")

    if storage.layout.local.used or any(each.kind is Kind.LOCAL for each in parameters):
        module.lds[LDS_ID] = storage.layout.local.used
    if storage.layout.private.used:
        module.private_uavs[il.PRIVATE_UAV] = storage.layout.private.used
    return module


def _parameters(kernel: tree.Function) -> tuple[tuple[Parameter, ...], int]:
    """The parameters, and the size of the buffer that holds them."""
    parameters: list[Parameter] = []
    offset, next_uav = 0, il.FIRST_POINTER_UAV
    for variable in kernel.parameters:
        name, type = variable.name, variable.type
        if isinstance(type, Pointer):
            kind, uav = _KINDS[type.space], 0
            if kind is not Kind.LOCAL:
                uav, next_uav = next_uav, next_uav + 1
            const = type.qualifiers.const or kind is Kind.CONSTANT
            target, restrict = data_type(type.target), variable.qualifiers.restrict
            parameters.append(Parameter(name, kind, target, offset, uav, const, restrict))
        else:
            parameters.append(Parameter(name, Kind.VALUE, data_type(type), offset))
        offset += round_up(max(type.size, 1), 16)
    return tuple(parameters), offset


def _receive(storage: Storage, variable: tree.Variable, parameter: Parameter) -> None:
    type = variable.type
    value = launch.buffer_words(abi.ARGUMENT_BUFFER, parameter.offset, divide_up(type.size, 4))
    if type.is_aggregate:
        address = storage.layout.address_of(variable)
        for start in range(0, len(value), 4):
            words = value[start : start + 4]
            storage.memory.store(address.moved(4 * start), words, UINT.with_lanes(len(words)))
        return
    if type.lanes > 1:
        value = arithmetic.unpack(storage.out, value, as_number(type))
    if variable.assigned or variable.in_memory:
        storage.write(storage.slot_of(variable), value)
        return
    storage.bind(variable, value)
    if parameter.resource:
        storage.buffers[variable] = parameter.resource


def data_type(type: Type) -> DataType:
    """A type as the host sees it. An array is seen as its elements."""
    type = innermost(type)
    if not type.is_complete:
        return DataType.of("void")
    if isinstance(type, Record):
        fields = tuple(
            Field(each.name, data_type(each.type), each.offset, _shape(each.type))
            for each in type.named_fields()
        )
        return DataType(type.name or "anonymous", type.size, fields=fields)
    scalar = as_number(type).element
    return DataType.of("uchar" if scalar is BOOL else str(scalar), type.lanes)


def _shape(type: Type) -> tuple[int, ...]:
    return (type.length or 0, *_shape(type.element)) if isinstance(type, Array) else ()
