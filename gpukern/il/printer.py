"""The IL model to text that parses back to the same model."""

from __future__ import annotations

import struct
from collections.abc import Iterator

from gpukern.il import metadata
from gpukern.il.model import (
    COMPONENTS,
    IMMEDIATE_DATA,
    POINTED_DATA,
    Destination,
    Instruction,
    Module,
    Register,
    Source,
)
from gpukern.il.opcodes import Form, Type
from gpukern.il.operands import NUMBERED
from gpukern.il.structure import CLOSERS, DIVIDERS, OPENERS


def print_module(module: Module) -> str:
    return "".join(f"{text}\n" for text, _ in lines(module))


def lines(module: Module) -> Iterator[tuple[str, Instruction | None]]:
    """Each line of text, with the instruction on it."""
    version = "il_ps_2_0" if module.is_pixel_shader else "il_cs_2_0"
    for text in (version, *metadata.write(module), *_images(module), *_declarations(module)):
        yield text, None
    yield from _code(module.main)
    if module.functions:
        yield "endmain", None
    for function in module.functions.values():
        comment = f"{function.name} {function.inlining}".strip() + " builtin" * function.is_built_in
        comment += "".join(f" restrict:r{n}.{COMPONENTS[c]}" for n, c in function.restrict)
        yield "", None
        yield f"func {function.number}" + (f" ;{comment}" if comment else ""), None
        yield from _code(function.body)
        yield "endfunc", None
    yield "end", None


def _declarations(module: Module) -> Iterator[str]:
    if module.group_size:
        yield "dcl_num_thread_per_group " + ", ".join(map(str, module.group_size))
    for number, size in sorted(module.constant_buffers.items()):
        yield f"dcl_cb cb{number}[{size}]"
    yield from _buffers(module)
    yield from _data(module)
    for number, size in sorted(module.private_uavs.items()):
        yield f"dcl_typeless_uav_id({number})_stride(4)_length({size})_access(private)"
    if module.lds_words_per_item:
        yield f"dcl_lds_size_per_thread {module.lds_words_per_item}"
        yield f"dcl_lds_sharing_mode _wavefront{module.lds_sharing.title()}"
    for number, size in sorted(module.arrays.items()):
        yield f"dcl_indexed_temp_array x{number}[{size}]"
    for number, words in sorted(module.literals.items()):
        yield f"dcl_literal l{number}, " + ", ".join(map(_word, words))


def _buffers(module: Module) -> Iterator[str]:
    for kind, numbers in (("uav", module.uavs), ("srv", module.srvs)):
        for number in sorted(numbers):
            if stride := module.strides.get((kind, number)):
                yield f"dcl_struct_{kind}_id({number}) {stride}"
            elif kind == "uav" and (image := module.typed_uavs.get(number)):
                yield f"dcl_uav_id({number})_type({image.shape})_fmtx({image.format})"
            else:
                yield f"dcl_raw_{kind}_id({number})"
    for kind, sizes in (("lds", module.lds), ("gds", module.gds)):
        for number, size in sorted(sizes.items()):
            if stride := module.strides.get((kind, number)):
                yield f"dcl_struct_{kind}_id({number}) {stride}, {size // stride}"
            else:
                yield f"dcl_{kind}_id({number}) {size}"


def _data(module: Module) -> Iterator[str]:
    for number, data in module.data.items():
        if number == IMMEDIATE_DATA:
            words = [_word(word) for (word,) in struct.iter_unpack("<I", data)]
            yield f"dcl_cb icb[{len(words)}], {', '.join(words)}"
        else:
            yield from data_comments(number, bytes(data))


def data_comments(buffer: int, data: bytes) -> Iterator[str]:
    """A constant buffer's contents, as a Catalyst dump has them."""
    number = "" if buffer == POINTED_DATA else f"{buffer}:"
    yield f";#DATASTART:{number}{len(data)}"
    yield f";#i8:0:{len(data)}:{data.hex(':')}"
    yield ";#DATAEND"


def _images(module: Module) -> Iterator[str]:
    for number, image in sorted(module.images.items()):
        shape = image.shape + ("" if image.normalized else ",unnorm")
        formats = "".join(f"_fmt{component}({image.format})" for component in COMPONENTS)
        yield f"dcl_resource_id({number})_type({shape}){formats}"
    for number in sorted(module.outputs):
        yield f"dcl_output_generic o{number}"


def _word(bits: int) -> str:
    return str(bits) if bits <= 0xFFFF else f"0x{bits:08X}"


def _code(code: list[Instruction]) -> Iterator[tuple[str, Instruction]]:
    depth = 0
    for instruction in code:
        name = instruction.opcode.name
        depth -= name in CLOSERS
        indent = "    " * min(depth - (name in DIVIDERS), 16)
        yield indent + print_instruction(instruction), instruction
        depth += name in OPENERS


def print_instruction(instruction: Instruction) -> str:
    opcode = instruction.opcode
    text = opcode.name
    for control, value in instruction.controls.items():
        text += f"_{control}({value})" if value else f"_{control}"
    read = _components_read(instruction)
    sources = zip(instruction.sources, opcode.sources, strict=True)
    operands = [print_source(source, kind, read) for source, kind in sources]
    if instruction.destination:
        operands.insert(0, print_destination(instruction.destination))
    if opcode.numbered:
        operands.append(str(instruction.number))
    if operands:
        text += " " + ", ".join(operands)
    if instruction.volatile:
        text += " ;volatile"
    if instruction.unroll is not None:
        text += f" ;unroll:{instruction.unroll}"
    return text


def _components_read(instruction: Instruction) -> str:
    """The components read of a source after its swizzle, where that is plain to see; else all
    four."""
    opcode, destination = instruction.opcode, instruction.destination
    if opcode.form is Form.FLOW:
        return "x"
    kinds = (opcode.result, *opcode.sources)
    if opcode.form is Form.EACH and destination and not any(k and k.is_pair for k in kinds):
        return destination.mask
    return COMPONENTS


def _register(register: Register) -> str:
    text = register.file.value + (str(register.number) if register.file in NUMBERED else "")
    index = register.index
    if index is None:
        return text
    if index.source is None:
        return f"{text}[{index.offset}]"
    offset = f"{index.offset:+}" if index.offset else ""
    return f"{text}[{print_source(index.source, Type.INT, 'x')}{offset}]"


def print_source(source: Source, kind: Type = Type.INT, read: str = COMPONENTS) -> str:
    swizzle = source.swizzle
    used = {letter for letter, own in zip(swizzle, COMPONENTS, strict=True) if own in read}
    if len(used) == 1 and not kind.is_pair:
        swizzle = used.pop()
    text = _register(source.register) + ("" if swizzle == COMPONENTS else f".{swizzle}")
    text += "".join(f"_{modifier}" for modifier in source.modifiers)
    return text + (f"_neg({source.negate})" if source.negate else "")


def print_destination(destination: Destination) -> str:
    mask = destination.mask
    if not set(mask) & set("01"):
        mask = mask.replace("_", "") or mask
    return _register(destination.register) + ("" if mask == COMPONENTS else f".{mask}")
