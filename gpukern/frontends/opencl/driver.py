"""Runs the stages of the OpenCL C front end, and gathers what they report."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

from gpukern.chips import Chip
from gpukern.diagnostics import CompileError, SourceFile
from gpukern.frontends.lowering import data_type, lower_kernel
from gpukern.frontends.opencl import Translation
from gpukern.frontends.opencl.check import program
from gpukern.frontends.opencl.check.context import AlreadyReported, Context, Qualified
from gpukern.frontends.opencl.library import LIBRARY
from gpukern.frontends.opencl.parser import parse
from gpukern.frontends.opencl.preprocessor import Preprocessor
from gpukern.frontends.opencl.tokens import with_macro_notes
from gpukern.frontends.typed.types import Record
from gpukern.il.model import Module
from gpukern.options import Options
from gpukern.signature import DataType


def run(
    source: SourceFile, options: Options, chip: Chip, headers: Mapping[str, SourceFile], only: str
) -> Translation:
    cx = Context(options, LIBRARY, [])
    modules: list[Module] = []
    with suppress(AlreadyReported), cx.recovering():
        tokens = Preprocessor(options, chip, headers, cx.diagnostics).run(source)
        functions = program.check(cx, parse(tokens, cx.diagnostics))
        kernels = [function for function in functions if function.is_kernel]
        kernels = [kernel for kernel in kernels if only in ("", kernel.name)]
        if not cx.errors:
            modules = [lower_kernel(kernel, options, chip) for kernel in kernels]
    # A macro that is wrong is wrong wherever one line uses it; say so once.
    unique = {(each.message, str(each.location)): each for each in cx.diagnostics}
    diagnostics = [with_macro_notes(each) for each in unique.values()]
    if cx.errors:
        raise CompileError.of(diagnostics)
    return Translation(modules, diagnostics, _structs(cx))


def _structs(cx: Context) -> dict[str, DataType]:
    typedefs = {name: each.type for name, each in cx.names.items() if isinstance(each, Qualified)}
    types = {**cx.tags, **typedefs}.items()
    return {name: data_type(t) for name, t in types if isinstance(t, Record) and t.is_complete}
