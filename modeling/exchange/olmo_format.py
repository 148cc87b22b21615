"""DeltaNet and Gated DeltaNet as the `olmo_hybrid` of transformers, which needs no custom code."""

import torch
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedModel

from ..backbone import CausalLM
from ..config import PREFIX
from .options import AS_PUBLISHED, SHARED, pick, require

RENAMED = {
    ".embeddings.": ".embed_tokens.",
    ".attn_norm.": ".input_layernorm.",
    ".mlp_norm.": ".post_attention_layernorm.",
    ".attn.": ".linear_attn.",
}
NO_DECAY = -1e4  # as A_log


@torch.no_grad()
def to_olmo_hybrid(model: CausalLM) -> PreTrainedModel:
    """Returns a stock model with the logits of `model`, which is a DeltaNet or a Gated DeltaNet.

    The stock type must have an attention layer, so it gets a last one whose weights are all zero.
    """
    config = model.config
    settings = model.config.to_dict()
    require(settings, "olmo_hybrid", model_type=(f"{PREFIX}deltanet", f"{PREFIX}gated_deltanet"))
    # Its output norm has a fixed epsilon.
    require(settings, "olmo_hybrid", use_output_gate=(True,), norm_eps=(1e-5,), **AS_PUBLISHED)
    width = max(config.conv_size, 2)
    stock = AutoModelForCausalLM.from_config(
        AutoConfig.for_model(
            "olmo_hybrid",
            **pick(settings, *SHARED),
            intermediate_size=config.mlp_size,
            rms_norm_eps=config.norm_eps,
            num_hidden_layers=config.num_hidden_layers + 1,
            layer_types=[*config.layer_types, "full_attention"],
            num_attention_heads=1,
            head_dim=8,
            linear_num_key_heads=config.num_heads,
            linear_num_value_heads=config.num_heads,
            linear_key_head_dim=config.key_size,
            linear_value_head_dim=config.value_size,
            linear_conv_kernel_dim=width,
            linear_allow_neg_eigval=config.allow_neg_eigval,
        )
    )
    for weight in stock.parameters():
        weight.zero_()
    for block, theirs in zip(model.model.layers, stock.model.layers, strict=False):
        theirs.linear_attn.A_log.fill_(NO_DECAY)
        taps = theirs.linear_attn.conv1d.weight
        if config.use_short_conv:
            filters = tuple(block.get_parameter(f"attn.{branch}_conv1d.weight") for branch in ("q", "k", "v"))
            taps[..., -config.conv_size :] = torch.cat(filters)
        else:
            taps[..., -1] = 1  # each token passes through unchanged
    for name, weight in model.named_parameters():
        for old, new in RENAMED.items():
            name = name.replace(old, new)
        if "_conv1d" not in name:
            stock.get_parameter(name).copy_(weight)
    return stock
