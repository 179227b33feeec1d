"""A GPU kernel workbench in Jupyter that needs no GPU.

The names in `__all__`, from `public.py`, are the public interface. The rest is private.
"""

from __future__ import annotations

import importlib.util
from pathlib import Path
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from gpukern.public import *
else:
    # The compiler takes a second to import, which `gpukern --help` should not wait for.

    def __getattr__(name: str) -> object:
        may_be_public = name == "__all__" or (name.isidentifier() and not name.startswith("_"))
        # Python also asks here before it imports a submodule.
        if may_be_public and not importlib.util.find_spec(f"gpukern.{name}"):
            _import_public_names()
        if name == "cuda":
            return importlib.import_module("gpukern.cuda")
        if name not in globals():
            hint = _hint_for(name) if may_be_public and "kernel" in globals() else ""
            raise AttributeError(f"module 'gpukern' has no attribute '{name}'{hint}")
        return globals()[name]

    def __dir__() -> list[str]:
        _import_public_names()
        return list(globals())


def _hint_for(name: str) -> str:
    """Our word for another library's, as for `gk.jit`."""
    hint = importlib.import_module("gpukern.frontends.dsl.foreign_names").hint_for(f"gk.{name}", [])
    return f": {hint}" if hint else ""


def _import_public_names() -> None:
    public = importlib.import_module("gpukern.public")
    names = {name: getattr(public, name) for name in public.__all__}
    globals().update(names | globals(), __all__=public.__all__)


def load_ipython_extension(shell: InteractiveShell) -> None:
    """What `%load_ext gpukern` calls."""
    # A checkout keeps `gpukern.magics` beside this package, where only an install would find it.
    if importlib.util.find_spec("gpukern.magics") is None:
        __path__.append(str(Path(__file__).parent.parent))
    importlib.import_module("gpukern.magics").register(shell)


def unload_ipython_extension(shell: InteractiveShell) -> None:
    """What `%unload_ext gpukern` calls."""
    importlib.import_module("gpukern.magics").unregister(shell)
