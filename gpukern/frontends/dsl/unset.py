"""Variables that only some paths set, such as a loop's own after the loop.

When such a name is read, the compiler starts again and gives it the value `UNSET` at the top of its
function, with a flag that each assignment raises. A read with the flag down is a fault, where
Python raises `UnboundLocalError`. Numba gives zero, and needs no flag.
"""

from __future__ import annotations

from gpukern.core.guards import Rule
from gpukern.frontends.dsl import numbers
from gpukern.frontends.dsl.context import Binding, Context, Unusable
from gpukern.frontends.dsl.source import Definition
from gpukern.frontends.dsl.values import UNSET, Known


class MayBeUnset(Exception):
    def __init__(self, definition: Definition, name: str) -> None:
        self.variable = definition.node, name


def flag_of(name: str) -> str:
    """No Python name can be the same."""
    return f"{name} is set"


def declare(cx: Context) -> None:
    """Call this at the top of a function."""
    for name in sorted(name for node, name in cx.unit.maybe_unset if node is cx.definition.node):
        cx.names[name] = Binding(UNSET, cx.at)
        if not cx.unit.is_numba:
            cx.bind(flag_of(name), Known(False))


def note_set(cx: Context, name: str) -> None:
    if flag_of(name) in cx.names:
        cx.bind(flag_of(name), Known(True))


def check_read(cx: Context, name: str) -> None:
    value, unset = cx.names[name].value if name in cx.names else UNSET, Unusable.unset(name)
    if value is UNSET or value == unset:
        if (cx.definition.node, name) not in cx.unit.maybe_unset:
            raise MayBeUnset(cx.definition, name)
        raise cx.error(unset.message, unset.hint)
    if flag := cx.names.get(flag_of(name)):
        assert not isinstance(flag.value, Unusable)
        rule = Rule.of("x0 != 0", f"reads '{name}' before it is set", unset.hint)
        cx.guard(rule, numbers.lift(cx, flag.value))
