"""Reads one ALU operation of a VLIW listing."""

from __future__ import annotations

import re
from collections.abc import Sequence

from gpukern.assembler.lines import Line, as_integer
from gpukern.diagnostics import did_you_mean
from gpukern.isa.vliw import (
    ALU,
    CHANNELS,
    Constant,
    Format,
    Gpr,
    Instruction,
    Literal,
    Lock,
    Operation,
    Predicated,
    Previous,
    Source,
    Special,
    T,
    ports,
)
from gpukern.isa.vliw.formats import EXTRAS
from gpukern.isa.vliw.forms import SLOT_NAMES
from gpukern.isa.vliw.operands import GPR_COUNT, LINE

_HEAD = re.compile(r"([xyzwt]):\s*(\(!?p\))?\s*(\w+)(\*2|\*4|/2)?\s*(.*)")
_PREDICATES = {None: Predicated.ALWAYS, "(p)": Predicated.IF_SET, "(!p)": Predicated.IF_CLEAR}
_FACTORS = (None, "*2", "*4", "/2")
_FLAG = re.compile(r"\s(CLAMP|UPDATE_EXEC_MASK|UPDATE_PRED|(?:VEC|SCL)_\d{3}|OFFSET\(\d{1,2}\))")
_RARE = re.compile(r"\s([A-Z][A-Z\d_]+)\((\w+)\)")
_MOST_SPARE = (1 << 128) - 1
_REGISTER = re.compile(r"([RT])(\d{1,3})(\[A0\.x\])?\.([xyzw])")
_LOCKED = re.compile(r"KC([0-3])\[(\d{1,2})\]\.([xyzw])")
_CONSTANT = re.compile(r"(?:CB|cb)(\d{1,2})\[(\d{1,4})\]\.([xyzw])")
_PREVIOUS = re.compile(r"PV(\d*)\.([xyzw])|PS(\d*)")
_LITERAL = re.compile(r"\((0x[0-9A-Fa-f]{1,8}),[^)]*\)\.([xyzw])")
_SPECIALS = {str(each): each for each in Special}
_NO_DESTINATION = ("____", "QA", "QB", "QAB")


def operation(line: Line, text: str, locks: Sequence[Lock | None], previous: str) -> Operation:
    """`previous` is the number of the bundle before, if it has one."""
    head = _HEAD.fullmatch(text)
    if not head:
        raise line.error("cannot read this operation", "it reads like 'x: ADD R0.x, R1.y, 1.0f'")
    slot, predicate, name, factor, rest = head.groups()
    if name not in ALU:
        raise line.error(f"there is no ALU instruction '{name}'", did_you_mean(name, ALU))
    made = Operation(ALU[name], SLOT_NAMES.index(slot), swizzle=0, tag=line)
    made.predicated, made.omod = _PREDICATES[predicate], _FACTORS.index(factor)
    for flag in _FLAG.findall(rest):
        _apply_flag(line, made, flag)
    rest = _FLAG.sub("", rest)
    if "(" in rest and (options := dict(_RARE.findall(rest))):
        add_rare_fields(line, made, options)
        for option in options:
            raise line.error(f"{name} does not take {option}", "remove it")
        rest = _RARE.sub("", rest)
    words = [word.strip() for word in re.split(r",(?![^(]*\))", rest)]
    if words[0] not in _NO_DESTINATION and not (made.opcode.format is Format.LDS or words == [""]):
        made.dst = register(line, words[0])
    sources = []
    for position, word in enumerate(words[1:]):
        if word.startswith("-") and as_integer(word) is None and line.float_bits(word) is None:
            made.neg, word = made.neg | 1 << position, word[1:]
        elif match := re.fullmatch(r"neg\((.+)\)", word):
            made.neg, word = made.neg | 1 << position, match[1]
        if match := re.fullmatch(r"\|(.+)\|", word):
            made.abs, word = made.abs | 1 << position, match[1]
        sources.append(_source(line, word, locks, previous))
    made.srcs = tuple(sources)
    return made


def add_rare_fields(line: Line, made: Instruction, options: dict[str, str]) -> None:
    """Takes them out of the options of any kind of instruction."""
    if "SPARE" in options:
        made.spare = line.integer(options.pop("SPARE"), 0, _MOST_SPARE)
    values = {
        name: line.integer(options.pop(name) or "1") for name in sorted(EXTRAS & options.keys())
    }
    made.extras = tuple(item for item in values.items() if item[1])


def _apply_flag(line: Line, made: Operation, flag: str) -> None:
    if flag.startswith("OFFSET"):
        made.lds_offset = int(flag[7:-1])
    elif flag[3] == "_":
        table = ports.TRANS_CYCLES if made.slot == T else ports.VECTOR_CYCLES
        cycles = (int(flag[4]), int(flag[5]), int(flag[6]))
        if cycles not in table:
            raise line.error(
                f"this slot has no bank swizzle {flag}", "leave it out, to have one chosen"
            )
        made.swizzle = list(table).index(cycles)
    else:
        field = {
            "CLAMP": "clamp",
            "UPDATE_EXEC_MASK": "update_exec",
            "UPDATE_PRED": "update_predicate",
        }
        setattr(made, field[flag], True)


def register(line: Line, word: str) -> Gpr:
    match = _REGISTER.fullmatch(word)
    if not match or int(match[2]) >= (GPR_COUNT if match[1] == "R" else 4):
        hint = "operands read like R0.x, T0.y, PV3.z, KC0[1].x, cb1[0].x, 7 or 0.5f"
        raise line.error(f"cannot read the operand '{word}'", hint)
    index = int(match[2]) if match[1] == "R" else GPR_COUNT - 1 - int(match[2])
    return Gpr(index, CHANNELS.index(match[4]), bool(match[3]))


def _source(line: Line, word: str, locks: Sequence[Lock | None], previous: str) -> Source:
    if match := _PREVIOUS.fullmatch(word):
        if (number := match[1] or match[3]) and previous and int(number) != int(previous):
            hint = f"the bundle before this one is {previous}; older results need a register"
            raise line.error(f"{word} is out of reach", hint)
        return Previous(CHANNELS.index(match[2]) if match[2] else T)
    if match := _LITERAL.fullmatch(word):
        return Literal(int(match[1], 16), CHANNELS.index(match[2]))
    if match := _CONSTANT.fullmatch(word):
        return Constant(int(match[1]), int(match[2]), CHANNELS.index(match[3]))
    if match := _LOCKED.fullmatch(word):
        lock = (*locks, *[None] * 4)[int(match[1])]
        if lock is None or int(match[2]) >= LINE * lock.lines:
            hint = f"add KCACHE{match[1]}(CB1:0-15) to the clause's head, or write cb1[0].x"
            raise line.error(f"this clause has not locked {word}", hint)
        return Constant(lock.bank, LINE * lock.line + int(match[2]), CHANNELS.index(match[3]))
    if as_integer(word) is not None:
        return Literal(line.integer(word, -(1 << 31)) % (1 << 32))
    bits = line.float_bits(word)
    return Literal(bits) if bits is not None else _SPECIALS.get(word) or register(line, word)
