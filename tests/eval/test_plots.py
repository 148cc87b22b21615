import pytest
from matplotlib.figure import Figure

from statetrack.eval.plots import baselines


@pytest.mark.parametrize(("trained_to", "expected"), [(8, [8]), (0, []), (None, [])])
def test_only_a_trained_model_has_a_longest_length_in_training(trained_to, expected):
    axes = Figure().subplots()
    baselines(axes, [{"length": length, "chance": 0.2, "shortcut_accuracy": 0.3} for length in (1, 16)], trained_to)
    assert [line.get_xdata()[0] for line in axes.lines if line.get_label() == "longest in training"] == expected
