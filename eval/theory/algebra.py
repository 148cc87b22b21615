"""The transition monoid: all the maps from states to states that words give. Its groups decide what a model needs."""

import itertools
import math
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import NamedTuple

from ...dataset_scripts.tasks.automata.automaton import MISSING, DeterministicAutomaton
from ...dataset_scripts.tasks.automata.pairs import Pairs

MOST_MAPS = 200_000
MOST_ENTRIES = 20_000_000  # maps × states
MAPS_SEARCHED = 1000  # for witnesses, in a monoid that is past those limits
TRIES = 32  # pairs of states or of words, where trying all could take too long

Map = tuple[int, ...]  # the state after each state
Symbols = tuple[int, ...]


class Witness(NamedTuple):
    words: list[Symbols]
    states: list[int]


class Algebra:
    """What is known of a minimal automaton's monoid. Past the limits, what its shortest words do not show is None.

    Attributes:
        symbols: each symbol's map. A missing transition leads to one more state, the last, which nothing leaves.
        size: the number of maps, with the identity.
        aperiodic, solvable: whether its groups are all trivial, and all solvable.
        witnesses: by kind, short words and the states on which they show a need. The answers depend on each, and not
            only which symbols may follow. `hold` keeps two states as they are. `cycle` moves states round. `turn` does
            so with a period above 2, and `symbol_turn` by one symbol. `order` has two words of one group, and the
            states to which they take the first in either order.
    """

    def __init__(self, automaton: DeterministicAutomaton) -> None:
        count = len(automaton.states)
        self.pairs = Pairs(automaton)
        self.window = self.pairs.window()
        columns = zip(*automaton.targets, [MISSING] * len(automaton.symbols), strict=True)
        self.symbols = [tuple(count if target == MISSING else target for target in column) for column in columns]
        self.limit = min(MOST_MAPS, MOST_ENTRIES // count)
        self.witnesses: dict[str, Witness] = {}

        words = _generated(self.symbols, self.limit)
        is_whole = len(words) <= self.limit
        groups = self._groups(itertools.islice(words.items(), 1, None if is_whole else MAPS_SEARCHED))
        generators = {states: _generators(group) if is_whole else list(group) for states, group in groups.items()}
        for states, permutations in generators.items():
            self._look_for_order(states, {each: groups[states][each] for each in permutations})

        has_cycle = any(each != _identity(each) for group in groups.values() for each in group)
        self.size = len(words) if is_whole else None
        self.aperiodic = not has_cycle if is_whole or has_cycle else None
        self.solvable = all(map(_is_solvable, generators.values())) if is_whole else None

    def _groups(self, words: Iterable[tuple[Map, Symbols]]) -> dict[Map, dict[Map, Symbols]]:
        """A map permutes the states on its cycles. By those states, returns each such permutation, and its word."""
        groups: dict[Map, dict[Map, Symbols]] = {}
        for each, word in itertools.chain(((each, (number,)) for number, each in enumerate(self.symbols)), words):
            states = _on_cycles(each)[:-1]
            if len(states) < 2:
                continue
            places = {state: place for place, state in enumerate(states)}
            permutation = tuple(places[each[state]] for state in states)
            if permutation not in groups.setdefault(states, {}):
                groups[states][permutation] = word
                self._look_for_cycles(each, word, states)
        return groups

    def _look_for_cycles(self, each: Map, word: Symbols, states: Sequence[int]) -> None:
        if "hold" not in self.witnesses:
            held = itertools.combinations((state for state in states if each[state] == state), 2)
            if pair := next((pair for pair in itertools.islice(held, TRIES) if self.pairs.differ(*pair)), None):
                self.witnesses["hold"] = Witness([word], list(pair))
        twice = _then(each, each)
        for kind, later in {"cycle": each, "turn": twice, "symbol_turn": twice}.items():
            if kind in self.witnesses or (kind == "symbol_turn" and len(word) > 1):
                continue
            moved = (state for state in states if later[state] != state and self.pairs.differ(state, later[state]))
            if cycle := list(itertools.islice(moved, 1)):
                while each[cycle[-1]] != cycle[0]:
                    cycle.append(each[cycle[-1]])
                self.witnesses[kind] = Witness([word], cycle)

    def _look_for_order(self, states: Sequence[int], words: dict[Map, Symbols]) -> None:
        for first, second in itertools.combinations(itertools.islice(words, TRIES), 2):
            for state, one, other in zip(states, _then(first, second), _then(second, first), strict=True):
                if "order" not in self.witnesses and one != other and self.pairs.differ(states[one], states[other]):
                    ends = [states[one], states[other]]
                    self.witnesses["order"] = Witness([words[first], words[second]], [state, *ends])


def _then(first: Map, second: Map) -> Map:
    return itemgetter(*first)(second)


def _identity(like: Map) -> Map:
    return tuple(range(len(like)))


def _inverse(permutation: Map) -> Map:
    return tuple(sorted(_identity(permutation), key=permutation.__getitem__))


def _generated(generators: Sequence[Map], limit: float = math.inf) -> dict[Map, Symbols]:
    """Returns every product with a shortest word for it, shortest first. It stops once it is past the limit."""
    words: dict[Map, Symbols] = {_identity(generators[0]): ()}
    waiting = list(words)
    for each in waiting:
        followed_by = itemgetter(*each)
        for number, product in enumerate(map(followed_by, generators)):
            if product not in words:
                words[product] = (*words[each], number)
                waiting.append(product)
        if len(words) > limit:
            break
    return words


def _on_cycles(each: Map) -> Map:
    """Squares the map until its image shrinks no further."""
    image = set(each)
    while True:
        each = _then(each, each)
        smaller = set(each)
        if len(smaller) == len(image):
            return tuple(sorted(image))
        image = smaller


def _generators(permutations: Iterable[Map]) -> list[Map]:
    """Returns a few of them that generate all. The identity needs none."""
    generators: list[Map] = []
    group: dict[Map, Symbols] = {}
    for each in permutations:
        if each not in group and each != _identity(each):
            generators.append(each)
            group = _generated(generators)
    return generators


def _is_solvable(generators: list[Map]) -> bool:
    """Takes the subgroup of the commutators again and again. A solvable group ends at the identity."""
    size = 0
    while generators:
        group = _generated(generators)
        if len(group) == size:
            return False
        size = len(group)
        generators = _generators(
            _then(_inverse(_then(first, second)), _then(second, first))
            for first, second in itertools.product(group, generators)
        )
    return True
