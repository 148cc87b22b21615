"""The stored results are of today's ladder and rule, and the docs show them as they are."""

import copy
import runpy

import pytest

from statetrack.modeling.architectures import BUILT_IN
from statetrack.train.probe.climb import Climb
from statetrack.train.probe.ladder import Subject, chosen_rungs
from statetrack.train.probe.stored import built_in_results, read_results
from support.paths import FIXTURES, ROOT


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(str(ROOT / "benchmarks/probe.py"))


def test_every_built_in_architecture_has_a_prediction_and_its_result_ships(script):
    assert [results["name"] for results in built_in_results()] == sorted(script["probed"](script["SHIPPED"]))
    assert set(BUILT_IN) <= set(script["SHIPPED"])


def test_the_stored_verdicts_follow_from_the_stored_tries_of_todays_ladder(script):
    for name in script["probed"](script["THEORY"]):
        results = read_results(script["stored_file"](name))
        tries = [attempt for rung in results["rungs"].values() for attempt in rung["tries"]]
        tuned = tuple(setting for attempt in tries for setting in attempt["plan"]["settings"])
        subject = Subject(results["model_type"], results["model"], results["search"], tuned)
        climb = Climb(subject, chosen_rungs(list(results["rungs"])), None, copy.deepcopy(results["rungs"]))
        assert climb.finished and climb.results == results["rungs"], name


@pytest.mark.parametrize(
    ("page", "group"), [("README.md", "SHIPPED"), ("docs/probe.md", "SHIPPED"), ("docs/probe.md", "HELD_BACK")]
)
def test_the_docs_show_the_stored_verdicts(script, page, group):
    text = (ROOT / page).read_text()
    assert script["against_theory"](script[group]).markdown() in text
    assert script["summary"](script[group]) in " ".join(text.split())


def test_a_probe_of_format_1_opens():
    rungs = read_results(FIXTURES / "format-1/probe/probe.json")["rungs"]
    assert [(name, rung["verdict"], rung.get("implied_by")) for name, rung in rungs.items()] == [
        ("z3", "fails", None),
        ("s3", "tracks", None),
        ("a5", "fails", "z3"),
    ]
