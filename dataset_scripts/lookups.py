"""Finds out whether the last few characters before an answer give it away."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from .trace import Trace

GUESSED = 0.97  # a test on which a guess scores this needs no tracking
SIZES = (0, 1, 2, 4, 8, 16, 32)  # in characters. With none, the guess is the commonest answer


def best_lookup(traces: Sequence[Trace]) -> float:
    """Returns the accuracy of the best table from endings to answers, made of half the traces and tried on the rest."""
    cases = [[(_shown(trace, index), value) for index, value in enumerate(trace.values)] for trace in traces]
    known = [case for each in cases[::2] for case in each]
    tried = [case for each in cases[1::2] for case in each]
    return max(_hits(known, tried, size) for size in SIZES) / len(tried)


def _shown(trace: Trace, index: int) -> str:
    """Returns the text before that answer, backwards."""
    reveal = trace.reveals[index]
    end = reveal.end if trace.aligned else reveal.start
    return trace.text[max(end - SIZES[-1], 0) : end][::-1]


def _hits(known: Sequence[tuple[str, str]], tried: Sequence[tuple[str, str]], size: int) -> int:
    seen: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for shown, value in known:
        seen[shown[:size]][value] += 1
    table = {ending: values.most_common(1)[0][0] for ending, values in seen.items()}
    return sum(table.get(shown[:size]) == value for shown, value in tried)
