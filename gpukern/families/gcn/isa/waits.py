"""Finds the `s_waitcnt` and `s_nop` instructions that GCN 1.0 code still needs.

The hardware does not check whether a load has arrived, nor whether a scalar register that the
vector ALU wrote has reached the other units. One forward dataflow tracks both, for the back end,
which adds what is missing, and for the emulator, which refuses it.

`counters.py` and `hazards/` do the same for CDNA3 and RDNA3, whose rules are quite different.

Sources: CLRX's `GcnInstrsSopp.md` for the counters; LLVM's `GCNHazardRecognizer.cpp` for the idle
slots.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

from gpukern.families.gcn.isa.counters import missing_counts
from gpukern.families.gcn.isa.hazards import missing_wait_states
from gpukern.families.gcn.isa.instruction import Instruction, awaited_counts, waitcnt
from gpukern.families.gcn.isa.omission import Omission
from gpukern.families.gcn.isa.opcodes import Unit
from gpukern.families.gcn.isa.operands import EXEC, VCC, Register
from gpukern.families.gcn.isa.program import Program
from gpukern.families.gcn.isa.table import GCN1

WAIT_COUNTS = GCN1.traits.encodings.wait_counts
LDS_CONTENTS = Register(-1)
"""Stands for LDS itself, which stores write and barriers read."""

_LONGEST_HAZARD = 5


class Event(Enum):
    """Something that an instruction starts, and the counter that tells when it is over."""

    BUFFER_LOAD = "vmcnt", "a buffer load"
    STORE_DATA = "expcnt", "a store"  # It reads its data some time after it is issued.
    EXPORT_DATA = "expcnt", "an export"
    LDS_ACCESS = "lgkmcnt", "an LDS access"
    SCALAR_LOAD = "lgkmcnt", "a scalar load"  # These alone finish out of order.

    def __init__(self, counter: str, description: str) -> None:
        self.counter = counter
        self.description = description

    __hash__ = object.__hash__


@dataclass(frozen=True, slots=True)
class Hazard:
    """One reason why an instruction cannot go yet."""

    register: Register
    cause: int
    """The index of the instruction that it must wait for."""
    event: Event | None
    """None if it needs idle slots, not a counter."""
    count: int
    """What the counter must fall to, or the number of idle slots."""

    @property
    def reason(self) -> str:
        """With `{}` for the cause."""
        if self.event is None:
            return f"reads {self.register} too soon after {{}} wrote it"
        if self.register == LDS_CONTENTS:
            return "does not wait for {} to finish"
        if self.event.counter == "expcnt":
            return f"overwrites {self.register} before {{}} has read it"
        return f"uses {self.register} before {{}} has loaded it"


@dataclass(frozen=True)
class Need:
    """What must come right before one instruction."""

    hazards: tuple[Hazard, ...]

    @property
    def counts(self) -> dict[str, int]:
        counts: dict[str, int] = {}
        for hazard in self.hazards:
            if hazard.event:
                counter = hazard.event.counter
                counts[counter] = min(hazard.count, counts.get(counter, hazard.count))
        return counts

    @property
    def idle_slots(self) -> int:
        """Beyond the one that the `s_waitcnt`, if any, takes."""
        slots = max((hazard.count for hazard in self.hazards if not hazard.event), default=0)
        return max(0, slots - bool(self.counts))

    def instructions(self) -> list[Instruction]:
        cure = [waitcnt(**self.counts)] if self.counts else []
        if self.idle_slots:
            cure.append(Instruction.of("s_nop", immediate=self.idle_slots - 1))
        return cure


def missing_waits(program: Program, cautious: bool = False) -> dict[int, Need]:
    """By instruction index, each on the assumption that the earlier ones are met.

    `cautious` also keeps five slots between a vector instruction that writes a scalar register and
    a buffer instruction that reads it. LLVM does so only from GCN 1.2 on. It keeps four between a
    scalar write to a descriptor and an `s_buffer_load` through it, where LLVM's `checkSMRDHazards`
    says that some are needed. Nor does it count on what Catalyst's code shows to be safe: see
    `_InFlight.forget_the_safe`.
    """
    needs: dict[int, Need] = {}
    entries = {0: _InFlight()}
    pending = [0]
    while pending:
        block = program.blocks.get(heapq.heappop(pending))
        if block is None:
            continue
        state = entries[block.start].copy()
        for index in range(block.start, block.end):
            needs.pop(index, None)
            if need := state.step(index, program.instructions[index], cautious):
                needs[index] = need
        for successor in block.successors:
            is_new = successor not in entries
            grew = entries.setdefault(successor, _InFlight()).absorb(state)
            if (is_new or grew) and successor not in pending:
                heapq.heappush(pending, successor)
    return dict(sorted(needs.items()))


def omissions(program: Program, cautious: bool = False) -> Iterator[Omission]:
    """On any generation. `cautious` is as for `missing_waits`."""
    if program.instructions and program.instructions[0].opcode.isa is not GCN1:
        yield from missing_counts(program)
        yield from missing_wait_states(program)
        return
    for index, need in missing_waits(program, cautious).items():
        hazard = need.hazards[0]
        yield Omission(index, hazard.cause, hazard.reason, tuple(need.instructions()))


def with_waits(program: Program) -> Program:
    """The program with all that it needs. On GCN 1.0 each new instruction's `tag` is its `Need`."""
    if program.instructions and program.instructions[0].opcode.isa is not GCN1:
        program = _with(program, {each.at: each.cure for each in missing_counts(program)})
        while cures := {each.at: each.cure for each in missing_wait_states(program)}:
            program = _with(program, cures)
        return program
    needs = missing_waits(program, cautious=True).items()
    return _with(
        program, {n: [replace(e, tag=need) for e in need.instructions()] for n, need in needs}
    )


def _with(program: Program, cures: Mapping[int, Sequence[Instruction]]) -> Program:
    instructions: list[Instruction] = []
    places = []
    for index, instruction in enumerate(program.instructions):
        places.append(len(instructions))
        instructions += (*cures.get(index, ()), instruction)
    places.append(len(instructions))
    return Program(instructions, {label: places[index] for label, index in program.labels.items()})


class _Lanes(Enum):
    """The lanes that an unfinished load will write, compared with those that are on."""

    SAME = auto()
    OTHERS = auto()
    ANY = auto()


class _Entry(NamedTuple):
    """An unfinished operation on one register."""

    cause: int
    age: int = 0
    """How many later operations of its kind must finish after it; for `written`, slots passed."""
    buffer_age: int = 0
    """For a store's data: the same by `vmcnt`, since a finished store has surely read it."""
    lanes: _Lanes = _Lanes.SAME


_Table = dict[int, _Entry]


@dataclass
class _InFlight:
    """What may be unfinished at one point of the code, by register code."""

    events: dict[Event, _Table] = field(default_factory=lambda: {event: {} for event in Event})
    written: _Table = field(default_factory=dict)
    """Scalar registers that the vector ALU wrote a moment ago."""
    computed: _Table = field(default_factory=dict)
    """Those that the scalar ALU wrote a moment ago."""

    def copy(self) -> _InFlight:
        events = {event: dict(table) for event, table in self.events.items()}
        return _InFlight(events, dict(self.written), dict(self.computed))

    def absorb(self, other: _InFlight) -> bool:
        """Allows for `other` too. Returns whether that changed anything."""
        grew = _absorb(self.written, other.written) | _absorb(self.computed, other.computed)
        for event, table in self.events.items():
            grew |= _absorb(table, other.events[event])
        return grew

    def step(self, index: int, instruction: Instruction, cautious: bool) -> Need | None:
        writes = _codes(instruction.writes())
        hazards = self._unfinished(instruction, writes, cautious) + self._too_fresh(
            instruction, cautious
        )
        need = Need(tuple(hazards)) if hazards else None
        for cure in need.instructions() if need else ():
            self._issue(index, cure, [])
        if not cautious:
            self.forget_the_safe(instruction, writes)
        self._issue(index, instruction, writes)
        return need

    def forget_the_safe(self, instruction: Instruction, writes: list[int]) -> None:
        unit = instruction.opcode.unit
        if event := _IN_ORDER.get(unit):  # A full counter holds it until the oldest is over.
            oldest = WAIT_COUNTS[event.counter].ones - 1
            self.events[event] = {c: e for c, e in self.events[event].items() if e.age < oldest}
        if unit is Unit.SALU:  # What it writes is no longer the vector ALU's.
            self.written = {code: e for code, e in self.written.items() if code not in writes}
        if _is_else(instruction):
            self.events[Event.STORE_DATA] = {}  # Other lanes write from here on.
        if any(code in EXEC.codes for code in writes):
            self._change_lanes(instruction)

    def _change_lanes(self, instruction: Instruction) -> None:
        apart = _Lanes.SAME if _is_else(instruction) else None
        apart = _Lanes.OTHERS if instruction.only_switches_off() else apart
        for event in _IN_ORDER.values():
            self.events[event] = {
                code: entry._replace(lanes=_Lanes.OTHERS if entry.lanes is apart else _Lanes.ANY)
                for code, entry in self.events[event].items()
            }

    def _unfinished(
        self, instruction: Instruction, writes: list[int], cautious: bool
    ) -> list[Hazard]:
        if not any(self.events.values()):
            return []
        opcode = instruction.opcode
        reads = _codes([LDS_CONTENTS] if opcode.routine == "barrier" else instruction.reads())
        hazards = []
        for event, table in self.events.items():
            if not table:
                continue
            if opcode.routine.startswith("move_"):
                touched = list(table) if cautious else _indexed(instruction, table)
                touched = [code for code in touched if code != LDS_CONTENTS.code]
            elif event.counter == "expcnt":
                touched = writes
            elif _IN_ORDER.get(opcode.unit) is event:
                touched = reads
            else:
                touched = reads + [c for c in writes if not _is_apart(table.get(c), instruction)]
            if event is Event.BUFFER_LOAD and opcode.unit is Unit.LDS:
                touched = [*touched, LDS_CONTENTS.code]
            for code in table.keys() & touched:
                hazards.append(Hazard(Register(code), table[code].cause, event, table[code].age))
        return hazards

    def _too_fresh(self, instruction: Instruction, cautious: bool) -> list[Hazard]:
        hazards = []
        if self.written:
            hazards += _fresh(self.written, *_slow_reads(instruction, cautious))
        if cautious and instruction.opcode.name.startswith("s_buffer_load"):
            descriptor = [each for each in instruction.srcs[:1] if isinstance(each, Register)]
            hazards += _fresh(self.computed, descriptor, 4)
        return hazards

    def _issue(self, index: int, instruction: Instruction, writes: list[int]) -> None:
        opcode = instruction.opcode
        if self.written or self.computed:
            slots = instruction.issue_slots
            self.written, self.computed = _aged(self.written, slots), _aged(self.computed, slots)
        started = dict.fromkeys(writes, _Entry(index))
        if opcode.unit is Unit.VALU:
            self.written |= {code: e for code, e in started.items() if not Register(code).is_vector}
        elif opcode.unit is Unit.SALU and started:
            self.computed |= started
        elif opcode.unit is Unit.SMEM:
            self.events[Event.SCALAR_LOAD] |= started
        elif opcode.unit is Unit.LDS:
            if opcode.routine not in ("load", "load_two", "swizzle"):
                started[LDS_CONTENTS.code] = _Entry(index)
            self._queue(Event.LDS_ACCESS, started)
        elif opcode.unit is Unit.VMEM:
            if instruction.lds:
                started[LDS_CONTENTS.code] = _Entry(index)
            self._queue(Event.BUFFER_LOAD, started)
            self._issue_store(index, instruction)
        elif opcode.unit is Unit.EXPORT:
            data = (each for each in instruction.srcs if isinstance(each, Register))
            self._queue(Event.EXPORT_DATA, dict.fromkeys(_codes(data), _Entry(index)))
        elif opcode.name == "s_waitcnt":
            self._wait(awaited_counts(instruction))

    def _queue(self, event: Event, started: _Table) -> None:
        limit = WAIT_COUNTS[event.counter].ones - 1  # All ones would mean no wait.
        older = self.events[event].items()
        aged = {code: _Entry(e.cause, min(e.age + 1, limit), 0, e.lanes) for code, e in older}
        self.events[event] = aged | started

    def _issue_store(self, index: int, instruction: Instruction) -> None:
        data = instruction.srcs[0] if instruction.srcs and not instruction.dsts else None
        # `expcnt` cannot overflow: a store waits for room, so the oldest have read their data.
        table = {
            code: _Entry(entry.cause, entry.age + bool(data), entry.buffer_age + 1)
            for code, entry in self.events[Event.STORE_DATA].items()
            if entry.age + bool(data) < WAIT_COUNTS["expcnt"].ones
        }
        if isinstance(data, Register):
            table |= dict.fromkeys(data.codes, _Entry(index))
        self.events[Event.STORE_DATA] = table

    def _wait(self, counts: dict[str, int]) -> None:
        for event, table in self.events.items():
            if event.counter in counts:
                count = counts[event.counter]
                self.events[event] = {code: e for code, e in table.items() if e.age < count}
        if "vmcnt" in counts:
            stores = self.events[Event.STORE_DATA].items()
            left = {code: entry for code, entry in stores if entry.buffer_age < counts["vmcnt"]}
            self.events[Event.STORE_DATA] = left


_IN_ORDER = {Unit.VMEM: Event.BUFFER_LOAD, Unit.LDS: Event.LDS_ACCESS}
"""A load may overwrite the result of an unfinished one from the same queue."""


def _aged(table: _Table, slots: int) -> _Table:
    aged = ((code, entry.cause, entry.age + slots) for code, entry in table.items())
    return {code: _Entry(cause, age) for code, cause, age in aged if age < _LONGEST_HAZARD}


def _fresh(table: _Table, registers: list[Register], slots: int) -> list[Hazard]:
    """For the registers that were written fewer than `slots` ago."""
    fresh = ((code, table[code]) for code in _codes(registers) if code in table)
    return [Hazard(Register(c), e.cause, None, slots - e.age) for c, e in fresh if e.age < slots]


def _is_else(instruction: Instruction) -> bool:
    is_inverse = instruction.opcode.name == "s_andn2_b64"
    return is_inverse and instruction.dsts[0] == instruction.srcs[1] == EXEC


def _is_apart(load: _Entry | None, writer: Instruction) -> bool:
    """Whether the two write different lanes of the register."""
    return load is not None and load.lanes is _Lanes.OTHERS and writer.opcode.obeys_exec


def _slow_reads(instruction: Instruction, cautious: bool) -> tuple[list[Register], int]:
    """Registers that it reads early, and how many slots after a vector write it may do so."""
    opcode = instruction.opcode
    sources = [each for each in instruction.srcs if isinstance(each, Register)]
    if opcode.unit is Unit.SMEM:
        return sources, 4
    if opcode.unit is Unit.VMEM and cautious:
        return sources, 5
    if opcode.crosses_lanes:
        return [each for each in instruction.srcs[1:] if isinstance(each, Register)], 4
    if opcode.unit is Unit.VALU and VCC in opcode.implicit_reads:
        return [VCC], 4
    return [], 0


def _indexed(instruction: Instruction, codes: Iterable[int]) -> list[int]:
    """Those that an indexed move could touch: M0 counts up from the register that it names."""
    routine, named = (
        instruction.opcode.routine,
        _codes([*instruction.reads(), *instruction.writes()]),
    )
    bases = {"move_to": instruction.dsts, "move_from": instruction.srcs}.get(routine)
    first = min((each.code for each in bases or () if isinstance(each, Register)), default=0)
    return [code for code in codes if code >= first or code in named]


def _codes(registers: Iterable[Register]) -> list[int]:
    return [code for register in registers for code in register.codes]


def _absorb(table: _Table, other: _Table) -> bool:
    grew = False
    for code, entry in other.items():
        known = table.get(code)
        lanes = entry.lanes if known is None or known.lanes is entry.lanes else _Lanes.ANY
        is_younger = known is None or entry.age < known.age or entry.buffer_age < known.buffer_age
        if is_younger or (known and known.lanes is not lanes):
            known = known or entry
            ages = min(entry.age, known.age), min(entry.buffer_age, known.buffer_age)
            table[code] = _Entry(entry.cause, *ages, lanes)
            grew = True
    return grew
