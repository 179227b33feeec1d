"""Gives a kernel pointers of 64 bits, and the arguments' layout that C gives them.

IL and the passes see only a pointer's low word, so that they can follow it back to its array. Here
the address of each access to global memory becomes one of two things. With one target, it is a
32-bit offset from that target's start, which suits a base in scalar registers. Otherwise it is
`far(low, high)`.
"""

from __future__ import annotations

import struct
from bisect import bisect_right
from dataclasses import replace

from gpukern.core.abi import CONSTANT_DATA_ADDRESS, FIXED_ADDRESS, MAX_CONSTANT_DATA, Aperture
from gpukern.core.binary import Remark, Space, Variable
from gpukern.core.chips import round_up
from gpukern.core.signature import DataType, Kind, Parameter, Signature
from gpukern.ir import ops
from gpukern.ir.builder import Values
from gpukern.ir.model import ZERO, Access, Kernel, Loop, Operation, Target, Value
from gpukern.ir.patterns import RuleSet
from gpukern.ir.rewriter import Rewriter

_POINTER_BYTES = 8
_SLOT_BYTES = 16
_DESCRIBING_WORDS = 3
"""After the address of plain IL's typed buffer: its height, width and channels."""


def widen_pointers(kernel: Kernel, rules: RuleSet) -> Kernel:
    signature = _packed(kernel.signature)
    widener = _Widener(rules, kernel, signature)
    kernel = widener.kernel(kernel)
    remarks = [*widener.remarks[:1], *map(_on_pointers_in, filter(_has_pointers, kernel.variables))]
    return replace(kernel, signature=signature, remarks=(*kernel.remarks, *remarks))


def _has_pointers(variable: Variable) -> bool:
    words = struct.iter_unpack("<II", variable.data[: len(variable.data) // 8 * 8])
    in_range = range(CONSTANT_DATA_ADDRESS, CONSTANT_DATA_ADDRESS + MAX_CONSTANT_DATA)
    return any(high == Aperture.GLOBAL and low in in_range for low, high in words)


def _on_pointers_in(variable: Variable) -> Remark:
    cause = f"the constant '{variable.name}' holds pointers"
    return Remark(None, FIXED_ADDRESS, cause, "keep indices in it")


def end_of_arguments(signature: Signature) -> int:
    return max((each.offset + _size(each, signature) for each in signature.parameters), default=0)


def _packed(signature: Signature) -> Signature:
    parameters, end = [], 0
    for each in signature.parameters:
        alignment = {Kind.VALUE: _alignment(each.type), Kind.LOCAL: 4}.get(
            each.kind, _POINTER_BYTES
        )
        parameters.append(replace(each, offset=round_up(end, alignment)))
        end = parameters[-1].offset + _size(each, signature)
    return replace(signature, parameters=tuple(parameters))


def _size(parameter: Parameter, signature: Signature) -> int:
    if parameter.kind in (Kind.VALUE, Kind.LOCAL):
        return parameter.type.size if parameter.kind is Kind.VALUE else 4
    described = _DESCRIBING_WORDS * bool(parameter.dimensions)
    words = described if signature.plain else len(parameter.layout_names)
    return _POINTER_BYTES + 4 * words


def _alignment(type: DataType) -> int:
    return max((_alignment(each.type) for each in type.fields), default=type.size or 1)


def _is_moved(value: Value, param: Value, loop: Loop) -> bool:
    """Whether the loop gets the value by adding to the parameter."""
    moved = {param}
    for each in loop.body.statements:
        if isinstance(each, Operation) and each.op is ops.IADD and moved.intersection(each.args):
            moved.add(each)
    return value in moved


class _Widener(Rewriter):
    def __init__(self, rules: RuleSet, kernel: Kernel, signature: Signature) -> None:
        super().__init__(rules)
        self.variables, self.parameters = kernel.variables, signature.parameters
        self.slots = [each.offset for each in kernel.signature.parameters]
        old = kernel.signature.parameters
        sizes = (
            each.type.size if each.kind is Kind.VALUE else 4 + 4 * len(each.layout_names)
            for each in old
        )
        ends = (
            slot + round_up(size, _SLOT_BYTES) for slot, size in zip(self.slots, sizes, strict=True)
        )
        self.end = max(ends, default=0)
        self.remarks: list[Remark] = []
        self.offsets: dict[Value, tuple[Target, Value]] = {}
        """For an old pointer: its array, and its new distance from that array's start."""

    def operation(self, operation: Operation) -> None:
        op, args = operation.op, operation.args
        if op is ops.ARGUMENT:
            self._argument(operation)
        elif op is ops.VARIABLE and self.variables[args[0].bits].space is Space.GLOBAL:
            variable = self.variables[args[0].bits]
            self.copies[operation], self.offsets[operation] = (
                self._start(variable),
                (variable, ZERO),
            )
        elif op is ops.HIGH_WORD and args[0] in self.offsets:
            self.copies[operation] = self._high_word(self.offsets[args[0]][0])
        else:
            super().operation(operation)
            self._follow(operation)

    def _argument(self, operation: Operation) -> None:
        b, offset = self.builder, operation.args[0].bits
        if offset >= self.end:  # The sanitizer's words stay where they are.
            super().operation(operation)
            return
        number = bisect_right(self.slots, offset) - 1
        parameter, within = self.parameters[number], offset - self.slots[number]
        if parameter.kind is Kind.VALUE:
            self.copies[operation] = self._value_word(parameter, within)
        elif within:
            self.copies[operation] = b.argument(parameter.offset + within + _POINTER_BYTES - 4)
        else:
            self.copies[operation] = b.argument(parameter.offset)
            self.offsets[operation] = number, ZERO

    def _value_word(self, parameter: Parameter, within: int) -> Value:
        """IL finds a narrow scalar extended to a word, and every value at a word's start."""
        b, type = self.builder, parameter.type
        start, skipped = divmod(parameter.offset + within, 4)
        word = b.argument(4 * start)
        if skipped + type.size - within > 4 and skipped:
            return b.bitalign(b.argument(4 * start + 4), word, 8 * skipped)
        if type.size < 4 and type.lanes == 1 and not type.fields:
            extract = b.ibfe if type.name in ("char", "short") else b.ubfe
            return extract(word, 8 * skipped, 8 * type.size)
        return b.ushr(word, 8 * skipped) if skipped else word

    def _follow(self, operation: Operation) -> None:
        if operation.op is ops.IADD or operation.op is ops.ISUB:
            pointer, step = operation.args
            if operation.op is ops.IADD and step in self.offsets:
                pointer, step = step, pointer
            if pointer in self.offsets and step not in self.offsets:
                target, offset = self.offsets[pointer]
                moved = self.builder.op(operation.op, offset, self.value(step))
                self.offsets[operation] = target, moved

    def loop(self, loop: Loop) -> None:
        """A pointer that walks its array takes its offset along, as one more parameter."""
        columns = zip(loop.params, loop.args, loop.body.yields, strict=True)
        walkers = [c for c in columns if c[1] in self.offsets and _is_moved(c[2], c[0], loop)]
        if not walkers:
            return super().loop(loop)

        def build(params: Values) -> Values:
            self.define(loop.params, params[: len(loop.params)])
            for (param, first, _), offset in zip(walkers, params[len(loop.params) :], strict=True):
                self.offsets[param] = self.offsets[first][0], offset
            nexts = self.body(loop.body)
            return nexts + [self._offset(then, self.offsets[p][0]) for p, _, then in walkers]

        firsts = [self.offsets[first][1] for _, first, _ in walkers]
        return self.rebuild(loop, loop.params, self.values(loop.args) + firsts, build)

    def _offset(self, pointer: Value, target: Target) -> Value:
        known, offset = self.offsets.get(pointer, (None, ZERO))
        if known == target:
            return offset
        return self.builder.isub(self.value(pointer), self._start(target))

    def _start(self, target: Target) -> Value:
        b = self.builder
        if isinstance(target, Variable):
            return b.iadd(b.data_address(0), target.address - CONSTANT_DATA_ADDRESS)
        return b.argument(self.parameters[target].offset)

    def _high_word(self, target: Target) -> Value:
        b = self.builder
        if isinstance(target, Variable):
            carry = b.carry(b.data_address(0), target.address - CONSTANT_DATA_ADDRESS)
            return b.addc(b.data_address(1), 0, carry)
        return b.argument(self.parameters[target].offset + 4)

    def access(self, access: Access) -> None:
        if access.space is not Space.GLOBAL or access.resource is not None:
            super().access(access)
            return
        args = [self._address(access), *self.values(access.data)]
        self.define(access.results, self.builder.access(access, args, len(access.results)))

    def _address(self, access: Access) -> Value:
        b, address = self.builder, self.value(access.address)
        if address.op is ops.FAR:
            return address
        if access.targets is None or len(access.targets) != 1:
            cause = "its IL has pointers of 32 bits, and this one may point into several arrays"
            cure = "compile the kernel's source for this chip"
            self.remarks.append(Remark(access.origin.location, FIXED_ADDRESS, cause, cure))
            return b.far(address, Aperture.GLOBAL.value)
        (target,) = access.targets
        offset = self._offset(access.address, target)
        if isinstance(target, Variable):  # All variables share one base.
            return b.iadd(offset, target.address - CONSTANT_DATA_ADDRESS)
        return offset
