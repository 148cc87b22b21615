import re

from huggingface_hub import DatasetCard, ModelCard
from markdown_it import MarkdownIt

from statetrack.model_cards.cards import model_card, renamed
from statetrack.train import train
from support.paths import FIXTURES
from support.recipes import tiny_recipe


def snippet(card):
    return re.search(r"```python\n(.*?)```", card, re.DOTALL)[1]


def test_model_card_reports_the_run(quickstart):
    card = ModelCard.load(quickstart.model / "README.md")
    scores = {result.dataset_split: result.metric_value for result in card.data.eval_results}
    assert scores == {test["split"]: test["reveal_accuracy"] for test in quickstart.results["tests"]}
    for fact in ("Seed 0", f"torch {quickstart.results['versions']['torch'][:4]}", "learning_rate:", "(accuracy.png)"):
        assert fact in card.text
    assert "undertrained" not in card.text
    assert "undertrained" in model_card(quickstart.results | {"undertrained": True}, "org/model")
    assert (quickstart.model / "accuracy.png").read_bytes().startswith(b"\x89PNG")


def test_snippets_run(quickstart, monkeypatch, capsys):
    monkeypatch.chdir(quickstart.root)
    code = snippet((quickstart.model / "README.md").read_text())
    exec(code, {})
    assert capsys.readouterr().out.strip() == re.search(r"the true value is (\d)", code)[1]

    variables = {}
    exec(snippet(DatasetCard.load(quickstart.corpus / "README.md").text), variables)
    assert len(variables["corpus"]["train"]) == 10_000


def test_a_users_text_stays_text(quickstart):
    hostile = "x\n```\n<script>alert(1)</script> [a](b) ![c](d) {{ 7*7 }} | *e* '''"
    recipe = quickstart.results["recipe"] | {"model_name_or_path": hostile, "train_file": hostile}
    card = ModelCard(model_card(quickstart.results | {"recipe": recipe}, hostile))
    html = MarkdownIt().render(card.text)
    assert not re.search(r"<script|<a |<em>|src=\"d\"", html)
    assert html.count("{{ 7*7 }}") >= 3
    assert card.data.model_name == hostile


def test_a_card_has_only_its_own_tasks_settings_in_plain_characters(quickstart):
    for folder in (quickstart.model, quickstart.corpus):
        text = (folder / "README.md").read_text()
        assert "&#" not in text and "2602.14814" in text.partition("## Citation")[2]
        assert not re.search("swap_probabilities|problem|automaton|full_spacing|train_file", text)
    assert "variables: 5" in (quickstart.model / "README.md").read_text()


def test_a_card_says_what_validation_showed(quickstart):
    def limits(**changes):
        return model_card(quickstart.results | changes, "org/model").partition("## Limits")[2]

    assert "fitted" not in limits() and "validated" not in limits()
    assert "not fitted" in limits(fitted=False) and "not validated" in limits(validation={})


def test_a_card_of_an_earlier_release_takes_the_new_name():
    folder = FIXTURES / "format-1/tasks/repl/finished"
    card = renamed((folder / "README.md").read_text(), "org/new")
    assert "repl/finished" not in card and ModelCard(card).data.model_name == "org/new"


def test_a_count_of_one_is_singular(tmp_path):
    train(tiny_recipe(max_train_steps=1, curriculum=[{"length": 1, "spacing": 1}]), tmp_path)
    text = (tmp_path / "README.md").read_text()
    assert "1 step on" in text and "at most 1 command " in text
    assert not re.search(r"(?<![\d.,])1 [a-z]+s\b", text)
