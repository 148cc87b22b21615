"""Writes a probe's folder: its results, tables and figures, and the recipe of each rung's best try."""

from pathlib import Path

from ...eval.reports.plots import for_screen_and_print
from ...eval.reports.tables import as_latex, as_markdown
from ...settings.yaml_files import dump_yaml
from ...storage.files import remove, write_json, write_text
from .figures import plot_lengths, plot_verdicts
from .ladder import Subject, ladder, recipe_of
from .records import ProbeResults
from .stored import RESULTS, built_in_results
from .tables import in_order, legend, notes, rung_table, try_table, verdict_table

BESIDE = "This probe, beside the stored results of the built-in architectures:"


def _beside_built_in(results: ProbeResults) -> list[ProbeResults]:
    own = results.copy()
    own["name"] += " (this probe)"
    return [own, *built_in_results()]


def report_text(results: ProbeResults) -> str:
    probes = _beside_built_in(results)
    beside = verdict_table(probes, list(in_order(results)))
    sentences = "\n".join(f"- {line}" for line in [*legend(probes), *notes(results)])
    return as_markdown([BESIDE, beside, "Its best try on each rung:", rung_table(results), sentences])


def write_report(root: Path, results: ProbeResults, subject: Subject) -> None:
    write_json(root / RESULTS, results)
    probes, rungs = _beside_built_in(results), list(in_order(results))
    tables = {"verdicts": verdict_table(probes, rungs), "rungs": rung_table(results), "tries": try_table(results)}
    write_text(root / "table.md", f"{report_text(results)}\n\nEvery try:\n\n{tables['tries'].markdown()}\n")
    for name, table in tables.items():
        write_text(root / f"{name}.csv", table.csv())
        write_text(root / f"{name}.tex", as_latex([table, *legend(probes)]))

    for name, rung in ladder().items():
        file, result = root / f"{name}.recipe.yaml", results["rungs"].get(name)
        if result and result["tries"]:
            best = result["tries"][result["best"]]
            write_text(file, dump_yaml(recipe_of(subject, rung, best["plan"], best["steps"]).as_dict()))
        else:
            remove(file)  # that of a probe which this one has overwritten

    plot_verdicts(probes, rungs, for_screen_and_print(root, "verdicts"))
    plot_lengths(results, for_screen_and_print(root, "lengths"))
