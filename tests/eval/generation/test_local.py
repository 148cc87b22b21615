"""A model in this process, against a plain loop over its tokens."""

import json
from pathlib import Path

import pytest
import torch
from peft import PromptTuningConfig, get_peft_model
from transformers import AutoConfig, AutoModelForCausalLM

from statetrack.dataset_scripts import TraceSettings, WordSettings, build_tokenizer, generate_trace
from statetrack.dataset_scripts.task import task_of
from statetrack.errors import InputError, NotFinite
from statetrack.eval import score, sweep_lengths
from statetrack.eval.generation.local import LocalWriter
from statetrack.eval.generation.questions import NEXT_QUESTION
from statetrack.eval.generation.writer import Prompt
from statetrack.modeling.checks.conformance import small_model
from support.language_models import chat_tokenizer, tiny_llama

TRACE = generate_trace(TraceSettings(length=1, spacing=None))


def scripted(model, tokenizer, text, ends=True):
    """Makes each call of `generate` write that text."""
    tokens = tokenizer(text, add_special_tokens=False).input_ids + [tokenizer.eos_token_id] * ends
    model.generate = lambda ids, **options: torch.cat([ids, torch.tensor([tokens] * len(ids))], 1)
    return model


@torch.no_grad()
def plainly_written(model, tokenizer, text, limit):
    ids = tokenizer(text).input_ids
    start = len(ids)
    while len(ids) < start + limit and ids[-1] != tokenizer.eos_token_id:
        ids.append(int(model(torch.tensor([ids])).logits[0, -1].argmax()))
    ended = ids[-1] == tokenizer.eos_token_id
    return tokenizer.decode(ids[start : len(ids) - ended]), not ended, len(ids) - start, ""


@pytest.mark.parametrize("kind", ["llama", "rwkv", "gru", "learnt prompt"])
def test_a_batch_is_written_as_each_prompt_alone_and_greedily(kind):
    tokenizer = build_tokenizer()
    if kind == "rwkv":  # which ignores the mask, and mixes rows
        config = AutoConfig.for_model(kind, vocab_size=len(tokenizer), hidden_size=16, num_hidden_layers=2)
        model = AutoModelForCausalLM.from_config(config)
    else:
        model = small_model(kind, vocab_size=len(tokenizer)) if kind == "gru" else tiny_llama(initializer_range=0.5)
    own = model.generation_config
    own.update(do_sample=True, repetition_penalty=9.0, no_repeat_ngram_size=1, eos_token_id=None)
    if kind == "learnt prompt":
        model = get_peft_model(model, PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3))
    texts = ["a", "b = 12, and so on", "c", "print"]
    written = LocalWriter(model.eval(), tokenizer, None).write([Prompt(text, 6) for text in texts])
    assert written == [plainly_written(model, tokenizer, text, 6) for text in texts]
    assert model.generation_config is own


@pytest.mark.parametrize(
    ("opening", "text", "ends", "outcome"),
    [
        ("", "So.\nAnswer: {}", True, "right"),
        ("", "So.\nAnswer: {}", False, "cut_off"),
        ("<think>\n", "Answer: 77</think>Answer: {}", True, "right"),
        ("<think>\n", "Answer: {}", True, "unreadable"),
    ],
)
def test_a_chat_model_is_asked_in_its_template(opening, text, ends, outcome):
    tokenizer = chat_tokenizer(opening)
    model = scripted(tiny_llama(), tokenizer, text.format(*TRACE.values), ends)
    scores = score(model, tokenizer, [TRACE], generate=True)
    assert scores["outcomes"][outcome] == 1 and scores["tokens_per_reveal"] == len(text) - 1 + ends


def test_a_model_without_turns_is_stopped_before_it_makes_up_a_question():
    tokenizer = build_tokenizer("character")
    model = scripted(tiny_llama(), tokenizer, f"Answer: 4{NEXT_QUESTION} Answer: 3", ends=False)
    (written,) = LocalWriter(model, tokenizer, None).write([Prompt("text", 99, NEXT_QUESTION)])
    assert (written.text, written.cut_off) == ("Answer: 4", False)
    (unscripted,) = LocalWriter(tiny_llama(), tokenizer, None).write([Prompt("text", 3, NEXT_QUESTION)])
    assert unscripted.tokens == 3


@pytest.mark.parametrize("settings", [TraceSettings(length=4, spacing=1), WordSettings("S3", length=8)])
def test_a_model_that_knows_only_traces_goes_on_with_them(settings):
    task = task_of(settings)
    tokenizer = task.tokenizer(settings, "syntax")
    model = small_model("gru", vocab_size=len(tokenizer))
    model.config.trained_on = task.trained_on(settings).record()
    traces = [generate_trace(settings, index=index) for index in range(4)]
    with torch.no_grad():  # so that it says nothing but values
        model.lm_head.weight[[i for token, i in tokenizer.get_vocab().items() if not token.isdigit()]] = 0
    score(model, tokenizer, traces, predictions="greedy.jsonl")
    score(model, tokenizer, traces, predictions="written.jsonl", generate=True)
    greedy, written = (
        map(json.loads, Path(f"{name}.jsonl").read_text().splitlines()) for name in ("greedy", "written")
    )
    assert [(each["predicted"][:1], each["right"]) for each in greedy] == [
        (each["predicted"][:1], each["right"]) for each in written
    ]


def test_the_context_ends_a_reply_and_a_length_beyond_it_has_no_score_or_prediction():
    tokenizer = chat_tokenizer()
    model = tiny_llama(max_position_embeddings=240)
    sweep = sweep_lengths(model, tokenizer, [1, 9], traces=2, generate=True, predictions="p.jsonl")
    (test,) = sweep["tests"]
    assert test["outcomes"]["cut_off"] == 2 and test["tokens_per_reveal"] < 50 and "Length 9" in sweep["notes"][-1]
    assert len(Path("p.jsonl").read_text().splitlines()) == 2
    with pytest.raises(InputError, match="--skip_too_long"):
        score(model, tokenizer, [generate_trace(TraceSettings(length=9))], generate=True)


def test_logits_that_are_not_finite_give_no_reply():
    model = tiny_llama()
    model.lm_head.weight.data.fill_(torch.nan)
    with pytest.raises(NotFinite):
        LocalWriter(model, build_tokenizer(), None).write([Prompt("text", 3)])
