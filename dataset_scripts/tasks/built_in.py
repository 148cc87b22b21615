"""The tasks that ship with statetrack, and the records of training that they share."""

from collections.abc import Iterable, Iterator
from typing import Any

from ...errors import InputError, brief
from ..task import AnySettings, register
from ..trace import Trace
from ..trained_on import TrainedOn, TrainedOnText
from .automata.files import is_deterministic, read_automaton
from .pfsa.task import PfsaTask
from .programs import generator, olmo  # noqa: F401  (they register their tasks as a user would)
from .repl.task import ReplTask
from .transcripts.automata import load_automaton
from .transcripts.rewriting import TrainedOnTranscripts
from .transcripts.session import Transcript
from .word_problem.task import AutomatonTask, TrainedOnWords, WordProblemTask
from .word_problem.words import AnyWordSettings, only_generators

REPL = ReplTask()
PFSA = PfsaTask()
WORD_PROBLEM = WordProblemTask()
AUTOMATON = AutomatonTask()
BUILT_IN_TASKS = (REPL, PFSA, WORD_PROBLEM, AUTOMATON)
DEFAULT_TASK = REPL
for _task in BUILT_IN_TASKS:
    register(_task)


def task_for(automaton: Any, named: str | None) -> str | None:
    """Returns the name of the task that a user means. An automaton's file says which kind it is, so they need not."""
    if automaton is None or named not in (None, PFSA.name, AUTOMATON.name):
        return named
    if is_deterministic(automaton):
        return AUTOMATON.name
    load_automaton(automaton)  # refuses what is neither
    return PFSA.name


def as_words_of(automaton: str, traces: Iterable[Trace]) -> Iterator[Trace]:
    """Refuses any trace that is not a word of that deterministic automaton, with its answers."""
    return map(TrainedOnWords(read_automaton(automaton)).admit, traces)


def read_trained_on(record: Any) -> TrainedOn:
    """Reads the `trained_on` of a model's config."""
    try:
        if record.get("task") == AUTOMATON.name and "automaton" in record:
            return TrainedOnWords.of_automaton(record)
        if "task" in record:
            return TrainedOnText(**record)
        transcripts = {name: value for name, value in record.items() if name not in ("problem", "generators")}
        on_transcripts = TrainedOnTranscripts(**transcripts)
    except (TypeError, AttributeError):
        raise InputError(f"the model's trained_on is not one that this statetrack reads: {brief(record)}") from None
    return (
        TrainedOnWords(record["problem"], record.get("generators", False)) if record.get("problem") else on_transcripts
    )


def trained_on_stored(traces: Iterable[Trace], settings: AnySettings) -> TrainedOn:
    """Returns the record for stored traces. Their parser has decided their task, but only a recipe names a group."""
    if isinstance(settings, AnyWordSettings):
        return TrainedOnWords(settings.problem, only_generators(traces, settings.problem))
    tasks: set[str | None] = set()

    def transcripts() -> Iterator[Transcript]:
        for trace in traces:
            if trace.aligned:
                raise InputError(
                    f"{trace.source} is a word problem; pass --task word_problem and its --problem, or --automaton"
                )
            tasks.add(trace.task)
            if isinstance(trace, Transcript):
                yield trace

    on_transcripts = TrainedOnTranscripts.of(transcripts())
    if tasks <= {REPL.name, PFSA.name}:
        return on_transcripts
    return TrainedOnText(tasks.pop() if len(tasks) == 1 else None)
