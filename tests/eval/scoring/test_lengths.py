import itertools
from dataclasses import replace

import pytest
import torch
from transformers import GPT2Config, GPT2LMHeadModel

from statetrack.dataset_scripts import PfsaSettings, TraceSettings, WordSettings, build_tokenizer, stream_traces
from statetrack.dataset_scripts.encoding import Encoder
from statetrack.dataset_scripts.task import PlannedTest, find_task, task_of
from statetrack.eval import score
from statetrack.eval.scoring.lengths import score_lengths
from statetrack.eval.standing import validation_figures
from statetrack.modeling.checks.conformance import small_model

TOKENIZER = build_tokenizer()


def take(count, settings, split="test"):
    return list(itertools.islice(stream_traces(settings, split=split), count))


def plan(settings, *lengths):
    return task_of(settings).tests(settings, lengths)


@pytest.fixture
def model():
    return small_model("gru", vocab_size=len(TOKENIZER))


def test_each_test_has_the_scores_of_its_splits_first_traces(model):
    planned = [*plan(TraceSettings(3), 2), PlannedTest("spaced", TraceSettings(3, length=4, spacing=2))]
    tests = score_lengths(model, TOKENIZER, planned, 7).tests
    assert [(test["length"], test.get("spacing")) for test in tests] == [(2, None), (4, 2)]
    for test, (split, settings, _) in zip(tests, planned, strict=True):
        scores = score(model, TOKENIZER, take(7, settings, split))
        assert all(test[name] == scores[name] for name in ("reveals", "interval", "shortcut_accuracy"))
    assert len(score_lengths(model, TOKENIZER, planned, 7, floor=0.9).tests) == 1


def test_a_stream_is_reported_in_parts(model):
    tests = score_lengths(model, TOKENIZER, plan(PfsaSettings(3), 6)[:1], 2, parts=[2, 6]).tests
    assert [(test["first"], test["length"]) for test in tests] == [(0, 2), (3, 6)]


def test_a_length_is_never_scored_on_the_traces_that_fit():
    planned = plan(find_task("programs").Settings(), 1, 12)
    sizes = [Encoder(TOKENIZER)(trace).spans[-1][1] for trace in take(9, planned[1].settings, planned[1].split)]
    assert min(sizes) < max(sizes)
    config = GPT2Config(vocab_size=len(TOKENIZER), n_embd=4, n_layer=1, n_head=1, n_positions=max(sizes) - 1)
    tests, left_out, _ = score_lengths(GPT2LMHeadModel(config), TOKENIZER, planned, 9)
    assert [test["length"] for test in tests] == [1]
    assert left_out == ["Length 12 is left out, since it is beyond the model's context."]


def test_logits_that_are_not_finite_give_no_score(model):
    model.model.norm.weight.data[0] = torch.nan
    tests, left_out, _ = score_lengths(model, TOKENIZER, plan(TraceSettings(), 1), 2)
    assert not tests and "not finite" in left_out[0]


@pytest.mark.parametrize("settings", [TraceSettings(3, digits=2), PfsaSettings(3), WordSettings("S3")])
@torch.no_grad()
def test_the_log_loss_is_that_of_the_true_answers(settings):
    task = task_of(settings)
    tokenizer = task.tokenizer(settings, "syntax")
    model = small_model("gru", vocab_size=len(tokenizer))
    model.config.trained_on = task.trained_on(settings).record()
    traces = take(3, replace(settings, length=4, spacing=1))
    losses = []
    for encoded in map(Encoder(tokenizer), traces):
        surprise = -model(torch.tensor([encoded.ids])).logits[0].log_softmax(-1)
        for index, (start, end) in enumerate(encoded.spans):
            true = [encoded.labels[index]] if encoded.labels else encoded.ids[start:end]
            losses.append(surprise[range(start - 1, end - 1), true].sum().item())
    scores = score(model, tokenizer, traces, raw=True)
    assert scores["log_loss"] == pytest.approx(sum(losses) / len(losses), rel=1e-3)
    assert validation_figures({"validation": scores})["validation_loss"] == {"validation": scores["log_loss"]}
