"""python benchmarks/kernel.py [--no_compile]

The gated delta rule, forward and backward, against the peer. Compiling the peer takes most of the time.
"""

import argparse
import runpy
import statistics
from collections.abc import Callable
from functools import partial
from importlib.metadata import distribution

import torch
import torch.nn.functional as F
from peer import CHUNK_SIZES, chunk_gated_delta_rule
from timing import best_times, set_up
from torch import Tensor

from statetrack.eval.report import table
from statetrack.modeling.kernels import delta_rule

TARGET_SHAPES = [(8192 // T, T, 4, K) for K in (16, 32, 64) for T in (256, 2048)]  # B, T, H, K
OTHER_SHAPES = [(4, 1024, 4, 128), (1, 8192, 1, 64)]
FLOPS = 3 * 7  # for each entry of each token's state: a decay and three multiply-adds forward, and twice that back


def measure(shape: tuple[int, int, int, int], compiled: bool) -> dict[str, float]:
    q, k, v, weights = torch.randn(4, *shape)
    g, beta = F.logsigmoid(3 + torch.randn(shape[:3])), 2 * torch.rand(shape[:3])
    q, k, v, g, beta = inputs = [x.clone().requires_grad_() for x in (q, F.normalize(k, dim=-1), v, g, beta)]

    def both_passes(function: Callable[..., tuple[Tensor, ...]], **options: int) -> tuple[Tensor, ...]:
        return torch.autograd.grad(function(*inputs, **options)[0], inputs, weights)

    peers = {size: partial(both_passes, chunk_gated_delta_rule, chunk_size=size) for size in CHUNK_SIZES}
    by_size = best_times(peers, rounds=2, warm_up=False)
    size = min(by_size, key=by_size.__getitem__)
    sides = {
        "native": partial(both_passes, lambda *_: delta_rule(q, k, v, beta=beta, decay=g.exp(), backend="native")),
        "eager": peers[size],
    }
    if compiled:
        torch.compiler.reset()
        sides["compiled"] = partial(both_passes, torch.compile(chunk_gated_delta_rule), chunk_size=size)
    for side in sides.values():
        for ours, theirs in zip(sides["native"](), side(), strict=True):
            torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-3 * ours.abs().max().item())

    times = best_times(sides, rounds=7) | {"chunk": size}
    if shape[1] <= 256:  # its backward pass is quadratic in the length
        file = distribution("fla-core").locate_file("fla/ops/gated_delta_rule/naive.py")
        loop = runpy.run_path(str(file))["naive_recurrent_gated_delta_rule"]
        times |= best_times({"loop": partial(both_passes, lambda *_: loop(q, k, v, beta, g))}, rounds=1, warm_up=False)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no_compile", action="store_true")
    compiled = not parser.parse_args().no_compile
    set_up()

    rows, ratios = [], []
    for shape in TARGET_SHAPES + OTHER_SHAPES:
        (B, T, H, K), times = shape, measure(shape, compiled)
        ours, better = times["native"], min(times["eager"], times.get("compiled", times["eager"]))
        ratios.append(times["eager"] / ours)
        ms = [f"{1e3 * times[side]:.1f}" if side in times else "" for side in ("native", "eager", "compiled", "loop")]
        speed = FLOPS * B * T * H * K * K / ours / 1e9
        rows.append(
            (str(shape)[1:-1], *ms, times["chunk"], f"{ratios[-1]:.1f}", f"{better / ours:.1f}", f"{speed:.0f}")
        )
    sides = ("native ms", "eager ms", "compiled ms", "fla's loop ms")
    print(table(("B, T, H, K", *sides, "chunk", "× eager", "× better peer", "GFLOP/s"), rows))

    x = torch.randn(1024, 1024)
    limit = 2 * 1024**3 / best_times({0: lambda: x @ x}, rounds=20)[0] / 1e9
    mean = statistics.geometric_mean(ratios[: len(TARGET_SHAPES)])
    print(f"\nGeometric mean over head sizes 16 to 64: {mean:.1f} × eager. Matrix multiply: {limit:.0f} GFLOP/s.")


if __name__ == "__main__":
    main()
