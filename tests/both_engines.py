"""Runs a launch on both engines, from the same memory, and insists on the same outcome."""

import dataclasses
import functools
import os
import zlib
from unittest import mock

import numpy as np

from gpukern.binary import Space
from gpukern.diagnostics import KernelFault
from gpukern.emulator.engines.choice import Engines
from gpukern.emulator.engines.native import jit

_run = Engines.run
_MOST_NUMPY_STEPS = 2_000_000
"""NumPy would take minutes to confirm a runaway at a higher limit."""
_compile = jit._compile
_LONGEST_OPTIMISED = 300_000
"""In characters of LLVM IR."""


@functools.cache
def _quick_host():
    with mock.patch.object(jit, "_OPTIMISATION", 0):
        return jit.Host()


def _compile_mostly_quickly(host, text, entry):
    """LLVM's own back end would take a quarter of the suite's time.

    Our IR and the passes over it are the same either way. A third of the short kernels, and each
    launch that asks for the native engine, get the back end that users get.
    """
    is_optimised = len(text) < _LONGEST_OPTIMISED and zlib.crc32(text.encode()) % 3 == 0
    is_optimised |= "GPUKERN_OPTIMISE_ALL" in os.environ
    return _compile(host if is_optimised else _quick_host(), text, entry)


def _outcome(engines, launch, engine):
    try:
        _run(engines, launch, engine)
    except KernelFault as fault:
        return fault
    return None


def _words(fault):
    return fault and (str(fault), fault.line, fault.work_item)


def differing_bytes(ours, theirs):
    """Memory has no types, so whatever reads as a NaN on both sides counts as one."""
    differs = ours != theirs
    for dtype in (np.float32, np.float64):
        size = np.dtype(dtype).itemsize
        end = ours.size // size * size
        is_nan = np.isnan(ours[:end].view(dtype)) & np.isnan(theirs[:end].view(dtype))
        differs[:end] &= ~is_nan.repeat(size)
    return np.flatnonzero(differs)


def run_on_both(engines, launch, engine):
    """Stands in for `Engines.run`. The caller sees what the NumPy engine did."""
    if engine != "auto":
        return _run(engines, launch, engine)
    regions = [each for each in launch.mapped[Space.GLOBAL] if each.writable]
    before = [region.data.copy() for region in regions]
    with mock.patch.object(jit, "_compile", _compile_mostly_quickly):
        native_fault = _outcome(engines, dataclasses.replace(launch, progress=None), "native")
    if native_fault and "(max_steps)" in str(native_fault) and launch.max_steps > _MOST_NUMPY_STEPS:
        raise native_fault
    native = [region.data.copy() for region in regions]
    for region, data in zip(regions, before, strict=True):
        region.data[:] = data
    fault = _outcome(engines, launch, "numpy")
    assert _words(native_fault) == _words(fault), "the engines fault differently"
    if fault:
        raise fault
    for region, data in zip(regions, native, strict=True):
        if region in launch.tables:  # The emulator's own notes, which waves race for.
            continue
        places = differing_bytes(region.data, data)
        assert not places.size, f"the engines differ in '{region.name}', at bytes {places[:8]}"
    return "numpy"
