"""A threshold that would swallow the signal is refused, and a stored model that has one still opens."""

import json
from contextlib import contextmanager

import pytest
from transformers import AutoConfig

from statetrack.errors import InputError
from statetrack.modeling.architectures import ARCHITECTURES
from statetrack.modeling.config import StateTrackConfig
from statetrack.train import run_probe, run_study, train
from statetrack.train.experiments import report
from statetrack.train.experiments.grid import runner as study_runner
from statetrack.train.experiments.ladder import runner as probe_runner
from statetrack.train.loop import run
from support.recipes import tiny_recipe
from support.studies import study_file

HARMFUL = {"hidden_size": 16, "fade_below": 0.5}


@pytest.mark.parametrize(
    ("name", "fine", "harmful"),
    [
        ("belief_rnn", {"state_size": 10, "fade_below": 0.1}, {"fade_below": 0.11}),
        ("fixed_point", {"tolerance": 1}, {"tolerance": 1.5}),
        ("hybrid", {"mixers": ["belief_rnn"]}, {"mixer_settings": {"belief_rnn": {"fade_below": 0.5}}}),
    ],
)
def test_a_harmful_threshold(name, fine, harmful, tmp_path):
    kind = ARCHITECTURES[name].config_class
    with pytest.raises(ValueError, match=r"^(fade_below|tolerance) is .* at most 1"):
        kind(**fine | harmful)

    kind(**fine).save_pretrained(tmp_path)
    if name != "hybrid":
        with pytest.raises(ValueError, match="at most 1"):
            AutoConfig.from_pretrained(tmp_path, **harmful)

    (tmp_path / "config.json").write_text(json.dumps(json.loads((tmp_path / "config.json").read_text()) | harmful))
    with pytest.warns(UserWarning, match="was stored with"):
        assert harmful.items() <= AutoConfig.from_pretrained(tmp_path).to_dict().items()


def test_a_stopped_run_that_has_one_resumes(tmp_path):
    recipe = tiny_recipe(model_type="belief_rnn", model=HARMFUL)
    with pytest.raises(InputError, match="at most 1/12"):
        train(recipe, tmp_path, resume=True)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(StateTrackConfig, "refuse_if_new", lambda *_: None)  # as an earlier release ran it
        patch.setattr(run, "learning_rate", lambda recipe, step: 0.001 / (step != 7))
        train(recipe, tmp_path)
    with pytest.warns(UserWarning, match="was stored with"):
        assert train(recipe, tmp_path, resume=True)["steps"] == 12
        assert AutoConfig.from_pretrained(tmp_path).fade_below == 0.5


@contextmanager
def stopped_in_an_earlier_release(runner):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(StateTrackConfig, "refuse_if_new", lambda *_: None)
        patch.setattr(runner, "run_trials", lambda *_: 1 / 0)
        yield


@pytest.mark.filterwarnings("ignore:This model was stored with")
@pytest.mark.parametrize("has_table", [True, False])
def test_a_stopped_study_that_has_one_resumes_but_takes_no_new_one(has_table, tmp_path, in_process, monkeypatch):
    monkeypatch.setattr(report.Report, "write", report.Report.write_tables)
    models = {"belief_rnn": {"model": HARMFUL}}
    out = tmp_path / "out"
    if has_table:
        with stopped_in_an_earlier_release(study_runner):
            run_study(study_file(tmp_path, models=models, seeds=[5]), out, jobs=1)
    else:
        (out / "cells/s3/belief_rnn").mkdir(parents=True)
    (row,) = run_study(study_file(tmp_path, models=models, seeds=[5]), out, jobs=1)["rows"]
    assert [(each["status"], each["model"]["fade_below"]) for each in row["runs"]] == [("finished", 0.5)]

    models["fixed_point"] = {"model": {"tolerance": 2}}
    with pytest.raises(InputError, match=r"fixed_point on s3: .* at most 1"):
        run_study(study_file(tmp_path, models=models, seeds=[5]), out, jobs=1)


def test_a_stopped_probe_that_has_one_resumes(tmp_path, monkeypatch):
    options = {"model": HARMFUL, "rungs": ["flip_flop"], "tries": 1, "jobs": 1}
    with stopped_in_an_earlier_release(probe_runner):
        run_probe("belief_rnn", tmp_path, **options)
    with pytest.raises(InputError, match="at most 1/12"):
        run_probe("belief_rnn", tmp_path, **options, overwrite=True)
    monkeypatch.setattr(probe_runner, "run_trials", lambda *_: 1 / 0)
    with pytest.warns(UserWarning, match="was stored with"), pytest.raises(ZeroDivisionError):
        run_probe("belief_rnn", tmp_path, **options)
