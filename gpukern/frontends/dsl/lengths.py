"""Lengths that must be known when compiling, such as a private array's.

If one comes from the shape of an argument, the kernel is compiled again for that shape.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import fields

from gpukern.core.diagnostics import CompileError
from gpukern.frontends.dsl.context import Context
from gpukern.frontends.dsl.specialization import NeedsLengths
from gpukern.frontends.dsl.values import Value, known_integer, leaves, upper_bound
from gpukern.frontends.typed import tree


def constants(cx: Context, values: Sequence[Value], message: str, hint: str) -> list[int]:
    """The error is for a value that no shape explains."""
    known = [number for each in values if (number := known_integer(each)) is not None]
    if len(known) < len(values):
        raise _unknown(cx, values, message, hint)
    return known


def limits(cx: Context, shape: Sequence[Value], message: str, hint: str) -> list[int]:
    """The most that each length can be."""
    if unbounded := [each for each in shape if upper_bound(each) is None]:
        raise _unknown(cx, unbounded, message, hint)
    return [upper_bound(each) or 0 for each in shape]


def axes_of(cx: Context, values: Sequence[Value]) -> frozenset[tuple[str, int]]:
    """The parameters' axes from whose lengths these numbers are computed."""
    used = _variables(cx, [leaf.expression for value in values for leaf in leaves(value)])
    return frozenset(cx.unit.axes[each] for each in used if each in cx.unit.axes)


def _unknown(cx: Context, values: Sequence[Value], message: str, hint: str) -> CompileError:
    axes = axes_of(cx, values)
    return NeedsLengths(axes, cx.at) if axes else cx.error(message, hint)


def _variables(cx: Context, pending: list[tree.Expression]) -> set[tree.Variable]:
    """All that these numbers are computed from. What is loaded does not count its address."""
    found: set[tree.Variable] = set()
    while pending:
        node = pending.pop()
        if isinstance(node, tree.Name) and node.variable not in found:
            found.add(node.variable)
            pending += cx.unit.sources.get(node.variable, ())
        elif not isinstance(node, tree.Dereference):
            pending += _operands(node)
    return found


def _operands(node: tree.Expression) -> Iterator[tree.Expression]:
    for field in fields(node):
        held = getattr(node, field.name)
        for each in held if isinstance(held, tuple) else (held,):
            if isinstance(each, tree.Expression):
                yield each
