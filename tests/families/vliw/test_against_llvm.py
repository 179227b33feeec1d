"""What LLVM's R600 target emits must decode to the instructions that its own listing shows."""

import re
from pathlib import Path

import pytest

from gpukern.families.vliw import isa as vliw
from gpukern.families.vliw.isa import Gpr, Special
from gpukern.families.vliw.isa.model import literals_of
from tests.families.vliw.machine import CHIPS
from tests.support import llvm

BENCHMARKS = sorted((Path(__file__).parents[3] / "benchmarks" / "kernels").glob("*.cl"))
OWN_KERNELS = {
    "memory": """
    kernel void k(global int* a, global char* b, global short* c, local int* l, global float4* f,
                  global int2* pair, local char* lb, local short* ls, int n) {
        int i = get_global_id(0), p[4] = {1, 2, n, 4};
        p[a[i] & 3] = i;
        b[i] = c[i] + b[n] + p[n & 3];
        l[i] = lb[i] = ls[i] = n;
        barrier(CLK_LOCAL_MEM_FENCE);
        atomic_add(a, l[n]), atomic_min(a + 1, lb[n]), atomic_xor(a + 2, ls[n]);
        a[n] = atomic_max(l, 3) + atomic_cmpxchg(l + 1, i, n) + atomic_xchg(l + 2, n);
        pair[i] = pair[n + 1].yx;
        if (n > 3) f[i] = native_sqrt(fabs(f[n])) - (float)n;
        else for (int j = 0; j < a[j]; j++) a[j + n] = (int)f[j].x * j;
    }""",
    "arithmetic": """
    kernel void k(global uint* u, global float* f, global long* l, int n) {
        uint a = u[0], b = u[1], c = u[2];
        float x = f[0], y = f[1];
        u[3] = rotate(a, b) + mul24(a, c) + mad24(b, c, a) + popcount(a) + clz(b) + a / c;
        u[4] = mul_hi((int)a, (int)b) + (a >> 3 & 31) + bitselect(a, b, c) + min(a, b) + (uint)x;
        f[2] = fma(x, y, 2) + floor(x) * rint(y) + ceil(x) + native_sin(x) + native_cos(y) + a;
        f[3] = (x > y ? native_exp2(x) : native_log2(y)) + fmax(x, y);
        f[4] = vload_half(0, (global half*)f);
        l[0] = l[1] + l[2] - n;
    }""",
}
PIXEL_SHADER = """
declare <4 x float> @llvm.r600.tex(<4 x float>, i32, i32, i32, i32, i32, i32, i32, i32, i32)
declare void @llvm.r600.store.swizzle(<4 x float>, i32, i32)
define amdgpu_ps void @main(<4 x float> inreg %r) {
  %t = call <4 x float> @llvm.r600.tex(<4 x float> %r, i32 2, i32 4, i32 0, i32 3, i32 1,
                                       i32 1, i32 1, i32 0, i32 0)
  %k = load <4 x float>, ptr addrspace(8) inttoptr (i32 32 to ptr addrspace(8))
  %d = fdiv <4 x float> %k, %t
  %i = fptosi <4 x float> %d to <4 x i32>
  %s = ashr <4 x i32> %i, <i32 1, i32 2, i32 3, i32 4>
  %m = mul <4 x i32> %s, %i
  %f = uitofp <4 x i32> %m to <4 x float>
  %p = fmul <4 x float> %f, %t
  %q = fadd <4 x float> %p, %k
  %x = extractelement <4 x float> %q, i32 0
  %c = fcmp ogt float %x, 0.5
  br i1 %c, label %then, label %end
then:
  %u = call <4 x float> @llvm.r600.tex(<4 x float> %q, i32 0, i32 0, i32 0, i32 4, i32 0,
                                       i32 0, i32 0, i32 0, i32 0)
  br label %end
end:
  %o = phi <4 x float> [%q, %0], [%u, %then]
  call void @llvm.r600.store.swizzle(<4 x float> %o, i32 1, i32 0)
  ret void
}"""

LLVM_NAMES = {
    "LOOP_END": "END_LOOP",
    "MULHI_UINT": "MULHI",
    "MULHI_INT": "MULHI_INT",
    "SAMPLE": "TEX_SAMPLE",
    "END": "CF_END",
    "NOP": "CF_END",
    "LDS_CMP_XCHG_RET": "LDS_CMPST_RET",
    "LDS_XCHG_RET": "LDS_WRXCHG_RET",
}
INLINE = {0: "0.0", 1: "1", 0xFFFF_FFFF: "-1", 0x3F80_0000: "1.0", 0x3F00_0000: "0.5"}
SWIZZLES = ["", "VEC_021/SCL_122", "VEC_120/SCL_212", "VEC_102/SCL_221", "VEC_201", "VEC_210"]


def name_of(opcode):
    return LLVM_NAMES.get(opcode.name, opcode.name)


def register(number, channels):
    return f"T{number}.{channels.upper()}"


def source_text(source, clause):
    match source:
        case Gpr(relative=True):
            return f"T({source.index} + AR.x).{'XYZW'[source.channel]}+"
        case Gpr():
            return register(source.index, "xyzw"[source.channel])
        case vliw.Literal(place=None):
            return INLINE[source.bits]
        case vliw.Literal():
            return f"literal.{'xyzw'[source.place]}"
        case vliw.Constant():
            (n,) = (n for n, lock in enumerate(clause.locks) if lock and lock.bank == source.bank)
            return f"KC{n}[{clause.locks[n].offset_of(source)}].{'XYZW'[source.channel]}"
    return "OQAP" if source is Special.QUEUE_A_POP else str(source).upper()


def operation_text(operation, clause, is_last):
    opcode = operation.opcode
    if opcode.name == "GROUP_BARRIER":
        return opcode.name
    words = [name_of(opcode) + "_SAT" * operation.clamp, "*" * is_last]
    words += ["ExecMask"] * operation.update_exec + ["Pred"] * operation.update_predicate
    if opcode.format is vliw.Format.LDS:
        words += ["OQAP"] * len(opcode.results)
    else:
        words.append(source_text(operation.dst, clause) if operation.dst else "(MASKED)")
    for n, source in enumerate(operation.srcs):
        bars = "|" * (operation.abs >> n & 1)
        words.append("-" * (operation.neg >> n & 1) + bars + source_text(source, clause) + bars)
    words.append({0: "", 2: "Pred_sel_zero", 3: "Pred_sel_one"}[operation.predicated])
    return " ".join([*words, f"BS:{SWIZZLES[operation.swizzle]}" * bool(operation.swizzle)])


def alu_lines(clause):
    yield f"ALU clause starting at {clause.start}:"
    for bundle in clause.bundles:
        yield from (operation_text(each, clause, each is bundle[-1]) for each in bundle)
        sources = (each for operation in bundle for each in operation.srcs)
        words = {s.place: s.bits for s in sources if getattr(s, "place", None) is not None}
        assert set(words.values()) == set(literals_of(bundle))
        for first in range(0, len(words), 2):
            yield " ".join(
                str((words.get(n, 0) + 2**31) % 2**32 - 2**31) for n in (first, first + 1)
            )


def fetch_lines(clause):
    yield f"Fetch clause starting at {clause.fetches[0].address // 8}:"
    for fetch in clause.fetches:
        if isinstance(fetch, vliw.VertexFetch):
            bits = sum(int(part) for part in fetch.format.split("_") if part.isdigit())
            dst, index = (
                register(fetch.dst, fetch.swizzle.rstrip("_")),
                source_text(fetch.index, None),
            )
            yield f"VTX_READ_{bits} {dst} {index} {fetch.offset} #{fetch.buffer}"
        else:
            registers = register(fetch.dst, fetch.swizzle), register(fetch.src, fetch.coordinates)
            types = "".join("U" if letter == "_" else "N" for letter in fetch.normalized)
            numbers = f"RID:{fetch.texture} SID:{fetch.sampler} CT:{types}"
            yield f"{name_of(fetch.opcode)} {' '.join(registers)} {numbers}"


def control_text(control):
    name = name_of(control.opcode)
    match control:
        case vliw.AluClause():
            spans = (
                lock and (lock.bank, 16 * lock.line, 16 * (lock.line + lock.lines))
                for lock in control.locks
            )
            locks = [
                f"KC{n}[{'CB{}:{}-{}'.format(*span) if span else ''}]"
                for n, span in enumerate(spans)
            ]
            return f"{name} {control.size - 1} @{control.start} {' '.join(locks)}"
        case vliw.FetchClause():
            return f"{name} {len(control.fetches) - 1} @{control.fetches[0].address // 8}"
        case vliw.Export():
            return f"EXPORT {register(control.data, control.swizzle)}"
        case vliw.RatWrite(action=action):
            index = register(control.index, "x")
            if action.routine == "atomic":
                # LLVM gives an atomic without a result the number that Mesa has for one with it.
                return f"{name} ATOMIC_{action.name.removesuffix('_RTN')} T{control.data} {index}"
            channels = "xw" if action.name == "MSKOR" else control.mask.rstrip("_")
            end = int(control.end) if action.name == "STORE_RAW" else ""
            if action.name == "STORE_DWORD" and channels != "x":
                return f"{name} {action} T{control.data} {index}"
            return f"{name} {action} {register(control.data, channels)} {index} {end}"
    target = f"@{control.target.name}" if control.target else ""
    return f"{name} {target}" + f" POP:{control.pop_count}" * bool(control.pop_count)


def our_lines(program):
    controls = [each for each in program if not isinstance(each, vliw.Label)]
    lines = [control_text(each) for each in controls]
    lines += ["CF_END"] * (
        not lines[-1].startswith("CF_END")
    )  # LLVM adds one that is never reached.
    for kind, text in ((vliw.FetchClause, fetch_lines), (vliw.AluClause, alu_lines)):
        lines += [line for each in controls if isinstance(each, kind) for line in text(each)]
    return [" ".join(line.split()) for line in lines]


LISTING_FIXES = {
    r";.*|^\s*\..*|^\S+:|PAD": "",
    r",|(?=BS:)": " ",
    r"\(-?(\d\.\d+e[-+]\d+|nan|inf)\)": "",
    r"(T\d+\.\w|AR\.x|PredicateBit) \(MASKED\)": " (MASKED)",
    r"(POP|PUSH) @\d+": r"\1",
    r"LDS_CMPST\*": "LDS_CMPST_RET * OQAP",  # LLVM prints both forms alike.
    r"(?<!-)\b\d{10}\b": lambda number: str((int(number[0]) + 2**31) % 2**32 - 2**31),
}


def their_lines(listing):
    for pattern, replacement in LISTING_FIXES.items():
        listing = re.sub(pattern, replacement, listing, flags=re.MULTILINE | re.IGNORECASE)
    return [" ".join(line.split()) for line in listing.splitlines() if line.strip()]


def assert_agree(listing, code, chip):
    program = vliw.decode(code, CHIPS[chip].generation)
    for ours, theirs in zip(our_lines(program), their_lines(listing), strict=True):
        assert re.fullmatch(re.sub(r"@[A-Z]\w+", r"\\d+", re.escape(theirs)), ours)  # Symbols.
    broken = {each.args[0] for each in vliw.problems(program, CHIPS[chip])}
    assert broken <= {"FLT_TO_INT must take the slots x or y or z or w"}  # We follow Mesa.
    again = vliw.decode(vliw.encode(program, CHIPS[chip].generation), CHIPS[chip].generation)
    assert vliw.counts(again) == vliw.counts(program)


@pytest.mark.parametrize("chip", ["cypress", "cayman"])
@pytest.mark.parametrize("name", [*OWN_KERNELS, *(path.stem for path in BENCHMARKS)])
@pytest.mark.sampled
def test_a_kernel_decodes_to_llvms_listing(name, chip):
    source = OWN_KERNELS.get(name) or BENCHMARKS[0].with_stem(name).read_text()
    assert_agree(*llvm.r600_from_opencl(source, chip), chip)


@pytest.mark.parametrize("chip", ["rv770", "cypress", "cayman"])
def test_a_pixel_shader_decodes_to_llvms_listing(chip):
    assert_agree(*llvm.r600_from_ir(PIXEL_SHADER, chip), chip)
