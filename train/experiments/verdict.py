"""The one rule that turns scores into a verdict. It knows nothing of the architecture or the task."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple, NotRequired

from typing_extensions import TypedDict  # before Python 3.12, pydantic can check no other

from ...dataset_scripts.lookups import GUESSED
from ...dataset_scripts.task import SHORT, WINDOW
from ...eval.standing import LEARNT

Verdict = Literal["tracks", "fails", "undecided"]

HELD = 0.99
LEAST_TRACES = 1000
FURTHER = 4  # the test is at least this many times as long as any training trace
MEANINGS: dict[Verdict, str] = {
    "tracks": (
        f"`tracks`: on {LEAST_TRACES:,} or more fresh blind traces, at least {FURTHER} times as long as any in "
        f"training, the whole 95% interval is at {HELD} or above; and no guess without tracking reaches {GUESSED}."
    ),
    "fails": (
        f"`fails`: it learnt the short case ({LEARNT} at {SHORT} steps), and its interval at that length lies under "
        f"{HELD}. This is evidence at this budget, and not a proof."
    ),
    "undecided": "`undecided`: anything else, for the reason given.",
}


class Score(TypedDict):
    """On blind traces of one length."""

    length: int
    traces: int
    accuracy: float
    interval: list[float]
    chance: NotRequired[float]


class Evidence(TypedDict):
    """All that a verdict on one model rests on."""

    length: int  # at which it is judged
    trained: int  # the longest length in training
    pretrained: bool  # it began from a model that may have seen longer traces
    short: float | None  # its accuracy on the short case
    score: Score | None  # None if the logits are not finite, or the traces do not fit in its context
    fresh: bool  # whether those traces played no part in choosing it
    guess: float  # the best of the commonest answer and the shortcuts
    window: float | None  # the best guess from the last WINDOW steps; None if that was not measured


class Judgement(NamedTuple):
    verdict: Verdict
    reason: str = ""  # why it is undecided


def judge(evidence: Evidence) -> Judgement:
    reason = _unfair_test(evidence) or _open_question(evidence)
    if reason:
        return Judgement("undecided", reason)
    return Judgement("fails" if is_ruled_out(evidence["score"]) else "tracks")


def is_ruled_out(score: Score | None) -> bool:
    return score is not None and score["interval"][1] < HELD


def is_confirmed(score: Score) -> bool:
    return score["traces"] >= LEAST_TRACES and score["interval"][0] >= HELD


def _unfair_test(evidence: Evidence) -> str | None:
    """Says why no score on this test could tell whether a model tracks."""
    length, trained, window = evidence["length"], evidence["trained"], evidence["window"]
    if length < FURTHER * trained:
        return f"it is tested at {length}, which is under {FURTHER} times the {trained} that it trained on"
    if evidence["guess"] >= GUESSED:
        return f"the test needs no tracking, since a guess without state scores {evidence['guess']:.3f}"
    if window is not None and window >= GUESSED:
        return f"the test needs no tracking, since the last {WINDOW} steps alone give {window:.3f}"
    return None


def _open_question(evidence: Evidence) -> str | None:
    """Says why this model's scores do not settle a fair test."""
    score, short = evidence["score"], evidence["short"]
    if score is None:
        return f"it has no score at {evidence['length']}"
    if is_ruled_out(score):
        if short is None:
            return f"it has no score on the short case, of {SHORT} steps"
        return None if short >= LEARNT else f"it did not learn the short case, of {SHORT} steps"
    if not is_confirmed(score):
        return f"{score['traces']:,} traces are too few to tell its score from {HELD}"
    if not evidence["fresh"]:
        return "its score is from the traces that chose it"
    if evidence["pretrained"]:
        return "it began from a model that may have been trained at this length"
    if evidence["window"] is None:
        return f"nothing shows that the test needs more than its last {WINDOW} steps"
    return None


def horizon(lengths: Iterable[int], accuracies: Mapping[int, float]) -> int | None:
    """Returns the longest length up to which every score is held. One with no score counts as failed."""
    return max(itertools.takewhile(lambda length: accuracies.get(length, 0) >= HELD, sorted(lengths)), default=None)


def horizon_text(lengths: Iterable[int], held: int | None) -> str:
    shortest, *_ = ordered = sorted(lengths)
    if held is None:
        return f"< {shortest:,}"
    return f"≥ {held:,}" if held == ordered[-1] else f"{held:,}"
