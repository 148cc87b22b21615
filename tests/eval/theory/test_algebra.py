"""The algebra against brute force, and the predictions against those for the probe's rungs."""

import itertools
import json
import random
import subprocess
import sys
from collections import Counter, defaultdict

import pytest
from sympy.combinatorics import Permutation, PermutationGroup

from statetrack.dataset_scripts.tasks.word_problem.words import load_problem
from statetrack.eval import explain_automaton
from statetrack.eval.theory import algebra as algebra_module
from statetrack.eval.theory.algebra import Algebra
from statetrack.eval.theory.predictions import architectures, predict
from statetrack.modeling.architectures import BUILT_IN
from statetrack.settings.yaml_files import read_fields
from support.automata import DOOR, GRID, automaton_of, follow, from_rule, random_fields, words
from support.paths import ROOT


def seeded_automata(count, sizes):
    rng = random.Random(0)
    for _ in range(count):
        yield random_fields(rng, rng.choice(sizes), missing=rng.choice([0, 0, 0.25]), mealy=rng.random() < 0.3)


def reachable(fields):
    return {end[0] for word in words("ab", range(6)) if (end := follow(fields, fields["start"], word))}


def test_the_minimal_automaton_has_a_state_for_each_behaviour():
    tried = words("ab", range(7))
    for fields in seeded_automata(100, range(1, 7)):
        ends = ([follow(fields, state, word) for word in tried] for state in reachable(fields))
        minimal = automaton_of(fields)
        assert len(minimal.states) == len({tuple(end and end[1:] for end in each) for each in ends})
        assert automaton_of(minimal.fields()) == minimal
        for word in tried[1:]:
            if end := follow(fields, "q0", word):
                assert minimal.solve(word)[-1] == end[1]


def window_by_brute_force(fields, longest):
    states = reachable(fields)
    for size in range(longest + 1):
        answers = defaultdict(set)
        for state, word in itertools.product(states, words("ab", [size or 1])):
            if end := follow(fields, state, word):
                answers[word[:size]].add(end[1])
        if all(len(each) == 1 for each in answers.values()):
            return size
    return None


def test_the_window_is_the_fewest_symbols_that_decide_the_answer():
    seen = Counter()
    for fields in seeded_automata(700, [1, 2, 3, 4, 4, 4]):
        window = Algebra(automaton_of(fields)).window
        assert window == window_by_brute_force(fields, 8), fields
        seen[window] += 1
    assert {None, 0, 1, 2, 3} <= seen.keys()


def monoid_by_brute_force(fields):
    """Each map is a tuple of numbers, where the last stands for a missing transition."""
    states = [*fields["transitions"], None]

    def after(state, symbol):
        return states.index(((state and follow(fields, state, symbol)) or [None])[0])

    symbols = [tuple(after(state, symbol) for state in states) for symbol in "ab"]
    monoid = new = {tuple(range(len(states)))}
    while new:
        new = {then(each, symbol) for each in new for symbol in symbols} - monoid
        monoid = monoid | new
    return monoid


def then(first, second):
    return tuple(second[state] for state in first)


def largest_groups(monoid):
    """Yields the group around each idempotent, as permutations of its image."""
    by_image = defaultdict(list)
    for each in monoid:
        by_image[frozenset(each)].append(each)
    for unit in (each for each in monoid if then(each, each) == each):
        image = sorted(set(unit))
        members = [each for each in by_image[frozenset(unit)] if then(unit, each) == each]
        yield [[image.index(each[state]) for state in image] for each in members]


def test_the_monoid_agrees_with_brute_force_and_the_witnesses_hold():
    seen = Counter()
    for given in seeded_automata(150, [2, 3, 4, 5, 5]):
        automaton = automaton_of(given)
        if len(automaton.labels) < 2:
            continue
        fields = automaton.fields()
        algebra = Algebra(automaton)
        monoid = monoid_by_brute_force(fields)
        groups = list(largest_groups(monoid))
        large = (PermutationGroup(*map(Permutation, group)) for group in groups if len(group) >= 60)
        expected = len(monoid), all(len(group) == 1 for group in groups), all(group.is_solvable for group in large)
        assert (algebra.size, algebra.aperiodic, algebra.solvable) == expected, fields
        seen[expected[1:]] += 1

        if all(len(row) == 2 for row in fields["transitions"].values()):
            pairs = (pair for group in groups for pair in itertools.combinations(group, 2))
            assert ("order" in algebra.witnesses) == any(then(a, b) != then(b, a) for a, b in pairs)
            assert ("cycle" in algebra.witnesses) != algebra.aperiodic
            squares = (then(each, each) for group in groups for each in group)
            assert ("turn" in algebra.witnesses) == any(list(each) != sorted(each) for each in squares)
        for kind, witness in algebra.witnesses.items():
            first, *others = ([automaton.labels[symbol] for symbol in word] for word in witness.words)
            states = [automaton.states[state] for state in witness.states]
            if kind == "order":
                orders = first + others[0], others[0] + first
                assert [follow(fields, states[0], word)[0] for word in orders] == states[1:]
            else:
                ends = [follow(fields, state, first)[0] for state in states]
                assert ends == (states if kind == "hold" else [*states[1:], states[0]])
                assert len(set(states)) >= (3 if "turn" in kind else 2)
    assert min(seen[kind] for kind in [(True, True), (False, True), (False, False)]) >= 3


def explained(fields, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(fields))
    return explain_automaton(tmp_path / "a.json")


def test_a_cycle_that_only_decides_which_symbols_may_come_forbids_nothing(tmp_path):
    """`tick` turns a hidden bit, on which only `peek` being allowed depends. The answer is the last of 0 and 1."""

    def rule(state, symbol):
        answer, bit = state
        moves = {"tick": answer + "ny"[bit == "n"], "peek": state if bit == "y" else None}
        return moves.get(symbol, symbol + bit)

    fields = from_rule(["0n", "0y", "1n", "1y"], ["0", "1", "tick", "peek"], rule)
    found = explained(fields | {"outputs": {state: state[0] for state in fields["transitions"]}}, tmp_path)
    assert (found["states"], found["aperiodic"], found["needs"]) == (4, False, "open")
    assert found["architectures"]["gla"] == "open"


def test_past_the_limit_it_gives_what_the_shortest_words_show(tmp_path):
    ring = from_rule(range(1000), "ns", lambda q, a: (q + 1) % 1000 if a == "n" else {0: 1, 1: 0}.get(q, q))
    found = explained(ring, tmp_path)
    assert [found[name] for name in ("states", "monoid_size", "aperiodic", "solvable")] == [1000, None, False, None]
    assert len(found["witness"]["states"]) == 1000 and found["architectures"]["deltanet"] == "fails"


def test_a_monoid_that_is_cut_short_is_never_called_aperiodic(monkeypatch):
    monkeypatch.setattr(algebra_module, "MOST_MAPS", 5)
    algebra = Algebra(automaton_of(GRID))
    assert (algebra.size, algebra.aperiodic, algebra.solvable) == (None, None, None)


@pytest.mark.parametrize(
    ("rung", "problem"),
    [("flip_flop", None), ("parity", "Z2"), ("z3", "Z3"), ("s3", "S3"), ("a5", "A5"), ("s5", "S5")],
)
def test_a_rung_as_an_automaton_gets_the_prediction_that_was_made_for_it(rung, problem):
    fields = DOOR
    if problem:
        group = load_problem(problem)
        points = range(len(group.elements[0]))
        fields = from_rule(points, group.generators, lambda point, symbol: group.elements[int(symbol)].index(point))
    algebra = Algebra(automaton_of(fields))
    for name, entry in architectures().items():
        expected = "tracks" if rung in entry["can"] else "open" if rung in entry.get("open", []) else "fails"
        special = (name, rung) == ("complex_kda", "a5")  # by the rotations of an icosahedron, which no rule finds
        assert predict(algebra, entry) == ("open" if special else expected), name


@pytest.mark.parametrize(
    ("example", "needs", "window", "size"),
    [
        ("alarm", "window", 3, 7),
        ("counter", "gates", None, 18),
        ("lock", "gates", None, 15),
        ("connection", "negative_eigenvalues", None, 20),
        ("tomita6", "complex_eigenvalues", None, 3),
        ("shells", "non_commuting", None, 120),
    ],
)
def test_the_examples_need_one_thing_each(cli, example, needs, window, size):
    found = cli("automaton", example, "--json").json
    assert (found["needs"], found["window"], found["monoid_size"]) == (needs, window, size)
    assert {name.split()[0] for name in found["architectures"]} >= {*BUILT_IN, "olmo_hybrid"}


def test_the_command_names_a_witness_and_needs_no_torch():
    code = (
        "import sys; from statetrack.cli import main; main(['automaton', 'tomita6']); assert 'torch' not in sys.modules"
    )
    out = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout
    assert "The word `0` cycles 3 states: level, behind, ahead." in out


def test_the_published_study_has_todays_predictions_and_tracks_nothing_that_they_forbid():
    folder = ROOT / "results/automata"
    predictions = read_fields(folder / "predictions.yaml", folder)
    for row in json.loads((folder / "study.json").read_text())["rows"]:
        predicted = predictions[row["task"]][row["model"]]
        assert predicted == explain_automaton(row["task"])["architectures"][row["model"]]
        if predicted == "fails" or row["task"] == "alarm":
            assert "tracks" not in [run["verdict"] for run in row["runs"]]
