"""Drills: programs of a construct that teach more for each token than its ordinary traces do. They are no test."""

import random
from collections.abc import Iterator

from ...draws import gaps, pick, sample
from ..function_task import Answer
from .constructs import CONSTRUCTS, FIVE, Construct, State, Value, branch, set_scalars, typed
from .grammars import grammar_of

COMPARISONS = 2  # among the questions that may be asked at one time


def drill(rng: random.Random, length: int, spacing: int | None, construct: str, ask: str) -> Iterator[str | Answer]:
    """Differs from an ordinary trace in three ways. `ask` is the text before an answer, with {} for the expression.

    The scalars are set in any order, to digits that may repeat, so that only its name can find a value. Where the
    construct has a grammar, a step is any that it allows. And several things are revealed at once, at uneven gaps.
    """
    chosen = CONSTRUCTS[construct]
    grammar = grammar_of(construct)
    values = chosen.draw_values(rng.random)
    state: State = {}
    for opening in chosen.openings:
        lines = _any_scalars(state, chosen, rng) if opening is set_scalars else opening(state, values, rng.random)
        yield typed(lines)
    for gap in gaps(length, spacing, True, rng.random):
        for _ in range(gap):
            if grammar:
                step = pick(grammar.steps, rng.random)
            else:
                step = pick(chosen.steps, rng.random)(state, values, rng.random)
            step.run(state)
            yield typed(step.lines)
        questions = _questions(state, chosen, rng)
        count = 1 if spacing is None else 1 + int(rng.random() * len(questions))
        for expression, value in sample(questions, count, rng.random):
            yield from (ask.format(expression), Answer(value), "\n")


def _any_scalars(state: State, construct: Construct, rng: random.Random) -> list[str]:
    order = sample(FIVE, len(FIVE), rng.random)
    for origin, place in enumerate(order):
        state[place.text] = Value(pick(construct.digits, rng.random), origin)
    return [f"{place.text} = {state[place.text].number}" for place in order]


def _questions(state: State, construct: Construct, rng: random.Random) -> list[tuple[str, int]]:
    """Without comparisons that it is asked about, a model takes both arms of a branch by halves."""
    questions = [(place.text, state[place.key(state)].number) for place in construct.places]
    for _ in range(COMPARISONS if branch in construct.steps else 0):
        left, right = (place.text for place in sample(FIVE, 2, rng.random))
        questions.append((f"int({left} < {right})", int(state[left].number < state[right].number)))
    return questions
