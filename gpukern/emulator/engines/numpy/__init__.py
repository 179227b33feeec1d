"""The NumPy engine: one array operation does an instruction's work for hundreds of waves."""

from gpukern.emulator.engines.numpy.scheduler import NumpyEngine

__all__ = ["NumpyEngine"]
