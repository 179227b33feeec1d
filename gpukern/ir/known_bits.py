"""Which bits of a result can be set, given which bits of its operands can."""

from __future__ import annotations

from collections.abc import Callable

from gpukern.ir.model import Const, Value
from gpukern.ir.numbers import ALL, SIGN
from gpukern.ir.ops import ON_HALVES, ONES, OPS, Op


def up_to(limit: int, multiple_of: int = 1) -> int:
    return ((1 << limit.bit_length()) - 1) & -multiple_of & ALL


def _lowest(bits: int) -> int:
    return bits & -bits


def _add(a: Value, b: Value) -> int:
    if not a.bits & b.bits:
        return a.bits | b.bits
    return up_to(a.bits + b.bits, _lowest(a.bits | b.bits))


def _multiply(a: Value, b: Value) -> int:
    return up_to(a.bits * b.bits, _lowest(a.bits) * _lowest(b.bits))


def _shift_left(x: Value, count: Value) -> int:
    if isinstance(count, Const):
        return x.bits << (count.bits & 31) & ALL
    return up_to(x.bits << (count.bits & 31), _lowest(x.bits))


def _shift_right(x: Value, count: Value) -> int:
    return x.bits >> (count.bits & 31) if isinstance(count, Const) else up_to(x.bits)


def _divide(a: Value, b: Value) -> int:
    return up_to(a.bits // b.bits) if isinstance(b, Const) and b.bits else ALL


def _remainder(a: Value, b: Value) -> int:
    return up_to(min(a.bits, b.bits - 1) if isinstance(b, Const) and b.bits else a.bits)


def _signed_maximum(a: Value, b: Value) -> int:
    return up_to(a.bits | b.bits) & (ALL if a.bits & b.bits & SIGN else ~SIGN)


_BY_NAME: dict[str, Callable[..., int]] = {
    "local_id": lambda dimension, limit: up_to(limit.bits),
    "lane_id": lambda limit: limit.bits,
    "select": lambda condition, a, b: a.bits | b.bits,
    "iadd": _add,
    "imul": _multiply,
    "umul24": _multiply,
    "umulh": lambda a, b: up_to(a.bits * b.bits >> 32),
    "udiv": _divide,
    "umod": _remainder,
    "umin": lambda a, b: up_to(min(a.bits, b.bits)),
    "umax": lambda a, b: a.bits | b.bits,
    "imin": lambda a, b: a.bits | b.bits,
    "imax": _signed_maximum,
    "iand": lambda a, b: a.bits & b.bits,
    "ior": lambda a, b: a.bits | b.bits,
    "ixor": lambda a, b: a.bits | b.bits,
    "shl": _shift_left,
    "ushr": _shift_right,
    "ubfe": lambda x, offset, width: (1 << (width.bits & 31)) - 1,
    "popcount": lambda x: 63,
    **dict.fromkeys(("f2h", "hlow", "hhigh", *ON_HALVES), lambda *values: 0xFFFF),
}
_TRANSFER = {OPS[name]: function for name, function in _BY_NAME.items()}


def possible_bits(op: Op, args: tuple[Value, ...]) -> int:
    transfer = _TRANSFER.get(op)
    return transfer(*args) if transfer else ONES[op.result]
