"""The rule, and the exam that measures what it needs."""

import pytest

from statetrack import Answer, register_task
from statetrack.dataset_scripts import TraceSettings, WordSettings, generate_trace
from statetrack.dataset_scripts.task import find_task
from statetrack.eval.state_reveal_accuracy.formulas import count, figures
from statetrack.train import run_study
from statetrack.train.experiments import exam
from statetrack.train.experiments.verdict import horizon, horizon_text, judge
from support.studies import squeezed, study_file


def score(right, traces):
    found = figures(sum((count([index < right]) for index in range(traces)), start=count([True]) - count([True])))
    return {"length": 128, "traces": traces, "accuracy": right / traces, "interval": found["interval"]}


EARNED = {"length": 128, "trained": 32, "pretrained": False, "short": 1.0, "fresh": True, "guess": 0.5, "window": 0.5}


@pytest.mark.parametrize(
    ("right", "traces", "changes", "verdict", "reason"),
    [
        (997, 1000, {}, "tracks", ""),
        (3975, 4000, {}, "tracks", ""),
        (980, 1000, {}, "fails", ""),
        (2, 5, {}, "fails", ""),
        (990, 1000, {}, "undecided", "too few"),
        (297, 300, {}, "undecided", "too few"),
        (296, 300, {}, "undecided", "too few"),
        (999, 999, {}, "undecided", "too few"),
        (1000, 1000, {"trained": 33}, "undecided", "under 4 times"),
        (500, 1000, {"trained": 128}, "undecided", "under 4 times"),
        (1000, 1000, {"pretrained": True}, "undecided", "began from a model"),
        (1000, 1000, {"fresh": False}, "undecided", "that chose it"),
        (1000, 1000, {"guess": 0.97}, "undecided", "needs no tracking"),
        (950, 1000, {"guess": 1.0}, "undecided", "needs no tracking"),
        (1000, 1000, {"window": 0.97}, "undecided", "last 32 steps alone"),
        (1000, 1000, {"window": None}, "undecided", "nothing shows"),
        (1000, 1000, {"score": None}, "undecided", "no score at 128"),
        (500, 1000, {"short": 0.89}, "undecided", "did not learn the short case"),
        (500, 1000, {"short": None}, "undecided", "no score on the short case"),
    ],
)
def test_the_rule(right, traces, changes, verdict, reason):
    found = judge(EARNED | {"score": score(right, traces)} | changes)
    assert found.verdict == verdict and reason in found.reason and bool(found.reason) == bool(reason)


@pytest.mark.parametrize(("accuracy", "traces"), [(0.5, 250), (1, 1000), (0.995, 4000), (0.985, 4000), (0.99, 16_000)])
def test_a_borderline_score_gets_more_traces_up_to_a_limit(monkeypatch, accuracy, traces):
    monkeypatch.setattr(exam.Exam, "score", lambda self, split, length, n: score(round(accuracy * n), n))
    assert exam.Exam(None, None, None).settled_score("test", 128)["traces"] == traces


@pytest.mark.parametrize(
    ("accuracies", "text"),
    [
        ([1, 0.99, 0.98], "1,000"),
        ([1, 0.5, 1], "100"),
        ([1, 1, 1], "≥ 10,000"),
        ([0.9, 1, 1], "< 100"),
        ([1, 1], "1,000"),
    ],
)
def test_a_horizon_needs_every_shorter_length(accuracies, text):
    lengths = [100, 1000, 10_000]
    assert horizon_text(lengths, horizon(lengths, dict(zip(lengths, accuracies, strict=False)))) == text


@pytest.mark.parametrize(
    ("problem", "length", "expected"),
    [("parity", 128, 0.5), ("S5_point", 128, 0.2), ("S5", 32, 1), ("flip_flop", 128, 0.9373)],
)
def test_the_window_of_a_word_problem(problem, length, expected):
    """The flip-flop has no write in 32 steps with the chance (2⁻³² + (7/8)³² + (31/32)³²) / 3, and is then guessed."""
    assert exam.known_window(WordSettings(problem), length) == pytest.approx(expected, abs=0.035)


def test_a_spliced_trace_keeps_its_last_steps_and_its_answer_in_whole_lines():
    early, late = (generate_trace(TraceSettings(length=128, spacing=None), index=index) for index in (0, 1))
    spliced = exam._spliced(early, late, 128)
    lines = spliced.text.splitlines()
    assert lines[:90] == early.text.splitlines()[:90] and lines[-34:] == late.text.splitlines()[-34:]
    assert set(lines) <= set((early.text + late.text).splitlines())
    assert spliced.text[spliced.reveals[0].start : spliced.reveals[0].end] == late.values[0]


def bits(rng, length, spacing, kind):
    """`shown` prints its answer. `held` has it in its last write, which is rarely more than 32 steps back."""
    bit = 0
    for step in range(1, length + 1):
        if step == 1 or rng.random() < (0.2 if kind == "held" else 1):
            bit = rng.randrange(2)
            yield str(bit)
        else:
            yield rng.choice("abcdefgh")
        if step == length or (spacing and step % spacing == 0):
            yield from ("=", Answer(bit, choices="01"), "\n")


def test_an_answer_that_is_shown_is_found_without_a_model():
    register_task("bits", kind="shown")(bits)
    assert exam.best_guess(find_task("bits").Settings(), 128) == 1
    assert exam.best_guess(find_task("bits").Settings(kind="held"), 128) < 0.8


def test_a_perfect_model_tracks_only_where_the_test_needs_it(tmp_path, in_process):
    register_task("bits", kind="held")(bits)
    shared = {"max_train_steps": 250, "tokens_per_step": 512, "test_traces": 5, "validation_traces": 8}
    shared |= {"curriculum": [{"length": 4, "spacing": 1}, {"length": 32, "spacing": 1}], "max_stage_steps": 50}
    shared |= {"model": {"hidden_size": 16, "num_hidden_layers": 1}, "test_lengths": [4, 32, 128], "loss": "reveals"}
    parity = shared | {"recipe": "s3-words", "problem": "parity", "optimizer": "muon", "weight_decay": 0.2}
    parity |= {"model": {"hidden_size": 32, "num_hidden_layers": 1, "intermediate_size": 4}, "max_train_steps": 300}
    tasks = {"bits": shared, "parity": parity, "near": parity}
    models = {"gru": None, "quick": {"model_type": "gru", "model": {"timescale": 0.5}}}
    fields = {"tasks": tasks, "models": models, "seeds": [0], "report_length": 4, "learning_rates": [0.02]}
    fields["models_for"] = {"bits": ["gru"], "parity": ["quick"], "near": ["quick"]}
    file = study_file(tmp_path, **fields, report_verdicts=True, verdict_lengths={"near": 64})
    held, parity, near = (row["runs"][0] for row in run_study(file, tmp_path / "out", jobs=1)["rows"])
    assert [run["evidence"]["score"]["accuracy"] for run in (held, parity)] == pytest.approx([1, 1], abs=0.003)
    assert (parity["verdict"], parity["evidence"]["score"]["traces"]) == ("tracks", 1000)
    assert (held["verdict"], near["verdict"]) == ("undecided", "undecided") and "under 4 times" in near["reason"]
    assert "the last 32 steps alone give" in squeezed(tmp_path / "out/table.md") and held["evidence"]["window"] > 0.99
