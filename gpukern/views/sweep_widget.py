"""Makes a sweep's table sortable. The page is the view's own HTML."""

from __future__ import annotations

import zlib

import anywidget
import traitlets

from gpukern.views.markup import asset
from gpukern.views.sweep import SweepView


class SweepWidget(anywidget.AnyWidget):
    _esm = asset("sweep.js") + asset("live.js") + asset("sweep_widget.js")
    _css = asset("sweep.css")
    page = traitlets.Bytes().tag(sync=True)
    replaces = traitlets.Unicode().tag(sync=True)
    """The class of the static form, which is hidden while the widget shows."""

    def __init__(self, view: SweepView, replaces: str) -> None:
        page = zlib.compress(view.render().encode(errors="replace"), level=3)
        super().__init__(page=page, replaces=replaces)
