"""Cases in which Numba's CUDA target differs from Python, or is easy to get wrong.

`subtle.txt` has what an H200 gave with numba-cuda 0.30.4. On an NVIDIA GPU,
`python tests/cuda/subtle.py` prints it anew.
"""

import linecache
import math

import numpy as np

INPUTS = {
    "b": np.array([True, False, True, False]),
    "i8": np.int8([100, -128, 7, -3]),
    "u8": np.uint8([200, 3, 255, 17]),
    "u16": np.uint16([60001, 3, 7, 17]),
    "i32": np.int32([2**31 - 1, -(2**31), 16777217, -7]),
    "u32": np.uint32([2**32 - 1, 0, 2**31, 5]),
    "i64": np.int64([2**63 - 1, -5, 3, 2**40 + 1]),
    "u64": np.uint64([2**64 - 1, 1, 2**63, 9]),
    "f32": np.float32([0.1, -2.5, 1e10, 3.7]),
    "f64": np.float64([0.1, -2.5, np.nan, 3.5]),
}
# Each case ends with an expression. `t` is the thread, and `a` has the numbers from 0 to 63.
GROUPS = {
    "integers": """
        i8 + i8 ¦ u8 + u8 ¦ u8 - u16 ¦ u8 - i8 ¦ u8 * 2 ¦ u32 - 1 ¦ u32 + u32 ¦ i32 * i32 ¦ i64 + 1
        u64 + 1 ¦ u64 + u8 ¦ u64 * i8 ¦ b + b ¦ b - True ¦ -u8 ¦ -i8 ¦ -b ¦ ~u8 ¦ ~b ¦ ~i32 ¦ +u8
        u32 << 4 ¦ i32 << 33 ¦ u64 >> 1 ¦ i32 >> u8 % 9 ¦ u8 >> 1 ¦ u64 & -2 ¦ u32 ^ i8 ¦ b & b
        abs(i8) ¦ abs(i32) ¦ int(u8) - int(u16) ¦ int(b) - 2 ¦ t * 2**31 ¦ u64 > 2**63 - 1
    """,
    "division": """
        i32 // 3 ¦ i32 % -3 ¦ i64 // i8 ¦ u64 // u8 ¦ u64 // 2 ¦ u64 % 10 ¦ u8 // u32 ¦ i8 % u32
        i32 / 3 ¦ u8 / u8 ¦ i8 / u32 ¦ f32 / 0 ¦ f32 // 2 ¦ f32 % 2 ¦ i8 ** 2 ¦ u8 ** t ¦ 2 ** t
    """,
    "floats": """
        f32 * 3 ¦ f32 * 0.1 ¦ f32 * i8 ¦ f32 * u16 ¦ f32 * i32 ¦ f32 * t ¦ f32 * b ¦ f32 ** 2
        f32 * np.float32(0.1) ¦ np.float32(0.1) * 3 ¦ f32 == 0.1 ¦ np.float32(0.1) == 0.1
        float(f32) * f32 ¦ float(i32) ¦ int(f32) ¦ round(f32) ¦ round(f32, 1) ¦ np.float32(i32)
        math.floor(f32) / np.float32(3) ¦ math.ceil(i32 / 2) ¦ math.sqrt(f32) ¦ math.sqrt(u8)
        math.log(u32) ¦ math.exp(f32) ¦ math.pow(f32, 2) ¦ math.pow(f32, np.int32(2))
        min(f64, 1) ¦ max(1, f64) ¦ max(f32, 0) * f32 ¦ max(u8, i8) ¦ min(u64, 5) ¦ max(u64, i8)
        math.copysign(f32, -1) * f32 ¦ math.fmod(f32, 2) ¦ cuda.fma(f32, f32, f32)
        cuda.cbrt(u8 * 1.0)
    """,
    "variables": """
        x = f32 if b else 0; x * f32 ¦ x = u64 if b else -1; x ¦ x = u8 if b else i8; x
        x = 0; for k in range(t): x += f32;; x ¦ x = f32; for k in range(t): x *= f32;; x
        if b: x = f32;; x if b else 9 ¦ for k in range(t + 1): x = k * 2;; x + k
        x: int = f32; x ¦ np.uint8(i32) ¦ np.int8(u8) ¦ np.uint32(-1) ¦ np.int32(u64)
        x = cuda.local.array(2, np.uint8); x[0] = i32; x[1] = 300; x[0] + x[1]
        a[t - 2] ¦ a[i8 % 5 - 64] ¦ x = (f32, f32 * f32); x[t % 2]
    """,
    "bits": """
        cuda.popc(i8) ¦ cuda.popc(i32) ¦ cuda.popc(-1) ¦ cuda.clz(u8) ¦ cuda.clz(u32) ¦ cuda.clz(t)
        cuda.clz(i64) ¦ cuda.ffs(u32) ¦ cuda.ffs(u64) ¦ cuda.brev(u32) ¦ cuda.brev(u64)
        cuda.selp(b, i32, np.int32(2))
    """,
    "warps": """
        cuda.laneid ¦ cuda.warpsize ¦ cuda.lanemask_lt() ¦ cuda.shfl_sync(ALL, t * 1.5, 37)
        cuda.shfl_up_sync(ALL, t, 3) ¦ cuda.shfl_down_sync(ALL, t << 33, 5)
        cuda.shfl_xor_sync(ALL, t, 9)
        cuda.shfl_down_sync(ALL, t, 33) ¦ cuda.ballot_sync(ALL, t % 3 == 1)
        cuda.any_sync(ALL, t == 40)
        cuda.all_sync(ALL, t != 40) ¦ cuda.eq_sync(ALL, t > 40) ¦ cuda.match_any_sync(ALL, t % 3)
        cuda.match_all_sync(ALL, t // 40)[0] ¦ cuda.match_all_sync(ALL, t // 40 * 0.5)[1]
        cuda.ballot_sync(0xFF00, t % 2 == 0) if 8 <= t % 32 < 16 else 0
        cuda.activemask() if t % 5 else 0
        cuda.syncthreads_count(t % 3) ¦ cuda.syncthreads_and(t) ¦ cuda.syncthreads_or(t)
    """,
}


def cases(group):
    return [each.strip() for line in GROUPS[group].strip().splitlines() for each in line.split("¦")]


def _function(number, case):
    """`;` ends a line, and `;;` a block."""
    *lines, result = [each.strip() for each in case.replace(";;", ";").split(";")]
    body = "".join(f"    {line}\n" for line in lines)
    head = f"@cuda.jit(device=True)\ndef case{number}(t, a, {', '.join(INPUTS)}):\n"
    return f"{head}{body}    return {result}\n"


def results(cuda, texts, threads, **settings):
    """A row for each case, with a column for each thread."""
    elements = ", ".join(f"{name}[t % 4]" for name in INPUTS)
    text = "".join(_function(*each) for each in enumerate(texts))
    text += f"def kernel(out, a, {', '.join(INPUTS)}):\n    t = cuda.threadIdx.x\n"
    text += "".join(f"    out[{n}, t] = case{n}(t, a, {elements})\n" for n in range(len(texts)))
    path, names = f"<cases {hash(text)}>", {"cuda": cuda, "np": np, "math": math, "ALL": 2**32 - 1}
    linecache.cache[path] = (len(text), None, text.splitlines(keepends=True), path)
    exec(compile(text, path, "exec"), names)
    out = np.zeros((len(texts), threads))
    cuda.jit(names["kernel"], **settings)[1, threads](out, np.arange(64), *INPUTS.values())
    return out


def threads_of(group):
    return 64 if group == "warps" else 4


if __name__ == "__main__":
    from numba import cuda

    for group in GROUPS:
        for case in cases(group):
            (row,) = results(cuda, [case], threads_of(group))
            print(case, "→", *(f"{value:.17g}" for value in row))
