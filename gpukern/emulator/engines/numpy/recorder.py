"""Keeps the records of a batch's traced waves, by the rule in `emulator/trace.py`.

Values never change in place, so it only holds on to them. Writing them into the logs can wait.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gpukern.emulator.engines.numpy.values import Lanes, is_uniform
from gpukern.emulator.engines.numpy.wave_set import WaveSet, spread
from gpukern.emulator.lanes import ir
from gpukern.emulator.trace import PREFIX_WORDS, Integers, Trace

_LONGEST_STRETCH = 1 << 12
"""How many words of one wave's records are held before they go to the trace."""


class Recorder:
    def __init__(self, trace: Trace, groups: Sequence[int]) -> None:
        self.trace = trace
        first, stop = (bisect_left(trace.groups, end) for end in (groups[0], groups[-1] + 1))
        traced = [number for number in range(first, stop) if trace.groups[number] in groups]
        self.is_idle = not traced
        self._first_waves = np.full(len(groups), -1)
        """For each group of the batch; negative if it is not traced."""
        for number in traced:
            self._first_waves[groups.index(trace.groups[number])] = number * trace.waves_per_group
        self._group: Lanes = None
        self._slot: Lanes = None
        self._rows: Integers | None = None
        """The traced ones along the wave set's first axis, unless all are."""
        self._stretch = _Stretch(np.empty((0, 0), np.int64))
        self._notes: list[tuple[ir.Note, Lanes]] = []

    def note(self, wave_set: WaveSet, note: ir.Note, value: Lanes) -> None:
        if self._follows(wave_set):
            has_rows = self._rows is not None and not is_uniform(value) and len(value) > 1
            self._notes.append((note, value.take(self._rows, 0) if has_rows else value))

    def close(self, wave_set: WaveSet, record: ir.Record) -> None:
        if self._follows(wave_set):
            self._stretch.records.append((record, self._notes))
            self._stretch.words += record.words
            self._notes = []
            if self._stretch.words > _LONGEST_STRETCH:
                self.flush()

    def flush(self) -> None:
        if self._stretch.records:
            self.trace.defer(self._stretch.write, self._stretch.words)
            self._stretch = _Stretch(self._stretch.waves)

    def _follows(self, wave_set: WaveSet) -> bool:
        """Whether any wave of the wave set is traced."""
        if wave_set.group is not self._group or wave_set.slot is not self._slot:
            self.flush()
            self._group, self._slot = wave_set.group, wave_set.slot
            firsts = self._first_waves[wave_set.group]
            rows = (firsts.ravel() >= 0).nonzero()[0]
            self._rows = rows if len(rows) < len(firsts) else None
            self._stretch = _Stretch((firsts + wave_set.slot)[rows, :, 0])
        return bool(self._stretch.waves.size)


@dataclass
class _Stretch:
    """What the traced waves of one wave set did while it held together."""

    waves: Integers
    """The numbers of the waves' logs, along the wave set's first two axes."""
    words: int = 0
    records: list[tuple[ir.Record, list[tuple[ir.Note, Lanes]]]] = field(default_factory=list)

    def write(self, trace: Trace) -> None:
        waves = self.waves.ravel()
        tallies = trace.tallies[waves]
        numbers, sizes, quotas, times = self._columns()
        # While a log is within its prefix it has dropped nothing, so all that came before count.
        is_kept = tallies[:, :1] + (sizes.cumsum() - sizes) < PREFIX_WORDS
        is_kept |= tallies[:, 1 + numbers] + times <= quotas
        wanted = is_kept.any(axis=0).nonzero()[0]
        if wanted.size:
            are_kept = is_kept[:, wanted].repeat(sizes[wanted], axis=1)
            ends = tallies[:, :1] + are_kept.cumsum(axis=1)
            places = (waves * trace.layout.log_words + trace.layout.header_words)[:, np.newaxis]
            trace.logs.put((places + ends - 1)[are_kept], self._words(wanted)[are_kept])
            tallies[:, 0] = ends[:, -1]
        tallies[:, 1:] += np.bincount(numbers, minlength=tallies.shape[1] - 1)
        trace.tallies[waves] = tallies

    def _columns(self) -> Integers:
        """For each record: its number, size and quota, and how often its block has run so far."""
        times: dict[int, int] = {}
        rows = []
        for record, _ in self.records:
            times[record.number] = times.get(record.number, 0) + 1
            rows.append((record.number, record.words, record.quota, times[record.number]))
        return np.array(rows).T

    def _words(self, wanted: Integers) -> Lanes:
        """These of its records, end to end, with a row for each wave."""
        records, shape = [self.records[index] for index in wanted.tolist()], self.waves.shape
        words = np.empty((*shape, sum(record.words for record, _ in records)), np.uint32)
        start = 0
        for record, notes in records:
            words[:, :, start] = record.number
            for note, value in notes:
                at = start + note.at
                if value.itemsize > words.itemsize:
                    words[:, :, at : at + 2] = spread(value, (*shape, 1)).view(np.uint32)
                else:
                    words[:, :, at : at + note.lanes] = value
            start += record.words
        return words.reshape(self.waves.size, start)
