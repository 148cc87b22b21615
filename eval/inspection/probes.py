"""Reaches into a model's mixers: their heads, gates, keys and states. A model of another library has none."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...modeling.backbone import Block
from ...modeling.hooks import recording
from ...modeling.kernels.fused import l2_norm
from ...modeling.mixers.deltanet import DeltaNet
from ...modeling.sweeps import Solver
from ..scoring.greedy import TOKENS_AT_ONCE


class Head(NamedTuple):
    layer: int
    number: int


class Steps(NamedTuple):
    """One head of the delta family, on one trace of T tokens with n Householder steps each."""

    beta: Tensor  # [T,n]
    write: Tensor | None  # [T,n], if it has a write gate
    keys: Tensor  # [T,n,K], of unit length


def token_texts(tokenizer: PreTrainedTokenizerBase, ids: list[int]) -> list[str]:
    return [tokenizer.decode([token], clean_up_tokenization_spaces=False) for token in ids]


def mixers(model: PreTrainedModel) -> list[nn.Module]:
    return [block.attn for block in model.modules() if isinstance(block, Block)]


def _head_count(mixer: nn.Module) -> int:
    """A mixer without heads counts as one."""
    count = getattr(getattr(mixer, "config", None), "num_heads", 1)
    projection = _output_projection(mixer)
    return 0 if projection is None else count if projection.in_features % count == 0 else 1


def _output_projection(mixer: nn.Module) -> nn.Linear | None:
    projection = getattr(mixer, "o_proj", None) or getattr(mixer, "out_proj", None)
    return projection if isinstance(projection, nn.Linear) else None


def heads(model: PreTrainedModel) -> list[Head]:
    return [Head(layer, number) for layer, mixer in enumerate(mixers(model)) for number in range(_head_count(mixer))]


@contextmanager
def ablated(model: PreTrainedModel, removed: Iterable[Head]) -> Iterator[None]:
    """Those heads give zeros to their mixer's output projection."""
    with ExitStack() as hooks:
        for head in removed:
            mixer = mixers(model)[head.layer]
            projection = _output_projection(mixer)
            assert projection is not None
            owner = torch.arange(projection.in_features) // (projection.in_features // _head_count(mixer))
            kept = (owner != head.number).to(model.device)
            hooks.enter_context(projection.register_forward_pre_hook(lambda _, given, kept=kept: given[0] * kept))
        yield


@torch.no_grad()
def delta_steps(model: PreTrainedModel, ids: list[int]) -> dict[Head, Steps]:
    layers = {layer: mixer for layer, mixer in enumerate(mixers(model)) if isinstance(mixer, DeltaNet)}
    with recording(part for mixer in layers.values() for part in mixer.children()) as calls:
        if layers:
            model(torch.tensor([ids], device=model.device), use_cache=False, logits_to_keep=1)
    outputs = dict(calls)
    steps = {}
    for layer, mixer in layers.items():
        shape = (len(ids), mixer.steps, mixer.config.num_heads)
        beta = outputs[mixer.b_gate].view(shape).cpu() * mixer.largest_beta
        write = outputs[mixer.w_gate].view(shape).cpu() if mixer.config.write_gate else None
        keys = l2_norm(outputs[mixer.k_conv1d][0].reshape(*shape, -1).cpu())
        for h in range(mixer.config.num_heads):
            steps[Head(layer, h)] = Steps(beta[..., h], None if write is None else write[..., h], keys[:, :, h])
    return steps


@torch.no_grad()
def state_norms(model: PreTrainedModel, ids: list[int]) -> dict[Head, float]:
    """Returns each head's norm after the last token. Attention has no state, and so no entry."""
    recurrent = {block.attn: block.index for block in model.modules() if isinstance(block, Block) and block.recurrent}
    norms: dict[Head, float] = {}
    for mixer, (_, (state, *_)) in _outputs(model, recurrent, ids):
        count = _head_count(mixer) if state.shape[1:2] == (_head_count(mixer),) else 1
        each = state.reshape(count, -1).cpu().double().norm(dim=1).tolist()
        norms |= {Head(recurrent[mixer], number): norm for number, norm in enumerate(each)}
    return norms


@torch.no_grad()
def residual(model: PreTrainedModel, ids: list[int]) -> float | None:
    """Returns the largest share by which the last sweep of a Fixed-Point RNN still moved any token's value."""
    solvers = [module for module in model.modules() if isinstance(module, Solver)]
    return max((solution.residual.max().item() for _, solution in _outputs(model, solvers, ids)), default=None)


def _outputs(model: PreTrainedModel, modules: Collection[nn.Module], ids: list[int]) -> Iterator[tuple[nn.Module, Any]]:
    """Runs the model on the tokens, piece by piece, and yields each call of those modules with its output."""
    cache = None
    for piece in torch.tensor([ids], device=model.device).split(TOKENS_AT_ONCE, dim=1) if modules else ():
        with recording(modules) as calls:
            cache = model(piece, cache=cache, use_cache=True, logits_to_keep=1).cache
        yield from calls
