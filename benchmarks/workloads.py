"""The ten kernels with their inputs. A work-item has the same work to do at every size."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
SMALLEST = 256
"""Any multiple of this many work-items will do."""

_EPSILON = float(np.finfo(np.float32).eps)


@dataclass(frozen=True)
class Case:
    """One launch. Scalars are NumPy scalars, as OpenCL runtimes want them."""

    args: tuple[Any, ...]
    global_size: tuple[int, ...]
    local_size: tuple[int, ...] = (256,)

    @property
    def arrays(self) -> list[Array]:
        return [arg for arg in self.args if isinstance(arg, np.ndarray)]


@dataclass(frozen=True)
class Workload:
    name: str
    make: Callable[[np.random.Generator, int], Case]
    items: int
    """The least size for timing."""
    interpreted_items: int
    """The size for implementations that run one work-item at a time."""
    tolerance: float = 0
    """How far two correct results may differ, in float epsilons of the array's largest value."""
    is_compute_bound: bool = False

    @property
    def source(self) -> str:
        return (Path(__file__).parent / "kernels" / f"{self.name}.cl").read_text()

    def case(self, items: int) -> Case:
        """Fresh arrays, the same every time."""
        return self.make(np.random.default_rng(0), items)

    def check(self, found: list[Array], expected: list[Array]) -> None:
        """Raises `AssertionError` unless two runs of one case left the same arrays."""
        for ours, theirs in zip(found, expected, strict=True):
            if ours.dtype.kind == "f":
                bound = self.tolerance * _EPSILON * abs(theirs).max()
                np.testing.assert_allclose(ours, theirs, 0, bound, False, self.name)
            else:
                np.testing.assert_array_equal(ours, theirs, self.name)


def _floats(rng: np.random.Generator, shape: Any, low: float = -1, high: float = 1) -> Array:
    floats = rng.random(shape, np.float32)
    floats *= high - low
    floats += low
    return floats


def _zeros(shape: Any, dtype: Any = np.float32) -> Array:
    return np.zeros(shape, dtype)


def _grid(items: int) -> tuple[int, int]:
    """A width and a height, near each other and both multiples of 16."""
    tiles = items // SMALLEST
    rows = max(n for n in range(1, math.isqrt(tiles) + 1) if tiles % n == 0)
    return 16 * (tiles // rows), 16 * rows


def _saxpy(rng: np.random.Generator, items: int) -> Case:
    return Case((np.float32(1.7), _floats(rng, items), _floats(rng, items)), (items,))


def _sgemm(rng: np.random.Generator, items: int) -> Case:
    (columns, rows), inner = _grid(items), 128
    a, b = _floats(rng, (rows, inner)), _floats(rng, (inner, columns))
    args = (a, b, _zeros((rows, columns)), np.int32(inner), np.int32(columns))
    return Case(args, (columns, rows), (16, 16))


def _mandelbrot(rng: np.random.Generator, items: int) -> Case:
    width, height = _grid(items)
    view = map(np.float32, (-2, -1.25, 2.5 / width, 2.5 / height))
    return Case(
        (_zeros((height, width), np.int32), *view, np.int32(256)), (width, height), (16, 16)
    )


def _sha256(rng: np.random.Generator, items: int) -> Case:
    blocks = rng.integers(0, 2**32, (items, 16), np.uint32)
    blocks[:, 13:] = (0x8000_0000, 0, 52 * 8)  # The padding of a 52-byte message.
    return Case((blocks, _zeros((items, 8), np.uint32)), (items,))


def _nbody(rng: np.random.Generator, items: int) -> Case:
    probes, bodies = _floats(rng, (items, 4), 0), _floats(rng, (128, 4), 0)
    args = (probes, bodies, _zeros((items, 4)), np.int32(len(bodies)), np.float32(0.01))
    return Case(args, (items,))


def _reduction(rng: np.random.Generator, items: int) -> Case:
    return Case((_floats(rng, items), _zeros(items // 256)), (items,))


def _histogram(rng: np.random.Generator, items: int) -> Case:
    data = rng.integers(0, 256, 16 * items, np.uint8)
    return Case((data, _zeros(256, np.uint32), np.uint32(data.size)), (items,))


def _black_scholes(rng: np.random.Generator, items: int) -> Case:
    inputs = (_floats(rng, items, low, high) for low, high in ((5, 30), (1, 100), (0.25, 10)))
    market = np.float32(0.02), np.float32(0.3)
    return Case((*inputs, _zeros(items), _zeros(items), *market), (items,))


def _stencil(rng: np.random.Generator, items: int) -> Case:
    width, height = _grid(items)
    grids = _floats(rng, (height, width)), _zeros((height, width))
    args = (*grids, np.int32(width), np.int32(height), np.float32(0.2))
    return Case(args, (width, height), (16, 16))


def _spmv(rng: np.random.Generator, items: int) -> Case:
    """Rows have 8 to 24 entries, within 2,000 columns of the diagonal."""
    lengths = rng.integers(8, 25, items)
    starts = np.append(0, lengths.cumsum()).astype(np.int32)
    rows = np.arange(items, dtype=np.int32).repeat(lengths)
    columns = (rows + rng.integers(-2000, 2001, rows.size, np.int32)) % items
    args = (starts, columns, _floats(rng, rows.size), _floats(rng, items), _zeros(items))
    return Case(args, (items,))


# The tolerances allow for fused multiply-adds, and for the ulps that OpenCL grants `rsqrt` (2),
# division (2.5), `exp`, `log` and `sqrt` (3), summed over each kernel's chain of operations.
WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("saxpy", _saxpy, 1 << 22, 1 << 16, tolerance=1),
        Workload("sgemm", _sgemm, 1 << 18, 1 << 11, tolerance=8, is_compute_bound=True),
        Workload("mandelbrot", _mandelbrot, 1 << 18, 1 << 12, is_compute_bound=True),
        Workload("sha256", _sha256, 1 << 17, 1 << 10, is_compute_bound=True),
        Workload("nbody", _nbody, 1 << 17, 1 << 10, tolerance=16, is_compute_bound=True),
        Workload("reduction", _reduction, 1 << 21, 1 << 14),
        Workload("histogram", _histogram, 1 << 18, 1 << 13),
        Workload(
            "black_scholes", _black_scholes, 1 << 20, 1 << 14, tolerance=16, is_compute_bound=True
        ),
        Workload("stencil", _stencil, 1 << 21, 1 << 15, tolerance=2),
        Workload("spmv", _spmv, 1 << 18, 1 << 13, tolerance=4),
    )
}
