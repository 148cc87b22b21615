"""Rewrites what earlier versions of flash-linear-attention saved as today's version would save it.

A checkpoint does not record the version that wrote it, and configs keep keys that nothing reads any more. So the
layout is told from the weights wherever they show it. A layout that computed something else is refused by name.
"""

import re
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from ...errors import InputError
from ..config import StateTrackConfig

Weights = dict[str, Tensor]

RENAMED_TYPES = {"gated_delta_product": "gated_deltaproduct"}
RENAMED_KEYS = {
    "delta_net": {"rms_norm_eps": "norm_eps"},
    "gated_deltaproduct": {"use_gate": "use_output_gate", "use_decay_gate": "use_forget_gate"},
}
# Options that are gone, each with the only value at which it changes nothing.
REMOVED_OPTIONS = {
    "feature_map": None,
    "share_conv_kernel": False,
    "use_rope": False,
    "use_elu": False,
    "use_beta_conv": False,
    "use_beta_conv1d": False,
    "use_linear_projs": True,
    "skip_householder_values": False,
}
OLDER_KEYS = (*REMOVED_OPTIONS, *(key for keys in RENAMED_KEYS.values() for key in keys))
STEP_MODULES = ("k_proj", "v_proj", "b_proj", "k_conv1d", "v_conv1d")
FIXED_EPS = 1e-5  # what a norm took in the versions that did not pass it the config's epsilon


def update_config(fields: dict[str, Any]) -> dict[str, Any]:
    """Returns `fields`, the content of a config.json, in today's spelling. That wins where a config has both."""
    for name, harmless in REMOVED_OPTIONS.items():
        if fields.get(name) not in (None, harmless):
            raise _older_layout(f"{name} is {fields[name]!r}")
    kind = RENAMED_TYPES.get(fields["model_type"], fields["model_type"])
    renamed = {new: fields[old] for old, new in RENAMED_KEYS.get(kind, {}).items() if old in fields}
    return renamed | fields | {"model_type": kind}


def update_weights(weights: Weights, fields: dict[str, Any], config: StateTrackConfig) -> Weights:
    """Returns the weights under today's names. What is not recognised stays as it is, for the caller to refuse.

    Args:
        weights: The checkpoint's tensors, by name.
        fields: The content of its config.json.
        config: Our config for the same model.
    """
    blocks: defaultdict[str, Weights] = defaultdict(dict)
    updated = {}
    for name, weight in weights.items():
        if match := re.fullmatch(r"(model\.layers\.\d+)\.(.+)", name):
            blocks[match[1]][match[2]] = weight
        else:
            updated[name] = weight
    for prefix, block in blocks.items():
        if "attn.h_conv1d.weight" in block:
            raise _older_layout("one convolution, h_conv1d, serves q, k and v (share_conv_kernel)")
        _move_output_norm(block, config)
        _move_input_norms(block, fields, config)
        _split_mlp(block, config)
        _join_steps(block)
        block.pop("attn.D", None)  # Gated DeltaNet saved it until March 2025, and never read it
        updated |= {f"{prefix}.{name}": weight for name, weight in block.items()}
    return updated


def _move_output_norm(block: Weights, config: StateTrackConfig) -> None:
    """Until June 2024, `attn.norm` was the norm of the mixer's output."""
    if "attn.norm.weight" in block and "attn.o_norm.weight" not in block:
        _require_fixed_eps("attn.norm", config)
        _rename(block, "attn.norm.weight", "attn.o_norm.weight")


def _move_input_norms(block: Weights, fields: dict[str, Any], config: StateTrackConfig) -> None:
    """With `norm_first`, the mixer and the MLP each held the norm of their own input."""
    if "mlp.norm.weight" not in block:
        return
    _rename(block, "attn.norm.weight", "attn_norm.weight")
    if "attn_norm.weight" not in block:  # from December 2024, the mixer ignored the option
        raise _older_layout("norm_first leaves the mixer's input with no norm")
    if "attn" in fields:  # configs gained this key on the day that the MLP's norm stopped reading norm_eps
        _require_fixed_eps("mlp.norm (norm_first)", config)
    _rename(block, "mlp.norm.weight", "mlp_norm.weight")


def _split_mlp(block: Weights, config: StateTrackConfig) -> None:
    """Until February 2025, `gate_proj` held the gate's rows and then those of `up_proj`."""
    fused = block.get("mlp.gate_proj.weight")
    if fused is None or "mlp.up_proj.weight" in block or fused.ndim != 2:
        return
    if config.short_name() == "deltanet" and not config.use_short_conv:
        raise _older_layout("use_short_conv is False, which then meant SiLU on v but not on q and k")
    gate, up = fused.tensor_split(2)
    block["mlp.gate_proj.weight"] = gate.clone()  # safetensors does not save views of one tensor
    block["mlp.up_proj.weight"] = up.clone()


def _join_steps(block: Weights) -> None:
    """Until June 2025, DeltaProduct had a module for each Householder step. Today's holds their rows in that order."""
    for module in STEP_MODULES:
        if f"attn.{module}.weight" in block or not (steps := _take_steps(block, module)):
            continue
        if steps[0].ndim == 0 or any(step.shape != steps[0].shape for step in steps):
            raise InputError(f"the weights of attn.{module}s are not matrices of one shape")
        block[f"attn.{module}.weight"] = torch.cat(steps)
    # Each step had a convolution for q too, but only the first was ever run.
    if "attn.q_conv1d.weight" not in block and (steps := _take_steps(block, "q_conv1d")):
        block["attn.q_conv1d.weight"] = steps[0]


def _take_steps(block: Weights, module: str) -> list[Tensor]:
    """Removes and returns the weights of a list of modules, such as `k_projs.0` and `k_projs.1` for `k_proj`."""
    steps: list[Tensor] = []
    while (name := f"attn.{module}s.{len(steps)}.weight") in block:
        steps.append(block.pop(name))
    return steps


def _rename(block: Weights, old: str, new: str) -> None:
    if old in block and new not in block:
        block[new] = block.pop(old)


def _require_fixed_eps(norm: str, config: StateTrackConfig) -> None:
    if config.norm_eps != FIXED_EPS:
        raise _older_layout(f"{norm} has an epsilon of {FIXED_EPS}, while the other norms have {config.norm_eps}")


def _older_layout(cause: str) -> InputError:
    return InputError(f"it has an older layout of flash-linear-attention, which statetrack cannot express: {cause}")
