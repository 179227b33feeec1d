"""Changes a kernel's unoptimised IR so that its machine code tells the sanitizer what it needs.

- A variable starts with a word from beyond the arguments, which the sanitizer knows for unset.
  LLVM would otherwise give it any value that suits it.
- Each pointer to a shared variable or a thread's own array has its tag (see `core/abi.py`).
- `__syncwarp`, fences within a block, and atomic loads and stores become instructions of their own.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from gpukern.core import abi
from gpukern.core.binary import Unset, Variable
from gpukern.core.chips import Chip
from gpukern.core.diagnostics import Location, SourceFile
from gpukern.emulator.memory import ARGUMENTS_ADDRESS
from gpukern.toolchains.layout import Layout, Placed
from gpukern.toolchains.llvm_ir import DebugInformation

_UNSET_OFFSETS = range(8192, 32768, 4)
"""Beyond the longest arguments and the hidden ones."""
_DECLARATION = re.compile(
    r"^  call void @llvm.lifetime.start.p5\(ptr addrspace\(5\) (?P<slot>%\d+)\).*"
    r"(?P<at>, !dbg .*)\n +#dbg_declare\(ptr addrspace\(5\) (?P=slot), (?P<node>!\d+).*\n",
    re.MULTILINE,
)
_VECTOR = re.compile(r"%struct\.(u?(char|short|int|long|longlong)|float|double)[1-4]")
_ATOMIC_STORE = re.compile(r"store atomic (?:volatile )?(i(?:32|64) \S+), (ptr %\d+)")
_INTEGER_ATOMIC = re.compile(
    r"(?m)^(?P<start>  \S+ = atomicrmw (?!.*xchg).*?, )(?P<type>i32|i64) (?P<operand>\S+)"
)
_SYNC_WARP = f"inttoptr (i32 {abi.SYNC_WARP_TAG * abi.TAG_UNIT} to ptr addrspace(3))"
_VISIBLE = {
    r"(?m)^  call void @llvm.amdgcn.wave.barrier\(\)(.*?)(, !dbg .*)?$": (
        rf"\g<0>\n  store volatile i32 0, ptr addrspace(3) {_SYNC_WARP}\2"
    ),
    r'fence syncscope\("workgroup"\) seq_cst': 'fence syncscope("agent") seq_cst',
    r"load atomic (?:volatile )?(i32|i64), (ptr %\d+)(?= \S* ?(acquire|seq_cst|monotonic))": (
        r"atomicrmw volatile or \2, \1 0"
    ),
    # LLVM drops the barriers of a kernel whose blocks are one wave at most.
    r'(work-group-size"="1),\d\d?"': r'\1,128"',
}
"""Patterns, and what takes their place."""


class Marks(NamedTuple):
    unset: dict[int, Unset]
    """By the byte offset of each one's word, from the start of the arguments."""
    tagged: list[Variable]


class Tags:
    """Gives pointers their tags. `arrays` are the private ones to tag, by their nodes."""

    def __init__(self, arrays: set[str]) -> None:
        self._arrays, self.tagged = arrays, list[Variable]()

    def pointer(self, variable: Variable) -> int:
        if variable not in self.tagged:
            self.tagged.append(variable)
        return (self.tagged.index(variable) + 1) * abi.TAG_UNIT + variable.address

    def private_pointer(self, placed: Placed) -> str | None:
        is_tagged = placed.node in self._arrays and len(self.tagged) + 1 < abi.SYNC_WARP_TAG
        return f"inttoptr i32 {self.pointer(placed.variable)}" if is_tagged else None


def mark(chip: Chip, arrays: set[str], layout: Layout, private_start: int) -> Marks:
    """Changes the layout's text. `arrays` are as for `Tags`."""
    marker, tags = _UnsetMarker(layout.information, chip, layout.sources), Tags(arrays)
    layout.edit_functions(marker.marked)
    layout.place_shared(tags.pointer)
    layout.place_private(private_start, tags.private_pointer)
    show_synchronisation(layout)
    return Marks(marker.unset, tags.tagged)


def show_synchronisation(layout: Layout) -> None:
    """Changes the layout's text, so that whatever orders accesses stays an instruction."""
    text = layout.text
    for pattern, replacement in _VISIBLE.items():
        text = re.sub(pattern, replacement, text)
    text = _ATOMIC_STORE.sub(
        lambda each: f"%old{each.start()} = atomicrmw volatile xchg {each[2]}, {each[1]}", text
    )
    layout.text = _INTEGER_ATOMIC.sub(_with_opaque_operand, text)


def _with_opaque_operand(atomic: re.Match[str]) -> str:
    """LLVM would turn one that changes nothing, such as `atomicAdd(flag, 0)`, into a plain load."""
    type, name = atomic["type"], f"%opaque{atomic.start()}"
    copy = f'  {name} = call {type} asm "", "=v,0"({type} {atomic["operand"]})'
    return f"{copy}\n{atomic['start']}{type} {name}"


class _UnsetMarker:
    def __init__(
        self, information: DebugInformation, chip: Chip, sources: Mapping[str, SourceFile]
    ) -> None:
        self._information, self._chip, self._sources = information, chip, sources
        self.unset: dict[int, Unset] = {}

    def marked(self, function: str) -> str:
        """Fills each variable where its life starts. An initialiser then overwrites that."""
        types = dict(re.findall(r"(%\d+) = alloca (.*), align \d+, addrspace", function))
        casts = re.findall(r"(%\d+) = addrspacecast ptr addrspace\(5\) (%\d+)", function)
        arguments = set(re.findall(r"%\d+", "".join(re.findall(r" call .*@(?!llvm).*", function))))
        passed = {slot for pointer, slot in casts if pointer in arguments}

        def filled(match: re.Match[str]) -> str:
            slot, at = match["slot"], match["at"]
            variable, type = self._information.variable(match["node"]), types.get(slot)
            source = self._sources.get(variable.file)
            if not (source and type and len(self.unset) < len(_UNSET_OFFSETS)):
                return match[0]
            is_in_memory = slot in passed or (type[0] in "[%" and not _VECTOR.fullmatch(type))
            offset = _UNSET_OFFSETS[len(self.unset)]
            self.unset[offset] = Unset(variable.name, Location(source, variable.line), is_in_memory)
            word = abi.pointer_to(ARGUMENTS_ADDRESS + offset, self._chip)
            size = f"ptrtoint (ptr getelementptr ({type}, ptr null, i32 1) to i32)"
            return (
                f"{match[0]}"
                f"  %word{offset} = load i32, ptr addrspace(4) "
                f"inttoptr (i64 {word} to ptr addrspace(4)), align 4, !invariant.load !{{}}{at}\n"
                f"  %byte{offset} = trunc i32 %word{offset} to i8{at}\n"
                f"  call void @llvm.memset.p5.i32("
                f"ptr addrspace(5) {slot}, i8 %byte{offset}, i32 {size}, i1 false){at}\n"
            )

        return _DECLARATION.sub(filled, function)
