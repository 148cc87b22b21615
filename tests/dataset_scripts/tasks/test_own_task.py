import json
import random
import re
import subprocess
import sys

import datasets
import pytest

from statetrack import Answer, check_task, register_task
from statetrack.dataset_scripts import generate_trace
from statetrack.dataset_scripts.task import TASKS
from statetrack.errors import InputError
from statetrack.train import load_recipe, run_study, train
from support.paths import ROOT

STACK = ROOT / "examples/stack.py"
SMALL = {"max_train_steps": 3, "tokens_per_step": 200, "validation_traces": 2, "test_traces": 3, "test_lengths": [4]}


def last_digit(rng, length, spacing, base=10):
    for step in range(length + 1):
        digit = rng.randrange(base)
        yield str(digit)
        if step == length or (spacing and step % spacing == 0):
            yield from ("=", Answer(digit), ";")


def walk(rng, length, spacing, kind):
    """Walls make a walk forget, and a ring does not. Nor does the start come back, however late it is drawn."""
    moves = [rng.choice([-1, 1, 0]) for _ in range(length)]
    place = start = rng.randrange(3) if kind == "recall" else 0
    yield str(start)
    for move in moves:
        place = min(max(place + move, 0), 2) if kind == "walls" else (place + move) % 3
        yield str(place) if kind == "shown" else "=+-"[move]
    yield from (f"?{rng.choice('ab')}", Answer(start if kind == "recall" else place))


@pytest.mark.parametrize(("kind", "expected"), [("walls", 1), ("ring", 1 / 3), ("recall", None), ("shown", 1)])
def test_the_guess_from_the_last_steps_is_estimated_or_left_out(kind, expected):
    register_task("walk", kind=kind)(walk)
    task = TASKS["walk"]
    assert task.window_accuracy(task.Settings(length=32, spacing=None), 32) == 1
    assert task.window_accuracy(task.Settings(length=80, spacing=None), 32) == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("name", TASKS)
def test_the_built_in_tasks_pass_the_checks(name):
    settings = {"automaton": "connection"} if name == "automaton" else {}
    assert check_task(name, **settings) == ["answers", "determinism", "blindness", "length", "variety", "secrecy"]


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda rng, length, spacing: ["x", Answer(random.random())], "determinism: the same seed"),
        (lambda rng, length, spacing: last_digit(rng, length, 1), "blindness: with spacing=None"),
        (lambda rng, length, spacing: last_digit(rng, 3, spacing), "length: traces of length 64 are no longer"),
        (lambda rng, length, spacing: last_digit(rng, length, spacing, base=1), "variety: every answer is '0'"),
        (lambda rng, length, spacing: ["x", Answer("")], "is empty"),
        (lambda rng, length, spacing: ["x", Answer(3, choices=[1, 2])], "not among its choices"),
        (lambda rng, length, spacing: [Answer(1)], "starts with an answer"),
        (lambda rng, length, spacing: ["x"], "no answer"),
        (lambda rng, length, spacing: ["x", 3], "neither text nor an Answer"),
        (lambda rng, length, spacing: [length % spacing], r"test_own_task.py, line \d+: TypeError"),
    ],
)
def test_an_unsound_task_fails_the_check_and_is_not_trained(tmp_path, function, cause):
    register_task("mine")(function)
    with pytest.raises(AssertionError, match=cause):
        check_task("mine")
    with pytest.raises(InputError, match="fails the check"):
        train(load_recipe(task="mine"), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_task_that_shows_its_answer_fails_the_check():
    register_task("mine")(last_digit)
    with pytest.raises(AssertionError, match="secrecy: the last few characters"):
        check_task("mine")


def test_a_function_that_draws_from_a_set_fails_the_check():
    def first_word(rng, length, spacing):
        words = [rng.choice(list({"red", "green", "blue", "grey"})) for _ in range(length + 1)]
        return [" ".join(words), "=", Answer(words[0])]

    register_task("mine")(first_word)
    with pytest.raises(AssertionError, match="processes: the same seed gives other traces"):
        check_task("mine")


def test_a_script_that_makes_a_list_of_a_set_fails_the_check(tmp_path):
    (tmp_path / "mine.py").write_text(STACK.read_text().replace('"123"', 'list(set("1234567"))'))
    run = subprocess.run([sys.executable, tmp_path / "mine.py"], capture_output=True, text=True)
    assert run.returncode == 1 and "processes: the same seed gives other traces" in run.stderr


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("repl", {}, "must be new"),
        ("My Task", {}, "lower-case"),
        ("mine", {"seed": 1}, "cannot have a setting named seed"),
        ("mine", {"base": {}}, "the default of base"),
        ("mine", {"depth": 1}, "must take the arguments rng, length, spacing, depth"),
    ],
)
def test_a_bad_registration_is_refused(name, settings, cause):
    with pytest.raises(InputError, match=cause):
        register_task(name, **settings)(last_digit)


def test_flat_fields_are_not_matched_to_a_users_settings():
    register_task("mine", digits=3)(lambda rng, length, spacing, digits: ["x", Answer(digits)])
    assert generate_trace(load_recipe(task="mine").stage_settings(0)[0]).values == ["3"]
    assert generate_trace(load_recipe(task="mine", task_settings={"digits": 4}).stage_settings(0)[0]).values == ["4"]
    for fields, cause in [({"digits": 4}, "left out for the task mine"), ({"task_settings": {"digits": "x"}}, "whole")]:
        with pytest.raises(InputError, match=cause):
            load_recipe(task="mine", **fields)


def test_the_example_goes_through_every_command(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    own = "--plugin", STACK, "--task_settings", "depth=2"
    assert cli("data", "stack", *own, "--train_traces", 30, "--test_traces", 40, "--length", 8).status == 0
    row = datasets.load_dataset("org/stack")["test"][0]
    assert [row["text"][a:b] for a, b in row["reveal_spans"]] == row["reveal_values"] and row["depth"] == 2

    short = "--curriculum", "[{length: [2, 8], spacing: [1, null]}]", "--tokens_per_step", 600, "--validation_traces", 8
    tests = "--test_lengths", 8, "--test_traces", 40
    (test,) = cli("train", "--task", "stack", *own, *short, *tests, "--max_train_steps", 200, "--json").json["tests"]
    assert test["reveal_accuracy"] >= 0.99 and test["chance"] == pytest.approx(1 / 3)
    card = (tmp_path / "runs/stack/README.md").read_text()
    assert "task_settings: {depth: 2}" in card and "variables" not in card
    exec(re.search("```python\n(.*?)```", card, re.DOTALL)[1], {})
    assert cli("inspect", "runs/stack", "--plugin", STACK, "--lengths", 4, "--test_traces", 2).status == 0

    del TASKS["stack"]  # a corpus and a model need no plug-in
    scores = cli("eval", "runs/stack", "org/stack", "--split", "test_blind_8", "--json").json
    assert all(scores[name] == test[name] for name in ("reveal_accuracy", "chance", "shortcut_accuracy"))
    assert (
        cli("train", "--dataset_name", "org/stack", "--max_train_steps", 1, "--json").json["trained_on"]["task"]
        == "stack"
    )
    for folder in ("runs/stack", "org/stack"):
        assert "README.md" in cli("push", folder, "org/name", "--dry_run", "--json").json["files"]


def test_a_study_runs_a_task_without_choices_and_notices_an_edit(tmp_path, in_process):
    plugin, study = tmp_path / "mine.py", tmp_path / "study.yaml"
    plugin.write_text(STACK.read_text().replace(", choices=DIGITS", ""))
    fields = {"tasks": {"stack": SMALL}, "models": {"gru": None}, "seeds": [0], "learning_rates": [0.01]}
    study.write_text(json.dumps(fields | {"report_length": 4}))
    (row,) = run_study(study, tmp_path / "out", plugins=[plugin], jobs=1)["rows"]
    assert "chance" not in row["runs"][0]["tests"][0] and (tmp_path / "out/stack.png").is_file()
    assert run_study(study, tmp_path / "out", plugins=[plugin], jobs=1)["rows"] == [row]

    plugin.write_text(plugin.read_text().replace('"123"', '"124"'))
    with pytest.raises(InputError, match="gru on stack, the training data has changed"):
        run_study(study, tmp_path / "out", plugins=[plugin])
    cell = tmp_path / "out/cells/stack/gru/rate-0.01-seed-0"
    with pytest.raises(InputError, match="data has changed"):
        train(load_recipe(cell / "recipe.yaml"), cell, resume=True)


def test_an_installed_package_registers_through_an_entry_point(tmp_path):
    (tmp_path / "my_tasks.py").write_text(STACK.read_text())
    (record := tmp_path / "my_tasks-1.dist-info").mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: my-tasks\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[statetrack.plugins]\nbroken = no_such_module\nmine = my_tasks\n")
    command = [sys.executable, "-c", "import statetrack; print(statetrack.check_task('stack'))"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "processes" in run.stdout and "broken did not load" in run.stderr
