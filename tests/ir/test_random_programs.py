"""Random programs give the same results in plain Python, after every pass, and as machine code."""

import numpy as np
import pytest

import gpukern as gk
from gpukern.ir import interpreter
from tests.support import kernels
from tests.support.other_chips import SAME_BITS
from tests.support.random_il import ARRAY, REGISTERS, Program

OPTIONS = ["", "-O0", "--max-gprs 8", "-fno-alias", "--schedule registers"]
OPTIONS += ["--arrays scratch", "--arrays registers -O0", "--single-uav --schedule instructions"]


def case(seed, has_lds=True):
    program, random = Program(seed, has_lds), np.random.default_rng(seed)
    inputs = random.integers(0, 1 << 32, (64, REGISTERS), dtype=np.uint32)
    uniforms = random.integers(0, 1 << 32, 3).tolist()
    return program, inputs, uniforms, [program.expected(row, uniforms) for row in inputs.tolist()]


@pytest.mark.parametrize("seed", range(120))
@pytest.mark.sampled
def test_machine_code_gives_what_python_gives(seed):
    target = list(gk.targets)[seed % len(gk.targets)]
    program, inputs, uniforms, expected = case(seed, has_lds=not target.startswith("rv7"))
    options = f"{OPTIONS[seed % len(OPTIONS)]} --calls {'keep' if seed // 8 % 2 else 'inline'}"
    kernel = kernels.only_kernel(program.text, f"{options} {SAME_BITS}", target)
    outputs, spare = np.zeros_like(inputs), np.zeros((64, ARRAY), np.uint32)
    constants = gk.Raw(np.uint32(uniforms))
    kernel(uav0=inputs, uav1=outputs, uav2=spare, cb0=constants, global_size=64)
    assert outputs.tolist() == expected


@pytest.mark.parametrize("seed", range(1000, 1012))
def test_every_pass_keeps_the_meaning(seed):
    program, inputs, uniforms, expected = case(seed)
    for name, kernel in kernels.stages(program.text, "--calls keep" * (seed % 2)):
        contents = (inputs.tobytes(), b"", b"", np.array(uniforms, np.uint32).tobytes())
        resources = dict(enumerate(map(interpreter.new_memory, contents)))
        interpreter.interpret(
            kernel, interpreter.Machine((8, 1, 1), (8, 1, 1), resources=resources)
        )
        outputs = np.frombuffer(interpreter.read(resources[1], 0, 8 * 4 * REGISTERS), np.uint32)
        assert outputs.reshape(8, -1).tolist() == expected[:8], name


@pytest.mark.parametrize("seed", range(2000, 2010))
def test_printed_il_compiles_to_the_same_bytes(seed):
    kernel = kernels.only_kernel(Program(seed).text)
    again = kernels.only_kernel(kernel.il)
    assert (again.il, again.code) == (kernel.il, kernel.code)
