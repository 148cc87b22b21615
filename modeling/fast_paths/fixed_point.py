"""In training, the Fixed-Point RNN's sweeps that have no gradient are one native call, which keeps no state.

Each function takes a mixer and its `Mixing`, and returns y after those sweeps, or None if the short cut does not apply.
"""

from typing import Any

import torch
from torch import Tensor

from ..channel_mixers import Householder
from ..kernels.backends import native
from ..layers import trains_whole
from ..sequences.cache import State


def early_vector_sweeps(mixer: Any, mixing: Any, state: State | None, decay: Tensor) -> Tensor | None:
    if not _applies(mixer, state):
        return None
    inputs = mixing.written, mixing.from_x, mixing.by_y, mixer.gamma_bias, decay
    return native.early_sweeps("vector_sweeps", inputs, *_limits(mixer))


def early_mamba_sweeps(
    mixer: Any, mixing: Any, state: State | None, keys_from_x: Tensor, dt: Tensor, A: Tensor
) -> Tensor | None:
    if not _applies(mixer, state):
        return None
    from_x = torch.cat([mixing.from_x, keys_from_x], dim=-1)
    by_y = torch.cat([mixing.by_y, mixer.bc_proj.weight])
    inputs = mixing.written, from_x, by_y, mixer.gamma_bias, dt, A, mixer.D, mixer.norm.weight, mixer.norm.bias
    return native.early_sweeps("mamba_sweeps", inputs, *_limits(mixer), mixer.norm.eps)


def _applies(mixer: Any, state: State | None) -> bool:
    return not state and trains_whole(mixer) and isinstance(mixer.Q, Householder)


def _limits(mixer: Any) -> tuple[int, float]:
    return mixer.solver.first_with_gradient, mixer.solver.tolerance or 0.0
