"""The debugger's page: its controls, the mask, the code around the wave, and what it holds."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from gpukern.core.abi import TAG_UNIT, Aperture
from gpukern.core.binary import Space
from gpukern.core.diagnostics import SourceFile
from gpukern.emulator.memory import Region
from gpukern.runtime.debugging import Debugger
from gpukern.runtime.debugging.scene import Scene
from gpukern.views import findings, highlight, lanes, lds, panes
from gpukern.views.facts import flags
from gpukern.views.lanes import FORMATS, Column, Line
from gpukern.views.markup import Html, asset, joined, note, section, table, tag
from gpukern.views.view import Detail, View

_MOVES = {
    "restart": ("Restart", "Home"),
    "run_back": ("◀◀ Run back", "PageUp"),
    "back_line": ("◀ Line", "ArrowUp"),
    "back": ("◁ Instruction", "ArrowLeft"),
    "step": ("Instruction ▷", "ArrowRight"),
    "step_line": ("Line ▶", "ArrowDown"),
    "run": ("Run ▶▶", "PageDown"),
}
"""The button and the key for each method of the debugger."""
_MOST_PARTS = 16
"""The most elements or fields shown of one variable."""
_SPACES: dict[int, Space] = {Aperture.LOCAL: Space.LOCAL, Aperture.PRIVATE: Space.PRIVATE}
"""By a pointer's high word."""
_ROWS_IN_SIGHT = 12
"""Static HTML cannot scroll to where the wave is."""


@dataclass
class DebuggerView(View):
    debugger: Debugger
    format: str = "int"

    def after(self, request: Mapping[str, Any]) -> View:
        action, value = request.get("do"), request.get("value", "")
        if action in _MOVES:
            getattr(self.debugger, action)()
        elif action == "follow":
            ids = re.findall(r"[^\s(),]+", value)
            item = tuple(int(n) if n.isascii() and n.isdigit() else n for n in ids)
            self.debugger.follow(item[0] if len(item) == 1 else item)
        elif action == "finding":
            self.debugger.go_to(self.debugger.findings[value])
        elif action == "fault":
            self.debugger.follow(tuple(value)).run()
        elif action == "line":
            scene = self.debugger._scene()
            scene.at_lines.symmetric_difference_update([(_shown_file(scene), value)])
        elif action == "address":
            self.debugger._scene().at_addresses.symmetric_difference_update([value])
        return replace(self, format=value) if action == "format" else self

    def render(self, detail: Detail) -> Html:
        return _Page(self.debugger, self.format, detail).whole()


def _shown_file(scene: Scene) -> SourceFile:
    if scene.location:
        return scene.location.file
    return next(file for lines in scene.starts.values() for file, _ in lines)


def _asking(name: str, text: object, action: str, value: object = "", **more: object) -> Html:
    """An element that sends a request when it is clicked."""
    return tag(name, text, data_ask=json.dumps({"do": action, "value": value}), **more)


def _item_name(item: tuple[int, ...]) -> str:
    return ",".join(map(str, item))


class _Page:
    def __init__(self, debugger: Debugger, format: str, detail: Detail) -> None:
        self.debugger, self.format, self.is_live = debugger, format, not detail.is_saved
        self.scene = debugger._scene()
        self.stepper, self.binary = self.scene.stepper, self.scene.build.binary
        self.items = list(map(_item_name, debugger.work_items))
        culprit = debugger.fault or debugger.finding
        marks = {debugger.work_item: "gk-followed"}
        marks |= {culprit.work_item: "gk-culprit"} if culprit and culprit.work_item else {}
        pairs = zip(debugger.mask.tolist(), debugger.work_items, strict=False)
        self.columns = [Column(is_on, marks.get(item, "")) for is_on, item in pairs]
        self.room = detail.value // (1 if self.is_live else 10)
        """The rows that each pane may show."""

    def whole(self) -> Html:
        fault, has_variables = self.debugger.fault, self.scene.build.options.keeps_variables
        has_source = self.scene.starts and self.scene.build.language != "isa"
        parts = [
            tag("style", Html(asset("debugger.css"))),
            self._headline(),
            self._controls() if self.is_live else "",
            tag("pre.gk-error.gk-fault", fault, role="alert") if fault else "",
            *map(findings.card, self.scene.found),
            self._mask(),
            panes.side_by_side(*([self._source()] if has_source else []), self._listing()),
            section("Variables", self._variables(), is_open=True) if has_variables else "",
            section("Registers", self._formats(), self._registers(), is_open=not has_variables),
            section("LDS", self._lds()) if self.scene.lds else "",
            section(f"Outstanding ({len(self._outstanding())})", self._accesses()),
            self._findings(),
        ]
        return tag("div.gk-debugger", *parts)

    def _headline(self) -> Html:
        name, where = self.binary.signature.name, f"for {flags(self.scene.build)}"
        wave = f"wave {self.stepper.slot} of group {self.stepper.group}"
        status = tag("span.gk-pill", self.scene.status, role="status")
        heads = [tag("strong", name), tag("span.gk-dim", where), tag("span.gk-pill", wave), status]
        if checked := self.scene.checked:
            heads.append(tag("span.gk-pill" + ".w" * (not checked.is_clean), checked.verdict))
        return tag("div.gk-head", joined(heads, " "))

    def _controls(self) -> Html:
        buttons = (
            _asking("button", text, action, data_key=key, title=f"Key: {key}")
            for action, (text, key) in _MOVES.items()
        )
        followed = self.items[self.stepper.lane]
        field = _asking("input", "", "follow", size=8, spellcheck="false", placeholder=followed)
        return tag("div.gk-moves", *buttons, tag("label", "Follow work-item ", field))

    def _formats(self) -> Html | str:
        buttons = (
            _asking("button", each, "format", each, aria_pressed=str(each == self.format).lower())
            for each in FORMATS
        )
        return tag("div.gk-moves", *buttons) if self.is_live else ""

    def _mask(self) -> Html:
        lamps = (
            tag(f"i.{'on' * is_on}.{mark}", title=item if self.is_live else None)
            for item, (is_on, mark) in zip(self.items, self.columns, strict=True)
        )
        words = f"{sum(each.is_on for each in self.columns)} of {self.binary.wave_size} lanes on"
        return tag("div.gk-mask", tag("span", *lamps, role="img", aria_label=words), words)

    # Code.

    def _dot(self, is_set: bool, action: str, value: int) -> Html:
        name = "span.gk-dot" + ".set" * is_set
        if not self.is_live:
            return tag(name, "●")
        return _asking(name, "●", action, value, title="Set or clear a breakpoint")

    def _around(self, middle: int, whole: range) -> range:
        room = self.room if self.is_live else _ROWS_IN_SIGHT
        start = max(whole.start, min(middle - room // 2, whole.stop - room))
        return range(start, min(whole.stop, start + room))

    def _source(self) -> Html:
        file, now = _shown_file(self.scene), self.scene.location and self.scene.location.line
        stops = {n for lines in self.scene.starts.values() for each, n in lines if each == file}
        near = {*stops, now or min(stops)}
        numbers = self._around(now or max(near), range(max(1, min(near) - 2), max(near) + 2))
        lines = highlight.lines_of(file, numbers, self.scene.build.language)
        rows = []
        for number, line in zip(numbers, lines, strict=False):
            is_set = (file, number) in self.scene.at_lines
            dot = self._dot(is_set, "line", number) if number in stops else tag("span.gk-gap", " ")
            rows.append(_row(number == now, dot, tag("span.g", f"{number:>3} "), line))
        return panes.pane("Source", "gk-listed", rows)

    def _listing(self) -> Html:
        addresses, now = list(self.scene.steps), self.stepper.address
        middle = len(addresses) if now is None else addresses.index(now)
        rows = []
        for address in (addresses[n] for n in self._around(middle, range(len(addresses)))):
            step = self.scene.steps[address]
            # The brief form lacks the bundle and the slot, which an operand such as PV1.z names.
            codes = ((row.brief if row.slot is None else row.text, row.meaning) for row in step)
            text = joined((highlight.assembly(*each) for each in codes), "\n      ")
            if self._keeps_a_variable(address):
                text = tag("span.gk-faint", text, title="It keeps a variable for the debugger")
            dot = self._dot(address in self.scene.at_addresses, "address", address)
            rows.append(_row(address == now, dot, tag("span.g", f"{address:04x} "), text))
        return panes.pane("Machine code", "gk-listed.gk-isa", rows)

    def _keeps_a_variable(self, address: int) -> bool:
        intended = self.binary.intended.get(address)
        return getattr(intended, "name", "").startswith("(r")

    # Contents.

    def _across_lanes(self, lines: Sequence[Line]) -> Html:
        shown = [line._replace(cells=line.cells[: len(self.items)]) for line in lines[: self.room]]
        grid = lanes.grid(Line("work-item", self.items, "c"), shown, self.columns)
        return joined([grid, lanes.left_out(len(lines) - self.room, "rows")])

    def _variables(self) -> Html:
        lines = list(self._variable_lines())
        return self._across_lanes(lines) if lines else note("No variable has a value yet.")

    def _variable_lines(self) -> Iterator[Line]:
        in_lds = {each.name for each in self.binary.variables if each.space is Space.LOCAL}
        for name, (values, per_lane, is_pointer) in self.scene.variables.items():
            if name in in_lds and not per_lane and values.ndim:
                yield Line(name, ["see LDS"], "c")
                continue
            parts = lanes.parts(name, values, skip=per_lane)
            for part, numbers in islice(parts, _MOST_PARTS):
                texts = lanes.as_text(numbers)
                yield Line(part, list(map(self._pointer, texts)) if is_pointer else texts)
            if next(parts, None):
                yield Line(f"{name}…", [""], "c")

    def _pointer(self, text: str) -> str:
        if text == lanes.UNSET:
            return text
        aperture, address = divmod(int(text), 1 << 32)
        if aperture in _SPACES and self.scene.checked:
            address %= TAG_UNIT
        regions = self._regions(_SPACES.get(aperture, Space.GLOBAL))
        # A pointer may be just past an array's end, unless another array starts there.
        for region in sorted(regions, key=lambda each: each.address, reverse=True):
            index, rest = divmod(address - region.address, region.element_size)
            if region.address <= address <= region.end and not rest:
                is_single = not index and aperture in _SPACES and region.size == region.element_size
                return f"&{region.name}" if is_single else f"&{region.name}[{index}]"
        return hex(int(text))

    def _regions(self, space: Space) -> list[Region]:
        launch = self.stepper.launch
        if space is Space.GLOBAL:
            return [*launch.memory.regions.values(), *launch.program_data]
        # Dynamic shared memory has no size, and takes the rest of LDS.
        return [
            Region(v.name, v.address, v.size or launch.lds_bytes - v.address, v.element_size)
            for v in self.binary.variables
            if v.space is space
        ]

    def _registers(self) -> Html:
        stepper, lines = self.stepper, []
        last = stepper.written_at(stepper.moment(-1)[0]) if stepper.time else set()
        awaited = set[str]().union(*(stepper.written_at(n.address) for n in stepper.outstanding))
        for name, bits in self.debugger.registers.items():
            kind = "awaited" if name in awaited else "fresh" if name in last else ""
            is_mask = name.startswith(("exec", "vcc"))
            lines.append(Line(name, lanes.as_text(bits, "hex" if is_mask else self.format), kind))
        legend = "Green: written by the last step. Orange: its load is still outstanding."
        return joined([self._across_lanes(lines), note(legend)])

    def _lds(self) -> Html:
        formats = "" if all(each.type for each in self.scene.lds) else self._formats()
        return joined([formats, lds.grids(self.scene.lds, self.format, self.room)])

    def _findings(self) -> Html | str:
        """Those of the whole launch, in whichever wave."""
        checked, limit = self.scene.checked, self.room // 10 + 1
        if checked is None or checked.is_clean:
            return ""
        shown = enumerate(checked.findings[:limit])
        cards = [findings.card(each, None, self._way_to("finding", n)) for n, each in shown]
        if (fault := checked.fault) and fault.work_item:
            way = self._way_to("fault", fault.work_item)
            cards.insert(0, tag("div.gk-card.w", tag("pre.gk-code", fault.diagnostics[0]), way))
        title = f"Findings ({len(checked.findings) + bool(fault)})"
        return section(title, *cards, lanes.left_out(len(checked.findings) - limit, "findings"))

    def _way_to(self, action: str, value: object) -> Html | str:
        button = _asking("button", "Go there", action, value, title="Follow its work-item to it")
        return tag("div.gk-moves", button) if self.is_live else ""

    def _outstanding(self) -> list[list[object]]:
        return [
            [each.kind, tag("code", self.scene.steps[each.address][0].text), each.awaited_by]
            for each in self.stepper.outstanding
            if not self._keeps_a_variable(each.address)
        ]

    def _accesses(self) -> Html:
        if rows := self._outstanding():
            return table(["Oldest first", "Instruction", "Awaited by"], rows)
        return note("The wave has waited for all its loads and stores.")


def _row(is_now: bool, *children: object) -> Html:
    return tag("span.r" + ".gk-now" * is_now, *children, "\n")
