import json
import random
from pathlib import Path

import pytest

from statetrack.dataset_scripts import TraceSettings, build_tokenizer, generate_trace
from statetrack.errors import InputError
from statetrack.eval import compare_predictions, score, sweep_lengths
from statetrack.eval.comparison import Pair, difference
from statetrack.eval.predictions import read_predictions, writing_predictions
from statetrack.modeling.checks.conformance import small_model

TOKENIZER = build_tokenizer()
TRACES = [generate_trace(TraceSettings(length=4, spacing=2), index=index) for index in range(10)]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(name, traces, is_right=lambda trace, index: True):
    with writing_predictions(name, overwrite=False) as lines:
        for trace in traces:
            lines.add(trace, [{"predicted": "", "right": is_right(trace, i)} for i in range(len(trace.reveals))])
    return name


def test_predictions_add_up_to_the_scores():
    first, second = (small_model(kind, vocab_size=len(TOKENIZER)) for kind in ("gru", "lstm"))
    ours = score(first, TOKENIZER, TRACES, choices=True, predictions="a.jsonl", show_wrong=99)
    theirs = score(second, TOKENIZER, TRACES[::-1], choices=True, predictions="b.jsonl")
    lines = read_predictions(Path("a.jsonl"))
    assert [each["expected"] for each in lines] == [value for trace in TRACES for value in trace.values]
    assert [each["text"] for each in lines if "text" in each] == [trace.text for trace in TRACES]
    assert [each["predicted"] for each in lines if not each["right"]] == [each["predicted"] for each in ours["wrong"]]
    found = compare_predictions("a.jsonl", "b.jsonl", choices=True)
    assert (found["first_accuracy"], found["second_accuracy"]) == (ours["choice_accuracy"], theirs["choice_accuracy"])
    with pytest.raises(InputError, match="exists"):
        score(first, TOKENIZER, TRACES, predictions="a.jsonl")


def test_a_sweeps_predictions_have_its_lengths(cli):
    from statetrack.dataset_scripts.task import as_settings

    model = small_model("gru", vocab_size=len(TOKENIZER))
    sweep_lengths(model, TOKENIZER, [3, 5], as_settings("programs"), traces=4, predictions="a.jsonl")
    found = cli("compare", "a.jsonl", "a.jsonl", "--json").json
    assert [(each["length"], each["traces"]) for each in found["by_length"]] == [(3, 4), (5, 4)]
    assert found["difference"] == 0 and found["interval"][0] < 0 < found["interval"][1]


def test_reveals_are_paired_whatever_their_order(cli):
    traces = [*TRACES, TRACES[0]]
    written("a.jsonl", traces, lambda trace, index: trace is not TRACES[1])
    written("b.jsonl", traces[::-1], lambda trace, index: trace is not TRACES[1] and index == 0)
    found = compare_predictions("a.jsonl", "b.jsonl")
    assert (found["difference"], found["only_first"], found["only_second"], found["traces"]) == (10 / 22, 10, 0, 11)
    assert [(each["length"], each["difference"]) for each in found["by_length"]] == [(2, 0), (4, 10 / 11)]
    assert "+0.455" in cli("compare", "a.jsonl", "b.jsonl").out


def test_many_lengths_are_put_in_ranges():
    written("a.jsonl", [generate_trace(TraceSettings(length=30, spacing=1))])
    ranges = [(each["shortest"], each["length"]) for each in compare_predictions("a.jsonl", "a.jsonl")["by_length"]]
    assert ranges == [(1, 1), (2, 2), (3, 4), (5, 8), (9, 16), (17, 30)]


@pytest.mark.parametrize("others", [TRACES[1:], [*TRACES, TRACES[0]], [TRACES[1], *TRACES[1:]]])
def test_files_of_different_traces_are_refused(others):
    with pytest.raises(InputError, match="different traces"):
        compare_predictions(written("a.jsonl", TRACES), written("b.jsonl", others))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: "", "no predictions"),
        (lambda text: text[:-9], "line 20"),
        (lambda text: text * 2, "line 21 repeats"),
        (lambda text: text.replace("true", '"no"'), "right: Input should be a valid boolean"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 2'), "upgrade"),
        (lambda text: json.dumps({"text": "a row of data"}), "Field required"),
    ],
)
def test_a_damaged_file_is_refused(change, cause):
    Path("b.jsonl").write_text(change(Path(written("a.jsonl", TRACES)).read_text()))
    with pytest.raises(InputError, match=cause):
        compare_predictions("a.jsonl", "b.jsonl")


@pytest.mark.parametrize("sizes", [[1], [8], [1, 1, 4, 16]])
@pytest.mark.parametrize(("only_first", "only_second"), [(0.03, 0), (0.1, 0.1), (0.4, 0.1), (0.9, 0)])
def test_the_interval_covers_the_true_difference(sizes, only_first, only_second):
    """All the reveals of a trace go the same way, which an interval over reveals would not survive."""
    rng = random.Random(0)
    intervals = []
    for _ in range(300):
        draws = [(rng.random(), rng.choice(sizes)) for _ in range(40)]
        traces = [[Pair(at, 0, u < only_first, u > 1 - only_second)] * size for at, (u, size) in enumerate(draws)]
        intervals.append(difference([pair for trace in traces for pair in trace])["interval"])
    assert sum(low <= only_first - only_second <= high for low, high in intervals) >= 0.92 * len(intervals)


def test_pairing_finds_a_small_steady_lead():
    """Scores of 0.53 and 0.50 on 400 traces each would not be told apart."""
    low, high = difference([Pair(at, 0, at < 212, at < 200) for at in range(400)])["interval"]
    assert 0.01 < low < 0.03 < high < 0.05
