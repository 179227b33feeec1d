"""`gk.sweep`: one launch, compiled and profiled in every combination of some choices."""
