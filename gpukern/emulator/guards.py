"""Turns the guards in a kernel's debug information into lane IR. See `gpukern/core/guards.py`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from gpukern.core import guards
from gpukern.core.binary import Guard
from gpukern.core.guards import LAUNCH_WORDS, Formula, Node, Operand
from gpukern.emulator import memory
from gpukern.emulator.formulas import flush, select
from gpukern.emulator.lanes import ir
from gpukern.emulator.lanes.builder import Builder, Term
from gpukern.emulator.lanes.ir import Given, Type
from gpukern.emulator.places import launch_words

_BUFFERS = {"argument": memory.ARGUMENTS_ADDRESS, "geometry": memory.GEOMETRY_ADDRESS}
_SPAN = 64
"""In bytes. Words so near each other come in one load, which saves the NumPy engine time."""


class Guards:
    """Those of one kernel. The first block loads the launch's words that they read."""

    def __init__(self, all_guards: Sequence[Guard], keeps_denormals: bool = False) -> None:
        self._keeps_denormals = keeps_denormals
        self._by_address: dict[int, list[Guard]] = {}
        self._words: dict[Node, ir.Register] = {}
        self._read: dict[tuple[Builder, Node], Term] = {}
        for guard in all_guards:
            self._by_address.setdefault(guard.address, []).append(guard)
            for part in guard.rule.parts:
                if isinstance(part, Node) and part.op in LAUNCH_WORDS and part not in self._words:
                    self._words[part] = ir.Register(guards.to_text(part), Type.U32, False)

    def __contains__(self, address: int) -> bool:
        return address in self._by_address

    def registers_at(self, address: int) -> list[int]:
        return [each for guard in self._by_address.get(address, ()) for each in guard.registers]

    def start(self, builder: Builder) -> None:
        places = {word: guards.bounds_of(word.args[0])[0] for word in self._words}
        loaded: dict[tuple[str, int], Term] = {}
        for word, place in sorted(places.items(), key=lambda pair: pair[1]):
            if word.op not in _BUFFERS:
                loaded[word.op, place] = builder.given(Given.SIZE, place)
            elif (word.op, place) not in loaded:
                near = (at for each, at in places.items() if each.op == word.op)
                offsets = range(place, max(at for at in near if at < place + _SPAN) + 4, 4)
                terms = launch_words(builder, _BUFFERS[word.op] + place, len(offsets))
                loaded.update(
                    ((word.op, at), term) for at, term in zip(offsets, terms, strict=True)
                )
            value = loaded[word.op, place].value
            builder.statements.append(ir.Write((), (value,), self._words[word]))

    def check(self, address: int, lanes: Term, read: Callable[[int], Term]) -> None:
        """Before the instruction at this address. `read` gives a register's word."""
        builder = lanes.builder
        for guard in self._by_address[address]:
            words = [read(each) for each in guard.registers]
            launch_word = partial(self._launch_word, builder)
            lifter = _Lifter(builder, words, launch_word, self._keeps_denormals)
            shown = [lifter.number(each, _type_for(each)) for each in guard.rule.shown]
            args = (*lifter.required(lanes, guard.rule.test), *shown)
            values = tuple(term.value for term in args)
            builder.statements.append(ir.Check((), values, guard.rule.message, address, guard))

    def _launch_word(self, builder: Builder, word: Node) -> Term:
        if (builder, word) not in self._read:
            value = ir.Value(Type.U32, False)
            builder.statements.append(ir.Read((value,), (), self._words[word]))
            self._read[builder, word] = Term(builder, value)
        return self._read[builder, word]


def _type_for(*formulas: Formula) -> Type:
    """The cheapest that holds them all."""
    if "f" in map(guards.kind_of, formulas):
        return Type.F32 if all(map(_is_single, formulas)) else Type.F64
    bounds = list(map(guards.bounds_of, formulas))
    for name, limits in guards.WRAPS.items():
        if all(guards.contains(limits, each) for each in bounds):
            return Type[name.upper()]
    return Type.F64


def _is_single(formula: Formula) -> bool:
    if isinstance(formula, int | float):
        with np.errstate(over="ignore"):
            return float(np.float32(formula)) == formula
    if isinstance(formula, Node) and formula.op == "abs":
        return _is_single(formula.args[0])
    return isinstance(formula, Node) and formula.op == "f32"


@dataclass
class _Lifter:
    builder: Builder
    words: Sequence[Term]
    launch_word: Callable[[Node], Term]
    keeps_denormals: bool

    def required(self, lanes: Term, test: Formula) -> tuple[Term, Term]:
        """A mask and a condition. The mask matters only on a failure, so conditions go there."""
        match test:
            case Node("or", (Node("not", (condition,)), rest)):
                return self.required(lanes & self.truth(condition), rest)
        return lanes, self.truth(test)

    def truth(self, test: Formula) -> Term:
        if not isinstance(test, Node):
            return self.builder.constant(Type.BOOL, bool(test))
        if test.op in guards.COMPARISONS:
            type = _type_for(*test.args)
            left, right = (self.number(each, type) for each in test.args)
            result: Term = guards.COMPARISONS[test.op](left, right)
            return result
        if test.op == "not":
            return ~self.truth(test.args[0])
        left, right = map(self.truth, test.args)
        return left & right if test.op == "and" else left | right

    def number(self, formula: Formula, type: Type) -> Term:
        """An integer type gives its low bits, which need only its operands' low bits."""
        if isinstance(formula, Operand):
            return self.words[formula.number].to(type)
        if not isinstance(formula, Node):
            return self.builder.constant(type, formula)
        op, args = formula
        if op in LAUNCH_WORDS:
            return self.launch_word(formula).to(type)
        if op == "if":
            return select(self.truth(args[0]), *(self.number(each, type) for each in args[1:]))
        if op == "abs":
            return abs(self.number(args[0], type))
        if op == "high":
            return (self.number(args[0], Type.U64) >> 32).to(Type.U32).to(type)
        if op in guards.ARITHMETIC:
            result: Term = guards.ARITHMETIC[op](*(self.number(each, type) for each in args))
            return result
        own = Type[op.upper()]
        if own.is_float:
            value = self.number(args[0], own.of_kind("u")).view(own)
            return (flush(value) if own is Type.F32 and not self.keeps_denormals else value).to(
                type
            )
        is_low_bits = not type.is_float and type.width <= own.width
        return self.number(args[0], type if is_low_bits else own).to(type)
