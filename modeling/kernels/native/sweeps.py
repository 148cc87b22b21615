"""The Fixed-Point RNN's sweeps that have no gradient, all in one call. ../csrc/sweeps.cpp lists the inputs."""

import functools
from collections.abc import Sequence

from torch import Tensor

from .library import call
from .operators import Signature

MIXING = {"written": "BTC", "from_x": "BTP", "by_y": "PC", "biases": "F"}
MAMBA = {"dt": "BTC", "A": "NC", "D": "C", "weight": "C", "bias": "C"}
SIGNATURES = {
    "vector_sweeps": Signature(MIXING | {"decay": "BTC"}, ["BTC"], lambda C, P, F, **_: P == F * (C + 1)),
    "mamba_sweeps": Signature(MIXING | MAMBA, ["BTC"], lambda C, P, F, N, **_: P == F * (C + 1) + 2 * N),
}
_output_shapes = functools.lru_cache(Signature.output_shapes)


def early_sweeps(function: str, inputs: Sequence[Tensor], *scalars: float) -> Tensor:
    """Returns y after those sweeps."""
    (shape,) = _output_shapes(SIGNATURES[function], *(x.shape for x in inputs))
    y = inputs[0].new_empty(shape)
    call(function, inputs, [y], *scalars)
    return y
