"""The sanitizer's findings, as cards."""

from __future__ import annotations

from collections.abc import Sequence

from gpukern.core.diagnostics import Location
from gpukern.core.words import counted
from gpukern.emulator import Finding
from gpukern.runtime.run import verdict
from gpukern.views.links import Links
from gpukern.views.markup import Html, joined, note, quoted, tag
from gpukern.views.view import Detail

_TITLES = {
    "barrier": "Divergent barrier",
    "race": "Data race",
    "uninitialized": "Uninitialised value",
    "lockstep": "Relies on lockstep",
}


def pill(findings: Sequence[Finding]) -> Html:
    title = "The sanitizer looked for races, uninitialised values and divergent barriers"
    return tag("span.gk-pill" + ".w" * bool(findings), verdict(findings), title=title)


def cards(findings: Sequence[Finding], links: Links, detail: Detail) -> Html:
    limit = detail.value // 10
    shown = [card(each, links) for each in findings[:limit]]
    if len(findings) > limit:
        shown.append(tag("p.gk-dim", "… run.findings has the rest", data_cut=True))
    advice = note("To silence one that is meant, pass its buffer or its line in ignore=[...].")
    return joined([*shown, advice])


def card(finding: Finding, links: Links | None = None, *more: object) -> Html:
    """With `links`, its lines lead to the listing."""
    subject = f": {finding.buffer}" if finding.buffer else ""
    times = tag("span.gk-dim", f" ({counted(finding.count, 'case')})")
    parts = [
        tag("div", tag("strong", _TITLES[finding.kind], subject), times),
        tag("div", finding.message[0].upper(), finding.message[1:], "."),
    ]
    here, there = finding.location, finding.other_location
    places = [each for each in (here, there) if each]
    lines = {(each.file.name, each.line): each for each in places}
    if lines:
        parts.append(tag("pre.gk-code", *(_line(lines[key], links) for key in sorted(lines))))
    parts.append(tag("div", tag("span.gk-dim", "Cure: "), finding.hint, "."))
    return tag("div.gk-card.w", *parts, *more)


def _line(location: Location, links: Links | None) -> Html:
    number = tag("span.c", f"line {location.line:<5}")
    return tag("span.r", number, quoted(location), "\n", data_s=links and links.line(location))
