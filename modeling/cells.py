"""What the LSTM and the GRU share: torch's weights, a state in fp32, a plain reference and two kernels."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .config import StateTrackConfig
from .kernels.backends import native, use_native, use_plain_torch, widen
from .sequences.cache import State

LARGEST_NATIVE = 128  # x and h for the native kernel, which keeps its weights in the cache. Beyond, torch's catches up


class CellConfig(StateTrackConfig):
    """The settings of a classic RNN, beside those of `StateTrackConfig`.

    Args:
        state_size: The size of h, and of the LSTM's c; `hidden_size` by default.
        timescale: The number of tokens over which the forget gate starts out remembering; see gates.py.
    """

    state_size: int | None = None
    timescale: float | int | None = None


class Cell(nn.RNNBase):
    """One layer of a classic RNN. `nn.LSTM` and `nn.GRU` would keep their state in the precision of their weights."""

    state_parts: int
    weight_ih_l0: Tensor
    weight_hh_l0: Tensor
    bias_ih_l0: Tensor
    bias_hh_l0: Tensor

    def __init__(self, mode: str, config: CellConfig) -> None:
        super().__init__(mode, config.hidden_size, config.state_size or config.hidden_size, batch_first=True)
        self.backend = config.backend

    def forward(self, x: Tensor, state: State | None) -> tuple[Tensor, State]:
        """Returns every h_t in x's dtype, and the last state."""
        wide, *weights = widen(x, self.weight_ih_l0, self.weight_hh_l0, self.bias_ih_l0, self.bias_hh_l0)
        state = state or tuple(wide.new_zeros(x.shape[0], self.hidden_size) for _ in range(self.state_parts))
        run = self.loop if use_plain_torch(self.backend, x.device) else self.fused
        if max(self.input_size, self.hidden_size) <= LARGEST_NATIVE and use_native(self.backend, x.device, wide.dtype):
            run = self.natively
        with torch.autocast(x.device.type, enabled=False):
            y, state = run(wide, state, weights)
        return y.to(x.dtype), state

    def loop(self, x: Tensor, state: State, weights: list[Tensor]) -> tuple[Tensor, State]:
        W, U, input_bias, state_bias = weights
        outputs = []
        for from_x in F.linear(x, W, input_bias).unbind(1):
            state = self.step(from_x, F.linear(state[0], U, state_bias), state)
            outputs.append(state[0])
        return torch.stack(outputs, dim=1), state

    def natively(self, x: Tensor, state: State, weights: list[Tensor]) -> tuple[Tensor, State]:
        W, U, input_bias, state_bias = weights
        y, after = native.cell_scan(native.linear(x, W) + input_bias, U, state_bias, torch.stack(state, dim=1))
        return y, after.unbind(1)

    def step(self, from_x: Tensor, from_h: Tensor, state: State) -> State:
        """Returns the next state, h first, from W x_t and U h_{t-1} with their biases."""
        raise NotImplementedError

    def fused(self, x: Tensor, state: State, weights: list[Tensor]) -> tuple[Tensor, State]:
        """Returns what `loop` does, from torch's kernel."""
        raise NotImplementedError

    def kernel_options(self) -> tuple[bool, int, float, bool, bool, bool]:
        """Returns the kernel's has_biases, num_layers, dropout, train, bidirectional and batch_first.

        With no dropout, `train` only makes cuDNN keep what a backward pass needs, and that may follow in eval mode too.
        """
        return True, 1, 0.0, self.training or torch.is_grad_enabled(), False, True


class CellMixer(nn.Module):
    """A cell, and a projection of its h."""

    def __init__(self, cell: Cell) -> None:
        super().__init__()
        self.rnn = cell
        self.o_proj = nn.Linear(cell.hidden_size, cell.input_size, bias=False)

    def forward(self, x: Tensor, state: State | None) -> tuple[Tensor, State]:
        y, after = self.rnn(x, state)
        return self.o_proj(y), after
