"""A probabilistic automaton with state reveals: given, read from a file, or drawn from a seed."""

import json
import keyword
import math
import os
import random
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any

from ....errors import InputError, brief, check_names
from ....settings.yaml_files import parse_yaml, read_yaml
from ....storage.files import json_checksum
from ..automata.files import EXAMPLES, is_deterministic
from .statements import Value, reads_back

MAX_STATES = 256
TOLERANCE = 1e-6  # of a sum of probabilities
FIELDS = ("start", "moves", "observations")


class Automaton:
    """A probabilistic automaton. A probability may be written as a fraction, such as "1/3".

    Args:
        start: the distribution of the first state.
        moves: by each move's name, a matrix [to][from] whose columns sum to 1.
        observations: by each observation's name, the label that every state shows.
    """

    def __init__(self, start: Any, moves: Any, observations: Any) -> None:
        if not isinstance(start, list | tuple) or not 1 <= len(start) <= MAX_STATES:
            raise InputError(f"start must be a list of 1 to {MAX_STATES} probabilities, one for each state")
        self.states = len(start)
        self.start = _distribution(start, "start")
        self.moves = {name: self._matrix(name, rows) for name, rows in _named(moves, "moves").items()}
        self.observations = {
            name: self._labels(name, row) for name, row in _named(observations, "observations").items()
        }

    def _one_for_each_state(self, items: Any, what: str, kind: str) -> Sequence[Any]:
        if not isinstance(items, list | tuple) or len(items) != self.states:
            raise InputError(f"{what} must be a list of {self.states} {kind}, one for each state")
        return items

    def _matrix(self, name: str, rows: Any) -> list[list[float]]:
        for index, row in enumerate(self._one_for_each_state(rows, f"the move {name!r}", "rows")):
            self._one_for_each_state(row, f"row {index} of the move {name!r}", "probabilities")
        what = "column {} of the move {!r} (a matrix is [to][from], counted from 0)"
        columns = [
            _distribution(column, what.format(index, name)) for index, column in enumerate(zip(*rows, strict=True))
        ]
        return [list(row) for row in zip(*columns, strict=True)]

    def _labels(self, name: str, labels: Any) -> list[Value]:
        if not name.isidentifier() or keyword.iskeyword(name) or name == "step":
            raise InputError(f"the observation {name!r} needs a name that can follow `m.` in Python, other than step")
        for label in self._one_for_each_state(labels, f"the observation {name!r}", "labels"):
            if type(label) is not int and not (isinstance(label, str) and reads_back(label)):
                raise InputError(f"the observation {name!r} has the label {brief(label)}; use integers or quoted words")
        return list(labels)

    def labels(self, observation: str) -> list[str]:
        """Returns the observation's labels as they are printed, each once."""
        return list(dict.fromkeys(map(str, self.observations[observation])))

    @cached_property
    def in_digits(self) -> "Automaton":
        """The automaton that a model is shown: longer labels are numbered from 0, so that each is one token."""

        def numbered(name: str, labels: list[Value]) -> list[Value]:
            printed = self.labels(name)
            return labels if all(len(each) == 1 for each in printed) else [printed.index(str(each)) for each in labels]

        return Automaton(self.start, self.moves, {name: numbered(name, row) for name, row in self.observations.items()})

    @cached_property
    def json(self) -> str:
        return json.dumps({name: getattr(self, name) for name in FIELDS}, separators=(",", ":"))

    @cached_property
    def checksum(self) -> str:
        """A hash that does not depend on the order of the moves and observations."""
        return json_checksum(json.loads(self.json))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Automaton) and self.checksum == other.checksum

    def __hash__(self) -> int:
        return hash(self.checksum)


def _named(entries: Any, field: str) -> dict[str, Any]:
    if not isinstance(entries, dict) or not entries:
        raise InputError(f"{field} must be a mapping, with at least one name")
    for name in entries:
        if not (isinstance(name, str) and reads_back(name)):
            raise InputError(f"{field} has the name {brief(name)}, which is not plain text; put it in quotes")
    return entries


def _distribution(entries: Sequence[Any], what: str) -> list[float]:
    probabilities = []
    for entry in entries:
        if isinstance(entry, str) and re.fullmatch(r"[\d ./]+", entry):
            with suppress(ValueError, ArithmeticError):
                entry = float(Fraction(entry.replace(" ", "")))
        if isinstance(entry, bool) or not isinstance(entry, int | float) or not 0 <= entry <= 1:
            raise InputError(f"{what} holds {brief(entry)}, which is not a probability")
        probabilities.append(float(entry))
    if abs(math.fsum(probabilities) - 1) > TOLERANCE:
        raise InputError(f"{what} sums to {math.fsum(probabilities):.7g}, not 1")
    return probabilities


def _from_fields(fields: Any, source: str) -> Automaton:
    try:
        if not isinstance(fields, dict):
            raise InputError(f"an automaton is a mapping with the fields {', '.join(FIELDS)}")
        check_names(fields, FIELDS, "a field of an automaton")
        return Automaton(*map(fields.get, FIELDS))
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def parse_automaton(text: str) -> Automaton:
    return _from_fields(parse_yaml(text, "its automaton"), "its automaton")


def load_automaton(automaton: str | int | os.PathLike) -> Automaton:
    """Returns a probabilistic automaton. `read_automaton` reads a deterministic one.

    Args:
        automaton: a JSON or YAML file, a whole number as the seed of `random_automaton`, or `absorbing`.
    """
    if is_deterministic(automaton):
        raise InputError(f"{automaton} is deterministic, so it gives words, and not probabilistic traces")
    path = Path(str(automaton))
    if path.is_file() and not isinstance(automaton, int):
        return _from_fields(read_yaml(path), str(path))
    if str(automaton).isdecimal():
        return random_automaton(int(str(automaton)))
    if automaton != "absorbing":
        names = ", ".join(["absorbing", *EXAMPLES])
        raise InputError(f"the automaton {automaton} is not a file, a seed, or one of the built-in ones: {names}")
    return ABSORBING


def random_automaton(seed: int, *, states: int = 8, moves: int = 3) -> Automaton:
    """Draws an automaton. Each move follows one of two permutations, the first of them 6 to 9 times in 10.

    The observations are the bits of a code for the state: each halves the states, and together they tell which it is.

    Args:
        seed: decides all of it.
        states, moves: how many it has.
    """
    if not 2 <= states <= MAX_STATES or not 1 <= moves <= 10:
        raise InputError(f"a random automaton has 2 to {MAX_STATES} states, and 1 to 10 moves")
    uniform = random.Random(f"automaton/{seed}").random

    def matrix() -> list[list[float]]:
        tenths = [[0] * states for _ in range(states)]
        for source, (likely, other) in enumerate(
            zip(_shuffled(states, uniform), _shuffled(states, uniform), strict=True)
        ):
            share = 6 + int(4 * uniform())
            tenths[likely][source] += share
            tenths[other][source] += 10 - share
        return [[entry / 10 for entry in row] for row in tenths]

    matrices = {name: matrix() for name in "xyzabcdefg"[:moves]}
    codes = _shuffled(states, uniform)
    bits = "uvwpqrst"[: (states - 1).bit_length()]
    observations = {name: [code >> bit & 1 for code in codes] for bit, name in enumerate(bits)}
    return Automaton([1] + [0] * (states - 1), matrices, observations)


def _shuffled(count: int, uniform: Callable[[], float]) -> list[int]:
    return sorted(range(count), key=lambda _: uniform())


# Each move loses half of the mass to the last state. Revealing "not there" every time leaves the belief as it was.
ABSORBING = Automaton([0.5, 0.5, 0], {"x": [[0.25, 0.25, 0], [0.25, 0.25, 0], [0.5, 0.5, 1]]}, {"u": [0, 0, 1]})
