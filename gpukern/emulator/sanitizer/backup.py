"""Copies of the arrays that a checked launch writes, so that it can be run again."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from gpukern.emulator.memory import Region


class Backup:
    def __init__(self) -> None:
        self._copies: dict[Region, tuple[NDArray[np.uint8], NDArray[np.uint8]]] = {}

    def add(self, regions: Iterable[Region]) -> None:
        """Those that are new here must be as the launch found them."""
        for region in regions:
            if region not in self._copies and region.data is not None:
                self._copies[region] = region.data, region.data.copy()

    def restore(self) -> None:
        for data, copy in self._copies.values():
            data[:] = copy

    @contextmanager
    def restored(self) -> Iterator[None]:
        """Only for a while: what memory holds now comes back."""
        now = Backup()
        now.add(self._copies)
        self.restore()
        try:
            yield
        finally:
            now.restore()
