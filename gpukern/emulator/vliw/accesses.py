"""Lifts the fetches, and the CF instructions that write memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gpukern.abi import Binding, Geometry, Preload, Table
from gpukern.binary import Space
from gpukern.chips import Generation
from gpukern.emulator import pixels
from gpukern.emulator.formulas import f32, from_half, maximum, select
from gpukern.emulator.images import Image, runs
from gpukern.emulator.lanes import masks
from gpukern.emulator.lanes.builder import Builder, Term, args_of
from gpukern.emulator.lanes.ir import AtomicOp, Given, Op, Type
from gpukern.emulator.memory import GEOMETRY_ADDRESS
from gpukern.emulator.places import Place, launch_words
from gpukern.emulator.vliw.acks import Watch
from gpukern.emulator.vliw.alu import WAVE_IDS
from gpukern.emulator.vliw.context import Context
from gpukern.isa import vliw
from gpukern.isa.vliw import Gpr, Number, Special, W, X, Y, Z

_FLOAT_ONE = 0x3F80_0000
_WAVES_PER_ENGINE = 256
"""In the return buffer's layout (Mesa's `load_thread_id_gpr`)."""
_EXPECTED_CHANNELS = {Generation.EVERGREEN: W, Generation.CAYMAN: Z}
"""Where a compare-and-exchange has the expected value (Mesa's `tgsi_atomic_op_rat`)."""


@dataclass
class Accesses:
    context: Context
    watch: Watch

    def lift(self, instruction: vliw.Instruction) -> None:
        self.context.instruction = instruction
        _ROUTINES[instruction.opcode.routine](self, instruction)

    # Buffers and private memory.

    def vertex(self, fetch: vliw.VertexFetch) -> None:
        context = self.context
        binding = context.binding(Table.FETCH, fetch.buffer)
        index = context.read(fetch.index)
        if binding.what is Preload.RETURN_BUFFER:
            _check_return_index(context, index)
            _deliver(context, fetch, [context[context.register(f"returned{binding.index}")]])
            return
        base = context.base_of(binding) + fetch.offset
        place = context.place(Space.GLOBAL, base, _scaled(index, binding.stride), binding)
        # A binding has no format of its own: its elements are plain words.
        format = fetch.format or "_".join(["32"] * min(4, max(1, binding.stride // 4))) + "_FLOAT"
        self._load(fetch, replace(place, coherent=not binding.cached), format)

    def read(self, fetch: vliw.MemoryRead) -> None:
        place = self._in_memory(fetch, fetch.index)
        is_coherent = fetch.uncached and place.space is Space.GLOBAL
        self._load(fetch, replace(place, coherent=is_coherent), fetch.format)

    def write(self, store: vliw.MemoryWrite) -> None:
        index = None if store.index is None else Gpr(store.index, X)
        self._store(store, self._in_memory(store, index))

    def _in_memory(self, access: vliw.MemoryRead | vliw.MemoryWrite, index: Gpr | None) -> Place:
        context = self.context
        number = context.read(index) if index else context.word(0)
        if access.opcode.argument == "scratch":
            step = 4 * access.element_words
            base = context.word(step * access.base)
            return context.place(Space.PRIVATE, base, _scaled(number, step))
        return self._in_words(context.binding(Table.GLOBAL, 0), number).moved(4 * access.base)

    def _in_words(self, binding: Binding, index: Term) -> Place:
        context = self.context
        return context.place(Space.GLOBAL, context.base_of(binding), _scaled(index, 4), binding)

    def _load(self, fetch: vliw.VertexFetch | vliw.MemoryRead, place: Place, format: str) -> None:
        widths = [int(part) for part in format.split("_") if part.isdigit()]
        is_float = format.endswith("FLOAT")
        is_signed = fetch.signed and not is_float
        element = Type[f"{'I' if is_signed and widths[0] < 32 else 'U'}{widths[0]}"]
        values = place.load(element, len(widths))
        self.watch.on_load(self.context, place, element.size * len(widths))
        if is_float and element is Type.U16:
            values = [from_half(value).view(Type.U32) for value in values]
        elif not is_float and fetch.number is not Number.INT:
            values = [_as_float(value, widths[0], is_signed, fetch.number) for value in values]
        is_integer = not is_float and fetch.number is Number.INT
        _deliver(self.context, fetch, values, 1 if is_integer else _FLOAT_ONE)

    def _store(self, store: vliw.Store, place: Place) -> None:
        for start, values in runs(self.context.swizzled(store.data, store.mask)):
            self._put(place.moved(4 * start), values, Type.U32)

    def _put(self, place: Place, values: Sequence[Term], element: Type) -> None:
        place.store(values, element)
        self.watch.on_store(self.context, place, element.size * len(values))

    # Random-access targets.

    def rat(self, store: vliw.RatWrite) -> None:
        context = self.context
        index = context.word(0) if store.index is None else context.read(Gpr(store.index, X))
        place = self._in_words(context.binding(Table.RAT, store.rat), index)
        routines = {"store": self._store, "merge": self._merge, "atomic": self._atomic}
        routines[store.action.routine](store, place)

    def _merge(self, store: vliw.RatWrite, place: Place) -> None:
        """A whole byte or short is stored as one, since its array may end within the word."""
        value, cleared = (self.context.read(Gpr(store.data, channel)) for channel in (X, W))
        shift = select(cleared & 0xFFFF == 0, value.like(16), 0)
        shift += select(cleared & 0x00FF_00FF == 0, value.like(8), 0)
        is_clean = place.mask & (value & ~cleared == 0)
        is_byte = is_clean & (cleared >> shift == 0xFF)
        is_short = is_clean & ((cleared == 0xFFFF) | (cleared == 0xFFFF_0000))
        narrow = replace(place, offset=place.offset + (shift >> 3))
        self._put(replace(narrow, mask=is_byte), [value >> shift], Type.U8)
        self._put(replace(narrow, mask=is_short), [value >> shift], Type.U16)
        others = replace(place, mask=place.mask & ~(is_byte | is_short))
        others.atomic(AtomicOp.AND, [~cleared], returns=False)
        others.atomic(AtomicOp.OR, [value], returns=False)
        self.watch.on_store(self.context, others, 4)

    def _atomic(self, store: vliw.RatWrite, place: Place) -> None:
        context, op = self.context, AtomicOp(store.action.argument)
        expected = _EXPECTED_CHANNELS[context.binary.chip.generation]
        channels = (expected, X) if op is AtomicOp.CMPSWAP else (X,)
        operands = [context.read(Gpr(store.data, channel)) for channel in channels]
        if store.action.results:
            _check_return_index(context, context.read(Gpr(store.data, Y)))
        for old in place.atomic(op, operands, returns=bool(store.action.results)):
            buffer = context.register(f"returned{store.rat}")
            context[buffer] = masks.blended(place.mask, old, context[buffer])
        self.watch.on_store(context, place, 4)

    # R700's LDS.

    def own_write(self, fetch: vliw.LdsWrite) -> None:
        context = self.context
        item = context.builder.given(Given.LANE)
        if fetch.group_relative:
            item = context.from_start("flat local id", _flat_local_id)
        place = context.place(
            Space.LOCAL, context.word(4 * fetch.offset), item * (4 * fetch.stride)
        )
        for start, values in runs(context.swizzled(fetch.src, fetch.swizzle)):
            place.moved(4 * start).store(values)

    def shared_read(self, fetch: vliw.LdsRead) -> None:
        context = self.context
        parts = [part for part in context.swizzled(fetch.src, fetch.parts) if part is not None]
        offset = _scaled(sum(parts, context.word(0)), 4)
        place = context.place(Space.LOCAL, context.word(4 * fetch.offset), offset)
        _deliver(context, fetch, place.load(count=max(1, len(fetch.swizzle.rstrip("_")))))

    # Images and pixels.

    def texel(self, fetch: vliw.TextureFetch) -> None:
        x, y = self._coordinates(fetch)
        image = self._image(fetch)
        texel = image.load(x + fetch.offsets[0] // 2, y + fetch.offsets[1] // 2)
        _deliver(self.context, fetch, texel, image.format.filler(W))

    def sample(self, fetch: vliw.TextureFetch) -> None:
        context = self.context
        sampler = context.setup.sampler(context.binding(Table.SAMPLER, fetch.sampler).index)
        if sampler is None:
            raise context.refusal("is bound to a parameter that is no sampler")
        if fetch.normalized[:2] not in ("xy", "__"):
            raise context.refusal("normalises only one coordinate, which is not emulated")
        sampler = replace(sampler, normalized=sampler.normalized or fetch.normalized[0] == "x")
        s, t = (each.view(Type.F32) for each in self._coordinates(fetch))
        image = self._image(fetch)
        if any(fetch.offsets):
            s, t = image.shifted(sampler, (s, t), [s.like(each / 2) for each in fetch.offsets])
        _deliver(context, fetch, image.sample(sampler, s, t), image.format.filler(W))

    def _coordinates(self, fetch: vliw.TextureFetch) -> list[Term]:
        values = self.context.swizzled(fetch.src, fetch.coordinates[:2])
        return [self.context.word(0) if value is None else value for value in values]

    def _image(self, fetch: vliw.TextureFetch) -> Image:
        context = self.context
        parameter = context.binding(Table.TEXTURE, fetch.texture).index
        format = context.setup.format(parameter)
        if format is None:
            raise context.refusal("is bound to a parameter that is no image")
        words = context.descriptor(parameter)
        return Image.of(words, format, context.lanes, fetch.address, parameter)

    def export(self, export: vliw.Export) -> None:
        context = self.context
        if export.kind or not context.binary.signature.is_pixel_shader:
            raise context.refusal("is emulated only for a pixel shader's colours")
        for n in range(export.burst if export.swizzle.strip("_") else 0):
            output = context.binding(Table.OUTPUT, export.target + n).index
            values = context.swizzled(export.data + n, export.swizzle)
            pixels.export(
                context.binary, context.setup, output, context.lanes, values, export.address
            )


_ROUTINES: dict[str, Callable[[Accesses, Any], None]] = {
    "vertex": Accesses.vertex,
    "read": Accesses.read,
    "write": Accesses.write,
    "rat": Accesses.rat,
    "own_write": Accesses.own_write,
    "shared_read": Accesses.shared_read,
    "texel": Accesses.texel,
    "sample": Accesses.sample,
    "export": Accesses.export,
}


def _deliver(context: Context, fetch: vliw.Load, values: Sequence[Term], one: int = 1) -> None:
    """A format with fewer than four values goes on as (0, 0, 0, 1) does."""
    padded = [*values, *map(context.word, (0, 0, 0, one)[len(values) :])]
    for register in fetch.writes():
        letter = fetch.swizzle[register.channel]
        context.write(register, context.selected(letter, padded.__getitem__, one))


def _scaled(index: Term, step: int) -> Term:
    """An index is often a byte address, shifted right. Then masking it does the work of both."""
    if shifted := args_of(index.value, Op.SHR):
        address, count = shifted
        if count.number is not None and 2**count.number == step:
            return Term(index.builder, address) & -step
    return index if step == 1 else index * step


def _as_float(value: Term, width: int, is_signed: bool, number: Number) -> Term:
    result = f32(value.view(Type.I32) if is_signed else value)
    if number is Number.NORM:
        result = maximum(result / (2 ** (width - is_signed) - 1), -1)
    return result.view(Type.U32)


def _check_return_index(context: Context, index: Term) -> None:
    wave = WAVE_IDS[Special.SE_ID] * _WAVES_PER_ENGINE + WAVE_IDS[Special.HW_WAVE_ID]
    own = context.builder.given(Given.LANE) + wave * context.binary.chip.wave_size
    context.trap(index != own, "is in a wave that uses another lane's word of the return buffer")


def _flat_local_id(first: Builder) -> Term:
    width, height = launch_words(first, GEOMETRY_ADDRESS + Geometry.LOCAL_SIZE, 2)
    x, y, z = (first.given(Given.LOCAL_ID, axis) for axis in range(3))
    return (z * height + y) * width + x
