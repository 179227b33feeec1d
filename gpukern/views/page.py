"""What all views share. Text from users reaches HTML only through `text`."""

from __future__ import annotations

import html
import re
from functools import cache
from importlib import resources


def text(value: object) -> str:
    """Escaped, also against the `$...$` that notebooks would typeset as mathematics."""
    return html.escape(str(value)).replace("$", "<span>$</span>")


def span(kind: str, value: object, title: str = "") -> str:
    kind = f' class="{kind}"' if kind else ""
    title = f' title="{html.escape(title)}"' if title else ""
    return f"<span{kind}{title}>{text(value)}</span>"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


@cache
def _style() -> str:
    css = resources.files("gpukern.views").joinpath("style.css").read_text("utf-8")
    return re.sub(r"/\*.*?\*/|\n\s*", "", css)


def page(body: str) -> str:
    return f'<style>{_style()}</style><div class="gk tex2jax_ignore mathjax_ignore">{body}</div>'
