"""Code sinking: moves slow arithmetic into the only arm of a branch that uses it."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from gpukern.ir.effects import is_pure
from gpukern.ir.model import Body, Const, If, Kernel, Operation, Value, uses, with_bodies
from gpukern.ir.patterns import RuleSet

_SLOW = 4
"""The least cost that is worth moving. Quicker arithmetic fills the wait for the condition."""


def sink(kernel: Kernel, rules: RuleSet) -> Kernel:
    sinker = _Sinker()
    body = sinker.body(kernel.body)
    return replace(kernel, body=body) if sinker.has_moved else kernel


def _wanted_in_one_arm(body: Body) -> dict[Body, list[Operation]]:
    """For each arm of the body's branches, the operations that nothing else needs, last first."""
    users: dict[Value, set[Body]] = defaultdict(set, {each: {body} for each in body.yields})
    found: dict[Body, list[Operation]] = defaultdict(list)
    for statement in reversed(body.statements):
        place = body
        if is_pure(statement) and len(users[statement]) == 1 and not _is_given(statement):
            (place,) = users[statement]
            found[place].append(statement)
        for arg in statement.args:
            users[arg].add(place)
        for inner in statement.bodies:
            for value in uses(inner):
                users[value].add(inner if isinstance(statement, If) else body)
    found.pop(body, None)
    return found


def _is_given(operation: Operation) -> bool:
    """Whether the launch provides it, as it does ids and arguments."""
    return all(isinstance(arg, Const) for arg in operation.args)


class _Sinker:
    def __init__(self) -> None:
        self.has_moved = False

    def body(self, body: Body) -> Body:
        has_branch = any(isinstance(each, If) for each in body.statements)
        moves = {
            arm: operations[::-1]
            for arm, operations in (_wanted_in_one_arm(body) if has_branch else {}).items()
            if any(each.op.cost >= _SLOW for each in operations)
        }
        gone = set[object]().union(*moves.values())
        self.has_moved |= bool(gone)

        def filled(inner: Body) -> Body:
            return self.body(Body([*moves.get(inner, ()), *inner.statements], inner.yields))

        kept = (with_bodies(each, filled) for each in body.statements if each not in gone)
        return Body(list(kept), body.yields)
