"""Whether a model that has said a value stops there, or goes on to make another value of it."""

import functools
import re
from typing import NamedTuple

from ...dataset_scripts.trace import Trace

JOINERS = frozenset(".,/:_e")  # between digits, each of these makes one number of two
LOOKED_AT = 2  # characters after a value, unless a longer choice needs more
MOST_SPACES = 4  # that may stand between a value and the end of its line


class Ending(NamedTuple):
    """What is known of the end of one true value."""

    value: str
    following: str  # the first characters after it, in the true text
    longer: tuple[str, ...]  # how the choices that start with it go on
    whole_line: bool  # it has no closed set of values, so only its line's end shows where it stops

    def is_overrun(self, after: str) -> bool:
        """Whether saying `after` next makes it another value. Where the true text runs on too, nothing can tell."""
        return self._runs_on(after) and not self._runs_on(self.following)

    def needs_more(self, after: str) -> bool:
        """Whether what comes next decides, as after the 1 and the point of 1.5."""
        if self.whole_line:
            return not after.strip(" ") and len(after) <= MOST_SPACES
        if self._runs_on(after):
            return False
        joined = self.value[-1].isdigit() and after in JOINERS
        return not after or joined or any(rest.startswith(after) for rest in self.longer)

    def _runs_on(self, after: str) -> bool:
        if self.whole_line:
            return bool(after) and not after.lstrip(" ").startswith(("\r", "\n"))
        if after.startswith(self.longer):
            return True
        if self.value[-1].isdigit():
            return after[:1].isdigit() or (after[:1] in JOINERS and after[1:2].isdigit())
        return re.match(r"\w", after) is not None


def endings(trace: Trace) -> list[Ending]:
    found = []
    for index, reveal in enumerate(trace.reveals):
        choices = trace.choices(index)
        longer = _continuations(reveal.value, choices)
        following = trace.text[reveal.end : reveal.end + max([LOOKED_AT, *map(len, longer)])]
        whole_line = following.startswith(("\r", "\n")) and not choices
        found.append(Ending(reveal.value, following, longer, whole_line))
    return found


@functools.lru_cache(maxsize=4096)
def _continuations(value: str, choices: tuple[object, ...]) -> tuple[str, ...]:
    return tuple(each[len(value) :] for each in map(str, choices) if each != value and each.startswith(value))
