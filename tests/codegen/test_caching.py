"""Builds come back from the disk, unless anything that they depend on has changed."""

import numpy as np
import pytest

import gpukern as gk
from gpukern import compiler
from gpukern.codegen import caching
from gpukern.host import cache

SOURCE = """#include "factor.h"
kernel void k(global int* x) {
    x[get_global_id(0)] *= FACTOR;
}"""


@pytest.fixture
def builds(monkeypatch, tmp_path):
    """The builds that were really made."""
    made, from_il = [], compiler._from_il
    monkeypatch.setenv(cache.VARIABLE, str(tmp_path / "cache"))
    monkeypatch.setattr(caching, "_WORTH_KEEPING", 0)
    monkeypatch.setattr(compiler, "_build", compiler._build.__wrapped__)
    monkeypatch.setattr(compiler, "_from_il", lambda *args: made.append(1) or from_il(*args))
    return made


def scaled(folder, factor, source=SOURCE, target="tahiti", options=""):
    (folder / "factor.h").write_text(f"#define FACTOR {factor}")
    kernel = gk.compile(source, target, options=f"-I {folder} {options}").k
    x = np.ones(4, np.int32)
    kernel(x, global_size=4)
    return kernel, x[0]


@pytest.mark.one_chip
@pytest.mark.parametrize("target", ["cypress", "tahiti", "gfx1100"])
def test_a_second_build_comes_from_the_disk_with_its_lines(builds, tmp_path, target):
    (first, _), (second, result) = (scaled(tmp_path, 3, target=target) for _ in range(2))
    assert (len(builds), result) == (1, 3)
    assert second.isa == first.isa
    with pytest.raises(gk.KernelFault, match=r"3 \|     x\[get_global_id"):
        second(np.ones(4, np.int32), global_size=5)


@pytest.mark.one_chip
def test_a_changed_header_option_chip_or_line_is_built_anew(builds, tmp_path):
    assert [scaled(tmp_path, factor)[1] for factor in (3, 5)] == [3, 5]
    scaled(tmp_path, 3, options="-O0")
    scaled(tmp_path, 3, target="pitcairn")
    scaled(tmp_path, 3, source="\n" + SOURCE)
    assert len(builds) == 5
