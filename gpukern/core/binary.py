"""A compiled kernel: machine code, and all that a launch or a view needs to know about it.

This is the only thing that passes from the compiler to the emulator.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from gpukern.core.abi import Binding, HiddenArgument, Library, Preloaded
from gpukern.core.chips import Chip
from gpukern.core.diagnostics import Location
from gpukern.core.enums import QuickEnum
from gpukern.core.guards import Rule
from gpukern.core.signature import Signature

USUAL_FLOAT_MODE = 0xC0
"""Round to nearest; flush the denormals of floats, and keep those of doubles."""
FLOAT_DENORMAL_BITS = 0x30
"""With these set in a float mode, the denormals of floats are kept."""
RESULT_SUFFIX = ".result"
"""After a function's name, it names the variable that holds what the function returns."""


class Space(QuickEnum):
    """Address spaces. `__constant` memory is global memory that no one writes."""

    GLOBAL = "global"
    LOCAL = "local"
    PRIVATE = "private"


@dataclass(frozen=True)
class Variable:
    """A named stretch of memory that the kernel itself declares."""

    name: str
    space: Space
    address: int
    size: int
    element_size: int = 1
    """Of the innermost array element, so that a fault can give an index."""
    data: bytes = field(default=b"", repr=False)
    """In global memory: its first bytes as the program is loaded. Zeros follow."""
    writable: bool = False
    """In global memory: whether kernels may write it."""


class Storage(dict[Variable, bytearray]):
    """What a program's variables in global memory hold now. All its kernels share one."""

    def __missing__(self, variable: Variable) -> bytearray:
        contents = bytearray(variable.size)
        contents[: len(variable.data)] = variable.data
        return self.setdefault(variable, contents)


@dataclass(frozen=True)
class IndexedColumn:
    """The registers that an indexed move is meant to stay inside: one cell of each row."""

    array: Variable
    stride: int
    """The array's bytes in each row."""
    offset: int

    @property
    def rows(self) -> int:
        return self.array.size // self.stride


@dataclass(frozen=True, slots=True)
class Origin:
    """Where an instruction came from."""

    location: Location | None = None
    il_index: int = -1
    """The position of its IL instruction in `il.Module.instructions()`."""
    is_built_in: bool = False
    """It is part of a built-in function, and `location` is the call's."""
    spill: str = ""
    """Either "spill" or "reload", if it is there only because registers ran out."""


class Guard(NamedTuple):
    """A check that the emulator makes in the lanes that are on, before an instruction."""

    address: int
    rule: Rule
    registers: tuple[int, ...]
    """For each operand: GCN's code for its register, or on VLIW `4 * register + channel`."""
    location: Location | None = None


@dataclass(frozen=True)
class Remark:
    """A choice of the compiler's that costs time or space, for `Kernel.explain`."""

    location: Location | None
    what: str
    cause: str
    cure: str = ""
    stall: Stall | None = None


class Unset(NamedTuple):
    """A variable that may be read before it has a value."""

    name: str
    location: Location | None
    is_in_memory: bool = False
    """An array, a struct, or one that is passed by its address: any part of it may be unset."""
    is_shuffle: bool = False
    """No variable, but what a shuffle gives from a lane that is off."""


class WordType(Enum):
    """What plain IL takes a 32-bit word for. The values are the letters in a listing."""

    FLOAT = "f"
    INT = "i"
    DOUBLE = "d"
    LONG = "l"
    """Both words of a 64-bit number have its type."""
    TEXEL = "t"
    """In an output: a copy of what an image holds."""
    ANY = "x"
    """It is only copied, or taken for several types."""
    UNUSED = "-"


class WordTypes(NamedTuple):
    """Of a resource that is read, or of the channels of an output."""

    leading: tuple[WordType, ...] = ()
    repeated: tuple[WordType, ...] = ()
    """For the words after those, as if it were repeated from word 0 on."""

    def at(self, word: int) -> WordType:
        if word < len(self.leading):
            return self.leading[word]
        return self.repeated[word % len(self.repeated)] if self.repeated else WordType.UNUSED


class Counts(NamedTuple):
    instructions: int
    """On VLIW: CF instructions, fetches and ALU operations, but no literal."""
    bundles: int | None
    calls: int
    ack_waits: int


class Stall(NamedTuple):
    """The addresses of a wait for a store, and of the instructions that cause it."""

    wait: int
    store: int
    load: int | None
    """None if a fence is what waits."""


class LiveRange(NamedTuple):
    """A stretch of the listing in which a vector register holds a value that is still needed."""

    register: int
    channel: int
    """Always 0 on GCN."""
    start: int
    """The address of the first instruction after which it is live."""
    end: int | None
    """That of the first after which it is not, if there is one."""


@dataclass(frozen=True)
class Binary:
    chip: Chip
    signature: Signature
    code: bytes = field(repr=False)
    gprs: int
    wave_size: int = field(kw_only=True)
    """The lanes of a wave. Code is built for one size, since its masks have a bit for each lane."""
    agprs: int = field(default=0, kw_only=True)
    """How many of `gprs`, the last ones, are accumulation registers."""
    sgprs: int = 0
    """With VCC, which the hardware takes from the same file."""
    granted_gprs: int | None = field(default=None, compare=False)
    """What a code object's descriptor allocates, to check its code against."""
    lds_bytes: int = 0
    """Per group. `__local` arguments are laid out after these."""
    scratch_bytes: int = 0
    """Per work-item."""
    preloads: tuple[Preloaded, ...] = ()
    bindings: tuple[Binding, ...] = ()
    id_dimensions: int = 3
    """Along how many axes a wave is told its local ids. The others read as zero."""
    max_group_size: int | None = None
    """The most work-items in a group that the code was built for, if it has a limit of its own."""
    hidden: tuple[HiddenArgument, ...] = ()
    """For a code object whose metadata says what its hidden arguments mean."""
    hidden_arguments: int | None = None
    """For one that leaves that to its `library`: where they start."""
    library: Library = Library.LIBCLC
    float_mode: int = USUAL_FLOAT_MODE
    """GCN's `MODE` as a wave starts. On GCN 1.0 it is only the low byte."""
    cu_mode: bool = False
    """Whether a group keeps to one compute unit, on a chip that can spread one over two."""
    stack_entries: int = 0
    """Of VLIW's control-flow stack, per wave."""
    variables: tuple[Variable, ...] = ()
    storage: Storage = field(default_factory=Storage, repr=False, compare=False)
    written: frozenset[str] = frozenset()
    """The parameters whose arrays the kernel may write."""
    needed: Mapping[str, int] = field(default_factory=dict)
    """For plain IL: the resources that must be bound, each with the least bytes it must have."""
    word_types: Mapping[str, WordTypes] = field(default_factory=dict)
    """For plain IL: by the resource's name, where they are known."""
    language: str = "isa"
    """Of its source, so that a fault's advice is written in it."""
    is_compiled_here: bool = field(default=False, compare=False)
    """Whether a back end has just made it. Such code must keep clear of every hardware bug."""
    is_64_bit: bool = True
    """Whether any IL instruction works on 64-bit values."""
    sees_groups: bool = True
    """Whether the kernel can tell how the grid is cut into groups. If it cannot, a launch may
    choose a size that does not divide the grid, and start the overhanging lanes switched off."""
    origins: Mapping[int, Origin] = field(default_factory=dict, repr=False)
    """By byte address in `code`. Debug information: results never depend on it."""
    intended: Mapping[int, int | Variable] = field(default_factory=dict, repr=False)
    """By byte address in `code`: the parameter (by number) or variable that a memory instruction
    is meant to stay inside. Without an entry, any valid address is accepted."""
    indexed: Mapping[int, IndexedColumn] = field(default_factory=dict, repr=False)
    """The same for moves that index registers. Without an entry, any register is accepted."""
    guards: tuple[Guard, ...] = field(default=(), repr=False)
    remarks: tuple[Remark, ...] = field(default=(), repr=False)
    counts: Counts | None = None
    """As the compiler counted them, so that a view can show them before all is decoded."""
    live_ranges: tuple[LiveRange, ...] = field(default=(), repr=False)

    @property
    def occupancy_chip(self) -> Chip:
        """The chip, with the registers and LDS that this kernel's waves can share."""
        return self.chip.as_seen_by(self.wave_size, self.cu_mode)
