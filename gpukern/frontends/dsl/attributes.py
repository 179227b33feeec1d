"""What follows a dot: an array's shape, a vector's lanes, an image's size, a module's names."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from gpukern.core.abi import ImageWord
from gpukern.core.diagnostics import Error, did_you_mean
from gpukern.frontends.dsl import (
    arrays,
    calls,
    complexes,
    language,
    numbers,
    registry,
    vectors,
    views,
)
from gpukern.frontends.dsl.context import Context
from gpukern.frontends.dsl.forms import ComplexType, Element, RecordType
from gpukern.frontends.dsl.values import (
    Array,
    Complex,
    Known,
    Live,
    Method,
    NamedFields,
    Tile,
    Value,
    View,
    describe,
    is_array,
    is_number,
    tuple_of,
)
from gpukern.frontends.typed import tree
from gpukern.frontends.typed.types import INT, Image, Number

_OF_NUMBERS: dict[str, object] = {"astype": np.astype, "conj": np.conj, "conjugate": np.conj}
_OF_SCALARS = {"view": np.generic.view, "bit_count": int.bit_count, "bit_length": int.bit_length}
_LIKE_FUNCTIONS = (
    "sum prod mean var std min max argmin argmax any all dot cumsum cumprod clip round copy ravel "
    "argsort trace swapaxes nonzero"
)
_METHODS = "fill flatten reshape transpose sort view"
_OF_ARRAYS = _OF_NUMBERS | {
    name: getattr(home, name)
    for home, names in ((np, _LIKE_FUNCTIONS), (np.ndarray, _METHODS))
    for name in names.split()
}
_COMPUTED = {"real": np.real, "imag": np.imag, "T": np.transpose, "flat": np.ravel}


def read(cx: Context, owner: Value, name: str) -> Value:
    is_real = isinstance(owner, View) and isinstance(owner.element, Number)
    if is_real and name in ("conj", "conjugate"):
        return Method((owner,), np.real)  # NumPy gives a real array itself, and no copy.
    if is_array(owner) and name in _OF_ARRAYS:
        return Method((owner,), _OF_ARRAYS[name])
    if isinstance(owner, Known):
        return _of_object(cx, owner.value, name)
    if isinstance(owner, Live) and owner.type.lanes > 1 and name != "dtype":
        return vectors.pick(cx, owner, vectors.named(cx, owner, name))
    if isinstance(owner, View) and (found := member(cx, owner, name)):
        return arrays.load(cx, found)
    known = _attributes(cx, owner)
    if name not in known:
        names = [*known, *getattr(getattr(owner, "element", None), "members", ())]
        listed = f"it has {', '.join(f'.{each}' for each in names) or 'no attributes'}"
        if is_array(owner):
            listed += ", and methods such as .sum() and .mean(): see docs/arrays.md"
            listed = f"write np.{name}(...)" if registry.find(getattr(np, name, None)) else listed
        raise cx.error(f"{describe(owner)} has no '.{name}' in a kernel", listed)
    return known[name]()


def member(cx: Context, array: View, name: str) -> View | None:
    """The field that `array.name` views, if it is one."""
    element = array.element
    if isinstance(element, ComplexType) and name in ("real", "imag"):
        return views.complex_part(cx, array, int(name == "imag"))
    if not (isinstance(element, RecordType) and name in element.members):
        return None
    if array.shape and name in ("shape", "size", "ndim", "dtype"):
        return None
    if hasattr(np.recarray if array.shape else np.record, name) and not cx.unit.is_numba:
        raise cx.error(f"in NumPy, '.{name}' is not this field", f"write ['{name}']")
    return views.field(cx, array, name)


def _of_object(cx: Context, owner: object, name: str) -> Value:
    try:
        return Known(cx.unit.captures.read(owner, name, partial(getattr, owner, name), cx.at))
    except Error as error:
        raise cx.error(error.diagnostics[0].message, error.diagnostics[0].hint) from None
    except Exception:
        shown = getattr(owner, "__name__", describe(Known(owner)))
        hint = did_you_mean(name, dir(owner), "check its spelling")
        raise cx.error(f"{shown} has no attribute '{name}'", hint) from None


def _attributes(cx: Context, owner: Value) -> dict[str, Callable[[], Value]]:
    computed = {n: partial(calls.call, cx, Known(f), [owner], {}) for n, f in _COMPUTED.items()}
    if isinstance(owner, Array):
        own: dict[str, Callable[[], Value]] = {"dtype": partial(_spelling, owner.element)}
        if not owner.shape:
            return own | {"copy": partial(Method, (owner,), np.copy)}
        shape = owner.shape
        return {
            "shape": partial(tuple_of, shape),
            "size": partial(arrays.size_of, cx, shape),
            "ndim": partial(Known, len(shape)),
            **own,
            **computed,
        }
    if isinstance(owner, NamedFields):
        return {n: partial(owner.parts.__getitem__, at) for at, n in enumerate(owner.names)}
    if isinstance(owner, Tile):
        return {"shape": partial(Known, owner.shape), "dtype": partial(_spelling, owner.element)}
    if isinstance(owner, Live) and isinstance(owner.type, Image):
        height, width = (
            Live(tree.ImageFact(INT, cx.at, owner.expression, word), is_weak=True, is_natural=True)
            for word in (ImageWord.HEIGHT, ImageWord.WIDTH)
        )
        shape = height, width
        return {"shape": partial(tuple_of, shape), "height": lambda: height, "width": lambda: width}
    if not (is_number(owner) or isinstance(owner, Complex)):
        return {}
    type = ComplexType(complexes.common(cx, [owner]).type) if isinstance(owner, Complex) else None
    return {
        "dtype": lambda: _spelling(type or numbers.lift(cx, owner).number),
        **{name: computed[name] for name in ("real", "imag")},
        "item": lambda: Method((owner,), _pythons_type(type or numbers.lift(cx, owner).number)),
        **{
            name: partial(Method, (owner,), each)
            for name, each in (_OF_NUMBERS | _OF_SCALARS).items()
        },
    }


def _pythons_type(element: Element) -> type:
    return type(np.zeros((), element.dtype).item())


def _spelling(type: Element) -> Known:
    dtype = np.dtype(type.dtype)
    return Known(dtype if type.lanes == 1 else language.Vector(dtype, type.lanes))
