"""The optimiser's passes, in order."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial, update_wrapper

from gpukern.core.options import Options
from gpukern.core.signature import Kind
from gpukern.ir.calls import Plan
from gpukern.ir.model import Access, Kernel, Loop, walk
from gpukern.ir.passes.batch import batch
from gpukern.ir.passes.bounds import guard_choices
from gpukern.ir.passes.carry import carry_loads
from gpukern.ir.passes.combine import combine
from gpukern.ir.passes.forward import forward_loads
from gpukern.ir.passes.hoist import hoist, hoist_more
from gpukern.ir.passes.inline import inline
from gpukern.ir.passes.promote import promote
from gpukern.ir.passes.provenance import find_targets
from gpukern.ir.passes.prune import prune
from gpukern.ir.passes.regroup import regroup
from gpukern.ir.passes.simplify import simplify
from gpukern.ir.passes.strength import reduce_strength
from gpukern.ir.passes.unroll import unroll
from gpukern.ir.patterns import RuleSet
from gpukern.ir.rules import algebra

Pass = Callable[[Kernel, RuleSet], Kernel]
Observer = Callable[[str, Kernel], None]
"""Is shown the kernel after each pass, with the pass's name."""

_MAX_ROUNDS = 8

# Each feeds the next: constants fix a loop's length, unrolling fixes an array's indices, and an
# array in registers brings more constants. So they go round until nothing changes.
_ROUND: tuple[Pass, ...] = (promote, simplify, unroll)

# Addresses are now as plain as they will get, so this is the time to ask what they point to.
# Forwarding needs the answer, and makes more values invariant.
_FINISH: tuple[Pass, ...] = (find_targets, guard_choices, forward_loads, combine, hoist, regroup)

_WRITABLE = (Kind.GLOBAL, Kind.UAV, Kind.GLOBAL_BUFFER)


def configured(step: Callable[..., Kernel], **settings: object) -> Pass:
    return update_wrapper(partial(step, **settings), step)


def run_pass(step: Pass, kernel: Kernel, rules: RuleSet, observe: Observer) -> Kernel:
    """Every pass may leave dead code, so it is removed after each."""
    result = step(kernel, rules)
    if result is not kernel:
        result = prune(result)
        observe(step.__name__, result)
    return result


def optimize(kernel: Kernel, options: Options, plan: Plan, observe: Observer) -> Kernel:
    rules = algebra(options)
    kernel = replace(_with_promises(kernel, options), remarks=tuple(plan.remarks))
    kernel = run_pass(configured(inline, kept=plan.kept), kernel, rules, observe)
    if not options.optimize:
        kernel = run_pass(find_targets, kernel, rules, observe)
        return run_pass(guard_choices, kernel, rules, observe)
    for _ in range(_MAX_ROUNDS):
        before = _shape(kernel)
        for step in _ROUND:
            kernel = run_pass(step, kernel, rules, observe)
        if _shape(kernel) == before:
            break
    for step in _FINISH:
        kernel = run_pass(step, kernel, rules, observe)
    if options.schedule != "registers":
        kernel = _run_passes(carry_loads, (forward_loads, hoist_more), kernel, rules, observe)
        kernel = run_pass(reduce_strength, kernel, rules, observe)
    elif not options.unroll:
        return kernel
    step = configured(batch, requested=options.unroll)
    return _run_passes(step, (forward_loads, combine, hoist_more), kernel, rules, observe)


def _run_passes(
    first: Pass, after: tuple[Pass, ...], kernel: Kernel, rules: RuleSet, observe: Observer
) -> Kernel:
    """The passes `after` have work only if the first has changed something."""
    result = run_pass(first, kernel, rules, observe)
    for step in () if result is kernel else after:
        result = run_pass(step, result, rules, observe)
    return result


def _shape(kernel: Kernel) -> tuple[int, int, int]:
    statements = list(walk(kernel.body))
    loops = [each for each in statements if isinstance(each, Loop)]
    carried = sum(len(loop.params) + 1 for loop in loops)
    return len(statements), carried, sum(isinstance(each, Access) for each in statements)


def _with_promises(kernel: Kernel, options: Options) -> Kernel:
    """`-fno-alias` makes a promise for every pointer, and `--single-uav` forgets them all."""
    if not (options.no_alias or options.single_uav):
        return kernel
    restrict = not options.single_uav
    parameters = tuple(
        replace(each, restrict=restrict) if each.kind in _WRITABLE else each
        for each in kernel.signature.parameters
    )
    return replace(kernel, signature=replace(kernel.signature, parameters=parameters))
