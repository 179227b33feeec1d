"""The engine behind rewrite rules. A rule is one line, in Python's syntax:

    ior(shl(x, A), ushr(y, B))  ->  bitalign(x, y, B)    if complementary(A, B)

A lower-case name matches any value, an upper-case one any constant, and a number that constant.
`(name := pattern)` names a part. On the right, a call is an operation or a helper, and constants
fold. The guard is a helper's call. Commutative operations match either way round.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gpukern.ir.model import FALSE, TRUE, Value, const
from gpukern.ir.numbers import float_bits
from gpukern.ir.ops import CONST, OPS, Op

Bindings = dict[str, Value]
Helpers = Mapping[str, Callable[..., Any]]
"""Each takes the builder (or, in a guard, the context of the match), then values."""


def named(*helpers: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
    """Helpers, for rules that call them by their own names."""
    return {helper.__name__: helper for helper in helpers}


@dataclass(frozen=True, slots=True)
class Pattern:
    op: Op | None = None
    operands: tuple[Pattern, ...] = ()
    name: str = ""
    value: Value | None = None


Matcher = Callable[[tuple[Value, ...]], Bindings | None]
"""Takes an operation's operands."""


def _matcher(pattern: Pattern) -> Matcher:
    """Writes the pattern out as one Python expression, which is far quicker than walking it."""
    tests, places, known = list[str](), dict[str, str](), dict[str, object]()
    pending = [(each, f"args[{n}]") for n, each in enumerate(pattern.operands)]
    for part, place in pending:
        if wanted := part.value or part.op:
            known[name := f"known{len(known)}"] = wanted
            tests.append(f"{place}{'' if part.value else '.op'} is {name}")
        if part.name and places.setdefault(part.name, place) != place:
            tests.append(f"{place} is {places[part.name]}")
        pending += ((each, f"{place}.args[{n}]") for n, each in enumerate(part.operands))
    bindings = ", ".join(f"{name!r}: {place}" for name, place in places.items())
    matcher: Matcher = eval(
        f"lambda args: {{{bindings}}} if {' and '.join(tests) or 1} else None", known
    )
    return matcher


Template = Callable[[Any, Bindings], Any]
"""A rule's right side or its guard. The first argument is handed on to the helpers."""


@dataclass(frozen=True)
class Rule:
    text: str
    pattern: Pattern
    result: Template
    guard: Template | None

    @cached_property
    def matcher(self) -> Matcher:
        return _matcher(self.pattern)


def _literal(node: ast.expr) -> Value | None:
    if not isinstance(node, ast.Constant | ast.UnaryOp):
        return None
    number = ast.literal_eval(node)
    if isinstance(number, bool):
        return TRUE if number else FALSE
    return const(float_bits(number) if isinstance(number, float) else number)


def _patterns(node: ast.expr, name: str = "") -> Iterator[Pattern]:
    """One pattern for each order of the commutative operands in it."""
    if value := _literal(node):
        yield Pattern(CONST, value=value)
    elif isinstance(node, ast.Name):
        yield Pattern(CONST if node.id.isupper() else None, name=node.id)
    elif isinstance(node, ast.NamedExpr):
        yield from _patterns(node.value, node.target.id)
    else:
        assert isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
        op = OPS[node.func.id]
        for operands in itertools.product(*map(_patterns, node.args)):
            yield Pattern(op, operands, name)
            # The builder keeps constants on the right.
            if op.commutative and operands[1].op is not CONST and operands[0] != operands[1]:
                yield Pattern(op, (operands[1], operands[0], *operands[2:]), name)


def _template(node: ast.expr, helpers: Helpers) -> Template:
    if value := _literal(node):
        return lambda builder, bound: value
    if isinstance(node, ast.Name):
        name = node.id
        return lambda builder, bound: bound[name]
    if isinstance(node, ast.BoolOp):
        parts = [_template(part, helpers) for part in node.values]
        return lambda builder, bound: all(part(builder, bound) for part in parts)
    assert isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
    operands = [_template(operand, helpers) for operand in node.args]
    if op := OPS.get(node.func.id):
        return lambda builder, bound: builder.op(op, *[each(builder, bound) for each in operands])
    helper = helpers[node.func.id]
    return lambda builder, bound: helper(builder, *[each(builder, bound) for each in operands])


def _expression(text: str) -> ast.expr:
    return ast.parse(text.strip(), mode="eval").body


class RuleSet:
    """Rules in order: the first that matches wins."""

    def __init__(self, text: str, helpers: Helpers) -> None:
        self._text, self._helpers = text, helpers
        self._candidates: dict[tuple[Op, ...], list[Rule]] = {}

    def __add__(self, other: RuleSet) -> RuleSet:
        return RuleSet(f"{self._text}\n{other._text}", {**self._helpers, **other._helpers})

    def only(self, wanted: Callable[[Op], bool]) -> RuleSet:
        """The rules for some operations."""
        lines = (rule.text for rule in self.rules if rule.pattern.op and wanted(rule.pattern.op))
        return RuleSet("\n".join(dict.fromkeys(lines)), self._helpers)

    def with_helpers(self, **helpers: Callable[..., Any]) -> RuleSet:
        return RuleSet(self._text, {**self._helpers, **helpers})

    @cached_property
    def rules(self) -> list[Rule]:
        rules = []
        for line in self._text.splitlines():
            left, arrow, right = line.partition("#")[0].partition("->")
            if arrow:
                result, _, condition = right.partition(" if ")
                make = _template(_expression(result), self._helpers)
                guard = _template(_expression(condition), self._helpers) if condition else None
                patterns = _patterns(_expression(left))
                rules += [Rule(line.strip(), pattern, make, guard) for pattern in patterns]
        return rules

    def concerns(self, ops: set[Op]) -> bool:
        return any(rule.pattern.op in ops for rule in self.rules)

    def match(
        self, context: object, op: Op, args: tuple[Value, ...]
    ) -> tuple[Rule, Bindings] | None:
        shape = (op, args[0].op, args[1].op) if len(args) == 2 else (op, *[a.op for a in args])
        candidates = self._candidates.get(shape)
        if candidates is None:
            candidates = self._candidates[shape] = [r for r in self.rules if _fits(r, shape)]
        for rule in candidates:
            bound = rule.matcher(args)
            if bound is not None and (rule.guard is None or rule.guard(context, bound)):
                return rule, bound
        return None


def _fits(rule: Rule, shape: tuple[Op, ...]) -> bool:
    if rule.pattern.op is not shape[0]:
        return False
    pairs = zip(rule.pattern.operands, shape[1:], strict=True)
    return all(pattern.op in (None, op) for pattern, op in pairs)
