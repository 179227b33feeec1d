"""The lane IR: a control-flow graph that each wave walks with a program counter of its own.

A value is either one number for the wave or, if `varying`, one for each lane. Values are assigned
once and live within their block; `Register`s carry them between blocks, and start as zero. Nothing
is masked implicitly: a masked write is a `SELECT`, and an access takes its mask as an argument.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

from gpukern.core.binary import Guard, Space, Variable


class Type(Enum):
    """The narrow integers exist only in memory. A half is the low 16 bits of a U32."""

    BOOL = "b", 1
    U8 = "u", 8
    I8 = "i", 8
    U16 = "u", 16
    I16 = "i", 16
    U32 = "u", 32
    I32 = "i", 32
    U64 = "u", 64
    I64 = "i", 64
    F32 = "f", 32
    F64 = "f", 64

    def __init__(self, kind: str, width: int) -> None:
        self.kind = kind
        self.width = width
        self.size = max(1, width // 8)
        self.is_float = kind == "f"

    __hash__ = object.__hash__  # Enum's own is written in Python, and these are hot keys.

    def of_kind(self, kind: str) -> Type:
        return Type[f"{kind.upper()}{self.width}"]


def mask_type(wave_size: int) -> Type:
    """The integer with a bit for each lane."""
    return Type[f"U{wave_size}"]


class Op(Enum):
    """Pure operations. Arguments have the result's type unless a comment says otherwise.

    Integers wrap. Floats follow IEEE 754, rounding to nearest, and keep denormals.
    """

    ADD = auto()
    SUB = auto()
    MUL = auto()
    MIN = auto()  # For floats, a number beats a NaN, and -0 is less than +0.
    MAX = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    NOT = auto()
    SHL = auto()  # The count is less than the width.
    SHR = auto()
    POPCOUNT = auto()  # Of either unsigned type; gives U32.

    EQ = auto()  # These four give BOOL. With a NaN, only NE holds.
    NE = auto()
    LT = auto()
    LE = auto()
    SELECT = auto()  # (condition, if true, if false)
    SHORT_CUT = auto()  # (condition, a, b) gives b. Where the condition holds, the cheaper a is b.

    DIV = auto()
    SQRT = auto()
    NEG = auto()
    ABS = auto()
    FLOOR = auto()
    CEIL = auto()
    TRUNC = auto()
    RINT = auto()
    FLUSH = auto()  # An F32 denormal becomes a zero of the same sign.
    MAD = auto()  # flush(flush(a * b) + c), where c is no denormal.
    FMA = auto()  # (a * b + c) * 2**n for an I32 n, rounded once.
    LDEXP = auto()  # a * 2**n for an I32 n.

    CONVERT = auto()  # By value. Floats go to 32-bit integers toward zero, saturating; NaN to 0.
    BITCAST = auto()
    PACK = auto()  # Two U32, the low one first, to a U64.
    LOW = auto()
    HIGH = auto()
    TO_HALF = auto()  # F32 to the bits of a half, in a U32. Both ways, a NaN becomes quiet.
    FROM_HALF = auto()
    HALF_FMA = auto()  # a * b + c of three F32 that hold halves' values, rounded once to a half.

    BALLOT = auto()  # A BOOL of each lane to the wave's mask, an integer with a bit a lane.
    LANES = auto()  # The reverse.
    READ_LANE = auto()  # (value, the wave's choice of lane as a U32)

    __hash__ = object.__hash__


class AtomicOp(Enum):
    ADD = "add"
    SUB = "sub"
    RSUB = "rsub"  # operand - old
    INC = "inc"  # 0 if old >= operand, else old + 1
    DEC = "dec"  # operand if old is 0 or old > operand, else old - 1
    SMIN = "smin"
    SMAX = "smax"
    UMIN = "umin"
    UMAX = "umax"
    AND = "and"
    OR = "or"
    XOR = "xor"
    SWAP = "swap"
    CMPSWAP = "cmpswap"  # Its operands are the expected value and the new one.
    FCMPSWAP = "fcmpswap"  # The same, but it compares floats.
    FMIN = "fmin"  # A number beats a NaN. Of equal numbers, the old one stays.
    FMAX = "fmax"
    MSKOR = "mskor"  # Its operands are the bits to clear and the bits to set.
    CSUB = "csub"  # old - operand, or 0 if that would be negative
    WRAP = "wrap"  # old - first operand, or old + second operand if that would be negative
    FADD = "fadd"  # Of floats or doubles, by the size of the element. Denormals are kept.
    FADD_FLUSHED = "fadd_flushed"  # Of floats. Denormal operands and results become zeros.
    PK_ADD_F16 = "pk_add_f16"  # Of the two halves in a word.
    PK_ADD_BF16 = "pk_add_bf16"

    @property
    def operands(self) -> int:
        two = (AtomicOp.CMPSWAP, AtomicOp.FCMPSWAP, AtomicOp.MSKOR, AtomicOp.WRAP)
        return 2 if self in two else 1


class Given(Enum):
    """What a launch tells a wave. All but `LANE` can be had only in the first block."""

    LANE = auto()
    ACTIVE = auto()  # Whether the lane holds a work-item.
    LOCAL_ID = auto()  # By dimension.
    GROUP_ID = auto()
    ADDRESS = auto()  # Of a parameter's array, by number.
    SIZE = auto()
    INVARIANT = auto()  # By number, in any block. Only the native engine makes and takes these.


@dataclass(eq=False, slots=True)
class Value:
    type: Type
    varying: bool
    source: Compute | None = field(default=None, repr=False)
    number: int | float | None = None
    """The value of a constant. No statement defines those."""


@dataclass(frozen=True, eq=False)
class Register:
    name: str
    type: Type
    varying: bool


@dataclass(frozen=True, eq=False)
class Access:
    """`count` consecutive elements, each at a multiple of its size unless `unaligned`."""

    space: Space
    element: Type
    count: int
    instruction: int
    """The byte address of the machine instruction that makes the access."""
    intended: int | Variable | None = None
    scalar: bool = False
    """The wave loads once, whatever its mask. The mask tells only whether it may fault."""
    coherent: bool = False
    """The access goes past the caches, as one must that waits for another group's write."""
    internal: bool = False
    """The access is the emulator's own. The chip would not make it, so no trace has it."""
    unaligned: bool = False
    padded: bool = False
    """The access may take in the rest of an array's last word, as a widened byte load does."""
    rare: bool = False
    """The access's mask is nearly always empty, so it deserves no fast code."""
    is_shadow: bool = False
    """The access goes to the sanitizer's second copy of local or private memory. Only natively."""


@dataclass(frozen=True)
class FarAccess:
    """What a `Check` of a 64-bit address's high word guards. Its three values add up to the
    address: a lane's index, shifted, and the low and the high word of what that is added to."""

    access: Access
    writes: bool
    displacement: int
    """The instruction adds it."""
    shift: int


@dataclass(eq=False, slots=True)
class Statement:
    results: tuple[Value, ...]
    args: tuple[Value, ...]


@dataclass(eq=False, slots=True)
class Compute(Statement):
    op: Op


@dataclass(eq=False, slots=True)
class Input(Statement):
    given: Given
    index: int


@dataclass(eq=False, slots=True)
class Read(Statement):
    register: Register


@dataclass(eq=False, slots=True)
class Write(Statement):
    register: Register


@dataclass(eq=False, slots=True)
class ReadIndexed(Statement):
    """Takes the wave's index into `registers`. An index beyond them means the last."""

    registers: tuple[Register, ...]


@dataclass(eq=False, slots=True)
class WriteIndexed(Statement):
    """Takes an index as `ReadIndexed` does, a mask and a value."""

    registers: tuple[Register, ...]


class CrossLane(Statement):
    """Reads all lanes of its arguments, on or off, and gives all lanes of its results."""

    __slots__ = ()


@dataclass(eq=False, slots=True)
class Permute(CrossLane):
    """Each lane takes another's U32. Without an `order`, a second argument says whose."""

    order: tuple[int, ...] | None
    """For each lane, the lane that it reads. Like the second argument, it is within the wave."""
    is_shuffle: bool = False
    """Whether languages leave undefined what a lane that is off gives. For the sanitizer."""


ABSENT = 0xFFFF_FFFF
"""The bits of an element that a sparse matrix leaves out: a NaN that no narrower float gives."""


@dataclass(frozen=True)
class MatrixLayout:
    """Which elements of A and B make each element of a product.

    A matrix lies in several values. An element's place is its value's number times the size of the
    wave, plus its lane. The places of C and of the result are cut into runs, each of which is part
    of one row. For each step of the sum, a run takes one element of A and a run of B.
    """

    run_length: int
    a_values: int
    b_values: int
    a_places: tuple[tuple[int, ...], ...]
    """The place of A's element, by run and then by step."""
    b_places: tuple[tuple[int, ...], ...]
    """Where B's run starts, by run and then by step. Each is a multiple of `run_length`."""


@dataclass(eq=False, slots=True)
class MatrixProduct(CrossLane):
    """Takes the values of A, of B and of C, and gives those of A * B + C: all F32, F64 or I32.

    Each element starts as C's, and adds its products in the order of the steps.
    """

    layout: MatrixLayout
    is_fused: bool = False
    """Whether a step rounds once. Otherwise it also rounds its product."""
    is_sparse: bool = False
    """Whether a step is left out where A's element is `ABSENT`."""


@dataclass(eq=False, slots=True)
class MemoryStatement(Statement):
    """Takes a mask, the wave's base address, each lane's offset from it, and then any data.

    Addresses are U32 and wrap. Narrow elements are U32 in registers, extended by their kind.
    """

    access: Access

    @property
    def data(self) -> tuple[Value, ...]:
        return self.args[3:]


class Load(MemoryStatement):
    """Lanes that are off get any value."""


class Store(MemoryStatement):
    pass


@dataclass(eq=False, slots=True)
class Atomic(MemoryStatement):
    """A read-modify-write. The result, if there is one, is the old value."""

    op: AtomicOp


@dataclass(eq=False, slots=True)
class Trap(Statement):
    """Faults if its argument holds for the wave."""

    message: str
    instruction: int


@dataclass(eq=False, slots=True)
class Check(Trap):
    """Takes a mask, a condition that must hold in its lanes, and the values that a fault shows."""

    guard: Guard | FarAccess


@dataclass(eq=False, slots=True)
class Note(Statement):
    """Puts a mask, or a U32 of the wave or of each lane, into its block's `Record`."""

    at: int
    """The note's offset in the record, in words."""
    lanes: int


@dataclass(eq=False, slots=True)
class Probe(Statement):
    """The sanitizer's. The NumPy engine calls `action(batch, *args)` as it runs, and the native
    engine calls `action(slice, *args)` to write code."""

    action: Callable[..., object]
    is_ordered: bool = False
    """Whether all the wave's accesses before it must be done, and none after it begun."""


@dataclass(frozen=True, slots=True)
class Record:
    """What a block adds to the log of a traced wave, each time it runs."""

    number: int
    words: int
    quota: int
    """How many of them a long log keeps."""


class Exit(Enum):
    """How a block ends, and what its `successors` and `selector` then mean."""

    JUMP = auto()
    BRANCH = auto()  # To the first if the selector holds, else to the second.
    INDIRECT = auto()  # To the one whose address is the selector. Any other address faults.
    BARRIER = auto()  # On to the successor, once the group's other waves wait too or have ended.
    END = auto()


@dataclass(eq=False)
class Block:
    address: int
    """The address of the block's first machine instruction."""
    last_address: int
    steps: int
    """How many machine instructions it stands for."""
    statements: list[Statement] = field(default_factory=list)
    exit: Exit = Exit.END
    successors: tuple[int, ...] = ()
    """Indices in `Function.blocks`."""
    selector: Value | None = None
    live: frozenset[Register] = frozenset()
    """The registers whose values on entry matter. `prune` fills it in."""
    rests: bool = False
    """Whether the lanes that are off on entry, by `Function.active`, can skip all its work."""
    executed: list[tuple[int, Value | None]] = field(default_factory=list)
    """From a lifter: each instruction's address, with its mask if it works on lanes."""
    starts: dict[int, int] = field(default_factory=dict)
    """From a lifter: by the position of an instruction's first statement, its address."""
    waits: set[int] = field(default_factory=set)
    """From a lifter: the positions at which the wave waits for all its stores to global memory."""
    record: Record | None = None
    """`add_notes` makes it from `executed`."""


@dataclass(eq=False)
class Function:
    """A whole kernel. Waves start in the first block; the rest are in the order of the code."""

    name: str
    wave_size: int
    blocks: list[Block]
    active: Register
    """The mask of the lanes that are on. Engines read it only to name a work-item."""
    has_fences: bool = False
    """Whether the code ever makes other groups' stores visible, so that its atomics can order."""

    @property
    def mask_type(self) -> Type:
        return mask_type(self.wave_size)

    def loop_spans(self) -> list[tuple[int, int]]:
        """Each block that is branched back to, with the last that does so."""
        lasts = {
            successor: number
            for number, block in enumerate(self.blocks)
            for successor in block.successors
            if successor <= number
        }
        return sorted(lasts.items())

    @cached_property
    def has_wide_addresses(self) -> bool:
        checks = (s for block in self.blocks for s in block.statements if isinstance(s, Check))
        return any(isinstance(check.guard, FarAccess) for check in checks)

    @cached_property
    def can_poll(self) -> bool:
        """Whether a wave could see another group's write, and so wait for it."""
        statements = (each for block in self.blocks for each in block.statements)
        return any(map(_sees_other_groups, statements))


def _sees_other_groups(statement: Statement) -> bool:
    if isinstance(statement, Atomic):
        return bool(statement.results) and statement.access.space is Space.GLOBAL
    return isinstance(statement, Load) and statement.access.coherent
