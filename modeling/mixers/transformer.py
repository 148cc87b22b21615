"""Causal softmax attention with rotary position embeddings (RoPE).

    o_t = Σ_{s≤t} softmax_s(⟨R_t q_t, R_s k_s⟩ / √K) v_s

R_t turns channels i and i + K/2 by the angle t · θ^(−2i/K). Positions count real tokens only.

With `attention_conv_size`, q, k and v first pass through a short convolution, with no SiLU. A key can then describe
the tokens just before its value, which otherwise takes a layer of its own.
"""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import Cache

from ..backbone import model_classes
from ..config import HeadsConfig
from ..kernels.backends import is_traced, native, use_plain_torch
from ..layers import ShortConv, trains_whole
from ..sequences.cache import State
from ..sequences.recurrence import run_recurrent

LARGEST_HEAD = 32  # for the native kernel, which skips the hidden scores. Beyond it, a library's multiply catches up


class TransformerConfig(HeadsConfig):
    """The settings of the transformer, beside those of `HeadsConfig`.

    Args:
        rope_theta: θ, the base of the rotations' wavelengths.
        attention_conv_size: The width of a short convolution on q, k and v. By default there is none.
    """

    model_type = "statetrack_transformer"

    rope_theta: float | int = 10_000.0
    attention_conv_size: int | None = None

    @staticmethod
    def layer_type(settings: Mapping[str, Any]) -> str:
        return "hybrid" if settings.get("attention_conv_size") else "full_attention"

    def validate_rotation(self) -> None:
        self.require_of_heads(self.key_size % 2 == 0, "even heads")


class Attention(nn.Module):
    """The one built-in mixer that is not recurrent. It reads the mask, and keeps its keys and values in the cache."""

    reads_mask = True
    runs_whole = False

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.config = config
        D = config.hidden_size
        inner = config.num_heads * config.key_size
        self.q_proj = nn.Linear(D, inner, bias=False)
        self.k_proj = nn.Linear(D, inner, bias=False)
        self.v_proj = nn.Linear(D, inner, bias=False)
        self.o_proj = nn.Linear(inner, D, bias=False)
        if config.attention_conv_size:
            self.qkv_conv1d = ShortConv(3 * inner, config.attention_conv_size, config, activate=False)

    def forward(self, x: Tensor, mask: Tensor | None, cache: Cache | None, layer: int) -> Tensor:
        """`mask` [B, cached + T] marks the tokens that are not padding; None means all of them."""
        T = x.shape[1]
        if mask is None and cache is None and self.config.key_size <= LARGEST_HEAD and trains_whole(self):
            q, k, v = self.project(x, mask, cache, layer)
            return self.o_proj(native.attention(q, k, v, self.angles(torch.arange(T))).flatten(2))
        past = 0 if cache is None else cache.get_seq_length(layer)  # a tensor, in a static cache
        if mask is not None and not is_traced() and mask.shape[1] != past + T:
            raise ValueError(f"attention_mask covers {mask.shape[1]} tokens, not the {past} cached and {T} new ones")
        columns = past + torch.arange(T, device=x.device)
        positions = columns.unsqueeze(0) if mask is None else mask.cumsum(1)[:, -T:] - 1

        q, k, v = (each.transpose(1, 2) for each in self.project(x, mask, cache, layer))
        q, k = self.rotate(q, positions), self.rotate(k, positions)
        if cache is not None:
            if any(cache.is_sliding):
                raise ValueError("attention needs a cache that keeps every token: DynamicCache(config=model.config)")
            k, v = cache.update(k, v, layer)

        visible = None
        if mask is not None or k.shape[2] != T:
            visible = _visible(columns, k.shape[2], mask)

        # The fused kernels have first derivatives only, and the CPU's has no rule for torch.vmap.
        with sdpa_kernel(SDPBackend.MATH) if use_plain_torch(self.config.backend, x.device) else nullcontext():
            o = F.scaled_dot_product_attention(q, k, v, attn_mask=visible, is_causal=visible is None)
        return self.o_proj(o.transpose(1, 2).flatten(2))

    def project(self, x: Tensor, mask: Tensor | None, cache: Cache | None, layer: int) -> list[Tensor]:
        """Returns q, k and v [B,T,H,K]."""
        qkv: tuple[Tensor, ...] = (self.q_proj(x), self.k_proj(x), self.v_proj(x))
        if self.config.attention_conv_size:
            real = None if mask is None else mask[:, -x.shape[1] :]
            qkv = run_recurrent(self.convolve, torch.cat(qkv, dim=-1), real, cache, layer).chunk(3, dim=-1)
        return [each.unflatten(-1, (self.config.num_heads, -1)) for each in qkv]

    def convolve(self, qkv: Tensor, state: State | None) -> tuple[Tensor, State]:
        """The convolution as a recurrent mixer, so that it skips padding and the cache keeps its window."""
        y, window = self.qkv_conv1d(qkv, state[0] if state else None)
        return y, (window,)

    def angles(self, positions: Tensor) -> Tensor:
        """Returns the K/2 angles of R_t for each position, along a new last axis."""
        half = self.config.key_size // 2
        frequencies = self.config.rope_theta ** -(torch.arange(half, device=positions.device) / half)
        return positions.unsqueeze(-1) * frequencies

    def rotate(self, x: Tensor, positions: Tensor) -> Tensor:
        """Returns R_t x_t for x [B,H,T,K]."""
        angles = self.angles(positions).unsqueeze(1)
        cos, sin = angles.cos(), angles.sin()
        first, second = x.chunk(2, dim=-1)
        return torch.cat([first * cos - second * sin, first * sin + second * cos], dim=-1).to(x.dtype)


def _visible(columns: Tensor, slots: int, mask: Tensor | None) -> Tensor:
    """Returns which keys the queries at these columns see. A static cache has slots beyond the last token."""
    keys = torch.arange(slots, device=columns.device)
    queries = columns.unsqueeze(1)
    if mask is None:
        return keys <= queries
    real = F.pad(mask, (0, slots - mask.shape[1]))[:, None, None]
    return (keys < queries) & real | (keys == queries)  # padding sees itself, so that no softmax is empty


TransformerModel, TransformerForCausalLM = model_classes(TransformerConfig, Attention)
