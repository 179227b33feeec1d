"""Decides whether some instructions can share a bundle, and in which slots and channels."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from gpukern.codegen.allocation import CHANNELS
from gpukern.codegen.machine import MachineOp, Span, Word
from gpukern.core.binary import Origin
from gpukern.core.chips import Generation, divide_up
from gpukern.families.vliw import isa
from gpukern.families.vliw.chips import CAYMAN
from gpukern.families.vliw.codegen.code import Alu, IndexedMove, Part
from gpukern.families.vliw.isa import Constant, Format, Literal, T


@dataclass(slots=True)
class Slot:
    """One slot's share of an instruction."""

    alu: Alu
    reads: tuple[isa.Word, ...]
    gives: Word | None = None

    @property
    def parts(self) -> list[Part]:
        return [self.alu.sources[operand].parts[half] for operand, half in self.reads]

    @property
    def reads_indexed(self) -> bool:
        return isinstance(self.alu, IndexedMove) and not self.alu.is_store

    @property
    def writes_indexed(self) -> bool:
        return isinstance(self.alu, IndexedMove) and self.alu.is_store


class Bundle(MachineOp):
    """To the register allocator, one operation. What it takes from PV or PS is not a use."""

    __slots__ = ("forwarded", "phases", "slots")

    def __init__(
        self, slots: dict[int, Slot], phases: dict[Span, int], forwarded: Mapping[Word, int]
    ) -> None:
        self.slots, self.phases, self.forwarded = slots, phases, forwarded
        defs = [slot.gives for slot in slots.values() if slot.gives and not slot.writes_indexed]
        uses = [word for slot in slots.values() for word in slot.alu.uses if word not in forwarded]
        for alu in dict.fromkeys(slot.alu for slot in slots.values()):
            if isinstance(alu, IndexedMove):
                defs += alu.array if alu.is_store else ()
                uses += alu.array
        super().__init__(tuple(defs), tuple(uses), Origin())

    @property
    def results(self) -> dict[Word, int]:
        """The bundle's results, each with the slot by which the next bundle can name it."""
        plain = ((n, slot) for n, slot in self.slots.items() if not slot.writes_indexed)
        return {slot.gives: number for number, slot in plain if slot.gives}


def phases_of(span: Span) -> Sequence[int]:
    """The channels in which it can start."""
    if span.phase is not None:
        return (span.phase,)
    return range(0, CHANNELS - (len(span.words) - 1) % CHANNELS, span.alignment)


def channel_of(word: Word) -> int:
    assert word.span.phase is not None
    return _channel(word, word.span.phase)


def _channel(word: Word, phase: int) -> int:
    """Only an array is longer than one register."""
    return (phase + word.offset) % CHANNELS


class OpenBundle:
    """A bundle that is being filled."""

    def __init__(
        self,
        generation: Generation,
        forwarded: Mapping[Word, int],
        lines: frozenset[tuple[int, int]],
        channel_order: Sequence[int],
    ) -> None:
        self.generation, self.forwarded = generation, forwarded
        self.lines = lines
        """The lines of the constant cache that the whole clause locks."""
        self.channel_order = channel_order
        """Emptiest first, which keeps the number of registers down."""
        self.members: list[Alu] = []
        self.written: set[Word] = set()
        self.literals: set[Literal] = set()
        self.ports: set[tuple[int, int, int]] = set()
        self.slots: dict[int, Slot] = {}
        self.phases: dict[Span, int] = {}
        self.width = T + (generation is not CAYMAN)

    @property
    def size(self) -> int:
        return len(self.slots) + divide_up(len(self.literals), 2)

    def close(self) -> Bundle:
        for span, phase in self.phases.items():
            span.phase = phase
        return Bundle(dict(sorted(self.slots.items())), self.phases, self.forwarded)

    def try_add(self, alu: Alu) -> bool:
        if not (self.written.isdisjoint(alu.uses) and self.written.isdisjoint(alu.defs)):
            return False
        for shares in (_is_lds, _uses_a0):
            if shares(alu) and any(map(shares, self.members)):
                return False
        if T in self.slots and alu.form(self.generation).places == ((T,),) and self._t_is_needed():
            return False
        parts = [part for source in alu.sources for part in source.parts]
        literals = self.literals | {p for p in parts if isinstance(p, Literal) and not p.is_inline}
        constants = [part for part in parts if isinstance(part, Constant)]
        ports = self.ports | {each.port for each in constants}
        lines = self.lines | {each.line for each in constants}
        if len(literals) > isa.MAX_LITERALS or len(ports) > isa.MAX_CONSTANT_PORTS:
            return False
        if (lines != self.lines and isa.locks_for(lines) is None) or not self._arrange(alu):
            return False
        self.members.append(alu)
        self.written.update(alu.defs)
        self.literals, self.ports, self.lines = literals, ports, lines
        return True

    def _t_is_needed(self) -> bool:
        return self.slots[T].alu.form(self.generation).places == ((T,),)

    def _arrange(self, added: Alu) -> bool:
        """Give `added` free slots. Failing that, assign all again, the most constrained first."""
        slots, phases = dict(self.slots), dict(self.phases)
        if not self._assign_slots(added, slots, phases):
            slots, phases = {}, {}
            ordered = sorted([*self.members, added], key=self._freedom)
            if not all(self._assign_slots(alu, slots, phases) for alu in ordered):
                return False
        if isa.bank_swizzles(self._reads(slots)) is None:
            return False
        self.slots, self.phases = slots, phases
        return True

    def _freedom(self, alu: Alu) -> tuple[bool, int]:
        form = alu.form(self.generation)
        channels = len(phases_of(alu.defs[0].span)) if alu.defs else CHANNELS
        return len(form.places) > T, min(channels, len(form.places))

    def _assign_slots(self, alu: Alu, slots: dict[int, Slot], phases: dict[Span, int]) -> bool:
        form = alu.form(self.generation)
        for place, phase in self._options(alu, form, slots, phases):
            if not slots.keys().isdisjoint(place):
                continue
            results = _results_by_slot(alu, form, place, phase)
            if len(results) < sum(map(len, alu.results)):
                continue
            for slot, reads in zip(place, form.reads, strict=False):
                slots[slot] = Slot(alu, reads, results.get(slot))
            phases.update((word.span, phase) for word in alu.defs)
            return True
        return False

    def _options(
        self, alu: Alu, form: isa.Form, slots: dict[int, Slot], phases: dict[Span, int]
    ) -> Iterator[tuple[tuple[int, ...], int]]:
        """Places, each with the channel where the result's span would start."""
        if not alu.defs:
            is_fixed = _is_lds(alu) or alu.opcode.routine == "barrier"
            yield from ((place, 0) for place in (form.places[:1] if is_fixed else form.places))
            return
        word = alu.defs[0]
        starts = [phases[word.span]] if word.span in phases else phases_of(word.span)
        starts = [s for c in self.channel_order if (s := (c - word.offset) % CHANNELS) in starts]
        for start in starts:
            own = _channel(word, start)
            yield from [(p, start) for p in form.places if p != (T,) and (own in p or p[1:])]
        if (T,) in form.places:
            # No bit says "t": the hardware sends there what finds its own channel's slot taken.
            is_only_t = len(form.places) == 1
            yield from (((T,), s) for s in starts if is_only_t or _channel(word, s) in slots)

    def _reads(self, slots: dict[int, Slot]) -> tuple[tuple[int, ...], ...]:
        """Words that differ count as registers that differ, which allocation can only better."""
        numbers: dict[tuple[Word, bool], int] = {}

        def read(part: Part, is_indexed: bool) -> int:
            if not isinstance(part, Word):
                return isa.read_of(part)
            if part in self.forwarded and not is_indexed:
                return isa.FORWARDED
            number = numbers.setdefault((part, is_indexed), len(numbers))
            return CHANNELS * number + channel_of(part)

        def reads(slot: Slot) -> tuple[int, ...]:
            return tuple([read(part, slot.reads_indexed) for part in slot.parts])

        return tuple(reads(slots[n]) if n in slots else () for n in range(T + 1))


def _results_by_slot(
    alu: Alu, form: isa.Form, place: tuple[int, ...], phase: int
) -> dict[int, Word]:
    """The result words that these slots can write, if their span starts in that channel."""
    results = {}
    for slot, given in zip(place, form.gives, strict=False):
        if given and alu.results:
            word = alu.results[given.operand][given.half]
            if slot in (T, _channel(word, phase)):
                results[slot] = word
    return results


def _uses_a0(alu: Alu) -> bool:
    """Mesa's `merge_inst_groups` never lets a bundle both set A0.x and index with it."""
    return isinstance(alu, IndexedMove) or alu.opcode.routine == "set_address"


def _is_lds(alu: Alu) -> bool:
    return alu.opcode.format is Format.LDS
