"""Builds HTML. Whatever is not already `Html` is escaped, so a user's text stays text."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable, Sequence
from functools import cache
from importlib import resources

from gpukern.core.diagnostics import Location

_QUOTE = 90


class Html(str):
    """Markup that is safe to show."""

    __slots__ = ()


def escaped(value: object) -> str:
    return value if isinstance(value, Html) else html.escape(str(value))


def joined(parts: Iterable[object], separator: str = "") -> Html:
    return Html(separator.join(map(escaped, parts)))


def tag(name: str, /, *children: object, **attributes: object) -> Html:
    """`tag("td.w", 3, data_a=8)` is `<td class='w' data-a='8'>3</td>`. None leaves one out."""
    name, *classes = name.split(".")
    words = [name]
    if classes := [each for each in classes if each]:
        words.append(f"class='{' '.join(classes)}'")
    for key, value in attributes.items():
        if value is not None:
            words.append(f"{key.replace('_', '-')}='{html.escape(str(value))}'")
    end = "" if name in ("img", "input") else f"</{name}>"
    return Html(f"<{' '.join(words)}>{joined(children)}{end}")


def table(headings: Sequence[object], rows: Iterable[Sequence[object] | Html]) -> Html:
    """A row is its cells, or a finished `<tr>`."""
    head = tag("tr", *(tag("th", each) for each in headings))
    body = (row if isinstance(row, Html) else table_row(row) for row in rows)
    return tag("div.gk-scroll", tag("table", head, *body), tabindex=0)


def table_row(cells: Iterable[object], **attributes: object) -> Html:
    return tag("tr", *(tag("td", cell) for cell in cells), **attributes)


def section(title: str, *children: object, is_open: bool = False, **attributes: object) -> Html:
    """Folds away in static HTML, and becomes a tab in a widget."""
    body = tag("div.gk-body", *children)
    return tag("details.gk-tab", tag("summary", title), body, open=is_open or None, **attributes)


def note(*children: object) -> Html:
    return tag("p.gk-dim", *children)


def drawing(width: float, height: float, label: str, *shapes: Html) -> Html:
    """An SVG drawing that shrinks with a narrow window."""
    box = f"0 0 {width:g} {height:g}"
    svg = tag("svg", *shapes, viewBox=box, width=f"{width:g}", role="img", aria_label=label)
    return _with_words(svg, label)


class _Fixed(Html):
    """A shape of a `strip` that keeps its size."""

    __slots__ = ()


def fixed(name: str, *children: object, **attributes: object) -> Html:
    return _Fixed(tag(name, *children, **attributes))


def strip_label(text: object, share: float, y: float, kind: str = "", gap: int = 0) -> Html:
    """A label `gap` pixels to the right of a point, which is `share` of the way along a `strip`."""
    return fixed(f"text.{kind}", text, x=f"{100 * share:.3g}%", y=round(y), dx=gap or None)


def strip(size: tuple[float, float], margins: tuple[int, int], label: str, *shapes: Html) -> Html:
    """A drawing as wide as the window, whose `fixed` shapes stay legible however narrow that is.

    The margins, left and right, are room in pixels for labels.
    """
    width, height = (f"{each:g}" for each in size)
    stretched = [each for each in shapes if not isinstance(each, _Fixed)]
    box = f"0 0 {width} {height}"
    plot = tag("svg", *stretched, viewBox=box, preserveAspectRatio="none", role="none")
    labels = (each for each in shapes if isinstance(each, _Fixed))
    style = f"--left:{margins[0]}px;--right:{margins[1]}px;height:{height}px"
    svg = tag("svg.gk-strip", plot, *labels, style=style, role="img", aria_label=label)
    return _with_words(svg, label)


def _with_words(svg: Html, label: str) -> Html:
    """An untrusted notebook loses its styles and shapes, but would keep their labels.

    So only the style sheet shows the drawing, and only it hides the words that stand in for it.
    """
    words = tag("p.gk-unstyled", tag("i", f"A chart, in a trusted notebook: {label}"))
    return joined([tag("div.gk-drawing", svg, hidden="hidden"), words])


def box(
    kind: str, x: float, y: float, width: float, height: float, title: str = "", **more: object
) -> Html:
    sizes = {"x": x, "y": y, "width": width, "height": height}
    rounded = {key: f"{round(value, 1):g}" for key, value in sizes.items()}
    return tag(f"rect.{kind}", tag("title", title) if title else "", **rounded, **more)


def label(text: object, x: float, y: float, kind: str = "") -> Html:
    return tag(f"text.{kind}", text, x=round(x), y=round(y))


def quoted(location: Location | None) -> Html:
    """The source line at `location`, if there is one."""
    line = location.file.line(location.line).strip() if location else ""
    return tag("code", line[:_QUOTE], "…" * (len(line) > _QUOTE)) if line else Html()


@cache
def asset(name: str) -> str:
    """A style sheet or script of this package, without its comments and indentation."""
    text = resources.files("gpukern.views").joinpath(name).read_text("utf-8")
    return re.sub(r"\n\s*", "\n", re.sub(r"/\*[\s\S]*?\*/", "", text))


def framed(*children: object) -> Html:
    """The classes keep notebooks from typesetting `$...$` as mathematics."""
    return tag("div.gk.tex2jax_ignore.mathjax_ignore", *children)


def page(*children: object) -> Html:
    return joined([tag("style", Html(asset("style.css"))), framed(*children)])
