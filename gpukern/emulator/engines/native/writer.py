"""Writes the text of LLVM IR from Python expressions and `with` blocks.

A `Wire` is a scalar or a vector, and a scalar that meets a vector is spread over its lanes. No
operation here can give poison: nothing carries a no-wrap flag, and shift counts are masked.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

from gpukern.emulator.lanes.ir import Type

SCALAR = 0
"""The number of lanes of what is no vector."""

_ELEMENTS = {type: f"i{type.width}" for type in Type} | {Type.F32: "float", Type.F64: "double"}
_WEIGHTS = {None: "", True: ", !prof !0", False: ", !prof !1"}
_METADATA = (
    '!0 = !{!"branch_weights", i32 2000, i32 1}',
    '!1 = !{!"branch_weights", i32 1, i32 2000}',
)


def spelled(type: Type, lanes: int = SCALAR) -> str:
    return f"<{lanes} x {_ELEMENTS[type]}>" if lanes else _ELEMENTS[type]


def _literal(type: Type, number: float) -> str:
    if not type.is_float:
        return str(int(number) % (1 << type.width))
    if type is Type.F32:
        overflows = abs(number) >= 2.0**128 - 2.0**103
        narrowed = struct.pack("f", number * float("inf") if overflows else number)
        (number,) = struct.unpack("f", narrowed)
    return "0x" + struct.pack(">d", number).hex()


@lru_cache(maxsize=1024)
def _splat(type: Type, literal: str, lanes: int) -> str:
    return "<" + ", ".join([f"{_ELEMENTS[type]} {literal}"] * lanes) + ">"


@lru_cache(maxsize=1024)
def _vector(type: Type, numbers: tuple[int, ...]) -> str:
    return "<" + ", ".join(f"{_ELEMENTS[type]} {_literal(type, each)}" for each in numbers) + ">"


def _binary(on_floats: str, unsigned: str, signed: str = "") -> Callable[[Wire, Operand], Wire]:
    names = {"f": on_floats, "u": unsigned, "b": unsigned, "i": signed or unsigned}

    def method(self: Wire, other: Operand) -> Wire:
        left, right = alike(self, self.like(other))
        name = names[self.type.kind]
        type = Type.BOOL if "cmp" in name else self.type
        return self.code.assign(type, left.lanes, f"{name} {left}, {right.name}")

    return method


@dataclass(eq=False, slots=True)
class Wire:
    """An LLVM value. Plain numbers in its operators take its type."""

    code: Code
    type: Type
    lanes: int
    name: str

    def __str__(self) -> str:
        return f"{spelled(self.type, self.lanes)} {self.name}"

    def like(self, other: Operand) -> Wire:
        return other if isinstance(other, Wire) else self.code.constant(self.type, other)

    def spread(self, lanes: int) -> Wire:
        if self.lanes == lanes:
            return self
        if self.name[0] != "%":
            return Wire(self.code, self.type, lanes, _splat(self.type, self.name, lanes))
        single = f"insertelement {spelled(self.type, 1)} zeroinitializer, {self}, i32 0"
        one, order = self.code.assign(self.type, 1, single), spelled(Type.U32, lanes)
        text = f"shufflevector {one}, {one}, {order} zeroinitializer"
        return self.code.assign(self.type, lanes, text)

    def shuffle(self, order: Sequence[int], other: Wire | None = None) -> Wire:
        """The lanes of `other` are numbered after these."""
        indices = self.code.vector(Type.U32, order)
        text = f"shufflevector {self}, {self if other is None else other}, {indices}"
        return self.code.assign(self.type, len(order), text)

    def lane(self, number: int) -> Wire:
        return self.code.assign(self.type, SCALAR, f"extractelement {self}, i32 {number}")

    def cast(self, how: str, type: Type) -> Wire:
        return self.code.assign(type, self.lanes, f"{how} {self} to {spelled(type, self.lanes)}")

    def view(self, type: Type) -> Wire:
        """The same bits."""
        if type.is_float == self.type.is_float:
            return Wire(self.code, type, self.lanes, self.name)
        return self.cast("bitcast", type)

    def to(self, type: Type) -> Wire:
        """The same number. It cannot take a float to an integer, which may give poison."""
        is_signed = self.type.kind == "i"
        if type.is_float and not self.type.is_float:
            return self.cast("sitofp" if is_signed else "uitofp", type)
        if type.width == self.type.width:
            return self.view(type)
        if type.width < self.type.width:
            return self.cast("fptrunc" if type.is_float else "trunc", type)
        return self.cast("fpext" if type.is_float else "sext" if is_signed else "zext", type)

    def narrowed_to_half(self) -> Wire:
        """An F32 as the bits of a half, in a U32. Only if `Module.converts_halves`."""
        half = self.code.name(f"fptrunc {self} to {self._halves}")
        text = f"bitcast {self._halves} {half} to {spelled(Type.U16, self.lanes)}"
        return self.code.assign(Type.U16, self.lanes, text).to(Type.U32)

    def widened_from_half(self) -> Wire:
        half = self.code.name(f"bitcast {self.to(Type.U16)} to {self._halves}")
        text = f"fpext {self._halves} {half} to {spelled(Type.F32, self.lanes)}"
        return self.code.assign(Type.F32, self.lanes, text)

    @property
    def _halves(self) -> str:
        return f"<{self.lanes} x half>" if self.lanes else "half"

    def intrinsic(self, name: str, *others: Operand) -> Wire:
        """One whose arguments and result all have this type."""
        args = alike(self, *map(self.like, others))
        lanes = args[0].lanes
        suffix = f"v{lanes}" * bool(lanes) + "if"[self.type.is_float] + str(self.type.width)
        return self.code.intrinsic(f"llvm.{name}.{suffix}", self.type, lanes, *args)

    def select(self, chosen: Operand, otherwise: Operand) -> Wire:
        model = chosen if isinstance(chosen, Wire) else otherwise
        assert isinstance(model, Wire), "one choice must give the type"
        _, first, second = alike(self, model.like(chosen), model.like(otherwise))
        return self.code.assign(model.type, first.lanes, f"select {self}, {first}, {second}")

    def bits(self) -> Wire:
        """A vector of BOOL as a U64, with a bit for each lane."""
        packed = self.code.name(f"bitcast {self} to i{self.lanes}")
        how = "zext" if self.lanes < 64 else "bitcast"
        return self.code.assign(Type.U64, SCALAR, f"{how} i{self.lanes} {packed} to i64")

    def is_all_zero(self) -> Wire:
        whole = f"i{self.lanes * self.type.width}"
        joined = self.code.name(f"bitcast {self} to {whole}")
        return self.code.assign(Type.BOOL, SCALAR, f"icmp eq {whole} {joined}, 0")

    def paired(self) -> Wire:
        """A vector of U32 as half as many U64."""
        lanes = self.lanes // 2
        return self.code.assign(Type.U64, lanes, f"bitcast {self} to {spelled(Type.U64, lanes)}")

    def opaque(self) -> Wire:
        """The same scalar integer, in a register, with LLVM not knowing where it came from."""
        text = f'call {spelled(self.type)} asm "", "=r,0"({self}) nounwind'
        return self.code.assign(self.type, SCALAR, text)

    def anywhere(self) -> Wire:
        return ~self.is_all_zero() if self.lanes else self

    def _count(self, count: Operand) -> Operand:
        return count & self.type.width - 1 if isinstance(count, Wire) else int(count)

    def __lshift__(self, count: Operand) -> Wire:
        return _shift_left(self, self._count(count))

    def __rshift__(self, count: Operand) -> Wire:
        return _shift_right(self, self._count(count))

    def __invert__(self) -> Wire:
        return self ^ -1

    def __neg__(self) -> Wire:
        if self.type.is_float:
            return self.code.assign(self.type, self.lanes, f"fneg {self}")
        return self.like(0) - self

    def __abs__(self) -> Wire:
        return self.intrinsic("fabs")

    def __bool__(self) -> bool:
        raise TypeError("a wire has no truth value while the code is being written")

    __add__ = _binary("fadd", "add")
    __sub__ = _binary("fsub", "sub")
    __mul__ = _binary("fmul", "mul")
    __truediv__ = _binary("fdiv", "")
    __and__ = _binary("", "and")
    __or__ = _binary("", "or")
    __xor__ = _binary("", "xor")
    __lt__ = _binary("fcmp olt", "icmp ult", "icmp slt")
    __le__ = _binary("fcmp ole", "icmp ule", "icmp sle")
    __gt__ = _binary("fcmp ogt", "icmp ugt", "icmp sgt")
    __ge__ = _binary("fcmp oge", "icmp uge", "icmp sge")

    def __eq__(self, other: Operand) -> Wire:  # type: ignore[override]
        return _equal(self, other)

    def __ne__(self, other: Operand) -> Wire:  # type: ignore[override]
        return _unequal(self, other)

    def quotient(self, divisor: Wire) -> Wire:
        """Divides unsigned integers. A divisor of zero counts as one."""
        return _quotient(self, divisor.intrinsic("umax", 1))


Operand = Wire | float
_shift_left, _shift_right = _binary("", "shl"), _binary("", "lshr", "ashr")
_equal, _unequal = _binary("fcmp oeq", "icmp eq"), _binary("fcmp une", "icmp ne")
_quotient = _binary("", "udiv")


def alike(*wires: Wire) -> list[Wire]:
    """All as vectors, if any is one."""
    lanes = max([wire.lanes for wire in wires])
    return [wire.spread(lanes) for wire in wires]


@dataclass(frozen=True, slots=True)
class Pointer:
    code: Code
    name: str

    def __str__(self) -> str:
        return f"ptr {self.name}"

    def __add__(self, offset: Wire | int) -> Pointer:
        """Counts bytes."""
        index = offset.to(Type.U64) if isinstance(offset, Wire) else f"i64 {offset}"
        return Pointer(self.code, self.code.name(f"getelementptr i8, {self}, {index}"))

    def load(self, type: Type, lanes: int = SCALAR) -> Wire:
        """Like `store`, it assumes no alignment."""
        return self.code.assign(type, lanes, f"load {spelled(type, lanes)}, {self}, align 1")

    def store(self, wire: Wire) -> None:
        self.code.emit(f"store {wire}, {self}, align 1")

    def store_whole(self, wire: Wire) -> None:
        """LLVM may not make it a masked store, which is very slow on some hosts, nor bypass it."""
        self.code.emit(f"store volatile {wire}, {self}, align 1")

    def store_where(self, condition: Wire, wire: Wire) -> None:
        """Touches no byte of the other lanes."""
        name = f"llvm.masked.store.v{wire.lanes}i{wire.type.width}.p0"
        types = (spelled(each.type, each.lanes) for each in (wire, condition))
        self.code.module.declare("declare void @{}({}, ptr, i32, {})".format(name, *types))
        self.code.emit(f"call void @{name}({wire}, {self}, i32 1, {condition})")

    def follow(self) -> Pointer:
        """The pointer that is stored here."""
        return Pointer(self.code, self.code.name(f"load ptr, {self}"))

    def address(self) -> Wire:
        return self.code.assign(Type.U64, SCALAR, f"ptrtoint {self} to i64")

    def copy(self, source: Pointer, size: Wire) -> None:
        name = "llvm.memcpy.p0.p0.i64"
        self.code.module.declare(f"declare void @{name}(ptr, ptr, i64, i1)")
        self.code.emit(f"call void @{name}({self}, {source}, {size.to(Type.U64)}, i1 false)")

    def clear(self, size: Wire) -> None:
        name = "llvm.memset.p0.i64"
        self.code.module.declare(f"declare void @{name}(ptr, i8, i64, i1)")
        self.code.emit(f"call void @{name}({self}, i8 0, {size.to(Type.U64)}, i1 false)")


@dataclass(frozen=True, slots=True)
class Cell:
    """A scalar in memory. Those from `Code.variable` end up in the host's registers."""

    pointer: Pointer
    type: Type

    def get(self) -> Wire:
        return self.pointer.load(self.type)

    def set(self, value: Operand) -> None:
        code = self.pointer.code
        self.pointer.store(value if isinstance(value, Wire) else code.constant(self.type, value))

    def add(self, value: Operand) -> None:
        self.set(self.get() + value)


class Module:
    def __init__(
        self, attributes: str, converts_halves: bool, is_x86: bool, masks_bytes: bool
    ) -> None:
        self.masks_bytes = masks_bytes
        """Whether the host has masked stores of elements narrower than a word."""
        self.keeping = "preserve_allcc" if is_x86 else "fastcc"
        """The calling convention under which a caller's vectors can stay in their registers."""
        self.converts_halves = converts_halves
        """Whether the host has instructions for that. Without them LLVM would call a library."""
        self.attributes = attributes
        """The LLVM attributes that every function gets."""
        self.functions: dict[str, Code] = {}
        self.numbers: dict[object, int] = {}
        """For what must be part of a function's name, and is too long to spell."""
        self._declarations: dict[str, None] = {}
        self._tables: dict[tuple[int, ...], str] = {}

    def declare(self, text: str) -> None:
        self._declarations[text] = None

    def table(self, words: tuple[int, ...]) -> str:
        """The name of a constant array of U32."""
        if words not in self._tables:
            self._tables[words] = name = f"@table{len(self._tables)}"
            listed = ", ".join(f"i32 {word}" for word in words)
            self.declare(f"{name} = private constant [{len(words)} x i32] [{listed}]")
        return self._tables[words]

    def text(self) -> str:
        bodies = (code.text() for code in self.functions.values())
        return "\n".join([*self._declarations, *bodies, *_METADATA]) + "\n"


class Code:
    """The body of one function."""

    def __init__(self, module: Module, name: str, header: str) -> None:
        """`header` is what follows `define`, with `{}` for the name."""
        self.module, self.convention = module, ""
        self.result: Wire | None = None
        """Of a function that is `outlined`."""
        self._header = header.format("@" + name)
        self._variables: list[str] = []
        self._lines: list[str] = []
        self._count = 0
        self._label = "start"
        module.functions[name] = self

    @classmethod
    def helper(cls, module: Module, name: str, parameters: str) -> Code:
        """A function with no result, whose calls cost its callers few instructions."""
        code = cls(module, name, f"internal {module.keeping} void {{}}({parameters}) noinline")
        code.convention = module.keeping
        return code

    def text(self) -> str:
        opening = f"define {self._header} {self.module.attributes} {{"
        return "\n".join([opening, "start:", *self._variables, *self._lines, "}"])

    def emit(self, text: str) -> None:
        self._lines.append("  " + text)

    def name(self, text: str) -> str:
        self._count += 1
        self._lines.append(f"  %t{self._count} = {text}")
        return f"%t{self._count}"

    def assign(self, type: Type, lanes: int, text: str) -> Wire:
        return Wire(self, type, lanes, self.name(text))

    def constant(self, type: Type, number: float) -> Wire:
        return Wire(self, type, SCALAR, _literal(type, number))

    def vector(self, type: Type, numbers: Sequence[int]) -> Wire:
        return Wire(self, type, len(numbers), _vector(type, tuple(numbers)))

    def parameter(self, type: Type, name: str) -> Wire:
        return Wire(self, type, SCALAR, "%" + name)

    def pointer_to(self, address: Wire) -> Pointer:
        return Pointer(self, self.name(f"inttoptr {address} to ptr"))

    def variable(self, initial: Wire) -> Cell:
        name = f"%v{len(self._variables)}"
        self._variables.append(f"  {name} = alloca {spelled(initial.type)}")
        cell = Cell(Pointer(self, name), initial.type)
        cell.set(initial)
        return cell

    def intrinsic(self, name: str, type: Type, lanes: int, *args: Wire | str) -> Wire:
        """An argument that is text is a type and a constant."""
        types = (
            spelled(arg.type, arg.lanes) if isinstance(arg, Wire) else arg.split()[0]
            for arg in args
        )
        self.module.declare(f"declare {spelled(type, lanes)} @{name}({', '.join(types)})")
        return self.assign(type, lanes, _call(spelled(type, lanes), name, args))

    def call(self, name: str, *args: Wire | Pointer) -> None:
        callee = self.module.functions.get(name)
        self.emit(_call(f"{callee.convention} void" if callee else "void", name, args))

    def evaluate(self, type: Type, name: str, *args: Wire | Pointer) -> Wire:
        return self.assign(type, SCALAR, _call(spelled(type), name, args))

    def outlined(self, name: str, body: Callable[..., Wire], *args: Wire) -> Wire:
        """Calls `body` as a function, which is written once for each name and list of types."""
        name = ".".join([name, *(f"{arg.type.name}x{arg.lanes}" for arg in args)])
        if name not in self.module.functions:
            code = Code(self.module, name, "")
            own = [Wire(code, arg.type, arg.lanes, f"%a{n}") for n, arg in enumerate(args)]
            code.result = result = body(*own)
            code.give(result)
            signature = f"{spelled(result.type, result.lanes)} @{name}({', '.join(map(str, own))})"
            code._header = f"internal {signature} cold noinline"
        model = self.module.functions[name].result
        assert model is not None
        return self.assign(
            model.type, model.lanes, _call(spelled(model.type, model.lanes), name, args)
        )

    # Control flow.

    def label(self) -> str:
        self._count += 1
        return f"b{self._count}"

    def place(self, label: str) -> None:
        """Starts a basic block. The one before must have ended."""
        self._lines.append(f"{label}:")
        self._label = label

    def jump(self, label: str) -> None:
        self.emit(f"br label %{label}")

    def branch(self, condition: Wire, yes: str, no: str, likely: bool | None = None) -> None:
        self.emit(f"br {condition}, label %{yes}, label %{no}{_WEIGHTS[likely]}")

    def switch(self, selector: Wire, cases: dict[int, str], otherwise: str) -> None:
        listed = " ".join(f"{selector.like(key)}, label %{label}" for key, label in cases.items())
        self.emit(f"switch {selector}, label %{otherwise} [{listed}]")

    def leave_if(self, condition: Wire, label: str, likely: bool | None = None) -> None:
        onward = self.label()
        self.branch(condition, label, onward, likely)
        self.place(onward)

    def give(self, result: Wire | None = None) -> None:
        self.emit(f"ret {'void' if result is None else result}")

    @contextmanager
    def when(self, condition: Wire, likely: bool | None = None) -> Iterator[None]:
        body, after = self.label(), self.label()
        self.branch(condition, body, after, likely)
        self.place(body)
        yield
        self.jump(after)
        self.place(after)

    @contextmanager
    def loop(self) -> Iterator[str]:
        """Repeats until its body goes to the label that it is given."""
        top, after = self.label(), self.label()
        self.jump(top)
        self.place(top)
        yield after
        self.jump(top)
        self.place(after)

    @contextmanager
    def counting(self, stop: Wire, step: int = 1) -> Iterator[Wire]:
        """From zero. The body runs at least once."""
        counter = self.variable(stop.like(0))
        with self.loop() as done:
            yield counter.get()
            counter.add(step)
            self.leave_if(counter.get() >= stop, done)

    @contextmanager
    def each_bit(self, mask: Wire) -> Iterator[Wire]:
        """The numbers of the bits that are set in a U64, upward."""
        pending = self.variable(mask)
        with self.loop() as done:
            rest = pending.get()
            self.leave_if(rest == 0, done)
            pending.set(rest & rest - 1)
            yield self.intrinsic("llvm.cttz.i64", Type.U64, SCALAR, rest, "i1 false")

    def either(self, condition: Wire, usual: Arm, rare: Arm) -> list[Wire]:
        """Runs `usual` if the condition holds, else `rare`. Both must give the same types."""
        labels, after = (self.label(), self.label()), self.label()
        self.branch(condition, *labels, likely=True)
        arms = []
        for label, arm in zip(labels, (usual, rare), strict=True):
            self.place(label)
            arms.append((arm() or (), self._label))
            self.jump(after)
        self.place(after)
        (firsts, first_label), (seconds, second_label) = arms
        merged = []
        for first, second in zip(firsts, seconds, strict=True):
            sources = f"[{first.name}, %{first_label}], [{second.name}, %{second_label}]"
            text = f"phi {spelled(first.type, first.lanes)} {sources}"
            merged.append(self.assign(first.type, first.lanes, text))
        return merged


Arm = Callable[[], Sequence[Wire] | None]


def _call(result: str, name: str, args: Sequence[object]) -> str:
    return f"call {result} @{name}({', '.join(map(str, args))})"
