"""Assignable variables on top of a builder: the SSA construction for structured control flow.

The caller says up front which variables a branch or a loop may assign; those become its results and
parameters (Brandis and Mössenböck's single-pass method).
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Generic, TypeVar

from gpukern.ir.builder import Builder, Values
from gpukern.ir.model import Value

Key = TypeVar("Key", bound=Hashable)


class Variables(Generic[Key]):
    def __init__(self, builder: Builder, initial: Callable[[Key], Value]) -> None:
        self._builder = builder
        self._initial = initial
        self._current: dict[Key, Value] = {}
        self._loop_results: list[Sequence[Key]] = []

    def __getitem__(self, key: Key) -> Value:
        if key not in self._current:
            self._current[key] = self._initial(key)
        return self._current[key]

    def __setitem__(self, key: Key, value: Value) -> None:
        self._current[key] = value

    def read(self, keys: Iterable[Key]) -> list[Value]:
        return [self[key] for key in keys]

    def assign(self, keys: Iterable[Key], values: Values) -> None:
        self._current.update(zip(keys, values, strict=True))

    def if_(
        self,
        condition: Value,
        assigned: Sequence[Key],
        then: Callable[[], None],
        otherwise: Callable[[], None],
    ) -> None:
        before = self.read(assigned)

        def arm(build: Callable[[], None]) -> Values:
            self.assign(assigned, before)
            build()
            return self.read(assigned)

        after = self._builder.if_(condition, lambda: arm(then), lambda: arm(otherwise))
        self.assign(assigned, after)

    def loop(
        self,
        carried: Sequence[Key],
        results: Sequence[Key],
        build: Callable[[], None],
        unroll: int | None,
    ) -> None:
        """`carried` keep their values from round to round, and `results` after the loop."""

        def body(params: Values) -> Values:
            self.assign(carried, params)
            build()
            return self.read(carried)

        types = [value.type for value in self.read(results)]
        self._loop_results.append(results)
        self.assign(results, self._builder.loop(self.read(carried), body, types, unroll))
        self._loop_results.pop()

    def break_if(self, condition: Value) -> None:
        self._builder.break_if(condition, self.read(self._loop_results[-1]))
