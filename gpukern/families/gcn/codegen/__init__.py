"""The GCN back end: lower, select, schedule, allocate, finish."""

from __future__ import annotations

from collections.abc import Iterator

from gpukern.codegen import collectives, lowering
from gpukern.codegen.guards import raise_guards
from gpukern.codegen.halves import lower_halves
from gpukern.codegen.machine import RegisterFile
from gpukern.codegen.packaging import Placed, Tag, live_in_listing, package, register_limit
from gpukern.codegen.remarks import on_wait
from gpukern.codegen.scheduling import schedule
from gpukern.core.abi import Binding, Preload, Table
from gpukern.core.binary import FLOAT_DENORMAL_BITS, Binary, Remark, Stall
from gpukern.core.chips import Chip
from gpukern.core.options import Options
from gpukern.core.signature import Kind, Signature
from gpukern.families.gcn import isa
from gpukern.families.gcn.codegen import lanes, preparation
from gpukern.families.gcn.codegen.code import SGPRS, VGPRS
from gpukern.families.gcn.codegen.finishing import finish
from gpukern.families.gcn.codegen.registers import allocate
from gpukern.families.gcn.codegen.rocm_inputs import hidden_arguments, id_dimensions
from gpukern.families.gcn.codegen.selection import select
from gpukern.families.gcn.isa import Program
from gpukern.families.gcn.isa.counts import ack_waits, counts
from gpukern.families.gcn.isa.operands import VGPR_COUNT
from gpukern.ir.model import Kernel
from gpukern.ir.passes.arrays import Room
from gpukern.ir.pipeline import Observer

_SCALAR_BUDGET = 46
"""With VCC, the most that leaves room for all ten waves of GCN 1.0."""
_LATER_SCALAR_BUDGET = 90
_IEEE_MODE = 1 << 9
"""In it `v_min_f32` gives a NaN for a signalling one, where the older chips give a number."""
_SPARE_REGISTERS = 4
_FEWEST_WAVES = 2


def _room_for_arrays(max_gprs: int) -> Room:
    """An instruction on doubles takes eight registers, and spilling them takes more."""
    return Room(cells_per_register=1, comfortable=min(64, max_gprs // 2), most=max_gprs - 12)


def generate(kernel: Kernel, chip: Chip, options: Options, observe: Observer) -> Binary:
    wave_size = options.wave_size(chip)
    instruction_set = isa.instruction_set(chip.generation, wave_size)
    is_gcn1, files = instruction_set is isa.GCN1, chip.as_seen_by(wave_size, False)
    max_gprs = min(VGPR_COUNT, register_limit(kernel, files, options, wave_size))

    def budgets(peak: int, is_in_loop: bool) -> dict[RegisterFile, int]:
        waves = max(1, files.waves_by_registers(peak))
        if is_in_loop:  # There, loads in flight hide as much latency as the waves that they cost.
            waves = min(waves, max(_FEWEST_WAVES, waves * 2 // 3))
        worthwhile = files.gprs_for_waves(waves)
        room = {"registers": 0, "auto": worthwhile, "instructions": max_gprs}[options.schedule]
        scalars = _SCALAR_BUDGET if is_gcn1 else _LATER_SCALAR_BUDGET
        return {VGPRS: min(max_gprs, room) - 2, SGPRS: scalars}

    abilities = lanes.abilities(instruction_set)
    kernel = collectives.expand_if_needed(kernel, chip, abilities, options, observe)
    kernel = lowering.prepare(kernel, options, _room_for_arrays(max_gprs), 1, observe)
    kernel = lower_halves(kernel, not is_gcn1, options, observe)
    lowered = preparation.lowered(kernel, options, instruction_set, observe)
    blocks, inputs = select(lowered, instruction_set, options.optimize)
    if options.optimize:
        schedule(blocks, kernel.signature, VGPRS, budgets)
    for block in blocks:
        block.ops = raise_guards(block.ops)
    spare = _SPARE_REGISTERS if options.optimize and options.schedule != "registers" else 0
    allocation = allocate(blocks, inputs, files, max_gprs, lowered.scratch_bytes, spare)
    program = finish(blocks, options.optimize)
    places = zip(program.addresses, program.instructions, strict=False)
    placed = [Placed(address, each.tag) for address, each in places]
    outputs = tuple(
        Binding(Table.OUTPUT, parameter.resource, Preload.RESOURCE, number)
        for number, parameter in enumerate(kernel.signature.parameters)
        if parameter.kind is Kind.OUTPUT
    )
    waits = list(_on_waits(kernel.signature, options, program, dict(placed)))
    return package(
        kernel,
        lowered,
        chip,
        program.encode(),
        placed,
        [*allocation.remarks, *waits],
        counts=counts(program, waits),
        bindings=outputs,
        wave_size=wave_size,
        gprs=allocation.gprs,
        sgprs=allocation.sgprs,
        scratch_bytes=allocation.scratch_bytes,
        preloads=allocation.preloads,
        live_ranges=live_in_listing(allocation.vector_ranges, placed, channels=1),
        **({} if is_gcn1 else _rocm_state(lowered, chip, options)),
    )


def _rocm_state(kernel: Kernel, chip: Chip, options: Options) -> dict[str, object]:
    flushed = 0 if options.keeps_denormals else FLOAT_DENORMAL_BITS
    return {
        "float_mode": chip.float_mode & ~(_IEEE_MODE | flushed),
        "hidden": hidden_arguments(kernel.signature),
        "id_dimensions": id_dimensions(kernel),
    }


def _on_waits(
    signature: Signature, options: Options, program: Program, tags: dict[int, Tag]
) -> Iterator[Remark]:
    addresses = program.addresses
    for wait, (store, load) in sorted(ack_waits(program).items()):
        stall = Stall(addresses[wait], addresses[store], None if load is None else addresses[load])
        yield on_wait(signature, options, stall, tags, "an s_waitcnt")
