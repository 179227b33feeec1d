"""Loops, comparisons and indices in 64 bits, as `size_t` and `long` give them."""

import itertools

import numpy as np
import pytest

import gpukern as gk

pytestmark = pytest.mark.parametrize("chip", ["cypress", "tahiti", "gfx1100", "gfx942"])
EDGES = [0, 1, -1, 2**31, 2**32 - 1, 2**32, -(2**32), 2**63 - 1, -(2**63), 2**32 + 5]


def test_long_numbers_compare_and_add_on_both_units(chip):
    kernel = gk.compile(
        """
        #define ALL(x, y) (long4)((x) < (y), (ulong)(x) <= (ulong)(y), (x) + (y), (x) - (y))
        kernel void k(global const long2* restrict pairs, global long4* out) {
            size_t i = get_global_id(0);
            long2 own = pairs[i], shared = pairs[get_group_id(0)];
            out[2 * i] = ALL(own.x, own.y);
            out[2 * i + 1] = ALL(shared.x, shared.y);
        }""",
        chip,
    ).k
    pairs = np.array(list(itertools.product(EDGES, EDGES)), np.int64)
    out = np.zeros((len(pairs), 2, 4), np.int64)
    kernel(pairs, out, global_size=len(pairs), local_size=1)
    x, y = pairs.T
    right = np.stack([x < y, x.view(np.uint64) <= y.view(np.uint64), x + y, x - y], axis=1)
    assert (out == right[:, None]).all()


ROWS = """
kernel void k(global const int* a, global int* out, INDEX first, INDEX pitch) {
    INDEX i = (int)get_global_id(0);
    out[i] = a[(first + i) * pitch - i];
}"""


def test_a_long_index_is_checked_whole(chip):
    kernel = gk.compile(ROWS, chip, options="-DINDEX=long").k
    a, out = np.arange(100, dtype=np.int32), np.zeros(4, np.int32)
    kernel(a, out, -10, -3, global_size=4)
    assert out.tolist() == [30, 26, 22, 18]
    with pytest.raises(gk.KernelFault, match=str(2**32)):
        kernel(a, out, 2**16, 2**16, global_size=1)


def test_checking_a_long_index_takes_no_product_of_high_words(chip):
    listing = gk.compile(ROWS, chip, options="-DINDEX=long").k.isa.lower()
    assert "mul_hi" not in listing and "mulhi" not in listing


def test_a_loop_reads_doubles_in_lds_whole(chip):
    kernel = gk.compile(
        """
        kernel void k(global double* out, int n) {
            local double rows[8][8];
            int t = get_local_id(0);
            for (int c = 0; c < 8; c++) rows[t][c] = t + c;
            barrier(CLK_LOCAL_MEM_FENCE);
            double sum = 0;
            for (long c = 0; c < n; c++) sum += rows[7 - t][c];
            out[t] = sum;
        }""",
        chip,
    ).k
    out = np.zeros(8)
    kernel(out, 5, global_size=8, local_size=8)
    assert out.tolist() == [5 * (7 - t) + 10 for t in range(8)]
    assert "read2_b32" not in kernel.isa and "load_2addr_b32" not in kernel.isa
