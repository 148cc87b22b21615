import contextlib
import csv
import dataclasses
import json
import shutil
import sys
import threading
import time

import filelock
import psutil
import pytest

from statetrack.dataset_scripts.encoding import Encoder
from statetrack.dataset_scripts.tokenizer import build_tokenizer
from statetrack.errors import InputError
from statetrack.modeling.architectures import BUILT_IN
from statetrack.train import run_study, train
from statetrack.train.loop.models import starting_model
from statetrack.train.loop.sources import Generated
from statetrack.train.study import runner, workers
from statetrack.train.study.cells import Cell, chosen
from statetrack.train.study.decay import DecayStudy
from statetrack.train.study.grid import FOLDER, Study, load_study
from statetrack.train.study.report import results_table
from statetrack.train.study.tables import horizon
from support.paths import ROOT
from support.recipes import TINY, tiny_recipe

MIXER = ROOT / "examples/min_gru.py"


def study_file(folder, **changes):
    task = {name: value for name, value in TINY.items() if name != "model"}
    fields = {"models": {"gru": None}, "tasks": {"s3": task | {"variables": 3}}, "report_length": 2}
    (folder / "mine.yaml").write_text(json.dumps(fields | {"seeds": [5, 6], "learning_rates": [1e30, 0.01]} | changes))
    return folder / "mine.yaml"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A user's own mixer, whose first learning rate diverges."""
    folder = tmp_path_factory.mktemp("study")
    (folder / "evaluate.py").write_text("raise SystemExit('a script of the user, and not the library')")
    with contextlib.chdir(folder):
        run_study(study_file(folder), folder / "out", models=["min_gru"], mixer_files=[MIXER])
    return folder


def test_a_failed_cell_is_recorded_and_the_study_goes_on(finished):
    (row,) = json.loads((finished / "out/study.json").read_text())["rows"]
    assert row["model"] == "min_gru" and [run["status"] for run in row["search"]] == ["failed", "finished"]
    assert [(run["seed"], run["learning_rate"], run["status"]) for run in row["runs"]] == [
        (5, 0.01, "finished"),
        (6, 0.01, "finished"),
    ]
    table = (finished / "out/table.md").read_text()
    assert ", ".join(f"{run['tests'][0]['reveal_accuracy']:.3f}*" for run in row["runs"]) in table
    assert "0 of 2" in table and "try a lower learning" in table


def test_the_csv_has_every_seeds_scores_with_their_intervals(finished):
    (row,) = json.loads((finished / "out/study.json").read_text())["rows"]
    lines = list(csv.DictReader((finished / "out/scores.csv").read_text().splitlines()))
    names = ("seed", "length", "reveal_accuracy", "interval_low", "interval_high")
    assert [[float(line[name]) for name in names] for line in lines] == [
        [run["seed"], test["length"], test["reveal_accuracy"], *test["interval"]]
        for run in row["runs"]
        for test in run["tests"]
    ]
    assert {line["standing"] for line in lines} == {"undertrained"}
    assert r"s3 & min\_gru & 0 of 2" in (finished / "out/table.tex").read_text()


def test_finished_cells_are_not_repeated(finished, monkeypatch):
    monkeypatch.setattr(workers.subprocess, "Popen", lambda *_, **__: pytest.fail("a cell ran"))
    folder = shutil.copytree(finished, finished.with_name("resumed"))
    results = run_study(
        study_file(folder, learning_rates=[0.01]), folder / "out", models=["min_gru"], mixer_files=[MIXER]
    )
    assert [run["status"] for run in results["rows"][0]["runs"]] == ["finished"] * 2


@pytest.mark.parametrize("changed", ["parameters", "variables", "entry", "mixer_file", "data"])
def test_no_table_mixes_two_experiments(tmp_path, monkeypatch, changed):
    def run(model, parameters=None, variables=3, entry=None, mixer_file="", data=1):
        (tmp_path / "mixer.py").write_text(MIXER.read_text() + mixer_file)
        (tmp_path / "trace.txt").write_text(f">>> a = {data}\n>>> a\n{data}\n")
        task = {"variables": variables, "validation_file": str(tmp_path / "trace.txt"), "test_lengths": [2]}
        file = study_file(tmp_path, parameters=parameters, tasks={"t": task}, models={"min_gru": entry})
        run_study(file, tmp_path / "out", models=[model], mixer_files=[tmp_path / "mixer.py"])

    monkeypatch.setattr(runner, "_run", lambda *_: None)
    run("min_gru")
    run("lstm")
    values = {"parameters": 9000, "variables": 4, "entry": {"model": {"expand": 1}}, "mixer_file": "x = 1", "data": 2}
    with pytest.raises(InputError, match=f"the {changed} of .* has changed"):
        run("min_gru" if changed == "mixer_file" else "lstm", **{changed: values[changed]})


def test_terms_that_lack_a_newer_field_had_its_default(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "_run", lambda *_: None)
    run_study(study_file(tmp_path), tmp_path / "out")
    terms = json.loads((file := tmp_path / "out/cells/s3/terms.json").read_text())
    del terms["optimizer"]
    file.write_text(json.dumps(terms))
    run_study(study_file(tmp_path), tmp_path / "out")
    task = load_study(study_file(tmp_path)).tasks["s3"] | {"optimizer": "muon"}
    with pytest.raises(InputError, match="the optimizer of s3 has changed"):
        run_study(study_file(tmp_path, tasks={"s3": task}), tmp_path / "out")


def test_a_stopped_study_has_reported_its_finished_cells(finished, tmp_path, monkeypatch):
    def copy_or_stop(cell, *_):
        if cell.model == "lstm":
            reported.wait(60)
            raise KeyboardInterrupt
        shutil.copytree(cell._replace(root=finished / "out", model="min_gru").folder.path, cell.folder.path)

    reported, write = threading.Event(), runner.write_progress
    monkeypatch.setattr(runner, "write_progress", lambda *arguments: (write(*arguments), reported.set()))
    monkeypatch.setattr(runner, "train_cell", copy_or_stop)
    file = study_file(tmp_path, models={"gru": None, "lstm": None}, learning_rates=[0.01])
    with pytest.raises(KeyboardInterrupt):
        run_study(file, tmp_path / "out", jobs=1)
    rows = json.loads((tmp_path / "out/study.json").read_text())["rows"]
    assert [[run["status"] for run in row["runs"]] for row in rows] == [["finished", "waiting"], ["waiting"] * 2]
    assert "*, waiting" in (tmp_path / "out/table.md").read_text()


def test_a_terminated_study_stops_its_cells_at_a_checkpoint(tmp_path):
    task = load_study(study_file(tmp_path)).tasks["s3"] | {"max_train_steps": 10**6}
    file, out = study_file(tmp_path, tasks={"s3": task}, learning_rates=[0.01]), tmp_path / "out"
    with psutil.Popen([sys.executable, "-m", "statetrack", "study", file, "--output_dir", out]) as study:
        while study.poll() is None and not any(out.rglob("checkpoints/step-*")):
            time.sleep(0.05)
        (cell,) = study.children()
        study.terminate()
        status = study.wait()
    if orphaned := cell.is_running():
        cell.kill()
    assert status == 130 and not orphaned
    assert "ready to resume" in next(out.rglob("*.log")).read_text()
    assert json.loads((out / "study.json").read_text())["rows"][0]["runs"][0]["status"] == "waiting"


def test_a_row_that_waits_for_its_rate_has_no_count_of_solved_seeds(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "_run", lambda *_: None)
    run_study(study_file(tmp_path), tmp_path / "out")
    line = (tmp_path / "out/table.md").read_text().splitlines()[2]
    assert [each.strip() for each in line.split("|")[1:5]] == ["s3", "gru", "", "waiting"]


def test_times_from_different_machines_are_not_averaged(finished):
    results = json.loads((finished / "out/study.json").read_text())
    assert "hardware" not in results_table(results)
    (row,) = results["rows"]
    older_and_newer = [row["runs"][0] | {"hardware": name} for name in ("x, 1 threads", "x, 1 thread")]
    assert "hardware" not in results_table(results | {"rows": [row | {"runs": older_and_newer}]})
    times = {"a": [("fast", 10), ("slow", 90)], "b": [("fast", 20), ("fast", 40)], "c": [("slow", 70), ("slow", 80)]}
    results["rows"] = [
        row | {"model": model, "runs": [row["runs"][0] | {"hardware": name, "seconds": time} for name, time in runs]}
        for model, runs in times.items()
    ]
    table = results_table(results)
    assert [line.split("|")[-2].strip() for line in table.splitlines()[2:5]] == ["10", "30", "75"]
    assert "seeds that ran on fast." in table and "- c on s3 was instead timed on slow." in table


def test_redrawing_needs_only_the_json(finished, tmp_path, cli):
    shutil.copy(finished / "out/study.json", tmp_path)
    assert cli("study", "mine", "--redraw", "--output_dir", tmp_path).status == 0
    for name in ("table.md", "table.tex", "scores.csv", "s3.png", "s3.pdf"):
        assert (tmp_path / name).read_bytes() == (finished / "out" / name).read_bytes()


def test_a_study_goes_on_from_its_json_alone(finished, tmp_path, monkeypatch):
    ran, out = [], tmp_path / "out"
    monkeypatch.setattr(runner, "train_cell", lambda cell, *_: ran.append((cell.learning_rate, cell.seed)))
    out.mkdir()
    (out / "notes.txt").touch()
    with pytest.raises(InputError, match="holds no cells"):
        run_study(study_file(tmp_path), out)
    before = json.loads(shutil.copy(finished / "out/study.json", out) and (out / "study.json").read_text())
    with pytest.raises(InputError, match="the parameters of s3 has changed"):
        run_study(study_file(tmp_path, parameters=9000), out, models=["min_gru"], mixer_files=[MIXER])
    after = run_study(study_file(tmp_path, seeds=[5, 6, 7]), out, models=["min_gru"], mixer_files=[MIXER])
    assert ran == [(1e30, 5)]  # it had failed, and the search must end before other seeds start
    assert after["rows"][0]["search"][1] == before["rows"][0]["search"][1]
    after = run_study(
        study_file(tmp_path, seeds=[5, 6, 7], learning_rates=[0.01]), out, models=["min_gru"], mixer_files=[MIXER]
    )
    assert ran[1:] == [(0.01, 7)] and after["rows"][0]["runs"][:2] == before["rows"][0]["runs"]


def test_the_rate_is_chosen_on_validation_and_never_on_test(tmp_path, monkeypatch):
    def record(cell):
        good = cell.learning_rate == 0.02
        figures = {"validation": {"validation": 0.5 + good / 10}, "tests": [{"reveal_accuracy": 1 - good}]}
        return {"status": "finished", "learning_rate": cell.learning_rate} | figures

    monkeypatch.setattr(Cell, "record", record)
    study = load_study(study_file(tmp_path, learning_rates=[0.01, 0.02, 0.03]))
    assert [cell[3:5] for cell in chosen(tmp_path, study, "s3", "gru")] == [(0.02, 5), (0.02, 6)]


def test_a_search_over_settings_is_chosen_on_validation_and_goes_on_from_its_json(tmp_path, monkeypatch):
    trained = []

    def here(cell, recipe, *_):
        trained.append((cell.learning_rate, recipe.model["timescale"], cell.seed))
        results = train(dataclasses.replace(recipe, seed=cell.seed), cell.folder.path)
        results["validation"] = {"validation": float(trained[-1][:2] == (0.02, 50))}
        (cell.folder.path / "results.json").write_text(json.dumps(results))

    monkeypatch.setattr(runner, "train_cell", here)
    task = {name: value for name, value in TINY.items() if name != "model"} | {"test_lengths": [2, 4, 128]}
    models = {"gru": {"search": {"timescale": [2, 50]}, "learning_rates": [0.01, 0.02]}}
    file = study_file(tmp_path, models=models, tasks={"s5": task}, report_verdicts=True)
    results = run_study(file, tmp_path / "out", jobs=1)
    assert trained == [(0.01, 2, 5), (0.01, 50, 5), (0.02, 2, 5), (0.02, 50, 5), (0.02, 50, 6)]
    table = (tmp_path / "out/table.md").read_text()
    assert "The search chose timescale=50 for gru on s5." in table and "| undecided*, undecided* |" in table

    shutil.rmtree(tmp_path / "out/cells")
    assert run_study(file, tmp_path / "out", jobs=1) == results and len(trained) == 5
    for run, (short, long) in zip(results["rows"][0]["runs"], [(0.5, 0.99), (0.9, 0.989)], strict=True):
        run["tests"][1]["reveal_accuracy"], run["tests"][2]["reveal_accuracy"] = short, long
    assert "| tracks*, fails* | 0.500*, 0.900* | 128 | 0.990*, 0.989* |" in " ".join(results_table(results).split())
    results["study"]["verdict_lengths"] = {"s5": 2}
    for run, accuracy in zip(results["rows"][0]["runs"], [0.98, 1.0], strict=True):
        run["tests"][0]["reveal_accuracy"] = accuracy
    assert "| undecided*, holds* | 0.500*, 0.900* | 2 |" in " ".join(results_table(results).split())


@pytest.mark.parametrize(("lengths", "judged"), [({}, 128), ({"s5": 8}, 8)])
def test_a_verdict_needs_the_tests_that_it_is_judged_on(tmp_path, lengths, judged):
    tasks = {"s5": {"test_lengths": [4, 64]}}
    file = study_file(tmp_path, tasks=tasks, report_length=4, report_verdicts=True, verdict_lengths=lengths)
    with pytest.raises(InputError, match=f"needs 4 and {judged} among the test_lengths of s5"):
        run_study(file, tmp_path / "out")


def test_each_variant_is_tried_with_the_whole_search(tmp_path):
    entry = {"variants": [{}, {"conv_size": 8, "use_silu": False}], "search": {"timescale": [2, 50]}}
    study = load_study(study_file(tmp_path, models={"gated_deltanet": entry}, learning_rates=[0.01]))
    tried = [settings for _, settings in study.tries_and_seeds("gated_deltanet")[0]]
    wide = {"conv_size": 8, "use_silu": False}
    assert tried == [{"timescale": 2}, {"timescale": 50}, wide | {"timescale": 2}, wide | {"timescale": 50}]
    assert tried[3].items() <= study.recipe_for("s3", "gated_deltanet", tried[3]).model.items()


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"variants": []}, "variants"),
        ({"variants": [{"timescale": 2}, {"timescale": 2}]}, "without any set twice"),
        ({"variants": [{"timescale": 2}], "search": {"timescale": [3]}}, "also in `search`"),
        ({"variants": [{}, {"hidden_size": 8}]}, "searches for a width"),
    ],
)
def test_variants_that_would_not_be_what_ran_are_refused(tmp_path, entry, message):
    with pytest.raises(InputError, match=message):
        load_study(study_file(tmp_path, models={"gru": entry}, tasks={"s3": None}, parameters=20_000))


def test_shards_divide_the_grid(tmp_path, monkeypatch):
    ran = []
    monkeypatch.setattr(runner, "_run", lambda cell, *_: ran.append((cell.model, cell.seed)))
    file = study_file(tmp_path, models=dict.fromkeys(["gru", "lstm", "gla"]), learning_rates=[0.01])
    for shard, models in {(1, 2): ["gla", "gru"], (2, 2): ["lstm"]}.items():
        ran.clear()
        run_study(file, tmp_path / "out", shard=shard)
        assert sorted(ran) == [(model, seed) for model in models for seed in (5, 6)]


def test_every_architecture_gets_the_same_number_of_parameters():
    study = dataclasses.replace(
        load_study("first-steps"), tasks={"s2-swaps": None}, report_length=64, parameters=40_000
    )
    assert set(study.models) == set(BUILT_IN)
    for name in study.models:
        model, _ = starting_model(study.recipe_for("s2-swaps", name))
        assert model.num_parameters() == pytest.approx(study.parameters, rel=0.01)


def test_a_model_may_have_a_size_of_its_own(tmp_path):
    models = {"gru": None, "lstm": {"parameters": 40_000}, "gla": {"parameters": None, "model": {"hidden_size": 16}}}
    study = load_study(study_file(tmp_path, models=models, tasks={"s3": {"test_lengths": [4]}}, parameters=20_000))
    study = dataclasses.replace(study, report_length=4)
    gru, lstm, gla = (starting_model(study.recipe_for("s3", name))[0] for name in models)
    assert [gru.num_parameters(), lstm.num_parameters()] == pytest.approx([20_000, 40_000], rel=0.01)
    assert gla.config.hidden_size == 16


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"seed": 1}, "did you mean seeds"),
        ({"seeds": []}, "seeds is"),
        ({"seeds": [1, 1]}, "twice"),
        ({"learning_rates": ["fast"]}, "learning_rates is"),
        ({"models": {"../up": None}}, "lower-case"),
        ({"models": {"nothing": None}}, "not a model_type"),
        ({"models": {"gru": {"variables": 4}}}, "in which models may differ"),
        ({"tasks": {"s5": {"seed": 3}}}, "the grid decides"),
        ({"tasks": {"s5": {"recipe": "fine-tune"}}}, "not a field of a recipe"),
        ({"tasks": {"s5": {"model": {"allow_neg_eigval": False}}}}, "to every model"),
        ({"models": {"gru": {"model": {"hidden_size": 8}}}, "parameters": 9000}, "sets a width"),
        ({"models": {"gru": {"parameters": 9000, "model": {"hidden_size": 8}}}}, "sets a width"),
        ({"models": {"gru": {"parameters": "many"}}}, "parameters is"),
        ({"models_for": {"s3": []}}, "leaves gru with no task"),
        ({"report_length": 3}, "not among the test_lengths"),
        ({"parameters": 10}, "even a width of 8"),
        ({"parameters": 10**12}, "parameters needs at least"),
        (
            {
                "tasks": {"s3": {"tokens_per_step": 2**27, "model": {"hidden_size": 512}, "test_lengths": [64]}},
                "report_length": 64,
            },
            "a pass over",
        ),
        (
            {
                "tasks": {
                    "s3": {"curriculum": [{"length": 9_000_000, "spacing": None}], "model": {"hidden_size": 512}}
                },
                "report_length": 64,
            },
            "a training trace of",
        ),
    ],
)
def test_a_bad_study_is_refused_before_anything_runs(tmp_path, changes, cause):
    with pytest.raises(InputError, match=cause):
        run_study(study_file(tmp_path, **changes), tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("file", sorted(FOLDER.glob("*.yaml")), ids=lambda file: file.stem)
def test_every_built_in_study_gives_recipes(file):
    study = load_study(file.stem)
    if not isinstance(study, DecayStudy):
        recipes = [dataclasses.replace(study, parameters=None).recipe_for(*pair) for pair in study.pairs()]
        assert {model for _, model in study.pairs()} == set(study.models)
        assert all(study.report_length in recipe.test_lengths for recipe in recipes)


def test_a_task_runs_only_its_own_models_and_any_that_is_new(tmp_path):
    changes = {"tasks": {"a": None, "b": None}, "models": {"gru": None, "lstm": None}, "models_for": {"a": ["lstm"]}}
    study = load_study(study_file(tmp_path, **changes))
    assert study.pairs() == [("a", "lstm"), ("b", "gru"), ("b", "lstm")]
    assert study.pairs(["gru", "gla"]) == [("a", "gla"), ("b", "gru"), ("b", "gla")]


@pytest.mark.parametrize("recipe", ["s5-swaps", "s3-belief"])
def test_a_model_that_trains_on_even_spacing_gets_the_same_tests(recipe):
    models = {"gru": None, "lstm": {"random_spacing": False}}
    study = Study(models=models, tasks={"t": None}, recipe=recipe)
    uneven, even = (Generated(study.recipe_for("t", model), Encoder(build_tokenizer("pfsa"))) for model in models)
    assert uneven.validation()["validation"] != even.validation()["validation"]
    assert uneven.test_settings == even.test_settings


def test_a_loaded_model_that_takes_no_step_runs_once_and_the_table_says_that_it_differs(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "train_cell", lambda cell, recipe, *_: train(recipe, cell.folder.path))
    train(tiny_recipe(), tmp_path / "base")
    models = {"before": {"model_name_or_path": str(tmp_path / "base"), "max_train_steps": 0}}
    task = {"test_lengths": [2], "test_traces": 3, "validation_traces": 1, "spaced_tests": [[4, 1], [4, 2], [4, 4]]}
    (row,) = run_study(study_file(tmp_path, models=models, tasks={"t": task}), tmp_path / "out", jobs=1)["rows"]
    assert [run["steps"] for run in row["search"] + row["runs"]] == [0, 0]
    assert [test["spacing"] for test in row["runs"][0]["spaced_tests"]] == [1, 2, 4]
    assert "- before has its own max_train_steps." in (tmp_path / "out/table.md").read_text()
    assert (tmp_path / "out/t-together.png").is_file()


@pytest.mark.parametrize(
    ("scores", "traces", "expected"),
    [
        ([1, 0.99, 0.98], 300, "1,000"),
        ([1, 0.5, 1], 300, "100"),
        ([1, 1, 1], 300, "≥ 10,000"),
        ([0.9, 1, 1], 300, "< 100"),
        ([1, 1], 300, "1,000"),  # the last has no score
        ([1, 1, 1], 299, "too few traces"),
    ],
)
def test_a_horizon_needs_every_shorter_length_and_enough_traces(scores, traces, expected):
    tests = [{"length": 10 ** (i + 2), "reveal_accuracy": each, "traces": traces} for i, each in enumerate(scores)]
    assert horizon({"tests": tests, "test_lengths": [100, 1000, 10_000]}) == expected


def test_a_rate_that_is_chosen_later_runs_again_for_its_tests(finished, tmp_path, monkeypatch):
    ran, results = [], json.loads((finished / "out/study.json").read_text())
    monkeypatch.setattr(runner, "train_cell", lambda cell, *_: ran.append(cell.seed))
    results["rows"][0]["runs"] = []
    (tmp_path / "study.json").write_text(json.dumps(results))
    run_study(study_file(tmp_path, learning_rates=[0.01]), tmp_path, models=["min_gru"], mixer_files=[MIXER], jobs=1)
    assert ran == [5, 6]


@pytest.mark.parametrize(
    "broken", [{"validation": {"a": 0.9}, "validation_excess": {"a": 0.01}}, {"validation": {"a": 1, "b": 1}}]
)
def test_a_run_that_lacks_a_score_loses_the_search(tmp_path, monkeypatch, broken):
    def record(cell):
        healthy = {"validation": {"a": 0.5, "b": 0.5}, "validation_excess": {"a": 0.1, "b": 0.1}}
        return {"status": "finished", "learning_rate": cell.learning_rate} | (
            broken if cell.learning_rate > 1 else healthy
        )

    monkeypatch.setattr(Cell, "record", record)
    assert chosen(tmp_path, load_study(study_file(tmp_path)), "s3", "gru")[0].learning_rate == 0.01


def test_cells_end_when_their_study_is_killed(tmp_path):
    task = load_study(study_file(tmp_path)).tasks["s3"] | {"max_train_steps": 10**6}
    file, out = study_file(tmp_path, tasks={"s3": task}, learning_rates=[0.01]), tmp_path / "out"
    with psutil.Popen([sys.executable, "-m", "statetrack", "study", file, "--output_dir", out]) as study:
        while study.poll() is None and not any(out.rglob("checkpoints/step-*")):
            time.sleep(0.05)
        (cell,) = study.children()
        study.kill()
    lock = filelock.FileLock(next(out.rglob(".lock")))
    try:
        with lock.acquire(timeout=120):
            assert not any(out.rglob("*.failure.json"))
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            cell.kill()


def test_a_cell_that_another_process_holds_is_waited_for(tmp_path, monkeypatch):
    held = Cell(tmp_path / "out", "s3", "gru", 0.01, 5).folder
    held.path.mkdir(parents=True)
    taken, events = threading.Event(), []

    def hold():
        with filelock.FileLock(held.path / ".lock"):
            taken.set()
            time.sleep(1.5)
            events.append("released")

    threading.Thread(target=hold).start()
    taken.wait()
    monkeypatch.setattr(runner, "train_cell", lambda *_: events.append("ran"))
    run_study(study_file(tmp_path, learning_rates=[0.01], seeds=[5]), tmp_path / "out")
    assert events == ["released", "ran"]


@pytest.mark.parametrize("diverged", [True, False])
def test_only_divergence_counts_against_a_learning_rate(finished, tmp_path, diverged):
    out = shutil.copytree(finished / "out", tmp_path / "out")
    (failure,) = out.rglob("*.failure.json")
    assert json.loads(failure.read_text())["diverged"]
    failure.write_text(json.dumps({"error": "it ended with status -9", "diverged": diverged}))
    assert bool(chosen(out, load_study(study_file(tmp_path)), "s3", "min_gru")) == diverged


def test_no_two_cells_share_a_worker(tmp_path, monkeypatch):
    together, seen = threading.Barrier(2, timeout=60), []

    def train_cell(cell, recipe, worker, stop):
        seen.append(worker[:2])
        together.wait()

    monkeypatch.setattr(runner, "worker_devices", lambda *_: ["cuda:0", "cuda:1"])
    monkeypatch.setattr(runner, "train_cell", train_cell)
    run_study(study_file(tmp_path, learning_rates=[0.1, 0.2, 0.3, 0.4]), tmp_path / "out", mixed_precision="bf16")
    assert sorted(seen[:2]) == sorted(seen[2:]) == [("cuda:0", "bf16"), ("cuda:1", "bf16")]


def test_a_run_that_has_not_fitted_its_training_data_is_marked(finished):
    results = json.loads((finished / "out/study.json").read_text())
    assert "passed: " in results_table(results) and "‡" not in results_table(results)
    results["rows"][0]["runs"][0]["undertrained"] = False
    assert "‡, " in results_table(results) and "double dagger" in results_table(results)
