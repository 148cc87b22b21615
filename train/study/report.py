"""A study's results as JSON, and the table and figures that are drawn from that alone."""

import os
import statistics
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...eval.plots import plot_models
from ...eval.report import table
from ...files import staged, write_json, write_text
from ...formats import STUDY_FORMAT, read_versioned
from ...model_cards.cards import as_text
from ..results import LEARNT
from .cells import CELLS, chosen, search
from .grid import Study

RESULTS, TABLE = "study.json", "table.md"
SOLVED = 0.99  # blind accuracy at the report's length


def write_report(root: Path, study: Study, name: str) -> dict[str, Any]:
    """Of every cell in the folder, whichever call or shard ran it."""
    rows = []
    for task in study.tasks:
        present = sorted(path.name for path in (root / CELLS / task).glob("*") if path.is_dir())
        for model in dict.fromkeys([*(model for model in study.models if model in present), *present]):
            tried = [cell.record() for cell in search(root, study, task, model)]
            for record in tried:
                record.pop("tests", None)  # the search never looks at them
            runs = [cell.record() for cell in chosen(root, study, task, model)]
            rows.append({"task": task, "model": model, "search": tried, "runs": runs})
    write_json(root / RESULTS, {"format_version": STUDY_FORMAT, "name": name, "study": asdict(study), "rows": rows})
    return redraw_study(root)


def redraw_study(output_dir: str | os.PathLike) -> dict[str, Any]:
    """Writes the table and the figures again from the folder's study.json, and returns its content."""
    root = Path(output_dir)
    if not (root / RESULTS).is_file():
        raise InputError(f"{root} has no {RESULTS}")
    results = read_versioned(root / RESULTS, STUDY_FORMAT)
    write_text(root / TABLE, study_table(results) + "\n")
    for task in results["study"]["tasks"]:
        panels = {
            row["model"] + ("*" if "*" in map(_marks, _finished(row)) else ""): _finished(row)
            for row in results["rows"]
            if row["task"] == task and _finished(row)
        }
        if panels:
            with staged(root / f"{Path(task).name}.png") as figure:
                plot_models(panels, task, figure)
    return results


def _finished(row: dict[str, Any]) -> list[dict[str, Any]]:
    return [run for run in row["runs"] if run["status"] == "finished"]


def _marks(run: dict[str, Any]) -> str:
    return "*" if run["undertrained"] else "" if run["finished_curriculum"] else "†"


def study_table(results: dict[str, Any]) -> str:
    length, lines, notes = results["study"]["report_length"], [], []
    for row in results["rows"]:
        names, runs = (as_text(row["task"]), as_text(row["model"])), _finished(row)
        tests = {run["seed"]: test for run in runs for test in run["tests"] if test["length"] == length}
        scores = [
            f"{tests[run['seed']]['reveal_accuracy']:.3f}{_marks(run)}"
            if run["seed"] in tests
            else run["status"].replace("finished", "untested")
            for run in row["runs"]
        ]
        solved = f"{sum(test['reveal_accuracy'] >= SOLVED for test in tests.values())} of {len(row['runs'])}"
        figures: list[object] = [""] * 5
        if tests:
            first, seconds = next(iter(tests.values())), statistics.mean(run["seconds"] for run in runs)
            size, rate = f"{runs[0]['parameters']:,}", f"{runs[0]['learning_rate']:g}"
            figures = [first["chance"], first["shortcut_accuracy"], size, rate, f"{seconds:.0f}"]
        lines.append((*names, solved, ", ".join(scores) or "waiting", *figures))
        notes += [
            f"- {names[1]} on {names[0]} failed at rate {run['learning_rate']}, seed {run['seed']}: "
            + as_text(run["error"])
            for run in row["search"] + row["runs"][1:]
            if run["status"] == "failed"
        ]
    header = (
        "task",
        "model",
        "solved",
        f"blind at {length}, by seed",
        "chance",
        "shortcut",
        "parameters",
        "rate",
        "seconds",
    )
    legend = (
        f"A seed is solved at {SOLVED}. A star marks a run that is undertrained, and so no evidence against its "
        f"architecture: it is below {LEARNT} even on short traces with dense reveals. A dagger marks one that learnt "
        "those, but did not reach the last stage of its curriculum."
    )
    return "\n\n".join(filter(None, [table(header, lines), legend, "\n".join(notes)]))
