"""Packs a block into bundles and clauses: list scheduling by critical path.

A wave does not overlap its own clauses, so the aim is few of them: run the ALU until it has nothing
ready, then fetch all that is, and store last. Work that only runs ahead waits while registers are
scarce.
"""

from __future__ import annotations

import copy
import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator

from gpukern.codegen.allocation import CHANNELS
from gpukern.codegen.machine import Block, MachineOp, Word, step_back
from gpukern.codegen.scheduling import Node, dependence_graph
from gpukern.core.chips import Chip
from gpukern.core.signature import Signature
from gpukern.families.vliw import isa
from gpukern.families.vliw.chips import Erratum
from gpukern.families.vliw.codegen.bundles import Bundle, OpenBundle, channel_of, phases_of
from gpukern.families.vliw.codegen.code import Alu, Transfer

Clause = list[MachineOp]
"""Bundles, or fetches, or one CF instruction."""
_Node = Node[MachineOp]

_LARGEST_BUNDLE = 7
"""Five operations and four literals."""
_LEAST_BUDGET = 60
"""The words that code after a loop may use, however few the loop has taken."""
_CANDIDATES = 16
_WINDOW = 80
"""What is this near in the given order is no running ahead, and may use the last registers."""


class Packer:
    def __init__(self, chip: Chip, signature: Signature, budget: int, is_strict: bool) -> None:
        """With `is_strict`, nothing passes a fetch or a store, so spill code frees registers at
        once."""
        self.chip, self.signature, self.budget = chip, signature, budget
        self.is_strict = is_strict
        self.peak_in_loops = 0

    def pack(self, block: Block[MachineOp], live_after: set[Word]) -> list[Clause]:
        """Code after a loop runs once, so it gets no more registers than the loop has taken."""
        ops, budget = block.ops, self.budget
        if self.peak_in_loops and not block.loop_depth:
            budget = min(budget, max(self.peak_in_loops, _LEAST_BUDGET))
        out, registers = _Output(self.chip), _Registers(ops, live_after)
        start = 0
        for end, op in enumerate(ops, start=1):
            if op.is_barrier or (self.is_strict and isinstance(op, Transfer)) or end == len(ops):
                nodes = dependence_graph(ops[start:end], self.signature)
                _Region(nodes, out, registers, budget).run()
                start = end
        if out.guards:  # No later instruction of the block is left to carry them.
            out.add_clause([Transfer(isa.Flow(isa.CF["NOP"]), out.guards[0].origin)])
        if block.loop_depth:
            self.peak_in_loops = max(self.peak_in_loops, registers.peak)
        return out.clauses


class _Registers:
    """Follows which words are live, near enough to steer by."""

    def __init__(self, ops: list[MachineOp], live_after: set[Word]) -> None:
        self.reads_left = Counter(live_after)
        """Of the value that each word holds now."""
        self._later_reads: dict[Word, list[int]] = defaultdict(list)
        """Of the values that it is yet to get, the last one first."""
        for op in reversed(ops):
            for word in op.defs:
                self._later_reads[word].append(self.reads_left.pop(word, 0))
            self.reads_left.update(op.uses)
        self.live = set(live_after)
        step_back(self.live, ops)
        self.peak = len(self.live)
        placed = [word for word in self.live if word.span.phase is not None]
        self.by_channel = Counter(map(channel_of, placed))
        # A subroutine is packed after its callers, so its results have no channels yet.
        for word in (word for op in ops for word in op.uses):
            if word in self.live and word.span.phase is None:
                self.choose_channel(word)
                self.by_channel.update(channel_of(w) for w in word.span.words if w in self.live)

    def choose_channel(self, word: Word) -> None:
        word.span.phase = min(phases_of(word.span), key=self.channel_order.index)

    def growth(self, node: _Node) -> int:
        freed = {word for word in node.ops[0].uses if self.reads_left[word] == 1}
        return sum(word not in self.live for word in node.ops[-1].defs) - len(freed)

    def read(self, op: MachineOp) -> None:
        for word in op.uses:
            self.reads_left[word] -= 1
            if not self.reads_left[word] and word in self.live:
                self.live.remove(word)
                self.by_channel[channel_of(word)] -= 1

    def write(self, op: MachineOp) -> None:
        for word in op.defs:
            self.reads_left[word] = self._later_reads[word].pop()
            if self.reads_left[word] and word not in self.live:
                self.live.add(word)
                self.by_channel[channel_of(word)] += 1
        self.peak = max(self.peak, len(self.live))

    @property
    def channel_order(self) -> list[int]:
        return sorted(range(CHANNELS), key=self.by_channel.__getitem__)


class _Output:
    """The clauses so far, and what the last one still has room for."""

    def __init__(self, chip: Chip) -> None:
        self.chip = chip
        self.clauses: list[Clause] = []
        self.guards: list[MachineOp] = []
        """The guards that the next instruction will carry."""
        self.end_clause()

    def end_clause(self) -> None:
        self.size = 0
        self.lines: frozenset[tuple[int, int]] = frozenset()
        self.forwarded: dict[Word, int] = {}

    def has_room(self, bundles: int) -> bool:
        return self.size + bundles * _LARGEST_BUNDLE <= isa.MAX_ALU_SIZE

    def add_bundle(self, bundle: OpenBundle) -> Bundle:
        if not self.size:
            self.clauses.append([])
        closed = bundle.close()
        self.clauses[-1].append(self._guarded(closed))
        self.size, self.lines = self.size + bundle.size, bundle.lines
        self.forwarded = closed.results
        if Erratum.INDEXED_WRITE in self.chip.errata and any(
            s.writes_indexed for s in bundle.slots.values()
        ):
            self.size, self.forwarded = self.size + 1, {}  # `finishing` puts a NOP next.
        return closed

    def add_clause(self, transfers: Clause) -> None:
        self.end_clause()
        self.clauses.append([self._guarded(each) for each in transfers])

    def _guarded(self, op: MachineOp) -> MachineOp:
        """A copy, since the block may be packed again."""
        if self.guards:
            op = copy.copy(op)
            op.guards, self.guards = tuple(self.guards), []
            op.uses += tuple(word for guard in op.guards for word in guard.uses)
        return op


def is_fetch(op: MachineOp) -> bool:
    return isinstance(op, Transfer) and op.is_fetch


def _fetches_served(nodes: list[_Node]) -> dict[_Node, int]:
    """For each node that a fetch needs, how many fetches come before the first that does."""
    served: dict[_Node, int] = {}
    for number, fetch in enumerate(node for node in nodes if is_fetch(node.ops[0])):
        pending = [fetch]
        while pending:
            new = [each for each in pending.pop().before if each not in served]
            served |= dict.fromkeys(new, number)
            pending += new
    return served


class _Region:
    """Code up to and including a barrier, which goes last."""

    def __init__(
        self, nodes: list[_Node], out: _Output, registers: _Registers, budget: int
    ) -> None:
        self.nodes, self.out, self.registers, self.budget = nodes, out, registers, budget
        last = nodes[-1]
        if last.ops[0].is_barrier:
            needed = {each for node in nodes for each in node.before}
            last.before += [node for node in nodes[:-1] if node not in needed]
        self.position = {node: position for position, node in enumerate(nodes)}
        self.after: dict[_Node, list[_Node]] = {node: [] for node in nodes}
        self.height = dict.fromkeys(nodes, 0)
        for node in reversed(nodes):
            for each in node.before:
                self.after[each].append(node)
                self.height[each] = max(self.height[each], self.height[node] + len(each.ops))
        self.serves = _fetches_served(nodes)
        self.fetched = 0
        self.waiting = {node: len(node.before) for node in nodes}
        self.done: set[_Node] = set()
        self.oldest = 0
        self.ready: list[tuple[int, int]] = []
        """A heap of ALU nodes, by urgency and position. Those that are done are skipped."""
        self.fetches: list[int] = []
        self.stores: list[int] = []
        self.guards: list[int] = []
        self.queued: _Node | None = None
        """An LDS read or a MOVA_INT, whose second half the next bundle must hold."""
        for node in nodes:
            if not node.before:
                self._make_ready(node)

    def run(self) -> None:
        while len(self.done) < len(self.nodes):
            if not (self._guards() or self._bundle() or self._fetch_clause() or self._stores()):
                raise AssertionError("an instruction fits in no bundle")

    def _make_ready(self, node: _Node) -> None:
        op, position = node.ops[0], self.position[node]
        if op.rule:
            heapq.heappush(self.guards, position)
        elif isinstance(op, Transfer):
            heapq.heappush(self.fetches if op.is_fetch else self.stores, position)
        else:
            heapq.heappush(self.ready, (-self.height[node], position))

    def _finish(self, node: _Node) -> list[_Node]:
        """Returns the nodes that this makes ready."""
        self.done.add(node)
        while self.oldest < len(self.nodes) and self.nodes[self.oldest] in self.done:
            self.oldest += 1
        released = []
        for each in self.after[node]:
            self.waiting[each] -= 1
            if not self.waiting[each]:
                self._make_ready(each)
                released.append(each)
        return released

    def _may_go(self, node: _Node) -> bool:
        """The oldest always may, which is what guarantees progress."""
        distance, growth = self.position[node] - self.oldest, self.registers.growth(node)
        if distance and self._is_store_address(node):
            return CHANNELS * (self.registers.by_channel[0] + 1) <= self.budget
        if not distance or growth <= 0:
            return True
        if node in self.serves:  # Addresses must leave room for the data that they will fetch.
            ahead = self.serves[node] - self.fetched
            needed = growth + (CHANNELS - 1) * (ahead + 1)
            return ahead < isa.MAX_FETCHES and needed <= self._room()
        return growth <= self._room() - (self.budget // 3 if distance >= _WINDOW else 0)

    def _is_store_address(self, node: _Node) -> bool:
        """It needs the x channel, so each one takes a register of its own."""
        users = (each.ops[0] for each in self.after[node])
        is_stored = any(isinstance(each, Transfer) and not each.is_fetch for each in users)
        return is_stored and [len(word.span.words) for word in node.ops[-1].defs] == [1]

    def _room(self) -> int:
        return self.budget - len(self.registers.live)

    def _candidates(self) -> list[_Node]:
        """The most urgent that are ready, and those that are near in order."""
        best: list[tuple[int, int]] = []
        while self.ready and len(best) < _CANDIDATES:
            entry = heapq.heappop(self.ready)
            if self.nodes[entry[1]] not in self.done and self.nodes[entry[1]] is not self.queued:
                best.append(entry)
        for entry in best:
            heapq.heappush(self.ready, entry)
        window = self.nodes[self.oldest : self.oldest + _WINDOW]
        in_order = [node for node in window if not (self.waiting[node] or node in self.done)]
        nodes = dict.fromkeys([*(self.nodes[position] for _, position in best), *in_order])
        return sorted(nodes, key=lambda node: -self.height[node])

    def _guards(self) -> bool:
        """Takes each guard as soon as its operands are written, and so before any access that uses
        them."""
        has_guards = bool(self.guards)
        while self.guards:
            node = self.nodes[heapq.heappop(self.guards)]
            self.out.guards += node.ops
            self._issue(node)
            self._finish(node)
        return has_guards

    def _bundle(self) -> bool:
        if not self.out.has_room(1):
            self.out.end_clause()
        bundle = self._fill()
        if not bundle.members and self.out.size and any(self._wishes(self._candidates(), None)):
            self.out.end_clause()  # For lack of room, or of constant-cache lines.
            bundle = self._fill()
        if bundle.members:
            self.registers.write(self.out.add_bundle(bundle))
        return bool(bundle.members)

    def _wishes(self, nodes: list[_Node], skip: _Node | None) -> Iterator[tuple[_Node, Alu]]:
        for node in nodes:
            if isinstance(node.ops[0], Alu) and node is not skip and self._may_go(node):
                yield node, node.ops[0]

    def _fill(self) -> OpenBundle:
        out, popped = self.out, self.queued
        bundle = OpenBundle(
            out.chip.generation, out.forwarded, out.lines, self.registers.channel_order
        )
        nodes = self._candidates()
        if popped and isinstance(popped.ops[1], Alu) and bundle.try_add(popped.ops[1]):
            self.queued = None
            self.registers.read(popped.ops[1])
            nodes += self._finish(popped)
        for node, alu in self._wishes(nodes, popped):
            is_barrier = alu.opcode.routine == "barrier"
            cannot_queue = alu.is_glued and (self.queued or not out.has_room(2))
            if cannot_queue or (is_barrier and bundle.members):
                continue
            if not bundle.try_add(alu):
                continue
            self.registers.read(alu)
            if alu.is_glued:
                self.queued = node
            else:
                nodes += self._finish(node)  # One that only overwrites an operand can join at once.
            if len(bundle.slots) == bundle.width:
                break
        return bundle

    def _fetch_clause(self) -> bool:
        taken: list[_Node] = []
        while self.fetches and len(taken) < isa.MAX_FETCHES:
            node = self.nodes[self.fetches[0]]
            if self.fetches[0] > self.oldest and self.registers.growth(node) > self._room():
                break
            heapq.heappop(self.fetches)
            self._issue(node)
            taken.append(node)
        self.fetched += len(taken)
        if taken:
            self.out.add_clause([node.ops[0] for node in taken])
        for node in taken:
            self._finish(node)
        return bool(taken)

    def _stores(self) -> bool:
        has_stores = bool(self.stores)
        while self.stores:
            node = self.nodes[heapq.heappop(self.stores)]
            for op in node.ops:
                self.out.add_clause([op])
            self._issue(node)
            self._finish(node)
        return has_stores

    def _issue(self, node: _Node) -> None:
        for op in node.ops:
            if op.defs:
                self.registers.choose_channel(op.defs[0])
            self.registers.read(op)
            self.registers.write(op)
