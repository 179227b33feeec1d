"""An access outside its array is a fault, even where its address would land in bounds."""

import numpy as np
import pytest

import gpukern as gk
from tests.support.kernels import only_kernel

pytestmark = pytest.mark.parametrize("target", ["tahiti", "cypress"])


def assert_faults(source, target, *args, words="out of bounds", options="", **named):
    with pytest.raises(gk.KernelFault, match=words) as caught:
        only_kernel(source, options, target)(*args, global_size=1, local_size=1, **named)
    return caught.value


@pytest.mark.parametrize(
    ("type", "index"),
    [
        ("long", 2**30 + 1),
        ("long", 2**32 + 1),
        ("long", 1 - 2**32),
        ("ulong", 2**63 + 1),
        ("int", 2**30 + 1),
        ("int", 1 - 2**30),
        ("uint", 2**31 + 1),
    ],
)
@pytest.mark.parametrize(
    "access",
    [
        "a[i] = 7;",
        "*(a + i) = 7;",
        "a += i; *a = 7;",
        "*(a + 2 - i) = 7;",
        "vstore2((int2)7, i, a);",
        "int own[40] = {1}; own[i] = 7; *a = own[a[0]];",
        "local int tile[4]; tile[i] = 7; *a = tile[1];",
    ],
)
def test_an_index_whose_offset_wraps_is_a_fault(access, type, index, target):
    a = np.zeros(4, np.int32)
    fault = assert_faults(
        f"kernel void k(global int* a, {type} i) {{\n{access}}}", target, a, index
    )
    assert fault.line == 2 and not a.any()


def test_a_constant_index_that_wraps_is_a_fault(target):
    source = "kernel void k(global char* a) { a[(1L << 32) + 1] = 7; }"
    assert_faults(source, target, np.zeros(4, np.int8), words="index 4294967297")


@pytest.mark.parametrize("type", ["char", "int", "uint", "long", "ulong"])
def test_an_index_of_any_type_steps_back(type, target):
    a = np.zeros(4, np.int32)
    source = f"kernel void k(global int* a, int n) {{ {type} i = n; (a + 3)[i] = 7; }}"
    only_kernel(source, "", target)(a, -2, global_size=1, local_size=1)
    assert a.tolist() == [0, 7, 0, 0]


@pytest.mark.parametrize(
    "code",
    [
        "mov g[cb0[0].x], l0",
        "dcl_indexed_temp_array x0[400]\nmov x0[cb0[0].x], l0\nmov g[0], x0[cb0[0].y]",
        "dcl_struct_lds_id(0) 16, 4\nlds_store_vec_id(0) mem, cb0[0].x, cb0[0].y, l0\nmov g[0], l0",
    ],
)
def test_an_il_index_whose_offset_wraps_is_a_fault(code, target):
    source = f"il_cs_2_0\ndcl_cb cb0[1]\ndcl_literal l0, 7, 7, 7, 7\n{code}\nend"
    assert_faults(source, target, g=np.zeros(16, np.int32), cb0=[2**28 + 1, 0])


CHOICES = {
    "chosen": "p = s ? A : B;",
    "in a branch": "p = B; if (s) { p = A; out[1] = 1; }",
    "swapped in a loop": "p = B, q = A; for (int n = 0; n < s; n++) { t = p; p = q; q = t; }",
    "walked": "p = s ? A : B; for (; i > 0; i--) out[1] += *p++;",
    "with offsets": "p = s ? A + 1 : B + 2; i -= s ? 1 : 2;",
}


@pytest.mark.parametrize("choice", CHOICES)
@pytest.mark.parametrize("space", ["local", "private", "argument"])
@pytest.mark.sampled
def test_a_pointer_stays_in_the_array_that_was_chosen(space, choice, target):
    more = ", local int* A, local int* B" * (space == "argument")
    own = "" if more else f"{space} int A[4], B[4];"
    source = f"""kernel void k(global int* out, int s, int i {more}) {{
        {own} {"local" if more else space} int *p, *q, *t;
        for (int n = 0; n < 4; n++) A[n] = n, B[n] = 10 + n;
        {CHOICES[choice]}
        out[0] = p[i];
    }}"""
    out, rest = np.zeros(2, np.int32), [gk.Local(16)] * 2 * bool(more)
    for s, first in ((1, 0), (0, 10)):
        for i in (0, 3):
            only_kernel(source, "", target)(out, s, i, *rest, global_size=1, local_size=1)
            assert out[0] == first + i
        for i in (4, -1):
            assert_faults(source, target, out, s, i, *rest, words="out of bounds.*'A' or 'B'")


@pytest.mark.one_chip
def test_a_global_pointer_does_not_jump_into_the_other_array(target):
    source = """kernel void k(global int* a, global int* b, int s) {
        if (s) (a[0] ? a : b)[a[1]] = 7;
        else a[1] = b - a;
    }"""
    a, b = np.int32([1, 0]), np.zeros(4, np.int32)
    only_kernel(source, "", target)(a, b, 0, global_size=1)
    assert_faults(source, target, a, b, 1)


def test_a_private_array_of_bytes_ends_within_its_last_word(target):
    source = "kernel void k(global int* a) { char own[5] = {1}; own[a[0]] = 7; *a = own[a[1]]; }"
    assert_faults(source, target, np.int32([5, 0]), options="--arrays scratch")


@pytest.mark.parametrize(
    "access",
    [
        "global int* p = (global int*)(a + i); barrier(0); p[0] = 1;",
        "global int* p = (global int*)(a + (i & 15)); p[2] = 1;",
        "for (global char* p = a + i; p < a + 16; p += 4) *(global int*)p = 1;",
        "*(global short*)(a + i) = 1;",
        "atomic_inc((global int*)(a + i));",
        "char own[64] = {1}; own[a[0]] = 2; *a = *(int*)(own + i);",
    ],
)
def test_a_misaligned_access_is_a_fault_wherever_its_address_is_made(access, target):
    source = f"kernel void k(global char* a, int i) {{ {access} }}"
    only_kernel(source, "", target)(np.zeros(64, np.int8), 4, global_size=1, local_size=1)
    assert_faults(source, target, np.zeros(64, np.int8), 1, words="misaligned")
