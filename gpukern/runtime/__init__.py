"""Programs, kernels and launches: what users hold in their hands."""
