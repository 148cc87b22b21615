"""The exact filter, b ← T Z b / ‖T Z b‖₁: the ground truth of every probabilistic trace."""

import decimal
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...trace import Distribution
from .automata import Automaton
from .joint import Number, start_joint
from .statements import Print, Statement


class Filtered(NamedTuple):
    distributions: list[Distribution]  # before each reveal
    snapshots: dict[int, dict[str, float]]  # the belief, by the number of statements since the set-up


@dataclass
class Impossible(Exception):
    """A reveal shows a value that has no chance."""

    reveal: int
    possible: list[str]


def exact_filter(
    statements: Sequence[Statement], values: Sequence[str], automaton: Automaton | None, snapshots: int = 0
) -> Filtered:
    """`values` are what the reveals showed. Up to about `snapshots` beliefs are kept, evenly spaced."""
    try:
        with np.errstate(under="raise"):
            return _filter(statements, values, automaton, snapshots, float)
    except FloatingPointError:
        # Some state has become less likely than 1e-308, and a later reveal may yet prove it true.
        with decimal.localcontext(decimal.Context(Emin=decimal.MIN_EMIN)):
            return _filter(statements, values, automaton, snapshots, decimal.Decimal)


def _filter(
    statements: Sequence[Statement], values: Sequence[str], automaton: Automaton | None, snapshots: int, number: Number
) -> Filtered:
    joint, rest = start_joint(statements, automaton, number)
    result = Filtered([], {0: joint.marginals()} if snapshots else {})
    every = -(-len(rest) // snapshots) if snapshots else 0
    for count, statement in enumerate(rest, start=1):
        if isinstance(statement, Print):
            index = len(result.distributions)
            (choices, masks) = joint.masks(statement.name)
            weights = dict(zip(choices, (masks @ joint.h).tolist(), strict=True))
            if not weights.get(values[index]):
                raise Impossible(index, [value for value, weight in weights.items() if weight])
            total = sum(weights.values())
            result.distributions.append({value: p for value, weight in weights.items() if (p := float(weight / total))})
            joint.h = joint.h * masks[choices.index(values[index])] / weights[values[index]]
        else:
            joint.run(statement)
        if every and count % every == 0:
            result.snapshots[count] = joint.marginals()
    return result
