"""DeltaProduct (arXiv 2502.10297): n steps of DeltaNet for each token, each with its own β, k and v.

    S ← (I − β_{t,j} k_{t,j} k_{t,j}ᵀ) S + β_{t,j} k_{t,j} v_{t,j}ᵀ   for j = 1..n        o_t = Sᵀ q_t / √K

A product of n reflections can be any permutation of n + 1 things.
"""

from ..backbone import model_classes
from .deltanet import DeltaNet, DeltaNetConfig


class DeltaProductConfig(DeltaNetConfig):
    """The settings of DeltaProduct, beside those of `DeltaNetConfig`.

    Args:
        num_householder: n, the number of steps for each token.
    """

    model_type = "statetrack_deltaproduct"

    num_householder: int = 2


class DeltaProduct(DeltaNet):
    def __init__(self, config: DeltaProductConfig) -> None:
        super().__init__(config, steps=config.num_householder)


DeltaProductModel, DeltaProductForCausalLM = model_classes(DeltaProductConfig, DeltaProduct)
