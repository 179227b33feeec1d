"""What a CUDA or HIP kernel prints, and its failed assertions.

`toolchains/include/gpukern/messages.h` writes the records, and gives their layout.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpukern.core.binary import Binary
from gpukern.core.diagnostics import KernelFault
from gpukern.core.signature import C_CONVERSION
from gpukern.emulator import AddressSpace
from gpukern.runtime.geometry import Geometry
from gpukern.runtime.messages import overflow_fault, string_at
from gpukern.runtime.printf import as_c_prints

_BUFFER = re.compile(r"_ZN4__gk8messages")
_HEADER_WORDS = 3
_CONVERSION = re.compile(r"%%|(%[-+ #0]*[\d*]{0,3}(?:\.[\d*]{0,3})?)(hh|ll|[hlzjt]|)L?([a-zA-Z])")
_BITS = {"hh": 8, "h": 16, "": 32}
"""By an integer's length modifier. The others have 64."""


class _Record(NamedTuple):
    block: int
    thread: int
    is_failure: bool
    words: list[int]


@contextmanager
def delivering(binary: Binary, memory: AddressSpace, grid: Geometry) -> Iterator[None]:
    """Run the kernel inside this. It prints what the kernel has printed, however that ends."""
    if (words := _buffer(binary)) is None:
        yield
        return
    clear(binary)
    try:
        yield
    except KernelFault as fault:
        if worded := failure(fault, binary, memory, grid):
            raise worded from None
        raise
    finally:
        records = (each for each in _records(words) if not each.is_failure)
        print(*(_text(each.words, binary, memory) for each in records), sep="", end="", flush=True)
    if words[0] >= len(words):
        raise overflow_fault()


def clear(binary: Binary) -> None:
    """Forgets the records of an earlier launch."""
    if (words := _buffer(binary)) is not None:
        words[: int(words[0]) + 1] = 0


def failure(
    fault: KernelFault, binary: Binary, memory: AddressSpace, grid: Geometry
) -> KernelFault | None:
    """The assertion that this fault stands for, if any."""
    if (words := _buffer(binary)) is None or "s_trap" not in str(fault):
        return None
    if (record := next((each for each in _records(words) if each.is_failure), None)) is None:
        return None
    item = _work_item(record, grid)
    text = string_at(record.words[0] & 0xFFFF_FFFF, binary, memory)
    message = f"work-item {item if item[1:] else item[0]} fails an assertion: {text}"
    return KernelFault(message, fault.diagnostics[0].location, work_item=item)


def _buffer(binary: Binary) -> NDArray[np.uint64] | None:
    buffer = next((each for each in binary.variables if _BUFFER.match(each.name)), None)
    return None if buffer is None else np.frombuffer(binary.storage[buffer], np.uint64)


def _records(words: NDArray[np.uint64]) -> list[_Record]:
    """Thread by thread, so that the order does not depend on the engine."""
    found, at, used = [], 0, words[1 : int(words[0]) + 1].tolist()
    while at + _HEADER_WORDS < len(used):
        is_failure, length = divmod(used[at], 1 << 32)
        if length > _HEADER_WORDS:  # Else a thread took room, and another faulted before it wrote.
            _, block, thread, *rest = used[at : at + length]
            found.append(_Record(block, thread, bool(is_failure), rest))
        at += max(1, length)
    return sorted(found, key=lambda record: record[:2])


def _work_item(record: _Record, grid: Geometry) -> tuple[int, ...]:
    item, block, thread = [], record.block, record.thread
    for whole, size in zip(grid.global_size, grid.local_size, strict=True):
        (block, group), (thread, local) = divmod(block, whole // size), divmod(thread, size)
        item.append(group * size + local)
    return tuple(item)


def _text(words: list[int], binary: Binary, memory: AddressSpace) -> str:
    arguments = iter(words[1:])

    def converted(match: re.Match[str]) -> str:
        if match[0] == "%%":
            return "%"
        start = re.sub(r"\*", lambda _: str(_integer(next(arguments, 0), "", "d")), match[1])
        style, word = re.fullmatch(C_CONVERSION, start + match[3]), next(arguments, None)
        if style is None or word is None:
            return match[0]
        if match[3] == "s":
            return f"{start}s" % string_at(word & 0xFFFF_FFFF, binary, memory)
        is_float = match[3] in "fFeEgGaA"
        value: Any = np.uint64(word).view(np.float64).item()
        return as_c_prints(style, value if is_float else _integer(word, match[2], match[3]))

    return _CONVERSION.sub(converted, string_at(words[0] & 0xFFFF_FFFF, binary, memory))


def _integer(word: int, length: str, letter: str) -> int:
    bits = 64 if letter == "p" else _BITS.get(length, 64)
    word %= 1 << bits
    return word - (word >> bits - 1 << bits) if letter in "di" else word
