"""Passes. Each takes a function and returns a new one."""
