import dataclasses

import pytest
import torch
from accelerate.commands.config.config_args import load_config_from_file

from statetrack.cli import build_parser
from statetrack.dataset_scripts import load_automaton
from statetrack.dataset_scripts.task import TASKS
from statetrack.errors import InputError
from statetrack.settings.yaml_files import dump_yaml, parse_yaml
from statetrack.train import Recipe, Stage, load_recipe
from statetrack.train.curriculum import Progress, learning_rate
from statetrack.train.loop.models import starting_model
from statetrack.train.recipe import FIELDS
from statetrack.train.recipe_files import FOLDER, override
from support.paths import ROOT

ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.yaml")), ids=lambda path: path.stem)
def test_built_in_recipes_load(path):
    assert load_recipe(path.stem) == load_recipe(path) != Recipe()


def test_every_field_has_a_flag():
    flags = vars(build_parser().parse_args(["train"]))
    assert all(flags[name] is None for name in FIELDS)


def test_file_and_overrides(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text("learning_rate: 3e-4\r\nmodel: {hidden_size: 8, num_heads: 2}\r\n", encoding="utf-16")
    recipe = load_recipe(path, seed=4, model={"num_heads": 1})
    assert (recipe.learning_rate, recipe.seed, recipe.model) == (3e-4, 4, {"hidden_size": 8, "num_heads": 1})


def test_a_tasks_settings_have_one_form_however_they_are_given():
    flat = load_recipe(variables=3)
    assert flat == load_recipe(task_settings={"variables": 3}) == Recipe.from_dict(flat.as_dict())
    assert flat.task_settings == {"variables": 3} and flat.variables == flat.as_dict()["variables"] == 3
    assert dataclasses.replace(flat, variables=5) == load_recipe()
    assert Recipe(variables=3, problem="S5") == Recipe(task_settings={"variables": 3, "digits": 1})


def test_a_merged_key_may_be_replaced_at_any_depth():
    parsed = parse_yaml("a: &a {x: 1}\nb: [&b {<<: *a, x: 2}]\nc: {<<: *b}", "file")
    assert parsed == {"a": {"x": 1}, "b": [{"x": 2}], "c": {"x": 2}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("learnig_rate: 1", "did you mean learning_rate"),
        ("seed: 1\nseed: 2", "line 2: found duplicate key .seed"),
        ("seed: [", "line 1"),
        ("seed: !!python/object/apply:os.getpid []", "line 1: could not determine a constructor"),
        ("- seed", "mapping"),
        ("model: &a {mixer_settings: *a}", "alias that holds itself"),
        (ALIASES, "more than the limit of 1,000,000 values"),
        ("seed: " + "[" * 10_000, "depth"),
        ("#" * 2**18, "larger than the limit"),
        ("tokens_per_step: 1000000000", "tokens_per_step is"),
        (f"curriculum: [{{length: {[1] * 200}, spacing: {[1] * 200}}}]", "10,000 combinations"),
        ("model: {hidden_size: 1000000}", "hidden_size"),
        ("model: {num_hidden_layers: 1000000}", "num_hidden_layers"),
        (
            "model: {hidden_size: 32768, intermediate_size: 131072, num_hidden_layers: 200, head_dim: 8}",
            "parameters needs",
        ),
        ("task_settings: {problem: S3}", "not one of the task_settings of repl"),
        ("problem: S3", "left out for the task repl"),
        ("{variables: 3, task_settings: {variables: 4}}", "variables is given twice"),
        ("digits: true", "digits is True"),
        ("{task: pfsa, automaton: [1]}", "a file's name, or a seed"),
        ("seed: true", "seed is True"),
        ("model: {allow_neg_eigval: no}", "allow_neg_eigval"),
        ("learning_rate: .nan", "learning_rate is nan"),
        ("max_train_steps: -1", "max_train_steps is -1"),
        ("loss: reveal", "loss is 'reveal'"),
        ("optimizer: adam", "one of adamw, muon"),
        ("curriculum: []", "curriculum is"),
        ("curriculum: [{length: 4}]", "needs a length and a spacing"),
        ("curriculum: [{length: [4, x], spacing: 1}]", "'x' must be a whole number"),
        ("model_type: deltanett", "did you mean deltanet"),
        ("model: {hiden_size: 8}", "did you mean hidden_size"),
        ("model: {num_heads: 5}", "num_heads is 5"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_recipe_is_named(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        starting_model(load_recipe(tmp_path / "mine.yaml"))


def test_a_flag_without_effect_is_refused():
    with pytest.raises(InputError, match="model_type would have no effect"):
        load_recipe(model_name_or_path="some/model", model_type="transformer")
    with pytest.raises(InputError, match="variables would have no effect"):
        load_recipe(train_file="mine.txt", variables=3)


def test_numbers_are_decimal_and_only_true_and_false_are_booleans():
    assert parse_yaml("[512, 1,024, 1:30, no, On, true]", "file") == [512, 1, 24, "1:30", "no", "On", True]
    assert parse_yaml('{\n\t"a": [\n\t\t1\n\t]\n}', "file") == {"a": [1]}
    content = {"a": "no", "b": "1e3", "c": 1e-5, "d": [{"e": None}]}
    assert parse_yaml(dump_yaml(content), "file") == content


def test_a_stage_may_be_a_mapping_or_a_stage():
    for stage in ({"length": 4, "spacing": 2}, Stage(4, 2)):
        assert Recipe(curriculum=[stage]).curriculum == load_recipe(curriculum=[stage]).curriculum == [Stage(4, 2)]


@pytest.mark.parametrize("task", TASKS)
def test_every_task_is_fine_tuned_gently_and_can_finish_its_curriculum(task):
    recipe, gentle = load_recipe(task=task, model_name_or_path="some/model"), load_recipe("fine-tune")
    assert (recipe.task, recipe.learning_rate, recipe.max_train_steps) == (task, gentle.learning_rate, 300)
    assert (recipe.max_stage_steps or 0) * len(recipe.curriculum) <= recipe.max_train_steps


def test_schedule():
    recipe = Recipe(learning_rate=1, max_train_steps=10, num_warmup_steps=2, cooldown=0.4)
    assert [learning_rate(recipe, step) for step in range(10)] == [0.5, 1, 1, 1, 1, 1, 1, 0.75, 0.5, 0.25]


@pytest.mark.parametrize(("accuracy", "limit", "steps"), [(1, None, 22), (0.8, None, None), (0.2, 5, 5)])
def test_a_stage_ends_on_accuracy_or_at_its_limit(accuracy, limit, steps):
    progress = Progress()
    for _ in range(100):
        progress.record(1, 1, accuracy)
        progress.advance(load_recipe(max_stage_steps=limit), stages=2)
    assert (progress.stage, progress.stage_steps) == ((1, 100 - steps) if steps else (0, 100))


def test_the_large_recipe_has_its_size():
    with torch.device("meta"):
        model, _ = starting_model(load_recipe("s5-270m"))
    assert model.num_parameters() == pytest.approx(270e6, rel=0.01)


@pytest.mark.parametrize(("name", "kind"), [("multi_gpu", "MULTI_GPU"), ("fsdp", "FSDP")])
def test_accelerate_reads_its_configs(name, kind):
    assert load_config_from_file(str(ROOT / f"train/accelerate_configs/{name}.yaml")).distributed_type == kind


def test_another_model_type_keeps_the_settings_that_it_has():
    assert load_recipe(model_type="lstm").model == {"hidden_size": 32, "num_hidden_layers": 1}
    with pytest.raises(InputError, match="'num_heads' is not a setting of lstm"):
        starting_model(load_recipe(model_type="lstm", model={"num_heads": 2}))


def test_another_model_type_does_not_hide_a_misspelt_setting():
    with pytest.raises(InputError, match="'num_layers' is not a setting"):
        starting_model(override(load_recipe(model={"num_layers": 2}), {"model_type": "lstm"}))


@pytest.mark.parametrize("mixers", [None, ["gla", "gru", "transformer"]])
def test_a_hybrid_does_not_inherit_a_single_layer(mixers):
    model, _ = starting_model(load_recipe(model_type="hybrid", model={"mixers": mixers} if mixers else {}))
    assert model.config.mixers == (mixers or ["gated_deltanet", "transformer"])


def test_an_automaton_among_the_settings_is_loaded_or_named():
    settings = TASKS["pfsa"].Settings
    assert settings(automaton=3).automaton.checksum == load_automaton(3).in_digits.checksum
    for bad, cause in (("nowhere.json", "is not a file"), (1.5, "a file's name, or a seed")):
        with pytest.raises(InputError, match=cause):
            settings(automaton=bad)


def test_a_verdict_is_not_on_the_last_stages_easier_traces():
    recipe = load_recipe(commands="permutations", curriculum=[{"length": 4, "spacing": 1, "moved": 2, "period": 2}])
    settings = recipe.test_settings()
    assert (settings.commands, settings.moved, settings.period) == ("permutations", None, None)
