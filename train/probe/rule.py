"""The rule that turns scores into a verdict. It knows nothing of the architecture or the task."""

import itertools
from collections.abc import Sequence

from ...eval.standing import LEARNT
from .records import Score, Try, Verdict

HELD = 0.99
SHORT, TRAINED, TARGET = 4, 32, 128  # lengths: the short case, the longest in training, and the one that decides
VALIDATION_LENGTHS = (SHORT, 8, 16, TRAINED, 64, TARGET)
FURTHER_LENGTHS = (256, 512)  # tested for the horizon alone
FITTED, GUESSING = 0.9, 0.2  # on a scale from chance to 1
REACH_GAINED = 0.25
ERRORS_KEPT = 2 / 3


def at(scores: Sequence[Score], length: int) -> Score | None:
    return next((score for score in scores if score["length"] == length), None)


def accuracy_at(scores: Sequence[Score], length: int) -> float:
    """A length with no score, as when the logits overflow, counts as failed."""
    return score["accuracy"] if (score := at(scores, length)) else 0.0


def holds(scores: Sequence[Score]) -> bool:
    return accuracy_at(scores, TARGET) >= HELD


def learnt_short_case(scores: Sequence[Score]) -> bool:
    return accuracy_at(scores, SHORT) >= LEARNT


def reach(scores: Sequence[Score]) -> float:
    """Adds up the accuracies, each scaled so that chance is 0. It grows by 1 when the length that is held doubles."""
    return sum(map(_above_chance, scores))


def _above_chance(score: Score | None) -> float:
    return max(score["accuracy"] - score["chance"], 0) / (1 - score["chance"]) if score else 0.0


def has_shortcut(scores: Sequence[Score]) -> bool:
    """Whether it fits the training length and guesses at twice that. Training has then nothing left to teach it."""
    return _above_chance(at(scores, TRAINED)) >= FITTED and _above_chance(at(scores, 2 * TRAINED)) <= GUESSING


def is_improving(before: Sequence[Score], now: Sequence[Score]) -> bool:
    """Whether the last doubling of the steps extended the reach, or removed a third of the errors at the target."""
    errors_before, errors_now = (1 - accuracy_at(scores, TARGET) for scores in (before, now))
    return reach(now) >= reach(before) + REACH_GAINED or errors_now <= ERRORS_KEPT * errors_before


def horizon(scores: Sequence[Score]) -> int:
    """Returns the longest length up to which every score is held, or 0."""
    lengths = (*VALIDATION_LENGTHS, *FURTHER_LENGTHS)
    return max(itertools.takewhile(lambda length: accuracy_at(scores, length) >= HELD, lengths), default=0)


def is_confirmed(attempt: Try) -> bool:
    return holds(attempt["validation"]) and holds(attempt["test"])


def verdict(tries: Sequence[Try], planned: int) -> Verdict | None:
    """Returns None while none has succeeded and some of the planned tries are still to come."""
    if any(map(is_confirmed, tries)):
        return "tracks"
    if len(tries) < planned:
        return None
    return "fails" if any(learnt_short_case(attempt["validation"]) for attempt in tries) else "undecided"


def best_try(tries: Sequence[Try]) -> int:
    """Returns the index of the try that was confirmed, or else of the one that reached furthest in validation."""
    return max(range(len(tries)), key=lambda index: (is_confirmed(tries[index]), reach(tries[index]["validation"])))


def shown_scores(attempt: Try) -> list[Score]:
    return attempt["test"] or attempt["validation"]
