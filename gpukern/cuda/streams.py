"""Streams, which do nothing since launches are synchronous, and events on a model's clock."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from weakref import WeakSet

from gpukern.core.diagnostics import Error
from gpukern.runtime.run import Run


class Stream:
    def synchronize(self) -> None:
        """Does nothing."""

    @contextmanager
    def auto_synchronize(self) -> Iterator[Stream]:
        yield self

    def add_callback(self, callback: Callable[..., object], arg: object = None) -> None:
        """Calls it at once."""
        callback(self, 0, arg)


class _Clock:
    """The chip's time, as the profiles estimate it. It runs only while an event can read it."""

    def __init__(self) -> None:
        self.seconds, self.readers = 0.0, WeakSet[Event]()

    def add(self, run: Run) -> None:
        if self.readers:
            self.seconds += run.profile.seconds


class Event:
    """A moment on the chip's estimated clock. Only launches take time: copies take none."""

    def __init__(self, timing: bool = True) -> None:
        self._seconds: float | None = None

    def record(self, stream: object = 0) -> None:
        self._seconds = clock.seconds
        clock.readers.add(self)

    def elapsed_time(self, evtend: Event) -> float:
        """The milliseconds from this event to that one."""
        end = getattr(evtend, "_seconds", None)
        if self._seconds is None or end is None:
            raise Error("elapsed_time needs two recorded events", hint="call .record() on each")
        return 1000 * float(end - self._seconds)

    def synchronize(self) -> None:
        """Does nothing."""

    def wait(self, stream: object = 0) -> None:
        """Does nothing."""

    def query(self) -> bool:
        """Whether all before it has ended, which it always has."""
        return True


clock = _Clock()


def synchronize() -> None:
    """Does nothing: a launch has ended when it returns."""
