"""Makes one kernel's module: its signature, its arguments, its body and all that it calls."""

from __future__ import annotations

from gpukern.core import abi
from gpukern.core.chips import Chip, divide_up
from gpukern.core.options import Options
from gpukern.core.signature import Kind, Parameter, Signature
from gpukern.frontends.lowering import arithmetic, launch
from gpukern.frontends.lowering.emitter import Emitter
from gpukern.frontends.lowering.expressions import Expressions
from gpukern.frontends.lowering.memory import LDS_ID
from gpukern.frontends.lowering.statements import Statements
from gpukern.frontends.lowering.storage import Storage
from gpukern.frontends.typed import tree
from gpukern.frontends.typed.types import Handle, Pointer, as_number
from gpukern.il import model as il


def lower_kernel(kernel: tree.Function, options: Options, chip: Chip) -> il.Module:
    """`kernel` and all that it calls must be defined, and free of recursion and of `goto`."""
    module = il.Module(group_size=kernel.group_size, location=kernel.location)
    out = Emitter(module)
    storage = Storage(out, chip)
    expressions = Expressions(storage, options)
    for variable in kernel.parameters:
        out.location = variable.location
        _receive(storage, variable, storage.interface.declare(variable))
    assert kernel.body is not None
    no_result = tree.Variable("", kernel.result, kernel.location)
    Statements(out, expressions, no_result).body(kernel.body)
    for callee in storage.callees:  # The list grows as we go.
        assert callee.function.body is not None
        storage.begin(callee)
        expressions.in_builtin = callee.function.is_builtin
        Statements(out, expressions, callee.result).body(callee.function.body)
        out.statement("ret")
    _declare(module, kernel, storage)
    if options.keeps_variables:
        module.named = storage.named()
    return module


def _declare(module: il.Module, kernel: tree.Function, storage: Storage) -> None:
    interface, layout = storage.interface, storage.layout
    parameters, messages = tuple(interface.parameters), tuple(interface.messages)
    module.signature = Signature(kernel.name, parameters, kernel.group_size, messages=messages)
    module.constant_buffers[abi.GEOMETRY_BUFFER] = abi.GEOMETRY_BYTES // 16
    if parameters:
        module.constant_buffers[abi.ARGUMENT_BUFFER] = interface.argument_bytes // 16
    if layout.local.used or any(each.kind is Kind.LOCAL for each in parameters):
        module.lds[LDS_ID] = layout.local.used
    if layout.private.used:
        module.private_uavs[il.PRIVATE_UAV] = layout.private.used


def _receive(storage: Storage, variable: tree.Variable, parameter: Parameter) -> None:
    type = variable.type
    if isinstance(type, Handle):
        storage.bind(variable, (storage.interface.parameters.index(parameter),))
        return
    for word, extent in enumerate(variable.extents + variable.strides, 1):
        storage.bind(extent, launch.argument_word(parameter, word))
    value = launch.buffer_words(abi.ARGUMENT_BUFFER, parameter.offset, divide_up(type.size, 4))
    if isinstance(type, Pointer) and len(value) == 2:
        value = value[:1] + storage.out.op("address_high", value[:1])
    if type.is_aggregate:
        storage.memory.store_bytes(storage.layout.address_of(variable), value, type.size)
        return
    if type.lanes > 1:
        value = arithmetic.unpack(storage.out, value, as_number(type))
    if variable.assigned or variable.in_memory:
        storage.write(storage.slot_of(variable), value)
        return
    storage.bind(variable, value)
    if parameter.resource:
        storage.buffers[variable] = parameter.resource
