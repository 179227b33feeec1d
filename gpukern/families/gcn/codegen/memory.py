"""Selects loads, stores, atomics and fences: LDS, and what all generations share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace

from gpukern.codegen.accesses import is_safe_base, split
from gpukern.codegen.machine import Words
from gpukern.core.binary import Space
from gpukern.core.signature import Signature
from gpukern.families.gcn import isa
from gpukern.families.gcn.codegen.arithmetic import Arithmetic
from gpukern.families.gcn.codegen.code import VGPRS, Inst, Operand, is_vector
from gpukern.families.gcn.codegen.emitter import Pieces
from gpukern.families.gcn.codegen.lds_pairs import PAIR_OFFSETS, lds_alignment
from gpukern.families.gcn.isa import Constant
from gpukern.ir.model import Access, Export, Fence, Texel, Value
from gpukern.ir.numbers import ALL

_LDS_OFFSETS = 1 << 16

SIZES = {1: "byte", 2: "short", 4: "dword", 8: "dwordx2", 12: "dwordx3", 16: "dwordx4"}
_ATOMICS = {"min": "smin", "max": "smax", "xchg": "swap", "cmpxchg": "cmpswap"}
_LDS_ATOMICS = {
    **{name: (name, "u") for name in ("add", "sub", "rsub", "inc", "dec")},
    **{name: (name, "b") for name in ("and", "or", "xor")},
    **{name: (name, "i") for name in ("min", "max")},
    **{f"f{name}": (name, "f") for name in ("add", "min", "max")},
    "umin": ("min", "u"),
    "umax": ("max", "u"),
    "xchg": ("wrxchg", "b"),
    "cmpxchg": ("cmpst", "b"),
}


class Memory(ABC):
    def __init__(self, values: Arithmetic, signature: Signature) -> None:
        self.values, self.out, self.inputs = values, values.out, values.inputs
        self.signature = signature
        self._widest_lds = 8 if self.out.isa is isa.GCN1 else 16
        self._sums: dict[tuple[object, ...], Words] = {}
        self._anchors: dict[tuple[object, ...], Inst] = {}
        """For an address in a block, the access that has shown it to be sound: see `_anchor`."""

    def select(self, access: Access) -> None:
        if access.space is Space.LOCAL:
            self.inputs.enable_lds()
            emit = self._lds
        elif access.writes or access.results[0] in self.values.vector:
            emit = self._vector
        else:
            emit = self._scalar
        in_lds = (4, 2, 1) if lds_alignment(access) >= 8 else (2, 1)
        for part in split(access, in_lds if access.space is Space.LOCAL else self._widths(access)):
            self._record(emit(part), part)

    def _record(self, inst: Inst, access: Access) -> None:
        inst.access = access
        for result, word in zip(access.results, inst.defs, strict=False):
            self.values.homes[result] = ((word,),)
        if not is_safe_base(access.address, access.offset):
            inst.follows = self._anchor(access)
            if inst.follows is None:
                self._anchors[self._place(access)] = inst

    def _place(self, access: Access) -> tuple[object, ...]:
        return access.address, access.space, access.resource, access.targets, self.out.block

    def _anchor(self, access: Access) -> Inst | None:
        """An earlier access from the same address, with an offset that is no greater.

        Had its sum been negative it would have faulted, so this one can count on from that sum.
        """
        anchor = self._anchors.get(self._place(access))
        is_lower = anchor and anchor.access and anchor.access.offset <= access.offset
        return anchor if is_lower else None

    def _offset_field(self, access: Access, limit: int) -> int:
        """The part of the offset, below `limit`, that the hardware may add without wrapping."""
        if is_safe_base(access.address, access.offset):
            return access.offset % limit
        anchor = self._anchor(access)
        shown = anchor.access.offset if anchor and anchor.access else access.offset
        return (access.offset - (0 if shown < 0 <= access.offset else shown)) % limit

    @abstractmethod
    def _widths(self, access: Access) -> tuple[int, ...]:
        """The words that one instruction can move, of global or private memory."""

    @abstractmethod
    def _scalar(self, access: Access) -> Inst: ...

    @abstractmethod
    def _vector(self, access: Access) -> Inst:
        """For global or private memory."""

    def texel(self, texel: Texel) -> None:
        raise NotImplementedError("the chip has no images")

    def export(self, export: Export, is_last: bool) -> None:
        raise NotImplementedError("the chip has no pixel shaders")

    def before_return(self) -> None:  # noqa: B027 (only the later chips need anything)
        """Called at the end of each subroutine."""

    def fence(self, fence: Fence) -> None:
        counters = {Space.GLOBAL: "vmcnt", Space.LOCAL: "lgkmcnt"}
        wait = isa.waitcnt(self.out.isa, **{counters[space]: 0 for space in fence.spaces})
        if fence.spaces:
            self.out.control("s_waitcnt", immediate=wait.immediate)
        reloads = Space.GLOBAL in fence.spaces and self.out.isa.traits.counts_stores_apart
        if reloads:
            self.out.control("s_waitcnt_vscnt", isa.NULL.part(0), immediate=0)
        if fence.barrier:
            self.out.control("s_barrier")
        if reloads:  # A group spreads over two compute units, each with a cache of its own.
            self.out.control("buffer_gl0_inv")

    def _data(self, access: Access) -> Pieces:
        return tuple(map(self.values.operand, access.data))

    def _atomic_operands(self, access: Access) -> list[Pieces]:
        data, words = self._data(access), access.size // 4
        return [data[start : start + words] for start in range(0, len(data), words)]

    def _atomic_name(self, access: Access) -> str:
        if access.atomic.startswith("f"):
            return f"{access.atomic[1:]}_f{8 * access.size}"
        return _ATOMICS.get(access.atomic, access.atomic) + "_x2" * (access.size == 8)

    def _plus(self, address: Value, offset: int) -> Operand:
        base, constant = self.values.operand(address), Constant(offset & ALL)
        if isinstance(base, Constant):
            return Constant(base.bits + offset & ALL)
        if not offset:
            return base
        key = (address, offset, self.out.block)
        if key not in self._sums and is_vector(base):
            name, results = "v_add_u32", [self.out.fresh(VGPRS)]
            if not self.out.has(name):
                name, results = "v_add_co_u32", [*results, self.out.discarded_carry()]
            self._sums[key] = self.out.vector(name, results, [constant, base]).defs[:1]
        elif key not in self._sums:
            self._sums[key] = self.out.scalar("s_add_i32", base, constant).defs
        return self._sums[key]

    def _lds_address(self, access: Access, limit: int, step: int) -> tuple[Words, int]:
        """The address, and an offset below `limit` that is a multiple of `step`."""
        # On GCN 1.0 a negative address fails the bounds check, whatever its offset.
        is_strict = self.out.isa is isa.GCN1
        offset = self._offset_field(access, limit) if is_strict else max(access.offset, 0) % limit
        offset -= offset % step
        return self.out.in_file(VGPRS, self._plus(access.address, access.offset - offset)), offset

    def _lds(self, access: Access) -> Inst:
        """An access of several words that may not be aligned to its size goes as two halves."""
        is_whole = access.length <= min(lds_alignment(access), self._widest_lds)
        if access.length > 4 and not (access.atomic or is_whole):
            return self._lds_two(*split(access, (access.length // 8,)))
        address, offset = self._lds_address(access, _LDS_OFFSETS, access.size)
        if access.atomic:
            return self._lds_atomic(access, address, offset)
        results = [] if access.writes else [self.out.fresh(VGPRS, len(access.results))]
        data = [self.out.in_file(VGPRS, *self._data(access))] if access.writes else []
        kind = "b" if access.writes or access.size == 4 else "i" if access.signed else "u"
        name = f"ds_{'write' if access.writes else 'read'}_{kind}{8 * access.length}"
        return self.out.emit(name, *results, address, *data, offset=offset)

    def _lds_two(self, low: Access, high: Access) -> Inst:
        length, out = low.length, self.out
        apart = (high.offset - low.offset) // length
        address, offset = self._lds_address(low, length * PAIR_OFFSETS, length)
        if offset // length + apart >= PAIR_OFFSETS:
            address, offset = out.in_file(VGPRS, self._plus(low.address, low.offset)), 0
        results = [] if low.writes else [out.fresh(VGPRS, 2 * len(low.results))]
        data = [out.in_file(VGPRS, *self._data(each)) for each in (low, high) if low.writes]
        name = f"ds_{'write' if low.writes else 'read'}2_b{8 * length}"
        offsets = {"offset": offset // length, "offset1": offset // length + apart}
        return out.emit(name, *results, address, *data, **offsets)

    def select_pair(self, *pair: Access) -> None:
        """Two accesses to LDS, from `lds_pairs`."""
        self.inputs.enable_lds()
        low, high = sorted(pair, key=lambda each: each.offset)
        inst = self._lds_two(low, high)
        # To the scheduler, the pair touches all that lies between its two accesses.
        size = high.offset + high.length - low.offset
        self._record(inst, replace(low, results=low.results + high.results, size=size))

    def _lds_atomic(self, access: Access, address: Words, offset: int) -> Inst:
        stem, kind = _LDS_ATOMICS[access.atomic]
        type_ = f"{kind}{8 * access.size}"
        data = [self.out.in_file(VGPRS, *parts) for parts in self._atomic_operands(access)]
        if stem == "cmpst" and self.out.has("ds_cmpstore_b32"):
            stem, data = "cmpstore", data[::-1]
        if access.results or access.atomic == "xchg":
            name, old = f"ds_{stem}_rtn_{type_}", self.out.fresh(VGPRS, access.size // 4)
            return self.out.emit(name, old, address, *data, offset=offset)
        return self.out.emit(f"ds_{stem}_{type_}", address, *data, offset=offset)
