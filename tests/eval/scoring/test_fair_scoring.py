"""Choices, examples, chat templates and sweeps, each against a plain computation."""

import copy
import itertools
import json
import random

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from statetrack.cli import build_parser
from statetrack.dataset_scripts import (
    TraceSettings,
    WordSettings,
    build_tokenizer,
    generate_trace,
    read_traces,
    stream_traces,
)
from statetrack.dataset_scripts.task import find_task
from statetrack.dataset_scripts.trace import marked_text
from statetrack.errors import InputError
from statetrack.eval import load_model, score, sweep_lengths
from statetrack.eval.scoring import greedy, questions
from statetrack.eval.scoring.scores import Asking, answered
from statetrack.modeling.checks.conformance import small_model
from support.language_models import chat_tokenizer

TOKENIZER = build_tokenizer()
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}"
    "{{ '[assistant]' if add_generation_prompt }}"
)


def take(count, settings):
    return list(itertools.islice(stream_traces(settings, split="test"), count))


@pytest.fixture
def model():
    return small_model("gru", vocab_size=len(TOKENIZER))


@pytest.fixture(scope="module")
def pretrained(distilgpt2):
    return load_model(distilgpt2)


@torch.no_grad()
def plainly_chosen(model, tokenizer, trace):
    """Scores the whole text up to each value in play, which shares nothing with the code under test."""
    for index, reveal in enumerate(trace.reveals):
        values = set(map(str, trace.choices(index)))
        chances = {}
        rows = {value: tokenizer(trace.text[: reveal.start] + value).input_ids for value in values}
        for value, row in rows.items():
            ids = torch.tensor([row])
            terms = model(ids).logits[0, :-1].log_softmax(-1).gather(1, ids[0, 1:, None])
            chances[value] = terms.double().sum().exp().item()
        for value in sorted(values, key=len, reverse=True):
            longer = [other for other in values - {value} if rows[other][: len(rows[value])] == rows[value]]
            chances[value] -= sum(chances[other] for other in longer)
        yield max(chances, key=chances.get) == reveal.value


WORDS = marked_text("light: on, then: only once\n", [(7, 9), (17, 26)], [["on", "off", "only once"]] * 2)
TRACES = [
    *take(3, TraceSettings(3, length=2, spacing=1)),
    *take(4, TraceSettings(4, length=1, spacing=1, digits=3, repeats=True)),
    *take(1, find_task("programs").Settings(length=2, spacing=1, construct="copies")),
    WORDS,
]


@pytest.mark.parametrize("kind", ["ours", "byte pairs"])
def test_choices_are_those_of_a_plain_computation(kind, model, request):
    model, tokenizer = (model, TOKENIZER) if kind == "ours" else request.getfixturevalue("pretrained")
    expected = [list(plainly_chosen(model, tokenizer, trace)) for trace in TRACES]
    assert [each.chosen for each in answered(model, tokenizer, TRACES, Asking(raw=True, choices=True))] == expected
    hits = list(itertools.chain(*expected))
    with_choices, without = (score(model, tokenizer, TRACES, raw=True, choices=flag) for flag in (True, False))
    assert 0 < with_choices.pop("choice_accuracy") == sum(hits) / len(hits) < 1
    assert with_choices.pop("choice_interval") and with_choices | {"notes": []} == without | {"notes": []}


def many_answers(count):
    rng = random.Random(0)
    values = rng.choices(["on", "off", "only"], k=count)
    ends = itertools.accumulate(len(f"get {value}; ") for value in values)
    spans = [(end - 2 - len(value), end - 2) for end, value in zip(ends, values, strict=True)]
    return marked_text("".join(f"get {value}; " for value in values), spans, [["on", "off", "only"]] * count)


@pytest.mark.parametrize("kind", ["gru", "transformer", "llama"])
def test_choices_read_a_long_trace_once(kind, monkeypatch):
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    stock = AutoConfig.for_model("llama", vocab_size=len(TOKENIZER), initializer_range=0.5, **sizes)
    model = AutoModelForCausalLM.from_config(stock) if kind == "llama" else small_model(kind, vocab_size=len(TOKENIZER))
    trace, read, losses = many_answers(20), [], []
    model.register_forward_pre_hook(lambda _, given: read.append(given[0].numel()))
    monkeypatch.setattr(questions, "is_likeliest", lambda each: losses.extend(each) or True)
    for far in (10**9, 0):
        monkeypatch.setattr(greedy, "FAR", far)
        read.clear()
        list(answered(model, TOKENIZER, [trace], Asking(choices=True)))
    assert len(losses) == 120 and losses[60:] == pytest.approx(losses[:60], abs=1e-3)
    assert sum(read) < 4 * len(trace.text)


def test_a_tie_among_choices_is_no_hit(model):
    model.lm_head.weight.data.zero_()
    assert score(model, TOKENIZER, TRACES[:3], choices=True)["choice_accuracy"] == 0


def test_choices_of_a_word_problem():
    settings = WordSettings("S3", length=9)
    task = find_task("word_problem")
    tokenizer = task.tokenizer(settings, "syntax")
    model = small_model("gru", vocab_size=len(tokenizer))
    model.config.trained_on = task.trained_on(settings).record()
    model.lm_head.weight.data[:3] = 0  # the special tokens, so that it nearly always names an element
    scores = score(model, tokenizer, take(20, settings), choices=True)
    assert (
        scores["reveal_accuracy"]
        <= scores["choice_accuracy"]
        <= scores["reveal_accuracy"] + 1 - scores["answers_in_play"]
    )
    with pytest.raises(InputError, match="word problem"):
        score(model, tokenizer, take(20, settings), num_fewshot=1)


def test_choices_need_values_in_play(model):
    with pytest.raises(InputError, match="no values in play"):
        score(model, TOKENIZER, [marked_text("x is 3\n", [(5, 6)], [[]])], choices=True)


def test_a_model_that_never_answers_with_a_value_gets_a_note(pretrained):
    traces = take(12, TraceSettings(3, length=1, spacing=None))
    alone, taught = (score(*pretrained, traces, num_fewshot=shots) for shots in (0, 4))
    assert (alone["reveal_accuracy"], alone["answers_in_play"]) == (0, 0) and "Only 0% of" in alone["notes"][0]
    assert taught["answers_in_play"] > 0 and taught["reveals"] == 12


def shown(model, tokenizer, traces, **asking):
    prompted = [each.shown.trace for each in answered(model, tokenizer, traces, Asking(**asking))]
    for trace, original in zip(prompted, traces, strict=True):
        assert [trace.text[reveal.start : reveal.end] for reveal in trace.reveals] == original.values
    return [trace.text for trace in prompted]


def test_examples_stand_before_the_trace(model):
    traces = [marked_text(f"{name} is 1\n", [(5, 6)], [[]]) for name in "ab"]
    assert shown(model, TOKENIZER, traces, num_fewshot=1) == ["b is 1\n\na is 1\n", "a is 1\n\nb is 1\n"]


@pytest.mark.parametrize(
    ("finished", "opening", "expected"),
    [
        ("", "{{ '<think></think>' if enable_thinking is false else '<think>' }}", "<think></think>"),
        ("", "<think>\n", "<think>\n</think>\n\n"),
        ("", "[THINK]", "[THINK][/THINK]\n\n"),
        ("", "◁think▷", "◁think▷◁/think▷\n\n"),
        ("", "<|START_THINKING|><|END_THINKING|>", "<|START_THINKING|><|END_THINKING|>"),
        ("<think></think>", "<think>", "<think></think>"),
        ("<channel>final:", "", "<channel>final:"),
    ],
)
def test_no_answer_is_scored_inside_a_thought(model, finished, opening, expected):
    tokenizer = copy.deepcopy(TOKENIZER)
    turn = "[{{ m.role }}]{% if m.role == 'assistant' %}" + finished + "{% endif %}{{ m.content }}"
    tokenizer.chat_template = "{% for m in messages %}" + turn + "{% endfor %}"
    tokenizer.chat_template += "{% if add_generation_prompt %}[assistant]" + opening + "{% endif %}"
    (text,) = shown(model, tokenizer, [marked_text("x = 1\nx is 1", [(11, 12)], [[]])], chat_template=True)
    assert text.endswith(f"x = 1[assistant]{expected}x is 1")


@pytest.mark.parametrize("opening", ["<|begin_of_thought|>", "<|channel>thought "])
def test_a_thought_that_cannot_be_closed_is_refused(model, opening):
    with pytest.raises(InputError, match=r"opens a thought.*--generate"):
        score(model, chat_tokenizer(opening), TRACES[:1], chat_template=True)


def test_the_chat_template(model):
    traces = [marked_text(f"x = {n}\nassert x == {n}\n", [(18, 19)], [[]]) for n in (1, 2)]
    with pytest.raises(InputError, match="no chat template"):
        shown(model, TOKENIZER, traces, chat_template=True)
    tokenizer = copy.deepcopy(TOKENIZER)
    tokenizer.chat_template = TEMPLATE
    ask = "[user]Continue this text with exactly the line that must come next.\n\n"
    assert shown(model, tokenizer, traces, chat_template=True, num_fewshot=1)[0] == (
        f"{ask}x = 2[assistant]assert x == 2{ask}x = 1[assistant]assert x == 1\n"
    )


def test_a_conversation_goes_into_the_template_with_its_own_roles(model):
    roles = ("system", "user", "assistant", "user", "assistant")
    rows = [[{"role": r, "content": c} for r, c in zip(roles, said, strict=True)] for said in ("Sa1b2", "Tx3y4")]
    traces = list(read_traces({"messages": messages} for messages in rows))
    tokenizer = copy.deepcopy(TOKENIZER)
    tokenizer.chat_template = TEMPLATE
    own = "[user]a[assistant]1[user]b[assistant]2"
    assert shown(model, tokenizer, traces, chat_template=True)[0] == f"[system]S{own}"
    assert shown(model, tokenizer, traces, chat_template=True, num_fewshot=1)[0] == (
        f"[system]S[user]x[assistant]3[user]y[assistant]4{own}"
    )


def test_a_sweep_scores_the_rows_of_the_corpus_and_plots(cli, quickstart, tmp_path):
    plot = ("--output_file", tmp_path / "sweep.png")
    run = cli("eval", quickstart.model, "--lengths", 512, 0, "--test_traces", 9, "--choices", *plot, "--json")
    assert [test["length"] for test in run.json["tests"]] == [0, 512]
    rows = ("--split", "test_blind_512", "--max_traces", 9, "--choices", "--json")
    stored = cli("eval", quickstart.model, quickstart.corpus, *rows).json
    del stored["by_position"], stored["notes"], stored["log_loss"]
    assert run.json["tests"][1] == stored | {"config": run.json["config"], "split": "test_blind_512", "length": 512}
    assert (tmp_path / "sweep.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "sweep.pdf").read_bytes().startswith(b"%PDF")
    assert "exists" in cli("eval", quickstart.model, "--lengths", 1, *plot).err
    assert "by choice" in cli("eval", quickstart.model, "--lengths", 1, "--choices", *plot, "--overwrite").out


def test_task_settings_change_the_models_own(cli, model, tmp_path):
    settings = TraceSettings(3, "permutations")
    model.config.trained_on = find_task("repl").trained_on(settings).record()
    model.save_pretrained(tmp_path), TOKENIZER.save_pretrained(tmp_path)
    sweep = ("eval", tmp_path, "--lengths", 1, "--output_file", tmp_path / "plot.png", "--overwrite", "--json")
    assert cli(*sweep, "--task_settings", "repeats=true").json["config"] == "s3-permutations"
    assert cli(*sweep, "--task", "programs", "--task_settings", "construct=loops").json["config"] == "loops"
    assert "did you mean variables?" in cli(*sweep, "--task_settings", "variable=3").err


def test_a_sweeps_examples_do_not_depend_on_the_trace(model):
    """There are only two traces of one bit, so taking the others as examples would always show the wrong answer."""
    (test,) = sweep_lengths(model, TOKENIZER, [1], find_task("olmo_recall").Settings(), num_fewshot=4)["tests"]
    assert test["traces"] == 100


def test_data_may_follow_flags():
    assert build_parser().parse_args(["eval", "model", "--device", "cpu", "data.txt", "--raw"]).data == "data.txt"
    assert build_parser().parse_args(["record", "s.py", "--spacing", "1", "--", "--flag"]).arguments == ["--flag"]


def test_any_token_that_ends_generation_ends_an_answer(model):
    trace = marked_text("x is 5\n", [(5, 6)], [[]])
    five, stop = TOKENIZER.convert_tokens_to_ids(["5", "~"])
    script = torch.eye(len(TOKENIZER))[[five, stop]]
    model.lm_head.register_forward_hook(lambda *_: script[None])
    assert score(model, TOKENIZER, [trace])["reveal_accuracy"] == 0
    model.generation_config.eos_token_id = [2, stop]
    assert score(model, TOKENIZER, [trace])["reveal_accuracy"] == 1


def test_a_sweep_leaves_out_a_length_beyond_the_context(pretrained):
    sweep = sweep_lengths(*pretrained, [0, 512], traces=2)
    assert [test["length"] for test in json.loads(json.dumps(sweep))["tests"]] == [0]
    assert "Length 512 is left out, since it is beyond the model's context." in sweep["notes"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "either DATA"),
        (["data.txt", "--lengths", 1], "either DATA"),
        (["data.txt", "--task", "programs"], "--task has no effect"),
        (["--lengths", 1, "--split", "test"], "--split has no effect"),
    ],
)
def test_flags_that_do_not_go_together(cli, flags, cause):
    assert cause in cli("eval", "model", *flags).err


def test_a_negative_number_of_examples_is_refused(model):
    with pytest.raises(InputError, match="num_fewshot"):
        score(model, TOKENIZER, [generate_trace(TraceSettings())], num_fewshot=-1)
