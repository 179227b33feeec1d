"""Reads the source's variables out of a stopped wave's memory."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpukern.core.binary import Space, Variable
from gpukern.core.diagnostics import Location
from gpukern.core.languages import CLANG_LANGUAGES
from gpukern.core.signature import DataType, Kind
from gpukern.emulator.stepping import Stepper
from gpukern.il.model import Named
from gpukern.ir.construct.watches import home_of
from gpukern.runtime.debugging.scene import Masked, Reading
from gpukern.runtime.dtypes import dtype_of

_WORD = 4


class _Candidate(NamedTuple):
    named: Named
    values: Masked
    stamps: NDArray[Any]
    """The time of each lane's latest write."""


def readings(
    declared: Iterable[Named], stepper: Stepper, at: Location | None
) -> dict[str, Reading]:
    """The arguments, and then the variables in scope that have a value."""
    declares_arguments = stepper.launch.binary.language in CLANG_LANGUAGES
    found = {} if declares_arguments else dict(_arguments(stepper))
    in_scope = (each for each in declared if _is_in_scope(each, at))
    candidates = [each for named in in_scope if (each := _read(named, stepper))]
    for _, alike in groupby(sorted(candidates, key=_precedence), _precedence):
        named, values, _ = _merged(list(alike))
        is_shared = named.home is not None and named.home.space is Space.LOCAL
        found[named.name] = Reading(values, not is_shared, named.is_pointer)
    order = [each.named.name for each in sorted(candidates, key=_position)]
    return {name: found[name] for name in [*(found.keys() - order), *order]}


def _position(candidate: _Candidate) -> tuple[int, int]:
    location = candidate.named.location
    return (location.line, location.column) if location else (0, 0)


def _precedence(candidate: _Candidate) -> tuple[tuple[int, int], str]:
    """An inner variable hides an outer one."""
    return _position(candidate), candidate.named.name


def _merged(alike: list[_Candidate]) -> _Candidate:
    """A Python name has a variable for each type. In each lane, it means the one written last."""
    newest = max(alike, key=lambda each: each.stamps.max())
    alike = [each for each in alike if each.values.shape == newest.values.shape]
    if len(alike) == 1 or newest.named.home:
        return newest
    latest = np.max([each.stamps for each in alike], axis=0)
    current = [each for each in alike if ((each.stamps == latest) & (latest > 0)).any()]
    dtype = np.result_type(*(each.values.dtype for each in current))
    values: Masked = np.ma.MaskedArray(newest.values, dtype=dtype, copy=True)
    for each in current:
        values[each.stamps == latest] = each.values[each.stamps == latest]
    return newest._replace(values=values)


def _is_in_scope(named: Named, at: Location | None) -> bool:
    start = named.location
    if start is None or at is None:
        return start is None
    return start.file == at.file and start.line <= at.line <= named.last_line


def _arguments(stepper: Stepper) -> Iterator[tuple[str, Reading]]:
    for parameter in stepper.launch.binary.signature.explicit:
        if parameter.kind is Kind.VALUE:
            size = parameter.type.size
            data = np.frombuffer(stepper.launch.arguments, np.uint8, size, parameter.offset)
            values = typed(data[np.newaxis], np.ones((1, size)), parameter.type, ())
            yield parameter.name, Reading(values.reshape(values.shape[1:]), per_lane=False)


def _read(named: Named, stepper: Stepper) -> _Candidate | None:
    """The variable's value. None if it has none yet, or if the code has no use for it."""
    variables = stepper.launch.binary.variables
    if named.home and not named.home.size:  # Dynamic shared memory is as long as the launch says.
        length = (stepper.launch.lds_bytes - named.home.address) // named.type.size
        home = replace(named.home, size=length * named.type.size)
        return _in_memory(replace(named, shape=(length,)), home, stepper) if length else None
    if named.home and named.home in variables:
        return _in_memory(named, named.home, stepper)
    if named.home:
        placed = [each for each in variables if _is_same(each, named.home)]
        return _in_memory(named, placed[0], stepper) if len(placed) == 1 else None
    homes = {each.name: each.address for each in variables}
    if not all(home_of(register) in homes for register, _ in named.words):
        return None
    starts = np.array([homes[home_of(register)] + _WORD * n for register, n in named.words])
    columns = starts[:, np.newaxis] + np.arange(min(_WORD, dtype_of(named.type).itemsize))
    data, stamps = (each[:, columns.ravel()] for each in stepper.memory(Space.PRIVATE))
    if not stamps.any():
        return None
    return _Candidate(named, typed(data, stamps, named.type, ()), stamps.max(axis=1))


def _is_same(placed: Variable, declared: Variable) -> bool:
    """The compiler packs private variables anew, so their addresses tell nothing."""
    if placed.space is Space.PRIVATE:
        return (placed.name, placed.size) == (declared.name, declared.size)
    return placed.space is Space.LOCAL and placed == declared


def _in_memory(named: Named, home: Variable, stepper: Stepper) -> _Candidate:
    columns = slice(home.address, home.address + math.prod(named.shape) * named.type.size)
    data, stamps = (each[:, columns] for each in stepper.memory(home.space))
    values = typed(data, stamps, named.type, named.shape)
    if home.space is Space.LOCAL:
        values = values.reshape(values.shape[1:])
    return _Candidate(named, values, stamps.max(axis=1, initial=0))


def typed(
    data: NDArray[np.uint8], stamps: NDArray[Any], type: DataType, shape: tuple[int, ...]
) -> Masked:
    """Typed values from a row of bytes for each lane. What was never written is masked."""
    dtype, full = dtype_of(type), (len(data), *shape, -1)
    numbers = np.array(data, order="C").view(dtype).reshape(full)
    is_unset = _unset(stamps.reshape(*numbers.shape, dtype.itemsize), dtype)
    lanes = slice(type.lanes) if type.lanes > 1 else 0
    return np.ma.MaskedArray(numbers[..., lanes], is_unset[..., lanes])


def _unset(stamps: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """From the stamps of each value's bytes, along the last axis. A struct has a mask by field."""
    if dtype.subdtype:
        element, shape = dtype.subdtype
        return _unset(stamps.reshape(*stamps.shape[:-1], *shape, element.itemsize), element)
    if not dtype.fields:
        return np.asarray(stamps.max(axis=-1) == 0)
    mask: NDArray[Any] = np.empty(stamps.shape[:-1], np.ma.make_mask_descr(dtype))
    for name, (field, offset, *_) in dtype.fields.items():
        mask[name] = _unset(stamps[..., offset : offset + field.itemsize], field)
    return mask
