"""A run that ends with a wrong validation answer starts again, if its recipe allows that."""

import pytest
import torch

from statetrack.errors import InputError
from statetrack.train import load_recipe, train
from statetrack.train.folder import recorded_run
from statetrack.train.loop import run
from support.recipes import metrics, tiny_recipe, weights

STEPS = 12


def recipe(**overrides):
    return tiny_recipe(max_restarts=2, optimizer="muon", **overrides)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("restarts")
    return folder, train(recipe(), folder)


def test_every_start_goes_through_the_curriculum_and_all_are_counted(unbroken, tmp_path):
    (folder, results), once = unbroken, train(tiny_recipe(optimizer="muon"), tmp_path)
    assert (results["restarts"], results["steps"]) == (2, 3 * STEPS) and "restarts" not in once
    assert results["tokens"] > 2.5 * once["tokens"]
    assert metrics(folder)[: len(metrics(tmp_path))] == metrics(tmp_path)
    assert [line["stage"] for line in metrics(folder) if "stage" in line] == ([1] * 4 + [2] * 4 + [3] * 4) * 3
    assert "2 restarts" in (folder / "README.md").read_text()


def test_a_start_has_new_weights_and_an_optimiser_with_no_past(tmp_path, monkeypatch):
    starts, real = [], run.Run.step

    def step(self, stop):
        first = self.progress.step % STEPS == 0
        before = self.model.get_input_embeddings().weight.clone(), len(self.optimizer.state)
        outcome = real(self, stop)
        starts.extend([(*before, self.optimizer.param_groups[0]["lr"])] * first)
        return outcome

    monkeypatch.setattr(run.Run, "step", step)
    for seed in (0, 1):
        train(recipe(seed=seed), tmp_path / str(seed))
    embeddings, states, rates = zip(*starts, strict=True)
    assert states == (0,) * 6 and len(set(rates)) == 1 and rates[0] > 0
    assert (torch.stack(embeddings).flatten(1).corrcoef() - torch.eye(6)).abs().max() < 0.2


@pytest.mark.parametrize(("right_from", "restarts"), [(0, 0), (STEPS + 1, 1)])
def test_it_ends_with_the_first_start_that_is_all_right(tmp_path, monkeypatch, right_from, restarts):
    def validate(self):
        last = 1.0 if self.progress.step >= right_from else 0.999
        accuracies = dict.fromkeys(self.validation, 1.0) | {"validation_blind": last}
        return {"validation": accuracies, "undertrained": False, "fitted": True}

    monkeypatch.setattr(run.Run, "validate", validate)
    assert train(recipe(), tmp_path)["restarts"] == restarts


def test_the_start_that_did_best_is_kept_and_is_the_one_tested_again(tmp_path, monkeypatch):
    seen = {}

    def validate(self):
        weight = self.model.get_input_embeddings().weight
        seen.setdefault(self.progress.step, weight.clone())
        accuracy = 0.8 if 2 * STEPS in seen and weight.equal(seen[2 * STEPS]) else 0.3
        return {"validation": {"validation": accuracy}, "undertrained": False, "fitted": False}

    monkeypatch.setattr(run.Run, "validate", validate)
    for lengths in ([2], [3]):
        results = train(recipe(test_lengths=lengths), tmp_path, resume=True)
        assert (results["kept_start"], results["steps"], results["validation"]) == (2, 3 * STEPS, {"validation": 0.8})
        assert weights(tmp_path)["model.embeddings.weight"].equal(seen[2 * STEPS])
    assert "those of start 2" in (tmp_path / "README.md").read_text()


@pytest.mark.parametrize("killed_at", [7, STEPS, STEPS + 4, 2 * STEPS])
def test_a_killed_run_resumes_to_the_same_weights(unbroken, tmp_path, monkeypatch, killed_at):
    real = run.Run.step
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(run.Run, "step", lambda self, stop: 1 / (self.progress.step - killed_at) and real(self, stop))
        train(recipe(), tmp_path)
    train(recipe(), tmp_path, resume=True)
    torch.testing.assert_close(weights(tmp_path), weights(unbroken[0]), rtol=0, atol=0)
    assert metrics(tmp_path) == metrics(unbroken[0])


def all_right(self):
    """Each start has a greater loss than the one before."""
    figures = {"validation": dict.fromkeys(self.validation, 1.0), "validation_loss": {"validation": self.progress.step}}
    return figures | {"undertrained": False, "fitted": True}


def test_a_start_that_is_all_right_gives_way_to_one_that_is_proved(tmp_path, monkeypatch):
    unproved = [True, False]
    monkeypatch.setattr(run.Run, "validate", all_right)
    monkeypatch.setattr(recorded_run, "lacks_proof", lambda *_: unproved.pop(0))
    monkeypatch.setattr(recorded_run, "require_finite_machine", lambda _: None)
    results = train(recipe(restart_unless_proved=True), tmp_path)
    assert (results["restarts"], results["kept_start"]) == (1, 2)


@pytest.mark.parametrize(("construct", "restarts"), [("counters", 1), ("containers", 0)])
def test_only_a_task_that_can_have_a_proof_restarts_for_one(tmp_path, monkeypatch, construct, restarts):
    monkeypatch.setattr(run.Run, "validate", all_right)
    small = {"max_train_steps": 2, "max_restarts": 1, "validation_traces": 1, "test_lengths": [1], "verify": False}
    exact = load_recipe("programs-exact", task_settings={"construct": construct}, model={"conv_size": 2}, **small)
    assert train(exact, tmp_path)["restarts"] == restarts


def test_a_wait_for_a_proof_that_cannot_come_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"restart every time.*only a register model"):
        train(recipe(restart_unless_proved=True), tmp_path)
    with pytest.raises(InputError, match=r"restart_unless_proved.*max_restarts is 0"):
        load_recipe(restart_unless_proved=True)


def test_probabilistic_traces_are_refused():
    with pytest.raises(InputError, match=r"max_restarts.*probabilistic"):
        load_recipe(task="pfsa", max_restarts=1)
