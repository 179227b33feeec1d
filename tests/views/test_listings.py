"""What a listing, a diff and the register chart say of a kernel's code."""

import random
import re
from functools import cache

import numpy as np
import pytest

import gpukern as gk
from gpukern.views import changes
from gpukern.views.display import view_of
from gpukern.views.view import Detail
from tests.support.kernels import only_kernel
from tests.views.test_static import page_of

pytestmark = pytest.mark.one_chip

SCALE = """__kernel void k(__global float* y, int n) {
    for (int i = 0; i < n; i++)
        if (y[i] > 7.25f) y[i] *= FACTOR;
}"""
CROWDED = """__kernel void k(__global float* y) {
    float v[40];
    #pragma unroll
    for (int k = 0; k < 40; k++) v[k] = y[get_global_id(0) + 64 * k];
    #pragma unroll
    for (int k = 0; k < 40; k++) y[get_global_id(0) + 64 * k] = v[39 - k];
}"""


def scale(target, factor="0.1f"):
    return only_kernel(SCALE, f"-DFACTOR={factor}", target)


@pytest.mark.parametrize("target", ["cypress", "tahiti", "gfx1100"])
def test_a_float_literal_shows_as_a_float(target):
    text = page_of(scale(target)).text
    listing = text[text.index("Machine code") : text.index("Registers")]
    assert "7.25f" in listing
    assert "0.1f" in listing
    assert "0x3dcccccd" not in listing.lower()


@pytest.mark.parametrize("target", ["tahiti", "gfx1100"])
def test_the_graph_names_its_blocks_by_the_listings_labels(target):
    kernel = scale(target)
    labels = re.findall(r"(?m)^(label_\w+):", kernel.isa)
    graph = page_of(kernel).text.partition("Control flow")[2]
    assert labels
    assert [each for each in labels if each not in graph] == []


@pytest.mark.parametrize("target", ["tahiti", "gfx1100"])
def test_only_spills_and_their_reloads_are_labelled(target):
    def labels(options):
        rows = only_kernel(CROWDED, options, target)._disassembly.rows
        return {(row.spill, re.search("store|load", row.text)[0]) for row in rows if row.spill}

    assert labels("") == set()
    assert labels("--max-gprs 24") == {("spill", "store"), ("reload", "load")}


def test_the_chart_marks_the_peak_and_the_step_to_the_next_wave():
    kernel = only_kernel(CROWDED, "", "tahiti")
    text = page_of(kernel).text
    assert 32 < kernel.stats.gprs <= 36  # Tahiti has 256, in fours: 7 waves, and 8 at 32.
    assert re.search(r"peak: 3\d, line [46]", text)
    assert "at 32: 8 waves" in text


def test_a_diff_marks_only_the_instruction_that_differs_beside_the_source():
    page = page_of(gk.compare(scale("tahiti", "0.1f"), scale("tahiti", "0.3f")))
    marked = [each["class"] for each in page.having("data-side") if "class" in each]
    assert [each for each in marked if each not in ("r", "r w")] == ["r x", "r d"]
    assert re.search(r"-\w+ v_mul_f32 \S+ 0\.1f.* │ \+\w+ v_mul_f32 \S+ 0\.3f", page.text)
    assert "y[i] *= FACTOR" in page.text


@pytest.mark.parametrize("seed", range(20))
def test_an_alignment_keeps_every_line_and_matches_as_many_as_can_be(seed):
    draw = random.Random(seed)
    old, new = (draw.choices("abcd", k=draw.randrange(70)) for _ in range(2))

    @cache
    def longest(i, j):
        if i == len(old) or j == len(new):
            return 0
        return max(longest(i + 1, j), longest(i, j + 1), longest(i + 1, j + 1) + (old[i] == new[j]))

    pairs = list(changes.aligned(old, new))
    assert [i for i, _ in pairs if i is not None] == list(range(len(old)))
    assert [j for _, j in pairs if j is not None] == list(range(len(new)))
    assert sum(old[i] == new[j] for i, j in pairs if None not in (i, j)) == longest(0, 0)


def marks_of(source, first, second, target):
    a, b = (only_kernel(source, options, target) for options in (first, second))
    rows = page_of(gk.compare(a, b)).having("data-side")
    return {"x", "d"} & {name for each in rows for name in each.get("class", "").split()}


@pytest.mark.parametrize("target", ["cypress", "tahiti", "gfx1100"])
@pytest.mark.parametrize("other", ["q[i+2]*p[i]", "-q[i+1]*p[i]"])
def test_a_diff_marks_another_offset_or_sign(target, other):
    source = """__kernel void k(__global float* p, __global float* q) {
        int i = get_global_id(0); p[i] = VALUE; }"""
    assert marks_of(source, "-DVALUE=q[i+1]*p[i]", f"-DVALUE={other}", target) == {"x", "d"}
    assert marks_of(source, f"-DVALUE={other}", f"-DVALUE={other}", target) == set()


def test_neighbouring_kernels_are_compared_without_each_other():
    kernel = "__kernel void {}(__global int* p) {{\n int i = get_global_id(0);\n p[i] = {};\n}}\n"
    program = gk.compile(kernel.format("a", 1) + kernel.format("b", 2))
    rows = page_of(gk.compare(program["a"], program["b"])).having("data-s")
    marked = [each for each in rows if each["class"] in ("r x", "r d") and "data-side" not in each]
    assert [each["data-s"][-1] for each in marked] == list("1357")


@pytest.mark.parametrize("target", ["cypress", "tahiti", "gfx1100"])
@pytest.mark.parametrize("value", ["-123.456f", "1e+06f", "-1e-07f"])
def test_a_float_that_is_only_moved_is_named_beside_its_bits(target, value):
    kernel = only_kernel(f"__kernel void k(__global float* p) {{ *p = {value}; }}", "", target)
    assert any(row.brief.endswith(f" ; {value}") for row in kernel._disassembly.rows)


@pytest.mark.parametrize("target", ["cypress", "tahiti", "gfx1100"])
def test_half_a_double_is_not_taken_for_a_float(target):
    kernel = only_kernel("__kernel void k(__global double* p) { *p += 100.0; }", "", target)
    assert [row.brief for row in kernel._disassembly.rows if "3.390625" in row.brief] == []


def test_the_debugger_names_each_operations_bundle_and_slot():
    debugger = scale("cypress").debug(np.ones(4, "f4"), 4, global_size=1)
    assert re.search(r" \d+ [xyzwt]: [A-Z]{3}", page_of(debugger).text)


@pytest.mark.slow
def test_the_menu_of_a_cuda_kernel_has_only_options_that_compile():
    kernel = gk.compile("__global__ void k(float* p) { *p = 1; }", lang="cuda")["k"]
    view = view_of(kernel)
    menu = re.findall("<option>(-[^<]*)</option>", view.render(Detail.FIRST))
    assert menu
    for option in menu:
        rebuilt = view.after({"target": "gfx1100", "options": option}).build
        assert rebuilt.options.words == (option,)
