"""For functions of our own that are written in Python, such as those of `gpukern.cuda`."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, NoReturn, TypeVar

import numpy as np

from gpukern.core.diagnostics import Error
from gpukern.frontends.dsl import source

_Function = TypeVar("_Function", bound=Callable[..., Any])


def only_in_a_kernel(name: str) -> Error:
    hint = "use it in a function marked @cuda.jit, and launch that as kernel[blocks, threads](...)"
    return Error(f"{name} works only inside a kernel", hint=hint)


def built_in(function: _Function) -> _Function:
    """Like `gk.function`, but its code, its errors and its faults belong to the caller's line."""
    definition = source.mark(function, inline=True)
    definition.annotations = {}  # They are for editors, and convert nothing.
    definition.is_built_in = definition.boxes_numbers = True

    @wraps(function)
    def on_the_host(*args: object, **kwargs: object) -> NoReturn:
        raise only_in_a_kernel(function.__name__)

    definition.wrapper = wrapper = on_the_host
    return wrapper  # type: ignore[return-value]


def refuse(message: str, hint: str) -> None:
    """In a kernel, a `CompileError` if this call is compiled."""
    raise Error(message, hint=hint)


def is_float(value: object) -> bool:
    """In a kernel, the answer is a constant."""
    return isinstance(value, float | np.floating)


class Computed:
    """A name that stands for a call, as `cuda.laneid` does."""

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        self.function, self.arguments = function, arguments
