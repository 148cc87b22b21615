"""What `statetrack automaton` says: an automaton's algebra, what that asks of a model, and which models can give it."""

import os
from typing import TypedDict

from ...dataset_scripts.tasks.automata.automaton import MISSING, DeterministicAutomaton
from ...dataset_scripts.tasks.automata.files import read_automaton
from ...plurals import counted
from .algebra import Algebra
from .predictions import Prediction, architectures, predict

NAMES_SHOWN = 8
NEEDS = {
    "window": "no state, since a window of {window} decides the answer. So no model gets `tracks` on it",
    "gates": "gates in [0,1], which hold or forget, perhaps in several layers",
    "negative_eigenvalues": "negative eigenvalues, perhaps in several layers",
    "complex_eigenvalues": "complex eigenvalues, as in a product of two reflections, perhaps in several layers",
    "non_commuting": "transitions that do not commute, such as products of reflections, or a non-linear recurrence",
    "open": "a state that lasts. Which kind is open",
}
WITNESSES = {
    "gates": "hold",
    "negative_eigenvalues": "cycle",
    "complex_eigenvalues": "turn",
    "non_commuting": "order",
    "open": "hold",
}
HEADINGS = {"tracks": "Theory allows one layer of", "fails": "It forbids one layer of", "open": "It leaves open"}


class Witness(TypedDict):
    words: list[list[str]]
    states: list[str]
    text: str


class Explanation(TypedDict):
    name: str
    states: int  # of the minimal automaton. No state stands for the missing transitions
    reachable_states: int  # before equivalent ones are merged
    symbols: list[str]
    answers: int
    mealy: bool
    missing_transitions: int
    window: int | None
    monoid_size: int | None  # None, like `solvable`, if it is more than `monoid_limit`
    monoid_limit: int
    aperiodic: bool | None
    solvable: bool | None
    needs: str  # a key of NEEDS
    witness: Witness | None
    architectures: dict[str, Prediction]


def explain_automaton(file: str | os.PathLike) -> Explanation:
    """Returns the algebra of the minimal automaton, what it `needs`, a `witness`, and a prediction by architecture.

    Args:
        file: a deterministic automaton in JSON, YAML or DOT, or the name of a built-in example.
    """
    automaton = read_automaton(file)
    algebra = Algebra(automaton)
    needs = _needs(algebra)
    return Explanation(
        name=automaton.name,
        states=len(automaton.states),
        reachable_states=automaton.reachable_states,
        symbols=automaton.labels,
        answers=len(automaton.answers),
        mealy=automaton.is_mealy,
        missing_transitions=sum(row.count(MISSING) for row in automaton.targets),
        window=algebra.window,
        monoid_size=algebra.size,
        monoid_limit=algebra.limit,
        aperiodic=algebra.aperiodic,
        solvable=algebra.solvable,
        needs=needs,
        witness=_witness(automaton, algebra, WITNESSES.get(needs)),
        architectures={
            name: predict(algebra, entry) for name, entry in architectures().items() if "held_back" not in entry
        },
    )


def _needs(algebra: Algebra) -> str:
    if algebra.window is not None:
        return "window"
    if algebra.solvable is False and "order" in algebra.witnesses:
        return "non_commuting"
    if "turn" in algebra.witnesses:
        return "complex_eigenvalues"
    if "cycle" in algebra.witnesses:
        return "negative_eigenvalues"
    return "gates" if algebra.aperiodic else "open"


def _witness(automaton: DeterministicAutomaton, algebra: Algebra, kind: str | None) -> Witness | None:
    if kind not in algebra.witnesses:
        return None
    found = algebra.witnesses[kind]
    words = [[automaton.labels[symbol] for symbol in word] for word in found.words]
    states = [automaton.states[state] for state in found.states]
    spelt = ["`" + " ".join(automaton.symbols[symbol] for symbol in word) + "`" for word in found.words]
    if kind == "hold":
        text = f"However often it is repeated, the word {spelt[0]} keeps {states[0]} and {states[1]} apart."
    elif kind == "order":
        text = f"From {states[0]}, {' then '.join(spelt)} leads to {states[1]}, and the other order to {states[2]}."
    else:
        text = f"The word {spelt[0]} cycles {len(states):,} states: {_listed(states)}."
    return Witness(words=words, states=states, text=text)


def _listed(names: list[str]) -> str:
    return ", ".join(names[:NAMES_SHOWN]) + (", …" if len(names) > NAMES_SHOWN else "")


def explanation_text(found: Explanation) -> str:
    """Returns the explanation in plain words."""
    lines = [
        f"{found['name']} has {counted(found['states'], 'state')} when it is minimal, of {found['reachable_states']:,} "
        f"in reach. Its {'transitions' if found['mealy'] else 'states'} give {counted(found['answers'], 'answer')}, "
        f"and it reads {counted(len(found['symbols']), 'symbol')}: {_listed(found['symbols'])}.",
        _missing_text(found["missing_transitions"]),
        _window_text(found["window"]),
        _monoid_text(found),
        f"It {needs_text(found)}",
        found["witness"]["text"] if found["witness"] else "",
    ]
    for prediction, heading in HEADINGS.items():
        if names := [name for name, each in found["architectures"].items() if each == prediction]:
            lines.append(f"{heading}: {', '.join(names)}.")
    return "\n".join(filter(None, lines))


def needs_text(found: Explanation) -> str:
    """Ends a sentence about the automaton."""
    verb = "needs at least" if found["monoid_size"] is None and found["window"] is None else "needs"
    return f"{verb} {NEEDS[found['needs']].format_map(found)}."


def _missing_text(count: int) -> str:
    return f"It lacks {counted(count, 'transition')}. No word takes one; to reject it, add a state." if count else ""


def _window_text(window: int | None) -> str:
    if window is None:
        return "No number of last symbols always decides the answer."
    return f"The answer always follows from the last {counted(window, 'symbol')}."


def _monoid_text(found: Explanation) -> str:
    if found["monoid_size"] is None:
        return f"Its monoid is past the limit of {found['monoid_limit']:,} maps, so only its shortest words were tried."
    if found["aperiodic"]:
        groups = "is aperiodic: it holds no group"
    else:
        groups = "its groups are all solvable" if found["solvable"] else "holds a group that is not solvable"
    return f"Its monoid has {counted(found['monoid_size'], 'map')}, and {groups}."
