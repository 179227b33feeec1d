"""Errors that are also Python's own, where one of its protocols expects those."""

from gpukern.diagnostics import Error


class NotFound(Error, KeyError, AttributeError):
    """Both of Python's own errors for a missing name, so that `hasattr` and `except` work."""
