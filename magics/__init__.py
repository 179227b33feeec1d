"""The IPython layer: a cell magic for each language, and `%gpukern`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

import IPython

from gpukern.core.diagnostics import Error
from gpukern.runtime.settings import config
from gpukern.views.chips import Overview

from .cells import Notebook
from .flags import cell_help, parse_line
from .misplaced import refuse_misplaced_magic

_LANGUAGES = {"il": "AMD IL", "opencl": "OpenCL C", "isa": "listing", "cuda": "CUDA", "hip": "HIP"}


def register(shell: Any) -> None:
    """Doing it again, as `%reload_ext` does, loses nothing."""
    if not hasattr(shell, "gpukern_notebook"):
        shell.gpukern_notebook = Notebook(shell.user_ns)
    for language in _LANGUAGES:
        shell.register_magic_function(
            _cell_magic(shell.gpukern_notebook, language), "cell", language
        )
    shell.register_magic_function(gpukern, "line")
    for event, callback in _callbacks(shell).items():
        shell.events.register(event, callback)
    for hooks, ours in _hooks(shell):
        if ours not in hooks:
            hooks.append(ours)


def unregister(shell: Any) -> None:
    """The kernels stay, and so do the named cells. So does a magic that is now another's."""
    magics = shell.magics_manager.magics
    for kind, name in [("line", "gpukern"), *(("cell", language) for language in _LANGUAGES)]:
        if getattr(magics[kind].get(name), "__module__", None) == __name__:
            del magics[kind][name]
    for event, callback in _callbacks(shell).items():
        if callback in shell.events.callbacks[event]:
            shell.events.unregister(event, callback)
    for hooks, ours in _hooks(shell):
        if ours in hooks:
            hooks.remove(ours)


def _hooks(shell: Any) -> Iterator[tuple[list[object], object]]:
    """Each of IPython's lists that we join, with our entry."""
    yield shell.input_transformers_cleanup, refuse_misplaced_magic
    if IPython.version_info >= (8, 6):  # Before, as on Colab, a matcher is not shown the cell.
        from .completion import complete

        yield shell.Completer.custom_matchers, complete


def _callbacks(shell: Any) -> dict[str, Callable[[Any], None]]:
    notebook = shell.gpukern_notebook
    return {"pre_run_cell": notebook.before_cell, "post_run_cell": notebook.after_cell}


def _cell_magic(notebook: Notebook, language: str) -> Callable[[str, str], object]:
    def magic(line: str, cell: str) -> object:
        return notebook.run_cell(language, line, cell)

    magic.__doc__ = (
        f"Compile the cell's {_LANGUAGES[language]}, show the machine code, and put each kernel\n"
        f"into the notebook under its name.\n{cell_help()}"
    )
    return magic


def gpukern(line: str) -> Overview | None:
    """List the chips and the current defaults, or set the default chip.

    Flags:
      -t, --target CHIP         Compile later cells for this chip or card.
    """
    parsed = parse_line(line)
    if parsed.options or set(parsed.flags) - {"target"}:
        hint = "write %gpukern --target CHIP, or %gpukern alone to list the chips"
        raise Error(f"%gpukern does not take '{line.strip()}'", hint=hint)
    if not parsed.flags:
        return Overview(asdict(config))
    config.target = parsed.flags["target"]
    return None
