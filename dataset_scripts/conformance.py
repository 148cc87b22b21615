"""What must hold for any task before scores on it mean anything."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from ..errors import InputError, brief
from .lookups import GUESSED, best_lookup
from .task import AnySettings, find_task, generate_trace, task_of
from .tasks.function_task import FunctionTask
from .tasks.other_processes import is_same_elsewhere
from .trace import Trace

SAMPLES = 12
SHORT, LONG, LONGEST = 8, 64, 4096
OTHER_TRACES = "processes: the same seed gives other traces in another process; sort a set before you draw from it"


def check_task(name: str, /, **settings: Any) -> list[str]:
    """Checks that a task is deterministic and that its answers are sound, and returns the names of the checks.

    An AssertionError lists all that fail.

    Args:
        name: of a registered task.
        settings: any of its settings, in place of their defaults.
    """
    task = find_task(name)
    chosen = task.Settings(**settings)
    failures = _failures(chosen, CHECKS)
    passed = [*CHECKS, "secrecy"]
    if not failures:  # the next two take longer, and a task that fails them can still be trained
        failures = _failures(chosen, {"secrecy": _secrecy})
        if (
            isinstance(task, FunctionTask)
            and task.source_file
            and (same := is_same_elsewhere(task, chosen)) is not None
        ):
            passed.append("processes")
            failures += [] if same else [OTHER_TRACES]
    if failures:
        raise AssertionError("\n".join([f"{name} fails:", *failures]))
    return passed


def require_sound_task(settings: AnySettings) -> None:
    """Refuses a user's task that fails a check. The test suite holds the built-in ones to them."""
    task = task_of(settings)
    if task.source_file and (failures := _failures(settings, CHECKS)):
        raise InputError(f"the task {task.name} fails the check {failures[0]}")


def _failures(settings: AnySettings, checks: Mapping[str, Callable[[AnySettings], None]]) -> list[str]:
    failures = []
    for name, check in checks.items():
        try:
            check(settings)
        except InputError as error:
            failures.append(f"{name}: {error}")
    return failures


def _sample(settings: AnySettings, length: int, spacing: int | None, count: int = SAMPLES) -> list[Trace]:
    settings = replace(settings, length=length, spacing=spacing)
    return [generate_trace(settings, split="check", index=index) for index in range(count)]


def _answers(settings: AnySettings) -> None:
    """Generating a trace has already refused an answer that is empty, or not among its choices."""
    for trace in _sample(settings, SHORT, 1) + _sample(settings, SHORT, None):
        if not trace.aligned and not trace.text[: trace.reveals[0].start]:
            raise InputError("a trace starts with an answer, which nothing could predict")


def _determinism(settings: AnySettings) -> None:
    for spacing in (1, None):
        if _sample(settings, SHORT, spacing) != _sample(settings, SHORT, spacing):
            raise InputError("the same seed gives two different traces; draw only from rng, and keep no state")


def _blindness(settings: AnySettings) -> None:
    short, long = (max(len(trace.reveals) for trace in _sample(settings, n, None)) for n in (SHORT, LONG))
    if long > 2 * short:
        raise InputError(f"with spacing=None a trace must ask only at its end, but a long one has {long} answers")


def _length(settings: AnySettings) -> None:
    long = min(max(settings.length, SHORT), LONGEST)
    half, whole = (sum(len(trace.text) for trace in _sample(settings, n, None)) for n in (long // 2, long))
    if whole <= half:
        raise InputError(f"traces of length {long} are no longer than those of {long // 2}; take `length` steps")


def _variety(settings: AnySettings) -> None:
    traces = (generate_trace(replace(settings, length=LONG, spacing=1), index=index) for index in range(10 * SAMPLES))
    answers: set[str] = set()
    for trace in traces:
        answers.update(trace.values)
        if len(answers) > 1:
            return
    raise InputError(f"every answer is {brief(answers.pop())}, so there is nothing to track")


def _secrecy(settings: AnySettings) -> None:
    if (accuracy := best_lookup(_sample(settings, LONG, None, count=400))) >= GUESSED:
        raise InputError(f"the last few characters of a blind trace give its answer away, in {accuracy:.0%} of them")


CHECKS: dict[str, Callable[[AnySettings], None]] = {
    "answers": _answers,
    "determinism": _determinism,
    "blindness": _blindness,
    "length": _length,
    "variety": _variety,
}
