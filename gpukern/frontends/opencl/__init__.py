"""OpenCL C to AMD IL: preprocess, parse, check, lower."""

from gpukern.frontends.opencl.driver import Translation, kernel_names, translate

__all__ = ["Translation", "kernel_names", "translate"]
