"""Compiles a kernel's function to a typed tree, and lowers that."""

from __future__ import annotations

from dataclasses import replace

from gpukern.core.chips import Chip
from gpukern.core.diagnostics import CompileError
from gpukern.core.options import Options

# Importing the modules that go unused here fills the registry.
from gpukern.frontends.dsl import (  # noqa: F401
    atomics,
    bits,
    functions,
    intrinsics,
    mathematics,
    numba_calls,
    refusals,
    statements,
    waves,
)
from gpukern.frontends.dsl.context import Context, Unit
from gpukern.frontends.dsl.forms import ArrayOf, Fixed, Form, Single
from gpukern.frontends.dsl.specialization import Specialization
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
)
from gpukern.il.model import Module


def run(kernel: Specialization, options: Options, chip: Chip) -> Module:
    definition = kernel.definition
    # NumPy's division and square root round correctly.
    options = replace(
        options, correctly_rounded=options.correctly_rounded or not options.fast_relaxed_math
    )
    taken = set(map(_element, kernel.forms))
    float = DOUBLE if DOUBLE in taken else FLOAT
    integer = LONG if taken & {LONG, ULONG} else INT
    float, integer = (DOUBLE, LONG) if kernel.is_numba else (float, integer)
    unit = Unit(options, chip, kernel.captures, float, integer, statements.run, kernel.is_numba)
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
    return lower_kernel(function, options, chip)


def _element(form: Form) -> Number | None:
    type = form.element if isinstance(form, ArrayOf) else getattr(form, "type", None)
    return type.element if isinstance(type, Number) else None


def _receive(cx: Context, kernel: tree.Function, name: str, form: Form) -> Value:
    if isinstance(form, Fixed):
        return Known(form.value)
    at = cx.definition.locate_parameter(name)
    if isinstance(form, Single):
        type = cx.unit.float if form.is_weak and form.type is FLOAT else form.type
        kernel.parameters.append(tree.Variable(name, UCHAR if type is BOOL else type, at))
        value = build.convert(build.read(kernel.parameters[-1], at), type)
        return cx.hold(Live(value, form.is_weak))
    pointer = Pointer(form.element, Qualifiers(AddressSpace.GLOBAL), cx.unit.pointer_bits)
    array = tree.Variable(name, pointer, at, Qualifiers(restrict=not form.overlaps))
    array.extents = tuple(tree.Variable("", INT, at) for _ in range(form.dimensions))
    kernel.parameters.append(array)
    shape = (Live(build.read(each, at), is_weak=True, is_natural=True) for each in array.extents)
    return View((Live(build.read(array, at)), *shape))
