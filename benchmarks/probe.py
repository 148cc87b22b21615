"""python benchmarks/probe.py [NAME ...]

Probes each architecture of results/probe/theory.yaml, or only those named, and stores the results: in the package for
a built-in one, and in results/probe/ for a mixer that was held back. It resumes from runs/. Then it sets every stored
verdict beside the prediction.
"""

import argparse
import logging
from collections.abc import Sequence
from pathlib import Path

from statetrack.cli.flags import parse_settings
from statetrack.eval.reports.tables import Table
from statetrack.modeling.architectures import BUILT_IN
from statetrack.settings.yaml_files import read_yaml
from statetrack.storage.files import write_json
from statetrack.train import run_probe
from statetrack.train.probe.ladder import chosen_rungs
from statetrack.train.probe.stored import BUILT_IN_RESULTS, read_results
from statetrack.train.probe.tables import verdict_text

FOLDER = Path(__file__).parents[1] / "results/probe"
THEORY = read_yaml(FOLDER / "theory.yaml")
RUNGS = [rung.name for rung in chosen_rungs([])]
SHIPPED = [name for name in THEORY if name.split()[0] in BUILT_IN]
HELD_BACK = [name for name in THEORY if name not in SHIPPED]


def stored_file(name: str) -> Path:
    folder = BUILT_IN_RESULTS if name in SHIPPED else FOLDER
    return folder / f"{name.replace(' ', '-').replace('=', '-')}.json"


def probe(name: str, jobs: int | None, rungs: Sequence[str] = ()) -> None:
    model_type, *settings = name.split()
    folder, plugins = Path("runs", f"probe-{stored_file(name).stem}"), [FOLDER / "held_back.py"]
    model = parse_settings(settings, "model")
    results = run_probe(model_type, folder, model=model, rungs=rungs, plugins=plugins, jobs=jobs)
    stored_file(name).parent.mkdir(exist_ok=True)
    write_json(stored_file(name), results)


def predicted(name: str, rung: str) -> str | None:
    """Returns None where theory does not decide."""
    if rung in THEORY[name].get("open", []):
        return None
    return "tracks" if rung in THEORY[name]["can"] else "fails"


def probed(names: Sequence[str]) -> list[str]:
    return [name for name in names if stored_file(name).is_file()]


def against_theory(names: Sequence[str]) -> Table:
    """A verdict that disagrees with its prediction is in bold."""
    rows = []
    for name in probed(names):
        results, cells = read_results(stored_file(name))["rungs"], []
        for rung in RUNGS:
            agrees, text = predicted(name, rung) in (None, results[rung]["verdict"]), verdict_text(results[rung])
            cells.append(text if agrees else f"**{text}**")
        can, still_open = THEORY[name]["can"], THEORY[name].get("open", [])
        allowed = "all" if can == RUNGS else ", ".join([*can, *(f"{rung}?" for rung in still_open)])
        rows.append((f"`{name}`", *cells, allowed))
    return Table(("architecture", *RUNGS, "theory allows"), rows)


def summary(names: Sequence[str]) -> str:
    stored = {name: read_results(stored_file(name))["rungs"] for name in probed(names)}
    cells = [(predicted(name, rung), stored[name][rung]["verdict"]) for name in stored for rung in RUNGS]
    allowed, forbidden = ([verdict for each, verdict in cells if each == kind] for kind in ("tracks", "fails"))
    missing = ", ".join(f"`{name}`" for name in names if name not in stored)
    return (
        f"The probe says `tracks` in {allowed.count('tracks')} of the {len(allowed)} cells that theory allows, and in "
        f"{forbidden.count('tracks')} of the {len(forbidden)} that it forbids. "
        f"It leaves {[verdict for _, verdict in cells].count('undecided')} `undecided`."
    ) + (missing and f" There is no stored result for {missing}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("names", nargs="*", default=list(THEORY))
    parser.add_argument("--rungs", nargs="+", default=[], help="Add these to the results in runs/.")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--table", action="store_true", help="Train nothing.")
    arguments = parser.parse_args()
    logging.getLogger("statetrack").addHandler(logging.StreamHandler())
    logging.getLogger("statetrack").setLevel(logging.INFO)
    for each in [] if arguments.table else arguments.names:
        probe(each, arguments.jobs, arguments.rungs)
    for group in (SHIPPED, HELD_BACK):
        print(against_theory(group).markdown(), summary(group), sep="\n\n", end="\n\n")
