"""A table that can go into a paper."""

import pytest

from statetrack.errors import InputError
from statetrack.train import run_study
from statetrack.train.experiments.grid import sweeps
from statetrack.train.experiments.grid.means import mean_over_seeds
from support.studies import made_up, squeezed, study_file


def row(*accuracies, interval=None):
    tests = [[{"length": 2, "reveal_accuracy": each, "interval": interval or [each, each]}] for each in accuracies]
    return {"runs": [{"status": "finished", "tests": each} for each in tests]}


def test_the_mean_has_students_interval():
    """For two degrees of freedom the quantile is 4.303, and the standard error here is 0.02 / √3."""
    mean = mean_over_seeds(row(0.48, 0.5, 0.52), "reveal_accuracy", length=2)
    assert (mean.value, *mean.interval) == pytest.approx((0.5, 0.4503, 0.5497), abs=1e-4)


def test_an_interval_is_never_narrower_than_the_tests_nor_beyond_what_is_possible():
    assert mean_over_seeds(row(1, 1, 1, interval=[0.96, 1]), "reveal_accuracy").interval == pytest.approx((0.96, 1))
    assert mean_over_seeds(row(0.2, 1, 1), "reveal_accuracy").interval == (0, 1)
    assert mean_over_seeds(row(0.7), "reveal_accuracy").interval is None


@pytest.mark.parametrize("other", [{"status": "diverged"}, {"status": "waiting"}, {"status": "finished", "tests": []}])
def test_there_is_no_mean_of_the_seeds_that_survived(other):
    assert mean_over_seeds({"runs": [*row(1, 1)["runs"], other]}, "reveal_accuracy") is None


def test_each_swept_value_is_a_row_with_its_own_search_and_a_point_on_the_axis(tmp_path, pretend, monkeypatch):
    def outcome(cell):
        size, decay = cell.recipe.model["state_size"], cell.recipe.weight_decay
        fit = (cell.recipe.learning_rate == 0.01) == (size == 8)
        return made_up(size / 100 + decay, validation={"validation": fit + cell.recipe.seed / 100})

    ran = pretend(outcome)
    models = {"lstm": {"sweep": {"state_size": [32, 8], "weight_decay": [0.1, 0.2]}}}
    file = study_file(tmp_path, models=models, learning_rates=[0.01, 0.02])
    rows = run_study(file, tmp_path / "out")["rows"]
    assert [(each["swept"]["state_size"], each["runs"][1]["learning_rate"]) for each in rows] == [
        *[(32, 0.02)] * 2,
        *[(8, 0.01)] * 2,
    ]
    table = squeezed(tmp_path / "out/table.md")
    assert "| lstm state_size=8 weight_decay=0.2 | 0 of 2 | 0.280, 0.280 | 0.280 | 0.200 to 0.900 |" in table
    assert "saved in cells/s3/lstm-state_size=8-weight_decay=0.2/rate-0.01-seed-6." in table and len(ran) == 12

    drawn = {}
    monkeypatch.setattr(sweeps, "_line", lambda axes, means, _, label: drawn.update({label: means}))
    sweeps.sweep_figures(rows, 2)["s3-by-state_size"]([tmp_path / "figure.png"])
    points = {place: mean.value for place, mean in drawn["lstm weight_decay=0.1"].items()}
    assert list(points) == [8, 32] and points == pytest.approx({8: 0.18, 32: 0.42})

    models["lstm"]["sweep"]["state_size"].append(16)
    run_study(study_file(tmp_path, models=models, learning_rates=[0.01, 0.02]), tmp_path / "out", models=["lstm"])
    assert {trial.recipe.model["state_size"] for trial in ran[12:]} == {16}


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"sweep": {"timescale": []}}, "sweep is"),
        ({"sweep": [1]}, "sweep is"),
        ({"sweep": {"timescale": [2, 2.0]}}, "twice"),
        ({"sweep": {"timescal": [2]}}, "did you mean timescale"),
        ({"sweep": {"timescale": [2]}, "search": {"timescale": [3]}}, "both sweeps and searches"),
        ({"sweep": {"hidden_size": [8]}, "parameters": 9000}, "sets a width"),
        ({"sweep": {"a": list(range(99)), "b": list(range(99))}}, "at most 1,000"),
    ],
)
def test_a_bad_sweep_is_refused(tmp_path, entry, cause):
    with pytest.raises(InputError, match=cause):
        run_study(study_file(tmp_path, models={"gru": entry}), tmp_path / "out")
