"""`gpukern targets`."""

from __future__ import annotations

from argparse import Namespace

from gpukern.cli.reporting import Exit
from gpukern.views.chips import text_table


def main(request: Namespace) -> Exit:
    print(text_table())
    return Exit.OK
