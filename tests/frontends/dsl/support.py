"""Runs a function both ways: compiled, and as plain Python on NumPy scalars."""

import itertools
import linecache
import math
import textwrap
import warnings

import numpy as np

import gpukern as gk

_numbers = itertools.count()


def define(text, **names):
    """Runs source text as IPython runs a cell, and returns its variables."""
    text, path = textwrap.dedent(text), f"<generated {next(_numbers)}>"
    linecache.cache[path] = (len(text), None, text.splitlines(keepends=True), path)
    names |= {"gk": gk, "np": np, "math": math}
    exec(compile(text, path, "exec"), names)
    return names


@gk.function
def _store(results, i, *outs):
    for out, result in zip(outs, results):  # noqa: B905
        out[i] = result


def launcher_for(inputs, outputs, **settings):
    """A kernel that takes a function, then its arguments' arrays, then its results'."""
    ins, outs = (", ".join(f"{p}{n}" for n in range(c)) for p, c in (("a", inputs), ("o", outputs)))
    elements = ins.replace(",", "[i],") + "[i]"
    text = f"""
        def each(function, {ins}, {outs}):
            i = gk.global_id(0)
            store(function({elements}), i, {outs})
    """
    return gk.kernel(define(text, store=_store)["each"], **settings)


def in_python(function, *arrays):
    """One list for each item of the tuple that `function` returns."""
    with np.errstate(all="ignore"):
        return list(zip(*map(function, *arrays), strict=True))


def assert_agrees(function, *arrays, target=None, options="", ulps=0):
    """`function` returns a tuple. Python's own floats stand for the first array's type."""
    columns = in_python(function, *arrays)
    types = [arrays[0].dtype if type(each[0]) is float else None for each in columns]
    expected = [np.array(*pair) for pair in zip(columns, types, strict=True)]
    found = [np.zeros_like(each) for each in expected]
    kernel = launcher_for(len(arrays), len(found), target=target, options=options)
    kernel(function, *arrays, *found, global_size=len(arrays[0]))
    for number, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        if ulps and theirs.dtype.kind == "f":
            bound = ulps * np.finfo(theirs.dtype).eps
            np.testing.assert_allclose(ours, theirs, bound, err_msg=f"result {number}")
        else:
            np.testing.assert_array_equal(ours, theirs, f"result {number}")


def samples(dtype, count=64, seed=0):
    """Extremes, small numbers, and random ones."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(count) < 0.5
    small = rng.integers(-9, 70, count).astype(dtype)
    if dtype.kind == "f":
        edges, wide = [0, -0.0, 1, -1, 0.5, np.inf, np.nan], rng.normal(0, 100, count)
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        edges, wide = [0, 1, low, high, high - 1, -bool(low)], rng.integers(low, high, count, dtype)
    pool = [np.array(edges, dtype), small[: count // 2], wide.astype(dtype)]
    return rng.permutation(np.concatenate(pool)[:count])


def both_ways(function, make_arguments, count, check=False, **settings):
    """Calls `function(i, *arguments)` for each `i`, in a kernel and in plain Python.

    Gives each argument afterwards, as a pair of the kernel's and Python's.
    """
    ours, theirs = make_arguments(), make_arguments()
    with warnings.catch_warnings(action="ignore"):
        for i in range(count):
            function(i, *theirs)
    names = ", ".join(f"a{number}" for number in range(len(ours)))
    text = f"def each({names}): function(gk.global_id(0), {names})"
    kernel = gk.kernel(define(text, function=function)["each"], **settings)
    run = kernel(*ours, global_size=count, check=check)
    assert not (check and run.findings)
    return list(zip(ours, theirs, strict=True))


def assert_close(ours, theirs, tolerance=0):
    """Records are compared field by field. The tolerance also counts against the largest value."""
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    for name in theirs.dtype.names or ():
        assert_close(ours[name], theirs[name], tolerance)
    if theirs.dtype.kind in "biu":
        np.testing.assert_array_equal(ours, theirs)
    elif not theirs.dtype.names:
        ours, theirs = ours.astype(np.complex128), theirs.astype(np.complex128)
        largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance * largest)


def body_of(parameters, body, **names):
    """A `@gk.function` with this body."""
    indented = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    return define(f"@gk.function\ndef f({parameters}):\n{indented}", **names)["f"]
