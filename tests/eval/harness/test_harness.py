"""The real lm-evaluation-harness gives the figures of `statetrack eval`."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from lm_eval import simple_evaluate
from lm_eval._cli import HarnessCLI
from lm_eval.models.api_models import JsonChatStr
from lm_eval.tasks import TaskManager
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast

from statetrack.dataset_scripts import TraceSettings, generate_trace
from statetrack.dataset_scripts.task import find_task
from statetrack.errors import InputError
from statetrack.eval import HARNESS_PATH, load_model, sweep_lengths
from statetrack.eval.harness import rows
from statetrack.eval.harness.__main__ import adjust
from statetrack.eval.harness.subject import Subject

S3 = TraceSettings(variables=3)
S3_TASKS = ["statetrack_s3_swaps", "statetrack_s3_swaps_choices"]


def figures(results):
    found = {name.removesuffix(",none"): x for task in results["results"].values() for name, x in task.items()}
    return {name: x for name, x in found.items() if "accuracy" in name and "stderr" not in name}


def ours(model, lengths, traces, settings=None, **asking):
    tests = sweep_lengths(*load_model(model), lengths, settings, traces=traces, choices=True, raw=True, **asking)[
        "tests"
    ]
    return {f"{name}_{test['length']}": test[name] for test in tests for name in ("reveal_accuracy", "choice_accuracy")}


def harness(model, tasks, options=None, **metadata):
    manager = TaskManager(include_path=HARNESS_PATH, include_defaults=False, metadata={"tokenizer": model, **metadata})
    usual = {"model_args": {"pretrained": model}, "device": "cpu", "batch_size": 8, "bootstrap_iters": 0}
    return figures(simple_evaluate("hf", tasks=tasks, task_manager=manager, **usual | (options or {})))


@pytest.fixture(scope="module")
def pieces(tmp_path_factory):
    """A model with tokens like "▁7", which knows most of the traces of length 0 by heart, and has a penalty."""
    texts = [generate_trace(replace(S3, length=0, spacing=None), split="test_blind_0", index=i).text for i in range(8)]
    bpe = Tokenizer(models.BPE(unk_token="<pad>"))
    bpe.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Metaspace(), pre_tokenizers.Split("\n", "isolated")])
    bpe.decoder = decoders.Metaspace()
    trainer = trainers.BpeTrainer(special_tokens=["<pad>", "</s>"], show_progress=False)
    bpe.train_from_iterator([*texts, "a, b, c = b, a 0 1 2 3 4 5 6 7 8 9"], trainer)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=bpe, pad_token="<pad>", eos_token="</s>")
    without_instruction = "{{ m.content.split('next.')[-1].strip() }}"
    tokenizer.chat_template = "{% for m in messages %}" + without_instruction + "\n{% endfor %}"
    torch.manual_seed(0)
    config = GPT2Config(vocab_size=len(tokenizer), n_embd=32, n_layer=1, n_head=2, n_positions=128, eos_token_id=1)
    model = GPT2LMHeadModel(config).eval()
    ids = tokenizer(texts[:6], return_tensors="pt").input_ids
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(100):
        optimizer.zero_grad(), model(ids, labels=ids).loss.backward(), optimizer.step()
    model.generation_config.update(repetition_penalty=9.0, suppress_tokens=ids[:, -2].tolist())
    folder = tmp_path_factory.mktemp("pieces")
    model.save_pretrained(folder), tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize(
    ("options", "asking"),
    [({}, {}), ({"num_fewshot": 1}, {"num_fewshot": 1}), ({"apply_chat_template": True}, {"chat_template": True})],
)
def test_a_model_of_sentence_pieces_with_a_penalty(pieces, options, asking):
    found = harness(pieces, S3_TASKS, options, lengths=[0], traces=8)
    assert found == ours(pieces, [0], 8, S3, **asking)
    assert options or found["reveal_accuracy_0"] >= 6 / 8


def test_few_shots_count_towards_the_context(pieces):
    assert "choice_accuracy_8" in harness(pieces, S3_TASKS[1:], lengths=[0, 8], traces=2)
    assert list(harness(pieces, S3_TASKS[1:], {"num_fewshot": 2}, lengths=[0, 8], traces=2)) == ["choice_accuracy_0"]


def test_the_cache_of_requests_serves_no_old_traces(pieces, monkeypatch, tmp_path):
    monkeypatch.setattr("lm_eval.caching.cache.PATH", str(tmp_path))
    harness(pieces, S3_TASKS, {"cache_requests": True}, lengths=[1], traces=8)
    assert harness(pieces, S3_TASKS, {"cache_requests": True}, lengths=[0], traces=8) == ours(pieces, [0], 8, S3)


def test_a_chat_server_is_refused(pieces):
    manager = TaskManager(
        include_path=HARNESS_PATH, include_defaults=False, metadata={"tokenizer": pieces, "traces": 1}
    )
    (task,) = manager.load(S3_TASKS[:1])["tasks"].values()
    with pytest.raises(InputError, match="chat server"):
        task.build_all_requests(apply_chat_template=True, chat_template=lambda chat: JsonChatStr(json.dumps(chat)))


def test_half_precision_is_never_the_default(pieces, tmp_path):
    model, tokenizer = load_model(pieces)
    model.bfloat16().save_pretrained(tmp_path), tokenizer.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="dtype=float32"):
        Subject({"pretrained": str(tmp_path)})
    with pytest.raises(InputError, match="dtype=float32"):
        rows.choice_scores({"length": 0, "spellings": [[1], [2]]}, [(-0.6953125, True)] * 2)


def test_the_command_keeps_the_users_tasks_and_replaces_unsafe_defaults(monkeypatch):
    flags = ["--tasks", "statetrack", "--model_args", "pretrained=m", "--batch_size", "auto", "--include_path", "mine"]
    monkeypatch.setattr(sys, "argv", ["harness", *flags])
    adjust(arguments := HarnessCLI().parse_args())
    assert (arguments.include_path, arguments.batch_size) == ([HARNESS_PATH, "mine"], 1)
    assert arguments.model_args == {"pretrained": "m", "dtype": "float32"}


def test_the_documented_command_on_our_model_beyond_2048_tokens(quickstart, tmp_path):
    lengths, tasks = [8, 240, 512], "statetrack_s5_swaps,statetrack_s5_swaps_choices"
    command = [sys.executable, "-m", "statetrack.eval.harness", "--model", "hf", "--device", "cpu", "--tasks", tasks]
    command += ["--model_args", f"pretrained={quickstart.model}", "--batch_size", "auto", "--output_path", tmp_path]
    subprocess.run([*command, "--metadata", json.dumps({"lengths": lengths, "traces": 24})], check=True)
    (file,) = tmp_path.rglob("results_*.json")
    found = figures(json.loads(file.read_text()))
    assert found == pytest.approx(ours(quickstart.model, lengths, 24))
    # With its start values cut off, it could not be above chance at 240 swaps, which are 2,200 tokens.
    assert found["reveal_accuracy_8"] == 1 and found["reveal_accuracy_240"] > 0.5 > found["reveal_accuracy_512"]


@pytest.mark.parametrize(("task", "generator"), [("olmo_recall", "olmo_recall"), ("s5_swaps", "repl")])
def test_a_model_of_byte_pairs(distilgpt2, task, generator):
    found = harness(distilgpt2, [f"statetrack_{task}", f"statetrack_{task}_choices"], lengths=[2, 4096], traces=16)
    assert found == pytest.approx(ours(distilgpt2, [2], 16, find_task(generator).Settings()))
    assert found["choice_accuracy_2"] > 0 and (task == "s5_swaps" or found["reveal_accuracy_2"] > 0)


def test_every_task_loads(quickstart):
    metadata = {"pretrained": str(quickstart.model), "lengths": [1], "traces": 2}
    manager = TaskManager(include_path=HARNESS_PATH, include_defaults=False, metadata=metadata)
    tasks = manager.load(["statetrack", "statetrack_choices"])["tasks"]
    assert len(tasks) == 14 and all(len(task.test_docs()) == 2 for task in tasks.values())


@pytest.mark.parametrize(("said", "right"), [(" 4", 1), (" 4 is", 1), (" 42", 0), (" 4.5", 0), ("4", 0), ("", 0)])
def test_an_answer_must_end(said, right):
    row = {"length": 1, "target": " 4", "decoded": " 4"}
    row["ending"] = {"value": "4", "following": "\n", "longer": [], "whole_line": False}
    assert rows.greedy_scores(row, [said]) == {"reveal_accuracy_1": right}


def test_without_the_tokenizer_there_are_no_rows():
    with pytest.raises(InputError, match="tokenizer's name"):
        Subject({})
