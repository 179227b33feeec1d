"""Writes the code that keeps the records of traced waves, by the rule in `emulator/trace.py`.

All waves put their notes in one place of their task, unasked. So a block has one branch for it all.
They leave out what is known beforehand: constants, and the lanes that follow from a proven stride.
"""

from __future__ import annotations

from gpukern.emulator.engines.native.slices import Slice
from gpukern.emulator.engines.native.state import NARROWEST, Frame, Record, Wave
from gpukern.emulator.engines.native.writer import Cell, Code, Module, Pointer, Wire
from gpukern.emulator.lanes import ir
from gpukern.emulator.lanes.ir import Type
from gpukern.emulator.trace import PREFIX_WORDS

_NAME = "keep"
_WORD, _TALLY = Type.U32.size, Type.U64.size


Fill = tuple[int, int, int]
"""What a note leaves out: where it is, and its slices' width and its stride; or 0 and its word."""


def close(frame: Frame, task: Record, wave: Record, record: ir.Record, fills: list[Fill]) -> None:
    code = wave.pointer.code
    if _NAME not in code.module.functions:
        _write_keep(code.module, frame.function.wave_size)
    words = (word for fill in fills for word in fill)
    table = code.module.table((record.number, record.words, record.quota, *words, 0))
    with code.when(wave["log"].get() != 0, likely=False):
        code.call(_NAME, task.pointer + frame.notes, wave.pointer, Pointer(code, table))


def may_skip(record: ir.Record | None, slice: Slice) -> list[Wire]:
    """Whether the wave's log, if it has one, only counts this block's runs from now on."""
    code, log = slice.first.code, slice.wave.follow("log")
    yes = code.constant(Type.BOOL, 1)

    def is_full() -> list[Wire]:
        assert record
        used = Cell(log, Type.U64).get()
        return [(used >= PREFIX_WORDS) & (_tally(log, record).get() >= record.quota)]

    return code.either(log.address() == 0, lambda: [yes], is_full) if record else [yes]


def count(wave: Record, record: ir.Record, runs: Wire) -> None:
    log = wave.follow("log")
    with runs.code.when(log.address() != 0, likely=False):
        _tally(log, record).add(runs)


def _tally(log: Pointer, record: ir.Record) -> Cell:
    return Cell(log + (record.number + 1) * _TALLY, Type.U64)


def _fill(notes: Pointer, fills: Pointer, wave_size: int) -> None:
    code = notes.code
    cursor = code.variable(code.constant(Type.U64, 0))
    with code.loop() as done:
        entry = fills + cursor.get()
        at = entry.load(Type.U32)
        code.leave_if(at == 0, done)
        width, number = ((entry + n * _WORD).load(Type.U32) for n in (1, 2))

        def one_word() -> None:
            (notes + at * _WORD).store(number)

        def all_lanes() -> None:
            steps = code.vector(Type.U32, range(NARROWEST)) * number
            with code.counting(at.like(wave_size), NARROWEST) as lane:
                first = (notes + (at + (lane & -width)) * _WORD).load(Type.U32)
                (notes + (at + lane) * _WORD).store(first + (lane & width - 1) * number + steps)

        code.either(width == 0, one_word, all_lanes)
        cursor.add(3 * _WORD)


def _write_keep(module: Module, wave_size: int) -> None:
    """The copying is a function of its own, since saving the vectors that it uses takes long."""
    for name in ("copy", _NAME):
        code = Code.helper(module, name, "ptr %notes, ptr %wave, ptr %table")
        notes, table = Pointer(code, "%notes"), Pointer(code, "%table")
        number, words, quota = ((table + n * _WORD).load(Type.U32).to(Type.U64) for n in range(3))
        wave = Record(Wave, Pointer(code, "%wave"))
        log = wave.follow("log")
        used, times = Cell(log, Type.U64), Cell(log + (number + 1) * _TALLY, Type.U64)
        if name == _NAME:
            times.add(1)
            with code.when((used.get() < PREFIX_WORDS) | (times.get() <= quota), likely=False):
                code.call("copy", notes, wave.pointer, table)
        else:
            _fill(notes, table + 3 * _WORD, wave_size)
            notes.store(number.to(Type.U32))
            (wave.follow("records") + used.get() * _WORD).copy(notes, words * _WORD)
            used.add(words)
        code.give()
