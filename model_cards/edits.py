"""Brings a card up to date without losing what its owner has written in it."""

import logging
from difflib import SequenceMatcher

logger = logging.getLogger(__name__)


def updated(card: str, before: str, after: str) -> str:
    """Makes the changes from `before` to `after` in a card that began as `before`. An edited line always stays."""
    old, new, own = (text.splitlines(keepends=True) for text in (before, after, card))
    kept = SequenceMatcher(None, old, own, autojunk=False).get_matching_blocks()
    place = {start + line: at + line for start, at, size in kept for line in range(size)}
    changes = [
        change for change in SequenceMatcher(None, old, new, autojunk=False).get_opcodes() if change[0] != "equal"
    ]
    missed = False
    for _, start, end, new_start, new_end in reversed(changes):
        standing = [place[line] for line in range(start, end) if line in place]
        missed |= len(standing) < end - start or not (standing or start - 1 in place)
        for line in reversed(standing):
            del own[line]
        if standing or start - 1 in place:
            at = standing[0] if standing else place[start - 1] + 1
            own[at:at] = new[new_start:new_end]
    if missed:
        logger.warning("The card was edited where its figures have changed. Compare it with results.json.")
    return "".join(own)
