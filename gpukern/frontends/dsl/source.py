"""Finds a Python function's syntax tree, in a file, a notebook cell or IPython's history."""

from __future__ import annotations

import ast
import inspect
import linecache
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from types import CellType, CodeType, FunctionType
from typing import Any

from gpukern.core.diagnostics import CompileError, Location, SourceFile

FunctionNode = ast.FunctionDef | ast.Lambda
_MARK = "_gpukern_definition"
_ESCAPES = {"run_line_magic": "%", "system": "!", "getoutput": "!"}


class UnknownName(CompileError):
    """Python may yet define it before the kernel is launched."""


@dataclass(eq=False)
class Definition:
    function: FunctionType
    file: SourceFile
    node: FunctionNode
    inline: bool | None = None
    annotations: dict[str, object] = field(default_factory=dict)
    wrapper: object = None
    """What `@gk.function` returned in place of `function`, if anything."""
    is_built_in: bool = False
    boxes_numbers: bool = False
    """Whether a built-in gets Python's numbers as NumPy's, and so can ask for their `.dtype`."""
    site: Location | None = None
    """For one call of a built-in: the caller's line, to which all its code belongs."""

    @property
    def name(self) -> str:
        return "lambda" if isinstance(self.node, ast.Lambda) else self.node.name

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function, follow_wrapped=False)

    @cached_property
    def local_names(self) -> frozenset[str]:
        code = self.function.__code__
        return frozenset(code.co_varnames + code.co_cellvars)

    @property
    def lines(self) -> range:
        return range(self.node.lineno, (self.node.end_lineno or self.node.lineno) + 1)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"file": self.file.only(self.lines)}

    def locate(self, node: Any) -> Location:
        """The part of the node that is on its first line. Python counts columns in bytes."""
        if self.site:
            return self.site
        line = self.file.line(node.lineno).encode()
        end = node.end_col_offset if node.end_lineno == node.lineno else len(line)
        start, end = (len(line[:each].decode(errors="replace")) for each in (node.col_offset, end))
        return Location(self.file, node.lineno, start + 1, end - start)

    def locate_parameter(self, name: str) -> Location:
        parameters = (each for each in ast.walk(self.node.args) if isinstance(each, ast.arg))
        return self.locate(next((each for each in parameters if each.arg == name), self.node))


def mark(function: object, inline: bool | None) -> Definition:
    definition = define(function)
    definition.inline = inline
    setattr(function, _MARK, definition)
    return definition


def mark_as(jitted: object, definition: Definition) -> None:
    setattr(jitted, _MARK, definition)


def is_jitted(value: object) -> bool:
    """Whether this is a function that `cuda.jit` or one of Numba's own decorators has wrapped."""
    return callable(value) and isinstance(
        getattr(value, "__dict__", {}).get("py_func"), FunctionType
    )


def definition_of(function: Any) -> Definition | None:
    """For a lambda, or a function that is marked. A wrapper that copied the mark has none."""
    if is_jitted(function):
        if not hasattr(function, _MARK):
            mark_as(function, define(function.py_func, reads_annotations=False))
        jitted: Definition = getattr(function, _MARK)
        return jitted
    if not isinstance(function, FunctionType):
        return None
    if function.__name__ == "<lambda>" and not hasattr(function, _MARK):
        mark(function, None)
    definition = getattr(function, _MARK, None)
    is_own = definition and function in (definition.function, definition.wrapper)
    return definition if is_own else None


def define_inner(outer: Definition, node: FunctionNode) -> Definition:
    """For a function in the text of `outer`. Its cells for the variables of `outer` are empty."""
    around = outer.function
    codes = _codes_in(around.__code__)
    code = next(
        each for each in codes if each.co_firstlineno == node.lineno and _is_code_of(node, each)
    )
    cells = dict(zip(around.__code__.co_freevars, around.__closure__ or (), strict=True))
    closure = tuple(cells.get(name, CellType()) for name in code.co_freevars)
    return Definition(FunctionType(code, around.__globals__, closure=closure), outer.file, node)


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield each
            yield from _codes_in(each)


def define_neighbour(function: Any, caller: Definition) -> Definition | None:
    """For a plain function of the caller's own module or notebook.

    The caller's text is tried first, since the file may have changed since its import.
    """
    if not isinstance(function, FunctionType) or function.__module__ != caller.function.__module__:
        return None
    is_beside = function.__code__.co_filename == caller.function.__code__.co_filename
    for text in (
        caller.file.text if is_beside else None,
        None,
    ):  # A pickled caller has only itself.
        if not hasattr(function, _MARK):
            with suppress(CompileError):
                setattr(function, _MARK, define(function, False, text))
    return definition_of(function)


def define(function: object, reads_annotations: bool = True, text: str | None = None) -> Definition:
    """Call this as the function is made, while its file and the variables around it still last."""
    if not isinstance(function, FunctionType):
        hint = 'put the decorator right above a def, and name its options, as in target="cypress"'
        raise CompileError(f"{function!r} is not a Python function", hint=hint)
    if hasattr(function, _MARK) and (marked := definition_of(function)):
        function = marked.function
    code = function.__code__
    linecache.checkcache(code.co_filename)
    if text is None or _shown_name(code.co_filename) == "<cell>":
        text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    file, candidates = _parse(_shown_name(code.co_filename), text)
    nodes = [node for node in candidates.get(code.co_firstlineno, ()) if _is_code_of(node, code)]
    if not nodes:
        hint = "define it with a plain def in a file, a notebook or IPython, not through exec()"
        raise CompileError(f"cannot find the source of '{function.__name__}'", hint=hint)
    definition = Definition(function, file, nodes[-1])
    scope = _variables_around(code)
    for name, annotation in function.__annotations__.items() if reads_annotations else ():
        definition.annotations[name] = _evaluated(definition, name, annotation, scope)
    return definition


def python_file(path: str) -> SourceFile:
    """A module or a notebook's cell, by the file name that its code objects have."""
    return _parse(_shown_name(path), "".join(linecache.getlines(path)))[0]


def _shown_name(path: str) -> str:
    """A cell's file name changes from run to run, and names nothing that a user can open."""
    is_cell = re.match(r"<ipython-input-|.*ipykernel_\d+[/\\]", path) and not os.path.exists(path)
    return "<cell>" if is_cell else path


@lru_cache(maxsize=8)
def _parse(name: str, text: str) -> tuple[SourceFile, dict[int, list[FunctionNode]]]:
    """The functions, outermost first, by the line on which their code says that they start."""
    functions: dict[int, list[FunctionNode]] = {}
    try:
        nodes = list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError):
        nodes = []
    for node in nodes:
        if isinstance(node, FunctionNode):
            first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
            functions.setdefault(first, []).append(node)
    return SourceFile(name, _as_typed(text) if name == "<cell>" else text), functions


def _as_typed(cell: str) -> str:
    """IPython keeps a cell with its magics and shell commands turned into calls."""

    def restored(call: re.Match[str]) -> str:
        try:
            words = ast.literal_eval(f"[{call['arguments']}]")
            return _ESCAPES[call["method"]] + " ".join(words).rstrip()
        except (SyntaxError, ValueError, TypeError):
            return call[0]

    methods = "|".join(_ESCAPES)
    pattern = rf"(?m)get_ipython\(\)\.(?P<method>{methods})\((?P<arguments>.*)\)$"
    return re.sub(pattern, restored, cell)


def _is_code_of(node: FunctionNode, code: CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        return node.name == code.co_name
    # A line can hold several lambdas. This one's instructions all come from its own body.
    body = node.body
    first, last = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    starts = [(line, column) for line, _, column, end in code.co_positions() if end]
    return code.co_name == "<lambda>" and all(first <= start <= last for start in starts)


def _variables_around(code: CodeType) -> dict[str, Any]:
    """The local variables of the call that is defining `code`, which an annotation may have
    used."""
    frame = inspect.currentframe()
    while frame and not any(each is code for each in frame.f_code.co_consts):
        frame = frame.f_back
    return dict(frame.f_locals) if frame else {}


def _evaluated(
    definition: Definition, name: str, annotation: object, scope: dict[str, Any]
) -> object:
    if not isinstance(annotation, str):
        return annotation
    try:
        return eval(annotation, definition.function.__globals__, scope)
    except Exception as error:
        hint = "write a type such as gk.f32 or gk.Array[gk.f32], or leave it out"
        at = definition.locate_parameter(name)
        raise CompileError(f"cannot read this annotation: {error}", at, hint) from None
