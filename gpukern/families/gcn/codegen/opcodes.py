"""The GCN instructions for each SSA operation that needs no special care."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

from gpukern.families.gcn.isa import GCN1, InstructionSet
from gpukern.ir.ops import OPS, Op


@dataclass(frozen=True)
class Choice:
    vector: str
    """Empty if the chip has only the swapped form."""
    swapped: str = ""
    """The same with its first two sources exchanged, since only the first can be a scalar."""
    scalar: str = ""


_CHOICES: dict[Op, Choice] = {}
_LATER: dict[Op, Choice] = {}
"""Where CDNA3 and RDNA3 differ from GCN 1.0."""


@cache
def choices_for(instruction_set: InstructionSet) -> dict[Op, Choice]:
    return _CHOICES if instruction_set is GCN1 else _CHOICES | _LATER


def _row(name: str, vector: str, swapped: str = "", scalar: str = "") -> None:
    op = OPS[name]
    _CHOICES[op] = Choice(vector, swapped or vector * op.commutative, scalar)


def _later(name: str, vector: str, swapped: str = "", scalar: str = "") -> None:
    op = OPS[name]
    _LATER[op] = Choice(vector, swapped or vector * op.commutative, scalar)


_row("iadd", "v_add_co_u32", scalar="s_add_i32")
_row("isub", "v_sub_co_u32", "v_subrev_co_u32", "s_sub_i32")
_row("carry", "v_add_co_u32")
_row("borrow", "v_sub_co_u32", "v_subrev_co_u32")
_row("addc", "v_addc_co_u32")
_row("subb", "v_subb_co_u32", "v_subbrev_co_u32")
_row("imul", "v_mul_lo_u32", scalar="s_mul_i32")
_row("umulh", "v_mul_hi_u32")
_row("imulh", "v_mul_hi_i32")
_row("umul24", "v_mul_u32_u24")
_row("imul24", "v_mul_i32_i24")
_row("umad24", "v_mad_u32_u24")
_row("imad24", "v_mad_i32_i24")
for _sign in "iu":
    _row(f"{_sign}min", f"v_min_{_sign}32", scalar=f"s_min_{_sign}32")
    _row(f"{_sign}max", f"v_max_{_sign}32", scalar=f"s_max_{_sign}32")
    _row(f"{_sign}lt", f"v_cmp_lt_{_sign}32", f"v_cmp_gt_{_sign}32", f"s_cmp_lt_{_sign}32")
    _row(f"{_sign}ge", f"v_cmp_ge_{_sign}32", f"v_cmp_le_{_sign}32", f"s_cmp_ge_{_sign}32")
    _row(f"{_sign}bfe", f"v_bfe_{_sign}32")
_row("ult64", "v_cmp_lt_u64", scalar="s_subb_u32")
_row("ilt64", "v_cmp_lt_i64")
_row("ieq", "v_cmp_eq_u32", scalar="s_cmp_eq_u32")
_row("ine", "v_cmp_ne_u32", scalar="s_cmp_lg_u32")

for _name in ("and", "or", "xor", "not"):
    _row(f"i{_name}", f"v_{_name}_b32", scalar=f"s_{_name}_b32")
_row("shl", "v_lshl_b32", "v_lshlrev_b32", "s_lshl_b32")
_row("ushr", "v_lshr_b32", "v_lshrrev_b32", "s_lshr_b32")
_row("ishr", "v_ashr_i32", "v_ashrrev_i32", "s_ashr_i32")
_row("shl64", "v_lshl_b64")
_row("ushr64", "v_lshr_b64")
_row("ishr64", "v_ashr_i64")
_row("bitalign", "v_alignbit_b32")
_row("bfi", "v_bfi_b32")
_row("popcount", "v_bcnt_u32_b32", scalar="s_bcnt1_i32_b32")
_row("bitreverse", "v_bfrev_b32", scalar="s_brev_b32")
_row("clz", "v_ffbh_u32", scalar="s_flbit_i32_b32")
_row("ctz", "v_ffbl_b32", scalar="s_ff1_i32_b32")

for _prefix, _type in (("f", "f32"), ("d", "f64")):
    for _name in ("add", "mul", "fma", "min", "max"):
        _row(_prefix + _name, f"v_{_name}_{_type}")
    _row(f"{_prefix}eq", f"v_cmp_eq_{_type}")
    _row(f"{_prefix}ne", f"v_cmp_neq_{_type}")
    _row(f"{_prefix}lt", f"v_cmp_lt_{_type}", f"v_cmp_gt_{_type}")
    _row(f"{_prefix}ge", f"v_cmp_ge_{_type}", f"v_cmp_le_{_type}")
for _prefix, _type in (("", "f32"), ("d", "f64")):
    for _name in ("rcp", "rsq", "fract", "ldexp", "frexp_mant"):
        _row(_prefix + _name, f"v_{_name}_{_type}")
    _row(f"{_prefix}frexp_exp", f"v_frexp_exp_i32_{_type}")
for _name in ("floor", "ceil", "trunc", "sqrt", "sin", "cos"):
    _row(_name, f"v_{_name}_f32")
_row("fmad", "v_mad_f32")
_row("fmul_legacy", "v_mul_legacy_f32")
_row("fmad_legacy", "v_mad_legacy_f32")
_row("rint", "v_rndne_f32")
_row("exp2", "v_exp_f32")
_row("log2", "v_log_f32")

_TYPES = {"i": "i32", "u": "u32", "h": "f16", "f": "f32", "d": "f64"}
for _name in ("f2i", "f2u", "i2f", "u2f", "f2h", "h2f", "f2d", "d2f", "d2i", "d2u", "i2d", "u2d"):
    _row(_name, f"v_cvt_{_TYPES[_name[2]]}_{_TYPES[_name[0]]}")

_later("iadd", "v_add_u32", scalar="s_add_i32")
_later("isub", "v_sub_u32", "v_subrev_u32", "s_sub_i32")
_later("carry", "v_add_co_u32", scalar="s_add_u32")
_later("borrow", "v_sub_co_u32", "v_subrev_co_u32", "s_sub_u32")
_later("addc", "v_addc_co_u32", scalar="s_addc_u32")
_later("subb", "v_subb_co_u32", "v_subbrev_co_u32", "s_subb_u32")
_later("umulh", "v_mul_hi_u32", scalar="s_mul_hi_u32")
_later("imulh", "v_mul_hi_i32", scalar="s_mul_hi_i32")
for _name, _stem, _kind in (("shl", "lshl", "b"), ("ushr", "lshr", "b"), ("ishr", "ashr", "i")):
    _later(_name, "", f"v_{_stem}rev_{_kind}32", f"s_{_stem}_{_kind}32")
    _later(f"{_name}64", "", f"v_{_stem}rev_{_kind}64")
_later("add3", "v_add3_u32")
_later("shl_add", "v_lshl_add_u32")
_later("add_shl", "v_add_lshl_u32")
_later("or3", "v_or3_b32")
_later("xor3", "v_xor3_b32")
_later("pick_halves", "v_perm_b32")
_later("and_or", "v_and_or_b32")
_later("shl_or", "v_lshl_or_b32")
_later("fdiv_precise", "v_div_fixup_f32")  # The last of its instructions.
_later("ddiv", "v_div_fixup_f64")

NEGATED: dict[Op, Choice] = {
    OPS[prefix + test]: Choice(f"v_cmp_n{test}_{type_}", f"v_cmp_n{swapped}_{type_}")
    for prefix, type_ in (("f", "f32"), ("d", "f64"))
    for test, swapped in (("lt", "gt"), ("ge", "le"))
}
"""For `not (a < b)`, which differs from `a >= b` for a NaN."""

SUBTRACT = Choice("v_sub_f32", "v_subrev_f32")
