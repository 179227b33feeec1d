"""Python in a web browser (Pyodide) has no threads, no other processes and no native code."""

import sys

IN_BROWSER = sys.platform == "emscripten"


def install_hint(command: str) -> str:
    """The hint for a missing package that has no build for the browser."""
    if IN_BROWSER:
        return f"it cannot run in a browser; on your own computer, {command}"
    return command
