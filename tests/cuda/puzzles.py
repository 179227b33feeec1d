"""Our solutions to the fourteen problems of Sasha Rush's GPU Puzzles, with NumPy's answers.

As there, each is made from a `cuda` module.
"""

import numpy as np

WIDTH, TAPS, SIDE = 8, 4, 3


def solutions(cuda):  # noqa: C901
    def map_(out, a):
        out[cuda.threadIdx.x] = a[cuda.threadIdx.x] + 10

    def zip_(out, a, b):
        i = cuda.threadIdx.x
        out[i] = a[i] + b[i]

    def guards(out, a, size):
        if cuda.threadIdx.x < size:
            out[cuda.threadIdx.x] = a[cuda.threadIdx.x] + 10

    def map_2d(out, a, size):
        i, j = cuda.threadIdx.x, cuda.threadIdx.y
        if max(i, j) < size:
            out[i, j] = a[i, j] + 10

    def broadcast(out, a, b, size):
        i, j = cuda.threadIdx.x, cuda.threadIdx.y
        if i < size and j < size:
            out[i, j] = a[i, 0] + b[0, j]

    def blocks(out, a, size):
        i = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
        if i < size:
            out[i] = a[i] + 10

    def blocks_2d(out, a, size):
        i, j = cuda.grid(2)
        if i < size and j < size:
            out[i][j] = a[i][j] + 10

    def shared(out, a, size):
        copy, own, i = cuda.shared.array(WIDTH, np.float32), cuda.threadIdx.x, cuda.grid(1)
        if i < size:
            copy[own] = a[i]
        cuda.syncthreads()
        if i < size:
            out[i] = copy[own] + 10

    def pooling(out, a, size):
        copy, i = cuda.shared.array(WIDTH, np.float32), cuda.threadIdx.x
        copy[i] = a[i]
        cuda.syncthreads()
        total = 0
        for k in range(max(i - 2, 0), i + 1):
            total += copy[k]
        out[i] = total

    def dot(out, a, b, size):
        products, i = cuda.shared.array(WIDTH, np.float32), cuda.threadIdx.x
        products[i] = a[i] * b[i]
        cuda.syncthreads()
        if i == 0:
            total = 0.0
            for each in products:
                total += each
            out[0] = total

    def convolution(out, a, b, a_size, b_size):
        near = cuda.shared.array(WIDTH + TAPS, np.float32)
        taps = cuda.shared.array(TAPS, "f4")
        own, i = cuda.threadIdx.x, cuda.grid(1)
        near[own] = a[i] if i < a_size else 0
        if own < b_size:
            taps[own] = b[own]
        elif own - b_size < b_size:
            beyond = i - b_size + WIDTH
            near[WIDTH + own - b_size] = a[beyond] if beyond < a_size else 0
        cuda.syncthreads()
        if i < a_size:
            total = 0
            for k in range(b_size):
                total += near[own + k] * taps[k]
            out[i] = total

    def block_sum(out, a, size: int):
        sums, own, i = cuda.shared.array(WIDTH, np.float32), cuda.threadIdx.x, cuda.grid(1)
        sums[own] = a[i] if i < size else 0
        step = 1
        while step < WIDTH:
            cuda.syncthreads()
            if own % (2 * step) == 0:
                sums[own] += sums[own + step]
            step *= 2
        if own == 0:
            out[cuda.blockIdx.x] = sums[0]

    def axis_sum(out, a, size: int):
        sums, own, row = cuda.shared.array(WIDTH, np.float32), cuda.threadIdx.x, cuda.blockIdx.y
        sums[own] = a[row, own] if own < size else 0
        for half in (4, 2, 1):
            cuda.syncthreads()
            if own < half:
                sums[own] += sums[own + half]
        if own == 0:
            out[row, 0] = sums[0]

    def matmul(out, a, b, size: int):
        left = cuda.shared.array((SIDE, SIDE), np.float32)
        right = cuda.shared.array((SIDE, SIDE), np.float32)
        (i, j), x, y, total = cuda.grid(2), cuda.threadIdx.x, cuda.threadIdx.y, 0
        for start in range(0, size, SIDE):
            left[x, y] = a[i, start + y] if i < size and start + y < size else 0
            right[x, y] = b[start + x, j] if j < size and start + x < size else 0
            cuda.syncthreads()
            for k in range(SIDE):
                total += left[x, k] * right[k, y]
            cuda.syncthreads()
        if i < size and j < size:
            out[i, j] = total

    return {name: each for name, each in locals().items() if name != "cuda"}


def _square(side):
    return np.arange(side * side).reshape(side, side)


N = np.arange
# The grid, the block, the arguments and the answer.
PROBLEMS = {
    "map_": (1, 4, [N(4)], N(4) + 10),
    "zip_": (1, 4, [N(4), N(4)], 2 * N(4)),
    "guards": (1, 8, [N(4), 4], N(4) + 10),
    "map_2d": (1, (3, 3), [_square(2), 2], _square(2) + 10),
    "broadcast": (1, (3, 3), [N(2)[:, None], N(2)[None], 2], N(2)[:, None] + N(2)),
    "blocks": (3, 4, [N(9), 9], N(9) + 10),
    "blocks_2d": ((2, 2), (3, 3), [_square(5) / 2, 5], _square(5) / 2 + 10),
    "shared": (2, 4, [N(8) / 2, 8], N(8) / 2 + 10),
    "pooling": (1, 8, [N(8), 8], np.convolve(N(8), [1, 1, 1])[:8]),
    "dot": (1, 8, [N(8), N(8), 8], np.array([N(8) @ N(8)])),
    "convolution": (2, 8, [N(15), N(4), 15, 4], np.correlate(N(15), N(4), "full")[3:]),
    "block_sum": (2, 8, [N(15), 15], np.add.reduceat(N(15), [0, 8])),
    "axis_sum": ((1, 4), 8, [N(24).reshape(4, 6), 6], N(24).reshape(4, 6).sum(1, keepdims=True)),
    "matmul": ((3, 3), (3, 3), [_square(8), _square(8).T, 8], _square(8) @ _square(8).T),
}


def solve(cuda, name, **keywords):
    grid, block, arguments, answer = PROBLEMS[name]
    out = np.zeros(answer.shape)
    run = cuda.jit(solutions(cuda)[name])[grid, block](out, *arguments, **keywords)
    np.testing.assert_array_equal(out, answer)
    return run
