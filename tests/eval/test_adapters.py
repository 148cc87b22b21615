import peft
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM

from statetrack.dataset_scripts import build_tokenizer
from statetrack.dataset_scripts.trace import marked_text
from statetrack.errors import InputError
from statetrack.eval import load_model, score
from statetrack.eval.scoring.greedy import context_length
from statetrack.modeling.checks.conformance import small_model

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TOKENIZER = build_tokenizer()
IDS = TOKENIZER("ab 4", return_tensors="pt").input_ids
SIZES = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


def saved_base(folder, model=None):
    config = AutoConfig.for_model("llama", vocab_size=len(TOKENIZER), tie_word_embeddings=True, **SIZES)
    (model or AutoModelForCausalLM.from_config(config)).save_pretrained(folder / "base")
    TOKENIZER.save_pretrained(folder / "base")
    return load_model(folder / "base")[0]


def saved_adapter(folder, base, config):
    adapted = peft.get_peft_model(base, config).eval()
    for weight in adapted.parameters():
        if weight.requires_grad:
            weight.data += 0.3 * torch.randn_like(weight)
    adapted.save_pretrained(folder)
    return adapted


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"target_modules": ["q_proj", "embed_tokens"]},
        {"target_modules": ["lm_head"]},
        {"target_modules": ["embed_tokens", "lm_head"]},
        {"target_modules": ["embed_tokens"], "ensure_weight_tying": True},
        {"modules_to_save": ["lm_head"]},
        {"modules_to_save": ["embed_tokens"]},
        {"trainable_token_indices": IDS[0, 1:].tolist()},
        {"use_dora": True},
    ],
    ids=str,
)
def test_an_adapter_on_tied_embeddings_predicts_as_peft_runs_it(tmp_path, options):
    adapted = saved_adapter(tmp_path, saved_base(tmp_path), peft.LoraConfig(task_type="CAUSAL_LM", **options))
    loaded, _ = load_model(tmp_path)
    loaded.save_pretrained(tmp_path / "base")  # as fine-tuning would
    for model in (loaded, load_model(tmp_path / "base")[0]):
        torch.testing.assert_close(model(IDS).logits, adapted(IDS).logits, atol=1e-4, rtol=0)


def test_an_adapter_of_our_model_is_merged_and_must_be_whole(tmp_path):
    base = saved_base(tmp_path, small_model("deltanet", vocab_size=len(TOKENIZER)))
    plain = base(IDS).logits
    adapted = saved_adapter(tmp_path, base, peft.LoraConfig())
    logits = load_model(tmp_path)[0](IDS).logits
    torch.testing.assert_close(logits, adapted(IDS).logits, atol=1e-3, rtol=0)
    assert (logits - plain).abs().max() > 0.1

    tensors = load_file(tmp_path / "adapter_model.safetensors")
    tensors.popitem()
    save_file(tensors, tmp_path / "adapter_model.safetensors")
    with pytest.raises(InputError, match="lacks weights"):
        load_model(tmp_path)


@pytest.mark.parametrize("multiple", [None, 64])
def test_an_adapter_that_added_a_token(tmp_path, multiple):
    base, tokenizer = saved_base(tmp_path), build_tokenizer()
    tokenizer.add_tokens(["<filler>"])
    base.resize_token_embeddings(len(tokenizer), multiple, mean_resizing=False)
    adapted = saved_adapter(tmp_path, base, peft.LoraConfig(task_type="CAUSAL_LM"))
    tokenizer.save_pretrained(tmp_path)
    loaded, tokenizer = load_model(tmp_path)
    ids = torch.tensor([[1, tokenizer.convert_tokens_to_ids("<filler>")]])
    torch.testing.assert_close(loaded(ids).logits, adapted(ids).logits, atol=1e-4, rtol=0)


@pytest.mark.parametrize("kind", [peft.PromptTuningConfig, peft.PrefixTuningConfig])
def test_a_learnt_prompt_is_scored_as_peft_runs_it(tmp_path, cli, kind):
    base = saved_base(tmp_path)
    adapted = saved_adapter(tmp_path, base, kind(task_type="CAUSAL_LM", num_virtual_tokens=4))
    loaded, tokenizer = load_model(tmp_path)
    loss = -adapted(IDS).logits[0, -2].log_softmax(-1)[IDS[0, -1]].item()
    assert score(loaded, tokenizer, [marked_text("ab 4", [(3, 4)], [[]])])["log_loss"] == pytest.approx(loss, rel=2e-4)
    assert context_length(loaded) == context_length(base) - 4
    assert "learnt prompt" in cli("train", "--model_name_or_path", tmp_path, "--output_dir", tmp_path / "run").err
