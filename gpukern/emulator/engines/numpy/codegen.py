"""Turns each block of lane IR into a Python function over NumPy values.

A block becomes `def block(r, batch)`, which updates the registers in the dict `r` and returns the
block's selector. A dead value's variable is reused at once, so that its memory is too, while that
is still in the cache.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gpukern.emulator.engines.numpy import arithmetic, cross_lane, values
from gpukern.emulator.engines.numpy.values import DTYPES, Lanes, Wave
from gpukern.emulator.lanes import ir
from gpukern.emulator.lanes.ir import Op

BlockFunction = Callable[[dict[int, Lanes], Any], Lanes]

_TEMPLATES = {
    Op.ADD: "{0} + {1}",
    Op.SUB: "{0} - {1}",
    Op.MUL: "{0} * {1}",
    Op.DIV: "{0} / {1}",
    Op.MIN: "np.minimum({0}, {1})",
    Op.MAX: "np.maximum({0}, {1})",
    Op.AND: "{0} & {1}",
    Op.OR: "{0} | {1}",
    Op.XOR: "{0} ^ {1}",
    Op.NOT: "~{0}",
    Op.SHL: "{0} << {1}",
    Op.SHR: "{0} >> {1}",
    Op.POPCOUNT: "np.bitwise_count({0}).astype(U32)",
    Op.EQ: "{0} == {1}",
    Op.NE: "{0} != {1}",
    Op.LT: "{0} < {1}",
    Op.LE: "{0} <= {1}",
    Op.SELECT: "{1} if {0} is ALL else select({0}, {1}, {2})",
    Op.SHORT_CUT: "{0}",
    Op.SQRT: "np.sqrt({0})",
    Op.NEG: "-{0}",
    Op.ABS: "abs({0})",
    Op.FLOOR: "np.floor({0})",
    Op.CEIL: "np.ceil({0})",
    Op.TRUNC: "np.trunc({0})",
    Op.RINT: "np.rint({0})",
    Op.FLUSH: "flush({0})",
    Op.MAD: "mad({0}, {1}, {2})",
    Op.FMA: "fma{width}({0}, {1}, {2}, {3})",
    Op.LDEXP: "ldexp({0}, {1})",
    Op.CONVERT: "{0}.astype({type})",
    Op.BITCAST: "{0}.view({type})",
    Op.PACK: "pack({0}, {1})",
    Op.LOW: "{0}.astype(U32)",
    Op.HIGH: "high({0})",
    Op.TO_HALF: "to_half({0})",
    Op.FROM_HALF: "from_half({0})",
    Op.HALF_FMA: "half_fma({0}, {1}, {2})",
    Op.BALLOT: "wave.ballot({0})",
    Op.LANES: "wave.lanes({0})",
    Op.READ_LANE: "wave.read_lane({0}, {1})",
}
_FLOAT_TEMPLATES = _TEMPLATES | {Op.MIN: "float_min({0}, {1})", Op.MAX: "float_max({0}, {1})"}
_FUNCTIONS = (
    *(values.select, values.read_indexed, values.write_indexed),
    *(arithmetic.flush, arithmetic.mad, arithmetic.fma32, arithmetic.fma64, arithmetic.ldexp),
    *(arithmetic.float_min, arithmetic.float_max, arithmetic.to_integer),
    *(arithmetic.pack, arithmetic.high),
    *(arithmetic.to_half, arithmetic.from_half, arithmetic.half_fma),
    *(cross_lane.permute, cross_lane.matrix_product),
)
_HELPERS = {
    "np": np,
    **{function.__name__: function for function in _FUNCTIONS},
    **{type.name: dtype for type, dtype in DTYPES.items()},
    "ALL": np.True_,
}


class Generator:
    """Generates the blocks of one function, which share their constants and register keys."""

    def __init__(self, wave: Wave) -> None:
        self.keys: dict[ir.Register, int] = {}
        self._globals: dict[str, Any] = _HELPERS | {"wave": wave}

    def key(self, register: ir.Register) -> int:
        return self.keys.setdefault(register, len(self.keys))

    def share(self, thing: object) -> str:
        """A name by which generated code can reach `thing`."""
        name = f"k{len(self._globals)}"
        self._globals[name] = thing
        return name

    def function(self, block: ir.Block) -> BlockFunction:
        scope: dict[str, BlockFunction] = {}
        source = _BlockWriter(self, block).source()
        exec(compile(source, f"<block at {block.address:#x}>", "exec"), self._globals, scope)
        return scope["block"]


class _BlockWriter:
    def __init__(self, generator: Generator, block: ir.Block) -> None:
        self.generator = generator
        self.block = block
        self.names: dict[ir.Value, str] = {}
        self.constants: dict[ir.Value, Lanes] = {}
        self.free: list[str] = []

    def source(self) -> str:
        statements, selector = _without_short_cuts(self.block), self.block.selector
        last_use = {arg: statement for statement in statements for arg in statement.args}
        lines = ["def block(r, batch):"]
        for statement in statements:
            if self._is_constant(statement):
                continue
            expression = self._expression(statement, [self._name(arg) for arg in statement.args])
            for arg in dict.fromkeys(statement.args):
                if last_use[arg] is statement and arg is not selector and self.names[arg][0] == "t":
                    self.free.append(self.names[arg])
            for result in statement.results:
                self.names[result] = self.free.pop() if self.free else f"t{len(self.names)}"
            targets = ", ".join(self.names[result] for result in statement.results)
            if isinstance(statement, ir.Load | ir.MatrixProduct):
                targets += ","
            lines.append(f"{targets} = {expression}" if targets else expression)
        if self.block.record:
            lines.append(f"batch.close({self.generator.share(self.block.record)})")
        lines.append(f"return {self._name(selector) if selector else None}")
        return "\n ".join(lines)

    def _constant(self, value: ir.Value) -> Lanes | None:
        if value.number is not None:
            return DTYPES[value.type].type(value.number)
        return self.constants.get(value)

    def _is_constant(self, statement: ir.Statement) -> bool:
        """Reinterprets a constant's bits now. As a Python float, a NaN could lose them."""
        if not isinstance(statement, ir.Compute) or statement.op is not Op.BITCAST:
            return False
        constant, result = self._constant(statement.args[0]), statement.results[0]
        if constant is not None:
            self.constants[result] = constant.view(DTYPES[result.type])
        return constant is not None

    def _name(self, value: ir.Value) -> str:
        if value not in self.names:
            self.names[value] = self.generator.share(self._constant(value))
        return self.names[value]

    def _expression(self, statement: ir.Statement, args: list[str]) -> str:
        key, listed = self.generator.key, ", ".join(args)
        match statement:
            case ir.Compute():
                return _computation(statement, args)
            case ir.Read(register=register):
                return f"r[{key(register)}]"
            case ir.Write(register=register):
                return f"r[{key(register)}] = {listed}"
            case ir.ReadIndexed(registers=registers):
                return f"read_indexed(r, {tuple(map(key, registers))}, {listed})"
            case ir.WriteIndexed(registers=registers):
                return f"write_indexed(r, {tuple(map(key, registers))}, {listed})"
            case ir.Permute():
                return f"permute({self.generator.share(statement)}, {listed})"
            case ir.MatrixProduct():
                return f"matrix_product({self.generator.share(statement)}, wave.size, {listed})"
            case ir.Probe(action=action):
                return f"{self.generator.share(action)}(batch, {listed})"
        method = _BATCH_METHODS[type(statement)]
        return f"batch.{method}({self.generator.share(statement)}, {listed})"


def _without_short_cuts(block: ir.Block) -> list[ir.Statement]:
    """Each is left with only its general form, and what only its other arguments need is gone."""
    needed, kept = {block.selector}, []
    for statement in reversed(block.statements):
        if isinstance(statement, ir.Compute):
            if statement.results[0] not in needed:
                continue
            if statement.op is Op.SHORT_CUT:
                statement = ir.Compute(statement.results, statement.args[2:], statement.op)
        needed.update(statement.args)
        kept.append(statement)
    return kept[::-1]


_BATCH_METHODS = {
    ir.Input: "given",
    ir.Trap: "trap",
    ir.Check: "check",
    ir.Note: "note",
    ir.Load: "load",
    ir.Store: "store",
    ir.Atomic: "atomic",
}


def _computation(statement: ir.Compute, args: list[str]) -> str:
    type, source = statement.results[0].type, statement.args[0].type
    template = (_FLOAT_TEMPLATES if type.is_float else _TEMPLATES)[statement.op]
    if statement.op is Op.CONVERT and source.is_float and not type.is_float:
        template = "to_integer({0}, {type})"
    return template.format(*args, type=type.name, width=type.width)
