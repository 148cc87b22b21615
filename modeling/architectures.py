"""The table of architectures, and their registration with the Auto classes of transformers."""

from transformers import AutoConfig, AutoModel, AutoModelForCausalLM

from .backbone import CausalLM
from .mixers.deltanet import DeltaNetForCausalLM
from .mixers.deltaproduct import DeltaProductForCausalLM
from .mixers.transformer import TransformerForCausalLM

PREFIX = "statetrack_"
ARCHITECTURES: dict[str, type[CausalLM]] = {}  # by model_type, less the prefix


def register(lm: type[CausalLM]) -> None:
    config = lm.config_class
    AutoConfig.register(config.model_type, config, exist_ok=True)
    AutoModel.register(config, lm.backbone_class, exist_ok=True)
    AutoModelForCausalLM.register(config, lm, exist_ok=True)
    ARCHITECTURES[config.model_type.removeprefix(PREFIX)] = lm


for _lm in (DeltaNetForCausalLM, DeltaProductForCausalLM, TransformerForCausalLM):
    register(_lm)
