"""The later chips' inputs, by ROCm's ABI: one pointer to the arguments, and packed local ids.

The launch's geometry is in the hidden arguments of code objects of version 5.
"""

from __future__ import annotations

from collections.abc import Iterator

from gpukern.codegen.far_addresses import end_of_arguments
from gpukern.codegen.machine import Words
from gpukern.codegen.operands import constant_place
from gpukern.core.abi import Geometry, Hidden, HiddenArgument, Preload
from gpukern.core.binary import Space
from gpukern.core.chips import round_up
from gpukern.core.signature import Signature
from gpukern.families.gcn.codegen.code import SGPRS, UNKNOWN_DISTANCE, VGPRS, Inst, Operand
from gpukern.families.gcn.codegen.emitter import Emitter
from gpukern.families.gcn.codegen.inputs import Inputs, Place
from gpukern.families.gcn.isa import OFF, Constant, Unit
from gpukern.ir import ops
from gpukern.ir.builder import Builder
from gpukern.ir.model import Access, Kernel, Operation, Statement, Value, walk
from gpukern.ir.patterns import RuleSet
from gpukern.ir.rewriter import Rewriter

_ARGUMENTS = (Preload.ARGUMENT_POINTER, 0)
_ID_BITS = 10
_COUNTS, _SIZES, _REMAINDERS, _OFFSETS, _DIMENSIONS = 0, 12, 18, 40, 64
"""Where each starts among the hidden arguments."""
_HIDDEN = {
    **{Hidden(f"block_count_{axis}"): _COUNTS + 4 * n for n, axis in enumerate("xyz")},
    **{Hidden(f"group_size_{axis}"): _SIZES + 2 * n for n, axis in enumerate("xyz")},
    **{Hidden(f"remainder_{axis}"): _REMAINDERS + 2 * n for n, axis in enumerate("xyz")},
    **{Hidden(f"global_offset_{axis}"): _OFFSETS + 8 * n for n, axis in enumerate("xyz")},
    Hidden.GRID_DIMS: _DIMENSIONS,
}


def _first_hidden(signature: Signature) -> int:
    return round_up(end_of_arguments(signature), 8)


def hidden_arguments(signature: Signature) -> tuple[HiddenArgument, ...]:
    start = _first_hidden(signature)
    return tuple(HiddenArgument(what, start + offset) for what, offset in _HIDDEN.items())


def read_hidden_arguments(kernel: Kernel, rules: RuleSet) -> Kernel:
    """Turns each word of the geometry into arithmetic on the hidden arguments."""
    return _GeometryReader(rules, _first_hidden(kernel.signature)).kernel(kernel)


class _GeometryReader(Rewriter):
    def __init__(self, rules: RuleSet, start: int) -> None:
        super().__init__(rules)
        self.start = start

    def operation(self, operation: Operation) -> None:
        if operation.op is ops.GEOMETRY:
            self.copies[operation] = self._word(self.builder, operation.args[0].bits)
        else:
            super().operation(operation)

    def _word(self, b: Builder, offset: int) -> Value:
        def short(at: int) -> Value:
            word = b.argument(self.start + at // 4 * 4)
            return b.ushr(word, 16) if at % 4 else b.iand(word, 0xFFFF)

        if offset == Geometry.DIMENSIONS:
            return short(_DIMENSIONS)
        field, axis = offset // 16 * 16, offset % 16 // 4
        if field == Geometry.GLOBAL_OFFSET:
            return b.argument(self.start + _OFFSETS + 8 * axis)
        if field == Geometry.LOCAL_SIZE:
            return short(_SIZES + 2 * axis)
        count = b.argument(self.start + _COUNTS + 4 * axis)
        if field == Geometry.GROUP_COUNT:
            return count
        return b.iadd(b.imul(count, short(_SIZES + 2 * axis)), short(_REMAINDERS + 2 * axis))


def id_dimensions(kernel: Kernel) -> int:
    operations = (each for each in walk(kernel.body) if isinstance(each, Operation))
    return 1 + max((e.args[0].bits for e in operations if e.op is ops.LOCAL_ID), default=0)


class RocmInputs(Inputs):
    def __init__(self, kernel: Kernel, out: Emitter) -> None:
        super().__init__(kernel, out)
        self._id_dimensions = id_dimensions(kernel)
        self._ids: dict[int, Words] = {}
        self._data_address: Words = ()

    def place_of(self, operation: Operation) -> Place | None:
        if operation.op is ops.ARGUMENT:
            return _ARGUMENTS, operation.args[0].bits
        return constant_place(operation)

    def _places_read(self, statement: Statement) -> Iterator[Place]:
        yield from super()._places_read(statement)
        numbers: list[object] = []
        if isinstance(statement, Access) and statement.space is Space.GLOBAL:
            numbers += statement.targets or () if statement.address.op is not ops.FAR else ()
        elif isinstance(statement, Operation) and statement.op is ops.CONSTANT:
            numbers.append(statement.args[0].bits)
        for number in numbers:
            if isinstance(number, int):
                yield from ((_ARGUMENTS, self.parameters[number].offset + at) for at in (0, 4))

    def scalar_load(self, out: Emitter, base: Words, offset: Operand, count: int) -> Inst:
        name, result = f"s_load_dword{f'x{count}' * (count > 1)}", out.fresh(SGPRS, count)
        if isinstance(offset, Constant):
            return out.emit(name, result, base, OFF, offset=offset.bits)
        return out.emit(name, result, base, offset)

    def preloaded(self, what: Preload, index: int = 0) -> Words:
        """A resource is its array's address."""
        if what is Preload.RESOURCE:
            words = (self.constant(_ARGUMENTS, self.parameters[index].offset + at) for at in (0, 4))
            return (self._entry if self._loads_on_entry else self.out).in_file(SGPRS, *words)
        return (
            self._copy_of((what, index))
            if what is Preload.GROUP_ID
            else self._arrival((what, index))
        )

    def local_id(self, dimension: int) -> Words:
        if dimension not in self._ids:
            word, entry = self.vector_input(0), self._entry
            if self._id_dimensions > 1:
                field = (word, Constant(_ID_BITS * dimension), Constant(_ID_BITS))
                word = entry.vector("v_bfe_u32", [entry.fresh(VGPRS)], field).defs
            self._ids[dimension] = word
        return self._ids[dimension]

    def data_address(self) -> Words:
        """The distance is filled in when the code has been laid out."""
        if not self._data_address:
            entry = self._entry
            low, high = address = entry.fresh(SGPRS, 2)
            low.span.is_spillable = False
            entry.emit("s_getpc_b64", address).is_glued = True
            entry.emit("s_add_u32", (low,), (low,), UNKNOWN_DISTANCE).is_glued = True
            # Finishing finds the address by all three, so this stays even if `high` is never read.
            entry.emit("s_addc_u32", (high,), (high,), UNKNOWN_DISTANCE).has_effect = True
            self._data_address = address
        return self._data_address

    def entry_code(self) -> list[Inst]:
        """No load may take a register that an earlier one fills in vain, or it must wait."""
        code = super().entry_code()
        loads = [each for each in code if each.opcode.unit is Unit.SMEM]
        if loads:
            loads[-1].uses += tuple(word for each in loads[:-1] for word in each.defs)
        return code

    @property
    def _fewest_registers(self) -> int:
        """A bug of gfx1100, in waves of 32: see LLVM's `FeatureUserSGPRInit16Bug`."""
        return 16 if self.out.isa.wave_size == 32 else 0
