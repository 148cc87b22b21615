"""What a task can find out about the model that the harness runs. A task never gets the model itself."""

from collections.abc import Mapping
from typing import Any

import torch
from lm_eval.models.utils import DEFAULT_MAX_LENGTH, resolve_max_length
from transformers import AutoConfig, AutoTokenizer, GenerationConfig, PreTrainedConfig
from transformers.dynamic_module_utils import get_class_from_dynamic_module

from ...errors import InputError

# For each setting of a generation config that bends greedy decoding, the value that does not.
PLAIN_GREEDY: dict[str, Any] = {
    "num_beams": 1,
    "repetition_penalty": 1.0,
    "encoder_repetition_penalty": 1.0,
    "no_repeat_ngram_size": 0,
    "encoder_no_repeat_ngram_size": 0,
    "min_length": 0,
    "min_new_tokens": 0,
    **dict.fromkeys(("bad_words_ids", "sequence_bias", "suppress_tokens", "begin_suppress_tokens", "stop_strings")),
    **dict.fromkeys(("forced_bos_token_id", "forced_eos_token_id", "exponential_decay_length_penalty")),
    **dict.fromkeys(("guidance_scale", "penalty_alpha", "max_new_tokens", "watermarking_config")),
}
HALF_PRECISION = "in half precision values tie, and a tie counts as wrong; pass dtype=float32 in --model_args"


class Subject:
    """The model's tokenizer and its context, from the task's metadata, to which the harness adds --model_args."""

    def __init__(self, metadata: Mapping[str, Any]) -> None:
        names = [name for key in ("tokenizer", "pretrained") if isinstance(name := metadata.get(key), str)]
        if not names:
            raise InputError(
                "statetrack's tasks need the tokenizer's name: give the harness metadata={'tokenizer': NAME}. "
                "Score a chat server with `statetrack eval --base_url URL --generate`"
            )
        self.name = names[-1]
        self._trusted = metadata.get("trust_remote_code", False)
        self.tokenizer = AutoTokenizer.from_pretrained(names[0], trust_remote_code=self._trusted)
        config = self._config()
        saved_in_half = config is not None and config.dtype in (torch.float16, torch.bfloat16)
        if saved_in_half and "pretrained" in metadata and metadata.get("dtype", "auto") == "auto":
            raise InputError(f"the harness would run {self.name} as it was saved, and {HALF_PRECISION}")
        usual = DEFAULT_MAX_LENGTH if "base_url" in metadata else resolve_max_length(config, self.tokenizer)
        self.context = int(metadata.get("max_length") or metadata.get("max_model_len") or usual)

    def _config(self) -> PreTrainedConfig | None:
        """The code that a model carries may state another context than this release's does."""
        try:
            config = AutoConfig.from_pretrained(self.name, trust_remote_code=self._trusted)
        except (OSError, ValueError):  # the name is only a tokenizer's
            return None
        if self._trusted and (carried := getattr(config, "auto_map", {}).get("AutoConfig")):
            return get_class_from_dynamic_module(carried, self.name).from_pretrained(self.name)
        return config

    def plain_greedy(self) -> dict[str, Any]:
        """Returns the options that undo the model's own. A server may refuse any that are not needed."""
        try:
            own = GenerationConfig.from_pretrained(self.name)
        except OSError:  # it has none
            return {}
        return {name: plain for name, plain in PLAIN_GREEDY.items() if getattr(own, name, None) not in (None, plain)}
