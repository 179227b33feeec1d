"""The names of the encodings, and the layouts of immediates and buffer descriptors.

Sources: CLRX's `GcnInstrs*.md` and `GcnMemHandling.md`.
"""

from __future__ import annotations

from enum import auto

from gpukern.core.enums import QuickEnum
from gpukern.isa.bitfields import Bits, Layout, bit


class Encoding(QuickEnum):
    """An instruction format. `encodings.py` has its layout in each generation."""

    SOP1 = auto()
    SOP2 = auto()
    SOPK = auto()
    SOPC = auto()
    SOPP = auto()
    SMEM = auto()
    VOP1 = auto()
    VOP2 = auto()
    VOPC = auto()
    VOP3 = auto()
    VOP3P = auto()
    VOPD = auto()
    DS = auto()
    MUBUF = auto()
    MTBUF = auto()
    FLAT = auto()
    GLOBAL = auto()
    SCRATCH = auto()
    MIMG = auto()
    EXP = auto()

    __hash__ = object.__hash__  # Enum's own is written in Python, and these are hot keys.

    def __init__(self, _: int) -> None:
        self.is_buffer = self.name in ("MUBUF", "MTBUF")
        self.is_flat = self.name in ("FLAT", "GLOBAL", "SCRATCH")


COLOUR_CHANNELS = ("red", "green", "blue", "alpha")
COLOUR_TARGETS = range(8)
NULL_TARGET = 9

REGISTER_STEP = {"sbase": 2, "srsrc": 4, "ssamp": 4}
"""Fields that count registers in pairs or fours."""

# The immediate of `s_getreg` and `s_setreg`, and its registers from 1 on, as LLVM names them.
HARDWARE_FIELD = Layout(2, register=Bits(0, 5), low=Bits(6, 10), last=Bits(11, 15))
HARDWARE_REGISTERS = dict(
    enumerate(("MODE", "STATUS", "TRAPSTS", "HW_ID", "GPR_ALLOC", "LDS_ALLOC", "IB_STS"), start=1)
)

BUFFER_DESCRIPTOR = Layout(
    16,
    base=Bits(0, 47),
    stride=Bits(48, 61),
    swizzle=bit(63),
    records=Bits(64, 95),
    selectors=Bits(96, 107),
    nfmt=Bits(108, 110),
    dfmt=Bits(111, 114),
    unified_format=Bits(108, 113),  # RDNA3's, in place of the two before it.
    element_size=Bits(115, 116),
    index_stride=Bits(117, 118),
    add_lane=bit(119),
    range_check=Bits(124, 125),  # RDNA3's.
)

DATA_FORMATS = (
    *("INVALID", "8", "16", "8_8", "32", "16_16", "10_11_11", "11_11_10", "10_10_10_2"),
    *("2_10_10_10", "8_8_8_8", "32_32", "16_16_16_16", "32_32_32", "32_32_32_32", "RESERVED_15"),
)
NUMBER_FORMATS = ("UNORM", "SNORM", "USCALED", "SSCALED", "UINT", "SINT", "SNORM_OGL", "FLOAT")
