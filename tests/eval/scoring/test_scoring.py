import doctest
import itertools
import re
import statistics

import pytest
import torch
import torch.nn.functional as F
from transformers import BertConfig, BertLMHeadModel, GPT2Config, GPT2LMHeadModel
from transformers.modeling_outputs import CausalLMOutput

from statetrack.dataset_scripts import TraceSettings, build_tokenizer, parse_transcript, stream_traces
from statetrack.dataset_scripts.trace import marked_text
from statetrack.errors import InputError, StateTrackError
from statetrack.eval import load_model, score
from statetrack.eval.scoring import greedy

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
        ("\n3\n", "\n3.5", "3.5"),
        ("\n3\n", "\n3/4", "3/4"),
        ("b\n12", "b\n13", "13"),
        ("b\n12", "b\n1\n", "1\n"),
    ],
)
def test_a_reveal_is_right_only_if_the_whole_value_is(old, new, said):
    scores = score(Parrot(TRACE.text.replace(old, new)), TOKENIZER, [TRACE], raw=True, show_wrong=5)
    assert [wrong["predicted"] for wrong in scores["wrong"]] == ([said] if said else [])
    assert scores["reveal_accuracy"] == (2 / 3 if said else 1)


def marked(text, choices=()):
    """The answers stand in braces."""
    found = list(re.finditer("{(.*?)}", text, re.DOTALL))
    spans = [(each.start() - 2 * count, each.end() - 2 * count - 2) for count, each in enumerate(found)]
    return marked_text(re.sub("[{}]", "", text), spans, [choices] * len(spans))


@pytest.mark.parametrize(
    ("true", "choices", "said", "wrong"),
    [
        ("x {6} {3}\n", "36", "x 6 3\n", []),
        ("x {6} {3}\n", "36", "x 6 6\n", ["6"]),
        ("x {6} {3}\n", "36", "x 3 3\n", ["3"]),
        ("x {0}{1}{1}\n", "01", "x 011\n", []),
        ("x {0}{1}{1}\n", "01", "x 001\n", ["0"]),
        ("x {1}. y {2}.\n", "12", "x 1. y 2.\n", []),
        ("x {1}. y {2}.\n", "12", "x 1.5y 2.5", ["1.5", "2.5"]),
        ("x {1},{2}\n", "12", "x 1,2\n", []),
        ("x {New}\n", (), "x New York", ["New Y"]),
        ("x {[1]}\n", (), "x [1], 2", ["[1], "]),
        ("x {a\nb}\n", (), "x a\nb\n", []),
        ("x {a\nb}\n", (), "x a\nc\n", ["a\nc"]),
        ("x {go}\n", ("go", "go left"), "x go left", ["go left"]),
        ("x {go}\n", ("go", "go left"), "x go now\n", []),
        ("x {go} now", ("go", "go left"), "x go left", ["go left"]),
        ("x {go} now", ("go", "go left"), "x go now", []),
    ],
)
def test_each_answer_is_judged_to_its_end(true, choices, said, wrong):
    scores = score(Parrot(said), TOKENIZER, [marked(true, choices)], show_wrong=5)
    assert [each["predicted"] for each in scores["wrong"]] == wrong


def test_several_reveals_on_a_line_of_a_transcript():
    trace = parse_transcript(">>> a, b = 6, 3\n>>> a, b\n(6, 3)\n")
    assert score(Parrot(trace.text), TOKENIZER, [trace], raw=True)["reveal_accuracy"] == 1
    assert score(Parrot(trace.text.replace("3)", "6)")), TOKENIZER, [trace], raw=True)["reveal_accuracy"] == 0.5


def test_a_transcripts_value_is_not_the_start_of_another():
    trace = parse_transcript(">>> a, b = 'tea', 'tea pot'\n>>> print(a)\ntea\n")
    for said, accuracy in (("tea\n", 1), ("tea pot", 0)):
        model = Parrot(trace.text.removesuffix("tea\n") + said)
        assert score(model, TOKENIZER, [trace], raw=True)["reveal_accuracy"] == accuracy


def test_baselines_of_marked_text():
    text = "x {a} {a} {a} {b} {c} {c} {c} {d}\n"
    model = Parrot("x")
    assert "chance" not in score(model, TOKENIZER, [marked(text), marked(text, "abcd")])
    scores = score(model, TOKENIZER, [marked(text, "abcd")])
    assert (scores["chance"], scores["shortcut_accuracy"]) == (1 / 4, 4 / 8)  # the answer before
    assert score(model, TOKENIZER, [marked("x {a} {b} {a} {c} {a}\n")])["shortcut_accuracy"] == 3 / 5  # the commonest


def test_chance_names_the_commonest_value():
    trace = parse_transcript(">>> a, b, c, d = 1, 1, 1, 2\n>>> a\n1\n")
    assert score(Parrot("x"), TOKENIZER, [trace])["chance"] == 3 / 4


def test_a_pretrained_model_on_the_doctests_of_statistics(distilgpt2, cli):
    outputs = [each for test in doctest.DocTestFinder().find(statistics) for each in test.examples if each.want]
    scores = cli("eval", distilgpt2, statistics.__file__, "--trust_outputs", "--json").json
    whole = [each for each in outputs if "..." not in each.want]
    assert len(outputs) > scores["reveals"] == len(whole) > 30 and "chance" not in scores


def test_an_answer_that_nothing_precedes_is_refused(distilgpt2):
    with pytest.raises(InputError, match="no token before it"):
        score(*load_model(distilgpt2), [marked("{a} b")])


@pytest.mark.parametrize("is_decoder", [False, True])
def test_an_encoder_is_neither_scored_nor_fine_tuned(tmp_path, cli, is_decoder):
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    BertLMHeadModel(BertConfig(vocab_size=len(TOKENIZER), is_decoder=is_decoder, **sizes)).save_pretrained(
        tmp_path / "m"
    )
    TOKENIZER.save_pretrained(tmp_path / "m")
    (tmp_path / "a.txt").write_text(TRACE.text)
    quickly = ("--max_train_steps", 1, "--test_lengths", "--validation_traces", 1, "--output_dir", tmp_path / "run")
    for run in (
        cli("eval", tmp_path / "m", tmp_path / "a.txt"),
        cli("train", "--model_name_or_path", tmp_path / "m", *quickly),
    ):
        assert (run.status, "is not causal" in run.err) == ((0, False) if is_decoder else (1, True))


def test_every_figure():
    scores = score(Parrot(TRACE.text.replace("b\n12", "b\n32")), TOKENIZER, [TRACE], raw=True, show_wrong=5)
    del scores["interval"], scores["log_loss"]
    assert scores == {
        "reveal_accuracy": 2 / 3,
        "final_accuracy": 1,
        "trace_accuracy": 0,
        "reveals": 3,
        "traces": 1,
        "chance": 0.5,
        "shortcut_accuracy": 1 / 3,
        "answers_in_play": 1,  # the wrong answer, 3, is the other variable's value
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
