"""The native engine: LLVM turns the lane IR into the host's vector code, and threads run it."""

from gpukern.emulator.engines.native.engine import NativeEngine
from gpukern.emulator.engines.native.jit import Unavailable
from gpukern.emulator.engines.native.plan import Shape

__all__ = ["NativeEngine", "Shape", "Unavailable"]
