"""Adds the screen's work to lane IR, as `sanitizer/probes.py` adds the NumPy engine's.

A taint here is only its bits, with no source, and more lane IR computes it. Values that no taint
can reach have none. Local and private memory have a shadow, in which a 1 marks an initialised bit.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial, reduce

from gpukern.core import abi
from gpukern.core.binary import Space
from gpukern.core.chips import round_up
from gpukern.emulator.lanes import ir
from gpukern.emulator.lanes.builder import Builder, Term
from gpukern.emulator.lanes.ir import Exit, Op, Type
from gpukern.emulator.lanes.prune import prune
from gpukern.emulator.memory import ARGUMENTS_ADDRESS
from gpukern.emulator.sanitizer import probes, tags
from gpukern.emulator.sanitizer.findings import Checks
from gpukern.emulator.sanitizer.screen import hooks, rules
from gpukern.emulator.sanitizer.screen.rules import choose, is_set, whole
from gpukern.emulator.sanitizer.taint import bits_type

_IS_STORING = ir.Register("is_storing", Type.U32, False)
_HAS_STORED = ir.Register("has_stored", Type.U32, False)


class Instrumenter:
    """`function` has its `Outline`'s probes, and is pruned."""

    def __init__(
        self, function: ir.Function, outline: probes.Outline, checks: Checks, trusts_lockstep: bool
    ) -> None:
        self.function, self.outline, self.checks = function, outline, checks
        self.trusts_lockstep = trusts_lockstep
        self.has_barriers = any(block.exit is Exit.BARRIER for block in function.blocks)
        self.shadow = cache(lambda r: ir.Register(f"{r.name}.bits", bits_type(r.type), r.varying))
        self.sites = 0

    def new_site(self) -> int:
        self.sites += 1
        return self.sites - 1

    def instrument(self) -> None:
        """A block is done again whenever more registers may come to it tainted."""
        blocks = self.function.blocks
        tainted = {0: blocks[0].live - {self.function.active}}
        pending, done = {0}, {}
        while pending:
            number = min(pending)
            pending.remove(number)
            writer = _BlockWriter(self, blocks[number], set(tainted[number]))
            done[number] = writer.statements(is_first=number == 0)
            for successor in blocks[number].successors:
                arriving = blocks[successor].live & writer.tainted
                if successor not in tainted or not arriving <= tainted[successor]:
                    tainted[successor] = arriving | tainted.get(successor, arriving)
                    pending.add(successor)
        for number, block in enumerate(blocks):
            block.statements, block.live = done.get(number, []), frozenset()
        prune(self.function)


class _BlockWriter:
    def __init__(self, whole: Instrumenter, block: ir.Block, tainted: set[ir.Register]) -> None:
        self.kernel, self.function, self.checks = whole, whole.function, whole.checks
        self.block, self.tainted = block, tainted
        self.out: list[ir.Statement] = []
        self.builder = Builder(self.out, self.function.wave_size)
        self.taints: dict[ir.Value, Term] = {}
        self.active = self.builder.constant(self.function.mask_type, 0)
        """The mask that the outline has last kept alive."""

    def statements(self, is_first: bool) -> list[ir.Statement]:
        block, active = self.block, self.function.active
        if is_first:
            for register in sorted(self.tainted, key=lambda each: each.name):
                self._write(self.kernel.shadow(register), -1)
        writes = (each for each in block.statements if isinstance(each, ir.Write))
        new_masks = {each.args[0] for each in writes if each.register is active}
        for statement in block.statements:
            self._statement(statement)
            for value in filter(self.taints.__contains__, statement.results):
                if value in new_masks or value in self.kernel.outline.masks:
                    self._suspect_if(self.taints.pop(value))
        if block.selector:
            self._suspect_if(self._taint(block.selector))
        if block.exit is Exit.BARRIER:
            unfenced = (s for s, at in self.checks.unfenced.items() if block.last_address in at)
            arrive = partial(hooks.arrive, self.kernel.new_site(), set(Space).difference(unfenced))
            self._in_order(arrive, self.active, self._read(_IS_STORING), self._read(_HAS_STORED))
            self._write(_HAS_STORED, 0)
        elif block.exit is Exit.END and self.kernel.has_barriers:
            self._in_order(partial(hooks.end, self.kernel.new_site()))
        return self.out

    def _term(self, value: ir.Value) -> Term:
        return Term(self.builder, value)

    def _taint(self, value: ir.Value) -> Term:
        if value in self.taints:
            return self.taints[value]
        return self.builder.constant(bits_type(value.type), 0)

    def _set(self, value: ir.Value, bits: Term) -> None:
        if bits.value.number != 0:
            self.taints[value] = bits

    def _read(self, register: ir.Register) -> Term:
        value = ir.Value(register.type, register.varying)
        self.out.append(ir.Read((value,), (), register))
        return self._term(value)

    def _write(self, register: ir.Register, value: Term | int) -> None:
        term = self.builder.constant(register.type, 0).like(value)
        self.out.append(ir.Write((), (term.value,), register))

    def _suspect_if(self, bits: Term, mask: ir.Value | None = None) -> None:
        if bits.value.number != 0:
            condition = is_set(bits) & self._term(mask) if mask else is_set(bits)
            action = partial(hooks.suspect_if, self.kernel.new_site())
            self.out.append(ir.Probe((), (condition.value,), action))

    def _in_order(self, action: Callable[..., None], *args: Term) -> None:
        self.out.append(ir.Probe((), tuple(each.value for each in args), action, is_ordered=True))

    def _sync_warps(self, lanes: Term) -> None:
        warp_size = self.checks.warp_size or self.function.wave_size
        self._in_order(partial(hooks.sync_warps, warp_size), lanes)

    def _statement(self, statement: ir.Statement) -> None:
        if isinstance(statement, ir.Probe):
            return self._replace(statement)
        if isinstance(statement, ir.MemoryStatement):
            return self._access(statement)
        self.out.append(statement)
        is_reached = any(arg in self.taints for arg in statement.args)
        match statement:
            case ir.Compute() if is_reached:
                self._set(statement.results[0], self._computed(statement))
            case ir.Permute() if is_reached or statement.is_shuffle:
                self._set(statement.results[0], self._permuted(statement))
            case ir.MatrixProduct() if is_reached:
                self._multiplied(statement)
            case ir.Read(register=register) if register in self.tainted:
                self._set(statement.results[0], self._read(self.kernel.shadow(register)))
            case ir.Write(register=register):
                self._write(self.kernel.shadow(register), self._taint(statement.args[0]))
                (self.tainted.add if is_reached else self.tainted.discard)(register)
            case ir.ReadIndexed() | ir.WriteIndexed():
                self._indexed(statement)
        return None

    def _replace(self, probe: ir.Probe) -> None:
        if probe.action is probes.settle:
            self._write(_IS_STORING, 0)
        elif probe.action is probes.keep:
            self.active = self._term(probe.args[0])
        else:
            assert isinstance(probe.action, tags.Untag)
            terms = self._untagged(probe.action.statement, *map(self._term, probe.args))
            for result, term in zip(probe.results, terms, strict=True):
                self.out.append(ir.Compute((result,), (term.value,), Op.BITCAST))

    def _untagged(
        self, statement: ir.MemoryStatement, mask: Term, base: Term, offset: Term
    ) -> tuple[Term, Term]:
        """As `tags.Untag` does. The access itself stops at the end of dynamic shared memory."""
        access, address = statement.access, base + offset
        tag = address + abi.TAG_UNIT // 2 & -abi.TAG_UNIT
        size, is_known = access.element.size * access.count, mask.like(0)
        for number, variable in enumerate(self.checks.tagged, 1):
            if variable.space is access.space:
                is_own, room = tag == number * abi.TAG_UNIT, variable.size or abi.TAG_UNIT
                room = round_up(room, 4) if isinstance(statement, ir.Load) and size >= 4 else room
                is_outside = address - tag - variable.address >= max(0, room - size + 1)
                self._suspect_if(is_own & is_outside, mask.value)
                is_known |= is_own
        if access.space is Space.LOCAL and isinstance(statement, ir.Store):
            is_sync = mask & (tag == abi.SYNC_WARP_TAG * abi.TAG_UNIT)
            self._sync_warps(is_sync.apply(Op.BALLOT, type=self.function.mask_type))
            mask = mask & ~is_sync
        return mask, choose(is_known, tag, tag.like(0))

    def _computed(self, statement: ir.Compute) -> Term:
        if insert := probes.as_insert(statement):
            mask, (unsure, new, old) = self._term(insert[0]), map(self._taint, insert)
            return unsure | mask & new | ~mask & old
        values, bits = (list(map(each, statement.args)) for each in (self._term, self._taint))
        return rules.through(statement.op, statement.results[0].type, values, bits)

    def _permuted(self, permute: ir.Permute) -> Term:
        bits = self._taint(permute.args[0])
        if bits.value.varying:
            moved = ir.Value(Type.U32, True)
            self.out.append(
                replace(permute, results=(moved,), args=(bits.value, *permute.args[1:]))
            )
            bits = self._term(moved)
        for choice in permute.args[1:]:
            bits |= whole(Type.U32, self._taint(choice))
        if permute.is_shuffle:
            is_off = self.active >> self._term(permute.args[1]).to(self.active.type) & 1 == 0
            bits |= whole(Type.U32, is_off & self.active.apply(Op.LANES, type=Type.BOOL))
        return bits

    def _multiplied(self, product: ir.MatrixProduct) -> None:
        """Any taint in A or B counts for the whole product."""
        factors = len(product.args) - len(product.results)
        lanes = is_set(reduce(operator.or_, map(self._taint, product.args[:factors])))
        anywhere = lanes.apply(Op.BALLOT, type=self.function.mask_type)
        for result, own in zip(product.results, product.args[factors:], strict=True):
            bits = self._taint(own)
            self._set(result, whole(bits.type, is_set(anywhere) | is_set(bits)))

    def _indexed(self, statement: ir.ReadIndexed | ir.WriteIndexed) -> None:
        index, shadows = statement.args[0], tuple(map(self.kernel.shadow, statement.registers))
        self._suspect_if(self._taint(index))
        if isinstance(statement, ir.WriteIndexed):
            bits = self._taint(statement.args[2]).value
            self.out.append(ir.WriteIndexed((), (*statement.args[:2], bits), shadows))
            self.tainted.update(statement.registers if bits.number != 0 else ())
        elif not self.tainted.isdisjoint(statement.registers):
            bits = ir.Value(shadows[0].type, shadows[0].varying)
            self.out.append(ir.ReadIndexed((bits,), (index,), shadows))
            self._set(statement.results[0], self._term(bits))

    def _access(self, statement: ir.MemoryStatement) -> None:
        access, (mask, base, offset, *data) = statement.access, statement.args
        if not access.internal:
            self._suspect_if(self._taint(base) | self._taint(offset), mask)
        is_shared = access.space is not Space.PRIVATE and not access.internal
        writes = is_shared and not isinstance(statement, ir.Load)
        if writes and self.kernel.trusts_lockstep:  # Then only the lanes of one write can meet.
            self._sync_warps(self.active.like(-1))
            self.out.append(statement)
            self._sync_warps(self.active.like(-1))
        else:
            self.out.append(statement)
        if access.scalar:
            self._arguments(statement, self._term(base) + self._term(offset))
        elif access.space is Space.GLOBAL and writes:
            self._write(_HAS_STORED, 1)
            if not statement.results:
                self._write(_IS_STORING, 1)
            for value in data:
                self._suspect_if(self._taint(value) & (1 << access.element.width) - 1, mask)
        elif access.space is not Space.GLOBAL and not access.internal:
            self._shadowed(statement)

    def _arguments(self, load: ir.MemoryStatement, address: Term) -> None:
        for part, result in enumerate(load.results if self.checks.unset else ()):
            at = address + (part * load.access.element.size - ARGUMENTS_ADDRESS)
            is_unset = reduce(operator.or_, (at == each for each in self.checks.unset))
            self._set(result, whole(bits_type(result.type), is_unset))

    def _shadowed(self, statement: ir.MemoryStatement) -> None:
        access, where = replace(statement.access, is_shadow=True), statement.args[:3]
        if statement.results:
            known = tuple(ir.Value(each.type, True) for each in statement.results)
            self.out.append(ir.Load(known, where, access))
            width = 32 if access.element.kind == "i" else access.element.width
            for result, bits in zip(statement.results, map(self._term, known), strict=True):
                unknown = bits ^ (1 << max(width, access.element.width)) - 1
                self._set(result, choose(self._term(where[0]), unknown, bits.like(0)))
        if isinstance(statement, ir.Atomic) and statement.op is not ir.AtomicOp.SWAP:
            for value in statement.data:
                self._suspect_if(self._taint(value), where[0])
        elif statement.data:
            known = tuple((~self._taint(each)).value for each in statement.data)
            self.out.append(ir.Store((), (*where, *known), access))
