"""A saved kernel's debug information, as JSON. Results never depend on it.

Each record is spelled out field by field, so that a change to a class cannot change the format.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from gpukern.core.binary import (
    Binary,
    Guard,
    IndexedColumn,
    LiveRange,
    Origin,
    Remark,
    Space,
    Stall,
    Variable,
)
from gpukern.core.diagnostics import Location, SourceFile
from gpukern.core.guards import Rule


class Files(dict[SourceFile, int]):
    def number(self, file: SourceFile) -> int:
        return self.setdefault(file, len(self))

    def place(self, at: Location | None) -> list[int] | None:
        return [self.number(at.file), at.line, at.column, at.length] if at else None


def located(files: Sequence[SourceFile], numbers: list[int] | None) -> Location | None:
    """Undoes `Files.place`."""
    return Location(files[numbers[0]], *numbers[1:]) if numbers else None


def write(binary: Binary, files: Files) -> dict[str, Any]:
    place = files.place

    def variable(each: Variable) -> list[Any]:
        return [each.name, each.space.value, each.address, each.size, each.element_size]

    def remark(each: Remark) -> list[Any]:
        stall = each.stall and [each.stall.wait, each.stall.store, each.stall.load]
        return [place(each.location), each.what, each.cause, each.cure, stall]

    origins, intended = binary.origins.items(), binary.intended.items()
    indexed = binary.indexed.items()
    return {
        "origins": [
            [at, place(o.location), o.il_index, o.is_built_in, o.spill] for at, o in origins
        ],
        "variables": [variable(each) for each in binary.variables],
        "intended": [[at, to if isinstance(to, int) else variable(to)] for at, to in intended],
        "indexed": [[at, variable(c.array), c.stride, c.offset] for at, c in indexed],
        "guards": [
            [g.address, g.rule.to_json(), g.registers, place(g.location)] for g in binary.guards
        ],
        "remarks": [remark(each) for each in binary.remarks],
        "live": [[r.register, r.channel, r.start, r.end] for r in binary.live_ranges],
    }


def applied(record: dict[str, Any], binary: Binary, files: Sequence[SourceFile]) -> Binary:
    constants = {replace(each, data=b"", writable=False): each for each in binary.variables}
    place = partial(located, files)

    def variable(fields: list[Any]) -> Variable:
        name, space, *numbers = fields
        made = Variable(name, Space(space), *numbers)
        return constants.get(made, made)

    return replace(
        binary,
        origins={at: Origin(place(where), *rest) for at, where, *rest in record["origins"]},
        variables=tuple(map(variable, record["variables"])),
        intended={at: to if isinstance(to, int) else variable(to) for at, to in record["intended"]},
        indexed={at: IndexedColumn(variable(of), *rest) for at, of, *rest in record["indexed"]},
        guards=tuple(
            Guard(at, Rule.of_json(rule), tuple(registers), place(where))
            for at, rule, registers, where in record.get("guards", ())
        ),
        remarks=tuple(
            Remark(place(where), what, cause, cure, stall and Stall(*stall))
            for where, what, cause, cure, stall in record["remarks"]
        ),
        live_ranges=tuple(LiveRange(*each) for each in record["live"]),
    )
