"""CUDA and HIP to binaries. clang compiles both as HIP, with the headers in `include/`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from gpukern.core import abi
from gpukern.core.binary import Binary, Origin
from gpukern.core.diagnostics import CompileError, Diagnostic, Error, SourceFile
from gpukern.core.signature import DataType
from gpukern.emulator import Checks
from gpukern.files import amdhsa
from gpukern.files.elf import Elf
from gpukern.il.model import Named
from gpukern.toolchains import (
    bounds,
    clang,
    instances,
    macros,
    marking,
    maths,
    messages,
    watching,
    xorwow,
)
from gpukern.toolchains.declarations import Declaration, with_members
from gpukern.toolchains.device_code import DeviceCode
from gpukern.toolchains.rebuilding import Rebuilder
from gpukern.toolchains.request import Request, check_chip
from gpukern.toolchains.unit import Unit

_WITHOUT_CLAUSES = ("-mllvm", "-amdgpu-hard-clause-length-limit=0")
"""LLVM gives all accesses of an `s_clause` the first one's line, which would misplace a fault."""
_TRAPPING = ("-mllvm", "-trap-unreachable")
"""Other undefined behaviour then faults at its line, and does not run into the next function."""
_SECTION_FOR_EACH_VARIABLE = "-fdata-sections"
"""The loader leaves a gap after each section, so an index past one variable faults."""
_FOR_BOTH = (
    _SECTION_FOR_EACH_VARIABLE,
    *_WITHOUT_CLAUSES,
    *_TRAPPING,
    *("-g", "-fdebug-compilation-dir=.", "-I.", "-include", macros.PRELUDE),
    "-fstandalone-debug",  # Else a class is described only where its constructor is used.
    # As on NVIDIA's chips: float atomics are instructions, conversions to integers saturate, and
    # each operation on a bfloat16 rounds. Real kernels read a float array as float4.
    *("-munsafe-fp-atomics", "-fno-strict-float-cast-overflow", "-fno-strict-aliasing"),
    *("-Xclang", "-fbfloat16-excess-precision=none"),
    # LLVM would delete what leads to a missing `return`, an endless loop or a null pointer.
    *("-fno-strict-return", "-fno-finite-loops", "-fno-delete-null-pointer-checks"),
    # nvcc takes these.
    *("-Wno-c++11-narrowing", "-Wno-register", "-Wno-pass-failed", "-Wno-unknown-pragmas"),
    f"-D__GPUKERN_MESSAGE_BYTES__={abi.MESSAGE_BYTES}",
)
_FOR_LANGUAGE = {
    "cuda": (
        *("-D__GPUKERN_CUDA__", "-D__CUDACC__", "-D__CUDA_ARCH__=800", "-DCUDART_VERSION=12000"),
        *("-U__HIPCC__", "-U__HIP__", "-U__HIP_DEVICE_COMPILE__"),
    ),
    "hip": ("-D__HIP_PLATFORM_AMD__",),
}
_FAST_MATH = (
    *("-D__USE_FAST_MATH__", "-fgpu-flush-denormals-to-zero", "-fapprox-func"),
    "-fno-hip-fp32-correctly-rounded-divide-sqrt",
)
_AS_IR = ("-S", "-emit-llvm")
_UNOPTIMISED = ("-Xclang", "-disable-llvm-passes")
_FOR_EDITED = (
    _SECTION_FOR_EACH_VARIABLE,
    *_WITHOUT_CLAUSES,
    *_TRAPPING,
    *("-mllvm", "-disable-promote-alloca-to-lds"),  # `Layout` has laid out all of LDS.
    *("-mllvm", "-amdgpu-use-aa-in-codegen=false"),  # Accesses stay in the source's order.
    # Unswitching would branch on a value that the source may never test, and that may be unset.
    *("-mllvm", "-enable-nontrivial-unswitch=false"),
)
_OUR_COMPILERS_OPTIONS = (
    *("--calls", "--schedule", "--arrays", "--reassociate", "--distribute", "--max-gprs"),
    *("-fno-alias", "-cl-", "--wave64"),
)


class Translation(NamedTuple):
    binaries: list[Binary]
    warnings: list[Diagnostic]
    refused: dict[str, Error]
    """The kernels that use something that is not supported."""
    templates: list[str]
    """The names of the kernels that are templates."""
    structs: dict[str, DataType]
    included: dict[str, SourceFile]
    """By path."""


def translate(request: Request) -> Translation:
    code = _device_code(request)
    data, warnings = _compiled(request, code, clang.AS_OBJECT)
    contents = amdhsa.read(Elf(data), Path("kernel.o"))
    binaries = [_with_sources(each, code.unit, request) for each in contents.binaries]
    usable = [each for each in code.kernels if each not in code.refused]
    templates = list(dict.fromkeys(each.name for each in usable if _is_template(each)))
    refused = {name: code.explained(error) for name, error in contents.refused.items()} | {
        kernel.name: CompileError.of([code.refused[kernel]])
        for kernel in code.kernels
        if kernel in code.refused
    }
    if request.only:
        binaries = instances.chosen(binaries, request.only)
    if refused and not (binaries or (templates and not request.only)):
        reasons = dict.fromkeys(error.diagnostics[0] for error in refused.values())
        raise CompileError.of(list(reasons))
    included = {file.source.name: file.source for file in code.unit.files[1:]}
    warnings += _host_note(code)
    return Translation(binaries, warnings, refused, templates, contents.structs, included)


def stages(request: Request) -> list[tuple[str, str]]:
    """LLVM's IR as clang makes it, and after LLVM's own passes."""
    code, found = _device_code(request), []
    for name, more in (("clang", _UNOPTIMISED), ("LLVM", ())):
        text, _ = _compiled(request, code, (*_AS_IR, "-g0", *more))
        found.append((name, "\n\n".join(re.findall(r"(?ms)^define .*?^}", text.decode()))))
    return found


def for_checking(request: Request, plain: Binary) -> tuple[Binary, Checks]:
    """The build of one kernel that the sanitizer runs, and what the sanitizer must know of it."""
    rebuilder, unit = _rebuilder(request, plain, max(request.options.level, 1))
    edit = partial(marking.mark, request.chip, _arrays_to_tag(rebuilder))
    binary, _, marks = rebuilder.built(edit)
    return _with_sources(binary, unit, request), _checks(request, binary, marks)


def for_debugging(
    request: Request, plain: Binary, is_checked: bool
) -> tuple[Binary, list[Named], frozenset[int], Checks]:
    """The debugger's build of one kernel, its variables, the addresses where lines start, and what
    the sanitizer must know of it."""
    rebuilder, unit = _rebuilder(request, plain, level=1)
    edit = partial(watching.watch, _arrays_to_tag(rebuilder) if is_checked else None)
    binary, elf, (layout, tagged) = rebuilder.built(edit)
    named, starts = watching.variables(layout, elf), watching.line_starts(binary)
    homes = tuple(each.variable for each in watching.placed_in(layout))
    binary = replace(binary, variables=binary.variables + homes)
    checks = _checks(request, binary, marking.Marks({}, tagged)) if is_checked else Checks()
    return _with_sources(binary, unit, request), named, starts, checks


def _arrays_to_tag(rebuilder: Rebuilder) -> set[str]:
    as_ir = (*_AS_IR, "-O3", *bounds.UNROLLING)
    return bounds.unproven(rebuilder.layout(), lambda ir: rebuilder.compiled(ir, as_ir).decode())


def _checks(request: Request, binary: Binary, marks: marking.Marks) -> Checks:
    warp_size = 32 if request.language == "cuda" else binary.wave_size
    return Checks(unset=marks.unset, warp_size=warp_size, tagged=tuple(marks.tagged))


def _rebuilder(request: Request, plain: Binary, level: int) -> tuple[Rebuilder, Unit]:
    """The level cannot be 0, at which clang does not mark where a variable's life starts."""
    request = replace(request, options=replace(request.options, level=level))
    code = _device_code(request)
    text = _compiled(request, code, (*_AS_IR, *_UNOPTIMISED))[0].decode()
    sources = {file.copy_name: file.source for file in code.unit.files}
    return Rebuilder(plain, text, sources, (f"-O{level}", *_FOR_EDITED)), code.unit


def _device_code(request: Request) -> DeviceCode:
    _check(request)
    unit = Unit(request.source, request.headers, request.options.include_dirs)
    code = DeviceCode(unit, is_cuda=request.language == "cuda")
    name = instances.plain_name(request.only)
    if any(each.name == name for each in code.kernels):
        # A macro may define several kernels at once, and so stays.
        others = (k for k in code.kernels if k.name != name and not k.outline[0].isupper())
        code.left_out.update(others)
    return code


def _compiled(
    request: Request, code: DeviceCode, output: Sequence[str]
) -> tuple[bytes, list[Diagnostic]]:
    main, instance = code.unit.main.copy_name, instances.instantiation(request.only, code.kernels)
    arguments = [*_arguments(request), *output, main]
    arguments += ["-fno-access-control"] if instance else []  # A kernel may be a private member.

    def compile(texts: Mapping[str, str]) -> clang.Output:
        files = {**texts, main: texts[main] + instance, "gpukern_library.h": maths.header()}
        files |= macros.wrappers(code.unit, request.options.defines)
        if any("curand_kernel" in text for text in texts.values()):
            files["gpukern_jumps.h"] = xorwow.header()
        return clang.run(files, arguments, may_cache=code.unit.is_closed)

    try:
        return code.compiled(compile)
    except CompileError as error:
        raise instances.explained(error, request.only, code) if instance else error from None


def _check(request: Request) -> None:
    check_chip(request.chip, request.language.upper())
    for word in request.options.words:
        if word.startswith(_OUR_COMPILERS_OPTIONS):
            hint = "clang takes -D, -I, -O0 to -O3, --unroll, -std= and --use_fast_math"
            raise CompileError(f"{word} is not an option for {request.language.upper()}", hint=hint)


def _arguments(request: Request) -> Iterator[str]:
    chip, options = request.chip, request.options
    yield from clang.device_arguments(chip.llvm_name)
    yield from (*messages.FORMAT, *_FOR_BOTH, *_FOR_LANGUAGE[request.language])
    yield f"-D__GPUKERN_WAVE_SIZE__={chip.default_wave_size}"
    yield from (f"-D{define}" for define in options.defines)
    yield from (f"-I{Path(folder).absolute()}" for folder in options.include_dirs)
    yield f"-O{options.level}"
    yield f"-std={max(options.cxx_standard or 'c++20', 'c++17')}"  # Our headers need C++17.
    if options.unroll:  # -unroll-count would overrule the source's own pragmas.
        limits = (
            f"max-count={options.unroll}",
            "runtime",
            "allow-partial",
            "partial-threshold=2000",
        )
        yield from (word for each in limits for word in ("-mllvm", f"-unroll-{each}"))
    yield from () if options.may_fuse else ["-ffp-contract=off"]
    yield from _FAST_MATH if options.fast_relaxed_math else ()
    yield from ["-D__restrict__=", "-D__restrict="] if options.single_uav else []


def _is_template(kernel: Declaration) -> bool:
    """Not a specialisation of one, nor an explicit instance."""
    words = [token.text for token in kernel.tokens[:3]]
    return words[:2] == ["template", "<"] and words[2] != ">"


def _host_note(code: DeviceCode) -> list[Diagnostic]:
    for each in with_members(code.unit.main.declarations):
        if each in code.left_out and each not in code.refused and each not in code.kernels:
            hint = "launch a kernel from Python, as in kernel[grid, block](x, y)"
            return [Diagnostic("host code is not run", code.unit.name_location(each), hint, "note")]
    return []


def _with_sources(binary: Binary, unit: Unit, request: Request) -> Binary:
    """The line table names clang's copies. Code from a system header stays with the last line."""
    sources = {file.copy_name: file.source for file in unit.files}
    origins, last = {}, Origin()
    for address, origin in binary.origins.items():
        if (place := origin.location) and (source := sources.get(place.file.name)):
            column = messages.column_of(source, place.line, place.column)
            last = Origin(replace(place, file=source, column=column))
        origins[address] = last
    # Real kernels cast const away to read vectors, but hardly to write. One that does will fault.
    written = binary.written - {each.name for each in binary.signature.parameters if each.const}
    return replace(binary, origins=origins, written=written, language=request.language)
