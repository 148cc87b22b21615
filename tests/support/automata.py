"""Small automata, as plain dictionaries that a test can follow by brute force."""

import itertools
import json

from statetrack.dataset_scripts.tasks.automata.files import parse_deterministic


def automaton_of(fields):
    return parse_deterministic(json.dumps(fields), "test")


def from_rule(states, symbols, rule):
    """The answer is the state, and the first is the start. `rule` gives the next state, or None."""
    rows = {str(q): {a: str(rule(q, a)) for a in symbols if rule(q, a) is not None} for q in states}
    return {"start": str(states[0]), "transitions": rows}


def random_fields(rng, states, symbols="ab", *, missing=0.0, mealy=False):
    """Half of the symbols permute the states, so that there are groups of every kind."""
    names = [f"q{number}" for number in range(states)]
    rows = {name: {} for name in names}
    for symbol in symbols:
        targets = rng.sample(names, states) if rng.random() < 0.5 else rng.choices(names, k=states)
        for name, target in zip(names, targets, strict=True):
            if rng.random() >= missing or (name, symbol) == ("q0", "a"):
                rows[name][symbol] = {"to": target, "output": rng.choice("0001")} if mealy else target
    outputs = {} if mealy else {"outputs": {name: rng.choice("01") for name in names}}
    return {"start": "q0", "transitions": rows} | outputs


def follow(fields, state, word):
    """Returns the state after the word and its last answer, or None if some transition is missing."""
    outputs = fields.get("outputs", {})
    answer = outputs.get(state)
    for symbol in word:
        target = fields["transitions"][state].get(symbol)
        if target is None:
            return None
        state, answer = target.values() if isinstance(target, dict) else (target, outputs.get(target, target))
    return state, answer


def words(symbols, lengths):
    return [word for length in lengths for word in itertools.product(symbols, repeat=length)]


def _in_grid(cell, move):
    x, y = divmod(cell, 3)
    return 3 * min(2, max(0, x + (move == "r") - (move == "l"))) + min(2, max(0, y + (move == "u") - (move == "d")))


GRID = from_rule(range(9), "udlr", _in_grid)
DOOR = from_rule("col", "oclw", lambda state, symbol: state if symbol == "w" else symbol)
