"""The configs of flash-linear-attention. Its weights have the same names and shapes as ours."""

from typing import Any

from ...errors import InputError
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
# What that library assumes where a config is silent, and ours would not.
DEFAULTS = {"allow_neg_eigval": False, "norm_eps": 1e-6, "use_forget_gate": False, "num_householder": 1}


def to_fla(config: StateTrackConfig) -> dict[str, Any]:
    ours = config.to_dict()
    require(ours, "fla", model_type=tuple(TYPES), **AS_PUBLISHED)
    kind = TYPES[config.model_type]
    theirs = pick(ours, *SAME) | {
        "model_type": kind,
        "architectures": [f"{CLASSES[kind]}ForCausalLM"],
        "intermediate_size": config.mlp_size,
        "use_output_gate" if kind == "gated_deltaproduct" else "use_gate": config.use_output_gate,
    }
    if kind == "delta_net":  # which gives both sizes as shares of the width
        share = config.num_heads / config.hidden_size
        return theirs | {"expand_k": share * config.key_size, "expand_v": share * config.value_size}
    theirs |= {"head_dim": config.key_size, "expand_v": config.expand_v}
    if kind == "gated_deltaproduct":
        theirs |= {"num_householder": config.num_householder, "use_forget_gate": "gated" in config.model_type}
    return theirs


def from_fla(given: dict[str, Any]) -> StateTrackConfig:
    theirs, kind, swish = DEFAULTS | given, given["model_type"], ("swish", "silu")
    require(theirs, "statetrack", attn=(None,), attnres_block_size=(None,), hidden_act=swish)
    require(theirs, "statetrack", use_beta=(True,), qk_norm=("l2",), qk_activation=("silu",))
    require(theirs, "statetrack", num_v_heads=(None, theirs.get("num_heads")), output_gate_activation=swish)
    try:
        width, ours = theirs["hidden_size"], pick(theirs, *SAME)
        # Its MLP is by default two thirds of hidden_ratio times as wide, rounded up to a multiple of 256.
        usual = 256 * -(-int(width * (theirs.get("hidden_ratio") or 4) * 2 / 3) // 256)
        ours["intermediate_size"] = theirs.get("intermediate_size") or usual
        ours["use_output_gate"] = theirs["use_output_gate" if kind == "gated_deltaproduct" else "use_gate"]
        if kind == "delta_net":
            name, keys = "deltanet", round(width * theirs["expand_k"])
            ours |= {"head_dim": keys // theirs["num_heads"], "expand_v": round(width * theirs["expand_v"]) / keys}
        else:
            name, ours = kind, ours | {"head_dim": theirs["head_dim"], "expand_v": theirs["expand_v"]}
        if kind == "gated_deltaproduct":
            name = name if theirs["use_forget_gate"] else "deltaproduct"
            ours["num_householder"] = theirs["num_householder"]
        return ARCHITECTURES[name].config_class(**ours)
    except KeyError as error:
        raise InputError(f"the config has no {error.args[0]}") from None
    except (ValueError, TypeError, ZeroDivisionError) as error:
        raise InputError(f"the config makes no sense: {error}") from None
