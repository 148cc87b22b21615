"""The LSTM of torch.nn, and a projection. Its gates i, f, o and its candidate g are functions of x_t and h_{t-1}.

c_t = f_t ⊙ c_{t-1} + i_t ⊙ g_t        h_t = o_t ⊙ tanh(c_t)
"""

import torch
from torch import Tensor, nn

from ..backbone import Backbone, CausalLM
from ..config import StateTrackConfig
from ..gates import forget_logits
from ..recurrence import State


class LSTMConfig(StateTrackConfig):
    """The settings of the LSTM, beside those of `StateTrackConfig`.

    Args:
        state_size: The size of h and of c; `hidden_size` by default.
    """

    model_type = "statetrack_lstm"

    state_size: int | None = None


class LSTM(nn.Module):
    def __init__(self, config: LSTMConfig) -> None:
        super().__init__()
        self.rnn = nn.LSTM(config.hidden_size, config.state_size or config.hidden_size, batch_first=True)
        with torch.no_grad():
            i, f, _, _ = self.rnn.get_parameter("bias_ih_l0").chunk(4)
            i.copy_(-f.copy_(forget_logits(len(f))))
        self.o_proj = nn.Linear(self.rnn.hidden_size, config.hidden_size, bias=False)

    def forward(self, x: Tensor, state: State | None) -> tuple[Tensor, State]:
        with torch.autocast(x.device.type, enabled=False):  # the state keeps the weights' precision
            y, (h, c) = self.rnn(x.to(self.o_proj.weight.dtype), state and tuple(part[None] for part in state))
        return self.o_proj(y), (h[0], c[0])


class LSTMModel(Backbone):
    """The LSTM without a head. It returns hidden states."""

    config_class = LSTMConfig
    mixer_class = LSTM


class LSTMForCausalLM(CausalLM):
    """The LSTM as a language model."""

    config_class = LSTMConfig
    backbone_class = LSTMModel
