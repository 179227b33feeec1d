"""What a sweep returns."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from itertools import product
from typing import Any, overload

from gpukern.core.diagnostics import Error, did_you_mean
from gpukern.isa.disassembly import Stats
from gpukern.runtime.errors import NotFound
from gpukern.runtime.geometry import Sizes
from gpukern.runtime.kernel import Kernel
from gpukern.timing import Profile
from gpukern.views.display import has_widgets, show_live
from gpukern.views.sweep import SweepView

_PROFILE_COLUMNS = (
    *("seconds", "cycles", "bound", "occupancy", "occupancy_limit", "lane_utilization"),
    *("bytes_requested", "bytes_moved", "transactions", "lds_conflicts"),
)


@dataclass(frozen=True)
class SweepRow:
    """One variant. `row["TILE"]` gives the value of a define or a constant."""

    kernel: str | None
    target: str
    card: str | None
    """None if there is no such target."""
    options: str
    """The options as they were given, without the defines."""
    defines: dict[str, Any]
    constants: dict[str, Any]
    global_size: Sizes | None
    local_size: Sizes | None
    stats: Stats | None = field(repr=False)
    """None if the variant did not compile."""
    profile: Profile | None
    """None if the variant did not run."""
    error: str | None
    mismatch: str | None
    """How the variant's results differ from the others', or from the expected ones."""
    _build: Callable[[], Kernel] | None = field(default=None, repr=False, compare=False)

    @cached_property
    def compiled(self) -> Kernel | None:
        """The variant's kernel, which the first look builds again. None if it did not compile."""
        return self._build() if self._build and self.stats else None

    def __getstate__(self) -> dict[str, Any]:
        """A kernel cannot be pickled, so a pickled row has no `compiled`."""
        return {each.name: getattr(self, each.name) for each in fields(self) if each.compare}

    def __getitem__(self, name: str) -> Any:
        values = self.__getstate__() | self.defines | self.constants
        if name not in values:
            hint = did_you_mean(str(name), values, f"it has {', '.join(values)}")
            raise NotFound(f"a row has no {name!r}", hint=hint)
        return values[name]

    def to_dict(self) -> dict[str, Any]:
        """Flat: its choices, its stats, the main figures of its profile, and what went wrong."""
        choices = {"kernel": self.kernel, "target": self.target, "card": self.card}
        choices |= {"options": self.options} | self.defines | self.constants
        facts: dict[str, Any] = {"global_size": self.global_size, "local_size": self.local_size}
        if self.profile:
            facts |= {name: getattr(self.profile, name) for name in _PROFILE_COLUMNS}
            facts |= {f"stall_{reason}": n for reason, n in self.profile.stalls.items()}
        if self.stats:
            facts |= self.stats.to_dict()
        facts |= {"error": self.error, "mismatch": self.mismatch}
        # A constant may well be called `waves` or `error`.
        return choices | {name + "_" * (name in choices): value for name, value in facts.items()}


class Sweep(Sequence[SweepRow]):
    """The rows of `gk.sweep`, in the order of their combinations."""

    def __init__(
        self, rows: list[SweepRow], axes: list[str], is_compared: bool, is_search: bool = False
    ) -> None:
        """In a search, the first row is the kernel as it was."""
        self._rows, self._axes = rows, axes
        self._is_compared, self._is_search = is_compared, is_search

    @overload
    def __getitem__(self, index: int) -> SweepRow: ...
    @overload
    def __getitem__(self, index: slice) -> list[SweepRow]: ...
    def __getitem__(self, index: int | slice) -> SweepRow | list[SweepRow]:
        return self._rows[index]

    def __len__(self) -> int:
        return len(self._rows)

    def _fastest(self) -> int | None:
        times = {
            number: row.profile.seconds
            for number, row in enumerate(self._rows)
            if row.profile and not (row.error or row.mismatch)
        }
        return min(times, key=times.__getitem__, default=None)

    @property
    def best(self) -> SweepRow:
        """The row with the shortest estimated time, of those with no error and no mismatch."""
        number = self._fastest()
        if number is None:
            problem = self._rows[0].error or self._rows[0].mismatch
            raise Error(f"no variant of this sweep worked. The first says:\n{problem}")
        return self._rows[number]

    @property
    def agrees(self) -> bool:
        """Whether no row has a mismatch."""
        return not any(row.mismatch for row in self._rows)

    def to_pandas(self) -> Any:
        """A `pandas.DataFrame` of each row's `to_dict()`. A size of one dimension is a number."""
        try:
            pandas = importlib.import_module("pandas")
        except ImportError:
            hint = "run 'pip install pandas', or use each row's to_dict()"
            raise Error("to_pandas needs pandas, which is not installed", hint=hint) from None
        records = [row.to_dict() for row in self._rows]
        for record, name in product(records, ("global_size", "local_size")):
            if isinstance(record[name], tuple) and len(record[name]) == 1:
                (record[name],) = record[name]
        fullest = max(records, key=len)  # A row that failed lacks some columns.
        return pandas.DataFrame(records, columns=list(fullest))

    def _view(self) -> SweepView:
        return SweepView(
            self._rows, self._axes, self._fastest(), self._is_compared, self._is_search
        )

    def __repr__(self) -> str:
        return self._view().text()

    def _repr_html_(self) -> str:
        return str(self._view().page())

    def _ipython_display_(self) -> None:
        if not has_widgets():
            raise NotImplementedError  # IPython then takes the other forms.
        from gpukern.views.sweep_widget import SweepWidget  # anywidget is slow to import.

        show_live(
            repr(self), self._repr_html_(), "sweep.js", lambda name: SweepWidget(self._view(), name)
        )
