"""How likely a model finds each value that could stand at a reveal. Choices and log-losses both come from this."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ...dataset_scripts.encoding import Encoded, Encoder
from ...dataset_scripts.trace import Trace
from ...errors import InputError, brief
from .greedy import Row

NEAR = 16  # characters on each side of a value, which nearly always decide its tokens
Tokens = tuple[int, ...]


class Candidate(NamedTuple):
    """Tokens that could stand in a trace from `start` on, and the row whose predictions say how likely they are."""

    row: Row
    start: int
    tokens: Tokens

    def loss(self) -> float:
        return sum(self.row.losses[wanted] for wanted in enumerate(self.tokens, self.start - 1))


def candidate(trunk: Row, start: int, tokens: Tokens) -> Candidate:
    """The trace's own row serves if only the last token differs from the trace's. Otherwise it takes a branch."""
    leading = list(tokens[:-1])
    row = trunk if trunk.ids[start : start + len(leading)] == leading else trunk.branch(start, leading)
    row.wanted.update(enumerate(tokens, start - 1))
    return Candidate(row, start, tokens)


class Place(NamedTuple):
    """The text around a reveal. It reaches far enough that the value has the tokens that it has in the whole trace."""

    before: str
    after: str
    context: list[int]  # the tokens before the true value's
    beyond: int  # the characters after the true value that its last token holds


def place_of(trace: Trace, index: int, encoded: Encoded, encode: Encoder) -> Place:
    reveal = trace.reveals[index]
    start, end = encoded.spans[index]
    after = trace.text[reveal.end : reveal.end + NEAR]
    for first in (max(reveal.start - NEAR, 0), 0):
        before = trace.text[first : reveal.start]
        context, own, beyond = encode.around(before, reveal.value, after)
        if context[-2:] + own == encoded.ids[max(start - 2, 0) : end]:
            break
    return Place(before, after, context, beyond)


def spellings(
    trace: Trace, index: int, encoded: Encoded, encode: Encoder, values: Collection[str]
) -> tuple[int, dict[str, Tokens]]:
    """Puts each value in the reveal's place. Returns the first position that any of them changes, and their tokens."""
    start, _ = encoded.spans[index]
    if trace.aligned:
        return start, {value: (encode.symbol(value),) for value in values}
    before, after, context, _ = place_of(trace, index, encoded, encode)
    shared = len(context)
    rows = {}
    for value in values:
        leading, own, _ = encode.around(before, value, after)
        if not own:
            raise InputError(f"{trace.where}: the value {brief(value)} has no token for this model")
        while leading[:shared] != context[:shared]:
            shared -= 1
        rows[value] = leading + own
    start -= len(context) - shared
    if start < 1:
        raise InputError(f"{trace.where}: a value in play has no token before it for this model")
    return start, {value: tuple(row[shared:]) for value, row in rows.items()}


def losses_of(candidates: Sequence[Candidate]) -> list[float]:
    return exclusive_losses([each.tokens for each in candidates], [each.loss() for each in candidates])


def exclusive_losses(spelt: Sequence[Tokens], losses: Sequence[float]) -> list[float]:
    """Where one value's tokens start another's, as those of 1 may start 12, the longer's probability is not its own."""
    loss_of = dict(zip(spelt, losses, strict=True))
    kept = dict.fromkeys(spelt, 1.0)  # the share of each one's probability
    for tokens, loss in loss_of.items():
        starts = (tokens[:size] for size in range(len(tokens) - 1, 0, -1))
        if shorter := next((start for start in starts if start in loss_of), None):
            kept[shorter] -= math.exp(min(loss_of[shorter] - loss, 0))
    return [loss_of[tokens] - math.log(kept[tokens]) if kept[tokens] > 0 else math.inf for tokens in spelt]


def is_likeliest(losses: Sequence[float]) -> bool:
    """Whether the first, which is the true value's, is the least. A tie is no hit."""
    true, *others = losses
    return all(true < other for other in others)
