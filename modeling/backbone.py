"""The one model that every architecture is: an embedding, pre-norm blocks of mixer and MLP, and a head."""

import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from transformers import Cache, DynamicCache, GenerationMixin, PreTrainedModel
from transformers.modeling_layers import GradientCheckpointingLayer
from transformers.modeling_outputs import BaseModelOutputWithPast, CausalLMOutputWithPast
from transformers.modeling_utils import local_torch_dtype
from transformers.utils import can_return_tuple

from .bundle import auto_map, users_mixers, write_bundle
from .config import StateTrackConfig
from .kernels.backends import full_precision, is_transformed
from .layers import RMSNorm, SwiGLU
from .sequences.labels import loss_arguments
from .sequences.layout import Layout, read_layout
from .sequences.packing import Packing, plan_packing, run_packed
from .sequences.plain import run_plain
from .sequences.recurrence import run_recurrent


class Block(GradientCheckpointingLayer):
    """One layer: a mixer and then an MLP, each behind a norm and added to the residual stream."""

    def __init__(self, config: StateTrackConfig, mixer: nn.Module, index: int) -> None:
        super().__init__()
        self.index = index
        self.recurrent = config.layer_types[index] == "linear_attention"
        self.attn_norm = RMSNorm(config.hidden_size, config)
        self.attn = mixer
        self.mlp_norm = RMSNorm(config.hidden_size, config)
        self.mlp = SwiGLU(config)

    def forward(
        self, x: Tensor, passed: Tensor, layout: Layout, packing: Packing | None, cache: Cache | None = None
    ) -> tuple[Tensor, Tensor]:
        """A mixer that sets `passes_on` gets and returns, beyond its own channels, those in `passed`."""
        passes_on = getattr(self.attn, "passes_on", False)
        y = self.attn_norm(x)
        if passes_on:
            y = torch.cat([y, passed], dim=-1)
        with full_precision(x):
            y = self.mix(y, layout, cache) if packing is None else run_packed(self.mix_rows, y, packing)
        if passes_on:
            y, passed = y.tensor_split([x.shape[-1]], dim=-1)
        return self.add_mlp(x + y), passed

    def add_mlp(self, x: Tensor) -> Tensor:
        return x + self.mlp(self.mlp_norm(x))

    def mix(self, x: Tensor, layout: Layout, cache: Cache | None) -> Tensor:
        if self.recurrent:
            return run_recurrent(self.attn, x, layout.real, cache, self.index)
        if getattr(self.attn, "reads_mask", False):
            return self.attn(x, layout.mask, cache, self.index)
        return run_plain(self.attn, x, layout.mask, cache, self.index)

    def mix_rows(self, x: Tensor) -> Tensor:
        """Mixes rows that are each one whole sequence."""
        return self.mix(x, Layout(), None)


def initialised_in_fp32(build: Callable[..., nn.Module], *arguments: Any, **options: Any) -> Any:
    """Returns `build(*arguments, **options)`. If the default dtype is a half, the module is rounded to it once built.

    Initialisations such as atanh(0.999) overflow in half precision, and others do not exist there.
    """
    dtype = torch.get_default_dtype()
    with local_torch_dtype(torch.promote_types(dtype, torch.float32)):
        module = build(*arguments, **options)
    if dtype == torch.bfloat16:
        return module.bfloat16()
    return module.half() if dtype == torch.float16 else module


def copy_shared_tensors(module: nn.Module, state: dict[str, Any], prefix: str, metadata: Any) -> None:
    """Gives each of a module's tensors its own storage in a state dict, since savers keep one tensor for each storage.

    cuDNN makes the weights of an RNN views of one buffer, and a user's mixer may tie two weights.
    """
    storages = {
        name: x.untyped_storage().data_ptr()
        for name, x in state.items()
        if name.startswith(prefix) and type(x) is Tensor and x.layout == torch.strided and not x.is_meta
    }
    holders = Counter(storages.values())
    for name, storage in storages.items():
        if holders[storage] > 1 or state[name].untyped_storage().nbytes() > state[name].nbytes:
            state[name] = state[name].clone()


def _ties(module: nn.Module) -> dict[str, str]:
    """Returns, for each further name that a weight has, its first."""
    first = {weight: name for name, weight in module.named_parameters()}
    every = module.named_parameters(remove_duplicate=False)
    return {name: first[weight] for name, weight in every if name != first[weight]}


class StateTrackPreTrainedModel(PreTrainedModel):
    """How a backbone and a language model are initialised, loaded and saved."""

    base_model_prefix = "model"
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _input_embed_layer = "embeddings"
    _no_split_modules: ClassVar = ["Block"]

    def init_weights(self) -> None:
        """Modules initialise themselves when they are built, and a second pass would undo a mixer's own choices."""
        self.tie_weights()

    def _init_weights(self, module: nn.Module) -> None:
        pass

    @torch.no_grad()
    def initialize_weights(self) -> None:
        """Takes what a loaded checkpoint lacks, non-persistent buffers included, from a newly built model."""
        tensors = dict(self.named_parameters()) | dict(self.named_buffers())
        missing = [name for name, tensor in tensors.items() if not getattr(tensor, "_is_hf_initialized", False)]
        if missing:
            fresh = type(self)(self.config)
            for name in missing:
                tensors[name].copy_(fresh.get_parameter_or_buffer(name))
        self._restore_constants()
        for backbone in (module for module in self.modules() if isinstance(module, Backbone)):
            backbone.restore_ties()

    def _restore_constants(self) -> None:
        """Makes again the tensors that a user's mixer holds as mere attributes, such as a mask. Loading skips those."""
        held = ((path, *item) for path, module in self.named_modules() for item in vars(module).items())
        lost = [(path, name) for path, name, value in held if isinstance(value, Tensor) and value.is_meta]
        builds = [type(self)(self.config) for _ in range(2 if lost else 0)]
        for path, name in lost:
            first, second = (getattr(build.get_submodule(path), name) for build in builds)
            if not torch.equal(first, second):
                raise ValueError(f"{path}.{name} is random, and was not saved; make it a buffer, and train again")
            setattr(self.get_submodule(path), name, first)

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Stops transformers from copying source files: bundle.py does that."""

    def save_pretrained(self, save_directory: str | os.PathLike, is_main_process: bool = True, **kwargs: Any) -> None:
        """Saves the model, and its code for `trust_remote_code=True`. With a user's mixer it saves no code."""
        carries_code = not users_mixers(self.config)
        self.config.auto_map = auto_map(type(self.config)) if carries_code else {}
        if carries_code and is_main_process:
            write_bundle(type(self.config), Path(save_directory))
        super().save_pretrained(save_directory, is_main_process=is_main_process, **kwargs)


class Backbone(StateTrackPreTrainedModel):
    """The embedding, the blocks and the last norm. Each architecture's subclass names its config and its mixer."""

    mixer_class: ClassVar[Callable[..., nn.Module]]

    def __init__(self, config: StateTrackConfig) -> None:
        config.validate()  # from_pretrained sets its overrides after the config is built
        super().__init__(config)
        self.embeddings = initialised_in_fp32(nn.Embedding, config.vocab_size, config.hidden_size)
        self.layers = nn.ModuleList(initialised_in_fp32(self.build_block, i) for i in range(config.num_hidden_layers))
        self.layers.register_state_dict_post_hook(copy_shared_tensors)
        self.ties = _ties(self.layers)
        self.norm = RMSNorm(config.hidden_size, config)
        self.gradient_checkpointing = False
        self.post_init()

    def restore_ties(self) -> None:
        """Loading gives every name a weight of its own. Two that were stored with different values stay apart."""
        for name, first in self.ties.items():
            weight = self.layers.get_parameter(first)
            copy = self.layers.get_parameter(name)
            if not (weight.is_meta or copy.is_meta) and weight.device == copy.device and torch.equal(weight, copy):
                holder, _, attribute = name.rpartition(".")
                setattr(self.layers.get_submodule(holder), attribute, weight)

    def blocks(self) -> list[Block]:
        """Returns the layers, also from inside any wrappers."""
        return [module for module in self.layers.modules() if isinstance(module, Block)]

    def build_block(self, index: int) -> Block:
        return Block(self.config, self.config.build_mixer(self.mixer_class, index), index)

    def embed(self, input_ids: Tensor | None, inputs_embeds: Tensor | None) -> Tensor:
        """Returns the first block's input, from whichever of the two is given."""
        if (input_ids is None) == (inputs_embeds is None):
            raise ValueError("give exactly one of input_ids and inputs_embeds")
        x = self.embeddings(input_ids) if inputs_embeds is None else inputs_embeds
        if x.ndim != 3 or x.numel() == 0:
            raise ValueError(f"the input has shape {list(x.shape[:-1])}, expected [batch, tokens] with neither empty")
        return x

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
        """Returns the hidden states, and the cache if one is kept.

        Args:
            input_ids: The tokens, [B,T].
            attention_mask: [B, cached + T], with 0 for padding, which may stand anywhere in a row. Packed sequences
                may be numbered 1, 2, 3 and so on.
            position_ids: [B,T]. They only mark packed sequences, by starting again.
            cache: What the call for the tokens before these returned. It is updated in place.
            inputs_embeds: [B,T,hidden_size], in place of `input_ids`.
            use_cache: Whether to return a cache. By default one is returned in eval mode, except for packed
                sequences and under torch.export or torch.func.
            output_hidden_states: Whether to return each block's input too.
            past_key_values: What other libraries call `cache`.
            **kwargs: `seq_idx`, `cu_seqlens` or `cu_seq_lens_q` mark packed sequences. Others are ignored.
        """
        x = self.embed(input_ids, inputs_embeds)
        layout = read_layout(x, attention_mask, position_ids, kwargs)
        packing = None if layout.starts is None else plan_packing(layout.starts, layout.real)

        cache = past_key_values if cache is None else cache
        if packing is not None and (use_cache or cache is not None):
            raise ValueError("a cache holds one sequence for each row, so packed sequences cannot use one")
        replayed = self.gradient_checkpointing and self.training and torch.is_grad_enabled()
        if replayed and cache is not None:
            raise ValueError("gradient checkpointing runs each block twice, so it cannot be given a cache")
        if use_cache is None:
            functional = torch.compiler.is_exporting() or is_transformed()  # and a cache changes in place
            use_cache = self.config.use_cache and not (self.training or packing is not None or functional)
        if use_cache and cache is None and not replayed:
            cache = DynamicCache(config=self.config)

        keep = self.config.output_hidden_states if output_hidden_states is None else output_hidden_states
        hidden_states = []
        passed = x.new_empty(*x.shape[:2], 0)
        for block in self.layers:
            if keep:
                hidden_states.append(x)
            x, passed = block(x, passed, layout, packing, cache=cache)
        x = self.norm(x)
        return BaseModelOutputWithPast(
            last_hidden_state=x, cache=cache, hidden_states=(*hidden_states, x) if keep else None
        )


class CausalLM(StateTrackPreTrainedModel, GenerationMixin):
    """A backbone and a head. Each architecture's subclass names its config and its backbone."""

    backbone_class: ClassVar[type[Backbone]]
    _tied_weights_keys: ClassVar = {"lm_head.weight": "model.embeddings.weight"}

    def __init__(self, config: StateTrackConfig) -> None:
        super().__init__(config)
        self.model = self.backbone_class(config)
        self.lm_head = initialised_in_fp32(nn.Linear, config.hidden_size, config.vocab_size, bias=False)
        self.post_init()
        self._default_to_greedy()

    def adjust_generation_fn(self, *arguments: Any, **options: Any) -> None:
        """Loads the stored generation config, which is greedy unless it says otherwise."""
        super().adjust_generation_fn(*arguments, **options)
        self._default_to_greedy()

    def _default_to_greedy(self) -> None:
        if self.generation_config.do_sample is None:  # which pipeline() would take as leave to sample
            self.generation_config.do_sample = False

    @staticmethod
    def create_masks_for_generate(attention_mask: Tensor | None, **kwargs: Any) -> Tensor | None:
        """Returns the mask as it is. For a static cache, transformers would make one that only attention can read."""
        return attention_mask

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
        """Returns the logits, and the loss if there are labels. `Backbone.forward` has the other arguments.

        Args:
            labels: [B,T], unshifted, with −100 for none. No label is predicted from padding or from another sequence.
            logits_to_keep: How many of the last tokens get logits, with 0 for all; or their columns; or a boolean mask
                [B,T], for the logits [N,vocabulary] of just those tokens.
        """
        body = self.model(
            input_ids, attention_mask, position_ids, cache, inputs_embeds, use_cache, return_dict=True, **kwargs
        )
        hidden = body.last_hidden_state
        if isinstance(logits_to_keep, Tensor) and logits_to_keep.ndim == 2:
            hidden = hidden.flatten(0, 1).index_select(0, logits_to_keep.flatten().nonzero().squeeze(1))
        elif isinstance(logits_to_keep, Tensor):
            hidden = hidden[:, logits_to_keep]
        elif logits_to_keep:
            hidden = hidden[:, -logits_to_keep:]
        logits = self.lm_head(hidden)
        loss = None
        if labels is not None:
            layout = read_layout(body.last_hidden_state, attention_mask, position_ids, kwargs)
            loss = self.loss_function(logits, labels, logits.shape[-1], **loss_arguments(labels, layout, kwargs))
        return CausalLMOutputWithPast(loss=loss, logits=logits, cache=body.cache, hidden_states=body.hidden_states)


def model_classes(
    config: type[StateTrackConfig], mixer: Callable[..., nn.Module]
) -> tuple[type[Backbone], type[CausalLM]]:
    """Returns an architecture's `XModel` and `XForCausalLM`, for its `XConfig`. They belong to the config's module."""
    name = config.__name__.removesuffix("Config")

    def subclass(suffix: str, base: type, doc: str, **attributes: Any) -> Any:
        shared = {"config_class": config, "__module__": config.__module__, "__doc__": f"{name} {doc}"}
        return type(name + suffix, (base,), shared | attributes)

    backbone = subclass("Model", Backbone, "without a head. It returns hidden states.", mixer_class=staticmethod(mixer))
    return backbone, subclass("ForCausalLM", CausalLM, "as a language model.", backbone_class=backbone)
