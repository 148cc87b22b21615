"""Weights h over every hidden state of a trace. A move is h ← T h, and a reveal is h ← Z h.

Nothing here normalises h. Its entries are floats, or Decimals where a float's range is too small.
"""

import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ....errors import InputError
from .automata import Automaton
from .statements import Action, Assign, Command, Statement, Step, UnobservedSwap, Value, start_and_rest

MAX_JOINT_VARIABLES = 8
MAX_ARRANGEMENTS = 1_000_000  # resets of uncertain variables can make more than n!
Number = Callable[[Any], Any]  # float or Decimal


class Masks(NamedTuple):
    values: list[str]  # what a reveal can show
    rows: np.ndarray  # for each, the diagonal of its Z


class Joint(ABC):
    """The weights h, which `run` moves on, and the masks by which a reveal reads them."""

    h: np.ndarray
    names: list[str]  # of all that can be revealed

    def __init__(self, number: Number) -> None:
        self.number = number
        self.masks = functools.cache(self._masks)

    def array(self, entries: Any) -> np.ndarray:
        entries = np.asarray(entries, dtype=float)
        return entries if self.number is float else np.frompyfunc(self.number, 1, 1)(entries)

    @abstractmethod
    def run(self, statement: Action) -> None: ...

    @abstractmethod
    def _masks(self, name: str) -> Masks: ...

    def marginals(self) -> dict[str, float]:
        """Returns the weight of each variable's holding each value, under labels such as `a = 4`."""
        return {
            f"{name} = {value}": float(weight)
            for name in self.names
            for value, weight in zip(self.masks(name).values, self.masks(name).rows @ self.h, strict=True)
        }


class States(Joint):
    """The weights of an automaton's states."""

    def __init__(self, automaton: Automaton, number: Number) -> None:
        super().__init__(number)
        self.automaton = automaton
        self.names = list(automaton.observations)
        self.h = self.array(automaton.start)
        self._moves = {name: self.array(matrix) for name, matrix in automaton.moves.items()}

    def run(self, statement: Action) -> None:
        assert isinstance(statement, Step)
        self.h = (self._moves[statement.name] * self.h).sum(1)  # a matrix product would not report an underflow

    def _masks(self, name: str) -> Masks:
        values = self.automaton.labels(name)
        shown = list(map(str, self.automaton.observations[name]))
        return Masks(values, self.array([[each == value for each in shown] for value in values]))

    def marginals(self) -> dict[str, float]:
        return {f"state {index}": float(weight) for index, weight in enumerate(self.h)}


class Arrangements(Joint):
    """The ways in which the values can stand in the variables. A command only reorders them, so it needs no matrix."""

    def __init__(self, start: dict[str, Value], number: Number) -> None:
        super().__init__(number)
        self.names = list(start)
        self._ids: dict[str, int] = {}  # of values, as they are printed
        self._spread(np.array([list(map(self._id, start.values()))]), self.array([1]))

    def _id(self, value: Value) -> int:
        return self._ids.setdefault(str(value), len(self._ids))

    def _spread(self, rows: np.ndarray, weights: np.ndarray) -> None:
        """Puts the weights on those rows of a table that holds every order of them, sorted."""
        hands = np.unique(np.sort(rows), axis=0)
        columns = orders(len(self.names))
        if len(hands) * len(columns) > MAX_ARRANGEMENTS:
            raise InputError(f"resets leave more than the exact filter's limit of {MAX_ARRANGEMENTS:,} arrangements")
        every = hands[:, columns].reshape(-1, len(self.names))
        self._table, places = np.unique(np.concatenate([rows, every]), axis=0, return_inverse=True)
        self.h = self.array(np.zeros(len(self._table)))
        np.add.at(self.h, places.ravel()[: len(rows)], weights)
        self._origins = functools.lru_cache(maxsize=256)(self._find_origins)
        self.masks.cache_clear()

    def _find_origins(self, command: Command) -> np.ndarray:
        """Returns, for each row of the table, the row that the command turns into it."""
        columns: dict[str, Value] = {name: index for index, name in enumerate(self.names)}
        command.apply(columns)
        return np.lexsort(self._table[:, np.array(list(columns.values()))].T[::-1])

    def run(self, statement: Action) -> None:
        if isinstance(statement, UnobservedSwap):
            p = self.number(statement.probability)
            self.h = (1 - p) * self.h + p * self.h[self._origins(statement.command)]
        elif isinstance(statement, Command):
            self.h = self.h[self._origins(statement)]
        else:
            assert isinstance(statement, Assign)
            kept = np.flatnonzero(self.h) if self.h.any() else np.zeros(1, dtype=int)
            rows = self._table[kept]
            rows[:, self.names.index(statement.name)] = self._id(statement.value)
            self._spread(rows, self.h[kept])

    def _masks(self, name: str) -> Masks:
        column = self._table[:, self.names.index(name)]
        printed = list(self._ids)
        ids = np.unique(column)
        return Masks([printed[each] for each in ids], self.array(ids[:, None] == column))


@functools.cache
def orders(n: int) -> np.ndarray:
    """Returns every permutation of n things, one in each row."""
    if n > MAX_JOINT_VARIABLES:
        raise InputError(f"there are {n} variables, and the exact filter's limit is {MAX_JOINT_VARIABLES}")
    return np.array(list(itertools.permutations(range(n))))


def start_joint(
    statements: Sequence[Statement], automaton: Automaton | None, number: Number = float
) -> tuple[Joint, list[Statement]]:
    """Returns the weights once every variable has its first value, and the statements that remain."""
    start, rest = start_and_rest(statements)
    return States(automaton, number) if automaton else Arrangements(start, number), rest
