import math

import evaluate
import pytest
import torch

from statetrack.dataset_scripts import PfsaSettings, generate_trace, load_automaton
from statetrack.eval import METRIC_PATH, load_model, score
from statetrack.eval.scoring import greedy
from statetrack.train import load_recipe
from statetrack.train.loop.models import starting_model
from support.paths import ROOT
from support.pfsa import maybe, session

TRACES = [generate_trace(PfsaSettings(3, length), index=length) for length in (0, 3, 9)]


@pytest.fixture
def untrained():
    torch.manual_seed(0)
    return starting_model(load_recipe("s3-belief"))


@torch.no_grad()
def chances(model, tokenizer, trace, space=""):
    """Of every value at each reveal, from a pass of its own."""
    for reveal, exact in zip(trace.reveals, trace.probabilities, strict=True):
        ids = tokenizer(trace.text[: reveal.start - len(space)], return_tensors="pt").input_ids
        q = model(ids).logits[0, -1].double().softmax(-1)
        yield {value: q[tokenizer(space + value).input_ids[-1]].item() for value in exact}


def divergence(traces, predicted):
    terms = [
        sum(p * math.log(p / q[value]) for value, p in exact.items())
        for trace, each in zip(traces, predicted, strict=True)
        for exact, q in zip(trace.probabilities, each, strict=True)
    ]
    return sum(terms) / len(terms)


@pytest.mark.parametrize("piece", [8192, 50])
def test_excess_log_loss_is_the_divergence_over_the_whole_vocabulary(untrained, monkeypatch, piece):
    monkeypatch.setattr(greedy, "TOKENS_AT_ONCE", piece)
    predicted = [list(chances(*untrained, trace)) for trace in TRACES]
    scores = score(*untrained, TRACES)
    assert scores["excess_log_loss"] == pytest.approx(divergence(TRACES, predicted), abs=1e-5)
    by_position = sum(each["excess_log_loss"] * each["reveals"] for each in scores["by_position"])
    assert by_position / scores["reveals"] == pytest.approx(scores["excess_log_loss"])

    values = [trace.values for trace in TRACES]
    exact = [trace.probabilities for trace in TRACES]
    metric = evaluate.load(METRIC_PATH).compute(
        predictions=values, references=values, exact_probabilities=exact, predicted_probabilities=predicted
    )
    for name in ("excess_log_loss", "filter_accuracy"):
        assert metric[name] == pytest.approx(scores[name], abs=1e-5)


def test_with_a_byte_pair_tokenizer(distilgpt2):
    model, tokenizer = load_model(distilgpt2)
    expected = divergence(TRACES[:2], [list(chances(model, tokenizer, trace, " ")) for trace in TRACES[:2]])
    assert score(model, tokenizer, TRACES[:2])["excess_log_loss"] == pytest.approx(expected, abs=1e-4)


def test_the_ceiling_and_chance(untrained):
    trace = session("a, b, c = 0, 1, 2", maybe("a", "b"), "a 1", "b 0", maybe("b", "c", 0.25), "c 0")
    scores = score(*untrained, [trace])
    assert scores["filter_accuracy"] == pytest.approx((0.5 + 1 + 0) / 3)
    entropy = math.log(2) - 0.25 * math.log(0.25) - 0.75 * math.log(0.75)
    assert scores["chance_excess_log_loss"] == pytest.approx(math.log(3) - entropy / 3)
    assert "excess_log_loss" not in score(*untrained, [session("a = 1", "a 1")])


def test_words_are_scored_as_the_digits_that_stand_for_them(untrained):
    model, tokenizer = untrained
    words = session("x, y = 'tea', 'milk'", maybe("x", "y", 0.25), "x milk")
    exact = words.probabilities[0]
    start = len(tokenizer(words.text[: words.reveals[0].start]).input_ids)
    expected = 0
    for value, p in exact.items():  # as they stand, each is several tokens
        ids = tokenizer(words.text[: words.reveals[0].start] + value, return_tensors="pt").input_ids
        terms = model(ids).logits[0, :-1].log_softmax(-1).gather(1, ids[0, 1:, None])
        expected += p * (math.log(p) - terms[start - 1 :].sum().item())
    assert score(model, tokenizer, [words], raw=True)["excess_log_loss"] == pytest.approx(expected, abs=1e-4)

    form = {"variables": 3, "swaps": True, "permutations": False, "digits": 1}
    model.config.trained_on = form | {"probabilistic": True, "unobserved": [0.25], "fixed_start": True}
    digits = session("from random import random", "a = 0", "b = 1", "c = 2", maybe("a", "b", 0.25), "a 1")
    expected = divergence([digits], [list(chances(model, tokenizer, digits))])
    scores = score(model, tokenizer, [words])
    assert scores["excess_log_loss"] == pytest.approx(expected, abs=1e-5)
    assert not any(note.startswith("Warning") for note in scores["notes"])
    assert "never saw" in score(model, tokenizer, TRACES)["notes"][-1]

    weather = generate_trace(PfsaSettings(automaton=load_automaton(ROOT / "examples/weather.yaml")))
    numbered = generate_trace(PfsaSettings(automaton=weather.automaton.in_digits))
    scores = score(model, tokenizer, [weather])
    assert scores["excess_log_loss"] == pytest.approx(divergence([numbered], [list(chances(*untrained, numbered))]))
    assert "another automaton" in scores["notes"][-1]


@pytest.mark.parametrize(
    "given",
    [
        {"predicted_probabilities": [[{"1": 1.0}]]},
        {"exact_probabilities": [[{"1": 0.5}]]},
        {"exact_probabilities": [[{1: 1.0}]]},
        {"exact_probabilities": [[{"1": 1.0}]], "predicted_probabilities": [[{"1": -0.2}]]},
        {"exact_probabilities": [[{"1": 1.0}]], "predicted_probabilities": [[]]},
    ],
)
def test_the_metric_refuses_what_are_not_probabilities(given):
    with pytest.raises(ValueError, match="probabilities"):
        evaluate.load(METRIC_PATH).compute(predictions=[["1"]], references=[["1"]], **given)
