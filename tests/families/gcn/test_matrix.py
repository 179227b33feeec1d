"""WMMA and MFMA against NumPy's product, with the matrices laid out as AMD's manuals say."""

import re
from typing import NamedTuple

import numpy as np
import pytest

from gpukern import KernelFault
from gpukern.families.gcn.isa import agpr, float_bits, vgpr
from tests.families.gcn.newer_machine import FIRST, WAVES, Machine
from tests.families.gcn.newer_models import BF16, BYTE_FLOATS

TYPES = {"f16": "f2", "bf16": BF16, "f32": "f4", "xf32": "f4", "f64": "f8", **BYTE_FLOATS}
TYPES |= {"i8": "i1", "iu8": "u1", "iu4": "u1", "i32": "i4"}
A, B, C, INDEX = (FIRST + n for n in (0, 8, 16, 48))


class Product(NamedTuple):
    family: str
    result: str
    size: int
    depth: int
    blocks: int
    a: str
    b: str

    @classmethod
    def of(cls, row):
        _, family, result, shape, *rest = row.split("_")
        blocks = int(rest.pop(0)[:-1]) if re.fullmatch(r"\d+b", rest[0]) else 1
        size, _, depth = map(int, shape.split("x"))
        return cls(family, result, size, depth, blocks, rest[0], rest[-1])

    def input_place(self, block, index, step):
        """The item and the lane of an element of A or of B."""
        if self.family == "wmma":
            return step + 0 * index, index + 0 * step
        in_a_lane = self.depth // (64 // (self.size * self.blocks))
        return step % in_a_lane, index + self.size * (block + self.blocks * (step // in_a_lane))

    def result_place(self, block, row, column, lanes):
        if self.family == "wmma":
            return row // (lanes // 16), 16 * row % lanes + column
        if self.result == "f64" and self.blocks > 1:
            return 0 * row, 16 * row + 4 * block + column
        height, size = (1 if self.result == "f64" else 4), self.size
        blocks_in_item = -(-64 // (size * size // height))
        rows_in_item = 64 // blocks_in_item // size
        groups = size // (height * rows_in_item)
        group = row // (height * rows_in_item) + groups * (block // blocks_in_item)
        place = row // height % rows_in_item + rows_in_item * (block % blocks_in_item)
        return row % height + height * group, column + size * place


def registers_of(items, type, count):
    """Takes numbers by lane and item, and gives words by register and lane."""
    elements = np.ascontiguousarray(items).astype(TYPES[type])
    if type == "iu4":
        elements = elements[:, ::2] & 15 | elements[:, 1::2] << 4
    words = np.ascontiguousarray(elements).view("u4").T
    return np.vstack([words, np.zeros((count - len(words), len(items)), "u4")])


def placed(matrix, items, lanes, wave_size):
    table = np.zeros((wave_size, items.max() + 1))
    table[lanes, items] = matrix
    return table


class Case:
    """Random matrices whose products are exact in every type. B is kept transposed."""

    def __init__(self, machine, row, product=None):
        self.machine, self.row = machine, row
        self.product = product = product or Product.of(row)
        self.rng = rng = np.random.default_rng(1)
        shape, low = (product.blocks, product.size, product.depth), 0 if "iu" in row else -3
        self.a, self.b = rng.integers(low, 4, (2, *shape)).astype(float)
        self.c = rng.integers(-9, 9, (*shape[:2], product.size)).astype(float)
        self.places = product.result_place(*np.indices(self.c.shape), machine.wave_size)

    @property
    def expected(self):
        return self.a @ self.b.swapaxes(1, 2) + self.c

    def factor(self, matrix):
        places = self.product.input_place(*np.indices(matrix.shape))
        table = placed(matrix, *places, self.machine.wave_size)
        return (
            np.tile(table[:16], (len(table) // 16, 1)) if self.product.family == "wmma" else table
        )

    def run(self, a=None, b=None, index=0, c=None, before=(), after=(), file=vgpr, **fields):
        machine, product = self.machine, self.product
        opcode, is_narrow = machine.isa.rows[self.row], product.result.endswith("16")
        sums = placed(self.c, *self.places, machine.wave_size).repeat(1 + is_narrow, axis=1)
        words = [
            *registers_of(self.factor(self.a) if a is None else a, product.a, 8),
            *registers_of(self.factor(self.b) if b is None else b, product.b, 8),
            *registers_of(sums, product.result, 32),
        ]
        sizes = [slot.type.words for slot in (*opcode.dsts, *opcode.srcs)]
        third = vgpr(INDEX) if product.family == "smfmac" else file(C, sizes[0])
        operands = (
            file(C, sizes[0]),
            vgpr(A, sizes[1]),
            vgpr(B, sizes[2]),
            third if c is None else c,
        )
        fields |= {"op_sel_hi": 7} if product.family == "wmma" else {}
        code = [*before, machine.of(self.row, *operands, **fields), *after]
        result = machine.run(code, *words, index)[C - FIRST :][: sizes[0]]
        self.items = np.ascontiguousarray(result.T).view(TYPES[product.result]).astype(float)
        half = fields.get("op_sel", 0) >> 2
        return self.items[:, half :: 1 + is_narrow][self.places[::-1]]

    def thin_out(self, chosen_set=0):
        """Leaves two of each four elements of A. Gives its items, and the word of their places."""
        dense = self.factor(self.a).reshape(64, -1, 4)
        kept = np.sort(self.rng.random(dense.shape).argsort(axis=2)[..., :2], axis=2)
        is_kept = (np.arange(4) == kept[..., np.newaxis]).any(axis=2).reshape(64, -1)
        self.a *= is_kept[self.product.input_place(*np.indices(self.a.shape))[::-1]]
        places = kept.reshape(64, -1)
        index = (places << 2 * np.arange(places.shape[1])).sum(axis=1)
        items = np.take_along_axis(dense, kept, axis=2).reshape(64, -1)
        return {"a": items, "index": index << chosen_set * 2 * places.shape[1]}


def matrix_rows():
    for chip, wave_size in WAVES:
        rows = Machine(chip, wave_size).isa.rows.values()
        yield from ((chip, wave_size, each.row) for each in rows if each.is_matrix)


ALSO_NATIVE = re.compile("4x4x|smfmac_.*16x16x..?_(f16|i8)|wmma_(f16|i32.*4$)")
"""One of each kind that the engines tell apart."""


@pytest.mark.one_engine
@pytest.mark.parametrize(
    ("chip", "wave_size", "row", "engine"),
    [(*each, "numpy") for each in matrix_rows()]
    + [(*each, "native") for each in matrix_rows() if ALSO_NATIVE.search(each[2])],
)
@pytest.mark.sampled
def test_a_matrix_instruction_gives_numpys_product(chip, wave_size, row, engine):
    case = Case(Machine(chip, wave_size), row)
    case.machine.engine = engine
    found = case.run(**(case.thin_out() if "smfmac" in row else {}))
    assert (found == case.expected).all()


def mfma(name):
    return Case(Machine("gfx942"), f"v_mfma_{name}")


def wmma(name):
    return Case(Machine("gfx1100"), f"v_wmma_{name}")


def test_cbsz_and_abid_give_one_block_of_a_to_all():
    case = mfma("f32_16x16x4_4b_f16")
    found = case.run(cbsz=2, abid=3)
    case.a[:] = case.a[3]
    assert (found == case.expected).all()


def test_a_broadcast_among_some_blocks_leaves_the_others_their_own():
    case = mfma("f32_16x16x4_4b_f16")
    found = case.run(cbsz=1, abid=1)
    case.a = case.a[[1, 1, 3, 3]]
    assert (found == case.expected).all()


@pytest.mark.parametrize(
    ("blgp", "blocks"), [(1, [0, 1, 0, 1]), (2, [2, 3, 2, 3]), (3, [1, 2, 3, 0]), (6, [2] * 4)]
)
def test_blgp_rearranges_the_blocks_of_b(blgp, blocks):
    case = mfma("f32_16x16x1_4b_f32")
    found = case.run(blgp=blgp)
    case.b = case.b[blocks]
    assert (found == case.expected).all()


def test_blgp_negates_matrices_of_doubles():
    case = mfma("f64_16x16x4_f64")
    assert (case.run(blgp=5) == -case.expected).all()


def test_abid_chooses_among_the_sets_of_sparse_places():
    case = Case(Machine("gfx942"), "v_smfmac_f32_16x16x32_f16")
    found = case.run(**case.thin_out(chosen_set=2), abid=2)
    assert (found == case.expected).all()


def test_an_infinity_opposite_an_element_that_is_left_out_does_no_harm():
    case = Case(Machine("gfx942"), "v_smfmac_f32_16x16x32_f16")
    case.a[:] = 1
    sparse = case.thin_out()
    case.b[0, 0, 0] = np.inf
    assert (np.isinf(case.run(**sparse)[0, :, 0]) == (case.a[0, :, 0] == 1)).all()


def test_mfma_adds_to_accumulation_registers_whatever_lanes_are_on():
    case = mfma("f32_16x16x16_f16")
    of, registers = case.machine.of, range(C, C + 4)
    before = [of("v_accvgpr_write_b32", agpr(n + 4), vgpr(n)) for n in registers]
    before += [of("v_accvgpr_mov_b32", agpr(n), agpr(n + 4)) for n in registers]
    before += [of("s_mov_b64", case.machine.isa.exec, 1)]
    after = [case.machine.all_lanes_on()]
    after += [of("v_accvgpr_read_b32", vgpr(n), agpr(n)) for n in registers]
    assert (case.run(before=before, after=after, file=agpr) == case.expected).all()


@pytest.mark.parametrize("case", [mfma("f32_32x32x2_f32"), wmma("f32_16x16x16_bf16")])
def test_a_constant_stands_for_every_element_of_c(case):
    assert (case.run(c=float_bits(2.0)) == case.expected - case.c + 2).all()


def test_products_of_floats_are_fused_and_xf32_keeps_ten_bits():
    for name, expected in (("f32_16x16x4_f32", -(2.0**-26)), ("f32_16x16x8_xf32", -(2.0**-11))):
        case = mfma(name)
        case.a[:], case.b[:], case.c[:] = 0, 0, -1
        case.a[..., 0], case.b[..., 0] = 1 + 2.0**-13, 1 - 2.0**-13
        assert (case.run() == expected).all()


@pytest.mark.parametrize(("wave_size", "matrix", "lane"), [(32, "a", 17), (64, "b", 63)])
def test_wmma_faults_if_the_copies_of_a_factor_differ(wave_size, matrix, lane):
    case = Case(Machine("gfx1100", wave_size), "v_wmma_f32_16x16x16_f16")
    items = case.factor(getattr(case, matrix))
    items[lane, 15] += 1
    with pytest.raises(KernelFault, match=f"copies of {matrix.upper()} that differ"):
        case.run(**{matrix: items})


def test_wmma_of_halves_writes_one_half_of_each_register():
    case = wmma("f16_16x16x16_f16")
    assert (case.run(op_sel=4) == case.expected).all()
    assert (case.items[:, ::2][case.places[::-1]] == case.c).all()


def test_wmmas_neg_bits_negate_floats_and_make_integers_signed():
    case = wmma("f32_16x16x16_f16")
    found = case.run(neg=0b101, neg_hi=0b101)
    assert (found == -(case.expected - case.c) - abs(case.c)).all()
    case = wmma("i32_16x16x16_iu4")
    case.a -= 2
    assert (case.run(a=case.factor(case.a % 16), neg=1) == case.expected).all()


def test_wmmas_clamp_saturates_integer_sums():
    case = wmma("i32_16x16x16_iu8")
    case.c[:] = 2**31 - 30
    assert (case.run(clamp=True) == np.minimum(case.expected, 2**31 - 1)).all()


@pytest.mark.parametrize("name", ["f32_32x32x8_f16", "f32_16x16x4_f32", "f64_16x16x4_f64"])
def test_both_engines_give_the_same_bits_for_sums_that_round(name):
    case = mfma(name)
    case.a, case.b, case.c = (case.rng.normal(size=x.shape) for x in (case.a, case.b, case.c))
    results = []
    for case.machine.engine in ("numpy", "native"):
        results.append(case.run())
    assert (results[0] == results[1]).all()
    assert results[0] == pytest.approx(case.expected, abs=0.02)
