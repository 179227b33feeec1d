"""Python's ints never overflow, but a kernel's have 32 or 64 bits. This guards the difference.

A sum or a product that has outgrown its type is still right in its low bits. So an operation only
notes a `PendingCheck`, and the guard is made where the whole value is used. A mask drops the checks
of bits that it clears. A run of sums and products is one formula, so overflows that cancel pass.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gpukern.core import guards
from gpukern.core.guards import Bounds, Formula, Node, Operand, Rule, make
from gpukern.frontends.dsl.context import Context, guard_of
from gpukern.frontends.dsl.values import (
    Carried,
    Check,
    Group,
    Live,
    PendingCheck,
    Value,
    opened_like,
)
from gpukern.frontends.typed import build, tree
from gpukern.frontends.typed.types import LONG, Number

_MAX_OPERANDS, _MAX_PARTS, _MAX_PENDING = 5, 24, 16
_WIDEST = (-1 << 100, 1 << 100)
"""How far a formula may grow. Beyond 64 bits it is checked in doubles, which must not cancel."""
_CURES = {
    32: "a Python int has 32 bits here: write gk.i64(...) around an operand, or, if only the low "
    "bits matter, mask the result as in `& 0x7fffffff`",
    64: "a Python int has at most 64 bits in a kernel: use floats, or, if only the low bits "
    "matter, mask the result as in `& 0xffffffff`",
}


def limits(type: Number) -> Bounds:
    return type.minimum, type.maximum


def range_of(number: Live) -> Bounds:
    low, high = limits(number.number)
    if number.literals:
        return int(min(number.literals)), int(max(number.literals))
    return (0 if number.is_natural else low), high


def narrowed(formula: Formula, ranges: Sequence[Bounds]) -> Formula:
    """Tells the emulator the type that holds it, since that knows nothing of these ranges."""
    bounds = guards.bounds_of(formula, ranges)
    holding = (name for name, each in guards.WRAPS.items() if guards.contains(each, bounds))
    name = next(holding, None) if isinstance(formula, Node) else None
    return make(name, formula) if name else formula


def within(formula: Formula, allowed: Bounds, ranges: Sequence[Bounds]) -> Formula:
    """The cheapest test that an integer lies in a range."""
    low, high = allowed
    while isinstance(formula, Node) and formula.op in "+-" and isinstance(formula.args[1], int):
        shift = formula.args[1] if formula.op == "+" else -formula.args[1]
        formula, low, high = formula.args[0], low - shift, high - shift
    least, most = guards.bounds_of(formula, ranges)
    if low <= least and most <= high:
        return True
    low, high = max(low, least), min(high, most)
    if not any(guards.contains(each, (least, most)) for each in guards.WRAPS.values()):
        offset = make("-", formula, low)
        kept = make("u64", offset)
        lost = make("-", offset, kept)  # A multiple of 2**64, which a double tells from 0.
        is_kept = make("and", make("<", -1 << 63, lost), make("<", lost, 1 << 63))
        return make("and", is_kept, make("<=", kept, high - low))
    if low == least or high == most:
        formula = narrowed(formula, ranges)
        return make("<=", formula, high) if low == least else make("<=", low, formula)
    wrap = "u32" if most - least < 1 << 32 else "u64"
    return make("<=", make(wrap, make("-", formula, low) if low else formula), high - low)


class Terms:
    """Gathers the operands of one formula."""

    def __init__(self, cx: Context) -> None:
        self.cx = cx
        self.operands: list[Live] = []

    @property
    def ranges(self) -> list[Bounds]:
        return list(map(range_of, self.operands))

    def of(self, number: Live) -> Formula:
        """For the value that is in its registers."""
        if isinstance(number.expression, tree.Constant):
            return number.expression.values[0]
        known = [each.expression for each in self.operands]
        if number.expression not in known:
            known.append(number.expression)
            is_index = number.formula is not None and self.cx.settled.get(number.formula, False)
            self.operands.append(replace(number, is_natural=number.is_natural or is_index))
        return Operand(known.index(number.expression))

    def exactly(self, number: Live) -> Formula:
        """For the value that it would have in Python, if its pending checks pass."""
        own = number.formula
        if own is None or own in self.cx.settled:
            return self.of(number)
        return guards.substituted(own.formula, list(map(self.of, own.operands)))

    def guard(self, test: Formula, message: str, hint: str, *shown: Formula) -> None:
        if test is not True:
            shown = tuple(narrowed(each, self.ranges) for each in shown)
            self.cx.guard(Rule(test, message, hint, shown), *self.operands)


def result(cx: Context, symbol: str, a: Live, b: Live | int, value: Live) -> Live:
    """`value`, which is `a + b`, `a - b` or `a * b` in its low bits, with its pending checks."""
    type, terms = value.number, Terms(cx)
    b = Live(tree.Constant(type, cx.at, (b,))) if isinstance(b, int) else b
    formula = make(symbol, terms.exactly(a), terms.exactly(b))
    pending = a.pending + b.pending
    is_small = len(terms.operands) <= _MAX_OPERANDS
    is_small &= len(list(guards.parts_of(formula))) <= _MAX_PARTS
    if not (is_small and guards.contains(_WIDEST, guards.bounds_of(formula, terms.ranges))):
        terms, pending = Terms(cx), pending_checks(cx, a) + pending_checks(cx, b)
        formula = make(symbol, terms.of(a), terms.of(b))
    return with_pending(cx, replace(value, formula=_fitting(terms, formula, type)), pending)


def _fitting(terms: Terms, formula: Formula, type: Number) -> Check:
    operands = tuple(replace(each, pending=(), formula=None) for each in terms.operands)
    test = within(formula, limits(type), terms.ranges)
    is_shown = guards.contains(limits(LONG), guards.bounds_of(formula, terms.ranges))
    what = "the int {0}" if is_shown else "an int"
    message = f"computes {what}, which overflows {type.bits} bits"
    rule = Rule(
        test, message, _CURES[type.bits], (narrowed(formula, terms.ranges),) if is_shown else ()
    )
    return Check(rule, operands, terms.cx.at, formula)


def with_check(cx: Context, value: Live, test: str, *operands: Live) -> Live:
    """The value has overflowed unless the test holds."""
    bits = value.number.bits
    rule = Rule.of(test, f"computes an int that overflows {bits} bits", _CURES[bits])
    return replace(
        value, pending=(*value.pending, PendingCheck(bits, Check(rule, operands, cx.at)))
    )


def widened(cx: Context, number: Live, type: Number) -> Live:
    """A Python int in a type of at least its own width."""
    if number.number is type:
        return number
    value = replace(number, expression=build.convert(number.expression, type))
    terms = Terms(cx)
    own = _fitting(terms, terms.of(number), type)
    return with_pending(cx, replace(value, formula=own), pending_checks(cx, number))


def pending_checks(cx: Context, number: Live) -> tuple[PendingCheck, ...]:
    """All that are still open here."""
    own = (PendingCheck(number.number.bits, number.formula),) if number.formula else ()
    return tuple(each for each in (*number.pending, *own) if _is_open(cx, each.check))


def _is_open(cx: Context, check: Check | Carried) -> bool:
    if isinstance(check, Carried):
        return not check.is_needed
    return check.rule.test is not True and check not in cx.settled


def with_pending(cx: Context, value: Live, pending: Sequence[PendingCheck]) -> Live:
    pending = [each for each in dict.fromkeys(pending) if _is_open(cx, each.check)]
    if len(pending) > _MAX_PENDING:
        carried = Carried()
        cx.code += (each for entry in pending for each in _deferred(carried, entry))
        pending = [PendingCheck(min(each.bits for each in pending), carried)]
    return replace(value, pending=tuple(pending))


def magnitude(cx: Context, number: Live) -> tuple[bool, int]:
    """Sorts exact numbers first, and then by how far they can reach."""
    terms = Terms(cx)
    low, high = guards.bounds_of(terms.exactly(number), terms.ranges)
    return bool(pending_checks(cx, number)), max(high, -2 * low)


def unless_natural(entry: PendingCheck, mask: Live) -> PendingCheck:
    """A mask that is not negative clears the bits that may be wrong."""
    check = entry.check
    if isinstance(check, Carried) or len(check.operands) > _MAX_OPERANDS:
        return entry
    rule = check.rule.only_if(make("<", Operand(len(check.operands)), 0))
    return PendingCheck(entry.bits, Check(rule, (*check.operands, mask), check.location))


def settle(cx: Context, pending: Sequence[PendingCheck]) -> None:
    for _, check in pending:
        if isinstance(check, Carried):
            check.demand()
        elif _is_open(cx, check):
            cx.settled[check] = False
            cx.guard(check.rule, *check.operands, at=check.location)


def exact(cx: Context, number: Live) -> Live:
    """The number, guarded here so that all its bits are right."""
    if not (number.pending or number.formula):
        return number
    settle(cx, pending_checks(cx, number))
    return replace(number, pending=(), formula=None)


def true_value(terms: Terms, number: Live) -> Formula:
    """For a guard that holds an integer to a narrow range, and so also shows that it is exact."""
    cx, own = terms.cx, number.formula
    if own and guards.contains(limits(LONG), guards.bounds_of(own.formula, _ranges(own))):
        settle(cx, number.pending)
        return terms.exactly(number)
    return terms.of(exact(cx, number))


def _ranges(check: Check) -> list[Bounds]:
    return list(map(range_of, check.operands))


def hand_over(cx: Context, target: Value, value: Value) -> list[tree.Statement]:
    """For a move into new variables: guards that count only if `target` is ever used whole."""
    statements = []
    for into, number in _pairs(target, value):
        if into.expression is number.expression and into.pending == number.pending:
            continue
        needed = Carried(is_needed=True)
        for entry in pending_checks(cx, number):
            waits = (c for bits, c in into.pending if isinstance(c, Carried) and bits <= entry.bits)
            statements += _deferred(next(waits, needed), entry)
    return statements


def _pairs(target: Value, value: Value) -> Iterator[tuple[Live, Live]]:
    value = opened_like(value, target)
    if isinstance(target, Live) and isinstance(value, Live):
        yield target, value
    elif isinstance(target, Group) and isinstance(value, Group):
        for pair in zip(target.parts, value.parts, strict=True):
            yield from _pairs(*pair)


def _deferred(carried: Carried, entry: PendingCheck) -> list[tree.Statement]:
    check = entry.check
    if isinstance(check, Carried):
        carried.sources.append(check)
        if carried.is_needed:
            check.demand()
        return []
    guard = guard_of(check.rule, check.operands, check.location)
    guard.is_needed = carried.is_needed
    carried.sources.append(guard)
    return [tree.Evaluate(check.location, guard)]
