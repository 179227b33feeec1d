"""An IL program as a value. Front ends build it; the parser and printer turn it from and to text.

As in the text, code is a flat list in which `if_logicalnz`, `else` and `endif` are instructions.
Registers are four 32-bit components wide, and all functions share them.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Literal

from gpukern.core.binary import Unset, Variable
from gpukern.core.diagnostics import Location
from gpukern.core.enums import QuickEnum
from gpukern.core.guards import Rule
from gpukern.core.signature import DataType, Signature
from gpukern.il.opcodes import Opcode

COMPONENTS = "xyzw"

PRIVATE_UAV = 8
"""Where compiled kernels keep private variables, as Catalyst's did."""
ANY_UAV = 11
"""The id for an address that may lie in any global or constant buffer."""
FIRST_POINTER_UAV = 12
"""Each pointer parameter has an id of its own, from here on."""
POINTED_DATA = 0
"""The key in `Module.data` of constants that Catalyst's code reaches through `cb0[8].x`."""
IMMEDIATE_DATA = -1
"""The number that stands for `icb` among the constant buffers."""


class File(QuickEnum):
    """The kinds of register, by the name that they have in text."""

    TEMP = "r"
    LITERAL = "l"
    CONSTANTS = "cb"
    ARRAY = "x"
    GLOBAL = "g"
    MEMORY = "mem"
    """Only a store's write mask."""
    GLOBAL_ID = "vAbsTid"
    GLOBAL_ID_FLAT = "vAbsTidFlat"
    LOCAL_ID = "vTidInGrp"
    LOCAL_ID_FLAT = "vTidInGrpFlat"
    GROUP_ID = "vThreadGrpId"
    GROUP_ID_FLAT = "vThreadGrpIdFlat"
    POSITION = "vWinCoord"
    PIXEL_INDEX = "vObjIndex"
    OUTPUT = "o"
    IMMEDIATE = "icb"
    # The parser replaces these by literals and temporaries.
    DEFINED = "c"
    DEFINED_INTEGER = "i"
    DEFINED_BOOLEAN = "b"
    MACRO_INPUT = "in"
    MACRO_OUTPUT = "out"


COMPUTE_ONLY = frozenset(file for file in File if "ID" in file.name.split("_"))
PIXEL_ONLY = frozenset({File.POSITION, File.PIXEL_INDEX, File.OUTPUT})


@dataclass(frozen=True, slots=True)
class Register:
    file: File
    number: int = 0
    index: Index | None = None
    """For `cb`, `x` and `g`, whose elements are 16 bytes."""


@dataclass(frozen=True, slots=True)
class Index:
    """`[r1.x + 3]`: the x of `source`, if there is one, plus `offset`."""

    offset: int = 0
    source: Source | None = None


@dataclass(frozen=True, slots=True)
class Source:
    register: Register
    swizzle: str = COMPONENTS
    """Four of `xyzw01`. `1` is the float 1.0, whatever the instruction."""
    negate: str = ""
    """The components to negate, after the swizzle. A 64-bit value goes by its high half."""
    modifiers: tuple[str, ...] = ()
    """Any of `invert`, `bias`, `x2`, `sign` and `abs`. They apply in that order, before negate."""


@dataclass(frozen=True, slots=True)
class Destination:
    register: Register
    mask: str = COMPONENTS
    """For each component its letter, `_` to leave it alone, or `0` or `1` to force it."""


NO_CONTROLS: Mapping[str, str] = MappingProxyType({})


@dataclass(slots=True, eq=False)
class Instruction:
    opcode: Opcode
    destination: Destination | None = None
    sources: tuple[Source, ...] = ()
    controls: Mapping[str, str] = field(default_factory=lambda: NO_CONTROLS)
    """The suffixes: `div_zeroop(infinity)_sat` has `{"zeroop": "infinity", "sat": ""}`."""
    number: int = 0
    """The function of a `call`, the value of a `case`, or the rule of a `guard`."""
    location: Location | None = None
    """The place in the text that the user wrote, be that IL or not."""
    volatile: bool = False
    """Whether a load or store happens exactly as written. In text, the comment `;volatile`."""
    unroll: int | None = None
    """On `whileloop`: unroll this many times, 0 for fully. In text, the comment `;unroll:N`."""


@dataclass(eq=False)
class Function:
    number: int
    body: list[Instruction] = field(default_factory=list)
    name: str = ""
    inlining: Literal["", "noinline", "always_inline"] = ""
    location: Location | None = None
    is_built_in: bool = False
    """Whether the function's float arithmetic keeps its order under any option.

    In text, `builtin`.
    """
    restrict: tuple[tuple[int, int], ...] = ()
    """The temporaries in which it is given `restrict` pointers: each one's number and component.

    In text, `restrict:r1.x` for each.
    """


@dataclass(frozen=True)
class Image:
    shape: str
    """`1d`, `2d` or `buffer`."""
    normalized: bool
    """Whether coordinates run from 0 to 1."""
    format: str


@dataclass(frozen=True)
class Named:
    """A variable of the source, for the debugger."""

    name: str
    type: DataType
    shape: tuple[int, ...] = ()
    is_pointer: bool = False
    location: Location | None = None
    last_line: int = 0
    """The last line of the variable's scope."""
    words: tuple[tuple[int, int], ...] = ()
    """The number of the `r#` and the component, for each word. A narrow lane takes a word."""
    home: Variable | None = None
    """The variable's memory, if it is not in registers."""


@dataclass(eq=False)
class Module:
    """One kernel. All but `main` and `functions` are its declarations."""

    main: list[Instruction] = field(default_factory=list)
    functions: dict[int, Function] = field(default_factory=dict)
    literals: dict[int, tuple[int, int, int, int]] = field(default_factory=dict)
    """Unsigned 32-bit words."""
    constant_buffers: dict[int, int] = field(default_factory=dict)
    """Sizes, in 16-byte elements."""
    arrays: dict[int, int] = field(default_factory=dict)
    """The sizes of indexed temporaries, in 16-byte elements."""
    uavs: set[int] = field(default_factory=set)
    typed_uavs: dict[int, Image] = field(default_factory=dict)
    """The entries of `uavs` whose addresses count elements."""
    srvs: set[int] = field(default_factory=set)
    gds: dict[int, int] = field(default_factory=dict)
    """Sizes, in bytes."""
    strides: dict[tuple[str, int], int] = field(default_factory=dict)
    """The stride of each structured resource, by kind (`uav`, `srv`, `lds` or `gds`) and id."""
    data: dict[int, bytearray] = field(default_factory=dict)
    """The contents of constant buffers that the program itself fills, by number."""
    private_uavs: dict[int, int] = field(default_factory=dict)
    """UAVs of which each work-item has a copy of its own, with their sizes in bytes."""
    lds: dict[int, int] = field(default_factory=dict)
    """Sizes, in bytes."""
    lds_words_per_item: int = 0
    """The size of R700's LDS, of which each work-item owns a part."""
    lds_sharing: str = "abs"
    """`rel` if its owners are numbered within the wave, `abs` if within the group."""
    images: dict[int, Image] = field(default_factory=dict)
    outputs: set[int] = field(default_factory=set)
    is_pixel_shader: bool = False
    group_size: tuple[int, int, int] | None = None
    signature: Signature | None = None
    """The signature from the metadata comments. Plain IL has none."""
    name: str = ""
    """A plain-IL kernel's name. In text, the comment `;kernel:NAME`."""
    variables: dict[int, Variable] = field(default_factory=dict)
    """By the number of a literal whose every component is the variable's address.

    An address computed from that literal stays inside the variable. That lets the optimiser tell
    variables apart, keep them in registers or move them, and lets a fault name them.
    """
    guards: list[Rule] = field(default_factory=list)
    """What the `guard` instructions refer to, by position."""
    location: Location | None = None
    declared: dict[int, Unset] = field(default_factory=dict, compare=False)
    """The source variable that each `r#` holds, by the register's number.

    The text does not keep this.
    """
    named: list[Named] | None = field(default=None, compare=False)
    """The source's variables.

    Only a front end fills this in, and only for `Options.keeps_variables`.
    """

    def is_normalized(self, sample: Instruction) -> bool:
        """Whether the sample's coordinates run from 0 to 1."""
        said = sample.controls.get("coordtype", "unknown")
        image = self.images[int(sample.controls["resource"])]
        return image.normalized if said == "unknown" else said == "normalized"

    def instructions(self) -> Iterator[Instruction]:
        """All the code, in the order of the text."""
        yield from self.main
        for function in self.functions.values():
            yield from function.body
