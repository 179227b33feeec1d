"""The optimiser: scalar, structured SSA."""
