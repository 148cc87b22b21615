import json

import pytest
import yaml
from huggingface_hub import ModelCard

from statetrack.dataset_scripts import PfsaSettings, generate_trace, load_automaton
from statetrack.errors import InputError
from statetrack.eval import load_model, score
from statetrack.eval.scoring.scores import trained_on
from statetrack.eval.scoring.tallies import NOT_IN_PLAY
from statetrack.eval.standing import validation_figures
from statetrack.train import load_recipe, run_study, train
from support.paths import ROOT

WEATHER = ROOT / "examples/weather.yaml"
SMALL = {"max_train_steps": 6, "tokens_per_step": 300, "validation_traces": 4, "test_traces": 3, "test_lengths": [4, 9]}


def test_the_tests_are_parts_of_one_long_trace(tmp_path):
    results = train(load_recipe(task="pfsa", max_stage_steps=2, **SMALL), tmp_path)
    early, late = (test for test in results["tests"] if test["stream"] == "random")
    assert (early["first"], early["length"], late["first"], late["length"]) == (0, 4, 5, 9)
    whole = score(
        *load_model(tmp_path), [generate_trace(PfsaSettings(3, 9), split="test_long", index=i) for i in range(3)]
    )
    assert whole["notes"] == [NOT_IN_PLAY.format(0, "--choices gives one that is")]  # after six steps
    assert whole["reveals"] == early["reveals"] + late["reveals"]
    pooled = sum(part["excess_log_loss"] * part["reveals"] for part in (early, late)) / whole["reveals"]
    assert pooled == pytest.approx(whole["excess_log_loss"])
    assert len(results["tests"]) == 8 and results["undertrained"]
    card = ModelCard.load(tmp_path / "README.md")
    assert card.data.eval_results[1].metric_value == late["excess_log_loss"] and "| random | 5 to 9 |" in card.text
    assert card.data.eval_results[1].metric_name == "Excess log-loss, commands 5 to 9"


def test_a_model_learns_an_automaton_with_words_for_labels(tmp_path, cli):
    options = SMALL | {"max_train_steps": 150, "tokens_per_step": 600, "curriculum": [{"length": 4, "spacing": 1}]}
    results = train(load_recipe(task="pfsa", automaton=str(WEATHER), **options), tmp_path / "run")
    assert results["tests"][0]["excess_log_loss"] < results["tests"][0]["chance_excess_log_loss"]
    (tmp_path / "mine.txt").write_text(generate_trace(PfsaSettings(automaton=load_automaton(WEATHER))).text)
    run = cli("eval", tmp_path / "run", tmp_path / "mine.txt", "--automaton", WEATHER)
    assert run.out.startswith("excess log-loss  0.") and "exact filter" in run.out and "Warning" not in run.err


@pytest.mark.parametrize("automaton", [None, str(WEATHER)])
def test_training_on_a_file(tmp_path, automaton):
    settings = PfsaSettings(length=5, automaton=automaton and load_automaton(automaton))
    (tmp_path / "mine.json").write_text(json.dumps([generate_trace(settings, index=i).text for i in range(20)]))
    results = train(load_recipe(train_file=str(tmp_path / "mine.json"), automaton=automaton, **SMALL), tmp_path / "run")
    assert results["trained_on"]["probabilistic"] and bool(results["trained_on"]["automaton"]) == bool(automaton)
    assert all("excess_log_loss" in test for test in results["tests"]) and results["validation_excess"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"task": "pfsa", "digits": 2}, "digits is 2, but must be left out for the task pfsa"),
        ({"task": "pfsa", "max_stage_steps": None}, "since chance limits the accuracy"),
        ({"task": "pfsa", "automaton": 0, "variables": 4}, "variables would have no effect"),
        ({"task": "pfsa", "swap_probabilities": [0]}, "swap_probabilities is"),
        ({"task": "repl", "automaton": 0}, "left out for the task repl"),
        ({"curriculum": [{"length": 4, "spacing": 1, "full_spacing": 2}]}, "without full_spacing"),
    ],
)
def test_a_field_of_another_task_is_refused(fields, cause):
    with pytest.raises(InputError, match=cause):
        load_recipe(**fields)


@pytest.mark.parametrize(("excess", "undertrained"), [(0.04, False), (0.06, True)])
def test_undertrained_is_judged_by_excess(excess, undertrained):
    scores = {"reveal_accuracy": 0.6, "excess_log_loss": excess, "chance_excess_log_loss": 0.5}
    assert validation_figures({"validation_short": scores})["undertrained"] == undertrained


def test_a_tiny_learning_study(tmp_path, in_process):
    study = {"recipe": "s3-belief", "tasks": {"s3": SMALL}, "models": {"gru": None}, "seeds": [0], "report_length": 9}
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump(study | {"learning_rates": [0.01]}))
    (row,) = run_study(tmp_path / "mine.yaml", tmp_path / "out", jobs=1)["rows"]
    table = (tmp_path / "out/table.md").read_text()
    assert all(f"{test['excess_log_loss']:.4f}*" in table for test in row["runs"][0]["tests"] if test["length"] == 9)
    assert (tmp_path / "out/s3.png").is_file()


def test_a_tiny_decay_study(tmp_path, cli):
    streams = {"joint": {"automaton": "absorbing", "adversarial": True}, "marginal": {"adversarial": True}}
    study = {"kind": "decay", "length": 40, "streams": streams, "full_spacings": [8], "with_full_reveals": ["marginal"]}
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump(study | {"traces": 1}))
    results = run_study(tmp_path / "mine.yaml", tmp_path / "out")
    rows = {(row["stream"], row["full_spacing"], row["tracker"], row["precision"]): row for row in results["rows"]}
    assert rows["joint", None, "joint", "fp32"]["log2_masses"] == [-step for step in results["steps"]]
    assert rows["joint", None, "joint", "fp16"]["lost_at"] == [25]
    # At step 24 the two live states round to 0 before the absorbing one does, which is an error of ½.
    assert rows["joint", None, "joint", "fp16"]["error"] == pytest.approx((0.5 + 16) / 40)
    assert rows["marginal", None, "marginal", "fp16"]["error"] > 0 == rows["marginal", 8, "marginal", "fp16"]["error"]
    assert {"mass.png", "error.png", "full-reveals.png"} < {file.name for file in (tmp_path / "out").iterdir()}
    assert "1 of 1 lost at 25" in (tmp_path / "out/table.md").read_text()
    assert "holds another study" in cli("study", "belief-decay", "--output_dir", tmp_path / "out").err


def test_a_model_is_tested_with_the_swap_probabilities_that_it_saw(tmp_path, caplog):
    train(load_recipe(task="pfsa", swap_probabilities=[0.1], **SMALL), tmp_path)
    model, tokenizer = load_model(tmp_path)
    assert "never saw" not in caplog.text and trained_on(model).settings(None).swap_probabilities == (0.1,)
    notes = score(model, tokenizer, [generate_trace(PfsaSettings(swap_probabilities=[1.0]))])["notes"]
    assert any("some commands are certain" in note for note in notes)


def test_a_study_whose_labels_are_several_tokens_has_an_excess_log_loss(tmp_path, in_process):
    law = ["1/12"] * 12
    fields = {"start": law, "moves": {"x": [law] * 12}, "observations": {"u": list(range(12))}}
    (tmp_path / "a.json").write_text(json.dumps(fields))
    study = {"recipe": "s3-belief", "tasks": {"t": SMALL | {"automaton": str(tmp_path / "a.json")}}, "seeds": [0]}
    study |= {"models": {"gru": None}, "report_length": 9, "learning_rates": [0.01]}
    (tmp_path / "mine.yaml").write_text(json.dumps(study))
    (row,) = run_study(tmp_path / "mine.yaml", tmp_path / "out", jobs=1)["rows"]
    assert all(test["excess_log_loss"] > 0 for test in row["runs"][0]["tests"])
    assert "untested" not in (tmp_path / "out/table.md").read_text()


def test_a_decay_study_that_cannot_fit_in_memory_is_refused(tmp_path):
    (tmp_path / "mine.yaml").write_text("{kind: decay, streams: {s: {}}, length: 500000, traces: 1000000}")
    with pytest.raises(InputError, match="500,000,000,000 commands needs at least"):
        run_study(tmp_path / "mine.yaml", tmp_path / "out")


def test_a_decay_study_notices_a_changed_automaton_and_idle_fields(tmp_path):
    def run(start, **fields):
        (tmp_path / "a.json").write_text(json.dumps(json.loads(load_automaton(WEATHER).json) | {"start": start}))
        streams = {"s": fields or {"automaton": str(tmp_path / "a.json")}}
        (tmp_path / "mine.yaml").write_text(json.dumps({"kind": "decay", "length": 2, "traces": 1, "streams": streams}))
        return run_study(tmp_path / "mine.yaml", tmp_path / "out")

    assert run([1, 0, 0]) == run([1, 0, 0])
    with pytest.raises(InputError, match="holds another study"):
        run([0, 1, 0])
    with pytest.raises(InputError, match="variables would have no effect"):
        run([1, 0, 0], automaton=0, variables=4)
    with pytest.raises(InputError, match="must be a list"):
        run([1, 0, 0], swap_probabilities=0.5)
