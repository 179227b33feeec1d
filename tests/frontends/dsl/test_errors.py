"""What cannot run on a GPU is a `CompileError` on its line, which says what to write instead."""

import textwrap

import numpy as np
import pytest

import gpukern as gk
from tests.frontends.dsl.support import define

HEAD = """
LIST, TABLE = [1, 2], np.arange(4)
from textwrap import dedent as plain
@gk.function
def forever(n): return n and forever(n - 1)
@gk.function
def sometimes(n):
    if n: return n
@gk.function
def whole(n: gk.i32, size: gk.Const = 1): return n
@gk.kernel
def k(x: gk.Array[gk.f32], n: gk.i32, v: gk.Vector[gk.f32, 2]):
"""
# The line at fault ends with "#", or is the only one.
BODIES = [
    ("a = [1, 2] #\na[0] = 3", "cannot make a list", "np.zeros"),
    ("a = [k for k in range(2)] #\nx[a] = 0", "cannot make a list", "np.array"),
    ("x[0] = LIST[0]", "cannot use a list", "tuple or a NumPy array"),
    ("a = {1: 2}", "cannot make a dict", "variables"),
    ("global TABLE", "change a variable outside it", "argument"),
    ("def inner(): return n #\nn = 2", "may be assigned after", "as an argument"),
    ("f = lambda: v #\nv[0] = 2", "may be assigned after", "as an argument"),
    ("def inner():\n    v[0] = 1 #\ninner()", "the outer vector", "a new one"),
    ("def inner(a=n): pass", "decorator or defaults", "outside"),
    ("def inner(): inner()", "cannot recurse", "a loop"),
    ("raise ValueError", "raise an exception", "assert"),
    ("a = np.zeros(n) #\na[0] = 1", "needs memory", "an argument's shape"),
    ("x[0] = plain(1)", "cannot call 'dedent'", "@gk.function"),
    ("x[0] = np.random.rand()", "cannot call 'rand'", "call it outside"),
    ("a = x[0]\nif n:\n    a = n #\nx[0] = a", "'a' can be an i32 or an f32", "gk.f32(...)"),
    ("a = 1\nif n:\n    a = 2.5 #\nx[0] = a", "'a' can be a float or an int", "1.0"),
    ("a = n\nwhile n:\n    a = a / 2 #", "an i32 or an f64", "gk.f64(...)"),
    ("a = gk.global_id()\nif n:\n    a = gk.u8(n) #\nx[a] = 0", "a u8 or an int", "one type"),
    ("x[0] = n if n else x[0]", "an i32 or an f32", "one type"),
    ("f = min\nif n:\n    f = max #\nf(1, 2)", "chosen at run time", "own branch"),
    ("for i in range(n):\n    if i: x[i] = a #\n    a = i", "may be unset", "before the if or the"),
    ("a += 1", "'a' may be unset", "give it a value"),
    ("x[0] = gk.global_idx(0)", "no attribute 'global_idx'", "'global_id'"),
    ("x[0] = gk.sqrt(2.0)", "no attribute 'sqrt'", "math.sqrt"),
    ("x[0] = TABEL[0]", "unknown name 'TABEL'", "'TABLE'"),
    ("gk.barrier", "named, but not called", "parentheses"),
    ("print('%d' % n)", "this is a str", "f-string"),
    ("a = gk.Vector[gk.f32, 5](1)", "not a type", "2, 3, 4, 8 or 16"),
    (
        "for i in gk.unroll(9999): #\n    for j in gk.unroll(999): n += 1",
        "too large",
        "unroll less",
    ),
    ("return n", "cannot return a value", "to an array"),
    ("x[n / 2] = 0", "index must be an integer", "//"),
    ("x[0, 1] = 0", "has 1 dimension", "gk.Array[gk.f32, 2]"),
    (
        "a = x[:4] #\nif n:\n    a = a * 2\na[0] = 1",
        "a view of an array that is written",
        ".copy()",
    ),
    ("a = np.ones(4, 'f4')\nwhile n:\n    a += 1\n    a = x[:4] #", "that is written", ".copy()"),
    ("x[:] = x * 2 if n else 0", "array of f32 or an int", "'if' statement"),
    ("x[::0] = 0", "step cannot be zero", "-1"),
    ("x[0] = x[x].sum()", "cannot index", "integers or bools"),
    ("x[:] = np.linspace(0, 1, n)", "cannot call 'linspace'", "np.arange"),
    ("x[0] = np.flip(x[None])[0, 0]", "takes a row", "slices"),
    ("x[0] = np.linalg.norm(x, 1)", "only the 2-norm", "np.abs(x).sum()"),
    ("x[0] = round(float(n), 1)", "to decimals", "np.round"),
    ("x[0] = math.gcd(x[0], n)", "must be an integer", "int(...)"),
    ("np.searchsorted(x, x[:2])", "one number", "loop"),
    ("np.concatenate((x[None], x[None]), axis=1)", "first axis", "slices"),
    ("x.view(np.uint8)[0] = 0", "cannot view", "same size"),
    ("x[0] = x * 2", "expected a number", "reduce it"),
    ("x[0] = math.exp(x)", "expected a number", "np.exp"),
    ("if x > 0: pass", "neither true nor false", ".any()"),
    ("x[0] = x.tolist()", "no '.tolist'", ".mean"),
    ("x[0] = x.sum(axis=1)", "no such axis", "-1 to 0"),
    ("x[:3] = TABLE[:2] + TABLE * n", "arrays of 2 and 4", "one length"),
    ("x += 1j", "array of f32 with c64s", "NumPy refuses"),
    ("x[0] = x[0] * 1j", "this is a c64", ".real"),
    ("x[0] = x[0] * 1j < 0", "no order", "abs("),
    ("x[:2] = ((1, 2), (3, 4))[n] * 2", "a tuple that is indexed", "NumPy array"),
    ("a = 0\nwhile n:\n    a = a + x #", "'a' can be", "np.zeros"),
    ("a = b = x[:4].copy()\nwhile n:\n    a = b = a * 2 #", "made in the loop", ".copy()"),
    ("TABLE[n] = 0", "read-only", "argument"),
    ("a = (n, n)\na[0] = 1 #", "tuple cannot be changed", "gk.private_array"),
    ("x[0] = tuple(n for _ in gk.unroll(99))[n]", "must be a constant", "gk.unroll"),
    ("a, b, c = v", "unpack 2 values into 3", "one target"),
    ("x[0] = v.z", "no '.z'", "xy"),
    ("if v > 0: pass", "neither true nor false", "any("),
    ("x[0] = gk.u8(n) + 300", "300 is out of bounds for u8", "gk.u8(300)"),
    ("x[0] = x[0] ^ 2", "cannot take an f32", "**"),
    ("x[0] = 1 // 0", "ZeroDivisionError", "constants"),
    ("x[0] = 9**9**9", "too large", "64 bits"),
    ("a = gk.local_array(n, gk.f32)", "known when compiling", "gk.Const"),
    ("a = gk.local_array(4, np.longdouble)", "not a type", "gk.f16"),
    ("a = gk.local_array(4)", "missing a required argument", "(shape, dtype)"),
    ("a = gk.local_array(9000, gk.f32) #\na[n] = 0", "'a' brings __local memory", "tahiti"),
    ("gk.private_array(4, gk.f32)[4] = 0", "index 4 is out of bounds", "4 elements"),
    ("for i in gk.unroll(n): pass", "know its bounds", "range("),
    ("for i in gk.unroll(10**9): pass", "more than 16,384", "stays a loop"),
    ("a = x\nif n:\n    a = gk.local_array(1, gk.f32) #\na[0] = 0", "local 1-D", "one type"),
    (
        "a = gk.local_array(1, int)\nwhile n:\n    a[0] = 0\n    a = gk.local_array(1, int) #",
        "made in the loop",
        "before the loop",
    ),
    ("whole(x[0])", "is an f32, but is annotated i32", "convert"),
    ("whole(n, n)", "must be known", "gk.Const"),
    ("whole()", "missing a required argument", "whole(n, size)"),
    ("print(x)", "cannot show", "one by one"),
    ("print(f'{x[0]:d}')", "'d' cannot show an f32", "'8.3f'"),
    ("gk.atomic_or(x, 0, 1)", "cannot work on f32", "i32 and u32"),
    ("gk.bitcast(n, gk.f64)", "an i32 cannot be an f64", "same size"),
    ("gk.builtin('native_sine', x[0])", "no function", "'native_sin'"),
    ("gk.inline_il('iaddd r0, r1, r1', gk.i32, n)", "unknown instruction", "'iadd'"),
    ("gk.inline_il('mov g[0], r1', gk.i32, n)", "cannot touch memory", "in Python"),
    ("gk.inline_il('whileloop', gk.i32)", "whileloop", "endloop"),
]
IN_HELPERS = [
    ("forever(n)", 5, "cannot recurse: forever -> forever", "use a loop"),
    ("sometimes(n)", 8, "can return an i32 or None", "every path"),
]


def error_of(body):
    with pytest.raises(gk.CompileError) as caught:
        define(HEAD + textwrap.indent(body, "    "))["k"].code  # noqa: B018
    print(caught.value)
    return caught.value


@pytest.mark.parametrize(("body", "message", "hint"), BODIES)
def test_the_error_is_on_its_line_and_has_a_hint(body, message, hint):
    error = error_of(body)
    assert message in error.diagnostics[0].message
    assert hint in error.diagnostics[0].hint
    assert error.line == HEAD.count("\n") + 1 + body[: max(0, body.find(" #"))].count("\n")


@pytest.mark.parametrize(("body", "line", "message", "hint"), IN_HELPERS)
def test_an_error_in_a_function_also_shows_the_call(body, line, message, hint):
    (diagnostic,) = error_of(body).diagnostics
    assert message in diagnostic.message
    assert hint in diagnostic.hint
    assert (diagnostic.line, diagnostic.notes[-1].line) == (line, HEAD.count("\n") + 1)


def test_a_closure_cannot_be_changed():
    count = 0

    def bump(x: gk.Array[gk.i32]):
        nonlocal count
        count += 1

    with pytest.raises(gk.CompileError, match="nonlocal count"):
        gk.kernel(bump)


def test_a_chip_without_doubles_says_where_they_came_from():
    with pytest.raises(gk.CompileError, match=r"(?s)juniper has no double.*gk\.f32\("):
        gk.kernel(lambda x: print(x[0] / 3), target="juniper").specialize(np.int32([1]))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("def k(x: gk.Array[str]): pass", "str is not a type of number"),
        ("def k(x: gk.Array[gk.f32, 7]): pass", "cannot have 7 dimensions"),
        ("def k(x: 'gk.f33'): pass", "cannot read this annotation"),
        ("def k(*x): pass", "name each one"),
        ("class k: pass", "not a Python function"),
    ],
)
def test_a_bad_definition_is_refused(text, words):
    with pytest.raises(gk.CompileError, match=words):
        define(f"@gk.kernel\n{text}")


def test_a_function_without_source_is_refused():
    with pytest.raises(gk.CompileError, match="cannot find the source"):
        gk.kernel(eval("lambda x: None"))


def test_a_kernels_names_say_that_they_need_a_kernel():
    with pytest.raises(gk.Error, match="only inside a kernel"):
        gk.global_id(0)
