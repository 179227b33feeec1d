"""What a kernel cell does: compile, define the kernels in the notebook, show them, run one."""

from __future__ import annotations

import builtins
import keyword
import re
import sys
from collections.abc import Iterable
from typing import Any

from IPython.display import display

from gpukern.compiler import Job
from gpukern.diagnostics import CompileError, Diagnostic, Error, SourceFile, warning
from gpukern.frontends.opencl import kernel_names
from gpukern.options import parse_options
from gpukern.runtime.display import Displayed, compare
from gpukern.runtime.kernel import Kernel
from gpukern.runtime.program import Program, chip_for
from gpukern.text import source_from_text
from gpukern.views.view import View

from .flags import Line, parse_line
from .misplaced import refuse_opencl_as_listing

_OWN_NAME = re.compile(r"(?:;ARGSTART:|;kernel:|\.kernel +)(?:__OpenCL_(\w+)_kernel|(\w+))")
"""Where IL or a listing names its kernel."""


class Notebook:
    def __init__(self, variables: dict[str, Any]) -> None:
        self.variables = variables
        self.headers: dict[str, SourceFile] = {}
        """The named OpenCL cells."""

    def run_cell(self, language: str, line_text: str, cell: str) -> object:
        try:
            line = parse_line(line_text)
            job = self._job(language, line, cell)
            program = _compiled(job)
            other = None
            if "compare" in line.flags:
                other = Program(self._job(language, line + parse_line(line.flags["compare"]), cell))
        except BaseException:
            self._forget(language, line_text, cell)
            raise
        if language == "opencl" and job.name:
            self.headers[job.name] = job.source
        _print([*program.warnings, *self._define(program, job)])
        is_quiet = "quiet" in line.flags
        if not is_quiet:
            _show(program, other)
        result = self._evaluate(line.flags["run"]) if "run" in line.flags else None
        return None if is_quiet else result

    def _job(self, language: str, line: Line, cell: str) -> Job:
        name = line.flags.get("name", "")
        if language != "opencl" and name and not name.isidentifier():
            hint = "use letters, digits and underscores, as for a Python variable"
            raise CompileError(f"'{name}' cannot be a kernel's name", hint=hint)
        # The magic's own line is line 1, as in the editor's margin.
        source = source_from_text(f"<{name or 'cell'}>", "\n" + cell)
        chip = chip_for(source, language, line.flags.get("target"))
        return Job(source, language, chip, parse_options(line.options), name, dict(self.headers))

    def _forget(self, language: str, line_text: str, cell: str) -> None:
        """So that nobody runs stale code. The line may be the very thing that is wrong."""
        given = re.findall(r"""--name[= ]+["']?([^\s"']+)""", line_text)
        if language == "opencl":
            try:
                job = self._job(language, parse_line(line_text), cell)
                names = kernel_names(cell, job.options, job.chip, job.headers)
            except Error:
                names = kernel_names(cell, headers=self.headers)
            self.headers = {name: text for name, text in self.headers.items() if name not in given}
        else:
            own = _OWN_NAME.search(cell)
            names = [own[1] or own[2]] if own else given or ["kernel"]
        for name in names:
            if isinstance(self.variables.get(name), Kernel):
                del self.variables[name]

    def _define(self, program: Program, job: Job) -> list[Diagnostic]:
        warnings = []
        for name, kernel in program.kernels.items():
            if clash := self._clash(name):
                warnings.append(warning(clash, hint="give the kernel another name"))
            self.variables[name] = kernel
        return warnings if job.options.warnings else []

    def _clash(self, name: str) -> str:
        """What goes wrong if a kernel takes this name, if anything does."""
        if name in self.variables and not isinstance(self.variables[name], Kernel):
            kind = type(self.variables[name]).__name__
            return f"kernel '{name}' replaces your {kind} of that name"
        if name not in self.variables and hasattr(builtins, name):
            return f"kernel '{name}' hides Python's built-in"
        if keyword.iskeyword(name):
            return f"'{name}' is a Python keyword, and cannot be called"
        return ""

    def _evaluate(self, call: str) -> object:
        try:
            return eval(call, self.variables)
        except (SyntaxError, NameError) as error:
            hint = "it is a Python call, in quotes, and its variables come from earlier cells"
            reason = error.msg if isinstance(error, SyntaxError) else error
            raise Error(f'cannot --run "{call}": {reason}', hint=hint) from None


def _compiled(job: Job) -> Program:
    try:
        return Program(job)
    except CompileError:
        if job.language == "isa":
            refuse_opencl_as_listing(job.source)
        raise


def _print(warnings: Iterable[Diagnostic]) -> None:
    if text := "\n\n".join(map(str, warnings)):
        print(text, file=sys.stderr)


def _show(program: Program, other: Program | None) -> None:
    for name in program:
        kernels = [each[name] for each in (program, other) if each and name in each.kernels]
        display(_Listed(kernels))  # type: ignore[no-untyped-call]


class _Listed(Displayed):
    """One kernel, or two to compare. Their text has their listings, for a terminal."""

    def __init__(self, kernels: list[Kernel]) -> None:
        self.kernels = kernels

    def _view(self) -> View | None:
        first, *others = self.kernels
        return (compare(first, *others) if others else first)._view()

    def __repr__(self) -> str:
        return "\n".join(f"{kernel!r}\n{kernel.isa}" for kernel in self.kernels)
