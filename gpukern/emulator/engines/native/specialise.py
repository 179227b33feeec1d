"""Copies a function with its constants carried through the registers, for one kind of launch.

This is conditional constant propagation, after Wegman and Zadeck. Where every wave starts full, it
finds the code that runs with all lanes on, whose masks and blends then fold away. Blocks keep their
numbers and registers their meanings, so a wave can move over from the original.
"""

from __future__ import annotations

from dataclasses import replace

from gpukern.emulator.engines.native.magnitudes import float_of
from gpukern.emulator.lanes import ir
from gpukern.emulator.lanes.builder import Builder, Term, args_of, root_and_constant
from gpukern.emulator.lanes.denormals import drop_needless_flushes
from gpukern.emulator.lanes.ir import Exit, Given, Op, Type
from gpukern.emulator.lanes.prune import prune

Constants = dict[ir.Register, int]


def specialised(function: ir.Function, is_full: bool) -> ir.Function:
    blocks = [ir.Block(each.address, each.last_address, 0) for each in function.blocks]
    unset = function.blocks[0].live
    known: dict[int, Constants] = {0: {each: 0 for each in unset if not each.type.is_float}}
    pending = {0}
    while pending:
        number = min(pending)
        pending.remove(number)
        copier = _Copier(known[number], is_full, function.wave_size)
        blocks[number] = copier.block(function.blocks[number])
        if number == 0 and _runs_straight_on(function, blocks[0]):
            first = function.blocks[blocks[0].successors[0]]
            steps = blocks[0].steps + first.steps
            blocks[0] = replace(copier.block(first), steps=steps, rests=False)
        for successor in blocks[number].successors:
            arriving = copier.constants(function.blocks[successor].live)
            common = dict(arriving.items() & known.get(successor, arriving).items())
            if common != known.get(successor):
                known[successor] = common
                pending.add(successor)
    result = replace(function, blocks=blocks)
    prune(result)
    drop_needless_flushes(result)
    return result


def _runs_straight_on(function: ir.Function, start: ir.Block) -> bool:
    """Whether `start` leads to a block that nothing else leads to."""
    targets = [target for block in function.blocks for target in block.successors]
    return start.exit is Exit.JUMP and targets.count(start.successors[0]) == 1


def _needs_a_lane(statement: ir.Statement) -> bool:
    """Whether the statement does nothing unless its first argument holds in some lane."""
    if isinstance(statement, ir.MemoryStatement):
        return not statement.access.scalar
    return isinstance(statement, ir.Trap)


def _clamped(op: Op, term: Term, limit: Term) -> ir.Value | None:
    """Against a constant that is neither zero nor a NaN, one comparison decides."""
    (raw,) = args_of(limit.value, Op.BITCAST) or (limit.value,)
    if raw.number is None:
        return None
    if not abs(raw.number if raw.type.is_float else float_of(int(raw.number), limit.type)) > 0:
        return None
    is_inside = term < limit if op is Op.MIN else term > limit
    return is_inside.apply(Op.SELECT, term, limit, type=term.type).value


class _Copier:
    def __init__(self, known: Constants, is_full: bool, wave_size: int) -> None:
        self.statements: list[ir.Statement] = []
        self.builder = Builder(self.statements, wave_size)
        self.is_full = is_full
        self.held = {each: self._constant(each.type, number) for each, number in known.items()}
        self.copies: dict[ir.Value, ir.Value] = {}

    def constants(self, registers: frozenset[ir.Register]) -> Constants:
        numbers = ((each, value.number) for each, value in self.held.items() if each in registers)
        return {each: number for each, number in numbers if isinstance(number, int)}

    def block(self, block: ir.Block) -> ir.Block:
        for statement in block.statements:
            self._copy(statement)
        selector = block.selector and self._of(block.selector)
        # Liveness starts afresh: in a loop, `prune` would never drop what was live before.
        copy = replace(block, statements=self.statements, selector=selector, live=frozenset())
        if block.exit is Exit.BRANCH and selector and selector.number is not None:
            taken = block.successors[0 if selector.number else 1]
            return replace(copy, exit=Exit.JUMP, selector=None, successors=(taken,))
        return copy

    def _constant(self, type: Type, number: int | float) -> ir.Value:
        return self.builder.constant(type, number).value

    def _of(self, value: ir.Value) -> ir.Value:
        if value.number is None:
            return self.copies[value]
        return self._constant(value.type, value.number)

    def _copy(self, statement: ir.Statement) -> None:
        args = tuple(map(self._of, statement.args))
        if same := self._equivalent(statement, args):
            self.copies[statement.results[0]] = same
            return
        if _needs_a_lane(statement) and args[0].number == 0:
            self.copies.update((each, self._constant(each.type, 0)) for each in statement.results)
            return
        if isinstance(statement, ir.Check) and args[1].number == 1:
            return
        results = tuple(ir.Value(each.type, each.varying) for each in statement.results)
        self.copies.update(zip(statement.results, results, strict=True))
        self.statements.append(replace(statement, args=args, results=results))
        if isinstance(statement, ir.Write):
            self.held[statement.register] = args[0]
        elif isinstance(statement, ir.WriteIndexed):
            for register in statement.registers:
                self.held.pop(register, None)

    def _equivalent(self, statement: ir.Statement, args: tuple[ir.Value, ...]) -> ir.Value | None:
        match statement:
            case ir.Compute(op=op, results=(result,)):
                terms = [Term(self.builder, arg) for arg in args]
                folded = self._fold_mask(op, result.type, args)
                folded = self._whole_choice(args[0], args[1]) if op is Op.PACK else folded
                folded = self._compared_as_words(*args) if op is Op.LT else folded
                if op in (Op.MIN, Op.MAX) and result.type.is_float:
                    folded = _clamped(op, *terms) or _clamped(op, *terms[::-1])
                return folded or self.builder.compute(op, result.type, *terms).value
            case ir.Read(register=register):
                return self.held.get(register)
            case ir.Permute() if not args[0].varying:
                return args[0]
            case ir.Input(given=Given.ACTIVE) if self.is_full:
                return self._constant(Type.BOOL, True)
        return None

    def _whole_choice(self, low: ir.Value, high: ir.Value, depth: int = 4) -> ir.Value | None:
        """A chip chooses between doubles by the word, and joining words is slow on the host."""
        whole = args_of(low, Op.LOW)
        if (whole and whole == args_of(high, Op.HIGH)) or not (low.varying or high.varying):
            return (
                Term(self.builder, low)
                .apply(Op.PACK, Term(self.builder, high), type=Type.U64)
                .value
            )
        lows, highs = args_of(low, Op.SELECT), args_of(high, Op.SELECT)
        if not (depth and lows and highs and lows[0] is highs[0]):
            return None
        first, second = (self._whole_choice(lows[n], highs[n], depth - 1) for n in (1, 2))
        if first is None or second is None:
            return None
        terms = (Term(self.builder, each) for each in (lows[0], first, second))
        return self.builder.compute(Op.SELECT, Type.U64, *terms).value

    def _compared_as_words(self, left: ir.Value, limit: ir.Value) -> ir.Value | None:
        """The guard on a 64-bit index that is only a word: `word + c < limit`."""
        root, constant = root_and_constant(left)
        if left.type.width != 64 or left.type.is_float or not root or limit.number is None:
            return None
        (wide,) = args_of(root, Op.BITCAST) or (root,)
        words, room = args_of(wide, Op.CONVERT), limit.number - constant
        if wide.type.is_float or not (words and 0 <= constant <= 1 << 31 and 0 < room <= 1 << 31):
            return None
        word = Term(self.builder, words[0])
        if word.type is Type.U32:
            return (word < room).value
        if word.type is Type.I32 and left.type is Type.U64 and limit.number < 1 << 32:
            return (word.view(Type.U32) + constant < limit.number).value
        return None

    def _fold_mask(self, op: Op, type: Type, args: tuple[ir.Value, ...]) -> ir.Value | None:
        first = args[0]
        if op is Op.BALLOT and first.number is not None:
            return self._constant(type, -first.number)
        if op is Op.LANES and first.number in (0, (1 << first.type.width) - 1):
            return self._constant(Type.BOOL, bool(first.number))
        if op is Op.AND:
            for one, other in (args, args[::-1]):
                if one.number == (1 << type.width) - 1:
                    return other
        return None
