"""Short runs of the fuzzers."""

import pytest

import gpukern as gk
from tests.fuzz import differential, mutants


@pytest.mark.one_chip
@pytest.mark.slow
def test_random_programs_give_pocls_results():
    assert differential.mismatches(range(18)) == []


@pytest.mark.one_chip
def test_waves_change_engines_in_a_loop_whose_blends_have_folded_away():
    assert differential.mismatches([377]) == []


@pytest.mark.parametrize("language", ["opencl", "il"])
def test_the_samples_compile_before_they_are_damaged(language):
    for sample in mutants.samples(language):
        assert gk.compile("".join(sample), lang=language).kernels


@pytest.mark.slow
def test_damaged_sources_compile_or_get_an_error_with_a_line():
    compiled, reports = zip(*map(mutants.attempt, range(1000)), strict=True)
    assert [each for each in reports if each] == []
    assert 30 < sum(compiled) < 500
