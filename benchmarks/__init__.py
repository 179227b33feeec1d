"""Ten everyday kernels, timed on the emulator and on other OpenCL implementations."""
