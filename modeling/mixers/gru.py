"""The GRU of torch.nn, and a projection. Its gates r and z are functions of x_t and h_{t-1}.

h_t = z_t ⊙ h_{t-1} + (1 − z_t) ⊙ tanh(W x_t + r_t ⊙ U h_{t-1})
"""

import torch
from torch import Tensor

from ..backbone import model_classes
from ..cells import Cell, CellConfig, CellMixer
from ..gates import forget_logits
from ..sequences.cache import State


class GRUConfig(CellConfig):
    """The settings of the GRU, which are those of `CellConfig`."""

    model_type = "statetrack_gru"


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


def gru(config: GRUConfig) -> CellMixer:
    cell = GRUCell("GRU", config)
    with torch.no_grad():
        _, forget_bias, _ = cell.bias_ih_l0.chunk(3)
        forget_bias.copy_(forget_logits(cell.hidden_size, config.timescale))
    return CellMixer(cell)


GRUModel, GRUForCausalLM = model_classes(GRUConfig, gru)
