"""What the views cost: bytes in a saved notebook, and time beside the compiler's."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Sequence
from typing import TypeVar
from uuid import uuid4

import gpukern
from benchmarks.compiling import arithmetic, generated
from benchmarks.tables import Table
from benchmarks.workloads import Workload
from gpukern.runtime.displayed import Displayed
from gpukern.views.display import view_of
from gpukern.views.markup import asset
from gpukern.views.view import Detail
from gpukern.views.widget import Widget

_Result = TypeVar("_Result")


def _timed(work: Callable[[], _Result]) -> tuple[_Result, float]:
    started = time.process_time()
    return work(), time.process_time() - started


def saved_bytes(shown: Displayed) -> int:
    """Its HTML and script as stored, and the widget's state, which some front ends save."""
    view, html = view_of(shown), shown._repr_html_()
    assert view and html
    state = Widget(view).get_state()
    html += asset("page.js")
    lines = json.dumps(html.splitlines(keepends=True), indent=7, ensure_ascii=False)
    return len(lines.encode()) + len(state["page"]) * 4 // 3 + len(state["_esm"] + state["_css"])


def views(workloads: Sequence[Workload]) -> None:
    chips = ("cypress", "tahiti")
    columns = [f"{what}, {chip}" for chip in chips for what in ("Inspector", "Run")]
    table = Table("Kilobytes that a cell's output adds to a notebook", "Kernel", *columns)
    for workload in workloads:
        sizes = []
        for chip in chips:
            kernel, case = (
                gpukern.compile(workload.source, chip)[workload.name],
                workload.case(4096),
            )
            run = kernel(*case.args, global_size=case.global_size, local_size=case.local_size)
            sizes += [saved_bytes(kernel) / 1000, saved_bytes(run) / 1000]
        table.row(workload.name, *sizes)
    _long_listing(chips)


def _long_listing(chips: Sequence[str]) -> None:
    columns = ("Instructions", "Compile", "First page", "Whole listing")
    table = Table("Seconds for a long listing", "Chip", *columns)
    for chip in chips:
        source = f"{generated(arithmetic, 6_700)}// {uuid4()}"  # No cache can answer.
        kernel, compiling = _timed(lambda: gpukern.compile(source, chip)["k"])  # noqa: B023
        _, first = _timed(lambda: (kernel._repr_html_(), Widget(view_of(kernel))))  # noqa: B023
        _, whole = _timed(lambda: view_of(kernel).render(Detail.WHOLE))  # noqa: B023
        table.row(chip, kernel.stats.instructions, compiling, first, whole)
