"""Sequence models, as transformers classes. Nothing here knows of any task."""

from .architectures import ARCHITECTURES
from .bundle import users_mixers
from .checks.soundness import UnsoundMixerError, require_sound
from .mixers.belief_rnn import BeliefRNNConfig, BeliefRNNForCausalLM, BeliefRNNModel
from .mixers.complex_kda import ComplexKDAConfig, ComplexKDAForCausalLM, ComplexKDAModel
from .mixers.deltanet import DeltaNetConfig, DeltaNetForCausalLM, DeltaNetModel
from .mixers.deltaproduct import DeltaProductConfig, DeltaProductForCausalLM, DeltaProductModel
from .mixers.fixed_point import FixedPointConfig, FixedPointForCausalLM, FixedPointModel
from .mixers.gated_deltanet import GatedDeltaNetConfig, GatedDeltaNetForCausalLM, GatedDeltaNetModel
from .mixers.gated_deltaproduct import GatedDeltaProductConfig, GatedDeltaProductForCausalLM, GatedDeltaProductModel
from .mixers.gla import GLAConfig, GLAForCausalLM, GLAModel
from .mixers.gru import GRUConfig, GRUForCausalLM, GRUModel
from .mixers.hybrid import HybridConfig, HybridForCausalLM, HybridModel
from .mixers.kda import KDAConfig, KDAForCausalLM, KDAModel
from .mixers.lstm import LSTMConfig, LSTMForCausalLM, LSTMModel
from .mixers.m2rnn import M2RNNConfig, M2RNNForCausalLM, M2RNNModel
from .mixers.mamba import MambaConfig, MambaForCausalLM, MambaModel
from .mixers.mamba2 import Mamba2Config, Mamba2ForCausalLM, Mamba2Model
from .mixers.mamba3 import Mamba3Config, Mamba3ForCausalLM, Mamba3Model
from .mixers.mlstm import MLSTMConfig, MLSTMForCausalLM, MLSTMModel
from .mixers.pd_ssm import PDSSMConfig, PDSSMForCausalLM, PDSSMModel
from .mixers.register import RegisterConfig, RegisterForCausalLM, RegisterModel
from .mixers.rwkv7 import RWKV7Config, RWKV7ForCausalLM, RWKV7Model
from .mixers.transformer import TransformerConfig, TransformerForCausalLM, TransformerModel
from .sequences.cache import detach_cache
from .sequences.states import recurrent_states, start_cache

__all__ = [
    "ARCHITECTURES",
    "BeliefRNNConfig",
    "BeliefRNNForCausalLM",
    "BeliefRNNModel",
    "ComplexKDAConfig",
    "ComplexKDAForCausalLM",
    "ComplexKDAModel",
    "DeltaNetConfig",
    "DeltaNetForCausalLM",
    "DeltaNetModel",
    "DeltaProductConfig",
    "DeltaProductForCausalLM",
    "DeltaProductModel",
    "FixedPointConfig",
    "FixedPointForCausalLM",
    "FixedPointModel",
    "GLAConfig",
    "GLAForCausalLM",
    "GLAModel",
    "GRUConfig",
    "GRUForCausalLM",
    "GRUModel",
    "GatedDeltaNetConfig",
    "GatedDeltaNetForCausalLM",
    "GatedDeltaNetModel",
    "GatedDeltaProductConfig",
    "GatedDeltaProductForCausalLM",
    "GatedDeltaProductModel",
    "HybridConfig",
    "HybridForCausalLM",
    "HybridModel",
    "KDAConfig",
    "KDAForCausalLM",
    "KDAModel",
    "LSTMConfig",
    "LSTMForCausalLM",
    "LSTMModel",
    "M2RNNConfig",
    "M2RNNForCausalLM",
    "M2RNNModel",
    "MLSTMConfig",
    "MLSTMForCausalLM",
    "MLSTMModel",
    "Mamba2Config",
    "Mamba2ForCausalLM",
    "Mamba2Model",
    "Mamba3Config",
    "Mamba3ForCausalLM",
    "Mamba3Model",
    "MambaConfig",
    "MambaForCausalLM",
    "MambaModel",
    "PDSSMConfig",
    "PDSSMForCausalLM",
    "PDSSMModel",
    "RWKV7Config",
    "RWKV7ForCausalLM",
    "RWKV7Model",
    "RegisterConfig",
    "RegisterForCausalLM",
    "RegisterModel",
    "TransformerConfig",
    "TransformerForCausalLM",
    "TransformerModel",
    "UnsoundMixerError",
    "detach_cache",
    "recurrent_states",
    "require_sound",
    "start_cache",
    "users_mixers",
]
