"""`python -m statetrack_cli` is the command `statetrack`."""

import sys

from statetrack.cli import main

__all__ = ["main"]

if __name__ == "__main__":
    sys.exit(main())
