"""Translates IL's instructions across a wave or a group, and its products of tiles.

Those of a wave become `Collective` statements. Those of a group are built from them, with a slot of
LDS for each wave and two barriers.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from gpukern.core import abi
from gpukern.core.binary import Space, Unset
from gpukern.core.chips import Feature, divide_up
from gpukern.core.diagnostics import CompileError
from gpukern.core.guards import Rule
from gpukern.il.model import Instruction
from gpukern.il.opcodes import Type
from gpukern.ir import groups, wide
from gpukern.ir.builder import Values
from gpukern.ir.combiners import COMBINERS, Combiner
from gpukern.ir.construct.memory import Words, components
from gpukern.ir.construct.registers import Registers
from gpukern.ir.construct.unset import Marks
from gpukern.ir.model import TRUE, ZERO, Access, Across, Fence, Value, const
from gpukern.ir.ops import WORD

_KINDS = {"reduce": Across.REDUCE, "scan": Across.SCAN, "exscan": Across.EXCLUSIVE_SCAN}
_TILE = 16
_SLOT_BYTES = 8
_WHOLE_WAVE = Rule.of(
    f"x0 == x1 == {2**32 - 1}",
    "multiplies tiles while some lanes of its wave are off",
    "every lane must take part: launch groups of whole waves, and branch only by the wave",
)
_IN_GROUP = Rule.of(
    "x0 < x1",
    "broadcasts from work-item {0} of a group of {1}",
    "name a work-item by its local id",
    "x0",
    "x1",
)


class Lanes:
    def __init__(self, registers: Registers, marks: Marks | None) -> None:
        self._registers, self._b, self._marks = registers, registers.builder, marks
        self._chip, self._size = registers.hardware.chip, registers.hardware.wave_size
        self._group_size = registers.resources.module.group_size
        self._upper_sums: dict[int, Values] = {}
        """By the position in the IL at which a `tile_upper` may ask for them."""
        self._per_value: dict[str, Callable[..., Sequence[Value]]] = {
            "wave_size": lambda: [const(self._size)],
            "wave_lane": lambda: [self._lane()],
            "wave_id": self._wave_for_all,
            "wave_count": lambda: [self._wave_count()],
            "wave_ballot": lambda x: self._ballot(self._b.ine(x, 0)),
            "wave_first": lambda x: self._b.collective(Across.FIRST, [x], 1),
            "wave_shuffle": self._shuffle,
            "group_broadcast": self._group_broadcast,
        }

    def translate(self, instruction: Instruction) -> None:
        self._registers.start_instruction()
        if instruction.destination is None:
            self._barrier("memory" in instruction.controls)
        elif instruction.opcode.name.startswith("tile"):
            self._registers.write(instruction.destination, dict(enumerate(self._tile(instruction))))
        else:
            self._registers.write(instruction.destination, self._each(instruction))

    def _each(self, instruction: Instruction) -> Words:
        """A 64-bit result is computed once, from xy or x, and goes to either half."""
        opcode = instruction.opcode
        meaning = self._per_value.get(opcode.name) or partial(self._combined, opcode.name)

        def words(component: int) -> Sequence[Value]:
            pairs = zip(instruction.sources, opcode.sources, strict=True)
            read = [(self._registers.read(*each, component), each[1]) for each in pairs]
            parts = (wide.split(self._b, x) if kind.is_pair else (x,) for x, kind in read)
            return meaning(*(word for part in parts for word in part))

        if opcode.result and opcode.result.is_pair:
            return dict(enumerate([*words(0)] * 2))
        return {n: words(n)[0] for n in components(instruction)}

    def _lane(self) -> Value:
        return self._b.lane_id(self._size - 1)

    def _wave(self) -> Value:
        if groups.most_items(self._group_size) <= self._size:
            return ZERO
        return self._b.ushr(groups.item_number(self._b, self._group_size), self._shift)

    def _wave_for_all(self) -> Sequence[Value]:
        """Only the first lane's number is known to be uniform, and so gets a scalar register."""
        if Feature.SCALAR_REGISTERS not in self._chip.features:
            return [self._wave()]
        return self._b.collective(Across.FIRST, [self._wave()], 1)

    def _wave_count(self) -> Value:
        items = groups.item_count(self._b, self._group_size)
        return self._b.ushr(self._b.iadd(items, self._size - 1), self._shift)

    @property
    def _shift(self) -> int:
        return self._size.bit_length() - 1

    def _ballot(self, holds: Value) -> Sequence[Value]:
        return (*self._b.collective(Across.BALLOT, [holds], self._size // 32), ZERO)[:2]

    def _shuffle(self, value: Value, lane: Value) -> Sequence[Value]:
        """In the sanitizer's build, a lane that is off gives a value that was never set."""
        b = self._b
        (found,) = b.collective(Across.SHUFFLE, [b.iand(lane, self._size - 1), value], 1)
        if not self._marks:
            return [found]
        low, high = self._ballot(TRUE)
        bit = b.iand(b.ushr(b.select(b.ult(lane, 32), low, high), lane), 1)
        unset = Unset("a shuffle", b.origin.location, is_shuffle=True)
        nothing = self._marks.word(b, self._registers.resources, unset)
        return [b.select(b.band(b.ine(bit, 0), b.ult(lane, self._size)), found, nothing)]

    def _barrier(self, orders_global: bool) -> None:
        """Lanes run in lockstep, so only the order of accesses matters, and the sanitizer."""
        b = self._b
        fence = Fence(frozenset([Space.LOCAL, *[Space.GLOBAL] * orders_global]), False, b.origin)
        b.add(fence)
        if self._marks and Feature.SHARED_LDS in self._chip.features:
            self._marks.has_wave_barriers = True
            address = const(abi.SYNC_WARP_TAG * abi.TAG_UNIT)
            b.access(Access(Space.LOCAL, (address,), volatile=True), [address, ZERO], 0)
            b.add(Fence(fence.spaces, False, b.origin))

    def _combined(self, name: str, *words: Value) -> Sequence[Value]:
        scope, kind, combiner = name.split("_")
        in_wave = self._b.collective(_KINDS[kind], words, len(words), combiner)
        if scope == "wave" or groups.most_items(self._group_size) <= self._size:
            return in_wave
        if kind == "reduce":
            return self._over_waves(COMBINERS[combiner], in_wave, None)
        total = self._b.collective(Across.REDUCE, words, len(words), combiner)
        before = self._over_waves(COMBINERS[combiner], total, self._wave())
        return COMBINERS[combiner].apply(self._b, before, in_wave)

    def _slot(self, number: Value, data: Values = (), results: int = 0) -> Sequence[Value]:
        b, waves = self._b, divide_up(groups.most_items(self._group_size), self._size)
        start = b.variable(self._registers.resources.wave_slots(waves * _SLOT_BYTES))
        address = b.iadd(start, b.imul(number, _SLOT_BYTES))
        return b.access(Access(Space.LOCAL, (address,)), [address, *data], results)

    def _publish(self, writes: Value, slot: Value, words: Values) -> None:
        """The first barrier waits for those who still read what the slots held before."""
        b = self._b
        b.add(Fence(frozenset([Space.LOCAL]), True, b.origin))
        b.if_(writes, lambda: self._slot(slot, words), tuple)
        b.add(Fence(frozenset([Space.LOCAL]), True, b.origin))

    def _over_waves(self, combiner: Combiner, total: Values, end: Value | None) -> Sequence[Value]:
        """Combines the totals of the waves before `end`, or of all, from the first to the last."""
        b, count = self._b, self._wave_count()
        self._publish(b.ieq(self._lane(), 0), self._wave(), total)

        def one_wave(params: Values) -> Values:
            wave, *so_far = params
            b.break_if(b.uge(wave, count), so_far)
            joined = combiner.apply(b, so_far, self._slot(wave, results=combiner.words))
            counts = TRUE if end is None else b.ult(wave, end)
            pairs = zip(joined, so_far, strict=True)
            return [b.iadd(wave, 1), *(b.select(counts, *pair) for pair in pairs)]

        starts = [ZERO, *combiner.constant(combiner.neutral)]
        return b.loop(starts, one_wave, [WORD] * combiner.words)

    def _group_broadcast(self, value: Value, item: Value) -> Sequence[Value]:
        b = self._b
        b.guard(_IN_GROUP, [item, groups.item_count(b, self._group_size)])
        self._publish(b.ieq(groups.item_number(b, self._group_size), item), ZERO, [value])
        return self._slot(ZERO, results=1)

    def _tile(self, instruction: Instruction) -> Values:
        name, position = instruction.opcode.name, self._b.origin.il_index
        if name == "tile_layout":
            return self._tile_layout()
        if name == "tile_upper":
            if position not in self._upper_sums:
                hint = "it gives the other four sums of the instruction just before it"
                raise CompileError("'tile_upper' follows no tile_mad", instruction.location, hint)
            return self._upper_sums[position]
        sums = [*self._tile_product(instruction), *[ZERO] * 4]
        self._upper_sums[position + 1] = sums[4:8]
        return sums[:4]

    @property
    def _tile_inputs(self) -> int:
        """Without a matrix unit the product is refused later, so any layout will do."""
        return self._chip.tile_inputs or _TILE

    def _tile_layout(self) -> Values:
        b, inputs, rows_of_lanes = self._b, self._tile_inputs, self._size // _TILE
        row = b.ushr(self._lane(), 4)
        first_input = b.iand(b.imul(row, inputs), _TILE - 1)
        if self._chip.interleaves_tile_rows:
            return [first_input, const(inputs), row, const(rows_of_lanes)]
        return [first_input, const(inputs), b.imul(row, _TILE // rows_of_lanes), const(1)]

    def _tile_product(self, instruction: Instruction) -> Values:
        """The instruction writes the registers of lanes that are off too: hence the guard."""
        b, read = self._b, self._registers.read
        words = [read(source, Type.INT, n) for source in instruction.sources[:4] for n in range(4)]
        sums = [read(source, Type.FLOAT, n) for source in instruction.sources[4:] for n in range(4)]
        inputs, count = self._tile_inputs // 2, _TILE * _TILE // self._size
        on = self._ballot(TRUE)
        b.guard(_WHOLE_WAVE, [on[0], on[self._size // 32 - 1]])
        args = [*words[:inputs], *words[8 : 8 + inputs], *sums[:count]]
        return b.collective(Across.TILE, args, count, instruction.opcode.name.rpartition("_")[2])
