"""IL's instructions, one row each: what they take and how components map to components.

Names and meanings are from AMD's IL Reference Guide v2.4. The few that it lists only by token
(`i64mul`, `uav_ubyte_load`, `dtoi` and their kin) are spelled as Catalyst's own IL spells them.
What an instruction computes is in `ir/construct/`.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

from gpukern.core.enums import QuickEnum
from gpukern.core.guards import MAX_OPERANDS


class Type(QuickEnum):
    """How an operand's bits are read, which decides what its modifiers mean."""

    FLOAT = "f"
    INT = "i"
    DOUBLE = "d"
    LONG = "l"

    @property
    def is_pair(self) -> bool:
        """Whether one value takes two components: xy, or zw."""
        return self in (Type.DOUBLE, Type.LONG)


class Form(QuickEnum):
    EACH = "each component, or pair of components, on its own"
    FROM_W = "one result from the sources' w, written to every component"
    WHOLE = "reads whole vectors"
    MEMORY = "loads, stores or updates memory"
    IMAGE = "reads a texel"
    FLOW = "control flow"
    LANES = "works across the lanes of a wave, or the work-items of a group"


@dataclass(frozen=True, eq=False)
class Opcode:
    name: str
    form: Form
    result: Type | None
    sources: tuple[Type, ...]
    controls: frozenset[str] = frozenset()
    """The suffixes it takes: `id` in `uav_raw_load_id(0)`."""
    numbered: bool = False
    """Whether a plain number ends its operands, as in `call 3`."""

    @property
    def is_store(self) -> bool:
        is_plain = self.form is Form.MEMORY and "cmp" not in self.name
        return is_plain and ("store" in self.name or "write" in self.name)


OPCODES: dict[str, Opcode] = {}


def _define(form: Form, types: str, names: str, controls: str = "", numbered: bool = False) -> None:
    """`types` reads "result=sources", one letter each."""
    result, _, sources = types.partition("=")
    for name in names.split():
        OPCODES[name] = Opcode(
            name,
            form,
            Type(result) if result else None,
            tuple(map(Type, sources)),
            frozenset(controls.split()),
            numbered,
        )


_EACH, _FROM_W, _WHOLE, _MEMORY, _IMAGE, _FLOW, _LANES = Form

# Integers. A comparison gives all ones or zero. A shift counts modulo the width.
_define(_EACH, "i=i", "inot inegate icbits ubit_reverse ffb_lo ffb_hi ffb_shi")
_define(_EACH, "i=ii", "iadd icarry iborrow and iand ior ixor ishl ishr ushr bfm")
_define(_EACH, "i=ii", "imul umul imul_high umul_high udiv umod")
_define(_EACH, "i=ii", "imul24 umul24 imul24_high umul24_high")
_define(_EACH, "i=ii", "imin imax umin umax ieq ine ilt ige ult uge")
_define(_EACH, "i=iii", "imad umad imad24 umad24")
_define(_EACH, "i=iii", "bitalign bytealign")  # high, low, count
_define(_EACH, "i=iii", "bfi")  # mask, bits where it is set, bits where it is clear
_define(_EACH, "i=iii", "ibit_extract ubit_extract")  # width, offset, value
_define(_EACH, "i=iii", "imin3 imax3 imed3 umin3 umax3 umed3")
_define(_EACH, "i=iiii", "ubit_insert")  # width, offset, bits, base

# Ours, for pointers of 64 bits. Other instructions see only a pointer's low word.
_define(_EACH, "i=i", "address_high")  # The high word of an argument's or a variable's address.
_define(_EACH, "i=iii", "address_carry")  # low, high, the low word after a move: its high word
_define(_EACH, "i=ii", "far_address")  # low, high: the address for a load, a store or an atomic

# Media: on the four bytes of a word
_define(_EACH, "i=iii", "sad sadhi u4lerp")
_define(_EACH, "f=i", "unpack0 unpack1 unpack2 unpack3")
_define(_WHOLE, "i=iii", "sad4")
_define(_WHOLE, "i=f", "f_2_u4")

# 64-bit integers
_define(_EACH, "l=l", "i64negate")
_define(_EACH, "l=ll", "i64add i64sub i64mul u64mul i64div u64div i64mod u64mod")
_define(_EACH, "l=ll", "i64min i64max u64min u64max")
_define(_EACH, "l=li", "i64shl i64shr u64shr")
_define(_EACH, "i=ll", "i64eq i64ne i64lt i64ge u64lt u64ge")

# Floats. Without `_ieee`, zero times anything is zero. Without `_zeroop(infinity)`, dividing by
# zero gives the largest float. `_precise` asks for a correctly rounded result.
_define(_EACH, "f=f", "mov invariant_move abs sgn frc flr rnd trc pireduce")
_define(_EACH, "f=f", "round_nearest round_neginf round_plusinf round_z")
_define(_EACH, "f=f", "exp_vec log_vec rcp_vec rsq_vec sin_vec cos_vec frexp_mant")
_define(_EACH, "f=f", "sqrt_vec", "precise")
_define(_EACH, "f=ff", "add sub mod cmov")
_define(_EACH, "f=ff", "mul min max", "ieee")
_define(_EACH, "f=ff", "div", "zeroop precise")
_define(_EACH, "f=ff", "set", "relop")
_define(_EACH, "i=ff", "eq ne lt ge")
_define(_EACH, "f=fff", "mad", "ieee")
_define(_EACH, "f=fff", "fma clamp lrp min3 max3 med3")
_define(_EACH, "f=fff", "cmp", "relop cmpval")
_define(_EACH, "f=iff", "cmov_logical")
_define(_EACH, "f=fi", "ldexp")
_define(_EACH, "i=f", "frexp_exp")
_define(_FROM_W, "f=f", "sqrt exp exn sin cos tan asin acos atan")
_define(_FROM_W, "f=f", "rcp rsq log ln", "zeroop")
_define(_FROM_W, "f=ff", "pow")
_define(_WHOLE, "f=f", "sincos len lit expp det transpose")
_define(_WHOLE, "f=f", "logp", "zeroop")
_define(_WHOLE, "f=f", "nrm", "nrm3 nrm4 zeroop")
_define(_WHOLE, "f=ff", "dp2 dp3 dp4 dst", "ieee")
_define(_WHOLE, "f=ff", "crs dist")
_define(_WHOLE, "f=ff", "reflect", "normalize")
_define(_WHOLE, "f=ff", "mmul", "matrix")
_define(_WHOLE, "f=fff", "dp2add", "ieee")
_define(_WHOLE, "f=fff", "faceforward dxsincos")
_define(_WHOLE, "f=ffff", "det4")  # Ours: `det`, with its rows spelled out.

# Ours: halves. `f16add` works on the low half of each word, and `f16x2add` on both.
for _prefix in ("f16", "f16x2"):
    _define(_EACH, "i=ii", f"{_prefix}add {_prefix}mul {_prefix}min {_prefix}max")
    _define(_EACH, "i=iii", f"{_prefix}fma")
_define(_EACH, "i=ii", "f16pack")  # low, high
_define(_EACH, "i=i", "f16low f16high")

# Doubles. `dmad` is fused; `ddiv` and `dsqrt` round correctly.
_define(_EACH, "d=d", "dmov dfrac dsqrt dfrexp_mant")
_define(_EACH, "d=d", "drcp drsq", "zeroop")
_define(_EACH, "d=dd", "dadd dmul ddiv dmin dmax")
_define(_EACH, "d=ddd", "dmad")
_define(_EACH, "d=idd", "dmovc")
_define(_EACH, "d=di", "dldexp")
_define(_EACH, "i=d", "dfrexp_exp")
_define(_EACH, "i=dd", "deq dne dlt dge")
_define(_WHOLE, "i=d", "dfrexp")

# Conversions. To an integer they truncate and saturate, and NaN gives 0. To a float they round to
# nearest, but for `f2f16`, which rounds toward zero.
_define(_EACH, "i=f", "ftoi ftou f2f16 f2f16_near f2f16_neg_inf f2f16_plus_inf")
_define(_EACH, "f=i", "itof utof f162f")
_define(_EACH, "i=d", "dtoi dtou")
_define(_EACH, "d=i", "itod utod")
_define(_EACH, "f=d", "d2f")
_define(_EACH, "d=f", "f2d")

# Memory. Addresses count bytes. Component c of a vector access is the word at address + 4c.
_UAV = "id cached uncached aligned"
_define(_MEMORY, "i=i", "uav_raw_load", _UAV)
_define(_MEMORY, "i=i", "uav_byte_load uav_ubyte_load uav_short_load uav_ushort_load", _UAV)
_define(_MEMORY, "i=ii", "uav_raw_store uav_byte_store uav_short_store", _UAV)  # mem, address, data
_define(_MEMORY, "i=i", "uav_struct_load uav_load srv_raw_load srv_struct_load", _UAV)
_define(_MEMORY, "i=ii", "uav_struct_store", _UAV)  # mem, index and offset, data
_define(_MEMORY, "=ii", "uav_store", _UAV)  # element, data
_define(_MEMORY, "i=i", "uav_arena_load", f"{_UAV} size")
_define(_MEMORY, "=ii", "uav_arena_store", f"{_UAV} size")
_define(_MEMORY, "i=", "append_buf_alloc append_buf_consume", "id")
_define(_MEMORY, "i=i", "lds_load gds_load", "id")
_define(_MEMORY, "i=i", "lds_load_byte lds_load_ubyte lds_load_short lds_load_ushort", "id")
_define(_MEMORY, "=ii", "gds_store lds_store lds_store_byte lds_store_short", "id")  # address, data
_define(_MEMORY, "i=ii", "lds_load_vec", "id")  # address or index, offset in a struct
_define(_MEMORY, "i=iii", "lds_store_vec", "id")  # mem, the same two, data
_define(_MEMORY, "=", "fence", "threads lds memory mem_read_only mem_write_only sr gds")

# R700's LDS: each work-item writes only its own part. Offsets count words.
_define(_MEMORY, "i=i", "lds_write_vec", "loffset sharingmode")  # mem, data
_define(_MEMORY, "i=i", "lds_read_vec", "sharingmode")  # the owner in x, the offset in y

_define(_IMAGE, "f=f", "sample", "resource sampler aoffimmi coordtype")
_define(_IMAGE, "f=ff", "sample_l", "resource sampler aoffimmi coordtype")  # Images have one level.
_define(_IMAGE, "f=i", "load", "resource aoffimmi")
_define(_IMAGE, "i=i", "resinfo", "resource uint")
_define(_IMAGE, "i=", "bufinfo", "resource")

# Atomics take an address and a value; the `read` forms return the old value. Compare-and-swap
# takes (address, new, expected) on a UAV but (address, expected, new) in LDS.
for _memory, _wrapping in (("uav", "uinc udec"), ("lds", "inc dec"), ("gds", "inc dec")):
    for _name in f"add sub rsub min max umin umax and or xor {_wrapping}".split():
        _define(_MEMORY, "=ii", f"{_memory}_{_name}", "id")
        _define(_MEMORY, "i=ii", f"{_memory}_read_{_name}", "id")
    _define(_MEMORY, "=iii", f"{_memory}_cmp", "id")
    _define(_MEMORY, "i=ii", f"{_memory}_read_xchg", "id")
    _define(_MEMORY, "i=iii", f"{_memory}_read_cmp_xchg", "id")
# The guide has no atomics on 64 bits or on floats, so these spellings are ours.
for _memory in ("uav", "lds"):
    for _name in ["add", "sub", "min", "max", "umin", "umax", "and", "or", "xor", "xchg"]:
        _define(_MEMORY, "l=il", f"{_memory}_read_{_name}64", "id")
    _define(_MEMORY, "l=ill", f"{_memory}_read_cmp_xchg64", "id")
    for _name in ("fadd", "fmin", "fmax"):
        _define(_MEMORY, "f=if", f"{_memory}_read_{_name}", "id")
        _define(_MEMORY, "d=id", f"{_memory}_read_{_name}64", "id")
_define(_MEMORY, "=iii", "gds_cmp_store lds_mskor gds_mskor", "id")  # mskor: address, mask, bits
_define(_MEMORY, "i=iii", "lds_read_mskor gds_read_mskor", "id")

# Ours: across the lanes that are on. Each component is by itself, but for tiles and 64-bit results.
_define(_LANES, "i=", "wave_size wave_lane wave_id wave_count")
_define(_LANES, "l=i", "wave_ballot")
_define(_LANES, "i=i", "wave_first")
_define(_LANES, "i=ii", "wave_shuffle group_broadcast")  # value, whose
_define(_LANES, "=", "wave_barrier", "lds memory")
for _types, _combiners in {
    "i=i": "iadd imin imax umin umax iand ior ixor",
    "f=f": "add min max",
    "l=l": "i64add i64min i64max u64min u64max",
    "d=d": "dadd dmin dmax",
}.items():
    for _parts in product(("wave", "group"), ("reduce", "scan", "exscan"), _combiners.split()):
        _define(_LANES, _types, "_".join(_parts))
_define(_LANES, "i=", "tile_layout")
_define(_LANES, "f=iiiiff", "tile_mad_f16 tile_mad_bf16")  # A, B and C, in two registers each
_define(_LANES, "f=", "tile_upper")

# Control flow. A condition is the source's x. `break` leaves the nearest loop or switch.
_define(_FLOW, "=", "else endif whileloop endloop default endswitch nop")
_define(_FLOW, "=", "break continue ret ret_dyn")
_define(_FLOW, "=i", "if_logicalz if_logicalnz ifnz switch")
_define(_FLOW, "=i", "break_logicalz break_logicalnz continue_logicalz continue_logicalnz")
_define(_FLOW, "=i", "ret_logicalz ret_logicalnz")
_define(_FLOW, "=i", "loop", "repeat")
_define(_FLOW, "=ff", "ifc breakc continuec", "relop")
_define(_FLOW, "=", "call case", numbered=True)
_define(_FLOW, "=i", "callz callnz call_logicalz call_logicalnz", numbered=True)

# Ours: `guard2 r1.x, r2.x, 5` checks two words by rule 5 of the metadata. It makes no code.
for _count in range(MAX_OPERANDS + 1):
    _define(_FLOW, "=" + "i" * _count, f"guard{_count}", numbered=True)
