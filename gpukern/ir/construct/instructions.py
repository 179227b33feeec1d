"""Translates one IL instruction that is not control flow."""

from __future__ import annotations

from dataclasses import replace

from gpukern.binary import Space
from gpukern.diagnostics import CompileError
from gpukern.il.mnemonics import SCALES
from gpukern.il.model import COMPONENTS, Instruction, Source
from gpukern.il.opcodes import Form, Type
from gpukern.ir.builder import Builder, as_value, double
from gpukern.ir.construct.arithmetic import WHOLE, compute
from gpukern.ir.construct.registers import Registers
from gpukern.ir.model import ZERO, Access, Fence, Value
from gpukern.ir.ops import BOOL, PAIR
from gpukern.signature import Kind

_R700_WAVE_SIZE = 64
_NARROW = {"byte": (1, True), "ubyte": (1, False), "short": (2, True), "ushort": (2, False)}
_ATOMIC_NAMES = {"uinc": "inc", "udec": "dec", "cmp": "cmpxchg", "cmp_xchg": "cmpxchg"}


def translate(registers: Registers, instruction: Instruction) -> None:
    registers.start_instruction()
    values = _FORMS[instruction.opcode.form](registers, instruction)
    if values and instruction.destination:
        registers.write(instruction.destination, values)


def _components(instruction: Instruction) -> list[int]:
    assert instruction.destination
    return [n for n, letter in enumerate(instruction.destination.mask) if letter in COMPONENTS]


def _sources(instruction: Instruction) -> list[tuple[Source, Type]]:
    sources = list(zip(instruction.sources, instruction.opcode.sources, strict=True))
    if instruction.opcode.name == "cmov" and instruction.destination:
        sources.append((Source(instruction.destination.register), Type.FLOAT))
    return sources


def _result(b: Builder, instruction: Instruction, sources: list[Value]) -> Value:
    result = compute(b, instruction.opcode.name, instruction.controls, sources)
    return b.select(result, -1, 0) if result.type is BOOL else _finish(b, instruction, result)


def _finish(b: Builder, instruction: Instruction, x: Value) -> Value:
    """Apply the destination modifiers."""
    is_double = x.type is PAIR
    for control in instruction.controls:
        if scale := SCALES.get(control):
            x = b.dmul(x, double(scale)) if is_double else b.fmul(x, scale)
    if "sat" not in instruction.controls:
        return x
    return b.dmin(b.dmax(x, double(0)), double(1)) if is_double else b.fmin(b.fmax(x, 0.0), 1.0)


def _each(registers: Registers, instruction: Instruction) -> dict[int, Value]:
    opcode, sources = instruction.opcode, _sources(instruction)
    assert opcode.result
    if opcode.result.is_pair or opcode.sources[0].is_pair:
        return _each_pair(registers, instruction)
    return {
        n: _result(registers.builder, instruction, [registers.read(*each, n) for each in sources])
        for n in _components(instruction)
    }


def _each_pair(registers: Registers, instruction: Instruction) -> dict[int, Value]:
    """64-bit integers go half by half. A lone double comes from xy, wherever it goes."""
    b, opcode, components = registers.builder, instruction.opcode, _components(instruction)
    halves = sorted({n & 2 for n in components})
    is_by_half = opcode.sources[0] is Type.LONG or (len(halves) == 2 and opcode.name != "d2f")
    values = {}
    for half in halves:
        sources = [
            registers.read(source, kind, half if kind.is_pair and is_by_half else 0)
            for source, kind in _sources(instruction)
        ]
        result = _result(b, instruction, sources)
        is_pair = result.type is PAIR
        values[half], values[half + 1] = (b.lo(result), b.hi(result)) if is_pair else (result,) * 2
    return values


def _from_w(registers: Registers, instruction: Instruction) -> dict[int, Value]:
    sources = [registers.read(source, kind, 3) for source, kind in _sources(instruction)]
    return dict.fromkeys(range(4), _result(registers.builder, instruction, sources))


def _whole(registers: Registers, instruction: Instruction) -> dict[int, Value]:
    b = registers.builder
    sources = [
        [registers.read(source, kind, n) for n in range(1 if kind.is_pair else 4)]
        for source, kind in _sources(instruction)
    ]
    results = WHOLE[instruction.opcode.name](b, instruction.controls, *sources)
    return {n: _finish(b, instruction, result) for n, result in enumerate(results)}


def _memory(registers: Registers, instruction: Instruction) -> dict[int, Value]:
    b, name = registers.builder, instruction.opcode.name
    if name == "fence":
        b.add(_fence(b, instruction))
        return {}
    if "id" not in instruction.controls:
        return _owned_lds(registers, instruction)
    place = _place(registers, instruction)
    words = name.split("_")[1:]
    is_vector = "raw" in words or "vec" in words
    size, signed = next((_NARROW[word] for word in words if word in _NARROW), (4, False))
    if "load" in words:
        results = b.access(
            replace(place, size=size, signed=signed), place.args, 4 if is_vector else 1
        )
        return dict(enumerate(results if is_vector else results * 4))
    if "store" in words:
        data = instruction.sources[-1]
        components = _components(instruction) if is_vector else [0]
        stored = {n: registers.read(data, Type.INT, n) for n in components}
        registers.store(replace(place, size=size), stored)
        return {}
    return _atomic(registers, instruction, place)


def _owned_lds(registers: Registers, instruction: Instruction) -> dict[int, Value]:
    b, resources, source = registers.builder, registers.resources, instruction.sources[0]
    owner = me = registers.flat_local_id()
    offset = as_value(int(instruction.controls.get("loffset", 0)))
    if not instruction.opcode.is_store:
        owner, offset = (registers.read(source, Type.INT, n) for n in range(2))
        if instruction.controls.get("sharingmode", resources.module.lds_sharing) == "rel":
            owner = b.iadd(b.iand(me, -_R700_WAVE_SIZE), owner)
    start = b.iadd(b.variable(resources.owned_lds), b.imul(owner, resources.lds_stride))
    place = Access(Space.LOCAL, (b.iadd(start, b.shl(offset, 2)),))
    if not instruction.opcode.is_store:
        return dict(enumerate(b.access(place, place.args, results=4)))
    registers.store(
        place, {n: registers.read(source, Type.INT, n) for n in _components(instruction)}
    )
    return {}


def _image(registers: Registers, instruction: Instruction) -> dict[int, Value]:
    b, resources, controls = registers.builder, registers.resources, instruction.controls
    number, kind = int(controls["resource"]), instruction.opcode.sources[0]
    image = resources.module.images[number]
    place = [registers.read(instruction.sources[0], kind, n) for n in range(2)]
    place[1] = place[1] if image.shape == "2d" else ZERO if kind is Type.INT else as_value(0.5)
    shifts = map(float, controls.get("aoffimmi", "0").split(",")[:2])
    for n, shift in enumerate(shifts):
        if shift and image.normalized and kind is Type.FLOAT:
            message = "_aoffimmi is not supported with normalised coordinates"
            raise CompileError(message, instruction.location, "declare the resource unnorm")
        if shift:
            place[n] = b.iadd(place[n], int(shift)) if kind is Type.INT else b.fadd(place[n], shift)
    sampler = None
    if "sampler" in controls:
        sampler = resources.parameter(Kind.SAMPLER, int(controls["sampler"]))
    words = b.texel(resources.parameter(Kind.IMAGE, number), sampler, place)
    return {n: _finish(b, instruction, word) for n, word in enumerate(words)}


def _atomic(registers: Registers, instruction: Instruction, place: Access) -> dict[int, Value]:
    memory, _, name = instruction.opcode.name.replace("_read_", "_").partition("_")
    data = [registers.read(source, Type.INT) for source in instruction.sources[1:]]
    if memory == "uav":
        data.reverse()  # It gives the new value before the expected one.
    like = replace(place, atomic=_ATOMIC_NAMES.get(name, name))
    results = registers.builder.access(like, [place.address, *data], bool(instruction.destination))
    return dict(enumerate(results * 4))


def _fence(b: Builder, instruction: Instruction) -> Fence:
    """A barrier orders LDS whatever it names: people rely on that, and it costs little."""
    controls = instruction.controls
    is_barrier = "threads" in controls
    spaces = {Space.LOCAL} if "lds" in controls or is_barrier else set()
    if any(control.startswith("mem") for control in controls):
        spaces.add(Space.GLOBAL)
    return Fence(frozenset(spaces), is_barrier, b.origin)


def _place(registers: Registers, instruction: Instruction) -> Access:
    b, resources = registers.builder, registers.resources
    number = int(instruction.controls["id"])
    address = registers.read(instruction.sources[0], Type.INT)
    volatile = instruction.volatile or "uncached" in instruction.controls
    if instruction.opcode.name.startswith("lds"):
        space, block = Space.LOCAL, resources.lds.get(number)
    elif number in resources.module.private_uavs:
        space, block = Space.PRIVATE, resources.private_uavs.get(number)
    elif resources.signature.plain:
        resource = resources.parameter(Kind.UAV, number)
        only = frozenset([resource])
        return Access(Space.GLOBAL, (address,), volatile=volatile, resource=resource, targets=only)
    else:
        targets = resources.targets_of_uav(number)
        return Access(Space.GLOBAL, (address,), volatile=volatile, targets=targets)
    if block is not None:
        address = b.iadd(b.variable(block), address)
    return Access(space, (address,), volatile=volatile)


_FORMS = {
    Form.EACH: _each,
    Form.FROM_W: _from_w,
    Form.WHOLE: _whole,
    Form.MEMORY: _memory,
    Form.IMAGE: _image,
}
