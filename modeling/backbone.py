"""The one model that every architecture is: an embedding, pre-norm blocks of mixer and MLP, and a head."""

import inspect
import os
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from transformers import Cache, DynamicCache, GenerationMixin, PreTrainedModel
from transformers.modeling_layers import GradientCheckpointingLayer
from transformers.modeling_outputs import BaseModelOutputWithPast, CausalLMOutputWithPast
from transformers.utils import can_return_tuple

from .bundle import auto_map, write_bundle
from .config import StateTrackConfig
from .layers import RMSNorm, SwiGLU
from .recurrence import run_recurrent


class Block(GradientCheckpointingLayer):
    def __init__(self, config: StateTrackConfig, mixer: nn.Module, index: int) -> None:
        super().__init__()
        self.index, self.recurrent = index, config.layer_types[index] == "linear_attention"
        self.attn_norm = RMSNorm(config.hidden_size, config)
        self.attn = mixer
        self.mlp_norm = RMSNorm(config.hidden_size, config)
        self.mlp = SwiGLU(config)

    def forward(
        self, x: Tensor, passed: Tensor, mask: Tensor | None, real: Tensor | None, cache: Cache | None = None
    ) -> tuple[Tensor, Tensor]:
        """A mixer that sets `passes_on` gets and returns, beyond its own channels, those in `passed`."""
        y = self.attn_norm(x)
        if not self.recurrent:
            y = self.attn(y, mask, cache, self.index)
        elif getattr(self.attn, "passes_on", False):
            y = run_recurrent(self.attn, torch.cat([y, passed], dim=-1), real, cache, self.index)
            y, passed = y.tensor_split([x.shape[-1]], dim=-1)
        else:
            y = run_recurrent(self.attn, y, real, cache, self.index)
        x = x + y
        return x + self.mlp(self.mlp_norm(x)), passed


def build_mixer(kind: type[nn.Module], config: StateTrackConfig, depth: int) -> nn.Module:
    """A mixer that asks for `depth` is told how many of its kind come before it."""
    return kind(config, depth=depth) if "depth" in inspect.signature(kind).parameters else kind(config)


class StateTrackPreTrainedModel(PreTrainedModel):
    base_model_prefix = "model"
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _no_split_modules: ClassVar = ["Block"]

    def init_weights(self) -> None:
        """Modules initialise themselves when they are built, and a second pass would undo a mixer's own choices."""
        self.tie_weights()

    def _init_weights(self, module: nn.Module) -> None:
        pass

    @torch.no_grad()
    def initialize_weights(self) -> None:
        """After loading. What the checkpoint lacks, non-persistent buffers included, comes from a newly built model."""
        tensors = dict(self.named_parameters()) | dict(self.named_buffers())
        missing = [name for name, tensor in tensors.items() if not getattr(tensor, "_is_hf_initialized", False)]
        if missing:
            fresh = type(self)(self.config)
            for name in missing:
                tensors[name].copy_(fresh.get_parameter_or_buffer(name))

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Stops transformers from copying source files: bundle.py does that."""

    def save_pretrained(self, save_directory: str | os.PathLike, is_main_process: bool = True, **kwargs: Any) -> None:
        """Also saves the model's code, for `trust_remote_code=True`."""
        self.config.auto_map = auto_map(type(self.config))
        if is_main_process:
            write_bundle(type(self.config), Path(save_directory))
        super().save_pretrained(save_directory, is_main_process=is_main_process, **kwargs)


class Backbone(StateTrackPreTrainedModel):
    mixer_class: ClassVar[type[nn.Module]]

    def __init__(self, config: StateTrackConfig) -> None:
        config.validate()  # from_pretrained sets its overrides after the config is built
        super().__init__(config)
        self.embeddings = nn.Embedding(config.vocab_size, config.hidden_size)
        self.layers = nn.ModuleList(Block(config, self.build_mixer(i), i) for i in range(config.num_hidden_layers))
        self.norm = RMSNorm(config.hidden_size, config)
        self.gradient_checkpointing = False
        self.post_init()

    def build_mixer(self, index: int) -> nn.Module:
        return build_mixer(self.mixer_class, self.config, index)

    def get_input_embeddings(self) -> nn.Embedding:
        return self.embeddings

    def set_input_embeddings(self, embeddings: nn.Embedding) -> None:
        self.embeddings = embeddings

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        position_ids: Tensor | None = None,
        cache: Cache | None = None,
        inputs_embeds: Tensor | None = None,
        use_cache: bool | None = None,
        output_hidden_states: bool | None = None,
        past_key_values: Cache | None = None,
        **kwargs: Any,
    ) -> BaseModelOutputWithPast:
        """`past_key_values` is the older name of `cache`. Padding may stand anywhere in a row."""
        if (input_ids is None) == (inputs_embeds is None):
            raise ValueError("give exactly one of input_ids and inputs_embeds")
        x = self.embeddings(input_ids) if inputs_embeds is None else inputs_embeds
        if x.ndim != 3 or x.numel() == 0:
            raise ValueError(f"the input has shape {list(x.shape[:-1])}, expected [batch, tokens] with neither empty")
        real = _real_tokens(attention_mask, x)
        _refuse_packing(position_ids, real, kwargs)

        cache = past_key_values if cache is None else cache
        replayed = self.gradient_checkpointing and self.training and torch.is_grad_enabled()
        if replayed and cache is not None:
            raise ValueError("gradient checkpointing runs each block twice, so it cannot be given a cache")
        if use_cache is None:
            use_cache = self.config.use_cache and not self.training
        if use_cache and cache is None and not replayed:
            cache = DynamicCache(config=self.config)

        keep = self.config.output_hidden_states if output_hidden_states is None else output_hidden_states
        hidden_states, passed = [], x.new_empty(*x.shape[:2], 0)
        for block in self.layers:
            if keep:
                hidden_states.append(x)
            x, passed = block(x, passed, attention_mask, real, cache=cache)
        x = self.norm(x)
        return BaseModelOutputWithPast(
            last_hidden_state=x, cache=cache, hidden_states=(*hidden_states, x) if keep else None
        )


def _real_tokens(mask: Tensor | None, x: Tensor) -> Tensor | None:
    """The part of the mask that covers x, or None if x has no padding."""
    if mask is None:
        return None
    if not isinstance(mask, Tensor) or mask.ndim != 2 or len(mask) != len(x) or mask.shape[1] < x.shape[1]:
        raise ValueError(f"attention_mask must have shape [{len(x)}, cached tokens + {x.shape[1]}]")
    mask = mask[:, -x.shape[1] :]
    if (mask > 1).any():
        raise ValueError("attention_mask numbers packed sequences, whose states would mix; give each its own row")
    return None if mask.all() else mask.bool()


def _refuse_packing(position_ids: Tensor | None, real: Tensor | None, kwargs: dict[str, Any]) -> None:
    packed = any(kwargs.get(name) is not None for name in ("cu_seqlens", "cu_seq_lens_q", "seq_idx"))
    if position_ids is not None and position_ids.shape[-1] > 1:
        positions = position_ids if real is None else position_ids.where(real, -1)
        restarts = positions[:, 1:] <= positions.cummax(1).values[:, :-1]
        packed |= bool((restarts & (positions[:, 1:] >= 0)).any())
    if packed:
        raise ValueError("the input holds packed sequences, whose states would mix; give each its own row")


class CausalLM(StateTrackPreTrainedModel, GenerationMixin):
    backbone_class: ClassVar[type[Backbone]]
    _tied_weights_keys: ClassVar = {"lm_head.weight": "model.embeddings.weight"}

    def __init__(self, config: StateTrackConfig) -> None:
        super().__init__(config)
        self.model = self.backbone_class(config)
        self.lm_head = nn.Linear(config.hidden_size, config.vocab_size, bias=False)
        self.post_init()

    @classmethod
    def _supports_default_dynamic_cache(cls) -> bool:
        return True  # transformers would guess from the class's name, and say no to RWKV

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        position_ids: Tensor | None = None,
        cache: Cache | None = None,
        inputs_embeds: Tensor | None = None,
        labels: Tensor | None = None,
        use_cache: bool | None = None,
        logits_to_keep: int | Tensor = 0,
        **kwargs: Any,
    ) -> CausalLMOutputWithPast:
        """`logits_to_keep` may also be a boolean mask [B,T], for the logits [N,vocabulary] of just those tokens."""
        body = self.model(input_ids, attention_mask, position_ids, cache, inputs_embeds, use_cache, **kwargs)
        hidden = body.last_hidden_state
        if isinstance(logits_to_keep, Tensor) and logits_to_keep.ndim == 2:
            hidden = hidden.flatten(0, 1).index_select(0, logits_to_keep.flatten().nonzero().squeeze(1))
        elif isinstance(logits_to_keep, Tensor):
            hidden = hidden[:, logits_to_keep]
        elif logits_to_keep:
            hidden = hidden[:, -logits_to_keep:]
        logits = self.lm_head(hidden)
        loss = None if labels is None else self.loss_function(logits, labels, logits.shape[-1], **kwargs)
        return CausalLMOutputWithPast(loss=loss, logits=logits, cache=body.cache, hidden_states=body.hidden_states)
