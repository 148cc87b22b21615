"""python benchmarks/probe.py [NAME ...]

Probes each architecture of results/probe/theory.yaml, or only those named, and stores the results: in the package for
a built-in one, and in results/probe/ for a mixer that was held back. It resumes from runs/. Then it sets every stored
verdict beside the prediction.
"""

import argparse
import logging
import shutil
from pathlib import Path

from statetrack.cli.flags import parse_settings
from statetrack.eval.tables import Table, Text
from statetrack.modeling.architectures import BUILT_IN
from statetrack.train import run_probe
from statetrack.train.probe.ladder import chosen_rungs
from statetrack.train.probe.stored import BUILT_IN_RESULTS, RESULTS, read_results
from statetrack.train.probe.tables import verdict_text
from statetrack.yaml_files import read_yaml

FOLDER = Path(__file__).parents[1] / "results/probe"
THEORY = read_yaml(FOLDER / "theory.yaml")
RUNGS = [rung.name for rung in chosen_rungs([])]


def stored_file(name: str) -> Path:
    folder = BUILT_IN_RESULTS if name.split()[0] in BUILT_IN else FOLDER
    return folder / f"{name.replace(' ', '-').replace('=', '-')}.json"


def probe(name: str, jobs: int | None) -> None:
    model_type, *settings = name.split()
    folder, plugins = Path("runs", f"probe-{stored_file(name).stem}"), [FOLDER / "held_back.py"]
    run_probe(model_type, folder, model=parse_settings(settings, "model"), plugins=plugins, jobs=jobs)
    stored_file(name).parent.mkdir(exist_ok=True)
    shutil.copy(folder / RESULTS, stored_file(name))


def against_theory(names: list[str]) -> Table:
    """A verdict that disagrees with its prediction is in bold."""
    rows = []
    for name in names:
        can, undecided = THEORY[name]["can"], THEORY[name].get("open", [])
        rungs = read_results(stored_file(name))["rungs"]
        cells = []
        for rung in RUNGS:
            agrees = rung in undecided or rungs[rung]["verdict"] == ("tracks" if rung in can else "fails")
            cells.append(verdict_text(rungs[rung]) if agrees else f"**{verdict_text(rungs[rung])}**")
        allowed = "all" if can == RUNGS else ", ".join([*can, *(f"{rung}?" for rung in undecided)])
        rows.append((Text(name), *cells, allowed))
    return Table(("architecture", *RUNGS, "theory allows"), rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("names", nargs="*", default=list(THEORY))
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--table", action="store_true", help="Train nothing.")
    arguments = parser.parse_args()
    logging.getLogger("statetrack").addHandler(logging.StreamHandler())
    logging.getLogger("statetrack").setLevel(logging.INFO)
    for each in [] if arguments.table else arguments.names:
        probe(each, arguments.jobs)
    print(against_theory([name for name in THEORY if stored_file(name).is_file()]).markdown())
