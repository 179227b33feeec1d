"""What follows a dot: an array's shape, a vector's lanes, an image's size, a module's names."""

from __future__ import annotations

from functools import partial

import numpy as np

from gpukern.core.abi import ImageWord
from gpukern.core.diagnostics import Error, did_you_mean
from gpukern.frontends.dsl import language, operators, vectors
from gpukern.frontends.dsl.context import Context
from gpukern.frontends.dsl.values import Known, Live, Value, View, describe, is_number, tuple_of
from gpukern.frontends.typed import tree
from gpukern.frontends.typed.types import INT, Image, Number


def read(cx: Context, owner: Value, name: str) -> Value:
    if isinstance(owner, Known):
        return _of_object(cx, owner.value, name)
    if isinstance(owner, Live) and owner.type.lanes > 1 and name != "dtype":
        return vectors.pick(cx, owner, vectors.named(cx, owner, name))
    known = _attributes(cx, owner)
    if name not in known:
        hint = f"it has {', '.join(f'.{each}' for each in known) or 'no attributes'}"
        hint += "; convert it with a type, as in gk.f32(x)" * (name == "astype")
        raise cx.error(f"{describe(owner)} has no '.{name}' in a kernel", hint)
    return known[name]


def _of_object(cx: Context, owner: object, name: str) -> Value:
    try:
        return Known(cx.unit.captures.read(owner, name, partial(getattr, owner, name), cx.at))
    except Error as error:
        raise cx.error(error.diagnostics[0].message, error.diagnostics[0].hint) from None
    except Exception:
        shown = getattr(owner, "__name__", describe(Known(owner)))
        hint = did_you_mean(name, dir(owner), "check its spelling")
        raise cx.error(f"{shown} has no attribute '{name}'", hint) from None


def _attributes(cx: Context, owner: Value) -> dict[str, Value]:
    if isinstance(owner, View):
        return {
            "shape": tuple_of(owner.shape),
            "size": operators.accumulate(cx, "*", owner.shape),
            "ndim": Known(len(owner.shape)),
            "dtype": _spelling(owner.element),
        }
    if isinstance(owner, Live) and isinstance(owner.type, Image):
        height, width = (
            Live(tree.ImageFact(INT, cx.at, owner.expression, word), is_weak=True, is_natural=True)
            for word in (ImageWord.HEIGHT, ImageWord.WIDTH)
        )
        return {"shape": tuple_of([height, width]), "height": height, "width": width}
    if isinstance(owner, Live) and is_number(owner):
        return {"dtype": _spelling(owner.number)}
    return {}


def _spelling(type: Number) -> Known:
    dtype = np.dtype(type.dtype)
    return Known(dtype if type.lanes == 1 else language.Vector(dtype, type.lanes))
