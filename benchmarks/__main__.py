"""`python -m benchmarks`: checks results and prints the figures of `docs/benchmarks.md`."""

from __future__ import annotations

import argparse

import gpukern
from benchmarks import model as timing_model
from benchmarks.code_objects import code_objects, cycles
from benchmarks.compiling import code, growth
from benchmarks.costs import latency, long_kernel, memory, runaways
from benchmarks.languages import languages
from benchmarks.packing import packing
from benchmarks.products import products
from benchmarks.sanitizer import sanitizer
from benchmarks.speed import numpy, scaling, speed, threads
from benchmarks.views import views
from benchmarks.workloads import WORKLOADS

PARTS = {
    part.__name__: part
    for part in (
        speed,
        threads,
        products,
        latency,
        long_kernel,
        memory,
        runaways,
        numpy,
        scaling,
        code_objects,
        cycles,
        languages,
        packing,
        code,
        growth,
        views,
        sanitizer,
    )
}
PARTS["model"] = lambda workloads: timing_model.main()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--kernels", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--threads", type=int, default=gpukern.config.threads)
    arguments = parser.parse_args()
    gpukern.config.threads = arguments.threads
    for part in arguments.parts:
        PARTS[part]([WORKLOADS[name] for name in arguments.kernels])


if __name__ == "__main__":
    main()
