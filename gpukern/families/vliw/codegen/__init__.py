"""The VLIW back end: lower, select, pack and allocate, finish."""

from __future__ import annotations

from functools import cache

from gpukern.codegen import collectives, lowering
from gpukern.codegen.allocation import CHANNELS
from gpukern.codegen.fallbacks import FALLBACKS
from gpukern.codegen.guards import detach_guards
from gpukern.codegen.halves import lower_halves
from gpukern.codegen.packaging import Placed, live_in_listing, package, register_limit
from gpukern.core.binary import Binary
from gpukern.core.chips import Chip
from gpukern.core.options import Options
from gpukern.families.vliw import isa
from gpukern.families.vliw.codegen import preparing
from gpukern.families.vliw.codegen.bindings import RATS, Bindings
from gpukern.families.vliw.codegen.finishing import finish
from gpukern.families.vliw.codegen.opcodes import is_native
from gpukern.families.vliw.codegen.registers import allocate
from gpukern.families.vliw.codegen.selection import select
from gpukern.families.vliw.codegen.waits import Waits
from gpukern.ir.model import Kernel
from gpukern.ir.ops import OPS
from gpukern.ir.passes.arrays import Room
from gpukern.ir.patterns import RuleSet
from gpukern.ir.pipeline import Observer, run_pass
from gpukern.ir.rules import HELPERS, PLUMBING, algebra

_EXPANSIONS = lowering.EXPANSIONS + RuleSet(
    """
    shl64(x, n)     -> shift_left(x, n)
    ushr64(x, n)    -> shift_right(x, n)
    ishr64(x, n)    -> shift_right_signed(x, n)
    """,
    HELPERS,
)
# With no scalar unit, it makes no difference whether a value varies.
_BIT_TRICKS = lowering.BIT_TRICKS.with_helpers(varies=lambda facts, *values: True)
_ALL_FUSIONS = lowering.MULTIPLY_ADDS + _BIT_TRICKS


def generate(kernel: Kernel, chip: Chip, options: Options, observe: Observer) -> Binary:
    max_gprs = register_limit(kernel, chip, options)
    room = Room(CHANNELS, comfortable=min(32, max_gprs // 2), most=max_gprs - 5)
    abilities = collectives.Abilities(chip.default_wave_size)
    kernel = collectives.expand_if_needed(kernel, chip, abilities, options, observe)
    kernel = lowering.prepare(kernel, options, room, CHANNELS, observe)
    kernel = lower_halves(kernel, False, options, observe)
    lowered = _lower(kernel, chip, options, observe)
    bindings = Bindings(kernel.signature)
    selected = detach_guards(lowered, observe)
    code = select(selected, chip, bindings)
    allocation = allocate(code.blocks, lowered, chip, max_gprs, options)
    waits = Waits(selected)
    program = finish(code, waits.insert(allocation.clauses), chip, waits)
    encoded = isa.encode(program, chip.generation)
    tagged = [each for each in isa.instructions(program) if each.tag]
    placed = [Placed(each.address, each.tag) for each in tagged]
    stalls = [each.address for each in tagged if each.opcode.routine == "wait"]
    return package(
        kernel,
        lowered,
        chip,
        encoded,
        placed,
        [*allocation.remarks, *waits.remarks(placed, stalls, options)],
        live_ranges=live_in_listing(allocation.ranges, placed, CHANNELS),
        counts=isa.counts(program),
        gprs=allocation.gprs,
        scratch_bytes=allocation.scratch_bytes,
        bindings=bindings.all,
        stack_entries=isa.stack_entries(program, chip.generation),
    )


def _lower(kernel: Kernel, chip: Chip, options: Options, observe: Observer) -> Kernel:
    rules = algebra(options)
    kernel = run_pass(preparing.guard_alignment, kernel, rules, observe)
    if len(preparing.written_resources(kernel)) > (RATS if isa.CF["MEM_RAT"].runs_on(chip) else 1):
        kernel = run_pass(preparing.use_pointers, kernel, rules, observe)
    if preparing.has_narrow_scratch(kernel):
        kernel = run_pass(preparing.widen_scratch, kernel, rules, observe)
    if kernel.signature.plain and not is_native(OPS["dfma"], chip):
        kernel = run_pass(preparing.unfuse, kernel, rules, observe)
    fusions = _ALL_FUSIONS if is_native(OPS["bfi"], chip) else lowering.MULTIPLY_ADDS
    kernel = lowering.lower(kernel, options, _EXPANSIONS, fusions, observe)
    # Last, and without the algebra, which would put these together again.
    return lowering.expand_if_needed(kernel, PLUMBING, _fallbacks(chip), observe)


@cache
def _fallbacks(chip: Chip) -> RuleSet:
    return FALLBACKS.only(lambda op: not is_native(op, chip))
