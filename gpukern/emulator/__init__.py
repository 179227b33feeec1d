"""Runs machine code on NumPy arrays."""
