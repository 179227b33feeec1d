"""Register pressure along the listing, and what it does to occupancy."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, groupby

from gpukern.core.binary import Binary
from gpukern.core.chips import Chip, divide_up
from gpukern.core.words import counted
from gpukern.families import family_of
from gpukern.isa.disassembly import USUAL_GROUP_SIZE, Row, resident_waves
from gpukern.views.links import Links
from gpukern.views.markup import (
    Html,
    box,
    fixed,
    joined,
    note,
    quoted,
    strip,
    strip_label,
    table,
    tag,
)

_MARGINS = (36, 118)
_WIDTH, _HEADROOM, _CURVE_HEIGHT, _RANGES_HEIGHT, _LINE_HEIGHT = 720, 20, 130, 240, 13
_RANGES_TOP = _HEADROOM + _CURVE_HEIGHT + 16
_COLUMNS = 240
_LINKED_COLUMNS = 60


class Pressure:
    """Register pressure.

    On VLIW each channel is a file of its own, so the fullest channel counts.
    """

    def __init__(self, binary: Binary) -> None:
        self.binary, self.addresses = binary, list(binary.origins)
        """The addresses are in the listing's order."""
        numbers: dict[int | None, int] = {at: n for n, at in enumerate(self.addresses)}
        numbers[None] = len(self.addresses)
        self.ranges = [
            (each.register, each.channel, range(numbers[each.start], numbers[each.end]))
            for each in binary.live_ranges
        ]

    @cached_property
    def live(self) -> list[int]:
        """The registers that are live after each instruction."""
        steps: dict[int, list[int]] = defaultdict(lambda: [0] * (len(self.addresses) + 1))
        for _, channel, rows in self.ranges:
            steps[channel][rows.start] += 1
            steps[channel][rows.stop] -= 1
        channels = map(accumulate, list(steps.values()) or [steps[0]])
        return list(map(max, zip(*channels, strict=True)))[:-1]

    @property
    def peak(self) -> int:
        return max(self.live, default=0)

    @property
    def peak_address(self) -> int | None:
        """The first that has a source line, if any does."""
        peak, origins = self.peak, self.binary.origins
        peaks = [at for at, count in zip(self.addresses, self.live, strict=True) if count == peak]
        return next((at for at in peaks if origins[at].location), peaks[0] if peaks else None)

    def beside(self, rows: Sequence[Row]) -> list[int]:
        """A row that is no instruction repeats the count before it."""
        counts: dict[int | None, int] = dict(zip(self.addresses, self.live, strict=True))
        _, *shown = accumulate(rows, lambda last, row: counts.get(row.address, last), initial=0)
        return shown


def registers(pressure: Pressure, links: Links) -> Html:
    binary, address = pressure.binary, pressure.peak_address
    if address is None:
        return note("This kernel has no instruction that uses a register.")
    location = links.origin(address).location
    unit = family_of(binary.chip).registers.name
    peak = f"At most {counted(pressure.peak, unit)} hold live values, at {links.where(address)}"
    line = quoted(location)
    spare = f" {binary.gprs} are allocated: the rest go to alignment, inputs and avoiding waits."
    spare += f" {binary.agprs} of them are accumulation registers." * bool(binary.agprs)
    sentences = [peak, ": " if line else "", line, ".", spare * (binary.gprs > pressure.peak)]
    is_limited = len(list(_levels(_capped(binary), binary.gprs))) > 1
    parts = [
        tag("p", *sentences, data_to=address),
        tag("p", _verdict(binary, unit)),
        _chart(pressure, links),
        note(
            "Above, live registers along the listing; below, when each register is in use.",
            " The green line is the step to the next wave." * is_limited,
        ),
        _steps(_capped(binary), binary.gprs, unit),
    ]
    return joined(parts)


def _verdict(binary: Binary, unit: str) -> str:
    waves = resident_waves(binary)
    chip, held = binary.occupancy_chip, f"A SIMD holds {counted(waves, 'wave')}"
    if waves == chip.max_waves:
        room = counted(chip.gprs_for_waves(waves) - binary.gprs, f"more {unit}")
        return f"{held}, the most that {chip.name} can. {room} would cost none."
    items = math.prod(binary.signature.group_size or (USUAL_GROUP_SIZE,))
    if chip.waves_by_lds(binary.lds_bytes, divide_up(items, binary.wave_size)) == waves:
        return f"{held}, limited by {binary.lds_bytes:,} bytes of LDS for each group of {items}."
    if chip.waves_by_registers(binary.gprs) > waves:
        return f"{held}, limited by its {binary.sgprs} SGPRs."
    most = chip.gprs_for_waves(waves + 1)
    advice = f"Shed {binary.gprs - most} for the next wave"
    advice += f" (--max-gprs {most} spills to get there)" * binary.is_compiled_here
    return f"{held}, limited by registers. {advice}."


def _capped(binary: Binary) -> Chip:
    """The chip, with no more waves than the kernel's LDS and SGPRs leave room for."""
    return replace(binary.occupancy_chip, max_waves=resident_waves(replace(binary, gprs=1)))


def _steps(chip: Chip, gprs: int, unit: str) -> Html:
    counts = sorted({chip.waves_by_registers(n) for n in range(1, chip.max_gprs + 1)}, reverse=True)

    def cell(text: int, waves: int) -> object:
        return tag("mark", text) if waves == chip.waves_by_registers(gprs) else text

    limits = [cell(chip.gprs_for_waves(waves), waves) for waves in counts]
    return table(
        ["Waves", *(cell(waves, waves) for waves in counts)],
        [[f"Most\N{NO-BREAK SPACE}{unit}s", *limits]],
    )


def _chart(pressure: Pressure, links: Links) -> Html:
    binary, peaks = pressure.binary, _peaks(pressure.live, _COLUMNS)
    lane = min(10.0, _RANGES_HEIGHT / binary.gprs)
    bottom = _RANGES_TOP + lane * binary.gprs

    def height(count: int) -> float:
        return round(_HEADROOM + _CURVE_HEIGHT * (1 - count / binary.gprs), 1)

    def area(kind: str, floor: int) -> Html:
        runs = groupby(height(max(floor, peak)) for peak in peaks)
        steps = (f"V{y:g}h{len(list(run)) * _WIDTH / len(peaks):.1f}" for y, run in runs)
        return tag(f"path.{kind}", d=f"M0 {height(floor)}{''.join(steps)}V{height(floor)}z")

    shapes = [
        area("fill", 0),
        *(strip_label(n, 0, height(n) + 4, "end", -6) for n in (0, binary.gprs)),
    ]
    last = -math.inf
    for n, (count, text) in enumerate(_levels(_capped(binary), binary.gprs)):
        kind = "next" * (n == 1)
        shapes += [area("excess", count)] if kind else []
        shapes.append(tag(f"path.rule.{kind}", d=f"M0 {height(count)}h{_WIDTH}"))
        if kind or height(count) >= last + _LINE_HEIGHT:
            last = max(height(count), last + _LINE_HEIGHT)
            shapes.append(strip_label(text, 1, last + 4, kind, 6))
    shapes += _peak_mark(pressure, links, height(pressure.peak))
    shapes += _ranges(pressure, _RANGES_TOP, lane)
    shapes += _hot_spots(pressure, links, bottom)
    return strip((_WIDTH, bottom + 4), _MARGINS, "Live registers along the listing", *shapes)


def _peak_mark(pressure: Pressure, links: Links, y: float) -> Iterator[Html]:
    address = pressure.peak_address
    share = (pressure.addresses.index(address or 0) + 0.5) / len(pressure.addresses)
    yield fixed("circle.peak", cx=f"{100 * share:.3g}%", cy=y, r=3.5)
    side = "" if share < 0.2 else "middle" if share < 0.8 else "end"
    yield strip_label(f"peak: {pressure.peak}, {links.where(address)}", share, _HEADROOM - 8, side)


def _slices(count: int, most: int) -> list[range]:
    columns = min(count, most)
    return [range(n * count // columns, (n + 1) * count // columns) for n in range(columns)]


def _peaks(live: list[int], most: int) -> list[int]:
    return [max(live[rows.start : rows.stop]) for rows in _slices(len(live), most)]


def _levels(chip: Chip, gprs: int) -> Iterator[tuple[int, str]]:
    """The allocation, then each step of occupancy below it."""
    yield gprs, f"allocated: {counted(chip.waves_by_registers(gprs), 'wave')}"
    for count in range(gprs - 1, 0, -1):
        if chip.waves_by_registers(count) > chip.waves_by_registers(count + 1):
            yield count, f"at {count}: {counted(chip.waves_by_registers(count), 'wave')}"


def _ranges(pressure: Pressure, top: float, lane: float) -> Iterator[Html]:
    """A row for each register, in which ranges closer than a column run together."""
    binary, scale = pressure.binary, _COLUMNS / len(pressure.addresses)
    taken = [bytearray(_COLUMNS) for _ in range(binary.gprs)]
    for register, _, rows in pressure.ranges:
        first, end = int(rows.start * scale), min(_COLUMNS, math.ceil(rows.stop * scale))
        taken[register][first:end] = b"\1" * (end - first)
    strokes, step = [], _WIDTH // _COLUMNS
    prefix = family_of(binary.chip).registers.prefix
    for register, columns in enumerate(taken):
        y = top + (register + 0.5) * lane
        for run in re.finditer(b"\1+", _blurred(columns, 1500 // binary.gprs)):
            strokes.append(f"M{run.start() * step} {y:.0f}h{len(run[0]) * step}")
        if register % math.ceil(11 / lane) == 0:
            yield strip_label(_name(binary, prefix, register), 0, y + 4, "end", -6)
    yield tag("path.stroke", d="".join(strokes), stroke_width=f"{lane * 0.7:.1f}")


def _name(binary: Binary, prefix: str, register: int) -> str:
    accumulator = register - (binary.gprs - binary.agprs)
    return f"a{accumulator}" if accumulator >= 0 else f"{prefix}{register}"


def _hot_spots(pressure: Pressure, links: Links, height: float) -> Iterator[Html]:
    step = _WIDTH / len(pressure.addresses)
    for rows in _slices(len(pressure.addresses), _LINKED_COLUMNS):
        row = max(rows, key=pressure.live.__getitem__)
        address = pressure.addresses[row]
        title = f"{pressure.live[row]} live, {links.where(address)}"
        yield box("spot", rows.start * step, 0, len(rows) * step, height, title, data_to=address)


def _blurred(columns: bytearray, most: int) -> bytes:
    """The columns with their narrowest gaps closed, until at most `most` runs are left to draw."""
    gaps = sorted(len(gap) for gap in re.findall(b"(?<=\1)\0+(?=\1)", columns))
    widest = gaps[-most] if len(gaps) >= most else 0
    return re.sub(
        b"(?<=\1)\0{0,%d}(?=\1)" % widest, lambda gap: b"\1" * len(gap[0]), bytes(columns)
    )
