"""Runs one wave an instruction at a time, forward and back, for the debugger.

The code is lifted with a block for each instruction, and the NumPy engine's generator runs those.
The group's other waves run when this one waits for them, and now and then in case it spins. Since
that order is fixed, going back is restoring a checkpoint and replaying from there.
"""

from gpukern.emulator.stepping.outstanding import Outstanding
from gpukern.emulator.stepping.stepper import Stepper

__all__ = ["Outstanding", "Stepper"]
