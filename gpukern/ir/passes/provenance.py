"""Finds the buffers and variables that each access can touch, by following its address back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from enum import Enum

from gpukern.core.binary import Space, Variable
from gpukern.core.signature import Kind
from gpukern.ir import ops
from gpukern.ir.model import (
    Access,
    Body,
    Call,
    Collective,
    Function,
    If,
    Invoke,
    Kernel,
    Loop,
    Operation,
    Statement,
    Subroutine,
    Target,
    Value,
    defines,
    walk,
    with_bodies,
)
from gpukern.ir.patterns import RuleSet
from gpukern.ir.rewriter import Rewriter

_SPACES = {Kind.GLOBAL: Space.GLOBAL, Kind.CONSTANT: Space.GLOBAL, Kind.LOCAL: Space.LOCAL}


class _Other(Enum):
    NUMBER = "no pointer, as far as can be seen"
    LOADED = "a word from memory, which may be a pointer"
    MIXED = "pointers combined in a way that hides where it points"


Roots = frozenset[Target | _Other]
_NUMBER: Roots = frozenset([_Other.NUMBER])
_LOADED: Roots = frozenset([_Other.LOADED])
_UNTRACED = _NUMBER | _LOADED
_MIXED: Roots = frozenset([_Other.MIXED])


def find_targets(kernel: Kernel, rules: RuleSet) -> Kernel:
    kernel = replace(kernel, body=_traced(kernel).annotate(kernel.body))
    accesses = (each for each in walk(kernel.body) if isinstance(each, Access))
    if any(map(_knows_its_high_word, accesses)):
        return _HighWordDropper(rules).kernel(kernel)
    return kernel


def _knows_its_high_word(access: Access) -> bool:
    """An access with one target takes that target's, so the pointer need not carry its own."""
    return access.address.op is ops.FAR and len(access.targets or ()) == 1


class _HighWordDropper(Rewriter):
    def access(self, access: Access) -> None:
        if _knows_its_high_word(access):
            access = replace(access, args=(access.address.args[0], *access.data))
        super().access(access)


def pointers_of(kernel: Kernel) -> set[Value]:
    """The values that derive from the address of a buffer or a variable."""
    return {value for value, roots in _traced(kernel).roots.items() if roots - _UNTRACED}


def restrict_bases(function: Function, caller: Kernel) -> dict[Access, int | None]:
    """`Promise.base` for each of the function's own accesses of which that is known."""
    seeds = {each: frozenset([n]) for n, each in enumerate(function.restrict)}
    tracer = _traced(replace(caller, body=function.body), seeds)
    bases: dict[Roots, int | None] = {seed: min(seed) for seed in seeds.values()}
    # A pointer that is handed on can come back looking like any number.
    handed_on = (value for each in walk(function.body) for value in _handed_on(each))
    if all(tracer.of(value) <= _UNTRACED for value in handed_on):
        bases[_NUMBER] = None
    accesses = (each for each in walk(function.body) if isinstance(each, Access))
    traced = {each: tracer.of(each.address) for each in accesses if each.space is Space.GLOBAL}
    return {each: bases[roots] for each, roots in traced.items() if roots in bases}


def _handed_on(statement: Statement) -> tuple[Value, ...]:
    """The values that go where `_Tracer` cannot follow them."""
    if isinstance(statement, Access):
        return statement.data
    return statement.args if isinstance(statement, Call | Collective) else ()


def _traced(kernel: Kernel, seeds: Mapping[Value, Roots] | None = None) -> _Tracer:
    tracer = _Tracer(kernel)
    if seeds:
        tracer.roots, tracer.pointers = dict(seeds), {}
    tracer.trace(kernel.body)
    while tracer.has_grown:
        tracer.has_grown = False
        tracer.traced.clear()
        tracer.trace(kernel.body)
    return tracer


class _Tracer:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.roots: dict[Value, Roots] = {}
        self.has_grown = False
        self.defines = defines(kernel.body)
        self.traced: set[Subroutine] = set()
        parameters = enumerate(kernel.signature.parameters)
        self.pointers = {p.offset: number for number, p in parameters if p.kind in _SPACES}

    def of(self, value: Value) -> Roots:
        return self.roots.get(value, _NUMBER)

    def trace(self, body: Body) -> None:
        for statement in body.statements:
            if isinstance(statement, Operation):
                self.roots[statement] = self._operation(statement)
            elif isinstance(statement, Call) or (
                isinstance(statement, Access) and statement.size >= 4
            ):
                self.roots.update(dict.fromkeys(statement.results, _LOADED))
            elif isinstance(statement, If):
                for arm in statement.bodies:
                    self.trace(arm)
                    self._merge(statement.results, arm.yields)
            elif isinstance(statement, Loop):
                self._merge(statement.params, statement.args)
                self.trace(statement.body)
                self.has_grown |= self._merge(statement.params, statement.body.yields)
                for each in statement.breaks:
                    self._merge(statement.results, each.values)
            elif isinstance(statement, Invoke):
                self._invoke(statement)

    def _invoke(self, invoke: Invoke) -> None:
        define = self.defines[invoke.subroutine]
        if self._merge(define.params, invoke.args) or invoke.subroutine not in self.traced:
            self.traced.add(invoke.subroutine)
            self.trace(define.body)
        self._merge(invoke.results, define.body.yields)

    def _merge(self, into: tuple[Value, ...], values: tuple[Value, ...]) -> bool:
        has_grown = False
        for merged, value in zip(into, values, strict=True):
            before = self.roots.get(merged, frozenset())
            self.roots[merged] = before | self.of(value)
            has_grown |= self.roots[merged] != before
        return has_grown

    def _operation(self, operation: Operation) -> Roots:
        op, args = operation.op, operation.args
        if op is ops.VARIABLE:
            return frozenset([self.kernel.variables[args[0].bits]])
        if op is ops.ARGUMENT and args[0].bits in self.pointers:
            return frozenset([self.pointers[args[0].bits]])
        if op is ops.FAR:
            return self.of(args[0])
        if op is ops.HIGH_WORD:
            return _NUMBER
        if op is ops.SELECT:
            return self.of(args[1]) | self.of(args[2])
        if op is not ops.IADD and op is not ops.ISUB:
            # A pointer that was masked or shifted is still one, though its target is lost.
            hides_pointer = op.result is not ops.BOOL and any(self.of(a) - _UNTRACED for a in args)
            return _MIXED if hides_pointer else _NUMBER
        a, b = self.of(args[0]), self.of(args[1])
        if a | b <= _UNTRACED:
            return _NUMBER if a | b == _NUMBER else _LOADED
        if op is ops.IADD:
            return a if b <= _UNTRACED else b if a <= _UNTRACED else _MIXED
        if b == _NUMBER:  # Less a loaded word, it may be a distance between two pointers.
            return a
        return _NUMBER if a == b and len(a) == 1 and a != _MIXED else _MIXED

    def annotate(self, body: Body) -> Body:
        return Body([self._annotated(each) for each in body.statements], body.yields)

    def _annotated(self, statement: Statement) -> Statement:
        if isinstance(statement, Access) and statement.resource is None:
            roots = self.of(statement.address)
            targets = frozenset(root for root in roots if not isinstance(root, _Other))
            if targets == roots and all(self._space(t) is statement.space for t in targets):
                return replace(statement, targets=targets)
        return with_bodies(statement, self.annotate)

    def _space(self, target: Target) -> Space:
        if isinstance(target, Variable):
            return target.space
        return _SPACES[self.kernel.signature.parameters[target].kind]
