import dataclasses

import pytest
import torch

from statetrack import check_conformance
from statetrack.errors import InputError
from statetrack.modeling import DeltaNetConfig
from statetrack.modeling.gates import Gate
from statetrack.train import load_recipe, train
from statetrack.train.curriculum import Progress, learning_rate
from statetrack.train.experiments.grid.study import load_study
from statetrack.train.loop.models import starting_model
from statetrack.train.loop.penalties import Penalties, penalties
from statetrack.train.recipe import PENALTIES
from support.recipes import metrics, tiny_recipe, weights

OPTIONS = {"hard_beta": True, "write_gate": True, "gate_conv": True}
HORIZON = load_recipe("s5-horizon")


def test_a_hard_gate_reaches_its_ends_and_leaks_only_between_them():
    z = torch.tensor([-3.0, 0.0, 3.0], requires_grad=True)
    hard, sparse = Gate(hard=True), Gate(hard=True, sparse=True)
    assert hard(z).tolist() == pytest.approx([0, 0.5, 1], abs=1e-7) and hard(z)[::2].tolist() == [0, 1]
    assert hard.leak(z).tolist() == pytest.approx([0, 0.25, 0]) and sparse.leak(z).tolist() == pytest.approx(
        [0, 0.5, 1]
    )
    assert (torch.autograd.grad(hard.opening(z).sum(), z)[0] > 0).all()


@pytest.mark.parametrize("name", ["deltanet", "gated_deltaproduct"])
def test_the_options_conform(name):
    check_conformance(name, **OPTIONS)


def test_a_shut_write_gate_leaves_the_state_empty():
    model, _ = starting_model(HORIZON)
    mixer, x = model.model.layers[0].attn, torch.randn(1, 9, 32)
    assert mixer(x, None)[1][0].any()
    mixer.w_proj.register_forward_hook(lambda _, __, z: torch.full_like(z, -3))
    assert not mixer(x, None)[1][0].any()


def test_each_cost_acts_in_its_own_time():
    assert penalties(HORIZON, Progress(stage=5, accuracy=0.5), 10) == (0, 0, 0)
    assert penalties(HORIZON, Progress(stage=5, accuracy=0.95), 10) == (0.5, 0, 0)
    assert penalties(HORIZON, Progress(stage=9, accuracy=0.5), 10) == (0, 1, 1)


def test_the_logit_penalty_is_zero_only_at_the_margin():
    logits = torch.tensor([[13.0, 3, 3, 3], [0, 20, 0, 0], [50, 0, 0, 9]])
    assert Penalties(logits=2).of_logits(logits[:1], torch.tensor([0])) == pytest.approx(0, abs=1e-9)
    assert Penalties(logits=2).of_logits(logits, torch.tensor([0, 1, -100])) == pytest.approx(
        2 * (0.75**2 + 3 * 0.25**2)
    )


@pytest.mark.parametrize(("steps", "stage"), [(499, 5), (500, 6)])
def test_a_stage_lasts_its_min_steps(steps, stage):
    progress = Progress(step=steps, stage=5, stage_steps=steps, accuracy=1.0)
    progress.advance(HORIZON, 10)
    assert progress.stage == stage


def test_the_cool_down_is_raised_to_its_power():
    recipe = tiny_recipe(max_train_steps=100, cooldown=0.5, cooldown_power=2, learning_rate=1)
    assert [learning_rate(recipe, step) for step in (0, 50, 75)] == [0.5, 1, 0.25]


@pytest.mark.parametrize("cost", ["gate_penalty", "logit_penalty"])
def test_a_cost_changes_the_weights_but_not_the_reported_loss_and_ignores_padding(tmp_path, cost):
    shared = {"max_train_steps": 3, "curriculum": [{"length": 6, "spacing": 2}], "test_lengths": []}
    for name, changes in {"a": {cost: 0}, "b": {}, "c": {"gradient_accumulation_steps": 3}}.items():
        train(tiny_recipe(**shared | {cost: 5} | changes), tmp_path / name)
    a, b, c = (weights(tmp_path / name)["model.layers.0.attn.b_proj.weight"] for name in "abc")
    assert metrics(tmp_path / "a")[0]["loss"] == metrics(tmp_path / "b")[0]["loss"] and (a - b).abs().max() > 1e-3
    torch.testing.assert_close(b, c)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [({"model_type": "gru", "model": {}, "gate_penalty": 1}, "has no β"), ({"gate_sparsity": 1}, "has min_steps")],
)
def test_a_cost_that_could_not_act_is_refused(tmp_path, fields, cause):
    with pytest.raises(InputError, match=cause):
        train(tiny_recipe(**fields), tmp_path)


def test_longer_tests_are_skipped_below_the_floor(tmp_path):
    results = train(tiny_recipe(test_lengths=[9, 10, 11], test_floor=0.9, max_train_steps=0), tmp_path)
    assert [test["length"] for test in results["tests"]] == [9] and (results["steps"], results["longest"]) == (0, 0)


def test_the_study_runs_from_the_published_model_to_the_recipe():
    study = load_study("horizon")
    plain, whole = (study.recipe_for("s5-swaps", name) for name in ("plain", "all"))
    assert dataclasses.replace(whole, test_lengths=HORIZON.test_lengths) == HORIZON
    assert study.learning_rates == [HORIZON.learning_rate] and not any(getattr(plain, name) for name in PENALTIES)
    assert all(plain.model[name] == getattr(DeltaNetConfig(), name) for name in [*OPTIONS, "use_silu"])
    assert max(each.length for stage in range(10) for each in HORIZON.stage_settings(stage)) == 512
