"""`python -m gpukern`."""

import sys

from gpukern.cli import main

sys.exit(main())
