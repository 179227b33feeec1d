"""The passes that make freshly lifted code ready for an engine."""

from __future__ import annotations

from gpukern.emulator.lanes.denormals import drop_needless_flushes
from gpukern.emulator.lanes.ir import Function
from gpukern.emulator.lanes.notes import add_notes
from gpukern.emulator.lanes.prune import prune
from gpukern.emulator.sanitizer import Outline
from gpukern.emulator.trace import Layout


def finish(function: Function) -> Layout:
    layout = Layout(add_notes(function), function.wave_size)
    prune(function)
    drop_needless_flushes(function)
    return layout


def outlined(function: Function, has_tags: bool) -> tuple[Function, Outline, Layout]:
    """Finishes it for the sanitizer, which must first note what the passes lose."""
    outline = Outline.of(function, has_tags)
    return function, outline, finish(function)
