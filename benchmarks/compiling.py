"""The compiler: its code for tahiti beside clang's, and how its time grows with a kernel."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Callable, Sequence
from statistics import geometric_mean
from uuid import uuid4

import gpukern
from benchmarks.clang import compile_with_clang, unrolled
from benchmarks.tables import Table
from benchmarks.workloads import Workload

CHIP = gpukern.targets["tahiti"]


def _by_clang(source: str) -> tuple[int, int, int, int] | None:
    """Instructions, VGPRs, SGPRs, and the waves that those leave room for."""
    listing = compile_with_clang(source, "amdgcn--amdhsa", CHIP, "-S", "-nogpulib")
    if listing is None:
        return None
    text = listing.decode()
    instructions = len(re.findall(r"^\t(?:[sv]|buffer|ds)_\w+", text, re.MULTILINE))
    gprs, sgprs = (max(map(int, re.findall(rf"; Num{kind}gprs: (\d+)", text))) for kind in "VS")
    return instructions, gprs, sgprs, CHIP.waves_by_registers(gprs, sgprs)


def code(workloads: Sequence[Workload]) -> None:
    columns = ("Instructions", "VGPRs", "SGPRs", "Waves")
    title = f"Code for {CHIP.name}, beside clang's"
    table = Table(title, "Kernel", *columns, *(f"clang: {each}" for each in columns))
    ratios = []
    for workload in workloads:
        stats = gpukern.compile(unrolled(workload.source), CHIP)[workload.name].stats
        waves = CHIP.waves_by_registers(stats.gprs, stats.sgprs)
        ours, theirs = (
            (stats.instructions, stats.gprs, stats.sgprs, waves),
            _by_clang(workload.source),
        )
        table.row(workload.name, *map(str, ours), *map(str, theirs or "----"))
        ratios += [stats.instructions / theirs[0]] if theirs else []
    if ratios:
        mean = geometric_mean(ratios)
        print(f"\nOur instructions over clang's, geometric mean of {len(ratios)}: {mean:.2f}")


def arithmetic(n: int) -> str:
    return f"v{n % 8} = (v{(n + 3) % 8} ^ v{n % 8} >> {n % 13 + 1}) + v{(n + 1) % 8};"


def memory(n: int) -> str:
    return f"v{n % 8} += in[i + {97 * n}]; out[i + {89 * n}] = v{n % 8} ^ v{(n + 1) % 8};"


def branches(n: int) -> str:
    return f"if (v{(n + 5) % 8} & {1 << n % 8}) {{ {arithmetic(n)} out[i + {89 * n}] = v{n % 8}; }}"


def loops(n: int) -> str:
    return f"while (v{n % 8} & {1 << n % 8}) {{ {arithmetic(n)} }}"


def generated(statement: Callable[[int], str], count: int) -> str:
    lines = ["__kernel void k(__global const uint* restrict in, __global uint* restrict out) {"]
    lines += ["uint i = get_global_id(0);", *(f"uint v{n} = in[8 * i + {n}];" for n in range(8))]
    lines += map(statement, range(count))
    return "\n".join([*lines, "out[i] = v0 ^ v1 ^ v2 ^ v3 ^ v4 ^ v5 ^ v6 ^ v7; }"])


def _timed(statement: Callable[[int], str], size: int, target: str) -> tuple[int, float]:
    """The instructions of a kernel of about that many, and the best time to compile it."""
    sample = gpukern.compile(generated(statement, 100), target)["k"].stats.instructions
    source, best = generated(statement, 100 * size // sample), math.inf
    for _ in range(3):
        started = time.process_time()
        kernel = gpukern.compile(f"{source}// {uuid4()}", target)["k"]  # No cache can answer.
        best = min(best, time.process_time() - started)
    return kernel.stats.instructions, best


def growth(workloads: Sequence[Workload]) -> None:
    columns = ("Small", "Seconds", "Large", "Seconds", "Time ratio", "n log n")
    table = Table("Compile time, by instructions", "Kernel", *columns)
    for statement in (arithmetic, memory, branches, loops):
        for target in ("cypress", "tahiti"):
            (few, short), (many, long) = (_timed(statement, n, target) for n in (1_000, 10_000))
            allowed = many * math.log(many) / (few * math.log(few))
            name = f"{statement.__name__}, {target}"
            table.row(name, few, short, many, long, long / short, allowed)
