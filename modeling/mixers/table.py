"""Every architecture of one mixer, in the order of the docs. A new one is its own file, and a line here."""
# ruff: noqa: F401, I001  (statetrack.modeling takes its public classes from here)

from ..backbone import CausalLM
from .deltanet import DeltaNetConfig, DeltaNetForCausalLM, DeltaNetModel
from .deltaproduct import DeltaProductConfig, DeltaProductForCausalLM, DeltaProductModel
from .gated_deltanet import GatedDeltaNetConfig, GatedDeltaNetForCausalLM, GatedDeltaNetModel
from .gated_deltaproduct import GatedDeltaProductConfig, GatedDeltaProductForCausalLM, GatedDeltaProductModel
from .kda import KDAConfig, KDAForCausalLM, KDAModel
from .complex_kda import ComplexKDAConfig, ComplexKDAForCausalLM, ComplexKDAModel
from .gla import GLAConfig, GLAForCausalLM, GLAModel
from .mamba import MambaConfig, MambaForCausalLM, MambaModel
from .mamba2 import Mamba2Config, Mamba2ForCausalLM, Mamba2Model
from .mamba3 import Mamba3Config, Mamba3ForCausalLM, Mamba3Model
from .rwkv7 import RWKV7Config, RWKV7ForCausalLM, RWKV7Model
from .mlstm import MLSTMConfig, MLSTMForCausalLM, MLSTMModel
from .fixed_point import FixedPointConfig, FixedPointForCausalLM, FixedPointModel
from .pd_ssm import PDSSMConfig, PDSSMForCausalLM, PDSSMModel
from .register import RegisterConfig, RegisterForCausalLM, RegisterModel
from .interpreter import InterpreterConfig, InterpreterForCausalLM, InterpreterModel
from .m2rnn import M2RNNConfig, M2RNNForCausalLM, M2RNNModel
from .belief_rnn import BeliefRNNConfig, BeliefRNNForCausalLM, BeliefRNNModel
from .lstm import LSTMConfig, LSTMForCausalLM, LSTMModel
from .gru import GRUConfig, GRUForCausalLM, GRUModel
from .transformer import TransformerConfig, TransformerForCausalLM, TransformerModel

MIXERS: dict[str, type[CausalLM]] = {lm.config_class.short_name(): lm for lm in CausalLM.__subclasses__()}
