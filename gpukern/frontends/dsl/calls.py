"""Decides what a call is: a `@gk.function`, a conversion, a built-in, or Python's to work out."""

from __future__ import annotations

import inspect
import math
from collections.abc import Mapping, Sequence
from functools import cache, partial
from types import MethodType
from typing import Any

import numpy as np

from gpukern.core.images import Sampler
from gpukern.frontends.dsl import (
    built_ins,
    complexes,
    constructors,
    elementwise,
    forms,
    functions,
    language,
    mixed,
    numba_rules,
    numbers,
    refusals,
    registry,
    source,
    vectors,
)
from gpukern.frontends.dsl.context import Context
from gpukern.frontends.dsl.tiles import layout
from gpukern.frontends.dsl.values import (
    Closure,
    Known,
    Live,
    Method,
    NamedFields,
    Tile,
    Value,
    is_array,
    is_complex,
    is_number,
)
from gpukern.frontends.typed import tree

_MAKES_CONSTANTS = (Sampler, np.dtype, np.finfo, np.iinfo, np.result_type, str, ord, chr)


def call(cx: Context, function: Value, given: Sequence[Value], named: Mapping[str, Value]) -> Value:
    if isinstance(function, Method):
        return call(cx, Known(function.function), [*function.parts, *given], named)
    if isinstance(function, Closure):
        captured = zip(function.names, function.parts, strict=True)
        return functions.call(cx, function.definition, given, named, captured)
    called = function.value if isinstance(function, Known) else None
    if isinstance(called, partial):
        first = [cx.capture(called, f"args[{n}]", each) for n, each in enumerate(called.args)]
        bound = {name: cx.capture(called, name, each) for name, each in called.keywords.items()}
        return call(cx, Known(called.func), [*first, *given], {**bound, **named})
    if isinstance(called, MethodType) and (definition := source.definition_of(called.__func__)):
        return functions.call(cx, definition, [Known(called.__self__), *given], named)
    if definition := source.definition_of(called):
        return functions.call(cx, definition, given, named)
    return _call_unmarked(cx, function, given, named)


def _call_unmarked(
    cx: Context, function: Value, given: Sequence[Value], named: Mapping[str, Value]
) -> Value:
    called = function.value if isinstance(function, Known) else None
    called = np.nonzero if called is np.where and len(given) == 1 else called
    entry = registry.find(called, cx.unit.is_numba)
    known = [each.value for each in given if isinstance(each, Known)]
    known_named = {name: each.value for name, each in named.items() if isinstance(each, Known)}
    is_constant = len(known) + len(known_named) == len(given) + len(named)
    if callable(called) and is_constant and (entry.folds if entry else _is_pure(called)):
        return cx.fold(called, *known, **known_named)
    is_elementwise = entry.is_elementwise if entry else forms.is_type(called)
    if is_elementwise and any(isinstance(each, Tile) for each in given):
        return layout.apply(cx, lambda *blocks: call(cx, function, blocks, named), *given)
    if entry and entry.is_elementwise and any(map(is_array, given)):
        on_items = partial(_call_with, function, len(given), tuple(named))
        return elementwise.apply(cx, on_items, *given, *named.values())
    if entry and any(map(is_complex, given)):
        return _handle(cx, registry.for_complex(entry), given, named)
    if entry:
        given = for_numpy(cx, given) if entry.boxes else given
        return _handle(cx, entry, given, named)
    if forms.is_type(called):
        return _convert(cx, function, given, named)
    if isinstance(called, type) and issubclass(called, tuple) and "_fields" in vars(called):
        return _named_tuple(cx, called, given, named)
    if definition := source.define_neighbour(called, cx.definition):
        return functions.call(cx, definition, given, named)
    raise refusals.of_call(cx, function)


def _named_tuple(
    cx: Context, class_: type, given: Sequence[Value], named: Mapping[str, Value]
) -> Value:
    made: Any = cx.fold(class_, *given, **named).value
    parts = (each if isinstance(each, Value) else Known(each) for each in made)
    return NamedFields(tuple(parts), made._fields)


def _call_with(
    function: Value, count: int, names: Sequence[str], cx: Context, *items: Value
) -> Value:
    """The first `count` items go by position, and the rest by these names."""
    return call(cx, function, items[:count], dict(zip(names, items[count:], strict=True)))


def adopted(cx: Context, value: Value) -> Value:
    """What a name such as `cuda.laneid` or `numba.float32` stands for."""
    if not isinstance(value, Known):
        return value
    if isinstance(named := value.value, built_ins.Computed):
        return call(cx, Known(named.function), list(map(Known, named.arguments)), {})
    dtype = numba_rules.as_dtype(named)
    return value if dtype is None else Known(dtype)


@registry.compiles(built_ins.refuse)
def _refuse(cx: Context, message: Known, hint: Known) -> Value:
    raise cx.error(str(message.value), str(hint.value))


def for_numpy(cx: Context, given: Sequence[Value]) -> Sequence[Value]:
    """A Python int becomes an i64, unless one of NumPy's numbers stands beside it."""
    lifted = [numbers.lift(cx, each) for each in given if is_number(each)]
    if any(not (each.is_weak or each.mixed) or each.number.is_float for each in lifted):
        return given
    if any(each.mixed for each in lifted):
        return [mixed.require_own_type(cx, n) if isinstance(n, Live) else n for n in given]
    return [numbers.boxed(cx, each) if is_number(each) else each for each in given]


def _is_pure(function: object) -> bool:
    is_math = getattr(function, "__self__", None) is math or isinstance(function, np.ufunc)
    return is_math or any(function is each for each in _MAKES_CONSTANTS)


_signature = cache(inspect.signature)


def _handle(
    cx: Context, entry: registry.Entry, given: Sequence[Value], named: Mapping[str, Value]
) -> Value:
    signature, name = _signature(entry.handler), getattr(entry.function, "__name__", "")
    try:
        signature.bind(cx, *given, **named)
    except TypeError as error:
        _, *own = signature.parameters.values()
        listed = ", ".join("*" * (each.kind is each.VAR_POSITIONAL) + each.name for each in own)
        hint = f"in a kernel it is {name}({listed})"
        raise cx.error(f"cannot call '{name}': {error}", hint) from None
    return entry.handler(cx, *given, **named)


def _convert(cx: Context, type: Value, given: Sequence[Value], named: Mapping[str, Value]) -> Value:
    element = forms.element_type(type.value) if isinstance(type, Known) else None
    if element and element.lanes == 1 and len(given) == 1 and is_array(given[0]) and not named:
        return constructors.as_type(cx, element, given[0])
    if isinstance(element, forms.ComplexType) and len(given) in (1, 2) and not named:
        return complexes.converted(cx, element.part, False, *given)
    number = numbers.type_of(cx, type)
    if named or not given or (number.lanes == 1 and len(given) > 1):
        raise cx.error("a type converts one value", "write it as gk.f32(x)")
    if number.lanes > 1:
        return vectors.make(cx, number, given, numbers.wrapped)
    lanes = numbers.lift(cx, given[0]).type.lanes
    is_ours = getattr(getattr(type, "value", None), "__module__", "") == language.__name__
    by = numbers.wrapped if is_ours else numbers.convert  # NumPy's own types wrap no Python int.
    result = by(cx, given[0], number.with_lanes(lanes))
    if isinstance(result, tree.Constant) and lanes == 1:
        return Known(np.dtype(number.dtype).type(result.values[0]))
    return Live(result)
