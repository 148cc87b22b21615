"""A proof about programs is worth what their graph covers, and a drill must be as true as any trace."""

import doctest
from collections import defaultdict
from dataclasses import replace

import pytest

from statetrack.dataset_scripts import generate_trace
from statetrack.dataset_scripts.task import find_task
from statetrack.dataset_scripts.tasks.programs.constructs import CONSTRUCTS, typed
from statetrack.dataset_scripts.tasks.programs.grammars import STEPS
from statetrack.dataset_scripts.tasks.programs.language import Node, Shown

TASK = find_task("programs")


def assert_true(text):
    results = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(text, {}, "", None, None))
    assert results.attempted and not results.failed


def graph_asks(language, text):
    """Follows every move that spells the text, and returns the reveals that they ask for."""
    asked = set()
    reached = defaultdict(set, {0: set(language.starts())})
    while reached:
        nodes = reached.pop(at := min(reached))
        for node in nodes:
            for move in language.moves(node):
                if text.startswith(move.piece.text, at) and nodes.issuperset(move.given):
                    asked |= {(at + reveal.start, reveal.value) for reveal in move.piece.reveals}
                    reached[at + len(move.piece.text)].add(move.to)
    return asked


@pytest.mark.parametrize("construct", STEPS)
def test_the_graph_asks_for_just_the_reveals_of_a_true_trace(construct):
    for index, reveal in enumerate(["print", "assert"]):
        settings = TASK.Settings(length=4, spacing=2, construct=construct, reveal=reveal)
        trace = generate_trace(settings, index=index)
        language = TASK.language(settings)
        language.grammar = language.grammar._replace(
            steps=[step for step in language.grammar.steps if typed(step.lines) in trace.text]  # which is quicker
        )
        assert graph_asks(language, trace.text) == {(reveal.start, reveal.value) for reveal in trace.reveals}


@pytest.mark.parametrize("name", "abcde")
def test_each_move_by_a_branch_knows_both_compared_values(name):
    """Or a proof would mix what the two arms leave in a model's slots."""
    node = Node(opened=5, name=name, number=3)
    moves = TASK.language(TASK.Settings(construct="branches")).moves(node)
    branches = [move for move in moves if not isinstance(move.step, Shown)]
    assert branches
    for move in branches:
        assert {place.text for place in move.step.compares} <= {each.name for each in (node, *move.given)}


@pytest.mark.parametrize("construct", STEPS)
def test_the_grammar_has_every_step_of_the_task_and_cpython_agrees_with_each(construct):
    settings = TASK.Settings(length=1500, spacing=50, construct=construct)
    language = TASK.language(settings)
    trace = generate_trace(settings)
    assert trace.text in [each.text for each in language.with_steps(trace, language.steps(trace))]
    assert language.up_to(trace, 3).values == trace.values[:4]

    shown = [Shown(name) for name in language.names]
    steps = [each for at, step in enumerate(language.grammar.steps) for each in (step, shown[at % len(shown)])]
    assert_true(language.with_steps(trace, steps)[0].text)


@pytest.mark.parametrize("reveal", ["print", "assert"])
@pytest.mark.parametrize("construct", CONSTRUCTS)
def test_a_drill_is_a_true_session_and_no_test(construct, reveal):
    settings = TASK.Settings(length=12, spacing=2, construct=construct, reveal=reveal, drills=True)
    drills = [generate_trace(settings, index=index) for index in range(3)]
    for drill in drills:
        assert_true(drill.text)
    assert any(" int(" in drill.text or "(int(" in drill.text for drill in drills) == (
        construct in ("branches", "mixed")
    )
    assert len(generate_trace(replace(settings, spacing=None)).reveals) == 1
    assert [name for name, each in TASK.splits(settings).items() if each.drills] == ["train"]
    assert not TASK.for_tests(settings).drills and not TASK.trained_on(settings).settings(None).drills


def test_containers_have_no_graph():
    assert TASK.language(TASK.Settings(construct="containers")) is None
