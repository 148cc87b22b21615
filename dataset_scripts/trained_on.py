"""What a model's training traces were like. Its config records this as `trained_on`, and scoring reads it."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import InputError
from ..plurals import counted
from .trace import Trace

if TYPE_CHECKING:
    from .tasks.transcripts.automata import Automaton

REWRITTEN = "Traces were rewritten in the form that the model expects; --raw scores them as they stand."


class Rewritten(NamedTuple):
    """A trace as a model is shown it. Its reveals are the original's, in number and in order."""

    trace: Trace
    renamed: dict[tuple[str, str], str]  # by the original name and value, each value that was replaced
    notes: set[str]

    def shown_value(self, name: str, value: str) -> str:
        return self.renamed.get((name, value), value)

    def original_value(self, name: str, shown: str) -> str:
        return next((value for (each, value), new in self.renamed.items() if (each, new) == (name, shown)), shown)


class TrainedOn(ABC):
    """The record of one kind of training data. It decides which traces the model is shown, and in what form."""

    def admit(self, trace: Trace) -> Trace:
        """Refuses a trace that such a model cannot be asked about, and otherwise returns it."""
        return _with_answers_in_its_text(trace)

    @abstractmethod
    def rewrite(self, trace: Trace) -> Rewritten:
        """Writes the trace in the form of the training traces, so that a score measures tracking and not spelling."""

    @abstractmethod
    def settings(self, automaton: "Automaton | None") -> Any:
        """Returns the settings that generate such traces, or None if no task at hand does."""

    @abstractmethod
    def record(self) -> dict[str, Any]:
        """Returns what the model's config stores."""

    @abstractmethod
    def purpose(self) -> str:
        """Ends the sentence "This model …" for a card."""

    @abstractmethod
    def limits(self, longest: int) -> list[str]:
        """Returns the sentences that a card lists as limits, for a model that saw traces up to that length."""


@dataclass(frozen=True)
class TrainedOnText(TrainedOn):
    """For a user's task, or marked text. Such a model is shown every trace as it stands."""

    task: str | None = None
    task_settings: dict[str, Any] | None = None  # None if the traces were stored, and not generated

    def rewrite(self, trace: Trace) -> Rewritten:
        other = self.task and trace.task and self.task != trace.task
        warning = f"Warning: the model was trained on the task {self.task}, and these traces are of {trace.task}."
        return Rewritten(trace, {}, {warning} if other else set())

    def settings(self, automaton: "Automaton | None") -> Any:
        from .task import find_task

        if self.task is None or self.task_settings is None:
            return None
        return find_task(self.task).Settings(**self.task_settings)

    def record(self) -> dict[str, Any]:
        return asdict(self)

    def purpose(self) -> str:
        return f"predicts the answers in {f'traces of the task {self.task}' if self.task else 'marked text'}"

    def limits(self, longest: int) -> list[str]:
        seen = (
            f"with at most {counted(longest, 'answer')}"
            if self.task_settings is None
            else f"of length at most {longest}"
        )
        return [f"It was trained on traces {seen}. Its scores promise nothing beyond that."]


def rewrite_for(trace: Trace, trained_on: TrainedOn | None) -> Rewritten:
    """Returns what a model is shown of an admitted trace. With no record, only the syntax is made standard."""
    shown = trained_on.rewrite(trace) if trained_on else Rewritten(trace.in_standard_syntax(), {}, set())
    if shown.trace.text != trace.text:
        shown.notes.add(REWRITTEN)
    return shown


def admitted(trace: Trace, trained_on: TrainedOn | None) -> Trace:
    """As `TrainedOn.admit`, for a model that may have no record."""
    return trained_on.admit(trace) if trained_on else _with_answers_in_its_text(trace)


def _with_answers_in_its_text(trace: Trace) -> Trace:
    if trace.aligned:
        raise InputError(f"{trace.where} is a word problem, but the model was not trained to give running products")
    return trace
