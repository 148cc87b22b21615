import dataclasses

import pytest

from statetrack.dataset_scripts.encoding import Encoder
from statetrack.dataset_scripts.tokenizer import build_tokenizer
from statetrack.errors import InputError
from statetrack.modeling.architectures import BUILT_IN
from statetrack.modeling.mixers.interpreter import InterpreterConfig
from statetrack.plugins import load_plugins
from statetrack.train import load_recipe, run_study
from statetrack.train.experiments.decay.study import DecayStudy
from statetrack.train.experiments.grid.study import FOLDER, Study, load_study
from statetrack.train.loop.models import starting_model
from statetrack.train.loop.sources import Generated
from support.paths import ROOT
from support.studies import study_file


def test_each_variant_is_tried_with_the_whole_search(tmp_path):
    entry = {"variants": [{}, {"conv_size": 8, "use_silu": False}], "search": {"timescale": [2, 50]}}
    study = load_study(study_file(tmp_path, models={"gated_deltanet": entry}, learning_rates=[0.01]))
    tried = [settings for _, settings in study.tries_and_seeds("gated_deltanet")[0]]
    wide = {"conv_size": 8, "use_silu": False}
    assert tried == [{"timescale": 2}, {"timescale": 50}, wide | {"timescale": 2}, wide | {"timescale": 50}]
    assert tried[3].items() <= study.recipe_for("s3", "gated_deltanet", tried[3]).model.items()


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"variants": []}, "variants"),
        ({"variants": [{"timescale": 2}, {"timescale": 2}]}, "without any set twice"),
        ({"variants": [{"timescale": 2}], "search": {"timescale": [3]}}, "also in `search`"),
        ({"variants": [{}, {"hidden_size": 8}]}, "searches for a width"),
    ],
)
def test_variants_that_would_not_be_what_ran_are_refused(tmp_path, entry, message):
    with pytest.raises(InputError, match=message):
        load_study(study_file(tmp_path, models={"gru": entry}, tasks={"s3": None}, parameters=20_000))


def test_every_architecture_gets_the_same_number_of_parameters():
    study = dataclasses.replace(
        load_study("first-steps"), tasks={"s2-swaps": None}, report_length=64, parameters=40_000
    )
    assert set(study.models) == set(BUILT_IN)
    for name in study.models:
        model, _ = starting_model(study.recipe_for("s2-swaps", name))
        assert model.num_parameters() == pytest.approx(study.parameters, rel=0.01)


def test_a_model_may_have_a_size_of_its_own(tmp_path):
    models = {"gru": None, "lstm": {"parameters": 40_000}, "gla": {"parameters": None, "model": {"hidden_size": 16}}}
    study = load_study(study_file(tmp_path, models=models, tasks={"s3": {"test_lengths": [4]}}, parameters=20_000))
    study = dataclasses.replace(study, report_length=4)
    gru, lstm, gla = (starting_model(study.recipe_for("s3", name))[0] for name in models)
    assert [gru.num_parameters(), lstm.num_parameters()] == pytest.approx([20_000, 40_000], rel=0.01)
    assert gla.config.hidden_size == 16


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"seed": 1}, "did you mean seeds"),
        ({"seeds": []}, "seeds is"),
        ({"seeds": [1, 1]}, "twice"),
        ({"learning_rates": ["fast"]}, "learning_rates is"),
        ({"models": {"../up": None}}, "lower-case"),
        ({"models": {"nothing": None}}, "not a model_type"),
        ({"models": {"gru": {"variables": 4}}}, "in which models may differ"),
        ({"models": {"gru": {"task_settings": {"variables": 4}}}}, "only those that change no test"),
        ({"models": {"gru": {"task_settings": "drills"}}}, "a mapping"),
        ({"tasks": {"s5": {"seed": 3}}}, "the grid decides"),
        ({"tasks": {"s5": {"recipe": "none"}}}, "none"),
        ({"further_tests": {"t": {"lengths": [2], "model": {"sweeps": 1}}}}, "not a setting of gru"),
        ({"further_tests": {"t": {"lengths": [2], "task_settings": {"x": 1}}}}, "not one of the task_settings"),
        ({"further_tests": {"t": {"lengths": [2], "only": ["x"]}}}, "not one of the tasks or models"),
        ({"tasks": {"s5": {"model": {"allow_neg_eigval": False}}}}, "to every model"),
        ({"models": {"gru": {"model": {"hidden_size": 8}}}, "parameters": 9000}, "sets a width"),
        ({"models": {"gru": {"parameters": 9000, "model": {"hidden_size": 8}}}}, "sets a width"),
        ({"models": {"gru": {"parameters": "many"}}}, "parameters is"),
        ({"models_for": {"s3": []}}, "leaves gru with no task"),
        ({"report_length": 3}, "not among the test_lengths"),
        ({"parameters": 10}, "even a width of 8"),
        ({"parameters": 10**12}, "parameters needs at least"),
        (
            {
                "tasks": {"s3": {"tokens_per_step": 2**27, "model": {"hidden_size": 512}, "test_lengths": [64]}},
                "report_length": 64,
            },
            "a pass over",
        ),
        (
            {
                "tasks": {
                    "s3": {"curriculum": [{"length": 9_000_000, "spacing": None}], "model": {"hidden_size": 512}}
                },
                "report_length": 64,
            },
            "a training trace of",
        ),
    ],
)
def test_a_bad_study_is_refused_before_anything_runs(tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        run_study(study_file(tmp_path, **changes), tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("file", sorted(FOLDER.glob("*.yaml")), ids=lambda file: file.stem)
def test_every_built_in_study_gives_recipes(file):
    study = load_study(file.stem)
    if not isinstance(study, DecayStudy):
        recipes = [dataclasses.replace(study, parameters=None).recipe_for(*pair) for pair in study.pairs()]
        assert {row for _, row in study.pairs()} == set(study.rows)
        assert all(study.report_length in recipe.test_lengths for recipe in recipes)


def test_a_task_runs_only_its_own_models_and_any_that_is_new(tmp_path):
    changes = {"tasks": {"a": None, "b": None}, "models": {"gru": None, "lstm": None}, "models_for": {"a": ["lstm"]}}
    study = load_study(study_file(tmp_path, **changes))
    assert study.pairs() == [("a", "lstm"), ("b", "gru"), ("b", "lstm")]
    assert study.pairs(["gru", "gla"]) == [("a", "gla"), ("b", "gru"), ("b", "gla")]


@pytest.mark.parametrize("recipe", ["s5-swaps", "s3-belief"])
def test_a_model_that_trains_on_even_spacing_gets_the_same_tests(recipe):
    models = {"gru": None, "lstm": {"random_spacing": False}}
    study = Study(models=models, tasks={"t": None}, recipe=recipe)
    uneven, even = (Generated(study.recipe_for("t", model), Encoder(build_tokenizer("pfsa"))) for model in models)
    assert uneven.validation()["validation"] != even.validation()["validation"]
    assert uneven.test_settings == even.test_settings


def test_a_model_that_learns_from_drills_gets_the_same_tests():
    models = {"gru": None, "lstm": {"task_settings": {"drills": True}}}
    task = {"task": "programs", "task_settings": {"construct": "loops"}}
    study = Study(models=models, tasks={"loops": task}, recipe="code")
    plain, drilled = (study.recipe_for("loops", model) for model in models)
    assert drilled.task_settings == {"construct": "loops", "drills": True}
    assert plain.test_settings() == drilled.test_settings()


@pytest.mark.parametrize(
    ("name", "task", "model", "recipe"),
    [
        ("quickstart-seeds", "s5-swaps", "deltaproduct", "quickstart"),
        ("exact", "swaps", "register", "s5-exact"),
        ("exact", "next-token", "register", "s5-exact-next-token"),
        ("exact", "permutations", "register-slower", "s5-exact-permutations"),
        ("m2rnn", "s3", "m2rnn", "s3-m2rnn"),
        ("sweeps", "a5", "fixed_point", "a5-fixed-point"),
        ("drift", "short", "fading-small", "s3-belief"),
    ],
)
def test_a_study_of_a_recipe_trains_that_recipe(name, task, model, recipe):
    study = load_study(name)
    ((rate, _),) = study.tries_and_seeds(model)[0]
    assert dataclasses.replace(study.recipe_for(task, model), learning_rate=rate) == load_recipe(recipe)


def test_the_interpreter_in_the_study_of_code_trains_as_programs_exact_does():
    study, own = load_study("code"), load_recipe("programs-exact")
    ((rate, _),) = study.tries_and_seeds("interpreter")[0]
    cell = dataclasses.replace(study.recipe_for("branches", "interpreter"), learning_rate=rate)
    assert InterpreterConfig(**cell.model) == InterpreterConfig(**own.model)
    checks = "eval_steps checkpointing_steps validation_traces test_traces test_lengths verify restart_unless_proved"
    assert dataclasses.replace(cell, **{name: getattr(own, name) for name in ["model", *checks.split()]}) == own


def test_the_study_of_drift_has_the_size_and_schedule_of_belief_learning():
    assert load_study("drift").recipe_for("long", "plain") == load_study("belief-learning").recipe_for(
        "s3", "belief_rnn"
    )


def test_the_studies_in_the_docs_load(tmp_path):
    def study_on(page):
        (tmp_path / "study.yaml").write_text((ROOT / "docs" / page).read_text().split("```yaml")[1].split("```")[0])
        return load_study(tmp_path / "study.yaml")

    study = study_on("studies.md")
    assert [study.recipe_for(*pair).model.get("num_householder") for pair in study.pairs()][2:5] == [1, 2, 4]
    load_plugins([ROOT / "examples/stack.py"])
    study = study_on("own-task.md")
    assert [study.recipe_for(*pair).stage_settings(0)[0].depth for pair in study.pairs()] == [4, 8]
