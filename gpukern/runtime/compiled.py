"""One build of a kernel, and the builds that derive from it: to check, to debug, or retargeted."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from gpukern.compiler import Job, build, clang_request
from gpukern.core.binary import Binary
from gpukern.core.chips import Chip
from gpukern.core.diagnostics import CompileError, Error, LaunchError, Location, SourceFile
from gpukern.core.languages import (
    CLANG_LANGUAGES,
    CUDA_WARP_SIZE,
    FOREIGN_LANGUAGES,
    PYTHON_LANGUAGES,
)
from gpukern.core.options import Options, parse_options
from gpukern.emulator import Checks
from gpukern.families import family_of, find_chip
from gpukern.il.model import Module, Named
from gpukern.il.parser import parse
from gpukern.il.printer import print_module
from gpukern.ir import model
from gpukern.ir.construct.unset import Marks
from gpukern.ir.printer import print_kernel
from gpukern.isa.disassembly import Disassembly
from gpukern.runtime import symbols
from gpukern.runtime.checking import unfenced_barriers

_SOURCE_LANGUAGES = ("opencl", "il", *PYTHON_LANGUAGES)
_INCLUDE = re.compile(r"#\s*include")
_FOR_DEBUGGING = ("-O0", "--arrays", "scratch")


@dataclass(frozen=True, eq=False)
class Compiled:
    """One build of one kernel. Cache here: a Python kernel moves from one build to another."""

    job: Job
    """Builds this kernel again, and no other."""
    module: Module | None
    binary: Binary
    saved_il: str = ""
    """For a kernel from a file, which has no `module`."""
    stages: tuple[tuple[str, str], ...] = ()
    """For a Triton kernel: the program after each stage of Triton's compiler."""
    named: tuple[Named, ...] = ()
    line_starts: frozenset[int] | None = None
    """For the debugger's build of CUDA or HIP: its variables, and where its lines start."""
    il_places: tuple[Location | None, ...] = ()
    """For a Python kernel from a file: the source of each instruction of `saved_il`."""

    def __post_init__(self) -> None:
        if self.language in CLANG_LANGUAGES:
            symbols.share(self.binary, self.job.variables)

    @classmethod
    def of(cls, job: Job) -> Compiled:
        kernels = build(job).kernels
        if not kernels:
            hint = "does a macro hide it on this chip, or with these options?"
            raise CompileError(f"{job.source.name} now has no kernel '{job.only}'", hint=hint)
        return cls(job, *kernels[0])

    def __deepcopy__(self, memo: object) -> Compiled:
        return self  # A build never changes.

    @cached_property
    def il(self) -> str:
        if not (self.module or self.saved_il):
            is_foreign = self.language in FOREIGN_LANGUAGES
            why = "another compiler built it" if is_foreign else "it was given as machine code"
            hint = f"{why}; see its .isa"
            raise Error(f"'{self.binary.signature.name}' has no IL", hint=hint)
        return print_module(self.module) if self.module else self.saved_il

    @cached_property
    def disassembly(self) -> Disassembly:
        return family_of(self.binary.chip).disassemble(self.binary)

    @cached_property
    def for_checking(self) -> tuple[Compiled | None, Checks]:
        """The sanitizer's build, if its code differs, and what only the source can tell it."""
        if self.job.source.text and self.language in CLANG_LANGUAGES:
            from gpukern.toolchains import cuda

            binary, checks = cuda.for_checking(clang_request(self.job), self.binary)
            return replace(self, binary=binary), checks
        if not (self.job.source.text or self.il_places) or self.language not in _SOURCE_LANGUAGES:
            return None, Checks()
        marks = Marks(self.module or self._module_from_source(), not self.options.keeps_variables)
        other = replace(Compiled.of(replace(self.job, marks=marks)), job=self.job)
        unset = {offset: each for each, offset in marks.offsets.items()}
        unfenced = unfenced_barriers(marks.module, other.binary)
        warp_size = other.binary.wave_size if marks.has_wave_barriers else None
        warp_size = CUDA_WARP_SIZE if self.language == "numba" else warp_size
        checks = Checks(unset=unset, unfenced=unfenced, warp_size=warp_size)
        return (None if other.binary.code == self.binary.code else other), checks

    def _module_from_source(self) -> Module:
        """For a saved kernel. Its file has the source, but not what the source includes."""
        if self.il_places:
            return _placed(self.saved_il, self.il_places)
        again = Compiled.of(self.job)
        if again.il != self.saved_il and _INCLUDE.search(self.job.source.text):
            message = f"the source of '{self.binary.signature.name}' no longer gives the saved code"
            hint = "a file that it includes may have changed; check kernel.with_options() instead"
            raise LaunchError(message, hint=hint)
        assert again.module
        return again.module

    @cached_property
    def for_debugging(self) -> Compiled:
        """Machine code with no other source stays as it is."""
        if self.job.source.text and self.language in CLANG_LANGUAGES:
            return self._watched_by_clang(is_checked=False)[0]
        if not self.job.source.text or self.language not in _SOURCE_LANGUAGES:
            return self
        options = parse_options([*self.options.words, *_FOR_DEBUGGING])
        options = replace(options, keeps_variables=True, max_gprs=None, warnings=False)
        return Compiled.of(replace(self.job, options=options))

    @cached_property
    def for_checked_debugging(self) -> tuple[Compiled, Checks]:
        """Like `for_checking`, but the build also serves the debugger."""
        if self.job.source.text and self.language in CLANG_LANGUAGES:
            return self._watched_by_clang(is_checked=True)
        marked, checks = self.for_debugging.for_checking
        return marked or self.for_debugging, checks

    def _watched_by_clang(self, is_checked: bool) -> tuple[Compiled, Checks]:
        from gpukern.toolchains import cuda

        request = clang_request(self.job)
        binary, named, starts, checks = cuda.for_debugging(request, self.binary, is_checked)
        job = replace(self.job, options=replace(self.options, keeps_variables=True))
        return replace(self, job=job, binary=binary, named=tuple(named), line_starts=starts), checks

    @cached_property
    def trusts_helpers(self) -> bool:
        """Whether the code counts on the `restrict` of a function that the kernel calls."""
        if not self.module:
            return " restrict:r" in self.saved_il
        return any(each.restrict for each in self.module.functions.values())

    @cached_property
    def for_overlap(self) -> Compiled:
        """A launch cannot tell whether its overlapping arrays break such a promise."""
        return self.rebuilt(None, [*self.options.words, "--single-uav"])

    @property
    def options(self) -> Options:
        return self.job.options

    @property
    def language(self) -> str:
        return self.job.language

    def on_card(self, chip: Chip) -> Compiled:
        """The same code, for another card with its chip."""
        job, binary = replace(self.job, chip=chip), replace(self.binary, chip=chip)
        return replace(self, job=job, binary=binary)

    def rebuilt(self, target: object, options: object) -> Compiled:
        if not self.job.source.text and target is not None and not options:
            chip, own = find_chip(target), self.binary.chip
            if chip.name == own.name and chip.card != own.card:
                return self.on_card(chip)
        if self.il_places:
            hint = "call with_options on the Python kernel before saving it, or pickle that"
            raise CompileError("a saved Python kernel cannot be compiled again", hint=hint)
        if not self.job.source.text and self.saved_il:  # One of Catalyst's binaries.
            source = SourceFile(f"the IL of {self.job.source.name}", self.saved_il)
            job = replace(self.job, source=source, language="il")
            return Compiled.of(retargeted(job, target, options))
        if not self.job.source.text:
            hint = "gk.compile(kernel.isa, target=...) assembles it for another chip of its family"
            raise CompileError(f"{self.job.source.name} has no source to compile", hint=hint)
        return Compiled.of(retargeted(self.job, target, options))

    def passes(self) -> list[tuple[str, str]]:
        if self.language in CLANG_LANGUAGES:
            from gpukern.toolchains import cuda

            return cuda.stages(clang_request(self.job))
        stages = list(self.stages)

        def observe(name: str, kernel: model.Kernel) -> None:
            text = print_kernel(kernel)
            if not stages or text != stages[-1][1]:
                stages.append((name, text))

        if self.module:
            build(replace(self.job, observe=observe))
        return stages


def _placed(il: str, places: Sequence[Location | None]) -> Module:
    module, remaining = parse(SourceFile("<saved IL>", il))[0], iter(places)
    for code in (module.main, *(each.body for each in module.functions.values())):
        code[:] = [replace(each, location=next(remaining, None)) for each in code]
    return module


def retargeted(job: Job, target: object, options: object) -> Job:
    """`None` changes nothing."""
    chip = job.chip if target is None else find_chip(target)
    parsed = job.options if options is None else parse_options(options)
    return replace(job, chip=chip, options=parsed)
