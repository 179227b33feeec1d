"""A kernel's descriptor, metadata and code, as ROCm's loader wants them. Source: AMDGPUUsage."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from gpukern.core.abi import CONSTANT_DATA_ADDRESS, Aperture, Preload
from gpukern.core.binary import Binary
from gpukern.core.chips import divide_up, round_up
from gpukern.core.diagnostics import Error
from gpukern.core.objects import ExportedKernel, Places
from gpukern.core.signature import Kind, Parameter
from gpukern.families.gcn import isa
from gpukern.families.gcn.chips import GcnGeneration
from gpukern.families.gcn.objects.descriptors import DESCRIPTOR, MODE, RSRC1, RSRC2, vgpr_block
from gpukern.families.gcn.objects.metadata import Record

_HIDDEN_BYTES = 256
_HIDDEN_SIZES = {"block": 4, "global": 8}
"""By a name's first word. The others take 2."""
_ARGUMENT_POINTER_BIT = 3
_MORE_SGPRS = 4
"""CDNA3 takes FLAT_SCRATCH and XNACK_MASK from the file too."""
_SPACES = {Kind.LOCAL: "local", Kind.CONSTANT: "constant", Kind.CONSTANT_BUFFER: "constant"}


def exported(binary: Binary, places: Places) -> ExportedKernel:
    record = _record(binary)
    descriptor = _descriptor(binary, record[".kernarg_segment_size"], places)
    return ExportedKernel(descriptor, _moved_code(binary, places), record)


def _moved_code(binary: Binary, places: Places) -> bytes:
    """The code finds its constants by their distance, which is another in the file."""
    program, code = isa.program_of(binary), bytearray(binary.code)
    start = Aperture.GLOBAL << 32 | CONSTANT_DATA_ADDRESS
    for formed in program.formed_addresses:
        if formed.high is not None and formed.value >= start:
            here = places.code + program.addresses[formed.start + 1]
            distance = (places.constants + formed.value - start - here).to_bytes(
                8, "little", signed=True
            )
            for index, word in ((formed.low, distance[:4]), (formed.high, distance[4:])):
                code[program.addresses[index] + 4 : program.addresses[index] + 8] = word
    return bytes(code)


def _descriptor(binary: Binary, argument_bytes: int, places: Places) -> bytes:
    is_cdna, by_kind = binary.chip.generation is GcnGeneration.CDNA3, _preloads(binary)
    groups = by_kind[Preload.GROUP_ID]
    has_arguments = bool(by_kind[Preload.ARGUMENT_POINTER])
    rsrc1 = MODE.unpack(binary.float_mode) | {
        "vgpr_blocks": divide_up(max(binary.gprs, 1), vgpr_block(binary.chip, binary.wave_size))
        - 1,
        "sgpr_blocks": (divide_up(binary.sgprs + _MORE_SGPRS, 8) - 1) * is_cdna,
        "wgp_mode": not (is_cdna or binary.cu_mode),
        "memory_ordered": not is_cdna,
    }
    rsrc2 = {
        "scratch": bool(binary.scratch_bytes),
        "user_sgprs": min((register for register, _ in groups), default=2 * has_arguments),
        "group_ids": sum(1 << axis for _, axis in groups),
        "more_item_ids": binary.id_dimensions - 1,
    }
    plain_gprs = max(binary.gprs - binary.agprs, 1)
    fields = {
        "lds_bytes": binary.lds_bytes,
        "scratch_bytes": binary.scratch_bytes,
        "argument_bytes": argument_bytes,
        "entry_offset": places.code - places.descriptor,
        "rsrc3": (divide_up(plain_gprs, 4) - 1) * is_cdna,  # Where the AGPRs start.
        "rsrc1": RSRC1.pack(rsrc1),
        "rsrc2": RSRC2.pack(rsrc2),
        "user_sgprs": has_arguments << _ARGUMENT_POINTER_BIT,
        "is_wave32": binary.wave_size == 32,
    }
    return DESCRIPTOR.pack(fields).to_bytes(DESCRIPTOR.size, "little")


def _preloads(binary: Binary) -> dict[Preload, list[tuple[int, int]]]:
    """The register and the index of each. A listing may ask for what no descriptor can give."""
    found: dict[Preload, list[tuple[int, int]]] = {
        Preload.ARGUMENT_POINTER: [],
        Preload.GROUP_ID: [],
    }
    for each in binary.preloads:
        found.get(each.what, []).append((each.register, each.index))
    pointer, groups = found[Preload.ARGUMENT_POINTER], sorted(found[Preload.GROUP_ID])
    in_order = [(groups[0][0] + n, axis) for n, axis in enumerate(sorted(a for _, a in groups))]
    if (
        len(pointer + groups) < len(binary.preloads)
        or pointer[:1] not in ([], [(0, 0)])
        or groups != in_order
    ):
        hint = "preload only the argument pointer, in s0, and then the groups' ids in their order"
        raise Error(f"'{binary.signature.name}' has preloads that cannot be exported", hint=hint)
    return found


def _record(binary: Binary) -> Record:
    signature, chip = binary.signature, binary.occupancy_chip
    arguments = [entry for each in signature.parameters for entry in _argument(binary, each)]
    end = max((each[".offset"] + each[".size"] for each in arguments), default=0)
    for what, offset in binary.hidden:
        size = _HIDDEN_SIZES.get(what.value.partition("_")[0], 2)
        arguments.append({".offset": offset, ".size": size, ".value_kind": f"hidden_{what.value}"})
    waves = chip.waves_by_registers(binary.gprs, binary.sgprs) * chip.simds_per_group
    record = {
        ".name": signature.name,
        ".symbol": f"{signature.name}.kd",
        ".args": arguments,
        ".kernarg_segment_size": round_up(end, 8) + _HIDDEN_BYTES * bool(binary.hidden),
        ".kernarg_segment_align": 16,
        ".group_segment_fixed_size": binary.lds_bytes,
        ".private_segment_fixed_size": binary.scratch_bytes,
        ".wavefront_size": binary.wave_size,
        ".sgpr_count": binary.sgprs,
        ".vgpr_count": binary.gprs,
        ".max_flat_workgroup_size": min(chip.max_group_size, waves * binary.wave_size),
    }
    if signature.group_size:
        record[".reqd_workgroup_size"] = list(signature.group_size)
    return record


def _argument(binary: Binary, parameter: Parameter) -> Iterator[Record]:
    name, offset, type = parameter.name, parameter.offset, parameter.type
    entry: Record = {".name": name, ".offset": offset, ".type_name": str(type)}
    if parameter.kind is Kind.VALUE:
        yield entry | {".size": type.size, ".value_kind": "by_value"}
        return
    entry |= {".type_name": f"{type}*", ".address_space": _SPACES.get(parameter.kind, "global")}
    if parameter.kind is Kind.LOCAL:
        alignment = max(16, type.size & -type.size)
        kind = "dynamic_shared_pointer"
        yield entry | {".size": 4, ".value_kind": kind, ".pointee_align": alignment}
        return
    access = "read_write" if name in binary.written else "read_only"
    entry |= {".is_const": parameter.const, ".is_restrict": parameter.restrict}
    yield entry | {".size": 8, ".value_kind": "global_buffer", ".actual_access": access}
    length = replace(parameter, kind=Kind.VALUE, type=type.of("int"))
    for word, each in enumerate(parameter.layout_names):
        yield from _argument(binary, replace(length, name=each, offset=offset + 8 + 4 * word))
