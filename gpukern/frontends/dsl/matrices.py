"""Products of vectors and matrices."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial

import numpy as np

from gpukern.frontends.dsl import (
    elementwise,
    expressions,
    operators,
    reductions,
    sequences,
)
from gpukern.frontends.dsl.context import Context
from gpukern.frontends.dsl.elementwise import converted
from gpukern.frontends.dsl.registry import compiles
from gpukern.frontends.dsl.values import (
    Array,
    Known,
    Lazy,
    Live,
    Tuple,
    Value,
    describe,
    is_array,
    opened,
    tuple_of,
)
from gpukern.frontends.typed.types import (
    BFLOAT,
    FLOAT,
    HALF,
)


def _factor(cx: Context, value: Value) -> Array:
    if not (is_array(value) or isinstance(opened(value), Tuple)):
        raise cx.error(f"a matrix product cannot take {describe(value)}", "multiply it with *")
    array = elementwise.as_array(cx, value)
    if len(array.shape) > 2:
        hint = "index it down to a matrix or a row, as in q[b, h]"
        raise cx.error(f"a matrix product cannot take {describe(value)}", hint)
    return array


def _dot(is_matmul: bool, cx: Context, left: Value, right: Value, /) -> Value:
    if all(isinstance(each, Live) and each.type.lanes > 1 for each in (left, right)):
        products = sequences.items(cx, operators.binary(cx, "*", left, right))
        return operators.accumulate(cx, "+", products)
    a, b = _factor(cx, left), _factor(cx, right)
    inner = elementwise.same_length(cx, [a.shape[-1], b.shape[0]])
    # A matrix uses each element of the other factor many times.
    a = elementwise.stored(cx, a) if isinstance(a, Lazy) and len(b.shape) > 1 else a
    b = elementwise.stored(cx, b) if isinstance(b, Lazy) and len(a.shape) > 1 else b
    element = elementwise.promoted(cx, a.element, b.element)
    wide = FLOAT if element in (HALF, BFLOAT) else element
    element = FLOAT if element is BFLOAT and is_matmul else element  # As in `ml_dtypes`.

    def result_at(indices: Sequence[Value]) -> Value:
        row, column = indices[: len(a.shape) - 1], indices[len(a.shape) - 1 :]

        def product(at: Sequence[Value]) -> Value:
            pair = elementwise.item(cx, a, [*row, *at]), elementwise.item(cx, b, [*at, *column])
            return operators.binary(cx, "*", *(converted(cx, wide, each) for each in pair))

        return converted(
            cx, element, reductions.total(cx, reductions.Terms([inner], wide, product))
        )

    return elementwise.tabulated(cx, [*a.shape[:-1], *b.shape[1:]], result_at)


compiles(np.dot, folds=True)(partial(_dot, False))
compiles(np.matmul, operator.matmul, folds=True)(partial(_dot, True))


@compiles(np.outer, folds=True)
def _outer(cx: Context, left: Value, right: Value, /) -> Value:
    a, b = _factor(cx, left), _factor(cx, right)
    if len(a.shape) > 1 or len(b.shape) > 1:
        raise cx.error("np.outer takes two rows in a kernel", "write a.ravel() for a matrix")
    column = expressions.item(cx, a, Known((slice(None), None)), "a")
    return operators.binary(cx, "*", column, b)


@compiles(np.cross, folds=True)
def _cross(cx: Context, left: Value, right: Value, /) -> Value:
    a, b = _factor(cx, left), _factor(cx, right)
    if len(a.shape) > 1 or len(b.shape) > 1:
        raise cx.error("np.cross takes two rows in a kernel", "loop over the rows")
    elementwise.same_length(cx, [Known(3), *a.shape, *b.shape])
    x, y = ([elementwise.item(cx, each, [Known(n)]) for n in range(3)] for each in (a, b))

    def term(i: int, j: int) -> Value:
        return operators.binary(cx, "*", x[i], y[j])

    parts = [operators.binary(cx, "-", term(i, j), term(j, i)) for i, j in ((1, 2), (2, 0), (0, 1))]
    return elementwise.of_items(cx, tuple_of(parts))
