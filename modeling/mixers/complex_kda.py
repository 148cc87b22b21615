"""Complex KDA (arXiv 2609.24797): KDA whose forget gate takes either sign.

    S_t = (I − β_t k_t k_tᵀ) Diag(α_t) S_{t-1} + β_t k_t v_tᵀ
    α = sgn(y) (ε + (1 − ε) |y|)        y = tanh(½ e^A (z + b))        ε = e^−5

Nothing complex is stored. A negative α is a second reflection, and two reflections make a rotation.
"""

import math

import torch
from torch import Tensor, nn

from ..backbone import model_classes
from ..gates import initial_steps, rate
from .deltanet import DeltaNetConfig
from .kda import LOWER_BOUND, ChannelGated

EPSILON = math.exp(LOWER_BOUND)


class ComplexKDAConfig(DeltaNetConfig):
    """The settings of Complex KDA, beside those of `DeltaNetConfig`.

    Args:
        spread_init: Whether half of the gates start near −1, as in the paper's group experiments.
        timescale: The number of tokens over which the forget gate starts out remembering; see gates.py.
    """

    model_type = "statetrack_complex_kda"

    spread_init: bool = True
    timescale: float | int | None = None


class ComplexKDA(ChannelGated):
    def __init__(self, config: ComplexKDAConfig) -> None:
        super().__init__(config)
        start = (-initial_steps(config.num_heads * config.key_size, config.timescale)).exp().clamp(min=2 * EPSILON)
        bias = 2 * ((start - EPSILON) / (1 - EPSILON)).atanh()
        if config.spread_init:
            bias = torch.where(torch.rand_like(bias) < 0.5, -bias, bias)
            self.f_proj.up.weight = nn.Parameter(0.1 * self.f_proj.up.weight)
        self.A_log = nn.Parameter(torch.zeros(config.num_heads))
        self.dt_bias = nn.Parameter(bias)

    def decay(self, x: Tensor) -> Tensor:
        z = self.gate_input(x) + self.dt_bias.view(len(self.A_log), -1)
        y = (rate(self.A_log).unsqueeze(1) / 2 * z).tanh()
        return (1 - EPSILON) * y + torch.where(y < 0, -EPSILON, EPSILON)


ComplexKDAModel, ComplexKDAForCausalLM = model_classes(ComplexKDAConfig, ComplexKDA)
