"""python benchmarks/probe.py [NAME ...]

Probes each architecture of eval/theory/architectures.yaml, or only those named, and stores the results: in the package
for a built-in one, and in results/probe/ for the others. It goes on from the stored results. Then it writes the
tables that set every stored verdict beside its prediction, in README.md and docs/probe.md.
"""

import argparse
import logging
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from statetrack.cli.flags import parse_settings
from statetrack.eval.reports.tables import Table
from statetrack.eval.theory.predictions import architectures
from statetrack.modeling.architectures import BUILT_IN
from statetrack.storage.files import write_json, write_text
from statetrack.train import run_probe
from statetrack.train.experiments.ladder.report import BUILT_IN_RESULTS, read_results
from statetrack.train.experiments.ladder.rungs import chosen_rungs
from statetrack.train.experiments.ladder.tables import verdict_text
from statetrack.train.stock.sources import is_stock

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "results/probe"
THEORY = architectures()
RUNGS = [rung.name for rung in chosen_rungs([])]
SHIPPED = [name for name in THEORY if name.split()[0] in BUILT_IN]
STOCK = [name for name in THEORY if is_stock(name.split()[0])]
PAGES = {"README.md": STOCK, "docs/probe.md": [name for name in THEORY if name not in STOCK]}
GENERATED = re.compile(r"(?<=<!-- verdicts -->\n).*(?=<!-- /verdicts -->)", re.DOTALL)


def stored_file(name: str) -> Path:
    folder = BUILT_IN_RESULTS if name in SHIPPED else FOLDER / "stock" if name in STOCK else FOLDER
    return folder / f"{re.sub('[ =:]', '-', name)}.json"


def probe(name: str, rungs: Sequence[str], jobs: int | None, afresh: bool) -> None:
    model_type, *settings = name.split()
    folder = Path("runs", f"probe-{stored_file(name).stem}")
    if stored_file(name).is_file() and not folder.exists():
        folder.mkdir(parents=True)
        shutil.copy(stored_file(name), folder / "probe.json")
    model = parse_settings(settings, "model")
    plugins = [] if name in STOCK else [FOLDER / "held_back.py"]
    results = run_probe(model_type, folder, model=model, rungs=rungs, plugins=plugins, jobs=jobs, overwrite=afresh)
    stored_file(name).parent.mkdir(exist_ok=True)
    write_json(stored_file(name), results)


def predicted(name: str, rung: str) -> str | None:
    """Returns None where theory does not decide."""
    if rung in THEORY[name].get("open", []):
        return None
    return "tracks" if rung in THEORY[name]["can"] else "fails"


def against_theory(names: Sequence[str]) -> str:
    """Returns the table, in which a verdict that disagrees with its prediction is bold, and a sentence on it."""
    rows = []
    found: dict[str | None, list[str | None]] = {"tracks": [], "fails": [], None: []}  # by prediction
    for name in names:
        results = read_results(stored_file(name))["rungs"]
        cells = []
        for rung in RUNGS:
            found[predicted(name, rung)].append(results[rung]["verdict"])
            text = verdict_text(results[rung])
            cells.append(text if predicted(name, rung) in (None, results[rung]["verdict"]) else f"**{text}**")
        allowed = [*THEORY[name]["can"], *(f"{rung}?" for rung in THEORY[name].get("open", []))]
        rows.append((f"`{name}`", *cells, "all" if allowed == RUNGS else ", ".join(allowed)))
    return (
        f"\n{Table(('architecture', *RUNGS, 'theory allows'), rows).markdown()}\n\n"
        f"The probe says `tracks` in {found['tracks'].count('tracks')} of the {len(found['tracks'])} cells that theory "
        f"allows, and in {found['fails'].count('tracks')} of the {len(found['fails'])} that it forbids.\n\n"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("names", nargs="*", default=list(THEORY))
    parser.add_argument("--rungs", nargs="+", default=[])
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--afresh", action="store_true", help="Keep none of the stored tries.")
    arguments = parser.parse_args()
    logging.getLogger("statetrack").addHandler(logging.StreamHandler())
    logging.getLogger("statetrack").setLevel(logging.INFO)
    for each in arguments.names:
        probe(each, arguments.rungs, arguments.jobs, arguments.afresh)
    for page, group in PAGES.items():
        write_text(ROOT / page, GENERATED.sub(against_theory(group), (ROOT / page).read_text()))
