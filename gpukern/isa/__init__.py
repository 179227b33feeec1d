"""The instruction sets: a folder per chip family."""
