"""Scalar SSA with structured control flow.

A body is a list of statements that run in order, and a value is visible from its definition to the
end of its body. There are no phi nodes and no jumps: an `If` hands out what its arms yield, and a
`Loop` is left only by a `Break` that stands directly in its body. So dominance is textual order,
and a back end never has to rebuild structure.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import ClassVar, NamedTuple
from weakref import WeakValueDictionary

from gpukern.core.binary import Origin, Remark, Space, Variable
from gpukern.core.diagnostics import Location
from gpukern.core.guards import Rule
from gpukern.core.signature import Signature
from gpukern.ir import ops
from gpukern.ir.ops import BOOL, ONES, WORD, Op, Type

_serials = itertools.count()


def next_serial() -> int:
    return next(_serials)


class Value:
    """A value.

    One of no subclass is a parameter, or the result of a statement that is no `Operation`.
    """

    __slots__ = ("args", "bits", "op", "serial", "type")

    def __init__(self, type_: Type = WORD, bits: int | None = None) -> None:
        self.op: Op = ops.NAMED
        self.args: tuple[Value, ...] = ()
        self.type = type_
        self.bits = ONES[type_] if bits is None else bits
        """The bits that may be set. For a constant, that is its value."""
        self.serial = next(_serials)
        """Grows with the time of creation."""


class Const(Value):
    """Belongs to no body. Equal constants are one object."""

    __slots__ = ("__weakref__",)

    def __init__(self, type_: Type, bits: int) -> None:
        self.op, self.args, self.type, self.bits, self.serial = ops.CONST, (), type_, bits, -1


_constants: WeakValueDictionary[tuple[Type, int], Const] = WeakValueDictionary()


def const(bits: int, type_: Type = WORD) -> Const:
    key = (type_, bits & ONES[type_])
    return _constants.get(key) or _constants.setdefault(key, Const(*key))


TRUE: Value = const(1, BOOL)
FALSE: Value = const(0, BOOL)
ZERO: Value = const(0)


class Operation(Value):
    """A pure computation: both a statement and the value that it defines."""

    __slots__ = ("origin",)
    bodies: ClassVar[tuple[Body, ...]] = ()

    def __init__(self, op: Op, args: tuple[Value, ...], bits: int, origin: Origin) -> None:
        self.op, self.args, self.type, self.bits = op, args, op.result, bits
        self.serial, self.origin = next(_serials), origin

    @property
    def results(self) -> tuple[Value, ...]:
        return (self,)


@dataclass(eq=False, slots=True)
class Body:
    statements: list[Statement] = field(default_factory=list)
    yields: tuple[Value, ...] = ()


Target = int | Variable
"""A parameter's array, by the parameter's number, or a variable."""


class Promise(NamedTuple):
    """What a function's `restrict` parameters tell about one of its accesses."""

    call: int
    """Tells the function's calls apart. Each promises nothing about another."""
    base: int | None
    """The `restrict` parameter from which the address derives, or None if surely from none."""


@dataclass(eq=False, slots=True)
class Access:
    """A load (no data), a store (no results) or an atomic, of adjacent words or part of one."""

    space: Space
    args: tuple[Value, ...]
    """The address, then the data."""
    results: tuple[Value, ...] = ()
    offset: int = 0
    """Added to the address. It may be negative."""
    size: int = 4
    """The bytes of memory behind each value. Under 4, there is one value. An atomic of 8 has two
    values for each operand, and for its result."""
    signed: bool = False
    atomic: str = ""
    """A key of `ops.ATOMICS`."""
    volatile: bool = False
    resource: int | None = None
    """The plain-IL resource from whose start the address counts, by parameter number."""
    targets: frozenset[Target] | None = None
    """What the access may touch, or None for anything in its space."""
    origin: Origin = field(default_factory=Origin)
    stride: int = 0
    """If set, the target is in indexed registers, and the address counts rows of this length."""
    promise: Promise | None = None
    bodies: ClassVar[tuple[Body, ...]] = ()

    @property
    def address(self) -> Value:
        return self.args[0]

    @property
    def data(self) -> tuple[Value, ...]:
        return self.args[1:]

    @property
    def writes(self) -> bool:
        return len(self.args) > 1

    @property
    def is_plain(self) -> bool:
        """Whether it may be merged with another, or dropped."""
        return not (self.atomic or self.volatile)

    def retargeted(self, changed: Mapping[Target, Variable]) -> Access:
        """The access with new targets, for when variables have moved or grown."""
        targets = self.targets and frozenset(changed.get(each, each) for each in self.targets)
        return replace(self, targets=targets)

    def cell(self, number: int) -> Access:
        """The access to only one of its values."""
        one = slice(number, number + 1)
        args, offset = (self.address, *self.data[one]), self.offset + number * self.size
        return replace(self, args=args, results=self.results[one], offset=offset)

    @property
    def length(self) -> int:
        """The length in bytes."""
        return self.size if self.atomic else self.size * len(self.results or self.data)


@dataclass(eq=False, slots=True)
class Texel:
    """Reads four words of an image at x and y: floats with a sampler, else integers."""

    image: int
    sampler: int | None
    """The sampler, by parameter number, as is the image."""
    args: tuple[Value, ...]
    results: tuple[Value, ...]
    origin: Origin
    bodies: ClassVar[tuple[Body, ...]] = ()


@dataclass(eq=False, slots=True)
class Export:
    """Writes four words to this pixel of an output. It stands only at a kernel's end."""

    output: int
    args: tuple[Value, ...]
    origin: Origin
    results: ClassVar[tuple[Value, ...]] = ()
    bodies: ClassVar[tuple[Body, ...]] = ()


@dataclass(eq=False, slots=True)
class Fence:
    """Orders accesses to `spaces`. As a barrier, it also waits for the whole group."""

    spaces: frozenset[Space]
    barrier: bool
    origin: Origin
    args: ClassVar[tuple[Value, ...]] = ()
    results: ClassVar[tuple[Value, ...]] = ()
    bodies: ClassVar[tuple[Body, ...]] = ()


class Across(Enum):
    """The kinds of `Collective`. Only lanes that are on take part."""

    BALLOT = "ballot"  # Takes a truth value. Gives a bit for each lane, in one or two words.
    FIRST = "first"  # The first lane's words.
    SHUFFLE = "shuffle"  # Takes a lane of the wave, then words. Gives that lane's.
    BROADCAST = "broadcast"  # A shuffle whose lane is the same for all.
    SWAP = "swap"  # A shuffle that takes a constant: the bits to flip in a lane's own number.
    REDUCE = "reduce"
    SCAN = "scan"
    EXCLUSIVE_SCAN = "exclusive_scan"
    TILE = "tile"  # Takes this lane's words of A, of B and of C. Gives those of A * B + C.

    @property
    def is_uniform(self) -> bool:
        """Whether all lanes get the same results."""
        return self in (Across.BALLOT, Across.FIRST, Across.BROADCAST, Across.REDUCE)


@dataclass(eq=False, slots=True)
class Collective:
    """An operation across the lanes of a wave.

    Its results depend on which lanes are on, so it is never merged, speculated or hoisted.
    """

    kind: Across
    args: tuple[Value, ...]
    results: tuple[Value, ...]
    origin: Origin
    how: str = ""
    """A key of `combiners.COMBINERS`. For tiles, the type of their elements: `f16` or `bf16`."""
    bodies: ClassVar[tuple[Body, ...]] = ()


@dataclass(eq=False, slots=True)
class Guard:
    """A check of words that the emulator makes. It takes no room in the machine code."""

    rule: Rule
    args: tuple[Value, ...]
    origin: Origin
    results: ClassVar[tuple[Value, ...]] = ()
    bodies: ClassVar[tuple[Body, ...]] = ()


@dataclass(eq=False, slots=True)
class Call:
    """A call before inlining, which turns the calls that it keeps into `Invoke`."""

    function: Function
    args: tuple[Value, ...]
    results: tuple[Value, ...]
    origin: Origin
    bodies: ClassVar[tuple[Body, ...]] = ()


@dataclass(eq=False, frozen=True)
class Subroutine:
    """Ties calls to a `Define`, however often passes copy them."""

    name: str


@dataclass(eq=False, slots=True)
class Define:
    """A subroutine's code. All stand first in the kernel's body, each before its callers.

    So whatever walks the kernel sees them, and an analysis needs no case for "elsewhere".
    """

    subroutine: Subroutine
    params: tuple[Value, ...]
    body: Body
    origin: Origin
    args: ClassVar[tuple[Value, ...]] = ()
    results: ClassVar[tuple[Value, ...]] = ()

    @property
    def bodies(self) -> tuple[Body, ...]:
        return (self.body,)


@dataclass(eq=False, slots=True)
class Invoke:
    """A call that stays one in the machine code."""

    subroutine: Subroutine
    args: tuple[Value, ...]
    results: tuple[Value, ...]
    origin: Origin
    bodies: ClassVar[tuple[Body, ...]] = ()


@dataclass(eq=False, slots=True)
class If:
    condition: Value
    then: Body
    otherwise: Body
    results: tuple[Value, ...]
    origin: Origin

    @property
    def args(self) -> tuple[Value, ...]:
        return (self.condition,)

    @property
    def bodies(self) -> tuple[Body, ...]:
        return (self.then, self.otherwise)


@dataclass(eq=False, slots=True)
class Loop:
    """`params` start as `args`, and take what the body yields for each further round."""

    args: tuple[Value, ...]
    params: tuple[Value, ...]
    body: Body
    results: tuple[Value, ...]
    origin: Origin
    unroll: int | None = None
    """What the user asked for: a factor, or 0 for fully."""

    @property
    def bodies(self) -> tuple[Body, ...]:
        return (self.body,)

    @property
    def breaks(self) -> list[Break]:
        return [each for each in self.body.statements if isinstance(each, Break)]


@dataclass(eq=False, slots=True)
class Break:
    """If the condition holds, the loop ends, and `values` are its results."""

    condition: Value
    values: tuple[Value, ...]
    origin: Origin
    results: ClassVar[tuple[Value, ...]] = ()
    bodies: ClassVar[tuple[Body, ...]] = ()

    @property
    def args(self) -> tuple[Value, ...]:
        return (self.condition, *self.values)


Statement = (
    Operation
    | Access
    | Texel
    | Export
    | Fence
    | Collective
    | Guard
    | Call
    | Define
    | Invoke
    | If
    | Loop
    | Break
)


@dataclass(eq=False)
class Function:
    name: str
    params: tuple[Value, ...]
    body: Body
    inlining: str = ""
    """`noinline` or `always_inline`, if it is marked."""
    location: Location | None = None
    restrict: tuple[Value, ...] = ()
    """The parameters that are `restrict` pointers."""


@dataclass(eq=False)
class Kernel:
    signature: Signature
    body: Body
    variables: tuple[Variable, ...] = ()
    """What `variable` operations refer to, by position."""
    lds_bytes: int = 0
    lds_stride: int = 0
    """With R700's kind of LDS, the bytes that each work-item owns."""
    scratch_bytes: int = 0
    """Known once private variables have been laid out."""
    remarks: tuple[Remark, ...] = ()


def walk(body: Body) -> Iterator[Statement]:
    """Every statement at any depth, in the order of the text."""
    pending = [iter(body.statements)]
    while pending:
        for statement in pending[-1]:
            yield statement
            if statement.bodies:
                pending += (iter(inner.statements) for inner in reversed(statement.bodies))
                break
        else:
            pending.pop()


def loops(body: Body) -> Iterator[Loop]:
    """Those at any depth."""
    return (each for each in walk(body) if isinstance(each, Loop))


def defines(body: Body) -> dict[Subroutine, Define]:
    found: dict[Subroutine, Define] = {}
    for statement in body.statements:
        if not isinstance(statement, Define):
            break
        found[statement.subroutine] = statement
    return found


def with_bodies(statement: Statement, change: Callable[[Body], Body]) -> Statement:
    """The same statement, with `change` applied to each body in it."""
    if isinstance(statement, If):
        return replace(
            statement, then=change(statement.then), otherwise=change(statement.otherwise)
        )
    if isinstance(statement, Loop | Define):
        return replace(statement, body=change(statement.body))
    return statement


def uses(body: Body) -> Iterator[Value]:
    """Every use of a value, at any depth."""
    yield from body.yields
    for statement in walk(body):
        yield from statement.args
        for inner in statement.bodies:
            yield from inner.yields


def size(body: Body) -> int:
    return sum(not isinstance(each, Guard) for each in walk(body))
