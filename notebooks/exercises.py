"""The course's exercises: for each, what is right, the launches that test it, and its limits.

To write your own, start from one of these. The manual's page on teaching says more.
"""

import numpy as np

import gpukern as gk


def floats(rng, *shape):
    return rng.uniform(-1, 1, shape).astype(np.float32)


def words(rng, *shape, below=2**32):
    return rng.integers(0, below, shape, np.uint32)


def one_for_each(make, *counts, inputs=1, **launch):
    """Cases of some inputs and an output, all of one size. The output starts as noise."""

    def cases(rng):
        for count in counts:
            yield gk.Case(*(make(rng, count) for _ in range(inputs + 1)), **launch)

    return cases


def one_for_each_group(size, *group_counts):
    """Cases of an input, and an output with an element for each group."""

    def cases(rng):
        for groups in group_counts:
            x, sums = words(rng, groups * size, below=1000), words(rng, groups)
            yield gk.Case(x, sums, local_size=size)

    return cases


# 1. A first kernel


def scale_cases(rng):
    for n, a in ((64, -3.0), (100, 12.5), (1000, 0.25)):
        yield gk.Case(floats(rng, n), floats(rng, n), a, n, global_size=(n + 63) // 64 * 64)


def mirror_cases(rng):
    for height, width in ((8, 8), (24, 40)):
        picture, out = floats(rng, 2, height, width)
        yield gk.Case(picture, out, global_size=(width, height))


scale = gk.Exercise(lambda x, y, a, n: a * x, scale_cases)
mirror = gk.Exercise(lambda picture, out: picture[:, ::-1], mirror_cases)


# 2. Reading IL and ISA


def triple_cases(rng):
    return [gk.Case(uav0=words(rng, count)) for count in (64, 256)]


def wrap_cases(rng):
    return [gk.Case(words(rng, 512), size) for size in (8, 1, 2**30)]


triple = gk.Exercise(lambda uav0: 3 * uav0 + 1, triple_cases)
wrap = gk.Exercise(lambda x, size: x % size, wrap_cases, {"instructions": 20}, target="tahiti")


# 3. Waves and divergence


def two_jobs_reference(x, y):
    even, odd = x[::2].copy(), x[1::2].copy()
    for _ in range(50):
        even ^= (even >> 3) + 1
        odd += (odd << 2) ^ 9
    y[::2], y[1::2] = even, odd


def group_sums(x, sums):
    return x.reshape(len(sums), -1).sum(axis=1)


two_jobs = gk.Exercise(
    two_jobs_reference, one_for_each(words, 128, 1024), {"lane_utilization": 0.95}
)
fold = gk.Exercise(group_sums, one_for_each_group(256, 1, 8), {"executed": 3200}, target="tahiti")


# 4. VLIW and GCN


def series_reference(x, y):
    return sum(x.astype(float) ** n / (n + 1) for n in range(16))


def settle_reference(x, y):
    for _ in range(100):
        x = x - np.float32(0.005) * x * x
    return x + y


series = gk.Exercise(series_reference, one_for_each(floats, 512), {"bundles": 19}, target="cypress")
settle = gk.Exercise(
    settle_reference, one_for_each(floats, 256, 65536), {"cycles": 30_000}, target="cypress"
)


# 5. Registers and occupancy


def spread_cases(rng):
    for n in (64, 256):
        yield gk.Case(floats(rng, 96, n), floats(rng, n), global_size=n)


spread = gk.Exercise(
    lambda x, out: x.var(axis=0), spread_cases, {"waves": 8, "scratch_bytes": 0}, target="tahiti"
)
neighbours = gk.Exercise(
    lambda x, y: x + np.roll(x.reshape(-1, 256), -1, axis=1).ravel(),
    one_for_each(words, 256, 1024, local_size=256),
    {"waves": 10},
    target="tahiti",
)


# 6. Coalescing and LDS


def total_cases(rng):
    for items in (64, 1024):
        x = words(rng, 64 * items, below=1000)
        yield gk.Case(x, np.zeros(1, np.uint32), global_size=items)


def turn_cases(rng):
    for side in (32, 96):
        yield gk.Case(*floats(rng, 2, side, side), global_size=(side, side), local_size=(32, 32))


def turn_reference(x, y):
    tiles = x.reshape(len(x) // 32, 32, -1, 32)
    return tiles.transpose(0, 3, 2, 1)


total = gk.Exercise(lambda x, out: x.sum(), total_cases, {"bytes_moved": 300_000}, target="tahiti")
turn = gk.Exercise(
    turn_reference, turn_cases, {"lds_conflicts": 0, "bytes_moved": 80_000}, target="tahiti"
)


# 7. Kernels in Python


def smooth_reference(x, y):
    padded = np.pad(x, 1, mode="edge")
    return (padded[:-2] + x + padded[2:]) / 3


def tally_cases(rng):
    for n, kinds in ((64, 4), (1000, 16)):
        yield gk.Case(rng.integers(0, kinds, n, np.int32), np.zeros(kinds, np.int32))


smooth = gk.Exercise(smooth_reference, one_for_each(floats, 10, 300))
tally = gk.Exercise(lambda x, counts: np.bincount(x, minlength=len(counts)), tally_cases)


# 8. Finding a race

reverse = gk.Exercise(
    lambda x, y: x.reshape(-1, 64)[:, ::-1], one_for_each(words, 64, 512, local_size=64)
)
running_sums = gk.Exercise(
    lambda x, y: x.reshape(-1, 256).cumsum(axis=1), one_for_each(words, 256, 768, local_size=256)
)


# 9. Machine code by hand

distance = gk.Exercise(
    lambda a, b, out: np.abs(a - b), one_for_each(floats, 64, 64, inputs=2, local_size=64)
)
packed = gk.Exercise(
    lambda a: 15 * np.arange(64), one_for_each(words, 64, inputs=0, local_size=64), {"bundles": 3}
)


# 10. Tuning a matrix product


def product_cases(rng):
    for rows, inner, columns in ((64, 32, 128), (128, 128, 128)):
        a, b, c = floats(rng, rows, inner), floats(rng, inner, columns), floats(rng, rows, columns)
        yield gk.Case(a, b, c, inner, columns, global_size=(columns, rows), local_size=(16, 16))


def product_reference(a, b, c, inner, columns):
    return a @ b


tiled = gk.Exercise(product_reference, product_cases, {"bytes_requested": 1_700_000})
blocked = gk.Exercise(product_reference, product_cases, {"executed": 80_000}, target="tahiti")


# The case studies


def stream_cases(rng):
    for rounds in (3, 16):
        yield gk.Case(*floats(rng, 3, rounds, 256), rounds, global_size=256)


def scramble_reference(x):
    for key in range(24):
        for n in range(64):
            x = (x ^ x >> (n % 13 + 1)) + (x << 3) + key
    return x


def first_factor_reference(uav0):
    return [next((d for d in range(2, 50) if n % d == 0), 0) + 100 for n in uav0]


def first_factor_cases(rng):
    return [gk.Case(uav0=words(rng, count, below=5000)) for count in (64, 256)]


def commonest_reference(x, out):
    return [np.bincount(column).max() for column in x.T]


def commonest_cases(rng):
    for n in (64, 512):
        x = words(rng, 40, n, below=8)
        x[:, 0] = 7  # The largest count there can be.
        yield gk.Case(x, words(rng, n), global_size=n)


stream = gk.Exercise(
    lambda a, b, out, rounds: a * b, stream_cases, {"ack_waits": 0}, target="cayman"
)
scramble = gk.Exercise(
    scramble_reference,
    one_for_each(words, 64, 512, inputs=0),
    {"code_bytes": 32_768},
    target="juniper",
)
first_factor = gk.Exercise(first_factor_reference, first_factor_cases)
commonest = gk.Exercise(commonest_reference, commonest_cases, {"scratch_bytes": 0})
swap_bytes = gk.Exercise(
    np.ndarray.byteswap, one_for_each(words, 512, inputs=0), {"instructions": 18}, target="tahiti"
)
