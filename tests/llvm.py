"""LLVM's assembler as the judge of our encodings."""

import struct
import subprocess

from gpukern.chips import find_chip
from gpukern.isa import gcn
from tests import judges


def text_section(elf):
    """The `.text` of a 64-bit little-endian ELF file."""
    (table,) = struct.unpack_from("<Q", elf, 0x28)
    stride, count, names = struct.unpack_from("<HHH", elf, 0x3A)
    sections = [struct.unpack_from("<I20xQQ", elf, table + n * stride) for n in range(count)]
    for name, start, size in sections:
        if elf.startswith(b".text\0", sections[names][1] + name):
            return elf[start : start + size]
    raise AssertionError("no .text section")


def run_assembler(text, chip="tahiti"):
    cpu = find_chip(chip).llvm_name
    command = [judges.program("llvm-mc"), "-arch=amdgcn", f"-mcpu={cpu}", "-filetype=obj"]
    return subprocess.run(command, input=text.encode(), capture_output=True)


def assemble(text, chip="tahiti"):
    done = run_assembler(text, chip)
    assert done.returncode == 0, done.stderr.decode()[:4000]
    return text_section(done.stdout)


def assert_llvm_agrees(codes, chip="tahiti"):
    """Each of `codes`, decoded and printed in LLVM's syntax, assembles to the same bytes."""
    text = "".join(gcn.llvm_listing(code, f"k{n}_") for n, code in enumerate(codes))
    theirs = assemble(text, chip)
    start = 0
    for code in codes:
        if not theirs.startswith(code, start):
            for line in gcn.listing_lines(code):
                ours = code[line.address : line.address + line.instruction.size]
                found = theirs[start + line.address :][: len(ours)]
                assert found == ours, f"{line}\nLLVM gives the bytes {found.hex(' ')}"
        start += len(code)
    assert len(theirs) == start
