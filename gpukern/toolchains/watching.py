"""Changes a kernel's unoptimised IR so that the debugger can follow its lines and variables.

- Each variable lives at a known address in scratch or in LDS.
- Each line starts with an `s_nop` that LLVM must take to read and write all memory. So the lines
  stay in order, and at the start of one, every variable holds what the source says.
- Each variable gets an entry of its own in DWARF, from which `files/cxx_names.py` reads its type.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from operator import attrgetter

from gpukern.core.binary import Binary, Variable
from gpukern.core.diagnostics import Location
from gpukern.core.signature import DataType
from gpukern.files import cxx_names, line_tables
from gpukern.files.elf import Elf
from gpukern.il.model import Named
from gpukern.toolchains import marking
from gpukern.toolchains.layout import Layout, Placed

_START_COLUMN = 0xFFFF
"""In the line table, this column tells the `s_nop` that starts a line."""
_LOCATED = re.compile(r"  (?P<instruction>[^ \]].*), !dbg (?P<node>!\d+)")
_NO_WORK = re.compile(r"br label|call void @llvm.lifetime|unreachable|%\S+ = phi ")
_DYNAMIC_TYPES = {"i8": "char", "i16": "short", "i32": "int", "i64": "long"}


def watch(
    arrays: set[str] | None, layout: Layout, private_start: int
) -> tuple[Layout, list[Variable]]:
    """Changes the layout's text, and also gives the variables that it has tagged.

    With `arrays`, as for `marking.Tags`, the sanitizer can run the build too. It needs no mark
    for an unset variable, since all are in memory.
    """
    tags = marking.Tags(arrays or set())
    information, added = layout.information, list[str]()
    numbers = count(1 + max(map(int, re.findall(r"(?m)^!(\d+) = ", layout.text))))

    def node(text: str) -> str:
        added.append(f"!{(number := next(numbers))} = {text}\n")
        return f"!{number}"

    def with_starts(function: str) -> str:
        rows, last_line = [], 0
        for row in function.split("\n"):
            if (found := _LOCATED.match(row)) and not _NO_WORK.match(found["instruction"]):
                file, line, scope = information.place(found["node"])
                if line not in (0, last_line) and file in layout.sources:
                    at = node(f"!DILocation(line: {line}, column: {_START_COLUMN}, scope: {scope})")
                    rows.append(f'  call void asm sideeffect "s_nop 0 ; {at}", ""(), !dbg {at}')
                    last_line = line
            rows.append(row)
        return "\n".join(rows)

    def private_pointer(placed: Placed) -> str:
        return tags.private_pointer(placed) or f"inttoptr i32 {placed.variable.address}"

    layout.edit_functions(with_starts)
    layout.place_shared(attrgetter("address") if arrays is None else tags.pointer)
    layout.place_private(private_start, private_pointer)
    if arrays is not None:
        marking.show_synchronisation(layout)
    unit = re.findall(r"(?m)^(!\d+) = distinct !DICompileUnit", layout.text)[0]
    entries = []
    for number, each in enumerate(placed_in(layout)):
        if each.node:
            fields = (
                f'name: "variable {number}", scope: {unit}, type: {information.type(each.node)}'
            )
            entry = node(f"distinct !DIGlobalVariable({fields}, isLocal: true, isDefinition: true)")
            entries.append(
                node(f"!DIGlobalVariableExpression(var: {entry}, expr: !DIExpression())")
            )
    layout.text = _with_globals(layout.text, entries, node) + "".join(added)
    return layout, tags.tagged


def _with_globals(text: str, entries: list[str], node: Callable[[str], str]) -> str:
    """Adds to the compile unit's list of globals."""
    unit = re.findall(r"!DICompileUnit\(.*", text)[0]
    for old in re.findall(r", globals: (!\d+)", unit):
        entries = entries + re.findall(r"!\d+", re.findall(rf"(?m)^{old} = (.*)", text)[0])
    fields = re.sub(r", globals: !\d+", "", unit).removesuffix(")")
    return text.replace(unit, f"{fields}, globals: {node('!{' + ', '.join(entries) + '}')})")


def placed_in(layout: Layout) -> list[Placed]:
    return [*dict.fromkeys(layout.shared.values()), *layout.private]


def line_starts(binary: Binary) -> frozenset[int]:
    """The addresses at which a line starts."""
    places = ((address, origin.location) for address, origin in binary.origins.items())
    return frozenset(address for address, at in places if at and at.column == _START_COLUMN)


def variables(layout: Layout, elf: Elf) -> list[Named]:
    """Those that the user's files declare."""
    fields = cxx_names.variable_types(line_tables.dwarf_of(elf, {}), "variable ")
    found, information = [], layout.information
    for number, (variable, node, type) in enumerate(placed_in(layout)):
        if node is None:
            found += _dynamic(variable, type)
            continue
        declared, field = information.variable(node), fields.get(f"variable {number}")
        if field and field.size == variable.size and (source := layout.sources.get(declared.file)):
            # A variable outside functions has no scope, and is seen from everywhere.
            last_line = information.last_line(node)
            location = Location(source, declared.line) if last_line else None
            named = Named(variable.name, field.type, field.shape, type == "ptr", location)
            found.append(replace(named, last_line=last_line, home=variable))
    return found


def _dynamic(variable: Variable, element: str) -> list[Named]:
    """clang describes no `extern` variable, so an integer is taken to be signed."""
    type = DataType.named(_DYNAMIC_TYPES.get(element, element))
    is_named = variable.name.isidentifier()
    return [Named(variable.name, type, home=variable)] if type and is_named else []
