"""Where a kernel's variables live, and the functions that it has asked for."""

from __future__ import annotations

from dataclasses import dataclass, replace

from gpukern.core.binary import RESULT_SUFFIX, Unset
from gpukern.core.chips import Chip
from gpukern.frontends.lowering.emitter import Component, Emitter, Registers, Value, lanes_of
from gpukern.frontends.lowering.interface import Interface, data_type, shape_of
from gpukern.frontends.lowering.layout import Layout
from gpukern.frontends.lowering.memory import Address, Memory
from gpukern.frontends.typed import tree
from gpukern.frontends.typed.types import AddressSpace, Handle, Number, Pointer, Type, as_number
from gpukern.il import model as il


@dataclass(frozen=True, slots=True)
class Held:
    """A number in registers."""

    words: Value
    type: Number


@dataclass(frozen=True, slots=True)
class Stored:
    """A number in memory."""

    address: Address
    type: Number


@dataclass(frozen=True, slots=True)
class Scattered:
    """Some lanes of a vector in memory."""

    lanes: tuple[Stored, ...]
    type: Number


Slot = Held | Stored | Scattered
Handles = tuple[tuple[tree.Variable, Value], ...]
"""What a function's image and sampler parameters stand for."""


@dataclass(frozen=True)
class Callee:
    """A caller writes the function's parameters, and reads `result` afterwards."""

    function: tree.Function
    code: il.Function
    result: tree.Variable
    handles: Handles


def word_count(type: Type) -> int:
    return type.lanes * as_number(type).words_per_lane


def handle(value: Value) -> int:
    """The number of the kernel's parameter that an image or a sampler is."""
    assert isinstance(value[0], int)
    return value[0]


class Storage:
    def __init__(self, out: Emitter, chip: Chip) -> None:
        self.out, self.chip = out, chip
        self.interface = Interface(out.module)
        self.layout = Layout(out, chip)
        self.memory = Memory(out)
        self.buffers: dict[tree.Variable, int] = {}
        """The UAV id of each pointer that is sure to stay in one buffer."""
        self.callees: list[Callee] = []
        self._by_function: dict[tuple[tree.Function, Handles], Callee] = {}
        self._values: dict[tree.Variable, Value] = {}

    def bind(self, variable: tree.Variable, value: Value) -> None:
        """Let a variable that is only read stand for `value`, with no move."""
        self._values[variable] = value
        self.out.keep()

    def slot_of(self, variable: tree.Variable) -> Slot:
        type = as_number(variable.type)
        if isinstance(variable.type, Handle):
            return Held(self._values[variable], type)
        if variable.in_memory:
            return Stored(self.layout.address_of(variable), type)
        if variable not in self._values:
            self._values[variable] = words = self.out.allocate(word_count(type))
            unset = Unset(variable.name, variable.location)
            self.out.module.declared.update({word.register.number: unset for word in words})
        return Held(self._values[variable], type)

    def read(self, slot: Slot) -> Value:
        if isinstance(slot, Held):
            return slot.words
        if isinstance(slot, Stored):
            return self.memory.load(slot.address, slot.type)
        return tuple(word for lane in slot.lanes for word in self.read(lane))

    def write(self, slot: Slot, value: Value) -> Value:
        """Returns where the value now is."""
        if isinstance(slot, Held):
            registers: Registers = tuple(word for word in slot.words if type(word) is Component)
            self.out.assign(registers, value)
            return registers
        if isinstance(slot, Stored):
            self.memory.store(slot.address, value, slot.type)
        else:
            parts = lanes_of(value, slot.type.words_per_lane)
            for lane, words in zip(slot.lanes, parts, strict=True):
                self.write(lane, words)
        return value

    def select(self, slot: Slot, lanes: tuple[int, ...]) -> Slot:
        """Some lanes of a vector. `.hi` and `.odd` of three lanes take in a fourth."""
        type = slot.type.with_lanes(len(lanes))
        if isinstance(slot, Held):
            held = lanes_of(slot.words, type.words_per_lane)
            if max(lanes) == len(held):
                held.append(self.out.allocate(type.words_per_lane))
            return Held(tuple(word for lane in lanes for word in held[lane]), type)
        if isinstance(slot, Scattered):
            stored = slot.lanes
        else:
            starts = range(0, slot.type.size, type.element.size)
            stored = tuple(Stored(slot.address.moved(start), type.element) for start in starts)
        return Scattered(tuple(stored[min(lane, len(stored) - 1)] for lane in lanes), type)

    def callee(self, function: tree.Function, handles: Handles) -> Callee:
        """Instructions name their images and samplers, so each choice of them is a function."""
        if (function, handles) not in self._by_function:
            number = len(self.callees) + 1
            if function.is_builtin:
                code = il.Function(number, [], function.name, "always_inline", is_built_in=True)
            else:
                code = il.Function(number, [], function.name, function.inlining, function.location)
            self.out.module.functions[number] = code
            result = tree.Variable(
                function.name + RESULT_SUFFIX, function.result, function.location
            )
            self.callees.append(Callee(function, code, result, handles))
            self._by_function[function, handles] = self.callees[-1]
        return self._by_function[function, handles]

    def begin(self, callee: Callee) -> None:
        """Write this function's code from here on."""
        self.out.begin(callee.code)
        self._values.update(callee.handles)
        parameters = () if callee.function.is_builtin else callee.function.parameters
        slots = (self.slot_of(each) for each in parameters if each.qualifiers.restrict)
        lows = (each.words[0] for each in slots if isinstance(each, Held))
        promised = ((w.register.number, w.position) for w in lows if isinstance(w, Component))
        callee.code.restrict = tuple(promised)

    def named(self) -> list[il.Named]:
        """The user's variables and all of local memory, once all the code is written."""
        found = [
            replace(_named(each), home=home)
            for each, home in self.layout.homes().items()
            if each.last_line or each.qualifiers.space is AddressSpace.LOCAL
        ]
        for variable, value in self._values.items():
            held = (word for word in value if isinstance(word, Component))
            words = tuple((w.register.number, w.position) for w in held if _is_temporary(w))
            if variable.last_line and len(words) == len(value):
                found.append(replace(_named(variable), words=words))
        return found


def _is_temporary(word: Component) -> bool:
    return word.register.file is il.File.TEMP


def _named(variable: tree.Variable) -> il.Named:
    type, scope = variable.shown_as or variable.type, (variable.location, variable.last_line)
    is_pointer = isinstance(type, Pointer)
    return il.Named(variable.name, data_type(type), shape_of(type), is_pointer, *scope)
