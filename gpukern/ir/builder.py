"""Makes SSA, and simplifies as it goes.

Asking for an operation folds constants, applies the rewrite rules and reuses an equal value that is
in scope (value numbering). Every pass builds its output here, so whatever one pass uncovers is
cleaned up at once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from gpukern.core import guards
from gpukern.core.binary import Origin, Space
from gpukern.core.diagnostics import CompileError
from gpukern.ir import ops
from gpukern.ir.known_bits import possible_bits
from gpukern.ir.model import (
    FALSE,
    TRUE,
    Access,
    Across,
    Body,
    Break,
    Call,
    Collective,
    Define,
    Function,
    Guard,
    If,
    Invoke,
    Loop,
    Operation,
    Statement,
    Subroutine,
    Texel,
    Value,
    const,
    next_serial,
)
from gpukern.ir.numbers import double_bits, float_bits, signed
from gpukern.ir.ops import BOOL, CONST, OPS, Op
from gpukern.ir.patterns import RuleSet

MAX_VALUES = 1_000_000
"""The most values in a function.

Calls that multiply when inlined would otherwise fill the memory.
"""
_MAX_PRIVATE_OFFSET = 1 << 24

Values = Sequence[Value]
Number = Value | int | float
"""An int stands for that word, and a float for its 32 bits."""


def as_value(number: Number) -> Value:
    if isinstance(number, Value):
        return number
    return const(float_bits(number) if isinstance(number, float) else number)


def double(number: float) -> Value:
    return const(double_bits(number), ops.PAIR)


class Builder:
    """`builder.iadd(x, 1)` is short for `builder.op(IADD, x, const(1))`, for every operation."""

    def __init__(self, rules: RuleSet) -> None:
        self.rules = rules
        self.origin = Origin()
        """Given to every statement made from now on."""
        self.statements: list[Statement] = []
        self._in_scope: dict[tuple[Op, tuple[Value, ...]], Operation] = {}
        self._known: dict[Value, Value] = {}
        self._guarded: dict[tuple[guards.Formula, tuple[Value, ...]], None] = {}
        self._made = 0

    def __getattr__(self, name: str) -> Callable[..., Value]:
        if name not in OPS:
            raise AttributeError(name)
        return partial(self._op_on_numbers, OPS[name])

    def _op_on_numbers(self, op: Op, *numbers: Number) -> Value:
        return self.op(op, *map(as_value, numbers))

    def op(self, op: Op, *args: Value) -> Value:
        if op.meaning and args[0].op is CONST and all(arg.op is CONST for arg in args):
            known = ops.folded(op, [arg.bits for arg in args])
            if known is not None:
                return const(known, op.result)
        if op.commutative and args[0].serial < args[1].serial:
            args = (args[1], args[0], *args[2:])  # One order, with a constant last.
        elif op is ops.SELECT and args[1].type is BOOL:
            return self._select_bool(*args)
        if same := self._in_scope.get((op, args)):
            return same
        if found := self.rules.match(self, op, args):
            rule, bindings = found
            simpler: Value | None = rule.result(self, bindings)
            if simpler:
                return simpler
        bits = possible_bits(op, args)
        if not bits:
            return const(0, op.result)
        operation = self._in_scope[op, args] = Operation(op, args, bits, self.origin)
        self.add(operation)
        return operation

    def _select_bool(self, condition: Value, a: Value, b: Value) -> Value:
        if a is TRUE:
            return self.bor(condition, b)
        if b is TRUE:
            return self.bor(self.bnot(condition), a)
        return self.bor(self.band(condition, a), self.band(self.bnot(condition), b))

    def add(self, statement: Statement) -> None:
        self.statements.append(statement)
        self._made += 1
        if self._made > MAX_VALUES:
            message = f"the kernel grows beyond {MAX_VALUES:,} operations"
            hint = "it is too large once its calls are inlined and its loops unrolled"
            raise CompileError(message, self.origin.location, hint)

    def access(self, like: Access, args: Values, results: int) -> tuple[Value, ...]:
        """An access like the given one, with the address's constant part moved to its offset."""
        address, offset = (args[0], 0) if like.stride else self._split_offset(args[0], depth=5)
        # Indexed registers count in elements, which do not wrap where bytes do.
        if like.space is Space.PRIVATE and abs(offset) > _MAX_PRIVATE_OFFSET:
            address, offset = args[0], 0
        narrow = None if like.signed or like.size >= 4 or like.stride else (1 << 8 * like.size) - 1
        made = replace(
            like,
            args=(address, *args[1:]),
            results=tuple(Value(bits=narrow) for _ in range(results)),
            offset=signed(like.offset + offset),
            origin=self.origin,
        )
        self.add(made)
        return made.results

    def _split_offset(self, address: Value, depth: int) -> tuple[Value, int]:
        """Parts an address from its constant offset, so that `x[i]` and `x[i + 1]` share their
        arithmetic."""
        if address.op is CONST:
            return const(0), signed(address.bits)
        if depth and address.op in (ops.IADD, ops.ISUB):
            a, from_a = self._split_offset(address.args[0], depth - 1)
            b, from_b = self._split_offset(address.args[1], depth - 1)
            if from_a or from_b:
                offset = from_a + from_b if address.op is ops.IADD else from_a - from_b
                return self.op(address.op, a, b), offset
        elif depth and address.op in (ops.SHL, ops.IMUL) and address.args[1].op is CONST:
            factor = address.args[1]
            base, offset = self._split_offset(address.args[0], depth - 1)
            if offset:
                scale = signed(self.op(address.op, const(1), factor).bits)
                return self.op(address.op, base, factor), offset * scale
        return address, 0

    def guard(self, rule: guards.Rule, args: Values) -> None:
        """Unless its operands' known bits prove it, or an earlier guard has checked the same."""
        bounds = [(arg.bits * (arg.op is CONST), arg.bits) for arg in args]
        if (test := guards.decided(rule.test, bounds)) is True:
            return
        rule = replace(rule, test=test)
        used = (args[number] for number in rule.operands)
        kept = tuple(dict.fromkeys(arg for arg in used if arg.op is not CONST))
        rule = rule.substituted(
            [guards.Operand(kept.index(a)) if a in kept else a.bits for a in args]
        )
        self.add_guard(rule, kept)

    def add_guard(self, rule: guards.Rule, args: tuple[Value, ...]) -> None:
        """For a rule that is already as simple as its operands allow."""
        if rule.test is not True and (rule.test, args) not in self._guarded:
            self._guarded[rule.test, args] = None
            self.add(Guard(rule, args, self.origin))

    def texel(self, image: int, sampler: int | None, place: Values) -> tuple[Value, ...]:
        results = tuple(Value() for _ in range(4))
        self.add(Texel(image, sampler, tuple(place), results, self.origin))
        return results

    def collective(self, kind: Across, args: Values, count: int, how: str = "") -> Values:
        results = tuple(Value() for _ in range(count))
        self.add(Collective(kind, tuple(args), results, self.origin, how))
        return results

    def call(self, function: Function, args: Values) -> tuple[Value, ...]:
        results = tuple(Value(value.type) for value in function.body.yields)
        self.add(Call(function, tuple(args), results, self.origin))
        return results

    def subroutine(
        self, subroutine: Subroutine, like: Values, build: Callable[[Values], Values]
    ) -> Define:
        """`build` takes parameters of the types of `like`, and returns the results."""
        params = tuple(Value(each.type) for each in like)
        with self._nested() as body:
            body.yields = tuple(build(params))
        define = Define(subroutine, params, body, self.origin)
        self.add(define)
        return define

    def invoke(self, define: Define, args: Values) -> tuple[Value, ...]:
        """A result that is a constant, or an argument handed back, need not be returned."""
        results = tuple(Value(value.type, value.bits) for value in define.body.yields)
        self.add(Invoke(define.subroutine, tuple(args), results, self.origin))
        given = dict(zip(define.params, args, strict=True))
        pairs = zip(define.body.yields, results, strict=True)
        return tuple(
            value if value.op is CONST else given.get(value, made) for value, made in pairs
        )

    @contextmanager
    def _nested(self) -> Iterator[Body]:
        outer, origin = self.statements, self.origin
        scopes = [(each, len(each)) for each in (self._in_scope, self._known, self._guarded)]
        body = Body()
        self.statements = body.statements
        yield body
        self.statements, self.origin = outer, origin
        for scope, length in scopes:
            while len(scope) > length:
                scope.popitem()

    def _assume(self, condition: Value, holds: bool) -> None:
        self._known.setdefault(condition, TRUE if holds else FALSE)
        if condition.op is ops.BNOT:
            self._assume(condition.args[0], not holds)

    def if_(
        self, condition: Value, then: Callable[[], Values], otherwise: Callable[[], Values]
    ) -> list[Value]:
        """Each arm is a function that builds it and returns what it yields."""
        condition = self._known.get(condition, condition)
        if condition.op is CONST:
            return list(then() if condition.bits else otherwise())
        start = next_serial()
        arms = []
        for holds, build in ((True, then), (False, otherwise)):
            with self._nested() as arm:
                self._assume(condition, holds)
                arm.yields = tuple(build())
            arms.append(arm)
        return self._finish_if(condition, arms[0], arms[1], start)

    def _finish_if(self, condition: Value, then: Body, otherwise: Body, start: int) -> list[Value]:
        pairs = list(zip(then.yields, otherwise.yields, strict=True))
        is_empty = not (then.statements or otherwise.statements)
        merged: dict[tuple[Value, Value], Value] = {}
        results: dict[tuple[Value, Value], Value] = {}
        for a, b in pairs:
            if a is b:
                merged[a, b] = a
            elif is_empty or (a.type is BOOL and max(a.serial, b.serial) < start):
                merged[a, b] = self.op(ops.SELECT, condition, a, b)
            elif (a, b) not in results:
                merged[a, b] = results[a, b] = Value(a.type, a.bits | b.bits)
        if not is_empty:
            then.yields = tuple(a for a, _ in results)
            otherwise.yields = tuple(b for _, b in results)
            self.add(If(condition, then, otherwise, tuple(results.values()), self.origin))
        return [merged[pair] for pair in pairs]

    def loop(
        self,
        inits: Values,
        build: Callable[[Values], Values],
        result_types: Sequence[ops.Type],
        unroll: int | None = None,
        like: Values = (),
    ) -> list[Value]:
        """`build` takes the parameters, builds the body and returns their next values.

        The first parameters take their known bits from `like`.
        """
        start = next_serial()
        bits = [each.bits for each in like] + [None] * (len(inits) - len(like))
        params = tuple(Value(init.type, known) for init, known in zip(inits, bits, strict=True))
        with self._nested() as body:
            body.yields = tuple(build(params))
        loop = Loop(tuple(inits), params, body, (), self.origin, unroll)
        breaks = loop.breaks
        outcomes: list[Value] = []
        results: dict[tuple[Value, ...], Value] = {}
        for position, type_ in enumerate(result_types):
            column = tuple(each.values[position] for each in breaks) or (const(0, type_),)
            if len(set(column)) == 1 and column[0].serial < start:
                outcomes.append(column[0])
            else:
                outcomes.append(results.setdefault(column, Value(type_)))
        for number, each in enumerate(breaks):
            each.values = tuple(column[number] for column in results)
        loop.results = tuple(results.values())
        self.add(loop)
        return outcomes

    def break_if(self, condition: Value, values: Values) -> None:
        condition = self._known.get(condition, condition)
        if condition is not FALSE:
            self.add(Break(condition, tuple(values), self.origin))
        if condition.op is not CONST:
            self._assume(condition, False)

    def finish(self, yields: Values = ()) -> Body:
        return Body(self.statements, tuple(yields))
