"""OpenCL C to AMD IL."""
