"""Models in the hands of Trainer, TRL, PEFT and Accelerate."""

import pytest
import torch
import torch.nn.functional as F
from accelerate import cpu_offload
from datasets import Dataset
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import AutoTokenizer, DataCollatorForLanguageModeling, Trainer, TrainingArguments
from trl import SFTConfig, SFTTrainer

from statetrack.dataset_scripts import build_tokenizer
from statetrack.modeling.architectures import BUILT_IN
from statetrack.modeling.checks.conformance import small_model
from support.paths import FIXTURES

IDS = torch.arange(18).view(2, 9)
TEXTS = [">>> a = 1\n" * lines + ">>> a\n1\n" for lines in (1, 3, 3, 1)]
ONE_STEP = {
    "max_steps": 1,
    "optim": "sgd",
    "learning_rate": 1.0,
    "max_grad_norm": 0,
    "use_cpu": True,
    "bf16": False,
    "save_strategy": "no",
    "report_to": [],
    "disable_tqdm": True,
}


@pytest.fixture(scope="module")
def tokenizer():
    return AutoTokenizer.from_pretrained(FIXTURES / "format-1/finished")


def assert_one_step_on_separate_rows(trainer, rows, smoothing=0.0):
    """The trainer's loss, and the weights after its step, are those that the rows give one by one."""
    expected = small_model("hybrid", vocab_size=trainer.model.config.vocab_size)
    logits = torch.cat([expected(torch.tensor([row])).logits[0, :-1] for row in rows])
    loss = F.cross_entropy(
        logits, torch.tensor([token for row in rows for token in row[1:]]), label_smoothing=smoothing
    )
    loss.backward()
    torch.optim.SGD(expected.parameters(), lr=1.0).step()
    assert trainer.train().training_loss == pytest.approx(loss.item(), abs=1e-5)
    torch.testing.assert_close(trainer.model.state_dict(), expected.state_dict(), rtol=0, atol=1e-4)


@pytest.mark.parametrize(("batch", "smoothing"), [(4, 0.0), (2, 0.0), (1, 0.1)])
def test_trainer_with_a_tokenizer_that_pads_on_the_left(tokenizer, tmp_path, batch, smoothing):
    assert tokenizer.padding_side == "left"
    rows = tokenizer(TEXTS).input_ids
    arguments = TrainingArguments(
        tmp_path,
        per_device_train_batch_size=batch,
        gradient_accumulation_steps=4 // batch,
        label_smoothing_factor=smoothing,
        train_sampling_strategy="sequential",
        **ONE_STEP,
    )
    model, collator = (
        small_model("hybrid", vocab_size=len(tokenizer)),
        DataCollatorForLanguageModeling(tokenizer, False),
    )
    trainer = Trainer(model, arguments, collator, [{"input_ids": row} for row in rows])
    assert_one_step_on_separate_rows(trainer, rows, smoothing)


def test_sft_trainer_with_packing(tokenizer, tmp_path):
    rows = tokenizer(TEXTS).input_ids
    trainer = SFTTrainer(
        small_model("hybrid", vocab_size=len(tokenizer)),
        SFTConfig(tmp_path, packing=True, max_length=64, **ONE_STEP),
        train_dataset=Dataset.from_dict({"input_ids": rows}),
        processing_class=tokenizer,
    )
    assert len(trainer.train_dataset) < len(rows)
    assert_one_step_on_separate_rows(trainer, rows)


def test_sft_trainer_ends_a_completion_with_the_end_token(tmp_path):
    tokenizer = build_tokenizer()
    rows = Dataset.from_list([{"prompt": "<eos> a ", "completion": "4"}])
    model = small_model("gru", vocab_size=len(tokenizer))
    trainer = SFTTrainer(model, SFTConfig(tmp_path, **ONE_STEP), train_dataset=rows, processing_class=tokenizer)
    expected = tokenizer.convert_tokens_to_ids([tokenizer.bos_token, *"<eos>ĠaĠ4", tokenizer.eos_token])
    assert trainer.train_dataset[0]["input_ids"] == expected


@pytest.mark.parametrize("name", BUILT_IN)
def test_lora_reaches_every_linear_layer_by_default(name):
    model = small_model(name).train()
    linear = sum(isinstance(module, torch.nn.Linear) for module in model.model.modules())
    adapted = get_peft_model(model, LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False))
    output = adapted(IDS, labels=IDS)
    output.loss.backward()
    assert sum(weight.grad is not None and bool(weight.grad.any()) for weight in adapted.parameters()) == 2 * linear
    torch.testing.assert_close(adapted.merge_and_unload()(IDS).logits, output.logits, rtol=0, atol=1e-4)


def test_an_adapter_saves_loads_and_generates(tmp_path):
    adapted = get_peft_model(small_model("hybrid"), LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False))
    adapted.save_pretrained(tmp_path)
    loaded = PeftModel.from_pretrained(small_model("hybrid"), tmp_path)
    assert torch.equal(*(each.generate(input_ids=IDS, max_new_tokens=4) for each in (loaded, adapted)))


@pytest.mark.parametrize("name", ["fixed_point", "rwkv7", "lstm"])
def test_offloading(name):
    model = small_model(name)
    expected = model(IDS).logits
    torch.testing.assert_close(cpu_offload(model, torch.device("cpu"))(IDS).logits, expected)
