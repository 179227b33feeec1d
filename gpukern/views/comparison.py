"""Two kernels, or two runs, side by side."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from gpukern.core.words import duration
from gpukern.runtime.facts import summary
from gpukern.timing.advice import bound, why_slower
from gpukern.timing.profile import STALLS, Profile
from gpukern.views import advice, explanation, panes
from gpukern.views.diff import diff
from gpukern.views.facts import flags, headline
from gpukern.views.inspector import Inspector
from gpukern.views.links import Links
from gpukern.views.markup import Html, joined, note, section, table, tag
from gpukern.views.pressure import registers
from gpukern.views.roofline import against_peak, roofline
from gpukern.views.run import RunView
from gpukern.views.stalls import bar, legend
from gpukern.views.timeline import timeline
from gpukern.views.view import Build, Detail, View, enough_of


def _titles(a: Build, b: Build) -> list[str]:
    titles = [f"{each.binary.signature.name} for {flags(each)}" for each in (a, b)]
    return titles if titles[0] != titles[1] else [f"{titles[0]} (first)", f"{titles[1]} (second)"]


def _links(a: Build, b: Build) -> tuple[Links, Links]:
    """Ties the two builds' source lines together. Their addresses mean nothing to each other."""
    first, second = Links(a.binary), Links(b.binary)
    second.files = first.files
    return first, second


def _sides(titles: list[str], *parts: Html, is_wide: bool = False) -> Html:
    pairs = enumerate(zip(titles, parts, strict=True))
    sides = (
        tag("div", tag("div.gk-title", title), part, data_side=n) for n, (title, part) in pairs
    )
    return tag("div.gk-sides" + ".gk-wide" * is_wide, *sides)


def _halved(detail: Detail) -> Detail:
    return Detail.SAVED_PAIR if detail is Detail.SAVED else detail


def _bundles(sides: list[tuple[Inspector, Links]], titles: list[str], detail: Detail) -> Html:
    """VLIW code as grids. They repeat the diff's instructions, so a saved notebook has none."""
    if detail.is_saved or not any(view.build.disassembly.stats.bundles for view, _ in sides):
        return Html()
    rows = detail if detail is Detail.WHOLE else Detail.SAVED_LEAST
    listings = (
        tag("div.gk-stack", view.listing(links, rows, title), data_side=n)
        for n, ((view, links), title) in enumerate(zip(sides, titles, strict=True))
    )
    marked = note("Marked instructions have no counterpart on the other side.")
    return section("Bundles", panes.side_by_side(*listings), marked)


@dataclass(repr=False)
class KernelComparison(View):
    first: Build
    second: Build

    def __repr__(self) -> str:
        pairs = (
            (each, f" with {each.options}" * bool(each.options.words))
            for each in (self.first, self.second)
        )
        return "\n".join(f"<Kernel {summary(build.binary)}>{options}" for build, options in pairs)

    def render(self, detail: Detail) -> Html:
        detail = _halved(detail)
        a, b = enough_of(self.first, detail), enough_of(self.second, detail)
        titles, both = _titles(a, b), _links(a, b)
        sides = list(zip((Inspector(a, b), Inspector(b, a)), both, strict=True))
        pressures = (registers(view.pressure, links) for view, links in sides)
        remarks = (explanation.cards(view.build, links, detail) for view, links in sides)
        parts = [
            headline(a),
            headline(b, a),
            section("Code", diff((a, b), both, titles, detail), is_open=True),
            _bundles(sides, titles, detail),
            section("Registers", _sides(titles, *pressures, is_wide=True)),
            section("Remarks", _sides(titles, *remarks)),
        ]
        return joined(parts)


@dataclass(repr=False)
class RunComparison(View):
    first: RunView
    second: RunView

    def __repr__(self) -> str:
        titles = _titles(self.first.build, self.second.build)
        a, b = self.first.run.profile, self.second.run.profile
        pairs = zip(titles, (a, b), strict=True)
        times = (f"{title}: {duration(each.seconds)}" for title, each in pairs)
        lines = [*times, self._verdict()]
        for place, view in (("first", self.first), ("second", self.second)):
            for each in view.run.advice:
                line = f", line {each.line}" * bool(each.line)
                lines.append(f"Advice for the {place}{line}: {each.cure} (about {each.gain}).")
        return "\n".join(lines)

    def _verdict(self) -> str:
        a, b = self.first.run.profile.seconds, self.second.run.profile.seconds
        if not (a and b):
            return "One of the launches ran nothing."
        if abs(a / b - 1) < 0.01:
            return "By estimate, the two take the same time."
        way = "faster" if b < a else "slower"
        ratio = f"By estimate, the second is {max(a / b, b / a):.3g} times {way}"
        slow, fast = (self.first, self.second) if b < a else (self.second, self.first)
        left = {each.kind: each.speedup for each in fast.run.advice}
        cured = [each for each in slow.run.advice if each.speedup > 1.2 * left.get(each.kind, 0)]
        chips = slow.build.binary.chip, fast.build.binary.chip
        reason = why_slower(slow.run.profile, fast.run.profile, chips, cured)
        return f"{ratio}, because {'the first' if b < a else 'it'} {reason}."

    def render(self, detail: Detail) -> Html:
        views, detail = (self.first, self.second), _halved(detail)
        profiles = [view.run.profile for view in views]
        head = tag("div.gk-head", tag("strong", self._verdict()))
        if not all(each.cycles for each in profiles):
            return head
        titles = _titles(self.first.build, self.second.build)
        links = _links(self.first.build, self.second.build)
        listings = (view.listing(each, detail) for view, each in zip(views, links, strict=True))
        instructions = section("Instructions", _sides(titles, *listings, is_wide=True))
        longest = max(each.seconds for each in profiles)
        bars = (_total(each, longest) for each in profiles)
        figures = table(["Estimate", *titles], _figures(*profiles))
        rates = tag("div.gk-rates", figures, roofline(profiles, titles))
        cards = (advice.cards(view.run, each) for view, each in zip(views, links, strict=True))
        waves = (timeline(*pair, detail) for pair in zip(profiles, links, strict=True))
        parts = [
            head,
            section("Time", _sides(titles, *bars, is_wide=True), rates, is_open=True),
            section("Advice", _sides(titles, *cards), is_open=True),
            instructions,
            section("Waves", _sides(titles, *waves, is_wide=True)),
        ]
        return joined(parts)


def _total(profile: Profile, longest_seconds: float) -> Html:
    full_width = round(profile.cycles * longest_seconds / profile.seconds)
    return joined([tag("div.gk-total", bar(profile, full_width)), legend(profile)])


def _figures(*profiles: Profile) -> Iterator[list[str]]:
    yield ["Time", *(duration(each.seconds) for each in profiles)]
    yield ["Bound by", *map(bound, profiles)]
    if any(each.flops for each in profiles):
        yield ["GFLOP/s", *(against_peak(each.gflops, each.peak_gflops) for each in profiles)]
    yield ["GB/s", *(against_peak(each.gbs, each.peak_gbs) for each in profiles)]
    if any(fills := [each.slot_fill for each in profiles]):
        yield ["VLIW slots filled", *(f"{each:.0%}" if each else "" for each in fills)]
    yield ["Lanes on", *(f"{each.lane_utilization:.0%}" for each in profiles)]
    rows = {
        "Cycles": [each.cycles for each in profiles],
        **{f"Stalled: {reason}": [each.stalls[reason] for each in profiles] for reason in STALLS},
        "Waves that a SIMD can hold": [each.occupancy for each in profiles],
        "Bytes moved, in whole cache lines": [each.bytes_moved for each in profiles],
        "Cycles of bank conflicts, summed over all compute units": [
            each.lds_conflicts for each in profiles
        ],
    }
    yield from ([name, *(f"{n:,}" for n in pair)] for name, pair in rows.items() if any(pair))
