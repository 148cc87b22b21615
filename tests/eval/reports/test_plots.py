import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.image import imread

from statetrack.eval.reports.plots import baselines, plot_together


@pytest.mark.parametrize(("trained_to", "expected"), [(8, [8]), (0, []), (None, [])])
def test_only_a_trained_model_has_a_longest_length_in_training(trained_to, expected):
    axes = Figure().subplots()
    baselines(axes, [{"length": length, "chance": 0.2, "shortcut_accuracy": 0.3} for length in (1, 16)], trained_to)
    assert [line.get_xdata()[0] for line in axes.lines if line.get_label() == "longest in training"] == expected


def test_models_with_the_same_scores_all_show(tmp_path):
    scores = {"reveal_accuracy": 0.6, "interval": [0.6, 0.6], "chance": 0.2, "shortcut_accuracy": 0.2}
    run = {"tests": [{"length": length} | scores for length in (1, 4, 16)], "validation": {}, "longest": 0}
    plot_together({name: {0: run} for name in "abcd"}, "", tmp_path / "figure.png")
    pixels = imread(tmp_path / "figure.png")[..., :3]
    above_the_legend = pixels[: len(pixels) * 3 // 4]
    shown = [(np.abs(above_the_legend - to_rgb(f"C{index}")).max(-1) < 0.15).any(0).sum() for index in range(4)]
    assert min(shown) > 0.15 * pixels.shape[1]
