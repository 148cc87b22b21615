"""A reader that knows only the question that a language model gets, and does as its words say, is right."""

import json
import random
import re

import pytest

from statetrack.dataset_scripts import AutomatonSettings, WordSettings, generate_trace, read_automaton
from statetrack.dataset_scripts.tasks.automata.files import EXAMPLES
from statetrack.eval.generation.questions import as_chat
from support.automata import automaton_of, from_rule, random_fields

GROUPS = ["parity", "Z7", "S3", "S5", "A4", "D5", "Z7_point", "S5_point", "A5_point", "D4_point"]


def by_lists(rules, symbols):
    lists = {number: json.loads(each) for number, each in re.findall(r"^(\d+): (.*)", rules, re.M)}
    s = lists[re.search(r"Start with s as list (\d+)", rules)[1]]
    step = re.search(r"Each symbol is the number of a list p, and replaces s with (.*\])\.", rules)[1]
    for symbol in symbols:
        s = eval(step, {"s": s, "p": lists[symbol]})
    if point := re.search(r"The result is the index of (\d+) in the last s\.", rules):
        return s.index(int(point[1]))
    assert rules.endswith("The result is the number of the last s.")
    return next(number for number, each in lists.items() if each == s)


def by_states(rules, symbols):
    lines = re.findall(r"^In state (\d+), (\S+) leads to state (\d+) and outputs (\S+)$", rules, re.M)
    moves = {(state, symbol): (target, output) for state, symbol, target, output in lines}
    state = re.search(r"Start in state (\d+), and read the symbols\. The result is the last output\.", rules)[1]
    for symbol in symbols:
        state, output = moves[state, symbol]
    return output


def followed(question):
    rules, symbols = re.search(r"\n\n(.*)\nSymbols: (.*?)\nResult: ___", question, re.S).groups()
    symbols = symbols.split()
    if found := re.fullmatch(r"The result is the sum of the symbols, modulo (\d+)\.", rules):
        return sum(map(int, symbols)) % int(found[1])
    if found := re.fullmatch(r"The result is the value of the expression modulo (\d+), from 0 to 4\.", rules):
        return eval(" ".join(symbols).removesuffix("=")) % int(found[1])
    if found := re.fullmatch(r"The result is the last symbol that is not (\S+)\.", rules):
        return [symbol for symbol in symbols if symbol != found[1]][-1]
    return by_lists(rules, symbols) if rules.startswith("These lists") else by_states(rules, symbols)


def assert_followed(settings):
    for index in range(5):
        word = generate_trace(settings, index=index)
        questions = (as_chat(word, reveal)[0]["content"] for reveal in range(len(word.reveals)))
        assert [str(followed(question)) for question in questions] == word.values


@pytest.mark.parametrize("problem", [*GROUPS, "flip_flop", "arithmetic", "brackets"])
def test_the_rules_of_a_word_problem_give_its_answers(problem):
    assert_followed(WordSettings(problem, length=12))


def test_the_rules_of_an_automaton_give_its_answers():
    with_spaces = from_rule(["not shut", "0"], ["a b", "0"], lambda state, symbol: state if symbol == "0" else "0")
    mealy = random_fields(random.Random(0), 6, missing=0.1, mealy=True)
    for automaton in [*map(read_automaton, EXAMPLES), automaton_of(with_spaces), automaton_of(mealy)]:
        assert_followed(AutomatonSettings(automaton, length=12))
