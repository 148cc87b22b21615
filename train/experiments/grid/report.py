"""A study's report, which is drawn from its study.json alone."""

import functools
import os
from pathlib import Path
from typing import Any

from ....errors import InputError
from ....eval.reports.plots import COLOURS, plot_excess, plot_models, plot_together
from ....storage.upgrades import read_record
from ..decay.report import decay_report
from ..report import Draw, Report
from ..verdict import judge
from .cells import evidence_of, judged_length
from .records import Row, finished
from .study import Study
from .sweeps import sweep_figures
from .tables import has_streams, study_scores, study_tables

RESULTS = "study.json"


def stored_results(root: Path) -> dict[str, Any]:
    """Returns the content of the folder's study.json, which is empty if there is none."""
    return read_record(root / RESULTS, "study") if (root / RESULTS).is_file() else {}


def add_verdicts(results: dict[str, Any]) -> None:
    """Judges every seed by today's rule, if the study asks for verdicts."""
    if not results["study"].get("report_verdicts"):
        return
    study = Study(**results["study"])
    for row in results["rows"]:
        recipe = results["recipes"].get(row["task"], {})
        pretrained = bool((recipe | study.entry(row["model"])).get("model_name_or_path"))
        for run in finished(row):
            run["evidence"] = evidence_of(run, judged_length(study, row["task"], run), recipe, pretrained)
            run["verdict"], run["reason"] = judge(run["evidence"])


def study_report(results: dict[str, Any]) -> Report:
    if results.get("kind") == "decay":
        return decay_report(results)
    parts = study_tables(results)
    figures = {
        name: draw for task in results["study"]["tasks"] for name, draw in _figures(results["rows"], task).items()
    }
    figures |= sweep_figures(results["rows"], results["study"]["report_length"])
    return Report(parts, latex={"table": parts}, sheets={"scores": study_scores(results["rows"])}, figures=figures)


def _figures(rows: list[Row], task: str) -> dict[str, Draw]:
    by_model = {row["model"]: {run["seed"]: run for run in finished(row)} for row in rows if row["task"] == task}
    runs = {model: by_seed for model, by_seed in by_model.items() if any(run["tests"] for run in by_seed.values())}
    if not runs:
        return {}
    if has_streams(rows, task):
        return {task: functools.partial(plot_excess, runs, task)}
    figures: dict[str, Draw] = {task: functools.partial(plot_models, runs, task)}
    if len(runs) <= COLOURS:
        figures[f"{task}-together"] = functools.partial(plot_together, runs, task)
    return figures


def redraw_study(output_dir: str | os.PathLike) -> dict[str, Any]:
    """Writes a study's table and figures again, and returns the content of its study.json.

    Args:
        output_dir: the folder that holds that file. Nothing else in it is read.
    """
    root = Path(output_dir)
    if not (results := stored_results(root)):
        raise InputError(f"{root} has no {RESULTS}")
    add_verdicts(results)
    study_report(results).write(root)
    return results
