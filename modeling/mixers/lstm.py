"""The LSTM of torch.nn, and a projection. Its gates i, f, o and its candidate g are functions of x_t and h_{t-1}.

c_t = f_t ⊙ c_{t-1} + i_t ⊙ g_t        h_t = o_t ⊙ tanh(c_t)
"""

import torch
from torch import Tensor

from ..backbone import model_classes
from ..cells import Cell, CellConfig, CellMixer
from ..gates import forget_logits
from ..sequences.cache import State


class LSTMConfig(CellConfig):
    """The settings of the LSTM, which are those of `CellConfig`."""

    model_type = "statetrack_lstm"


class LSTMCell(Cell):
    state_parts = 2

    def step(self, from_x: Tensor, from_h: Tensor, state: State) -> State:
        _, c = state
        i, f, g, o = (from_x + from_h).chunk(4, dim=-1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        return o.sigmoid() * c.tanh(), c

    def fused(self, x: Tensor, state: State, weights: list[Tensor]) -> tuple[Tensor, State]:
        y, h, c = torch.lstm(x, [part.unsqueeze(0) for part in state], weights, *self.kernel_options())
        return y, (h[0], c[0])


def lstm(config: LSTMConfig) -> CellMixer:
    cell = LSTMCell("LSTM", config)
    with torch.no_grad():
        input_bias, forget_bias, _, _ = cell.bias_ih_l0.chunk(4)
        forget_bias.copy_(forget_logits(cell.hidden_size, config.timescale))
        input_bias.copy_(-forget_bias)
    return CellMixer(cell)


LSTMModel, LSTMForCausalLM = model_classes(LSTMConfig, lstm)
