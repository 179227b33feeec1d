"""Runs a Markdown file's Python examples in order, as notebook cells: `python examples.py FILE`."""

import re
import sys
from pathlib import Path

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config


def cells(path):
    return re.findall(r"^```python\n(.*?)^```", Path(path).read_text("utf-8"), re.M | re.S)


def run(path):
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    try:
        for cell in cells(path):
            shell.run_cell(cell).raise_error()
    finally:
        InteractiveShell.clear_instance()


if __name__ == "__main__":
    run(sys.argv[1])
