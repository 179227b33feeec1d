"""`python -m benchmarks.tiles` gives a tiled matrix product's share of the matrix unit's peak."""

import numpy as np

import gpukern as gk
from benchmarks.tables import Table


def matmul(a, b, c, rows: gk.Const, columns: gk.Const, depth: gk.Const):
    """Each of a group's four waves has a tile of `c`, two down and two across."""
    row = (2 * gk.group_id(1) + gk.wave_id() // 2) * rows
    column = (2 * gk.group_id(0) + gk.wave_id() % 2) * columns
    sums = gk.tile_zeros((rows, columns), gk.f32)
    for k in range(0, a.shape[1], depth):
        left = gk.tile_load(a, (rows, depth), (row, k))
        right = gk.tile_load(b, (depth, columns), (k, column))
        sums = gk.tile_matmul(left, right, sums)
    gk.tile_store(c, sums, (row, column))


# Each product fills its card several times over.
CASES = {
    "gfx1100": ((64, 64, 16), (3072, 3072, 2048)),
    "gfx942": ((64, 128, 32), (4864, 4096, 2048)),
}


def measure(target, tile, size):
    (m, n, k), random = size, np.random.default_rng(0)
    a, b = (random.integers(-3, 4, shape).astype(np.float16) for shape in ((m, k), (k, n)))
    c, block = np.zeros((m, n), np.float32), 4 * gk.targets[target].default_wave_size
    kernel = gk.kernel(matmul, target=target, local_size=block)
    grid = n // (2 * tile[1]), m // (2 * tile[0])
    profile = kernel[grid, block](a, b, c, *tile).profile
    np.testing.assert_array_equal(c, np.float32(a) @ np.float32(b))
    return round(profile.gflops / 1000), f"{profile.gflops / profile.peak_gflops:.0%}"


if __name__ == "__main__":
    table = Table("A tiled product of halves", "Chip", "Tile", "Product", "TFLOP/s", "Of the peak")
    for target, case in CASES.items():
        table.row(target, *(" x ".join(map(str, each)) for each in case), *measure(target, *case))
