"""Does all rounds of a waterfall loop at once, as a gather or a scatter among the registers.

A chip indexes its registers by one number for the wave. So for an index that varies, a compiler
loops: take the first active lane's, serve the lanes that have the same, and turn those off. Such a
block gets a start that serves each lane at its own index, and then skips the rest. The loop itself
still runs if any index may fault, and while a trace wants its rounds.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from gpukern.emulator.engines.native import recorder
from gpukern.emulator.engines.native.segments import is_op, may_fault, registers_of
from gpukern.emulator.engines.native.slices import Slice
from gpukern.emulator.engines.native.writer import SCALAR, Wire
from gpukern.emulator.lanes import ir
from gpukern.emulator.lanes.builder import Builder, Term, args_of, root_and_constant
from gpukern.emulator.lanes.ir import Exit, Op, Type

_MOST_ROUNDS = 64
"""A word has a bit for each index that occurs, to count the rounds."""
_CASES = ((False, False), (False, True), (True, False), (True, True))
"""Whether a lane is on as a round begins, and whether it has that round's index."""
_SERVED, _LEFT = (False, False, False, True), (False, False, True, False)
_Truth = tuple[bool | None, ...]
_LOGIC: dict[Op, Callable[..., bool | None]] = {
    Op.AND: lambda a, b: False if False in (a, b) else a and b,
    Op.XOR: lambda a, b: None if None in (a, b) else a != b,
    Op.NOT: lambda a: None if a is None else not a,
    **dict.fromkeys((Op.BALLOT, Op.LANES), lambda a: a),
}


@dataclass(eq=False, slots=True)
class Skip(ir.Probe):
    """If its argument holds, the block's loop is over. `action` gives the number of its rounds."""


class _NoWaterfall(Exception):
    pass


def add_short_cuts(function: ir.Function) -> None:
    for number, block in enumerate(function.blocks):
        if block.exit is Exit.BRANCH and block.successors[0] == number != block.successors[1]:
            with suppress(_NoWaterfall):
                block.statements = _Waterfall(function, block).start() + block.statements


def _require(condition: object) -> None:
    if not condition:
        raise _NoWaterfall


class _Waterfall:
    def __init__(self, function: ir.Function, block: ir.Block) -> None:
        self.active, self.block = function.active, block
        self.out: list[ir.Statement] = []
        self.builder = Builder(self.out, function.wave_size)
        self.reads = {s.results[0]: s.register for s in block.statements if isinstance(s, ir.Read)}
        picks = [each for each in block.statements if is_op(each, Op.READ_LANE)]
        _require(len(picks) == 1 and picks[0].args[0] in self.reads)
        (self.key,), (self.keys, lane) = picks[0].results, picks[0].args
        _require(self._sources(lane) == {self.active})
        self.copies: dict[ir.Value, Term] = {}
        for value, register in self.reads.items():
            self.out.append(ir.Read((ir.Value(value.type, value.varying),), (), register))
            self.copies[value] = Term(self.builder, self.out[-1].results[0])
        self.copies[self.key] = self.copies[self.keys]
        masks = [
            self.copies.pop(v) for v, register in self.reads.items() if register is self.active
        ]
        self.mask = masks[0]
        self.is_on = self.mask.apply(Op.LANES, type=Type.BOOL)

    def _sources(self, value: ir.Value) -> set[ir.Register | None]:
        if value.source:
            return set().union(*map(self._sources, value.source.args))
        return set() if value.number is not None else {self.reads.get(value)}

    def _truth(self, value: ir.Value) -> _Truth:
        """A lane's bit of a mask or a condition, in each of `_CASES`. None if it is not known."""
        if self.reads.get(value) is self.active:
            return tuple(is_on for is_on, _ in _CASES)
        if set(args_of(value, Op.EQ)) == {self.key, self.keys}:
            return tuple(has_key for _, has_key in _CASES)
        if value.source is None or value.source.op not in _LOGIC:
            return (None,) * len(_CASES)
        return tuple(map(_LOGIC[value.source.op], *map(self._truth, value.source.args)))

    def _copy(self, value: ir.Value) -> Term:
        """What the value is in each lane, in the round that serves the lane."""
        if value.number is not None:
            return self.builder.constant(value.type, value.number)
        if value not in self.copies:
            tested = args_of(value, Op.NE)
            is_any = tested and tested[1].number == 0 and self._truth(tested[0]) == _SERVED
            if value.type is Type.BOOL and (is_any or self._truth(value) == _SERVED):
                return self.is_on
            _require(value.source and value.source.op not in (Op.BALLOT, Op.LANES))
            assert value.source
            terms = map(self._copy, value.source.args)
            self.copies[value] = self.builder.compute(value.source.op, value.type, *terms)
        return self.copies[value]

    def _lanes_that_may_fault(self, statement: ir.Statement) -> Term:
        condition = statement.args[0]
        tested = args_of(condition, Op.NE)
        if tested and tested[1].number == 0 and args_of(tested[0], Op.BALLOT):
            (condition,) = args_of(tested[0], Op.BALLOT)
        _require(not condition.varying or self._truth(condition)[:-1] == _SERVED[:-1])
        lanes = self._copy(condition)
        return lanes & ~self._copy(statement.args[1]) if isinstance(statement, ir.Check) else lanes

    def start(self) -> list[ir.Statement]:
        statements, is_on = self.block.statements, self.is_on
        indexed = [s for s in statements if isinstance(s, ir.ReadIndexed | ir.WriteIndexed)]
        _require(indexed and all(each.registers[0].varying for each in indexed))
        _require(all(root_and_constant(each.args[0])[0] is self.key for each in indexed))
        doubts = [self._lanes_that_may_fault(each) for each in statements if may_fault(each)]
        doubts += (self._copy(s.args[0]) >= min(len(s.registers), _MOST_ROUNDS) for s in indexed)
        doubt = is_on.like(0)
        for each in doubts:
            doubt |= each & is_on
        indices = (is_on.value, self._copy(indexed[0].args[0]).value)
        self.out.append(ir.Probe((), indices, _note_indices))
        may_skip = ir.Value(Type.BOOL, False)
        self.out.append(ir.Probe((may_skip,), (), partial(recorder.may_skip, self.block.record)))
        is_sure = doubt.apply(Op.BALLOT, type=self.mask.type) == 0
        skips = is_sure & Term(self.builder, may_skip)
        served = skips.apply(Op.SELECT, self.mask, self.mask.like(0), type=self.mask.type)
        self._serve(served.apply(Op.LANES, type=Type.BOOL))
        self.out.append(ir.Write((), ((self.mask ^ served).value,), self.active))
        self.out.append(Skip((), (skips.value,), _count_rounds, is_ordered=True))
        return self.out

    def _serve(self, mask: Term) -> None:
        written: set[ir.Register] = set()
        for each in self.block.statements:
            match each:
                case ir.Read(register=register):
                    _require(register not in written)
                case ir.ReadIndexed():
                    result = ir.Value(each.results[0].type, True)
                    index = self._index(mask, each.args[0])
                    self.out.append(replace(each, results=(result,), args=(index,)))
                    self.copies[each.results[0]] = Term(self.builder, result)
                case ir.WriteIndexed(args=(index, lanes, value)):
                    _require(self._truth(lanes) == _SERVED)
                    args = (self._index(mask, index), mask.value, self._copy(value).value)
                    self.out.append(replace(each, args=args))
                case ir.Write(register=self.active, args=(left,)):
                    tested = args_of(self.block.selector or left, Op.NE)
                    _require(self._truth(left) == _LEFT and tested)
                    _require(tested[0] is left and tested[1].number == 0)
                case ir.Write(register=register, args=(value,)):
                    blend = args_of(value, Op.SELECT)
                    _require(blend and self._truth(blend[0]) == _SERVED)
                    _require(self.reads.get(blend[2]) is register and register not in written)
                    new = mask.apply(Op.SELECT, *map(self._copy, blend[1:]), type=value.type)
                    self.out.append(ir.Write((), (new.value,), register))
                case _:
                    _require(isinstance(each, ir.Compute | ir.Note) or may_fault(each))
            if isinstance(each, ir.Write | ir.WriteIndexed):
                written.update(registers_of(each))
        _require(self.active in written)

    def _index(self, mask: Term, index: ir.Value) -> ir.Value:
        own = self._copy(index)
        return mask.apply(Op.SELECT, own, own.like(0), type=own.type).value


def _note_indices(slice: Slice, is_on: Wire, indices: Wire) -> None:
    bits = is_on.select(indices.code.constant(Type.U64, 1) << indices.to(Type.U64), 0)
    name = f"llvm.vector.reduce.or.v{bits.lanes}i64"
    seen = slice.wave["indices"]
    seen.set(seen.get() | bits.code.intrinsic(name, Type.U64, SCALAR, bits))


def _count_rounds(slice: Slice) -> Wire:
    seen = slice.wave["indices"].get()
    slice.wave["indices"].set(0)
    return seen.intrinsic("ctpop").intrinsic("umax", 1)
