"""Makes a view live. The page is the view's own HTML; scripts add tabs, links and controls."""

from __future__ import annotations

import zlib
from typing import Any

import anywidget
import traitlets

from gpukern.core.diagnostics import Error
from gpukern.views.markup import asset, framed
from gpukern.views.view import Detail, View


def _packed(view: View, detail: Detail) -> bytes:
    """Some front ends save a widget's state in the notebook, so it is compressed."""
    return zlib.compress(framed(view.render(detail)).encode(errors="replace"), level=3)


class Widget(anywidget.AnyWidget):
    _esm = asset("page.js") + asset("live.js") + asset("widget.js")
    _css = asset("style.css")
    page = traitlets.Bytes().tag(sync=True)
    replaces = traitlets.Unicode().tag(sync=True)
    """The class of the static form, which is hidden while the widget shows."""

    def __init__(self, view: View, replaces: str = "") -> None:
        super().__init__(page=_packed(view, Detail.FIRST), replaces=replaces)
        self.view = view
        self.on_msg(self._answer)

    def _answer(self, _: object, request: dict[str, Any], buffers: object) -> None:
        # anywidget ignores every message to a widget that a busy browser took over two seconds
        # to load. The widget's layout is a plain ipywidgets model, which always listens.
        send = self.layout.send
        if request.get("do") == "whole":
            send({"is": "whole"}, [_packed(self.view, Detail.WHOLE)])
            return
        try:
            self.view = self.view.after(request)
        except Error as error:
            send({"is": "error", "text": str(error)})
        else:
            self.page = _packed(self.view, Detail.FIRST)
            send({"is": "done"}, [self.page])
