"""How fast the native engine runs matrix instructions, beside NumPy's product of floats."""

from __future__ import annotations

import io
from collections.abc import Sequence
from contextlib import redirect_stderr
from functools import partial

import numpy as np

import gpukern
from benchmarks.runners import fresh_process, processor_seconds
from benchmarks.speed import fastest_in_turn
from benchmarks.tables import Table
from benchmarks.tiles import CASES, matmul
from benchmarks.workloads import Workload

_SIZE = 2048
_ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS"), "1")


def _seconds(target: str) -> list[float]:
    """Ours and NumPy's. Small whole numbers make every sum exact."""
    gpukern.config.threads = 1
    a, b = np.random.default_rng(0).integers(-3, 4, (2, _SIZE, _SIZE)).astype(np.float16)
    ours, theirs = np.zeros((2, _SIZE, _SIZE), np.float32)
    tile, block = CASES[target][0], 4 * gpukern.targets[target].default_wave_size
    grid = _SIZE // (2 * tile[1]), _SIZE // (2 * tile[0])
    kernel = gpukern.kernel(matmul, target=target, local_size=block)[grid, block]
    actions = (
        partial(kernel, a, b, ours, *tile, engine="native"),
        partial(np.matmul, np.float32(a), np.float32(b), out=theirs),
    )
    with redirect_stderr(io.StringIO()):
        times = fastest_in_turn([partial(processor_seconds, action) for action in actions])
    np.testing.assert_array_equal(ours, theirs)
    return times


def products(workloads: Sequence[Workload]) -> None:
    title = f"A product of {_SIZE:,}-square matrices, in milliseconds on one thread"
    table = Table(title, "Chip", "Halves, emulated", "Floats, by NumPy", "Ratio")
    with fresh_process(_ONE_THREAD) as pool:
        for target in CASES:
            ours, theirs = pool.submit(_seconds, target).result()
            table.row(target, 1e3 * ours, 1e3 * theirs, ours / theirs)
