"""Shows the progress of long work: as a bar in a terminal, and as plain lines when the output is piped."""

import logging
import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

logger = logging.getLogger(__name__)
SECONDS_BETWEEN_LINES = 15


class _Lines(tqdm):
    monitor_interval = 0

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        if msg is None:
            logger.info("%s", self)
        return False


def progress(items: Iterable[Any] | None, title: str, unit: str, *, quiet: bool = False, **options: Any) -> tqdm:
    """Wraps the items as `tqdm` does, and takes its further options. Work of a moment shows nothing."""
    options |= {"desc": title, "unit": unit, "leave": False, "disable": quiet}
    if sys.stderr.isatty():
        return tqdm(items, delay=1, **options)
    every = SECONDS_BETWEEN_LINES
    return _Lines(items, delay=every, mininterval=every, miniters=1, ncols=0, **options)
