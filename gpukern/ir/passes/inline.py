"""Replaces each call by the body of its function, or by a call of a subroutine made from it."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from gpukern.core.binary import Origin
from gpukern.core.diagnostics import Location
from gpukern.ir import ops
from gpukern.ir.builder import Builder, Values
from gpukern.ir.model import (
    TRUE,
    Access,
    Body,
    Call,
    Const,
    Define,
    Function,
    Kernel,
    Loop,
    Promise,
    Statement,
    Subroutine,
    Value,
    next_serial,
    walk,
)
from gpukern.ir.passes.provenance import restrict_bases
from gpukern.ir.patterns import RuleSet
from gpukern.ir.rewriter import Rewriter

_Address = tuple[Value, int]
"""A variable's number, and an offset into it."""
_Binding = tuple[_Address | None, ...]


def inline(kernel: Kernel, rules: RuleSet, kept: Collection[Function] = ()) -> Kernel:
    if not any(isinstance(statement, Call) for statement in walk(kernel.body)):
        return kernel
    inliner = _Inliner(rules, kernel, kept)
    body = inliner.kernel(kernel).body
    return replace(kernel, body=Body([*inliner.defines.values(), *body.statements]))


def _fixed_address(value: Value) -> _Address | None:
    offset = 0
    if value.op is ops.IADD and isinstance(value.args[1], Const):
        value, offset = value.args[0], value.args[1].bits
    return (value.args[0], offset) if value.op is ops.VARIABLE else None


class _Inliner(Rewriter):
    def __init__(self, rules: RuleSet, kernel: Kernel, kept: Collection[Function]) -> None:
        super().__init__(rules)
        self.caller, self.kept = kernel, kept
        self.promises: dict[Access, Promise | None] = {}
        self.may_repeat = False
        """Whether a work-item may come here again. Then one call's promise would not hold."""
        self.call_site: Location | None = None
        self.defines: dict[tuple[Function, _Binding], Define] = {}

    def locate(self, statement: Statement) -> None:
        """A built-in function has no source that users know, so its code counts as the call's."""
        origin = statement.origin
        is_known = origin.location is not None
        self.builder.origin = origin if is_known else Origin(self.call_site, origin.il_index, True)

    def call(self, call: Call) -> None:
        outer, self.call_site = self.call_site, self.builder.origin.location
        args = self.values(call.args)
        if call.function in self.kept:
            self.define(call.results, self._keep(call.function, args))
        else:
            self._promise(call.function)
            self.define(call.function.params, args)
            self.define(call.results, self.body(call.function.body))
        self.call_site = outer

    def _promise(self, function: Function) -> None:
        if function.restrict:
            call, bases = next_serial(), restrict_bases(function, self.caller)
            for access, base in bases.items():
                self.promises[access] = None if self.may_repeat else Promise(call, base)

    def access(self, access: Access) -> None:
        promise = self.promises.get(access)
        super().access(replace(access, promise=promise) if promise else access)

    def loop(self, loop: Loop) -> None:
        outer = self.may_repeat
        self.may_repeat |= all(each.condition is not TRUE for each in loop.breaks)
        super().loop(loop)
        self.may_repeat = outer

    def _keep(self, function: Function, args: Values) -> Values:
        """Clones the function for each set of variables that it is pointed at, so that they can
        stay in registers."""
        binding = tuple(map(_fixed_address, args))
        if (function, binding) not in self.defines:
            self.defines[function, binding] = self._clone(function, binding)
        return self.builder.invoke(self.defines[function, binding], args)

    def _clone(self, function: Function, binding: _Binding) -> Define:
        def build(params: Values) -> Values:
            for old, new, address in zip(function.params, params, binding, strict=True):
                self.copies[old] = b.iadd(b.variable(address[0]), address[1]) if address else new
            return self.body(function.body)

        outer, b = self.builder, Builder(self.builder.rules)
        might_repeat, self.may_repeat = self.may_repeat, True
        self.builder, b.origin = b, Origin(function.location, outer.origin.il_index)
        define = b.subroutine(Subroutine(function.name), function.params, build)
        self.builder, self.may_repeat = outer, might_repeat
        return define
