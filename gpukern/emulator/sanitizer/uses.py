"""Reports uses of uninitialised values, with where they came from.

Copying such a value, or computing with it, is no bug yet: compilers do that all the time. It is one
once it decides a branch or an address, or reaches global memory.
"""

from __future__ import annotations

from collections.abc import Hashable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from gpukern.core.binary import RESULT_SUFFIX
from gpukern.core.diagnostics import Location
from gpukern.core.signature import MESSAGE_BUFFER, DataType
from gpukern.emulator.engines.numpy.batch import Batch
from gpukern.emulator.engines.numpy.values import Lanes, anywhere, select
from gpukern.emulator.engines.numpy.wave_set import spread
from gpukern.emulator.lanes import ir
from gpukern.emulator.memory import ARGUMENTS_ADDRESS, Region
from gpukern.emulator.sanitizer.findings import Finding, Report, element, who
from gpukern.emulator.sanitizer.taint import Taint, no_bits, taint_of

_ALL = ~no_bits(ir.Type.U32)


class Source(NamedTuple):
    """Where an uninitialised value came from."""

    name: str
    text: str
    hint: str
    location: Location | None = None
    role: str = ""


def _off_lane(location: Location | None) -> Source:
    hint = "the lane that a shuffle reads must exist, and must run the same shuffle"
    text = "a shuffle that reads a lane that is off"
    return Source("a shuffle", text, hint, location, "the shuffle is here")


class Uses:
    """The uses of uninitialised values in one batch."""

    def __init__(self, report: Report, batch: Batch) -> None:
        self._report, self._batch = report, batch
        self._numbers: dict[Source, int] = {}

    def number(self, source: Source) -> Lanes:
        return np.uint32(self._numbers.setdefault(source, len(self._numbers) + 1))

    def fresh_register(self, register: ir.Register) -> Taint:
        text = f"register {register.name}, which nothing has written"
        source = Source(register.name, text, "write the register first, on every path")
        return Taint(~no_bits(register.type), self.number(source))

    def off_lane(self, instruction: int, lanes: Lanes) -> Taint | None:
        """The taint of a shuffle's result, where these lanes read one that is off."""
        if not anywhere(lanes):
            return None
        number = self.number(_off_lane(self._report.spot(instruction).location))
        return taint_of(select(lanes, _ALL, no_bits(ir.Type.U32)), number)

    def argument(self, address: Lanes) -> Taint | None:
        """The taint of an argument word that a wave loads, if it stands for an unset variable."""
        unset = self._report.checks.unset.get(address.item(0) - ARGUMENTS_ADDRESS)
        if unset is None:
            return None
        if unset.is_shuffle:
            return Taint(_ALL, self.number(_off_lane(unset.location)))
        if unset.is_in_memory:
            declared = f", declared at line {unset.location.line}," if unset.location else ""
            text = f"a part of '{unset.name}'{declared} that nothing had written"
            return Taint(_ALL, self.number(Source(unset.name, text, "write it before it is read")))
        text, hint = f"'{unset.name}', which was never set", "give it a value on every path"
        name = unset.name.removesuffix(RESULT_SUFFIX)
        if name != unset.name:
            text, hint = (
                f"the result of '{name}', which returned none",
                "return a value on every path",
            )
        role = f"'{name}' is declared here"
        return Taint(_ALL, self.number(Source(unset.name, text, hint, unset.location, role)))

    def branch(self, instruction: int, lanes: Lanes, taint: Taint) -> None:
        """Masks hand the doubt on to each later change of lanes, so a source's first one counts."""
        self._use(instruction, "branches on", self._heeded(lanes), taint, is_once=True)

    def address(self, instruction: int, lanes: Lanes, taint: Taint) -> None:
        self._use(instruction, "takes an address or an index from", self._heeded(lanes), taint)

    def store(
        self, access: ir.Access, region: Region, address: Lanes, lanes: Lanes, taint: Taint
    ) -> None:
        """Checks the store of one element. A struct's padding may hold anything."""
        lanes = self._heeded(lanes) & (taint.bits & self._meaningful(access, region, address) != 0)
        if not anywhere(lanes):
            return
        if region.name == MESSAGE_BUFFER:
            self._use(access.instruction, "prints", lanes, taint)
            return
        position, _ = self._batch.first_item(lanes)
        target = element(region, spread(address, self._batch.shape).item(position))
        self._use(access.instruction, f"sets {target} from", lanes, taint, key=region.name)

    def _heeded(self, lanes: Lanes) -> Lanes:
        waves = self._batch.wave_set
        return lanes & self._report.heeds(self._batch.numbers[waves.group], waves.slot)

    def _meaningful(self, access: ir.Access, region: Region, address: Lanes) -> Lanes:
        """The bits of an element at this address that belong to a field."""
        parameters = self._report.launch.binary.signature.parameters
        type = next((each.type for each in parameters if each.name == region.name), None)
        if type is None or not type.size:
            return ~no_bits(access.element)
        masks = _field_masks(type, access.element.size)
        return masks[(address - region.address) % type.size]

    def _use(
        self,
        instruction: int,
        verb: str,
        lanes: Lanes,
        taint: Taint,
        key: Hashable = None,
        is_once: bool = False,
    ) -> None:
        if not anywhere(lanes):
            return
        shape, spot = self._batch.shape, self._report.spot(instruction)
        lanes, numbers = spread(lanes, shape), spread(taint.source, shape)
        # A value that the wave shares may have come from another lane.
        numbers = select(numbers == 0, numbers.max(axis=2, keepdims=True), numbers)
        numbers, sources = spread(numbers, shape), list(self._numbers)
        for number in np.unique(numbers[lanes]):
            source, alike = sources[number - 1], lanes & (numbers == number)
            group = (source, verb) if is_once else (source, key or verb, spot.key)
            first = self._report.first(group)
            if first is None or first.location == spot.location or not is_once:
                make = partial(self._finding, instruction, verb, alike, source)
                self._report.add(group, instruction, int(alike.sum()), make)

    def _finding(self, instruction: int, verb: str, lanes: Lanes, source: Source) -> Finding:
        spot, (_, item) = self._report.spot(instruction), self._batch.first_item(lanes)
        message = (
            f"{who(item)} {verb} an uninitialised value at {spot.text}; it comes from {source.text}"
        )
        origin = (source.name, None, source.location, source.role)
        return Finding("uninitialized", message, spot.location, item, source.hint, *origin)


@cache
def _field_masks(type: DataType, size: int) -> Lanes:
    """By byte offset in the type: the bits of `size` bytes from there on that are no padding."""
    used = _used_bytes(type)
    windows = [np.roll(used, -n) for n in range(size)]
    return np.stack(windows, axis=1).view(f"u{size}").ravel()


def _used_bytes(type: DataType) -> Lanes:
    used = np.zeros(type.size, np.uint8)
    if not type.fields:
        used[: type.size * 3 // 4 if type.lanes == 3 else type.size] = 0xFF
    for field in type.fields:
        elements = np.resize(_used_bytes(field.type), field.size)
        used[field.offset : field.offset + field.size] |= elements
    return used
