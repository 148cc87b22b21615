"""A study's search, and what its folder keeps."""

import csv
import json
import shutil

import pytest

from statetrack.errors import InputError, NotFinite
from statetrack.train import redraw_study, run_study, train
from statetrack.train.experiments import pool
from statetrack.train.experiments.grid import runner
from statetrack.train.experiments.grid.cells import Cell, Examination
from statetrack.train.experiments.grid.policy import Entrant
from statetrack.train.experiments.grid.records import best_of
from support.paths import ROOT
from support.recipes import tiny_recipe
from support.studies import TASK, made_up, squeezed, study_file

MIXER = ROOT / "examples/min_gru.py"
OWN = {"models": ["min_gru"], "plugins": [MIXER], "jobs": 1}
RATES = [1e30, 0.01]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A user's own mixer, whose first learning rate diverges."""
    folder = tmp_path_factory.mktemp("study")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(runner, "Worker", pool.InProcess)
        run_study(study_file(folder, learning_rates=RATES), folder / "out", **OWN)
    return folder / "out"


def rows_in(folder):
    return json.loads((folder / "study.json").read_text())["rows"]


def places(trials):
    return [(trial.recipe.learning_rate, trial.recipe.seed) for trial in trials]


def test_a_rate_that_diverges_is_recorded_and_the_study_goes_on(finished):
    (row,) = rows_in(finished)
    assert row["model"] == "min_gru" and [run["status"] for run in row["search"]] == ["diverged", "finished"]
    assert [(run["seed"], run["learning_rate"]) for run in row["runs"]] == [(5, 0.01), (6, 0.01)]
    table = (finished / "table.md").read_text()
    assert ", ".join(f"{run['tests'][0]['reveal_accuracy']:.3f}*" for run in row["runs"]) in table
    assert "0 of 2" in table and "try a lower learning" in table and "passed: " in table


def test_the_csv_has_every_seeds_scores_with_their_intervals(finished):
    lines = list(csv.DictReader((finished / "scores.csv").read_text().splitlines()))
    names = ("seed", "length", "reveal_accuracy", "interval_low", "interval_high")
    assert [[float(line[name]) for name in names] for line in lines] == [
        [run["seed"], test["length"], test["reveal_accuracy"], *test["interval"]]
        for run in rows_in(finished)[0]["runs"]
        for test in run["tests"]
    ]
    assert {line["standing"] for line in lines} == {"undertrained"}


def test_redrawing_needs_only_the_json(finished, tmp_path, cli):
    shutil.copy(finished / "study.json", tmp_path)
    assert cli("study", "mine", "--redraw", "--output_dir", tmp_path).status == 0
    for name in ("table.md", "table.tex", "scores.csv", "s3.png", "s3.pdf"):
        assert (tmp_path / name).read_bytes() == (finished / name).read_bytes()


def test_a_study_goes_on_from_its_json_alone(finished, tmp_path, pretend):
    ran, out = pretend(), tmp_path / "out"
    out.mkdir()
    (out / "notes.txt").touch()
    with pytest.raises(InputError, match="holds no study"):
        run_study(study_file(tmp_path), out)
    shutil.copy(finished / "study.json", out)
    (row,) = run_study(study_file(tmp_path, seeds=[5, 6, 7], learning_rates=RATES), out, **OWN)["rows"]
    assert places(ran) == [(0.01, 7)] and row["runs"][:2] == rows_in(finished)[0]["runs"]
    rows = run_study(study_file(tmp_path, seeds=[5, 6, 7], learning_rates=RATES), out, models=["lstm"])["rows"]
    assert [each["model"] for each in rows] == ["lstm", "min_gru"] and rows[1] == row


def test_a_try_that_is_known_only_from_a_search_runs_again_if_it_is_chosen(finished, tmp_path, pretend):
    ran, results = pretend(), json.loads((finished / "study.json").read_text())
    results["rows"][0]["runs"] = []
    (tmp_path / "study.json").write_text(json.dumps(results))
    run_study(study_file(tmp_path), tmp_path, **OWN)
    assert places(ran) == [(0.01, 5), (0.01, 6)]


CHANGES = {
    "parameters": (9000, "the parameters of min_gru"),
    "variables": (4, "of t has changed"),
    "entry": ({"model": {"expand": 1}}, "the model of min_gru"),
    "code": ("x = 1", "the mixer's file"),
    "helper": ("x = 1", "imports has changed"),
    "data": (2, "the validation data"),
    "seed": (6, "a seed or the chosen try"),
    "name": ("other", "min_gru on t has left the study"),
    "precision": ("bf16", "the mixed_precision"),
}


@pytest.mark.parametrize("changed", CHANGES)
def test_no_row_is_stale_or_replaced_unasked(tmp_path, pretend, changed):
    def run(*models, overwrite=False, **given):
        now = {"variables": 3, "code": "", "helper": "", "data": 1, "seed": 5, "name": "t"} | given
        (tmp_path / "mixer.py").write_text(f"{MIXER.read_text()}import helper_{changed}\n{now['code']}")
        (tmp_path / f"helper_{changed}.py").write_text(now["helper"])
        (tmp_path / "trace.txt").write_text(f">>> a = {now['data']}\n>>> a\n{now['data']}\n")
        task = {"variables": now["variables"], "validation_file": str(tmp_path / "trace.txt"), "test_lengths": [2]}
        fields = {"tasks": {now["name"]: task}, "models": {"min_gru": now.get("entry")}, "seeds": [now["seed"]]}
        file = study_file(tmp_path, **fields, parameters=now.get("parameters"))
        options = {"plugins": [tmp_path / "mixer.py"], "mixed_precision": now.get("precision"), "overwrite": overwrite}
        return run_study(file, tmp_path / "out", models=models, **options)["rows"]

    ran, (value, cause) = pretend(), CHANGES[changed]
    (first,) = run()
    with pytest.raises(InputError, match=cause):
        run(*([] if changed in ("code", "helper", "precision") else ["lstm"]), **{changed: value})
    assert rows_in(tmp_path / "out") == [first] and len(ran) == 1

    (second,) = run(overwrite=True, **{changed: value})
    same_trial = changed == "name"
    assert len(ran) == 2 - same_trial and (second["runs"][0]["folder"] == first["runs"][0]["folder"]) == same_trial
    assert run(overwrite=True) == [first] and len(ran) == 2 - same_trial  # the first trial was kept


def test_a_stopped_study_has_reported_its_finished_cells(tmp_path, pretend):
    def stop_at_lstm(cell):
        if cell.recipe.model_type == "lstm":
            raise KeyboardInterrupt
        return made_up()

    pretend(stop_at_lstm)
    file = study_file(tmp_path, models={"gru": None, "lstm": {"learning_rates": [0.1, 0.2]}})
    with pytest.raises(KeyboardInterrupt, match="ready to resume"):
        run_study(file, tmp_path / "out", jobs=1)
    assert [[run["status"] for run in row["runs"]] for row in rows_in(tmp_path / "out")] == [
        ["finished", "waiting"],
        [],
    ]
    assert "0.500, waiting" in squeezed(tmp_path / "out/table.md")
    ran = pretend()
    run_study(file, tmp_path / "out", jobs=1)
    assert places(ran) == [(0.1, 5), (0.2, 5), (0.01, 6), (0.1, 6)]


def test_a_search_is_chosen_on_validation_and_never_on_test(tmp_path, pretend):
    def outcome(cell):
        good = (cell.recipe.learning_rate, cell.recipe.model["timescale"]) == (0.02, 50)
        return made_up(accuracy=1 - good, validation={"validation": 0.5 + good / 10})

    ran = pretend(outcome)
    models = {"gru": {"search": {"timescale": [2, 50, 80]}, "learning_rates": [0.01, 0.02]}}
    run_study(study_file(tmp_path, models=models), tmp_path / "out", jobs=1)
    assert len(ran) == 7 and (*places(ran)[-1], ran[-1].recipe.model["timescale"]) == (0.02, 6, 50)
    assert "The search chose timescale=50 for gru on s3. Its best model, by" in squeezed(tmp_path / "out/table.md")


@pytest.mark.parametrize(
    ("worse", "better"),
    [
        ({"validation_loss": {"validation": 0.2}}, {"validation_loss": {"validation": 0.1}}),
        ({"validation_loss": {}}, {"validation_loss": {"validation": 9.0}}),
        ({"validation": {"a": 0.9}, "validation_excess": {"a": 0.2}}, {"validation_excess": {"a": 0.1}}),
        ({"validation": {"a": 0.9}}, {"validation": {"a": 0.1, "b": 0.1}}),  # a score is missing
        ({"validation": {"a": 1, "b": 1}}, {"validation": {"a": 0, "b": 0}, "validation_excess": {"a": 1, "b": 1}}),
        ({"status": "diverged"}, {}),
    ],
)
def test_the_better_try_wins_in_either_order(worse, better):
    records = [{"status": "finished"} | made_up() | each for each in (worse, better)]
    assert (best_of(records), best_of(records[::-1])) == (1, 0)


@pytest.mark.parametrize(("error", "seeds"), [(NotFinite, 2), (MemoryError, 0)])
def test_only_divergence_counts_against_a_learning_rate(tmp_path, pretend, error, seeds):
    def outcome(cell):
        if cell.recipe.learning_rate > 1:
            raise error("no")
        return made_up()

    pretend(outcome)
    file = study_file(tmp_path, learning_rates=RATES)
    assert len(run_study(file, tmp_path / "out")["rows"][0]["runs"]) == seeds
    ran = pretend()
    run_study(file, tmp_path / "out")
    assert ((1e30, 5) in places(ran)) == (error is MemoryError) and "error" not in str(
        rows_in(tmp_path / "out")[0]["runs"]
    )


def test_shards_divide_the_grid(tmp_path, pretend):
    file = study_file(tmp_path, models=dict.fromkeys(["gru", "lstm", "gla"]))
    for shard, models in {(1, 2): ["gla", "gru"], (2, 2): ["lstm"], (1, 1): []}.items():
        ran = pretend()
        rows = run_study(file, tmp_path / "out", shard=shard)["rows"]
        assert sorted((each.recipe.model_type, each.recipe.seed) for each in ran) == [
            (model, seed) for model in models for seed in (5, 6)
        ]
    assert [run["status"] for row in rows for run in row["runs"]] == ["finished"] * 6


def test_further_tests_and_verdicts_are_added_without_training_again(finished, tmp_path, in_process, no_figures):
    out = shutil.copytree(finished, tmp_path / "out")
    further = {"two": {"lengths": [2]}, "five": {"lengths": [1, 2], "traces": 5, "choices": True}}
    file = study_file(tmp_path, learning_rates=RATES, further_tests=further, report_verdicts=True)
    (row,) = run_study(file, out, **OWN)["rows"]
    assert [type(trial) for trial in in_process] == [Examination] * 2
    for run in row["runs"]:
        assert run["further"]["two"]["tests"] == run["tests"] and "under 4 times" in run["reason"]
        assert [(test["traces"], "choice_accuracy" in test) for test in run["further"]["five"]["tests"]] == [
            (5, True)
        ] * 2
    assert "| five | s3 | min_gru | 1 |" in squeezed(out / "table.md")
    assert run_study(file, out, **OWN)["rows"] == [row] and len(in_process) == 2


def test_a_loaded_model_that_takes_no_step_runs_once_and_the_table_says_that_it_differs(tmp_path, in_process):
    train(tiny_recipe(), tmp_path / "base")
    models = {"before": {"model_name_or_path": str(tmp_path / "base"), "max_train_steps": 0}}
    task = {"test_lengths": [2], "test_traces": 3, "validation_traces": 1, "spaced_tests": [[4, 1], [4, 2], [4, 4]]}
    file = study_file(tmp_path, models=models, tasks={"t": task}, report_verdicts=True)
    (row,) = run_study(file, tmp_path / "out", jobs=1)["rows"]
    assert [type(trial) for trial in in_process] == [Cell, Examination] and row["runs"][0]["evidence"]["pretrained"]
    assert [test["spacing"] for test in row["runs"][0]["spaced_tests"]] == [1, 2, 4]
    assert "- before has its own max_train_steps." in (tmp_path / "out/table.md").read_text()
    assert (tmp_path / "out/t-together.png").is_file()


def test_times_from_different_machines_are_not_averaged(tmp_path, pretend):
    times = {
        "gru": [("fast", 10), ("slow", 90)],
        "gla": [("fast", 20), ("fast", 40)],
        "lstm": [("slow", 70), ("slow", 80)],
    }

    def outcome(cell):
        hardware, seconds = times[cell.recipe.model_type][cell.recipe.seed - 5]
        return made_up(hardware=hardware, seconds=seconds, fitted=seconds != 10)

    pretend(outcome)
    run_study(study_file(tmp_path, models=dict.fromkeys(times)), tmp_path / "out")
    table = (tmp_path / "out/table.md").read_text()
    assert [line.split("|")[-2].strip() for line in table.splitlines()[2:5]] == ["10", "30", "75"]
    assert "seeds that ran on fast." in table and "- lstm on s3 was instead timed on slow." in table
    assert "0.500‡, 0.500 " in table and "double dagger" in table


def test_a_horizon_needs_enough_traces(tmp_path, pretend):
    pretend(lambda cell: made_up(tests=[made_up(1)["tests"][0] | {"traces": 294 + cell.recipe.seed}]))
    run_study(study_file(tmp_path, tasks={"s3": TASK}, report_horizon=True), tmp_path / "out")
    assert "too few traces; ≥ 2" in squeezed(tmp_path / "out/table.md")


@pytest.mark.parametrize("file", sorted(ROOT.glob("results/*/study.json")), ids=lambda file: file.parent.name)
def test_a_published_table_is_what_its_json_gives(tmp_path, file, no_figures):
    shutil.copy(file, tmp_path)
    redraw_study(tmp_path)
    assert (tmp_path / "table.md").read_text() == file.with_name("table.md").read_text()


def test_progress_counts_the_further_tests(tmp_path, in_process, no_figures, monkeypatch):
    shown = []
    settled = Entrant.settled

    def watched(entrant, store):
        shown.append((settled(entrant, store), entrant.trials()))
        return shown[-1][0]

    monkeypatch.setattr(Entrant, "settled", watched)
    run_study(study_file(tmp_path, further_tests={"longer": {"lengths": [3]}}), tmp_path / "out", jobs=1)
    assert shown == [(1, 4), (2, 4), (3, 4), (4, 4)]
