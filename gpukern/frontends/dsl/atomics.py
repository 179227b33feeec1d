"""`gk.atomic_add` and the like, on OpenCL C's atomics."""

from __future__ import annotations

from functools import partial

from gpukern.frontends.dsl import language, numbers, targets
from gpukern.frontends.dsl.context import Context
from gpukern.frontends.dsl.registry import compiles
from gpukern.frontends.dsl.values import Live, Value, type_name
from gpukern.frontends.typed.types import AddressSpace, Number


def _name_of(cx: Context, array: Value) -> str:
    while cx.caller:
        cx = cx.caller
    return next((name for name, (value, _) in cx.names.items() if value is array), "array")


def _atomic(name: str, cx: Context, array: Value, index: Value, *values: Value) -> Value:
    found = targets.to_write(cx, array, index, _name_of(cx, array))
    type, pointer = found.element, found.address.expression
    if found.shape:
        raise cx.error("this is a whole row", "give an index for every dimension, as in (i, j)")
    if found.pointer.space is AddressSpace.PRIVATE:
        raise cx.error("a private array has no atomics", "nobody else sees it: use += and the like")
    takes_floats = name in ("add", "sub", "min", "max", "xchg")
    is_scalar = isinstance(type, Number) and type.lanes == 1 and type.bits >= 32
    if not isinstance(type, Number) or not is_scalar or (type.is_float and not takes_floats):
        hint = f"it takes arrays of {'f32, f64, ' * takes_floats}i32 and u32, or i64 and u64"
        raise cx.error(f"this atomic cannot work on {type_name(type)}", hint)
    if found.pointer.target is not type:
        raise cx.error(
            "this field is not aligned, as an atomic needs", "make its dtype with align=True"
        )
    cx.unit.history.write(found.address.arrays)
    operands = [numbers.stored(cx, each, type) for each in values]
    return Live(cx.copy(cx.library(f"atomic_{name}", pointer, *operands)))


def _update(name: str, cx: Context, array: Value, index: Value, value: Value) -> Value:
    return _atomic(name, cx, array, index, value)


for _name in ("add", "sub", "min", "max", "and", "or", "xor"):
    compiles(getattr(language, f"atomic_{_name}"))(partial(_update, _name))
compiles(language.atomic_exchange)(partial(_update, "xchg"))


@compiles(language.atomic_compare_exchange)
def _swap(cx: Context, array: Value, index: Value, expected: Value, value: Value) -> Value:
    return _atomic("cmpxchg", cx, array, index, expected, value)
