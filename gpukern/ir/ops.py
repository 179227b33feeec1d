"""The pure operations of the SSA form, one row each: types, meaning and cost.

A value is a 32-bit word, a truth value, or a pair of words. Whether a word is an integer or a float
is up to the operation. A pair lives only between `pack` and `lo`/`hi`: it is never stored, selected
or carried around a loop, so 64-bit values and two 32-bit ones meet in one form.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from gpukern.core.enums import QuickEnum
from gpukern.ir import numbers as n
from gpukern.ir.numbers import signed, to_double, to_float


class Type(QuickEnum):
    WORD = "w"
    BOOL = "b"
    PAIR = "p"

    __hash__ = object.__hash__  # Enum's own is written in Python, and this one is hot.


WORD, BOOL, PAIR = Type
ONES = {WORD: n.ALL, BOOL: 1, PAIR: n.ALL64}


@dataclass(frozen=True, eq=False, slots=True)
class Op:
    name: str
    result: Type
    operands: tuple[Type, ...]
    meaning: Callable[..., int] | None
    """Computes on unsigned bit patterns; the caller wraps.

    None if the result depends on the launch.
    """
    cost: int = 1
    """Roughly, in full-rate instructions."""
    commutative: bool = False
    """Whether the first two operands can change places."""

    def __repr__(self) -> str:
        return self.name


OPS: dict[str, Op] = {}


def _op(name: str, types: str, meaning: Callable[..., int] | None, cost: int = 1) -> Op:
    """`types` reads "result=operands"; a `~` in place of the `=` marks it commutative."""
    operands = tuple(map(Type, types[2:]))
    OPS[name] = Op(name, Type(types[0]), operands, meaning, cost, types[1] == "~")
    return OPS[name]


CONST = Op("const", WORD, (), None, 0)
NAMED = Op("named", WORD, (), None, 0)
"""Stands for whatever made a parameter or a statement's result."""

# What a launch provides. Their operands are constants.
GLOBAL_ID = _op("global_id", "w=w", None, 0)  # Takes the dimension. The global offset is not added.
LOCAL_ID = _op("local_id", "w=ww", None, 0)  # Takes the dimension, and the id's upper bound.
LANE_ID = _op("lane_id", "w=w", None, 0)  # Within the wave. Takes its upper bound.
GROUP_ID = _op("group_id", "w=w", None, 0)
POSITION = _op("position", "w=w", None, 0)  # A pixel's centre, as a float.
GEOMETRY = _op("geometry", "w=w", None, 0)  # Takes a byte offset in cb0.
ARGUMENT = _op("argument", "w=w", None, 0)  # Takes a byte offset in cb1.
CONSTANT = _op("constant", "w=ww", None, 0)  # Plain IL's cb#. Takes a parameter and a byte offset.
VARIABLE = _op("variable", "w=w", None, 0)  # The address of one of the kernel's variables.

# Where pointers have 64 bits, passes see only their low words. See `codegen/far_addresses.py`.
HIGH_WORD = _op("high_word", "w=w", None, 0)  # Of an `argument` or a `variable`.
FAR = _op("far", "w=ww", None, 0)  # An access's address: the low word, with its high one.
DATA_ADDRESS = _op("data_address", "w=w", None, 0)  # Word 0 or 1 of where the constants start.

PACK = _op("pack", "p=ww", lambda low, high: high << 32 | low, 0)
LO = _op("lo", "w=p", lambda x: x, 0)
HI = _op("hi", "w=p", lambda x: x >> 32, 0)
SELECT = _op("select", "w=bww", lambda condition, a, b: a if condition else b)

BAND = _op("band", "b~bb", operator.and_)
BOR = _op("bor", "b~bb", operator.or_)
BXOR = _op("bxor", "b~bb", operator.xor)
BNOT = _op("bnot", "b=b", operator.invert)

# Integers
IADD = _op("iadd", "w~ww", operator.add)
ISUB = _op("isub", "w=ww", operator.sub)
CARRY = _op("carry", "b~ww", lambda a, b: a + b > n.ALL, 0)
BORROW = _op("borrow", "b=ww", operator.lt, 0)
_op("addc", "w~wwb", lambda a, b, carry: a + b + carry)
_op("subb", "w=wwb", lambda a, b, borrow: a - b - borrow)
IMUL = _op("imul", "w~ww", operator.mul, 4)
_op("umulh", "w~ww", lambda a, b: a * b >> 32, 4)
_op("imulh", "w~ww", lambda a, b: signed(a) * signed(b) >> 32, 4)
_op("umul24", "w~ww", lambda a, b: (a & 0xFFFFFF) * (b & 0xFFFFFF))
_op("imul24", "w~ww", lambda a, b: signed(a, 24) * signed(b, 24))
_op("umad24", "w~www", lambda a, b, c: (a & 0xFFFFFF) * (b & 0xFFFFFF) + c)
_op("imad24", "w~www", lambda a, b, c: signed(a, 24) * signed(b, 24) + c)
_op("add3", "w~www", lambda a, b, c: a + b + c)
_op("shl_add", "w=www", lambda a, count, c: (a << (count & 31)) + c)
_op("add_shl", "w~www", lambda a, b, count: a + b << (count & 31))
_op("udiv", "w=ww", lambda a, b: a // b if b else -1, 30)
_op("umod", "w=ww", lambda a, b: a % b if b else a, 30)
_op("udiv64", "p=pp", lambda a, b: a // b if b else -1, 200)
_op("umod64", "p=pp", lambda a, b: a % b if b else a, 200)
_op("umin", "w~ww", min)
_op("umax", "w~ww", max)
_op("imin", "w~ww", lambda a, b: min(signed(a), signed(b)))
_op("imax", "w~ww", lambda a, b: max(signed(a), signed(b)))
IEQ = _op("ieq", "b~ww", operator.eq)
INE = _op("ine", "b~ww", operator.ne)
ULT = _op("ult", "b=ww", operator.lt)
UGE = _op("uge", "b=ww", operator.ge)
ILT = _op("ilt", "b=ww", lambda a, b: signed(a) < signed(b))
IGE = _op("ige", "b=ww", lambda a, b: signed(a) >= signed(b))
# These take each number's low word, then its high one.
ULT64 = _op("ult64", "b=wwww", lambda a, b, c, d: (b, a) < (d, c))
ILT64 = _op("ilt64", "b=wwww", lambda a, b, c, d: (signed(b), a) < (signed(d), c))

# Bits. Counts, offsets and widths are taken modulo the operand's width.
_op("iand", "w~ww", operator.and_)
_op("ior", "w~ww", operator.or_)
_op("ixor", "w~ww", operator.xor)
_op("or3", "w~www", lambda a, b, c: a | b | c)
_op("xor3", "w~www", lambda a, b, c: a ^ b ^ c)
_op("and_or", "w~www", lambda a, b, c: a & b | c)
_op("shl_or", "w=www", lambda a, count, c: a << (count & 31) | c)
_op(
    "pick_halves",
    "w=www",
    lambda a, b, which: (a >> 8 * (which & 2)) << 16 | (b >> 8 * (which & 2)) & 0xFFFF,
)  # The low halves of both, or the high ones. `which` is their bytes' numbers, a's from 4 on.
_op("inot", "w=w", operator.invert)
SHL = _op("shl", "w=ww", lambda x, count: x << (count & 31))
_op("ushr", "w=ww", lambda x, count: x >> (count & 31))
_op("ishr", "w=ww", lambda x, count: signed(x) >> (count & 31))
_op("shl64", "p=pw", lambda x, count: x << (count & 63), 4)
_op("ushr64", "p=pw", lambda x, count: x >> (count & 63), 4)
_op("ishr64", "p=pw", lambda x, count: signed(x, 64) >> (count & 63), 4)
_op("bitalign", "w=www", lambda high, low, count: (high << 32 | low) >> (count & 31))
_op("bfi", "w=www", lambda mask, a, b: mask & a | ~mask & b)
_op("ubfe", "w=www", n.extract)  # value, offset, width
_op("ibfe", "w=www", n.extract_signed)
_op("popcount", "w=w", int.bit_count)
_op("bitreverse", "w=w", lambda x: int(f"{x:032b}"[::-1], 2))
_op("clz", "w=w", n.leading_zeros)
_op("ctz", "w=w", n.trailing_zeros)

# Floats. `fneg` and `fabs` touch only the sign bit, so they also serve a double's high word.
FNEG = _op("fneg", "w=w", lambda x: x ^ n.SIGN, 0)
FABS = _op("fabs", "w=w", lambda x: x & ~n.SIGN, 0)
_op("fadd", "w~ww", n.on_floats(operator.add))
_op("fmul", "w~ww", n.on_floats(operator.mul))
_op("fmad", "w~www", n.on_floats(lambda a, b, c: n.rounded(a * b) + c))
_op("fmul_legacy", "w~ww", n.on_floats(n.legacy_multiply))
_op("fmad_legacy", "w~www", n.on_floats(lambda a, b, c: n.rounded(n.legacy_multiply(a, b)) + c))
_op("ffma", "w~www", n.on_floats(lambda a, b, c: n.fused(a, b, c, then_to_float=True)), 4)
_op("fdiv", "w=ww", n.on_floats(n.divide), 8)  # Within 2.5 ulp.
_op("fdiv_precise", "w=ww", n.on_floats(n.divide), 40)
_op("sqrt_precise", "w=w", n.on_floats(n.square_root), 20)
_op("fmin", "w~ww", n.on_floats(n.minimum))
_op("fmax", "w~ww", n.on_floats(n.maximum))
_op("floor", "w=w", n.on_floats(n.to_integral(math.floor)))
_op("ceil", "w=w", n.on_floats(n.to_integral(math.ceil)))
_op("trunc", "w=w", n.on_floats(n.to_integral(math.trunc)))
_op("rint", "w=w", n.on_floats(n.to_integral(round)))
_op("fract", "w=w", n.on_floats(lambda x: n.fraction(x, 1 - 2**-24)))
_op("ldexp", "w=ww", lambda x, exponent: n.float_bits(n.scale(to_float(x), exponent)))
_op("frexp_mant", "w=w", n.on_floats(n.mantissa))
_op("frexp_exp", "w=w", lambda x: n.exponent_of(to_float(x)))
_op("feq", "b~ww", lambda a, b: to_float(a) == to_float(b))
_op("fne", "b~ww", lambda a, b: to_float(a) != to_float(b))
_op("flt", "b=ww", lambda a, b: to_float(a) < to_float(b))
_op("fge", "b=ww", lambda a, b: to_float(a) >= to_float(b))

# The chips' approximations, good to 1 ulp. Angles count whole turns.
_op("rcp", "w=w", n.on_floats(lambda x: n.divide(1, x)), 4)
_op("sqrt", "w=w", n.on_floats(n.square_root), 4)
_op("rsq", "w=w", n.on_floats(lambda x: n.divide(1, n.square_root(x))), 4)
_op("exp2", "w=w", n.on_floats(n.exp2), 4)
_op("log2", "w=w", n.on_floats(n.log2), 4)
_op("sin", "w=w", n.on_floats(n.of_turns(math.sin)), 4)
_op("cos", "w=w", n.on_floats(n.of_turns(math.cos)), 4)

# Doubles
_op("dadd", "p~pp", n.on_doubles(operator.add), 2)
_op("dmul", "p~pp", n.on_doubles(operator.mul), 4)
_op("dfma", "p~ppp", n.on_doubles(n.fused), 4)
_op("dmad", "p~ppp", n.on_doubles(lambda a, b, c: a * b + c), 4)
_op("ddiv", "p=pp", n.on_doubles(n.divide), 60)
_op("dsqrt", "p=p", n.on_doubles(n.square_root), 60)
_op("drcp", "p=p", n.on_doubles(lambda x: n.divide(1, x)), 8)  # Estimates, for values near 1.
_op("drsq", "p=p", n.on_doubles(lambda x: n.divide(1, n.square_root(x))), 8)
_op("dmin", "p~pp", n.on_doubles(n.minimum), 2)
_op("dmax", "p~pp", n.on_doubles(n.maximum), 2)
_op("dfract", "p=p", n.on_doubles(lambda x: n.fraction(x, 1 - 2**-53)), 2)
_op("dldexp", "p=pw", lambda x, exponent: n.double_bits(n.scale(to_double(x), exponent)), 2)
_op("dfrexp_mant", "p=p", n.on_doubles(n.mantissa), 2)
_op("dfrexp_exp", "w=p", lambda x: n.exponent_of(to_double(x)), 2)
_op("deq", "b~pp", lambda a, b: to_double(a) == to_double(b), 2)
_op("dne", "b~pp", lambda a, b: to_double(a) != to_double(b), 2)
_op("dlt", "b=pp", lambda a, b: to_double(a) < to_double(b), 2)
_op("dge", "b=pp", lambda a, b: to_double(a) >= to_double(b), 2)

# Halves. `hadd` reads the low half of each word, and `hadd2` works on both.
ON_HALVES: dict[str, Callable[..., float]] = {
    "hadd": operator.add,
    "hmul": operator.mul,
    "hfma": lambda a, b, c: a * b + c,
    "hmin": n.minimum,
    "hmax": n.maximum,
}
ON_PAIRS_OF_HALVES = tuple(f"{name}2" for name in ON_HALVES)
for _name, _function in ON_HALVES.items():
    _types = "w~www" if _name == "hfma" else "w~ww"
    _op(_name, _types, n.on_halves(_function))
    _op(f"{_name}2", _types, n.on_both_halves(n.on_halves(_function)))
_op("hpack", "w=ww", lambda low, high: high << 16 | low & 0xFFFF)
_op("hlow", "w=w", lambda x: x & 0xFFFF)
_op("hhigh", "w=w", lambda x: x >> 16)

# Conversions
_op("f2i", "w=w", lambda x: n.saturate(to_float(x), -n.SIGN, n.SIGN - 1))
_op("f2u", "w=w", lambda x: n.saturate(to_float(x), 0, n.ALL))
_op("i2f", "w=w", lambda x: n.float_bits(float(signed(x))))
_op("u2f", "w=w", lambda x: n.float_bits(float(x)))
_op("f2h", "w=w", lambda x: n.half_bits(to_float(x)))
_op("h2f", "w=w", lambda x: n.float_bits(n.from_half(x)))
_op("f2d", "p=w", lambda x: n.double_bits(to_float(x)), 4)
_op("d2f", "w=p", lambda x: n.float_bits(to_double(x)), 4)
_op("d2i", "w=p", lambda x: n.saturate(to_double(x), -n.SIGN, n.SIGN - 1), 4)
_op("d2u", "w=p", lambda x: n.saturate(to_double(x), 0, n.ALL), 4)
_op("i2d", "p=w", lambda x: n.double_bits(float(signed(x))), 4)
_op("u2d", "p=w", lambda x: n.double_bits(float(x)), 4)

_FLUSHING = frozenset(
    OPS[name]
    for name in (
        *("fadd", "fmul", "fmad", "fmul_legacy", "fmad_legacy", "ffma", "fdiv", "fdiv_precise"),
        *("sqrt_precise", "fmin", "fmax", "floor", "ceil", "fract", "frexp_mant", "frexp_exp"),
        *("feq", "fne", "flt", "fge", "sqrt", "rsq", "log2", "f2d", "ldexp", "exp2", "d2f"),
    )
)
_MAY_UNDERFLOW = _FLUSHING - {OPS[name] for name in ("floor", "ceil", "fract", "log2", "frexp_exp")}


def folded(op: Op, args: Sequence[int]) -> int | None:
    """What the operation gives on every chip. None where that depends on keeping denormals."""
    assert op.meaning
    result = op.meaning(*args)
    if op not in _FLUSHING:
        return result
    floats = () if op.operands[0] is PAIR else args[:1] if op.name == "ldexp" else args
    if any(map(n.is_denormal, floats)):
        return None
    is_zero = op in _MAY_UNDERFLOW and op.result is WORD and not result & n.ALL & ~n.SIGN
    cancels = op.name == "fadd" and not (args[0] ^ args[1]) & ~n.SIGN
    has_zero_factor = not all(each & ~n.SIGN for each in args[:2])
    return None if is_zero and not (cancels or has_zero_factor) else result


ATOMICS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "min": min,
    "max": max,
    "umin": min,
    "umax": max,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "rsub": lambda old, x: x - old,
    "inc": lambda old, limit: 0 if old >= limit else old + 1,
    "dec": lambda old, limit: limit if old == 0 or old > limit else old - 1,
    "xchg": lambda old, new: new,
    "fadd": operator.add,
    "fmin": n.minimum,
    "fmax": n.maximum,
    "cmpxchg": lambda old, expected, new: new if old == expected else old,
}
"""Each gives the new value. `min` and `max` take signed numbers, and `fadd` and its kin floats."""
