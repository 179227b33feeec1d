"""Small kernels with one bug each, and with none. Oclgrind judges which are which."""

from itertools import product

import pytest

import gpukern as gk
from benchmarks.runners import OCLGRIND
from benchmarks.sanitizer import checking_oclgrind
from benchmarks.workloads import WORKLOADS
from tests.emulator.sanitizer.corpus import (
    BUGS,
    CORRECT,
    GLOBAL_SIZE,
    LOCAL_SIZE,
    arrays,
    oclgrinds_log,
)
from tests.support import rocm

pytestmark = pytest.mark.one_engine
FAMILIES = ["tahiti", "cypress"]
OCLGRINDS_WORDS = {
    "race": "data race",
    "lockstep": "data race",
    "uninitialized": "ninitialized",
    "barrier": "divergence",
}


@pytest.mark.parametrize("target", FAMILIES)
@pytest.mark.parametrize("name", BUGS)
@pytest.mark.sampled
def test_a_bug_is_found_with_its_kind_and_its_lines(name, target):
    assert BUGS[name].named_lines(target) == BUGS[name].marks != {}


@pytest.mark.parametrize("target", FAMILIES)
@pytest.mark.parametrize("name", CORRECT)
def test_a_correct_kernel_has_no_finding(name, target):
    assert CORRECT[name].run(target, check=True).findings == []


def kinds_in_clangs_build(sample, chip, folder, level):
    kernel = gk.load(rocm.opencl(sample.source, chip, folder, level))[sample.name]
    run = kernel(*arrays(), global_size=GLOBAL_SIZE, local_size=LOCAL_SIZE, check=True)
    return {each.kind for each in run.findings}


@pytest.mark.parametrize("chip", rocm.CHIPS)
@pytest.mark.parametrize(
    ("name", "level"),
    [
        ("atomics_alone", "-O3"),
        ("global_exchange_within_a_group", "-O3"),
        ("only_the_bytes_that_were_set", "-O3"),
        ("set_and_used_under_the_same_condition", "-O0"),
        ("variable_set_on_one_path", "-O0"),
        ("reverse_without_a_barrier", "-O3"),
        ("barrier_for_some_lanes", "-O3"),
    ],
)
@pytest.mark.sampled
def test_clangs_build_has_just_the_findings_of_its_source(name, level, chip, tmp_path):
    sample = (BUGS | CORRECT)[name]
    assert kinds_in_clangs_build(sample, chip, tmp_path, level) == set(sample.marks.values())


@pytest.mark.parametrize("target", ["rv770", "cayman"])
def test_bytes_that_are_merged_into_words_of_scratch_count_as_set(target):
    run = CORRECT["a_stack_in_private_memory"].run(target, "--arrays scratch", check=True)
    assert run.findings == []


def test_bytes_that_r700_merges_into_words_count_as_set():
    assert CORRECT["only_the_bytes_that_were_set"].run("rv770", check=True).findings == []


@pytest.mark.parametrize(
    ("name", "target"),
    [each for each in product(WORKLOADS, FAMILIES) if each != ("sha256", "cypress")],  # It is slow.
)
@pytest.mark.sampled
def test_a_benchmark_kernel_has_no_finding_and_the_same_results(name, target):
    workload = WORKLOADS[name]
    kernel = gk.compile(workload.source, target)[name]
    checked, plain = workload.case(512), workload.case(512)
    sizes = {"global_size": plain.global_size, "local_size": plain.local_size}
    assert kernel(*checked.args, **sizes, check=True).findings == []
    kernel(*plain.args, **sizes, engine="numpy")
    assert [each.tobytes() for each in checked.arrays] == [each.tobytes() for each in plain.arrays]


@pytest.fixture(scope="module")
def oclgrind():
    if not OCLGRIND.library():
        pytest.skip("Oclgrind or pyopencl is not installed")
    with checking_oclgrind(threads=1) as (pool, log):
        yield lambda sample: pool.submit(oclgrinds_log, sample, log).result()


@pytest.mark.parametrize("name", BUGS)
def test_oclgrind_finds_the_same_kind_of_bug(name, oclgrind):
    (kind,) = set(BUGS[name].marks.values())
    assert OCLGRINDS_WORDS[kind] in oclgrind(BUGS[name])
