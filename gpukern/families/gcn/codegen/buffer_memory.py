"""GCN 1.0 reaches global and private memory, and images, through descriptors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from gpukern.codegen.accesses import is_safe_base
from gpukern.codegen.machine import Words
from gpukern.codegen.packaging import resources_of
from gpukern.core.abi import Preload
from gpukern.core.binary import Space
from gpukern.families.gcn import isa
from gpukern.families.gcn.codegen.code import VGPRS, Inst, Operand, is_vector
from gpukern.families.gcn.codegen.memory import SIZES, Memory
from gpukern.families.gcn.isa import Constant
from gpukern.ir import ops
from gpukern.ir.model import Access, Export, Texel, Value

_ZERO = Constant(0)
_ALL_CHANNELS = 0xF
BUFFER_OFFSETS = 1 << 12
# Scratch is interleaved word by word between lanes.
_WIDTHS = {Space.GLOBAL: (4, 2, 1), Space.PRIVATE: (1,)}


@dataclass(frozen=True)
class _BufferAddress:
    """The hardware adds these three without wrapping, so none may be negative."""

    vector: Operand = isa.OFF
    scalar: Operand = _ZERO
    offset: int = 0


class BufferMemory(Memory):
    def _widths(self, access: Access) -> tuple[int, ...]:
        return _WIDTHS[access.space]

    def texel(self, texel: Texel) -> None:
        place = self.out.in_file(VGPRS, *map(self.values.operand, texel.args))
        descriptors = [self.inputs.preloaded(Preload.RESOURCE, n) for n in resources_of(texel)]
        name = "image_load" if texel.sampler is None else "image_sample_lz"
        fields = {"dmask": _ALL_CHANNELS, "unorm": texel.sampler is None}
        inst = self.out.emit(name, self.out.fresh(VGPRS, 4), place, *descriptors, **fields)
        inst.access = Access(
            Space.GLOBAL, texel.args[:1], texel.results, targets=frozenset([texel.image])
        )
        for result, word in zip(texel.results, inst.defs, strict=True):
            self.values.homes[result] = ((word,),)

    def export(self, export: Export, is_last: bool) -> None:
        words = [self.out.in_file(VGPRS, self.values.operand(each)) for each in export.args]
        target = self.signature.parameters[export.output].resource
        self.out.control("exp", *words, dmask=_ALL_CHANNELS, export=target, done=is_last)

    def _descriptor(self, access: Access) -> Words:
        if access.resource is not None:
            return self.inputs.preloaded(Preload.RESOURCE, access.resource)
        is_private = access.space is Space.PRIVATE
        return self.inputs.preloaded(Preload.SCRATCH if is_private else Preload.MEMORY)

    def _scalar(self, access: Access) -> Inst:
        address = self._plus(access.address, access.offset)
        descriptor = self._descriptor(access)
        return self.inputs.scalar_load(self.out, descriptor, address, len(access.results))

    def _vector(self, access: Access) -> Inst:
        place = self._buffer_address(access)
        where = (place.vector, self._descriptor(access), place.scalar)
        fields: dict[str, Any] = {"offen": place.vector is not isa.OFF, "offset": place.offset}
        if access.atomic:
            name = self._atomic_name(access)
            data = self.out.copied(VGPRS, sum(self._atomic_operands(access)[::-1], ()))
            fields["glc"] = bool(access.results)
            return self.out.emit(f"buffer_atomic_{name}", data, *where, **fields)
        size, fields["glc"] = SIZES[access.length], access.volatile
        if access.writes:
            data = self.out.in_file(VGPRS, *self._data(access))
            return self.out.emit(f"buffer_store_{size}", data, *where, **fields)
        sign = "" if access.size == 4 else "s" if access.signed else "u"
        results = self.out.fresh(VGPRS, len(access.results))
        return self.out.emit(f"buffer_load_{sign}{size}", results, *where, **fields)

    def _buffer_address(self, access: Access) -> _BufferAddress:
        address, offset = access.address, access.offset
        is_pointer = access.space is Space.GLOBAL and access.resource is None
        if is_pointer and (parts := self._pointer_and_index(access)):
            pointer, index = map(self.values.operand, parts)
            return _BufferAddress(self.out.in_file(VGPRS, index), pointer, offset)
        # A valid pointer is larger than any offset field. Anything else may be short of it.
        is_safe = is_pointer and offset >= 0
        field = offset % BUFFER_OFFSETS if is_safe else self._offset_field(access, BUFFER_OFFSETS)
        rest = self._plus(address, offset - field)
        if access.space is Space.PRIVATE:
            vector = isa.OFF if rest == _ZERO else self.out.in_file(VGPRS, rest)
            return _BufferAddress(vector, self.inputs.preloaded(Preload.SCRATCH_OFFSET), field)
        if rest == _ZERO or (isinstance(rest, tuple) and not is_vector(rest)):
            return _BufferAddress(scalar=rest, offset=field)
        return _BufferAddress(self.out.in_file(VGPRS, rest), offset=field)

    def _pointer_and_index(self, access: Access) -> tuple[Value, Value] | None:
        """An index from the very start of an array is never negative, so the hardware can add."""
        target, *others = access.targets or (None,)
        if access.address.op is not ops.IADD or others or not isinstance(target, int):
            return None
        start = self.signature.parameters[target].offset
        for pointer, index in (access.address.args, access.address.args[::-1]):
            if pointer.op is ops.ARGUMENT and pointer.args[0].bits == start:
                fits = access.offset < BUFFER_OFFSETS and is_safe_base(index, access.offset)
                is_worth_it = fits and index in self.values.vector
                return (pointer, index) if is_worth_it else None
        return None
