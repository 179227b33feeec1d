"""Each ALU row of RDNA3 and CDNA3 against its model, on edge values and on random bits.

Many rows share a kernel. Each leaves its destination and its flag in the work-item's row.
"""

import inspect
import math
import re
from functools import cache

import numpy as np
import pytest

from gpukern.families.gcn.isa import EXEC, SCC, Encoding, Type, Unit, sgpr, vgpr
from tests.families.gcn.newer_machine import Machine
from tests.families.gcn.newer_models import BF16, WITHIN_ONE_ULP, Flagged, model_of

CHIPS = ("gfx1100", "gfx942")
CASES, ROWS_AT_ONCE = 256, 100
INTEGERS = [0, 1, 2, 3, 4, 7, 12, 15, 16, 31, 32, 63, 0x80, 0xFF, 0x7FFF, 0x8000, 0xFFFF, -2, -1]
INTEGERS += [0x8_0004, 0xFF_FFFF, 0x80_0000, 0x0B0A_0908, 0x0C0D_0701, 2**31 - 1, 2**31, 2**63]
FLOATS = [0, 0.25, 0.5, 1, 1.5, 2.5, 3, 2**-10, 2**-11, 2**-17, 2**-18, 2**-24, 2**-25, 247, 248]
FLOATS += [1e-40, 2**-126, 1e-20, 61440, 65504, 65520, 2**31, 2**32, 3e38, 3e-310, 1e308, math.inf]
LITERAL = {Type.F16: 0x3E01, Type.F32: 0x3FC0_0001}
# The sources, then the destination. Each has room for four words. SCC and VCC come from the last.
STARTS, FLAG, INPUT_WORDS = (0, 4, 8, 12), 16, 20
ELSEWHERE = re.compile(
    "s_(.*exec_|getpc|c?movk|cmpk|addk|mulk|c?branch)"
    "|v_(.*lane_|div_scale|div_fmas|trig_preop|accvgpr|dot2acc_f32_bf16)"
)
"""Those that `test_newer_features.py` covers, since their results are not one lane's affair."""
SATURATING = re.compile(
    r"v_(pk_)?(add|sub|subrev|mad|mad_legacy)_([iu]16|(nc_|co_)?[iu]32|[iu]32_[iu](16|24))$"
    r"|v_(addc|subb|subbrev)_co|v_mul_[iu]32_[iu]24|v_mad_[iu]64|v_m?sad_|v_dot\d_[iu]32"
)
CLEARS_HIGH_HALF = re.compile(
    r"v_(?!(mad|fma|div_fixup)_[fiu]16|m(in|ax|ed)3|(add|sub)_i16)",
)
"""On gfx942, by its manual and LLVM's `zeroesHigh16BitsOfDest`."""


def element_type(type):
    if type.is_mask or type is Type.B128:
        return np.dtype("u4")
    if type.label.startswith("bf"):
        return np.dtype(BF16)
    return np.dtype("f2" if type is Type.MIXED else f"{type.label[0]}{type.element_bits // 8}")


@cache
def column(type, position):
    """Four words for each case. Half of the elements are edge values, and a few are moderate."""
    rng, dtype = np.random.default_rng([position, type.element_bits]), element_type(type)
    elements = np.frombuffer(rng.bytes(16 * CASES), dtype).copy()
    with np.errstate(all="ignore"):
        if type.is_float:
            edges = np.array([*FLOATS, *np.negative(FLOATS, dtype=float), math.nan]).astype(dtype)
            moderate = (rng.normal(size=elements.size) * 4).astype(dtype)
            elements = np.where(rng.random(elements.size) < 0.4, moderate, elements)
        else:
            edges = np.array([x % 2**64 for x in INTEGERS], np.uint64).astype(dtype)
    is_edge = rng.random(elements.size) < 0.5
    return np.where(is_edge, rng.choice(edges, elements.size), elements).view("u4").reshape(-1, 4)


def values_of(words, type):
    """As a model takes them."""
    elements = np.ascontiguousarray(words).view(element_type(type))[:, : type.elements]
    rows = [list(row) for row in elements] if type.is_float else elements.tolist()
    return [tuple(row) if type.elements > 1 else row[0] for row in rows]


def types_of(opcode):
    """Of the sources, and of the destination. Integers stand in for what it lacks."""
    slots = (*opcode.srcs, None, None, None)[:3] + (*opcode.dsts, None)[:1]
    return tuple(Type.U32 if s is None or s.type.is_mask else s.type for s in slots)


def rows_of(machine):
    opcodes = (each for each in machine.isa.rows.values() if each.unit in (Unit.SALU, Unit.VALU))
    computed = (each for each in opcodes if each.action and not each.routine)
    return [each for each in computed if not ELSEWHERE.match(each.row)]


def code_for(machine, opcode, clamp):
    """It leaves the destination in v32 and up, and the flag in the word after that."""
    of, vcc, is_scalar = machine.of, machine.isa.vcc, opcode.unit is Unit.SALU
    file, words = (sgpr if is_scalar else vgpr), types_of(opcode)[3].words
    dsts = [vcc if s.type.is_mask else file(32, s.type.words) for s in opcode.dsts]
    dsts = [machine.isa.exec] if opcode.dsts and opcode.dsts[0].field == "exec" else dsts
    srcs = [
        vcc
        if s.type.is_mask
        else LITERAL[s.type]
        if s.field == "literal"
        else file(8 + n, s.type.words)
        for s, n in zip(opcode.srcs, STARTS, strict=False)
    ]
    fields = {"op_sel_hi": 7} if opcode.encoding is Encoding.VOP3P else {}
    line = of(opcode.row, *dsts, *srcs, clamp=clamp, **fields)
    if is_scalar:
        before = [of("s_mov_b64", sgpr(32, 2), sgpr(20, 2)), of("s_cmp_lg_u32", sgpr(24), 0)]
        after = [of("v_mov_b32", vgpr(32 + n), sgpr(32 + n)) for n in range(words)]
        return [*before, line, *after, of("v_mov_b32", vgpr(32 + words), SCC)]
    before = [of("v_mov_b32", vgpr(32 + n), vgpr(20 + n)) for n in range(words)]
    after = [of("v_cndmask_b32", vgpr(32 + words), 0, 1, vcc)]
    if opcode.row.startswith("v_cmpx"):
        after = [of("s_mov_b64", sgpr(30, 2), EXEC), machine.all_lanes_on()]
        after += [of("v_cndmask_b32", vgpr(32 + words), 0, 1, sgpr(30, vcc.count))]
    return [*before, of("v_cmp_ne_u32", vcc, 0, vgpr(24)), line, *after]


def results_of(machine, opcodes, clamp):
    """For each opcode: its inputs, its destination's words and its flag."""
    is_scalar, code, places, columns, loaded = opcodes[0].unit is Unit.SALU, [], [], [], None
    flags = np.random.default_rng(0).integers(0, 2, (CASES, 4), np.uint32)
    for opcode in opcodes:
        types = types_of(opcode)
        if types != loaded:
            loaded, inputs = types, np.hstack([*map(column, types, range(4)), flags])
            first = sum(each.shape[1] for each in columns)
            code += (machine.load(vgpr(8 + n, 4), first + n) for n in range(0, INPUT_WORDS, 4))
            copied = range(8, 9 + FLAG) if is_scalar else ()
            code += (machine.of("v_readfirstlane_b32", sgpr(n), vgpr(n)) for n in copied)
            columns.append(inputs)
        first, words = sum(each.shape[1] for each in columns), types[3].words
        code += [
            *code_for(machine, opcode, clamp),
            machine.store(vgpr(32, min(4, words + 1)), first),
        ]
        places.append((inputs, first, words))
        columns.append(np.zeros((CASES, words + 1), np.uint32))
    table = np.hstack(columns)
    machine.launch(code, table, 1 if is_scalar else 64)
    return [(inputs, table[:, at : at + n], table[:, at + n]) for inputs, at, n in places]


def modelled(machine, opcode, inputs):
    model, types, flags = model_of(opcode.row, machine.chip.name), types_of(opcode), inputs[:, FLAG]
    *sources, olds = (
        values_of(inputs[:, n : n + 4], t) for n, t in zip(STARTS, types, strict=True)
    )
    for position, slot in enumerate(opcode.srcs):
        if slot.type.is_mask:
            sources[position] = flags.tolist()
        elif slot.field == "literal":
            sources[position] = values_of(np.full((CASES, 1), LITERAL[slot.type], "u4"), slot.type)
    extras = {
        "old": olds,
        "scc": flags.tolist(),
        "lane": [n % machine.wave_size for n in range(CASES)],
    }
    wanted = inspect.getfullargspec(model).kwonlyargs if inspect.isfunction(model) else []
    cases = list(zip(*sources[: len(opcode.srcs)], strict=True))
    with np.errstate(all="ignore"):
        return cases, [model(*x, **{k: extras[k][n] for k in wanted}) for n, x in enumerate(cases)]


def as_elements(results, type, clamp):
    dtype, rows = element_type(type), [r if isinstance(r, tuple) else (r,) for r in results]
    if type.is_float:
        return np.array(rows).astype(dtype)
    if clamp:
        info = np.iinfo(dtype)
        rows = [[min(max(x, info.min), info.max) for x in row] for row in rows]
    return np.array([[int(x) % 2**64 for x in row] for row in rows], np.uint64).astype(dtype)


def wrong_cases(machine, opcode, inputs, words, expected, clamp):
    type = opcode.dsts[0].type
    expected = as_elements(expected, type, clamp)
    whole = np.ascontiguousarray(words).view(expected.dtype)
    found = whole[:, : type.elements]
    if re.search("pkrtz|mix(lo|hi)", opcode.row):  # Halves in a word, whose NaNs may differ.
        found, expected = found.view("f2"), expected.view("f2")
    raw = f"u{found.itemsize}"
    is_wrong = (found.view(raw) != expected.view(raw)) & ((found == found) | (expected == expected))
    if opcode.row in WITHIN_ONE_ULP:
        with np.errstate(all="ignore"):
            is_wrong &= ~(abs(found - expected) <= np.spacing(abs(expected)))
    if type.bits == 16:
        is_cleared = machine.chip.name == "gfx942" and CLEARS_HIGH_HALF.match(opcode.row)
        is_wrong[:, 0] |= words[:, 0] >> 16 != (0 if is_cleared else inputs[:, STARTS[3]] >> 16)
    return [(n, found[n], expected[n]) for n in np.flatnonzero(is_wrong.any(axis=1))]


def mistakes(machine, opcodes, clamp=False):
    for opcode, (inputs, words, flags) in zip(
        opcodes, results_of(machine, opcodes, clamp), strict=True
    ):
        cases, expected = modelled(machine, opcode, inputs)
        wanted = [
            e.flag if isinstance(e, Flagged) else f
            for e, f in zip(expected, inputs[:, FLAG], strict=True)
        ]
        wrong = [(n, f"flag {flags[n]}", wanted[n]) for n in np.flatnonzero(flags != wanted)]
        if words.shape[1] == 4:  # No room was left to store its flag.
            wrong = []
        if opcode.dsts and not opcode.dsts[0].type.is_mask:
            expected = [each.result if isinstance(each, Flagged) else each for each in expected]
            wrong += wrong_cases(machine, opcode, inputs, words, expected, clamp)
        for n, found, right in wrong[:1]:
            yield f"{opcode.name}{cases[n]} gives {found}, not {right}"


def batches():
    for chip in CHIPS:
        for unit in (Unit.SALU, Unit.VALU):
            opcodes = [each for each in rows_of(Machine(chip)) if each.unit is unit]
            opcodes.sort(key=lambda each: [type.label for type in types_of(each)])
            for first in range(0, len(opcodes), ROWS_AT_ONCE):
                batch = opcodes[first : first + ROWS_AT_ONCE]
                name = f"{chip}-{batch[0].name}-to-{batch[-1].name}"
                # The engines have all the scalar rows' operations from GCN 1.0's tests.
                marks = [pytest.mark.one_engine] * (unit is Unit.SALU)
                yield pytest.param(chip, batch, id=name, marks=marks)


@pytest.mark.parametrize(("chip", "opcodes"), list(batches()))
@pytest.mark.sampled
def test_each_row_computes_what_its_model_does(chip, opcodes):
    assert "\n".join(mistakes(Machine(chip), opcodes)) == ""


@pytest.mark.parametrize("chip", CHIPS)
def test_the_clamp_bit_stops_integers_at_the_ends_of_their_range(chip):
    machine = Machine(chip)
    opcodes = [each for each in rows_of(machine) if SATURATING.match(each.row)]
    assert len(opcodes) > 30
    assert "\n".join(mistakes(machine, opcodes, clamp=True)) == ""


@pytest.mark.parametrize("chip", CHIPS)
def test_only_rows_for_drivers_and_graphics_are_left_without_a_meaning(chip):
    opcodes = (
        each for each in Machine(chip).isa.rows.values() if each.unit in (Unit.SALU, Unit.VALU)
    )
    refused = {each.row for each in opcodes if not each.action or each.routine == "refuse"}
    allowed = "s_(rfe|setkill|sendmsghalt|cbranch_cdbg|wait_event|subvector)|v_screen"
    assert {row for row in refused if not re.match(allowed, row)} == set()
