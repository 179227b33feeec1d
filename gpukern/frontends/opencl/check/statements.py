"""Checks a function's body. An error abandons only its own statement."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from gpukern.diagnostics import CompileError, Location, did_you_mean
from gpukern.frontends.opencl import syntax
from gpukern.frontends.opencl.check import attributes, conversions, declarations, expressions
from gpukern.frontends.opencl.check.context import Context
from gpukern.frontends.typed import build, folding, gotos, tree
from gpukern.frontends.typed.tree import Statement
from gpukern.frontends.typed.types import INT, VOID, Number, as_number


def check_body(cx: Context, function: tree.Function, node: syntax.Block) -> tree.Block:
    cx.function = function
    try:
        with cx.scope(node.last_line):
            for parameter in function.parameters:
                with cx.recovering():
                    if parameter.name:
                        cx.declare(parameter.name, parameter, parameter.location)
            return _Body(cx, function).check(node)
    finally:
        cx.function = None


def _last_line(node: syntax.Statement) -> int:
    """Of a statement with no braces, this is only the line on which its last part starts."""
    match node:
        case syntax.Block():
            return node.last_line
        case syntax.Loop() | syntax.Switch():
            return _last_line(node.body)
        case syntax.If():
            return _last_line(node.otherwise or node.then)
    return node.location.line


@dataclass
class _Cases:
    type: Number
    labels: dict[int | None, tree.Label] = field(default_factory=dict)


class _Body:
    def __init__(self, cx: Context, function: tree.Function) -> None:
        self._cx = cx
        self._function = function
        self._breaks: list[tree.Exit] = []
        self._continues: list[tree.Exit] = []
        self._switches: list[_Cases] = []
        self._labels: dict[str, tree.Label] = {}
        self._defined: set[str] = set()
        self._label_count = 0
        """Of the labels left in the tree so far: a plain switch takes its own out again."""
        self._returns = False

    def check(self, node: syntax.Block) -> tree.Block:
        cx, function, errors = self._cx, self._function, self._cx.errors
        body = tree.Block(node.location, self._sequence(node.statements))
        for name, label in self._labels.items():
            with cx.recovering():
                if name not in self._defined:
                    hint = did_you_mean(name, self._defined, f"write '{name}:' in this function")
                    raise CompileError(f"unknown label '{name}'", label.location, hint)
        if cx.errors > errors:
            return body
        if function.result != VOID and not self._returns:
            message = f"'{function.name}' never returns a value"
            cx.warn(message, function.location, "add a return, or make it void")
        elif function.result != VOID and _may_run_off(body):
            message = f"'{function.name}' can reach its end without returning a value"
            cx.warn(message, function.location, "end it with a return")
        return gotos.remove(body) if self._label_count and not cx.errors else body

    def _sequence(self, nodes: list[syntax.Statement]) -> list[Statement]:
        statements: list[Statement] = []
        for node in nodes:
            with self._cx.recovering():
                statements += _HANDLERS[type(node)](self, node)
        return statements

    def _nested(self, node: syntax.Statement) -> Statement:
        statements = self._sequence([node])
        return statements[0] if len(statements) == 1 else tree.Block(node.location, statements)

    def _condition(self, node: syntax.Expression) -> tree.Expression:
        """Even if it is wrong, the statements that it guards get checked."""
        with self._cx.recovering():
            return expressions.condition(self._cx, node)
        return build.zero(INT, node.location)

    def _declaration(self, node: syntax.Declaration) -> list[Statement]:
        return declarations.check(self._cx, node)

    def _block(self, node: syntax.Block) -> list[Statement]:
        with self._cx.scope(node.last_line):
            return [tree.Block(node.location, self._sequence(node.statements))]

    def _simple(self, node: syntax.Simple) -> list[Statement]:
        if node.expression is None:
            return []
        value = expressions.value(self._cx, node.expression)
        if isinstance(value, tree.Compare | tree.Binary):
            hint = "to assign, write =" if value.operator == "==" else "assign it to something"
            self._cx.warn(f"the result of '{value.operator}' is not used", value.location, hint)
        return [tree.Evaluate(node.location, value)]

    def _if(self, node: syntax.If) -> list[Statement]:
        condition, then = self._condition(node.condition), self._nested(node.then)
        is_empty = isinstance(node.then, syntax.Simple) and node.then.expression is None
        if is_empty and not node.otherwise:
            self._cx.warn("this 'if' guards nothing", node.then.location, "remove the ';'")
        otherwise = self._nested(node.otherwise) if node.otherwise else None
        return [tree.If(node.location, condition, then, otherwise)]

    def _loop(self, node: syntax.Loop) -> list[Statement]:
        at, exit, next_round = node.location, tree.Exit(), tree.Exit()
        unroll = attributes.read(self._cx, node.attributes).unroll
        with self._cx.scope(_last_line(node)):
            start = self._sequence([node.start] if node.start else [])
            condition = self._condition(node.condition) if node.condition else None
            step = self._nested(syntax.Simple(at, node.step)) if node.step else None
            with _pushed(self._breaks, exit), _pushed(self._continues, next_round):
                body = tree.Region(at, next_round, self._nested(node.body))
        return [*start, tree.Loop(at, exit, condition, body, step, node.tests_first, unroll)]

    def _switch(self, node: syntax.Switch) -> list[Statement]:
        value, at = expressions.value(self._cx, node.value), node.location
        if not value.type.is_scalar_integer:
            message = f"a switch cannot take '{value.type}'"
            raise CompileError(message, node.value.location, "it takes an integer; use if")
        cases, exit = _Cases(conversions.promoted(as_number(value.type))), tree.Exit()
        labels_before = self._label_count
        with _pushed(self._breaks, exit), _pushed(self._switches, cases):
            body = self._nested(node.body)
        statements = body.statements if isinstance(body, tree.Block) else [body]
        value, numbers = _in_32_bits(build.convert(value, cases.type), cases)
        on_top = sum(statement in numbers for statement in statements)
        if on_top == len(numbers) == self._label_count - labels_before:
            self._label_count = labels_before
            return [tree.Switch(at, exit, value, _split(statements, numbers))]
        # With labels further in, as in Duff's device, each case becomes a goto.
        jumps = [tree.Case(n, tree.Block(at, [tree.Goto(at, each)])) for each, n in numbers.items()]
        exit.used = True
        dispatch = [tree.Switch(at, tree.Exit(), value, jumps), tree.Break(at, exit)]
        return [tree.Region(at, exit, tree.Block(at, [*dispatch, *statements]))]

    def _labelled(self, node: syntax.Labelled) -> list[Statement]:
        labels: list[Statement] = []
        with self._cx.recovering():
            is_case = node.name in ("case", "default")
            labels.append(self._case(node) if is_case else self._define(node.name, node.location))
            self._label_count += 1
        return labels + self._sequence([node.statement])

    def _case(self, node: syntax.Labelled) -> tree.Label:
        if not self._switches:
            raise CompileError(f"'{node.name}' is outside any switch", node.location, "remove it")
        cases, value = self._switches[-1], None
        if node.value:
            given = expressions.integer(self._cx, node.value, "a case")
            value = int(folding.fit(given, cases.type))
        if earlier := cases.labels.get(value):
            hint = f"the other is on line {earlier.location.line}"
            raise CompileError("this case appears twice", node.location, hint)
        return cases.labels.setdefault(value, tree.Label(node.location))

    def _define(self, name: str, at: Location) -> tree.Label:
        if name in self._defined:
            raise CompileError(f"the label '{name}' appears twice", at, "rename one")
        self._defined.add(name)
        return self._labels.setdefault(name, tree.Label(at))

    def _goto(self, node: syntax.Goto) -> list[Statement]:
        label = self._labels.setdefault(node.label, tree.Label(node.location))
        return [tree.Goto(node.location, label)]

    def _jump(self, node: syntax.Jump) -> list[Statement]:
        exits = self._breaks if node.keyword == "break" else self._continues
        if not exits:
            message = f"'{node.keyword}' is outside any loop"
            raise CompileError(message, node.location, "to leave a function, use return")
        exits[-1].used = True
        return [tree.Break(node.location, exits[-1])]

    def _return(self, node: syntax.Return) -> list[Statement]:
        name, result, at = self._function.name, self._function.result, node.location
        self._returns = True
        value = expressions.value(self._cx, node.value) if node.value else None
        if result != VOID:
            if value is None:
                raise CompileError(f"'{name}' must return a '{result}'", at, "give it a value")
            return [tree.Return(at, conversions.implicit(self._cx, value, result, "to return it"))]
        if value and value.type != VOID:
            hint = "write results to a buffer" if self._function.is_kernel else "change its type"
            raise CompileError(f"'{name}' is void, so it cannot return a value", at, hint)
        return [tree.Evaluate(at, value), tree.Return(at)] if value else [tree.Return(at)]


_HANDLERS: dict[type[syntax.Statement], Callable[[_Body, Any], list[Statement]]] = {
    syntax.Declaration: _Body._declaration,
    syntax.Block: _Body._block,
    syntax.Simple: _Body._simple,
    syntax.If: _Body._if,
    syntax.Loop: _Body._loop,
    syntax.Switch: _Body._switch,
    syntax.Labelled: _Body._labelled,
    syntax.Goto: _Body._goto,
    syntax.Jump: _Body._jump,
    syntax.Return: _Body._return,
}


def _may_run_off(statement: Statement | None) -> bool:
    """Whether the next statement can follow it. A loop or a switch has the benefit of the doubt."""
    match statement:
        case tree.Block():
            return all(map(_may_run_off, statement.statements))
        case tree.If():
            return _may_run_off(statement.then) or _may_run_off(statement.otherwise)
    return statement is None or isinstance(statement, tree.Evaluate | tree.Declare)


@contextmanager
def _pushed(stack: list[Any], item: object) -> Iterator[None]:
    stack.append(item)
    try:
        yield
    finally:
        stack.pop()


def _in_32_bits(
    value: tree.Expression, cases: _Cases
) -> tuple[tree.Expression, dict[tree.Label, int | None]]:
    """What to switch on, and each label's number. A 64-bit value is mapped to its case's rank."""
    at, values = value.location, [each for each in cases.labels if each is not None]
    is_wide = cases.type.bits == 64
    numbers: dict[int | None, int] = {
        each: rank if is_wide else int(folding.fit(each, INT)) for rank, each in enumerate(values)
    }

    def rank_of(wide: tree.Expression) -> tree.Expression:
        result: tree.Expression = build.constant(-1, INT, at)
        for each in values:
            matches = build.compare("==", wide, build.constant(each, cases.type, at), at)
            result = build.choose(matches, build.constant(numbers[each], INT, at), result, at)
        return result

    labels = {label: numbers.get(each) for each, label in cases.labels.items()}
    return build.let(value, rank_of) if is_wide else value, labels


def _split(statements: list[Statement], numbers: dict[tree.Label, int | None]) -> list[tree.Case]:
    """Cut a switch's body at its labels. What comes before the first can never run."""
    cases: list[tree.Case] = []
    for statement in statements:
        if isinstance(statement, tree.Label):
            cases.append(tree.Case(numbers[statement], tree.Block(statement.location)))
        elif cases:
            cases[-1].body.statements.append(statement)
    return cases
