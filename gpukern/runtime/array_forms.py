"""What a Python kernel's build must know of its arrays: strides, lengths and overlaps."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from gpukern.core.diagnostics import LaunchError
from gpukern.core.words import counted
from gpukern.frontends.dsl.forms import ArrayOf, Form
from gpukern.frontends.typed.types import INT, Number
from gpukern.runtime.dtypes import describe
from gpukern.runtime.strides import layout_of
from gpukern.runtime.wrappers import array_of, arrays_of

Axes = Collection[tuple[str, int]]
"""Each with its parameter's name."""


def fitted(name: str, form: Form, value: object, sized: Axes, matched: Axes) -> Form:
    """The form for this argument.

    The lengths of the `sized` axes are compiled in, and those of the `matched` ones that are 1.
    """
    array = array_of(value)
    if not isinstance(form, ArrayOf):
        return form
    if array is None or (form.dimensions > 1 and array.ndim < form.dimensions):
        if any(each == name for each, _ in sized):
            wanted = f"an array of {counted(form.dimensions, 'dimension')}"
            message = f"argument '{name}' takes {wanted}, but got {describe(value)}"
            raise LaunchError(message, hint="check the order of the arguments")
        return form
    size = form.element.size
    shape = array.shape if form.dimensions > 1 else (array.nbytes // size,)
    lengths = tuple(
        (axis, length)
        for axis, length in enumerate(shape)
        if (name, axis) in sized or (length == 1 and (name, axis) in matched)
    )
    is_strided = not array.flags.c_contiguous and bool(layout_of(array, form.dimensions, size))
    return replace(form, is_strided=is_strided, lengths=lengths)


def check_arrays(arguments: Mapping[str, object], declared: Mapping[str, Form]) -> None:
    for name, each in arguments.items():
        if isinstance(each, np.ndarray) and each.size > INT.maximum:
            message = f"'{name}' has {each.size:,} elements, too many for a Python int's 32 bits"
            raise LaunchError(message, hint="launch on a part of it at a time")
        form = declared.get(name)
        if isinstance(each, np.ndarray | np.void) and form:
            _check_type(name, each.dtype, form)


def _check_type(name: str, given: np.dtype[np.generic], form: Form) -> None:
    """OpenCL C takes an array of the other signedness, but Python would see other values."""
    type = form.element if isinstance(form, ArrayOf) else getattr(form, "type", None)
    if isinstance(type, Number):
        wanted = np.dtype(type.dtype)
        kinds = {given.kind, wanted.kind}
        is_other = given.itemsize == wanted.itemsize and len(kinds) > 1 and kinds < set("biu")
        hint = f"change the annotation, or pass {name}.view(np.{wanted}) to keep the bits"
    else:
        wanted = np.dtype(getattr(type, "dtype", given))
        is_other, hint = wanted != given, "change the annotation, or convert it with astype"
    if is_other:
        message = f"argument '{name}' is annotated as {wanted}, but the array holds {given}"
        raise LaunchError(message, hint=hint)


def overlapping(
    arguments: Mapping[str, object], forms: Mapping[str, Form], written: frozenset[str]
) -> set[str]:
    """The names of the arrays that may share memory with another, where one of them is written."""
    found = arrays_of(arguments).items()
    arrays = {name: each for name, each in found if isinstance(forms[name], ArrayOf)}
    copied = {
        name
        for name, each in arrays.items()
        if not (each.flags.c_contiguous or getattr(forms[name], "is_strided", False))
    }
    shared: set[str] = set()
    for target, other in itertools.permutations(arrays, 2):
        if target not in written or not np.may_share_memory(arrays[target], arrays[other]):
            continue
        if not copied & {target, other}:
            shared |= {target, other}
        elif np.shares_memory(arrays[target], arrays[other]):
            name = min(copied & {target, other})
            message = f"'{target}' is written and overlaps '{other}', but '{name}' must be copied"
            hint = f"no strides describe '{name}': annotate all its dimensions, or pass a .copy()"
            raise LaunchError(message, hint=hint)
    return shared
