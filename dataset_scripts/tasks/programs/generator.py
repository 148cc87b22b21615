"""The task `programs`: Python sessions that use one construct, or all of them."""

import random
from collections.abc import Iterator
from dataclasses import replace

from ....errors import check_names
from ...draws import gaps, pick
from ...language import Language
from ...task import BLIND_LENGTHS, AnySettings, register
from ...trained_on import TrainedOn
from ..function_task import Answer, FunctionTask, TaskInfo
from .constructs import CONSTRUCTS, Place, State, Step, typed
from .drills import drill
from .grammars import grammar_of
from .language import ProgramLanguage

REVEALS = {"print": ">>> print({})\n", "assert": ">>> assert {} == "}
INFO = TaskInfo(
    title="State tracking in programs",
    description=(
        "Python sessions in which values are copied, swapped through a temporary, counted, kept in lists and dicts, "
        "reached through aliases, and moved by branches and loops. There is a config for each of these, and one that "
        "mixes them. Every row is a doctest that passes. No step loses a start value, so an answer depends on the "
        "whole chain of steps before it."
    ),
    configs={name: {"construct": name} for name in CONSTRUCTS},
    blind_lengths=(1, 2, 4, *BLIND_LENGTHS),
    recipe="code",
)


def programs(
    rng: random.Random, length: int, spacing: int | None, construct: str, reveal: str, drills: bool
) -> Iterator[str | Answer]:
    """A reveal shows a place that some step has touched since the last one, if there is any."""
    check_names([construct], CONSTRUCTS, "a construct")
    check_names([reveal], REVEALS, "a kind of reveal")
    if drills:
        yield from drill(rng, length, spacing, construct, REVEALS[reveal])
        return
    chosen = CONSTRUCTS[construct]
    values = chosen.draw_values(rng.random)
    state: State = {}
    for opening in chosen.openings:
        yield typed(opening(state, values, rng.random))
    seen = state.copy()  # as the opening and the reveals have shown it
    step = None
    latest: dict[Place, Step] = {}  # the last step that touched each
    for gap in gaps(length, spacing, False, rng.random):
        touched: dict[Place, None] = {}
        for _ in range(gap):
            step = pick(chosen.steps, rng.random)(state, values, rng.random)
            step.run(state)
            touched |= dict.fromkeys(step.touches)
            latest |= dict.fromkeys(step.touches, step)
            yield typed(step.lines)
        place = pick(list(touched) or chosen.places, rng.random)
        yield REVEALS[reveal].format(place.text)
        shortcuts = [_guess(place, seen, each) for each in (None, step, latest.get(place))]
        yield Answer(_number(place, state), values, shortcuts)
        yield "\n"
        seen[place.key(seen)] = state[place.key(state)]


def _number(place: Place, state: State) -> int:
    return state[place.key(state)].number


def _guess(place: Place, seen: State, only: Step | None) -> int:
    """Returns a shortcut: the place's value if only that step had happened since everything was last seen."""
    after = seen.copy()
    if only:
        only.run(after)
    return _number(place, after)


class ProgramTask(FunctionTask):
    """Its drills only teach, so a model that learnt from them is tested, and verified, as any other is."""

    def for_tests(self, settings: AnySettings) -> AnySettings:
        return replace(settings, drills=False)

    def trained_on(self, settings: AnySettings) -> TrainedOn:
        return super().trained_on(self.for_tests(settings))

    def splits(self, settings: AnySettings) -> dict[str, AnySettings]:
        return super().splits(self.for_tests(settings)) | {"train": settings}

    def language(self, settings: AnySettings) -> Language | None:
        grammar = grammar_of(settings.construct)
        return grammar and ProgramLanguage(grammar, CONSTRUCTS[settings.construct], REVEALS[settings.reveal])


register(ProgramTask("programs", programs, {"construct": "mixed", "reveal": "print", "drills": False}, INFO))
