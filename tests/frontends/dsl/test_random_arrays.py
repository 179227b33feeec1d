"""Random functions of slices, records, halves and several axes give what plain Python gives."""

import random

import numpy as np
import pytest

from tests.frontends.dsl.support import assert_close, both_ways, define

CHIPS = ["tahiti", "cypress", "gfx1100", "gfx942"]
ITEMS = 6
RECORD = [("tag", "u1"), ("pos", "f4", 4), ("half", "f2"), ("count", "i4")]
# A work-item's own part of each argument, with how many axes it has. None is shorter than 4.
ARRAYS = {"x[i]": 3, "h[i]": 2, "r[i]['pos']": 2, "r['half'][i]": 1, "r[i]['count']": 1}
# Slices of one length, where `k` is 0 or 1, and `n` is 2, 3 or 4.
SLICES = {
    "3": [":3", "1:4", "k : k + 3", "-3:", "2::-1", "k + 2 : k - 9 * (1 - k) - 1 : -1"],
    "n": [":n", "-n:", "n - 1 :: -1", "4 - n : 4", "-1 : -n - 1 : -1"],
    "2": [":4:2", "k:4:2", "3:0:-2", "k : 2 * k + 2 : k + 1"],
}
HEAD = """
@gk.function
def mix(target, source):
    target += source.astype(target.dtype)
    return target[::-1] * 2

@gk.function
def main(i, x, h, r):
    k, n, p = i % 2, i % 3 + 2, r[i, 1]
    s, t, v = np.ones(3, np.float32), h[i, 0, :3] + np.float32(1), x[i, 0, 1, :3]
"""


class Writer:
    """All values are small whole numbers, so that the order of a sum changes nothing."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick, self.lines = self.random.choice, []

    def view(self, shape, among=ARRAYS):
        if shape == ["3"] and among is ARRAYS and self.random.random() < 0.3:
            return self.pick(["s[:]", "t[::-1]", "t[:]", "v[:]", "p['pos'][1:]"])
        name = self.pick([each for each in among if ARRAYS[each] >= len(shape)])
        index = [self.pick(["0", "k", "n - 1", "-1"]) for _ in range(ARRAYS[name])]
        flips = len(shape) > 1 and self.random.random() < 0.3
        axes = sorted(self.random.sample(range(len(index)), len(shape)), reverse=flips)
        for axis, length in zip(axes, shape, strict=True):
            index[axis] = self.pick(SLICES[length])
        return f"{name}[{', '.join(index)}]" + ".T[:]" * flips

    def shape(self):
        return [self.pick(["3", "3", "n", "2"]) for _ in range(self.pick([1, 1, 1, 2]))]

    def array(self, shape, depth=1):
        if depth == 0:
            return self.pick(["s", "t", "v"] * (shape == ["3"]) + [self.view(shape)] * 2)
        a, b = self.array(shape, depth - 1), self.array(shape[-self.pick([1, 2]) :], 0)
        forms = [
            *[lambda: a, lambda: f"({a} {self.pick('+-*')} {b})"] * 3,
            lambda: f"({a} - {self.number()})",
            lambda: f"np.where({a} > {b}, {a}, {self.number()})",
            lambda: f"np.maximum({a}, {b})[::-1]",
            lambda: f"{self.view([*shape[:1], '2'])}.{self.pick(['sum', 'max'])}(axis=1)",
            lambda: f"({self.view([shape[-1], 'n'])} @ {self.view(['n'])})",
        ]
        return self.pick(forms[: None if len(shape) == 1 else -2])()

    def number(self):
        row = self.array(self.shape()[:1], 0)
        forms = [
            *["k", "p['half']", "r[i, n - 1]['tag']", "t[k]", self.view([])],
            f"{self.view(self.shape())}.{self.pick(['sum', 'min', 'max', 'argmax'])}()",
            f"{self.pick(['sum', 'min', 'max'])}({row})",
            f"sum(e * j for j, e in enumerate({row}) if e > 5)",
        ]
        return self.pick(forms)

    def statement(self, indent, depth):
        shape, pick = self.shape(), self.pick
        target, three = self.view(shape), f"({self.array(['3'])} % 16)"
        forms = [
            *[f"{target} = {self.array(shape, 2)} % 16"] * 3,
            f"{target} = {self.view(shape)}",
            f"w = {target}; w += {self.array(shape, 0)}.astype(w.dtype); w %= 16",
            f"w = {target}; w[{self.array(shape, 0)} > 7] = {self.number()} % 16",
            *[f"{pick('st')} = {three}.astype(np.float32)"] * 3,
            f"{pick(['s[k]', 'v[n - 2]', self.view([])])} = {self.number()} % 16",
            f"w = {self.view(['3'])}; t = (mix(w, {three}) % 16).astype(np.float32); w %= 16",
            f"v = {self.view(['3'], ['x[i]'])}",
            f"p = r[i, {pick(['k', 'n - 1'])}]",
            f"r[i, {pick(SLICES['n'])}] = {pick(['p', 'r[i, :n]'])}",
        ]
        if depth and self.random.random() < 0.4:
            heads = [f"if {self.number()} > 6:", "for _ in range(n - 1):", "for _ in gk.unroll(2):"]
            self.lines.append(indent + pick(heads))
            for _ in range(2):
                self.statement(indent + "    ", depth - 1)
        else:
            self.lines.append(indent + pick(forms) + "; w = 0")

    def program(self):
        for _ in range(5):
            self.statement("    ", 2)
        return HEAD + "\n".join([*self.lines, "    h[i, 3, :3] += s + t + v + p['count']"])


def check_arrays(seed):
    def arguments():
        rng = np.random.default_rng(seed)
        x = rng.integers(0, 16, (5, 4, ITEMS, 4), [np.int32, np.int16][seed % 2])
        x = x.transpose(2, 0, 1, 3) if seed % 3 else x.reshape(ITEMS, 4, 4, 5)
        r = np.zeros((ITEMS, 4), np.dtype(RECORD, align=seed % 4 < 2))
        for name in r.dtype.names:
            r[name] = rng.integers(0, 16, r[name].shape)
        return x, rng.integers(0, 16, (ITEMS, 5, 4)).astype(np.float16)[:, :: seed % 2 or -1], r

    text = Writer(seed).program()
    print(text)
    options = ["", "", "--calls keep"][seed % 3]
    chip = CHIPS[seed // 2 % len(CHIPS)]
    for pair in both_ways(define(text)["main"], arguments, ITEMS, target=chip, options=options):
        assert_close(*pair)


@pytest.mark.one_engine  # The seeds take turns on the chips.
@pytest.mark.parametrize("seed", [9, *(pytest.param(n, marks=pytest.mark.slow) for n in range(7))])
def test_a_random_function_of_arrays_agrees_with_plain_python(seed):
    check_arrays(seed)
