"""NumPy has no bfloat16 of its own, and `ml_dtypes` takes most of a second to import."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpukern.core.diagnostics import Error


def bfloat16() -> np.dtype[Any]:
    """After this call, NumPy also knows the dtype by its name."""
    try:
        import ml_dtypes
    except ImportError:
        message = "bfloat16 needs ml_dtypes, which is not installed"
        raise Error(message, hint="pip install ml-dtypes") from None
    dtype: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return dtype
