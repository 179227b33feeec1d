"""`printf`, judged by the C library's."""

import ctypes
import itertools
import math

import numpy as np
import pytest

import gpukern as gk
from tests.support.kernels import FAMILIES, only_kernel

pytestmark = pytest.mark.one_engine  # Records lie in the buffer in the order of their arrival.

STYLES = ["", "+", " 7", "-7", "07", "#", "#010.3", ".0", "#.0", "+.12"]


def c_printf(format, value):
    text = ctypes.create_string_buffer(400)
    ctypes.CDLL(None).snprintf(text, len(text), format.encode(), value)
    return text.value.decode()


@pytest.mark.parametrize(
    ("type", "dtype", "c_type", "conversions", "values"),
    [
        ("int", np.int32, ctypes.c_int, "d i u o x X hhd hu", [0, 1, -1, 200, -(2**31)]),
        ("long", np.int64, ctypes.c_long, "ld lu lx", [0, -1, 2**40 + 5]),
        ("float", np.float32, ctypes.c_double, "f e G a", [0, -0.0, 0.1, 1e20, -math.inf]),
        ("double", np.float64, ctypes.c_double, "lf E g A", [1 / 3, -2.5, 1e-300, math.nan]),
    ],
)
def test_numbers_print_as_in_c(capsys, type, dtype, c_type, conversions, values):
    formats = [f"%{a}{b}|" for a, b in itertools.product(STYLES, conversions.split())]
    arguments = ", x[get_global_id(0)]" * len(formats)
    source = f'kernel void k(global {type}* x) {{ printf("{"".join(formats)}"{arguments}); }}'
    array = np.array(values, dtype)
    only_kernel(source)(array, global_size=array.size)
    expected = [c_printf(each, c_type(value)) for value in array.tolist() for each in formats]
    assert capsys.readouterr().out.split("|") == "".join(expected).split("|")


@pytest.mark.parametrize("engine", ["numpy", "native"])
@pytest.mark.parametrize("target", [*FAMILIES[1:], "gfx1100"])
def test_lines_come_work_item_by_work_item(capsys, target, engine):
    kernel = only_kernel(
        r"""void greet(int i) {
            printf("%d: %-4s%c 100%%\n", i, i & 1 ? "odd" : "even", 'a' + i % 26);
        }
        kernel void k(global int* results) {
            int i = get_global_id(0);
            if (i % 51 == 0) {
                greet(i);
                results[i] = printf("%.1v2hlf /* ; */ %v3hhd\n", (float2)(i, 0.5f), (char3)(-1));
            }
        }""",
        "--calls keep",
        target,
    )
    expected = "".join(
        f"{i}: {'odd ' if i & 1 else 'even'}{chr(97 + i % 26)} 100%\n{i}.0,0.5 /* ; */ -1,-1,-1\n"
        for i in range(0, 256, 51)
    )
    for each in (kernel, only_kernel(kernel.il, target=target)):
        results = np.ones(256, np.int32)
        run = each(results, global_size=256, local_size=64, engine=engine)
        assert capsys.readouterr().out == expected
        assert not results[::51].any()
        assert run.written == ("results",)


def test_what_was_printed_before_a_fault_is_shown(capsys):
    kernel = only_kernel('kernel void k(global int* x, int i) { printf("at %d", i); x[i] = 0; }')
    with pytest.raises(gk.KernelFault, match="out of bounds"):
        kernel(np.zeros(4, np.int32), 9, global_size=1)
    assert capsys.readouterr().out == "at 9"


def test_a_full_buffer_is_a_fault_after_what_it_holds(capsys):
    source = (
        'kernel void k(global int* x) { x[get_global_id(0)] = printf("%v16ld\\n", (long16)1); }'
    )
    results = np.ones(40_000, np.int32)
    with pytest.raises(gk.KernelFault, match="more than the 4 MiB"):
        only_kernel(source)(results, global_size=results.size)
    printed = capsys.readouterr()
    assert set(results.tolist()) == {0, -1}
    assert printed.out.count("\n") == np.sum(results == 0)


def test_a_chip_without_atomics_cannot_print():
    with pytest.raises(gk.CompileError, match="rv770 has no atomics, which printing needs"):
        only_kernel('kernel void k(void) { printf("hello"); }', target="rv770")
