"""python benchmarks/stock_kernels.py

Times a whole training step of stock models of transformers, as they come and after `use_native_kernels`. Both are
first checked to give the same logits. Each has four layers. The hybrids' last is attention; the Mambas have none.
"""

import copy
from collections.abc import Callable
from typing import Any

import torch
from timing import best_times, set_up
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedModel

from statetrack import use_native_kernels
from statetrack.eval.reports.terminal import table

WIDTHS = (64, 256)
ROWS, LENGTH = 8, 128
HEADS = 4
VOCABULARY = 64


def sizes(width: int) -> dict[str, dict[str, Any]]:
    """Returns each model type's settings. The rest are its defaults."""
    head = width // HEADS
    hybrid = {
        "layer_types": ["linear_attention"] * 3 + ["full_attention"],
        "num_attention_heads": HEADS,
        "num_key_value_heads": HEADS,
        "intermediate_size": 2 * width,
    }
    latent_attention = {"kv_lora_rank": head, "qk_nope_head_dim": head, "qk_rope_head_dim": head // 2}
    kimi = {"linear_num_heads": HEADS, "linear_head_dim": head, "v_head_dim": head, "mlp_layer_types": ["dense"] * 4}
    return {
        "kimi_linear": hybrid | latent_attention | kimi,
        "olmo_hybrid": hybrid,
        "mamba": {},
        "mamba2": {"num_heads": 2 * HEADS, "head_dim": head, "n_groups": 1, "state_size": head, "chunk_size": 64},
    }


def stepper(model: PreTrainedModel, ids: torch.Tensor) -> Callable[[], None]:
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)

    def step() -> None:
        model(ids, labels=ids, use_cache=False).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def build(model_type: str, width: int) -> PreTrainedModel:
    tokens = {"vocab_size": VOCABULARY, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    settings = sizes(width)[model_type]
    config = AutoConfig.for_model(model_type, hidden_size=width, num_hidden_layers=4, **tokens, **settings)
    return AutoModelForCausalLM.from_config(config).train()


def row(model_type: str, width: int) -> tuple[str, ...]:
    stock = build(model_type, width)
    native = use_native_kernels(copy.deepcopy(stock))
    ids = torch.randint(VOCABULARY, (ROWS, LENGTH))
    with torch.no_grad():
        torch.testing.assert_close(native(ids).logits, stock(ids).logits, atol=1e-4, rtol=1e-4)
    rounds = 1 if model_type == "mamba" else 5  # its stock step can take tens of seconds
    times = best_times({"stock": stepper(stock, ids), "native": stepper(native, ids)}, rounds)
    ratio = times["stock"] / times["native"]
    return model_type, str(width), f"{1e3 * times['stock']:.0f}", f"{1e3 * times['native']:.0f}", f"{ratio:.2f}"


def main() -> None:
    set_up()
    rows = [row(model_type, width) for width in WIDTHS for model_type in sizes(width)]
    print(table(("model", "width", "stock ms", "native ms", "times as fast"), rows))


if __name__ == "__main__":
    main()
