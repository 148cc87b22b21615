"""The GRU of torch.nn, and a projection. Its gates r and z are functions of x_t and h_{t-1}.

h_t = z_t ⊙ h_{t-1} + (1 − z_t) ⊙ tanh(W x_t + r_t ⊙ U h_{t-1})
"""

import torch
from torch import Tensor, nn

from ..backbone import Backbone, CausalLM
from ..config import StateTrackConfig
from ..gates import forget_logits
from ..recurrence import State


class GRUConfig(StateTrackConfig):
    """The settings of the GRU, beside those of `StateTrackConfig`.

    Args:
        state_size: The size of h; `hidden_size` by default.
    """

    model_type = "statetrack_gru"

    state_size: int | None = None


class GRU(nn.Module):
    def __init__(self, config: GRUConfig) -> None:
        super().__init__()
        self.rnn = nn.GRU(config.hidden_size, config.state_size or config.hidden_size, batch_first=True)
        with torch.no_grad():
            _, z, _ = self.rnn.get_parameter("bias_ih_l0").chunk(3)
            z.copy_(forget_logits(len(z)))
        self.o_proj = nn.Linear(self.rnn.hidden_size, config.hidden_size, bias=False)

    def forward(self, x: Tensor, state: State | None) -> tuple[Tensor, State]:
        with torch.autocast(x.device.type, enabled=False):  # the state keeps the weights' precision
            y, h = self.rnn(x.to(self.o_proj.weight.dtype), state and state[0][None])
        return self.o_proj(y), (h[0],)


class GRUModel(Backbone):
    """The GRU without a head. It returns hidden states."""

    config_class = GRUConfig
    mixer_class = GRU


class GRUForCausalLM(CausalLM):
    """The GRU as a language model."""

    config_class = GRUConfig
    backbone_class = GRUModel
