"""Chooses how a view reaches the screen, and `gk.compare`."""

from __future__ import annotations

import sys
import zlib
from collections.abc import Callable
from functools import singledispatch
from typing import Any

from gpukern.core.diagnostics import Error
from gpukern.host.browser import IN_BROWSER
from gpukern.runtime.debugging import Debugger
from gpukern.runtime.displayed import Displayed, in_notebook
from gpukern.runtime.dtypes import describe
from gpukern.runtime.kernel import Kernel
from gpukern.runtime.run import Run
from gpukern.runtime.settings import config
from gpukern.views import live_widgets
from gpukern.views.comparison import KernelComparison, RunComparison
from gpukern.views.debugger import DebuggerView
from gpukern.views.inspector import Inspector
from gpukern.views.markup import Html, asset, page, tag
from gpukern.views.run import RunView
from gpukern.views.view import Detail, View

_WIDGET = "application/vnd.jupyter.widget-view+json"
_HIDE_LOST = Html(
    ".jp-OutputArea-child:has(.gk-saved) + :has(.jupyter-widgets):not(:has(.gk-live))"
    " { display: none; }"
)
"""JupyterLab shows an error in place of a widget whose kernel has gone."""
_SAVED_CHARACTERS = 78_000
"""With its script and a widget's state, that keeps a cell under 150 KB of a saved notebook."""


@singledispatch
def view_of(shown: object) -> View | None:
    """None if there is nothing to show but its text."""
    return None


@view_of.register
def _inspector(kernel: Kernel) -> View | None:
    return Inspector(kernel._compiled) if kernel._is_built else None


@view_of.register
def _run_view(run: Run) -> View:
    return RunView(run, run._build, run._work, run._previews, run._findings)


@view_of.register
def _debugger_view(debugger: Debugger) -> View:
    return DebuggerView(debugger)


class _Presenter:
    def html(self, shown: Displayed) -> str | None:
        view = view_of(shown)
        return _saved(view) if view else None

    def display(self, shown: Displayed) -> None:
        view = view_of(shown)
        if not (view and has_widgets()):
            raise NotImplementedError  # IPython then takes the other forms.

        def widget(replaces: str) -> Any:
            from gpukern.views.widget import Widget  # anywidget is slow to import.

            return Widget(view, replaces)

        show_live(repr(shown), _saved(view), "page.js", widget)

    def progress(self, name: str, done: int, total: int, text: str) -> str:
        return str(tag("div", name, " ", tag("progress", value=done, max=total), " ", text))


Displayed._presenter = _Presenter()


def has_widgets() -> bool:
    return config.widgets and in_notebook()


def show_live(text: str, html: str, script: str, widget: Callable[[str], Any]) -> None:
    """The static HTML, and then a widget that is told which class to hide.

    As two outputs, the HTML shows wherever the widget cannot, as in a reopened notebook.
    `script` names the asset whose `enliven` gives it what it can do without a kernel.
    """
    display = sys.modules["IPython"].display.display
    name = f"gk-{zlib.crc32(html.encode(errors='replace')):08x}"
    code = Html(f"{{{asset(script)}enliven(document.currentScript.parentNode);}}")
    saved = tag(f"div.gk-saved.{name}", Html(html), tag("style", _HIDE_LOST), tag("script", code))
    display({"text/plain": text, "text/html": str(saved)}, raw=True)
    live = widget(name)
    live_widgets.track(live, _request())
    model = {"version_major": 2, "version_minor": 0, "model_id": live.model_id}
    _, metadata = live._repr_mimebundle_()  # It tells Colab how to load the widget.
    display({"text/plain": "", _WIDGET: model}, metadata=metadata, raw=True)


def _request() -> Any:
    """The front end's message to run this cell."""
    shell = sys.modules["IPython"].get_ipython()
    return shell.kernel.get_parent() if IN_BROWSER else getattr(shell, "parent_header", {})


def _saved(view: View) -> str:
    for detail in (Detail.SAVED, Detail.SAVED_PAIR, Detail.SAVED_LEAST):
        html = str(page(view.render(detail)))
        if len(html) <= _SAVED_CHARACTERS:
            break
    return html


class Comparison(Displayed):
    """Two kernels, or two runs, side by side."""

    def __init__(self, view: View) -> None:
        self._both = view

    def __repr__(self) -> str:
        return repr(self._both)


@view_of.register
def _comparison_view(comparison: Comparison) -> View:
    return comparison._both


def compare(a: object, b: object) -> Comparison:
    """Show two kernels, or two runs, side by side, with what differs."""
    match [view_of(a), view_of(b)]:
        case [Inspector() as first, Inspector() as second]:
            return Comparison(KernelComparison(first.build, second.build))
        case [RunView() as first_run, RunView() as second_run]:
            return Comparison(RunComparison(first_run, second_run))
    hint = "pass two kernels, or the two runs that launches returned"
    raise Error(f"cannot compare {describe(a)} with {describe(b)}", hint=hint)
