"""Kimi Delta Attention (arXiv 2510.26692): Gated DeltaNet with a forget gate for each channel of the key.

    S_t = (I − β_t k_t k_tᵀ) Diag(α_t) S_{t-1} + β_t k_t v_tᵀ        o_t = S_tᵀ q_t / √K

α and the output gate, a sigmoid, both come through a bottleneck of V channels. With α ≥ 0 the spectrum is real.
"""

import torch
from torch import Tensor, nn

from ..backbone import model_classes
from ..gates import bounded_logits, decay_gate, log_rate, rate, step_bias
from ..kernels.backends import at_least_fp32
from ..layers import LowRank
from .deltanet import DeltaNet, DeltaNetConfig

LOWER_BOUND = -5.0  # of log |α|, in the bounded gate and in Complex KDA


class KDAConfig(DeltaNetConfig):
    """The settings of Kimi Delta Attention, beside those of `DeltaNetConfig`.

    Args:
        bounded_gate: Whether log α is −5 σ(e^A (z + b)), which keeps α above e^−5.
        timescale: The number of tokens over which the forget gate starts out remembering; see gates.py.
    """

    model_type = "statetrack_kda"

    bounded_gate: bool = False
    timescale: float | int | None = None


class ChannelGated(DeltaNet):
    """The mixer of KDA and of Complex KDA, which differ only in the forget gate's last step."""

    def __init__(self, config: DeltaNetConfig) -> None:
        super().__init__(config)
        D, H, V = config.hidden_size, config.num_heads, config.value_size
        self.f_proj = LowRank(D, V, H * config.key_size, bias=False)
        self.g_proj = LowRank(D, V, H * V, bias=True) if config.use_output_gate else None

    def gate_input(self, x: Tensor) -> Tensor:
        return at_least_fp32(self.f_proj(x)).unflatten(-1, (self.config.num_heads, -1))

    def gate(self, o: Tensor, x: Tensor) -> Tensor:
        o = self.o_norm(o)
        return o if self.g_proj is None else o * self.g_proj(x).view(o.shape).sigmoid()


class KDA(ChannelGated):
    def __init__(self, config: KDAConfig) -> None:
        super().__init__(config)
        H = config.num_heads
        channels = config.num_heads * config.key_size
        if config.bounded_gate:
            self.A_log = nn.Parameter(torch.zeros(H))
            self.dt_bias = nn.Parameter(bounded_logits(channels, config.timescale, bound=-LOWER_BOUND))
        else:
            self.A_log = log_rate(H, low=1.0, timescale=config.timescale)
            self.dt_bias = step_bias(channels, config.timescale)

    def decay(self, x: Tensor) -> Tensor:
        z = self.gate_input(x)
        A_log = self.A_log.unsqueeze(1)
        bias = self.dt_bias.view(self.config.num_heads, -1)
        if self.config.bounded_gate:
            return (LOWER_BOUND * (rate(A_log) * (z + bias)).sigmoid()).exp()
        return decay_gate(z, A_log=A_log, bias=bias)


KDAModel, KDAForCausalLM = model_classes(KDAConfig, KDA)
