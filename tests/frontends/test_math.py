"""Math functions stay within OpenCL's error bounds (section 7.4), and get the edge cases right."""

import math

import numpy as np
import pytest

from tests.frontends.support import DTYPES, mapped
from tests.support import pocl

WIDE = np.longdouble
PI = 4 * np.arctan(WIDE(1))
SAMPLES = 2048


def from_python(function):
    """Python's doubles are close enough to judge a bound of 16 ulp."""

    def guarded(value):
        try:
            return function(value)
        except (OverflowError, ValueError):
            return math.nan

    return lambda x: np.array([guarded(float(each)) for each in x], WIDE)


def sinpi(x):
    nearest = np.rint(x)
    return np.sin(PI * (x - nearest)) * (1 - 2 * np.abs(np.fmod(nearest, 2)))


def cospi(x):
    return sinpi(0.5 - np.abs(np.fmod(x, 2)))


def remainder(x, y):
    return np.array([math.remainder(a, b) if b else math.nan for a, b in zip(x, y, strict=True)])


# Expression: the reference, the bound in ulp, and the size of the arguments that matter most.
BOUNDS = {
    "exp(x)": (np.exp, 3, 700),
    "exp2(x)": (np.exp2, 3, 1000),
    "exp10(x)": (lambda x: 10**x, 3, 300),
    "expm1(x)": (np.expm1, 3, 3),
    "log(x)": (np.log, 3, 3),
    "log2(x)": (np.log2, 3, 3),
    "log10(x)": (np.log10, 3, 3),
    "log1p(x)": (np.log1p, 2, 2),
    "sin(x)": (np.sin, 4, 5000),
    "cos(x)": (np.cos, 4, 5000),
    "tan(x)": (np.tan, 5, 5000),
    "sinpi(x)": (sinpi, 4, 4),
    "cospi(x)": (cospi, 4, 4),
    "tanpi(x)": (lambda x: sinpi(x) / np.where(cospi(x) == 0, np.nan, cospi(x)), 6, 4),
    "asin(x)": (np.arcsin, 4, 1),
    "acos(x)": (np.arccos, 4, 1),
    "atan(x)": (np.arctan, 5, 4),
    "acospi(x)": (lambda x: np.arccos(x) / PI, 5, 1),
    "sinh(x)": (np.sinh, 4, 25),
    "cosh(x)": (np.cosh, 4, 25),
    "tanh(x)": (np.tanh, 5, 4),
    "asinh(x)": (np.arcsinh, 4, 4),
    "acosh(x)": (np.arccosh, 4, 4),
    "atanh(x)": (np.arctanh, 5, 1),
    "sqrt(x)": (np.sqrt, 3, 4),
    "rsqrt(x)": (lambda x: 1 / np.sqrt(x), 2, 4),
    "cbrt(x)": (np.cbrt, 2, 9),
    "erf(x)": (from_python(math.erf), 16, 4),
    "erfc(x)": (from_python(math.erfc), 16, 27),
    "tgamma(x)": (from_python(math.gamma), 16, 170),
    "rint(x)": (np.rint, 0, 9),
    "floor(x)": (np.floor, 0, 9),
    "ceil(x)": (np.ceil, 0, 9),
    "trunc(x)": (np.trunc, 0, 9),
    "round(x)": (lambda x: np.trunc(x + np.copysign(0.5, x)), 0, 9),
    "pown(x, 7)": (lambda x: x**7, 16, 9),
    "rootn(x, -3)": (lambda x: 1 / np.cbrt(x), 16, 9),
    "pow(x, y)": (np.power, 16, 100),
    "atan2(x, y)": (np.arctan2, 6, 4),
    "hypot(x, y)": (np.hypot, 4, 4),
    "fmod(x, y)": (np.fmod, 0, 99),
    "remainder(x, y)": (remainder, 0, 99),
}


def arguments(dtype, size, rng, count):
    """A third each: up to `size`, spread over the magnitudes below it, and over all magnitudes."""
    largest = np.finfo(dtype).maxexp - 1
    scales = [
        size,
        size * 2 ** rng.uniform(-12, 0, count),
        2 ** rng.uniform(-largest, largest, count),
    ]
    values = np.concatenate([rng.uniform(-1, 1, count) * scale for scale in scales]).astype(dtype)
    return rng.permutation(np.where(np.abs(values) < np.finfo(np.float32).tiny, 1, values))


def ulps(result, exact):
    """Where the exact result is a NaN or denormal, it is not judged here."""
    info = np.finfo(result.dtype)
    unit = np.ldexp(WIDE(1), np.frexp(exact)[1] - info.nmant - 1)
    error = np.nan_to_num(np.abs(result - exact) / unit, nan=np.inf)
    overflows = np.isinf(result) & (result == exact.astype(result.dtype))
    return np.where(overflows | np.isnan(exact) | (np.abs(exact) < info.tiny), 0, error)


def worst_error(expression, name, count=SAMPLES, **given):
    reference, _, size = BOUNDS[expression]
    rng, names = np.random.default_rng(0), "xy" if ", y" in expression else "x"
    inputs = given or {key: arguments(DTYPES[name], size, rng, count) for key in names}
    (result,) = mapped([expression], name, **inputs)
    with np.errstate(all="ignore"):
        errors = ulps(result, reference(*(each.astype(WIDE) for each in inputs.values())))
    return float(errors.max()), [each[errors.argmax()] for each in inputs.values()]


def slack(name):
    """Where long double is only a double, the reference has an error of its own."""
    return 2 if name == "double" and np.finfo(WIDE).nmant == 52 else 0


@pytest.mark.parametrize("name", ["float", "double"])
@pytest.mark.parametrize("expression", BOUNDS)
@pytest.mark.sampled
def test_the_error_is_within_the_specifications_bound(expression, name):
    error, where = worst_error(expression, name)
    assert error <= BOUNDS[expression][1] + slack(name), where


@pytest.mark.parametrize(("name", "reach"), [("float", 126), ("double", 1020)])
def test_pow_is_accurate_where_the_exponent_magnifies_most(name, reach):
    rng = np.random.default_rng(0)
    x = rng.uniform(0.7, 1.42, SAMPLES).astype(DTYPES[name])
    y = (rng.uniform(-reach, reach, SAMPLES) / np.log2(x)).astype(DTYPES[name])
    assert worst_error("pow(x, y)", name, x=x, y=y)[0] <= 16


@pytest.mark.parametrize("name", ["float", "double"])
def test_sin_and_cos_are_accurate_next_to_their_zeros(name):
    x = (np.arange(1, 4 * SAMPLES) * PI / 2).astype(DTYPES[name])
    assert worst_error("sin(x)", name, x=x)[0] <= 4
    assert worst_error("cos(x)", name, x=x)[0] <= 4


EDGES = [0.0, 0.5, 1, 1.5, 2, 3, 2.0**70, math.inf]
UNARY = "exp exp2 exp10 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh"
UNARY += " acosh atanh cbrt erf erfc tgamma lgamma rint floor ceil trunc round logb sign asinpi"
BINARY = "pow powr atan2 atan2pi hypot fmod remainder fdim maxmag minmag copysign step"


@pytest.mark.parametrize("name", ["float", "double"])
@pytest.mark.slow
def test_zeros_infinities_and_nans_give_what_pocl_gives(name):
    values = np.array([*EDGES, *(-each for each in EDGES), math.nan], DTYPES[name])
    x, y = (each.ravel() for each in np.meshgrid(values, values))
    expressions = [f"{each}(x)" for each in UNARY.split()]
    expressions += [f"{each}(x, y)" for each in BINARY.split()]
    ours, theirs = (
        mapped(expressions, name, x=x, y=y),
        mapped(expressions, name, pocl.run, x=x, y=y),
    )
    for expression, mine, judged in zip(expressions, ours, theirs, strict=True):
        np.testing.assert_allclose(
            mine, judged, 1e-5, np.finfo(np.float32).tiny, err_msg=expression
        )
        zeros = (judged == 0) & ("mag" not in expression)
        assert np.signbit(mine[zeros]).tolist() == np.signbit(judged[zeros]).tolist(), expression


@pytest.mark.parametrize("name", ["float", "double"])
@pytest.mark.slow
def test_vector_functions_give_what_pocl_gives(name):
    x, y = np.random.default_rng(0).normal(0, 9, (2, 256)).astype(DTYPES[name])
    vector, second = f"{name}4", "(global {}4*)(out + i + 64 * {})"
    expressions = [
        f"fract(x, {second.format(name, 0)}) + out[i] * 2",
        f"modf(x, {second.format(name, 1)}) + out[i + 64] * 2",
        f"sincos(x, {second.format(name, 2)}) + out[i + 128] * 2",
        "frexp(x, (global int4*)(out + i + 192)) + ((global int4*)(out + i + 192))->z",
        "remquo(x, y, (global int4*)(out + i + 256)) + ((global int4*)(out + i + 256))->y % 8",
        "cross(x, y)",
        "normalize(x * 1e30f)",
        "dot(x, y) + length(x.xyz) + distance(x.xy, y.xy)",
        "mix(x, y, x.x) + smoothstep(x, x + 20, y) + degrees(x) + radians(y)",
        "ldexp(x, 3) + nextafter(x, y) + convert_" + vector + "(ilogb(y))",
        "convert_" + vector + "(isless(x, y) + 2 * signbit(x) + 4 * isnormal(y))",
        "select(x, y, isgreater(x, y)) + bitselect(x, y, -x) + atan2(x, y)",
    ]
    ours = mapped(expressions, name, lanes=4, x=x, y=y)
    theirs = mapped(expressions, name, pocl.run, lanes=4, x=x, y=y)
    for expression, mine, judged in zip(expressions, ours, theirs, strict=True):
        np.testing.assert_allclose(mine, judged, 1e-4, 1e-4, err_msg=expression)


def test_native_and_half_functions_are_close():
    x = np.linspace(0.1, 1.4, 64, dtype=np.float32)
    names = ["sin", "cos", "tan", "exp", "exp2", "log", "log2", "log10", "sqrt"]
    for prefix, options in (("native_", ""), ("half_", ""), ("", "-cl-fast-relaxed-math")):
        results = mapped([f"{prefix}{each}(x)" for each in names], "float", options=options, x=x)
        expected = [getattr(np, each)(x) for each in names]
        np.testing.assert_allclose(results, expected, 1e-4, 1e-5)
