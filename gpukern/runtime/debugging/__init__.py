"""`kernel.debug(...)`: the emulator's stepper, in terms of the source."""

from gpukern.runtime.debugging.debugger import Debugger
from gpukern.runtime.debugging.findings import CheckedLaunch

__all__ = ["CheckedLaunch", "Debugger"]
