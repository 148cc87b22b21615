"""What theory allows one layer of each architecture on an automaton.

architectures.yaml says which rungs of the probe each can track. An automaton is beyond an architecture if it contains
what makes a forbidden rung hard, and within it if it is of the same form as an allowed one. All else is open.
"""

import functools
import itertools
from pathlib import Path
from typing import Any, Literal

from ...settings.yaml_files import read_yaml
from .algebra import Algebra, Map

Prediction = Literal["tracks", "fails", "open"]


@functools.cache
def architectures() -> dict[str, dict[str, Any]]:
    """Returns the entries of architectures.yaml. A name is a model_type, followed by any settings."""
    return read_yaml(Path(__file__).parent / "architectures.yaml")


def predict(algebra: Algebra, entry: dict[str, Any]) -> Prediction:
    """Returns `tracks` if weights exist for words of every length, given a state that is large enough."""
    if algebra.window is not None or entry.get("universal") or _has_construction(algebra, entry):
        return "tracks"
    possible = {*entry["can"], *entry.get("open", [])}
    # Reflections have real eigenvalues, but the product of two, which a word can make, has not.
    forbidden_by = {"cycle": {"parity"}, "symbol_turn": {"z3"}, "turn": {"z3", "s3"}, "order": {"s3"}}
    return "fails" if any(not forbidden_by[kind] & possible for kind in algebra.witnesses.keys() - {"hold"}) else "open"


def _has_construction(algebra: Algebra, entry: dict[str, Any]) -> bool:
    """A gate resets the state, a diagonal runs permutations that commute, and a reflection swaps two states."""
    if algebra.pairs.forgets_as_it_answers():
        return False
    moving = [each for each in algebra.symbols if _completed(each) != tuple(range(len(each)))]
    permutations = [_completed(each) for each in moving if not _resets(each)]
    if not permutations:
        return "flip_flop" in entry["can"]
    if any(len(set(each)) < len(each) for each in permutations):
        return False
    reflections = entry.get("reflections", int("s5" in entry["can"]))
    if len(moving) == len(permutations) and max(map(_swaps, permutations)) <= reflections:
        return True
    if any(a[b[state]] != b[a[state]] for a, b in itertools.combinations(permutations, 2) for state in a):
        return False
    are_involutions = all(each[each[state]] == state for each in permutations for state in each)
    return ("parity" if are_involutions else "z3") in entry["can"]


def _completed(each: Map) -> Map:
    """A missing transition never happens, so it may as well keep the state."""
    return tuple(state if target == each[-1] else target for state, target in enumerate(each))


def _resets(each: Map) -> bool:
    return len(set(each) - {each[-1]}) == 1


def _swaps(permutation: Map) -> int:
    """Returns the fewest swaps that make it."""
    places = list(permutation)
    count = 0
    for place in range(len(places)):
        while (target := places[place]) != place:
            places[place], places[target] = places[target], target
            count += 1
    return count
