"""A try trains in rounds, each twice as long as the one before. This decides, from validation scores, when it ends."""

from collections.abc import Sequence

from ....dataset_scripts.task import SHORT
from ....eval.standing import LEARNT
from ..verdict import FURTHER, HELD, Score
from .records import Ending

TRAINED = 32  # the longest length in training
TARGET = FURTHER * TRAINED  # the one that decides
VALIDATION_LENGTHS = (SHORT, 8, 16, TRAINED, 64, TARGET)
TEST_LENGTHS = (*VALIDATION_LENGTHS, 256, 512)  # the last two are for the horizon alone
FITTED, GUESSING = 0.9, 0.2  # on a scale from chance to 1
REACH_GAINED = 0.25
ERRORS_KEPT = 2 / 3
PATIENT_ROUNDS = 3  # a try that has not learnt the short case gets this many, whether or not it improves


def ending(rounds: Sequence[Sequence[Score]]) -> Ending | None:
    """Given the scores after each round so far, says why there should be no other, or returns None."""
    now = rounds[-1]
    if accuracy_at(now, TARGET) >= HELD:
        return "chosen"
    if _has_shortcut(now):
        return "shortcut"
    is_early = len(rounds) == 1 or (len(rounds) < PATIENT_ROUNDS and accuracy_at(now, SHORT) < LEARNT)
    return None if is_early or _is_improving(rounds[-2], now) else "stalled"


def at(scores: Sequence[Score], length: int) -> Score | None:
    return next((score for score in scores if score["length"] == length), None)


def accuracy_at(scores: Sequence[Score], length: int) -> float:
    """A length with no score, as when the logits overflow, counts as failed."""
    return score["accuracy"] if (score := at(scores, length)) else 0.0


def reach(scores: Sequence[Score]) -> float:
    """Adds up the accuracies, each scaled so that chance is 0. It grows by 1 when the length that is held doubles."""
    return sum(map(_above_chance, scores))


def _above_chance(score: Score | None) -> float:
    if score is None or score["accuracy"] <= score["chance"]:
        return 0.0
    return (score["accuracy"] - score["chance"]) / (1 - score["chance"])


def _has_shortcut(scores: Sequence[Score]) -> bool:
    """Whether it fits the training length and guesses at twice that. Training has then nothing left to teach it."""
    return _above_chance(at(scores, TRAINED)) >= FITTED and _above_chance(at(scores, 2 * TRAINED)) <= GUESSING


def _is_improving(before: Sequence[Score], now: Sequence[Score]) -> bool:
    """Whether the last doubling of the steps extended the reach, or removed a third of the errors at the target."""
    errors_before, errors_now = (1 - accuracy_at(scores, TARGET) for scores in (before, now))
    return reach(now) >= reach(before) + REACH_GAINED or errors_now <= ERRORS_KEPT * errors_before
