"""What a kernel cell does: compile, define the kernels in the notebook, show them, run one."""

from __future__ import annotations

import builtins
import keyword
import linecache
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from traceback import walk_tb
from typing import Any

from IPython.core.error import UsageError
from IPython.display import display

from gpukern.compiler import Job
from gpukern.core.diagnostics import CompileError, Diagnostic, Error, SourceFile, warning
from gpukern.core.languages import CLANG_LANGUAGES
from gpukern.core.options import Options, parse_options
from gpukern.families import find_chip
from gpukern.frontends.opencl import kernel_names
from gpukern.host.sources import source_from_text
from gpukern.runtime.displayed import Displayed
from gpukern.runtime.kernel import Kernel
from gpukern.runtime.program import Program, Template, chip_for
from gpukern.runtime.settings import config
from gpukern.views.display import compare, view_of
from gpukern.views.view import View

from .flags import Line, parse_line
from .misplaced import refuse_opencl_as_listing

_LIKE_C = ("opencl", *CLANG_LANGUAGES)
_OWN_NAME = re.compile(r"(?:;ARGSTART:|;kernel:|\.kernel +)(?:__OpenCL_(\w+)_kernel|(\w+))")
"""Where IL or a listing names its kernel."""


@dataclass
class _Definitions:
    kernels: dict[str, Kernel | Template] = field(default_factory=dict)
    headers: dict[str, SourceFile] = field(default_factory=dict)


def _remove(names: dict[str, Any], outdated: Mapping[str, object]) -> None:
    for name, value in outdated.items():
        if names.get(name) is value:
            del names[name]


class Notebook:
    def __init__(self, variables: dict[str, Any]) -> None:
        self.variables = variables
        self.headers: dict[str, SourceFile] = {}
        """The named cells of C, which others can include."""
        self._cell: str | None = None
        """The id of the running cell, if the front end gives one."""
        self._defined: dict[str, _Definitions] = {}
        self._outdated = _Definitions()
        """What the running cell defined the last time that it ran."""

    def before_cell(self, info: Any) -> None:
        """IPython calls this and `after_cell` for a cell in any language."""
        if info.cell_id is not None:
            self._cell = info.cell_id
            self._outdated = self._defined.pop(info.cell_id, _Definitions())

    def after_cell(self, result: Any) -> None:
        """A cell whose magic is misspelt or misplaced fails before any magic runs."""
        if result is None:
            return
        if result.error_before_exec or isinstance(result.error_in_exec, UsageError):
            self._drop_outdated()
            text = result.info.raw_cell
            if isinstance(result.error_before_exec, Error) or text.lstrip().startswith("%%"):
                magic = re.search(r"^\s*%+(il|isa|cuda|hip)\b(.*)", text, re.MULTILINE)
                language, line_text = magic.groups() if magic else ("opencl", "")
                self._forget(language, line_text, text)
        if result.info.cell_id is not None:
            self._cell, self._outdated = None, _Definitions()

    def _drop_outdated(self) -> None:
        """Removes the kernels that the cell no longer defines, unless another cell has defined them
        since."""
        outdated, self._outdated = self._outdated, _Definitions()
        _remove(self.variables, outdated.kernels)
        _remove(self.headers, outdated.headers)

    def run_cell(self, language: str, line_text: str, cell: str) -> object:
        self._drop_outdated()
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
        headers = {job.name: job.source} if language in _LIKE_C and job.name else {}
        self.headers |= headers
        if self._cell is not None:
            defined = self._defined.setdefault(self._cell, _Definitions())
            defined.kernels |= _entries(program)
            defined.headers |= headers
        if language in _LIKE_C and (self._cell is None or not (_entries(program) or job.name)):
            self._delete_kernels(_uncalled_functions(cell))
        _print([*program.warnings, *self._define(program, job)])
        is_quiet = "quiet" in line.flags
        if not is_quiet:
            _show(program, other)
        result = self._evaluate(line.flags["run"]) if "run" in line.flags else None
        return None if is_quiet else result

    def _job(self, language: str, line: Line, cell: str) -> Job:
        name = line.flags.get("name", "")
        if language not in _LIKE_C and name and not name.isidentifier():
            hint = "use letters, digits and underscores, as for a Python variable"
            raise CompileError(f"'{name}' cannot be a kernel's name", hint=hint)
        # The magic's own line is line 1, as in the editor's margin.
        source = source_from_text(f"<{name or 'cell'}>", "\n" + cell)
        chip = chip_for(source, language, line.flags.get("target"))
        return Job(source, language, chip, parse_options(line.options), name, dict(self.headers))

    def _forget(self, language: str, line_text: str, cell: str) -> None:
        """Removes a failed cell's kernels, so that nobody runs stale code.

        The magic's line may be what is wrong.
        """
        given = re.findall(r"""--name[= ]+["']?([^\s"']+)""", line_text)
        if language == "opencl":
            try:
                job = self._job(language, parse_line(line_text), cell)
                names = kernel_names(cell, job.options, job.chip, job.headers)
            except Error:
                names = kernel_names(cell, Options(), find_chip(config.target), self.headers)
            names += _uncalled_functions(cell) if self._cell is None else []
        elif language in CLANG_LANGUAGES:
            names = re.findall(
                r"\b__global__\b(?:[^(;]|__\w+__\([^)]*\))*?\b(?!__)(\w+)\s*\(", cell
            )
        else:
            own = _OWN_NAME.search(cell)
            names = [own[1] or own[2]] if own else given or ["kernel"]
        if language in _LIKE_C:
            self.headers = {name: text for name, text in self.headers.items() if name not in given}
        self._delete_kernels(names)

    def _delete_kernels(self, names: Iterable[str]) -> None:
        for name in names:
            if isinstance(self.variables.get(name), Kernel | Template):
                del self.variables[name]

    def _define(self, program: Program, job: Job) -> list[Diagnostic]:
        warnings = []
        for name, kernel in _entries(program).items():
            if clash := self._clash(name):
                warnings.append(warning(clash, hint="give the kernel another name"))
            self.variables[name] = kernel
        return warnings if job.options.warnings else []

    def _clash(self, name: str) -> str:
        """What goes wrong if a kernel takes this name, if anything does."""
        if name in self.variables and not isinstance(self.variables[name], Kernel | Template):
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
        except Error:
            raise
        except Exception as error:
            hint = "it is a Python call, in quotes, and its variables come from earlier cells"
            reason = error.msg if isinstance(error, SyntaxError) else error
            for frame, number in walk_tb(error.__traceback__):
                if frame.f_globals is self.variables and frame.f_code.co_name != "<module>":
                    text = linecache.getline(frame.f_code.co_filename, number).strip()
                    hint = f"it was raised in {frame.f_code.co_name}, at line {number}: {text}"
            raise Error(f'cannot --run "{call}": {reason}', hint=hint) from None


def _entries(program: Program) -> dict[str, Kernel | Template]:
    """What a cell puts into the notebook. An instance of a template is had from the template."""
    kernels = {name: kernel for name, kernel in program.kernels.items() if "<" not in name}
    return {**program._templates, **kernels}


def _uncalled_functions(cell: str) -> list[str]:
    """What may have been kernels, until `__kernel` was dropped or a comment or `#if` hid them."""
    called = set(re.findall(r"(?<!void )\b(\w+) ?\(", text := " ".join(cell.split())))
    return [name for name in re.findall(r"\bvoid (\w+) ?\(", text) if name not in called]


def _compiled(job: Job) -> Program:
    try:
        return Program(job)
    except CompileError:
        if job.language == "isa":
            refuse_opencl_as_listing(job.source)
        raise


def _print(diagnostics: Sequence[Diagnostic]) -> None:
    """A notebook shows stderr in red, which a mere note does not deserve."""
    is_grave = any(each.severity != "note" for each in diagnostics)
    if text := "\n\n".join(map(str, diagnostics)):
        print(text, file=sys.stderr if is_grave else sys.stdout)


def _show(program: Program, other: Program | None) -> None:
    for template in program._templates.values():
        display(template)  # type: ignore[no-untyped-call]
    for name in program:
        kernels = [each[name] for each in (program, other) if each and name in each.kernels]
        display(_Listed(kernels))  # type: ignore[no-untyped-call]


class _Listed(Displayed):
    """One kernel, or two to compare. Their text has their listings, for a terminal."""

    def __init__(self, kernels: list[Kernel]) -> None:
        self.kernels = kernels

    def __repr__(self) -> str:
        return "\n".join(f"{kernel!r}\n{kernel.isa}" for kernel in self.kernels)


@view_of.register
def _listed_view(listed: _Listed) -> View | None:
    first, *others = listed.kernels
    return view_of(compare(first, *others) if others else first)
