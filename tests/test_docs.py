import importlib
import re
import shlex

import pytest

from statetrack.cli import build_parser
from statetrack.dataset_scripts import parse_transcript, read_traces
from statetrack.train import load_recipe
from statetrack.train.recipe import FIELDS
from support.paths import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FIGURES = {".png", ".pdf", ".svg", ".jpg"}
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def links(page):
    return re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text())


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
    for path, anchor in links(page):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_figure_is_linked():
    linked = set()
    for page in [*PAGES, *ROOT.glob("results/**/*.md")]:
        linked |= {(page.parent / path).resolve() for path, _ in links(page)}
    files = [*ROOT.glob("docs/**/*"), *ROOT.glob("examples/**/*"), *ROOT.glob("results/**/*")]
    figures = [file for file in files if file.suffix in FIGURES]
    assert figures
    assert not [figure for figure in figures if figure.resolve() not in linked]


def test_the_readme_cites_the_paper_as_the_cards_do():
    assert blocks(ROOT / "README.md", "bibtex") == blocks(ROOT / "model_cards/templates/citation.md", "bibtex")


def test_the_page_on_tasks_shows_the_example():
    assert (ROOT / "examples/stack.py").read_text().endswith(blocks(ROOT / "docs/own-task.md", "python")[0])


def test_the_card_of_the_example_task_shows_its_default_settings(cli, tmp_path):
    brief = ("--max_train_steps", 1, "--validation_traces", 2, "--test_traces", 2, "--test_lengths", 2)
    run = cli("train", "--plugin", ROOT / "examples/stack.py", "--task", "stack", "--output_dir", tmp_path, *brief)
    assert run.status == 0 and "The task's settings were depth=4.\n" in (tmp_path / "README.md").read_text()


def test_the_example_curriculum_loads(tmp_path):
    (tmp_path / "recipe.yaml").write_text(blocks(ROOT / "docs/training.md", "yaml")[0])
    assert len(load_recipe(tmp_path / "recipe.yaml").curriculum) == 2


def test_the_example_rows_of_marked_text_are_read(tmp_path):
    (tmp_path / "rows.jsonl").write_text(blocks(ROOT / "docs/data.md", "jsonl")[0])
    assert [trace.values for trace in read_traces(tmp_path / "rows.jsonl")] == [["1", "0"], ["on"]]


def test_every_recipe_and_field_is_described():
    page = (ROOT / "docs/training.md").read_text()
    names = [*FIELDS, *(file.stem for file in ROOT.glob("train/recipes/*.yaml"))]
    assert not [name for name in names if f"`{name}`" not in page]


def test_the_public_names_exist():
    table = (ROOT / "docs/reference.md").read_text().partition("| Module |")[2].partition("\n\n")[0]
    module = None
    for row in table.splitlines()[2:]:
        _, named, names, *_ = (cell.strip() for cell in row.split("|"))
        module = importlib.import_module(named.strip("`")) if named else module
        for name in re.findall(r"`(\w+)`", names.partition("; a trace's")[0]):
            assert hasattr(module, re.sub("^X", "DeltaNet", name)), name
