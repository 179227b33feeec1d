"""Puts a WAIT_ACK before each fetch clause that could read what an unacknowledged store wrote."""

from __future__ import annotations

from collections.abc import Iterator

from gpukern.backends.machine import Block, MachineOp
from gpukern.backends.vliw.code import Transfer
from gpukern.backends.vliw.memory import wait_for_acks
from gpukern.backends.vliw.packing import Clause
from gpukern.backends.vliw.registers import Packed
from gpukern.binary import Space
from gpukern.ir.aliasing import may_overlap, may_share
from gpukern.ir.model import Access, Const
from gpukern.signature import Signature

Pending = dict[object, Access]
"""One store of each kind, by `kind_of`."""


def _is_fixed_scratch(access: Access) -> bool:
    return access.space is Space.PRIVATE and isinstance(access.address, Const)


def kind_of(store: Access) -> object:
    """Stores of one kind call for the same waits."""
    return store.space, store.targets, store.offset if _is_fixed_scratch(store) else None


class Waits:
    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        self.awaited: set[object] = set()
        """The kinds of store that must be acknowledged."""

    def insert(self, clauses: Packed) -> Packed:
        entries: dict[Block[MachineOp], Pending] = {block: {} for block in clauses}
        has_grown = True
        while has_grown:
            has_grown, result = False, {}
            self.awaited.clear()
            for block, entry in entries.items():
                pending = dict(entry)
                result[block] = list(self._with_waits(clauses[block], pending))
                for successor in block.wave_successors:
                    has_grown |= not pending.keys() <= entries[successor].keys()
                    entries[successor].update(pending)
        return result

    def _with_waits(self, clauses: list[Clause], pending: Pending) -> Iterator[Clause]:
        for clause in clauses:
            first = clause[0]
            if not isinstance(first, Transfer):
                yield clause
                continue
            is_fence = first.template.opcode.routine == "wait"
            cause = next((op for op in clause if self._must_wait(op.access, pending)), None)
            if cause or (is_fence and pending):
                self.awaited.update(pending)
                pending.clear()
                yield [wait_for_acks((cause or first).origin)]
            if first.access and first.access.writes and not first.is_fetch:
                pending[kind_of(first.access)] = first.access
            if not is_fence:
                yield clause

    def _must_wait(self, load: Access | None, pending: Pending) -> bool:
        """Another lane's store counts too, so only in scratch can offsets tell two apart."""
        if load is None or load.writes:
            return False
        for store in pending.values():
            is_exact = _is_fixed_scratch(load) and _is_fixed_scratch(store)
            if (may_overlap if is_exact else may_share)(self.signature, store, load):
                return True
        return False
