"""The layers that mixers and the backbone are built from."""

from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .config import StateTrackConfig
from .hooks import is_plain
from .kernels.backends import native
from .kernels.fused import rms_norm, short_conv, swiglu


class RMSNorm(nn.Module):
    """Normalises the last axis, then multiplies by SiLU(gate) if there is one."""

    def __init__(self, size: int, config: StateTrackConfig) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(size))
        self.eps = config.norm_eps
        self.backend = config.backend

    def forward(self, x: Tensor, gate: Tensor | None = None) -> Tensor:
        return rms_norm(x, self.weight, eps=self.eps, gate=gate, backend=self.backend)


class ShortConv(nn.Module):
    """A causal depthwise convolution and SiLU. Its state, the window, is the last `width` − 1 inputs.

    A width of 0 leaves only the SiLU.
    """

    def __init__(
        self, channels: int, width: int, config: StateTrackConfig, *, activate: bool = True, bias: bool = False
    ) -> None:
        super().__init__()
        self.width = width
        self.activate = activate
        self.backend = config.backend
        if width:
            self.weight = nn.Parameter(torch.empty(channels, 1, width).uniform_(-(width**-0.5), width**-0.5))
        self.bias = nn.Parameter(torch.zeros(channels)) if bias else None

    def forward(self, x: Tensor, window: Tensor | None) -> tuple[Tensor, Tensor]:
        if not self.width:
            y = F.silu(x) if self.activate else x
            return y, x[:, :0]
        length = x.shape[1]
        kept = self.width - 1
        if window is not None:
            x = torch.cat([window.to(x.dtype), x], dim=1)
        y = short_conv(x, self.weight.squeeze(1), activate=self.activate and self.bias is None, backend=self.backend)
        if self.bias is not None:  # the kernel has none, so its SiLU had to wait
            biased = y + self.bias
            y = (F.silu(biased) if self.activate else biased).to(y.dtype)
        if window is not None:
            y = y[:, -length:]
        last = x[:, max(x.shape[1] - kept, 0) :]
        return y, last if x.shape[1] >= kept else F.pad(last, (0, 0, kept - x.shape[1], 0))


def trains_whole(layer: nn.Module) -> bool:
    """Returns whether the layer is to run as one native call, as fast_paths/switch.py may have set it to."""
    return bool(layer.runs_whole) and layer.training and torch.is_grad_enabled()


class SwiGLU(nn.Module):
    """The MLP of every block."""

    runs_whole = False

    def __init__(self, config: StateTrackConfig) -> None:
        super().__init__()
        inner = config.mlp_size
        self.gate_proj = nn.Linear(config.hidden_size, inner, bias=False)
        self.up_proj = nn.Linear(config.hidden_size, inner, bias=False)
        self.down_proj = nn.Linear(inner, config.hidden_size, bias=False)
        self.backend = config.backend

    def forward(self, x: Tensor) -> Tensor:
        if trains_whole(self):
            weights = (self.gate_proj.weight, self.up_proj.weight, self.down_proj.weight)
            return native.whole_layer("whole_mlp", [x, *weights])
        return self.down_proj(swiglu(self.up_proj(x), gate=self.gate_proj(x), backend=self.backend))


class LowRank(nn.Sequential):
    """A projection through a bottleneck."""

    def __init__(self, inputs: int, rank: int, outputs: int, *, bias: bool, between: nn.Module | None = None) -> None:
        down = nn.Linear(inputs, rank, bias=False)
        up = nn.Linear(rank, outputs, bias=bias)
        super().__init__(*(layer for layer in (down, between, up) if layer is not None))

    @property
    def down(self) -> nn.Linear:
        return cast(nn.Linear, self[0])

    @property
    def up(self) -> nn.Linear:
        return cast(nn.Linear, self[-1])


def matrix_of(linear: nn.Module, inputs: int, like: Tensor) -> Tensor:
    """Returns the matrix that a linear layer without bias applies, whatever adapter, hook or offloading is on it.

    The layer is called on the identity, which takes its dtype and device from `like`. That costs as much as `inputs`
    tokens do, so a layer with nothing on it is read instead.
    """
    if is_plain(linear, nn.Linear):
        return cast(Tensor, linear.weight)
    return linear(torch.eye(inputs, dtype=like.dtype, device=like.device)).T
