"""Faults where `math`'s functions raise. NumPy's give NaN or infinity instead, as a kernel's do."""

from __future__ import annotations

from collections.abc import Sequence

from gpukern.core.guards import Rule
from gpukern.frontends.dsl.context import Context
from gpukern.frontends.dsl.values import Live

# For each function, by its OpenCL C name: the arguments for which Python raises.
_OUTSIDE = {
    "sqrt": "x0 < 0",
    **dict.fromkeys(("log", "log2", "log10"), "x0 <= 0"),
    "log1p": "x0 <= -1",
    **dict.fromkeys(("asin", "acos"), "1 < abs(x0)"),
    "acosh": "x0 < 1",
    "atanh": "1 <= abs(x0)",
    **dict.fromkeys(("sin", "cos", "tan"), "abs(x0) == inf"),
    **dict.fromkeys(("exp", "expm1"), "709.782712893384 < x0 < inf"),
    "exp2": "1024 <= x0 < inf",
    **dict.fromkeys(("sinh", "cosh"), "710.4758600739439 < abs(x0) < inf"),
    **dict.fromkeys(("fmod", "remainder"), "(x1 == 0 or abs(x0) == inf) and x0 == x0 and x1 == x1"),
}
_BY_RESULT = ("pow", "rsqrt", "tgamma", "lgamma", "ldexp")
"""As in CPython, these fail if they make a NaN of numbers, or an infinity of finite ones."""
_PYTHONS_NAMES = {"tgamma": "gamma"}


def checked(cx: Context, name: str, arguments: Sequence[Live], result: Live) -> Live:
    """`result`, once a guard has seen that Python would give one. The arguments are held."""
    if cx.unit.is_numba:  # Its `math` gives NaN or infinity on a GPU.
        return result
    names = [f"x{number}" for number in range(len(arguments))]
    if name in _BY_RESULT:
        result, last = Live(cx.once(result.expression), result.is_weak), f"x{len(names)}"
        floats = [x for x, each in zip(names, arguments, strict=True) if each.number.is_float]
        is_number = " and ".join(f"{x} == {x}" for x in floats)
        is_finite = " and ".join(f"abs({x}) < inf" for x in floats)
        outside = f"{last} != {last} and {is_number} or abs({last}) == inf and {is_finite}"
        arguments = [*arguments, result]
    elif name in _OUTSIDE:
        outside = _OUTSIDE[name]
    else:
        return result
    shown = ", ".join(f"{{{number}}}" for number in range(len(names)))
    message = f"computes {_PYTHONS_NAMES.get(name, name)}({shown}), which is undefined or too large"
    hint = "Python raises here: test the argument first, or use NumPy, which gives NaN or infinity"
    cx.guard(Rule.of(f"not ({outside})", message, hint, *names), *arguments)
    return result
