"""Follows every hint that a launch can give: the launch must then work, and lose no data."""

import ast
import functools
import re
import traceback
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from numpy.lib.recfunctions import require_fields

import gpukern as gk
from gpukern import runtime

pytestmark = [pytest.mark.one_chip, pytest.mark.one_engine]

SOURCE = """
typedef struct { float x, y; } P;
typedef struct { int n[2]; } A;
typedef union { int i; float f; } U;
kernel void floats(global float* o, global const float* x) { o[0] = x[0], o[1] = x[1]; }
kernel void ints(global float* o, global const int* x) { o[0] = x[0], o[1] = x[1]; }
kernel void pairs(global float* o, global const float2* x) { o[0] = x[0].x, o[1] = x[0].y; }
kernel void pixels(global float* o, global const uchar4* x) { o[0] = x[0].x, o[1] = x[1].x; }
kernel void points(global float* o, global const P* x) { o[0] = x->x, o[1] = x->y; }
kernel void promised(global float* o, global float* restrict x) { o[0] = x[0], o[1] = x[1]; }
kernel void fixed(global float* o, constant float* x) { o[0] = x[0], o[1] = x[1]; }
kernel void numbers(global float* o, char x, float y) { o[0] = x, o[1] = y; }
kernel void vector(global float* o, float2 x) { o[0] = x.x, o[1] = x.y; }
kernel void point(global float* o, P x) { o[0] = x.x, o[1] = x.y; }
kernel void array(global float* o, A x) { o[0] = x.n[0], o[1] = x.n[1]; }
kernel void either(global float* o, U x) { o[0] = 1, o[1] = x.f; }
kernel void shared(global float* o, local float* x) { *x = 2, o[0] = 1, o[1] = *x; }
kernel void image(global float* o, read_only image2d_t x, sampler_t s) {
    vstore2(read_imagef(x, s, (int2)0).xy, 0, o);
}
__attribute__((reqd_work_group_size(1, 2, 1)))
kernel void grouped(global float* o) { o[get_local_id(1)] = get_local_id(1) + 1; }
"""
STORE = "dcl_raw_uav_id(1)\nuav_raw_store_id(1) mem.xy, r9.0, r0"
FETCH = "dcl_resource_id(0)_type(2d,unnorm)_fmtx(float)_fmty(float)_fmtz(float)_fmtw(float)\n"
OTHERS = {
    "cb_floats": f"il_cs_2_0\ndcl_cb cb0[1]\nmax r0.xy, cb0[0], r9.0\n{STORE}",
    "cb_ints": f"il_cs_2_0\ndcl_cb cb0[1]\nitof r0.xy, cb0[0]\n{STORE}",
    "uav": f"il_cs_2_0\ndcl_raw_uav_id(0)\nuav_raw_load_id(0) r0, r9.0\nflr r0, r0\n{STORE}",
    "typed": "il_cs_2_0\ndcl_uav_id(0)_type(1d)_fmtx(float)\n"
    f"uav_load_id(0) r0, r9.0\nflr r0, r0\n{STORE}",
    "copy": f"il_cs_2_0\ndcl_uav_id(0)_type(1d)_fmtx(float)\nuav_load_id(0) r0, r9.0\n{STORE}",
    "gds": "il_cs_2_0\ndcl_gds_id(0) 8\ndcl_literal l0, 0, 4, 0, 0\n"
    f"gds_load_id(0) r0.x, l0.x\ngds_load_id(0) r0.y, l0.y\n{STORE}",
    "shader": f"il_ps_2_0\n{FETCH}dcl_output_generic o0\nload_resource(0) o0, r9.0",
    "counts": "il_ps_2_0\ndcl_output_generic o0\ndcl_literal l0, 1, 2, 0, 0\nmov o0, l0",
    "greedy": ".kernel greedy\n.gprs 200\ns_endpgm",
    "matrix": ".kernel matrix\n.argument x global float const dimensions=2\ns_endpgm",
    "bytes": ".kernel bytes\n.argument x global char const dimensions=2\ns_endpgm",
    "bounded": ".kernel bounded\n.max_group_size 64\ns_endpgm",
    "flag": ".kernel flag\n.argument x value bool\ns_endpgm",
    "unknown": ".kernel unknown\n.hidden_arguments 0 unknown\ns_endpgm",
}


@functools.cache
def kernel_named(name):
    if name in OTHERS:
        return next(iter(gk.compile(OTHERS[name]).kernels.values()))
    return program()[name]


@functools.cache
def program():
    return gk.compile(SOURCE)


class Case(NamedTuple):
    """Without a `cure`, the Python in the hint is run. The kernel must then write 1 and 2."""

    kernel: str
    given: dict
    hint: str
    cure: dict | None = None


def f32(*numbers):
    return np.float32(numbers or (1, 2))


def image(**changes):
    return {"x": gk.Image(f32().reshape(1, 1, 2)), "s": gk.Sampler()} | changes


def shader(**changes):
    return {"i0": f32().reshape(1, 1, 2), "o0": np.zeros((1, 1, 2), np.float32)} | changes


def cases():
    x, memory, swapped = {"x": f32()}, f32(1, 2, 2, 2), [("y", "f4"), ("x", "f4")]
    return [
        Case("floats", {"x": np.float64([1, 2])}, "astype"),
        Case("floats", {"x": f32().astype(">f4")}, "astype"),
        Case("floats", {"x": np.complex128([1 + 2j])}, "view"),
        Case("floats", {"x": [1, 2]}, "np.array"),
        Case("floats", {"x": np.ma.masked_equal(f32(1, 2, 3), 3)}, "filled"),
        Case("floats", {"x": np.array([1, None])}, "dtype of numbers", x),
        Case("floats", {"x": np.zeros(1, swapped)}, "from its fields", x),
        Case("floats", {"x": 2.0}, "order of the arguments", x),
        Case("floats", x | {"o": np.frombuffer(bytes(8), np.float32)}, "copy"),
        Case("floats", x | {"o": np.zeros(4, np.float32)[::2]}, "ascontiguousarray"),
        Case("floats", x | {"o": np.zeros(2)}, "astype"),
        Case("floats", {"o": memory, "x": memory[::2]}, r"x.copy\(\)"),
        Case("promised", {"o": memory, "x": memory}, "--single-uav"),
        Case("fixed", {"o": memory, "x": memory}, "make it __global"),
        Case("ints", {"x": np.float64([1, 2])}, "astype"),
        Case("ints", {"x": np.float64([1, 2.5])}, "cannot hold", {"x": np.int32([1, 2])}),
        Case("ints", {"x": np.int64([1, 2**32])}, "cannot hold", {"x": np.int32([1, 2])}),
        Case("pairs", {"x": np.complex128([1 + 2j])}, "complex64"),
        Case("pairs", {"x": f32(1, 2, 3)}, r"shape \(n, 2\)", {"x": f32().reshape(1, 2)}),
        Case("pairs", {"x": f32(1, 2, 3, 4, 5, 6).reshape(2, 3)}, r"reshape\(-1\)"),
        Case("pixels", {"x": np.uint8([[[1] * 3, [2] * 3]] * 2)}, "np.pad"),
        Case("points", {"x": np.array([(2, 1)], swapped)}, "require_fields"),
        Case("points", {"x": np.array([(1, 2)], ">f4,>f4")}, "newbyteorder"),
        Case("points", x, "fill in its fields", {"x": np.array([(1, 2)], program().dtype("P"))}),
        Case("numbers", {"x": "1", "y": 2}, "pass a number", {"x": 1}),
        Case("numbers", {"x": 1.0, "y": 2}, "whole number", {"x": 1}),
        Case("numbers", {"x": 128, "y": 2}, "-128 to 127", {"x": 1}),
        Case("numbers", {"x": 1, "y": 1e39}, "largest float", {"y": 2}),
        Case("vector", {"x": (1, 2, 3)}, "pass 2", {"x": (1, 2)}),
        Case("point", {"x": 1}, r"a tuple \(x, y\)", {"x": (1, 2)}),
        Case("array", {"x": ([1, 2, 3],)}, "pass 2", {"x": ([1, 2],)}),
        Case("either", {"x": (1, 2.0)}, "{'f': value}", {"x": {"f": 2}}),
        Case("shared", {"x": 4, "local_size": 1}, "gk.Local", {"x": gk.Local(4)}),
        Case("shared", {"x": gk.Local(1 << 16), "local_size": 1}, "32,768", {"x": gk.Local(32768)}),
        Case("image", image(x=f32()), "gk.Image", image()),
        Case("image", image(x=gk.Image(f32())), r"\(height, width, channels\)", image()),
        Case("image", image(x=gk.Image(np.ones((1, 1, 2)))), "float32", image()),
        Case("image", image(s="nearest"), "gk.Sampler", image()),
        Case("cb_floats", {"cb0": np.float64([1, 2])}, "tolist"),
        Case("cb_floats", {"cb0": np.int32([1, 2])}, "tolist"),
        Case("cb_floats", {"cb0": [1]}, "1 of 2 words", {"cb0": [1, 2]}),
        Case("cb_floats", {"cb0": [1, "2"]}, "ints, floats", {"cb0": [1, 2]}),
        Case("cb_floats", {"cb0": [1, 2**30]}, "gk.Raw", {"cb0": [1, gk.Raw(np.int32([2**30]))]}),
        Case("cb_floats", {"cb0": [[1, 2, 3]] * 2}, "pad each", {"cb0": [[1, 2, 3, 0]] * 2}),
        Case("cb_ints", {"cb0": [1, 2.0]}, r"int\(\.\.\.\)", {"cb0": [1, 2]}),
        Case("cb_ints", {"cb0": f32()}, "a list", {"cb0": [1, 2]}),
        Case("cb_ints", {"cb0": [1, 2, np.int8(3), 4]}, "as int", {"cb0": [1, 2, 3, 4]}),
        Case("uav", {"uav0": f32().astype(">f4")}, "astype"),
        Case("uav", {"uav0": np.float64([1, 2])}, "astype"),
        Case("uav", {"uav0": np.int32([1, 2])}, "astype"),
        Case("uav", {"uav0": np.uint32([1, 2])}, "astype"),
        Case("typed", {"uav0": np.float16([[1, 2]])}, "astype"),
        Case("typed", {"uav0": np.uint8([[1, 2]])}, "astype"),
        Case("copy", {"uav0": np.float16([[1, 2]])}, "astype"),
        Case("gds", {"gds0": f32(1)}, "declared with 8", {"gds0": f32()}),
        Case("shader", shader(i0=f32()), r"\(height, width\)", shader()),
        Case("shader", shader(i0=np.float64([[[1, 2, 3]]])), "astype"),
        Case("shader", shader(i0=np.array([["1"]])), "takes numbers", shader()),
        Case("shader", shader(global_size=(1, 1, 2)), "width, height", {"global_size": (1, 1)}),
        Case("shader", shader(global_size=(2, 1)), "sizes are", {"global_size": (1, 1)}),
        Case("counts", {"o0": np.zeros((1, 1, 2), np.float16)}, "astype"),
        Case("floats", x | {"global_size": None}, "global_size=", {"global_size": 1}),
        Case("floats", x | {"global_size": 1.0}, "whole numbers", {"global_size": 1}),
        Case("floats", x | {"global_size": (1,) * 4}, "one to three", {"global_size": (1,) * 3}),
        Case("floats", x | {"global_offset": 2**32 - 1}, "32 bits", {"global_offset": 2**32 - 2}),
        Case("floats", x | {"local_size": (1, 2)}, "give local_size 1", {"local_size": 1}),
        Case("floats", x | {"local_size": 2}, "next multiple is 2", {"global_size": 2}),
        Case("floats", x | {"local_size": 2048}, "1024", {"local_size": 1024, "global_size": 1024}),
        Case("floats", x | {"engine": "gpu"}, "'numpy'", {"engine": "numpy"}),
        Case("floats", x | {"max_steps": 0}, "positive", {"max_steps": 1000}),
        Case("floats", x | {"check": "yes"}, "True", {"check": True}),
        Case("floats", x | {"check": True, "ignore": 1.5}, "names of buffers", {"ignore": "x"}),
        Case("floats", x | {"check": True, "ignore": "z"}, "names of buffers", {"ignore": "x"}),
        Case("grouped", {}, "as many dimensions", {"global_size": (1, 2)}),
        Case("grouped", {"global_size": (1, 2), "local_size": (1, 1)}, "out", {"local_size": None}),
        Case("floats", {}, r"floats\(o, x,", x),
    ]


def with_defaults(kernel, given):
    outputs = {"o", "uav1"}.intersection(kernel._parameter_names)
    return {name: np.zeros(2, np.float32) for name in outputs} | {"global_size": 1} | given


def as_hinted(hint, arguments):
    """Runs the hint's first piece of Python."""
    names = {"np": np, "program": program(), "require_fields": require_fields, **arguments}
    name, code = re.search(r"(?:write (\w+) = |pass )(.+?)(?:, or .*)?$", hint).groups()
    return {name or code.split(".")[0]: eval(code, names)}


def refusal(call, *args, **kwargs):
    with pytest.raises(gk.LaunchError) as caught:
        call(*args, **kwargs)
    return caught.value


@pytest.mark.parametrize("number", range(len(cases())))
def test_following_a_hint_gives_the_right_result(number):
    case = cases()[number]
    kernel = kernel_named(case.kernel)
    arguments = with_defaults(kernel, case.given)
    hint = refusal(kernel, **arguments).diagnostics[0].hint
    assert re.search(case.hint, hint)
    arguments |= case.cure or as_hinted(hint, arguments)
    kernel(**arguments)
    (output,) = (arguments[name] for name in ("o", "uav1", "o0") if name in arguments)
    assert output.ravel()[:2].tolist() == [1, 2]


def calls_without_a_result():
    """Each refused call, its hint, and the call as the hint has it."""

    def call(name, *args, **kwargs):
        return functools.partial(kernel_named(name), *args, **{"global_size": 1} | kwargs)

    o, huge = f32(), np.zeros((1, 1 << 31), np.int8)
    whole = {"global_size": 1024}
    handle = ".kernel k\n.argument x image void image slot=0\ns_endpgm"
    untyped = functools.partial(gk.compile(handle).k, global_size=1)
    rocm = gk.compile(OTHERS["unknown"].replace("0 unknown", "0 rocm")).unknown
    anywhere = kernel_named("promised").with_options(options="--single-uav")
    return [
        (call("floats", o, o, o), r"floats\(o, x,", call("floats", o, o)),
        (call("floats", o, o, x=o), r"floats\(o, x,", call("floats", o, x=o)),
        (call("floats", o, xx=o), r"floats\(o, x,", call("floats", o, x=o)),
        (call("cb_ints", o), "uav1=..., cb0=...", call("cb_ints", uav1=o, cb0=[1, 2])),
        (call("promised", o, o), "--single-uav", lambda: anywhere(o, o, global_size=1)),
        (call("greedy", local_size=1024, **whole), "256", call("greedy", local_size=256, **whole)),
        (call("bounded", local_size=128, **whole), "64", call("bounded", local_size=64, **whole)),
        (call("bounded", shared_bytes=1.5), "whole number", call("bounded", shared_bytes=0)),
        (call("flag", 2), "True or False", call("flag", True)),
        (call("matrix", o), "reshape", call("matrix", o.reshape(1, 2))),
        (call("bytes", huge), "slices", call("bytes", huge[:, :8])),
        (
            call("unknown", global_offset=1),
            'library="rocm"',
            lambda: rocm(global_size=1, global_offset=1),
        ),
        (
            lambda: untyped(gk.Image(np.uint8([[1]]))),
            "uint32",
            lambda: untyped(gk.Image(np.uint32([[1]]))),
        ),
    ]


def test_following_a_hint_about_the_call_lets_it_through():
    for refused, hint, cured in calls_without_a_result():
        assert re.search(hint, refusal(refused).diagnostics[0].hint)
        assert isinstance(cured(), gk.Run)


def test_no_hint_is_left_out_above():
    errors = [refusal(refused) for refused, _, _ in calls_without_a_result()]
    for case in cases():
        kernel = kernel_named(case.kernel)
        errors.append(refusal(kernel, **with_defaults(kernel, case.given)))
    frames = (traceback.extract_tb(each.__traceback__)[-1] for each in errors)
    reached = {(Path(frame.filename).stem, frame.lineno) for frame in frames}
    modules = "arguments checking constants elements geometry images launch matching values"
    raised = {
        (name, node.lineno)
        for name in modules.split()
        for node in ast.walk(ast.parse(Path(runtime.__file__).with_stem(name).read_text()))
        if isinstance(node, ast.Raise) and re.match(r"raise (LaunchError|self)", ast.unparse(node))
    }
    assert len(raised) > 40 and raised - reached == set()
