"""A finished launch as static HTML."""

from __future__ import annotations

from collections.abc import Sequence

from gpukern.views.page import page, span, text


def run_html(headline: str, written: Sequence[str], engine: str, seconds: float) -> str:
    wrote = ", ".join(f"<code>{text(name)}</code>" for name in written) or "nothing"
    duration = f"{seconds * 1000:.1f} ms" if seconds < 1 else f"{seconds:.1f} s"
    emulated = span("gk-dim", f"Emulated in {duration} by the {engine} engine.")
    return page(f"{text(headline)}. It wrote {wrote}. {emulated}")
