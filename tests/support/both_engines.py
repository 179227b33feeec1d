"""Runs a launch on both engines, from the same memory, and insists on the same outcome."""

import dataclasses
import functools
import os
import zlib
from unittest import mock

import numpy as np

from gpukern.core.binary import Space
from gpukern.core.diagnostics import KernelFault
from gpukern.emulator.engines.choice import Engines
from gpukern.emulator.engines.native import jit
from gpukern.emulator.sanitizer import Sanitizer
from gpukern.emulator.sanitizer.backup import Backup

_run, _check = Engines.run, Sanitizer.run
_MOST_NUMPY_STEPS = 2_000_000
"""NumPy would take minutes to confirm a runaway at a higher limit."""
_compile = jit._compile
_LONGEST_OPTIMISED = 300_000
"""In characters of LLVM IR."""


def _compile_mostly_quickly(host, text, entry, is_quick):
    """LLVM's own back end would take a quarter of the suite's time.

    Our IR and the passes over it are the same either way. A third of the short kernels, and each
    launch that asks for the native engine, get the back end that users get.
    """
    is_optimised = len(text) < _LONGEST_OPTIMISED and zlib.crc32(text.encode()) % 3 == 0
    is_optimised |= "GPUKERN_OPTIMISE_ALL" in os.environ
    return _compile(host, text, entry, is_quick or not is_optimised)


def _words(fault):
    return fault and (str(fault), fault.line, fault.work_item)


def differing_bytes(ours, theirs):
    """Memory has no types, so whatever reads as a NaN on both sides counts as one."""
    differs = ours != theirs
    for dtype in (np.float16, np.float32, np.float64):
        size = np.dtype(dtype).itemsize
        end = ours.size // size * size
        is_nan = np.isnan(ours[:end].view(dtype)) & np.isnan(theirs[:end].view(dtype))
        differs[:end] &= ~is_nan.repeat(size)
    return np.flatnonzero(differs)


def _on_native(engines, launch):
    with mock.patch.object(jit, "_compile", _compile_mostly_quickly):
        _run(engines, launch, "native")


def _fault_of(way, engines, launch):
    try:
        way(engines, launch)
    except KernelFault as fault:
        return fault
    return None


def run_on_both(engines, launch, engine, other_ways=()):
    """Stands in for `Engines.run`. The caller sees what the NumPy engine did.

    Each of `other_ways(engines, launch)` runs it too, and must write the same or also fault.
    """
    if engine != "auto":
        return _run(engines, launch, engine)
    regions = [each for each in launch.mapped[Space.GLOBAL] if each.writable]
    before, outcomes = [region.data.copy() for region in regions], {}
    for way in (_on_native, *other_ways):
        fault = _fault_of(way, engines, dataclasses.replace(launch, progress=None))
        if fault and "(max_steps)" in str(fault) and launch.max_steps > _MOST_NUMPY_STEPS:
            raise fault
        outcomes[way] = fault, [region.data.copy() for region in regions]
        for region, data in zip(regions, before, strict=True):
            region.data[:] = data
    fault = _fault_of(functools.partial(_run, engine="numpy"), engines, launch)
    assert _words(outcomes[_on_native][0]) == _words(fault), "the engines fault differently"
    for way, (its_fault, written) in outcomes.items():
        assert bool(its_fault) == bool(fault), f"{way.__name__} faults differently: {its_fault}"
        for region, data in zip(regions, written, strict=True):
            # The tables are the emulator's own notes, which waves race for.
            places = () if fault or region in launch.tables else differing_bytes(region.data, data)
            assert not len(places), f"{way.__name__} differs in '{region.name}', at {places[:8]}"
    if fault:
        raise fault
    return "numpy"


def check_on_both(sanitizer, launch, checks, engine):
    """Stands in for `Sanitizer.run`. The native screen must not pass what NumPy reports."""
    if engine != "auto":
        return _check(sanitizer, launch, checks, engine)
    backup = Backup()
    backup.add(each for each in launch.mapped[Space.GLOBAL] if each.writable)
    with mock.patch.object(jit, "_compile", _compile_mostly_quickly):
        native = _check(sanitizer, dataclasses.replace(launch, progress=None), checks, "native")
    backup.restore()
    checked = _check(sanitizer, launch, checks, "numpy")
    assert _gist(native.findings) == _gist(checked.findings), "the engines find different bugs"
    return checked


def _gist(findings):
    return {(each.kind, each.buffer, frozenset((each.line, each.other_line))) for each in findings}
