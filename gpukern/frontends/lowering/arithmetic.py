"""Operators and conversions on values, for every type of number.

Lanes narrower than 32 bits are kept sign- or zero-extended in a word each.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gpukern.frontends.lowering import halves
from gpukern.frontends.lowering.emitter import WORD_MASK, Emitter, Negated, Value, interleave
from gpukern.frontends.typed import folding
from gpukern.frontends.typed.types import BFLOAT, DOUBLE, FLOAT, HALF, Number

IEEE = {"ieee": ""}
DIVIDE = {"zeroop": "infinity"}
_SIGN_BIT = 0x8000_0000
_BFLOAT_NAN = 0x7FC0


class _Opcodes(NamedTuple):
    int: str
    uint: str
    long: str
    ulong: str
    float: str = ""
    double: str = ""

    def of(self, type: Number) -> str:
        if type.is_float:
            return self.double if type.bits == 64 else self.float
        if type.bits == 64:
            return self.long if type.is_signed else self.ulong
        return self.int if type.is_signed else self.uint


_OPCODES = {
    "+": _Opcodes("iadd", "iadd", "i64add", "i64add", "add", "dadd"),
    "-": _Opcodes("iadd", "iadd", "i64sub", "i64sub", "sub", "dadd"),
    "*": _Opcodes("imul", "imul", "i64mul", "i64mul", "mul", "dmul"),
    "/": _Opcodes("udiv", "udiv", "i64div", "u64div", "div", "ddiv"),
    "%": _Opcodes("umod", "umod", "i64mod", "u64mod"),
    "&": _Opcodes("iand", "iand", "iand", "iand"),
    "|": _Opcodes("ior", "ior", "ior", "ior"),
    "^": _Opcodes("ixor", "ixor", "ixor", "ixor"),
    "<<": _Opcodes("ishl", "ishl", "i64shl", "i64shl"),
    ">>": _Opcodes("ishr", "ushr", "i64shr", "u64shr"),
    "==": _Opcodes("ieq", "ieq", "i64eq", "i64eq", "eq", "deq"),
    "!=": _Opcodes("ine", "ine", "i64ne", "i64ne", "ne", "dne"),
    "<": _Opcodes("ilt", "ult", "i64lt", "u64lt", "lt", "dlt"),
    ">=": _Opcodes("ige", "uge", "i64ge", "u64ge", "ge", "dge"),
}
_MIRRORED = {">": "<", "<=": ">="}
_CONTROLS: Mapping[str, Mapping[str, str]] = {"mul": IEEE, "div": DIVIDE}
_MAY_OVERFLOW = frozenset(("+", "-", "*", "/", "<<"))


def constant(values: tuple[folding.Scalar, ...], type: Number) -> Value:
    if type.is_integer and type.bits <= 32:
        return tuple(int(value) & WORD_MASK for value in values)
    if type.bits == 16:
        return struct.unpack_from(f"<{type.lanes}H", folding.to_bytes(values, type))
    words = type.lanes * type.words_per_lane
    return struct.unpack_from(f"<{words}I", folding.to_bytes(values, type))


def extend(out: Emitter, value: Value, type: Number) -> Value:
    """Wrap lanes that may have outgrown a narrow type."""
    if type.bits >= 32:
        return value
    if type.is_signed:
        return out.op("ibit_extract", type.bits, 0, value)
    return out.op("iand", value, (1 << type.bits) - 1)


def unary(out: Emitter, operator: str, value: Value, type: Number) -> Value:
    if operator == "~":
        inverted = out.op("inot", value)
        return inverted if type.is_signed else extend(out, inverted, type)
    if type.element is HALF:
        return halves.negated(out, value)
    if type.element is BFLOAT:
        return out.op("ixor", value, _SIGN_BIT >> 16)
    if type.is_float:
        return out.op("dmov" if type.bits == 64 else "mov", Negated(value))
    return extend(out, out.op("i64negate" if type.bits == 64 else "inegate", value), type)


def fused(out: Emitter, operands: Sequence[Value], negated: int | None, type: Number) -> Value:
    """`a * b + c`, rounded once. `negated` is the position of an operand to negate first."""
    if type.element is HALF:
        terms = (halves.negated(out, x) if n == negated else x for n, x in enumerate(operands))
        return halves.apply(out, "fma", *terms)
    if type.element is BFLOAT:
        floats = [_from_bfloat(out, each) for each in operands]
        return _to_bfloat(out, fused(out, floats, negated, FLOAT))
    signed = (Negated(x) if n == negated else x for n, x in enumerate(operands))
    return out.op("dmad" if type.bits == 64 else "fma", *signed)


def _on_halves(out: Emitter, operator: str, left: Value, right: Value) -> Value:
    if operator == "/":
        return halves.quotient(out, left, right)
    right = halves.negated(out, right) if operator == "-" else right
    return halves.apply(out, "mul" if operator == "*" else "add", left, right)


def _from_bfloat(out: Emitter, value: Value) -> Value:
    return out.op("ishl", value, 16)


def _to_bfloat(out: Emitter, floats: Value) -> Value:
    """Rounds to the nearest, and a tie to even. Adding to a NaN's bits could make it a number."""
    bias = out.op("iadd", out.op("ubit_extract", 1, 16, floats), 0x7FFF)
    rounded = out.op("ushr", out.op("iadd", floats, bias), 16)
    return out.op("cmov_logical", out.op("ne", floats, floats), _BFLOAT_NAN, rounded)


def _on_bfloats(out: Emitter, operator: str, left: Value, right: Value) -> Value:
    x, y = _from_bfloat(out, left), _from_bfloat(out, right)
    if operator == "/":  # An approximate quotient could round the wrong way.
        return _to_bfloat(out, out.op("div", x, y, controls={**DIVIDE, "precise": ""}))
    return _to_bfloat(out, binary(out, operator, x, y, FLOAT))


def binary(out: Emitter, operator: str, left: Value, right: Value, type: Number) -> Value:
    if type.element is HALF:
        return _on_halves(out, operator, left, right)
    if type.element is BFLOAT:
        return _on_bfloats(out, operator, left, right)
    name = _OPCODES[operator].of(type)
    if operator in ("<<", ">>") and type.bits != 32:
        right = right[::2] if type.bits == 64 else out.op("iand", right, type.bits - 1)
    if operator == "-" and name in ("iadd", "dadd"):
        result = out.op(name, left, Negated(right))
    elif type.is_signed and name in ("udiv", "umod"):
        sign = out.op("ishr", out.op("ixor", left, right) if name == "udiv" else left, 31)
        magnitudes = (out.op("imax", each, Negated(each)) for each in (left, right))
        result = out.op("iadd", out.op("ixor", out.op(name, *magnitudes), sign), Negated(sign))
    else:
        result = out.op(name, left, right, controls=_CONTROLS.get(name, {}))
    return extend(out, result, type) if operator in _MAY_OVERFLOW else result


def compare(out: Emitter, operator: str, left: Value, right: Value, type: Number) -> Value:
    """Compares, and gives one word for each lane: all ones, or zero."""
    if operator in _MIRRORED:
        operator, left, right = _MIRRORED[operator], right, left
    if type.element in (HALF, BFLOAT):
        left, right = (convert(out, x, type, FLOAT.with_lanes(type.lanes)) for x in (left, right))
    return out.op(_OPCODES[operator].of(type), left, right)


def _by_way_of_floats(out: Emitter, value: Value, source: Number, target: Number) -> Value:
    """Converts to or from 16-bit floats. An integer that a float must round is beyond any half."""
    floats = FLOAT.with_lanes(source.lanes)
    if source.element in (HALF, BFLOAT):
        value = out.op("f162f", value) if source.element is HALF else _from_bfloat(out, value)
        return value if target is floats else convert(out, value, floats, target)
    if source.element is DOUBLE and target.element is HALF:
        return halves.from_double(out, value)
    value = value if source is floats else convert(out, value, source, floats)
    return out.op("f2f16_near", value) if target.element is HALF else _to_bfloat(out, value)


def convert(out: Emitter, value: Value, source: Number, target: Number) -> Value:
    if {HALF, BFLOAT} & {source.element, target.element}:
        return _by_way_of_floats(out, value, source, target)
    if source.is_integer and target.is_integer:
        return _resize(out, value, source, target)
    if source.is_float and target.is_float:
        return out.op("f2d" if target.bits == 64 else "d2f", value)
    if source.is_integer:
        if source.bits == 64:
            widen = _long_to_double if target.bits == 64 else _long_to_float
            return widen(out, value, source.is_signed)
        return out.op(f"{_letter(source)}to{_letter(target)}", value)
    if target.bits == 64:
        return _float_to_long(out, value, source, target.is_signed)
    if target.bits < 32:
        return extend(out, out.op(f"{_letter(source)}toi", value), target)
    return out.op(f"{_letter(source)}to{_letter(target)}", value)


def _letter(type: Number) -> str:
    if type.is_float:
        return "d" if type.bits == 64 else "f"
    return "i" if type.is_signed else "u"


def _resize(out: Emitter, value: Value, source: Number, target: Number) -> Value:
    if target.bits == 64:
        if source.bits == 64:
            return value
        high = out.op("ishr", value, 31) if source.is_signed else (0,) * len(value)
        return interleave(value, high)
    low = value[:: source.words_per_lane]
    fits = target.minimum <= source.minimum and source.maximum <= target.maximum
    return low if fits or target.maximum == 1 else extend(out, low, target)


def _with_sign(out: Emitter, value: Value, sign: Value) -> Value:
    """Negate the 64-bit lanes whose word of `sign` is all ones."""
    signs = interleave(sign, sign)
    return out.op("i64sub", out.op("ixor", value, signs), signs)


def _long_to_double(out: Emitter, value: Value, signed: bool) -> Value:
    high = out.op("dldexp", out.op("itod" if signed else "utod", value[1::2]), 32)
    return out.op("dadd", high, out.op("utod", value[::2]))


def _long_to_float(out: Emitter, value: Value, signed: bool) -> Value:
    """Convert the leading 32 bits, with the rest as a sticky bit, so that it rounds only once."""
    if signed:
        sign = out.op("ishr", value[1::2], 31)
        magnitude = _long_to_float(out, _with_sign(out, value, sign), signed=False)
        return out.op("ior", magnitude, out.op("iand", sign, _SIGN_BIT))
    shift = out.op("umin", out.op("ffb_hi", value[1::2]), 32)
    normal = out.op("i64shl", value, shift)
    leading = out.op("ior", normal[1::2], out.op("umin", normal[::2], 1))
    return out.op("ldexp", out.op("utof", leading), out.op("iadd", 32, Negated(shift)))


def _float_to_long(out: Emitter, value: Value, source: Number, signed: bool) -> Value:
    """Convert the high half, then what it leaves over. Both steps are exact."""
    letter, prefix = _letter(source), "d" if source.bits == 64 else ""
    if signed:
        width = source.words_per_lane
        sign = out.op("ishr", value[width - 1 :: width], 31)
        magnitude = out.op("iand", value, (WORD_MASK, _SIGN_BIT - 1)[-width:] * source.lanes)
        return _with_sign(out, _float_to_long(out, magnitude, source, signed=False), sign)
    high = out.op(f"{letter}tou", out.op(f"{prefix}ldexp", value, -32))
    whole = out.op(f"{prefix}ldexp", out.op(f"uto{letter}", high), 32)
    rest = binary(out, "-", value, whole, DOUBLE if prefix else FLOAT)
    return interleave(out.op(f"{letter}tou", rest), high)


def pack(out: Emitter, value: Value, type: Number) -> Value:
    """Narrow lanes, side by side as in memory. The bits above the last lane are arbitrary."""
    bits = type.bits
    if bits >= 32:
        return value
    if type.element is HALF:
        return halves.pack(out, value)
    per_word = 32 // bits
    words: Value = ()
    for start in range(0, len(value), per_word):
        word = value[start : start + 1]
        for index, lane in enumerate(value[start + 1 : start + per_word], 1):
            word = out.op("ubit_insert", bits, index * bits, (lane,), word)
        words += word
    return words


def unpack(out: Emitter, words: Value, type: Number) -> Value:
    if type.bits >= 32:
        return words[: type.lanes * type.words_per_lane]
    if type.element is HALF:
        return halves.unpack(out, words, type.lanes)
    starts = [lane * type.bits for lane in range(type.lanes)]
    offsets, holders = tuple(s % 32 for s in starts), tuple(words[s // 32] for s in starts)
    return out.op("ibit_extract" if type.is_signed else "ubit_extract", type.bits, offsets, holders)


def reinterpret(out: Emitter, value: Value, source: Number, target: Number) -> Value:
    if source.lanes == 3:
        value += (0,) * source.words_per_lane
    if source.bits == target.bits:
        return extend(out, value[: target.lanes * target.words_per_lane], target)
    return unpack(out, pack(out, value, source), target)
