"""Gated DeltaProduct (arXiv 2502.10297): the forget gate of Gated DeltaNet once a token, then DeltaProduct's steps.

S ← α_t S        S ← (I − β_{t,j} k_{t,j} k_{t,j}ᵀ) S + β_{t,j} k_{t,j} v_{t,j}ᵀ   for j = 1..n
"""

from ..backbone import model_classes
from .deltaproduct import DeltaProductConfig
from .gated_deltanet import GatedDeltaNet, GatedDeltaNetConfig


class GatedDeltaProductConfig(DeltaProductConfig, GatedDeltaNetConfig):
    """The settings of Gated DeltaProduct, which are those of `DeltaProductConfig` and `GatedDeltaNetConfig`."""

    model_type = "statetrack_gated_deltaproduct"


class GatedDeltaProduct(GatedDeltaNet):
    def __init__(self, config: GatedDeltaProductConfig) -> None:
        super().__init__(config, steps=config.num_householder)


GatedDeltaProductModel, GatedDeltaProductForCausalLM = model_classes(GatedDeltaProductConfig, GatedDeltaProduct)
