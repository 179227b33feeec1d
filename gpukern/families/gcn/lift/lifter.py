"""Lifts GCN machine code to the lane IR, block by block."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import nullcontext

from gpukern.core.binary import FLOAT_DENORMAL_BITS, Binary
from gpukern.emulator.guards import Guards
from gpukern.emulator.images import Setup
from gpukern.emulator.lanes import ir
from gpukern.emulator.lanes.ir import Exit, Type
from gpukern.emulator.lifting import Lifted
from gpukern.families.gcn.chips import GcnGeneration
from gpukern.families.gcn.isa import (
    Encoding,
    Instruction,
    Register,
    awaited_counts,
    instruction_set_of,
)
from gpukern.families.gcn.isa.program import Block, Program
from gpukern.families.gcn.lift import (
    accesses,
    alu,
    cross_lane,
    images,
    indexing,
    matrix,
    modes,
    scalar_reads,
    startup,
    state,
    typed,
)
from gpukern.families.gcn.lift.checks import checked_program
from gpukern.families.gcn.lift.context import Context
from gpukern.families.gcn.lift.registers import RegisterSet
from gpukern.families.gcn.lift.visibility import off_lanes_rest, writes_to_blend

_FENCES = ("buffer_inv", "buffer_wbl2", "buffer_gl1_inv")
"""What LLVM makes of a fence for the whole device (AMDGPUUsage, "Memory Model")."""


def lift(binary: Binary, setup: Setup, stepwise: bool = False) -> Lifted:
    """`stepwise` gives each instruction a block, after which every register is as on the chip."""
    program = checked_program(binary)
    images.widen_addresses(binary, program)
    registers = RegisterSet(program, instruction_set_of(binary))
    routines = {each.opcode.routine for each in program.instructions}
    if any(map(state.reads_clock, program.instructions)):
        routines.add("clock")
    indexed = indexing.indexed_operands(program)
    blends_all = stepwise or "skip" in routines
    guards = Guards(binary.guards, keeps_denormals=bool(binary.float_mode & FLOAT_DENORMAL_BITS))
    blends = (
        range(len(program.instructions))
        if blends_all
        else writes_to_blend(program, guards, indexed)
    )
    known_modes = modes.known_modes(program, binary)
    needed = scalar_reads.needed_words(program, guards) if binary.chip.pointer_bits == 64 else {}
    labels = {label: program.addresses[index] for label, index in program.labels.items()}
    sources = list(_one_by_one(program) if stepwise else program.blocks.values())
    starts = (*(source.start for source in sources), len(program.instructions))
    numbers = {start: number for number, start in enumerate(starts, start=1)}

    blocks = []
    for source in sources:
        addresses = program.addresses[source.start : source.end]
        block = ir.Block(addresses[0], addresses[-1], len(addresses), exit=Exit.JUMP)
        block.successors = tuple(numbers[start] for start in source.successors)
        instructions = program.instructions[source.start : source.end]
        guarded = [address in guards for address in addresses]
        block.rests = "skip" not in routines and off_lanes_rest(instructions, guarded)
        context = Context(binary, setup, registers, block)
        context.addresses, context.needed_words, context.is_stepwise = labels, needed, stepwise
        for index, context.address in enumerate(addresses, source.start):
            instruction = program.instructions[index]
            context.file.blends, context.known_mode = index in blends, known_modes[index]
            mask = context.active.value if instruction.opcode.obeys_exec else None
            indexing.enter(context, instruction, indexed[index])
            block.executed.append((context.address, mask))
            block.starts[len(block.statements)] = context.address
            if context.address in guards:
                _check_guards(context, guards)
            _lift_instruction(context, instruction, routines)
        context.file.commit()
        if block.exit is Exit.JUMP and block.selector:
            block.exit = Exit.BRANCH
        blocks.append(block)

    end = len(binary.code)
    overrun, finish = ir.Block(end, end, 0), ir.Block(end, end, 0)
    _fault(
        Context(binary, setup, registers, overrun),
        "runs past the end of the code, and meets no s_endpgm",
    )
    entry = _entry(binary, setup, registers, guards, finish_number=len(blocks) + 2)
    name, wave_size = binary.signature.name, binary.wave_size
    function = ir.Function(
        name, wave_size, [entry, *blocks, overrun, finish], registers[registers.isa.exec]
    )
    function.has_fences = any(each.opcode.row in _FENCES for each in program.instructions)
    return Lifted(function, startup.launch_state)


def _one_by_one(program: Program) -> Iterator[Block]:
    for block in program.blocks.values():
        yield from (Block(n, n + 1, (n + 1,)) for n in range(block.start, block.end - 1))
        yield Block(block.end - 1, block.end, block.successors)


def _check_guards(context: Context, guards: Guards) -> None:
    lanes = context.file.exec_lanes
    guards.check(context.address, lanes, lambda code: context.bits(Register(code), lanes))


def _lift_instruction(context: Context, instruction: Instruction, routines: set[str]) -> None:
    """Only a kernel that has the `routines` to use them pays for the clock, or for skipping."""
    with state.unless_skipped(context, instruction) if "skip" in routines else nullcontext():
        _ROUTINES[instruction.opcode.routine](context, instruction)
    if "clock" in routines:
        state.tick(context, instruction)


def _entry(
    binary: Binary, setup: Setup, registers: RegisterSet, guards: Guards, finish_number: int
) -> ir.Block:
    """Sets a wave up. One that lies wholly beyond the grid never starts."""
    block = ir.Block(0, 0, 0, exit=Exit.BRANCH, successors=(1, finish_number))
    context = Context(binary, setup, registers, block)
    startup.fill_registers(binary, context.builder, context.file)
    state.start(context)
    guards.start(context.builder)
    block.selector = context.any_lane_on.value
    context.file.commit()
    return block


def _fault(context: Context, message: str) -> None:
    context.trap(context.builder.constant(Type.BOOL, True), message)
    context.block.exit = Exit.END


def _halt(context: Context, instruction: Instruction) -> None:
    """LLVM puts one after each `s_trap` on RDNA3, so it must load."""
    halts = context.builder.constant(Type.BOOL, instruction.immediate != 0)
    context.trap(halts, "executes s_sethalt, and no host will resume it")


def _jump(context: Context, instruction: Instruction) -> None:
    context.block.exit = Exit.INDIRECT
    context.block.selector = context.bits(instruction.srcs[0], words=2).value


def _call(context: Context, instruction: Instruction) -> None:
    if instruction.srcs:  # Otherwise it names a label, which is the block's one successor.
        _jump(context, instruction)
    way_back = context.builder.constant(Type.U64, context.address + instruction.size)
    context.file.write(instruction.dsts[0], way_back)


def _atomic(context: Context, instruction: Instruction) -> None:
    is_image = instruction.opcode.encoding is Encoding.MIMG
    (images.lift_atomic if is_image else accesses.lift_atomic)(context, instruction)


def _wait(context: Context, instruction: Instruction) -> None:
    """Here every access ends at once, so only the sanitizer cares."""
    counter = "vscnt" if "s_waitcnt_vscnt" in context.isa.rows else "vmcnt"
    if awaited_counts(instruction).get(counter) == 0:
        context.block.waits.add(len(context.block.statements))


def _barrier(context: Context, instruction: Instruction) -> None:
    """On CDNA3, and on RDNA3 in CU mode, a group's accesses go through one cache in order. So
    LLVM's fences for a group do not wait for stores there (AMDGPUUsage, "Memory Model")."""
    context.block.exit = Exit.BARRIER
    if context.binary.cu_mode or context.isa.generation is GcnGeneration.CDNA3:
        context.block.waits.add(len(context.block.statements))


_Routine = Callable[[Context, Instruction], None]


def _exit(exit: Exit) -> _Routine:
    return lambda context, _: setattr(context.block, "exit", exit)


_ROUTINES: dict[str, _Routine] = {
    "": alu.lift_formula,
    "swap": alu.lift_swap,
    "move_from": indexing.lift_move,
    "move_to": indexing.lift_move,
    "move_between": indexing.lift_move,
    "index_mode": indexing.lift_mode,
    "permute_rows": cross_lane.lift_permute_rows,
    "swap_halves": cross_lane.lift_swap_halves,
    "swizzle": cross_lane.lift_swizzle,
    "send": cross_lane.lift_send,
    "fetch": cross_lane.lift_fetch,
    "wmma": matrix.lift_wmma,
    "mfma": matrix.lift_mfma,
    "sparse": matrix.lift_sparse,
    "scalar_load": accesses.lift_scalar_load,
    "load": accesses.lift_load,
    "load_two": accesses.lift_load_two,
    "store": accesses.lift_store,
    "store_two": accesses.lift_store_two,
    "swap_two": accesses.lift_swap_two,
    "load_typed": typed.lift_load,
    "store_typed": typed.lift_store,
    "atomic": _atomic,
    "swap_if_marked": accesses.lift_swap_if_marked,
    "within": accesses.lift_within,
    "count": accesses.lift_count,
    "image": images.lift_read,
    "image_store": images.lift_store,
    "image_size": images.lift_size,
    "export": images.lift_export,
    "jump": _jump,
    "call": _call,
    "fork": state.lift_fork,
    "join": state.lift_join,
    "get_register": state.lift_get_register,
    "set_register": state.lift_set_mode,
    "round_mode": state.lift_set_mode,
    "denorm_mode": state.lift_set_mode,
    "message": state.lift_message,
    "ask": state.lift_question,
    "clock": state.lift_clock,
    "skip": state.lift_skip,
    "barrier": _barrier,
    "end": _exit(Exit.END),
    "halt": _halt,
    "trap": lambda context, instruction: _fault(context, f"executes {instruction.opcode.name}"),
    "nothing": _wait,
}
