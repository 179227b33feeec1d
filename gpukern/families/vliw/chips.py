"""The VLIW chips and their cards.

Sources. Unit counts, clocks and bandwidths are the published figures of AMD's reference cards. A
unit's 24 waves are a round figure: Cypress holds 496 over its 20 units. Channels and L2 sizes are
from AMD's OpenCL Optimization Guide: a channel has 32 bits of the bus and 64 KiB. A review of
Cypress says that R700 had half as much. That a shader engine has one instruction cache is a guess.
"""

from __future__ import annotations

from enum import auto
from functools import partial

from gpukern.core.chips import Card, Chip, Feature, Generation
from gpukern.core.enums import QuickEnum


class VliwGeneration(Generation):
    R700 = "R700 (VLIW5)"
    EVERGREEN = "Evergreen (VLIW5)"
    CAYMAN = "Cayman (VLIW4)"


R700: Generation = VliwGeneration.R700
EVERGREEN: Generation = VliwGeneration.EVERGREEN
CAYMAN: Generation = VliwGeneration.CAYMAN


class Erratum(QuickEnum):
    """`isa/errata.py` describes these."""

    DEEP_PUSH = auto()
    INDEXED_WRITE = auto()


_SINCE_R700 = frozenset([Feature.IMAGES, Feature.UNFUSED_MULTIPLY_ADD])
_SINCE_EVERGREEN = _SINCE_R700 | {Feature.ATOMICS, Feature.NARROW_STORES, Feature.SHARED_LDS}

# A compute unit is one SIMD. Of its 256 four-wide registers, the two waves that are running set
# four aside each, as clause temporaries; those are also the top four of a wave's 128 numbers.
_vliw = partial(
    Chip,
    pointer_bits=32,
    default_wave_size=64,
    simds_per_unit=1,
    max_waves=24,
    gpr_file=248,
    max_gprs=124,
    gpr_step=1,
)
_r700 = partial(
    _vliw, generation=R700, features=_SINCE_R700, lds_per_unit=16384, lds_per_group=16384
)
_evergreen = partial(
    _vliw, generation=EVERGREEN, features=_SINCE_EVERGREEN, lds_per_unit=32768, lds_per_group=32768
)
_cayman = partial(_evergreen, generation=CAYMAN)

CHIPS = (
    _r700(
        name="rv770",
        llvm_name="rv770",
        macro="__ATI_RV770__",
        errata=frozenset([Erratum.INDEXED_WRITE]),
        cards=(
            Card(name="HD 4870", compute_units=10, clock_mhz=750, bandwidth_gbs=115.2),
            Card(name="HD 4850", compute_units=10, clock_mhz=625, bandwidth_gbs=63.55),
        ),
        double_rate=1 / 5,
        channels=8,
        l2_kib=256,
        units_per_icache=10,
    ),
    _r700(
        name="rv740",
        llvm_name="rv770",
        macro="__ATI_RV770__",  # AMD's compiler has no name of its own for this chip.
        cards=(Card(name="HD 4770", compute_units=8, clock_mhz=750, bandwidth_gbs=51.2),),
        double_rate=1 / 5,
        channels=4,
        l2_kib=128,
        units_per_icache=8,
    ),
    _evergreen(
        name="juniper",
        llvm_name="juniper",
        macro="__Juniper__",
        cards=(
            Card(name="HD 5770", compute_units=10, clock_mhz=850, bandwidth_gbs=76.8),
            Card(name="HD 5750", compute_units=9, clock_mhz=700, bandwidth_gbs=73.6),
        ),
        double_rate=0,
        channels=4,
        l2_kib=256,
        units_per_icache=10,
    ),
    _evergreen(
        name="cypress",
        llvm_name="cypress",
        macro="__Cypress__",
        features=_SINCE_EVERGREEN | {Feature.FUSED_MULTIPLY_ADD},
        cards=(
            Card(name="HD 5870", compute_units=20, clock_mhz=850, bandwidth_gbs=153.6),
            Card(name="HD 5850", compute_units=18, clock_mhz=725, bandwidth_gbs=128.0),
        ),
        double_rate=1 / 5,
        channels=8,
        l2_kib=512,
        units_per_icache=10,
    ),
    _evergreen(
        name="barts",
        llvm_name="barts",
        macro="__Barts__",
        errata=frozenset([Erratum.DEEP_PUSH]),
        cards=(
            Card(name="HD 6870", compute_units=14, clock_mhz=900, bandwidth_gbs=134.4),
            Card(name="HD 6850", compute_units=12, clock_mhz=775, bandwidth_gbs=128.0),
        ),
        double_rate=0,
        channels=8,
        l2_kib=512,
        units_per_icache=7,
    ),
    _cayman(
        name="cayman",
        llvm_name="cayman",
        macro="__Cayman__",
        features=_SINCE_EVERGREEN | {Feature.FUSED_MULTIPLY_ADD},
        cards=(
            Card(name="HD 6970", compute_units=24, clock_mhz=880, bandwidth_gbs=176.0),
            Card(name="HD 6950", compute_units=22, clock_mhz=800, bandwidth_gbs=160.0),
        ),
        double_rate=1 / 4,
        channels=8,
        l2_kib=512,
        units_per_icache=12,
    ),
)
