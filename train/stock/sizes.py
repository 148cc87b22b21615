"""Narrows a config, by the patterns of its fields' names. A field that matches none stays as the user has it."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .sources import Fields

SHARED = ("hidden_size", "num_hidden_layers", "num_heads", "intermediate_size")  # a recipe hands these to any model
CONTEXT = 8192  # tokens, at least: enough for 512 steps of code
EXPERTS = 4
ACTIVE_EXPERTS = 2
STATE = 16  # numbers for each channel of a state-space layer
CHUNK = 32
HEAD_STEP = 8  # so that a quarter of a head still has pairs of channels to rotate
EXPERT_STEP = 4  # torch multiplies experts only of such widths
WIDTHS = r"(.*_)?(hidden_size.*|embed_dim|latent_size)|d_model|n_embd|embedding_dim|word_embed_proj_dim|lru_width"
MLP = r"(.*_)?(intermediate_size(_mlp)?|ffn_dim|ffn_hidden_size)|n_inner|d_ff"
HEADS = r"(.*_)?(num|n)_(.*_)?heads?|.*kv_heads"
HEAD_SIZE = r".*(head_?dim|d_head|head_size)|query_pre_attn_scalar"
VOCABULARY = r".*vocab_size.*"
TOKENS = r".*token_(id|index)"
EXPERT_COUNT = r"(.*_)?(num|n)_(.*_)?experts"
NOISE = r".*(dropout|pdrop|layerdrop|jitter).*"
# These only scale weights, by factors that were chosen for the original's width. They go back to their defaults.
SCALES = re.compile(r".*_multipliers?|logits_scaling")


@dataclass(frozen=True)
class Sizes:
    """The settings that every stock architecture takes, whatever its config calls them."""

    hidden_size: int = 64
    num_hidden_layers: int | None = None
    """By default, one of each kind."""
    num_heads: int = 4
    intermediate_size: int | None = None
    """Of every MLP and expert. By default, twice the width."""
    conv_size: int | None = None
    timescale: float | None = None
    """The tokens over which a state fades at first, where the decay is Mamba's or Gated DeltaNet's."""


def narrowed(fields: Fields, aliases: dict[str, str], sizes: Sizes, vocabulary: Fields) -> Fields:
    """Returns the fields at those sizes. `aliases` are the common names that the class has for some of them."""
    width = sizes.hidden_size
    old_width = fields[aliases.get("hidden_size", "hidden_size")]
    head = _multiple(width / sizes.num_heads, HEAD_STEP)
    has_experts = any(re.fullmatch(EXPERT_COUNT, name) and value for name, value in fields.items())
    inner = int(width * (fields.get("mamba_expand") or fields.get("expand") or 1))  # which a Mamba's heads must fill
    mamba_head = r"mamba_(head_?dim|d_head)" if "num_attention_heads" in fields else r"head_dim"
    rules: dict[str, Callable[[Any], Any]] = {  # the first that matches a name gives its new value
        MLP: lambda _: _multiple(sizes.intermediate_size or 2 * width, EXPERT_STEP if has_experts else 1),
        WIDTHS: lambda old: width * max(round(old / old_width), 1),
        HEADS: lambda old: 1 if old == 1 else sizes.num_heads,
        mamba_head: lambda _: inner // sizes.num_heads,
        r"mamba_d_ssm": lambda _: inner,
        HEAD_SIZE: lambda _: head,
        r"rotary_dim": lambda old: min(old, head),
        r".*(state_size|d_state)": lambda old: min(old, STATE),
        r".*rank": lambda old: min(old, math.ceil(width / 2)),
        r"(mamba_)?chunk_size": lambda old: min(old, CHUNK),
        r".*conv.*(kernel|width|L_cache).*|.*d_conv": lambda old: sizes.conv_size or old,
        r".*experts_per_tok(en)?|top_k_experts|moe_(top_?)?k": lambda old: min(old, ACTIVE_EXPERTS),
        EXPERT_COUNT: lambda old: min(old, EXPERTS),
        r"(mamba_)?n_?groups?|num_expert_group|topk_group|.*multiple_of|n_layers_per_.*block": lambda _: 1,
        r"max_position_embeddings|max_seq_len|seq_length": lambda old: max(old, CONTEXT),
        r"num_kv_shared_layers": lambda _: 0,  # the layers whose keys they borrow may not be kept
        VOCABULARY: lambda _: vocabulary["vocab_size"],
        NOISE: lambda old: type(old)(0),
    }

    def new(name: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: new(str(key), each) for key, each in value.items()}
        if re.fullmatch(TOKENS, name):
            return vocabulary.get(name)
        if name in ("short_factor", "long_factor") and value:  # one for each pair of channels that rotates
            pairs = len(value) * head // (fields.get("head_dim") or old_width // fields["num_attention_heads"])
            return [value[pair * len(value) // pairs] for pair in range(pairs)]
        if isinstance(value, list):
            return [new(name, each) for each in value]
        is_size = type(value) in (int, float) and value > 0
        if not is_size and (name, value) != ("n_inner", None):  # which stands for four times the width
            return value
        names = [name, *(alias for alias, own in aliases.items() if own == name)]
        matching = (rule for pattern, rule in rules.items() if any(re.fullmatch(pattern, each) for each in names))
        return next(matching, lambda old: old)(value)

    return {name: new(name, value) for name, value in fields.items() if not SCALES.fullmatch(name)} | vocabulary


def _multiple(size: float, step: int) -> int:
    return math.ceil(size / step) * step
