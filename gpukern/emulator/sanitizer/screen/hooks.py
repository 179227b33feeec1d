"""The screen's probes. Each takes what is known now, then the slice, then its arguments."""

from __future__ import annotations

from collections.abc import Set

from gpukern.core.binary import Space
from gpukern.emulator.engines.native.slices import Slice
from gpukern.emulator.engines.native.writer import Cell, Wire
from gpukern.emulator.lanes.ir import Type
from gpukern.emulator.sanitizer.screen import state

_ALL_LANES, _NO_LANE, _SOME_LANES = range(3)


def suspect_if(site: int, slice: Slice, condition: Wire) -> None:
    code = condition.code
    with code.when(condition.anywhere(), likely=False):
        state.suspect(slice.task, code.constant(Type.U32, site))


def arrive(
    site: int, fenced: Set[Space], slice: Slice, lanes: Wire, is_storing: Wire, has_stored: Wire
) -> None:
    """A wave reaches a barrier. The last of its group moves the epochs on, as `Barriers` does."""
    code, group = lanes.code, state.group_of(slice.task)
    expected = slice.wave["active"].get().to(lanes.type)
    partly = (lanes & expected == 0).select(is_storing.like(_NO_LANE), _SOME_LANES)
    share = (lanes & expected == expected).select(_ALL_LANES, partly)
    arrival = share + 4 * site
    group["arrival"].set((group["arrived"].get() == 0).select(arrival, group["arrival"].get()))
    differs = (share == _SOME_LANES) | (arrival != group["arrival"].get())
    suspect_if(site, slice, differs | (group["has_ended"].get() != 0))
    group["is_storing"].set(group["is_storing"].get() | is_storing)
    group["has_stored"].set(group["has_stored"].get() | has_stored)
    group["arrived"].add(1)
    with code.when(group["arrived"].get() == slice.task["wave_count"].get()):
        group["local_epoch"].add(int(Space.LOCAL in fenced))
        pending = group["is_storing" if Space.GLOBAL in fenced else "has_stored"].get()
        with code.when(pending | group["is_storing"].get() == 0):
            group["global_epoch"].add(1)
            group["has_stored"].set(0)
        group["arrived"].set(0)
        group["is_storing"].set(0)


def end(site: int, slice: Slice) -> None:
    group = state.group_of(slice.task)
    group["has_ended"].set(1)
    suspect_if(site, slice, group["arrived"].get() != 0)


def sync_warps(warp_size: int, slice: Slice, lanes: Wire) -> None:
    """Of the wave's warps, those that have any of these lanes."""
    syncs = state.group_of(slice.task).along("syncs", 0).pointer
    for first in range(0, lanes.type.width, warp_size):
        warp = slice.wave["first_item"].get() + first >> warp_size.bit_length() - 1
        takes_part = lanes >> first & (1 << warp_size) - 1 != 0
        Cell(syncs + warp * Type.U32.size, Type.U32).add(takes_part.to(Type.U32))
