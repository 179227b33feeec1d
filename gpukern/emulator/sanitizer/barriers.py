"""Counts barriers, and finds those that not all work-items of a group reach together."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from gpukern.core.binary import Space
from gpukern.emulator.engines.numpy.batch import Batch
from gpukern.emulator.engines.numpy.values import Lanes
from gpukern.emulator.engines.numpy.wave_set import spread
from gpukern.emulator.faults import WorkItem
from gpukern.emulator.sanitizer.findings import Finding, Report, who

_SHARED = (Space.LOCAL, Space.GLOBAL)
_HINT = (
    "every work-item of a group must reach the same barrier, as often as the others: move it out "
    "of the branch or loop, and do not return before it"
)


class Barriers:
    """The barriers of one batch. The arrays have the axes (groups, waves)."""

    def __init__(self, report: Report, batch: Batch, warp_size: int) -> None:
        self._report, self._batch = report, batch
        shape = (len(batch.groups), batch.layout.waves_per_group, 1)
        self._expected = np.broadcast_to(batch.layout.wave.ballot(batch.active()), shape)[..., 0]
        self._arrived = np.zeros_like(self._expected)
        self._instructions = np.zeros(shape[:2], np.int64)
        self._is_storing = np.zeros(shape[:2], np.bool_)
        """Whether a wave has stores to global memory that it has not waited for."""
        self._has_stored = np.zeros(shape[:2], np.bool_)
        """Whether a wave has stored there since the last barrier that fenced global memory."""
        self.epochs = {space: np.zeros(shape[0], np.uint64) for space in _SHARED}
        """For each group, how many barriers have ordered its accesses to that space."""
        self._warp_size = warp_size
        warps = (shape[0], batch.layout.item.size // warp_size)
        self._warp_epochs = np.zeros(warps, np.uint64)
        self._has_synced = np.zeros(warps, np.bool_)
        """A warp's epoch moves on only at its next plain access, so that spinning adds none."""

    def _warps(self) -> tuple[Lanes, Lanes]:
        """Each running lane's group and warp."""
        wave_set, wave = self._batch.wave_set, self._batch.layout.wave
        return wave_set.group, (wave_set.slot * wave.size + wave.lane) // self._warp_size

    def note_warp_sync(self, lanes: Lanes) -> None:
        shape = self._batch.shape
        chosen = spread(lanes, shape)
        groups, warps = (spread(each, shape)[chosen] for each in self._warps())
        self._has_synced[groups, warps] = True

    def warp_epochs(self, is_atomic: bool) -> Lanes:
        """Of the running lanes, which are about to access memory."""
        if not is_atomic and self._has_synced.any():
            warps = self._warps()
            self._warp_epochs[warps] += self._has_synced[warps]
            self._has_synced[warps] = False
        return self._warp_epochs[self._warps()] if self._warp_epochs.any() else np.uint64(0)

    def is_storing(self) -> Lanes:
        return self._is_storing[self._batch.wave_set.group, self._batch.wave_set.slot]

    def note_store(self, has_result: bool) -> None:
        """The running waves store to global memory. An atomic is done when its result comes."""
        waves = self._batch.wave_set.group, self._batch.wave_set.slot
        self._has_stored[waves] = True
        self._is_storing[waves] |= not has_result

    def note_wait(self) -> None:
        """The running waves wait for all their stores."""
        self._is_storing[self._batch.wave_set.group, self._batch.wave_set.slot] = False

    def arrive(self, instruction: int, lanes: Lanes) -> None:
        waves = self._batch.wave_set.group, self._batch.wave_set.slot
        self._arrived[waves] = lanes
        self._instructions[waves] = instruction

    def release(self, groups: Lanes) -> None:
        """All waves of these groups wait, or have ended. A wave with no lane on only passes by."""
        expected = self._expected[groups]
        arrived, instructions = self._arrived[groups] & expected, self._instructions[groups]
        leaders = (arrived != 0).argmax(axis=1)
        barriers = instructions[np.arange(len(groups)), leaders]
        present = arrived * (instructions == barriers[:, np.newaxis])
        is_divergent = (present != expected).any(axis=1) & arrived.any(axis=1)
        is_divergent &= self._report.heeds(self._batch.numbers[groups])
        for barrier in np.unique(barriers[is_divergent]):
            cases = (is_divergent & (barriers == barrier)).nonzero()[0]
            make = partial(self._finding, int(groups[cases[0]]), int(barrier), present[cases[0]])
            key = "barrier", self._report.spot(int(barrier)).key
            self._report.add(key, None, cases.size, make)
        self._arrived[groups] = 0
        self.epochs[Space.LOCAL][groups] += ~self._lack_fence(barriers, Space.LOCAL)
        # A barrier does not wait for stores. The fence that a source asks for is a wait before it.
        is_unfenced = self._lack_fence(barriers, Space.GLOBAL)[:, np.newaxis]
        is_pending = self._is_storing[groups] | self._has_stored[groups] & is_unfenced
        is_fenced = ~(is_pending & (arrived != 0)).any(axis=1)
        self.epochs[Space.GLOBAL][groups] += is_fenced
        self._has_stored[groups[is_fenced]] = False

    def _lack_fence(self, barriers: Lanes, space: Space) -> Lanes:
        return np.isin(barriers, [*self._report.checks.unfenced.get(space, ())])

    def _finding(self, group: int, barrier: int, present: Lanes) -> Finding:
        spot, absent = self._report.spot(barrier), self._expected[group] & ~present
        item, other = self._first(group, present), self._first(group, absent)
        count, total = (np.bitwise_count(each).sum() for each in (present, self._expected[group]))
        message = (
            f"only {count} of a group's {total} work-items reach the barrier at {spot.text}: "
            f"{who(item)} does, and {who(other)}"
        )
        finding = Finding("barrier", f"{message} does not", spot.location, item, _HINT, None, other)
        wave = int((absent != 0).argmax())
        if not self._arrived[group, wave] & _lowest_bit(int(absent[wave])):
            return finding
        there = self._report.spot(int(self._instructions[group, wave]))
        return replace(
            finding,
            message=f"{message} waits at {there.text}",
            other_location=there.location,
            other_role=f"{who(other)} waits here",
        )

    def _first(self, group: int, masks: Lanes) -> WorkItem:
        batch, wave = self._batch, int((masks != 0).argmax())
        lane = _lowest_bit(int(masks[wave])).bit_length() - 1
        item = wave * batch.layout.wave.size + lane
        return batch.launch.grid.work_item(batch.groups[group], item)


def _lowest_bit(mask: int) -> int:
    return mask & -mask
