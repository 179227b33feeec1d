"""The first waves of one compute unit, a row each, coloured by what they do or wait for."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby

from gpukern.core.words import counted
from gpukern.timing.profile import STALLS, Profile, WaveTimeline
from gpukern.views.links import Links
from gpukern.views.markup import Html, joined, note, strip, strip_label, tag
from gpukern.views.stalls import MEANINGS, key
from gpukern.views.view import Detail

_WIDTH, _PITCH = 780, 13
_Activity = tuple[str, int | None]
"""A span's kind, and for a stall the address of the instruction that waits."""


def timeline(profile: Profile, links: Links, detail: Detail) -> Html:
    most, columns = (12, 130) if detail.is_saved else (24, 390)
    waves = [wave for wave in profile.timeline if wave.spans][:most]
    if not waves:
        return note("No wave ran.")
    end = max(wave.spans[-1].end for wave in waves)
    strokes: dict[_Activity, list[str]] = defaultdict(list)
    shapes = []
    names = [f"group {wave.group}, wave {wave.wave}" for wave in waves]
    for row, (wave, name) in enumerate(zip(waves, names, strict=True)):
        x, y = 0, row * _PITCH + 7
        shapes.append(strip_label(name, 0, y + 4, "end", -6))
        for activity, run in groupby(_sampled(wave, end, columns)):
            length = len(list(run)) * _WIDTH // columns
            strokes[activity or ("", None)].append(f"M{x} {y}h{length}")
            x += length
    strokes.pop(("", None), None)
    shapes += (_path(activity, "".join(parts), links) for activity, parts in strokes.items())
    bottom = len(waves) * _PITCH + 16
    shapes += [strip_label("0", 0, bottom), strip_label(f"{end:,} cycles", 1, bottom, "end")]
    margins = (7 * max(map(len, names)), 0)
    kinds = {kind for kind, _ in strokes}
    keys = (key(kind, kind) for kind in MEANINGS if kind in kinds)
    cut = " The waves go on beyond the right edge." * any(wave.is_cut for wave in waves)
    return joined(
        [
            strip((_WIDTH, bottom + 4), margins, "A timeline of waves", *shapes),
            tag("div.gk-legend", joined(keys, " ")),
            note(
                f"An estimate of the first {counted(len(waves), 'wave')} on one compute unit.{cut}"
            ),
        ]
    )


def _sampled(wave: WaveTimeline, end: int, columns: int) -> Iterator[_Activity | None]:
    """What takes up most of each column."""
    tallies: list[Counter[_Activity]] = [Counter() for _ in range(columns)]
    for span in wave.spans:
        activity = (span.kind, span.address if span.kind in STALLS else None)
        start, stop = span.start * columns, span.end * columns
        for column in range(start // end, min(columns, -(-stop // end))):
            tallies[column][activity] += min(stop, (column + 1) * end) - max(start, column * end)
    return (tally.most_common(1)[0][0] if tally else None for tally in tallies)


def _path(activity: _Activity, outline: str, links: Links) -> Html:
    kind, address = activity
    title = MEANINGS[kind] + ("" if address is None else f", at {links.where(address)}")
    width = _PITCH - (1 if kind == "ack" else 4)
    return tag(
        f"path.span.{kind}", tag("title", title), d=outline, stroke_width=width, data_to=address
    )
