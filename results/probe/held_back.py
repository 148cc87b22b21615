"""Three mixers that played no part in designing the probe. They show whether it serves a mixer that it has not seen."""

import math

import torch
from torch import Tensor, nn

import statetrack

State = tuple[Tensor, ...]


@statetrack.register_mixer("running_max")
class RunningMax(nn.Module):
    """h_t = max(g_t ⊙ h_{t-1}, v_t), with g in (0,1). It is not linear, but each channel's update keeps order."""

    def __init__(self, config) -> None:
        super().__init__()
        self.in_proj = nn.Linear(config.hidden_size, 2 * config.hidden_size)
        self.out_proj = nn.Linear(config.hidden_size, config.hidden_size)

    def forward(self, x: Tensor, state: State | None) -> tuple[Tensor, State]:
        gates, values = self.in_proj(x).chunk(2, dim=-1)
        (h,) = state or (torch.zeros_like(values[:, 0]),)
        outputs = []
        for gate, value in zip((gates + 2).sigmoid().unbind(1), values.unbind(1), strict=True):
            h = torch.maximum(gate * h, value)
            outputs.append(h)
        return self.out_proj(torch.stack(outputs, dim=1)), (h,)


@statetrack.register_mixer("rotor")
class Rotor(nn.Module):
    """h_t = g_t e^(iθ_t) ⊙ h_{t-1} + (1 − g_t) v_t: complex channels, each turned by an angle of the token."""

    def __init__(self, config) -> None:
        super().__init__()
        self.in_proj = nn.Linear(config.hidden_size, 3 * config.hidden_size)
        self.out_proj = nn.Linear(2 * config.hidden_size, config.hidden_size)

    def forward(self, x: Tensor, state: State | None) -> tuple[Tensor, State]:
        gates, angles, values = self.in_proj(x).chunk(3, dim=-1)
        gates, angles = (gates + 2).sigmoid(), math.pi * angles.tanh()
        real, imaginary = state or (torch.zeros_like(values[:, 0]),) * 2
        steps = (each.unbind(1) for each in (gates * angles.cos(), gates * angles.sin(), (1 - gates) * values))
        outputs = []
        for cos, sin, written in zip(*steps, strict=True):
            real, imaginary = cos * real - sin * imaginary + written, sin * real + cos * imaginary
            outputs.append(torch.cat([real, imaginary], dim=-1))
        return self.out_proj(torch.stack(outputs, dim=1)), (real, imaginary)


@statetrack.register_mixer("product_rnn")
class ProductRNN(nn.Module):
    """h_t = tanh(U (a_t ⊙ W h_{t-1}) + b_t): a dense RNN with no gate, in which the token scales the factors."""

    def __init__(self, config) -> None:
        super().__init__()
        width = config.hidden_size
        self.in_proj = nn.Linear(width, 2 * width)
        self.W, self.U = nn.Linear(width, width, bias=False), nn.Linear(width, width, bias=False)
        nn.init.orthogonal_(self.W.weight)
        nn.init.orthogonal_(self.U.weight)
        self.out_proj = nn.Linear(width, width)

    def forward(self, x: Tensor, state: State | None) -> tuple[Tensor, State]:
        scales, shifts = self.in_proj(x).chunk(2, dim=-1)
        (h,) = state or (torch.zeros_like(shifts[:, 0]),)
        outputs = []
        for scale, shift in zip(scales.unbind(1), shifts.unbind(1), strict=True):
            h = (self.U(scale * self.W(h)) + shift).tanh()
            outputs.append(h)
        return self.out_proj(torch.stack(outputs, dim=1)), (h,)
