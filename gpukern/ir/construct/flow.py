"""Translates functions and control flow. This is the one place where jumps become structure.

A `break`, `continue` or return only sets a flag. The code after it is put under `if not flag`,
except directly in a loop's body, where the flag becomes the condition of a `Break`. A function's
stray `break` is just one more of its results.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial, reduce

from gpukern.core.binary import Origin
from gpukern.core.chips import Chip
from gpukern.core.diagnostics import CompileError
from gpukern.core.options import Options
from gpukern.core.signature import Kind
from gpukern.il.model import File, Instruction, Register
from gpukern.il.opcodes import OPCODES, Form, Type
from gpukern.il.structure import Construct, Node
from gpukern.il.validator import Checked, Jumps, is_call, jump_of
from gpukern.ir import rules
from gpukern.ir.builder import Builder
from gpukern.ir.construct.arithmetic import compare
from gpukern.ir.construct.hardware import Hardware
from gpukern.ir.construct.instructions import translate
from gpukern.ir.construct.lanes import Lanes
from gpukern.ir.construct.registers import Registers
from gpukern.ir.construct.resources import Resources
from gpukern.ir.construct.unset import Marks
from gpukern.ir.construct.usage import Cell, cell, cells_written, exposed_cells
from gpukern.ir.construct.watches import Watches
from gpukern.ir.model import FALSE, TRUE, ZERO, Body, Export, Function, Kernel, Value, const, uses
from gpukern.ir.passes.prune import prune_body
from gpukern.ir.variables import Variables

_NO_JUMPS = Jumps.NONE


def construct(checked: Checked, options: Options, chip: Chip, marks: Marks | None = None) -> Kernel:
    hardware = Hardware(chip, options.wave_size(chip), bool(options.keeps_denormals))
    unit = _Unit(checked, options, hardware, marks)
    for number in checked.functions:
        unit.add_function(number)
    main = _Flow(unit, is_main=True)
    if marks:
        unset = marks.start(main.builder, unit.resources)
        main.cells.assign(unset, list(unset.values()))
    body = main.build(checked.main, [])
    found = unit.resources
    return Kernel(found.signature, body, tuple(found.variables), found.lds_bytes, found.lds_stride)


def _output_cells(number: int) -> list[Cell]:
    return [cell(Register(File.OUTPUT, number), component) for component in range(4)]


def _flags(jumps: Jumps) -> list[Cell]:
    return [-jump.value for jump in jumps]


@dataclass
class _Callee:
    function: Function
    inputs: list[Cell]
    outputs: list[Cell]


class _Unit:
    """What all functions of a module share."""

    def __init__(
        self, checked: Checked, options: Options, hardware: Hardware, marks: Marks | None
    ) -> None:
        module = checked.module
        self.checked, self.hardware, self.marks = checked, hardware, marks
        self.rules, self.fuses = rules.algebra(options), options.fuses_as_written
        self.trusts_restrict = options.optimize and not options.single_uav
        self.resources = Resources(module)
        self.watches = Watches(self.resources) if options.keeps_variables else None
        self.positions = {each: n for n, each in enumerate(module.instructions())}
        built_in = (each for each in module.functions.values() if each.is_built_in)
        self.built_in = {each for function in built_in for each in function.body}
        self.callees: dict[int, _Callee] = {}
        self._assigned: dict[Node, set[Cell]] = {}
        # For each cell that needs carrying, the functions that read it. None is `main`.
        self._readers: dict[Cell, set[int | None]] = {}
        codes = {None: module.main} | {n: module.functions[n].body for n in checked.functions}
        for reader, code in codes.items():
            for each in exposed_cells(code):
                self._readers.setdefault(each, set()).add(reader)
        for number in module.outputs:
            self._readers.update({each: {None} for each in _output_cells(number)})

    def add_function(self, number: int) -> None:
        """IL's registers are global, so parameters and results come from liveness."""
        nodes = self.checked.functions[number]
        assigned = [each for each in self.assigned(nodes) if each not in _flags(Jumps.RETURN)]
        outputs = [each for each in assigned if self._readers.get(each) != {number}]
        while True:
            flow = _Flow(self, is_main=False)
            body = flow.build(nodes, outputs)
            used = set(uses(body))
            inputs = {each: value for each, value in flow.inputs.items() if value in used}
            # A register that the function reads on entry and also writes keeps its value between
            # calls.
            state = [each for each in assigned if each in inputs and each not in outputs]
            if not state:
                break
            outputs += state
        code = self.checked.module.functions[number]
        name = code.name or f"func {number}"
        function = Function(name, tuple(inputs.values()), body, code.inlining, code.location)
        promised = (cell(Register(File.TEMP, n), c) for n, c in code.restrict)
        if self.trusts_restrict:
            function.restrict = tuple(inputs[each] for each in promised if each in inputs)
        self.callees[number] = _Callee(function, list(inputs), outputs)

    def assigned(self, nodes: list[Node]) -> list[Cell]:
        """The cells and flags that the nodes may change, and that something may read later."""
        return sorted(set().union(*map(self._assigned_by, nodes)))

    def _assigned_by(self, node: Node) -> set[Cell]:
        if node not in self._assigned:
            if isinstance(node, Construct):
                cells = [each for arm in node.arms for each in self.assigned(arm.nodes)]
            else:
                cells = self.callees[node.number].outputs if is_call(node) else cells_written(node)
            flags = _flags(self.jumps(node)) if node in self.checked.escapes else ()
            self._assigned[node] = {each for each in cells if each in self._readers}.union(flags)
        return self._assigned[node]

    def jumps(self, *nodes: Node) -> Jumps:
        escapes = self.checked.escapes
        return reduce(Jumps.__or__, (escapes[n] for n in nodes if n in escapes), _NO_JUMPS)


def _always_jumps(nodes: list[Node]) -> bool:
    last = nodes[-1] if nodes else None
    return isinstance(last, Instruction) and bool(jump_of(last)) and not last.sources


class _Flow:
    def __init__(self, unit: _Unit, is_main: bool) -> None:
        self.unit, self.is_main = unit, is_main
        self.inputs: dict[Cell, Value] = {}
        self.builder = Builder(unit.rules)
        self.cells = Variables(self.builder, self._initial)
        self.registers = Registers(self.builder, self.cells, unit.resources, unit.hardware)
        self.lanes = Lanes(self.registers, unit.marks)

    def build(self, nodes: list[Node], outputs: list[Cell]) -> Body:
        self._nodes(nodes)
        if self.is_main:
            self._export(set(self.unit.assigned(nodes)))
        return prune_body(self.builder.finish(self.cells.read(outputs)))

    def _export(self, assigned: set[Cell]) -> None:
        for number in sorted(self.unit.checked.module.outputs):
            if assigned.intersection(_output_cells(number)):
                output = self.unit.resources.parameter(Kind.OUTPUT, number)
                words = tuple(self.cells.read(_output_cells(number)))
                self.builder.add(Export(output, words, self.builder.origin))

    def _initial(self, key: Cell) -> Value:
        if key < 0:
            return FALSE
        return ZERO if self.is_main else self.inputs.setdefault(key, Value())

    def _locate(self, instruction: Instruction) -> None:
        position, is_built_in = self.unit.positions[instruction], instruction in self.unit.built_in
        self.builder.origin = Origin(instruction.location, position, is_built_in)

    def _nodes(self, nodes: list[Node], is_loop_body: bool = False) -> None:
        for position, node in enumerate(nodes):
            jumps = self.unit.checked.escapes.get(node)
            if jumps is None:
                self._node(node)
            elif is_loop_body and Jumps.CONTINUE not in jumps:
                self._node(node)
                self._break_on(jumps)
            else:
                self._guard_rest(node, nodes[position + 1 :])
                if is_loop_body:
                    self._break_on(self.unit.jumps(*nodes[position:]) & ~Jumps.CONTINUE)
                return

    def _any_flag(self, jumps: Jumps) -> Value:
        return reduce(self.builder.bor, self.cells.read(_flags(jumps)), FALSE)

    def _set_flags(self, jumps: Jumps, value: Value) -> None:
        for flag in _flags(jumps):
            self.cells[flag] = value

    def _break_on(self, jumps: Jumps) -> None:
        condition = self._any_flag(jumps)
        if len(jumps) == 1:
            self._set_flags(jumps, TRUE)
        self.cells.break_if(condition)
        self._set_flags(jumps, FALSE)

    def _guard_rest(self, node: Node, rest: list[Node]) -> None:
        """Translate a node that may jump, and what follows it for those who do not."""
        if isinstance(node, Construct) and node.closer == "endif":
            then, otherwise = _arms(node)
            if _always_jumps(then):
                return self._if(node, then, otherwise + rest)
            if _always_jumps(otherwise):
                return self._if(node, then + rest, otherwise)
        self._node(node)
        jumps = self.unit.jumps(node)
        assigned = sorted({*self.unit.assigned(rest), *_flags(jumps)})
        goes_on = self.builder.bnot(self._any_flag(jumps))
        jumped = partial(self._set_flags, jumps if len(jumps) == 1 else _NO_JUMPS, TRUE)
        return self.cells.if_(goes_on, assigned, partial(self._not_jumping, jumps, rest), jumped)

    def _not_jumping(self, jumps: Jumps, nodes: list[Node]) -> None:
        self._set_flags(jumps, FALSE)
        self._nodes(nodes)

    def _node(self, node: Node) -> None:
        if isinstance(node, Construct):
            if node.closer == "endif":
                self._if(node, *_arms(node))
            else:
                self._catching(node)
        elif node.opcode.form is not Form.FLOW:
            self._locate(node)
            fuses = self.unit.fuses and node.opcode.name == "mad" and "ieee" in node.controls
            if node.opcode.form is Form.LANES:
                self.lanes.translate(node)
            else:
                translate(self.registers, replace(node, opcode=OPCODES["fma"]) if fuses else node)
            if self.unit.watches:
                self.unit.watches.after(node, self.registers)
        elif node.opcode.name.startswith("guard"):
            self._guard(node)
        elif is_call(node):
            call = partial(self._call, self.unit.callees[node.number])
            self.cells.if_(self._condition(node), self.unit.assigned([node]), call, lambda: None)
        else:
            self._set_flags(jump_of(node), self._condition(node))

    def _guard(self, instruction: Instruction) -> None:
        known, number = self.unit.checked.module.guards, instruction.number
        words = self._operands(instruction, Type.INT)
        if number not in range(len(known)) or any(n >= len(words) for n in known[number].operands):
            hint = "the ;guard: lines of the metadata count from 0, and so do their operands"
            message = f"there is no guard {number} with {len(words)} operands"
            raise CompileError(message, instruction.location, hint)
        self.builder.guard(known[number], words)

    def _catching(self, node: Construct) -> None:
        """A flag that does not escape it is left as it was: it may be an earlier `case`'s."""
        caught = _flags(~self.unit.jumps(node))
        before = self.cells.read(caught)
        if node.closer == "endloop":
            self._loop(node)
        else:
            self._switch(node)
        self.cells.assign(caught, before)

    def _operands(self, instruction: Instruction, kind: Type) -> list[Value]:
        self._locate(instruction)
        self.registers.start_instruction()
        return [self.registers.read(source, kind) for source in instruction.sources]

    def _condition(self, instruction: Instruction) -> Value:
        b, name = self.builder, instruction.opcode.name
        if relation := instruction.controls.get("relop"):
            return compare(b, relation, *self._operands(instruction, Type.FLOAT))
        operands = self._operands(instruction, Type.INT)
        if not operands:
            return TRUE
        return b.ine(operands[0], 0) if name.endswith("nz") else b.ieq(operands[0], 0)

    def _call(self, callee: _Callee) -> None:
        results = self.builder.call(callee.function, self.cells.read(callee.inputs))
        self.cells.assign(callee.outputs, results)

    def _if(self, node: Construct, then: list[Node], otherwise: list[Node]) -> None:
        arms = (partial(self._nodes, then), partial(self._nodes, otherwise))
        self.cells.if_(self._condition(node.opener), self.unit.assigned(then + otherwise), *arms)

    def _loop(self, node: Construct) -> None:
        self._locate(node.opener)
        assigned = self.unit.assigned([node])
        carried = [each for each in assigned if each >= 0]
        body = partial(self._nodes, node.arms[0].nodes, is_loop_body=True)
        self.cells.loop(carried, assigned, body, node.opener.unroll)

    def _switch(self, node: Construct) -> None:
        """A switch becomes one `if` after another, each entered by its label or by falling
        through."""
        b, arms = self.builder, node.arms[1:]
        (selector,) = self._operands(node.opener, Type.INT)
        cases = [arm for arm in arms if arm.label.opcode.name == "case"]
        matches = {arm: b.ieq(selector, const(arm.label.number)) for arm in cases}
        is_default = b.bnot(reduce(b.bor, matches.values(), FALSE))
        entered: Value = FALSE
        for arm in arms:
            self._locate(arm.label)
            entered = b.bor(entered, matches.get(arm, is_default))
            jumps = self.unit.jumps(*arm.nodes)
            body = partial(self._not_jumping, jumps, arm.nodes)
            self.cells.if_(entered, self.unit.assigned(arm.nodes), body, lambda: None)
            if _always_jumps(arm.nodes):
                entered = FALSE
            else:
                entered = b.band(entered, b.bnot(self._any_flag(jumps)))


def _arms(node: Construct) -> tuple[list[Node], list[Node]]:
    return node.arms[0].nodes, node.arms[1].nodes if len(node.arms) > 1 else []
