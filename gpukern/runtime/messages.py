"""Turns what a kernel left in its message buffer into text. `abi.py` describes the buffer."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from gpukern.core import abi
from gpukern.core.binary import Binary
from gpukern.core.diagnostics import KernelFault
from gpukern.core.signature import C_CONVERSION, MESSAGE_BUFFER, Message, Placeholder
from gpukern.emulator import AddressSpace
from gpukern.runtime.printf import as_c_prints

_WORD = 4
_HEADER_WORDS = 4
_C_STYLE = re.compile(C_CONVERSION)


class _Record(NamedTuple):
    place: tuple[int, ...]
    """The work-item's z, y and x."""
    message: Message
    data: bytes


class Mailbox:
    """One launch's message buffer."""

    def __init__(self, binary: Binary, parameter: int) -> None:
        self._binary, self._messages = binary, binary.signature.messages
        self._parameter = parameter
        self.words = np.zeros(abi.MESSAGE_BYTES // _WORD, np.uint32)

    @contextmanager
    def delivering(self, memory: AddressSpace) -> Iterator[None]:
        """Prints what the kernel has printed, however it ends, and words a failed assertion."""
        try:
            yield
        except KernelFault as fault:
            if failure := self.failure(fault, memory):
                raise failure from None
            raise
        finally:
            self._print(memory)
        if abi.FIRST_RECORD + int(self.words[0]) > len(self.words):
            raise overflow_fault()

    def _print(self, memory: AddressSpace) -> None:
        """Work-item by work-item, so that the order does not depend on the engine."""
        records = sorted(self._records(), key=lambda record: record.place)
        texts = (self._text(each, memory) for each in records if not each.message.is_failure)
        print(*texts, sep="", end="", flush=True)

    def failure(self, fault: KernelFault, memory: AddressSpace) -> KernelFault | None:
        """The assertion that this fault stands for, if any."""
        distance = memory.address(self._parameter) - (fault._address or 0)
        if not 0 < distance <= _WORD * len(self._messages):
            return None
        item = fault.work_item or (0,)
        x, y, z = (*item, 0, 0)[:3]
        blank = _Record((z, y, x), self._messages[distance // _WORD - 1], b"")
        own = (each for each in self._records() if each.place == blank.place)
        record = next((each for each in own if each.message == blank.message), blank)
        who = item[0] if len(item) == 1 else item
        message = f"work-item {who} fails an assertion: {self._text(record, memory)}"
        return KernelFault(message, fault.diagnostics[0].location, work_item=fault.work_item)

    def _records(self) -> Iterator[_Record]:
        start, end = abi.FIRST_RECORD, min(abi.FIRST_RECORD + int(self.words[0]), len(self.words))
        while start + _HEADER_WORDS <= end:
            number, x, y, z = self.words[start : start + _HEADER_WORDS].tolist()
            if not 0 < number <= len(self._messages):
                start += 1  # Room that a work-item took but never filled, since another faulted.
                continue
            message, start = self._messages[number - 1], start + _HEADER_WORDS
            count = sum(_words(each) for each in message.pieces if isinstance(each, Placeholder))
            yield _Record((z, y, x), message, self.words[start : start + count].tobytes())
            start += count

    def _text(self, record: _Record, memory: AddressSpace) -> str:
        texts, data = [], record.data
        for piece in record.message.pieces:
            if isinstance(piece, str):
                texts.append(piece)
                continue
            size = _WORD * _words(piece)
            own, data = data[:size], data[size:]
            texts.append(self._show(piece, own, memory) if len(own) == size else "?")
        return "".join(texts)

    def _show(self, placeholder: Placeholder, data: bytes, memory: AddressSpace) -> str:
        dtype = np.dtype(placeholder.dtype)
        lanes = np.frombuffer(data, dtype)[:: max(1, _WORD // dtype.itemsize)]
        if style := _C_STYLE.fullmatch(placeholder.format):
            if style["letter"] == "s":
                return placeholder.format % string_at(int(lanes[0]), self._binary, memory)
            return ",".join(as_c_prints(style, lane) for lane in lanes.tolist())
        spec = placeholder.format
        texts = [format(lane.item(), spec) if spec else str(lane) for lane in lanes]
        return texts[0] if len(texts) == 1 else f"({', '.join(texts)})"


def failure(fault: KernelFault, binary: Binary, memory: AddressSpace) -> KernelFault | None:
    """`Mailbox.failure`, for a launch that ran on a copy of its memory."""
    for number, region in memory.regions.items():
        if region.name == MESSAGE_BUFFER and region.data is not None:
            mailbox = Mailbox(binary, number)
            mailbox.words = region.data.view(np.uint32)
            return mailbox.failure(fault, memory)
    return None


def string_at(address: int, binary: Binary, memory: AddressSpace) -> str:
    places: list[tuple[int, Any]] = [
        (v.address, binary.storage.get(v, v.data)) for v in binary.variables
    ]
    places += [(region.address, region.data) for region in memory.regions.values()]
    for start, data in places:
        if start <= address < start + len(data):
            return bytes(data[address - start :]).partition(b"\0")[0].decode(errors="replace")
    return "(null)"


def overflow_fault() -> KernelFault:
    message = f"the kernel printed more than the {abi.MESSAGE_BYTES >> 20} MiB that a launch can"
    return KernelFault(message, hint="it ran to its end; print from fewer work-items")


def _words(placeholder: Placeholder) -> int:
    return placeholder.lanes * max(1, np.dtype(placeholder.dtype).itemsize // _WORD)
