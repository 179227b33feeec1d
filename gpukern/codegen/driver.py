"""From SSA to machine code, with a second try when inlining turns out to have been a mistake."""

from __future__ import annotations

from collections.abc import Callable

from gpukern.core.binary import Binary
from gpukern.core.chips import Chip, divide_up
from gpukern.core.options import Options
from gpukern.ir.calls import Plan, plan_calls
from gpukern.ir.model import Kernel
from gpukern.ir.pipeline import Observer, optimize

_CACHE_BYTES = 32 << 10
_ENOUGH_WAVES = 4
"""With as many on a SIMD, more seldom hide more latency."""


BackEnd = Callable[[Kernel, Chip, Options, Observer], Binary]


def generate(
    kernel: Kernel, chip: Chip, options: Options, observe: Observer, back_end: BackEnd
) -> Binary:
    """A function's true size and appetite for registers show only in the finished code."""

    def attempt(plan: Plan, observe: Observer) -> Binary:
        return back_end(optimize(kernel, options, plan, observe), chip, options, observe)

    plan = plan_calls(kernel, options.calls)
    binary = attempt(plan, observe)
    objection = _objection(binary)
    other = plan_calls(kernel, options.calls, objection) if objection else plan
    if other.kept == plan.kept:
        return binary
    stages = [("start_again_with_calls", kernel)]
    second = attempt(other, lambda name, after: stages.append((name, after)))
    if _cost(second) >= _cost(binary):
        return binary
    for stage in stages:
        observe(*stage)
    return second


def _waves(binary: Binary) -> int:
    return binary.chip.waves_by_registers(binary.gprs, binary.sgprs)


def _objection(binary: Binary) -> str:
    if len(binary.code) > _CACHE_BYTES:
        return f"inlined, the kernel's {len(binary.code):,} bytes overflow the instruction cache"
    if _waves(binary) < _ENOUGH_WAVES:
        return f"inlined, the kernel takes {binary.gprs} registers, which leaves few waves"
    return ""


def _cost(binary: Binary) -> tuple[int, int, int]:
    cachefuls = divide_up(len(binary.code), _CACHE_BYTES)
    return binary.scratch_bytes, cachefuls, -min(_waves(binary), _ENOUGH_WAVES)
