"""A stamp tells who made an access, and when, in one 64-bit number.

Its fields, the most significant first, are the group, the barriers that the group has passed (its
epoch), the warp, the times that the warp has synchronised (its own epoch), the lane and the
instruction. So the highest bit in which two stamps differ tells how the accesses are related.
A warp is a wave, but in CUDA on a chip whose wave holds two.
"""

from __future__ import annotations

from itertools import accumulate, pairwise

import numpy as np

from gpukern.core.chips import divide_up
from gpukern.emulator.engines.numpy.values import Lanes
from gpukern.emulator.faults import WorkItem
from gpukern.emulator.grid import Grid
from gpukern.isa.bitfields import Bits


class Stamps:
    """The layout of one launch's stamps. An epoch wraps when it overflows."""

    def __init__(self, grid: Grid, warp_size: int, sites: int, has_warp_epochs: bool) -> None:
        self._grid, self.warp_size = grid, warp_size
        self.warps = divide_up(grid.group_size, warp_size)
        counts = (sites, warp_size - 1, self.warps, grid.groups)
        site, lane, warp, group = (count.bit_length() for count in counts)
        spare = 64 - site - lane - warp - group
        own = spare // 2 if has_warp_epochs else 0
        starts = accumulate((site, lane, own, warp, spare - own, group), initial=0)
        fields = (Bits(low, above - 1) for low, above in pairwise(starts))
        self.site, self.lane, self.warp_epoch, self.warp, self.epoch, self.group = fields
        self.backward = np.uint64(self.group.put(-1) | self.warp.put(-1) | self.lane.put(-1))
        """An exclusive or with this counts groups, warps and lanes backward."""

    def of(self, group: Lanes, epoch: Lanes, item: Lanes, warp_epoch: Lanes, site: int) -> Lanes:
        """The arrays are U64."""
        warp, lane = np.divmod(item, self.warp_size)
        in_group = _put(self.warp, warp) | _put(self.lane, lane) | site
        times = _put(self.epoch, epoch) | _put(self.warp_epoch, warp_epoch)
        return _put(self.group, group) | times | in_group

    def are_unordered(self, difference: Lanes) -> Lanes:
        """Whether they are of two groups, or of two warps with no barrier between."""
        return _differs_first_in(self.warp, difference) | (difference >= 1 << self.group.low)

    def are_in_lockstep(self, difference: Lanes) -> Lanes:
        return _differs_first_in(self.lane, difference)

    def warp_of(self, stamps: Lanes) -> Lanes:
        """A number for each warp of the launch."""
        return stamps & np.uint64(self.group.put(-1) | self.warp.put(-1))

    def item_of(self, stamps: Lanes) -> Lanes:
        """Each work-item's number within its group."""
        return field_of(self.warp, stamps) * self.warp_size + field_of(self.lane, stamps)

    def work_item(self, stamp: int) -> WorkItem:
        item = self.warp.get(stamp) * self.warp_size + self.lane.get(stamp)
        return self._grid.work_item(self.group.get(stamp), item)


def field_of(field: Bits, stamps: Lanes) -> Lanes:
    return stamps >> field.low & field.ones


def _put(field: Bits, values: Lanes) -> Lanes:
    return (values & field.ones) << field.low


def _differs_first_in(field: Bits, difference: Lanes) -> Lanes:
    return difference - (1 << field.low) < field.ones << field.low
