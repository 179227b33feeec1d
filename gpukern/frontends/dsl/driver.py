"""Compiles a kernel's function to a typed tree, and lowers that."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from gpukern.core.chips import Chip
from gpukern.core.diagnostics import CompileError, Location
from gpukern.core.guards import Rule
from gpukern.core.options import Options

# Importing the modules that go unused here fills the registry.
from gpukern.frontends.dsl import (  # noqa: F401
    aggregates,
    arrays,
    atomics,
    bits,
    complexes,
    constructors,
    equivalents,
    functions,
    intrinsics,
    mathematics,
    matrices,
    numba_calls,
    reductions,
    refusals,
    statements,
    waves,
)
from gpukern.frontends.dsl.context import Context, Unit
from gpukern.frontends.dsl.forms import (
    ArrayOf,
    ComplexType,
    Fixed,
    Form,
    RecordType,
    Single,
    stored_as,
)
from gpukern.frontends.dsl.hazards import MustStore
from gpukern.frontends.dsl.specialization import Specialization
from gpukern.frontends.dsl.tiles import memory as tile_memory  # noqa: F401
from gpukern.frontends.dsl.unset import MayBeUnset
from gpukern.frontends.dsl.values import Known, Live, Value, View
from gpukern.frontends.lowering import lower_kernel
from gpukern.frontends.typed import build, tree
from gpukern.frontends.typed.types import (
    BOOL,
    DOUBLE,
    FLOAT,
    INT,
    LONG,
    UCHAR,
    ULONG,
    VOID,
    AddressSpace,
    Array,
    Number,
    Pointer,
    Qualifiers,
    Type,
)
from gpukern.il.model import Module


def run(kernel: Specialization, options: Options, chip: Chip) -> Module:
    # NumPy's division and square root round correctly.
    options = replace(
        options, correctly_rounded=options.correctly_rounded or not options.fast_relaxed_math
    )
    stored, maybe_unset = frozenset[Location](), frozenset[tuple[ast.AST, str]]()
    while True:
        try:
            unit = replace(_unit(kernel, options, chip), stored=stored, maybe_unset=maybe_unset)
            return lower_kernel(_compile(kernel, unit), options, chip)
        except MustStore as need:
            assert need.site not in stored
            stored |= {need.site}
        except MayBeUnset as need:
            maybe_unset |= {need.variable}


def _unit(kernel: Specialization, options: Options, chip: Chip) -> Unit:
    types = (
        form.element if isinstance(form, ArrayOf) else getattr(form, "type", None)
        for form in kernel.forms
    )
    taken = {scalar for each in types for scalar in _scalars(each)}
    float = DOUBLE if DOUBLE in taken else FLOAT
    integer = LONG if taken & {LONG, ULONG} else INT
    float, integer = (DOUBLE, LONG) if kernel.is_numba else (float, integer)
    return Unit(options, chip, kernel.captures, float, integer, statements.run, kernel.is_numba)


def _compile(kernel: Specialization, unit: Unit) -> tree.Function:
    definition = kernel.definition
    unit.matched, unit.group_size = kernel.matched, kernel.group_size
    cx = Context(unit, definition)
    size, local = Array(UCHAR, kernel.shared_bytes), Qualifiers(AddressSpace.LOCAL)
    unit.dynamic_local = tree.Variable("(dynamic shared array)", size, cx.at, local, align=16)
    function = tree.Function(definition.name, VOID, [], cx.at, group_size=kernel.group_size)
    forms = zip(definition.signature.parameters, kernel.forms, strict=True)
    arguments = {name: _receive(cx, function, name, form) for name, form in forms}
    function.body = functions.compile_body(cx, arguments)
    for value, _, at in cx.returns:
        if not (isinstance(value, Known) and value.value is None):
            hint = f"write the result to an array, or mark the function {refusals.mark(cx)}"
            raise CompileError("a kernel cannot return a value", at, hint)
    unit.history.check()
    return function


def _scalars(type: Type | None) -> Iterator[Number]:
    if isinstance(type, Number | ComplexType):
        yield type.element if isinstance(type, Number) else type.part
    for member in type.members.values() if isinstance(type, RecordType) else ():
        yield from _scalars(member.element)


def _receive(cx: Context, kernel: tree.Function, name: str, form: Form) -> Value:
    if isinstance(form, Fixed):
        return Known(form.value)
    outer, cx.at = cx.at, cx.definition.locate_parameter(name)
    value = (
        _array(cx, kernel, name, form)
        if isinstance(form, ArrayOf)
        else _single(cx, kernel, name, form)
    )
    cx.at = outer
    return value


def _single(cx: Context, kernel: tree.Function, name: str, form: Single) -> Value:
    type = cx.unit.float if form.is_weak and form.type is FLOAT else form.type
    if isinstance(type, RecordType):
        kernel.parameters.append(tree.Variable(name, type, cx.at, Qualifiers(const=True)))
        return arrays.over(cx, kernel.parameters[-1], (), type)
    if isinstance(type, ComplexType):
        pair = (cx.unit.float if form.is_weak else type.part).with_lanes(2)
        kernel.parameters.append(tree.Variable(name, pair, cx.at))
        return cx.hold(
            complexes.of_pair(cx, build.read(kernel.parameters[-1], cx.at), form.is_weak)
        )
    kernel.parameters.append(tree.Variable(name, UCHAR if type is BOOL else type, cx.at))
    value = build.convert(build.read(kernel.parameters[-1], cx.at), type)
    return cx.hold(Live(value, form.is_weak))


def _array(cx: Context, kernel: tree.Function, name: str, form: ArrayOf) -> View:
    at, space = cx.at, Qualifiers(AddressSpace.GLOBAL)
    pointer = Pointer(stored_as(form.element), space, cx.unit.pointer_bits)
    array = tree.Variable(name, pointer, at, Qualifiers(restrict=not form.overlaps))
    array.extents = tuple(tree.Variable("", INT, at) for _ in range(form.dimensions))
    kernel.parameters.append(array)
    cx.unit.axes.update({each: (name, axis) for axis, each in enumerate(array.extents)})
    given = [Live(build.read(each, at), is_weak=True, is_natural=True) for each in array.extents]
    shape: list[Value] = list(given)
    for axis, length in form.lengths:  # A saved build can be launched on any array.
        message = f"gets {{0}} for {name}.shape[{axis}], but the kernel is compiled for {length}"
        cx.guard(
            Rule.of(f"x0 == {length}", message, "compile it for this shape", "x0"), given[axis]
        )
        shape[axis] = Known(length)
    start: tree.Expression = build.read(array, at)
    if form.is_strided:
        array.strides = tuple(tree.Variable("", INT, at) for _ in range(form.dimensions + 1))
        strides: list[Value] = [Live(build.read(each, at), True) for each in array.strides[:-1]]
        start = build.offset(start, build.read(array.strides[-1], at), at)
    else:
        strides = arrays.packed_strides(cx, shape)
    shared = (each for each in kernel.parameters if each.extents and not each.qualifiers.restrict)
    memory = frozenset([next(shared) if form.overlaps else array])
    return View((Live(start, arrays=memory, lineage=(array,)), *shape, *strides), form.element)
