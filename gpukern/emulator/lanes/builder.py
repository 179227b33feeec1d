"""Builds one block of lane IR from Python expressions, simplifying and sharing as it goes."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from gpukern.emulator.lanes.ir import Compute, Given, Input, Op, Statement, Type, Value, mask_type


class Builder:
    def __init__(self, statements: list[Statement], wave_size: int) -> None:
        self.statements = statements
        self.wave_size = wave_size
        self.mask_type = mask_type(wave_size)
        self._known: dict[tuple[object, ...], Value] = {}

    def constant(self, type: Type, number: int | float) -> Term:
        if type.is_float:
            number = float(number)
        else:
            number = int(number) % (1 << type.width)
            if type.kind == "i" and number >= 1 << type.width - 1:
                number -= 1 << type.width
        key = (type, repr(number))  # Unlike ==, repr tells the two zeros apart.
        if key not in self._known:
            self._known[key] = Value(type, False, number=number)
        return Term(self, self._known[key])

    def given(self, given: Given, index: int = 0) -> Term:
        if (given, index) not in self._known:
            varying = given in (Given.LANE, Given.ACTIVE, Given.LOCAL_ID)
            result = Value(Type.BOOL if given is Given.ACTIVE else Type.U32, varying)
            self.statements.append(Input((result,), (), given, index))
            self._known[given, index] = result
        return Term(self, self._known[given, index])

    def compute(self, op: Op, type: Type, *terms: Term) -> Term:
        args = tuple([term.value for term in terms])
        key = (op, type, args)
        result = self._known.get(key)
        if result is None:
            result = self._fold(op, type, args) or self._append(op, type, args)
            self._known[key] = result
        return Term(self, result)

    def _append(self, op: Op, type: Type, args: tuple[Value, ...]) -> Value:
        varying = _VARIES[op] if op in _VARIES else any(arg.varying for arg in args)
        result = Value(type, varying)
        result.source = Compute((result,), args, op)
        self.statements.append(result.source)
        return result

    def _fold(self, op: Op, type: Type, args: tuple[Value, ...]) -> Value | None:
        """An existing value or a constant that equals the result, if one is plain to see."""
        numbers = [arg.number for arg in args]
        is_integer = not type.is_float and not args[0].type.is_float
        if is_integer and None not in numbers and op in _ON_INTEGERS:
            return self.constant(type, _ON_INTEGERS[op](*numbers)).value
        rule = _RULES.get(op)
        return rule(type, *args) if rule else None


_VARIES = {Op.BALLOT: False, Op.READ_LANE: False, Op.LANES: True}
_ON_INTEGERS: dict[Op, Callable[..., int]] = {
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.AND: operator.and_,
    Op.OR: operator.or_,
    Op.XOR: operator.xor,
    Op.NOT: operator.invert,
    Op.SHL: operator.lshift,
    Op.SHR: operator.rshift,
    Op.MIN: min,
    Op.MAX: max,
    Op.EQ: operator.eq,
    Op.NE: operator.ne,
    Op.LT: operator.lt,
    Op.LE: operator.le,
    Op.CONVERT: int,
    Op.BITCAST: int,
    Op.LOW: int,
    Op.HIGH: lambda number: number >> 32,
    Op.PACK: lambda low, high: high << 32 | low,
}


def args_of(value: Value, op: Op) -> tuple[Value, ...]:
    """The arguments of the operation that made `value`, if that is `op`; else nothing."""
    return value.source.args if value.source and value.source.op is op else ()


def root_and_constant(value: Value) -> tuple[Value | None, int]:
    """Splits `value` into a sum of another value and a constant."""
    if value.number is not None:
        return None, int(value.number)
    terms = args_of(value, Op.ADD)
    for one, other in zip(terms, terms[::-1], strict=True):
        if one.number is not None:
            root, constant = root_and_constant(other)
            return root, constant + int(one.number)
    return value, 0


def _without_zero(type: Type, left: Value, right: Value) -> Value | None:
    return left if right.number == 0 and not type.is_float else None


def _without_either_zero(type: Type, left: Value, right: Value) -> Value | None:
    return _without_zero(type, left, right) or _without_zero(type, right, left)


def _and(type: Type, left: Value, right: Value) -> Value | None:
    return next((each for each in (left, right) if each.number == 0), None)


def _select(type: Type, condition: Value, chosen: Value, otherwise: Value) -> Value | None:
    if condition.number is not None:
        return chosen if condition.number else otherwise
    return chosen if chosen is otherwise else None


def _bitcast(type: Type, value: Value) -> Value | None:
    return next((v for v in (value, *args_of(value, Op.BITCAST)) if v.type is type), None)


def _pack(type: Type, low: Value, high: Value) -> Value | None:
    whole = args_of(low, Op.LOW)
    return whole[0] if whole and whole == args_of(high, Op.HIGH) else None


def _low(type: Type, value: Value) -> Value | None:
    words = (*args_of(value, Op.PACK), *args_of(value, Op.CONVERT))
    return words[0] if words and words[0].type is Type.U32 else None


def _to_half(type: Type, value: Value) -> Value | None:
    """Rounding changes nothing where the value has just been rounded to a half."""
    halves = args_of(value, Op.FROM_HALF)
    return next((v for v in halves if args_of(v, Op.HALF_FMA) or args_of(v, Op.TO_HALF)), None)


_RULES: dict[Op, Callable[..., Value | None]] = {
    **dict.fromkeys((Op.ADD, Op.OR, Op.XOR), _without_either_zero),
    **dict.fromkeys((Op.SUB, Op.SHL, Op.SHR), _without_zero),
    Op.AND: _and,
    Op.SELECT: _select,
    Op.BITCAST: _bitcast,
    Op.CONVERT: lambda type, value: value if value.type is type else None,
    Op.PACK: _pack,
    Op.TO_HALF: _to_half,
    Op.LOW: _low,
    Op.HIGH: lambda _, value: (None, *args_of(value, Op.PACK))[-1],
}


def _binary(op: Op, swap: bool = False, type: Type | None = None) -> Callable[[Term, Any], Term]:
    def method(self: Term, other: Term | float) -> Term:
        operands = (self.like(other), self) if swap else (self, self.like(other))
        return self.builder.compute(op, type or self.type, *operands)

    return method


class Term:
    """A value on which Python's operators emit IR. Plain numbers take the other operand's type."""

    __slots__ = ("builder", "type", "value")

    def __init__(self, builder: Builder, value: Value) -> None:
        self.builder = builder
        self.value = value
        self.type = value.type

    def like(self, other: Term | float) -> Term:
        return other if isinstance(other, Term) else self.builder.constant(self.type, other)

    def apply(self, op: Op, *others: Term | float, type: Type | None = None) -> Term:
        return self.builder.compute(op, type or self.type, self, *map(self.like, others))

    def to(self, type: Type) -> Term:
        """The same number, as far as `type` can hold it."""
        same_bits = type.width == self.type.width and not (type.is_float or self.type.is_float)
        return self.view(type) if same_bits else self.apply(Op.CONVERT, type=type)

    def view(self, type: Type) -> Term:
        """The same bits."""
        return self if type is self.type else self.apply(Op.BITCAST, type=type)

    def _count(self, count: Term | int) -> Term:
        return (self.like(count) & self.type.width - 1).to(self.type)

    def __lshift__(self, count: Term | int) -> Term:
        """The count wraps at the width, as on the hardware."""
        return self.apply(Op.SHL, self._count(count))

    def __rshift__(self, count: Term | int) -> Term:
        return self.apply(Op.SHR, self._count(count))

    def __invert__(self) -> Term:
        return self.apply(Op.NOT)

    def __neg__(self) -> Term:
        return self.apply(Op.NEG)

    def __abs__(self) -> Term:
        return self.apply(Op.ABS)

    def __bool__(self) -> bool:
        raise TypeError("a term has no truth value while the code is being built: use select")

    __add__ = __radd__ = _binary(Op.ADD)
    __mul__ = __rmul__ = _binary(Op.MUL)
    __sub__ = _binary(Op.SUB)
    __rsub__ = _binary(Op.SUB, swap=True)
    __truediv__ = _binary(Op.DIV)
    __rtruediv__ = _binary(Op.DIV, swap=True)
    __and__ = _binary(Op.AND)
    __or__ = _binary(Op.OR)
    __xor__ = _binary(Op.XOR)
    __lt__ = _binary(Op.LT, type=Type.BOOL)
    __le__ = _binary(Op.LE, type=Type.BOOL)
    __gt__ = _binary(Op.LT, swap=True, type=Type.BOOL)
    __ge__ = _binary(Op.LE, swap=True, type=Type.BOOL)

    def __eq__(self, other: Term | float) -> Term:  # type: ignore[override]
        return self.apply(Op.EQ, other, type=Type.BOOL)

    def __ne__(self, other: Term | float) -> Term:  # type: ignore[override]
        return self.apply(Op.NE, other, type=Type.BOOL)
