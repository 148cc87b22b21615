"""Every architecture of one mixer. A new one is its own file, and its entries here."""
# ruff: noqa: F401  (statetrack.modeling takes its public classes from here)

from ..backbone import CausalLM
from .belief_rnn import BeliefRNNConfig, BeliefRNNForCausalLM, BeliefRNNModel
from .complex_kda import ComplexKDAConfig, ComplexKDAForCausalLM, ComplexKDAModel
from .deltanet import DeltaNetConfig, DeltaNetForCausalLM, DeltaNetModel
from .deltaproduct import DeltaProductConfig, DeltaProductForCausalLM, DeltaProductModel
from .fixed_point import FixedPointConfig, FixedPointForCausalLM, FixedPointModel
from .gated_deltanet import GatedDeltaNetConfig, GatedDeltaNetForCausalLM, GatedDeltaNetModel
from .gated_deltaproduct import GatedDeltaProductConfig, GatedDeltaProductForCausalLM, GatedDeltaProductModel
from .gla import GLAConfig, GLAForCausalLM, GLAModel
from .gru import GRUConfig, GRUForCausalLM, GRUModel
from .kda import KDAConfig, KDAForCausalLM, KDAModel
from .lstm import LSTMConfig, LSTMForCausalLM, LSTMModel
from .m2rnn import M2RNNConfig, M2RNNForCausalLM, M2RNNModel
from .mamba import MambaConfig, MambaForCausalLM, MambaModel
from .mamba2 import Mamba2Config, Mamba2ForCausalLM, Mamba2Model
from .mamba3 import Mamba3Config, Mamba3ForCausalLM, Mamba3Model
from .mlstm import MLSTMConfig, MLSTMForCausalLM, MLSTMModel
from .pd_ssm import PDSSMConfig, PDSSMForCausalLM, PDSSMModel
from .register import RegisterConfig, RegisterForCausalLM, RegisterModel
from .rwkv7 import RWKV7Config, RWKV7ForCausalLM, RWKV7Model
from .transformer import TransformerConfig, TransformerForCausalLM, TransformerModel

MIXERS: dict[str, type[CausalLM]] = {
    lm.config_class.short_name(): lm
    for lm in (
        DeltaNetForCausalLM,
        DeltaProductForCausalLM,
        GatedDeltaNetForCausalLM,
        GatedDeltaProductForCausalLM,
        KDAForCausalLM,
        ComplexKDAForCausalLM,
        GLAForCausalLM,
        MambaForCausalLM,
        Mamba2ForCausalLM,
        Mamba3ForCausalLM,
        RWKV7ForCausalLM,
        MLSTMForCausalLM,
        FixedPointForCausalLM,
        PDSSMForCausalLM,
        RegisterForCausalLM,
        M2RNNForCausalLM,
        BeliefRNNForCausalLM,
        LSTMForCausalLM,
        GRUForCausalLM,
        TransformerForCausalLM,
    )
}
