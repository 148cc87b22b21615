"""How far a run has learnt its task, which decides what its test scores can show."""

from collections.abc import Mapping
from enum import Enum

from ..records import Scores, TrainedRun, Validation

# A set of traces is learnt at this accuracy; or, where they are probabilistic, once the model has removed this share
# of the excess log-loss of guessing.
LEARNT = 0.9


class Standing(Enum):
    """Each value is the mark that a table puts after such a run's score."""

    UNDERTRAINED = "*"
    NOT_VALIDATED = "?"
    STALLED = "†"  # it did not reach the last stage of its curriculum
    NOT_FITTED = "‡"
    FITTED = ""


WARNINGS = {
    Standing.UNDERTRAINED: "The model has not learnt its task, so its scores are no evidence against its architecture.",
    Standing.NOT_VALIDATED: "The model was not validated, so nothing shows whether it has learnt its task.",
    Standing.STALLED: "The model has not learnt its task: it never reached the last stage of its curriculum.",
    Standing.NOT_FITTED: "The model has not learnt its longest traces, so its scores say little of its architecture.",
}


def standing(run: TrainedRun) -> Standing:
    if not run["validation"]:
        return Standing.NOT_VALIDATED
    if run["undertrained"]:
        return Standing.UNDERTRAINED
    if not run["finished_curriculum"]:
        return Standing.STALLED
    return Standing.FITTED if run["fitted"] else Standing.NOT_FITTED


def validation_figures(sets: Mapping[str, Scores]) -> Validation:
    """Judges a model by its scores on each validation set. Stored data has no short set, and is judged by its own."""
    easiest = sets.get("validation_short") or sets.get("validation")
    figures = Validation(
        validation={name: scores["reveal_accuracy"] for name, scores in sets.items()},
        undertrained=easiest is not None and not _learnt(easiest),
        fitted="validation" in sets and _learnt(sets["validation"]),
    )
    if losses := {name: scores["log_loss"] for name, scores in sets.items() if "log_loss" in scores}:
        figures["validation_loss"] = losses
    if excess := {name: scores["excess_log_loss"] for name, scores in sets.items() if "excess_log_loss" in scores}:
        figures["validation_excess"] = excess
    return figures


def _learnt(scores: Scores) -> bool:
    if "excess_log_loss" in scores and "chance_excess_log_loss" in scores:
        return scores["excess_log_loss"] <= (1 - LEARNT) * scores["chance_excess_log_loss"]
    return scores["reveal_accuracy"] >= LEARNT * scores.get("filter_accuracy", 1)
