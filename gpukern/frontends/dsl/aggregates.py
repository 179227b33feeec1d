"""Python's `sum`, `min`, `max`, `any` and `all`, over anything that a loop can run over."""

from __future__ import annotations

import builtins
import math
from functools import partial

from gpukern.core.guards import Rule
from gpukern.frontends.dsl import (
    arrays,
    calls,
    elementwise,
    expressions,
    flow,
    iteration,
    lengths,
    numbers,
    operators,
)
from gpukern.frontends.dsl.context import Context
from gpukern.frontends.dsl.forms import Element
from gpukern.frontends.dsl.registry import compiles
from gpukern.frontends.dsl.values import (
    UNSET,
    Array,
    Known,
    Live,
    Tuple,
    Value,
    is_number,
    tuple_of,
)
from gpukern.frontends.typed.types import (
    AddressSpace,
)

_ZERO, _ONE, _FALSE = Known(0), Known(1), Known(False)
_HAS_ITEMS = Rule.of(
    "x0 != 0", "asks for the least or greatest of no values", "test the length first"
)
_HAS_ARRAYS = Rule.of(
    "x0 != 0",
    "combines no arrays, of which Python makes a number",
    "give an array to start from, as in sum(..., np.zeros(n, gk.f32))",
)


def _accumulated(cx: Context, symbol: str, iterable: Value, start: Value) -> Value:
    as_array: list[tuple[list[Value], Element]] = []

    def step(total: Value, item: Value) -> Value:
        is_float = is_number(item) and numbers.lift(cx, item).number.is_float
        if total is _ZERO and is_float:  # Adding 0.0 is an instruction.
            return item
        result = operators.binary(cx, symbol, total, item)
        if not (isinstance(total, Live) and total.literals and isinstance(result, Array)):
            return result
        message = "the shape of these arrays must be known when compiling"
        shape = lengths.constants(cx, result.shape, message, "start from np.zeros(n, dtype)")
        as_array.append((list(map(Known, shape)), result.element))
        return total

    with cx.nested() as block:
        total = iteration.reduce(cx, iterable, start, step)
    if not as_array:
        cx.code.append(block)
        return total

    # A loop's variable cannot start as a number and go on as an array, so the loop is made again.
    def step_array(has_items: Value, item: Value) -> Value:
        elementwise.assign(cx, result, operators.binary(cx, symbol, result, item))
        return Known(True)

    result = arrays.allocate(cx, AddressSpace.PRIVATE, *as_array[0])
    elementwise.assign(cx, result, start)
    has_items = iteration.reduce(cx, iterable, _FALSE, step_array)
    cx.guard(_HAS_ARRAYS, numbers.lift(cx, has_items))
    return result


@compiles(sum)
def _sum(cx: Context, iterable: Value, /, start: Value = _ZERO) -> Value:
    return _accumulated(cx, "+", iterable, start)


@compiles(math.prod, folds=True)
def _product(cx: Context, iterable: Value, /, *, start: Value = _ONE) -> Value:
    return _accumulated(cx, "*", iterable, start)


def _extreme(
    symbol: str,
    cx: Context,
    first: Value,
    /,
    *rest: Value,
    default: Value | None = None,
    key: Value | None = None,
) -> Value:
    if key and default is None:
        return _extreme_by(symbol, cx, tuple_of([first, *rest]) if rest else first, key)
    if rest and default is None:
        return operators.extreme(cx, symbol, [first, *rest])
    if rest or key:
        raise cx.error("only one iterable, with no key, can have a default", "leave it out")

    def step(state: Value, item: Value) -> Value:
        has_items, best = arrays.indices(state)
        later = partial(operators.extreme, cx, symbol, [best, item])
        chosen = flow.choose(cx, expressions.truth(cx, has_items), later, lambda: item)
        return tuple_of([Known(True), chosen])

    start = tuple_of([_FALSE, default or _ZERO])
    has_items, best = arrays.indices(iteration.reduce(cx, first, start, step))
    if default is None:
        require_items(cx, has_items)
    return best


def _extreme_by(symbol: str, cx: Context, iterable: Value, key: Value) -> Value:
    def step(state: Value, item: Value) -> Value:
        item = cx.hold(item)
        own = tuple_of([Known(True), item, cx.hold(calls.call(cx, key, [item], {}))])
        has_items, _, best = arrays.indices(state)

        def later() -> Value:
            wins = operators.compare(cx, symbol, arrays.indices(own)[2], best)
            return flow.choose(cx, expressions.truth(cx, wins), lambda: own, lambda: state)

        return flow.choose(cx, expressions.truth(cx, has_items), later, lambda: own)

    start = Tuple((_FALSE, UNSET, UNSET))
    has_items, chosen, _ = arrays.indices(iteration.reduce(cx, iterable, start, step))
    require_items(cx, has_items)
    return chosen


def require_items(cx: Context, count: Value) -> None:
    cx.guard(_HAS_ITEMS, numbers.lift(cx, count))


def _search(wanted: bool, cx: Context, iterable: Value, /) -> Value:
    """`any` or `all`, which stop at the first item that decides."""

    def decides(item: Value) -> Value:
        test = expressions.truth(cx, item)
        return expressions.python_bool(test if wanted else numbers.negated(test))

    found = expressions.truth(cx, iteration.search(cx, iterable, decides))
    return expressions.python_bool(found if wanted else numbers.negated(found))


for _function, _symbol in ((min, "<"), (max, ">")):
    compiles(_function, folds=True)(partial(_extreme, _symbol))
for _name in ("any", "all"):
    compiles(getattr(builtins, _name), folds=True)(partial(_search, _name == "any"))
