"""Which of a model's log-probabilities make up its log-loss against the exact distribution at each reveal."""

from typing import NamedTuple

from ...dataset_scripts.encoding import Encoded, Encoder
from ...dataset_scripts.trace import Trace
from ...dataset_scripts.trained_on import Rewritten


class Term(NamedTuple):
    """Adds −weight · log q(token) to a reveal's log-loss, where q is the model's prediction after `position`."""

    reveal: int
    position: int
    token: int
    weight: float


def answer_terms(encoded: Encoded) -> list[Term]:
    """Returns the terms of the log-loss of each true answer."""
    if encoded.labels:
        starts = [start for start, _ in encoded.spans]
        return [Term(index, starts[index] - 1, label, 1.0) for index, label in enumerate(encoded.labels)]
    spans = enumerate(encoded.spans)
    return [Term(index, at - 1, encoded.ids[at], 1.0) for index, span in spans for at in range(*span)]


def log_loss_terms(trace: Trace, shown: Rewritten, encoded: Encoded, encode: Encoder) -> list[Term] | None:
    """Returns None if an uncertain value has several tokens: one pass cannot give the chances of all such values."""
    if encoded.labels:
        return None
    terms: list[Term] = []
    text, ids = shown.trace.text, encoded.ids
    for index, (reveal, (start, end)) in enumerate(zip(shown.trace.reveals, encoded.spans, strict=True)):
        if not trace.probabilistic or len(trace.probabilities[index]) == 1:
            terms += (Term(index, position - 1, ids[position], 1.0) for position in range(start, end))
            continue
        exact = trace.probabilities[index]
        values = [shown.shown_value(trace.reveals[index].name, value) for value in exact]
        if not (tokens := encode.lone_tokens(text, reveal, values, ids[start:end])):
            return None
        terms += (Term(index, start - 1, token, chance) for token, chance in zip(tokens, exact.values(), strict=True))
    return terms
