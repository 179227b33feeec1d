"""The last passes on SSA, which bring it down to what a generation's selection takes."""

from __future__ import annotations

from functools import cache

from gpukern.codegen import lowering
from gpukern.codegen.denormals import keep_denormals
from gpukern.codegen.far_addresses import widen_pointers
from gpukern.codegen.guards import detach_guards
from gpukern.core.options import Options
from gpukern.families.gcn.codegen.rocm_inputs import read_hidden_arguments
from gpukern.families.gcn.isa import GCN1, InstructionSet, is_inline
from gpukern.ir import division, ops
from gpukern.ir.model import Const, Kernel, Value
from gpukern.ir.numbers import SIGN
from gpukern.ir.patterns import Helpers, RuleSet
from gpukern.ir.pipeline import Observer, run_pass
from gpukern.ir.rules import PLUMBING, algebra

# Adding the wave-wide terms first gives that addition to the scalar unit.
_SCALAR_FIRST = RuleSet(
    "iadd((s := iadd(x, y)), z) -> iadd(x, iadd(y, z)) if once(s) and varies(x) and uniform(y, z)",
    lowering.FUSION_HELPERS,
)
# The scalar unit compares long numbers by subtracting them, which tells only the unsigned order.
_LONG_COMPARISONS = RuleSet(
    """
    bor(ult(b, d), band(ieq(b, d), ult(a, c))) -> ult64(a, b, c, d)
    bor(ilt(b, d), band(ieq(b, d), ult(a, c))) -> ilt64(a, b, c, d) if varies(a, b, c, d)
    bor(ilt(b, d), band(ieq(b, d), ult(a, c))) -> ult64(a, biased(b), c, biased(d))
    """,
    {**lowering.FUSION_HELPERS, "biased": lambda b, word: b.ixor(word, SIGN)},
)
_FUSIONS = lowering.BIT_TRICKS + _SCALAR_FIRST + _LONG_COMPARISONS
_GCN1_FUSIONS = lowering.MULTIPLY_ADDS + _FUSIONS

_FUSED_MULTIPLY_ADDS = """
    fadd((m := fmul(x, y)), z)                  -> ffma(x, y, z)        if once(m)
    fadd((n := fneg((m := fmul(x, y)))), z)     -> ffma(fneg(x), y, z)  if once(m) and once(n)
"""
_THREE_OPERANDS = """
    ior(shl(iand(x, 0xffff), 16), iand(y, 0xffff)) -> pick_halves(x, y, 0x05040100) if varies(x)
    ior(iand(x, 0xffff0000), ushr(y, 16))          -> pick_halves(x, y, 0x07060302) if varies(x)
    iadd((m := shl(x, n)), z)       -> shl_add(x, n, z)     if joins(m, x, n, z)
    ior((m := shl(x, n)), z)        -> shl_or(x, n, z)      if joins(m, x, n, z)
    shl((m := iadd(x, y)), n)       -> add_shl(x, y, n)     if joins(m, x, y, n)
    iadd((m := iadd(x, y)), z)      -> add3(x, y, z)        if joins(m, x, y, z)
    ior((m := iand(x, y)), z)       -> and_or(x, y, z)      if joins(m, x, y, z)
    ior((m := ior(x, y)), z)        -> or3(x, y, z)         if joins(m, x, y, z)
"""
_XOR3 = "ixor((m := ixor(x, y)), z) -> xor3(x, y, z) if joins(m, x, y, z)"


def lowered(
    kernel: Kernel, options: Options, chip_set: InstructionSet, observe: Observer
) -> Kernel:
    if chip_set is GCN1:
        kernel = lowering.lower(kernel, options, lowering.EXPANSIONS, _GCN1_FUSIONS, observe)
        return detach_guards(kernel, observe)
    kernel = run_pass(widen_pointers, kernel, algebra(options), observe)
    is_careful = options.keeps_denormals and not options.fast_relaxed_math
    if is_careful:
        kernel = run_pass(keep_denormals, kernel, algebra(options), observe)
    fusions = _later_fusions(chip_set, options.fuses and not options.fuses_as_written)
    kernel = lowering.lower(kernel, options, _later_expansions(is_careful), fusions, observe)
    return run_pass(read_hidden_arguments, detach_guards(kernel, observe), PLUMBING, observe)


@cache
def _later_expansions(has_denormals: bool) -> RuleSet:
    """The chips' own steps for a precise quotient need denormals."""
    kept = (ops.FAR, ops.OPS["fdiv_precise"], ops.OPS["ddiv"]) if has_denormals else (ops.FAR,)
    return lowering.EXPANSIONS.only(lambda op: op not in kept).with_helpers(
        quotient64=division.branching_quotient64, remainder64=division.branching_remainder64
    )


@cache
def _later_fusions(chip_set: InstructionSet, fuses_any_sum: bool) -> RuleSet:
    helpers: Helpers = lowering.FUSION_HELPERS

    def joins(facts: object, inner: Value, *operands: Value) -> bool:
        """Whether one vector instruction does for two, with no move of a scalar operand."""
        scalars = {each for each in operands if helpers["uniform"](facts, each)}
        on_bus = sum(not (isinstance(each, Const) and is_inline(each.bits)) for each in scalars)
        is_vector = helpers["once"](facts, inner) and helpers["varies"](facts, inner)
        return is_vector and on_bus <= chip_set.traits.constant_bus

    text = _FUSED_MULTIPLY_ADDS * fuses_any_sum + _THREE_OPERANDS
    text += _XOR3 * ("v_xor3_b32" in chip_set.rows)
    return _FUSIONS + RuleSet(text, {**helpers, "joins": joins})
