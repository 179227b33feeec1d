"""Tells which library an amdhsa kernel was linked with: they read different hidden arguments.

libclc takes their words for the number of dimensions and three offsets, and ROCm's device libraries
for three offsets of 64 bits. The file names neither, but a global id is a sum with an offset in it.
"""

from __future__ import annotations

from gpukern.abi import Preload
from gpukern.binary import Binary
from gpukern.diagnostics import Error
from gpukern.isa import gcn

_ROCMS_TARGET = "amdgcn-amd-"
_LIBCLCS_OFFSETS = {1, 3}
"""The words that libclc adds to an id, and that are only high halves to ROCm."""
_ROCMS_X, _ROCMS_Z = 0, 4
_ADDITIONS = ("s_add_", "v_add_i32", "v_mad_u32", "v_mad_i32")
_COPIES = ("s_mov_b32", "v_mov_b32")


def is_for_rocm(binary: Binary, target: str) -> bool:
    """Where the code shows nothing, the target decides: each library has its own."""
    if binary.hidden_arguments is None:
        return False
    program = gcn.decode(binary.code)
    added = _added_words(binary, program, binary.hidden_arguments // 4)
    if added & _LIBCLCS_OFFSETS:
        return False
    adds_offset = _ROCMS_Z in added or (_ROCMS_X in added and _reads_group_id(binary, program))
    if adds_offset and not target.startswith(_ROCMS_TARGET):
        hint = "build it with -target amdgcn-amd-amdhsa"
        raise Error("it reads its ids as ROCm's libraries do, but has libclc's target", hint=hint)
    return target.startswith(_ROCMS_TARGET)


def _preloaded(binary: Binary, what: Preload) -> gcn.Register | None:
    found = (each for each in binary.preloads if each.what is what and not each.index)
    return next((gcn.sgpr(each.register, what.words) for each in found), None)


def _reads_group_id(binary: Binary, program: gcn.Program) -> bool:
    register = _preloaded(binary, Preload.GROUP_ID)
    return any(register in each.srcs for each in program.instructions)


def _added_words(binary: Binary, program: gcn.Program, first: int) -> set[int]:
    """The hidden words that go into a sum, but for those that only take a carry."""
    pointer = _preloaded(binary, Preload.ARGUMENT_POINTER)
    held: dict[int, int] = {}
    added: set[int] = set()
    for instruction in program.instructions:
        name, sources = instruction.opcode.name, instruction.srcs
        words = [held[r.code] for r in sources if isinstance(r, gcn.Register) and r.code in held]
        written = [code for each in instruction.writes() for code in each.codes]
        held = {code: word for code, word in held.items() if code not in written}
        if name.startswith(_ADDITIONS):
            added.update(words)
        elif name in _COPIES:
            held.update(zip(written, words, strict=False))
        elif name.startswith("s_load") and isinstance(sources[1], gcn.Constant):
            loaded = enumerate(written if sources[0] == pointer else (), sources[1].bits - first)
            held |= {code: word for word, code in loaded}
        if pointer and pointer.code in written:
            pointer = None
    return added
