"""Cuts a group's local memory into its arrays, each in the type that the source declares."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress

from gpukern.core.binary import Space
from gpukern.core.diagnostics import CompileError
from gpukern.core.signature import DataType
from gpukern.emulator import Checks
from gpukern.emulator.memory import Region
from gpukern.emulator.stepping import Stepper
from gpukern.il.model import Named
from gpukern.runtime.compiled import Compiled
from gpukern.runtime.debugging.scene import LocalArray
from gpukern.runtime.debugging.variables import typed

_WORD = DataType.of("uint")


def local_arrays(
    build: Compiled, plain: Compiled, stepper: Stepper, checks: Checks
) -> list[LocalArray]:
    """`build` runs, and derives from `plain`."""
    data, stamps = stepper.memory(Space.LOCAL)
    found = []
    for region, type, shape in _declarations(build, plain, stepper, checks):
        element = type or _WORD
        if shape is None:  # The last word may be only partly the array's own.
            shape = ((region.size + (0 if type else _WORD.size - 1)) // element.size,)
        size = math.prod(shape) * element.size
        if size and region.address + size <= data.shape[1]:
            columns = slice(region.address, region.address + size)
            values = typed(data[:, columns], stamps[:, columns], element, shape)
            found.append(LocalArray(region.name, type, shape, values.reshape(values.shape[1:])))
    return found


def _declarations(
    build: Compiled, plain: Compiled, stepper: Stepper, checks: Checks
) -> Iterator[tuple[Region, DataType | None, tuple[int, ...] | None]]:
    """Each array's place, and its type and shape as far as they are known."""
    launch, parameters = stepper.launch, build.binary.signature.parameters
    variables = [v for v in (*build.binary.variables, *checks.tagged) if v.space is Space.LOCAL]
    declared = _declared(build, plain) if variables else []
    starts = [v.address for v in variables] + [r.address for r in launch.local_arguments.values()]
    if static := min(starts, default=launch.lds_bytes):
        yield Region("LDS", 0, static), None, None
    for each in sorted(set(variables), key=lambda each: each.address):
        region = Region(each.name, each.address, each.size or launch.lds_bytes - each.address)
        alike = [n for n in declared if n.home and (n.name, n.home.size) == (each.name, each.size)]
        named = min(alike, key=lambda n: n.home != each, default=None)
        yield region, named.type if named else None, named.shape if named and each.size else None
    for number, region in launch.local_arguments.items():
        if number < len(parameters):
            type = parameters[number].type
            yield region, None if type.name == "void" or type.is_opaque else type, None
        elif all(each.size for each in variables):  # Else it has shown under its own name.
            yield region, None, None


def _declared(build: Compiled, plain: Compiled) -> Sequence[Named]:
    """Only the debugger's build of a kernel knows the types of its variables."""
    with suppress(CompileError):
        build = build if build.options.keeps_variables else plain.for_debugging
    named = build.module.named if build.module else build.named
    return [each for each in named or () if each.home and each.home.space is Space.LOCAL]
