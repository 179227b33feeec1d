"""The one device that there is: the card that `cuda.jit` compiles for by default."""

from __future__ import annotations

from gpukern.core.chips import Chip
from gpukern.core.diagnostics import Error
from gpukern.core.languages import USUAL_CLANG_CHIP
from gpukern.cuda.intrinsics import warpsize
from gpukern.families import find_chip
from gpukern.runtime.errors import NotFound
from gpukern.runtime.settings import config


def default_chip() -> Chip:
    """As for CUDA C++: gfx1100, unless `gk.config.target` is another of the later chips."""
    chip = find_chip(config.target)
    return chip if chip.pointer_bits == 64 else find_chip(USUAL_CLANG_CHIP)


class Device:
    """The card's figures, under Numba's names. It is also its own context."""

    id, WARP_SIZE = 0, warpsize
    compute_capability = COMPUTE_CAPABILITY = (8, 0)
    """What `__CUDA_ARCH__` says in CUDA C++."""
    MAX_GRID_DIM_X, MAX_GRID_DIM_Y, MAX_GRID_DIM_Z = 2**31 - 1, 65535, 65535

    def __init__(self) -> None:
        chip = default_chip()
        self.name = chip.card.name.encode()
        self.MULTIPROCESSOR_COUNT, self.CLOCK_RATE = chip.compute_units, 1000 * chip.clock_mhz
        self.MAX_THREADS_PER_BLOCK = most = chip.max_group_size
        self.MAX_BLOCK_DIM_X = self.MAX_BLOCK_DIM_Y = self.MAX_BLOCK_DIM_Z = most
        self.MAX_SHARED_MEMORY_PER_BLOCK = chip.lds_per_group
        lanes = chip.simds_per_unit * chip.max_waves * chip.default_wave_size
        self.MAX_THREADS_PER_MULTI_PROCESSOR = lanes

    @property
    def device(self) -> Device:
        return self

    def synchronize(self) -> None:
        """Does nothing."""

    def reset(self) -> None:
        """Does nothing."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        pass

    def __getattr__(self, name: str) -> object:
        hint = "docs/chips.md has the cards' figures"
        raise NotFound(f"an emulated device has no '.{name}'", hint=hint)

    def __repr__(self) -> str:
        return f"<Device 0: {self.name.decode()}, emulated>"


def select_device(device_id: int) -> Device:
    if device_id != 0:
        hint = 'there is one; choose its chip with gk.config.target = "gfx942"'
        raise Error(f"there is no device {device_id!r}", hint=hint)
    return Device()


def list_devices() -> list[Device]:
    return [Device()]


def is_available() -> bool:
    return True


def detect() -> bool:
    """Prints the device."""
    print(Device())
    return True


def close() -> None:
    """Does nothing."""
