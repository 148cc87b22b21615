"""Draws words whose last answer depends on their early symbols, and works out what their last symbols still give away.

Random words fall into sinks and pass through resets. So a word is drawn backwards, from its end:

1. It ends with two states, and a symbol that gets different answers from them. They are the pair that can have been
   apart for longest, and are no sinks if there is such a choice. Pairs that words may move round a cycle are the hard
   ones to follow, so they get a least share, however many others there are.
2. Each earlier symbol is one that both states allow, and that has kept them apart.
3. Somewhere in the word's first half, the second state is dropped, and any symbols lead back to the start.

Either state of a pair is as likely to be the first, so nothing after step 3 tells which one is true, not even a symbol
that only some states allow. A share of the words is plain: step 3 alone, from any state. Those take every transition.
"""

import functools
import itertools
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ....errors import InputError
from ...draws import Uniform, pick, rng_for
from .automaton import MISSING, DeterministicAutomaton
from .pairs import Pairs

PLAIN_SHARE = 0.25
LEAST_CYCLING_SHARE = 1 / 8  # of the other words
MOST_DRAWN_MOVES = 16_000_000  # states × states × symbols
MOST_SAMPLES, FEWEST_SAMPLES = 1024, 16  # of the words over which the best guess is averaged
NUMBERS_AT_ONCE = 2**21

Reach = bytes  # for each state, whether some word of a given length leads to it


class Endings(NamedTuple):
    """The ways in which a word can end. An edge has the number symbol·n² + pair, of the pair before the symbol."""

    edges: np.ndarray
    cumulative: np.ndarray  # their chances


class FairWords:
    """The law of an automaton's words. It walks on pairs of states, where a state alone is its pair with itself."""

    def __init__(self, automaton: DeterministicAutomaton) -> None:
        self.automaton = automaton
        self.targets = np.array(automaton.targets)
        states, symbols = self.targets.shape
        if states**2 * symbols > MOST_DRAWN_MOVES:
            raise InputError(
                f"{automaton} has {states:,} states and {symbols:,} symbols, but words are drawn only while "
                f"states × states × symbols is at most {MOST_DRAWN_MOVES:,}"
            )
        self.pairs = Pairs(automaton)
        self.size = states**2
        self.first, self.second = np.divmod(np.arange(self.size), states)
        self.alone = self.first * (states + 1)  # for each pair, that of its first state with itself
        moves = [(np.flatnonzero(row != MISSING), row[row != MISSING]) for row in self.pairs.after]
        before, after = map(np.concatenate, zip(*moves, strict=True))
        component = _components(before, after, self.size)
        self.steps = self._steps(moves, component)
        self._may_cycle = self._on_rings(component)
        self._into = sparse.hstack(self.steps, format="csr")  # [pair, edge]
        self._next_reach = functools.lru_cache(maxsize=4096)(self._reach_after)
        self._choices = functools.lru_cache(maxsize=2**16)(self._edges_into)
        self._endings = functools.lru_cache(maxsize=8)(self._endings_from)
        self.window_accuracy = functools.cache(self._window_accuracy)

    def _steps(self, moves: list[tuple[np.ndarray, np.ndarray]], component: np.ndarray) -> list[sparse.csr_array]:
        """Returns for each symbol the steps that a word may take, as [pair after, pair before].

        A pair that can come round again stays on its cycles, which keep apart all that it does. Any other pair comes
        from the oldest that lead to it.
        """
        ages = self.pairs.ages
        is_alone = self.first == self.second
        recurs = np.zeros(self.size, dtype=bool)
        for before, after in moves:
            recurs[after[component[before] == component[after]]] = True
        steps = []
        for before, after in moves:
            lasting = np.where(recurs[after], component[before] == component[after], ages[before] == ages[after] - 1)
            kept = np.where(is_alone[after], is_alone[before], lasting)
            steps.append(_matrix(before[kept], after[kept], self.size))
        return steps

    def _on_rings(self, component: np.ndarray) -> np.ndarray:
        """Whether each pair (p, q) is in a ring (p, q), (q, r), …, (z, p) of pairs that words turn into one another.

        A word that cycles those states makes such a ring, and this finds them all without the monoid.
        """
        offset = component.astype(np.int64) * len(self.targets)  # each component has its own copy of the states
        used, nodes = np.unique(np.concatenate([offset + self.first, offset + self.second]), return_inverse=True)
        first, second = nodes.reshape(2, -1)
        ring = _components(first, second, len(used))
        return ring[first] == ring[second]

    def _reaches(self, length: int) -> list[Reach]:
        """Returns where the automaton can be before each symbol of a word."""
        reaches = [(np.arange(len(self.targets)) == 0).tobytes()]
        for _ in range(length):
            reaches.append(self._next_reach(reaches[-1]))
        if not any(reaches[-1]):
            longest = sum(map(any, reaches)) - 1
            raise InputError(f"{self.automaton} has no word of length {length:,}: its longest has {longest:,} symbols")
        return reaches[:-1]

    def _reach_after(self, reach: Reach) -> Reach:
        return np.isin(np.arange(len(self.targets)), self.targets[np.frombuffer(reach, dtype=bool)]).tobytes()

    def _within(self, reach: Reach, pairs: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Whether both states of each pair are in reach."""
        states = np.frombuffer(reach, dtype=bool)
        return states[self.first[pairs]] & states[self.second[pairs]]

    def _edges_into(self, pair: int, reach: Reach) -> list[int]:
        edges = np.sort(self._into.indices[self._into.indptr[pair] : self._into.indptr[pair + 1]])
        return edges[self._within(reach, edges % self.size)].tolist()

    def _endings_from(self, reach: Reach) -> Endings:
        after = self.pairs.after.ravel()
        within = self._within(reach)
        plain = np.flatnonzero((self.pairs.after != MISSING) & within & (self.first == self.second))
        chances = 1 / np.bincount(after[plain])[after[plain]]  # so that every state ends as many words
        chances /= chances.sum()
        telling = np.flatnonzero(self.pairs.telling & within)
        if not telling.size:
            return Endings(plain, chances.cumsum())

        ages = self.pairs.ages[telling % self.size]
        telling = telling[ages == ages.max()]
        is_sink = ((self.targets == np.arange(len(self.targets))[:, None]) | (self.targets == MISSING)).all(axis=1)
        has_sink = is_sink[self.first] | is_sink[self.second]
        sinks = has_sink[telling % self.size].astype(int) + has_sink[after[telling]]
        telling = telling[sinks == sinks.min()]
        weights = _weights(self._may_cycle[telling % self.size])
        chances = np.concatenate([PLAIN_SHARE * chances, (1 - PLAIN_SHARE) * weights / weights.sum()])
        return Endings(np.concatenate([plain, telling]), chances.cumsum())

    def draw(self, length: int, uniform: Uniform) -> list[int]:
        """Returns the numbers of a word's symbols."""
        reaches = self._reaches(length)
        edges, cumulative = self._endings(reaches[-1])
        symbol, pair = divmod(int(edges[cumulative.searchsorted(uniform() * cumulative[-1])]), self.size)
        word = [symbol]
        for time in range(length - 1, 0, -1):
            choices = self._choices(pair, reaches[time - 1])
            if not choices or uniform() < _chance_to_drop(time, length):
                choices = self._choices(int(self.alone[pair]), reaches[time - 1])
            symbol, pair = divmod(pick(choices, uniform), self.size)
            word.append(symbol)
        return word[::-1]

    def _window_accuracy(self, length: int, steps: int) -> float:
        """Averages the chance of the likeliest answer over drawn words, of which a large automaton gets fewer."""
        window = self.pairs.window()
        if steps >= length or (window is not None and steps >= window):
            return 1.0
        samples = min(max(NUMBERS_AT_ONCE // max(self.size, length), FEWEST_SAMPLES), MOST_SAMPLES)
        uniform = rng_for(0, "window", length).random
        windows = np.array([self.draw(length, uniform)[-steps:] for _ in range(samples)])
        return float(self.posteriors(windows, length).max(axis=0).mean())

    def posteriors(self, windows: np.ndarray, length: int) -> np.ndarray:
        """Returns [answer, word]: the exact chance of each last answer, given the last symbols [word, step]."""
        reaches = self._reaches(length)
        # For each pair, the chance that the drawing goes back from it by the window's symbols so far.
        likelihoods = np.ones((self.size, len(windows)))
        for time, symbols in zip(itertools.count(length - windows.shape[1] + 1), windows.T[:-1]):
            within = self._within(reaches[time - 1]).astype(float)
            choices = sum(step @ within for step in self.steps)
            likelihoods *= within[:, None]
            for symbol in np.unique(symbols):
                likelihoods[:, symbols == symbol] = self.steps[symbol] @ likelihoods[:, symbols == symbol]
            likelihoods /= np.maximum(choices, 1)[:, None]
            drops = np.where(choices == 0, 1, _chance_to_drop(time, length))[:, None]
            likelihoods = (1 - drops) * likelihoods + drops * likelihoods[self.alone]
            likelihoods /= likelihoods.max(axis=0)

        edges, cumulative = self._endings(reaches[-1])
        chances = np.diff(cumulative, prepend=0)
        symbols, pairs = np.divmod(edges, self.size)
        answers = np.array(self.automaton.answer_numbers)[self.first[pairs], symbols]
        joint = np.zeros((len(self.automaton.answers), len(windows)))
        for symbol in np.unique(windows[:, -1]):
            own = symbols == symbol
            ending = sparse.csr_array((chances[own], (answers[own], pairs[own])), shape=(len(joint), self.size))
            joint[:, windows[:, -1] == symbol] = ending @ likelihoods[:, windows[:, -1] == symbol]
        return joint / joint.sum(axis=0)


def _matrix(before: np.ndarray, after: np.ndarray, size: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(before), dtype=np.float32), (after, before)), shape=(size, size))


def _components(before: np.ndarray, after: np.ndarray, size: int) -> np.ndarray:
    """Gives the same number to the nodes that those edges lead from each to the other."""
    return connected_components(_matrix(before, after, size), connection="strong")[1]


def _weights(may_cycle: np.ndarray) -> np.ndarray:
    """Endings weigh the same, unless those that may cycle would get less than their least share."""
    share = may_cycle.mean()
    if 0 < share < LEAST_CYCLING_SHARE:
        return np.where(may_cycle, LEAST_CYCLING_SHARE / share, (1 - LEAST_CYCLING_SHARE) / (1 - share))
    return np.ones(len(may_cycle))


def _chance_to_drop(time: int, length: int) -> float:
    """Going backwards, this drops the second state at a uniform place in the first half."""
    return 1 / time if time <= length // 2 else 0.0
