"""Notes the fault of a guard that has failed, in a function that all guards like it share."""

from __future__ import annotations

from gpukern.emulator.engines.native.slices import Slice
from gpukern.emulator.engines.native.state import EXCHANGE_ROW, Record, Task, Wave
from gpukern.emulator.engines.native.writer import SCALAR, Code, Pointer, Wire
from gpukern.emulator.lanes.ir import Type

Ramp = tuple[Wire, int]
"""A vector; or a first lane, and the stride from there."""


def note_broken(
    slice: Slice, site: int, lanes: Wire, values: list[Ramp], is_compared: bool = False
) -> None:
    """Takes the lanes that fail, and the values that the fault shows. With `is_compared`, two more
    values come first, and only those lanes fail in which the first is not below the second."""
    code, task = lanes.code, slice.task.pointer
    for row, (wire, _) in enumerate(values):
        (task + (slice.frame.exchange + row * EXCHANGE_ROW)).store(wire)
    forms = (f"{wire.type.name}.{wire.lanes}.{stride}" for wire, stride in values)
    name = ".".join([f"guard.{slice.width}.{is_compared}", *forms])
    if name not in code.module.functions:
        _write(name, slice, values, is_compared)
    code.call(name, task, slice.wave.pointer, code.constant(Type.U32, site), slice.first, lanes)


def _write(name: str, caller: Slice, values: list[Ramp], is_compared: bool) -> None:
    parameters = "ptr %task, ptr %wave, i32 %site, i64 %first, i64 %lanes"
    code = Code.helper(caller.first.code.module, name, parameters)
    task, wave = Record(Task, Pointer(code, "%task")), Record(Wave, Pointer(code, "%wave"))
    slice = Slice(caller.frame, task, wave, caller.width, code.parameter(Type.U64, "first"))
    rows = (task.pointer + (slice.frame.exchange + n * EXCHANGE_ROW) for n in range(len(values)))
    wires = [
        slice.ramp(row.load(wire.type.of_kind("u"), wire.lanes), stride)
        for row, (wire, stride) in zip(rows, values, strict=True)
    ]
    site, failing = code.parameter(Type.U32, "site"), code.parameter(Type.U64, "lanes")
    if is_compared:
        index, limit, *wires = wires
        failing &= (index >= limit).bits()
    known = wave["fault_site"].get()
    with code.when((failing != 0) & ((known == 0) | (site < known))):
        position = (~failing & failing - 1).intrinsic("ctpop")
        wave["fault_site"].set(site)
        wave["fault_lane"].set((position + slice.first).to(Type.U32))
        for number, bits in enumerate(wires):
            if bits.lanes:
                bits = code.assign(bits.type, SCALAR, f"extractelement {bits}, {position}")
            place = wave.pointer + (Wave.fault_values.offset + number * Type.U64.size)
            place.store(bits.to(Type.U64))
    code.give()
