"""Keeps the machine code of large kernels on disk, so that a restarted notebook need not wait.

The key is the IL with its source lines, so it covers headers and what a Python kernel captures.
"""

from __future__ import annotations

import hashlib
import io
import pickle
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from gpukern.core.binary import Binary
from gpukern.core.chips import Chip
from gpukern.core.diagnostics import SourceFile
from gpukern.core.options import Options
from gpukern.host import cache
from gpukern.il.model import Module
from gpukern.il.printer import print_module

_KIND = "builds"
_WORTH_KEEPING = 0.2
"""The least seconds that a build must have taken."""


def _compiler_version() -> str:
    """The release's number would miss an edit to a checkout. Constants are folded with NumPy."""
    package = Path(__file__).parents[1]
    files = sorted([*package.rglob("*.py"), *package.rglob("*.table")])
    stamps = ((each.st_mtime_ns, each.st_size) for each in map(Path.stat, files))
    return repr([sys.version, np.__version__, *stamps])


_COMPILER_VERSION = _compiler_version()
"""Taken on import, since an upgrade may change the files under a running notebook."""


def cached(module: Module, chip: Chip, options: Options, build: Callable[[], Binary]) -> Binary:
    places = [each.location for each in module.instructions()]
    files = list(dict.fromkeys(each.file for each in (module.location, *places) if each))
    source = [each.text for each in files], [each and each.line for each in places]
    inputs = _COMPILER_VERSION, chip.label, options, print_module(module), source
    key = hashlib.sha256(ascii(inputs).encode()).hexdigest()
    if stored := cache.fetch(_KIND, key):
        binary: Binary = _Reader(stored, [chip, *files]).load()
        return binary
    started, binary = time.perf_counter(), build()
    if time.perf_counter() - started >= _WORTH_KEEPING:
        with suppress(ValueError):  # It names a file that no instruction does.
            cache.keep(_KIND, key, _pickled(binary, [chip, *files]))
    return binary


def _pickled(binary: Binary, shared: list[object]) -> bytes:
    """The chip and the files go by their places in `shared`, since a cell's name changes."""
    writer = pickle.Pickler(file := io.BytesIO())
    writer.dispatch_table = dict.fromkeys(
        (Chip, SourceFile), lambda x: (_shared, (shared.index(x),))
    )
    writer.dump(binary)
    return file.getvalue()


def _shared(place: int) -> None:
    """Stands in a pickle for the look-up that `_Reader` makes."""


class _Reader(pickle.Unpickler):
    def __init__(self, stored: bytes, shared: list[object]) -> None:
        super().__init__(io.BytesIO(stored))
        self.shared = shared

    def find_class(self, module: str, name: str) -> object:
        found = super().find_class(module, name)
        return self.shared.__getitem__ if found is _shared else found
