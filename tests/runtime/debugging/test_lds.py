"""The debugger's page shows each array of local memory in its declared type."""

import html
import re

import numpy as np
import pytest

import gpukern as gk
from gpukern import cuda

pytestmark = pytest.mark.one_engine


def lds_of(debugger):
    """The text of the LDS tab at the kernel's end, with single spaces."""
    tab = debugger.run()._repr_html_().split("<summary>LDS")[1].split("</details>")[0]
    return " ".join(html.unescape(re.sub("<.*?>", " ", tab)).split())


@pytest.mark.parametrize("chip, optimized", [("tahiti", False), ("cypress", True)])
def test_opencl_s_arrays_and_arguments(chip, optimized):
    source = """typedef struct { char tag; float pair[2]; } Item;
    kernel void k(local short* given, local void* raw) {
        volatile local uchar bytes[3];
        volatile local double matrix[2][3];
        volatile local float3 points[2];
        volatile local Item items[2];
        volatile local int count;
        bytes[1] = 200; matrix[1][2] = 0.25; points[1] = (float3)(1, 2, 3.5f);
        items[1].tag = -3; items[1].pair[1] = 1.5f; count = -7;
        given[2] = -300; *(local int*)raw = 77;
    }"""
    kernel, sizes = gk.compile(source, chip).k, (gk.Local(6), gk.Local(8))
    text = lds_of(kernel.debug(*sizes, global_size=1, optimized=optimized))
    for expected in (
        r"uchar bytes\[3\] \+0 \+1 \+2 bytes\[0\] \S+ 200",
        r"double matrix\[2\]\[3\] .* matrix\[1\]\[0\] · · 0.25",
        r"float3 points\[2\] .* · \(1, 2, 3.5\)",
        r"char items\[2\].tag .* · -3",
        r"items\[1\].pair\[0\] · 1.5",
        r"int count \+0 count -7",
        r"short given\[3\] .* given\[0\] · · -300",
        r"raw\[2\], as words of 4 bytes .* raw\[0\] 77 ·",
    ):
        assert re.search(expected, text), (expected, text)


def test_a_python_kernel_s_array_has_its_shape():
    @gk.kernel
    def k(x):
        tile = gk.local_array((2, 4), gk.f16)
        tile[1, gk.local_id(0)] = x[gk.local_id(0)]

    debugger = k.debug(np.arange(4, dtype=np.float16) / 2, global_size=4, local_size=4)
    assert re.search(r"half tile\[2\]\[4\] .* tile\[1\]\[0\] 0 0.5 1 1.5", lds_of(debugger))
    assert debugger["tile"].shape == (2, 4)


def test_numba_s_dynamic_array_has_the_type_that_it_is_given():
    @cuda.jit
    def k(x):
        rest = cuda.shared.array(0, np.float32)
        rest[cuda.threadIdx.x] = x[0]

    text = lds_of(k[1, 2, 0, 14].debug(np.array([2.5], np.float32)))
    assert text == "float rest[3] +0 +1 +2 rest[0] 2.5 2.5 ·"


def test_cuda_s_static_and_dynamic_arrays():
    source = """#include <cuda_fp16.h>
    __global__ void k() {
        __shared__ __half2 pairs[2];
        __shared__ unsigned short tile[2][2];
        extern __shared__ double rest[];
        tile[1][0] = 60000; rest[1] = 0.125; pairs[1] = __floats2half2_rn(1.5f, 2);
    }"""
    text = lds_of(gk.compile(source).k[1, 1, 16].debug())
    assert "ushort tile[2][2] +0 +1 tile[0][0] · · tile[1][0] 60000 ·" in text
    assert "double rest[2] +0 +1 rest[0] · 0.125" in text and "1.5" in text


def test_machine_code_has_only_words():
    listing = ".lds 8\nv_mov_b32 v1, 5\ns_mov_b32 m0, -1\nds_write_b32 v0, v1\ns_endpgm"
    debugger = gk.compile(listing, lang="isa").kernel.debug(global_size=1, local_size=1)
    assert lds_of(debugger) == "LDS[2], as words of 4 bytes +0 +1 LDS[0] 5 ·"
