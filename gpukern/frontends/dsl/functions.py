"""Compiles a `@gk.function`, once for each outline of its arguments, and calls it."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gpukern.core.diagnostics import CompileError, Diagnostic
from gpukern.frontends.dsl import (
    arrays,
    complexes,
    elementwise,
    flow,
    forms,
    language,
    numbers,
    overflow,
    sequences,
    unset,
)
from gpukern.frontends.dsl.context import Binding, Context, Returned, Subroutine
from gpukern.frontends.dsl.source import Definition
from gpukern.frontends.dsl.values import (
    NONE,
    Known,
    Lazy,
    Live,
    Tuple,
    Value,
    View,
    describe,
    is_number,
    leaves,
    map_leaves,
    memory_of,
    outline,
    tuple_of,
    type_name,
    without_history,
)
from gpukern.frontends.dsl.watching import watch
from gpukern.frontends.typed import tree
from gpukern.frontends.typed.types import VOID, Handle, Number

_INLINING: dict[bool | None, tree.Inlining] = {None: "", False: "noinline", True: "always_inline"}


def call(
    cx: Context,
    definition: Definition,
    given: Sequence[Value],
    named: Mapping[str, Value],
    captured: Iterable[tuple[str, Value]] = (),
) -> Value:
    """`captured` has the variables of the function around a closure."""
    callers = cx.unit.callers
    if definition in callers:
        chain = [*callers[callers.index(definition) :], definition]
        cycle = " -> ".join(each.name for each in chain)
        hint = "a GPU has no call stack: use a loop, with a gk.private_array for a stack"
        raise cx.error(f"a kernel cannot recurse: {cycle}", hint)
    arguments = _bind(cx, definition, given, named) | dict(captured)
    if definition.is_built_in:
        return _expanded(cx, definition, arguments)
    key = definition, *map(outline, arguments.values())
    if key in cx.unit.functions:
        subroutine = cx.unit.functions[key]
        _repeat_writes(cx, subroutine, Tuple(tuple(arguments.values())))
    else:
        questions = cx.unit.history.questions
        subroutine = _compile(cx, definition, arguments)
        # Other calls can share the code only if it does not depend on which arrays they pass.
        if questions == cx.unit.history.questions and not memory_of(subroutine.result):
            cx.unit.functions[key] = subroutine
    function, parameters, result, _ = subroutine
    cx.code += overflow.hand_over(cx, parameters, Tuple(tuple(arguments.values())))
    passed = tuple(leaf.expression for value in arguments.values() for leaf in leaves(value))
    cx.run(tree.Call(VOID, cx.at, function, passed))
    # The next call overwrites the function's own variables.
    return map_leaves(result, lambda leaf: cx.copy(leaf.expression))


def _expanded(caller: Context, definition: Definition, arguments: Mapping[str, Value]) -> Value:
    """A built-in's body, in the place of its call."""
    cx = Context(caller.unit, replace(definition, site=caller.at), caller)
    received = partial(_typed, caller) if definition.boxes_numbers else caller.hold
    body = compile_body(cx, {name: received(each) for name, each in arguments.items()})
    caller.code.append(tree.Region(cx.at, cx.exit, body))
    return _result(cx)


def _typed(cx: Context, value: Value) -> Value:
    if isinstance(value, Known):
        return Known(np.asarray(value.value)[()]) if is_number(value) else value
    return (
        value
        if isinstance(value, View)
        else cx.hold(numbers.lift(cx, value) if is_number(value) else value)
    )


def _repeat_writes(cx: Context, subroutine: Subroutine, arguments: Value) -> None:
    """Notes that this call writes its own arrays where the first call wrote others."""
    pairs = list(zip(leaves(subroutine.parameters), leaves(arguments), strict=True))
    for written in dict.fromkeys(subroutine.writes):
        if written is None:
            cx.unit.history.barrier()
        for passed in (each for first, each in pairs if written and first.arrays & written):
            cx.unit.history.write(passed.arrays)


def _bind(
    cx: Context, definition: Definition, given: Sequence[Value], named: Mapping[str, Value]
) -> dict[str, Value]:
    try:
        bound = definition.signature.bind(*given, **named).arguments
    except TypeError as error:
        hint = f"it is {definition.name}({', '.join(definition.signature.parameters)})"
        raise cx.error(f"cannot call '{definition.name}': {error}", hint) from None
    arguments = {}
    for name, parameter in definition.signature.parameters.items():
        if parameter.kind is inspect.Parameter.VAR_KEYWORD:
            raise cx.error(f"'{definition.name}' cannot take **{name}", "name each parameter")
        if parameter.kind is inspect.Parameter.VAR_POSITIONAL:
            arguments[name] = tuple_of(bound.get(name, ()))
        else:
            value = bound.get(name) or cx.capture(definition.function, name, parameter.default)
            annotation = definition.annotations.get(name)
            arguments[name] = conform(cx, value, annotation, f"argument '{name}'")
    return arguments


def conform(cx: Context, value: Value, annotation: object, what: str) -> Value:
    """Convert a number to its annotation, and check anything else against it."""
    if annotation is language.Const and not isinstance(value, Known):
        hint = "it is annotated gk.Const: pass a constant, or remove the annotation"
        raise cx.error(f"{what} must be known when compiling", hint)
    if cx.unit.is_numba and isinstance(annotation, tuple):
        items = sequences.items(cx, value)
        if len(items) != len(annotation):
            raise cx.error(f"{what} is not a tuple of {len(annotation)}", "change the signature")
        return tuple_of([conform(cx, *pair, what) for pair in zip(items, annotation, strict=True)])
    form = forms.annotated(annotation, cx.at)
    if isinstance(form, forms.ArrayOf):
        array = value if isinstance(value, Lazy) else arrays.view(cx, value)
        if (array.element, len(array.shape)) != (form.element, form.dimensions):
            wanted = f"a {form.dimensions}-D array of {type_name(form.element)}"
            raise cx.error(f"{what} is {describe(array)}, not {wanted}", "change the annotation")
        return array
    if form and isinstance(form.type, forms.ComplexType):
        part = cx.unit.float if form.is_weak else form.type.part
        return complexes.converted(cx, part, form.is_weak, value)
    if form is None or not isinstance(form.type, Number):
        return value
    number = numbers.lift(cx, value) if is_number(value) else None
    if number and cx.unit.is_numba:
        return numbers.lift(
            cx, Live(numbers.cast(cx, value, form.type)) if not form.is_weak else value
        )
    if number is None or numbers.rank(number.number) > numbers.rank(form.type):
        message = f"{what} is {describe(value)}, but is annotated {type_name(form.type)}"
        raise cx.error(message, "convert it, or change the annotation")
    if form.is_weak and number.is_weak and numbers.rank(number.number) == numbers.rank(form.type):
        return replace(number, literals=())
    type = cx.unit.float if annotation is float else form.type
    return Live(numbers.fitted(cx, value, type), form.is_weak)


def _compile(caller: Context, definition: Definition, arguments: Mapping[str, Value]) -> Subroutine:
    cx, start = Context(caller.unit, definition), caller.unit.history.now
    own = {name: cx.fresh(value) for name, value in arguments.items()}
    names = (leaf.expression for value in own.values() for leaf in leaves(value))
    parameters = [each.variable for each in names if isinstance(each, tree.Name)]
    function = tree.Function(definition.name, VOID, parameters, cx.at)
    function.inlining = _INLINING[definition.inline]
    try:
        function.body = compile_body(cx, own)
        result, writes = _result(cx), cx.unit.history.writes[start:]
        return Subroutine(function, Tuple(tuple(own.values())), result, writes)
    except CompileError as error:
        note = Diagnostic(f"'{definition.name}' is called here", caller.at, severity="note")
        error.diagnostics = [replace(each, notes=(*each.notes, note)) for each in error.diagnostics]
        raise


def compile_body(cx: Context, arguments: Mapping[str, Value]) -> tree.Block:
    definition, node = cx.definition, cx.definition.node
    for name, value in arguments.items():
        at = definition.locate_parameter(name)
        cx.names[name] = Binding(elementwise.as_bound(cx, value, at), at)
        watch(cx, name, value)
    cx.unit.callers.append(definition)
    if not definition.is_built_in:
        cx.unit.captures.lines.setdefault(definition.file, set()).update(definition.lines)
    unset.declare(cx)
    if isinstance(node, ast.Lambda):
        cx.compile_block([ast.copy_location(ast.Return(node.body), node.body)])
    else:
        cx.compile_block(node.body)
    if cx.is_reachable:
        give(cx, NONE)
    cx.unit.callers.pop()
    return tree.Block(cx.at, cx.code)


def give(cx: Context, value: Value) -> None:
    """Return this from the function."""
    value = conform(cx, value, cx.definition.annotations.get("return"), "the result")
    given = cx.hold(value)
    value = without_history(given)  # The next call overwrites what its pending checks read.
    cx.code += overflow.hand_over(cx, value, given)
    cx.returns += (Returned(value, path.tail, cx.at) for path in flow.here(cx))
    cx.exit.used = True
    cx.code.append(tree.Break(cx.at, cx.exit) if cx.caller else tree.Return(cx.at))
    cx.is_reachable = False


def _result(cx: Context) -> Value:
    if not cx.returns:
        return NONE
    values, tails, places = zip(*cx.returns, strict=True)
    cx.at = max(places, key=lambda at: at.line)
    try:
        result = flow.gather(cx, values, tails)
    except flow.Mismatch as mismatch:
        is_open = any(value is NONE for value in values)
        hint = "return a value on every path" if is_open else mismatch.hint
        raise cx.error(f"'{cx.definition.name}' can return {mismatch.what}", hint) from None
    if any(isinstance(leaf.type, Handle) for leaf in leaves(result)):
        raise cx.error("a function cannot return an image or a sampler", "use it in the function")
    return result
