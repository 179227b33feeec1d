"""Host instructions that LLVM is known to get wrong. Code that has one is compiled without it.

LLVM 20 and 22 give AVX-512's `vpternlog` the wrong truth table when they merge it under a mask and
fold a load into it (llvm-project#157929). A later pass may move the load out again, so the mask
alone is looked for. Other bytes that match by chance cost only some speed.

The usual source is a choice between `copysign` and its operand, so the code keeps those two apart.
"""

from __future__ import annotations

import re

from gpukern.emulator.engines.native.writer import Wire
from gpukern.emulator.lanes import ir
from gpukern.emulator.lanes.builder import args_of
from gpukern.emulator.lanes.ir import Op
from gpukern.isa.bitfields import Bits, bit

_EVEX, _MAP_0F3A, _VPTERNLOG = 0x62, 3, 0x25
_MAP, _MASK, _ZEROING = Bits(0, 2), Bits(0, 2), bit(7)
_BYTES = range(256)


def _pattern(*choices: list[int]) -> re.Pattern[bytes]:
    return re.compile(b"".join(b"[" + re.escape(bytes(each)) + b"]" for each in choices))


MERGING_TERNARY_LOGIC = _pattern(
    [_EVEX],
    [byte for byte in _BYTES if _MAP.get(byte) == _MAP_0F3A],
    list(_BYTES),
    [byte for byte in _BYTES if _MASK.get(byte) and not _ZEROING.get(byte)],
    [_VPTERNLOG],
)


def becomes_ternary_logic(statement: ir.Compute) -> bool:
    """Whether it takes some bits from one word and the rest from another."""
    if statement.op not in (Op.OR, Op.XOR) or statement.results[0].type.width < 32:
        return False
    masked = [args_of(arg, Op.AND) for arg in statement.args]
    return all(masked) or any(args_of(each, Op.XOR) for args in masked for each in args)


def kept_apart(wire: Wire) -> Wire:
    """The same bits, whose instruction LLVM cannot merge with that of a user."""
    return wire.view(wire.type.of_kind("f")).intrinsic("arithmetic.fence").view(wire.type)
