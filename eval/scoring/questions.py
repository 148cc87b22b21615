"""All that a model is asked about one trace, and its reply."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ...dataset_scripts.encoding import Encoder
from ...dataset_scripts.trace import Trace
from ...dataset_scripts.trained_on import Rewritten
from ...errors import InputError
from ...records import Outcome
from ..generation.writer import Written
from .answers import Answer
from .endings import endings
from .greedy import Greedy, Row
from .likelihoods import Candidate, Tokens, candidate, is_likeliest, losses_of, place_of, spellings


class Reply(NamedTuple):
    """Each list has an entry for each reveal."""

    mistakes: list[str | None]  # None if it is right, and otherwise what the model says
    log_losses: list[float]  # expected under the exact distribution
    answer_losses: list[float]  # of the true answer
    outcomes: Sequence[Outcome] = ()  # these two are of a model that writes freely
    written: Sequence[Written] = ()


class Question:
    """One trace as rows of tokens. Once `Greedy` has read its `rows` and its `answers` are decided, it has a reply."""

    def __init__(self, trace: Trace, shown: Rewritten, greedy: Greedy, encode: Encoder, choices: bool) -> None:
        self.trace = trace
        self.shown = shown
        self._greedy = greedy
        self._encode = encode
        self._encoded = encode(shown.trace)
        spans = self._encoded.spans
        ids = self._encoded.ids[: spans[-1][1]]  # nothing after the last value is scored
        self._trunk = Row(ids, len(ids))
        self.rows = [self._trunk]

        if labels := self._encoded.labels:
            true: list[Tokens] = [(label,) for label in labels]
            self.answers = []
        else:
            true = [tuple(ids[start:end]) for start, end in spans]
            self.answers = [
                Answer(greedy, self._trunk, span, ending, self._beyond(index, true[index]))
                for index, (span, ending) in enumerate(zip(spans, endings(shown.trace), strict=True))
            ]
        self._true = [candidate(self._trunk, start, tokens) for (start, _), tokens in zip(spans, true, strict=True)]
        self._possible = [self._uncertain(index) for index in range(len(spans))] if trace.probabilistic else []
        self._in_play = [self._candidates(index, in_play(shown.trace, index)) for index in range(len(spans)) if choices]

    def _beyond(self, index: int, tokens: Tokens) -> int:
        if self._greedy.text(tokens).removeprefix(" ") == self.shown.trace.reveals[index].value:
            return 0
        return place_of(self.shown.trace, index, self._encoded, self._encode).beyond

    def _uncertain(self, index: int) -> list[Candidate]:
        exact = self.trace.probabilities[index]
        if len(exact) == 1:
            return [self._true[index]]
        name = self.trace.reveals[index].name
        return self._candidates(index, [self.shown.shown_value(name, value) for value in exact])

    def _candidates(self, index: int, values: Collection[str]) -> list[Candidate]:
        start, spelt = spellings(self.shown.trace, index, self._encoded, self._encode, values)
        candidates = [candidate(self._trunk, start, spelt[value]) for value in values]
        self.rows += (each.row for each in candidates if each.row is not self._trunk)
        return candidates

    def reply(self) -> Reply:
        if self.answers:
            mistakes = [answer.mistake for answer in self.answers]
        else:  # a word's label is one token, and nothing follows it
            said = [(self._trunk.best[true.start - 1], *true.tokens) for true in self._true]
            mistakes = [None if best == label else self._greedy.decode([best]) for best, label in said]
        answer_losses = [true.loss() for true in self._true]
        expected = [
            sum(chance * loss for chance, loss in zip(self.trace.probabilities[index].values(), losses, strict=True))
            for index, losses in enumerate(map(losses_of, self._possible))
        ]
        return Reply(mistakes, expected or answer_losses, answer_losses)

    def chosen(self) -> list[bool] | None:
        """Returns, if choices were asked for, whether each true value is the likeliest of those in play."""
        return [is_likeliest(losses_of(candidates)) for candidates in self._in_play] or None


def in_play(trace: Trace, index: int) -> list[str]:
    """Returns the values to choose among, the true one first."""
    if not trace.choices(index):
        raise InputError(f"{trace.where}, line {trace.line_of(index)}: there are no values in play to choose among")
    return list(dict.fromkeys([trace.reveals[index].value, *map(str, trace.choices(index))]))
