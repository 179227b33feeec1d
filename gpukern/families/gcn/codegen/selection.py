"""Instruction selection: walks the SSA, and lowers its control flow.

A uniform condition becomes a scalar branch. A divergent one narrows EXEC, which is put back where
the lanes meet again. Code is never entered with no lane on, so a uniform value is always valid.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from gpukern.codegen.guards import make_guard
from gpukern.codegen.machine import Block, Words, remove_dead_ops
from gpukern.codegen.selection import Selector
from gpukern.core.binary import Origin, Space
from gpukern.families.gcn.codegen.arithmetic import Arithmetic, needs_vector_unit
from gpukern.families.gcn.codegen.arrays import Arrays
from gpukern.families.gcn.codegen.buffer_memory import BufferMemory
from gpukern.families.gcn.codegen.catalyst_inputs import CatalystInputs
from gpukern.families.gcn.codegen.code import (
    SGPRS,
    UNKNOWN_DISTANCE,
    VGPRS,
    Inst,
    Operand,
)
from gpukern.families.gcn.codegen.emitter import Emitter
from gpukern.families.gcn.codegen.flat_memory import FlatMemory
from gpukern.families.gcn.codegen.halves import Halves, is_on_halves
from gpukern.families.gcn.codegen.inputs import Inputs
from gpukern.families.gcn.codegen.lanes import Lanes
from gpukern.families.gcn.codegen.lds_pairs import find_pairs
from gpukern.families.gcn.codegen.rocm_inputs import RocmInputs
from gpukern.families.gcn.isa import GCN1, NULL_TARGET, OFF, Constant, InstructionSet, waitcnt
from gpukern.ir import ops
from gpukern.ir.aliasing import early_loads, steady_loads
from gpukern.ir.model import (
    FALSE,
    Access,
    Body,
    Break,
    Collective,
    Export,
    Fence,
    Guard,
    If,
    Invoke,
    Kernel,
    Loop,
    Operation,
    Statement,
    Subroutine,
    Texel,
    Value,
    walk,
)
from gpukern.ir.uniformity import divergent_values, spread


def select(
    kernel: Kernel, instruction_set: InstructionSet, optimizes: bool
) -> tuple[list[Block[Inst]], Inputs]:
    selector = _Selector(kernel, instruction_set, optimizes)
    is_pixel_shader, out = kernel.signature.is_pixel_shader, selector.out
    selector.body(kernel.body, is_last=not is_pixel_shader)
    out.origin = Origin()
    if is_pixel_shader and not any(isinstance(each, Export) for each in kernel.body.statements):
        out.control("exp", *[OFF] * 4, export=NULL_TARGET, done=True)  # It must export something.
    out.control("s_endpgm")
    selector.subroutines()
    out.blocks[0].ops[:0] = selector.inputs.entry_code()
    remove_dead_ops(out.blocks)
    return out.blocks, selector.inputs


def _vector_values(
    kernel: Kernel, divergent: set[Value], out: Emitter, cached: set[Access]
) -> set[Value]:
    """Those made by the vector unit: the divergent, and what the scalar unit cannot compute.

    The scalar cache sees no stores, so only the `cached` loads may go through it.
    """

    def is_vector_only(statement: Statement) -> bool:
        if isinstance(statement, Access):
            return statement not in cached or statement.size < 4
        if isinstance(statement, Operation):
            return needs_vector_unit(statement, out.isa) or is_on_halves(statement)
        return isinstance(statement, Texel)

    return spread(kernel.body, is_vector_only, divergent)


def _is_preset(otherwise: Body, value: Value) -> bool:
    """An empty `else` needs no code if its constants are set before the branch, for all lanes."""
    return not otherwise.statements and value.op is ops.CONST


@dataclass
class _OpenLoop:
    loop: Loop
    exit: Block[Inst]
    is_divergent: bool
    results: dict[int, Words] = field(default_factory=dict)
    """By position, those that each break must copy. The rest stay where they are."""
    copied: dict[int, Value] = field(default_factory=dict)


class _Selector(Selector[Inst, Operand]):
    loops: list[_OpenLoop]

    def __init__(self, kernel: Kernel, instruction_set: InstructionSet, optimizes: bool) -> None:
        self.out, is_gcn1 = Emitter(instruction_set), instruction_set is GCN1
        self.inputs = (CatalystInputs if is_gcn1 else RocmInputs)(kernel, self.out)
        self.divergent = divergent_values(kernel.body)
        steady = steady_loads(kernel)
        self.early = early_loads(kernel) - steady if optimizes else set()
        self.vector = _vector_values(kernel, self.divergent, self.out, steady | self.early)
        self.is_loading = False
        """Whether this block has a scalar load that must end before any store starts."""
        operations = [each for each in walk(kernel.body) if isinstance(each, Operation)]
        self.values = Arithmetic(self.out, self.inputs, self.vector, operations)
        self.memory = (BufferMemory if is_gcn1 else FlatMemory)(self.values, kernel.signature)
        accesses = (each for each in walk(kernel.body) if isinstance(each, Access))
        has_lds = any(each.space is Space.LOCAL for each in accesses)
        self.arrays = Arrays(self.values, self.divergent, has_lds and is_gcn1)
        self.lanes, self.halves = Lanes(self.values), Halves(self.values)
        self.pairs = find_pairs(kernel.body) if optimizes else {}
        self.loops = []
        super().__init__(kernel, self.out.blocks)
        self.return_addresses = {each: self.out.fresh(SGPRS, 2) for each in self.routines}
        for low, _ in self.return_addresses.values():
            low.span.is_spillable = False  # The call itself writes it.
        self.way_back: Words = ()
        """A copy of the return address of the subroutine that is being selected."""

    def body(self, body: Body, is_last: bool = False) -> None:
        """`is_last`: EXEC is set anew after this body, or never read again."""
        for statement in body.statements:
            self.out.origin = statement.origin
            if statement.bodies or isinstance(statement, Break | Invoke | Fence):
                self._end_loads()
            match statement:
                case Collective() | Operation(op=ops.LANE_ID):
                    self.lanes.select(statement)
                case Operation():
                    (self.halves if self.halves.takes(statement) else self.values).select(statement)
                case Access():
                    self._access(statement)
                case Texel() | Export() | Fence():
                    self._other_memory(statement, statement is body.statements[-1])
                case Guard():
                    self._guard(statement)
                case If():
                    self._if(statement, is_last and statement is body.statements[-1])
                case Loop():
                    self._loop(statement)
                case Break():
                    self._break(statement, self.loops[-1])
                case Invoke():
                    self.invoke(statement)
        self._end_loads()

    def _end_loads(self) -> None:
        if self.is_loading:
            self.out.control("s_waitcnt", immediate=waitcnt(self.out.isa, lgkmcnt=0).immediate)
        self.is_loading = False

    def _access(self, access: Access) -> None:
        if access.writes and access.space is Space.GLOBAL:
            self._end_loads()
        self.is_loading |= access in self.early and access.results[0] not in self.vector
        if access not in self.pairs:
            (self.arrays if access.stride else self.memory).select(access)
        elif self.pairs[access]:
            self.memory.select_pair(*self.pairs[access])

    def _other_memory(self, statement: Texel | Export | Fence, is_last: bool) -> None:
        match statement:
            case Texel():
                self.memory.texel(statement)
            case Export():
                self.memory.export(statement, is_last)
            case Fence():
                self.memory.fence(statement)

    def _guard(self, guard: Guard) -> None:
        operands = map(self.values.operand, guard.args)
        held = [
            each if isinstance(each, tuple) else self.out.in_file(SGPRS, each) for each in operands
        ]
        make_guard(self.out.emit("s_nop"), guard.rule, sum(held, ()))

    def set_origin(self, origin: Origin) -> None:
        self.out.origin = origin

    def fresh_for(self, value: Value) -> Words:
        if value.type is ops.BOOL:
            return self.out.fresh_mask()
        return self.out.fresh(VGPRS if value in self.vector else SGPRS)

    def set_home(self, value: Value, home: Words) -> None:
        self.values.homes[value] = (home,)

    def operand(self, value: Value) -> Operand:
        return self.values.operand(value)

    def contents(self, home: Words) -> Operand:
        return home

    def move(self, home: Words, source: Operand) -> None:
        self.out.move(home, source)

    def set_aside(self, source: Operand) -> Operand:
        assert isinstance(source, tuple)
        saved = self.out.fresh(source[0].file, len(source))
        self.out.move(saved, source)
        return saved

    def call(self, subroutine: Subroutine, rest: Block[Inst]) -> None:
        """The distance is filled in when the code has been laid out."""
        out = self.out
        low, high = target = self.out.fresh(SGPRS, 2)
        low.span.is_spillable = False
        out.control("s_getpc_b64", target, target=self.routines[subroutine].blocks[0])
        out.control("s_add_u32", (low,), (low,), UNKNOWN_DISTANCE)
        out.control("s_addc_u32", (high,), (high,), Constant(0))
        out.control("s_swappc_b64", self.return_addresses[subroutine], target)
        out.start(rest)

    def enter(self, subroutine: Subroutine) -> None:
        self.out.start(self.routines[subroutine].blocks[0])
        self.way_back = self.out.fresh(SGPRS, 2)
        self.out.move(self.way_back, self.return_addresses[subroutine])

    def leave(self) -> None:
        self.memory.before_return()
        self.out.control("s_setpc_b64", self.way_back)

    def _merge_mask(self, mask: Words, value: Value, lanes: Operand) -> None:
        """Set the mask's bits for these lanes only. They were clear."""
        if value is not FALSE:
            mine = self.out.scalar(
                self.out.on_masks("s_and"), self.values.operand(value), lanes
            ).defs
            self.out.emit(self.out.on_masks("s_or"), mask, mask, mine)

    def _if(self, branch: If, is_last: bool) -> None:
        if branch.condition in self.divergent:
            self._divergent_if(branch, is_last)
        else:
            self._uniform_if(branch)

    def _uniform_if(self, branch: If) -> None:
        homes = [self.new_home(result) for result in branch.results]
        then, otherwise, join = (self.new_block() for _ in range(3))
        self._branch_unless(branch.condition, otherwise)
        self.out.block.flows_to(then, otherwise)
        for block, arm in ((then, branch.then), (otherwise, branch.otherwise)):
            self.out.start(block)
            self.body(arm)
            self.out.origin = branch.origin
            self.copy_all(homes, arm.yields)
            self.out.control("s_branch", target=join)
            self.out.block.flows_to(join)
        self.out.start(join)

    def _branch_unless(self, condition: Value, target: Block[Inst], holds: bool = True) -> None:
        if condition.op is ops.BNOT:
            condition, holds = condition.args[0], not holds
        self.values.set_scc(condition)
        self.out.control("s_cbranch_scc0" if holds else "s_cbranch_scc1", target=target)

    def _divergent_if(self, branch: If, is_last: bool) -> None:
        out = self.out
        homes = [self.new_home(result) for result in branch.results]
        for home, value in zip(homes, branch.otherwise.yields, strict=True):
            if value.type is ops.BOOL:
                out.move(home, Constant(0))
            elif _is_preset(branch.otherwise, value):
                out.move(home, self.values.operand(value))
        then, flip, otherwise, join = (self.new_block() for _ in range(4))
        has_else = bool(branch.otherwise.statements or homes)
        condition, saved = self.values.operand(branch.condition), out.fresh_mask(False)
        if is_last and not has_else:
            out.control(self.out.on_masks("s_and"), self.out.exec, self.out.exec, condition)
        else:
            out.control(self.out.on_masks("s_and_saveexec"), saved, condition)
        out.control("s_cbranch_execz", target=flip)
        out.block.lane_successors += (then, otherwise)
        out.block.wave_successors += (then, flip)
        out.block.lanes_wait = True
        self._arm(branch, branch.then, then, homes, is_last=not has_else)
        out.block.lane_successors.append(join)
        out.block.wave_successors.append(flip)
        out.block.lanes_wait = True
        out.start(flip)
        flip.wave_successors += (otherwise, join)
        if has_else:
            out.control(self.out.on_masks("s_andn2"), self.out.exec, saved, self.out.exec)
            out.control("s_cbranch_execz", target=join)
        self._arm(branch, branch.otherwise, otherwise, homes, is_last=not homes)
        out.block.flows_to(join)
        out.start(join)
        if not is_last or homes:
            out.control(self.out.on_masks("s_mov"), self.out.exec, saved)

    def _arm(
        self, branch: If, arm: Body, block: Block[Inst], homes: list[Words], is_last: bool
    ) -> None:
        self.out.start(block)
        self.body(arm, is_last)
        self.out.origin = branch.origin
        for home, value in zip(homes, arm.yields, strict=True):
            if value.type is ops.BOOL:
                self._merge_mask(home, value, self.out.exec)
            elif arm is branch.then or not _is_preset(arm, value):
                self.out.move(home, self.values.operand(value))

    def _loop(self, loop: Loop) -> None:
        out, breaks = self.out, loop.breaks
        is_divergent = any(each.condition in self.divergent for each in breaks)
        state = _OpenLoop(loop, self.new_block(), is_divergent)
        for position, result in enumerate(loop.results):
            if not self._stays_in_place(state, result, {each.values[position] for each in breaks}):
                state.results[position] = self.new_home(result)
                if result.type is ops.BOOL and is_divergent:
                    out.move(state.results[position], Constant(0))
        params = [self.new_home(param) for param in loop.params]
        self.copy_all(params, loop.args)
        saved = out.fresh_mask(False)
        if is_divergent:
            out.control(self.out.on_masks("s_mov"), saved, self.out.exec)
        self.loops.append(state)
        top = self.new_block()
        out.block.flows_to(top)
        out.start(top)
        self.body(loop.body)
        out.origin = loop.origin
        self.copy_all(params, loop.body.yields)
        out.control("s_branch", target=top)
        out.block.flows_to(top)
        self.loops.pop()
        out.start(state.exit)
        if is_divergent:
            out.control(self.out.on_masks("s_mov"), self.out.exec, saved)

    def _stays_in_place(self, state: _OpenLoop, result: Value, values: set[Value]) -> bool:
        """Lanes that have left are switched off, so their vector registers keep what they hold."""
        if len(values) > 1 or not values:
            return False
        (value,) = values
        if result.type is ops.BOOL:
            return not state.is_divergent and value.op is not ops.CONST
        return (value in self.vector) == (result in self.vector) and value.op is not ops.CONST

    def _break(self, break_: Break, state: _OpenLoop) -> None:
        out, condition = self.out, break_.condition
        for position, (result, value) in enumerate(
            zip(state.loop.results, break_.values, strict=True)
        ):
            home = state.results.get(position)
            if home is None:
                self.values.homes[result] = self.values.pieces(value)
            elif value.type is ops.BOOL and state.is_divergent:
                leaving = out.scalar(
                    self.out.on_masks("s_and"), self.values.operand(condition), self.out.exec
                ).defs
                self._merge_mask(home, value, leaving)
            elif state.copied.get(position) is not value:
                out.move(home, self.values.operand(value))
                state.copied[position] = value
        if condition in self.divergent:
            is_negated = condition.op is ops.BNOT
            mask = self.values.operand(condition.args[0] if is_negated else condition)
            out.control(
                self.out.on_masks("s_and") if is_negated else self.out.on_masks("s_andn2"),
                self.out.exec,
                self.out.exec,
                mask,
            )
            out.control("s_cbranch_execz", target=state.exit)
            out.block.lanes_wait = True
        else:
            self._branch_unless(condition, state.exit, holds=False)
        rest = self.new_block()
        out.block.flows_to(rest, state.exit)
        out.start(rest)
