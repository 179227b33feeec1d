"""The words in which an opcode table says what its instructions do.

Each builds lane IR from exact operations, so every engine gives the same bits on every host.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import NamedTuple, TypeVar

from gpukern.emulator.lanes.builder import Term
from gpukern.emulator.lanes.ir import Op, Type
from gpukern.isa.bitfields import Bits

nan = math.nan
_Function = TypeVar("_Function", bound=Callable[..., object])


def vocabulary() -> tuple[dict[str, object], Callable[[_Function], _Function]]:
    """A module's words by their names in the tables, and the decorator that adds one."""
    words: dict[str, object] = {}

    def add_word(function: _Function) -> _Function:
        words[function.__name__] = function
        return function

    return words, add_word


WORDS, word = vocabulary()


def _operation(op: Op, type: Type | None = None) -> Callable[..., Term]:
    return lambda first, *others: first.apply(op, *others, type=type)


def _conversion(type: Type) -> Callable[[Term], Term]:
    return lambda term: term.to(type)


add, sub, mul = map(_operation, (Op.ADD, Op.SUB, Op.MUL))
minimum, maximum = _operation(Op.MIN), _operation(Op.MAX)
floor, ceil, trunc, rint = map(_operation, (Op.FLOOR, Op.CEIL, Op.TRUNC, Op.RINT))
rounded = rint
"""In the direction of the wave's mode, which is to nearest unless it has set another."""
sqrt, mad, flush, ldexp = map(_operation, (Op.SQRT, Op.MAD, Op.FLUSH, Op.LDEXP))
low, high, popcount, to_half = (
    _operation(op, Type.U32) for op in (Op.LOW, Op.HIGH, Op.POPCOUNT, Op.TO_HALF)
)
from_half = _operation(Op.FROM_HALF, Type.F32)
pack = _operation(Op.PACK, Type.U64)
u32, i32, u64, f32, f64 = map(_conversion, (Type.U32, Type.I32, Type.U64, Type.F32, Type.F64))
i64 = _conversion(Type.I64)
WORDS.update(nan=nan, add=add, sub=sub, mul=mul, min=minimum, max=maximum, sqrt=sqrt, mad=mad)
WORDS.update(floor=floor, ceil=ceil, trunc=trunc, rint=rint, rounded=rounded, ldexp=ldexp)
WORDS.update(flush=flush, to_half=to_half, from_half=from_half, popcount=popcount)
WORDS.update(low=low, high=high, pack=pack, u32=u32, i32=i32, u64=u64, i64=i64, f32=f32, f64=f64)


@word
def like(model: Term, number: float) -> Term:
    return model.like(number)


@word
def bits(term: Term) -> Term:
    return term.view(term.type.of_kind("u"))


@word
def select(condition: Term, chosen: Term | float, otherwise: Term | float) -> Term:
    model = chosen if isinstance(chosen, Term) else otherwise
    assert isinstance(model, Term), "one choice must give the type"
    choices = model.like(chosen), model.like(otherwise)
    return condition.builder.compute(Op.SELECT, model.type, condition, *choices)


def short_cut(is_usual: Term, usual: Term | float, general: Term) -> Term:
    """Gives `general`. Where the condition holds, `usual` must have the same bits."""
    return is_usual.apply(Op.SHORT_CUT, general.like(usual), general, type=general.type)


@word
def clamp(term: Term, smallest: float, greatest: float) -> Term:
    return minimum(maximum(term, smallest), greatest)


@word
def median(a: Term, b: Term, c: Term, least: Callable[[Term, Term], Term] = minimum) -> Term:
    middle = maximum(minimum(a, b), minimum(maximum(a, b), c))
    if not a.type.is_float:
        return middle
    return select((a != a) | (b != b) | (c != c), least(least(a, b), c), middle)


@word
def read_lane(term: Term, lane: Term) -> Term:
    return term.apply(Op.READ_LANE, within_wave(lane))


@word
def within_wave(lane: Term) -> Term:
    return lane & lane.builder.wave_size - 1


@word
def ballot(condition: Term) -> Term:
    return condition.apply(Op.BALLOT, type=condition.builder.mask_type)


# Integers.


def field(term: Term, place: Bits) -> Term:
    return term >> place.low & place.ones


@word
def ones(count: Term) -> Term:
    return (count.like(1) << count) - 1


@word
def add_carry(a: Term, b: Term, carry: Term) -> tuple[Term, Term]:
    total = a + b + u32(carry)
    return total, (total < a) | (carry & (total == a))


@word
def sub_borrow(a: Term, b: Term, borrow: Term) -> tuple[Term, Term]:
    return a - b - u32(borrow), (a < b) | (borrow & (a == b))


@word
def low24(term: Term) -> Term:
    return term << 8 >> 8 if term.type is Type.I32 else term & 0xFFFFFF


@word
def mul_high(a: Term, b: Term) -> Term:
    wide = Type.U64.of_kind(a.type.kind)
    return high(bits(a.to(wide) * b.to(wide))).view(a.type)


@word
def extract(term: Term, offset: Term, width: Term) -> Term:
    """A bit field, extended by the term's kind. It may reach past the top."""
    size = term.type.width
    offset = offset & size - 1
    width = minimum(width, size - offset)
    return select(width == 0, 0, term << size - offset - width >> size - width)


@word
def funnel(upper: Term, lower: Term, count: Term) -> Term:
    count = count & 31
    if count.value.number is None:
        return low(pack(lower, upper) >> count)
    return lower >> count | upper << 32 - count if count.value.number else lower


@word
def reverse(term: Term) -> Term:
    step = term.type.width // 2
    while step:
        lower_halves = ((1 << term.type.width) - 1) // ((1 << step) + 1)
        term = term >> step & lower_halves | (term & lower_halves) << step
        step //= 2
    return term


@word
def lowest_one(term: Term) -> Term:
    return select(term == 0, -1, popcount(~term & term - 1))


@word
def leading_zeros(term: Term) -> Term:
    smeared = term
    for step in range(term.type.width.bit_length() - 1):
        smeared |= smeared >> 2**step
    return select(term == 0, -1, popcount(~smeared))


@word
def whole_quads(term: Term) -> Term:
    pairs = term | term >> 1
    return ((pairs | pairs >> 2) & 0x1111_1111_1111_1111) * 15


@word
def doubled_bits(term: Term) -> Term:
    spread = u64(term)
    for step in (16, 8, 4, 2, 1):
        spread = (spread | spread << step) & (2**64 - 1) // (2**step + 1)
    return spread * 3


@word
def quad_mask(term: Term) -> Term:
    filled = whole_quads(term)
    return reduce(or_, (filled >> 3 * n & 1 << n for n in range(term.type.width // 4)))


@word
def distance(a: Term, b: Term, width: int) -> Term:
    places = (Bits(start, start + width - 1) for start in range(0, 32, width))
    pairs = ((field(a, place), field(b, place)) for place in places)
    return reduce(Term.__add__, (maximum(x, y) - minimum(x, y) for x, y in pairs))


@word
def byte_distance(a: Term, b: Term) -> Term:
    return distance(a, b, 8)


@word
def masked_distance(a: Term, b: Term) -> Term:
    """The bytes in which `b` is zero do not count."""
    masks = (0xFF << start for start in range(0, 32, 8))
    counted = reduce(or_, (select(b & mask == 0, 0, b.like(mask)) for mask in masks))
    return byte_distance(a & counted, b)


@word
def four_sums(row: Term, key: Term, totals: Term, measure: Callable[[Term, Term], Term]) -> Term:
    sums = [measure(low(row >> 8 * n), key) + low(totals >> 16 * n) for n in range(4)]
    return pack(halves(sums[0], sums[1]), halves(sums[2], sums[3]))


@word
def wide_sums(row: Term, key: Term, totals: Sequence[Term]) -> list[Term]:
    return [masked_distance(low(row >> 8 * n), key) + total for n, total in enumerate(totals)]


@word
def with_byte(old: Term, position: Term, number: Term) -> Term:
    shift = (position & 3) << 3
    return old & ~(old.like(0xFF) << shift) | minimum(u32(number), 0xFF) << shift


@word
def inserted(old: Term, new: Term, start: int, width: int) -> Term:
    place = Bits(start, start + width - 1)
    return old & ~place.put(-1) | (new & place.ones) << start


@word
def halves(lower: Term, upper: Term) -> Term:
    return u32(lower) & 0xFFFF | u32(upper) << 16


@word
def parts(term: Term, width: int, is_signed: object) -> list[Term]:
    """The fields of a word from the lowest up, each extended to an I32."""
    whole, starts = term.view(Type.I32 if is_signed else Type.U32), range(0, 32, width)
    return [(whole << 32 - width - start >> 32 - width).view(Type.I32) for start in starts]


@word
def picked_bytes(upper: Term, lower: Term, selectors: Term) -> Term:
    """Selectors 0 to 7 name bytes, 8 to 11 spread the signs of shorts, 12 is 0 and more is 255."""

    def picked(selector: Term) -> Term:
        is_sign = selector >= 8
        number = select(is_sign, (selector << 1) + 1, selector)
        byte = select(number & 4 != 0, upper, lower) >> (number << 3) & 0xFF
        byte = select(is_sign, (byte >> 7) * 0xFF, byte)
        return select(selector < 12, byte, select(selector == 12, 0, byte.like(0xFF)))

    return reduce(or_, (picked(selectors >> start & 0xFF) << start for start in range(0, 32, 8)))


@word
def mad_wide(a: Term, b: Term, c: Term) -> tuple[Term, Term]:
    """The low 64 bits of a * b + c, and the next bit."""
    product = a.to(c.type) * b.to(c.type)
    total = product + c
    carry = bits(total) < bits(c)
    return total, carry ^ (product < 0) ^ (c < 0) if c.type is Type.I64 else carry


@word
def dot(a: Sequence[Term], b: Sequence[Term], c: Term) -> Term:
    """Floats are added up as doubles, and so nearly always rounded only once."""
    type = Type.F64 if c.type.is_float else c.type
    products = (x.to(type) * y.to(type) for x, y in zip(a, b, strict=True))
    return (reduce(Term.__add__, products) + c.to(type)).to(c.type)


# Floats.


@dataclass(frozen=True)
class _Format:
    exponent: Bits
    largest: float
    division_scale: int
    """The power of two by which a division moves operands out of harm's way."""
    division_gap: int
    """The difference of exponents from which on it does so."""

    @property
    def bias(self) -> int:
        return self.exponent.ones // 2

    @property
    def smallest(self) -> float:
        """The smallest normal number."""
        return 2.0 ** (1 - self.bias)


_FORMATS = {
    16: _Format(Bits(10, 14), 65504, 0, 0),
    32: _Format(Bits(23, 30), (2 - 2.0**-23) * 2.0**127, 64, 96),
    64: _Format(Bits(52, 62), sys.float_info.max, 128, 768),
}


@word
def largest(model: Term) -> Term:
    return model.like(_FORMATS[model.type.width].largest)


@word
def is_finite(term: Term) -> Term:
    return abs(term) < math.inf


@word
def is_negative(term: Term) -> Term:
    return term.view(term.type.of_kind("i")) < 0


def _exponent_field(term: Term) -> Term:
    return i32(field(bits(term), _FORMATS[term.type.width].exponent))


@word
def flush_any(term: Term) -> Term:
    """As `flush`, but also for doubles."""
    if term.type is Type.F32:
        return flush(term)
    return select(abs(term) < _FORMATS[term.type.width].smallest, term * 0, term)


@word
def reciprocal(term: Term) -> Term:
    return 1 / term


@word
def fma(a: Term, b: Term, c: Term) -> Term:
    return a.apply(Op.FMA, b, c, a.builder.constant(Type.I32, 0))


@word
def legacy_mul(a: Term, b: Term) -> Term:
    return select((a == 0) | (b == 0), 0, a * b)


@word
def legacy_fma(a: Term, b: Term, c: Term, fused: Term) -> Term:
    return select((a == 0) | (b == 0), c, fused)


@word
def fract(term: Term) -> Term:
    """Never 1, although a tiny negative number's fraction rounds to that."""
    fraction = term - floor(term)
    below_one = 1 - 2.0 ** -(_FORMATS[term.type.width].exponent.low + 1)
    return select(fraction == 1, below_one, fraction)


@word
def infinity_to(term: Term, magnitude: Term) -> Term:
    return select(abs(term) == math.inf, select(term < 0, -magnitude, magnitude), term)


@word
def frexp_exponent_or(term: Term, if_not_finite: int) -> Term:
    usual = _exponent_field(term) - (_FORMATS[term.type.width].bias - 1)
    general = select(is_finite(term), frexp_exponent(term), if_not_finite)
    return short_cut(_is_normal(term), usual, general)


@word
def frexp_mantissa_or(term: Term, if_not_finite: Term | float) -> Term:
    format = _FORMATS[term.type.width]
    usual = bits(term) & ~format.exponent.put(-1) | format.exponent.put(format.bias - 1)
    general = select(is_finite(term), ldexp(term, 0 - frexp_exponent(term)), if_not_finite)
    return short_cut(_is_normal(term), usual.view(term.type), general)


@word
def frexp_exponent(term: Term) -> Term:
    format = _FORMATS[term.type.width]
    exponent = _exponent_field(term)
    exponent = select(exponent == 0, _exponent_field(term * 2.0**64) - 64, exponent)
    return select(term == 0, 0, exponent - (format.bias - 1))


def _is_normal(term: Term) -> Term:
    return (abs(term) >= _FORMATS[term.type.width].smallest) & is_finite(term)


@word
def normalized(term: Term, smallest: int, scale: int) -> Term:
    return i32(rint(f64(clamp(select(term != term, 0, term), smallest, 1)) * scale))


@word
def to_half_toward_zero(term: Term) -> Term:
    nearest = to_half(term)
    return nearest - u32(abs(from_half(nearest)) > abs(term))


class Cube(NamedTuple):
    face: Term
    s: Term
    t: Term
    major: Term


@word
def cube(x: Term, y: Term, z: Term) -> Cube:
    """Where a direction meets a cube map."""

    def along(axis: Term, face: int, ahead: tuple[Term, Term], behind: tuple[Term, Term]) -> Cube:
        pairs = zip((x.like(face + 1), *behind), (x.like(face), *ahead), strict=True)
        face_number, s, t = (select(axis < 0, *pair) for pair in pairs)
        return Cube(face_number, s, t, axis * 2)

    on_x = along(x, 0, (-z, -y), (z, -y))
    on_y = along(y, 2, (x, z), (x, -z))
    on_z = along(z, 4, (x, -y), (-x, -y))
    is_z, is_y = (abs(z) >= abs(y)) & (abs(z) >= abs(x)), abs(y) >= abs(x)
    choices = zip(on_x, on_y, on_z, strict=True)
    return Cube(*(select(is_z, c, select(is_y, b, a)) for a, b, c in choices))


@word
def in_class(raw: Term, classes: Term, width: int = 0) -> Term:
    """Bits 0 and 1 of `classes` are the NaNs; 2 to 9 run from minus to plus infinity."""
    width = width or raw.type.width
    format, spare = _FORMATS[width], raw.type.width - width
    magnitude = raw << spare + 1 >> spare + 1
    smallest_normal, infinity = format.exponent.put(1), format.exponent.put(-1)
    rank = u32(magnitude > 0) + u32(magnitude >= smallest_normal) + u32(magnitude >= infinity)
    number = select(is_negative(raw << spare), 5 - rank, 6 + rank)
    is_quiet = u32(magnitude >= infinity + smallest_normal // 2)
    return classes >> select(magnitude > infinity, is_quiet, number) & 1 != 0


# Division. CLRX covers only the case of a large quotient; the other cases are as AMD's RDNA 3
# manual gives them, but for one sign, noted below. Real cards also set the flag beside a zero, and
# for a quotient that is tiny but normal. Where "tiny" begins is a guess, which changes no quotient.


@word
def div_scale(operand: Term, denominator: Term, numerator: Term) -> tuple[Term, Term]:
    """The scaled operand, and whether the quotient will need scaling back."""
    format = _FORMATS[operand.type.width]
    up, down = (operand * 2.0**n for n in (format.division_scale, -format.division_scale))
    is_denominator = operand == denominator
    gap = _exponent_field(numerator) - _exponent_field(denominator)
    huge_quotient, tiny_quotient = gap >= format.division_gap, gap <= -format.division_gap
    huge_denominator = abs(denominator) > 1 / format.smallest
    cases = (
        ((numerator == 0) | (denominator == 0), operand.like(math.nan), True),
        (huge_quotient, select(is_denominator, up, operand), True),
        (abs(denominator) < format.smallest, up, False),
        # The manual scales up here, which would overflow.
        (huge_denominator & tiny_quotient, select(is_denominator, down, operand), True),
        (huge_denominator, down, False),
        (tiny_quotient, select(operand == numerator, up, operand), True),
        (_exponent_field(numerator) <= format.exponent.low + 1, up, False),
    )
    result, flag = operand, is_denominator.like(False)
    for applies, scaled, needs_undoing in reversed(cases):
        result, flag = select(applies, scaled, result), select(applies, needs_undoing, flag)
    is_usual = _are_moderate(numerator, denominator)
    return short_cut(is_usual, operand, result), short_cut(is_usual, False, flag)


def _are_moderate(numerator: Term, denominator: Term) -> Term:
    """Whether a division of these needs no scale and has no special case."""
    most = 2.0 ** (_FORMATS[numerator.type.width].division_gap // 2 - 1)
    top, bottom = abs(numerator), abs(denominator)
    return (top > 1 / most) & (top < most) & (bottom > 1 / most) & (bottom < most)


@word
def div_fmas(a: Term, b: Term, c: Term, was_scaled: Term) -> Term:
    return a.apply(Op.FMA, b, c, undoing_power(c, was_scaled))


def undoing_power(quotient: Term, was_scaled: Term) -> Term:
    power = quotient.builder.constant(Type.I32, _FORMATS[quotient.type.width].division_scale)
    return select(was_scaled, select(abs(quotient) >= 2, power, 0 - power), 0)


@word
def div_fixup(quotient: Term, denominator: Term, numerator: Term) -> Term:
    format = _FORMATS[quotient.type.width]
    top, bottom = abs(numerator), abs(denominator)
    gap = _exponent_field(numerator) - _exponent_field(denominator)
    vanishes = (top == 0) | (bottom == math.inf) | (gap < -format.bias - format.exponent.low - 1)
    overflows = (bottom == 0) | (top == math.inf)
    size = select(overflows | (quotient != quotient), math.inf, abs(quotient))
    size = select(vanishes, 0, size)
    undefined = (top != top) | (bottom != bottom) | ((top == bottom) & vanishes)
    signed = select(is_negative(numerator) ^ is_negative(denominator), -size, size)
    sign = (bits(numerator) ^ bits(denominator)) & 1 << quotient.type.width - 1
    is_usual = _are_moderate(numerator, denominator) & (quotient == quotient)
    usual = (bits(abs(quotient)) | sign).view(quotient.type)
    return short_cut(is_usual, usual, select(undefined, math.nan, signed))
