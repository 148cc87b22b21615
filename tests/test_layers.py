"""Imports point down, and the upper floors never ask which task they have."""

import ast
import collections
import graphlib
import importlib.util
import subprocess
import sys

import pytest

from statetrack.dataset_scripts.tasks.built_in import BUILT_IN_TASKS
from support.paths import ROOT

MAY_IMPORT = {
    "cli": {"train", "eval", "modeling", "dataset_scripts", "model_cards"},
    "train": {"eval", "modeling", "dataset_scripts", "model_cards"},
    "eval": {"modeling", "dataset_scripts", "model_cards"},
    "dataset_scripts": {"model_cards"},
    "modeling": set(),
    "model_cards": set(),
}
FILES = {
    floor: sorted((ROOT / "src/statetrack/cli" if floor == "cli" else ROOT / floor).rglob("*.py"))
    for floor in MAY_IMPORT
}
ABOUT_ONE_TASK = ("belief.py", "belief_map.py", "keys.py", "decay")
TASK_NAMES = {
    name for task in BUILT_IN_TASKS for name in (task.name, task.name.upper(), task.corpus_name, task.Settings.__name__)
} - {"automaton"}  # which is also a command, and a setting of two tasks


def imported(file, floor):
    """Yields the parts of each dotted name that the file imports from statetrack."""
    folders = file.parts[len(file.parts) - 1 - file.parts[::-1].index(floor) : -1]
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name(
                "." * node.level + (node.module or ""), ".".join(["statetrack", *folders])
            )
            if module.startswith("statetrack"):
                yield from ([*module.split(".")[1:], alias.name] for alias in node.names)


@pytest.mark.parametrize("floor", MAY_IMPORT)
def test_imports_point_down(floor):
    found = {
        (file.name, parts[0]) for file in FILES[floor] for parts in imported(file, floor) if parts[0] in MAY_IMPORT
    }
    script = {("run_clm.py", "cli")}  # which, when it is launched, is the command `statetrack train`
    assert not {each for each in found - script if each[1] not in {floor, *MAY_IMPORT[floor]}}


@pytest.mark.parametrize("floor", ["cli", "train", "eval", "model_cards"])
def test_no_task_is_named_above_the_data(floor):
    for file in (file for file in FILES[floor] if not {file.name, file.parent.name} & set(ABOUT_ONE_TASK)):
        constants = {node.value for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.Constant)}
        assert not TASK_NAMES & constants.union(*imported(file, floor)), file


def test_no_two_packages_import_each_other():
    """Of two packages, the ones that count are the largest that hold one and not the other."""
    uses = collections.defaultdict(set)
    for floor, files in FILES.items():
        for file in files:
            own = file.parts[len(file.parts) - 1 - file.parts[::-1].index(floor) : -1]
            for parts in imported(file, floor):
                shared = max(size for size in range(len(own) + 1) if own[:size] == tuple(parts[:size]))
                other = tuple(parts[: shared + 1])
                is_package = any(root.joinpath(*other).is_dir() for root in (ROOT, ROOT / "src/statetrack"))
                if shared < len(own) and is_package and (file.name, other) != ("run_clm.py", ("cli",)):
                    uses[own[: shared + 1]].add(other)
    assert ("train", "experiments") in uses
    graphlib.TopologicalSorter(uses).prepare()  # which names any cycle


@pytest.mark.parametrize("folder", ["train", "modeling", "eval", "dataset_scripts"])
def test_a_folders_listing_stays_short(folder):
    assert max(len(list(root.glob(f"{folder}/*.py"))) for root in (ROOT, ROOT / "tests")) <= 12


@pytest.mark.parametrize("first", ["statetrack", "transformers"])
def test_the_models_are_registered_in_either_order_of_imports(first):
    code = f"import {first}, statetrack; from transformers import AutoConfig; AutoConfig.for_model('statetrack_gru')"
    subprocess.run([sys.executable, "-c", code], check=True)
