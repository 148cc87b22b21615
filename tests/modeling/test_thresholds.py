"""A threshold that would swallow the signal is refused, and a stored model that has one still opens."""

import json

import pytest
from transformers import AutoConfig

from statetrack.errors import InputError
from statetrack.modeling.architectures import ARCHITECTURES
from statetrack.modeling.config import StateTrackConfig
from statetrack.train import train
from statetrack.train.loop import run
from support.recipes import tiny_recipe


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
    recipe = tiny_recipe(model_type="belief_rnn", model={"hidden_size": 16, "fade_below": 0.5})
    with pytest.raises(InputError, match="at most 1/12"):
        train(recipe, tmp_path, resume=True)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(StateTrackConfig, "refuse_if_new", lambda *_: None)  # as an earlier release ran it
        patch.setattr(run, "learning_rate", lambda recipe, step: 0.001 / (step != 7))
        train(recipe, tmp_path)
    with pytest.warns(UserWarning, match="was stored with"):
        assert train(recipe, tmp_path, resume=True)["steps"] == 12
        assert AutoConfig.from_pretrained(tmp_path).fade_below == 0.5
