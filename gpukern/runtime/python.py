"""`@gk.kernel`: a kernel that compiles its Python function for the arguments that it gets."""

from __future__ import annotations

import copy
import inspect
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, overload

import numpy as np

from gpukern.compiler import Job
from gpukern.core.chips import Chip
from gpukern.core.diagnostics import CompileError, Diagnostic, LaunchError, SourceFile
from gpukern.core.options import parse_options
from gpukern.families import find_chip
from gpukern.files import exported, saved
from gpukern.files.contents import Contents, Recipe
from gpukern.frontends.dsl import forms, language
from gpukern.frontends.dsl.captures import Captures
from gpukern.frontends.dsl.forms import ArrayOf, Fixed, Form
from gpukern.frontends.dsl.source import Definition, UnknownName, define
from gpukern.frontends.dsl.specialization import NeedsLengths, Specialization
from gpukern.host.storage import replace_file
from gpukern.runtime.arguments import SHARED_BYTES
from gpukern.runtime.array_forms import check_arrays, fitted, overlapping
from gpukern.runtime.compiled import Compiled, retargeted
from gpukern.runtime.dtypes import describe
from gpukern.runtime.errors import Uncallable
from gpukern.runtime.kernel import Call, Kernel
from gpukern.runtime.matching import ANY_SIZE, check_complete, check_known
from gpukern.runtime.pickling import ByValue
from gpukern.runtime.program import checked_path
from gpukern.runtime.settings import config, whole_number
from gpukern.runtime.wrappers import Local, Raw

_MAX_BUILDS = 64
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
Forms = tuple[Form, ...]


class _Build(NamedTuple):
    compiled: Compiled
    captures: Captures


class PythonKernel(ByValue, Kernel):
    """A kernel written in Python. Call it to launch it.

    It has a build for each set of argument types and `gk.Const` values. `.isa`, `.stats` and the
    inspector show the one that was used last.
    """

    def __init__(
        self,
        definition: Definition,
        template: Job,
        group_size: tuple[int, int, int] | None,
        defaults: Mapping[str, object] | None = None,
    ) -> None:
        self._definition, self._template, self._group_size = definition, template, group_size
        self._parameters = definition.signature.parameters
        self._declared = declared_forms(definition)
        self._defaults = {
            name: each.default
            for name, each in self._parameters.items()
            if each.default is not each.empty
        } | dict(defaults or {})
        self._builds: dict[tuple[Forms, int], _Build] = {}
        self._shared_bytes = 0
        """Of the latest launch, for `cuda.shared.array(0, dtype)`."""
        self._inherited: list[Captures] = []
        self._shown: Forms | None = None
        self._sized: frozenset[tuple[str, int]] = frozenset()
        """The axes whose lengths the code depends on, each with its parameter's name."""
        self.__name__, self.__doc__ = definition.name, definition.function.__doc__
        self._build_if_settled()

    @property
    def _parameter_names(self) -> list[str]:
        return list(self._parameters)

    @property
    def name(self) -> str:
        return self._definition.name

    @property
    def _chip(self) -> Chip:
        return self._template.chip

    def with_options(
        self, target: str | Chip | None = None, options: str | Sequence[str] | None = None
    ) -> PythonKernel:
        """The same function, compiled for another chip, or with these options in place of its own.

        What is left out stays as it is. This kernel does not change.
        """
        other = copy.copy(self)
        other._template, other._builds = retargeted(self._template, target, options), {}
        other._inherited = self._captures
        other._build_if_settled()
        return other

    def specialize(self, /, *args: Any, **kwargs: Any) -> PythonKernel:
        """A kernel that is compiled for these arguments, without a launch.

        Parameters whose annotations say enough can be left out. `gk.Const` values become defaults.
        """
        other = copy.copy(self)
        given = other._take(args, kwargs)
        other._shown = other._build_for(given)[0]
        fixed = zip(self._parameters, other._shown, strict=True)
        other._defaults = self._defaults | {n: f.value for n, f in fixed if isinstance(f, Fixed)}
        return other

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the latest build to a file, which `gk.load` opens as a program of one kernel."""
        compiled, captures = self._build(self._shown_forms())
        assert compiled.module
        job, name = compiled.job, self.name
        recipe = Recipe(SourceFile(job.source.name, ""), job.language, [*job.options.words], "", {})
        contents = Contents([compiled.binary], {name: compiled.il}, recipe=recipe)
        contents.il_places[name] = [each.location for each in compiled.module.instructions()]
        saved.write(
            contents, checked_path(path), lambda file: file.only(captures.lines.get(file, ()))
        )

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write the latest build as a code object for ROCm's loader, as `Program.export` does."""
        replace_file(checked_path(path), exported.code_object([self._binary]))

    def _preset(
        self, constants: Mapping[str, object], args: Sequence[object], kwargs: Mapping[str, object]
    ) -> Kernel:
        return self.specialize(*args, **kwargs)

    def __deepcopy__(self, memo: object) -> PythonKernel:
        """As with a plain function, the variables that the kernel captures are not copied."""
        other = copy.copy(self)
        other._builds = dict(self._builds)
        return other

    def __getstate__(self) -> dict[str, Any]:
        """Builds stay behind, and are made again. A changed capture must not go unnoticed."""
        for each in self._captures:
            each.check(self.name)
        source = self._definition.file.only(self._definition.lines)
        state = {"_template": replace(self._template, source=source), "_builds": {}}
        return self.__dict__ | state | {"_inherited": [], "_parameters": dict(self._parameters)}

    @property
    def _is_settled(self) -> bool:
        """Whether the build to show is known."""
        return self._shown is not None or not self._open_parameters(self._defaults)

    def _build_if_settled(self) -> None:
        """Builds early, so that mistakes show at once.

        A name may still be defined before the first launch.
        """
        try:
            with suppress(UnknownName):
                if self._is_settled:
                    self._build(self._shown_forms())
        except NeedsLengths as need:
            self._sized, self._shown = self._sized | need.axes, None

    def _shown_forms(self) -> Forms:
        return self._forms(self._defaults) if self._shown is None else self._shown

    @property
    def _compiled(self) -> Compiled:
        return self._build(self._shown_forms()).compiled

    @property
    def _captures(self) -> list[Captures]:
        return [*self._inherited, *(each.captures for each in self._builds.values())]

    def _build(self, forms: Forms) -> _Build:
        key, is_numba = (forms, self._shared_bytes), self._template.language == "numba"
        if key not in self._builds or self._builds[key].captures.are_outdated:
            constants = tuple(form.value for form in forms if isinstance(form, Fixed))
            captures = Captures(constants, self._captures)
            function = Specialization(
                self._definition, forms, captures, self._group_size, is_numba, self._shared_bytes
            )
            try:
                built = Compiled.of(replace(self._template, function=function))
            except CompileError as error:
                error.diagnostics = [
                    _in_python_terms(n, self._template.language) for n in error.diagnostics
                ]
                raise
            self._builds[key] = _Build(built, captures)
            if len(self._builds) > _MAX_BUILDS:
                del self._builds[next(iter(self._builds))]
        return self._builds[key]

    def _build_for(
        self, given: Mapping[str, object], shared: Collection[str] = ()
    ) -> tuple[Forms, Compiled]:
        """`shared` names the arrays that overlap."""
        matched: set[tuple[str, int]] = set()
        while True:
            named = zip(self._parameters, self._forms(given), strict=True)
            key = tuple(
                _shares(fitted(name, form, given.get(name), self._sized, matched), name in shared)
                for name, form in named
            )
            try:
                compiled, captures = self._build(key)
            except NeedsLengths as need:
                assert not need.axes <= self._sized
                self._sized |= need.axes
                continue
            captures.check(self.name)
            assert compiled.job.function
            if compiled.job.function.matched <= matched:
                return key, compiled
            matched |= compiled.job.function.matched

    def _resolve(self, args: Sequence[object], kwargs: Mapping[str, object]) -> Call:
        given = self._take(args, kwargs)
        check_complete(self.name, self._parameters, given, self._usage())
        self._shown, compiled = self._build_for(given)
        by_name = dict(zip(self._parameters, self._shown, strict=True))
        passed = {name: given[name] for name in by_name if not isinstance(by_name[name], Fixed)}
        check_arrays(passed, self._declared)
        if shared := overlapping(passed, by_name, compiled.binary.written):
            compiled = self._build_for(given, shared)[1]
        return compiled, tuple(passed.values()), {}

    def _take(self, args: Sequence[object], kwargs: Mapping[str, object]) -> dict[str, object]:
        """The arguments by name. Numba's bytes of shared memory are kept for the build."""
        if self._template.language == "numba" and SHARED_BYTES not in self._parameters:
            kwargs = dict(kwargs)
            self._shared_bytes = _checked_bytes(kwargs.pop(SHARED_BYTES, 0), self._chip)
        return self._defaults | self._bind(args, kwargs)

    def _usage(self, sizes: str = ANY_SIZE) -> str:
        return f"call it as {self.name}({', '.join([*self._parameters, sizes])})"

    def _bind(self, args: Sequence[object], kwargs: Mapping[str, object]) -> dict[str, object]:
        for name in kwargs:
            check_known(self.name, name, self._parameters, self._usage())
        try:
            return self._definition.signature.bind_partial(*args, **kwargs).arguments
        except TypeError as error:
            raise LaunchError(f"'{self.name}' got {error}", hint=self._usage()) from None

    def _open_parameters(self, given: Mapping[str, object]) -> list[str]:
        settled = self._declared.keys() - {name for name, _ in self._sized}
        return [name for name in self._parameters if not (name in settled or name in given)]

    def _forms(self, given: Mapping[str, object]) -> Forms:
        if names := self._open_parameters(given):
            message = f"the code of '{self.name}' depends on its argument '{names[0]}'"
            hint = f"launch it first, or call {self.name}.specialize(...) with example arguments"
            raise CompileError(message, self._definition.locate_parameter(names[0]), hint)
        return tuple(
            self._declared.get(name) or self._infer(name, given[name]) for name in self._parameters
        )

    def _infer(self, name: str, value: object) -> Form:
        if self._definition.annotations.get(name) is language.Const:
            return Fixed.of(value)
        if not isinstance(value, Uncallable) and (form := forms.inferred(value)):
            return form
        raise LaunchError(f"argument '{name}' cannot be {describe(value)}", hint=_advice(value))

    @property
    def _is_built(self) -> bool:
        return bool(self._builds) and self._is_settled

    def __repr__(self) -> str:
        if self._is_built:
            return super().__repr__()
        return f"<Kernel {self.name} for {self.target}: compiled when it gets its arguments>"


def declared_forms(definition: Definition) -> dict[str, Form]:
    declared: dict[str, Form] = {}
    for name, parameter in definition.signature.parameters.items():
        at = definition.locate_parameter(name)
        if parameter.kind in _VARIADIC:
            raise CompileError("a kernel cannot take * or ** parameters", at, "name each one")
        if form := forms.annotated(definition.annotations.get(name), at):
            declared[name] = form
    return declared


def _in_python_terms(diagnostic: Diagnostic, language: str) -> Diagnostic:
    """A back end's advice on doubles is for OpenCL C."""
    if "double precision" not in diagnostic.message:
        return diagnostic
    advice = (
        "as in NumPy, an i32 with a float, or divided by '/', is an f64: write gk.f32(...) first"
    )
    if language == "numba":
        advice = "in Numba a float literal is a float64: write np.float32(...) around it"
    return replace(diagnostic, hint=f"{diagnostic.hint.partition(';')[0]}; {advice}")


def _advice(value: object) -> str:
    if isinstance(value, Local):
        return "make the array in the kernel with gk.local_array, sized by a gk.Const parameter"
    if isinstance(value, Raw):
        return "annotate the parameter, as in gk.Array[gk.u32], so that the bytes have a type"
    if isinstance(value, np.ndarray):
        return "an array has up to six dimensions, and holds numbers or records of numbers"
    if isinstance(value, list):
        return "make an array of it with np.array(..., np.float32)"
    return "pass arrays, numbers, images and samplers; annotate anything else with gk.Const"


def _checked_bytes(given: object, chip: Chip) -> int:
    size = whole_number(given)
    if size is None or not 0 <= size <= chip.lds_per_group:
        hint = f"it is a whole number of bytes, and {chip.name} has {chip.lds_per_group:,}"
        raise LaunchError(f"dynamic shared memory cannot be {describe(given)}", hint=hint)
    return size


def _shares(form: Form, overlaps: bool) -> Form:
    return replace(form, overlaps=overlaps) if isinstance(form, ArrayOf) else form


def group_size_of(given: object) -> tuple[int, int, int] | None:
    if given is None:
        return None
    sizes = [whole_number(each) or 0 for each in (given if isinstance(given, tuple) else [given])]
    if not 1 <= len(sizes) <= 3 or min(sizes) < 1:
        hint = "it is a positive whole number, or a tuple of up to three, x first"
        raise CompileError(f"local_size cannot be {given!r}", hint=hint)
    x, y, z = (*sizes, 1, 1)[:3]
    return x, y, z


@overload
def kernel(
    function: Callable[..., None],
    /,
    *,
    target: str | Chip | None = None,
    options: str | Sequence[str] = "",
    local_size: int | tuple[int, ...] | None = None,
) -> PythonKernel: ...
@overload
def kernel(
    *,
    target: str | Chip | None = None,
    options: str | Sequence[str] = "",
    local_size: int | tuple[int, ...] | None = None,
) -> Callable[[Callable[..., None]], PythonKernel]: ...
def kernel(
    function: Any = None,
    /,
    *,
    target: str | Chip | None = None,
    options: str | Sequence[str] = "",
    local_size: int | tuple[int, ...] | None = None,
) -> Any:
    """Makes a GPU kernel of a Python function. Launch it as `name(*arguments, global_size=n)`.

    `target` is a chip or a card; the default is `gk.config.target`. `options` are the compiler's.
    `local_size` fixes the size of a work-group, which makes for better code.
    """
    chip = find_chip(config.target if target is None else target)
    parsed, group_size = parse_options(options), group_size_of(local_size)

    def decorate(plain: object) -> PythonKernel:
        definition = define(plain)
        job = Job(definition.file, "python", chip, parsed, only=definition.name)
        return PythonKernel(definition, job, group_size)

    return decorate if function is None else decorate(function)
