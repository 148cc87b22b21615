"""In the last stage, some steps make the exact choices of eval mode."""

import pytest

from statetrack.errors import InputError
from statetrack.modeling.mixers import interpreter
from statetrack.train import load_recipe
from statetrack.train.loop.run import open_run


def test_that_share_of_the_last_stage_is_hard_and_meets_each_of_its_combinations(monkeypatch):
    hard, scan = [], interpreter.interpreter_scan

    def watched(*arguments, **options):
        hard.append(options["hard"])
        return scan(*arguments, **options)

    stages = [{"length": 0, "spacing": 1}, {"length": [1, 2], "spacing": 1}]
    recipe = load_recipe("programs-exact", curriculum=stages, max_stage_steps=3, tokens_per_step=1, validation_traces=1)
    with open_run(recipe) as run:
        run.replayer = None
        monkeypatch.setattr(interpreter, "interpreter_scan", watched)
        run.fit(23)
    assert len(hard) == 23 and not any(hard[:3]) and sum(hard) == 10
    assert set(hard[3::2]) == set(hard[4::2]) == {True, False}


def test_a_model_without_choices_is_refused():
    with pytest.raises(InputError, match="hard_steps would have no effect"), open_run(load_recipe(hard_steps=0.5)):
        pass
