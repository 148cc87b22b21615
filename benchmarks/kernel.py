"""python benchmarks/kernel.py [--no_compile]

The gated delta rule, forward and backward, against that of transformers. Compiling that takes most of the time.
"""

import argparse
import inspect
import statistics
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from timing import best_times, set_up
from torch import Tensor
from transformers.models.qwen3_next import modeling_qwen3_next

from statetrack.eval.reports.terminal import table
from statetrack.modeling.kernels import delta_rule

SHAPES = [(8192 // T, T, 4, K) for K in (16, 32, 64) for T in (256, 2048)] + [(4, 1024, 4, 128), (1, 8192, 1, 64)]
CHUNK_SIZES = (16, 32, 64, 128)
FLOPS = 3 * 7  # for each entry of each token's state: a decay and three multiply-adds forward, and twice that back
# Unwrapped, so that it cannot hand over to another library's kernel.
chunk_gated_delta_rule = inspect.unwrap(modeling_qwen3_next.torch_chunk_gated_delta_rule)


def measure(shape: tuple[int, int, int, int], compiled: bool) -> dict[str, float]:
    q, k, v, weights = torch.randn(4, *shape)
    g, beta = F.logsigmoid(3 + torch.randn(shape[:3])), 2 * torch.rand(shape[:3])
    q, k, v, g, beta = inputs = [x.clone().requires_grad_() for x in (q, F.normalize(k, dim=-1), v, g, beta)]

    def both_passes(function: Callable[..., tuple[Tensor, ...]], **options: int) -> tuple[Tensor, ...]:
        return torch.autograd.grad(function(*inputs, **options)[0], inputs, weights)

    by_chunk = {size: partial(both_passes, chunk_gated_delta_rule, chunk_size=size) for size in CHUNK_SIZES}
    by_size = best_times(by_chunk, rounds=2, warm_up=False)
    size = min(by_size, key=by_size.__getitem__)
    sides = {
        "native": partial(both_passes, lambda *_: delta_rule(q, k, v, beta=beta, decay=g.exp(), backend="native")),
        "eager": by_chunk[size],
    }
    if compiled:
        torch.compiler.reset()
        sides["compiled"] = partial(both_passes, torch.compile(chunk_gated_delta_rule), chunk_size=size)
    for side in sides.values():
        for ours, theirs in zip(sides["native"](), side(), strict=True):
            torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-3 * ours.abs().max().item())

    return best_times(sides, rounds=7) | {"chunk": size}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no_compile", action="store_true")
    compiled = not parser.parse_args().no_compile
    set_up()

    x = torch.randn(1024, 1024)
    matrix_rate = 2 * 1024**3 / best_times({0: lambda: x @ x}, rounds=50)[0]
    rivals = ("eager", "compiled") if compiled else ("eager",)
    rows, ratios, shares = [], [], []
    for shape in SHAPES:
        (B, T, H, K), times = shape, measure(shape, compiled)
        ratios.append([times[rival] / times["native"] for rival in rivals])
        shares.append(FLOPS * B * T * H * K * K / times["native"] / matrix_rate)
        ms = [f"{1e3 * times[side]:.1f}" for side in ("native", *rivals)]
        rows.append((str(shape)[1:-1], times["chunk"], *ms, *(f"{r:.1f}" for r in ratios[-1]), f"{shares[-1]:.0%}"))
    means = [f"{statistics.geometric_mean(column):.1f}" for column in zip(*ratios, strict=True)]
    rows.append(("geometric mean", "", "", *[""] * len(rivals), *means, f"{statistics.geometric_mean(shares):.0%}"))
    columns = (*(f"{side} ms" for side in ("native", *rivals)), *(f"× {rival}" for rival in rivals))
    print(table(("B, T, H, K", "chunk", *columns, "of the matrix rate"), rows))
    print(f"\ntorch multiplies matrices of 1,024 rows at {matrix_rate / 1e9:.0f} GFLOP/s.")


if __name__ == "__main__":
    main()
