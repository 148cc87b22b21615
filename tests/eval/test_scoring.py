import itertools
import re

import pytest
import torch
import torch.nn.functional as F
from transformers import GPT2Config, GPT2LMHeadModel
from transformers.modeling_outputs import CausalLMOutput

from statetrack.dataset_scripts import TraceSettings, build_tokenizer, parse_transcript, stream_traces
from statetrack.errors import InputError, StateTrackError
from statetrack.eval import greedy, load_model, score

TOKENIZER = build_tokenizer()
TRACE = parse_transcript(">>> a, b = 12, 3\n>>> a\n12\n>>> a, b = b, a\n>>> b\n12\n>>> a\n3\n", "mine.txt")


class Parrot(GPT2LMHeadModel):
    """Predicts a fixed text position by position, whatever it is shown."""

    def __init__(self, text, context=1000):
        super().__init__(GPT2Config(vocab_size=len(TOKENIZER), n_embd=4, n_layer=1, n_head=1, n_positions=context))
        self.script = torch.tensor(TOKENIZER(text).input_ids[1:] + [0] * 99)

    def forward(self, input_ids, use_cache):
        return CausalLMOutput(logits=F.one_hot(self.script[: input_ids.shape[1]].expand(input_ids.shape)).float())


def take(count, **settings):
    return list(itertools.islice(stream_traces(TraceSettings(**settings), split="test"), count))


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("a", "x", None),  # only values count
        ("\n3\n", "\n3.", None),
        ("\n3\n", "\n4\n", "4"),
        ("\n3\n", "\n31", "31"),  # a further digit
        ("b\n12", "b\n13", "13"),
        ("b\n12", "b\n1\n", "1\n"),
    ],
)
def test_a_reveal_is_right_only_if_the_whole_value_is(old, new, said):
    scores = score(Parrot(TRACE.text.replace(old, new)), TOKENIZER, [TRACE], raw=True, show_wrong=5)
    assert [wrong["predicted"] for wrong in scores["wrong"]] == ([said] if said else [])
    assert scores["reveal_accuracy"] == (2 / 3 if said else 1)


def test_every_figure():
    scores = score(Parrot(TRACE.text.replace("b\n12", "b\n32")), TOKENIZER, [TRACE], raw=True, show_wrong=5)
    del scores["interval"]
    assert scores == {
        "reveal_accuracy": 2 / 3,
        "final_accuracy": 1,
        "trace_accuracy": 0,
        "reveals": 3,
        "traces": 1,
        "chance": 0.5,
        "shortcut_accuracy": 1 / 3,
        "skipped": 0,
        "by_position": [{"commands": 0, "reveals": 1, "accuracy": 1}, {"commands": 1, "reveals": 2, "accuracy": 0.5}],
        "notes": [],
        "wrong": [
            {"source": "mine.txt", "line": 6, "commands": 1, "variable": "b", "expected": "12", "predicted": "3"}
        ],
    }


def test_a_long_trace_is_refused_or_skipped_but_never_cut():
    model, long = Parrot(TRACE.text, context=50), take(1)
    with pytest.raises(InputError, match="context is 50"):
        score(model, TOKENIZER, [TRACE, *long], raw=True)
    scores = score(model, TOKENIZER, [TRACE, *long], raw=True, skip_too_long=True)
    assert (scores["traces"], scores["skipped"], scores["reveal_accuracy"]) == (1, 1, 1)
    with pytest.raises(InputError, match="every trace is longer"):
        score(model, TOKENIZER, long, skip_too_long=True)


def right_by_generation(model, tokenizer, trace, reveal):
    """The metric's definition, with nothing batched and no offsets."""
    prompt = trace.text[: reveal.start]
    prompt = prompt if tokenizer.tokenize(" 1")[0] == "Ġ" else prompt.rstrip(" ")
    inputs = tokenizer(prompt, return_tensors="pt")
    said = tokenizer.decode(model.generate(**inputs, max_new_tokens=2, do_sample=False)[0], skip_special_tokens=True)
    return bool(re.match(re.escape(trace.text[: reveal.end]) + r"(?!\d)", said))


@pytest.mark.parametrize("which", ["ours", "distilgpt2"])
def test_agrees_with_generate(request, quickstart, which):
    ours = which == "ours"
    model, tokenizer = load_model(quickstart.model if ours else request.getfixturevalue(which))
    traces = (
        take(10, length=1500, spacing=750) + take(3)
        if ours
        else take(8, variables=2, length=3, spacing=1, random_spacing=True)
    )
    right = [right_by_generation(model, tokenizer, trace, reveal) for trace in traces for reveal in trace.reveals]
    assert 0 < sum(right) < len(right)
    assert score(model, tokenizer, traces)["reveal_accuracy"] == sum(right) / len(right)


def test_pieces_and_batches_change_nothing(quickstart, monkeypatch):
    model, tokenizer = load_model(quickstart.model)
    traces = take(6, length=900, spacing=300, random_spacing=True) + take(6, length=3)
    whole = score(model, tokenizer, traces, show_wrong=99)
    sizes = []
    model.register_forward_pre_hook(lambda _, arguments: sizes.append(arguments[0].numel()))
    monkeypatch.setattr(greedy, "TOKENS_AT_ONCE", 333)
    assert score(model, tokenizer, traces, show_wrong=99) == whole
    assert whole["wrong"] and max(sizes) == 333


def test_a_broken_model_gets_no_score(quickstart):
    model, tokenizer = load_model(quickstart.model)
    model.model.norm.weight.data[0] = torch.nan
    with pytest.raises(StateTrackError, match="not finite"):
        score(model, tokenizer, take(1))
