"""CDNA3 and RDNA3 reach global and private memory with `global_` and `scratch_` instructions.

The hardware adds a 64-bit base, an unsigned 32-bit offset and the instruction's own, without
wrapping. `codegen/far_addresses.py` has made most addresses offsets from their array's start.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from gpukern.codegen.machine import Words
from gpukern.core.abi import Preload
from gpukern.core.binary import Space, Variable
from gpukern.core.signature import Signature
from gpukern.families.gcn import isa
from gpukern.families.gcn.codegen.arithmetic import Arithmetic
from gpukern.families.gcn.codegen.code import SGPRS, VGPRS, Inst, Operand, is_vector
from gpukern.families.gcn.codegen.emitter import pieces
from gpukern.families.gcn.codegen.memory import SIZES, Memory
from gpukern.families.gcn.isa import OFF, Constant
from gpukern.ir import ops
from gpukern.ir.model import Access
from gpukern.ir.numbers import ALL

FLAT_OFFSETS = 1 << 12
"""The offset field reaches this far, either way."""
_SCALAR_OFFSETS = 1 << 20


class _Address(NamedTuple):
    vector: Operand
    scalar: Operand
    offset: int


class FlatMemory(Memory):
    def __init__(self, values: Arithmetic, signature: Signature) -> None:
        super().__init__(values, signature)
        self._moved: dict[tuple[object, ...], Words] = {}

    def _widths(self, access: Access) -> tuple[int, ...]:
        is_scalar = not access.writes and access.results[0] not in self.values.vector
        return (4, 2, 1) if is_scalar else (4, 3, 2, 1)

    def before_return(self) -> None:
        """Nothing tells where a subroutine returns to, so no load may be left in flight."""
        wait = isa.waitcnt(self.out.isa, vmcnt=0, lgkmcnt=0)
        self.out.control("s_waitcnt", immediate=wait.immediate)

    def _base(self, access: Access) -> Words:
        assert access.targets
        (target,) = access.targets
        if isinstance(target, Variable):
            return self.inputs.data_address()
        return self.inputs.preloaded(Preload.RESOURCE, target)

    def _pointer_plus(self, pointer: Words, distance: int) -> Words:
        """In the same kind of registers."""
        out, key = self.out, (pointer, distance, self.out.block)
        if distance and key not in self._moved:
            (low, high), (by_low, by_high) = pieces(pointer), pieces(Constant(distance), 2)
            first, second = pieces(moved := out.fresh(pointer[0].file, 2))
            if is_vector(pointer):
                carry = out.fresh_mask()
                out.vector("v_add_co_u32", [first, carry], [by_low, low])
                out.vector("v_addc_co_u32", [second, out.discarded_carry()], [by_high, high, carry])
            else:
                out.emit("s_add_u32", first, low, by_low).is_glued = True
                out.emit("s_addc_u32", second, high, by_high)
            self._moved[key] = moved
        return self._moved[key] if distance else pointer

    def _scalar(self, access: Access) -> Inst:
        out, address, offset = self.out, access.address, access.offset
        if address.op is ops.FAR:
            base = self._pointer_plus(out.in_file(SGPRS, *self.values.pieces(address)), offset)
            return self.inputs.scalar_load(out, base, Constant(0), len(access.results))
        field = self._offset_field(access, _SCALAR_OFFSETS)
        rest = self._plus(address, offset - field)
        if isinstance(rest, Constant) and rest.bits:
            rest = out.in_file(SGPRS, rest)
        load = self.inputs.scalar_load(out, self._base(access), rest, len(access.results))
        load.fields["offset"] = field
        return load

    def _vector(self, access: Access) -> Inst:
        out, is_private = self.out, access.space is Space.PRIVATE
        kind = "scratch" if is_private else "global"
        vector, scalar, offset = (self._private if is_private else self._global)(access)
        fields: dict[str, Any] = {"offset": offset}
        if access.atomic:
            data = out.in_file(VGPRS, *sum(self._atomic_operands(access)[::-1], ()))
            old = out.fresh(VGPRS, len(access.results)) if access.results else OFF
            name, fields["glc"] = f"global_atomic_{self._atomic_name(access)}", old is not OFF
            return out.emit(name, old, vector, data, scalar, **fields)
        if access.volatile and not is_private:  # These go past the caches.
            fields |= {"glc": True, "dlc" if out.isa.traits.counts_stores_apart else "sc1": True}
        size = SIZES[access.length]
        if access.writes:
            data = out.in_file(VGPRS, *self._data(access))
            return out.emit(f"{kind}_store_{size}", vector, data, scalar, **fields)
        sign = "" if access.size == 4 else "s" if access.signed else "u"
        results = out.fresh(VGPRS, len(access.results))
        return out.emit(f"{kind}_load_{sign}{size}", results, vector, scalar, **fields)

    def _private(self, access: Access) -> _Address:
        field = self._offset_field(access, FLAT_OFFSETS)
        rest = self._plus(access.address, access.offset - field)
        if is_vector(rest):
            return _Address(rest, OFF, field)
        return _Address(OFF, OFF if rest == Constant(0) else self.out.in_file(SGPRS, rest), field)

    def _global(self, access: Access) -> _Address:
        out, address, offset = self.out, access.address, access.offset
        field = offset if abs(offset) < FLAT_OFFSETS else offset % FLAT_OFFSETS
        if address.op is ops.FAR:
            pointer = out.in_file(VGPRS, *self.values.pieces(address))
            return _Address(self._pointer_plus(pointer, offset - field), OFF, field)
        if field > 0:  # With `x[i + 1]`, `i` may be -1.
            field = self._offset_field(access, FLAT_OFFSETS)
        rest = out.in_file(VGPRS, self._plus(address, offset - field & ALL))
        return _Address(rest, self._base(access), field)
