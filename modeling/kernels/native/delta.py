"""The native delta rule, and one token of a whole delta mixer."""

from collections.abc import Sequence

from torch import Tensor

from ..guards import expect_shape
from .library import call
from .operators import Signature, operator

Convolution = tuple[Tensor, Tensor, Tensor]  # the input [B,1,C], its window [B,W−1,C] and the weight [C,1,W]

DELTA_RULE = Signature(
    {"q": "BTHK", "k": "BSHK", "v": "BSHV", "beta": "BSH1", "decay?": "BTHD", "state?": "BHKV", "read?": "BSHK"},
    ["BSHV", "BTHV", "BHKV"],  # each step's error, the output and the last state
    lambda S, T, K, D=1, **_: S % T == 0 and D in (1, K),
)
_delta_rule = operator("delta_rule", DELTA_RULE, "float scale", kept=1)


def delta_rule(*inputs: Tensor | None, scale: float) -> tuple[Tensor, Tensor]:
    _, output, state = _delta_rule(*map(_with_channels, inputs), scalar=scale)
    return output, state


def _with_channels(x: Tensor | None) -> Tensor | None:
    """Returns x in fp32. Beta and a scalar decay get a last axis of one channel."""
    if x is None:
        return None
    return x.float().unsqueeze(-1) if x.ndim == 3 else x.float()


def delta_token(
    convolutions: Sequence[Convolution], beta: Tensor, decay: Tensor | None, S: Tensor, norm_weight: Tensor,
    gate: Tensor | None, *, eps: float, activate: bool,
) -> tuple[Tensor, tuple[Tensor, ...]]:  # fmt: skip
    """Returns the heads' output [B,1,H·V] and the next state. `convolutions` are those of q, k and v.

    It has no gradient, and cannot be traced.
    """
    B, H, K, V = S.shape
    steps = beta.shape[-1] // H
    width = convolutions[0][2].shape[-1]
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
