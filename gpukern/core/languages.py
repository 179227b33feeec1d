"""The languages that source text can be in, and how to tell them apart."""

from __future__ import annotations

import re

from gpukern.core.diagnostics import SourceFile

CLANG_LANGUAGES = ("cuda", "hip")
LANGUAGES = ("opencl", "il", "isa", *CLANG_LANGUAGES)
FOREIGN_LANGUAGES = (*CLANG_LANGUAGES, "triton")
"""Those that do not go through our own compiler."""
PYTHON_LANGUAGES = ("python", "numba")
"""Python kernels, in our spelling and in Numba's."""
USUAL_CLANG_CHIP = "gfx1100"
CUDA_WARP_SIZE = 32

_COMMENT = re.compile(r"^\s*(;|//).*$|/\*[\s\S]*?(\*/|\Z)", re.MULTILINE)
_IL_START = re.compile(r"il_[a-z]s|dcl_|mdef\(|def |[\w()]+ +r\d+(\.\w+)?, *[a-z]+\d*[.\[]")
_IL_VERSION = re.compile(r"^il_[a-z]s(_\d+)*\s*(;|$)", re.MULTILINE | re.IGNORECASE)
"""A dump has other lines above it."""
_ISA_START = re.compile(
    r"\.[a-z]|\d+ +[a-z]|alu\w*:|"
    r"(s|v|ds|t?buffer|global|flat|scratch)_\w+( +[sv][\d\[]|\s*$)|\w+:\s"
)
_CUDA = re.compile(r"\b__global__\b")
_OPENCL = re.compile(r"\b(__)?kernel\s+(void|__attribute__)")
_HIP = re.compile(r"<hip/|\bhip[A-Z]\w|__builtin_amdgcn_")


def detect_language(source: SourceFile) -> str:
    code = _COMMENT.sub("", source.text[:100_000]).lstrip()
    if _IL_VERSION.search(code):
        return "il"
    suffix = source.name.lower().rpartition(".")[2]
    if suffix in ("cu", "cuh", "hip") or (_CUDA.search(code) and not _OPENCL.search(code)):
        is_hip = suffix == "hip" or (_HIP.search(code) and not suffix.startswith("cu"))
        return "hip" if is_hip or "<hip/" in code else "cuda"
    start = code[:80].lower()
    if _ISA_START.match(start) or source.name.lower().endswith((".isa", ".s")):
        return "isa"
    is_il = _IL_START.match(start) or source.name.lower().endswith(".il")
    return "il" if is_il else "opencl"
