"""A study's results as JSON, and the table and figures that are drawn from that alone."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

from ...errors import InputError
from ...eval.reports.plots import COLOURS, for_screen_and_print, plot_excess, plot_models, plot_together
from ...eval.reports.tables import Part, as_latex, as_markdown
from ...storage.files import has_content, staged_files, write_json, write_text
from ...storage.upgrades import newest, read_record
from .cells import CELLS, TESTS, Cell, Record, Row, chosen, finished, search
from .decay import DecayStudy, automata_of, measure_decay
from .decay_report import decay_scores, decay_tables, draw_decay
from .fingerprints import FILE, stored_fingerprints
from .grid import Study
from .tables import has_streams, study_scores, study_tables

RESULTS, TABLE = "study.json", "table.md"


def stored_results(root: Path) -> dict[str, Any]:
    """Returns the content of the folder's study.json, which is empty if there is none."""
    return read_record(root / RESULTS, "study") if (root / RESULTS).is_file() else {}


def write_progress(root: Path, study: Study, name: str) -> None:
    """Writes the JSON and the table, of every cell in the folder, whichever call or shard ran it."""
    rows = []
    for task in study.tasks:
        present = sorted(path.name for path in (root / CELLS / task).glob("*") if path.is_dir())
        for model in dict.fromkeys([*(model for model in study.models if model in present), *present]):
            tried = [_without_tests(cell.record()) for cell in search(root, study, task, model)]
            runs = [cell.record() for cell in chosen(root, study, task, model)]
            rows.append(Row(task=task, model=model, search=tried, runs=runs))
    _write(root, name, study, rows=rows, terms=stored_fingerprints(root))


def _without_tests(record: Record) -> Record:
    """The search never sees test scores, so it keeps none."""
    return cast(Record, {**record, **{kind: [] for kind in TESTS if kind in record}})


def write_report(root: Path, study: Study, name: str) -> dict[str, Any]:
    """Writes the figures too, which take seconds to draw."""
    write_progress(root, study, name)
    return redraw_study(root)


def write_decay_report(root: Path, study: DecayStudy, name: str) -> dict[str, Any]:
    if not has_content(root):
        _write(root, name, study, kind="decay", automata=automata_of(study), **measure_decay(study))
        return redraw_study(root)
    before = stored_results(root)
    if (before.get("study"), before.get("automata")) != (asdict(study), automata_of(study)):
        raise InputError(f"{root} is not empty, and does not hold this study; choose another --output_dir")
    return redraw_study(root)


def _write(root: Path, name: str, study: Study | DecayStudy, **content: Any) -> None:
    write_json(root / RESULTS, {"format_version": newest("study"), "name": name, "study": asdict(study)} | content)
    _write_table(root)


def _write_table(root: Path) -> dict[str, Any]:
    """Writes the tables from the folder's study.json, and returns that."""
    results = read_record(root / RESULTS, "study")
    write_text(root / TABLE, results_table(results) + "\n")
    write_text(root / "table.tex", as_latex(_parts(results)))
    write_text(root / "scores.csv", (decay_scores if results.get("kind") == "decay" else study_scores)(results).csv())
    return results


def unpack_report(root: Path) -> None:
    """Lets a study go on from its study.json alone: each finished cell there gets a summary in place of its folder."""
    results = stored_results(root)
    if "models" not in results.get("study", {}):
        raise InputError(f"{root} is not empty, and holds no cells of a study; choose another --output_dir")
    terms = results.get("terms") or _implied_fingerprints(Study(**results["study"]), results["rows"])
    with staged_files(root, last=CELLS) as staging:
        for row in results["rows"]:
            task, model = Path(row["task"]).name, Path(row["model"]).name
            for name in (task, f"{task}/{model}"):
                write_json(staging / CELLS / name / FILE, terms.get(name, {}))
            for record in [*row["search"], *row["runs"]]:
                if record["status"] == "finished":
                    cell = Cell(staging, task, model, record["learning_rate"], record["seed"], record.get("searched"))
                    write_json(cell.summary, {"tests": []} | record)


def _implied_fingerprints(study: Study, rows: list[dict[str, Any]]) -> dict[str, Any]:
    """Returns the fingerprints of results that do not record them."""
    tasks = {task: study.task_recipe(task).as_dict() | {"parameters": study.parameters} for task in study.tasks}
    return tasks | {f"{row['task']}/{row['model']}": {"entry": study.models.get(row["model"]) or {}} for row in rows}


def results_table(results: dict[str, Any]) -> str:
    return as_markdown(_parts(results))


def _parts(results: dict[str, Any]) -> list[Part]:
    return decay_tables(results) if results.get("kind") == "decay" else study_tables(results)


def redraw_study(output_dir: str | os.PathLike) -> dict[str, Any]:
    """Writes a study's table and figures again, and returns the content of its study.json.

    Args:
        output_dir: the folder that holds that file. Nothing else in it is read.
    """
    root = Path(output_dir)
    if not (root / RESULTS).is_file():
        raise InputError(f"{root} has no {RESULTS}")
    results = _write_table(root)
    if results.get("kind") == "decay":
        draw_decay(results, root)
        return results
    for task in results["study"]["tasks"]:
        _draw(results["rows"], task, root)
    return results


def _draw(rows: list[Row], task: str, root: Path) -> None:
    by_model = {row["model"]: {run["seed"]: run for run in finished(row)} for row in rows if row["task"] == task}
    runs = {model: by_seed for model, by_seed in by_model.items() if any(run["tests"] for run in by_seed.values())}
    if not runs:
        return
    streams = has_streams(rows, task)
    (plot_excess if streams else plot_models)(runs, task, for_screen_and_print(root, Path(task).name))
    if not streams and len(runs) <= COLOURS:
        plot_together(runs, task, for_screen_and_print(root, f"{Path(task).name}-together"))
