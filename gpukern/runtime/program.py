"""The kernels of one source, `gk.compile` and `gk.load`."""

from __future__ import annotations

import copy
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any, NoReturn

import numpy as np

from gpukern import files
from gpukern.compiler import Job, build
from gpukern.core.abi import Library
from gpukern.core.chips import Chip
from gpukern.core.diagnostics import (
    CompileError,
    Diagnostic,
    Error,
    SourceFile,
    did_you_mean,
    warning,
)
from gpukern.core.languages import CLANG_LANGUAGES, LANGUAGES, USUAL_CLANG_CHIP, detect_language
from gpukern.core.options import parse_options
from gpukern.core.signature import VARIABLES, DataType
from gpukern.families import find_chip
from gpukern.families.listings import own_chip
from gpukern.files import exported, saved
from gpukern.files.contents import Contents, Recipe
from gpukern.files.mangling import plain_name
from gpukern.host.sources import decode, read_source, source_from_text
from gpukern.host.storage import replace_file
from gpukern.runtime.compiled import Compiled
from gpukern.runtime.dtypes import describe, dtype_of
from gpukern.runtime.errors import NotFound, Uncallable, WrongUse
from gpukern.runtime.kernel import Kernel
from gpukern.runtime.settings import config
from gpukern.runtime.symbols import Symbols


class Program(Uncallable):
    """What one source compiled to. `program["saxpy"]` and `program.saxpy` give a kernel."""

    _templates: Mapping[str, Template]
    _refused: Mapping[str, Error]

    def __init__(self, job: Job) -> None:
        result = build(job)
        # Instances and checked builds come later, and must not see a header that has changed since.
        job = replace(job, headers={**job.headers, **result.included})
        self._hold([Compiled(job, *each) for each in result.kernels], job, result.structs)
        self._templates = {name: Template(self, name) for name in result.templates}
        self._refused = result.refused
        self.warnings: list[Diagnostic] = result.warnings + _refusals(result.refused)
        """What the compiler noticed, but did not stop for."""

    def _hold(self, builds: Sequence[Compiled], job: Job, structs: Mapping[str, DataType]) -> None:
        self._job, self._structs = job, dict(structs)
        self._kernels: dict[str, Kernel] = {}
        self._templates = {}
        self._refused = {}
        for each in builds:
            name = each.binary.signature.name
            self._add(name, replace(each, job=replace(job, only=name)))

    def _add(self, name: str, compiled: Compiled) -> None:
        self._kernels[name] = Kernel(compiled)
        for parameter in compiled.binary.signature.parameters:
            self._add_structs(parameter.type)

    def _add_structs(self, type_: DataType) -> None:
        if type_.fields:
            self._structs.setdefault(type_.name, type_)
        for field in type_.fields:
            self._add_structs(field.type)

    def _on_card(self, chip: Chip) -> Program:
        """The same code, for another card with its chip."""
        other = copy.copy(self)
        other._job = replace(self._job, chip=chip)
        other._kernels = {
            name: Kernel(kernel._compiled.on_card(chip)) for name, kernel in self._kernels.items()
        }
        return other

    @property
    def kernels(self) -> Mapping[str, Kernel]:
        return MappingProxyType(self._kernels)

    @property
    def symbols(self) -> Symbols:
        """The `__device__` and `__constant__` variables, as arrays that the kernels share."""
        binaries = [kernel._binary for kernel in self._kernels.values()]
        fields = self._structs[VARIABLES].fields if VARIABLES in self._structs else ()
        return Symbols(binaries, fields)

    def dtype(self, name: str) -> np.dtype[Any]:
        """The NumPy dtype with the layout of this struct or union."""
        name = str(name).removeprefix("struct ").removeprefix("union ")
        structs = {each: type_ for each, type_ in self._structs.items() if each != VARIABLES}
        if name not in structs:
            raise _not_found("struct", name, structs)
        return dtype_of(structs[name])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the kernels and their source to a file, which every later `gk.load` opens."""
        job, builds = self._job, [kernel._compiled for kernel in self._kernels.values()]
        with_il = [each for each in builds if each.module or each.saved_il]
        il = {each.binary.signature.name: each.il for each in with_il}
        words, headers = list(job.options.words), dict(job.headers)
        recipe = Recipe(job.source, job.language, words, job.name, headers)
        contents = Contents([each.binary for each in builds], il, self._structs, recipe)
        contents.il_places = {each.binary.signature.name: [*each.il_places] for each in builds}
        saved.write(contents, checked_path(path))

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write a code object for ROCm's loader. The chip must be gfx1100 or gfx942."""
        binaries = [kernel._binary for kernel in self._kernels.values()]
        replace_file(checked_path(path), exported.code_object(binaries))

    def __getitem__(self, name: str) -> Kernel:
        """`program["scale<3>"]` instantiates a C++ template."""
        stem = str(name).partition("<")[0].strip()
        if name in self._kernels:
            return self._kernels[name]
        if stem in self._refused:
            (problem,) = _refusals({stem: self._refused[stem]})
            raise NotFound(problem.message, problem.location, problem.hint)
        if "<" in str(name) and self._job.language in CLANG_LANGUAGES:
            return self._instance(name)
        if name in self._templates:
            hint = f'name its arguments, as in program["{name}<...>"]'
            raise NotFound(f"'{name}' is a template", hint=hint)
        alike = [k for each, k in self._kernels.items() if _spell_one_kernel(each, str(name))]
        if len(alike) == 1:
            return alike[0]
        raise _not_found("kernel", str(name), {**self._kernels, **self._templates})

    def _instance(self, name: str) -> Kernel:
        """An instance is kept under the name that it was asked for by."""
        job = replace(self._job, only=name)
        result = build(job)
        if not result.kernels:
            raise _not_found("template", name.partition("<")[0], self._templates)
        self._structs |= result.structs
        self._add(name, Compiled(job, *result.kernels[0]))
        return self._kernels[name]

    def __getattr__(self, name: str) -> Kernel:
        if "_kernels" not in self.__dict__:  # While it is being copied or unpickled.
            raise AttributeError(name)
        return self[name]

    def __call__(self, /, *args: object, **kwargs: object) -> NoReturn:
        """Refuses: it is a kernel that is launched."""
        hint = "it has no kernel"
        if names := list(self._kernels):
            hint = f'call one of them, as in program["{names[0]}"](...); it has {", ".join(names)}'
        raise WrongUse("a program holds kernels, and cannot be launched itself", hint=hint)

    def __iter__(self) -> Iterator[str]:
        return iter(self._kernels)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._kernels]

    def __repr__(self) -> str:
        entries = [*self._kernels.values(), *self._templates.values()]
        return "\n".join(map(repr, entries)) or "<Program with no kernel>"

    def _repr_html_(self) -> str | None:
        return "".join(kernel._repr_html_() or "" for kernel in self._kernels.values()) or None


class Template(Uncallable):
    """A kernel that is a C++ template. `scale["float, 3"]` gives an instance of it."""

    def __init__(self, program: Program, name: str) -> None:
        self._program, self.name = program, name

    def __getitem__(self, arguments: str) -> Kernel:
        if not isinstance(arguments, str):
            self()
        return self._program[f"{self.name}<{arguments}>"]

    def __call__(self, /, *args: object, **kwargs: object) -> NoReturn:
        """Refuses: it is an instance that is launched."""
        hint = f'give its arguments first, as C++ text: {self.name}["float, 256"][grid, block](...)'
        raise WrongUse(f"'{self.name}' is a template", hint=hint)

    __iter__ = None  # Without this, `__getitem__` would make a template look like a sequence.

    def __repr__(self) -> str:
        return f'<Template {self.name}: {self.name}["..."] compiles an instance>'


def _refusals(refused: Mapping[str, Error]) -> list[Diagnostic]:
    """A warning for each kernel that is left out. The loader's errors name their kernel."""
    found = []
    for name, error in refused.items():
        problem = error.diagnostics[0]
        start = f"kernel '{name}' is left out: " if problem.location else "cannot load "
        found.append(warning(start + problem.message, problem.location, problem.hint))
    return found


def _spell_one_kernel(own: str, wanted: str) -> bool:
    """A loaded C++ kernel has its plain name or its symbol, as its debug information allows."""
    return plain_name(own) == wanted or own == plain_name(wanted)


def _not_found(kind: str, name: str, known: Mapping[str, object]) -> NotFound:
    hint = did_you_mean(name, known, f"it has {', '.join(known) or 'none'}")
    return NotFound(f"this program has no {kind} '{name}'", hint=hint)


def compile(
    source: str | Path,
    target: str | Chip | None = None,
    lang: str | None = None,
    options: str | Sequence[str] = "",
) -> Program:
    """Compile CUDA, HIP, OpenCL C, AMD IL or a listing to machine code.

    `source` is the text, or a `pathlib.Path`. `target` is a chip or a card; the default is a
    listing's own chip, or else `gk.config.target`. For CUDA and HIP it is gfx1100, unless
    `gk.config.target` is a chip that they compile for. `lang` is "cuda", "hip", "opencl", "il" or
    "isa"; by default it is detected. `options` are as on a compiler's command line.
    """
    file = source_file(source)
    language = detect_language(file) if lang is None else str(lang).lower()
    if language not in LANGUAGES:
        hint = f"it is {' or '.join(map(repr, LANGUAGES))}, or None to detect it"
        raise CompileError(f"lang cannot be {lang!r}", hint=hint)
    return Program(Job(file, language, chip_for(file, language, target), parse_options(options)))


def chip_for(source: SourceFile, language: str, target: object) -> Chip:
    if target is not None:
        return find_chip(target)
    if language in CLANG_LANGUAGES and find_chip(config.target).pointer_bits != 64:
        return find_chip(USUAL_CLANG_CHIP)
    return (own_chip(source) if language == "isa" else None) or find_chip(config.target)


def load(
    path: str | os.PathLike[str], library: str | None = None, target: str | Chip | None = None
) -> Program:
    """Open what `program.save` wrote, a code object, an offload bundle or a Catalyst binary.

    `target` is a chip or a card. It picks among the chips of a bundle; the default is the first.
    `library` is "libclc" or "rocm": what clang's object was linked with, if not its target's own.
    """
    wanted = None if target is None else find_chip(target)
    program = open_file(path, library, wanted)
    if wanted and wanted.name != (own := program._job.chip.name):
        hint = "leave out target=, or build it for that chip"
        raise Error(f"{path} has code for {own}, but not for {wanted.name}", hint=hint)
    return program._on_card(wanted) if wanted else program


def open_file(path: str | os.PathLike[str], library: str | None, wanted: Chip | None) -> Program:
    """`wanted` only picks among the chips of a bundle."""
    if library not in (None, "libclc", "rocm"):
        raise Error(f"library cannot be {library!r}", hint='it is "libclc" or "rocm"')
    contents = files.read(checked_path(path), Library(library) if library else None, wanted)
    recipe = contents.recipe or Recipe(SourceFile(checked_path(path).name, ""), "isa", [], "", {})
    chip = contents.binaries[0].chip if contents.binaries else find_chip(config.target)
    options = parse_options(recipe.options)
    job = Job(recipe.source, recipe.language, chip, options, recipe.name, recipe.headers)
    program = Program.__new__(Program)
    builds = []
    for binary in (replace(each, language=recipe.language) for each in contents.binaries):
        name = binary.signature.name
        il, places = contents.il.get(name, ""), tuple(contents.il_places.get(name, ()))
        builds.append(Compiled(job, None, binary, il, il_places=places))
    program._hold(builds, job, contents.structs)
    program._refused = contents.refused
    program.warnings = _refusals(contents.refused)
    return program


def checked_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise Error(f"expected a file's name, not {describe(path)}", hint="pass a str or a Path")
    return Path(os.path.expanduser(path))


def source_file(source: object) -> SourceFile:
    if isinstance(source, os.PathLike):
        return read_source(Path(os.path.expanduser(source)))
    if isinstance(source, bytes):
        source = decode(source)
    if not isinstance(source, str):
        hint = "pass the text, or a pathlib.Path"
        raise CompileError(f"cannot compile {describe(source)}", hint=hint)
    if len(source) < 1000 and re.fullmatch(r"[^\n;{}]+\.(cl|cu|hip|il|isa)", source):
        raise CompileError("this is a file's name, not source text", hint=f"pass Path({source!r})")
    return source_from_text("<source>", source)
