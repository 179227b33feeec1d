"""The names by which a Python kernel works across a wave or a group. See `language`."""

from __future__ import annotations

from typing import Any

from gpukern.frontends.dsl.language import _only_in_a_kernel

# A wave. Only the lanes that reach a call take part in it.


def wave_size() -> int:
    """How many lanes a full wave has on this chip. It is a constant, so it can size an array."""
    raise _only_in_a_kernel("wave_size")


def lane_id() -> int:
    """This work-item's position in its wave."""
    raise _only_in_a_kernel("lane_id")


def wave_id() -> int:
    """This wave's position in its work-group."""
    raise _only_in_a_kernel("wave_id")


def shuffle(value: Any, lane: Any) -> Any:
    """The `value` of that lane of the wave: a number, a vector or a tuple of them."""
    raise _only_in_a_kernel("shuffle")


def shuffle_xor(value: Any, mask: Any) -> Any:
    """The `value` of lane `gk.lane_id() ^ mask`."""
    raise _only_in_a_kernel("shuffle_xor")


def shuffle_up(value: Any, distance: Any) -> Any:
    """The `value` of lane `gk.lane_id() - distance`. The first lanes keep their own."""
    raise _only_in_a_kernel("shuffle_up")


def shuffle_down(value: Any, distance: Any) -> Any:
    """The `value` of lane `gk.lane_id() + distance`. The last lanes keep their own."""
    raise _only_in_a_kernel("shuffle_down")


def ballot(condition: Any) -> Any:
    """A u64 with a bit for each lane in which the condition holds."""
    raise _only_in_a_kernel("ballot")


def wave_any(condition: Any) -> bool:
    """Whether the condition holds in any lane."""
    raise _only_in_a_kernel("wave_any")


def wave_all(condition: Any) -> bool:
    """Whether the condition holds in every lane."""
    raise _only_in_a_kernel("wave_all")


def wave_sum(value: Any) -> Any:
    """The sum of the lanes' values, in their type. Bools are counted."""
    raise _only_in_a_kernel("wave_sum")


def wave_min(value: Any) -> Any:
    """The least of the lanes' values. Like `np.fmin`, it skips NaN."""
    raise _only_in_a_kernel("wave_min")


def wave_max(value: Any) -> Any:
    """The greatest of the lanes' values. Like `np.fmax`, it skips NaN."""
    raise _only_in_a_kernel("wave_max")


def wave_scan(value: Any, exclusive: bool = False) -> Any:
    """The sum of the values of the lanes up to this one, and of its own unless `exclusive`."""
    raise _only_in_a_kernel("wave_scan")


# A work-group. These hold barriers, so all its work-items must reach them.


def group_any(condition: Any) -> bool:
    """Whether the condition holds in any work-item of the group."""
    raise _only_in_a_kernel("group_any")


def group_all(condition: Any) -> bool:
    """Whether the condition holds in every work-item of the group."""
    raise _only_in_a_kernel("group_all")


def group_sum(value: Any) -> Any:
    """The sum of the group's values, in their type. Bools are counted."""
    raise _only_in_a_kernel("group_sum")


def group_min(value: Any) -> Any:
    """The least of the group's values. Like `np.fmin`, it skips NaN."""
    raise _only_in_a_kernel("group_min")


def group_max(value: Any) -> Any:
    """The greatest of the group's values. Like `np.fmax`, it skips NaN."""
    raise _only_in_a_kernel("group_max")


def group_scan(value: Any, exclusive: bool = False) -> Any:
    """The sum of the values of the work-items up to this one, and of its own unless `exclusive`."""
    raise _only_in_a_kernel("group_scan")


# Tiles: small matrices, each spread over the registers of one wave. All its lanes must take part,
# with the same arguments. Operators, conversions and ufuncs work on each element.


def tile_zeros(shape: tuple[int, int], dtype: Any) -> Any:
    """A tile of zeros. Its rows and its columns are constant multiples of 16."""
    raise _only_in_a_kernel("tile_zeros")


def tile_load(array: Any, shape: tuple[int, int], offset: tuple[Any, Any] = (0, 0)) -> Any:
    """The tile that starts at `array[offset]`. What lies beyond the array's edges is zero."""
    raise _only_in_a_kernel("tile_load")


def tile_matmul(a: Any, b: Any, accumulator: Any = None) -> Any:
    """The new tile `a @ b + accumulator`. Products of f16 or bf16 are summed as f32.

    Those go to the matrix unit, if the chip has one.
    """
    raise _only_in_a_kernel("tile_matmul")


def tile_store(array: Any, tile: Any, offset: tuple[Any, Any] = (0, 0)) -> None:
    """Writes the tile from `array[offset]` on, as far as the array's edges."""
    raise _only_in_a_kernel("tile_store")
