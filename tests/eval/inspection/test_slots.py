from statetrack.dataset_scripts.trace import marked_text
from statetrack.dataset_scripts.trained_on import TrainedOnText
from statetrack.eval import inspect_model
from support.interpreters import TOKENIZER, built, right_rules


def test_an_interpreters_slots_are_shown_after_each_line(tmp_path):
    model = built(right_rules())
    model.config.trained_on = TrainedOnText().record()
    branch = ">>> if a < b:\n...     a, c = c, a\n... else:\n...     c, b = b, c\n...\n"
    text = f">>> a = 0\n>>> b = 1\n>>> c = 1\n{branch}>>> print(a)\n1\n"
    trace = marked_text(text, [(len(text) - 2, len(text) - 1)], [()])
    (layer,) = inspect_model(model, TOKENIZER, tmp_path / "page.html", trace)["trace"]["slots"]

    assert [slot["named_by"] for slot in layer["slots"]] == [["a"], ["b"], ["c"], []]
    assert "".join(line["text"] for line in layer["lines"]) == text
    zero, one = "10", "01"
    assert [line["bits"] for line in layer["lines"][:5]] == [
        [zero, "", "", ""],
        [zero, one, "", ""],
        [zero, one, one, ""],
        [zero, one, one, one],
        [one, one, zero, one],
    ]
    assert '<img class="slots"' in (tmp_path / "page.html").read_text()
