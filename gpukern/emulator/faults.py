"""The words of every fault, so that all engines say the same."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gpukern.core import abi
from gpukern.core.binary import Binary, Guard, Space
from gpukern.core.diagnostics import KernelFault, Location
from gpukern.core.languages import PYTHON_LANGUAGES
from gpukern.emulator.lanes.ir import Access, FarAccess
from gpukern.emulator.launch import Launch
from gpukern.emulator.memory import Region

WorkItem = tuple[int, ...]
_ADDRESSES = 1 << 32
_NEARBY = {32: 1 << 19, 64: 1 << 25}
"""By the bits of a pointer: half the usual gap between arrays."""
_FARTHEST_INDEX = 1 << 44
"""In bytes: a 32-bit index into elements of 4 KiB."""
_BOUNDS_HINTS = {
    Space.GLOBAL: "check the index, or guard it {guard}; does the global size fit the array?",
    Space.LOCAL: "check the index; is the local array large enough for the work-group size?",
    Space.PRIVATE: "check the index against the array's declared length",
}
_GUARDS = {
    "opencl": "as in `if (i < n)`",
    **dict.fromkeys(PYTHON_LANGUAGES, "as in `if 0 <= i < len(x):`"),
}


def location_of(binary: Binary, instruction: int) -> Location | None:
    """The source of the instruction at this address, or else of the nearest one before it."""
    if (origin := binary.origins.get(instruction)) and origin.location:
        return origin.location
    known = (at for at, origin in binary.origins.items() if at <= instruction and origin.location)
    nearest = max(known, default=None)
    return None if nearest is None else binary.origins[nearest].location


def fault(
    launch: Launch, instruction: int, item: WorkItem, what: str, hint: str = ""
) -> KernelFault:
    location = location_of(launch.binary, instruction)
    where = "" if location else f" (instruction at {instruction:#x})"
    return KernelFault(f"{_who(item)} {what}{where}", location, hint, item)


def broken_guard(
    launch: Launch, guard: Guard | FarAccess, values: Sequence[Any], item: WorkItem
) -> KernelFault:
    if isinstance(guard, FarAccess):
        index, low, high = map(int, values)
        pointer = ((high << 32 | low) + (index << guard.shift) + guard.displacement) % 2**64
        what, hint = _explain_far(launch, guard, pointer)
        verb = "writes" if guard.writes else "reads"
        return fault(launch, guard.access.instruction, item, f"{verb} {what}", hint)
    location = guard.location or location_of(launch.binary, guard.address)
    message = f"{_who(item)} {guard.rule.told(values)}"
    return KernelFault(message, location, guard.rule.hint, item)


def _who(item: WorkItem) -> str:
    return f"work-item {item[0] if len(item) == 1 else item}"


def runaway(launch: Launch, instruction: int, item: WorkItem) -> KernelFault:
    what = f"is still in this loop after {launch.max_steps:,} instructions, the limit (max_steps)"
    hint = (
        "check the loop's exit condition; if it is meant to run that long, launch with a larger "
        "max_steps=, or set gpukern.config.max_steps"
    )
    return fault(launch, instruction, item, what, hint)


def bad_jump(launch: Launch, instruction: int, address: int, item: WorkItem) -> KernelFault:
    what = f"jumps to {address:#x}, which neither starts a function nor follows a call"
    return fault(launch, instruction, item, what)


def bad_access(
    launch: Launch, access: Access, writes: bool, address: int, item: WorkItem
) -> KernelFault:
    what, hint = _explain(launch, access, writes, address)
    error = fault(
        launch, access.instruction, item, f"{'writes' if writes else 'reads'} {what}", hint
    )
    error._address = address if access.space is Space.GLOBAL else None
    return error


def _explain_far(launch: Launch, far: FarAccess, pointer: int) -> tuple[str, str]:
    """An index that is wrong by a multiple of 4 GiB, as an unsigned -1 is, leaves the low word
    near its array."""
    distance = (pointer - (abi.Aperture.GLOBAL << 32) + 2**63) % 2**64 - 2**63
    low = pointer % _ADDRESSES
    if far.access.intended is not None:  # Our own code counts from its array's start, in 32 bits.
        return _explain(launch, far.access, far.writes, low)
    region = min(launch.mapped[Space.GLOBAL], key=lambda each: _distance(each, low))
    if pointer < abi.PROGRAM_DATA_ADDRESS and _distance(region, low):
        return f"through a null pointer (address {pointer:#x})", "was None passed for it?"
    if _distance(region, low) > _NEARBY[64]:
        return f"address {pointer:#x}, which is in no array", "check the pointer and its index"
    if abs(distance) < _FARTHEST_INDEX:
        offset = distance - region.address
        return _explain_in(region, far.access, far.writes, offset, launch.binary.language)
    what = f"address {pointer:#x}, whose high word is wrong for '{region.name}'"
    return what, "pointers have 64 bits: was this one kept in 32, or its high half not set?"


def _explain(launch: Launch, access: Access, writes: bool, address: int) -> tuple[str, str]:
    regions = launch.allowed(replace(access, padded=False))
    if not regions and isinstance(access.intended, int):
        name = launch.binary.signature.parameters[access.intended].name
        return f"through '{name}', which is a null pointer", f"pass an array for '{name}'"
    region = min(regions, key=lambda each: _distance(each, address))
    if access.space is Space.GLOBAL and access.intended is None:
        if address < abi.CONSTANT_DATA_ADDRESS:
            return f"through a null pointer (address {address:#x})", "was None passed for it?"
        if _distance(region, address) > _NEARBY[launch.binary.chip.pointer_bits]:
            pointer = abi.pointer_to(address, launch.binary.chip)
            return f"address {pointer:#x}, which is in no array", "check the pointer and its index"
    offset, binary = _offset(region, address), launch.binary
    what, hint = _explain_in(region, access, writes, offset, binary.language)
    if access.intended is None and offset >= region.size:
        if access.space is Space.LOCAL and not region.size and binary.chip.pointer_bits == 64:
            hint = "if the kernel has dynamic shared memory, give the launch its shared_bytes="
        if access.space is Space.PRIVATE and region.size >= abi.DYNAMIC_STACK_BYTES:
            hint = f"check the index, and how deep it recurses: a stack has {region.size:,} bytes"
    return what, hint


def _explain_in(
    region: Region, access: Access, writes: bool, offset: int, language: str
) -> tuple[str, str]:
    size = access.element.size * access.count
    unit = max(1, region.element_size)
    length = region.size // unit
    if region.name.isidentifier():
        name, place = f"'{region.name}'", f"{region.name}[{offset // unit}]"
        extent = f"{name} has {length} element{'s' * (length != 1)}"
    else:
        name, place = region.name, f"byte {offset} of {region.name}"
        extent = f"there are only {region.size} bytes"
    if not 0 <= offset <= region.size - size:
        if 0 <= offset < length * unit:
            place = f"{size} bytes from {place} on"
        hint = _BOUNDS_HINTS[access.space].format(guard=_GUARDS.get(language, "with a test"))
        return f"{place}, out of bounds: {extent}", hint
    if writes and not region.writable:
        return f"{place}, but {name} is read-only", "write through a pointer to a writable array"
    step = access.element.size
    hint = (
        f"it must be a multiple of {step}: check casts between pointer types, or use vload/vstore"
    )
    return f"{size} bytes at byte {offset} of {name}, a misaligned address", hint


def _offset(region: Region, address: int) -> int:
    """Addresses wrap, so far beyond the end is just before the start."""
    offset = (address - region.address) % _ADDRESSES
    return offset - _ADDRESSES if offset >= (_ADDRESSES + region.size) // 2 else offset


def _distance(region: Region, address: int) -> int:
    offset = _offset(region, address)
    return max(0, -offset, offset - region.size + 1)
