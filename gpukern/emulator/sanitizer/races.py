"""Finds data races: two work-items, one address, nothing that orders them, and at least one write.

Each access gets a stamp (see `stamps.py`). For each kind of access a cell keeps two: the greatest,
and the greatest with groups, warps and lanes counted backward. If any other group has been there,
one of the two shows it. If none has, the same holds for the warps of the latest epoch, and then for
the lanes. So two stamps answer for any number of accesses, and all lanes can be checked at once.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple

import numpy as np

from gpukern.core.binary import Space
from gpukern.core.chips import divide_up
from gpukern.core.signature import MESSAGE_BUFFER
from gpukern.emulator.engines.numpy.values import Lanes
from gpukern.emulator.lanes import ir
from gpukern.emulator.memory import Region
from gpukern.emulator.sanitizer.findings import Finding, Kind, Report, element, who
from gpukern.emulator.sanitizer.releases import Releases
from gpukern.emulator.sanitizer.spelling import spelling
from gpukern.emulator.sanitizer.stamps import Stamps, field_of
from gpukern.emulator.sanitizer.updates import Loads

_Action = type[ir.MemoryStatement]
_CLASHES: dict[_Action, tuple[_Action, ...]] = {
    ir.Load: (ir.Store, ir.Atomic),
    ir.Store: (ir.Store, ir.Load, ir.Atomic),
    ir.Atomic: (ir.Store, ir.Load),
}
_VERBS: dict[_Action, str] = {ir.Load: "reads", ir.Store: "writes", ir.Atomic: "atomically updates"}
_WIDEST_CELL = 4


@dataclass
class History:
    """The stamps of a stretch of memory. Each kind's are made when it first comes."""

    start: int
    size: int
    cell: int
    """The bytes of the narrowest access that the code can make to this memory."""
    stamps: dict[_Action, tuple[Lanes, Lanes]] = field(default_factory=dict)

    def of(self, action: _Action) -> tuple[Lanes, Lanes]:
        if action not in self.stamps:
            cells = divide_up(self.size, self.cell)
            self.stamps[action] = np.zeros(cells, np.uint64), np.zeros(cells, np.uint64)
        return self.stamps[action]

    @cached_property
    def readers(self) -> Lanes:
        """For each cell, a bit for each load that has read it and that feeds a store."""
        return np.zeros(divide_up(self.size, self.cell), np.uint32)


class Visit(NamedTuple):
    """One statement's accesses to one region. The arrays have an entry for each lane that is on."""

    statement: ir.MemoryStatement
    region: Region
    history: History
    addresses: Lanes
    places: Lanes
    """Each lane's distance from the history's start, in bytes."""
    stamps: Lanes


def watched(
    report: Report,
    statements: Sequence[ir.MemoryStatement],
    feeding: Mapping[ir.MemoryStatement, Loads],
) -> list[ir.MemoryStatement]:
    """A compare-and-swap tests what was read for it, so that read may race: clang's float atomics
    start so."""
    tested = {each for s, loads in feeding.items() if isinstance(s, ir.Atomic) for each in loads}
    return [each for each in statements if _is_watched(report, each.access) and each not in tested]


def _is_watched(report: Report, access: ir.Access) -> bool:
    if access.internal or access.space is Space.PRIVATE:
        return False
    location = report.spot(access.instruction).location
    return not (location and location.line in report.checks.ignored_lines)


def trusts_lockstep(report: Report) -> bool:
    """clang drops the barriers of a group of one wave. Triton has none within a wave."""
    binary = report.launch.binary
    has_one_wave = (binary.max_group_size or math.inf) <= binary.wave_size
    return binary.language == "triton" or (has_one_wave and not report.checks.warp_size)


class Races:
    def __init__(
        self,
        report: Report,
        statements: Sequence[ir.MemoryStatement],
        feeding: Mapping[ir.MemoryStatement, Loads],
        has_fences: bool,
    ) -> None:
        self._report, self._launch = report, report.launch
        self._sites = watched(report, statements, feeding)
        self._numbers = {site: number for number, site in enumerate(self._sites, 1)}
        is_triton = self._launch.binary.language == "triton"
        self._feeding = {
            store: [*filter(loads.__contains__, self._sites)]
            for store, loads in feeding.items()
            # Triton's compiler reuses its local memory, and lets several lanes write one value.
            if not (is_triton and store.access.space is Space.LOCAL)
        }
        readers = dict.fromkeys(load for loads in self._feeding.values() for load in loads)
        self._reader_bits = {load: 1 << number % 32 for number, load in enumerate(readers)}
        grid, binary, warp_size = self._launch.grid, self._launch.binary, report.checks.warp_size
        has_warp_epochs = has_fences or warp_size is not None
        self.stamps = Stamps(grid, warp_size or binary.wave_size, len(self._sites), has_warp_epochs)
        self.releases = Releases(self.stamps, grid.groups) if has_fences else None
        self._trusts_lockstep = trusts_lockstep(report)
        self._writers: set[int] | None = set() if is_triton else None
        """The waves that have written global memory. See `_without_doubtful`."""
        self._doubtful: list[tuple[Visit, Lanes, Lanes, Lanes, Lanes]] = []
        """The arguments of `_found`, and the wave that read in each case."""
        self.histories = dict(self._global_histories())
        """Only of the arrays that can be written."""

    def site(self, statement: ir.MemoryStatement) -> int:
        """The statement's number in a stamp, or 0 if it is not watched."""
        return self._numbers.get(statement, 0)

    def _global_histories(self) -> Iterator[tuple[Region, History]]:
        variables = ([region] for region in self._launch.program_data)
        for regions in (*self._launch.memory.overlapping(), *variables):
            if any(each.writable and each.name != MESSAGE_BUFFER for each in regions):
                start, end = regions[0].address, max(each.end for each in regions)
                accesses = (site.access for site in self._sites)
                near = [a for a in accesses if set(regions).intersection(self._launch.allowed(a))]
                cell = math.gcd(_cell_for(near), *(each.address - start for each in regions))
                history = History(start, end - start, cell)
                yield from ((region, history) for region in regions)

    def local_history(self, size: int) -> History:
        accesses = [site.access for site in self._sites if site.access.space is Space.LOCAL]
        return History(0, size, _cell_for(accesses))

    def visit(self, visit: Visit, changes: Lanes | None = None) -> None:
        """For a store, `changes` tells by lane and element whether memory held another value."""
        access, history = visit.statement.access, visit.history
        action, width = type(visit.statement), access.element.size // history.cell
        cells, stamps, parts = visit.places // history.cell, visit.stamps, width * access.count
        if parts > 1:
            cells, stamps = (cells[:, np.newaxis] + np.arange(parts)).ravel(), stamps.repeat(parts)
        if self._writers is not None and action is not ir.Load and access.space is Space.GLOBAL:
            self._writers.update(np.unique(self.stamps.warp_of(visit.stamps)).tolist())
        if visit.statement in self._reader_bits:
            history.readers[cells] |= self._reader_bits[visit.statement]
        is_update = self._updates(visit, cells, stamps)
        for earlier in filter(history.stamps.__contains__, _CLASHES[action]):
            matters = None
            if changes is not None and earlier is ir.Store:
                matters = changes.repeat(width) | is_update
            forward, backward = (each.take(cells) for each in history.stamps[earlier])
            self._compare(visit, stamps, (forward, backward ^ self.stamps.backward), matters)
        forward, backward = history.of(action)
        np.maximum.at(forward, cells, stamps)
        np.maximum.at(backward, cells, stamps ^ self.stamps.backward)

    def _updates(self, visit: Visit, cells: Lanes, stamps: Lanes) -> Lanes:
        """Which cells a store updates. It reports those that another work-item updates as well."""
        is_update = np.False_
        for load in self._feeding.get(visit.statement, ()):
            is_fed = visit.history.readers.take(cells) & self._reader_bits[load] != 0
            if is_fed.any() and not is_update.all():
                self._find_lost(visit, load, (is_fed & ~is_update).nonzero()[0], cells, stamps)
            is_update = is_update | is_fed
        return is_update

    def _find_lost(
        self, visit: Visit, load: ir.MemoryStatement, fed: Lanes, cells: Lanes, stamps: Lanes
    ) -> None:
        """A rival runs the same store: in this very visit, or earlier in another wave."""
        fed = fed[cells[fed].argsort(kind="stable")]
        own, rivals = stamps[fed], visit.history.of(ir.Store)[0].take(cells[fed])
        is_same_store = field_of(self.stamps.site, own ^ rivals) == 0
        is_lost = is_same_store & self._are_racing(visit, own, rivals)
        repeats = (np.diff(cells[fed]) == 0).nonzero()[0]
        is_lost[repeats + 1], rivals[repeats + 1] = True, own[repeats]
        if not is_lost.any() or not (is_lost := is_lost & self._are_heeded(own)).any():
            return
        first, parts = is_lost.argmax(), cells.size // visit.stamps.size
        lane, part = divmod(int(fed[first]), parts)
        address = int(visit.addresses[lane]) + part * visit.history.cell
        region, pair = self._region_at(visit, address), (int(own[first]), int(rivals[first]))
        make = partial(self._lost_update, load, region, address, pair)
        lines = self._lines(load, visit.statement)
        at, count = visit.statement.access.instruction, np.unique(fed[is_lost] // parts).size
        self._report.add(("lost", region.name, lines), at, count, make)
        for kind, covered in product(("race", "lockstep"), (lines, self._lines(visit.statement))):
            self._report.supersede((kind, region.name, covered))

    def _are_heeded(self, stamps: Lanes) -> Lanes:
        waves = self.stamps.item_of(stamps) // self._launch.binary.wave_size
        return self._report.heeds(field_of(self.stamps.group, stamps), waves)

    def _lines(self, *statements: ir.MemoryStatement) -> frozenset[Hashable]:
        return frozenset(self._report.spot(each.access.instruction).key for each in statements)

    def _lost_update(
        self, load: ir.MemoryStatement, region: Region, address: int, stamps: tuple[int, int]
    ) -> Finding:
        sites = self._statement(stamps[0]), load
        here, there = (self._report.spot(each.access.instruction) for each in sites)
        item, other_item = map(self.stamps.work_item, stamps)
        message = (
            f"{who(item)} and {who(other_item)} both write {element(region, address)} at "
            f"{here.text}, from what they read there at {there.text}, so an update is lost"
        )
        add = spelling(self._launch.binary.language).atomic_add
        hint = f"use an atomic, such as {add}, or let one work-item do it: a barrier cannot help"
        hint += self._about_sharing(*sites)
        other = (other_item, there.location, f"{who(other_item)} reads it here")
        return Finding("race", message, here.location, item, hint, region.name, *other)

    def _compare(
        self, visit: Visit, stamps: Lanes, others: tuple[Lanes, Lanes], matters: Lanes | None
    ) -> None:
        is_open = others[0] != 0
        if matters is not None:
            is_open &= matters
        if not is_open.any():
            return
        parts = stamps.size // visit.stamps.size
        for kind, test in (("race", self._are_racing), ("lockstep", self._are_in_lockstep)):
            for other in others:
                found = (test(visit, stamps, other) & is_open).nonzero()[0]
                if found.size:
                    is_open[found] = False
                    lanes, firsts = np.unique(found // parts, return_index=True)
                    skipped = found[firsts] % parts * visit.history.cell
                    cases = lanes, skipped, other[found[firsts]]
                    if kind == "race":
                        cases = self._without_doubtful(visit, *cases)
                    self._found(visit, kind == "race", *cases)

    def _without_doubtful(
        self, visit: Visit, lanes: Lanes, skipped: Lanes, others: Lanes
    ) -> tuple[Lanes, Lanes, Lanes]:
        """Triton gives a block that is smaller than its group to several waves. All of them read
        it, and one writes the result. So a read in the writer's group counts only once it is known
        that its own wave writes something."""
        if self._writers is None or visit.statement.access.space is not Space.GLOBAL:
            return lanes, skipped, others
        own, is_load = visit.stamps[lanes], isinstance(visit.statement, ir.Load)
        loads = [number for site, number in self._numbers.items() if isinstance(site, ir.Load)]
        has_read = is_load | np.isin(field_of(self.stamps.site, others), loads)
        readers = self.stamps.warp_of(own if is_load else others)
        waits = has_read & (field_of(self.stamps.group, own ^ others) == 0)
        if waits.any():
            waits &= [each not in self._writers for each in readers.tolist()]
        if waits.any():
            self._doubtful.append(
                (visit, lanes[waits], skipped[waits], others[waits], readers[waits])
            )
        return lanes[~waits], skipped[~waits], others[~waits]

    def finish(self) -> None:
        """Reports the races of those readers that have turned out to write."""
        writers = np.fromiter(self._writers or (), np.uint64)
        for visit, lanes, skipped, others, readers in self._doubtful:
            counts = np.isin(readers, writers)
            self._found(visit, True, lanes[counts], skipped[counts], others[counts])

    def _are_racing(self, visit: Visit, own: Lanes, others: Lanes) -> Lanes:
        are_racing = self.stamps.are_unordered(own ^ others)
        if self.releases and are_racing.any():
            are_racing &= ~self.releases.orders(visit.statement.access.space, others, own)
        return are_racing

    def _are_in_lockstep(self, visit: Visit, own: Lanes, others: Lanes) -> Lanes:
        return self.stamps.are_in_lockstep(own ^ others)

    def overwritten(self, visit: Visit, losses: Lanes) -> None:
        """Lanes of one store that meet with different values. Not even lockstep orders those.

        `losses` tells by lane and element whether memory now holds another value.
        """
        size = visit.statement.access.element.size
        places = (visit.places[:, np.newaxis] + size * np.arange(losses.shape[1])).ravel()
        lanes = losses.any(axis=1).nonzero()[0]
        skipped = size * losses[lanes].argmax(axis=1)
        winners = (~losses.ravel()).nonzero()[0]
        winners = winners[places[winners].argsort(kind="stable")]
        if not winners.size:  # Misaligned lanes can each overwrite a part of the other.
            winners = np.arange(places.size)[::-1]
        nearest = places[winners].searchsorted(visit.places[lanes] + skipped)
        rivals = winners.take(nearest, mode="clip")
        self._found(visit, True, lanes, skipped, visit.stamps[rivals // losses.shape[1]])

    def _found(
        self, visit: Visit, is_race: bool, lanes: Lanes, skipped: Lanes, others: Lanes
    ) -> None:
        """`skipped` is how far into each lane's access the two meet."""
        addresses = visit.addresses[lanes] + skipped
        sites, is_heeded = field_of(self.stamps.site, others), self._are_heeded(visit.stamps[lanes])
        for site in np.unique(sites):
            left = (sites == site) & is_heeded
            while left.any():
                first = int(left.argmax())
                address = int(addresses[first])
                region = self._region_at(visit, address)
                stamps = int(visit.stamps[lanes[first]]), int(others[first])
                alike = left & (region.address <= addresses) & (addresses < region.end)
                alike[first] = True
                self._add(is_race, region, address, stamps, int(alike.sum()))
                left &= ~alike

    def _region_at(self, visit: Visit, address: int) -> Region:
        if visit.statement.access.space is Space.LOCAL:
            return self._report.variable_at(Space.LOCAL, address)
        return visit.region

    def _add(
        self, is_race: bool, region: Region, address: int, stamps: tuple[int, int], count: int
    ) -> None:
        """Where two lines race between waves, that they also meet within one is no news."""
        report, sites = self._report, [self._statement(each) for each in stamps]
        pair, at = self._lines(*sites), sites[0].access.instruction
        race, lockstep = ("race", region.name, pair), ("lockstep", region.name, pair)
        if is_race:
            report.supersede(lockstep)
            report.add(race, at, count, lambda: self._finding("race", region, address, stamps))
        elif not (self._trusts_lockstep or any(each.access.scalar for each in sites)):
            report.add(
                lockstep, at, count, partial(self._finding, "lockstep", region, address, stamps)
            )

    def _finding(
        self, kind: Kind, region: Region, address: int, stamps: tuple[int, int]
    ) -> Finding:
        sites = [self._statement(each) for each in stamps]
        here, there = (self._report.spot(each.access.instruction) for each in sites)
        verb, other_verb = (_VERBS[type(each)] for each in sites)
        item, other_item = map(self.stamps.work_item, stamps)
        reason, hint = self._explanation(kind, stamps, here.key == there.key and verb == other_verb)
        hint += self._about_sharing(*sites) if verb == other_verb else ""
        message = (
            f"{who(item)} {verb} {element(region, address)} at {here.text}, and "
            f"{who(other_item)} {other_verb} it at {there.text}{reason}"
        )
        role = f"{who(other_item)} {other_verb} it here"
        other = (other_item, there.location, role)
        return Finding(kind, message, here.location, item, hint, region.name, *other)

    def _about_sharing(self, *sites: ir.MemoryStatement) -> str:
        is_local = sites[0].access.space is Space.LOCAL
        return spelling(self._launch.binary.language).about_sharing * is_local

    def _statement(self, stamp: int) -> ir.MemoryStatement:
        return self._sites[self.stamps.site.get(stamp) - 1]

    def _explanation(self, kind: Kind, stamps: tuple[int, int], is_one: bool) -> tuple[str, str]:
        """The end of the message, and the hint."""
        space = self._statement(stamps[0]).access.space
        words = spelling(self._launch.binary.language)
        barrier = words.barrier.format(space.name)
        if kind == "lockstep":
            barrier = words.warp_barrier or barrier
            hint = f"put {barrier} between them: no language promises lockstep, or a wave's size"
            return "; only their wave's lockstep orders them", hint
        if self.stamps.group.get(stamps[0]) != self.stamps.group.get(stamps[1]):
            hint = "no barrier orders groups: use atomics, a second array, or a second launch"
            return ", from another group", hint + words.about_locks
        if is_one:
            return ", with another value", "give each work-item its own element, or use an atomic"
        hint = f"put {barrier} between them, or use atomics for both"
        which = f" that fences {space.value} memory" if words.has_partial_fences else ""
        return f", with no barrier between{which}", hint


def _cell_for(accesses: Sequence[ir.Access]) -> int:
    return math.gcd(_WIDEST_CELL, *(each.element.size for each in accesses))
