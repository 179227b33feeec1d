"""The screen: runs a checked launch as native code, and names the groups that may have a finding.

It errs on one side only. A launch in which it suspects no group has no finding.
"""

from gpukern.emulator.sanitizer.screen.launch import Screen, Suspects

__all__ = ["Screen", "Suspects"]
