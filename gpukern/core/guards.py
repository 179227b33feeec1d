"""Guards: checks that ride in a kernel's debug information, and so cost no machine instruction.

A guard's test is a formula in Python's notation, such as `0 <= i32(x0) + 1 < argument(20)`.

| Term | Means |
| --- | --- |
| `x0`, `x1`, ... | The guard's operands. From IL on, each is an unsigned 32-bit word. |
| `argument(n)`, `geometry(n)` | The word at that byte offset in `cb1` or `cb0` |
| `size(n)` | The bytes of the array that is passed for parameter number n |
| `a + b`, `a - b`, `a * b` | Of integers. They never wrap. |
| `i32(a)`, `u32(a)`, `i64(a)`, `u64(a)` | The integer, wrapped to that type |
| `high(a)` | The upper 32 bits of `u64(a)` |
| `f32(a)`, `f64(a)` | The float with those bits. It can only be compared, or given to `abs`. |
| Comparisons, `and`, `or`, `not`, `a if c else b` | As in Python |

Integers that no 64-bit type can both hold are compared as doubles. For `weak` before a test, see
`Rule.is_weak`.
"""

from __future__ import annotations

import ast
import json
import math
import operator
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from typing import Any, NamedTuple

MAX_OPERANDS = 16
"""The most operands that one `guard` instruction of IL can take."""
MAX_SHOWN = 3
_MAX_TEXT = 4000
_WEAK = "weak "
_WORD = (0, (1 << 32) - 1)


class Operand(NamedTuple):
    number: int


class Node(NamedTuple):
    op: str
    args: tuple[Formula, ...]


Formula = Operand | Node | int | float
Bounds = tuple[int, int]

WRAPS: dict[str, Bounds] = {
    "u32": _WORD,
    "i32": (-1 << 31, (1 << 31) - 1),
    "i64": (-1 << 63, (1 << 63) - 1),
    "u64": (0, (1 << 64) - 1),
}
LAUNCH_WORDS = ("argument", "geometry", "size")
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
COMPARISONS = {"<": operator.lt, "<=": operator.le, "==": operator.eq, "!=": operator.ne}


def _wrapped(low: int, high: int) -> Callable[[int], int]:
    return lambda number: (number - low) % (high - low + 1) + low


def _single(bits: int) -> Any:
    (number,) = struct.unpack("<f", struct.pack("<I", bits % 2**32))
    return math.copysign(0, number) if abs(number) < 2.0**-126 else number


_MEANINGS: dict[str, Callable[..., Any]] = {
    **ARITHMETIC,
    **COMPARISONS,
    **{name: _wrapped(*bounds) for name, bounds in WRAPS.items()},
    "high": lambda number: number % 2**64 >> 32,
    "f32": _single,
    "f64": lambda bits: struct.unpack("<d", struct.pack("<Q", bits % 2**64))[0],
    "abs": abs,
    "not": operator.not_,
}
# "result=operands", of integers, floats and truth values. An `n` is either kind of number.
_TYPES = {
    **dict.fromkeys(ARITHMETIC, "i=ii"),
    **dict.fromkeys(COMPARISONS, "b=nn"),
    **dict.fromkeys((*WRAPS, *LAUNCH_WORDS, "high"), "i=i"),
    **dict.fromkeys(("f32", "f64"), "f=i"),
    **dict.fromkeys(("and", "or"), "b=bb"),
    "abs": "f=n",
    "not": "b=b",
    "if": "i=bii",
}


def kind_of(formula: Formula) -> str:
    """`i`, `f` or `b`."""
    if isinstance(formula, Node):
        return _TYPES[formula.op][0]
    return "b" if isinstance(formula, bool) else "f" if isinstance(formula, float) else "i"


def make(op: str, *args: Formula) -> Formula:
    """The node, or something simpler that equals it."""
    first, last = args[0], args[-1]
    if op in _MEANINGS and all(isinstance(arg, int | float) for arg in args):
        result: Formula = _MEANINGS[op](*args)
        return result
    if op in ("and", "or"):
        for known, other in ((first, last), (last, first)):
            if isinstance(known, bool):
                return known if known == (op == "or") else other
    if op == "if" and isinstance(first, bool):
        return args[1] if first else last
    if op == "==" and isinstance(first, Node) and (first.op, first.args[1:], last) == _IS_FALSE:
        return make("not", first.args[0])
    if op == "not" and isinstance(first, Node) and first.op == "not":
        return first.args[0]
    return Node(op, args)


_IS_FALSE = ("if", (1, 0), 0)


def substituted(formula: Formula, operands: Sequence[Formula]) -> Formula:
    if isinstance(formula, Node):
        return make(formula.op, *(substituted(arg, operands) for arg in formula.args))
    return operands[formula.number] if isinstance(formula, Operand) else formula


def parts_of(formula: Formula) -> Iterator[Formula]:
    yield formula
    for arg in formula.args if isinstance(formula, Node) else ():
        yield from parts_of(arg)


def bounds_of(formula: Formula, operands: Sequence[Bounds] = ()) -> Bounds:
    """The least and the most that an integer can be."""
    if isinstance(formula, Operand):
        return operands[formula.number] if operands else _WORD
    if not isinstance(formula, Node):
        return int(formula), int(formula)
    if formula.op in (*LAUNCH_WORDS, "high"):
        return _WORD
    *_, first, last = [None, *(bounds_of(arg, operands) for arg in formula.args[-2:])]
    assert last
    if first is None:
        return last if contains(WRAPS[formula.op], last) else WRAPS[formula.op]
    function = ARITHMETIC.get(formula.op)
    ends = [function(a, b) for a in first for b in last] if function else [*first, *last]
    return min(ends), max(ends)


def contains(outer: Bounds, inner: Bounds) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def decided(test: Formula, operands: Sequence[Bounds]) -> Formula:
    """Without the comparisons that the operands' bounds decide."""
    if not isinstance(test, Node):
        return test
    if test.op not in COMPARISONS:
        return make(test.op, *(decided(arg, operands) for arg in test.args))
    if "f" in map(kind_of, test.args):
        return test
    left, right = (bounds_of(arg, operands) for arg in test.args)
    low, high = left[0] - right[1], left[1] - right[0]
    outcomes = {COMPARISONS[test.op](gap, 0) for gap in (low, high, min(max(low, 0), high))}
    return outcomes.pop() if len(outcomes) == 1 else test


def to_text(formula: Formula) -> str:
    if not isinstance(formula, Node):
        return f"x{formula.number}" if isinstance(formula, Operand) else repr(formula)
    op, args = formula.op, list(map(to_text, formula.args))
    if op == "if":
        return f"({args[1]} if {args[0]} else {args[2]})"
    if op == "not":
        return f"(not {args[0]})"
    return f"({args[0]} {op} {args[1]})" if len(args) == 2 else f"{op}({args[0]})"


_SYMBOLS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.And: "and",
    ast.Or: "or",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Eq: "==",
    ast.NotEq: "!=",
}


@cache
def parse(text: str) -> Formula:
    """Raises `ValueError`."""
    try:
        return _read(ast.parse(text[:_MAX_TEXT], mode="eval").body)
    except (SyntaxError, LookupError, RecursionError):
        raise ValueError(text) from None


def _read(node: ast.expr) -> Formula:
    match node:
        case ast.Constant(value=int(number) | float(number)):
            return number
        case ast.Name(id="inf" | "nan" as name):
            return float(name)
        case ast.Name(id=name) if re.fullmatch(r"x[0-9]{1,3}", name):
            return Operand(int(name[1:]))
        case ast.UnaryOp(op=ast.USub()) if isinstance(size := _read(node.operand), int | float):
            return -size
        case ast.UnaryOp(op=ast.Not()):
            return _checked("not", node.operand)
        case ast.BinOp():
            return _checked(_SYMBOLS[type(node.op)], node.left, node.right)
        case ast.BoolOp(values=[first, *rest]):
            others = ast.BoolOp(node.op, rest) if len(rest) > 1 else rest[0]
            return _checked(_SYMBOLS[type(node.op)], first, others)
        case ast.Compare():
            links = zip(node.ops, [node.left, *node.comparators], node.comparators, strict=False)
            tests = (_checked(_SYMBOLS[type(op)], left, right) for op, left, right in links)
            return reduce(lambda a, b: make("and", a, b), tests)
        case ast.IfExp():
            return _checked("if", node.test, node.body, node.orelse)
        case ast.Call(func=ast.Name(id=name), keywords=[]):
            return _checked(name, *node.args)
    raise ValueError(node)


def _checked(op: str, *nodes: ast.expr) -> Formula:
    args = list(map(_read, nodes))
    if not re.fullmatch(_TYPES[op][2:].replace("n", "[if]"), "".join(map(kind_of, args))):
        raise ValueError(op)
    if op in LAUNCH_WORDS and args[0] not in range(0, 1 << 16, 1 if op == "size" else 4):
        raise ValueError(op)
    return make(op, *args)


@dataclass(frozen=True)
class Rule:
    """What must hold, and what a fault says if it does not."""

    test: Formula
    message: str
    """The fault's text after "work-item 7". `{0}` stands for the first of `shown`."""
    hint: str = ""
    shown: tuple[Formula, ...] = ()
    is_weak: bool = False
    """Whether the guard is dropped if its first operand is dead, as an unused load's index is."""

    @classmethod
    def of(cls, test: str, message: str, hint: str = "", *shown: str) -> Rule:
        """Raises `ValueError`."""
        formula, is_weak = parse(str(test).removeprefix(_WEAK)), str(test).startswith(_WEAK)
        rule = cls(formula, str(message), str(hint), tuple(map(parse, shown)), is_weak)
        if kind_of(rule.test) != "b" or len(shown) > MAX_SHOWN or "b" in map(kind_of, rule.shown):
            raise ValueError(test)
        return rule

    @classmethod
    def of_json(cls, text: str) -> Rule:
        return cls.of(*json.loads(text))

    def to_json(self) -> str:
        test = _WEAK * self.is_weak + to_text(self.test)
        return json.dumps([test, self.message, self.hint, *map(to_text, self.shown)])

    @property
    def parts(self) -> list[Formula]:
        return [part for each in (self.test, *self.shown) for part in parts_of(each)]

    @property
    def operands(self) -> list[int]:
        """The numbers of those that it uses, in order."""
        return sorted({part.number for part in self.parts if isinstance(part, Operand)})

    def substituted(self, operands: Sequence[Formula]) -> Rule:
        shown = tuple(substituted(each, operands) for each in self.shown)
        return replace(self, test=substituted(self.test, operands), shown=shown)

    def only_if(self, condition: Formula) -> Rule:
        return replace(self, test=make("or", make("not", condition), self.test))

    def told(self, values: Sequence[object]) -> str:
        shown = {f"{{{number}}}": str(value) for number, value in enumerate(values)}
        return re.sub(r"\{[0-9]\}", lambda field: shown.get(field[0], "?"), self.message)


@cache
def index_rule(element_bytes: int, bits: int = 32) -> Rule:
    """That the index `x0`, times an element's size, does not wrap around and back into its array.

    An unsigned index counts as signed, so that `p[i - 1]` steps back as it does on the chip. No
    array is as long as the limit, since device memory starts with other things.
    """
    back, on = (limit // max(1, element_bytes) for limit in (1 << 31, (1 << 32) - (1 << 24)))
    test = f"u{bits}(x0 + {back}) < {back + on}" if back + on < 1 << bits else "True"
    hint = "check how the index is computed: does it overflow, or is it never set?"
    message = "uses the index {0}, out of bounds for any array"
    return Rule.of(_WEAK + test, message, hint, f"i{bits}(x0)")
