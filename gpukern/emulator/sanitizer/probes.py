"""Adds the sanitizer's probes to lane IR, so that each value has its taint beside it.

Within a block a taint is one Python object, and None for most values, so that a probe costs a call
and no array operation. Between blocks it travels in two registers.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import permutations
from typing import Any

from gpukern.core.binary import Space
from gpukern.emulator.engines.numpy.values import Lanes, anywhere
from gpukern.emulator.lanes import ir
from gpukern.emulator.lanes.builder import args_of
from gpukern.emulator.lanes.ir import Exit, Op, Type
from gpukern.emulator.lanes.prune import prune
from gpukern.emulator.sanitizer import taint as rules
from gpukern.emulator.sanitizer.batch import CheckedBatch
from gpukern.emulator.sanitizer.tags import untagging
from gpukern.emulator.sanitizer.taint import NO_SOURCE, Taint, bits_type, no_bits

_ADDRESSING = 3
"""How many arguments a memory statement has before its data."""


@dataclass
class Outline:
    """What only freshly lifted code can tell."""

    instructions: dict[ir.Statement, int] = field(default_factory=dict)
    masks: set[ir.Value] = field(default_factory=set)
    """The masks under which instructions run."""
    addresses: dict[ir.Block, list[int]] = field(default_factory=dict)
    """Of each block's instructions."""

    @classmethod
    def of(cls, function: ir.Function, has_tags: bool) -> Outline:
        """Also probes the waits, and keeps the mask alive wherever a later probe asks for it."""
        outline = cls()
        for block in function.blocks:
            outline.masks.update(mask for _, mask in block.executed if mask)
            outline.addresses[block] = [address for address, _ in block.executed]
            instruction = block.address
            for position, statement in enumerate(block.statements):
                instruction = block.starts.get(position, instruction)
                outline.instructions[statement] = instruction
            block.statements = list(_with_first_probes(block, function.active, has_tags))
        return outline


def _with_first_probes(
    block: ir.Block, active: ir.Register, has_tags: bool
) -> Iterator[ir.Statement]:
    for position, statement in enumerate((*block.statements, None)):
        if position in block.waits:
            yield ir.Probe((), (), settle)
        is_shuffle = isinstance(statement, ir.Permute) and statement.is_shuffle
        if is_shuffle or isinstance(statement, ir.ReadIndexed | ir.WriteIndexed | None):
            mask = ir.Value(active.type, active.varying)
            yield ir.Read((mask,), (), active)
            yield ir.Probe((), (mask,), keep)
        if statement:
            yield from untagging(statement) if has_tags else ()
            yield statement


def add_probes(function: ir.Function, outline: Outline) -> None:
    """The function must have been pruned."""
    shadows = cache(_shadow_registers)
    for block in function.blocks:
        prober = _Prober(function, outline, block, shadows)
        if block is function.blocks[0]:
            prober.start()
        block.statements = prober.statements()
    for block in function.blocks:
        block.live = frozenset()
    prune(function)


def _shadow_registers(register: ir.Register) -> tuple[ir.Register, ir.Register]:
    bits = ir.Register(f"{register.name}.bits", bits_type(register.type), True)
    return bits, ir.Register(f"{register.name}.source", Type.U32, True)


class _Prober:
    def __init__(
        self,
        function: ir.Function,
        outline: Outline,
        block: ir.Block,
        shadows: Callable[[ir.Register], tuple[ir.Register, ir.Register]],
    ) -> None:
        self.active, self.outline, self.block = function.active, outline, block
        self.shadows = shadows
        self.out: list[ir.Statement] = []
        self.taints: dict[ir.Value, ir.Value] = {}
        """A value that surely has none is left out."""
        (self.clean,) = self._probe(lambda batch: None, (), 1)
        writes = (each for each in block.statements if isinstance(each, ir.Write))
        self.new_masks = {each.args[0] for each in writes if each.register is self.active}

    def start(self) -> None:
        for register in sorted(self.block.live, key=lambda each: each.name):
            (taint,) = self._probe(partial(_fresh, register), (), 1)
            self._write(register, taint)

    def statements(self) -> list[ir.Statement]:
        block = self.block
        for statement in block.statements:
            instruction = self.outline.instructions.get(statement, block.last_address)
            self._statement(statement, instruction)
            for value in statement.results:
                is_mask = value in self.outline.masks or value in self.new_masks
                if is_mask and value in self.taints:
                    self._probe(partial(_narrow, instruction), [self.taints.pop(value)])
        if block.selector in self.taints:
            args = [self._read(self.active), self.taints[block.selector]]
            self._probe(partial(_branch, block.last_address), args)
        if block.exit is Exit.BARRIER:
            self._probe(partial(_arrive, block.last_address), [self._read(self.active)])
        return self.out

    def _statement(self, statement: ir.Statement, instruction: int) -> None:
        if isinstance(statement, ir.MemoryStatement):
            self._access(statement)
            return
        if not (isinstance(statement, ir.Probe) and statement.action is keep):
            self.out.append(statement)
        match statement:
            case ir.Compute():
                self._compute(statement)
            case ir.Permute(is_shuffle=True):
                args = [self._read(self.active), *statement.args, *map(self._taint, statement.args)]
                action = partial(_shuffled, statement, instruction)
                self.taints[statement.results[0]] = self._probe(action, args, 1)[0]
            case ir.CrossLane() if any(arg in self.taints for arg in statement.args):
                args = [*statement.args, *map(self._taint, statement.args)]
                taints = self._probe(partial(_crossed, statement), args, len(statement.results))
                self.taints.update(zip(statement.results, taints, strict=True))
            case ir.Read(register=register) if register is not self.active:
                self._join(statement, [self._read(each) for each in self.shadows(register)])
            case ir.Write(register=register):
                self._write(register, self._taint(statement.args[0]))
            case ir.ReadIndexed() | ir.WriteIndexed():
                self._indexed(statement, instruction)

    def _probe(
        self, action: Callable[..., Any], args: Sequence[ir.Value], results: int = 0
    ) -> tuple[ir.Value, ...]:
        values = tuple(ir.Value(Type.U32, True) for _ in range(results))
        self.out.append(ir.Probe(values, tuple(args), action))
        return values

    def _taint(self, value: ir.Value) -> ir.Value:
        return self.taints.get(value, self.clean)

    def _read(self, register: ir.Register) -> ir.Value:
        value = ir.Value(register.type, register.varying)
        self.out.append(ir.Read((value,), (), register))
        return value

    def _join(self, statement: ir.Statement, parts: Sequence[ir.Value]) -> None:
        (self.taints[statement.results[0]],) = self._probe(_joined, parts, 1)

    def _split(self, type: Type, taint: ir.Value) -> tuple[ir.Value, ...]:
        return self._probe(partial(_parts, (no_bits(type), NO_SOURCE)), [taint], 2)

    def _write(self, register: ir.Register, taint: ir.Value) -> None:
        parts = self._split(register.type, taint)
        for shadow, part in zip(self.shadows(register), parts, strict=True):
            self.out.append(ir.Write((), (part,), shadow))

    def _compute(self, statement: ir.Compute) -> None:
        (result,), args = statement.results, statement.args
        if not any(arg in self.taints for arg in args):
            return
        if insert := as_insert(statement):
            probed = self._probe(_inserted, [insert[0], *map(self._taint, insert)], 1)
        else:
            action = partial(_computed, statement.op, result.type, len(args))
            probed = self._probe(action, [*args, *map(self._taint, args)], 1)
        self.taints[result] = probed[0]

    def _indexed(self, statement: ir.ReadIndexed | ir.WriteIndexed, instruction: int) -> None:
        index = statement.args[0]
        self._probe(partial(_index, instruction), [self._read(self.active), self._taint(index)])
        files = list(zip(*map(self.shadows, statement.registers), strict=True))
        if isinstance(statement, ir.ReadIndexed):
            parts = tuple(ir.Value(Type.U32, True) for _ in files)
            for part, file in zip(parts, files, strict=True):
                self.out.append(ir.ReadIndexed((part,), (index,), file))
            self._join(statement, parts)
        else:
            parts = self._split(Type.U32, self._taint(statement.args[2]))
            for part, file in zip(parts, files, strict=True):
                self.out.append(ir.WriteIndexed((), (*statement.args[:2], part), file))

    def _access(self, statement: ir.MemoryStatement) -> None:
        """The address is checked first, since a wild one may well fault."""
        access, (mask, *address) = statement.access, statement.args[:_ADDRESSING]
        for part in address:
            if part in self.taints and not access.internal:
                self._probe(partial(_address, access.instruction), [mask, self.taints[part]])
        self.out.append(statement)
        if action := _follower(statement):
            args = [mask, *address, *map(self._taint, statement.args[_ADDRESSING:])]
            taints = self._probe(partial(action, statement), args, len(statement.results))
            self.taints.update(zip(statement.results, taints, strict=True))


def as_insert(statement: ir.Compute) -> tuple[ir.Value, ir.Value, ir.Value] | None:
    """The mask, the new and the old bits of `old ^ mask & (new ^ old)`, whose old bits cancel."""
    if statement.op is not Op.XOR or statement.results[0].type is not Type.U32:
        return None
    for old, rest in permutations(statement.args, 2):
        for mask, difference in permutations(args_of(rest, Op.AND), 2):
            if difference is old:  # The new bits are zero, and have been folded away.
                return mask, ir.Value(Type.U32, False, number=0), old
            for new, again in permutations(args_of(difference, Op.XOR), 2):
                if again is old:
                    return mask, new, old
    return None


def _follower(statement: ir.MemoryStatement) -> Callable[..., Any] | None:
    """What follows taints into and out of memory for it."""
    access = statement.access
    if access.scalar:
        return _arguments
    if access.internal:
        return None
    if access.space is Space.GLOBAL:
        return None if isinstance(statement, ir.Load) else _published
    if isinstance(statement, ir.Atomic):
        return _updated
    return _loaded if isinstance(statement, ir.Load) else _stored


# The probes. Each takes what is known now, then the batch, then its arguments.


def keep(batch: CheckedBatch, value: Lanes) -> None:
    """Only keeps a value from being pruned."""


def settle(batch: CheckedBatch) -> None:
    batch.barriers.note_wait()


def _fresh(register: ir.Register, batch: CheckedBatch) -> Taint:
    return batch.uses.fresh_register(register)


def _joined(batch: CheckedBatch, bits: Lanes, source: Lanes) -> Taint | None:
    return Taint(bits, source) if anywhere(bits) else None


def _parts(clean: tuple[Lanes, Lanes], batch: CheckedBatch, taint: Taint | None) -> Lanes:
    return taint or clean


def _computed(op: Op, type: Type, count: int, batch: CheckedBatch, *args: Any) -> Taint | None:
    taints = args[count:]
    return rules.through(op, type, batch.layout.wave, args[:count], taints) if any(taints) else None


def _crossed(statement: ir.CrossLane, batch: CheckedBatch, *args: Any) -> Any:
    values, taints = args[: len(statement.args)], args[len(statement.args) :]
    if not any(taints):
        return _returned([None] * len(statement.results))
    if isinstance(statement, ir.MatrixProduct):
        return _returned(rules.multiplied(statement, batch.layout.wave, taints))
    assert isinstance(statement, ir.Permute)
    return rules.permuted(statement, values, taints)


def _shuffled(
    shuffle: ir.Permute, instruction: int, batch: CheckedBatch, active: Lanes, *args: Any
) -> Taint | None:
    wave, named = batch.layout.wave, args[1]
    is_off = active >> named.astype(active.dtype) & 1 == 0
    nothing = batch.uses.off_lane(instruction, is_off & wave.lanes(active))
    return rules.either(nothing, _crossed(shuffle, batch, *args))


def _inserted(batch: CheckedBatch, mask: Lanes, *taints: Taint | None) -> Taint | None:
    return rules.merged(mask, taints) if any(taints) else None


def _narrow(instruction: int, batch: CheckedBatch, taint: Taint | None) -> None:
    if taint:
        batch.uses.branch(instruction, batch.layout.wave.lanes(taint.bits), taint)


def _branch(instruction: int, batch: CheckedBatch, active: Lanes, taint: Taint | None) -> None:
    if taint:
        batch.uses.branch(instruction, batch.layout.wave.lanes(active) & (taint.bits != 0), taint)


def _index(instruction: int, batch: CheckedBatch, active: Lanes, taint: Taint | None) -> None:
    if taint:
        _address(instruction, batch, batch.layout.wave.lanes(active), taint)


def _address(instruction: int, batch: CheckedBatch, mask: Lanes, taint: Taint | None) -> None:
    if taint:
        batch.uses.address(instruction, mask & (taint.bits != 0), taint)


def _arrive(instruction: int, batch: CheckedBatch, active: Lanes) -> None:
    batch.barriers.arrive(instruction, active)


def _returned(taints: Sequence[Taint | None]) -> Any:
    """One result is no tuple."""
    return taints[0] if len(taints) == 1 else taints


def _arguments(load: ir.Load, batch: CheckedBatch, mask: Lanes, base: Lanes, offset: Lanes) -> Any:
    access = load.access
    addresses = (base + offset + part * access.element.size for part in range(access.count))
    return _returned(list(map(batch.uses.argument, addresses)))


def _loaded(load: ir.Load, batch: CheckedBatch, *operands: Lanes) -> Any:
    return _returned(batch.shadows[load.access.space].load(load, *operands))


def _stored(store: ir.Store, batch: CheckedBatch, *args: Any) -> None:
    batch.shadows[store.access.space].store(store, args[:_ADDRESSING], args[_ADDRESSING:])


def _updated(atomic: ir.Atomic, batch: CheckedBatch, *args: Any) -> Taint | None:
    return batch.shadows[atomic.access.space].update(atomic, args[:_ADDRESSING], args[_ADDRESSING:])


def _published(statement: ir.MemoryStatement, batch: CheckedBatch, *args: Any) -> None:
    mask, base, offset, *taints = args
    access = statement.access
    step = access.element.size * isinstance(statement, ir.Store)
    for part, taint in enumerate(taints):
        for window, _, lanes in batch.resolve(statement, mask, base, offset) if taint else ():
            batch.uses.store(access, window.region, base + offset + part * step, lanes, taint)
