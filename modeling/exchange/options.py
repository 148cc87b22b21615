"""What every conversion does with a config."""

from collections.abc import Mapping
from typing import Any

from ...errors import InputError

# These mean the same in every format. `trained_on` rides along, so that scoring still knows what the model has seen.
SHARED = (
    "vocab_size",
    "hidden_size",
    "tie_word_embeddings",
    "pad_token_id",
    "bos_token_id",
    "eos_token_id",
    "trained_on",
)
# No other format has a choice in these.
AS_PUBLISHED = {"use_silu": (True,), "hard_beta": (False,), "write_gate": (False,), "gate_conv": (False,)}


def pick(config: Mapping[str, Any], *names: str) -> dict[str, Any]:
    """Returns the settings of `config` that are among `names`."""
    return {name: config[name] for name in names if name in config}


def require(config: Mapping[str, Any], target: str, **allowed: tuple[Any, ...]) -> None:
    """Refuses by name an option that a format cannot express.

    Args:
        config: The settings to convert. An option that they do not mention passes.
        target: The name of the format to convert to.
        allowed: For each option, the values that this format can express.
    """
    for name, values in allowed.items():
        if name in config and config[name] not in values:
            only = " or ".join(map(repr, values))
            raise InputError(f"{name} is {config[name]!r}, which {target} cannot express; it has only {only}")
