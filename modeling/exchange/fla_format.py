"""The configs of today's flash-linear-attention (fla). Its weights have the same names and shapes as ours."""

import math
import re
from collections.abc import Collection
from typing import Any

from ...errors import InputError, brief, first_line
from ..architectures import ARCHITECTURES
from ..config import PREFIX, StateTrackConfig
from .options import AS_PUBLISHED, SHARED, pick, require

CLASSES = {"delta_net": "DeltaNet", "gated_deltanet": "GatedDeltaNet", "gated_deltaproduct": "GatedDeltaProduct"}
TYPES = {
    f"{PREFIX}deltanet": "delta_net",
    f"{PREFIX}gated_deltanet": "gated_deltanet",
    f"{PREFIX}deltaproduct": "gated_deltaproduct",
    f"{PREFIX}gated_deltaproduct": "gated_deltaproduct",
}
SAME = (*SHARED, "num_hidden_layers", "num_heads", "norm_eps", "allow_neg_eigval", "use_short_conv", "conv_size")
OUTPUT_GATE = {"delta_net": "use_gate", "gated_deltanet": "use_gate", "gated_deltaproduct": "use_output_gate"}
SILU = ("swish", "silu")

# What fla assumes where a config is silent. No setting may fall back on our own default, which often differs.
COMMON_DEFAULTS = {
    "vocab_size": 32_000,
    "hidden_size": 2048,
    "hidden_ratio": 4,
    "intermediate_size": None,
    "norm_eps": 1e-6,
    "allow_neg_eigval": False,
    "use_short_conv": True,
    "conv_size": 4,
    "tie_word_embeddings": False,
    "pad_token_id": None,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
GATED_SIZES = {"num_hidden_layers": 21, "num_heads": 6, "head_dim": 256, "expand_v": 2.0}
DEFAULTS: dict[str, dict[str, Any]] = {
    "delta_net": {"num_hidden_layers": 24, "num_heads": 16, "expand_k": 1.0, "expand_v": 1.0, "use_gate": False},
    "gated_deltanet": {**GATED_SIZES, "use_gate": True},
    "gated_deltaproduct": {**GATED_SIZES, "use_output_gate": True, "use_forget_gate": False, "num_householder": 1},
}
# Settings that change a model's outputs, and that its weights do not show.
UNSEEN = ("allow_neg_eigval", "norm_eps", "bos_token_id", "eos_token_id")
# Keys that are refused at any other value.
CHECKED = {
    "attn": (None,),
    "attnres_block_size": (None,),
    "use_beta": (True,),
    "qk_norm": ("l2",),
    "qk_activation": ("silu",),
    "hidden_act": SILU,
    "output_gate_activation": SILU,
}
# Keys that do not change the outputs, or are checked elsewhere.
HARMLESS = re.compile(
    r"_.*|fuse_.*|architectures|attn_mode|auto_map|(torch_)?dtype|initializer_range|max_position_embeddings|model_type"
    r"|norm_first|num_v_heads|trained_on|transformers_version|use_cache|use_l2warp|use_output_norm"
)


def to_fla(config: StateTrackConfig) -> dict[str, Any]:
    """Returns the fields of fla's config.json for the model that `config` describes."""
    ours = config.to_dict()
    require(ours, "fla", model_type=tuple(TYPES), **AS_PUBLISHED)
    kind = TYPES[config.model_type]
    theirs = pick(ours, *SAME) | {
        "model_type": kind,
        "architectures": [f"{CLASSES[kind]}ForCausalLM"],
        "intermediate_size": config.mlp_size,
        OUTPUT_GATE[kind]: config.use_output_gate,
    }
    if kind == "delta_net":  # this type gives the sizes of all heads together, as multiples of hidden_size
        theirs["expand_k"] = _factor(config.hidden_size, config.num_heads * config.key_size)
        theirs["expand_v"] = _factor(config.hidden_size, config.num_heads * config.value_size)
    else:
        theirs["head_dim"] = config.key_size
        theirs["expand_v"] = _factor(config.key_size, config.value_size)
    if kind == "gated_deltaproduct":
        theirs["num_householder"] = config.num_householder
        theirs["use_forget_gate"] = config.short_name() == "gated_deltaproduct"
    return theirs


def from_fla(fields: dict[str, Any]) -> StateTrackConfig:
    """Returns our config for the model that `fields`, the content of fla's config.json, describe."""
    theirs = COMMON_DEFAULTS | DEFAULTS[fields["model_type"]] | fields
    require(theirs, "statetrack", num_v_heads=(None, theirs["num_heads"]), **CHECKED)
    try:
        name, settings = _mixer(theirs)
        return ARCHITECTURES[name].config_class(**pick(theirs, *SAME), **settings, intermediate_size=_mlp_size(theirs))
    except Exception as error:  # from arithmetic on what is no number, or from the config's own validation
        raise InputError(f"the config makes no sense: {first_line(error)}") from None


def assumptions(fields: dict[str, Any], older_keys: Collection[str]) -> list[str]:
    """Returns a sentence for each choice that `from_fla` makes, and that the checkpoint cannot confirm."""
    kind = fields["model_type"]
    made = [
        f"The config has no {name}, so it is {COMMON_DEFAULTS[name]}, as in flash-linear-attention today."
        for name in UNSEEN
        if name not in fields
    ]
    if kind == "delta_net" and fields.get("allow_neg_eigval"):
        made.append("allow_neg_eigval takes effect. If your delta_net ignored it, as until April 2026, remove it.")
    known = {*COMMON_DEFAULTS, *DEFAULTS[kind], *CHECKED, *older_keys}
    if unknown := [name for name in fields if name not in known and not HARMLESS.fullmatch(name)]:
        made.append(f"These keys are unknown, and taken to change nothing: {', '.join(map(brief, unknown))}.")
    return made


def _mixer(theirs: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Returns the name of our architecture, and those of its mixer's settings that fla spells another way."""
    kind = theirs["model_type"]
    settings = {"use_output_gate": theirs[OUTPUT_GATE[kind]]}
    if kind == "delta_net":
        keys = round(theirs["hidden_size"] * theirs["expand_k"])
        values = round(theirs["hidden_size"] * theirs["expand_v"])
        return "deltanet", settings | {"head_dim": keys // theirs["num_heads"], "expand_v": values / keys}
    settings |= pick(theirs, "head_dim", "expand_v")
    if kind == "gated_deltanet":
        return "gated_deltanet", settings
    name = "gated_deltaproduct" if theirs["use_forget_gate"] else "deltaproduct"
    return name, settings | pick(theirs, "num_householder")


def _mlp_size(theirs: dict[str, Any]) -> int:
    """Returns intermediate_size, or else two thirds of hidden_ratio · hidden_size, rounded up to a multiple of 256."""
    if theirs["intermediate_size"] is not None:
        return theirs["intermediate_size"]
    ratio = theirs["hidden_ratio"] or COMMON_DEFAULTS["hidden_ratio"]
    size = int(theirs["hidden_size"] * ratio * 2 / 3)
    return 256 * math.ceil(size / 256)


def _factor(size: int, product: int) -> float:
    """Returns product / size, such that fla, which rounds size · factor down, gets `product` back."""
    factor = product / size
    return factor if int(size * factor) == product else math.nextafter(factor, math.inf)
