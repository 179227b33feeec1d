"""Each arithmetic instruction against NumPy or Python's integers: folded, uniform and per lane."""

import functools
import math
from fractions import Fraction

import numpy as np
import pytest

from gpukern.il.opcodes import OPCODES, Form
from tests.support import kernels

RANDOM = np.random.default_rng(7)
COUNT = 512


def samples(edges, random):
    """Each edge value meets many of the others, and then come random ones."""
    return np.concatenate([RANDOM.choice(np.array(edges, random.dtype), COUNT // 2), random])


def integers(dtype):
    bits = 8 * np.dtype(dtype).itemsize
    edges = [0, 1, 2, 3, 31, 32, 33, 63, 64, 2**23, 2**24 - 1, 2**31, 2**32 - 1]
    edges += [2 ** (bits - 1) - 1, 2 ** (bits - 1), 2**bits - 2, 2**bits - 1]
    whole = RANDOM.integers(0, 2**bits, COUNT // 2, dtype)
    return samples(edges, whole >> RANDOM.integers(0, bits, COUNT // 2, dtype))


def floats(dtype):
    edges = [0.0, -0.0, 0.5, 1, -1, 1.5, 2.5, -2.5, 3, 1e-20, -3e9, 5e9, np.inf, -np.inf, np.nan]
    sizes = 10.0 ** RANDOM.integers(-6, 7, COUNT // 2)
    return samples(edges, (RANDOM.normal(size=COUNT // 2) * sizes).astype(dtype))


DTYPES = {"i": np.uint32, "l": np.uint64, "f": np.float32, "d": np.float64}


def s(x, bits=32):
    x &= (1 << bits) - 1
    return x - (x >> (bits - 1) << bits)


def toward_zero(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def field(width, offset):
    return ((1 << (width & 31)) - 1) << (offset & 31)


def saturated(low, high):
    return lambda x: 0 if np.isnan(x) else int(min(max(float(x), low), high))


def fused(a, b, c):
    if not np.isfinite([a, b]).all():
        return a * b + c
    return (
        float(Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c))) if np.isfinite(c) else c
    )


def legacy(a, b):
    return a * b if a and b else np.float32(0)


def half_toward_zero(x):
    half = np.float16(x)
    return int(half.view(np.uint16)) - int(abs(half) > abs(x))


def on_halves(function, count):
    """On the first `count` halves of each word. A NaN's bits, and which zero is less, are open."""

    def meaning(*words):
        operands = np.uint32(words).view(np.float16).reshape(-1, 2)[:, :count].astype(np.float64)
        result = function(*operands).astype(np.float16)
        is_open = np.isnan(result).any() or (operands == 0).all(axis=0).any()
        return None if is_open else int.from_bytes(result.tobytes(), "little")

    return meaning


ON_HALVES = {"add": np.add, "mul": np.multiply, "min": np.fmin, "max": np.fmax}
ON_HALVES["fma"] = lambda a, b, c: a * b + c


def finite(function):
    return lambda x: function(x) if np.isfinite(x) else None


def small(function):
    return lambda x: function(float(x)) if abs(x) < 1.5 else None


BIG = np.finfo(np.float32).max

# None stands for "not specified".
EXACT = {
    "inot": lambda a: ~a,
    "inegate": lambda a: -a,
    "icbits": int.bit_count,
    "ubit_reverse": lambda a: sum((a >> n & 1) << 31 - n for n in range(32)),
    "ffb_lo": lambda a: next((n for n in range(32) if a >> n & 1), -1),
    "ffb_hi": lambda a: next((n for n in range(32) if a >> 31 - n & 1), -1),
    "ffb_shi": lambda a: next((n for n in range(32) if a >> 31 - n & 1 != a >> 31), -1),
    "iadd i64add": lambda a, b: a + b,
    "i64sub": lambda a, b: a - b,
    "i64negate": lambda a: -a,
    "icarry": lambda a, b: a + b >> 32,
    "iborrow": lambda a, b: a < b,
    "and iand": lambda a, b: a & b,
    "ior": lambda a, b: a | b,
    "ixor": lambda a, b: a ^ b,
    "ishl": lambda a, b: a << b % 32,
    "ishr": lambda a, b: s(a) >> b % 32,
    "ushr": lambda a, b: a >> b % 32,
    "i64shl": lambda a, b: a << b % 64,
    "i64shr": lambda a, b: s(a, 64) >> b % 64,
    "u64shr": lambda a, b: a >> b % 64,
    "bfm": field,
    "imul umul i64mul u64mul": lambda a, b: a * b,
    "imul_high": lambda a, b: s(a) * s(b) >> 32,
    "umul_high": lambda a, b: a * b >> 32,
    "udiv u64div": lambda a, b: a // b if b else -1,
    "umod u64mod": lambda a, b: a % b if b else a,
    "i64div": lambda a, b: toward_zero(s(a, 64), s(b, 64)) if b else None,
    "i64mod": lambda a, b: a - b * toward_zero(s(a, 64), s(b, 64)) if b else None,
    "imul24": lambda a, b: s(a, 24) * s(b, 24),
    "umul24": lambda a, b: (a % 2**24) * (b % 2**24),
    "imul24_high": lambda a, b: s(a, 24) * s(b, 24) >> 32,
    "umul24_high": lambda a, b: (a % 2**24) * (b % 2**24) >> 32,
    "imad umad": lambda a, b, c: a * b + c,
    "imad24": lambda a, b, c: s(a, 24) * s(b, 24) + c,
    "umad24": lambda a, b, c: (a % 2**24) * (b % 2**24) + c,
    "imin": lambda a, b: min(s(a), s(b)),
    "imax": lambda a, b: max(s(a), s(b)),
    "i64min": lambda a, b: min(s(a, 64), s(b, 64)),
    "i64max": lambda a, b: max(s(a, 64), s(b, 64)),
    "umin u64min": min,
    "umax u64max": max,
    "ieq i64eq eq deq": lambda a, b: -int(a == b),
    "ine i64ne ne dne": lambda a, b: -int(a != b),
    "ult u64lt lt dlt": lambda a, b: -int(a < b),
    "uge u64ge ge dge": lambda a, b: -int(a >= b),
    "ilt": lambda a, b: -(s(a) < s(b)),
    "ige": lambda a, b: -(s(a) >= s(b)),
    "i64lt": lambda a, b: -(s(a, 64) < s(b, 64)),
    "i64ge": lambda a, b: -(s(a, 64) >= s(b, 64)),
    "bitalign": lambda a, b, c: (a << 32 | b) >> c % 32,
    "bytealign": lambda a, b, c: (a << 32 | b) >> c % 4 * 8,
    "bfi": lambda a, b, c: a & b | ~a & c,
    "ubit_extract": lambda a, b, c: (c & field(a, b)) >> b % 32,
    "ibit_extract": lambda a, b, c: s(s(c) >> b % 32, a % 32) if a % 32 else 0,
    "ubit_insert": lambda a, b, c, d: c << b % 32 & field(a, b) | d & ~field(a, b),
    "mov dmov": lambda a: a,
    "abs": abs,
    "sgn": lambda a: np.sign(a) if a == a else None,
    "frc dfrac": finite(lambda a: min(a - np.floor(a), np.nextafter(type(a)(1), type(a)(0)))),
    "flr round_neginf": np.floor,
    "round_plusinf": np.ceil,
    "round_nearest": np.rint,
    "trc round_z": np.trunc,
    "rnd": lambda a: np.floor(a + np.float32(0.5)),
    "frexp_mant dfrexp_mant": finite(lambda a: np.frexp(a)[0]),
    "frexp_exp dfrexp_exp": finite(lambda a: int(np.frexp(a)[1])),
    "ldexp dldexp": lambda a, b: np.ldexp(a, s(b)),
    "add dadd": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul_ieee dmul": lambda a, b: a * b,
    "mul": legacy,
    "mad_ieee": lambda a, b, c: a * b + c,
    "mad": lambda a, b, c: legacy(a, b) + c,
    "fma dmad": fused,
    "min dmin": np.fmin,
    "max_ieee dmax": np.fmax,
    "div_zeroop(infinity)_precise ddiv": lambda a, b: a / b,
    "sqrt_vec_precise dsqrt": np.sqrt,
    "drcp_zeroop(infinity)": lambda a: 1 / a,
    "drsq_zeroop(zero)": lambda a: 1 / np.sqrt(a) if a else 0,
    "mod": lambda a, b: a - b * np.trunc(a / b) if b else a,
    "clamp": lambda a, b, c: min(max(a, b), c),
    "lrp": lambda a, b, c: legacy(a, b) + legacy(c, 1 - a),
    "set_relop(gt)": lambda a, b: float(a > b),
    "cmp_relop(le)_cmpval(0.5)": lambda a, b, c: b if a <= 0.5 else c,
    "cmov": lambda a, b: b if a != 0 else 0,
    "cmov_logical": lambda a, b, c: b if a else c,
    "dmovc": lambda a, b, c: c if a else b,
    "add_d2_sat": lambda a, b: np.fmin(np.fmax((a + b) / 2, 0), 1),
    "ftoi dtoi": saturated(-(2**31), 2**31 - 1),
    "ftou dtou": saturated(0, 2**32 - 1),
    "itof itod": s,
    "utof utod d2f f2d": lambda a: a,
    "f2f16_near": lambda a: int(np.float16(a).view(np.uint16)) if a == a else None,
    "f2f16": lambda a: half_toward_zero(a) if a == a else None,
    "f162f": lambda a: np.uint16(a & 0xFFFF).view(np.float16),
}


def byte_pairs(a, b):
    return list(zip(a.to_bytes(4, "little"), b.to_bytes(4, "little"), strict=True))


def half_toward(a, end):
    nearest = np.float16(a)
    is_short = nearest < a if end > 0 else nearest > a
    return (
        None
        if np.isnan(a)
        else int((np.nextafter(nearest, np.float16(end)) if is_short else nearest).view(np.uint16))
    )


def ranked(rank, key=lambda x: x):
    return lambda *three: None if np.isnan(three).any() else sorted(three, key=key)[rank]


EXACT |= {
    "invariant_move": lambda a: a,
    "sad": lambda a, b, c: sum(abs(x - y) for x, y in byte_pairs(a, b)) + c,
    "sadhi": lambda a, b, c: (sum(abs(x - y) for x, y in byte_pairs(a, b)) << 16) + c,
    "u4lerp": lambda a, b, c: sum(
        (x + y + (c >> 8 * n & 1)) >> 1 << 8 * n for n, (x, y) in enumerate(byte_pairs(a, b))
    ),
    **{f"unpack{n}": lambda a, n=n: a >> 8 * n & 255 for n in range(4)},
    **{f"f16{name}": on_halves(function, 1) for name, function in ON_HALVES.items()},
    **{f"f16x2{name}": on_halves(function, 2) for name, function in ON_HALVES.items()},
    "f16pack": lambda a, b: a % 65536 + b % 65536 * 65536,
    "f16low": lambda a: a % 65536,
    "f16high": lambda a: a // 65536,
    "f2f16_neg_inf": lambda a: half_toward(a, -np.inf),
    "f2f16_plus_inf": lambda a: half_toward(a, np.inf),
    **{f"{name}3 u{name}3": ranked(rank) for rank, name in enumerate(("min", "med", "max"))},
    **{f"i{name}3": ranked(rank, s) for rank, name in enumerate(("min", "med", "max"))},
}
CLOSE = {
    "atan": lambda a: None if np.isnan(a) else math.atan(a),
    "asin": lambda a: math.asin(a) if abs(a) <= 1 else None,
    "acos": lambda a: math.acos(a) if abs(a) <= 1 else None,
    "div_zeroop(infinity)": lambda a, b: a / b,
    "div": lambda a, b: a / b if b else -BIG if a < 0 else BIG,
    "rcp_vec rcp_zeroop(infinity)": lambda a: 1 / a,
    "rcp": lambda a: 1 / a if a else BIG,
    "rsq_vec rsq_zeroop(infinity)": lambda a: 1 / np.sqrt(a),
    "sqrt sqrt_vec": np.sqrt,
    "exp exp_vec": np.exp2,
    "exn": small(math.exp),
    "log_vec log_zeroop(infinity)": np.log2,
    "ln": lambda a: np.log(a) if a else -BIG,
    "pow": lambda a, b: a**b if 0.1 < a < 10 and abs(b) < 3 else None,
    "sin sin_vec": small(math.sin),
    "cos cos_vec": small(math.cos),
    "tan": small(math.tan),
    "pireduce": lambda a: math.remainder(a, math.tau) if abs(a) < 5 else None,
}
CASES = {
    name: f for table in (EXACT, CLOSE) for names, f in table.items() for name in names.split()
}


def opcode_of(mnemonic):
    return OPCODES[
        max((name for name in OPCODES if f"{mnemonic}_".startswith(f"{name}_")), key=len)
    ]


def test_every_arithmetic_opcode_has_a_case():
    wanted = {each for each in OPCODES.values() if each.form in (Form.EACH, Form.FROM_W)}
    of_pointers = {OPCODES[name] for name in ("address_high", "address_carry", "far_address")}
    assert wanted - of_pointers == set(map(opcode_of, CASES))


compiled = functools.lru_cache(maxsize=8)(kernels.il)


def run(mnemonic, columns, operands):
    """Each operand has a 16-byte element; the first row also goes in as `cb0` and as literals."""
    kinds = {operand[0] for operand in operands[: len(columns)]}
    opcode = opcode_of(mnemonic)
    rows = np.zeros((len(columns[0]), 4, 2), np.uint64)
    for position, column in enumerate(columns):
        rows[:, position, 0] = column.view(f"u{column.itemsize}")
    swizzled = [
        f"{o}.{'xy' if t.is_pair else 'x'}" for o, t in zip(operands, opcode.sources, strict=False)
    ]
    kernel = compiled(
        f"""{literals(rows.view(np.uint32)) if "l" in kinds else ""}
        dcl_cb cb0[4]
        dcl_literal l9, 2, 3, 0, 0
        ishl r1, r100.x, l9
        {mnemonic} r0.{"xy" if opcode.result.is_pair else "x"}, {", ".join(swizzled)}
        uav_raw_store_id(0) mem.xy, r1.y, r0"""
    )
    out = np.zeros(COUNT, np.uint64)
    elements = {"g": rows.view(np.uint32)} if "g[" in operands[0] else {}
    # An instruction on literals is folded, which leaves the engines nothing to differ on.
    launch = {"global_size": COUNT, "engine": "numpy" if kinds == {"l"} else "auto"}
    kernel(uav0=out.view(np.uint32), cb0=rows[0].view(np.uint32), **launch, **elements)
    dtype = np.dtype(DTYPES[opcode.result.value])
    return out.astype(f"u{dtype.itemsize}").view(dtype)


def check(mnemonic, got, columns):
    with np.errstate(all="ignore"):
        for result, row in zip(got, zip(*columns, strict=True), strict=False):
            wanted = CASES[mnemonic](*(int(x) if x.dtype.kind == "u" else x for x in row))
            if wanted is None:
                continue
            if result.dtype.kind == "u":
                assert int(result) == wanted % 2 ** (8 * result.itemsize), row
                continue
            wanted = result.dtype.type(wanted)
            if result.itemsize == 4 and abs(wanted) < np.finfo(np.float32).tiny:
                wanted *= 0
            if any(mnemonic in names.split() for names in CLOSE):
                assert result == pytest.approx(wanted, rel=2e-6, abs=2e-6, nan_ok=True), row
            else:
                assert result == wanted or (np.isnan(result) and np.isnan(wanted)), row


def literals(rows):
    return "\n".join(f"dcl_literal l{n}, {', '.join(map(str, rows[0, n]))}" for n in range(4))


# R700's dmad rounds twice, and the chips disagree on the exponent of an infinity.
@pytest.mark.parametrize(
    "mnemonic",
    [
        pytest.param(name, marks=[pytest.mark.one_chip] * name.endswith(("dmad", "frexp_exp")))
        for name in CASES
    ],
)
@pytest.mark.sampled
def test_an_instruction_means_what_the_specification_says(mnemonic):
    global RANDOM
    RANDOM = np.random.default_rng(list(mnemonic.encode()))
    kinds = [kind.value for kind in opcode_of(mnemonic).sources]
    columns = [(floats if kind in "fd" else integers)(DTYPES[kind]) for kind in kinds]
    per_lane = [f"g[r1.x+{n}]" for n in range(4)]
    check(mnemonic, run(mnemonic, columns, per_lane), columns)
    for row in (0, 1, COUNT - 1):
        one = [column[row : row + 1] for column in columns]
        for operands in ([f"cb0[{n}]" for n in range(4)], [f"l{n}" for n in range(4)]):
            check(mnemonic, run(mnemonic, one, operands), one)
        mixed = [columns[0], *(np.repeat(column, COUNT) for column in one[1:])]
        check(mnemonic, run(mnemonic, mixed, [per_lane[0], "l1", "l2", "l3"]), mixed)
