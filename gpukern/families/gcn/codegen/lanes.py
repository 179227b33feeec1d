"""Selects the operations across lanes: DPP, swizzles, permutes, and the matrix instructions.

A reduction or a scan switches the whole wave on, and gives the lanes that were off a neutral value.
It combines in the same order as `codegen/collectives.py`, and so gives the same bits.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache

from gpukern.codegen.collectives import Abilities
from gpukern.codegen.machine import Block, Words
from gpukern.families.gcn.codegen.arithmetic import Arithmetic
from gpukern.families.gcn.codegen.code import SGPRS, VGPRS, Inst, Operand, is_vector
from gpukern.families.gcn.codegen.opcodes import choices_for
from gpukern.families.gcn.isa import GCN1, Constant, InstructionSet
from gpukern.families.gcn.isa.immediates import SWIZZLE, dpp_patterns
from gpukern.families.gcn.isa.instruction import Dpp
from gpukern.ir.combiners import COMBINERS
from gpukern.ir.model import TRUE, Across, Collective, Operation, Value
from gpukern.ir.numbers import ALL
from gpukern.ir.ops import Op

_ALL_LANES = Constant(-1)
_FROM_OTHER_BLOCK = {
    1: "quad_perm:[1,0,3,2]",
    2: "quad_perm:[2,3,0,1]",
    4: "row_half_mirror",
    8: "row_mirror",
    16: "row_bcast:15",
    32: "row_bcast:31",
}
"""By a block's width, the pattern that reads the block beside it. The last two serve only the upper
block of each two, which is all that the last steps need."""


def abilities(instruction_set: InstructionSet) -> Abilities:
    has_shuffles = "ds_bpermute_b32" in instruction_set.rows
    return Abilities(instruction_set.wave_size, has_basics=True, has_shuffles=has_shuffles)


@cache
def _dpp(instruction_set: InstructionSet, pattern: str) -> Dpp | None:
    """None if the chip lacks it."""
    known = {} if instruction_set is GCN1 else dpp_patterns(instruction_set.generation)
    controls = (control for control, name in known.items() if name == pattern)
    return next((Dpp(control, bound_ctrl=True) for control in controls), None)


class Lanes:
    def __init__(self, values: Arithmetic) -> None:
        self.values, self.out, self.size = values, values.out, values.out.isa.wave_size
        self._registers = [self.out.fresh(VGPRS) for _ in range(3)]
        """They are written in lanes that are off, so nothing else may ever have them."""
        for (word,) in self._registers:
            word.span.is_spillable, word.span.is_exclusive = False, True
        self._factors: dict[Hashable, Words] = {}
        self._lanes_on: dict[Block[Inst], Words] = {}
        self._makers: dict[Across, Callable[[Collective], Words]] = {
            Across.BALLOT: self._ballot,
            Across.FIRST: lambda each: self._first_of(each.args),
            Across.BROADCAST: self._broadcast,
            Across.SWAP: self._swap,
            Across.SHUFFLE: self._shuffle,
            **dict.fromkeys((Across.REDUCE, Across.SCAN, Across.EXCLUSIVE_SCAN), self._butterfly),
            Across.TILE: self._tile,
        }

    def select(self, statement: Collective | Operation) -> None:
        """The one operation is `lane_id`."""
        words = (
            self._makers[statement.kind](statement)
            if isinstance(statement, Collective)
            else self._lane()
        )
        for result, word in zip(statement.results, words, strict=True):
            self.values.homes[result] = ((word,),)

    def _lane(self) -> Words:
        count: Words = ()
        for half in ("lo", "hi")[: self.size // 32]:
            name, sources = f"v_mbcnt_{half}_u32_b32", (Constant(ALL), count or Constant(0))
            count = self.out.vector(name, [self.out.fresh(VGPRS)], sources).defs
        return count

    def _in_vgprs(self, *values: Value) -> Words:
        return self.out.in_file(VGPRS, *map(self.values.operand, values))

    def _factor(self, *words: Value) -> Words:
        """A factor serves several products, so its words are brought side by side only once."""
        key = self.out.block, words
        if key not in self._factors:
            self._factors[key] = self._in_vgprs(*words)
        return self._factors[key]

    def _ballot(self, collective: Collective) -> Words:
        out, (holds,) = self.out, collective.args
        if holds is not TRUE:
            return out.scalar(out.on_masks("s_and"), out.exec, self.values.operand(holds)).defs
        if out.block not in self._lanes_on:
            self._lanes_on[out.block] = out.scalar(out.on_masks("s_mov"), out.exec).defs
        return self._lanes_on[out.block]

    def _first_of(self, values: Sequence[Value]) -> Words:
        out, sources = self.out, map(self._in_vgprs, values)
        return tuple(out.emit("v_readfirstlane_b32", out.fresh(SGPRS), x).defs[0] for x in sources)

    def _read_lane(self, source: Words, lane: Operand) -> Words:
        return self.out.emit("v_readlane_b32", self.out.fresh(SGPRS), source, lane).defs

    def _broadcast(self, collective: Collective) -> Words:
        lane, words = self.values.operand(collective.args[0]), collective.args[1:]
        lane = self._first_of(collective.args[:1]) if is_vector(lane) else lane
        return tuple(self._read_lane(self._in_vgprs(each), lane)[0] for each in words)

    def _swap(self, collective: Collective) -> Words:
        out, flipped = self.out, collective.args[0].bits
        quad = f"quad_perm:[{','.join(str(lane ^ flipped) for lane in range(4))}]"
        dpp = _dpp(out.isa, quad) or _dpp(out.isa, f"row_xmask:{flipped}")
        results: Words = ()
        for source in map(self._in_vgprs, collective.args[1:]):
            results += (result := out.fresh(VGPRS))
            self._move_across(result, source, dpp, flipped)
        return results

    def _move_across(self, into: Words, source: Words, dpp: Dpp | None, flipped: int) -> None:
        if dpp:
            self.out.emit("v_mov_b32", into, source, dpp=dpp).is_copy = False
        else:
            pattern = SWIZZLE.pack({"keep": 31, "flip": flipped})
            self.out.emit("ds_swizzle_b32", into, source, offset=pattern)

    def _shuffle(self, collective: Collective) -> Words:
        out, lane = self.out, self.values.operand(collective.args[0])
        address = out.vector("v_lshlrev_b32", [out.fresh(VGPRS)], (Constant(2), lane)).defs
        sources = [self._in_vgprs(each) for each in collective.args[1:]]
        if out.isa.traits.permuted_lanes < self.size:
            apart = out.vector("v_xor_b32", [out.fresh(VGPRS)], (lane, self._lane())).defs
            is_near = out.vector("v_cmp_gt_u32", [out.fresh_mask()], (Constant(32), apart)).defs
            return tuple(self._from_either_half(x, address, is_near)[0] for x in sources)
        return tuple(
            out.emit("ds_bpermute_b32", out.fresh(VGPRS), address, x).defs[0] for x in sources
        )

    def _from_either_half(self, source: Words, address: Words, is_near: Words) -> Words:
        """RDNA3 permutes each half of a wave by itself, so a copy changes halves first."""
        out, (near, far, _) = self.out, self._registers
        with self._glued():
            saved = self._switch_all_on()
            out.emit("v_permlane64_b32", far, source)
            out.emit("ds_bpermute_b32", near, address, source)
            out.emit("ds_bpermute_b32", far, address, far)
            out.emit(out.on_masks("s_mov"), out.exec, saved)
            return out.emit("v_cndmask_b32", out.fresh(VGPRS), far, near, is_near).defs

    @contextmanager
    def _glued(self) -> Iterator[None]:
        """Nothing may come between these instructions, not even a spill, since EXEC is unusual."""
        start = len(self.out.block.ops)
        yield
        *leading, last = self.out.block.ops[start:]
        last.has_effect = True
        for inst in leading:
            inst.is_glued = True
            for word in inst.defs:
                word.span.is_spillable = False

    def _switch_all_on(self) -> Words:
        """Gives the lanes that were on."""
        out = self.out
        return out.emit(out.on_masks("s_or_saveexec"), out.fresh_mask(False), _ALL_LANES).defs

    def _butterfly(self, collective: Collective) -> Words:
        out, combiner = self.out, COMBINERS[collective.how]
        assert isinstance(combiner.how, Op)
        name, source = choices_for(out.isa)[combiner.how].vector, self._in_vgprs(*collective.args)
        total, theirs, prefix = self._registers
        widths = [1 << n for n in range(self.size.bit_length() - 1)]
        with self._glued():
            saved = self._switch_all_on()
            out.move(theirs, Constant(combiner.neutral))
            out.emit("v_cndmask_b32", total, theirs, source, saved)
            if collective.kind is Across.REDUCE:
                for width in widths:
                    self._reduce_step(name, width)
                out.emit(out.on_masks("s_mov"), out.exec, saved)
                return self._read_lane(total, Constant(self.size - 1))
            is_inclusive = collective.kind is Across.SCAN
            out.move(prefix, total if is_inclusive else Constant(combiner.identity))
            for width in widths:
                self._scan_step(name, width, saved if width == widths[-1] else _ALL_LANES)
            return out.copied(VGPRS, (prefix,))

    def _combine(self, name: str, into: Words, other: Operand, dpp: Dpp | None = None) -> None:
        carry = [self.out.discarded_carry()] * (len(self.out.isa.rows[name].dsts) - 1)
        self.out.emit(name, into, *carry, other, into, dpp=dpp)

    def _reduce_step(self, name: str, width: int) -> None:
        total, dpp = self._registers[0], _dpp(self.out.isa, _FROM_OTHER_BLOCK[width])
        self._combine(name, total, total if dpp else self._other_total(width), dpp)

    def _scan_step(self, name: str, width: int, lanes_after: Operand) -> None:
        """The upper block of each two adds the lower one's total to its prefixes."""
        out, (total, _, prefix) = self.out, self._registers
        theirs = self._other_total(width)
        if 2 * width < self.size:
            self._combine(name, total, theirs)
        upper = sum(1 << lane for lane in range(self.size) if lane & width)
        for word in range(out.exec.count):
            out.emit("s_mov_b32", out.exec.part(word), Constant(upper >> 32 * word & ALL))
        self._combine(name, prefix, theirs)
        out.emit(out.on_masks("s_mov"), out.exec, lanes_after)

    def _other_total(self, width: int) -> Operand:
        out, (total, theirs, _) = self.out, self._registers
        dpp = _dpp(out.isa, _FROM_OTHER_BLOCK[width])
        if width == 32 and not dpp:
            return self._read_lane(total, Constant(31))
        if width == 16 and out.has("v_permlanex16_b32"):
            out.emit("v_permlanex16_b32", theirs, total, Constant(0), Constant(0))
        else:
            self._move_across(theirs, total, dpp, width)
        return theirs

    def _tile(self, collective: Collective) -> Words:
        """The sums are added in place, so they never share registers with a factor."""
        out, count = self.out, len(collective.results)
        factors, sums = collective.args[:-count], collective.args[-count:]
        middle = len(factors) // 2
        a, b = self._factor(*factors[:middle]), self._factor(*factors[middle:])
        result = out.copied(VGPRS, tuple(map(self.values.operand, sums)))
        names = (f"v_{unit}_f32_16x16x16_{collective.how}" for unit in ("wmma", "mfma"))
        name = next(filter(out.has, names))
        fields = {"op_sel_hi": 7} if "wmma" in name else {}
        return out.emit(name, result, a, b, result, **fields).defs
