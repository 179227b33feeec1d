"""Brings SSA down to the operations that a chip has. It is still SSA, and still interpretable."""

from __future__ import annotations

from collections import Counter
from functools import cache, cached_property

from gpukern.core.abi import Geometry
from gpukern.core.options import Options
from gpukern.ir import division
from gpukern.ir.builder import Builder
from gpukern.ir.model import Kernel, Operation, Value, uses, walk
from gpukern.ir.passes.arrays import Room, place_arrays
from gpukern.ir.passes.hoist import hoist_more
from gpukern.ir.passes.layout import lay_out
from gpukern.ir.passes.relax import distribute, reassociate
from gpukern.ir.passes.sink import sink
from gpukern.ir.patterns import RuleSet, named
from gpukern.ir.pipeline import Observer, Pass, configured, run_pass
from gpukern.ir.rewriter import Rewriter
from gpukern.ir.rules import HELPERS, PLUMBING, algebra
from gpukern.ir.uniformity import divergent_values

_MAX_LOCAL_ID = 1023


def first_plus_local_id(b: Builder, dimension: Value) -> Value:
    size = b.geometry(Geometry.LOCAL_SIZE + 4 * dimension.bits)
    return b.iadd(b.imul(b.group_id(dimension), size), b.local_id(dimension, _MAX_LOCAL_ID))


EXPANSIONS = RuleSet(
    """
    global_id(d)        -> first_plus_local_id(d)
    udiv(x, y)          -> quotient(x, y)
    umod(x, y)          -> remainder(x, y)
    udiv64(x, y)        -> quotient64(x, y)
    umod64(x, y)        -> remainder64(x, y)
    fdiv(x, y)          -> float_quotient(x, y)
    fdiv_precise(x, y)  -> precise_quotient(x, y)
    sqrt_precise(x)     -> precise_root(x)
    ddiv(x, y)          -> double_quotient(x, y)
    dsqrt(x)            -> double_root(x)
    high_word(x)        -> 0
    far(x, high)        -> x
    """,
    named(
        first_plus_local_id,
        division.quotient,
        division.remainder,
        division.quotient64,
        division.remainder64,
        division.float_quotient,
        division.precise_quotient,
        division.precise_root,
        division.double_quotient,
        division.double_root,
    ),
)
"""What no chip has an instruction for."""


class _Facts:
    """What the guards of fusions ask about."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.uses = Counter(uses(kernel.body))

    @cached_property
    def divergent(self) -> set[Value]:
        return divergent_values(self.kernel.body)


FUSION_HELPERS = {
    **HELPERS,
    "once": lambda facts, x: facts.uses[x] == 1,
    "varies": lambda facts, *values: not facts.divergent.isdisjoint(values),
    "uniform": lambda facts, *values: facts.divergent.isdisjoint(values),
    "low_mask": lambda facts, mask: (mask.bits + 1).bit_count() == 1 and mask.bits < 1 << 31,
    "short": lambda facts, *values: all(each.bits < 1 << 24 for each in values),
}

MULTIPLY_ADDS = RuleSet(
    """
    fadd((m := fmul(x, y)), z)                  -> fmad(x, y, z)                if once(m)
    fadd((n := fneg((m := fmul(x, y)))), z)     -> fmad(fneg(x), y, z)  if once(m) and once(n)
    fadd((m := fmul_legacy(x, y)), z)           -> fmad_legacy(x, y, z)         if once(m)
    """,
    FUSION_HELPERS,
)
"""The chips' multiply-add rounds the product, so these change no result."""

# Where there is a scalar unit, it has none of these, and uniform values are better left to it.
BIT_TRICKS = RuleSet(
    """
    ixor(ixor(iand(x, y), iand(x, z)), iand(y, z))  -> bfi(ixor(x, y), z, y)    if varies(x, y, z)
    ior(ior(iand(x, y), iand(x, z)), iand(y, z))    -> bfi(ixor(x, y), z, y)    if varies(x, y, z)
    ior(iand(x, y), iand(z, ior(x, y)))             -> bfi(ixor(x, y), z, y)    if varies(x, y, z)
    ixor(iand(x, y), iand(z, (m := ixor(x, y))))    -> bfi(m, z, y)             if varies(x, y, z)
    ior(iand(m, x), iand(inot(m), y))               -> bfi(m, x, y)             if varies(m, x, y)
    ixor(iand(m, x), iand(inot(m), y))              -> bfi(m, x, y)             if varies(m, x, y)
    ixor(iand(m, ixor(x, y)), y)                    -> bfi(m, x, y)             if varies(m, x, y)
    iand((n := inot(m)), y)                         -> bfi(m, 0, y)     if varies(m) and once(n)
    iand(ushr(x, O), M)                 -> ubfe(x, O, popcount(M))      if low_mask(M)
    ishr(shl(x, A), B)                  -> ibfe(x, isub(B, A), isub(32, B))     if below(A, B)
    iadd((m := imul(x, y)), z)          -> umad24(x, y, z)  if once(m) and varies(m) and short(x, y)
    iadd((m := umul24(x, y)), z)        -> umad24(x, y, z)              if once(m)
    iadd((m := imul24(x, y)), z)        -> imad24(x, y, z)              if once(m)
    imul(x, y)                          -> umul24(x, y)         if varies(x, y) and short(x, y)
    imul(x, y)                          -> iand(isub(0, x), y)  if varies(x, y) and below(x, 2)
    """,
    FUSION_HELPERS,
)


def prepare(kernel: Kernel, options: Options, room: Room, chains: int, observe: Observer) -> Kernel:
    """The passes that depend on how many registers and slots the chip has."""
    steps: list[Pass] = []
    if options.optimize and options.distribute:
        steps.append(distribute)
    if options.optimize and options.reassociate:
        steps += (configured(reassociate, chains=chains), hoist_more)
    steps += [sink] * options.optimize
    mode = "scratch" if options.arrays == "auto" and not options.optimize else options.arrays
    for step in (*steps, configured(place_arrays, mode=mode, room=room)):
        kernel = run_pass(step, kernel, algebra(options), observe)
    return kernel


def lower(
    kernel: Kernel, options: Options, expansions: RuleSet, fusions: RuleSet, observe: Observer
) -> Kernel:
    rules = algebra(options)
    kernel = run_pass(lay_out, kernel, rules, observe)
    kernel = expand_if_needed(kernel, rules, expansions, observe)
    return run_pass(fuse, kernel, fusions, observe) if options.optimize else kernel


def expand_if_needed(
    kernel: Kernel, rules: RuleSet, expansions: RuleSet, observe: Observer
) -> Kernel:
    if expansions.concerns({each.op for each in walk(kernel.body) if isinstance(each, Operation)}):
        return run_pass(expand, kernel, _joined(rules, expansions), observe)
    return kernel


@cache
def _joined(first: RuleSet, second: RuleSet) -> RuleSet:
    return first + second


def expand(kernel: Kernel, rules: RuleSet) -> Kernel:
    return Rewriter(rules).kernel(kernel)


def fuse(kernel: Kernel, fusions: RuleSet) -> Kernel:
    return _Fuser(kernel, fusions).kernel(kernel)


class _Fuser(Rewriter):
    """Matches on the old code, where uses can be counted, and builds with no algebra to undo it."""

    def __init__(self, kernel: Kernel, fusions: RuleSet) -> None:
        super().__init__(PLUMBING)
        self.fusions, self.facts = fusions, _Facts(kernel)

    def operation(self, operation: Operation) -> None:
        found = self.fusions.match(self.facts, operation.op, operation.args)
        if found is None:
            super().operation(operation)
        else:
            self.apply(operation, *found)
