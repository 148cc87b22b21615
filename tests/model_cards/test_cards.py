import re

from huggingface_hub import DatasetCard, ModelCard
from markdown_it import MarkdownIt

from statetrack.model_cards.cards import model_card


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
