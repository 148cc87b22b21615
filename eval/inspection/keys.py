"""The geometry of the keys with which a head carries out swaps.

If swapping variables i and j is the reflection in e_i − e_j, the keys of n variables span n − 1 dimensions, and two of
them meet at 60° if their swaps share a variable, and at 90° if not.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...dataset_scripts import PfsaSettings, TraceSettings
from ...dataset_scripts.draws import pick, rng_for
from ...dataset_scripts.task import AnySettings, task_of
from ...dataset_scripts.tasks.transcripts.session import render
from ...dataset_scripts.tasks.transcripts.statements import NAMES, Command, Print
from ...dataset_scripts.trace import Trace
from .probes import delta_steps, token_texts

SPLIT = "inspect"
SWAPS_IN_A_TRACE = 16
KEYS_FOR_EACH_PAIR = 8
SPANNED = 0.99  # the share of the keys' squared length that their dimensions must hold


class SwapLine(NamedTuple):
    """One head on the L tokens of one swap, with n Householder steps each."""

    swap: str  # such as "ab", for either order
    beta: Tensor  # [L,n]
    keys: Tensor  # [L,n,K]


def swap_keys(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    settings: AnySettings,
    encode: Callable[[Trace], list[int]],
) -> list[dict[str, Any]]:
    """Measures each head that acts on swaps, on many short traces: a deep layer's keys may drift in a long one."""
    if not isinstance(settings, TraceSettings | PfsaSettings) or getattr(settings, "automaton", None):
        return []
    pairs = list(itertools.permutations(NAMES[: settings.variables], 2))
    lines = defaultdict(list)
    for index in range(KEYS_FOR_EACH_PAIR * len(pairs) // SWAPS_IN_A_TRACE):
        uniform = rng_for(0, SPLIT, index).random
        drawn = [pick(pairs, uniform) for _ in range(SWAPS_IN_A_TRACE)]
        empty: Any = task_of(settings).generate(replace(settings, length=0), rng_for(0, SPLIT, index))
        swaps = [Command(pair, pair[::-1]) for pair in drawn]
        ids = encode(render([*empty.statements[: settings.variables], *swaps, Print(NAMES[0])]))
        ends = [at for at, text in enumerate(token_texts(tokenizer, ids), start=1) if text.endswith("\n")]
        spans = list(itertools.pairwise(ends))[-2 - len(drawn) : -2]  # the reveal takes two lines
        if len(spans) < len(drawn) or len({end - start for start, end in spans}) > 1:
            return []  # this tokenizer's lines do not line up
        for head, steps in delta_steps(model, ids).items():
            for pair, (start, end) in zip(drawn, spans, strict=True):
                lines[head].append(SwapLine("".join(sorted(pair)), steps.beta[start:end], steps.keys[start:end]))
    acting = {head: each for head, each in lines.items() if any(line.beta.any() for line in each)}
    return [head._asdict() | key_geometry(each) for head, each in acting.items()]


def key_geometry(lines: Sequence[SwapLine]) -> dict[str, Any]:
    beta = torch.stack([line.beta.flatten() for line in lines]).double()
    keys = torch.stack([line.keys.flatten(0, 1) for line in lines]).double()
    names = sorted({line.swap for line in lines})
    members = [torch.tensor([line.swap == name for line in lines]) for name in names]

    # The step of the line whose transition, I − β k kᵀ, differs most between swaps.
    transitions = torch.stack([torch.einsum("ns,nsi,nsj->sij", beta[m], keys[m], keys[m]) / m.sum() for m in members])
    slot = int(transitions.var(0, correction=0).sum((1, 2)).argmax())
    keys = keys[:, slot]

    axes = torch.linalg.svd(keys, full_matrices=False).Vh
    directions = torch.stack([torch.linalg.svd(keys[m], full_matrices=False).Vh[0] for m in members])  # k and −k alike
    angles = (directions @ directions.T).abs().clamp(max=1).acos().rad2deg()
    pairs = list(itertools.combinations(range(len(names)), 2))
    sharing = {(i, j) for i, j in pairs if set(names[i]) & set(names[j])}
    token, step = divmod(slot, lines[0].beta.shape[1])
    return {
        "token": token,
        "step": step,
        "beta": float(beta[:, slot].mean()),
        "beta_in_line": float(beta.sum(1).mean()),
        "variance_shares": _shares(keys).tolist(),
        "dimensions": _dimensions(keys),
        "centred_dimensions": _dimensions(keys - keys.mean(0)),
        "swaps": names,
        "angles": angles.tolist(),
        "angles_sharing": _range([float(angles[pair]) for pair in pairs if pair in sharing]),
        "angles_disjoint": _range([float(angles[pair]) for pair in pairs if pair not in sharing]),
        "points": {
            name: (keys[m] @ axes[:4].T).round(decimals=4).tolist() for name, m in zip(names, members, strict=True)
        },
    }


def _shares(keys: Tensor) -> Tensor:
    squares = torch.linalg.svdvals(keys) ** 2
    return squares / squares.sum().clamp(min=1e-30)


def _dimensions(keys: Tensor) -> int:
    return int((_shares(keys).cumsum(0) < SPANNED).sum()) + 1 if keys.abs().max() > 1e-6 else 0


def _range(numbers: list[float]) -> list[float] | None:
    return [min(numbers), max(numbers)] if numbers else None
