"""`kernel.tune`: a search that changes one choice at a time, and keeps each change that gains."""

from __future__ import annotations

import math
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from operator import mod
from typing import Any

from gpukern.core.diagnostics import Error, LaunchError
from gpukern.core.languages import CLANG_LANGUAGES, PYTHON_LANGUAGES
from gpukern.runtime.geometry import Sizes
from gpukern.runtime.kernel import Kernel
from gpukern.runtime.progress import ProgressBar
from gpukern.runtime.snapshot import Snapshot
from gpukern.sweeps.agreement import Referee
from gpukern.sweeps.driver import Interrupted
from gpukern.sweeps.results import Sweep, SweepRow
from gpukern.sweeps.subjects import Recipe, subject_of
from gpukern.sweeps.trial import Outcome, Trial

_LAUNCH_KEYWORDS = {
    **dict.fromkeys(("global_size", "global_offset", "ignore", "max_steps")),
    "engine": "auto",
    "check": False,
}
_UNROLLING = tuple(f"--unroll {factor}" for factor in (1, 2, 4, 8, 16))
_CLANGS_SWITCHES: tuple[tuple[str, ...], ...] = (("-O2",), _UNROLLING)
_OUR_SWITCHES: tuple[tuple[str, ...], ...] = (
    ("-fno-alias",),
    ("--arrays registers", "--arrays scratch"),
    ("--calls keep", "--calls inline"),
    _UNROLLING,
    ("--schedule instructions", "--schedule registers"),
)
"""A variant takes at most one from each row."""
_OUR_ROUNDING = ("--reassociate", "-cl-fast-relaxed-math")
_TRITONS_CHOICES = {"num_warps": (1, 2, 4, 8, 16), "num_stages": (1, 2, 3)}
_GROUPS: dict[int, list[Sizes]] = {
    1: [(64,), (128,), (256,), (512,), (1024,)],
    2: [(8, 8), (16, 8), (16, 16), (32, 8), (64, 1), (64, 4), (256, 1), (4, 64), (32, 32)],
    3: [(4, 4, 4), (8, 8, 4), (16, 4, 4), (16, 16, 1), (32, 4, 2), (64, 4, 1)],
}
_WORTH_KEEPING = 1.01


@dataclass(frozen=True)
class _Choice:
    options: str = ""
    local_size: Sizes | None = None
    constants: Mapping[str, object] = field(default_factory=dict)


class _Search:
    def __init__(
        self, kernel: Kernel, args: Sequence[object], keywords: dict[str, Any], tolerance: object
    ) -> None:
        self._kernel, self._subject, self._tolerance = kernel, subject_of(kernel), tolerance
        self._launch = {name: keywords.pop(name, usual) for name, usual in _LAUNCH_KEYWORDS.items()}
        self._best = _Choice(local_size=keywords.pop("local_size", None))
        self._arguments = Snapshot(args, keywords)
        self._referee = Referee(True, None, tolerance)
        self._seconds = math.inf
        self._seen: set[object] = set()
        """The machine code and the group size of each variant so far."""
        self.rows: list[SweepRow] = []

    def run(self) -> Sweep:
        trial, outcome = self._trial(self._best), Outcome()
        trial.fill(outcome)  # The kernel as it is must work, so its error is the caller's.
        if outcome.error:
            raise LaunchError(f"'{self._kernel.name}' has a finding to fix first:\n{outcome.error}")
        assert outcome.sizes
        if self._subject.job.language != "triton":
            self._best = _Choice(local_size=outcome.sizes[1])
        self._add(self._best, trial, outcome)
        rounds = list(self._rounds(outcome.sizes[0]))
        done, total = 0, sum(map(len, rounds))
        with closing(ProgressBar("tune", "variants")) as bar:
            for changes in rounds:
                start = self._best
                for change in changes:
                    self._try(_changed(start, change))
                    bar.show(done := done + 1, total)
        return self.result()

    def result(self) -> Sweep:
        is_triton = self._subject.job.language == "triton"
        axes = list(_TRITONS_CHOICES) if is_triton else ["options", "local_size"]
        if is_triton:
            self.rows = [replace(r, constants=dict.fromkeys(axes) | r.constants) for r in self.rows]
        return Sweep(self.rows, axes, is_compared=True, is_search=True)

    def _rounds(self, global_size: Sizes) -> Iterator[list[_Choice]]:
        job = self._subject.job
        if job.language == "triton":
            for name, values in _TRITONS_CHOICES.items():
                yield [_Choice(constants={name: value}) for value in values]
            return
        is_clangs = job.language in CLANG_LANGUAGES
        if job.source.text and job.language != "isa":
            rounding = ("--use_fast_math",) if is_clangs else _OUR_ROUNDING
            switches = _CLANGS_SWITCHES if is_clangs else _OUR_SWITCHES
            rows: list[tuple[str, ...]] = [] if self._tolerance is None else [rounding]
            rows += switches
            for row in rows:
                yield [_Choice(options) for options in row]
        binary = self._trial(self._best).built()._binary
        is_fixed = binary.signature.group_size and job.language not in PYTHON_LANGUAGES
        if not (is_fixed or binary.signature.is_pixel_shader):
            most = binary.chip.max_group_size
            most = most if job.language in PYTHON_LANGUAGES else binary.max_group_size or most
            groups = (each for each in _GROUPS[len(global_size)] if math.prod(each) <= most)
            yield [_Choice(local_size=g) for g in groups if not any(map(mod, global_size, g))]

    def _trial(self, choice: _Choice) -> Trial:
        words = tuple(shlex.split(choice.options))
        recipe = Recipe(self._kernel.name, self._kernel._chip, words, choice.local_size)
        launch = self._launch | {"local_size": choice.local_size}
        return Trial(self._subject, recipe, self._arguments, choice.constants, frozenset(), launch)

    def _try(self, choice: _Choice) -> None:
        trial = self._trial(choice)
        try:
            if (trial.built()._binary.code, choice.local_size) in self._seen:
                return  # The switch changes nothing in this kernel.
        except Error:
            pass  # The trial makes a row of it.
        self._add(choice, trial, trial.run())

    def _add(self, choice: _Choice, trial: Trial, outcome: Outcome) -> None:
        mismatch = None if outcome.error else self._referee.against_first(outcome.outputs)
        self._seen.add((outcome.code, choice.local_size))
        chip, profile = self._kernel._chip, outcome.profile
        global_size, local_size = outcome.sizes or (None, choice.local_size)
        row = SweepRow(
            *(self._kernel.name, chip.name, chip.card.name, choice.options),
            defines={},
            constants=dict(choice.constants),
            global_size=global_size,
            local_size=local_size,
            stats=outcome.stats,
            profile=profile,
            error=outcome.error,
            mismatch=mismatch,
            _build=trial.builder(),
        )
        self.rows.append(row)
        is_right = not (outcome.error or mismatch)
        if profile and is_right and profile.seconds * _WORTH_KEEPING < self._seconds:
            self._best, self._seconds = choice, profile.seconds


def _changed(choice: _Choice, change: _Choice) -> _Choice:
    return _Choice(
        f"{choice.options} {change.options}".strip(),
        change.local_size or choice.local_size,
        {**choice.constants, **change.constants},
    )


def tune(
    kernel: Kernel, args: Sequence[object], keywords: dict[str, Any], tolerance: float | None
) -> Sweep:
    search = _Search(kernel, args, keywords, tolerance)
    try:
        return search.run()
    except KeyboardInterrupt as interrupt:
        if not search.rows:
            raise interrupt.with_traceback(None) from None
        raise Interrupted(search.result()) from None
