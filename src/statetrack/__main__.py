"""`python -m statetrack` is the command `statetrack`."""

import sys

from .cli import main

sys.exit(main())
