"""Pickles what a notebook or a script has defined, which plain pickle would only name."""

from __future__ import annotations

import io
from contextlib import suppress
from typing import Any

import cloudpickle

from gpukern.core.diagnostics import CompileError
from gpukern.frontends.dsl.source import Definition, define_neighbour, definition_of
from gpukern.frontends.typed.types import Number, number


class ByValue:
    """An object that holds functions, and takes their code along whichever pickler gets it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return cloudpickle.loads, (dumps(self),)

    def __copy__(self) -> Any:
        other = object.__new__(type(self))
        other.__dict__.update(self.__dict__)
        return other


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    _caller: Definition | None = None

    def reducer_override(self, value: object) -> Any:
        self._caller = value if isinstance(value, Definition) else self._caller
        if isinstance(value, ByValue):
            return object.__new__, (type(value),), value.__getstate__()
        if isinstance(value, Number):  # Types are compared by identity.
            return number, (value.family, value.bits, value.lanes)
        # This attaches a function's source, which another process could not find for a cell.
        with suppress(CompileError):
            if not definition_of(value) and self._caller:
                define_neighbour(value, self._caller)
        return super().reducer_override(value)


def dumps(value: object) -> bytes:
    """For `pickle.loads`."""
    file = io.BytesIO()
    _Pickler(file).dump(value)
    return file.getvalue()
