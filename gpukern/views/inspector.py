"""The output of a kernel cell: its counts, the linked listings, and the reasons behind them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from gpukern.core.languages import CLANG_LANGUAGES, FOREIGN_LANGUAGES
from gpukern.core.options import FLAGS
from gpukern.families import targets
from gpukern.views import changes, explanation, panes
from gpukern.views.facts import flags, headline
from gpukern.views.graph import control_flow
from gpukern.views.links import Links
from gpukern.views.markup import Html, joined, note, section, tag
from gpukern.views.passes import passes
from gpukern.views.pressure import Pressure, registers
from gpukern.views.view import Build, Detail, View, enough_of

_SWITCHES = ("-O0", "-fno-alias", "--single-uav", "--reassociate", "--distribute")
_SWITCHES_WITH_CHOICES = ("--calls", "--schedule", "--arrays")
_CLANGS_SWITCHES = ("-O0", "-O1", "--use_fast_math")


def _switches(language: str) -> list[str]:
    if language in FOREIGN_LANGUAGES:
        return list(_CLANGS_SWITCHES) if language in CLANG_LANGUAGES else []
    chosen = (flag for flag in FLAGS if flag.name in _SWITCHES_WITH_CHOICES)
    choices = (f"{flag.name} {choice}" for flag in chosen for choice in flag.metavar.split("|"))
    return [*_SWITCHES, *choices]


@dataclass
class Inspector(View):
    build: Build
    original: Build | None = None
    """The notebook's own kernel, once the controls have compiled another."""
    wants_passes: bool = False

    def after(self, request: Mapping[str, Any]) -> View:
        if request.get("do") == "passes":
            return replace(self, wants_passes=True)
        original = self.original or self.build
        build = original.rebuilt(str(request.get("target")), str(request.get("options")))
        return (
            Inspector(original) if flags(build) == flags(original) else Inspector(build, original)
        )

    @cached_property
    def pressure(self) -> Pressure:
        return Pressure(self.build.binary)

    def abridged(self, detail: Detail) -> Inspector:
        original = self.original and enough_of(self.original, detail)
        return replace(self, build=enough_of(self.build, detail), original=original)

    def render(self, detail: Detail) -> Html:
        return self.abridged(detail)._page(detail)

    def _page(self, detail: Detail) -> Html:
        build, links = self.build, Links(self.build.binary)
        waits = build.disassembly.stats.ack_waits
        passes_detail = detail if detail.is_saved else Detail.FIRST
        parts = [
            headline(build, self.original),
            "" if detail.is_saved else self._controls(),
            self._caveat(),
            section("Code", self._code(links, detail), is_open=True),
            section("Registers", registers(self.pressure, links)),
            section(
                "Stalls and remarks" if waits else "Remarks",
                explanation.cards(build, links, detail),
            ),
            section("Control flow", control_flow(build, links, detail)),
            section("Passes", passes(build, Detail.WHOLE if self.wants_passes else passes_detail)),
        ]
        return joined(parts)

    def _caveat(self) -> Html | str:
        if self.original is None:
            return ""
        name, built = self.build.binary.signature.name, flags(self.original)
        return note(f"Changes are marked. In the notebook, {name} is still built for {built}.")

    def _code(self, links: Links, detail: Detail) -> Html:
        build, listing = self.build, self.listing(links, detail, "Machine code")
        if build.language == "isa":
            return panes.side_by_side(listing)
        shown = [panes.source_pane(build, links, detail)]
        if build.module and build.language != "il":
            shown.append(panes.il_pane(build.module, links, detail))
        return panes.side_by_side(panes.stack(*shown, unfolds=True), listing)

    def listing(self, links: Links, detail: Detail, title: str) -> Html:
        """With the live registers in the margin, and what is not in `original` marked."""
        live, gprs = self.pressure.beside(self.build.disassembly.rows), self.build.binary.gprs
        meters = [
            panes.meter(count / gprs, f"{count:>3}") for count in range(self.pressure.peak + 1)
        ]
        changed = changes.new_instructions(self.original, self.build) if self.original else ()
        heading = joined([title, tag("span.gk-dim", " · live registers in the margin")])
        return panes.isa_pane(
            self.build, links, detail, lambda row: meters[live[row]], heading, changed
        )

    def _controls(self) -> Html:
        chip = self.build.binary.chip.label
        is_foreign = self.build.language in FOREIGN_LANGUAGES
        compiled_for = (
            n for n, each in targets.items() if each.pointer_bits == 64 or not is_foreign
        )
        labels = dict.fromkeys([*compiled_for, (self.original or self.build).binary.chip.label])
        chips = (tag("option", name, selected=name == chip or None) for name in labels)
        menu = [tag("option", each) for each in _switches(self.build.language)]
        return tag(
            "form.gk-controls",
            tag("select", *chips, name="target", aria_label="Chip"),
            tag(
                "input",
                name="options",
                value=self.build.options,
                placeholder="options",
                aria_label="Options",
                spellcheck="false",
            ),
            tag(
                "select",
                tag("option", "Toggle an option…", value=""),
                *menu,
                name="switch",
                aria_label="Toggle an option",
                hidden=not menu or None,
            ),
        )
