"""The memory that Python and the generated code share.

A task runs one group at a time. Its block of memory holds a `Task`, a `Window` for each access, the
invariants, the exchange, the bounce buffers, the operands of one cross-lane statement, the values
that cross segments and a block's notes; then each `Wave` with its registers; then LDS and private
memory. All that a wave needs between blocks is there, so it can stop at any.
"""

from __future__ import annotations

import ctypes
from ctypes import Structure, c_uint32, c_uint64
from dataclasses import dataclass
from enum import IntEnum

from gpukern.core.binary import Space, Variable
from gpukern.core.chips import round_up
from gpukern.core.guards import MAX_SHOWN
from gpukern.emulator.engines.native import parts, segments
from gpukern.emulator.engines.native.invariants import Formula, Word
from gpukern.emulator.engines.native.writer import Cell, Pointer
from gpukern.emulator.lanes import ir
from gpukern.emulator.lanes.ir import Exit, Given, Type

CACHE_LINE = 64
WIDTHS = WIDEST, USUAL_WIDTH, NARROWEST = 32, 16, 8
"""The lanes of a slice."""
EXCHANGE_ROW = WIDEST * Type.U64.size
"""The bytes for one operand of a slice, on its way to or from a lane-by-lane access."""
_EXCHANGE_ROWS = 17
BOUNCE_BYTES = 4096
BOUNCE_BUFFERS = 8
"""For the groups of loads in one segment. The wave has as many as its slices do."""
END_OF_REGIONS = (1 << 64) - 1


class Status(IntEnum):
    READY = 0
    WAITING = 1
    ENDED = 2
    FAULTED = 3

    @property
    def bit(self) -> int:
        return 1 << self


class Task(Structure):
    _fields_ = (
        ("group", c_uint64),  # The one that runs, or will next.
        ("end", c_uint64),  # The first that is not this task's.
        ("fuel", c_uint64),  # The steps, of all waves together, after which a call returns.
        ("turn", c_uint64),  # The steps that a wave takes before the next has its turn.
        ("max_steps", c_uint64),
        ("waves", c_uint64),  # The address of the first.
        ("lds", c_uint64),
        ("cleared_bytes", c_uint64),  # Of LDS and private memory, which follows it, and so on.
        ("shadow_distance", c_uint64),  # From those two to their shadows, which come next.
        ("probes_own", c_uint64),  # The address of what probes keep for a group, which comes last.
        ("probes_shared", c_uint64),
        ("parameters", c_uint64),  # The address of each one's device address and size.
        ("regions", c_uint64),  # The address of the address of each `Reach`'s list of `Region`.
        ("traced", c_uint64),  # The address of the first `Traced` from `group` on.
        ("log_bytes", c_uint64),
        ("started", c_uint32),  # Whether `group` has begun.
        ("wave_count", c_uint32),
        ("group_size", c_uint32),
        ("one", c_uint32),  # The float 1, where LLVM cannot see it.
        ("group_id", c_uint32 * 3),
        ("group_counts", c_uint32 * 3),
        ("local_size", c_uint32 * 3),
        ("global_size", c_uint32 * 3),
    )


class Wave(Structure):
    _fields_ = (
        ("steps", c_uint64),
        ("active", c_uint64),  # The lanes that hold a work-item.
        ("entry_mask", c_uint64),  # The lanes that were on as its block began, between parts.
        ("indices", c_uint64),  # A bit for each that a waterfall loop is about to serve.
        ("local_ids", c_uint64),  # The address of its x, y and z, as vectors.
        ("scratch", c_uint64),
        ("log", c_uint64),  # Zero unless it is traced.
        ("records", c_uint64),  # The address of the first in that.
        ("fault_address", c_uint64),
        ("fault_values", c_uint64 * MAX_SHOWN),  # The bits of what a guard's message shows.
        ("fault_lane", c_uint32),
        ("first_item", c_uint32),  # The number in its group of its first lane.
        ("fault_site", c_uint32),  # Zero for none, and for a runaway.
        ("status", c_uint32),
        ("block", c_uint32),  # Where it goes on.
        ("outermost", c_uint32),  # The last block that has branched backward, of late.
    )


class Traced(Structure):
    """A group, with its first wave's `log` and `records`. A list ends with one beyond the grid."""

    _fields_ = (("group", c_uint64), ("log", c_uint64), ("records", c_uint64))


class Region(Structure):
    _fields_ = (("address", c_uint64), ("size", c_uint64), ("host", c_uint64))


class Window(Structure):
    """The region that an access went to last. An address fits if `address - start < room`."""

    _fields_ = (
        ("start", c_uint32),
        ("room", c_uint32),
        ("host", c_uint64),
        ("elements", c_uint64),  # How many aligned addresses fit.
    )


class Record:
    """A structure as generated code sees it."""

    def __init__(self, structure: type[Structure], pointer: Pointer) -> None:
        self.pointer = pointer
        self._structure = structure

    def __getitem__(self, name: str) -> Cell:
        field = getattr(self._structure, name)
        return Cell(self.pointer + field.offset, Type[f"U{8 * field.size}"])

    def along(self, name: str, dimension: int) -> Cell:
        offset = getattr(self._structure, name).offset + Type.U32.size * dimension
        return Cell(self.pointer + offset, Type.U32)

    def follow(self, name: str) -> Pointer:
        return self[name].pointer.follow()


@dataclass(frozen=True)
class Reach:
    """What decides which regions an access may touch."""

    space: Space
    intended: int | Variable | None
    writes: bool
    atomic_size: int
    """1 for an access that is no atomic."""
    padded: bool
    is_shadow: bool

    @classmethod
    def of(cls, statement: ir.MemoryStatement) -> Reach:
        access = statement.access
        atomic_size = access.element.size if isinstance(statement, ir.Atomic) else 1
        writes = segments.writes_memory(statement)
        facts = (writes, atomic_size, access.padded, access.is_shadow)
        return cls(access.space, access.intended, *facts)


@dataclass(frozen=True)
class Site:
    """A place that can fault: a statement, or else its block's indirect jump."""

    number: int
    """Sites count from 1, in the order of the code."""
    block: int
    statement: ir.Statement | None


@dataclass(frozen=True)
class Loop:
    first: int
    last: int
    """The last block that branches back to the first."""
    counter: int
    """The offset in a wave of its count of rounds, a U64, which tells which fault came first."""

    def __contains__(self, block: int) -> bool:
        return self.first <= block <= self.last


def stored_type(type: Type) -> Type:
    return Type.I32 if type is Type.BOOL else type


def operand_lists(statement: ir.CrossLane) -> list[tuple[ir.Value, ...]]:
    """Those that its code needs end to end in memory. The results are the last."""
    args = statement.args
    if not isinstance(statement, ir.MatrixProduct):
        return [*((arg,) for arg in args), statement.results]
    b, c = statement.layout.a_values, statement.layout.a_values + statement.layout.b_values
    return [args[:b], args[b:c], args[c:], statement.results]


class Frame:
    """Where one function keeps what."""

    def __init__(
        self, function: ir.Function, matters: segments.Matters, invariants: list[Word | Formula]
    ) -> None:
        self.function, self.invariants = function, invariants
        self.words = [each.address for each in invariants if isinstance(each, Word)]
        """Those of constant memory that the code takes from the list of parameters, after those."""
        self.segments = [segments.split(block, matters) for block in function.blocks]
        spans = function.loop_spans()
        self.pieces = parts.pieces_of(self.segments, spans)
        self.taken = {p: parts.scalars_taken(p, function.blocks[p.block]) for p in self.pieces}
        self.sites = _sites(function)
        self.site_numbers = {site.statement or site.block: site.number for site in self.sites}
        self.reaches: dict[Reach, ir.Access] = {}
        """Each distinct `Reach`, with one access that has it."""
        for site in self.sites:
            if isinstance(site.statement, ir.MemoryStatement):
                self.reaches.setdefault(Reach.of(site.statement), site.statement.access)
        self.granule = _granule(self.sites)
        """Private memory is interleaved: this many bytes of one lane, and then of the next."""
        self.reach_numbers = {reach: number for number, reach in enumerate(self.reaches)}

        self.wave_bytes = ctypes.sizeof(Wave)
        self.loops = [Loop(*span, self._reserve(Type.U64.size)) for span in spans]
        self.first_register = self.wave_bytes
        statements = [each for block in function.blocks for each in block.statements]
        inputs = [each for each in statements if isinstance(each, ir.Input)]
        self.invariant_of = {
            each.results[0]: each.index for each in inputs if each.given is Given.INVARIANT
        }
        indices = (each.index for each in inputs if each.given in (Given.ADDRESS, Given.SIZE))
        self.parameter_count = max(indices, default=-1) + 1
        # The longest lists come first, so that registers that are indexed lie in their order.
        lists = sorted(map(segments.registers_of, statements), key=len, reverse=True)
        used = dict.fromkeys(register for each in lists for register in each)
        ordered = sorted(used, key=lambda register: register.varying)
        self.registers = {each: self._reserve(self.size_of(each)) for each in ordered}
        self.wave_bytes = round_up(self.wave_bytes, CACHE_LINE)

        self.exchange = round_up(self.invariant(len(invariants)), CACHE_LINE)
        self.bounce_buffers = self.exchange + _EXCHANGE_ROWS * EXCHANGE_ROW
        self.operands = self.bounce_buffers + 2 * BOUNCE_BUFFERS * BOUNCE_BYTES
        """For the arguments of a cross-lane statement that are not saved end to end."""
        crossing = (each.args for each in statements if isinstance(each, ir.CrossLane))
        lane_bytes = max((len(args) * args[0].type.size for args in crossing), default=0)
        self._first_saved = self.operands + lane_bytes * function.wave_size
        self.saved: dict[ir.Value, int] = {}
        saved = {value for each in self.pieces for part in each.segments for value in part.saved}
        saved.update(*self.taken.values())
        saved_end = max(self._place_saved(block, saved) for block in function.blocks)
        self.notes = round_up(saved_end, CACHE_LINE)
        noted = max((block.record.words for block in function.blocks if block.record), default=0)
        self.task_bytes = self.notes + noted * Type.U32.size

    def size_of(self, holder: ir.Register | ir.Value) -> int:
        return stored_type(holder.type).size * (self.function.wave_size if holder.varying else 1)

    def window(self, site: int) -> int:
        return ctypes.sizeof(Task) + site * ctypes.sizeof(Window)

    def invariant(self, number: int) -> int:
        return self.window(len(self.sites) + 1) + number * Type.U64.size

    def _reserve(self, size: int) -> int:
        start = round_up(self.wave_bytes, min(size, CACHE_LINE))
        self.wave_bytes = start + size
        return start

    def _place_saved(self, block: ir.Block, saved: set[ir.Value]) -> int:
        """Blocks share the room, since no value outlives its own. Returns its end."""
        end = self._first_saved
        crossing = (each for each in block.statements if isinstance(each, ir.CrossLane))
        lists = [operand_lists(each) for each in crossing]
        ordered = [each[-1] for each in lists] + [values for each in lists for values in each[:-1]]
        for values in (*ordered, *(each.results for each in block.statements)):
            for value in values:
                if value in saved and value not in self.saved:
                    self.saved[value] = round_up(end, min(self.size_of(value), CACHE_LINE))
                    end = self.saved[value] + self.size_of(value)
        return end


def _sites(function: ir.Function) -> list[Site]:
    places: list[tuple[int, ir.Statement | None]] = []
    for number, block in enumerate(function.blocks):
        places += ((number, each) for each in block.statements if segments.may_fault(each))
        if block.exit is Exit.INDIRECT:
            places.append((number, None))
    return [Site(number, *place) for number, place in enumerate(places, start=1)]


def _granule(sites: list[Site]) -> int:
    statements = (site.statement for site in sites)
    accesses = (each.access for each in statements if isinstance(each, ir.MemoryStatement))
    sizes = [access.element.size for access in accesses if access.space is Space.PRIVATE]
    return max([Type.U32.size, *sizes])
