"""The Python that cannot run on a GPU, and what to write instead."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from types import FunctionType, MethodType, ModuleType

from gpukern.core.diagnostics import CompileError
from gpukern.frontends.dsl import foreign_names, language, wave_names
from gpukern.frontends.dsl.context import Context
from gpukern.frontends.dsl.source import is_jitted
from gpukern.frontends.dsl.values import Known, Value, describe

_LIST = "use a tuple; for numbers that change, np.array([...]) or np.zeros(n, dtype)"
_LIBRARIES = ("numpy", "gpukern", "random")
_INSTEAD = {
    "sorted": "write np.sort(row)",
    "list": _LIST,
    "format": 'use an f-string, as in f"{x}"',
    "ndindex": "write a loop over range(...) for each axis",
    "diag": "loop over a[j, j]",
    "einsum": "write it with @, or with * and .sum(axis=...)",
    "linspace": "write start + step * np.arange(n)",
    "take": "write x[indices]",
    "nan_to_num": "write np.where(np.isnan(x), 0, x)",
    "pad": "make it with np.zeros, and assign to a slice",
    "bincount": "make the counts with np.zeros, and add to them in a loop",
    "histogram": "find each bin with np.searchsorted, and count it with gk.atomic_add",
}
_OUTER = "pass it as an argument; to change it, make it an element of an array"
_SYNTAX: tuple[tuple[tuple[type[ast.AST], ...], str, str], ...] = (
    ((ast.List, ast.ListComp), "make a list that is changed or passed on", _LIST),
    (
        (ast.GeneratorExp,),
        "keep a generator for later",
        "write tuple(... for ...), or sum(... for ...)",
    ),
    ((ast.Dict, ast.DictComp), "make a dict", "use separate variables, or an array"),
    ((ast.Set, ast.SetComp), "make a set", "use a tuple, as in 'x in (1, 2)'"),
    ((ast.Global, ast.Nonlocal), "change a variable outside it", _OUTER),
    ((ast.ClassDef,), "define a class", "use tuples or vectors"),
    ((ast.Import, ast.ImportFrom), "import", "import it outside the kernel"),
    ((ast.Raise,), "raise an exception", "write 'assert condition, \"message\"'"),
    ((ast.Try, ast.TryStar), "catch exceptions", "test the condition with 'if'"),
    ((ast.With, ast.AsyncWith), "use 'with'", "do that around the launch"),
    (
        (ast.Yield, ast.YieldFrom, ast.Await, ast.AsyncFunctionDef),
        "yield",
        "write the results to an array",
    ),
    ((ast.Match,), "use 'match'", "write if and elif"),
    ((ast.Delete,), "use 'del'", "leave it out: a value that is not used again costs nothing"),
    ((ast.NamedExpr,), "use ':='", "assign it in a statement of its own"),
)


def of_syntax(cx: Context, node: ast.AST) -> CompileError:
    for kinds, what, hint in _SYNTAX:
        if isinstance(node, kinds):
            return cx.error(f"a kernel cannot {what}", hint)
    return cx.error("a kernel cannot do this", "docs/dsl.md lists what it can")


def check_constant(cx: Context, value: Value) -> None:
    module = value.value if isinstance(value, Known) else None
    if isinstance(module, ModuleType) and module.__name__.startswith("numba.cuda"):
        hint = "write `from gpukern import cuda`, and use that"
        raise cx.error(f"this is Numba's own {module.__name__}, which is for NVIDIA's GPUs", hint)
    if isinstance(value, Known) and isinstance(value.value, list | set):
        hint = "it could change after compiling: make it a tuple or a NumPy array"
        raise cx.error(f"a kernel cannot use {describe(value)}", hint)


def mark(cx: Context) -> str:
    """The decorator for a function that this kernel calls."""
    return "@cuda.jit(device=True)" if cx.unit.is_numba else "@gk.function"


def foreign_hint(dotted: str) -> str:
    return foreign_names.hint_for(dotted, [*dir(language), *dir(wave_names)])


def is_foreign(called: object) -> bool:
    """Whether this function is of another library for GPUs."""
    homes = (getattr(each, "__module__", None) for each in (called, type(called)))
    is_theirs = any(str(each).partition(".")[0] in ("numba", "triton", "warp") for each in homes)
    return is_theirs and not is_jitted(called)


@contextmanager
def translating(cx: Context, node: ast.expr) -> Iterator[None]:
    """Gives an error about another library's name our word for that name."""
    try:
        yield
    except CompileError as error:
        name = ast.unparse(node)
        is_ours = cx.unit.is_numba and name.startswith("cuda.")
        if (hint := foreign_hint(name)) and not is_ours:
            error.diagnostics[0] = replace(error.diagnostics[0], hint=hint)
        raise


def of_call(cx: Context, function: Value) -> CompileError:
    called = function.value if isinstance(function, Known) else None
    name = getattr(called, "__name__", None)
    if not callable(called) or name is None:
        return cx.error(f"a kernel cannot call {describe(function)}", "is an operator missing?")
    library = (getattr(called, "__module__", None) or "").partition(".")[0]
    if hasattr(called, "with_options"):
        hint = "it is a kernel; mark a function that kernels call with @gk.function"
    elif library in ("numpy", "builtins", "") and name in _INSTEAD:
        hint = _INSTEAD[name]
    elif isinstance(called, FunctionType | MethodType) and library not in _LIBRARIES:
        hint = f"mark it with {mark(cx)}"
    else:
        hint = "write the loop, or call it outside; docs/dsl.md lists what a kernel can call"
    return cx.error(f"a kernel cannot call '{name}'", hint)
