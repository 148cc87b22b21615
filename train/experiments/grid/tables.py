"""A study's results as tables, and the notes that go with them."""

import functools
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ....dataset_scripts.task import SHORT
from ....eval.reports.tables import Part, Table, Text
from ....eval.scoring.tallies import BELIEF_FIGURES
from ....eval.standing import LEARNT, Standing, standing
from ....model_cards.cards import as_text
from ....records import Test
from ..trial import settings_text
from ..verdict import HELD, MEANINGS, WINDOW, horizon, horizon_text
from .means import find_test, mean_over_seeds
from .records import CellRecord, Row, best_of, finished
from .study import GRID_FIELDS, TRAINING_FIELDS, model_of

Show = Callable[[CellRecord], str | None]  # what a table says of a finished seed; None if it was not tested
MEAN = ("mean", "mean's 95% interval")
HORIZON_TRACES = 300  # with these, a score of 0.99 has a standard error under 0.006
SCORE_COLUMNS = (
    *("stream", "first", "length", "spacing", "traces", "reveal_accuracy", "interval_low", "interval_high"),
    *("chance", "shortcut_accuracy", *BELIEF_FIGURES, "choice_accuracy", "test", "window_accuracy"),
)
ACCURACY_LEGEND = (
    f"A seed is solved at {HELD}. A star marks a run that is undertrained, and so no evidence against its "
    f"architecture: it is below {LEARNT} even on short traces with dense reveals. A dagger marks one that learnt "
    "those, but did not reach the last stage of its curriculum."
)
HORIZON_LEGEND = (
    f"A horizon is the longest tested length up to which every blind test, of {HORIZON_TRACES} traces or more, gave "
    f"{HELD} or better. ≥ means that no longer one was tested."
)
EXCESS_LEGEND = (
    "Excess log-loss is in nats a reveal, and 0 is perfect. A star marks a run that is undertrained, and so no "
    f"evidence against its architecture: even on short traces it has over {1 - LEARNT:.0%} of guessing's excess."
)
FURTHER_MARKS = {
    Standing.NOT_FITTED: "A double dagger marks a run that reached its last stage without fitting its training data.",
    Standing.NOT_VALIDATED: "A question mark marks a run that was not validated.",
}


def has_streams(rows: Sequence[Row], task: str) -> bool:
    runs = (run for row in rows if row["task"] == task for run in finished(row))
    return any("stream" in test for run in runs for test in run["tests"])


def study_tables(results: dict[str, Any]) -> list[Part]:
    rows, study = results["rows"], results["study"]
    probabilistic = [row for row in rows if has_streams(rows, row["task"])]
    certain = [row for row in rows if row not in probabilistic]
    parts: list[Part] = []
    if certain or not rows:
        parts += [_accuracy_table(certain, study["report_length"]), ACCURACY_LEGEND]
    if study.get("report_horizon"):
        lines = [(*_names(row), _by_seed(row, _horizon, between="; ")) for row in certain]
        parts += [Table(("task", "model", "horizon, by seed"), lines), HORIZON_LEGEND]
    if study.get("report_verdicts"):
        parts += [_verdict_table(certain), "\n".join(f"- {meaning}" for meaning in MEANINGS.values())]
    if probabilistic:
        parts += [_excess_table(probabilistic, study["report_length"]), EXCESS_LEGEND]
    parts += [_further_table(rows, name) for name in study.get("further_tests", {})]
    seen = {standing(run) for row in rows for run in finished(row)}
    parts += [legend for mark, legend in FURTHER_MARKS.items() if mark in seen]
    notes = [*_model_notes(rows, study["models"]), *(note for row in rows for note in _row_notes(row))]
    return [*parts, "\n".join(f"- {note}" for note in [*notes, *_hardware_notes(certain)])]


def _names(row: Row) -> tuple[Text, Text]:
    return Text(row["task"]), Text(row["model"])


def _by_seed(row: Row, show: Show, between: str = ", ") -> str:
    cells = []
    for run in row["runs"]:
        if run["status"] != "finished":
            cells.append(str(run["status"]))
        elif (text := show(run)) is None:
            cells.append("untested")
        else:
            cells.append(text + standing(run).value)
    return between.join(cells) or "waiting"


def _figure(run: CellRecord, name: str, further: str | None = None, **only: object) -> str | None:
    tests = run["tests"] if further is None else _further_tests(run, further)
    value = find_test(tests, **only).get(name)
    return None if value is None else _rounded(name, value)


def _rounded(figure: str, value: float) -> str:
    return f"{value:.4f}" if figure == "excess_log_loss" else f"{value:.3f}"


def _further_tests(run: CellRecord, name: str) -> list[Test]:
    return run["further"][name]["tests"] if name in run.get("further", {}) else []


def _figures(row: Row, name: str, **only: Any) -> str:
    return _by_seed(row, functools.partial(_figure, name=name, **only))


def _mean(row: Row, figure: str, **only: Any) -> list[str]:
    if (mean := mean_over_seeds(row, figure, **only)) is None:
        return ["", ""]
    return [_rounded(figure, mean.value), " to ".join(_rounded(figure, end) for end in mean.interval or ())]


def _cost(row: Row) -> list[str]:
    """The time is that of the seeds that ran on the same hardware as the first."""
    if not (runs := finished(row)):
        return [""] * 3
    seconds = statistics.mean(run["seconds"] for run in runs if run["hardware"] == runs[0]["hardware"])
    return [f"{runs[0]['parameters']:,}", f"{runs[0]['learning_rate']:g}", f"{seconds:.0f}"]


def _accuracy_table(rows: Sequence[Row], length: int) -> Table:
    titles = {"chance": "chance", "shortcut_accuracy": "shortcut"}
    if any("window_accuracy" in test for row in rows for run in finished(row) for test in run["tests"]):
        titles["window_accuracy"] = f"last {WINDOW} steps"
    lines = []
    for row in rows:
        tests = [test for run in finished(row) if (test := find_test(run["tests"], length=length))]
        count = sum(test["reveal_accuracy"] >= HELD for test in tests)
        solved = f"{count} of {len(row['runs'])}" if row["runs"] else ""
        baselines = [tests[0].get(name, "none") if tests else "" for name in titles]
        scores = _figures(row, "reveal_accuracy", length=length), *_mean(row, "reveal_accuracy", length=length)
        lines.append((*_names(row), solved, *scores, *baselines, *_cost(row)))
    scored = (f"blind at {length}, by seed", *MEAN)
    return Table(("task", "model", "solved", *scored, *titles.values(), "parameters", "rate", "seconds"), lines)


def _excess_table(rows: Sequence[Row], length: int) -> Table:
    by_stream: dict[tuple[str, str], list[Sequence[object]]] = {}
    for row in rows:
        tests = [test for run in finished(row) for test in run["tests"]]
        for stream in dict.fromkeys(test["stream"] for test in tests) or [""]:
            only: dict[str, Any] = {"length": length, "stream": stream}
            chance = find_test(tests, **only).get("chance_excess_log_loss", "")
            scores = _figures(row, "excess_log_loss", **only), *_mean(row, "excess_log_loss", **only)
            task, model = _names(row)
            line = (task, Text(stream), model, *scores, chance, *_cost(row)[:2])
            by_stream.setdefault((task, stream), []).append(line)
    scored = (f"excess log-loss near {length}, by seed", *MEAN)
    header = ("task", "stream", "model", *scored, "chance", "parameters", "rate")
    return Table(header, [line for lines in by_stream.values() for line in lines])


def _horizon(run: CellRecord) -> str:
    if any(test["traces"] < HORIZON_TRACES for test in run["tests"]):
        return "too few traces"
    accuracies = {test["length"]: test["reveal_accuracy"] for test in run["tests"]}
    return horizon_text(run["test_lengths"], horizon(run["test_lengths"], accuracies))


def _verdict_table(rows: Sequence[Row]) -> Table:
    def evidence(run: Any, *path: str) -> str | None:
        value = functools.reduce(lambda found, name: found and found[name], path, run["evidence"])
        return None if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)

    columns = {
        f"blind at {SHORT}": ["short"],
        "length judged": ["length"],
        "blind there": ["score", "accuracy"],
        "traces": ["score", "traces"],
        f"last {WINDOW} steps": ["window"],
    }
    lines = []
    for row in rows:
        figures = [", ".join(evidence(run, *path) or "none" for run in finished(row)) for path in columns.values()]
        lines.append((*_names(row), _by_seed(row, lambda run: run["verdict"]), *figures))
    return Table(("task", "model", "verdict, by seed", *columns), lines)


def _further_table(rows: Sequence[Row], name: str) -> Table:
    """Has a line for each length and stream, with whichever figures the test gives."""
    tests = [test for row in rows for run in finished(row) for test in _further_tests(run, name)]
    titles = {"reveal_accuracy": "accuracy, by seed", "excess_log_loss": "excess log-loss"}
    if any("choice_accuracy" in test for test in tests):
        titles |= {"choice_accuracy": "by choice", "answers_in_play": "in play"}
    shown = [figure for figure in titles if any(figure in test for test in tests)]
    lines = []
    for row in rows:
        own = [test for run in finished(row) for test in _further_tests(run, name)]
        for stream, length in dict.fromkeys((test.get("stream"), test["length"]) for test in own):
            only: dict[str, Any] = {"length": length} | ({"stream": stream} if stream else {})
            figures = (_figures(row, figure, further=name, **only) for figure in shown)
            lines.append((Text(name), *_names(row), Text(f"{stream or ''} {length}".strip()), *figures))
    return Table(("test", "task", "model", "length", *map(titles.__getitem__, shown)), lines)


def _model_notes(rows: Sequence[Row], models: dict[str, Any]) -> Iterator[str]:
    for model, fields in models.items():
        if own := [name for name in fields or {} if name in TRAINING_FIELDS + GRID_FIELDS]:
            yield f"{as_text(model)} has its own {', '.join(map(as_text, own))}."
    runs = [(model_of(row["model"]), run) for row in rows for run in finished(row)]
    checks = {model: run["mixer_checks"] for model, run in runs if "mixer_checks" in run}
    for model, names in checks.items():
        yield f"The mixer of {as_text(model)} passed: {as_text(', '.join(names))}."


def _row_notes(row: Row) -> Iterator[str]:
    who = f"{as_text(row['model'])} on {as_text(row['task'])}"
    runs = finished(row)
    searched = as_text(settings_text(row["runs"][0].get("searched", {}))) if row["runs"] else ""
    if runs:
        saved = f"by validation, was saved in {as_text(runs[best_of(runs)]['folder'])}."
        if searched:
            yield f"The search chose {searched} for {who}. Its best model, {saved}"
        else:
            yield f"The best model of {who}, {saved}"
    elif searched:
        yield f"The search chose {searched} for {who}."
    if any("restarts" in run for run in runs):
        yield f"Restarts of {who}, by seed: {_by_seed(row, lambda run: str(run['restarts']))}."
    if any("verification" in run for run in runs):
        proofs = _by_seed(row, lambda run: run["verification"]["verdict"] if "verification" in run else None)
        yield f"statetrack verify says of {who}, by seed: {proofs}."
    for reason in dict.fromkeys(run["reason"] for run in runs if run.get("reason")):
        seeds = ", ".join(str(run["seed"]) for run in runs if run["reason"] == reason)
        yield f"{who} is undecided with seed {seeds}: {reason}."
    for run in row["search"] + row["runs"][1:]:
        if "error" in run:
            yield f"{who} failed at rate {run['learning_rate']}, seed {run['seed']}: {as_text(run['error'])}"


def _hardware_notes(rows: Sequence[Row]) -> Iterator[str]:
    """Says which times compare, if the cells did not all run on one kind of machine."""
    if len({run["hardware"] for row in rows for run in finished(row)}) < 2:
        return
    timed_on = {_names(row): finished(row)[0]["hardware"] for row in rows if finished(row)}
    usual = statistics.mode(timed_on.values())
    yield f"The hardware varied. Seconds count only the seeds that ran on {as_text(usual)}."
    for (task, model), hardware in timed_on.items():
        if hardware != usual:
            yield f"{as_text(model)} on {as_text(task)} was instead timed on {as_text(hardware)}."


def study_scores(rows: Sequence[Row]) -> Table:
    """Has a line for each test of each seed. A seed with no test has one line, with its status and no figures."""
    lines = []
    for row in rows:
        for run in row["runs"]:
            state = standing(run).name.lower() if run["status"] == "finished" else run["status"]
            tests: list[Any] = [*run.get("tests", []), *run.get("spaced_tests", [])]
            tests += [
                {**test, "test": Text(name)} for name in run.get("further", {}) for test in _further_tests(run, name)
            ]
            for test in tests or [{}]:
                figures = test | dict(zip(("interval_low", "interval_high"), test.get("interval", ()), strict=False))
                place = (*_names(row), run["seed"], run["learning_rate"], state)
                lines.append((*place, *(figures.get(name, "") for name in SCORE_COLUMNS)))
    return Table(("task", "model", "seed", "learning_rate", "standing", *SCORE_COLUMNS), lines)
