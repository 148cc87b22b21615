"""python benchmarks/decoding.py

The time for a token through `generate`, with one sequence: DeltaProduct beside a stock GPT-2 of the same size.
"""

from collections.abc import Callable
from functools import partial

import torch
from timing import best_times, set_up
from transformers import AutoConfig, AutoModelForCausalLM

from statetrack.eval.reports.terminal import table

TOKENS = 200
VOCABULARY = {"vocab_size": 264, "pad_token_id": 0, "bos_token_id": None, "eos_token_id": None}


def generation(model_type: str, **sizes: int) -> Callable[[], object]:
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(model_type, **VOCABULARY, **sizes)).eval()
    return partial(model.generate, torch.randint(3, 264, (1, 20)), max_new_tokens=TOKENS)


def row(width: int, depth: int) -> tuple[str, ...]:
    sizes = {"hidden_size": width, "num_hidden_layers": depth}
    sides = {
        "ours": generation("statetrack_deltaproduct", num_heads=2, **sizes),
        "theirs": generation("gpt2", n_head=2, **sizes),
    }
    times = best_times(sides, rounds=7)
    return f"{width}, {depth}", *(f"{1e3 * seconds / TOKENS:.2f}" for seconds in times.values())


def main() -> None:
    set_up()
    print(table(("width, depth", "DeltaProduct ms", "GPT-2 ms"), [row(32, 1), row(128, 4)]))


if __name__ == "__main__":
    main()
