"""Copies SSA through a builder. A pass overrides the method for the statements it cares about."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from gpukern.ir.builder import Builder, Values
from gpukern.ir.counters import steps_of
from gpukern.ir.model import (
    Access,
    Body,
    Break,
    Call,
    Collective,
    Define,
    Export,
    Fence,
    Guard,
    If,
    Invoke,
    Kernel,
    Loop,
    Operation,
    Statement,
    Subroutine,
    Texel,
    Value,
)
from gpukern.ir.ops import CONST
from gpukern.ir.patterns import Bindings, Rule, RuleSet


class Rewriter:
    def __init__(self, rules: RuleSet) -> None:
        self.builder = Builder(rules)
        self.copies: dict[Value, Value] = {}
        self.subroutines: dict[Subroutine, Define] = {}
        self._methods: dict[type, Callable[[Any], None]] = {
            Operation: self.operation,
            Access: self.access,
            Texel: self.texel,
            Export: self.export,
            Fence: self.fence,
            Collective: self.collective,
            Guard: self.guard,
            Call: self.call,
            Define: self.subroutine,
            Invoke: self.invoke,
            If: self.branch,
            Loop: self.loop,
            Break: self.break_,
        }

    def kernel(self, kernel: Kernel) -> Kernel:
        return replace(kernel, body=self.builder.finish(self.body(kernel.body)))

    def value(self, value: Value) -> Value:
        return self.copies.get(value, value)  # A constant is its own copy.

    def values(self, values: Iterable[Value]) -> list[Value]:
        copies = self.copies
        return [copies.get(value, value) for value in values]

    def define(self, old: Values, new: Values) -> None:
        self.copies.update(zip(old, new, strict=True))

    def body(self, body: Body) -> list[Value]:
        """Copy the statements to where the builder stands, and return what they yield."""
        for statement in body.statements:
            self.statement(statement)
        return self.values(body.yields)

    def statement(self, statement: Statement) -> None:
        self.locate(statement)
        self._methods[type(statement)](statement)

    def locate(self, statement: Statement) -> None:
        self.builder.origin = statement.origin

    def operation(self, operation: Operation) -> None:
        copies, args = self.copies, operation.args
        copies[operation] = self.builder.op(operation.op, *map(copies.get, args, args))

    def apply(self, operation: Operation, rule: Rule, bound: Bindings) -> None:
        """Copy it as the result of a rule that matched the old code, where uses can be counted."""
        copied = {name: self.value(value) for name, value in bound.items()}
        self.copies[operation] = rule.result(self.builder, copied)

    def access(self, access: Access) -> None:
        results = self.builder.access(access, self.values(access.args), len(access.results))
        self.define(access.results, results)

    def texel(self, texel: Texel) -> None:
        results = self.builder.texel(texel.image, texel.sampler, self.values(texel.args))
        self.define(texel.results, results)

    def export(self, export: Export) -> None:
        self.builder.add(replace(export, args=tuple(self.values(export.args))))

    def fence(self, fence: Fence) -> None:
        self.builder.add(replace(fence, origin=self.builder.origin))

    def collective(self, collective: Collective) -> None:
        args, count = self.values(collective.args), len(collective.results)
        results = self.builder.collective(collective.kind, args, count, collective.how)
        self.define(collective.results, results)

    def guard(self, guard: Guard) -> None:
        args = self.values(guard.args)
        known = [each.bits for each in dict.fromkeys(args) if each.op is not CONST]
        if known == [each.bits for each in guard.args]:
            self.builder.add_guard(guard.rule, tuple(args))
        else:
            self.builder.guard(guard.rule, args)

    def call(self, call: Call) -> None:
        self.define(call.results, self.builder.call(call.function, self.values(call.args)))

    def subroutine(self, define: Define) -> None:
        def build(params: Values) -> Values:
            self.define(define.params, params)
            return self.body(define.body)

        name = define.subroutine
        self.subroutines[name] = self.builder.subroutine(name, define.params, build)

    def invoke(self, invoke: Invoke) -> None:
        define = self.subroutines[invoke.subroutine]
        self.define(invoke.results, self.builder.invoke(define, self.values(invoke.args)))

    def branch(self, branch: If) -> None:
        results = self.builder.if_(
            self.value(branch.condition),
            lambda: self.body(branch.then),
            lambda: self.body(branch.otherwise),
        )
        self.define(branch.results, results)

    def loop(self, loop: Loop) -> None:
        self.define(loop.params, self.values(loop.args))
        carried, twins = changing_params(loop), self._twins(loop)
        carried = {param: then for param, then in carried.items() if param not in twins}

        def build(params: Values) -> Values:
            self.define(list(carried), params)
            self.define(list(twins), self.values(twins.values()))
            self.body(loop.body)
            return self.values(carried.values())

        self.rebuild(loop, self.known_of(loop, list(carried)), self.values(carried), build)

    def _twins(self, loop: Loop) -> dict[Value, Value]:
        """Each counter that starts and moves as an earlier one does, with that one."""
        firsts: dict[tuple[Value, Value], Value] = {}
        steps = steps_of(loop).items()
        found = {p: firsts.setdefault((self.value(p), self.value(step)), p) for p, step in steps}
        return {param: first for param, first in found.items() if first is not param}

    def known_of(self, loop: Loop, params: Values) -> Values:
        """Values with the known bits that the copies of these parameters are to have."""
        return params

    def rebuild(
        self, loop: Loop, like: Values, inits: Values, build: Callable[[Values], Values]
    ) -> None:
        """A new loop gives this one's results. The other arguments are `Builder.loop`'s."""
        types = [result.type for result in loop.results]
        self.define(loop.results, self.builder.loop(inits, build, types, loop.unroll, like))

    def break_(self, break_: Break) -> None:
        self.builder.break_if(self.value(break_.condition), self.values(break_.values))


def changing_params(loop: Loop) -> dict[Value, Value]:
    """The parameters that can differ from their first value, each with its next value."""
    columns = zip(loop.params, loop.args, loop.body.yields, strict=True)
    return {param: then for param, first, then in columns if then not in (param, first)}
