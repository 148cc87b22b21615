"""The geometry of the keys with which a head carries out swaps.

If swapping variables i and j is the reflection in e_i − e_j, the keys of n variables span n − 1 dimensions, and two of
them meet at 60° if their swaps share a variable, and at 90° if not.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .probes import Steps

SPANNED = 0.99  # the share of the keys' squared length that their dimensions must hold


def key_geometry(steps: Steps, swaps: Sequence[str], lines: Tensor) -> dict[str, Any]:
    """`lines` [N,L] has the positions of the tokens of N swaps, which `swaps` names, such as "ab" for either order."""
    beta, keys = steps.beta[lines].flatten(1).double(), steps.keys[lines].flatten(1, 2).double()
    names = sorted(set(swaps))
    members = [torch.tensor([swap == name for swap in swaps]) for name in names]

    # The step of the line whose transition, I − β k kᵀ, differs most between swaps.
    transitions = torch.stack([torch.einsum("ns,nsi,nsj->sij", beta[m], keys[m], keys[m]) / m.sum() for m in members])
    slot = int(transitions.var(0, correction=0).sum((1, 2)).argmax())
    keys = keys[:, slot]

    _, singular, axes = torch.linalg.svd(keys, full_matrices=False)
    shares = singular**2 / (singular**2).sum().clamp(min=1e-30)
    directions = torch.stack([torch.linalg.svd(keys[m], full_matrices=False).Vh[0] for m in members])  # k and −k alike
    angles = (directions @ directions.T).abs().clamp(max=1).acos().rad2deg()
    pairs = list(itertools.combinations(range(len(names)), 2))
    sharing = {(i, j) for i, j in pairs if set(names[i]) & set(names[j])}
    token, step = divmod(slot, steps.beta.shape[1])
    return {
        "token": token,
        "step": step,
        "beta": float(beta[:, slot].mean()),
        "beta_in_line": float(beta.sum(1).mean()),
        "variance_shares": shares.tolist(),
        "dimensions": int((shares.cumsum(0) < SPANNED).sum()) + 1,
        "swaps": names,
        "angles": angles.tolist(),
        "angles_sharing": _range([float(angles[pair]) for pair in pairs if pair in sharing]),
        "angles_disjoint": _range([float(angles[pair]) for pair in pairs if pair not in sharing]),
        "points": {
            name: (keys[m] @ axes[:4].T).round(decimals=4).tolist() for name, m in zip(names, members, strict=True)
        },
    }


def _range(numbers: list[float]) -> list[float] | None:
    return [min(numbers), max(numbers)] if numbers else None
