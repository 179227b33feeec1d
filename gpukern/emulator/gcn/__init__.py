"""The emulator's knowledge of GCN: how its code lifts to the lane IR, and how its waves start."""

from gpukern.emulator.gcn.lifter import lift
from gpukern.emulator.gcn.startup import tables

__all__ = ["lift", "tables"]
