import itertools
import random
from collections import Counter, defaultdict

import numpy as np
import pytest

from statetrack.dataset_scripts import AutomatonSettings, WordSettings, generate_trace, read_automaton
from statetrack.dataset_scripts.task import task_of
from statetrack.dataset_scripts.tasks.automata.fair_words import FairWords
from statetrack.dataset_scripts.tasks.word_problem.words import load_problem
from statetrack.errors import InputError
from support.automata import DOOR, GRID, automaton_of, follow, from_rule, random_fields

# A parity that `x` ruins for good, and the words without three zeros in a row.
FRAGILE = from_rule(
    [0, 1, "sink"], "abx", lambda q, a: "sink" if "sink" in (q, a) or a == "x" else (q + (a == "a")) % 2
)
TOMITA_4 = from_rule(range(4), "01", lambda q, a: min(q + 1, 3) if a == "0" or q == 3 else 0)
TOMITA_4["outputs"] = {"0": "yes", "1": "yes", "2": "yes", "3": "no"}


def drawn(machine, length, count):
    uniform = random.Random(0).random
    return [machine.draw(length, uniform) for _ in range(count)]


def best_table(machine, length, steps, count):
    """Returns the accuracy of the best guess for each window, counted on drawn words."""
    answers = defaultdict(Counter)
    for word in drawn(machine, length, count):
        answers[tuple(word[-steps:])][machine.solve(word)[-1]] += 1
    return sum(max(each.values()) for each in answers.values()) / count


@pytest.mark.parametrize("fields", [GRID, DOOR, TOMITA_4, read_automaton("connection").fields()])
def test_the_last_32_symbols_leave_the_answer_open_in_most_words(fields):
    automaton = automaton_of(fields)
    states = fields["transitions"]
    still_open = 0
    for word in drawn(automaton, 128, 200):
        assert follow(fields, fields["start"], word)
        still_open += len({end[1] for state in states if (end := follow(fields, state, word[-64:]))}) > 1
    assert still_open > 130
    assert 0.3 < automaton.window_accuracy(128, 32) < 0.65


def test_words_stay_out_of_a_sink_while_anything_else_can_be_remembered():
    automaton = automaton_of(FRAGILE)
    answers = [automaton.solve(word) for word in drawn(automaton, 64, 400)]
    assert 0 < sum(each[-1] == "sink" for each in answers) < 50
    assert sum(each.count("sink") for each in answers) < 0.01 * 64 * 400


def test_words_take_every_transition_even_of_a_long_combination():
    lock = from_rule(range(13), "abc", lambda q, a: q if q == 12 else q + 1 if a == "abc"[q % 3] else 0)
    for fields in (lock, FRAGILE, GRID, read_automaton("connection").fields()):
        taken = set()
        for word in drawn(automaton_of(fields), 32, 500):
            state = fields["start"]
            for symbol in word:
                taken.add((state, symbol))
                state = follow(fields, state, [symbol])[0]
        assert taken == {(state, symbol) for state, row in fields["transitions"].items() for symbol in row}


@pytest.mark.parametrize("period", [2, 3])
def test_a_small_cycle_beside_a_large_register_is_still_tested(period):
    """Otherwise a model that cannot count at all is right in 99 words of 100."""
    writes = {f"set{value}": f"holds{value}" for value in range(30)}
    rows = {state: writes | {"wait": state, "count": "0"} for state in writes.values()}
    rows |= {str(q): {"tick": str((q + 1) % period), "rest": str(q), "stop": "holds0"} for q in range(period)}
    automaton = automaton_of({"start": "holds0", "transitions": rows})
    counting = [word for word in drawn(automaton, 128, 400) if set(word[-64:]) == {"tick", "rest"}]
    assert 20 < len(counting) < 60
    assert len({automaton.solve(word)[-1] for word in counting}) == period


def test_the_best_guess_is_that_of_a_table_of_drawn_words():
    """With a window of 4 in 6 symbols, the second state may be dropped inside it. Some symbols show their state."""
    rng = random.Random(1)
    for missing, mealy, (length, steps) in itertools.product([0, 0.2], [False, True], [(6, 4), (9, 2)]):
        fields = random_fields(rng, 5, missing=missing, mealy=mealy)
        while len((automaton := automaton_of(fields)).states) < 4 or FairWords(automaton).pairs.window():
            fields = random_fields(rng, 5, missing=missing, mealy=mealy)
        words = drawn(automaton, length, 6000)
        windows = np.array([[automaton.symbols.index(symbol) for symbol in word[-steps:]] for word in words])
        chances = FairWords(automaton).posteriors(windows, length)
        answers = np.array([automaton.answers.index(automaton.solve(word)[-1]) for word in words])
        for window in np.unique(windows, axis=0):
            same = (windows == window).all(axis=1)
            assert abs(chances[0, same][0] - (answers[same] == 0).mean()) < 2 / same.sum() ** 0.5, fields
        assert automaton.window_accuracy(length, steps) == pytest.approx(chances.max(axis=0).mean(), abs=0.015)


def test_what_a_window_or_the_length_decides_is_guessed_every_time():
    lamp = from_rule([0, 1], ["flip"], lambda q, _: 1 - q)
    showing = from_rule(
        [0, 1], ["up", "down", "low", "high"], lambda q, a: [{"up": 1, "low": 0}, {"down": 0, "high": 1}][q].get(a)
    )
    for automaton in (read_automaton("alarm"), automaton_of(lamp), automaton_of(showing)):
        assert automaton.window_accuracy(128, 32) == 1


@pytest.mark.parametrize(
    "settings",
    [
        WordSettings("flip_flop", 12),
        WordSettings("S3", 6),
        WordSettings("Z60", 12, generators=True),
        WordSettings("D5_point", 5, generators=True),
    ],
    ids=lambda settings: settings.problem,
)
def test_the_best_guess_in_a_group_or_the_flip_flop(settings):
    counted = best_table(load_problem(settings.problem, settings.generators), settings.length, 2, 10_000)
    assert task_of(settings).window_accuracy(settings, 2) == pytest.approx(counted, abs=0.04)
    assert task_of(settings).window_accuracy(settings, 12) == 1


def test_a_length_that_no_word_has_is_refused():
    settings = AutomatonSettings(automaton_of(from_rule(range(4), "a", lambda q, _: q + 1 if q < 3 else None)), 4)
    with pytest.raises(InputError, match="no word of length 4: its longest has 3"):
        generate_trace(settings)
