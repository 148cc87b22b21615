"""The stored results are of today's architectures, search and rule, and the docs show them as they are."""

import copy
import dataclasses
import runpy

import pytest

from statetrack.cli.flags import parse_settings
from statetrack.modeling.architectures import BUILT_IN
from statetrack.plugins import load_plugins
from statetrack.train.experiments.ladder import subject as subjects
from statetrack.train.experiments.ladder.policy import Ladder
from statetrack.train.experiments.ladder.report import built_in_results, read_results
from statetrack.train.experiments.ladder.rungs import chosen_rungs
from statetrack.train.experiments.store import Store
from statetrack.train.loop.models import count_parameters, new_tokenizer
from support.paths import ROOT

SCRIPT = runpy.run_path(str(ROOT / "benchmarks/probe.py"))


def test_every_built_in_architecture_has_a_prediction_and_its_result_ships():
    assert [results["name"] for results in built_in_results()] == sorted(SCRIPT["SHIPPED"])
    assert set(BUILT_IN) <= set(SCRIPT["SHIPPED"])


@pytest.mark.parametrize("name", SCRIPT["THEORY"])
def test_no_stored_row_is_stale(name, tmp_path, monkeypatch):
    """Today's probe of that architecture would plan the same tries, of the same size, and need no other."""
    plugins = [] if name in SCRIPT["STOCK"] else [SCRIPT["FOLDER"] / "held_back.py"]
    if name not in SCRIPT["SHIPPED"]:
        load_plugins(plugins)
    monkeypatch.setattr(subjects, "require_sound", lambda _: [])
    stored = read_results(SCRIPT["stored_file"](name))
    model_type, *settings = name.split()
    rungs = chosen_rungs(list(stored["rungs"]))
    subject, _ = subjects.checked_subject(model_type, parse_settings(settings, "model"), {}, rungs, None)
    policy = Ladder(dataclasses.replace(subject, plugins=plugins), rungs, None, copy.deepcopy(stored), Store(tmp_path))
    assert not policy.wanted()
    if name in SCRIPT["STOCK"]:
        assert subjects.stock_of(subject, rungs[0]) == stored["stock"]
    for rung, result in stored["rungs"].items():
        assert policy.results["rungs"][rung]["verdict"] == result["verdict"]
    for trial, record in zip(policy.tries["parity"], stored["rungs"]["parity"]["tries"], strict=False):
        assert count_parameters(trial.recipe, new_tokenizer(trial.recipe)) == record["parameters"]


@pytest.mark.parametrize("page", SCRIPT["PAGES"])
def test_the_docs_show_the_stored_verdicts(page):
    assert SCRIPT["against_theory"](SCRIPT["PAGES"][page]) in (ROOT / page).read_text()
