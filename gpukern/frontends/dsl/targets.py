"""What can be assigned to: names, tuples of targets, array elements, and a vector's lanes."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from gpukern.core.guards import Rule
from gpukern.frontends.dsl import (
    arrays,
    attributes,
    elementwise,
    expressions,
    lists,
    numbers,
    selections,
    sequences,
    unset,
    vectors,
    views,
)
from gpukern.frontends.dsl.context import Context
from gpukern.frontends.dsl.values import (
    Array,
    Known,
    Live,
    Tuple,
    Value,
    View,
    describe,
    is_number,
    opened,
    tuple_of,
)
from gpukern.frontends.dsl.watching import watch
from gpukern.frontends.typed import build
from gpukern.frontends.typed.types import as_number

_ITERATORS = ("zip", "enumerate", "reversed")
"""In Python, a second loop over one of these would find it empty."""


class Target(NamedTuple):
    """Found once, so that `+=` evaluates its index once."""

    read: Callable[[], Value]
    write: Callable[[Value], None]
    vector: View | None = None
    """Set for an array's element, so that one of its lanes can be stored by itself."""
    is_copy: bool = False
    """Whether `read` gives a copy of the elements, which `+=` must write back."""


def assigned_names(cx: Context, node: ast.AST) -> list[str]:
    """The variables that may change in `node`. A store to a lane changes its vector."""
    names = []
    updated = {each.target for each in ast.walk(node) if isinstance(each, ast.AugAssign)}
    for each in _in_scope(node):
        names += [each.name] if isinstance(each, ast.FunctionDef) else []
        is_stored = isinstance(getattr(each, "ctx", None), ast.Store)
        whole = each.value if isinstance(each, ast.Attribute | ast.Subscript) else each
        if is_stored and isinstance(whole, ast.Name):
            held = cx.names.get(whole.id)
            is_in_place = each in updated and held and isinstance(held.value, Array)
            if (whole is each and not is_in_place) or (held and isinstance(held.value, Live)):
                names.append(whole.id)
    return list(dict.fromkeys(names))


def _in_scope(node: ast.AST) -> Iterator[ast.AST]:
    """As `ast.walk`, but a generator and an inner function have variables of their own."""
    yield node
    if not isinstance(node, ast.FunctionDef | ast.GeneratorExp | ast.ListComp):
        for child in ast.iter_child_nodes(node):
            yield from _in_scope(child)


def check_sharing(cx: Context, node: ast.Assign, value: Value) -> None:
    """In Python a name shares its object, but a kernel's variable would hold a copy."""
    names = {each.id for each in (*node.targets, node.value) if isinstance(each, ast.Name)}
    is_shared = isinstance(value, Live) and value.type.lanes > 1 and len(names) > 1
    if is_shared and (changed := sorted(names & _indexed_targets(cx.definition.node))):
        message = f"two names would share this vector, and a lane of '{changed[0]}' is set"
        raise cx.error(message, "copy it, as in w = gk.vector(v)")
    called = getattr(node.value, "func", None)
    if isinstance(called, ast.Name) and called.id in _ITERATORS and not isinstance(value, Live):
        hint = "write it in the 'for' itself, or make it a tuple(...)"
        raise cx.error(f"a kernel cannot keep {called.id}(...) in a variable", hint)


def _indexed_targets(function: ast.AST) -> set[str]:
    places = (
        each for each in ast.walk(function) if isinstance(each, ast.Attribute | ast.Subscript)
    )
    return {ast.unparse(each.value) for each in places if isinstance(each.ctx, ast.Store)}


def _check_is_own(cx: Context, vector: ast.expr) -> None:
    name = vector.id if isinstance(vector, ast.Name) else ""
    is_passed = name in cx.definition.signature.parameters and len(cx.unit.callers) > 1
    if name in cx.definition.function.__code__.co_freevars:
        raise cx.error(f"a function cannot change the outer vector '{name}'", "return a new one")
    if is_passed and cx.names[name].location == cx.definition.locate_parameter(name):
        hint = f"copy it first with {name} = gk.vector({name}), and return the copy"
        raise cx.error(f"a function cannot change its caller's vector '{name}'", hint)


def assign(cx: Context, node: ast.expr, value: Value) -> None:
    with cx.visiting(node):
        if isinstance(node, ast.Tuple | ast.List):
            _unpack(cx, node, _parts(cx, node, cx.hold(value)))
        else:
            find(cx, node).write(value)


def _parts(cx: Context, node: ast.Tuple | ast.List, value: Value) -> list[Value]:
    """The targets say how long a row must be, as in `r, g, b = image[y, x]`."""
    is_open = any(isinstance(each, ast.Starred) for each in node.elts)
    counted = sequences.as_range(cx, value) if isinstance(value, Array) and not is_open else None
    if counted is None or isinstance(counted.stop, Known):
        return sequences.items(cx, value)
    message = f"unpacks {{0}} values into {len(node.elts)} targets"
    rule = Rule.of(f"x0 == {len(node.elts)}", message, "write one target for each value", "x0")
    cx.guard(rule, numbers.exact(cx, counted.stop))
    places = (sequences.item_at(cx, counted.pattern, Known(n)) for n in range(len(node.elts)))
    return [arrays.load(cx, each) for each in places]


def _unpack(cx: Context, node: ast.Tuple | ast.List, parts: list[Value]) -> None:
    targets = [each.value if isinstance(each, ast.Starred) else each for each in node.elts]
    star = next((n for n, each in enumerate(node.elts) if isinstance(each, ast.Starred)), None)
    if star is not None and (count := len(parts) - len(targets) + 1) >= 0:
        parts[star : star + count] = [tuple_of(parts[star : star + count])]
    if len(parts) != len(node.elts):
        message = f"cannot unpack {len(parts)} values into {len(node.elts)} targets"
        raise cx.error(message, "write one target for each value")
    for target, part in zip(targets, parts, strict=True):
        assign(cx, target, part)


def find(cx: Context, node: ast.expr) -> Target:
    if isinstance(node, ast.Name):
        return _variable(cx, node)
    if not isinstance(node, ast.Subscript | ast.Attribute):
        hint = "assign to a name, an array's element or a vector's lanes"
        raise cx.error("this cannot be assigned to in a kernel", hint)
    outer = _container(cx, node.value)
    whole = Live(arrays.place(cx, outer.vector)) if outer.vector else outer.read()  # For its type.
    if isinstance(whole, Live) and whole.type.lanes > 1:
        _check_is_own(cx, node.value)
        if isinstance(node, ast.Attribute):
            return _lanes(cx, outer, whole, vectors.named(cx, whole, node.attr))
        index = expressions.evaluate(cx, node.slice)
        return _lanes(cx, outer, whole, vectors.indexed(cx, whole, index))
    if isinstance(node, ast.Subscript):
        index = lists.index(cx, node.slice)
        name = ast.unparse(node.value)
        if selections.is_selection(index):
            place = cx, whole, cx.hold(index), name
            return Target(
                partial(selections.read, *place), partial(selections.write, *place), is_copy=True
            )
        return _in_array(cx, to_write(cx, whole, index, name))
    found = (
        attributes.member(cx, arrays.view(cx, whole), node.attr)
        if isinstance(whole, Array)
        else None
    )
    if found is None:
        hint = "a kernel changes only the elements of its arrays"
        raise cx.error(f"cannot set '.{node.attr}' of {describe(whole)}", hint)
    return _in_array(cx, found)


def to_write(cx: Context, array: Value, index: Value, name: str) -> View:
    if isinstance(opened(array), Tuple):
        raise cx.error("a tuple cannot be changed", "use gk.private_array(n, dtype)")
    found = views.subscript(cx, arrays.view(cx, array), index, "writes", name)
    arrays.check_writable(cx, found)
    return found


def _container(cx: Context, node: ast.expr) -> Target:
    """What an element, a field or a lane is taken from."""
    if isinstance(node, ast.Name):
        return _variable(cx, node)
    if isinstance(node, ast.Subscript):
        whole, index = expressions.evaluate(cx, node.value), lists.index(cx, node.slice)
        name = ast.unparse(node.value)
        if isinstance(whole, Array) and not selections.is_selection(index):
            return _in_array(cx, to_write(cx, whole, index, name))
        value = expressions.item(cx, whole, index, name)
    else:
        value = expressions.evaluate(cx, node)

    def refuse(changed: Value) -> None:
        raise cx.error("this vector cannot be changed", "put it in a variable first")

    return Target(lambda: value, refuse)


def _variable(cx: Context, node: ast.Name) -> Target:
    def write(value: Value) -> None:
        value = elementwise.as_bound(cx, value, cx.at)
        arrays.name_after(value, node.id)
        held = cx.hold(value)
        cx.bind(node.id, held)
        unset.note_set(cx, node.id)
        watch(cx, node.id, held)

    return Target(lambda: expressions.evaluate(cx, node), write)


def _in_array(cx: Context, found: View) -> Target:
    is_vector = not found.shape and found.element.lanes > 1
    read, write = partial(arrays.load, cx, found), partial(elementwise.assign, cx, found)
    return Target(read, write, found if is_vector else None)


def _stored_lanes(cx: Context, vector: View, chosen: tuple[int, ...]) -> Target:
    place = build.swizzle(arrays.place(cx, vector), chosen, cx.at)

    def write(value: Value) -> None:
        type = as_number(place.type)
        is_spread = type.lanes > 1 and not is_number(value)
        value = vectors.make(cx, type, [value]) if is_spread else value
        cx.run(build.assign(place, numbers.stored(cx, value, type), cx.at))
        cx.unit.history.write(vector.address.arrays)

    return Target(lambda: Live(cx.copy(place)), write)


def _lanes(cx: Context, outer: Target, vector: Live, chosen: tuple[int, ...]) -> Target:
    if len(set(chosen)) < len(chosen):
        raise cx.error("a lane is assigned twice", "name each lane only once")
    if outer.vector:
        return _stored_lanes(cx, outer.vector, chosen)

    def write(value: Value) -> None:
        new = vectors.make(cx, vector.number.with_lanes(len(chosen)), [value])
        lanes = vectors.lanes(cx, vector)
        for lane, part in zip(chosen, vectors.lanes(cx, new), strict=True):
            lanes[lane] = part
        outer.write(vectors.make(cx, vector.number, lanes))

    return Target(lambda: vectors.pick(cx, vector, chosen), write)
