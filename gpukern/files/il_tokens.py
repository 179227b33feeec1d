"""IL's binary tokens to text. The layouts are in chapters 2 and 7 of AMD's IL Reference Guide v2.4.

Where it is silent, as on typeless UAVs and comments, they are as Catalyst's binaries show them.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from importlib.resources import files

from gpukern.il.model import COMPONENTS, Destination, File, Index, Instruction, Register, Source
from gpukern.il.opcodes import OPCODES, Form, Opcode
from gpukern.il.operands import INDEXED, MODIFIER_ORDER
from gpukern.il.printer import print_destination, print_instruction, print_source
from gpukern.il.structure import CLOSERS, DIVIDERS, OPENERS
from gpukern.isa.bitfields import Bits, Layout, bit

_OPCODE = Layout(4, code=Bits(0, 15), control=Bits(16, 31))
_VERSION = Layout(4, minor=Bits(0, 7), major=Bits(8, 15), stage=Bits(16, 23))
_OPERAND = Layout(
    4,
    number=Bits(0, 15),
    file=Bits(16, 21),
    modified=bit(22),
    addressing=Bits(23, 24),
    dimension=bit(25),
    has_offset=bit(26),
    extended=bit(31),
)
_RESULT = Layout(4, mask=Bits(0, 7), sat=bit(8), scale=Bits(9, 12))
_MODIFIERS = dict(zip(MODIFIER_ORDER, map(bit, range(16, 21)), strict=True))
_UNREAD_MODIFIERS = Bits(21, 24)
_MACRO = Layout(4, inputs=Bits(0, 7), outputs=Bits(8, 15), outline=bit(16))
_BY_REGISTER = 2

# Within an opcode's 16 bits of control.
_NUMBER, _UAV_ID, _HAS_MODIFIER = Bits(0, 13), Bits(0, 9), bit(15)
_UAV_CHOICE, _RESOURCE = Bits(10, 11), Bits(0, 7)
_TEXEL = Layout(2, resource=_RESOURCE, sampler=Bits(8, 11), indexed=bit(12), offsets=bit(13))
_UNREAD_TEXEL = bit(14)
_TYPED_UAV = Layout(2, number=Bits(0, 3), format=Bits(4, 7), shape=Bits(8, 13))
_IMAGE_SHAPE = Bits(8, 11)

# Within the word that follows.
_COORDINATES = Bits(2, 3)
_IMAGE_FORMATS = Layout(4, x=Bits(20, 22), y=Bits(23, 25), z=Bits(26, 28), w=Bits(29, 31))

_FILES = {
    4: File.TEMP,
    30: File.ARRAY,
    31: File.CONSTANTS,
    32: File.LITERAL,
    35: File.IMMEDIATE,
    38: File.GLOBAL,
    41: File.LOCAL_ID,
    42: File.LOCAL_ID_FLAT,
    43: File.GLOBAL_ID,
    44: File.GLOBAL_ID_FLAT,
    45: File.GROUP_ID,
    46: File.GROUP_ID_FLAT,
    47: File.MEMORY,
    61: File.MACRO_INPUT,
    62: File.MACRO_OUTPUT,
}
_STAGES = ("vs", "ps", "gs", "cs", "hs", "ds")
_SCALES = ("", "x2", "x4", "x8", "d2", "d4", "d8")
_SHAPES = {1: "1d", 2: "2d", 3: "3d", 4: "cubemap", 7: "buffer", 8: "1darray", 9: "2darray"}
_FORMATS = ("unknown", "snorm", "unorm", "sint", "uint", "float", "srgb", "mixed")
_FENCES = ("threads", "lds", "memory", "sr", "mem_write_only", "mem_read_only", "gds")
_CHOICES = {
    "zeroop": (Bits(0, 1), ("fltmax", "zero", "infinity", "inf_else_max")),
    "relop": (Bits(0, 2), ("ne", "eq", "ge", "gt", "le", "lt")),
    "cmpval": (Bits(5, 7), ("0.0", "0.5", "1.0", "-0.5", "-1.0")),
    "matrix": (Bits(0, 2), ("4x4", "4x3", "3x4", "3x3", "3x2")),
    "size": (_UAV_CHOICE, ("dword", "short", "byte")),
}
_FLAGS = {"ieee": bit(0), "uint": bit(8)}


def _read_names() -> dict[int, str]:
    text = files(__package__).joinpath("il_tokens.table").read_text(encoding="utf-8")
    rows = (line.split() for line in text.splitlines() if not line.startswith("#"))
    return {n: name for first, *names in rows for n, name in enumerate(names, int(first))}


_NAMES = _read_names()


class _Unreadable(Exception):
    pass


def to_text(data: bytes) -> str:
    """Tokens that cannot be read end the text, with a line that does not compile."""
    reader, lines = _Reader(data), []
    while reader.at < len(reader.words):
        start = reader.at
        try:
            lines.append(reader.statement())
        except (_Unreadable, LookupError):
            token = reader.words[start]
            name = _NAMES.get(_OPCODE["code"].get(token), "opcode")
            lines.append(f"unreadable_{name} ; the token {token:#010x}, at word {start}")
            break
    return "".join(f"{line}\n" for line in _indented(lines))


def _indented(lines: list[str]) -> Iterator[str]:
    depth = 0
    for line in lines:
        name = line.partition(" ")[0].partition("_relop")[0]
        depth = max(0, depth - (name in CLOSERS))
        yield "    " * min(depth - (name in DIVIDERS), 16) + line
        depth += name in OPENERS


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.words: tuple[int, ...] = struct.unpack_from(f"<{len(data) // 4}I", data)
        self.at = 0
        self.has_version = self.is_in_macro = False

    def word(self) -> int:
        self.at += 1
        return self.words[self.at - 1]

    def statement(self) -> str:
        """Macros may come before the tokens that give the language and the version."""
        code, control = _OPCODE.unpack(self.word()).values()
        name = _NAMES.get(code, "")
        self.is_in_macro |= name == "mdef"
        if not (self.has_version or self.is_in_macro):
            self.has_version, version = True, _VERSION.unpack(self.word())
            return f"il_{_STAGES[version['stage']]}_{version['major']}_{version['minor']}"
        self.is_in_macro &= name != "mend"
        if name in _STATEMENTS:
            return _STATEMENTS[name](self, name, control)
        if name == "ffb":
            name, control = ("ffb_lo", "ffb_hi", "ffb_shi")[control], 0
        return print_instruction(self._instruction(OPCODES[name], control))

    # Instructions.

    def _instruction(self, opcode: Opcode, control: int) -> Instruction:
        controls = self._controls(opcode, control)
        destination = self.destination(controls) if opcode.result else None
        sources = tuple(self.source() for _ in opcode.sources)
        number = self.word() if opcode.numbered else 0
        return Instruction(opcode, destination, sources, controls, number)

    def _controls(self, opcode: Opcode, control: int) -> dict[str, str]:
        if opcode.form is Form.IMAGE and "aoffimmi" in opcode.controls:
            return self._texel_controls(opcode, control)
        if opcode.name == "fence":
            return {name: "" for n, name in enumerate(_FENCES) if bit(n).get(control)}
        if "cached" in opcode.controls:
            return _uav_controls(opcode, control)
        if {"id", "resource"} & opcode.controls and not control >> _NUMBER.width:
            is_image = "resource" in opcode.controls
            name, place = ("resource", _RESOURCE) if is_image else ("id", _NUMBER)
            others = _plain_controls(opcode, control & ~place.put(-1))
            return {name: str(place.get(control))} | others
        return _plain_controls(opcode, control)

    def _texel_controls(self, opcode: Opcode, control: int) -> dict[str, str]:
        fields = _TEXEL.unpack(control)
        controls = {name: str(fields[name]) for name in fields if name in opcode.controls}
        if _HAS_MODIFIER.get(control):
            modifier = self.word()
            if modifier & ~_COORDINATES.put(-1):
                raise _Unreadable
            kinds = ("unknown", "normalized", "unnormalized")
            controls["coordtype"] = kinds[_COORDINATES.get(modifier)]
        if fields["indexed"] or _UNREAD_TEXEL.get(control):
            raise _Unreadable
        if fields["offsets"]:
            halves = struct.unpack("<3bx", self.word().to_bytes(4, "little"))
            controls["aoffimmi"] = ",".join(str(each / 2) for each in halves)
        return controls

    # Operands.

    def _register(self, is_index: bool = False) -> tuple[Register, int | None]:
        """With its modifier token, if it has one."""
        fields = _OPERAND.unpack(self.word())
        modifier = self.word() if fields["modified"] else None
        is_odd = fields["addressing"] not in (0, _BY_REGISTER) or fields["dimension"]
        if is_odd or fields["extended"] or (is_index and fields["addressing"]):
            raise _Unreadable
        source = self.source(is_index=True) if fields["addressing"] else None
        offset = Bits(0, 31, signed=True).get(self.word()) if fields["has_offset"] else 0
        file = _FILES[fields["file"]]
        index = Index(offset, source) if file in INDEXED else None
        return Register(file, fields["number"], index), modifier

    def source(self, is_index: bool = False) -> Source:
        register, modifier = self._register(is_index)
        if modifier is None:
            return Source(register)
        if _UNREAD_MODIFIERS.get(modifier):
            raise _Unreadable
        parts = [Bits(4 * n, 4 * n + 3).get(modifier) for n in range(4)]
        swizzle = "".join("xyzw01"[part & 7] for part in parts)
        negate = "".join(name for name, part in zip(COMPONENTS, parts, strict=True) if part & 8)
        others = tuple(name for name, place in _MODIFIERS.items() if place.get(modifier))
        return Source(register, swizzle, negate, others)

    def destination(self, controls: dict[str, str]) -> Destination:
        """Its scale and its clamp go to `controls`."""
        register, modifier = self._register()
        if modifier is None:
            return Destination(register)
        fields = _RESULT.unpack(modifier)
        suffixes = (_SCALES[fields["scale"]], "sat" * fields["sat"])
        controls |= dict.fromkeys(filter(None, suffixes), "")
        letters = (f"_{own}01"[fields["mask"] >> 2 * n & 3] for n, own in enumerate(COMPONENTS))
        return Destination(register, "".join(letters))

    # All other statements.

    def bare(self, name: str, control: int) -> str:
        return name

    def numbers(self, count: int) -> str:
        return ", ".join(str(self.word()) for _ in range(count))

    def comment(self, name: str, control: int) -> str:
        data = b"".join(self.word().to_bytes(4, "little") for _ in range(self.word()))
        text = data.partition(b"\0")[0].decode("ascii", "replace")
        return f"// {' '.join(text.split())}"  # With a semicolon it could pass for metadata.

    def register(self, name: str, control: int) -> str:
        if name == "dcl_cb" and _HAS_MODIFIER.get(control):
            count = self.word()
            return f"dcl_cb icb[{count}], {self.numbers(count)}"
        text = f"{name} {print_source(self.source())}"
        count = 4 if name == "dcl_literal" else 0
        return ", ".join([text, *(f"0x{self.word():08X}" for _ in range(count))])

    def resource(self, name: str, control: int) -> str:
        sizes = self.numbers(_SIZE_COUNTS[name])
        return f"{name}_id({_NUMBER.get(control)}) {sizes}".rstrip()

    def typeless_uav(self, name: str, control: int) -> str:
        access = ("read_write", "read_only", "write_only", "private")[_UAV_CHOICE.get(control)]
        sizes = f"stride({self.word()})_length({self.word()})"
        return f"{name}_id({_UAV_ID.get(control)})_{sizes}_access({access})"

    def typed_uav(self, name: str, control: int) -> str:
        number, format, shape = _TYPED_UAV.unpack(control).values()
        return f"{name}_id({number})_type({_SHAPES[shape]})_fmtx({_FORMATS[format]})"

    def image(self, name: str, control: int) -> str:
        shape = _SHAPES[_IMAGE_SHAPE.get(control)] + ",unnorm" * _HAS_MODIFIER.get(control)
        codes = _IMAGE_FORMATS.unpack(self.word())
        formats = (f"_fmt{component}({_FORMATS[code]})" for component, code in codes.items())
        return f"{name}_id({_RESOURCE.get(control)})_type({shape}){''.join(formats)}"

    def macro(self, name: str, control: int) -> str:
        shape = _MACRO.unpack(self.word())
        head = f"{name}({_NUMBER.get(control)})"
        if name == "mdef":
            sizes = f"_out({shape['outputs']})_in({shape['inputs']})"
            return head + sizes + "_outline" * shape["outline"]
        controls: dict[str, str] = {}
        outputs = [print_destination(self.destination(controls)) for _ in range(shape["outputs"])]
        inputs = [print_source(self.source()) for _ in range(shape["inputs"])]
        if controls:
            raise _Unreadable
        return f"{head} ({', '.join(outputs)}), ({', '.join(inputs)})"


def _plain_controls(opcode: Opcode, control: int) -> dict[str, str]:
    """It refuses a bit that it does not know, rather than lose it."""
    controls = {}
    for name in sorted(opcode.controls & _CHOICES.keys()):
        place, choices = _CHOICES[name]
        controls[name], control = choices[place.get(control)], control & ~place.put(-1)
    for name in opcode.controls & _FLAGS.keys():
        controls |= {name: ""} if _FLAGS[name].get(control) else {}
        control &= ~_FLAGS[name].put(1)
    if control or opcode.controls & {"sharingmode", "nrm3"}:
        raise _Unreadable
    return controls


def _uav_controls(opcode: Opcode, control: int) -> dict[str, str]:
    """The bits that are left are hints."""
    controls = {"id": str(_UAV_ID.get(control))}
    if "size" in opcode.controls:
        return controls | _plain_controls(opcode, control & _UAV_CHOICE.put(-1))
    caching = ("", "cached", "uncached")[_UAV_CHOICE.get(control)]
    return controls | ({caching: ""} if caching else {})


_SIZE_COUNTS = {
    **dict.fromkeys(("dcl_raw_uav", "dcl_arena_uav", "dcl_raw_srv"), 0),
    **dict.fromkeys(("dcl_struct_uav", "dcl_struct_srv", "dcl_lds", "dcl_gds"), 1),
    **dict.fromkeys(("dcl_struct_lds", "dcl_struct_gds"), 2),
}
_STATEMENTS: dict[str, Callable[[_Reader, str, int], str]] = {
    **dict.fromkeys(("end", "endmain", "endfunc", "mend"), _Reader.bare),
    **dict.fromkeys(("dcl_cb", "dcl_literal", "dcl_indexed_temp_array"), _Reader.register),
    **dict.fromkeys(_SIZE_COUNTS, _Reader.resource),
    **dict.fromkeys(("mdef", "mcall"), _Reader.macro),
    **dict.fromkeys(
        ("func", "dcl_max_thread_per_group"), lambda reader, name, _: f"{name} {reader.word()}"
    ),
    "dcl_num_thread_per_group": lambda reader, name, count: f"{name} {reader.numbers(count)}",
    "comment": _Reader.comment,
    "dcl_typeless_uav": _Reader.typeless_uav,
    "dcl_uav": _Reader.typed_uav,
    "dcl_resource": _Reader.image,
}
