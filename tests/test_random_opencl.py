"""Random nests of OpenCL C's loops, switches, jumps and calls give PoCL's results."""

import itertools
import random

import numpy as np
import pytest

import gpukern as gk
from tests import kernels, pocl

CONDITIONS = [
    "x >> 7 & 1",
    "x >> 11 & 3",
    "u & 4",
    "y & 6",
    "(x = 3 * x + 1) & 64",
    "u & 2 && y++ & 1",
]
ACTIONS = [
    "x = 1664525 * x + 13;",
    "y += x >> 9;",
    "u = 5 * u + 3;",
    "*o = 3 * *o + y;",
    "x ^= *o;",
]
JUMPS = ["return x + y;", "goto out;", "if (++again < 3) goto top;"]


class Writer:
    """`u` is the same in all work-items, so that there are scalar branches too."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.actions = list(ACTIONS)
        self.counters = (f"n{number}" for number in itertools.count())

    def function(self, name, depth):
        body = self.block(depth, JUMPS) + self.block(depth, JUMPS)
        self.actions.append(f"y ^= {name}(x, u, o);")
        return f"""uint {name}(uint x, uint u, __global uint* o) {{
            uint y = 1, again = 0;
            top: {body}
            y += 5;
            out: return 7 * x + y + u;
        }}\n"""

    def block(self, depth, jumps):
        nests = [self.branch, self.counted_loop, self.do_loop, self.switch, self.switch]
        kinds = [self.action, self.jump] + nests * (depth > 0)
        chosen = self.random.choices(kinds, k=self.random.randint(1, 2))
        return "{\n" + "\n".join(kind(depth - 1, jumps) for kind in chosen) + "\n}"

    def condition(self):
        return f"({self.random.choice(CONDITIONS)})"

    def action(self, depth, jumps):
        return self.random.choice(self.actions)

    def jump(self, depth, jumps):
        return f"if {self.condition()} {{ {self.random.choice(jumps)} }}"

    def branch(self, depth, jumps):
        return f"if {self.condition()} {self.block(depth, jumps)} else {self.block(depth, jumps)}"

    def counted_loop(self, depth, jumps):
        n, rounds = next(self.counters), self.random.choice(["2", "(u & 3)", "(x & 3)"])
        body = self.block(depth, [*jumps, "break;", "continue;"])
        return f"for (uint {n} = 0; {n} < {rounds}; {n}++) {body}"

    def do_loop(self, depth, jumps):
        n, body = next(self.counters), self.block(depth, [*jumps, "break;", "continue;"])
        return f"int {n} = 0; do {body} while (++{n} < 3 && {self.condition()});"

    def switch(self, depth, jumps):
        text = f"switch ({self.random.choice(['x >> 7', 'u', 'y'])} & 3) {{"
        for label in self.random.sample(["case 0", "case 1", "case 2", "default"], 3):
            ending = self.random.choice(["break;", ""])
            text += f"{label}: {self.block(depth, [*jumps, 'break;'])} {ending}"
        return text + "}"


@pytest.mark.parametrize("seed", range(18))
def test_control_flow_gives_pocls_results(seed):
    writer = Writer(seed)
    source = writer.function("inner", 1) + writer.function("outer", 2)
    source += """__kernel void k(__global uint* a, __global uint* o, uint u) {
        a[get_global_id(0)] = outer(a[get_global_id(0)], u, o + get_global_id(0));
    }"""
    ours = np.random.default_rng(seed).integers(0, 1 << 32, (2, 64), dtype=np.uint32)
    theirs, u = ours.copy(), np.uint32(77 * seed)
    pocl.run(source, "k", *theirs, u, global_size=64, options="-w -cl-opt-disable")
    target = list(gk.targets)[seed % len(gk.targets)]
    kernels.only_kernel(source, "--calls keep" * (seed % 2), target)(*ours, u, global_size=64)
    assert ours.tolist() == theirs.tolist()
