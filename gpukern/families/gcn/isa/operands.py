"""Registers, constants and their types. The codes are from CLRX's `GcnOperands.md`."""

from __future__ import annotations

import math
import struct
from dataclasses import dataclass
from functools import cache

from gpukern.core.enums import QuickEnum

VGPR_COUNT = 256
FIRST_VGPR = 256
FIRST_AGPR = 512
LITERAL_CODE = 255


class Type(QuickEnum):
    """How an instruction reads or writes an operand: a label, an element's bits, and how many."""

    U16 = "u16", 16
    I16 = "i16", 16
    F16 = "f16", 16
    BF16 = "bf16", 16
    U32 = "u32", 32
    I32 = "i32", 32
    F32 = "f32", 32
    U64 = "u64", 64
    I64 = "i64", 64
    F64 = "f64", 64
    MASK = "mask", 64  # One bit for each lane of a wave of 64.
    MASK32 = "mask32", 32
    MIXED = "mix", 32  # A float or a half, as `op_sel_hi` says.
    B96 = "b96", 32, 3
    B128 = "b128", 32, 4
    B256 = "b256", 32, 8
    B512 = "b512", 32, 16
    U16X2 = "u16x2", 16, 2
    I16X2 = "i16x2", 16, 2
    F16X2 = "f16x2", 16, 2
    BF16X2 = "bf16x2", 16, 2
    I32X2 = "i32x2", 32, 2
    F32X2 = "f32x2", 32, 2
    F16X8 = "f16x8", 16, 8
    F16X16 = "f16x16", 16, 16
    BF16X8 = "bf16x8", 16, 8
    BF16X16 = "bf16x16", 16, 16
    I32X4 = "i32x4", 32, 4
    I32X8 = "i32x8", 32, 8
    I32X16 = "i32x16", 32, 16
    I32X32 = "i32x32", 32, 32
    F32X4 = "f32x4", 32, 4
    F32X8 = "f32x8", 32, 8
    F32X16 = "f32x16", 32, 16
    F32X32 = "f32x32", 32, 32
    F64X4 = "f64x4", 64, 4

    __hash__ = object.__hash__

    def __init__(self, label: str, element_bits: int, elements: int = 1) -> None:
        self.label = label
        self.element_bits = element_bits
        self.elements = elements
        self.bits = element_bits * elements
        self.words = -(-self.bits // 32)
        self.is_float = label.startswith(("f", "bf", "mix"))
        self.is_mask = label.startswith("mask")
        self.constant_words = 2 if element_bits == 64 else 1
        """The width of a constant in its place."""


@dataclass(frozen=True, slots=True)
class Register:
    """`count` consecutive registers. `code` is the first one's operand code: VGPRs start at 256,
    and AGPRs at 512. A register with a name has the same code in every generation, which the
    codec translates.
    """

    code: int
    count: int = 1

    @property
    def is_vector(self) -> bool:
        """Whether each lane has its own: a VGPR or an AGPR."""
        return self.code >= FIRST_VGPR

    @property
    def is_accumulator(self) -> bool:
        return self.code >= FIRST_AGPR

    @property
    def is_sgpr(self) -> bool:
        """Whether it is one of the numbered scalar registers."""
        return 0 <= self.code < VCC.code

    @property
    def index(self) -> int:
        return self.code % FIRST_VGPR

    @property
    def codes(self) -> range:
        return range(self.code, self.code + self.count)

    def part(self, first: int, count: int = 1) -> Register:
        return Register(self.code + first, count)

    def __str__(self) -> str:
        if self in SPECIAL_NAMES:
            return SPECIAL_NAMES[self]
        file = "sva"[self.code // FIRST_VGPR]
        if self.count == 1:
            return f"{file}{self.index}"
        return f"{file}[{self.index}:{self.index + self.count - 1}]"


def sgpr(index: int, count: int = 1) -> Register:
    return Register(index, count)


def vgpr(index: int, count: int = 1) -> Register:
    return Register(FIRST_VGPR + index, count)


def agpr(index: int, count: int = 1) -> Register:
    return Register(FIRST_AGPR + index, count)


VCC = Register(106, 2)
M0 = Register(124)
EXEC = Register(126, 2)
VCCZ = Register(251)
EXECZ = Register(252)
SCC = Register(253)
LDS_DIRECT = Register(254)
"""As a first source: the value in LDS that M0 points at."""
OFF = Register(FIRST_VGPR, 0)
"""An operand of a memory instruction that is left out."""
TRAP_TEMPORARIES = Register(108, 16)
FLAT_SCRATCH = Register(210, 2)
XNACK_MASK = Register(212, 2)
NULL = Register(214, 2)
"""Reads as zero, and drops what is written. As a word it is `NULL.part(0)`."""
SHARED_BASE, SHARED_LIMIT, PRIVATE_BASE, PRIVATE_LIMIT = APERTURES = tuple(
    Register(code, 2) for code in range(216, 224, 2)
)
"""Where LDS and scratch memory lie among flat addresses. As words, they give their low halves."""


def _with_halves(pair: Register, name: str) -> dict[Register, str]:
    return {pair: name, pair.part(0): f"{name}_lo", pair.part(1): f"{name}_hi"}


def _of_any_width(pair: Register, name: str) -> dict[Register, str]:
    return {pair.part(0): name, pair: name}


SPECIAL_NAMES = {
    **_with_halves(VCC, "vcc"),
    **_with_halves(EXEC, "exec"),
    **_with_halves(FLAT_SCRATCH, "flat_scratch"),
    **_with_halves(XNACK_MASK, "xnack_mask"),
    **_of_any_width(NULL, "null"),
    **_of_any_width(SHARED_BASE, "src_shared_base"),
    **_of_any_width(SHARED_LIMIT, "src_shared_limit"),
    **_of_any_width(PRIVATE_BASE, "src_private_base"),
    **_of_any_width(PRIVATE_LIMIT, "src_private_limit"),
    **{TRAP_TEMPORARIES.part(n): f"ttmp{n}" for n in range(16)},
    **{
        TRAP_TEMPORARIES.part(n, count): f"ttmp[{n}:{n + count - 1}]"
        for count in (2, 4, 8, 16)
        for n in range(0, 17 - count, min(count, 4))
    },
    M0: "m0",
    VCCZ: "vccz",
    EXECZ: "execz",
    SCC: "scc",
    LDS_DIRECT: "lds_direct",
    OFF: "off",
}


@dataclass(frozen=True, slots=True)
class Constant:
    """The bits that an operand has, at the operand's width. Negative numbers wrap.

    An operand of 16 bits, a pair of them and a vector of words all get one word. An inline float
    is a half there (with zeros above it) if the elements are halves or `MIXED`, a bfloat16 if they
    are those, and otherwise a float.

    It is encoded inline if it can be, and otherwise as a literal word after the instruction.
    """

    bits: int
    forced_literal: bool = False
    """Keeps a literal that another compiler used where an inline constant would do."""

    def bits_as(self, type: Type) -> int:
        return self.bits % (1 << 32 * type.constant_words)

    def inline_code(self, type: Type, with_inverse_tau: bool = False) -> int | None:
        if self.forced_literal:
            return None
        return _inline_codes(type, with_inverse_tau).get(self.bits_as(type))

    def literal_word(self, type: Type) -> int | None:
        """The literal that gives these bits, if one does."""
        high, low = divmod(self.bits_as(type), 1 << 32)
        word = high if type is Type.F64 else low
        return word if literal_bits(word, type) == self.bits_as(type) else None


Operand = Register | Constant

INLINE_INTEGERS = {128 + n: n for n in range(65)} | {192 + n: -n for n in range(1, 17)}
INLINE_FLOATS = dict(enumerate((0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0), start=240))


def float_bits(value: float, words: int = 1) -> int:
    return int.from_bytes(struct.pack("<f" if words == 1 else "<d", value), "little")


INVERSE_TAU_CODE = 248
INVERSE_TAU = math.nextafter(1 / math.tau, 0)  # The chips' double is one step below the nearest.


def element_bits(value: float, type: Type) -> int:
    """A float as an operand of this type holds it. Raises `OverflowError` if it is too large."""
    if type.label.startswith("bf"):
        return float_bits(value) >> 16
    if type.is_float and (type.element_bits == 16 or type is Type.MIXED):
        return int.from_bytes(struct.pack("<e", value), "little")
    return float_bits(value, type.constant_words)


@cache
def inline_constants(type: Type, with_inverse_tau: bool = False) -> dict[int, int]:
    """By operand code: the bits that it gives an operand of this type."""
    floats = INLINE_FLOATS | ({INVERSE_TAU_CODE: INVERSE_TAU} if with_inverse_tau else {})
    integers = {code: n % (1 << 32 * type.constant_words) for code, n in INLINE_INTEGERS.items()}
    return integers | {code: element_bits(value, type) for code, value in floats.items()}


@cache
def _inline_codes(type: Type, with_inverse_tau: bool) -> dict[int, int]:
    return {bits: code for code, bits in inline_constants(type, with_inverse_tau).items()}


def is_inline(bits: int, words: int = 1) -> bool:
    """Whether a constant of this width needs neither a literal nor the constant bus."""
    return bits % (1 << 32 * words) in _inline_codes(Type.U32 if words == 1 else Type.U64, False)


def literal_bits(word: int, type: Type) -> int:
    """What a literal word means: a double's high half, or an integer to extend by its type."""
    if type is Type.F64:
        return word << 32
    if type is Type.I64 and word >= 1 << 31:
        return word + (1 << 64) - (1 << 32)
    return word
