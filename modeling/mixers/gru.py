"""The GRU of torch.nn, and a projection. Its gates r and z are functions of x_t and h_{t-1}.

h_t = z_t ⊙ h_{t-1} + (1 − z_t) ⊙ tanh(W x_t + r_t ⊙ U h_{t-1})
"""

import torch
from torch import Tensor, nn

from ..backbone import Backbone, CausalLM
from ..cells import Cell
from ..config import StateTrackConfig
from ..gates import forget_logits
from ..sequences.cache import State


class GRUConfig(StateTrackConfig):
    """The settings of the GRU, beside those of `StateTrackConfig`.

    Args:
        state_size: The size of h; `hidden_size` by default.
        timescale: The number of tokens over which the forget gate starts out remembering; see gates.py.
    """

    model_type = "statetrack_gru"

    state_size: int | None = None
    timescale: float | int | None = None


class GRUCell(Cell):
    state_parts = 1

    def step(self, from_x: Tensor, from_h: Tensor, state: State) -> State:
        (h,) = state
        r_x, z_x, candidate_x = from_x.chunk(3, dim=-1)
        r_h, z_h, candidate_h = from_h.chunk(3, dim=-1)
        r, z = (r_x + r_h).sigmoid(), (z_x + z_h).sigmoid()
        return (z * h + (1 - z) * (candidate_x + r * candidate_h).tanh(),)

    def fused(self, x: Tensor, state: State, weights: list[Tensor]) -> tuple[Tensor, State]:
        y, h = torch.gru(x, state[0].unsqueeze(0), weights, *self.kernel_options())
        return y, (h[0],)


class GRU(nn.Module):
    def __init__(self, config: GRUConfig) -> None:
        super().__init__()
        size = config.state_size or config.hidden_size
        self.rnn = GRUCell("GRU", config.hidden_size, size, config.backend)
        with torch.no_grad():
            _, forget_bias, _ = self.rnn.bias_ih_l0.chunk(3)
            forget_bias.copy_(forget_logits(size, config.timescale))
        self.o_proj = nn.Linear(size, config.hidden_size, bias=False)

    def forward(self, x: Tensor, state: State | None) -> tuple[Tensor, State]:
        y, after = self.rnn(x, state)
        return self.o_proj(y), after


class GRUModel(Backbone):
    """The GRU without a head. It returns hidden states."""

    config_class = GRUConfig
    mixer_class = GRU


class GRUForCausalLM(CausalLM):
    """The GRU as a language model."""

    config_class = GRUConfig
    backbone_class = GRUModel
