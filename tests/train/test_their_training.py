"""The callback and the reward, in the hands of transformers and TRL."""

import random
import runpy
import sys

import numpy as np
import pytest
import torch
from transformers import Trainer, TrainerCallback, TrainingArguments

from statetrack.dataset_scripts import TraceSettings, WordSettings, build_tokenizer, generate_trace
from statetrack.dataset_scripts.task import TASKS
from statetrack.eval import score
from statetrack.train import BlindAccuracyCallback, answer_reward, task_prompts
from support.language_models import chat_tokenizer, tiny_llama
from support.paths import ROOT

SETTINGS = TraceSettings(variables=2, length=1, spacing=None)
TOKENIZER = build_tokenizer()


class Listener(TrainerCallback):
    """Stands where TensorBoard's callback does: before the user's."""

    def __init__(self):
        self.logs = []

    def on_log(self, args, state, control, logs, **unused):
        self.logs.append((state.global_step, dict(logs)))


def trained(folder, bf16, **callback):
    """The model draws from every generator at each pass."""
    model = tiny_llama(attention_dropout=0.3, num_hidden_layers=2)

    def draw(*_):
        torch.rand(1), random.random(), np.random.rand()

    model.lm_head.register_forward_pre_hook(draw)
    ids = [TOKENIZER(generate_trace(SETTINGS, index=index).text).input_ids for index in range(32)]
    options = {"max_steps": 5, "logging_steps": 2, "learning_rate": 0.05, "bf16": bf16, "use_cpu": True}
    arguments = TrainingArguments(folder, save_strategy="no", disable_tqdm=True, **options)
    rows = [{"input_ids": row, "labels": row} for row in ids]
    listener = Listener()
    trainer = Trainer(model, arguments, train_dataset=rows, processing_class=chat_tokenizer(), callbacks=[listener])
    if callback:
        trainer.add_callback(BlindAccuracyCallback(trainer, [1, 3], SETTINGS, traces=8, **callback))
    trainer.train()
    return model, listener.logs, [torch.rand(1).item(), random.random(), np.random.rand(), model.training]


@pytest.fixture(autouse=True)
def fresh_accelerator():
    from accelerate.state import AcceleratorState

    yield
    AcceleratorState._reset_state(reset_partial_state=True)


@pytest.mark.parametrize(
    ("bf16", "options"), [(False, {"generate": True, "max_new_tokens": 3}), (True, {"choices": True})]
)
def test_the_callback_leaves_training_as_it_was(tmp_path, bf16, options):
    plain, plain_logs, plain_state = trained(tmp_path, bf16)
    torch.manual_seed(0)
    model, logs, state = trained(tmp_path, bf16, **options)
    assert all(map(torch.equal, plain.parameters(), model.parameters())) and state == plain_state
    assert [each for each in logs if "loss" in each[1]] == [each for each in plain_logs if "loss" in each[1]]

    ours = {step: each for step, each in logs if "blind_accuracy_3" in each}
    assert list(ours) == [0, 2, 4, 5]
    if bf16:
        del model.forward  # which takes the mixed precision off
        traces = [generate_trace(SETTINGS, split="validation_blind_1", index=index) for index in range(8)]
        scores = score(model, TOKENIZER, traces, choices=True)
        assert ours[5]["blind_choice_accuracy_1"] == scores["choice_accuracy"] > 0
        assert ours[5]["blind_accuracy_1"] == scores["reveal_accuracy"]


@pytest.mark.parametrize(
    ("name", "logged"), [("trainer_callback", "blind_accuracy_32"), ("grpo", "rewards/answer_reward/mean")]
)
def test_the_examples_run(tmp_path, monkeypatch, name, logged):
    monkeypatch.chdir(tmp_path)
    model = tiny_llama()
    model.lm_head.weight.data[TOKENIZER.eos_token_id] = 5  # so that its replies are short
    model.save_pretrained("model")
    chat_tokenizer().save_pretrained("model")
    monkeypatch.setattr(sys, "argv", [name, "model", "1"])
    trainer = runpy.run_path(str(ROOT / f"examples/{name}.py"))["trainer"]
    assert trainer.state.global_step == 1 and any(logged in each for each in trainer.state.log_history)


WORDS = [WordSettings(problem) for problem in ("S3", "A5_point", "Z60", "D4", "flip_flop", "brackets")]


@pytest.mark.parametrize("task", [name for name in TASKS if name != "automaton"] + WORDS, ids=str)
def test_any_task_gives_prompts_whose_answers_alone_are_rewarded(task):
    rows = task_prompts(task, [2, 5], traces=2)
    assert list(rows["length"]) == [2, 5, 2, 5]
    columns = rows.to_dict()
    for form, reward in [("So. Answer: **{}**", 1), ("Answer: {}1", 0), ("Answer: {} or 77", 0)]:
        texts = [form.format(answer) for answer in rows["answer"]]
        chats = [[{"role": "assistant", "content": text}] for text in texts]
        assert answer_reward(texts, **columns) == answer_reward(chats, **columns) == [reward] * 4


def test_prompts_depend_on_the_seed_and_are_not_the_test_traces():
    first, again, other = (task_prompts("repl", [8], traces=5, seed=seed, chat=False) for seed in (0, 0, 1))
    assert first.to_list() == again.to_list() and not set(first["prompt"]) & set(other["prompt"])
    tested = generate_trace(TraceSettings(length=8, spacing=None), split="test_blind_8").text
    assert not any(tested.startswith(text) for text in first["text"])
