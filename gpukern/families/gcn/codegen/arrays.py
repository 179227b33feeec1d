"""Selects accesses to arrays in indexed registers.

`v_movrels_b32` and `v_movreld_b32` add M0 to a register's number, so the whole wave shares the
index. CDNA3 has a mode for that instead. Where lanes disagree, each row of a short array is
compared with their indices, and for a long one a loop serves each index in turn.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from gpukern.codegen.guards import make_guard
from gpukern.codegen.machine import Block, Words
from gpukern.core.binary import Variable
from gpukern.core.guards import Rule
from gpukern.core.words import counted
from gpukern.families.gcn.codegen.arithmetic import Arithmetic
from gpukern.families.gcn.codegen.code import (
    SGPRS,
    VGPRS,
    Inst,
    Operand,
    is_vector,
)
from gpukern.families.gcn.isa import M0, Constant
from gpukern.families.gcn.isa.immediates import INDEXED_OPERANDS
from gpukern.ir.model import Access, Value
from gpukern.ir.passes.arrays import array_of, is_fixed, rows_of

_MOST_ROWS_COMPARED = 16
"""A round of the loop over indices takes as long as comparing with about eight rows."""


class Arrays:
    def __init__(self, values: Arithmetic, divergent: set[Value], has_lds: bool) -> None:
        self.values, self.out = values, values.out
        self.divergent, self.has_lds = divergent, has_lds
        self.has_mode = self.out.has("s_set_gpr_idx_on")
        self._columns: dict[tuple[Variable, int], Words] = {}

    def select(self, access: Access) -> None:
        if access.address in self.divergent and rows_of(access) <= _MOST_ROWS_COMPARED:
            self._compare_rows(access)
            return
        cells: list[Operand] = [self.values.operand(each) for each in access.data]
        if not is_fixed(access):  # M0 is the one scalar that the move may read.
            cells = [self.out.in_file(VGPRS, cell) for cell in cells]
        for result in access.results:
            cells.append(self.out.fresh(VGPRS))
            self.values.homes[result] = (cells[-1],)
        parts = [(access.cell(n), cell) for n, cell in enumerate(cells)]
        if is_fixed(access):
            for part, cell in parts:
                self._move(part, cell)
            return
        with self._each_index(access.address) as index:
            if self.has_mode:
                self._set_mode(access, index)
            else:
                self.out.emit("s_mov_b32", M0, index).is_glued = True
            for part, cell in parts:
                self._indexed_move(part, cell).is_glued = True
            if self.has_mode:
                self.out.emit("s_set_gpr_idx_off").has_effect = True
            if self.has_lds:  # M0 also caps LDS addresses.
                self.out.emit("s_mov_b32", M0, Constant(-1)).has_effect = True
            self.out.block.ops[-1].is_glued = False

    def _compare_rows(self, access: Access) -> None:
        out, index = self.out, self.out.in_file(VGPRS, self.values.operand(access.address))
        make_guard(out.emit("s_nop"), _bounds_rule(access), index)
        columns = [self._column(access.cell(n)) for n in range(access.length // access.size)]
        cells = [out.in_file(VGPRS, self.values.operand(each)) for each in access.data]
        cells += [out.copied(VGPRS, (column[:1],)) for column in columns[len(cells) :]]
        for row in range(not access.writes, rows_of(access)):
            mask = out.emit("v_cmp_eq_u32", out.fresh_mask(), Constant(row), index).defs
            for cell, column in zip(cells, columns, strict=True):
                into, source = ((column[row],), cell) if access.writes else (cell, (column[row],))
                out.emit("v_cndmask_b32", into, into, source, mask)
        self.values.homes.update(zip(access.results, zip(cells), strict=False))

    def _set_mode(self, access: Access, index: Operand) -> None:
        operands = 1 << INDEXED_OPERANDS.index("DST" if access.writes else "SRC0")
        self.out.emit("s_set_gpr_idx_on", index, immediate=operands).is_glued = True

    def _column(self, access: Access) -> Words:
        key = (array_of(access), access.offset)
        if key not in self._columns:
            self._columns[key] = self.out.fresh(VGPRS, rows_of(access))
            self._columns[key][0].span.is_spillable = False
        return self._columns[key]

    def _move(self, access: Access, cell: Operand) -> None:
        register = (self._column(access)[access.address.bits],)
        if access.writes:
            self.out.move(register, cell)
        else:
            self.out.emit("v_mov_b32", cell, register)

    def _indexed_move(self, access: Access, cell: Operand) -> Inst:
        column = self._column(access)
        if access.writes:
            inst = self.out.emit(
                "v_mov_b32" if self.has_mode else "v_movreld_b32", column[:1], cell
            )
            inst.defs = column
        else:
            inst = self.out.emit(
                "v_mov_b32" if self.has_mode else "v_movrels_b32", cell, column[:1]
            )
        inst.uses += column
        inst.access, inst.is_copy, inst.is_constant = access, False, False
        return inst

    @contextmanager
    def _each_index(self, row: Value) -> Iterator[Operand]:
        """Code within runs once for each value of `row`, with only its lanes on."""
        out, rows = self.out, self.values.operand(row)
        if not is_vector(rows):
            yield rows
            return
        if row not in self.divergent:
            yield out.emit("v_readfirstlane_b32", self.out.fresh(SGPRS), rows).defs
            return
        everyone, waiting, depth = (
            out.fresh_mask(False),
            out.fresh_mask(False),
            out.block.loop_depth,
        )
        top, rest = Block[Inst](depth + 1), Block[Inst](depth)
        out.control(self.out.on_masks("s_mov"), everyone, self.out.exec)
        out.block.flows_to(top)
        out.start(top)
        index = out.emit("v_readfirstlane_b32", self.out.fresh(SGPRS), rows).defs
        out.control(
            self.out.on_masks("s_and_saveexec"),
            waiting,
            out.emit("v_cmp_eq_u32", self.out.fresh_mask(), index, rows).defs,
        )
        yield index
        out.control(self.out.on_masks("s_xor"), self.out.exec, self.out.exec, waiting)
        out.control("s_cbranch_execnz", target=top)
        top.flows_to(top, rest)
        out.start(rest)
        out.control(self.out.on_masks("s_mov"), self.out.exec, everyone)


def _bounds_rule(access: Access) -> Rule:
    """An index that equals no row makes no access, so the emulator could not see it."""
    array = array_of(access)
    unit, noun, place = array.element_size, "element", f"{array.name}[{{0}}]"
    if access.stride % unit:
        unit, noun, place = 1, "byte", f"byte {{0}} of '{array.name}'"
    verb, length = "writes" if access.writes else "reads", counted(array.size // unit, noun)
    message = f"{verb} {place}, out of bounds: '{array.name}' has {length}"
    index = f"i32(x0) * {access.stride // unit} + {access.offset // unit}"
    hint = "check the index against the array's declared length"
    return Rule.of(f"x0 < {rows_of(access)}", message, hint, index)
