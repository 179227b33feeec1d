"""Selects instructions for pure operations, on the scalar unit wherever the operands allow.

A truth value is always a lane mask in scalar registers. Its bits for lanes that were
switched off when it was made mean nothing.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from gpukern.codegen.machine import Words
from gpukern.codegen.operands import strip_signs
from gpukern.core.abi import Preload
from gpukern.families.gcn import isa
from gpukern.families.gcn.codegen.code import (
    SGPRS,
    VGPRS,
    Inst,
    Operand,
    is_literal,
    is_vector,
)
from gpukern.families.gcn.codegen.emitter import Emitter, Pieces, pieces
from gpukern.families.gcn.codegen.inputs import Inputs
from gpukern.families.gcn.codegen.opcodes import NEGATED, SUBTRACT, Choice, choices_for
from gpukern.families.gcn.isa import Constant
from gpukern.ir import ops
from gpukern.ir.model import Const, Operation, Value
from gpukern.ir.numbers import SIGN, double_bits, float_bits
from gpukern.ir.ops import BOOL, OPS, PAIR

_POSITION = 2
"""The first of the two registers in which a pixel shader finds its centre."""
_ONE, _LOW_HALF = Constant(float_bits(1.0)), Constant(0xFFFF)
_DOUBLE_ONE = Constant(double_bits(1.0))
_MASK_LOGIC = {ops.BAND: "and", ops.BOR: "or", ops.BXOR: "xor"}
_WITH_CARRY = {ops.IADD: ops.CARRY, ops.ISUB: ops.BORROW}
_BIT_FIELDS = {OPS["ubfe"]: "s_bfe_u32", OPS["ibfe"]: "s_bfe_i32"}


def needs_vector_unit(operation: Operation, instruction_set: isa.InstructionSet) -> bool:
    op, choices = operation.op, choices_for(instruction_set)
    if op in _BIT_FIELDS:
        return not all(isinstance(arg, Const) for arg in operation.args[1:])
    return op is ops.LOCAL_ID or (op in choices and not choices[op].scalar)


@dataclass(frozen=True)
class _Source:
    operand: Operand
    neg: bool = False
    abs: bool = False


class Arithmetic:
    def __init__(
        self, out: Emitter, inputs: Inputs, vector: set[Value], all_operations: list[Operation]
    ) -> None:
        self.out, self.inputs, self.vector = out, inputs, vector
        self._choices = choices_for(out.isa)
        self.homes: dict[Value, Pieces] = {}
        """Where each value is. A mask is one piece."""
        self._flagged = {(each.op, each.args) for each in all_operations if each.type is BOOL}
        self._sums: dict[tuple[object, ...], Inst] = {}
        self._scalar_sums: dict[tuple[object, ...], Operation] = {}
        """By their carry. What sets SCC to the carry makes the sum too, so later uses take that."""
        self._special: dict[ops.Op, Callable[[Operation], Pieces]] = {
            ops.LOCAL_ID: lambda each: (inputs.local_id(each.args[0].bits),),
            ops.POSITION: lambda each: (inputs.vector_input(_POSITION + each.args[0].bits),),
            ops.GROUP_ID: lambda each: (inputs.preloaded(Preload.GROUP_ID, each.args[0].bits),),
            **dict.fromkeys((ops.GEOMETRY, ops.ARGUMENT, ops.CONSTANT), self._constant),
            ops.DATA_ADDRESS: lambda each: pieces(inputs.data_address())[each.args[0].bits :][:1],
            **dict.fromkeys((ops.PACK, ops.FAR), lambda each: tuple(map(self.operand, each.args))),
            ops.LO: lambda each: self.pieces(each.args[0])[:1],
            ops.HI: lambda each: self.pieces(each.args[0])[1:],
            ops.SELECT: self._select,
            ops.BNOT: self._not,
            **dict.fromkeys(_MASK_LOGIC, self._mask_logic),
            **dict.fromkeys((ops.FNEG, ops.FABS), self._sign_bit),
            **dict.fromkeys((*_WITH_CARRY, *_WITH_CARRY.values()), self._sum),
            **dict.fromkeys(_BIT_FIELDS, self._bit_field),
            **dict.fromkeys((OPS["addc"], OPS["subb"]), self._with_carry_in),
            **dict.fromkeys((ops.ULT64, ops.ILT64), self._long_comparison),
            OPS["fadd"]: self._float_sum,
            **dict.fromkeys((OPS["fmad"], OPS["ffma"]), self._multiply_add),
            **dict.fromkeys((OPS["fdiv_precise"], OPS["ddiv"]), self._precise_quotient),
            OPS["f2h"]: self._to_half,
        }

    def pieces(self, value: Value) -> Pieces:
        if not isinstance(value, Const):
            return self.homes[value]
        if value.type is BOOL:
            return (Constant(-value.bits),)
        return pieces(Constant(value.bits), 2 if value.type is PAIR else 1)

    def operand(self, value: Value) -> Operand:
        return self.out.joined(self.pieces(value))

    def select(self, operation: Operation) -> None:
        self.homes[operation] = self._special.get(operation.op, self._plain)(operation)

    def set_scc(self, condition: Value) -> None:
        """For a uniform condition. The instruction that reads SCC must come next."""
        choice = self._choices.get(condition.op)
        if choice and condition not in self.vector:
            sources = list(map(self.operand, condition.args))
            if condition.op is ops.ULT64:  # The high words take the low words' borrow.
                self.out.scalar("s_sub_u32", *sources[::2]).is_glued = True
                del sources[::2]
            inst = self.out.scalar(choice.scalar, *sources)
            if twin := self._scalar_sums.get((condition.op, condition.args, self.out.block)):
                self.homes[twin] = (inst.defs,)
        else:
            inst = self.out.scalar(
                self.out.on_masks("s_and"),
                self.out.exec,
                self.operand(condition),
                into=self.out.fresh_mask(),
            )
        inst.is_glued = True

    def _constant(self, operation: Operation) -> Pieces:
        place = self.inputs.place_of(operation)
        assert place
        return (self.inputs.constant(*place),)

    def _plain(self, operation: Operation) -> Pieces:
        choice = self._choices[operation.op]
        if operation in self.vector:
            return self._on_vector_unit(operation, choice, operation.args)
        if operation.type is BOOL:
            self.set_scc(operation)
            return (
                self.out.emit(
                    self.out.on_masks("s_cselect"), self.out.fresh_mask(), Constant(-1), Constant(0)
                ).defs,
            )
        return (self.out.scalar(choice.scalar, *map(self.operand, operation.args)).defs,)

    def _on_vector_unit(self, result: Value, choice: Choice, args: tuple[Value, ...]) -> Pieces:
        if not choice.vector:
            choice, args = Choice(choice.swapped), args[::-1]
        opcode = self.out.isa.rows[choice.vector]
        slots = zip(args, opcode.srcs, strict=False)
        sources = [self._source(arg, slot.type.is_float) for arg, slot in slots]
        # Counting bits also adds something to the count.
        sources += [_Source(Constant(0))] * (len(opcode.srcs) - len(args))
        words = (
            self.out.fresh_mask()
            if result.type is BOOL
            else self.out.fresh(VGPRS, opcode.dsts[0].type.words)
        )
        carry = [self.out.discarded_carry()] if len(opcode.dsts) == 2 else []
        self._emit(choice, [words, *carry], sources)
        return (words,) if result.type is BOOL else pieces(words)

    def _emit(self, choice: Choice, results: list[Words], sources: list[_Source]) -> Inst:
        name = choice.vector
        if choice.swapped and _rank(sources[0].operand) > _rank(sources[1].operand):
            name, sources = choice.swapped, [sources[1], sources[0], *sources[2:]]
        neg = sum(source.neg << n for n, source in enumerate(sources))
        abs_ = sum(source.abs << n for n, source in enumerate(sources))
        return self.out.vector(name, results, [s.operand for s in sources], neg=neg, abs=abs_)

    def _source(self, value: Value, is_float: bool = True) -> _Source:
        words, neg, abs_ = strip_signs(value) if is_float else ((value,), False, False)
        return _Source(self.out.joined(sum(map(self.pieces, words), ())), neg, abs_)

    def _float_sum(self, operation: Operation) -> Pieces:
        """A subtraction has a short encoding, and a negated operand has none."""
        for a, b in (operation.args, operation.args[::-1]):
            if b.op is ops.FNEG and a.op is not ops.FNEG:
                return self._on_vector_unit(operation, SUBTRACT, (a, b.args[0]))
        return self._plain(operation)

    def _multiply_add(self, operation: Operation) -> Pieces:
        """Two short forms carry a literal, which the long one cannot."""
        sources = [self._source(arg) for arg in operation.args]
        a, b, c = (source.operand for source in sources)
        stem = "v_mad" if operation.op is OPS["fmad"] else "v_fma"
        has_signs = any(source.neg or source.abs for source in sources)
        if is_vector(a) and self.out.has(f"{stem}ak_f32") and not has_signs:
            if is_literal(c) and _rank(b) > _SCALAR:
                return (self.out.emit(f"{stem}ak_f32", self.out.fresh(VGPRS), b, a, c).defs,)
            if is_literal(b) and is_vector(c):
                return (self.out.emit(f"{stem}mk_f32", self.out.fresh(VGPRS), a, b, c).defs,)
        return self._plain(operation)

    def _precise_quotient(self, operation: Operation) -> Pieces:
        """Newton's steps on operands that the chip has scaled. Denormals must be on."""
        out, is_double = self.out, operation.type is PAIR
        words, one = (2, _DOUBLE_ONE) if is_double else (1, _ONE)
        x, y = (out.in_file(VGPRS, *self.pieces(each)) for each in operation.args)

        def step(name: str, *sources: Operand, neg: int = 0) -> Words:
            result = [out.fresh(VGPRS, words)]
            return out.vector(f"v_{name}_f{32 * words}", result, sources, neg=neg).defs

        bottom, top = out.fresh(VGPRS, words), out.fresh(VGPRS, words)
        is_scaled = out.fresh_mask(False)
        out.emit(f"v_div_scale_f{32 * words}", bottom, out.fresh_mask(False), y, y, x)
        out.emit(f"v_div_scale_f{32 * words}", top, is_scaled, x, y, x)
        inverse = step("rcp", bottom)
        for _ in range(words):
            inverse = step("fma", step("fma", bottom, inverse, one, neg=1), inverse, inverse)
        quotient = step("mul", top, inverse)
        if not is_double:
            quotient = step("fma", step("fma", bottom, quotient, top, neg=1), inverse, quotient)
        rest, vcc = step("fma", bottom, quotient, top, neg=1), out.discarded_carry()
        out.move(vcc, is_scaled)
        out.block.ops[-1].is_glued = True
        last = out.emit(
            f"v_div_fmas_f{32 * words}", out.fresh(VGPRS, words), rest, inverse, quotient
        )
        last.uses += vcc
        return pieces(step("div_fixup", last.defs, y, x))

    def _to_half(self, operation: Operation) -> Pieces:
        (half,) = self._plain(operation)
        if not self.out.isa.traits.names_halves:  # There the word's high half keeps what it had.
            return (half,)
        return (self.out.vector("v_and_b32", [self.out.fresh(VGPRS)], (_LOW_HALF, half)).defs,)

    def _sum(self, operation: Operation) -> Pieces:
        """A sum and its carry are two operations here, but one instruction."""
        key = (_WITH_CARRY.get(operation.op, operation.op), operation.args)
        if operation not in self.vector or key not in self._flagged:
            if operation.type is not BOOL:
                self._scalar_sums[*key, self.out.block] = operation
            return self._plain(operation)
        if (*key, self.out.block) not in self._sums:
            sources = [self._source(arg, is_float=False) for arg in operation.args]
            inst = self._emit(
                self._choices[key[0]], [self.out.fresh(VGPRS), self.out.fresh_mask()], sources
            )
            self._sums[*key, self.out.block] = inst
        return (self._sums[*key, self.out.block].dsts[operation.type is BOOL],)

    def _long_comparison(self, operation: Operation) -> Pieces:
        if operation not in self.vector:
            return self._plain(operation)
        words = tuple(map(self.operand, operation.args))
        sources = self.out.joined(words[:2]), self.out.joined(words[2:])
        name = self._choices[operation.op].vector
        return (self.out.vector(name, [self.out.fresh_mask()], sources).defs,)

    def _sign_bit(self, operation: Operation) -> Pieces:
        name, mask = ("xor", SIGN) if operation.op is ops.FNEG else ("and", SIGN - 1)
        sources = (Constant(mask), self.operand(operation.args[0]))
        if operation in self.vector:
            return (self.out.vector(f"v_{name}_b32", [self.out.fresh(VGPRS)], sources).defs,)
        return (self.out.scalar(f"s_{name}_b32", *sources).defs,)

    def _bit_field(self, operation: Operation) -> Pieces:
        if operation in self.vector:
            return self._plain(operation)
        value, offset, width = operation.args
        field = Constant((width.bits & 31) << 16 | offset.bits & 31)
        return (self.out.scalar(_BIT_FIELDS[operation.op], self.operand(value), field).defs,)

    def _select(self, operation: Operation) -> Pieces:
        condition, a, b = operation.args
        if operation in self.vector:
            sources = [self.operand(each) for each in (b, a, condition)]
            return (self.out.vector("v_cndmask_b32", [self.out.fresh(VGPRS)], sources).defs,)
        return self._with_scc("s_cselect_b32", a, b, condition)

    def _with_carry_in(self, operation: Operation) -> Pieces:
        if operation in self.vector:
            return self._plain(operation)
        return self._with_scc(self._choices[operation.op].scalar, *operation.args)

    def _with_scc(self, name: str, a: Value, b: Value, condition: Value) -> Pieces:
        first, second = self.operand(a), self.operand(b)
        if is_literal(first) and is_literal(second):
            first = self.out.in_file(SGPRS, first)
        self.set_scc(condition)
        return (self.out.scalar(name, first, second).defs,)

    def _not(self, operation: Operation) -> Pieces:
        (inner,) = operation.args
        if inner.op in NEGATED:
            return self._on_vector_unit(operation, NEGATED[inner.op], inner.args)
        return (
            self.out.scalar(
                self.out.on_masks("s_not"), self.operand(inner), into=self.out.fresh_mask()
            ).defs,
        )

    def _mask_logic(self, operation: Operation) -> Pieces:
        name, (a, b) = _MASK_LOGIC[operation.op], operation.args
        a, b = (b, a) if a.op is ops.BNOT else (a, b)
        if b.op is ops.BNOT and operation.op is not ops.BXOR:
            name, b = f"{name}n2", b.args[0]
        masks = self.operand(a), self.operand(b)
        return (
            self.out.scalar(
                self.out.on_masks(f"s_{name}"), *masks, into=self.out.fresh_mask()
            ).defs,
        )


_SCALAR = 1


def _rank(operand: Operand) -> int:
    """The lower, the more it wants to be the first source."""
    if is_vector(operand):
        return _SCALAR + 2
    if isinstance(operand, Constant):
        return _SCALAR - 1 if is_literal(operand) else _SCALAR + 1
    return _SCALAR
