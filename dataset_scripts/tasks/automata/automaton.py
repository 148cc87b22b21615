"""A user's deterministic automaton, as a minimal table."""

import functools
import re
from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from ....errors import InputError, brief
from ....storage.files import json_checksum
from ...draws import Uniform
from ...tokenizer import IN_WORDS
from .machine import StateMachine

if TYPE_CHECKING:
    from .fair_words import FairWords

MISSING = -1  # in a table, where a state has no transition for a symbol
MOST_TRANSITIONS = 200_000
MOST_STATES = 4000
MOST_PAIR_MOVES = 64_000_000  # states × states × symbols


class Transition(NamedTuple):
    source: str
    symbol: str
    target: str
    output: str | None = None  # in a Mealy machine

    @property
    def where(self) -> str:
        return f"the state {brief(self.source)} on the symbol {brief(self.symbol)}"


Rows = dict[str, dict[str, Transition]]  # by state, and then by symbol


class DeterministicAutomaton(StateMachine):
    """A DFA, or a Moore or Mealy machine. `read_automaton` gives one.

    It holds the minimal automaton. States are numbered from the start in a fixed order, so two files of the same
    behaviour give equal automata, and the same words. A missing transition is one that never happens.

    Args:
        name: what reports call it.
        start, transitions: as the file gives them.
        outputs: each state's answer, or None if the transitions have the answers.
    """

    start = 0

    def __init__(
        self, name: str, start: str, transitions: Iterable[Transition], outputs: Mapping[str, str] | None
    ) -> None:
        rows = _reachable(start, _rows(transitions))
        self.name = name
        self.reachable_states = len(rows)
        self.labels = sorted({symbol for row in rows.values() for symbol in row})  # the symbols, as they are written
        _check_size(len(rows), len(self.labels))

        numbers = _numbers_of_classes(rows, outputs)
        names: dict[int, str] = {}
        for state, number in numbers.items():
            names.setdefault(number, state)
        self.states = list(names.values())
        self._outputs = None if outputs is None else {state: outputs[state] for state in self.states}
        self._rows = {
            state: {symbol: each._replace(target=names[numbers[each.target]]) for symbol, each in rows[state].items()}
            for state in self.states
        }

        # Both tables are [state][symbol].
        self.targets = [[MISSING] * len(self.labels) for _ in self.states]
        self.answer_numbers = [[MISSING] * len(self.labels) for _ in self.states]
        moves = [each for row in self._rows.values() for each in row.values()]
        columns = {label: column for column, label in enumerate(self.labels)}
        answers = {text: number for number, text in enumerate(sorted(set(map(self._answer, moves))))}
        for each in moves:
            self.targets[numbers[each.source]][columns[each.symbol]] = numbers[each.target]
            self.answer_numbers[numbers[each.source]][columns[each.symbol]] = answers[self._answer(each)]
        self.symbols = _tokens(self.labels)
        self.answers = tuple(_tokens(answers))
        self._columns = {symbol: column for column, symbol in enumerate(self.symbols)}

    def _answer(self, transition: Transition) -> str:
        return str(transition.output) if self._outputs is None else self._outputs[transition.target]

    @property
    def is_mealy(self) -> bool:
        return self._outputs is None

    def move(self, state: int, symbol: str) -> tuple[int, str] | None:
        column = self._columns[symbol]
        target = self.targets[state][column]
        return None if target == MISSING else (target, self.answers[self.answer_numbers[state][column]])

    def draw(self, length: int, uniform: Uniform) -> list[str]:
        return [self.symbols[column] for column in _fair_words(self).draw(length, uniform)]

    def window_accuracy(self, length: int, steps: int) -> float:
        return _fair_words(self).window_accuracy(length, steps)

    def rules(self) -> str:
        """States go by number, since their names may be any text."""
        moves = [
            f"In state {state}, {symbol} leads to state {moved[0]} and outputs {moved[1]}"
            for state in range(len(self.states))
            for symbol in self.symbols
            if (moved := self.move(state, symbol))
        ]
        return "\n".join([*moves, f"Start in state {self.start}, and read the symbols. The result is the last output."])

    @property
    def window(self) -> int | None:
        """The fewest last symbols that always decide the answer, or None if no number does."""
        return _fair_words(self).pairs.window()

    def fields(self) -> dict[str, Any]:
        """Returns it as a JSON file would hold it."""

        def written(each: Transition) -> Any:
            return {"to": each.target, "output": each.output} if self.is_mealy else each.target

        rows = {state: {symbol: written(each) for symbol, each in row.items()} for state, row in self._rows.items()}
        return {"start": self.states[0], "transitions": rows} | ({} if self.is_mealy else {"outputs": self._outputs})

    @functools.cached_property
    def checksum(self) -> str:
        """A hash of its behaviour, in which its own name and those of its states play no part."""
        return json_checksum([self.symbols, self.answers, self.targets, self.answer_numbers])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DeterministicAutomaton) and self.checksum == other.checksum

    def __hash__(self) -> int:
        return hash(self.checksum)

    def __str__(self) -> str:
        return f"the automaton {self.name}"


@functools.lru_cache(maxsize=8)
def _fair_words(automaton: DeterministicAutomaton) -> "FairWords":
    from .fair_words import FairWords

    return FairWords(automaton)


def _rows(transitions: Iterable[Transition]) -> Rows:
    rows: Rows = {}
    for count, each in enumerate(transitions):
        if count == MOST_TRANSITIONS:
            raise InputError(f"it has more than the limit of {MOST_TRANSITIONS:,} transitions")
        if rows.setdefault(each.source, {}).setdefault(each.symbol, each) != each:
            raise InputError(f"it is not deterministic: {each.where} has two transitions")
    return rows


def _reachable(start: str, rows: Rows) -> Rows:
    """Returns the rows of the states that some word leads to, breadth first and in the order of the symbols."""
    found: Rows = {start: {}}
    waiting = [start]
    for state in waiting:
        found[state] = dict(sorted(rows.get(state, {}).items()))
        for each in found[state].values():
            if each.target not in found:
                found[each.target] = {}
                waiting.append(each.target)
    if not found[start]:
        raise InputError(f"no transition leaves the start, {brief(start)}")
    return found


def _check_size(states: int, symbols: int) -> None:
    if states > MOST_STATES or states**2 * symbols > MOST_PAIR_MOVES:
        raise InputError(
            f"it has {states:,} states and {symbols:,} symbols, but the limits are {MOST_STATES:,} states, and "
            f"{MOST_PAIR_MOVES:,} for states × states × symbols"
        )


def _numbers_of_classes(rows: Rows, outputs: Mapping[str, str] | None) -> dict[str, int]:
    """Gives the same number to states that allow the same words and answer them alike, by Moore's refinement."""

    def numbered(keys: Iterable[Hashable]) -> dict[str, int]:
        seen: dict[Hashable, int] = {}
        return {state: seen.setdefault(key, len(seen)) for state, key in zip(rows, keys, strict=True)}

    def shown(state: str) -> Hashable:
        own = None if outputs is None else outputs[state]
        return own, tuple((each.symbol, each.output) for each in rows[state].values())

    targets = {state: [state, *(each.target for each in row.values())] for state, row in rows.items()}
    numbers = numbered(map(shown, rows))
    while True:
        finer = numbered(tuple(map(numbers.get, each)) for each in targets.values())
        if finer == numbers:
            return numbers
        numbers = finer


def token(label: str) -> str:
    """Spells a label as one token of a word, which white space would divide. It must hold no special token."""
    for special in IN_WORDS:
        label = label.replace(special, f"‹{special.strip('<>')}›")
    return re.sub(r"\s", "␣", label) or "∅"


def _tokens(labels: Iterable[str]) -> list[str]:
    spelt: dict[str, str] = {}
    for label in labels:
        if (other := spelt.setdefault(token(label), label)) != label:
            raise InputError(f"{brief(other)} and {brief(label)} would both be written {token(label)}; rename one")
    return list(spelt)
