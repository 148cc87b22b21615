"""A study's results as tables."""

import itertools
import json
import statistics
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from ...eval.reports.tables import Part, Table, Text
from ...eval.scoring.tallies import BELIEF_FIGURES
from ...eval.standing import LEARNT, Standing, standing
from ...model_cards.cards import as_text
from ...records import Test
from ..probe import rule
from .cells import TESTS, Finished, Row, finished
from .grid import GRID_FIELDS, TRAINING_FIELDS

SOLVED = 0.99  # blind accuracy at the report's length
HORIZON_TRACES = 300  # with these, a score of 0.99 has a standard error under 0.006
SCORE_COLUMNS = (
    *("stream", "first", "length", "spacing", "traces", "reveal_accuracy", "interval_low", "interval_high"),
    *("chance", "shortcut_accuracy", *BELIEF_FIGURES),
)
Shown = TypeVar("Shown")
ACCURACY_LEGEND = (
    f"A seed is solved at {SOLVED}. A star marks a run that is undertrained, and so no evidence against its "
    f"architecture: it is below {LEARNT} even on short traces with dense reveals. A dagger marks one that learnt "
    "those, but did not reach the last stage of its curriculum."
)
HORIZON_LEGEND = (
    f"A horizon is the longest tested length up to which every blind test, of {HORIZON_TRACES} traces or more, gave "
    f"{SOLVED} or better. ≥ means that no longer one was tested."
)
VERDICT_LEGEND = (
    f"A seed tracks if it scores {rule.HELD} or more on blind traces of length {rule.TARGET}. Where the study has a "
    "task judged at another length, such a seed only holds at that length. Any other seed fails if it scores "
    f"{LEARNT} or more at length {rule.SHORT}, which is evidence at this budget, and is otherwise undecided."
)
FURTHER_MARKS = {
    Standing.NOT_FITTED: "A double dagger marks a run that reached its last stage without fitting its training data.",
    Standing.NOT_VALIDATED: "A question mark marks a run that was not validated.",
}
EXCESS_LEGEND = (
    "Excess log-loss is in nats a reveal, and 0 is perfect. A star marks a run that is undertrained, and so no "
    f"evidence against its architecture: even on short traces it has over {1 - LEARNT:.0%} of guessing's excess."
)


def has_streams(rows: Sequence[Row], task: str) -> bool:
    return any(
        "stream" in test for row in rows if row["task"] == task for run in finished(row) for test in run["tests"]
    )


def study_tables(results: dict[str, Any]) -> list[Part]:
    rows, length = results["rows"], results["study"]["report_length"]
    probabilistic = [row for row in rows if has_streams(rows, row["task"])]
    certain = [row for row in rows if row not in probabilistic]
    parts: list[Part] = [_accuracy_table(certain, length), ACCURACY_LEGEND] if certain or not rows else []
    parts += [_horizon_table(certain), HORIZON_LEGEND] if results["study"].get("report_horizon") else []
    if results["study"].get("report_verdicts"):
        parts += [_verdict_table(certain, results["study"].get("verdict_lengths") or {}), VERDICT_LEGEND]
    parts += [_excess_table(probabilistic, length), EXCESS_LEGEND] if probabilistic else []
    seen = {standing(run) for row in rows for run in finished(row)}
    parts += [legend for mark, legend in FURTHER_MARKS.items() if mark in seen]
    checks = {row["model"]: run["mixer_checks"] for row in rows for run in finished(row) if "mixer_checks" in run}
    passed = [
        f"- The mixer of {as_text(model)} passed: {as_text(', '.join(names))}." for model, names in checks.items()
    ]
    failures = [
        f"- {as_text(row['model'])} on {as_text(row['task'])} failed at rate {run['learning_rate']}, "
        f"seed {run['seed']}: {as_text(run['error'])}"
        for row in rows
        for run in row["search"] + row["runs"][1:]
        if run["status"] == "failed"
    ]
    unequal = [
        f"- {as_text(model)} has its own {', '.join(map(as_text, own))}."
        for model, fields in results["study"]["models"].items()
        if (own := [name for name in fields or {} if name in TRAINING_FIELDS + GRID_FIELDS])
    ]
    found = [
        f"- The search chose {as_text(_listed(run['searched']))} for {as_text(row['model'])} on {as_text(row['task'])}."
        for row in rows
        for run in row["runs"][:1]
        if "searched" in run
    ]
    restarts = _notes_by_seed(rows, "Restarts of", "restarts", str)
    verdicts = _notes_by_seed(rows, "statetrack verify says of", "verification", lambda found: found["verdict"])
    return [*parts, "\n".join(unequal + found + restarts + verdicts + passed + _hardware_notes(certain) + failures)]


def _notes_by_seed(rows: Sequence[Row], opening: str, field: str, show: Callable[[Any], str]) -> list[str]:
    """Returns a note for each row whose runs have that field."""
    return [
        f"- {opening} {as_text(row['model'])} on {as_text(row['task'])}, by seed: {_by_seed(row, found, show)}."
        for row in rows
        if (found := {run["seed"]: run.get(field) for run in finished(row) if field in run})
    ]


def _listed(settings: dict[str, Any]) -> str:
    return ", ".join(f"{name}={json.dumps(value)}" for name, value in settings.items())


def study_scores(results: dict[str, Any]) -> Table:
    """Has a row for each test of each seed. A seed with no test has one row, with its status and no figures."""
    lines = []
    for row in results["rows"]:
        for run in row["runs"]:
            state = standing(run).name.lower() if run["status"] == "finished" else run["status"]
            place = (Text(row["task"]), Text(row["model"]), run["seed"], run["learning_rate"], state)
            for test in [test for kind in TESTS for test in run.get(kind, [])] or [{}]:
                figures = test | dict(zip(("interval_low", "interval_high"), test.get("interval", ()), strict=False))
                lines.append((*place, *(figures.get(name, "") for name in SCORE_COLUMNS)))
    return Table(("task", "model", "seed", "learning_rate", "standing", *SCORE_COLUMNS), lines)


def horizon(run: Finished) -> str:
    """A length with no score, as when the logits overflow, counts as failed."""
    lengths, tests = sorted(set(run["test_lengths"])), {test["length"]: test for test in run["tests"]}
    if any(test["traces"] < HORIZON_TRACES for test in tests.values()):
        return "too few traces"
    held = list(itertools.takewhile(lambda n: n in tests and tests[n]["reveal_accuracy"] >= SOLVED, lengths))
    if not held:
        return f"< {lengths[0]:,}"
    return f"≥ {held[-1]:,}" if held == lengths else f"{held[-1]:,}"


def _tests(row: Row, **only: object) -> dict[int, Test]:
    """Returns each seed's test that has those values."""
    return {run["seed"]: test for run in finished(row) for test in run["tests"] if only.items() <= test.items()}


def _by_seed(row: Row, found: dict[int, Shown], show: Callable[[Shown], str], between: str = ", ") -> str:
    scores = []
    for run in row["runs"]:
        if run["status"] != "finished":
            scores.append(str(run["status"]))
        else:
            scores.append(show(found[run["seed"]]) + standing(run).value if run["seed"] in found else "untested")
    return between.join(scores) or "waiting"


def _accuracy(test: Test) -> str:
    return f"{test['reveal_accuracy']:.3f}"


def _hardware(run: Finished) -> str:
    """Older runs on one thread recorded "1 threads", and are of the same machine as newer ones."""
    return run["hardware"].replace(", 1 threads", ", 1 thread")


def _cost(row: Row) -> list[str]:
    runs = finished(row)
    seconds = statistics.mean(run["seconds"] for run in runs if _hardware(run) == _hardware(runs[0]))
    return [f"{runs[0]['parameters']:,}", f"{runs[0]['learning_rate']:g}", f"{seconds:.0f}"]


def _hardware_notes(rows: Sequence[Row]) -> list[str]:
    """Says which times compare, if the cells did not all run on one kind of machine."""
    if len({_hardware(run) for row in rows for run in finished(row)}) < 2:
        return []
    timed_on = {(row["task"], row["model"]): _hardware(finished(row)[0]) for row in rows if finished(row)}
    usual = statistics.mode(timed_on.values())
    return [f"- The hardware varied. Seconds count only the seeds that ran on {as_text(usual)}."] + [
        f"- {as_text(model)} on {as_text(task)} was instead timed on {as_text(hardware)}."
        for (task, model), hardware in timed_on.items()
        if hardware != usual
    ]


def _accuracy_table(rows: Sequence[Row], length: int) -> Table:
    lines = []
    for row in rows:
        tests = _tests(row, length=length)
        count = sum(test["reveal_accuracy"] >= SOLVED for test in tests.values())
        solved = f"{count} of {len(row['runs'])}" if row["runs"] else ""
        first = next(iter(tests.values()), None)
        figures: list[object] = [first.get("chance", "none"), first["shortcut_accuracy"]] if first else [""] * 2
        figures += _cost(row) if finished(row) else [""] * 3
        scores = _by_seed(row, tests, _accuracy)
        lines.append((Text(row["task"]), Text(row["model"]), solved, scores, *figures))
    scored = f"blind at {length}, by seed"
    return Table(("task", "model", "solved", scored, "chance", "shortcut", "parameters", "rate", "seconds"), lines)


def _horizon_table(rows: Sequence[Row]) -> Table:
    lines = []
    for row in rows:
        runs = {run["seed"]: run for run in finished(row)}
        scores = _by_seed(row, runs, horizon, between="; ")
        lines.append((Text(row["task"]), Text(row["model"]), scores))
    return Table(("task", "model", "horizon, by seed"), lines)


def _verdict(run: Finished, judged: int) -> str:
    accuracy = {test["length"]: test["reveal_accuracy"] for test in run["tests"]}
    if accuracy.get(judged, 0) >= rule.HELD:
        return "tracks" if judged == rule.TARGET else "holds"
    return "fails" if accuracy.get(rule.SHORT, 0) >= LEARNT else "undecided"


def _verdict_table(rows: Sequence[Row], lengths: dict[str, int]) -> Table:
    lines = []
    for row in rows:
        judged = lengths.get(row["task"], rule.TARGET)
        verdicts = _by_seed(row, {run["seed"]: _verdict(run, judged) for run in finished(row)}, str)
        short, long = (_by_seed(row, _tests(row, length=length), _accuracy) for length in (rule.SHORT, judged))
        lines.append((Text(row["task"]), Text(row["model"]), verdicts, short, judged, long))
    return Table(("task", "model", "verdict, by seed", f"blind at {rule.SHORT}", "length judged", "blind there"), lines)


def _excess_table(rows: Sequence[Row], length: int) -> Table:
    lines = []
    for row in rows:
        streams = dict.fromkeys(test["stream"] for run in finished(row) for test in run["tests"])
        for stream in streams or [""]:
            found = _tests(row, length=length, stream=stream)
            tests = {seed: test for seed, test in found.items() if "excess_log_loss" in test}
            first = next(iter(tests.values()), None)
            figures = [first["chance_excess_log_loss"], *_cost(row)[:2]] if first else [""] * 3
            scores = _by_seed(row, tests, lambda test: f"{test['excess_log_loss']:.4f}")
            lines.append((Text(row["task"]), Text(stream), Text(row["model"]), scores, *figures))
    scored = f"excess log-loss near {length}, by seed"
    order = list(dict.fromkeys(line[:2] for line in lines))
    lines.sort(key=lambda line: order.index(line[:2]))
    return Table(("task", "stream", "model", scored, "chance", "parameters", "rate"), lines)
