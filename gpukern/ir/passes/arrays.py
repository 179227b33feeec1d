"""Moves private arrays that are indexed at run time from scratch memory to indexed registers.

An array becomes rows of up to four cells, and a cell is one register. An access picks its row at
run time, but its cells are fixed, so a row can be no longer than the steps of the array's indices.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from gpukern.core.binary import Origin, Remark, Space, Variable
from gpukern.ir import ops
from gpukern.ir.model import (
    ZERO,
    Access,
    Body,
    Const,
    If,
    Invoke,
    Kernel,
    Statement,
    Subroutine,
    Value,
    const,
    defines,
    walk,
    with_bodies,
)
from gpukern.ir.numbers import signed
from gpukern.ir.patterns import RuleSet
from gpukern.ir.rewriter import Rewriter

_MAX_CELLS = 4
_SMALL_ROWS = 32
"""GCN serves each different index of a wave in turn. With more, scratch may well be quicker."""
_MAX_FACTOR = 1 << 16
"""An index's factor, in bytes. A larger one may have lost its top bits to the element's size."""


@dataclass(frozen=True)
class Room:
    """The registers that arrays may take."""

    cells_per_register: int
    comfortable: int
    """Leaves enough waves to hide latency."""
    most: int
    """Leaves enough registers for any one instruction."""


@dataclass
class _Array:
    variable: Variable
    accesses: list[Access] = field(default_factory=list)

    @property
    def cell(self) -> int:
        return self.accesses[0].size

    def stride(self) -> int:
        """The length of a row in bytes, or 0 if no length suits every access."""
        steps = self.variable.size | _MAX_CELLS * self.cell
        for access in self.accesses:
            for _, term in _terms(access.address):
                steps |= term.bits if term.op is not ops.VARIABLE else 0
        stride = steps & -steps
        is_even = all(a.size == self.cell and a.offset % a.size == 0 for a in self.accesses)
        return stride if is_even and stride >= self.cell else 0

    def registers(self, room: Room) -> int:
        cells = self.stride() // self.cell
        return self.variable.size // self.stride() * max(1, cells // room.cells_per_register)


def _terms(address: Value, sign: int = 1, depth: int = 8) -> Iterator[tuple[int, Value]]:
    """The values that it is the sum of, each with its sign."""
    if depth and address.op in (ops.IADD, ops.ISUB):
        yield from _terms(address.args[0], sign, depth - 1)
        yield from _terms(address.args[1], sign if address.op is ops.IADD else -sign, depth - 1)
    else:
        yield sign, address


def _is_plain(access: Access) -> bool:
    """Whether the address is visibly one variable's start plus an index."""
    starts = [sign for sign, term in _terms(access.address) if term.op is ops.VARIABLE]
    return starts == [1] and len(access.targets or ()) == 1


def _arrays(kernel: Kernel) -> list[_Array]:
    """The private arrays that are still in memory, smallest first."""
    private = [each for each in kernel.variables if each.space is Space.PRIVATE]
    arrays = {variable: _Array(variable) for variable in private}
    for access in walk(kernel.body):
        if isinstance(access, Access) and access.space is Space.PRIVATE:
            for target in access.targets or _addressed(kernel):
                if isinstance(target, Variable):
                    arrays[target].accesses.append(access)
    return sorted(
        (each for each in arrays.values() if each.accesses), key=lambda a: a.variable.size
    )


def _addressed(kernel: Kernel) -> list[Variable]:
    """The private variables that a pointer of unknown origin could point to."""
    starts = (each for each in walk(kernel.body) if isinstance(each, Value))
    variables = (kernel.variables[each.args[0].bits] for each in starts if each.op is ops.VARIABLE)
    return [each for each in variables if each.space is Space.PRIVATE]


def _obstacle(array: _Array, mode: str, room: Room, taken: int) -> tuple[str, str] | None:
    """Why it must stay in scratch, and the cure."""
    if any(each.volatile for each in array.accesses):
        return "it is volatile", "remove volatile"
    if not all(map(_is_plain, array.accesses)):
        return "it is reached through a pointer that is set at run time", "index the array itself"
    if not array.stride():
        return "it is accessed in pieces of different sizes", "access it as one type"
    if mode == "scratch":
        return "--arrays scratch is given, or implied by -O0", "pass --arrays registers"
    needed = array.registers(room)
    cause = f"it is indexed at run time, and would take {needed:,} registers"
    cause += f" beside the {taken} of other arrays" if taken else ""
    if taken + needed > room.most:
        return cause, "make it smaller, or unroll the loops that index it"
    is_long = array.variable.size // array.stride() > _SMALL_ROWS
    if mode == "auto" and (is_long or taken + needed > room.comfortable):
        return cause, "pass --arrays registers, or unroll the loops that index it"
    return None


def _first_use(array: _Array) -> Origin:
    indexed = (each for each in array.accesses if each.address.op is not ops.VARIABLE)
    return next(indexed, array.accesses[0]).origin


def place_arrays(kernel: Kernel, rules: RuleSet, mode: str, room: Room) -> Kernel:
    """`mode` is the value of `--arrays`."""
    strides: dict[Access, int] = {}
    remarks, taken, arrays = [], 0, _arrays(kernel)
    for array in arrays:
        name, location = array.variable.name, _first_use(array).location
        if obstacle := _obstacle(array, mode, room, taken):
            what = f"'{name}' is in scratch memory ({array.variable.size:,} bytes)"
            remarks.append(Remark(location, what, *obstacle))
            continue
        taken += array.registers(room)
        strides.update(dict.fromkeys(array.accesses, array.stride()))
        what = f"'{name}' is in {array.registers(room)} indexed registers"
        cure = "with constant indices it would need no indexing; --arrays scratch frees them"
        remarks.append(Remark(location, what, "it is small, and indexed at run time", cure))
    left = {array.variable for array in arrays}
    remarks += (
        Remark(None, f"'{each.name}' is in registers", "every index is a constant")
        for each in kernel.variables
        if each.space is Space.PRIVATE and each not in left
    )
    if strides:
        kernel = _cleared(_Indexer(rules, strides).kernel(kernel))
    return replace(kernel, remarks=(*kernel.remarks, *remarks)) if remarks else kernel


def _columns(access: Access, stride: int) -> Iterator[tuple[object, int]]:
    for at in range(access.offset, access.offset + access.length, access.size):
        yield access.targets, at % stride


class _Indexer(Rewriter):
    def __init__(self, rules: RuleSet, strides: Mapping[Access, int]) -> None:
        super().__init__(rules)
        self.strides = strides
        loads = (each for each in strides if not each.writes)
        self.read = {column for load in loads for column in _columns(load, strides[load])}

    def access(self, access: Access) -> None:
        stride = self.strides.get(access)
        if stride is None:
            super().access(access)
            return
        first, done = self._row(access.address, stride), 0
        while done < access.length // access.size:
            row, offset = divmod(access.offset + done * access.size, stride)
            end = done + (stride - offset) // access.size
            like = replace(access, offset=offset, stride=stride)
            self._in_row(like, self.builder.iadd(first, row), slice(done, end))
            done = end

    def _in_row(self, like: Access, row: Value, cells: slice) -> None:
        """A cell is a whole register, of which a narrow element is the low bits."""
        b, results = self.builder, like.results[cells]
        if results:
            words = b.access(like, [row], len(results))
            extract = b.ibfe if like.signed else b.ubfe
            narrowed = (w if like.size == 4 else extract(w, 0, 8 * like.size) for w in words)
            self.define(results, list(narrowed))
            return
        store = replace(like, args=(row, *self.values(like.data[cells])))
        # A store that nothing reads stays only if it may have to fault.
        if not (is_fixed(store) and self.read.isdisjoint(_columns(store, store.stride))):
            b.access(store, store.args, results=0)

    def _row(self, address: Value, stride: int) -> Value:
        b, row = self.builder, ZERO
        for sign, term in _terms(address):
            if term.op is not ops.VARIABLE:
                part = self._divided(term, stride.bit_length() - 1)
                row = b.iadd(row, part) if sign > 0 else b.isub(row, part)
        return row

    def _divided(self, term: Value, shift: int) -> Value:
        """Undoes the multiplication that made an index an offset, if it is in sight."""
        b = self.builder
        if term.op in (ops.SHL, ops.IMUL) and isinstance(term.args[1], Const):
            factor = signed(b.op(term.op, const(1), term.args[1]).bits)
            if factor % (1 << shift) == 0 and abs(factor) <= _MAX_FACTOR:
                return b.imul(self.value(term.args[0]), factor >> shift)
        return b.ishr(self.value(term), shift)


def array_of(access: Access) -> Variable:
    """The array that an access to indexed registers touches."""
    array = next(iter(access.targets or ()))
    assert isinstance(array, Variable)
    return array


def rows_of(access: Access) -> int:
    return array_of(access).size // access.stride


def is_fixed(access: Access) -> bool:
    """Whether the access needs no indexing.

    A constant row out of bounds is indexed, and so faults.
    """
    return isinstance(access.address, Const) and access.address.bits < rows_of(access)


def _cleared(kernel: Kernel) -> Kernel:
    """Each array starts as zeros, as scratch does. That is also where its registers are taken."""
    accesses = (each for each in walk(kernel.body) if isinstance(each, Access) and each.stride)
    for like in {array_of(each): each for each in accesses}.values():
        kernel = replace(kernel, body=_Clearer(kernel, like).cleared(kernel.body))
    return kernel


class _Clearer:
    def __init__(self, kernel: Kernel, like: Access) -> None:
        self.like, self.subroutines = like, set[Subroutine]()
        for name, define in defines(kernel.body).items():
            self.subroutines.update([name] if self._is_used_in(define.body) else [])
        self.unset = {
            (row, offset)
            for each in walk(kernel.body)
            if isinstance(each, Access) and self._is_use(each)
            for _, offset in _columns(each, each.stride)
            for row in range(rows_of(like))
        }

    def _is_use(self, statement: Statement) -> bool:
        if isinstance(statement, Access):
            return bool(statement.stride) and statement.targets == self.like.targets
        return isinstance(statement, Invoke) and statement.subroutine in self.subroutines

    def _is_used_in(self, *bodies: Body) -> bool:
        return any(self._is_use(each) for body in bodies for each in walk(body))

    def cleared(self, body: Body) -> Body:
        statements, first = list(body.statements), len(defines(body))
        places = [
            n
            for n, each in enumerate(statements[first:], first)
            if self._is_use(each) or self._is_used_in(*each.bodies)
        ]
        if len(places) == 1 and isinstance(branch := statements[places[0]], If):
            statements[places[0]] = with_bodies(branch, self.cleared)
            return Body(statements, body.yields)
        unset = set(self.unset)
        for place in places:
            store = statements[place]
            if not (isinstance(store, Access) and store.writes and is_fixed(store)):
                statements[place:place] = [
                    self._zero(*cell, store.origin) for cell in sorted(unset)
                ]
                break
            unset -= {(store.address.bits, offset) for _, offset in _columns(store, store.stride)}
        return Body(statements, body.yields)

    def _zero(self, row: int, offset: int, origin: Origin) -> Access:
        return replace(self.like, args=(const(row), ZERO), results=(), offset=offset, origin=origin)
