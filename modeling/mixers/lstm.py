"""The LSTM of torch.nn, and a projection. Its gates i, f, o and its candidate g are functions of x_t and h_{t-1}.

c_t = f_t ⊙ c_{t-1} + i_t ⊙ g_t        h_t = o_t ⊙ tanh(c_t)
"""

import torch
from torch import Tensor, nn

from ..backbone import Backbone, CausalLM
from ..cells import Cell
from ..config import StateTrackConfig
from ..gates import forget_logits
from ..sequences.cache import State


class LSTMConfig(StateTrackConfig):
    """The settings of the LSTM, beside those of `StateTrackConfig`.

    Args:
        state_size: The size of h and of c; `hidden_size` by default.
        timescale: The number of tokens over which the forget gate starts out remembering; see gates.py.
    """

    model_type = "statetrack_lstm"

    state_size: int | None = None
    timescale: float | int | None = None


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


class LSTM(nn.Module):
    def __init__(self, config: LSTMConfig) -> None:
        super().__init__()
        size = config.state_size or config.hidden_size
        self.rnn = LSTMCell("LSTM", config.hidden_size, size, config.backend)
        with torch.no_grad():
            input_bias, forget_bias, _, _ = self.rnn.bias_ih_l0.chunk(4)
            forget_bias.copy_(forget_logits(size, config.timescale))
            input_bias.copy_(-forget_bias)
        self.o_proj = nn.Linear(size, config.hidden_size, bias=False)

    def forward(self, x: Tensor, state: State | None) -> tuple[Tensor, State]:
        y, after = self.rnn(x, state)
        return self.o_proj(y), after


class LSTMModel(Backbone):
    """The LSTM without a head. It returns hidden states."""

    config_class = LSTMConfig
    mixer_class = LSTM


class LSTMForCausalLM(CausalLM):
    """The LSTM as a language model."""

    config_class = LSTMConfig
    backbone_class = LSTMModel
