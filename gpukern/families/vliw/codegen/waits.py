"""Puts a WAIT_ACK before each fetch clause that could read what an unacknowledged store wrote."""

from __future__ import annotations

from collections.abc import Iterator

from gpukern.codegen.machine import Block, MachineOp
from gpukern.codegen.packaging import Placed
from gpukern.codegen.remarks import on_wait
from gpukern.core.binary import Remark, Space, Stall
from gpukern.core.options import Options
from gpukern.families.vliw.codegen.code import Transfer
from gpukern.families.vliw.codegen.memory import wait_for_acks
from gpukern.families.vliw.codegen.packing import Clause
from gpukern.families.vliw.codegen.registers import Packed
from gpukern.ir.aliasing import may_overlap, may_share
from gpukern.ir.counters import addresses_updated_in_place
from gpukern.ir.model import Access, Const, Kernel

Pending = dict[object, Access]
"""One store of each kind, by `kind_of`."""


def _is_fixed_scratch(access: Access) -> bool:
    return access.space is Space.PRIVATE and isinstance(access.address, Const)


def _successors(blocks: Packed) -> dict[Block[MachineOp], list[Block[MachineOp]]]:
    """Into each subroutine, and from its end to wherever it may return."""
    successors = {block: list(block.wave_successors) for block in blocks}
    for block in blocks:
        if block.callee:
            successors[block.callee.blocks[-1]] += successors[block]
            successors[block] = [block.callee.blocks[0]]
    return successors


class Waits:
    def __init__(self, kernel: Kernel) -> None:
        self.signature = kernel.signature
        self.in_place = addresses_updated_in_place(kernel)
        self.awaited: set[object] = set()
        """The kinds of store that must be acknowledged."""
        self.causes: list[tuple[Access, Access | None]] = []
        """For each wait, the store and the load that call for it."""

    def kind_of(self, store: Access) -> object:
        """Stores of one kind call for the same waits."""
        extent = (store.offset, store.length) if _is_fixed_scratch(store) else None
        address = store.address if store.address in self.in_place else None
        return store.space, store.targets, store.promise, extent, address

    def insert(self, clauses: Packed) -> Packed:
        entries: dict[Block[MachineOp], Pending] = {block: {} for block in clauses}
        successors = _successors(clauses)
        has_grown = True
        while has_grown:
            has_grown, result = False, {}
            self.awaited.clear()
            self.causes.clear()
            for block, entry in entries.items():
                pending = dict(entry)
                result[block] = list(self._with_waits(clauses[block], pending))
                for successor in successors[block]:
                    has_grown |= not pending.keys() <= entries[successor].keys()
                    entries[successor].update(pending)
        return result

    def remarks(self, placed: list[Placed], waits: list[int], options: Options) -> Iterator[Remark]:
        """The remarks on waits, once the code has addresses.

        `waits` is in the order of `causes`.
        """
        tags, addresses = dict(placed), {tag.access: address for address, tag in placed}
        for wait, (store, load) in zip(waits, self.causes, strict=True):
            stall = Stall(wait, addresses[store], addresses[load] if load else None)
            yield on_wait(self.signature, options, stall, tags)

    def _with_waits(self, clauses: list[Clause], pending: Pending) -> Iterator[Clause]:
        for clause in clauses:
            first = clause[0]
            if not isinstance(first, Transfer):
                yield clause
                continue
            is_fence = first.template.opcode.routine == "wait"
            cause = next((op for op in clause if self._awaited_by(op.access, pending)), None)
            if cause or (is_fence and pending):
                load, origin = cause.access if cause else None, (cause or first).origin
                store = self._awaited_by(load, pending) or next(iter(pending.values()))
                self.causes.append((store, load or (store if store.results else None)))
                self.awaited.update(pending)
                pending.clear()
                yield [wait_for_acks(origin)]
            if first.access and first.access.writes and not first.is_fetch:
                pending[self.kind_of(first.access)] = first.access
            if not is_fence:
                yield clause

    def _awaited_by(self, load: Access | None, pending: Pending) -> Access | None:
        """Another lane's store counts too, so only in scratch can offsets tell two apart."""
        if load is None or load.writes:
            return None
        for store in pending.values():
            if load.address is store.address and load.address in self.in_place:
                continue
            is_exact = _is_fixed_scratch(load) and _is_fixed_scratch(store)
            if (may_overlap if is_exact else may_share)(self.signature, store, load):
                return store
        return None
