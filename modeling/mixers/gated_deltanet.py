"""Gated DeltaNet (arXiv 2412.06464): DeltaNet with a forget gate α ∈ (0,1) for each head.

S_t = α_t (I − β_t k_t k_tᵀ) S_{t-1} + β_t k_t v_tᵀ        o_t = S_tᵀ q_t / √K
"""

from torch import Tensor, nn

from ..backbone import model_classes
from ..gates import decay_gate, log_rate, step_bias
from .deltanet import DeltaNet, DeltaNetConfig


class GatedDeltaNetConfig(DeltaNetConfig):
    """The settings of Gated DeltaNet, beside those of `DeltaNetConfig`.

    Args:
        timescale: The number of tokens over which the forget gate starts out remembering; see gates.py.
    """

    model_type = "statetrack_gated_deltanet"

    timescale: float | int | None = None


class GatedDeltaNet(DeltaNet):
    def __init__(self, config: GatedDeltaNetConfig, steps: int = 1) -> None:
        super().__init__(config, steps)
        self.a_proj = nn.Linear(config.hidden_size, config.num_heads, bias=False)
        self.A_log = log_rate(config.num_heads, timescale=config.timescale)
        self.dt_bias = step_bias(config.num_heads, config.timescale)

    def decay(self, x: Tensor) -> Tensor:
        return decay_gate(self.a_proj(x), A_log=self.A_log, bias=self.dt_bias)


GatedDeltaNetModel, GatedDeltaNetForCausalLM = model_classes(GatedDeltaNetConfig, GatedDeltaNet)
