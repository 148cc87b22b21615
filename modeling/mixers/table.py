"""Every architecture of one mixer. A new one is its own file, an entry here, and its classes in ../__init__.py."""

from ..backbone import CausalLM
from .belief_rnn import BeliefRNNForCausalLM
from .complex_kda import ComplexKDAForCausalLM
from .deltanet import DeltaNetForCausalLM
from .deltaproduct import DeltaProductForCausalLM
from .fixed_point import FixedPointForCausalLM
from .gated_deltanet import GatedDeltaNetForCausalLM
from .gated_deltaproduct import GatedDeltaProductForCausalLM
from .gla import GLAForCausalLM
from .gru import GRUForCausalLM
from .kda import KDAForCausalLM
from .lstm import LSTMForCausalLM
from .m2rnn import M2RNNForCausalLM
from .mamba import MambaForCausalLM
from .mamba2 import Mamba2ForCausalLM
from .mamba3 import Mamba3ForCausalLM
from .mlstm import MLSTMForCausalLM
from .pd_ssm import PDSSMForCausalLM
from .register import RegisterForCausalLM
from .rwkv7 import RWKV7ForCausalLM
from .transformer import TransformerForCausalLM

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
