"""What describes a chip. Each family has its rows in a `chips.py` of its own.

Code tells chips apart by these fields, never by their names.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum, auto

from gpukern.core.enums import QuickEnum


class Generation(QuickEnum):
    """Chips of one generation share their encodings. Each family lists its own in a subclass."""


class Feature(Enum):
    """What only some chips have."""

    FUSED_MULTIPLY_ADD = auto()
    ATOMICS = auto()
    WIDE_ATOMICS = auto()  # Atomics on 64 bits.
    NARROW_STORES = auto()  # Stores of bytes and shorts to global memory.
    SHARED_LDS = auto()  # LDS that any work-item of a group can write.
    FLOAT_MODES = auto()  # A choice of rounding, and of what happens to denormals.
    SCALAR_REGISTERS = auto()
    IMAGES = auto()  # Images, and pixel shaders.
    UNFUSED_MULTIPLY_ADD = auto()  # A multiply-add that rounds its product too.
    FLOAT_DENORMALS = auto()  # At full speed, so that kernels keep them.


@dataclass(frozen=True, kw_only=True)
class Card:
    """A product. A chip's cards run the same code, but differ in how fast."""

    name: str
    compute_units: int
    clock_mhz: int
    bandwidth_gbs: float


@dataclass(frozen=True, kw_only=True)
class Chip:
    """One GPU, on one of its cards."""

    generation: Generation
    name: str
    cards: tuple[Card, ...]
    card_index: int = 0
    llvm_name: str
    double_rate: float
    """Double-precision multiply-adds per single-precision one; 0 if it has no doubles.

    Single precision is counted without packing or dual issue, which double its rate.
    """
    features: frozenset[Feature]
    errata: frozenset[Enum] = frozenset()
    """The hardware bugs that only some chips of its generation have. Its family lists them."""
    macro: str
    """The macro by which AMD's OpenCL compiler tells source code which chip this is."""
    elf_machine: int | None = None
    """The number by which LLVM's code objects name the chip, if `gk.load` opens those."""
    pointer_bits: int
    channels: int
    """The number of memory channels."""
    l2_kib: int
    line_bytes: int = 64
    """Of the vector caches."""
    units_per_icache: int
    """The compute units that share one instruction cache."""
    default_wave_size: int
    """The lanes of a wave, unless a build asks otherwise. A `Binary` has its own `wave_size`."""
    wave_sizes: tuple[int, ...] = ()
    """Where a build has a choice."""
    float_atomics: frozenset[str] = frozenset()
    """Those that compile to one instruction, by IL's names: `uav_fadd`, `lds_fmin64`."""
    tile_inputs: int = 0
    """How many halves of a 16 by 16 factor each lane gives the matrix unit, if there is one."""
    interleaves_tile_rows: bool = False
    """Whether the rows of a product go in turn to each 16 lanes, and not in blocks."""
    float_mode: int = 0xC0
    """The `MODE` register of a kernel that does not say, on chips that have one."""
    units_per_group: int = 1
    """The compute units that pool their SIMDs and LDS for a group: RDNA's work-group processor."""
    simds_per_unit: int
    max_waves: int
    """The waves that one SIMD can hold."""
    max_group_size: int = 1024
    lds_per_unit: int
    lds_per_group: int
    lds_step: int = 256
    """LDS is allocated in multiples of this many bytes."""
    gpr_file: int
    """The vector registers in one lane of a SIMD, which its waves share."""
    max_gprs: int
    gpr_step: int
    """Vector registers are allocated in multiples of this."""
    sgpr_file: int = 0
    max_sgprs: int = 0
    sgpr_step: int = 1

    @property
    def card(self) -> Card:
        return self.cards[self.card_index]

    @property
    def label(self) -> str:
        """What `find_chip` takes for this chip on this card. A chip's name means its first card."""
        return self.card.name if self.card_index else self.name

    @property
    def compute_units(self) -> int:
        return self.card.compute_units

    @property
    def clock_mhz(self) -> int:
        return self.card.clock_mhz

    @property
    def bandwidth_gbs(self) -> float:
        return self.card.bandwidth_gbs

    def on_each_card(self) -> list[Chip]:
        return [replace(self, card_index=index) for index in range(len(self.cards))]

    def as_seen_by(self, wave_size: int, stays_in_one_unit: bool) -> Chip:
        """The room that one kernel finds: twice the lanes leave half the registers."""
        scale = wave_size // self.default_wave_size
        units = 1 if stays_in_one_unit else self.units_per_group
        if (scale, units) == (1, self.units_per_group):
            return self
        gpr_file, gpr_step = self.gpr_file // scale, self.gpr_step // scale
        return replace(self, gpr_file=gpr_file, gpr_step=gpr_step, units_per_group=units)

    @property
    def simds_per_group(self) -> int:
        """The SIMDs over which a group's waves can spread."""
        return self.simds_per_unit * self.units_per_group

    def waves_by_registers(self, gprs: int, sgprs: int = 0) -> int:
        """How many waves fit in one SIMD's register files."""
        waves = min(self.max_waves, self.gpr_file // round_up(max(gprs, 1), self.gpr_step))
        if sgprs:
            waves = min(waves, self.sgpr_file // round_up(sgprs, self.sgpr_step))
        return waves

    def waves_by_lds(self, lds_bytes: int, waves_per_group: int) -> int:
        """How many waves the fullest SIMD holds when groups fill the unit's LDS."""
        if not lds_bytes:
            return self.max_waves
        groups = self.lds_per_unit * self.units_per_group // round_up(lds_bytes, self.lds_step)
        waves = groups * waves_per_group
        return min(self.max_waves, divide_up(waves, self.simds_per_group))

    def gprs_for_waves(self, waves: int) -> int:
        """The most registers that a kernel can use and still have `waves` resident."""
        return min(self.max_gprs, self.gpr_file // waves // self.gpr_step * self.gpr_step)


def divide_up(value: int, divisor: int) -> int:
    return -(-value // divisor)


def round_up(value: int, step: int) -> int:
    return divide_up(value, step) * step
