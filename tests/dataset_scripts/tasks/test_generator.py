import itertools
import subprocess
import sys
from collections import Counter

import pytest

from statetrack.dataset_scripts import TraceSettings, generate_trace, parse_transcript, stream_traces
from statetrack.dataset_scripts.task import task_of
from statetrack.dataset_scripts.tasks.transcripts.statements import Command
from statetrack.errors import InputError

SETTINGS = [
    TraceSettings(),
    TraceSettings(3, "permutations", length=10, spacing=3, random_spacing=True),
    TraceSettings(26, length=40, spacing=None, digits=3),
    TraceSettings(12, "permutations", length=7, spacing=1, repeats=True, moved=3),
    TraceSettings(2, length=0),
]


def take(settings, count, **key):
    return list(itertools.islice(stream_traces(settings, **key), count))


@pytest.mark.parametrize("settings", SETTINGS)
def test_cpython_prints_the_same_output(settings):
    traces = take(settings, 20)
    lines = "".join(trace.text for trace in traces).splitlines(keepends=True)
    typed = "".join(line[4:] for line in lines if line.startswith(">>> "))
    session = subprocess.run(
        [sys.executable, "-I", "-i", "-q"], input=typed, capture_output=True, text=True, check=True
    )
    assert session.stdout == "".join(line for line in lines if not line.startswith(">>> "))
    assert "Error" not in session.stderr
    shown = [f"{r.name} {trace.text[r.start : r.end]}" for trace in traces for r in trace.reveals]
    assert shown == session.stdout.splitlines()


def test_spacing():
    def positions(index=0, **settings):
        return [reveal.commands for reveal in generate_trace(TraceSettings(**settings), index=index).reveals]

    assert positions(length=10, spacing=4) == [4, 8, 10]
    assert positions(length=8, spacing=4) == [4, 8]
    assert positions(length=10, spacing=None) == [10]
    random = positions(length=4000, spacing=2, random_spacing=True)
    assert {b - a for a, b in itertools.pairwise(random)} == {0, 1, 2, 3, 4}
    assert random[-1] == 4000


def test_a_row_depends_on_seed_split_and_index_alone():
    settings = TraceSettings()
    assert take(settings, 5, seed=3, split="test")[4] == generate_trace(settings, seed=3, split="test", index=4)
    keys = itertools.product((0, 1), ("train", "test"), (0, 1))
    assert len({generate_trace(settings, seed=a, split=b, index=c).text for a, b, c in keys}) == 8


@pytest.mark.parametrize(("commands", "kinds"), [("swaps", 12), ("permutations", 24)])
def test_commands_are_uniform(commands, kinds):
    trace = generate_trace(TraceSettings(4, commands, length=500 * kinds, spacing=None))
    counts = Counter(s for s in trace.statements if isinstance(s, Command))
    assert len(counts) == kinds
    assert all(400 < count < 600 for count in counts.values())


def test_start_values_and_reveals_are_uniform():
    reveals = [trace.reveals[0] for trace in take(TraceSettings(length=0), 3000)]
    assert all(len(set(reveal.state)) == 5 for reveal in reveals)
    assert all(230 < count < 370 for count in Counter(reveal.value for reveal in reveals).values())
    assert all(500 < count < 700 for count in Counter(reveal.name for reveal in reveals).values())
    assert any(len(set(t.reveals[0].state)) < 5 for t in take(TraceSettings(length=0, repeats=True), 10))


def test_moved_bounds_a_permutation():
    trace = generate_trace(TraceSettings(commands="permutations", length=200, moved=3))
    commands = [s for s in trace.statements if isinstance(s, Command)]
    assert {sum(a != b for a, b in zip(s.targets, s.sources, strict=True)) for s in commands} == {0, 2, 3}
    assert {s.targets for s in commands} == {tuple("abcde")}


@pytest.mark.parametrize(
    "bad", [{"variables": 27}, {"variables": 11}, {"length": -1}, {"length": 10**7}, {"spacing": 0}, {"commands": "x"}]
)
def test_bad_settings_are_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        TraceSettings(**bad)


@pytest.mark.parametrize("commands", ["swaps", "permutations"])
def test_periodic_commands_repeat_across_reveals(commands):
    trace = generate_trace(TraceSettings(commands=commands, length=20, spacing=4, period=3))
    lines = [line for line in trace.text.splitlines()[5:] if " = " in line]
    assert len(lines) == 20 and lines[3:] == lines[:-3] and len(set(lines)) == 3
    assert parse_transcript(trace.text).values == trace.values


def test_a_planned_test_keeps_the_period_that_was_asked_for():
    settings = TraceSettings(period=2)
    task = task_of(settings)
    (asked,) = task.tests(settings, [6])
    swaps = generate_trace(asked.settings).text.splitlines()[5:11]
    assert swaps == swaps[:2] * 3
    assert task.tests(task.for_tests(settings), [6])[0].settings.period is None


def test_which_sets_keep_moved_and_period():
    settings = TraceSettings(commands="permutations", moved=2, period=3)
    task = task_of(settings)
    sets = task.splits(settings) | {"blind": task.blind(settings, 6), "final": task.for_tests(settings)}
    kept = {name: (each.moved, each.period) for name, each in sets.items() if each.moved or each.period}
    assert kept == dict.fromkeys(["train", "validation", "test", "test_long", "blind"], (2, 3))
    assert {(each.moved, each.period) for each in task.validation_sets(settings).values()} == {(2, None)}
