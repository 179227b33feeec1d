"""Makes the paths through a function agree on its variables where they meet.

An assignment only binds a name, so a constant stays known and a name can change its type. Where
paths that differ meet, the name gets a new variable, and each path a move into it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from gpukern.core.diagnostics import Location
from gpukern.frontends.dsl import mixed, numbers, overflow
from gpukern.frontends.dsl.context import Binding, Context, Jumps, Path, Unusable
from gpukern.frontends.dsl.hazards import MustStore
from gpukern.frontends.dsl.values import (
    NONE,
    UNSET,
    Group,
    Known,
    Lazy,
    Live,
    Spare,
    Tuple,
    Value,
    View,
    describe,
    is_array,
    is_complex,
    is_number,
    opened,
    opened_like,
    outline,
    type_name,
    upper_bound,
    without_history,
)
from gpukern.frontends.typed import build, tree
from gpukern.frontends.typed.tree import Expression
from gpukern.frontends.typed.types import BOOL, INT, AddressSpace, Number, Pointer

Move = tuple[Expression, Expression]
"""A variable, and what it gets."""


class Mismatch(Exception):
    """No variable can hold all of some values."""

    def __init__(self, values: Sequence[Value], hint: str = "") -> None:
        names = list(dict.fromkeys(map(describe, values)))
        if len(names) > 1:
            self.what = " or ".join(names)
            usual = "give it one type on every path"
            if any(map(is_array, values)):
                usual += ": start a computed array as np.zeros(n, gk.f32), or as a row's .copy()"
        else:
            self.what = f"{names[0]} that is chosen at run time"
            usual = "only numbers, arrays and tuples of them can be; use each in its own branch"
        self.hint = hint or usual


def join(cx: Context, values: Sequence[Value]) -> Value:
    """A value that can stand for any of these. It has new variables where they differ."""
    if not all(_starts_at_zero(cx, each) for each in values):
        values = [each for each in values if each is not UNSET] or values
    first = values[0]
    if all(_is_same(first, each) for each in values[1:]):
        return first
    if all(map(is_number, values)):
        return _join_numbers(cx, values)
    if any(isinstance(each, Spare) for each in values) and len(set(map(outline, values))) > 1:
        return NONE
    lazy = next((each for each in values if isinstance(each, Lazy)), None)
    if lazy and all(map(is_array, values)):
        raise MustStore(lazy.site)
    model = opened(next(filter(is_complex, values), first))
    # A Python number gives way to a complex one, so that `total = 0` can start their sum.
    widened = (
        opened_like(each, model) if _gives_way(cx, each) else opened(each) for each in values
    )
    groups = [each for each in widened if isinstance(each, Group)]
    if len({each.tag for each in groups}) > 1:  # A named tuple can meet a plain one.
        groups = [Tuple(each.parts) if isinstance(each, Tuple) else each for each in groups]
    if len(groups) == len(values) and len({each.tag for each in groups}) == 1:
        columns = zip(*(each.parts for each in groups), strict=True)
        try:
            return replace(groups[0], parts=tuple(join(cx, column) for column in columns))
        except Mismatch:
            if len(set(map(describe, values))) == 1:
                raise
    lives = [each for each in values if isinstance(each, Live) and isinstance(each.type, Pointer)]
    if len(lives) == len(values) and len({each.type for each in lives}) == 1:
        arrays = frozenset().union(*(each.arrays for each in lives))
        return Live(cx.variable(lives[0].type), arrays=arrays)
    raise Mismatch(values)


def _gives_way(cx: Context, number: Value) -> bool:
    if cx.unit.is_numba:
        return is_number(number)
    if isinstance(number, Known):
        return type(number.value) in (int, float)
    return isinstance(number, Live) and number.is_weak


def _is_same(one: Value, other: Value) -> bool:
    if isinstance(one, Live) and isinstance(other, Live):
        is_one = one.expression is other.expression and one.pending == other.pending
        is_one &= one.lineage == other.lineage
        return is_one and one.formula is other.formula and outline(one) == outline(other)
    return one is other or (isinstance(one, Known) and outline(one) == outline(other))


def _join_numbers(cx: Context, values: Sequence[Value]) -> Live:
    lifted = [numbers.lift(cx, value) for value in values]
    if cx.unit.is_numba:
        is_natural = all(each.is_natural for each in lifted)
        return Live(cx.variable(numbers.common(cx, lifted).type), is_natural=is_natural)
    strong = list(dict.fromkeys(each.number for each in lifted if not each.is_weak))
    type = strong[0] if strong else numbers.common(cx, lifted).type
    if len(strong) == 1 and any(numbers.outgrows(each, type) for each in lifted):
        # A Python float holds any 16-bit float exactly, and takes its type again when they meet.
        as_python = Live(cx.variable(cx.unit.float), is_weak=True)
        return _join_numbers(cx, [each if each.is_weak else as_python for each in lifted])
    is_literal = all(each.literals for each in lifted)
    if len(strong) > 1 or not all(_can_become(each, type, is_literal) for each in lifted):
        raise Mismatch(values, _conversion_hint(lifted, strong))
    constants = (each for number in lifted for each in number.literals)
    literals = tuple(dict.fromkeys(constants)) if is_literal else ()
    is_natural = all(each.is_natural for each in lifted)
    bounds = [each for number in lifted if (each := upper_bound(number)) is not None]
    is_length = len(bounds) == len(lifted) and any(each.most is not None for each in lifted)
    most = max(bounds) if is_length else None
    joined = Live(cx.stand_in(type, *lifted), not strong, is_natural, literals, most)
    return mixed.joined(numbers.lift(cx, without_history(joined)), lifted, cx.variable(INT))


def _can_become(number: Live, type: Number, all_are_literal: bool) -> bool:
    """Whether `number` can take `type` unchanged, so that `total = 0` can start a sum of any
    type."""
    own = number.number
    if not number.is_weak:
        return True
    if numbers.rank(own) != numbers.rank(type):
        is_int_literal = numbers.rank(own) is numbers.Rank.INTEGER and bool(number.literals)
        return is_int_literal and type.is_float and not all_are_literal
    if number.literals:
        return all(numbers.fits(each, type) for each in number.literals)
    is_same_type, keeps_sign = own is type.element, type.is_signed or number.is_natural
    return own.is_float or is_same_type or (type.bits >= own.bits and keeps_sign)


def _conversion_hint(lifted: Sequence[Live], strong: Sequence[Number]) -> str:
    if not strong:
        if any(each.number.is_float for each in lifted):
            return "write 1.0 for 1, or float(...)"
        return "convert with int(...) or bool(...)"
    name = type_name(max(strong, key=lambda type: (type.lanes, numbers.rank(type), type.bits)))
    spelled = name if name == "bool" else f"gk.{name}".replace("[", "[gk.")
    return f"give it one type on every path, as with {spelled}(...)"


def moves(cx: Context, target: Value, value: Value) -> Iterator[Move]:
    """What makes `target`, a result of `join`, hold `value`."""
    if target is value or (value is UNSET and not _starts_at_zero(cx, target)):
        return
    if isinstance(target, Group):
        source = opened_like(value, target)
        assert isinstance(source, Group)
        for pair in zip(target.parts, source.parts, strict=True):
            yield from moves(cx, *pair)
    elif isinstance(target, Live) and target.expression is not getattr(value, "expression", None):
        if isinstance(value, Live) and not is_number(value):
            yield target.expression, value.expression
        else:
            number = numbers.lift(cx, value)
            if target.mixed:
                yield target.mixed.flag.expression, mixed.flag_of(cx, number, target.number)
            # `overflow.hand_over` sees to its pending checks.
            plain = value if isinstance(value, Known) else Live(number.expression)
            yield target.expression, numbers.cast(cx, plain, target.number)


def gather(cx: Context, values: Sequence[Value], tails: Sequence[list[tree.Statement]]) -> Value:
    """Join values that come by different paths."""
    joined = join(cx, values)
    for value, tail in zip(values, tails, strict=True):
        tail += overflow.hand_over(cx, joined, value)
        tail += (cx.move(*move) for move in moves(cx, joined, value))
    return joined


def _starts_at_zero(cx: Context, value: Value) -> bool:
    """Whether a variable for this has a value on the paths that leave it `UNSET`."""
    return cx.unit.is_numba and is_number(value)


def agree(
    name: str, bindings: Sequence[Binding | None], by: Callable[[list[Value]], Value]
) -> Binding:
    """What a name holds after these bindings, if `by` can join their values."""
    present = [each for each in bindings if each]
    latest = max((each.location for each in present), key=lambda at: at.line)
    if len(present) < len(bindings):
        return Binding(Unusable.unset(name), latest)
    values = [each.value for each in present if not isinstance(each.value, Unusable)]
    if len(values) < len(present):
        return next(each for each in present if isinstance(each.value, Unusable))
    try:
        return Binding(by(values), latest)
    except Mismatch as mismatch:
        message = f"'{name}' can be {mismatch.what}"
        return Binding(Unusable(message, mismatch.hint, latest, _to_copy(present)), latest)


def _to_copy(bindings: Sequence[Binding]) -> tuple[Location, ...]:
    """After `h = x[i]` and `if c: h = h * 2`, one address can serve only if the row is copied."""
    views = [(value, at) for value, at in bindings if isinstance(value, View) and value.shape]
    others = tuple(at for view, at in views if view.pointer.space is not AddressSpace.PRIVATE)
    is_alike = len(views) == len(bindings) and len({view.tag for view, _ in views}) == 1
    return others if is_alike and len(others) < len(views) else ()


def merge(cx: Context, paths: Sequence[Path]) -> None:
    """Go on from where these paths meet."""
    cx.is_reachable = bool(paths)
    by = partial(gather, cx, tails=[path.tail for path in paths])
    names = dict.fromkeys(name for path in paths for name in path.names)
    cx.names = {name: agree(name, [path.names.get(name) for path in paths], by) for name in names}


def here(cx: Context) -> list[Path]:
    """The path that has come this far, if one has."""
    if not cx.is_reachable:
        return []
    tail = tree.Block(cx.at)
    cx.code.append(tail)
    return [Path(dict(cx.names), tail.statements)]


def jump(cx: Context, jumps: Jumps) -> None:
    jumps.paths += here(cx)
    jumps.exit.used, cx.is_reachable = True, False
    cx.code.append(tree.Break(cx.at, jumps.exit))


def branch(
    cx: Context, condition: Expression, then: Callable[[], None], otherwise: Callable[[], None]
) -> None:
    """Only the side that a constant picks is compiled, so the other need not make sense."""
    if isinstance(condition, tree.Constant):
        (then if condition.values[0] else otherwise)()
        return
    before, blocks, paths = cx.names, [], []
    for side in (then, otherwise):
        cx.names, cx.is_reachable = dict(before), True
        with cx.nested() as block:
            side()
            paths += here(cx)
        blocks.append(block)
    cx.code.append(tree.If(cx.at, condition, *blocks))
    merge(cx, paths)


def choose(
    cx: Context, condition: Expression, if_true: Callable[[], Value], if_false: Callable[[], Value]
) -> Value:
    """A conditional expression. It needs a branch only if a side has statements."""
    if isinstance(condition, tree.Constant):
        return if_true() if condition.values[0] else if_false()
    with cx.nested() as first:
        a = if_true()
    with cx.nested() as second:
        b = if_false()
    try:
        if first.statements or second.statements or not _are_plain(cx, a, b):
            cx.code.append(tree.If(cx.at, condition, first, second))
            return gather(cx, (a, b), (first.statements, second.statements))
        joined = join(cx, (a, b))
    except Mismatch as mismatch:
        hint = "write an 'if' statement, and use each in its own branch"
        hint = hint if is_array(a) or is_array(b) else mismatch.hint
        raise cx.error(f"this can be {mismatch.what}", hint) from None
    if joined is a or not isinstance(joined, Live):
        return joined
    joined = mixed.chosen(cx, joined, condition, numbers.lift(cx, a), numbers.lift(cx, b))
    if joined.type is BOOL and (logic := _as_logic(cx, condition, a, b)):
        return replace(joined, expression=numbers.boolean(logic).expression)
    one, other = (numbers.cast(cx, each, joined.number) for each in (a, b))
    return replace(joined, expression=build.choose(condition, one, other, cx.at))


def _are_plain(cx: Context, a: Value, b: Value) -> bool:
    """Whether `a` and `b` are numbers with no pending overflow check."""
    lives = (each for each in (a, b) if isinstance(each, Live))
    return is_number(a) and is_number(b) and not any(overflow.pending_checks(cx, n) for n in lives)


def _as_logic(cx: Context, condition: Expression, a: Value, b: Value) -> Expression | None:
    if isinstance(a, Known) and a.value:
        return build.logical("||", condition, numbers.test(cx, numbers.lift(cx, b)), cx.at)
    if isinstance(b, Known) and not b.value:
        return build.logical("&&", condition, numbers.test(cx, numbers.lift(cx, a)), cx.at)
    return None
