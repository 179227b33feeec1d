"""`kernel.debug(...)`: the emulator's stepper, in terms of the source."""

from gpukern.runtime.debugging.debugger import Debugger

__all__ = ["Debugger"]
