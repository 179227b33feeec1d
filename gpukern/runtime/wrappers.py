"""Arguments that a plain array or number cannot express."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray


@dataclass(frozen=True)
class Local:
    """For a `__local` pointer: this many bytes of LDS in each work-group."""

    nbytes: int


@dataclass(frozen=True, eq=False)
class Raw:
    """Passes any array as its bytes, whatever the parameter's type."""

    array: NDArray[Any]
