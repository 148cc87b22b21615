"""A probe's report, which sets its results beside the stored ones of the built-in architectures."""

import functools
from pathlib import Path

import pydantic

from ....errors import InputError
from ....eval.reports.tables import Part, as_markdown
from ....storage.upgrades import read_record
from ..report import Report
from .figures import plot_lengths, plot_verdicts
from .records import ProbeResults
from .rungs import FOLDER
from .tables import in_order, legend, notes, rung_table, try_table, verdict_table

BUILT_IN_RESULTS = FOLDER / "built_in"
BESIDE = "This probe, beside the stored results of the built-in architectures:"


def read_results(file: Path) -> ProbeResults:
    try:
        return pydantic.TypeAdapter(ProbeResults).validate_python(read_record(file, "probe"), strict=True)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{file} is damaged at {'.'.join(map(str, first['loc']))}: {first['msg']}") from None


@functools.cache
def built_in_results() -> list[ProbeResults]:
    return sorted(map(read_results, BUILT_IN_RESULTS.glob("*.json")), key=lambda results: results["name"])


def _beside_built_in(results: ProbeResults) -> list[ProbeResults]:
    own = results.copy()
    own["name"] += " (this probe)"
    return [own, *built_in_results()]


def _summary(results: ProbeResults) -> list[Part]:
    probes = _beside_built_in(results)
    rungs = list(in_order(results))
    beside = verdict_table(probes, rungs)
    sentences = "\n".join(f"- {line}" for line in [*legend(probes, rungs), *notes(results)])
    return [BESIDE, beside, "Its best try on each rung:", rung_table(results), sentences]


def report_text(results: ProbeResults) -> str:
    return as_markdown(_summary(results))


def probe_report(results: ProbeResults) -> Report:
    probes = _beside_built_in(results)
    rungs = list(in_order(results))
    tables = {"verdicts": verdict_table(probes, rungs), "rungs": rung_table(results), "tries": try_table(results)}
    return Report(
        parts=[*_summary(results), "Every try:", tables["tries"]],
        latex={name: [table, *legend(probes, rungs)] for name, table in tables.items()},
        sheets=tables,
        figures={
            "verdicts": functools.partial(plot_verdicts, probes, rungs),
            "lengths": functools.partial(plot_lengths, results),
        },
    )
