import re
import shlex

import pytest

from statetrack.cli import build_parser
from statetrack.dataset_scripts import parse_transcript
from statetrack.train.study.grid import load_study
from support.paths import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pages
def test_snippets_run_and_commands_parse(page, quickstart, monkeypatch):
    monkeypatch.chdir(quickstart.root)
    for code in blocks(page, "python"):
        exec(code, {"__name__": "snippet"})
    for text in blocks(page, "pycon"):
        parse_transcript(text)
    for line in "".join(blocks(page, "sh")).splitlines():
        if line.startswith("statetrack "):
            build_parser().parse_args(shlex.split(line, comments=True)[1:])


@pages
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", page.read_text()):
        assert (page.parent / path).exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / path).read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_example_study_loads(tmp_path):
    (tmp_path / "study.yaml").write_text(blocks(ROOT / "docs/studies.md", "yaml")[0])
    study = load_study(tmp_path / "study.yaml")
    assert [study.recipe_for("s3-swaps", model).model_type for model in study.models][1] == "deltanet"
