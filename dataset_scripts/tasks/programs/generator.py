"""The task `programs`: Python sessions that use one construct, or all of them. It is written as a user's task is."""

import random
from collections.abc import Iterator, Sequence

from ....errors import check_names
from ...draws import gaps, pick
from ...task import BLIND_LENGTHS
from ..function_task import Answer, TaskInfo, register_task
from .constructs import CONSTRUCTS, Place, State, Step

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


@register_task("programs", INFO, construct="mixed", reveal="print")
def programs(
    rng: random.Random, length: int, spacing: int | None, construct: str, reveal: str
) -> Iterator[str | Answer]:
    """A reveal shows a place that some step has touched since the last one, if there is any."""
    check_names([construct], CONSTRUCTS, "a construct")
    check_names([reveal], REVEALS, "a kind of reveal")
    chosen = CONSTRUCTS[construct]
    values = chosen.draw_values(rng.random)
    state: State = {}
    for opening in chosen.openings:
        yield _typed(opening(state, values, rng.random))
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
            yield _typed(step.lines)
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


def _typed(lines: Sequence[str]) -> str:
    """Returns the lines as CPython shows them. A compound statement ends with an empty line."""
    prompts = ("... " if line.startswith((" ", "else:")) else ">>> " for line in lines)
    closing = "...\n" if lines[-1].startswith(" ") else ""
    return "".join(f"{prompt}{line}\n" for prompt, line in zip(prompts, lines, strict=True)) + closing
