"""Loops with an `else`, inner functions, lists and NumPy's handy functions give Python's values."""

import cmath
import pickle
import random
from collections import namedtuple

import numpy as np
import pytest

import gpukern as gk
from tests.frontends.dsl.support import assert_close, body_of, both_ways, define

CHIPS = ["tahiti", "cypress", "gfx1100", "gfx942"]
ROWS = 6
Point = namedtuple("Point", "x y", defaults=[2])


def arguments():
    rng = np.random.default_rng(2)
    x = rng.normal(size=(ROWS, 5)).astype(np.float32)
    odd = np.where(rng.random(x.shape) < 0.4, rng.choice([np.nan, np.inf, 0], x.shape), x)
    return x, odd.astype(np.float32), rng.integers(-9, 9, x.shape, np.int32), np.zeros((ROWS, 12))


BODIES = {
    "inner functions": """
        row, scale = x[i] * 2, i + 1
        def weigh(j):
            return row[j] * scale
        def both(j):
            return weigh(j) + (lambda m: m + scale)(j)
        out[i, 0] = sum(both(scale) for scale in range(3))
        for j in range(3):
            out[i, 1 + j] = min(range(5), key=lambda c: abs(n[i, c] - j))
        out[i, 4:6] = max(((v, c) for c, v in enumerate(n[i])), key=lambda pair: pair[0])
    """,
    "lists and named tuples": """
        steps = [(0, 1), (1, i)]
        squares = [v * v for v in x[i, :3]]
        for a, b in steps:
            out[i, a] = b + squares[i % 3] + (i in [1, 2]) + max(squares)
        x[i, [0, 2]] = x[i, [2, i % 5]]
        p = Point(0, 1)
        for m in range(i):
            p = Point(y=p.x, x=p.y + m)
        out[i, 2:5] = [*p, Point(i).y]
    """,
    "joining": """
        out[i, :6] = np.concatenate((n[i, 3:], [i], x[i, :3]))
        out[i, 6:] = np.append(np.roll(x[i], i - 3), 0.1)
        x[i, :2] = np.stack([n[i], np.flip(n[i])]).flat[4:6]
        steps = np.diff(n[i])
        n[i] = 0
        n[i, 1:] = steps + np.diff(x[i] > 0)
    """,
    "order": """
        out[i, :5] = odd[i].argsort(kind="stable")
        out[i, 5:9] = np.median(odd[i]), np.median(n[i, :4]), np.median(x[i, : i + 1]), np.ptp(n[i])
        odd[i].sort()
        out[i, 9:] = [np.searchsorted(odd[i], v, side) for v, side in SOUGHT]
    """,
    "matrices": """
        m = np.outer(x[i, :3], n[i, :2])
        out[i, :6] = (np.tril(m, i % 3 - 1) - 2 * np.triu(m) + np.eye(3)[:, 1:]).ravel()
        out[i, 6:9] = m.trace(), np.vdot(x[i] * 1j, x[i]).imag, math.dist(x[i], n[i])
    """,
    "parts": """
        a, b = np.split(x[i, 1:], 2)
        out[i, :4] = x[i, :4].reshape(2, 1, 2).swapaxes(0, -1).flatten()
        a *= np.round(b, 1) + round(x[i, 0], 2)
        (found,) = np.where(n[i] > 0)
        out[i, 4 : 4 + len(found)] = found
        out[i, 9:11] = math.hypot(i, *b), np.linalg.norm(b, 2)
    """,
    "numbers": """
        k = int(n[i, 0])
        out[i, :4] = math.gcd(k, n[i, 1]), math.isqrt(k**8 + i), k.bit_length(), k.bit_count()
        out[i, 4:9] = np.isclose(odd[i], odd[i] + x[i], atol=0.5)
        odd[i] = np.logaddexp(odd[i], odd[i, ::-1]) + np.logaddexp(0, x[i])
        n[i, 1:] = x[i].view(np.int32)[1:] ^ x[i, 0].view(np.int32) ^ ord("a")
        z = complex(x[i, 0], x[i, 1])
        for j, f in enumerate(TRIGONOMETRY):
            out[i, 9] += (j + 1) * (f(z).real - 3 * f(z).imag)
    """,
}
NAMES = {"Point": Point, "SOUGHT": ((0, "left"), (0, "right"), (np.nan, "left"))}
NAMES["TRIGONOMETRY"] = cmath.sin, cmath.cos, cmath.tan, cmath.sinh, cmath.cosh, cmath.tanh


@pytest.mark.sampled
@pytest.mark.parametrize("name", BODIES)
def test_a_body_agrees_with_python(name):
    function = body_of("i, x, odd, n, out", BODIES[name], **NAMES)
    chip = CHIPS[list(BODIES).index(name) % len(CHIPS)]
    for ours, theirs in both_ways(function, arguments, ROWS, target=chip):
        for column in range(ours.shape[1]):
            assert_close(ours[:, column], theirs[:, column], 1e-5)


def test_a_plain_function_beside_the_kernel_needs_no_mark_and_can_be_defined_again():
    names = define("""
        def half(v: int): return v / 2
        @gk.kernel
        def k(x): x[0] = half(x[0])
    """)
    x = np.float32([3])
    pickle.loads(pickle.dumps(names["k"]))(x, global_size=1)
    names["k"](x, global_size=1)
    names["half"] = define("def half(v): return v + 1")["half"]
    names["k"](x, global_size=1)
    assert x[0] == 1.75


def test_a_fixed_group_size_can_size_a_local_array():
    @gk.kernel(local_size=4)
    def reverse(x):
        row = gk.local_array(gk.local_size(0), x.dtype)
        row[gk.local_id(0)] = x[gk.global_id(0)]
        gk.barrier()
        x[gk.global_id(0)] = row[::-1][gk.local_id(0)]

    reverse(x := np.arange(8), global_size=8)
    assert x.tolist() == [3, 2, 1, 0, 7, 6, 5, 4]


def random_block(pick, depth, is_in_loop):
    """Lines that set and read `a` and `b` on some paths only."""
    lines = []
    for _ in range(2):
        name, test = pick("ab"), f"(i + total) % {pick([2, 3])}"
        heads = [f"if {test}:", f"for {pick('ab_')} in range(i % 3):", "for _ in (1, 2):"]
        head = pick([*heads, f"while steps[0] < 6 and {test}:"])
        if depth and pick([True, True, False]):
            body = random_block(pick, depth - 1, is_in_loop or not head.startswith("if"))
            otherwise = random_block(pick, 0, is_in_loop)
            lines += [head, *(f"    {each}" for each in ["steps[0] += 1", *body])]
            lines += pick([[], ["else:", *(f"    {each}" for each in otherwise)]])
        else:
            jumps = [f"if {test}: {each}" for each in ("break", "continue") if is_in_loop]
            lines.append(pick([f"{name} = total + 1", f"{name} = i", "total += 1", *jumps]))
    return [*lines, *pick([[], [], [f"if i > 1: total += {pick('ab')}"]])]


@pytest.mark.sampled
@pytest.mark.parametrize("seed", range(12))
def test_random_loops_give_pythons_value_or_fault_where_it_finds_a_variable_unset(seed):
    lines = [
        "total = 0",
        "if i == 5: a = b = 1",
        *random_block(random.Random(seed).choice, 2, False),
    ]
    function = body_of("i, steps", "\n".join([*lines, "steps[1] = total + a"]))
    kernel = gk.kernel(lambda i, steps: function(i, steps), target=CHIPS[seed % 4])
    for i in range(6):
        ours, theirs = np.zeros((2, 2), np.int32)
        try:
            function(i, theirs)
        except UnboundLocalError:
            with pytest.raises(gk.KernelFault, match="before it is set"):
                kernel(i, ours, global_size=1)
        else:
            kernel(i, ours, global_size=1)
            assert ours.tolist() == theirs.tolist()
