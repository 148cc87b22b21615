"""python benchmarks/attention.py

Times a layer of attention, forward and backward, with the trainer's kernel and with torch's. Both are first checked to
give the same gradients.
"""

import torch
from timing import best_times, set_up
from transformers import AutoConfig, AutoModelForCausalLM

from statetrack.eval.reports.terminal import table
from statetrack.modeling.fast_paths.switch import whole_layers

SHAPES = [(2048 // T, T, 4, K) for K in (16, 32) for T in (128, 512, 2048)]


def row(B: int, T: int, H: int, K: int) -> tuple[str, ...]:
    config = AutoConfig.for_model("statetrack_transformer", hidden_size=H * K, num_heads=H, num_hidden_layers=1)
    model = AutoModelForCausalLM.from_config(config).train()
    layer, x = model.model.layers[0].attn, torch.randn(B, T, H * K, requires_grad=True)

    def plain() -> tuple[torch.Tensor, ...]:
        return torch.autograd.grad(layer(x, None, None, 0).square().sum(), x)

    native = whole_layers(model)(plain)  # a context manager is a decorator too
    torch.testing.assert_close(native(), plain())
    times = best_times({"native": native, "plain": plain}, rounds=15)
    ratio = times["plain"] / times["native"]
    return f"{B}, {T}, {H}, {K}", f"{1e3 * times['native']:.1f}", f"{1e3 * times['plain']:.1f}", f"{ratio:.2f}"


def main() -> None:
    set_up()
    print(table(("B, T, H, K", "native ms", "torch ms", "times as fast"), [row(*shape) for shape in SHAPES]))


if __name__ == "__main__":
    main()
