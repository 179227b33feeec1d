"""Runs the clang of the `ziglang` wheel on device code, and remembers what it gave."""

from __future__ import annotations

import hashlib
import importlib.util
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from gpukern.core.diagnostics import CompileError
from gpukern.host import cache as disk
from gpukern.host.browser import install_hint

HEADERS = Path(__file__).with_name("include")
AS_OBJECT = ("-S", "-Xclang", "-emit-obj")
"""With -c, clang would start a linker, which the loader does not need."""
_FOLDER = "clang"
# The host code is only parsed. One platform for all keeps the sizes of C's types the same.
_HOST = "x86_64-linux-musl"
_SYSTEM_FOLDERS = (
    *("libcxx/include", "libcxxabi/include", "include"),
    *(f"libc/include/{each}" for each in (_HOST, "generic-musl", "x86-linux-any", "any-linux-any")),
)
# How zig configures libc++, which has no header for that.
_LIBCXX_SETTINGS = (
    *("ABI_VERSION=1", "ABI_NAMESPACE=__1", "HAS_THREADS=1", "HAS_MUSL_LIBC=1", "HAS_TERMINAL"),
    *("HAS_MONOTONIC_CLOCK", "HAS_VENDOR_AVAILABILITY_ANNOTATIONS=0", "HAS_FILESYSTEM=1"),
    *("HAS_RANDOM_DEVICE", "HAS_LOCALIZATION", "HAS_UNICODE", "HAS_WIDE_CHARACTERS"),
    *("PSTL_BACKEND_SERIAL", "HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE"),
    "ASSERTION_SEMANTIC_DEFAULT=_LIBCPP_ASSERTION_SEMANTIC_IGNORE",
)


class Output(NamedTuple):
    data: bytes
    """Empty if clang failed."""
    messages: str


@cache
def _zig() -> Path:
    spec = importlib.util.find_spec("ziglang")
    if spec is None or spec.origin is None:
        hint = install_hint("pip install 'gpukern[cuda]'")
        raise CompileError("CUDA and HIP need clang, which is not installed", hint=hint)
    return Path(spec.origin).with_name("zig")


def system_folders() -> list[Path]:
    """Where `#include <...>` looks."""
    return [HEADERS, *(_zig().with_name("lib") / each for each in _SYSTEM_FOLDERS)]


def device_arguments(chip: str) -> list[str]:
    """Those that make clang compile the device half of a HIP file, with no ROCm installed."""
    return [
        *("-x", "hip", f"--target={_HOST}", f"--offload-arch={chip}", "--cuda-device-only"),
        *("--no-gpu-bundle-output", "-nogpulib", "-nogpuinc", "-nostdinc", "-fuse-cuid=none"),
        *(f"-isystem{folder}" for folder in system_folders()),
        *(f"-D_LIBCPP_{setting}" for setting in _LIBCXX_SETTINGS),
    ]


def ir_arguments(chip: str) -> list[str]:
    """Those that make clang compile a file of LLVM IR."""
    return ["-x", "ir", "--target=amdgcn-amd-amdhsa", f"-mcpu={chip}", "-nogpulib"]


def run(files: Mapping[str, str], arguments: Sequence[str], may_cache: bool = True) -> Output:
    """Runs in a folder that holds only `files`. Without `may_cache`, they may include others."""
    key = hashlib.sha256(repr((_installation(), files, arguments)).encode()).hexdigest()
    if may_cache and (known := disk.fetch(_FOLDER, key)):
        messages, _, data = known.partition(b"\0")
        return Output(data, messages.decode())
    with tempfile.TemporaryDirectory(prefix="gpukern-") as folder:
        for name, text in files.items():
            Path(folder, name).write_bytes(text.encode(errors="replace"))
        command = [str(_zig()), "clang", "-fno-crash-diagnostics", *arguments, "-o", "output"]
        try:
            done = subprocess.run(
                command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True
            )
        except (OSError, ValueError) as error:
            raise CompileError(f"cannot start clang: {error}") from None
        data = b"" if done.returncode else Path(folder, "output").read_bytes()
    output = Output(data, done.stderr.decode(errors="replace").replace("\0", ""))
    if may_cache and done.returncode in (0, 1):  # Anything else is a crash or a signal.
        disk.keep(_FOLDER, key, output.messages.encode() + b"\0" + data)
    return output


@cache
def _installation() -> str:
    """Stands for clang and our headers in the cache's keys."""
    _zig()
    headers = b"".join(path.read_bytes() for path in sorted(HEADERS.rglob("*.h")))
    return metadata.version("ziglang") + hashlib.sha256(headers).hexdigest()
