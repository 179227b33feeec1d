"""The typed tree. Every conversion is explicit, and every name is resolved.

Make expressions with `build`, which folds constants. A `Place` stands for its contents wherever a
value is wanted.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Literal

from gpukern.core.abi import ImageWord
from gpukern.core.diagnostics import Location
from gpukern.core.guards import Rule
from gpukern.core.signature import Message
from gpukern.frontends.typed.types import UNQUALIFIED, AddressSpace, Field, Qualifiers, Type
from gpukern.il.model import Module
from gpukern.il.opcodes import Opcode

Inlining = Literal["", "noinline", "always_inline"]


@dataclass(eq=False)
class Variable:
    name: str
    type: Type
    location: Location
    qualifiers: Qualifiers = UNQUALIFIED
    align: int = 1
    """What an attribute asks for, beyond the type's own alignment."""
    address_taken: bool = False
    assigned: bool = False
    """Whether anything but its initialiser writes the variable."""
    contents: list[Entry] | None = None
    """The initialiser of a variable in constant memory."""
    known: Constant | None = None
    """The variable's value, if that can never change."""
    extents: tuple[Variable, ...] = ()
    """For a kernel's pointer: the variables in which the launch puts the array's shape."""
    strides: tuple[Variable, ...] = ()
    """If the array is not packed: those for its strides, and last for where it starts."""
    last_line: int = 0
    """The last line of the variable's scope, if the user named the variable."""
    shown_as: Type | None = None
    """For the debugger: the type that the user gave, if the compiler keeps it flat or as bytes."""

    @property
    def in_memory(self) -> bool:
        private = self.qualifiers.space is AddressSpace.PRIVATE
        return self.address_taken or self.type.is_aggregate or not private


@dataclass(eq=False)
class Function:
    name: str
    result: Type
    parameters: list[Variable]
    location: Location
    body: Block | None = None
    is_kernel: bool = False
    is_builtin: bool = False
    inlining: Inlining = ""
    group_size: tuple[int, int, int] | None = None


@dataclass(slots=True, eq=False)
class Expression:
    type: Type
    location: Location


@dataclass(slots=True, eq=False)
class Constant(Expression):
    values: tuple[int | float, ...]
    """A value for each lane."""


@dataclass(slots=True, eq=False)
class Entry:
    """One value of an initialiser. What no entry covers is zero."""

    offset: int
    value: Expression


@dataclass(slots=True, eq=False)
class Place(Expression):
    pass


@dataclass(slots=True, eq=False)
class Name(Place):
    variable: Variable


@dataclass(slots=True, eq=False)
class Dereference(Place):
    pointer: Expression
    align: int


@dataclass(slots=True, eq=False)
class Member(Place):
    record: Expression
    field: Field


@dataclass(slots=True, eq=False)
class Swizzle(Place):
    vector: Expression
    lanes: tuple[int, ...]


@dataclass(slots=True, eq=False)
class Temporary(Place):
    """A variable that is initialised where it is used: C's compound literal."""

    declaration: Declare


@dataclass(slots=True, eq=False)
class AddressOf(Expression):
    place: Expression


@dataclass(slots=True, eq=False)
class Offset(Expression):
    """A pointer moved by a 32-bit number of its targets."""

    pointer: Expression
    index: Expression


@dataclass(slots=True, eq=False)
class Convert(Expression):
    """Keeps the value, lane by lane. Floats become integers by truncation."""

    operand: Expression


@dataclass(slots=True, eq=False)
class Reinterpret(Expression):
    """Keeps the bits."""

    operand: Expression


@dataclass(slots=True, eq=False)
class Concatenate(Expression):
    parts: tuple[Expression, ...]


@dataclass(slots=True, eq=False)
class Unary(Expression):
    operator: str
    """`-` or `~`."""
    operand: Expression


@dataclass(slots=True, eq=False)
class Binary(Expression):
    """C's arithmetic, bitwise and shift operators. Both operands have the result's type."""

    operator: str
    left: Expression
    right: Expression


@dataclass(slots=True, eq=False)
class Compare(Expression):
    """True is 1 for scalars and -1 for vectors."""

    operator: str
    left: Expression
    right: Expression


@dataclass(slots=True, eq=False)
class Logical(Expression):
    """`&&` or `||` of two results of `build.truth`."""

    operator: str
    left: Expression
    right: Expression


@dataclass(slots=True, eq=False)
class Choose(Expression):
    """A scalar condition evaluates one side. A vector of -1 and 0 picks lanes from both."""

    condition: Expression
    if_true: Expression
    if_false: Expression


@dataclass(slots=True, eq=False)
class Assign(Expression):
    place: Expression
    value: Expression
    previous: Variable | None = None
    """Names the place's old contents inside `value`, so that `+=` finds its place only once."""
    gives_previous: bool = False


@dataclass(slots=True, eq=False)
class Let(Expression):
    """Evaluates `value` once, for a `body` that only reads it. With no variable it is C's comma."""

    variable: Variable | None
    value: Expression
    body: Expression


@dataclass(slots=True, eq=False)
class Execute(Expression):
    """Runs a statement within an expression, and has no value. It may break out, or return."""

    statement: Statement


@dataclass(slots=True, eq=False)
class Call(Expression):
    """Where the result has more lanes than the function's own, each lane is a call."""

    function: Function
    arguments: tuple[Expression, ...]


@dataclass(slots=True, eq=False)
class Intrinsic(Expression):
    """One IL instruction for each lane."""

    opcode: Opcode
    controls: Mapping[str, str]
    arguments: tuple[Expression, ...]


@dataclass(slots=True, eq=False)
class Assembly(Expression):
    """IL that touches only registers. It finds the arguments from r1 on, and gives r0."""

    module: Module
    arguments: tuple[Expression, ...]


class Query(Enum):
    GLOBAL_ID = "get_global_id"
    LOCAL_ID = "get_local_id"
    GROUP_ID = "get_group_id"
    GLOBAL_SIZE = "get_global_size"
    LOCAL_SIZE = "get_local_size"
    GROUP_COUNT = "get_num_groups"
    GLOBAL_OFFSET = "get_global_offset"
    DIMENSIONS = "get_work_dim"


@dataclass(slots=True, eq=False)
class WorkItem(Expression):
    query: Query
    dimension: Expression


@dataclass(slots=True, eq=False)
class Atomic(Expression):
    operation: str
    """IL's name for it: `add`, `umin`, `xchg`, `cmp_xchg`."""
    pointer: Expression
    operands: tuple[Expression, ...]
    """For `cmp_xchg`: the expected value, then the new one."""


@dataclass(slots=True, eq=False)
class Fence(Expression):
    controls: tuple[str, ...]
    """Any of `threads`, `lds` and `memory`."""


@dataclass(slots=True, eq=False)
class ReadImage(Expression):
    image: Expression
    sampler: Expression | None
    place: Expression
    """A `float2` with a sampler, and an `int2` without."""


@dataclass(slots=True, eq=False)
class WriteImage(Expression):
    image: Expression
    place: Expression
    texel: Expression


@dataclass(slots=True, eq=False)
class ImageFact(Expression):
    """A word that the launch gives about an image, or about a sampler."""

    image: Expression
    word: ImageWord


@dataclass(slots=True, eq=False)
class Print(Expression):
    """Sends a message to the host, and gives 0 if there was room. A failure ends the launch."""

    message: Message
    values: tuple[Expression, ...]
    """A value for each placeholder."""


@dataclass(slots=True, eq=False)
class Guard(Expression):
    """Has the emulator check a rule, in which `x0` is the first scalar operand's value."""

    rule: Rule
    operands: tuple[Expression, ...]
    is_needed: bool = True
    """A front end may learn only later whether it is."""


@dataclass(eq=False)
class Statement:
    location: Location


@dataclass(eq=False)
class Evaluate(Statement):
    expression: Expression


@dataclass(eq=False)
class Declare(Statement):
    """Initialises a private variable."""

    variable: Variable
    entries: list[Entry]


@dataclass(eq=False)
class Block(Statement):
    statements: list[Statement] = field(default_factory=list)


@dataclass(eq=False)
class If(Statement):
    condition: Expression
    then: Statement
    otherwise: Statement | None = None


@dataclass(eq=False)
class Exit:
    """The end of a loop, switch or region: where a `Break` goes."""

    used: bool = False


@dataclass(eq=False)
class Region(Statement):
    """Code that can be left early. `continue` leaves a region around its loop's body."""

    exit: Exit
    body: Statement


@dataclass(eq=False)
class Loop(Statement):
    exit: Exit
    condition: Expression | None
    body: Statement
    step: Statement | None = None
    tests_first: bool = True
    unroll: int | None = None


@dataclass(eq=False)
class Case:
    value: int | None
    """`None` is the default."""
    body: Block


@dataclass(eq=False)
class Switch(Statement):
    """On 32 bits. Each case falls through to the next, and holds no `Label`."""

    exit: Exit
    value: Expression
    cases: list[Case]


@dataclass(eq=False)
class Break(Statement):
    """Leaves any number of enclosing statements."""

    exit: Exit


@dataclass(eq=False)
class Return(Statement):
    value: Expression | None = None


@dataclass(eq=False)
class Label(Statement):
    """Labels and gotos must pass through `gotos.remove` before lowering."""


@dataclass(eq=False)
class Goto(Statement):
    label: Label
