"""Shows Python's names to the debugger.

A name stands for whatever was last bound to it, and has no variable of its own. So in the
debugger's build, each number that is bound is also copied to a variable of that name.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from gpukern.core.diagnostics import CompileError
from gpukern.frontends.dsl import numbers
from gpukern.frontends.dsl.context import Context
from gpukern.frontends.dsl.values import Value, View, is_number
from gpukern.frontends.typed import build, tree


def watch(cx: Context, name: str, value: Value) -> None:
    """Call this as `name` is bound."""
    if not cx.unit.options.keeps_variables or cx.caller:
        return
    node = cx.definition.node
    last_line = node.end_lineno or node.lineno
    if isinstance(value, View):
        for array in value.address.arrays:
            if array.type.is_aggregate:  # An argument shows in another way.
                array.last_line = array.last_line or last_line
    if not is_number(value):
        _forget(cx, name)
    else:
        with suppress(CompileError):  # A constant may be too large for any type.
            _copy(cx, name, value, last_line)


@contextmanager
def unwatched(cx: Context) -> Iterator[None]:
    """Hides a generator's names from the debugger, since the function may have the same ones."""
    outer, cx.watched = cx.watched, {}
    yield
    for variable in cx.watched.values():
        variable.last_line = 0
    cx.watched = outer


def _forget(cx: Context, name: str) -> None:
    """The name now means a tuple or an array, so its old number must not show after this line."""
    for key in [key for key in cx.watched if key[0] == name]:
        cx.watched.pop(key).last_line = cx.at.line


def _copy(cx: Context, name: str, value: Value, last_line: int) -> None:
    number, start = numbers.lift(cx, value), cx.definition.locate(cx.definition.node)
    variable = tree.Variable(name, number.type, start, last_line=last_line)
    variable = cx.watched.setdefault((name, number.type), variable)
    cx.code.append(cx.move(build.read(variable, cx.at), number.expression))
