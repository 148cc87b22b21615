import random

import evaluate
import numpy as np
import pytest

from statetrack.eval import METRIC_PATH
from statetrack.eval.state_reveal_accuracy.formulas import Counter, count, figures


@pytest.fixture(scope="module")
def metric():
    return evaluate.load(METRIC_PATH)


def interval(traces):
    return figures(sum(map(count, traces), Counter()))["interval"]


def test_figures(metric):
    scores = metric.compute(predictions=[["1", "2", "0"], ["44"], ["5"]], references=[["1", "2", "3"], ["4"], ["5"]])
    low, high = scores.pop("interval")
    assert scores == {
        "reveal_accuracy": 0.6,
        "final_accuracy": 1 / 3,
        "trace_accuracy": 1 / 3,
        "reveals": 5,
        "traces": 3,
    }
    assert 0 < low < 0.6 < high < 1


@pytest.mark.parametrize(("predictions", "references"), [([], []), ([[]], [[]]), ([["1"]], [["1", "2"]])])
def test_bad_input(metric, predictions, references):
    with pytest.raises(ValueError, match="trace"):
        metric.compute(predictions=predictions, references=references)


def test_interval_is_wilsons_for_one_reveal_a_trace():
    assert interval([[True]] * 80 + [[False]] * 20) == pytest.approx([0.7112, 0.8666], abs=1e-4)
    assert interval([[True]] * 100) == pytest.approx([0.9630, 1], abs=1e-4)


def test_reveals_that_go_together_count_once():
    assert interval([[True] * 8] * 80 + [[False] * 8] * 20) == pytest.approx(interval([[True]] * 80 + [[False]] * 20))
    assert interval([[True] * 8] * 100) == pytest.approx(interval([[True]] * 100))


def test_interval_covers_the_truth():
    generator, covered = random.Random(0), 0
    for _ in range(1000):
        skills = [generator.choice([0.4, 1.0]) for _ in range(40)]
        low, high = interval([[generator.random() < skill for _ in range(generator.randint(2, 9))] for skill in skills])
        covered += low <= 0.7 <= high
    assert 930 <= covered <= 975


@pytest.mark.parametrize("traces", [20, 100, 300])
def test_interval_allows_for_rare_traces_that_derail(traces):
    generator, covered, truth = np.random.default_rng(0), 0, 0.01 * 0.2 + 0.99 * 0.999
    for _ in range(200):
        skills = np.where(generator.random(traces) < 0.01, 0.2, 0.999)
        low, high = interval((generator.random((traces, 64)) < skills[:, None]).tolist())
        covered += low <= truth <= high
    assert covered >= 0.9 * 200


@pytest.mark.parametrize("traces", [20, 100])
@pytest.mark.parametrize("skill", [lambda size: 1 / (1 + size / 60), lambda size: np.where(size < 30, 1, 0.2)])
def test_interval_covers_the_truth_when_long_traces_are_rare_and_harder(traces, skill):
    generator = np.random.default_rng(0)
    sizes = generator.lognormal(1.5, 1.2, 5000).astype(int) + 1
    hits = generator.binomial(sizes, skill(sizes))
    population = [count([True] * hit + [False] * (size - hit)) for hit, size in zip(hits.tolist(), sizes, strict=True)]
    covered = 0
    for _ in range(500):
        total = Counter()
        for index in generator.integers(5000, size=traces):
            total.update(population[index])
        low, high = figures(total)["interval"]
        covered += low <= hits.sum() / sizes.sum() <= high
    assert covered >= 0.9 * 500
