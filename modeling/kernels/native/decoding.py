"""One token of a delta mixer in one native call. It has no gradient, and cannot be traced."""

from collections.abc import Sequence

from torch import Tensor

from ..shapes import expect_shape
from .library import call

Convolution = tuple[Tensor, Tensor, Tensor]  # the input [B,1,C], its window [B,W−1,C] and the weight [C,1,W]


def delta_token(
    convolutions: Sequence[Convolution], beta: Tensor, decay: Tensor | None, S: Tensor, norm_weight: Tensor,
    gate: Tensor | None, *, eps: float, activate: bool,
) -> tuple[Tensor, tuple[Tensor, ...]]:  # fmt: skip
    """Returns the heads' output [B,1,H·V] and the next state. `convolutions` are those of q, k and v."""
    B, H, K, V = S.shape
    steps, width = beta.shape[-1] // H, convolutions[0][2].shape[-1]
    for (x, window, weight), channels in zip(convolutions, (H * K, steps * H * K, steps * H * V), strict=True):
        expect_shape("a projection", x, (B, 1, channels))
        expect_shape("a window", window, (B, width - 1, channels))
        expect_shape("a convolution's weight", weight, (channels, 1, width))
    expect_shape("beta", beta, (B, 1, steps * H))
    expect_shape("decay", decay, (B, 1, H), (B, 1, H, K))
    expect_shape("the norm's weight", norm_weight, (V,))
    expect_shape("gate", gate, (B, 1, H * V))

    o = S.new_empty(B, 1, H * V)
    state = (S.new_empty(S.shape), *[S.new_empty(window.shape) for _, window, _ in convolutions])
    inputs = [*convolutions[0], *convolutions[1], *convolutions[2], beta, decay, S, norm_weight, gate]
    call("delta_token", inputs, [o, *state], eps, activate)
    return o, state
