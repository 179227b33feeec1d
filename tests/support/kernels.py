"""Short ways to build and look at kernels in tests."""

import re

import gpukern as gk
from gpukern import compiler
from gpukern.core.diagnostics import SourceFile
from gpukern.core.languages import detect_language
from gpukern.core.options import parse_options
from gpukern.families import family_of
from gpukern.ir.printer import print_kernel

FAMILIES = ("rv770", "cypress", "cayman", "tahiti")
"""One chip of each generation."""
OLDER_CHIPS = tuple(name for name, chip in gk.targets.items() if chip.pointer_bits == 32)
"""Those up to Tahiti, which have images and pixel shaders."""


def only_kernel(source, options="", target=None):
    (kernel,) = gk.compile(source, target, options=options).kernels.values()
    return kernel


def il(body, options="", target=None):
    """A kernel in groups of 64, with UAVs 0 to 2, and each work-item's id in r100.x."""
    head = "il_cs_2_0\ndcl_num_thread_per_group 64\n"
    head += "".join(f"dcl_raw_uav_id({number})\n" for number in range(3))
    return only_kernel(f"{head}mov r100.x, vAbsTidFlat.x\n{body}\nend\n", options, target)


def stages(source, options="", target="tahiti"):
    """The SSA after each pass, with the pass's name."""
    seen = []
    file = SourceFile("<test>", source)
    job = compiler.Job(
        file,
        detect_language(file),
        gk.targets[target],
        parse_options(options),
        observe=lambda name, kernel: seen.append((name, kernel)),
    )
    compiler.build(job)
    return seen


def ssa(source, options=""):
    """As text, at the end of the optimiser."""
    seen = stages(source, options)
    first = dict(reversed(seen))
    return print_kernel(first.get("hoist") or first["combine"])


def opcodes(kernel):
    return [line.split()[0] for line in kernel.isa.splitlines() if line.startswith("  ")]


def load_binary(binary):
    """For `emulator.run`."""
    return family_of(binary.chip).load(binary)


def loops_of(kernel):
    """The text of each innermost loop of a GCN listing."""
    return [
        body for _, body in re.findall(r"(?s)(label_\w+):((?:(?!label_\w+:).)*?) \1", kernel.isa)
    ]
