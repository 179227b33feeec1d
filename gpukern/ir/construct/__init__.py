"""IL to SSA: four-wide registers become scalars, and jumps become structure."""

from gpukern.ir.construct.flow import construct

__all__ = ["construct"]
