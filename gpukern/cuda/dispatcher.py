"""`cuda.jit`: a Python kernel with Numba's typing, its signatures and its square brackets."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from gpukern.compiler import Job
from gpukern.core.chips import Chip, divide_up
from gpukern.core.diagnostics import CompileError, LaunchError, did_you_mean
from gpukern.core.options import parse_options
from gpukern.cuda import types
from gpukern.cuda.devices import default_chip
from gpukern.cuda.streams import Stream, clock
from gpukern.families import find_chip
from gpukern.frontends.dsl import forms
from gpukern.frontends.dsl.source import Definition, define, mark_as
from gpukern.runtime.dtypes import describe
from gpukern.runtime.errors import NotFound, WrongUse
from gpukern.runtime.kernel import Configured
from gpukern.runtime.pickling import ByValue
from gpukern.runtime.python import Forms, PythonKernel, declared_forms
from gpukern.runtime.run import Run
from gpukern.runtime.settings import whole_number

_FORALL_BLOCK = 256
_WITHOUT_EFFECT = (
    "inline",
    "forceinline",
    "debug",
    "opt",
    "lineinfo",
    "cache",
    "lto",
    "boundscheck",
    "launch_bounds",
    "max_registers",
    "nopython",
)
"""These tune NVIDIA's compiler. None changes a result."""


class DeviceFunction(ByValue):
    """A function that kernels call. Called from the host, it runs as plain Python."""

    def __init__(self, definition: Definition) -> None:
        self.py_func, self.__name__ = definition.function, definition.name
        mark_as(self, definition)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.py_func(*args, **kwargs)

    def __getitem__(self, configuration: object) -> Any:
        message = f"'{self.__name__}' is a device function, and cannot be launched"
        raise WrongUse(message, hint="call it from a kernel, or leave out device=True")

    def __repr__(self) -> str:
        return f"<device function {self.__name__}>"


class Dispatcher(PythonKernel):
    """A kernel in Numba's spelling. Launch it as `kernel[blocks, threads](*arguments)`.

    Another kernel can also call it, as a device function.
    """

    def __init__(self, overloads: Sequence[Definition], template: Job) -> None:
        """There is a definition for each signature, or one for any arguments."""
        first, has_choice = overloads[0], len(overloads) > 1
        definition = replace(first, annotations={}) if has_choice else first
        self._choices = [tuple(declared_forms(each).values()) for each in overloads if has_choice]
        self.py_func = definition.function
        mark_as(self, definition)
        super().__init__(definition, template, None)

    def _build_if_settled(self) -> None:
        """With no signature, it may be meant as a device function."""
        if self._declared or self._shown is not None:
            super()._build_if_settled()

    def _forms(self, given: Mapping[str, object]) -> Forms:
        found = super()._forms(given)
        if not self._choices:
            return found
        fitting = [each for each in self._choices if _arrays(each) == _arrays(found)]
        if not fitting:
            got = ", ".join(describe(given[name]) for name in self._parameters)
            hint = "convert the arrays with .astype(...), or leave the signatures out"
            raise LaunchError(f"no signature of '{self.name}' takes {got}", hint=hint)
        values = [given[name] for name in self._parameters]
        return min(fitting, key=lambda each: sum(map(_conversion_cost, values, each)))

    def __getitem__(self, configuration: object) -> Configured:
        """`kernel[blocks, threads]`. A stream and the bytes of dynamic shared memory may follow."""
        if not isinstance(configuration, tuple) or not 2 <= len(configuration) <= 4:
            raise self._unconfigured()
        grid, block, stream, *shared = (*configuration, 0)[: max(len(configuration), 3)]
        if not (isinstance(stream, Stream | None) or whole_number(stream) == 0):
            message = f"the third item in the square brackets is a stream, not {describe(stream)}"
            hint = f"bytes of shared memory come fourth: {self.name}[blocks, threads, 0, bytes]"
            raise WrongUse(message, hint=hint)
        return super().__getitem__((grid, block, *shared))

    def forall(self, ntasks: int, tpb: int = 0, stream: Any = 0, sharedmem: int = 0) -> Configured:
        """A launch of at least `ntasks` threads, in blocks of `tpb`, or else of 256."""
        count, block = whole_number(ntasks), whole_number(tpb or _FORALL_BLOCK)
        if count is None or block is None or count < 0 or block < 1:
            message = f"forall cannot take {describe(ntasks)} tasks in blocks of {describe(tpb)}"
            raise LaunchError(message, hint="both are whole numbers")
        return self[divide_up(count, block), block, stream, sharedmem]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Run:
        if kwargs.get("global_size") is None:
            raise self._unconfigured()
        run = super().__call__(*args, **kwargs)
        clock.add(run)
        return run

    def __getattr__(self, name: str) -> NoReturn:
        hint = "a kernel has .isa, .il and .stats, and shows itself in a notebook"
        raise NotFound(f"a kernel has no '.{name}' here", hint=hint)

    def _unconfigured(self) -> WrongUse:
        hint = f"write {self.name}[blocks, threads](...), or {self.name}.forall(n)(...)"
        return WrongUse(f"'{self.name}' needs its grid and its block", hint=hint)

    def _usage(self, sizes: str = "") -> str:
        return f"call it as {self.name}[blocks, threads]({', '.join(self._parameters)})"


def _arrays(signature: Forms) -> list[object]:
    return [isinstance(f, forms.ArrayOf) and (f.element, f.dimensions) for f in signature]


def _conversion_cost(value: object, form: forms.Form) -> int:
    """Numba takes the signature that needs the fewest conversions, and safe ones first."""
    if not isinstance(form, forms.Single):
        return 0
    given, wanted = np.asarray(value).dtype, np.dtype(getattr(form.type, "dtype", object))
    is_unsafe = not np.can_cast(given, wanted)
    return bool(given != wanted) + 100 * (given.kind != wanted.kind) + 10_000 * is_unsafe


def jit(
    func_or_sig: Any = None,
    device: bool = False,
    *,
    target: str | Chip | None = None,
    options: str | Sequence[str] = "",
    fastmath: object = False,
    link: Sequence[object] | None = None,
    **others: object,
) -> Any:
    """Makes a kernel of a Python function, or with `device=True` a function that kernels call.

    It takes a signature or a list of them, as Numba's does. `target` and `options` are those of
    `gk.kernel`; the default chip is gfx1100.
    """
    if link:
        hint = "write the function with device=True, or the whole kernel in a %%cuda cell"
        raise CompileError("cuda.jit cannot link CUDA files", hint=hint)
    for name in others.keys() - set(_WITHOUT_EFFECT):
        hint = did_you_mean(name, [*_WITHOUT_EFFECT, "device", "fastmath"], "leave it out")
        raise CompileError(f"cuda.jit has no option '{name}'", hint=hint)
    chip = default_chip() if target is None else find_chip(target)
    parsed = parse_options(
        [*parse_options(options).words, *["-cl-fast-relaxed-math"] * bool(fastmath)]
    )
    has_signature = types.is_signature(func_or_sig)
    signatures = func_or_sig if isinstance(func_or_sig, list) else [func_or_sig] * has_signature

    def decorate(function: Callable[..., Any]) -> DeviceFunction | Dispatcher:
        plain = define(getattr(function, "py_func", function), reads_annotations=False)
        overloads = [_with_signature(plain, each) for each in signatures] or [plain]
        if device and len(overloads) > 1:
            hint = "leave them out: it is compiled for each call's types"
            raise CompileError(
                "a device function takes one signature", plain.locate(plain.node), hint
            )
        if device:
            return DeviceFunction(overloads[0])
        return Dispatcher(overloads, Job(plain.file, "numba", chip, parsed, only=plain.name))

    return decorate if has_signature or func_or_sig is None else decorate(func_or_sig)


def _with_signature(plain: Definition, signature: object) -> Definition:
    try:
        annotations = types.annotations_of(signature, [*plain.signature.parameters])
    except CompileError as error:
        (first,) = error.diagnostics
        raise CompileError(first.message, plain.locate(plain.node), first.hint) from None
    return replace(plain, annotations=annotations)
