"""Checks the tagged pointers into local and private memory that a checked CUDA kernel has.

clang's code does not tell which array an access is meant for. A tag in a pointer's
high bits does, and survives all arithmetic, as in HWASan. See `core/abi.py` for the tags.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpukern.core import abi
from gpukern.core.binary import Space, Variable
from gpukern.core.chips import round_up
from gpukern.emulator import faults
from gpukern.emulator.engines.numpy.batch import Batch, Layout
from gpukern.emulator.engines.numpy.values import Lanes, anywhere
from gpukern.emulator.engines.numpy.wave_set import spread
from gpukern.emulator.lanes import ir
from gpukern.emulator.lanes.ir import Op, Type


class TaggedBatch(Batch):
    """A batch that can run code with tagged pointers: the sanitizer's, or the debugger's."""

    def __init__(
        self,
        tagged: Sequence[Variable],
        layout: Layout,
        groups: Sequence[int],
        registers: dict[int, Lanes],
    ) -> None:
        super().__init__(layout, groups, registers)
        self.tagged = tagged

    def sync_warps(self, lanes: Lanes) -> None:
        """Hears of the lanes that synchronise their warps."""


def untagging(statement: ir.Statement) -> Iterator[ir.Statement]:
    """What must come before the statement, which is changed to take their results."""
    if isinstance(statement, ir.MemoryStatement) and statement.access.space is not Space.GLOBAL:
        mask, base, offset, *data = statement.args
        rest, tag, plain = (ir.Value(type, True) for type in (Type.BOOL, Type.U32, Type.U32))
        yield ir.Probe((rest, tag), (mask, base, offset), Untag(statement))
        yield ir.Compute((plain,), (offset, tag), Op.SUB)  # It keeps the offset's taint.
        statement.args = (rest, base, plain, *data)


@dataclass(frozen=True, eq=False)
class Untag:
    statement: ir.MemoryStatement

    def __call__(self, batch: TaggedBatch, *operands: Lanes) -> tuple[Lanes, Lanes]:
        return _checked(self.statement, batch, *operands)


def _checked(
    statement: ir.MemoryStatement, batch: TaggedBatch, mask: Lanes, base: Lanes, offset: Lanes
) -> tuple[Lanes, Lanes]:
    """Gives the lanes that do access memory, and their tags in place."""
    address = base + offset
    tags = (address + abi.TAG_UNIT // 2) // abi.TAG_UNIT
    space = statement.access.space
    for tag in np.unique(spread(tags, batch.shape)[spread(mask, batch.shape)]):
        lanes = mask & (tags == tag)
        if tag == abi.SYNC_WARP_TAG and space is Space.LOCAL:
            batch.sync_warps(lanes)
            mask = mask & ~lanes
        elif 0 < tag <= len(batch.tagged) and batch.tagged[tag - 1].space is space:
            _check_bounds(
                statement, batch, batch.tagged[tag - 1], lanes, address - tag * abi.TAG_UNIT
            )
        else:  # No variable is that far out, so the access itself faults.
            tags = tags * ~lanes
    return mask, tags * np.uint32(abi.TAG_UNIT)


def _check_bounds(
    statement: ir.MemoryStatement,
    batch: TaggedBatch,
    variable: Variable,
    lanes: Lanes,
    address: Lanes,
) -> None:
    access, writes = statement.access, not isinstance(statement, ir.Load)
    size = access.element.size * access.count
    # LLVM widens a narrow load to the rest of its word.
    room = variable.size if writes or size < 4 else round_up(variable.size, 4)
    if anywhere(outside := lanes & ((address - variable.address).astype(np.int64) + size > room)):
        position, item = batch.first_item(outside)
        first = spread(address, batch.shape).item(position)
        raise faults.bad_access(
            batch.launch, replace(access, intended=variable), writes, first, item
        )
