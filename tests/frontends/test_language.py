"""Compiled programs compute what PoCL computes."""

import random
import re
from pathlib import Path

import numpy as np
import pytest

import gpukern as gk
from tests.frontends.support import assert_agrees_with_pocl, in_kernel, on_gpukern

LANGUAGE = Path(__file__).with_name("language.cl").read_text()
KERNELS = re.findall(r"^KERNEL\((\w+)\)", LANGUAGE, re.MULTILINE)


def only(name):
    """The source without its other kernels, so that each test compiles one."""
    return re.sub(rf"(?ms)^KERNEL\((?!{name}\)).*?^\}}", "", LANGUAGE)


def random_words(count):
    return np.random.default_rng(0).integers(-(2**31), 2**31, count).astype(np.int32)


@pytest.mark.parametrize("target", ["tahiti", pytest.param("gfx1100", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", KERNELS)
def test_the_language_means_what_it_does_on_pocl(name, target):
    gk.config.target = target  # The front end's work depends on the width of a pointer.
    out, words = np.zeros(64 * 32, np.int64), random_words(80)
    assert_agrees_with_pocl(only(name), name, out, words, global_size=64, local_size=16)


class Spaghetti:
    """Writes a function whose gotos jump anywhere. Each takes fuel, so that it ends."""

    def __init__(self, rng):
        self.rng = rng
        self.unplaced = ["a", "b", "c"]

    def function(self, name):
        body = self.block(3, in_loop=False)
        rest = "".join(f"{label}: h += 9;" for label in self.unplaced)
        return f"uint {name}(uint h) {{ int fuel = 20; {body} {rest} return h; }}\n"

    def block(self, depth, in_loop):
        return "{" + " ".join(self.statement(depth, in_loop) for _ in range(3)) + "}"

    def statement(self, depth, in_loop):
        rng = self.rng
        label = f"{self.unplaced.pop()}:" if self.unplaced and rng.random() < 0.15 else ""
        test = f"(h >> {rng.randrange(12)} & 1)"
        plain = [
            f"h = h * 33 + {rng.randrange(999)};",
            f"if ({test} && fuel-- > 0) {{ h = h * 5 + 1; goto {rng.choice('abc')}; }}",
            f"if {test} {rng.choice(['break', 'continue']) if in_loop else 'h ^= h >> 7'};",
        ]
        nested = [
            lambda inner: f"if {test} {inner(in_loop)} else {inner(in_loop)}",
            lambda inner: f"for (; {test} && fuel-- > 0; h += 3) {inner(True)}",
            lambda inner: f"do {inner(True)} while ({test} && fuel-- > 0);",
            lambda inner: f"switch (h % 3) {{ case 0: {inner(in_loop)} case 2: h++; }}",
        ]
        if depth > 1 and rng.random() < 0.5:
            return label + rng.choice(nested)(lambda loop: self.block(depth - 1, loop))
        return label + rng.choice(plain)


def spaghetti(seed, count):
    rng = random.Random(seed)
    functions = "".join(Spaghetti(rng).function(f"f{n}") for n in range(count))
    calls = "".join(f"out[i * {count} + {n}] = f{n}(in[i]);" for n in range(count))
    head = "kernel void k(global uint* out, global const uint* in)"
    return f"{functions}{head} {{ int i = get_global_id(0); {calls} }}"


@pytest.mark.parametrize("seed", range(2))
def test_gotos_may_jump_into_and_out_of_anything(seed):
    out = np.zeros(64 * 6, np.int32)
    assert_agrees_with_pocl(spaghetti(seed, 6), "k", out, random_words(64), global_size=64)


def test_structs_and_narrow_vectors_arrive_by_value():
    program = gk.compile("""
        typedef struct { char c; double d; short s[3]; } Settings;
        kernel void k(global double* out, Settings s, char4 v, short n) {
            n--;
            vstore4((double4)(s.c, s.d, s.s[n], v.z), 0, out);
        }""")
    out, settings = np.zeros(4), np.array((-3, 2.5, (7, 8, -9)), program.dtype("Settings"))
    program["k"](out, settings, (1, 2, -4, 5), 3, global_size=1)
    assert out.tolist() == [-3, 2.5, -9, -4]


def test_work_items_past_the_third_dimension_have_id_0_and_size_1():
    out = np.zeros(3, np.int32)
    body = "out[0] = get_global_id(n); out[1] = get_local_size(n); out[2] = get_num_groups(7);"
    on_gpukern(in_kernel(body), "k", out, None, 3, global_size=1, global_offset=5)
    assert out.tolist() == [0, 1, 1]


def test_long_chains_compile():
    total = " + ".join(["n"] * 2000)
    chain = " else ".join(f"if (n == {k}) out[1] = {2 * k};" for k in range(300))
    out = np.zeros(2, np.int32)
    on_gpukern(in_kernel(f"out[0] = {total}; {chain}"), "k", out, None, 287, global_size=1)
    assert out.tolist() == [2000 * 287, 2 * 287]


@pytest.mark.parametrize(
    "loop",
    [
        "for (int T = 0; T < 3; T++) *out += T;",
        "for (int T = 0, uint = 1; T < 3; T += uint) { *out += T; }",
        "for (int T = 0; T < 3; T++) if (T) *out += T; else *out += T * 5;",
        "{ for (int T = 0; T < 3; T++) for (int uint = 0; uint < T; uint++) ++*out; }",
        "for (int T = 0; T < 3; T++) do *out += T; while (T < 0);",
    ],
)
def test_a_loops_variable_hides_a_typedef_until_the_loop_ends(loop):
    out = np.zeros(1, np.int32)
    source = in_kernel(f"{loop} T a = 260; uint b = 2; *out += a * b;", "typedef uchar T;")
    on_gpukern(source, "k", out, None, 0, global_size=1)
    assert out[0] == 3 + 4 * 2


@pytest.mark.parametrize("target", ["cypress", "tahiti"])
def test_a_kernel_may_start_with_a_kept_call(target):
    source = """__attribute__((noinline)) int f() { volatile int a = 5; return a; }
        kernel void k(global int* out) { *out = f(); }"""
    out = np.zeros(1, np.int32)
    gk.compile(source, target).k(out, global_size=1)
    assert out[0] == 5


def test_a_narrow_store_to_scratch_does_not_hide_a_wide_one_from_a_later_load():
    source = """kernel void k(global uint* out) {
        struct { ulong a; uchar b[2]; } s = {out[0], {out[1]}};
        out[0] = s.b[out[0] & 1] + s.a;
    }"""
    out = np.uint32([4, 7])
    gk.compile(source, "juniper", options="--arrays scratch").k(out, global_size=1)
    assert out[0] == 11


def test_digraphs_and_clangs_small_extras_are_understood():
    body = "out<:0:> = __builtin_expect(n, 0) + __COUNTER__; <% out[1] = __COUNTER__; %>"
    out = np.zeros(2, np.int32)
    on_gpukern(in_kernel(body), "k", out, None, 5, global_size=1)
    assert out.tolist() == [5, 1]


def test_a_work_item_reads_back_what_it_has_just_stored_to_local_memory():
    source = """kernel void k(global float2* x) {
        local float2 whole;
        fract(x[get_global_id(0)], &whole);
        x[get_global_id(0)] = whole;
    }"""
    x = np.arange(8, dtype=np.float32) + 0.5
    on_gpukern(source, "k", x, global_size=4, local_size=4)
    assert x.tolist() == list(range(8))


def test_a_chip_without_doubles_reads_their_constants_as_floats():
    source = "kernel void k(global float* x) { x[0] *= 0.1; x[1] = sizeof(M_PI); }"
    program, x = gk.compile(source, target="juniper"), np.float32([9, 0])
    program.k(x, global_size=1)
    assert x.tolist() == [np.float32(9) * np.float32(0.1), 4]
    assert ["are floats" in each.message for each in program.warnings] == [True]


def test_a_program_that_names_double_is_not_narrowed():
    with pytest.raises(gk.CompileError, match="juniper has no double precision"):
        gk.compile("kernel void k(global double* x) { x[0] *= 0.1; }", target="juniper")
