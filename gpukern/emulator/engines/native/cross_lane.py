"""Writes permutes and matrix products. They work on a whole wave's values, in a task's memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from gpukern.emulator.engines.native.plan import Plan
from gpukern.emulator.engines.native.state import operand_lists
from gpukern.emulator.engines.native.writer import Code, Module, Pointer, Wire
from gpukern.emulator.lanes import ir
from gpukern.emulator.lanes.builder import args_of
from gpukern.emulator.lanes.ir import Op, Type

_WORD = Type.U32.size
_MOST_RUNS = 8
_Places = tuple[int, ...]


def write(
    plan: Plan, task: Pointer, statement: ir.CrossLane, wire_of: Callable[[ir.Value], Wire]
) -> None:
    code, frame, wave_size = task.code, plan.frame, plan.function.wave_size
    places, spare = [], frame.operands
    for values in operand_lists(statement):
        size = values[0].type.size * wave_size
        own = [frame.saved.get(value) if value.varying else None for value in values]
        if own[0] is not None and own == list(range(own[0], own[0] + size * len(own), size)):
            places.append(task + own[0])
            continue
        places.append(task + spare)
        for value, place in zip(values, own, strict=True):
            wire = wire_of(value) if place is None else (task + place).load(value.type, wave_size)
            (task + spare).store(wire.spread(wave_size))
            spare += size
    if isinstance(statement, ir.Permute) and statement.order:
        places[1].store(places[0].load(Type.U32, wave_size).shuffle(statement.order))
    else:
        code.call(_function_for(code.module, plan, statement), *places)


def _function_for(module: Module, plan: Plan, statement: ir.CrossLane) -> str:
    """All statements of one kind share a function."""
    if not isinstance(statement, ir.MatrixProduct):
        if "permute" not in module.functions:
            _write_permute(module, plan.function.wave_size)
        return "permute"
    layout, factors = statement.layout, statement.args[: -len(statement.results)]
    # The product of two halves is exact, so fusing it changes no bit.
    is_exact = plan.processor.has_fma and all(args_of(each, Op.FROM_HALF) for each in factors)
    is_fused, type = statement.is_fused or is_exact, statement.results[0].type
    number = module.numbers.setdefault(layout, len(module.numbers))
    name = f"product.{type.name}.{number}.{is_fused}.{statement.is_sparse}"
    if name not in module.functions:
        header = "internal void {}(ptr %a, ptr %b, ptr %c, ptr noalias %d) noinline"
        code = Code(module, name, header)
        at_once = plan.processor.register_bytes // 2 // (layout.run_length * type.size)
        for pattern, starts in _tiles(layout, min(max(1, at_once), _MOST_RUNS)).items():
            _write_tiles(code, statement, is_fused, pattern, starts)
        code.give()
    return name


@contextmanager
def _counting(code: Code, count: int) -> Iterator[Wire]:
    with code.counting(code.constant(Type.U64, count)) as number:
        yield number


def _write_permute(module: Module, wave_size: int) -> None:
    header = "internal void {}(ptr %values, ptr %sources, ptr %results) noinline"
    code = Code(module, "permute", header)
    values, sources, results = (Pointer(code, each) for each in ("%values", "%sources", "%results"))
    for lane in range(wave_size):
        source = (sources + lane * _WORD).load(Type.U32) & wave_size - 1
        (results + lane * _WORD).store((values + source * _WORD).load(Type.U32))
    code.give()


class _Pattern(NamedTuple):
    """Some runs that take the same runs of B. Each place counts from the first of its matrix."""

    a: tuple[_Places, ...]
    """By run and step."""
    b: _Places
    """By step."""
    c: _Places
    """By run."""


def _tiles(layout: ir.MatrixLayout, at_once: int) -> dict[_Pattern, list[int]]:
    """For each pattern, where its tiles start in A, B and C. Their sums fit in registers."""
    sharing: dict[_Places, list[int]] = defaultdict(list)
    for run, b_places in enumerate(layout.b_places):
        sharing[b_places].append(run)
    tiles: dict[_Pattern, list[int]] = defaultdict(list)
    for b_places, all_runs in sharing.items():
        for runs in (all_runs[n : n + at_once] for n in range(0, len(all_runs), at_once)):
            a, b, c = layout.a_places[runs[0]][0], b_places[0], runs[0] * layout.run_length
            pattern = _Pattern(
                tuple(tuple(place - a for place in layout.a_places[run]) for run in runs),
                tuple(place - b for place in b_places),
                tuple(run * layout.run_length - c for run in runs),
            )
            tiles[pattern] += (a, b, c)
    return tiles


def _write_tiles(
    code: Code, product: ir.MatrixProduct, is_fused: bool, pattern: _Pattern, starts: list[int]
) -> None:
    type, length = product.results[0].type, product.layout.run_length
    table = Pointer(code, code.module.table(tuple(start * type.size for start in starts)))
    with _counting(code, len(starts) // 3) as tile:
        offsets = [(table + (tile * 3 + n) * _WORD).load(Type.U32) for n in (0, 1, 2, 2)]
        a, b, c, d = (Pointer(code, f"%{n}") + at for n, at in zip("abcd", offsets, strict=True))
        totals = [(c + place * type.size).load(type, length) for place in pattern.c]
        for step, b_place in enumerate(pattern.b):
            row = (b + b_place * type.size).load(type, length)
            for run, total in enumerate(totals):
                element = (a + pattern.a[run][step] * type.size).load(type)
                added = element.intrinsic("fma", row, total) if is_fused else element * row + total
                if product.is_sparse:
                    added = (element.view(Type.U32) == ir.ABSENT).select(total, added)
                totals[run] = added
        for place, total in zip(pattern.c, totals, strict=True):
            (d + place * type.size).store(total)
