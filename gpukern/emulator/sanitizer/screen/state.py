"""The memory that the screen's code works on, and how that code names a suspect."""

from __future__ import annotations

import ctypes
from ctypes import Structure, c_uint32, c_uint64

from gpukern.emulator.engines.native.state import Record, Task
from gpukern.emulator.engines.native.writer import Code, Module, Pointer, Wire
from gpukern.emulator.lanes.ir import Type

NOBODY = (1 << 64) - 1
LOCKS, LOCK_BYTES = 1024, 64
_MOST_WARPS = 32


class Shared(Structure):
    """One for the launch."""

    _fields_ = (
        ("areas", c_uint64),  # The address of a list of `Area`, which ends with one of size 0.
        ("sites", c_uint64),  # The address of a `Site` for each place that can suspect.
        ("suspected", c_uint64),  # The address of a byte for each group.
        ("locks", c_uint64),  # Each guards the cells of some pages of global memory.
        ("lds_bytes", c_uint32),
        ("member_bits", c_uint32),  # How many bits number the work-items, or warps, of a group.
    )


class Site(Structure):
    _fields_ = (
        ("first", c_uint64),  # The lowest group suspected here, above the group that it met.
        ("area", c_uint64),  # The address of the `Area` that it went to last.
    )


class Area(Structure):
    """An array in global memory, or several that overlap."""

    _fields_ = (
        ("start", c_uint32),
        ("size", c_uint32),
        ("host", c_uint64),
        ("cells", c_uint64),  # Zero unless it is watched for races.
        ("is_copied", c_uint32),  # Whether a write to it can be undone.
        ("is_wanted", c_uint32),  # Set by a write that could not be. The launch then starts again.
    )


class Group(Structure):
    """Zero at a group's start. The cells of its local memory follow."""

    _fields_ = (
        ("local_epoch", c_uint32),  # How many barriers have ordered local memory.
        ("global_epoch", c_uint32),
        ("arrived", c_uint32),  # The waves that wait at a barrier.
        ("arrival", c_uint32),  # Where the first of them does, and with how many of its lanes.
        ("has_ended", c_uint32),  # Whether any wave has.
        ("is_storing", c_uint32),  # Whether a waiting wave has not waited for its stores.
        ("has_stored", c_uint32),  # Since the last barrier that ordered global memory.
        ("syncs", c_uint32 * _MOST_WARPS),  # How often each warp has synchronised.
    )


def shared_of(task: Record) -> Record:
    return Record(Shared, task.follow("probes_shared"))


def group_of(task: Record) -> Record:
    return Record(Group, task.follow("probes_own"))


def site_of(task: Record, number: Wire) -> Record:
    return Record(Site, shared_of(task).follow("sites") + number * ctypes.sizeof(Site))


def suspect(task: Record, site: Wire, other: Wire | None = None) -> None:
    """Notes the running group, and any other that it has met in memory."""
    code = task.pointer.code
    if "suspect" not in code.module.functions:
        _write_suspect(code.module)
    group = task["group"].get() if other is None else other.to(Type.U64)
    code.call("suspect", task.pointer, site, group)


def _write_suspect(module: Module) -> None:
    code = Code(module, "suspect", "internal void {}(ptr %task, i32 %site, i64 %other) noinline")
    task, other = Record(Task, Pointer(code, "%task")), code.parameter(Type.U64, "other")
    group, first = task["group"].get(), site_of(task, code.parameter(Type.U32, "site"))["first"]
    for each in (group, other):
        (shared_of(task).follow("suspected") + each).store(code.constant(Type.U8, 1))
    pair = group << 32 | other
    with code.when(pair < first.get()):
        code.name(f"atomicrmw umin {first.pointer}, {pair} monotonic")
    code.give()
