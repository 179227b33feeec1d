import re
import sys

import numpy as np
import pytest

import gpukern as gk

SCALE = """
__kernel void scale(__global const float* x, __global float* y) {
    for (int n = 0; n < WORK; n++) {
        int i = get_global_id(0) + n * get_global_size(0);
        y[i] += 3 * x[i];
    }
}"""
FILL = "__kernel void fill(__global TYPE* y) { y[get_global_id(0)] = VALUE; }"
X = np.arange(256, dtype=np.float32)


def fill(values, dtype=np.float32, **keywords):
    name = {np.float32: "float", np.float64: "double", np.int32: "int"}[dtype]
    defines = {"TYPE": name, "VALUE": values}
    launch = {"global_size": 64, "engine": "numpy"}  # Comparing the engines would add nothing.
    return gk.sweep(FILL, args=(np.zeros(64, dtype),), defines=defines, **launch, **keywords)


@pytest.fixture(scope="module")
def rows():
    return gk.sweep(
        SCALE,
        kernel="scale",
        args=(X, np.ones_like(X)),
        targets=["HD 5870", "tahiti"],
        options=["", "-fno-alias"],
        defines={"WORK": [1, 4]},
        global_size=lambda WORK: X.size // WORK,
        expected={"y": 3 * X + 1},
    )


def test_each_row_is_what_compiling_and_launching_by_hand_gives(rows):
    cases = [(t, o, w) for t in ("cypress", "tahiti") for o in ("", "-fno-alias") for w in (1, 4)]
    assert [(row.target, row.options, row["WORK"]) for row in rows] == cases
    for row, (target, options, work) in zip(rows, cases, strict=True):
        kernel = gk.compile(SCALE, target, options=f"{options} -DWORK={work}").scale
        run = kernel(X, np.ones_like(X), global_size=X.size // work)
        assert (row.stats, row.profile, row.local_size) == (
            kernel.stats,
            run.profile,
            run.local_size,
        )
        assert (row.error, row.mismatch) == (None, None)
    assert rows.best.profile.seconds == min(row.profile.seconds for row in rows)


def test_a_row_names_what_it_has(rows):
    with pytest.raises(KeyError, match="did you mean 'WORK'"):
        rows[0]["WORKS"]


def test_the_arguments_stay_as_they_are_and_overlap_in_their_copies():
    shift = "__kernel void shift(__global int* a, __global int* b) { b[0] = 5; a[0] = a[1]; }"
    data = np.arange(3, dtype=np.int32)
    arguments = {"a": data, "b": gk.Raw(data[1:])}
    rows = gk.sweep(shift, args=arguments, global_size=1, expected={"a": np.int32([5, 5, 2])})
    assert rows.best is rows[0]
    assert data.tolist() == [0, 1, 2]


def test_a_variant_that_fails_is_a_row_with_its_error():
    rows = gk.sweep(
        SCALE,
        args=(X, X * 0),
        targets=["tahiti", "tahity"],
        defines={"WORK": ["oops", 2, 0, 1]},
        global_size=lambda WORK: 256 if WORK else 1 // WORK,
    )
    assert "'oops'" in rows[0].error and rows[0].stats is None
    assert "out of bounds" in rows[1].error and rows[1].stats and rows[1].profile is None
    assert "global_size raised ZeroDivisionError" in rows[2].error
    assert "did you mean 'tahiti'" in rows[7].error
    assert rows.best is rows[3]


def test_with_no_working_variant_best_is_the_first_error():
    rows = gk.sweep(SCALE, "scael", (X, X), options="-DWORK=1", global_size=64)
    assert "did you mean 'scale'" in repr(rows)
    with pytest.raises(gk.Error, match="no kernel 'scael'"):
        _ = rows.best


def test_the_majority_decides_which_results_are_wrong():
    rows = fill([1, 2, "4 / 2"], np.int32)
    assert rows[0].mismatch == "64 of 64 elements differ: y[0] is 1, not 2 as in row 1"
    assert not rows.agrees and rows.best is rows[1] and rows[2].mismatch is None
    assert fill([1, 2], np.int32, compare=False).agrees
    assert [bool(row.mismatch) for row in fill(range(20), np.int32)] == [False] + [True] * 19


@pytest.mark.parametrize(
    ("values", "dtype", "tolerance", "agrees"),
    [
        (["1e-9f", "1.00001e-9f"], np.float32, None, True),
        (["1e-9f", "1.01e-9f"], np.float32, None, False),
        (["1e-9f", "1.01e-9f"], np.float32, 0.1, True),
        (["1.0", "1.00001"], np.float64, None, False),
        (["NAN", "-NAN"], np.float32, None, True),
        (["NAN", "1"], np.float32, None, False),
        (["INFINITY", "-INFINITY"], np.float32, None, False),
        (["get_global_id(0)", "get_global_id(0) + 1e-5f"], np.float32, None, True),
        ([1000000, 1000001], np.int32, 0.1, False),
    ],
)
def test_floats_agree_within_a_tolerance(values, dtype, tolerance, agrees):
    rows = fill(values, dtype, tolerance=tolerance)
    assert [row.error for row in rows] == [None, None]
    assert rows.agrees == agrees


def test_a_variant_that_writes_nothing_does_not_agree():
    rows = gk.sweep(SCALE, args=(X, X * 0), defines={"WORK": [1, 0]}, global_size=256)
    assert "255 of 256 elements differ" in rows[1].mismatch


def test_group_sizes_can_size_local_memory_and_be_filtered():
    source = """
    __kernel void mirror(__global float* x, __local float* tile) {
        int i = get_local_id(0);
        tile[i] = x[get_global_id(0)];
        SYNC;
        x[get_global_id(0)] = tile[get_local_size(0) - 1 - i];
    }"""
    rows = gk.sweep(
        source,
        args=lambda local_size: (X, gk.Local(4 * local_size)),
        defines={"SYNC": ["barrier(CLK_LOCAL_MEM_FENCE)", ""]},
        local_sizes=[64, 96, 128],
        where=lambda local_size, SYNC: X.size % local_size == 0 and (SYNC or local_size > 64),
        global_size=X.size,
        compare=False,
        check=True,
    )
    assert [row.local_size for row in rows] == [(64,), (128,), (128,)]
    assert [bool(row.error) for row in rows] == [False, False, True]
    assert "no barrier between" in rows[2].error


def test_a_source_can_be_a_path_a_program_or_a_kernel_with_its_own_options(tmp_path):
    text = SCALE + SCALE.replace("scale", "other")
    (tmp_path / "two.cl").write_text(text)
    program = gk.compile(text, "cayman", options="-DWORK=2 -fno-alias")
    program.save(tmp_path / "two.bin")
    same = {"args": (X, X * 0), "global_size": 64, "defines": {"WORK": 4}}
    wanted = gk.compile(text, "cayman", options="-DWORK=4 -fno-alias").other.stats
    found = [
        gk.sweep(tmp_path / "two.cl", "other", targets="cayman", options="-fno-alias", **same),
        gk.sweep(program, ["scale", "other"], **same),
        gk.sweep(gk.load(tmp_path / "two.bin"), "other", **same),
        gk.sweep(program.other, **same),
    ]
    assert [(rows[-1].kernel, rows[-1].stats) for rows in found] == [("other", wanted)] * 4
    assert "choose one with kernel=" in gk.sweep(program, **same)[0].error


def test_a_python_kernel_is_swept_over_constants_and_group_sizes():
    @gk.kernel(local_size=64)
    def power(n: gk.Const, x):
        total = 1.0
        for _ in gk.unroll(n):
            total *= x[gk.global_id(0)]
        x[gk.global_id(0)] = total

    same = {"args": (0, X), "global_size": 256, "local_sizes": [64, 128]}
    rows = gk.sweep(power, constants={"n": [2, 3]}, expected={"x": X**3}, **same)
    assert [row.mismatch is None for row in rows] == [False, False, True, True]
    assert rows[3].stats.instructions == rows[1].stats.instructions + 1
    assert "compiled when it gets its arguments" in repr(power)
    assert "no parameter 'm'" in gk.sweep(power, constants={"m": 2}, **same)[0].error


def test_a_function_can_make_each_variants_source():
    rows = gk.sweep(
        lambda work: SCALE.replace("WORK", str(work)),
        args=(X, X * 0),
        constants={"work": np.array([1, 2])},
        global_size=lambda **variant: 256 // variant["work"],
        expected={"y": 3 * X},
    )
    assert [(row.global_size, row.error) for row in rows] == [((256,), None), ((128,), None)]
    assert rows.agrees


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"source": 3}, "cannot sweep"),
        (
            {"source": "il_cs_2_0\nend", "defines": {"N": 1}},
            "only OpenCL C, CUDA and HIP have macros",
        ),
        ({"target": "tahiti"}, "did you mean 'targets'"),
        ({"x": X}, "go in args="),
        ({"args": X}, r"args=\(x,\)"),
        ({"targets": []}, "targets has no values"),
        ({"defines": ["N"]}, "give the values of each name"),
        ({"defines": {"-DN": [1]}}, "which is no name"),
        ({"defines": {"N": range(10**12)}}, "at most 100,000"),
        ({"defines": {"N": 1}, "constants": {"N": 1}}, "both a define and a constant"),
        ({"defines": {"TILE": 1}, "global_size": lambda TILES: 1}, "did you mean 'TILE'"),
        ({"local_size": [64, 128]}, "local_sizes="),
        ({"where": lambda target: False}, "no variant"),
        ({"executor": 4}, "concurrent.futures.Executor"),
        ({"tolerance": -1}, "relative error"),
        ({"expected": X}, "by their parameters' names"),
        ({"expected": {"z": X}}, "the arrays are x, y"),
    ],
)
def test_a_mistake_in_the_call_is_an_error_with_a_hint(keywords, message):
    usual = {"source": SCALE, "args": (X, X * 0), "options": "-DWORK=1", "global_size": 64}
    with pytest.raises(gk.Error, match=message):
        gk.sweep(**usual | keywords)


def test_where_takes_any_callable_but_a_program_or_a_kernel():
    class Odd:
        def __call__(self, VALUE):
            return VALUE % 2

    assert [row["VALUE"] for row in fill([1, 2], where=Odd())] == [1]
    program = gk.compile(SCALE, options="-DWORK=1")
    for wrong in (program, program.scale):
        with pytest.raises(gk.Error, match="where must be a function"):
            fill([1], where=wrong)


def by_size():
    """The first line of its plot lacks the two least sizes."""
    return gk.sweep(
        "kernel void k(global float* y) { y[get_global_id(0)] = 1; }",
        args=(np.zeros(256, np.float32),),
        defines={"bound": [1, 2]},
        local_sizes=[32, 64, 128, 256],
        global_size=256,
        where=lambda bound, local_size: bound == 2 or local_size > 64,
    )


def test_the_plot_s_axis_rises():
    labels = re.findall(r"<text[^>]*>(\d+)<", by_size()._repr_html_())
    assert labels == ["0", "32", "64", "128", "256"]


def test_an_axis_of_options_rises_by_their_numbers():
    rows = gk.sweep(
        "kernel void k(global float* y) { y[get_global_id(0)] = 1; }",
        args=(np.zeros(64, np.float32),),
        options=["--unroll 16", "--unroll 2", "--unroll 8"],
        global_size=64,
    )
    assert re.findall(r"<text[^>]*>--unroll (\d+)<", rows._repr_html_()) == ["2", "8", "16"]


def test_pandas_has_the_table_s_columns_and_plain_sizes():
    pytest.importorskip("pandas")
    rows = by_size()
    frame, (_, headings, *lines) = rows.to_pandas(), repr(rows).split("\n")
    assert frame.index[frame.local_size == 64].tolist() == [3]
    shown = dict(zip(headings.split(), re.split(r"\s{2,}", lines[3]), strict=False))
    assert shown.keys() - set(frame.columns) == {"#"}
    for name in ("bound", "bound_", "local_size", "occupancy", "gprs", "instructions"):
        assert shown[name] == str(frame[name][3])


def test_it_converts_to_pandas(monkeypatch):
    pytest.importorskip("pandas")
    rows = fill(["oops", 1])
    frame = rows.to_pandas()
    assert frame["VALUE"].tolist() == ["oops", 1]
    assert frame["seconds"].idxmin() == 1 and frame["gprs"][1] == rows[1].stats.gprs
    assert frame.columns[-2:].tolist() == ["error", "mismatch"]
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(gk.Error, match="pip install pandas"):
        rows.to_pandas()


def test_the_text_and_the_html_name_the_best_and_plot_every_row(rows):
    best = list(rows).index(rows.best)
    lines, html = repr(rows).splitlines(), rows._repr_html_()
    assert lines[0].startswith(f"8 variants, all agree. Best by estimate: row {best} (")
    assert [line.endswith("best") for line in lines[2:]] == [n == best for n in range(8)]
    assert (html.count("<circle"), html.count("<tr")) == (8, 9)
    assert len(html) < 10_000


def test_a_users_text_stays_text():
    html = fill(["1 /*<img src=x>*/", "1 /*<b>*/", "<img src=y>"])._repr_html_()
    assert "<img" not in html and "<b>" not in html and "&lt;img src=y&gt;" in html


def test_a_long_sweep_shows_its_fastest_rows_and_its_first_failures():
    sizes = [0] * 50 + [1, 64]
    rows = fill([1], local_sizes=sizes)
    numbers = [int(line.split()[0]) for line in repr(rows).splitlines()[2:-1]]
    assert numbers == [*range(38), 50, 51]
    assert repr(rows).endswith("Not shown: 12 slower or failed rows.")


def test_ctrl_c_keeps_the_finished_rows():
    def size(N):
        if N == 3:
            raise KeyboardInterrupt
        return 1

    source, x = "kernel void k(global int* x) { *x = N; }", np.zeros(1, np.int32)
    with pytest.raises(KeyboardInterrupt, match="after 2 of 4") as caught:
        gk.sweep(source, args=(x,), defines={"N": [1, 2, 3, 4]}, global_size=size)
    assert [(row["N"], bool(row.mismatch)) for row in caught.value.rows] == [(1, False), (2, True)]
    assert "2 variants" in caught.value._render_traceback_()[0]


@pytest.mark.one_engine
def test_a_launch_warning_points_at_the_line_that_sweeps():
    source = "kernel void k(local int* t) { t[get_local_id(0)] = 1; }"
    with pytest.warns(gk.LaunchWarning) as caught:
        gk.sweep(source, args=(gk.Local(256),), global_size=64)
    assert [each.filename for each in caught] == [__file__]
