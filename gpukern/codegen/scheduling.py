"""Orders the operations of each block: first for few registers, then for early loads.

Two orders are tried, the source's and one that computes each value only when it is needed, and the
one with the lower peak wins. Loads then move up as far as the registers allow that are free without
costing a resident wave.
"""

from __future__ import annotations

import heapq
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic

from gpukern.codegen.liveness import live_out
from gpukern.codegen.machine import Block, MachineOp, Op, RegisterFile, Word, glued_runs, step_back
from gpukern.core.signature import Signature
from gpukern.ir.aliasing import must_keep_order

_MEMORY_WINDOW = 48
"""Accesses further apart keep their order unasked, which keeps the graph's size linear."""
_SINK_WINDOW = 64
_MAX_ADDRESS_OPS = 24
"""The most address operations that a load may take along when it moves up."""


@dataclass(eq=False, slots=True)
class Node(Generic[Op]):
    """Operations that stay together, and the nodes that must come before them."""

    ops: list[Op]
    before: list[Node[Op]] = field(default_factory=list)
    depth: int = 0
    """The length of the longest chain that ends here."""


def dependence_graph(ops: Sequence[Op], signature: Signature) -> list[Node[Op]]:
    nodes = [Node(run) for run in glued_runs(ops)]
    _add_register_edges(nodes)
    _add_memory_edges(nodes, signature)
    _add_guard_edges(nodes)
    for node in nodes:
        node.depth = 1 + max((each.depth for each in node.before), default=0)
    return nodes


def _add_register_edges(nodes: list[Node[Op]]) -> None:
    writer: dict[Word, Node[Op]] = {}
    readers: dict[Word, list[Node[Op]]] = {}
    for node in nodes:
        before = []
        for op in node.ops:
            for word in op.uses:
                readers.setdefault(word, []).append(node)
                before.append(writer.get(word, node))
            for word in op.defs:
                before += (*readers.pop(word, ()), writer.get(word, node))
                writer[word] = node
        node.before = [each for each in dict.fromkeys(before) if each is not node]


def _add_memory_edges(nodes: list[Node[Op]], signature: Signature) -> None:
    recent: list[Node[Op]] = []
    floor: list[Node[Op]] = []
    node_of: dict[MachineOp | None, Node[Op]] = {}
    for node in nodes:
        access = node.ops[-1].access
        if access is None:
            continue
        node_of[node.ops[-1]] = node
        node.before += floor
        if node.ops[-1].follows in node_of:
            node.before.append(node_of[node.ops[-1].follows])
        if len(recent) == _MEMORY_WINDOW:
            node.before += recent
            recent, floor = [], [node]
            continue
        for earlier in recent:
            other = earlier.ops[-1].access
            if other and must_keep_order(signature, other, access):
                node.before.append(earlier)
        recent.append(node)


def _add_guard_edges(nodes: list[Node[Op]]) -> None:
    recent: deque[Node[Op]] = deque(maxlen=_MEMORY_WINDOW)
    for node in nodes:
        op = node.ops[-1]
        if op.rule or op.access:
            node.before += (each for each in recent if _waits_for(op, each.ops[-1]))
        if op.rule:
            recent.append(node)


def _waits_for(op: MachineOp, guard: MachineOp) -> bool:
    """Whether `op` must follow the guard, so that nothing wrong is stored before a fault, and the
    fault names the first cause."""
    if op.access is None:
        return any(word in guard.uses for word in op.uses)
    return op.access.writes or op.origin.location == guard.origin.location


def on_demand(nodes: list[Node[Op]]) -> list[Node[Op]]:
    """Depth first from each final result, deepest operand first (after Sethi and Ullman)."""
    needed = {each for node in nodes for each in node.before}
    order: dict[Node[Op], None] = {}
    roots = [node for node in nodes if node not in needed or _writes_memory(node)]
    stack = roots[::-1]
    while stack:
        waiting = [each for each in stack[-1].before if each not in order]
        if waiting:
            stack += sorted(waiting, key=lambda node: node.depth)
        else:
            order[stack.pop()] = None
    return list(order)


def _writes_memory(node: Node[Op]) -> bool:
    access = node.ops[-1].access
    return access is not None and access.writes


def pressure(nodes: Sequence[Node[Op]], after: set[Word], file: RegisterFile) -> list[int]:
    """How many words of the file are live before each node, and after the last."""
    live = {word for word in after if word.file is file}
    counts = [len(live)]
    for node in reversed(nodes):
        for op in reversed(node.ops):
            live.difference_update(op.defs)
            live.update([word for word in op.uses if word.file is file])
        counts.append(len(live))
    return counts[::-1]


@dataclass(eq=False)
class _Region(Generic[Op]):
    """Code between two barriers, then the barrier."""

    nodes: list[Node[Op]]
    ending: list[Op]
    live_after: set[Word]


def _regions(ops: list[Op], live: set[Word], signature: Signature) -> Iterator[_Region[Op]]:
    """The regions to schedule, from the last to the first."""
    live, end = set(live), len(ops)
    while end:
        middle = end
        while middle and (ops[middle - 1].is_barrier or ops[middle - 1].is_glued):
            middle -= 1
        start = middle
        while start and not ops[start - 1].is_barrier:
            start -= 1
        step_back(live, ops[middle:end])
        yield _Region(dependence_graph(ops[start:middle], signature), ops[middle:end], set(live))
        step_back(live, ops[start:middle])
        end = start


def schedule(
    blocks: Sequence[Block[Op]],
    signature: Signature,
    file: RegisterFile,
    budgets: Callable[[int, bool], Mapping[RegisterFile, int]],
) -> None:
    """`file` is the scarce one. `budgets` says how full each file may get, given its peak and
    whether the code is in a loop."""
    regions, peak = _ordered_regions(blocks, signature, file, room=0)
    limits = {each: budgets(peak, b.loop_depth > 0) for b in blocks for each in regions[b]}
    _write_back(regions, lambda region: _LoadHoister(region, limits[region]).order())


def order_for_registers(
    blocks: Sequence[Block[Op]], signature: Signature, file: RegisterFile, room: int
) -> int:
    """The first step alone. The source's order stays if it fits in `room`. Returns the peak."""
    regions, peak = _ordered_regions(blocks, signature, file, room)
    _write_back(regions, lambda region: region.nodes)
    return peak


def _ordered_regions(
    blocks: Sequence[Block[Op]], signature: Signature, file: RegisterFile, room: int
) -> tuple[dict[Block[Op], list[_Region[Op]]], int]:
    exits = live_out(blocks)
    regions = {b: list(_regions(b.ops, exits[b], signature))[::-1] for b in blocks}
    overall = 0
    for region in (region for each in regions.values() for region in each):
        peak = max(pressure(region.nodes, region.live_after, file))
        if peak > room:
            other = on_demand(region.nodes)
            other_peak = max(pressure(other, region.live_after, file))
            if other_peak < peak:
                region.nodes, peak = other, other_peak
        _let_copies_coalesce(region.nodes)
        overall = max(overall, peak)
    return regions, overall


def _write_back(
    regions: dict[Block[Op], list[_Region[Op]]], order: Callable[[_Region[Op]], list[Node[Op]]]
) -> None:
    for block, its_regions in regions.items():
        block.ops = []
        for region in its_regions:
            block.ops += [op for node in order(region) for op in node.ops] + region.ending


def _let_copies_coalesce(nodes: list[Node[Op]]) -> None:
    """Compute a loop variable's next value after the last use of its old one, so they can share."""
    for copy in [node.ops[0] for node in nodes[-_SINK_WINDOW:] if node.ops[0].is_copy]:
        tail = nodes[-_SINK_WINDOW:]
        makers = [n for n, node in enumerate(tail) if copy.uses[0] in node.ops[-1].defs]
        readers = [n for n, node in enumerate(tail) if copy.defs[0] in node.ops[-1].uses]
        if makers and readers and makers[-1] < readers[-1]:
            maker, passed = tail[makers[-1]], tail[makers[-1] + 1 : readers[-1] + 1]
            if not any(maker in node.before for node in passed):
                tail[makers[-1] : readers[-1] + 1] = [*passed, maker]
                nodes[-_SINK_WINDOW:] = tail


class _LoadHoister(Generic[Op]):
    def __init__(self, region: _Region[Op], limits: Mapping[RegisterFile, int]) -> None:
        self.region, self.limits = region, limits
        self.home = {node: position for position, node in enumerate(region.nodes)}
        self.moved: dict[Node[Op], int] = {}
        """Each goes before the node whose home this is."""

    def order(self) -> list[Node[Op]]:
        nodes = self.region.nodes
        loads = [node for node in nodes if node.ops[-1].latency]
        files = {load.ops[-1].defs[0].file for load in loads}
        counts = {file: pressure(nodes, self.region.live_after, file) for file in files}
        for load in loads:
            op = load.ops[-1]
            self._hoist(load, counts[op.defs[0].file], self.limits[op.defs[0].file])
        return sorted(nodes, key=self._rank)

    def _rank(self, node: Node[Op]) -> tuple[int, bool, int]:
        return self.moved.get(node, self.home[node]), node not in self.moved, self.home[node]

    def _hoist(self, load: Node[Op], counts: list[int], limit: int) -> None:
        op, home = load.ops[-1], self.home[load]
        target = home
        while target > max(0, home - op.latency) and counts[target - 1] + len(op.defs) < limit:
            target -= 1
        target, moved = self._take_along(load, target)
        self.moved.update(dict.fromkeys(moved, target))
        for position in range(target, home + 1):
            counts[position] += len(op.defs)

    def _take_along(self, load: Node[Op], target: int) -> tuple[int, list[Node[Op]]]:
        """How far the load gets, and the arithmetic that must move with it."""
        moved = [load]
        seen = {load}
        frontier: list[tuple[int, int, Node[Op]]] = []
        while True:
            for each in moved[-1].before:
                if each not in seen:
                    seen.add(each)
                    heapq.heappush(frontier, (-self._first_slot_after(each), self.home[each], each))
            if not frontier or -frontier[0][0] <= target:
                return target, moved
            slot, _, node = heapq.heappop(frontier)
            if node.ops[-1].access or len(moved) > _MAX_ADDRESS_OPS:
                return -slot, moved
            moved.append(node)

    def _first_slot_after(self, node: Node[Op]) -> int:
        return self.moved.get(node, self.home[node] + 1)
