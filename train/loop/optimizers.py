"""AdamW, and Muon, which moves a hidden matrix along its momentum with every singular value set to about 1."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from ...modeling.fast_paths.switch import MOST_WEIGHTS
from ...modeling.kernels.backends import native
from ..recipe import Recipe

BETAS = (0.9, 0.95)
MOMENTUM = 0.95
QUINTIC = (3.4445, -4.775, 2.0315)  # five rounds of it take a singular value from 0.003 or more to between 0.68 and 1.2
ROUNDS = 5
UPDATE_SIZE = 0.2  # the root mean square of a typical AdamW update, so that one learning rate suits both


def orthogonalised(matrix: Tensor) -> Tensor:
    """Returns about UVᵀ, where the matrix is UΣVᵀ, by Newton-Schulz iteration. In a stack, each has its own."""
    if matrix.ndim == 3:
        return torch.vmap(orthogonalised)(matrix)
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    a, b, c = QUINTIC
    x = matrix / matrix.norm().clamp(min=1e-7)
    for _ in range(ROUNDS):
        gram = x @ x.T
        x = x.addmm(gram.addmm(gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def muon_step(weights: Sequence[Any], momenta: Sequence[Tensor], rate: float, decay: float) -> None:
    """Updates each weight from its `grad`. modeling/kernels/csrc/optimizer.cpp does the same, in one call."""
    for weight, momentum in zip(weights, momenta, strict=True):
        momentum.lerp_(weight.grad, 1 - MOMENTUM)
        direction = orthogonalised(weight.grad.lerp(momentum, MOMENTUM))  # Nesterov's
        weight.mul_(1 - rate * decay)
        weight.sub_(direction, alpha=rate * UPDATE_SIZE * max(weight.shape[-2:]) ** 0.5)


def clip_gradients(optimizer: torch.optim.Optimizer, most: float) -> Tensor:
    """Scales the gradients down if their norm exceeds `most`, and returns that norm."""
    weights = [each for group in optimizer.param_groups for each in group["params"] if each.grad is not None]
    if _suit_kernels(gradients := [each.grad for each in weights]):
        return native.clip_gradients(gradients, most)
    return nn.utils.clip_grad_norm_(weights, most)


def _suit_kernels(tensors: Sequence[Tensor]) -> bool:
    """On small tensors, calling torch's operators costs more than their arithmetic."""
    plain = all(x.is_cpu and x.dtype is torch.float32 and x.layout is torch.strided and x.ndim <= 4 for x in tensors)
    small = plain and all(0 < x.numel() <= MOST_WEIGHTS and x.is_contiguous() for x in tensors)
    return small and native is not None and native.multiplies_fast()


class Muon(torch.optim.AdamW):
    """The last group gets Muon, and the others AdamW.

    torch.optim.Muon multiplies in bf16, which is hundreds of times slower on a processor that lacks it. It would also
    be a second optimiser, which Accelerate's loss scaling does not allow for.
    """

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        self.move_matrices()
        return super().step(closure)

    def move_matrices(self) -> None:
        group = self.param_groups[-1]
        matrices = [each for each in group["params"] if each.grad is not None]
        for matrix in matrices:
            if not self.state[matrix]:  # AdamW expects a step in every state that it loads
                self.state[matrix] = {"step": torch.zeros(()), "momentum": torch.zeros_like(matrix)}
        momenta = [self.state[matrix]["momentum"] for matrix in matrices]
        update = native.muon_step if _suit_kernels([*matrices, *momenta]) else muon_step
        update(matrices, momenta, group["lr"], group["weight_decay"])
        for matrix in matrices:
            matrix.grad = None  # so that AdamW passes over it


@torch.no_grad()
def step_directly(optimizer: torch.optim.Optimizer) -> None:
    """Does what `step` and `zero_grad` do on a CPU, to the bit. Their wrappers cost more than a small model's sums."""
    if isinstance(optimizer, Muon):
        optimizer.move_matrices()
    for group in optimizer.param_groups:
        if weights := [each for each in group["params"] if each.grad is not None]:
            _adamw_step(weights, [optimizer.state[each] for each in weights], group)


def _adamw_step(weights: list[Any], states: list[dict[str, Tensor]], group: dict[str, Any]) -> None:
    gradients = []
    for weight, state in zip(weights, states, strict=True):
        if not state:
            state.update(step=torch.zeros(()), exp_avg=torch.zeros_like(weight), exp_avg_sq=torch.zeros_like(weight))
        gradients.append(weight.grad)
        weight.grad = None
    steps, means, squares = ([state[name] for state in states] for name in ("step", "exp_avg", "exp_avg_sq"))
    beta1, beta2 = group["betas"]
    options = {name: group[name] for name in ("lr", "weight_decay", "eps", "amsgrad", "maximize")}
    torch._foreach_add_(steps, 1)
    torch._fused_adamw_(weights, gradients, means, squares, [], steps, beta1=beta1, beta2=beta2, **options)


def make_optimizer(model: PreTrainedModel, recipe: Recipe, scales_loss: bool = False) -> torch.optim.Optimizer:
    """Matrices decay, unless their module lists them in `no_weight_decay`.

    Muon takes those that decay, but for convolutions, embeddings and the head. With `muon_stacks` it also takes
    every stack of square matrices, such as a transition for each head. These decay even if they are listed, since
    Muon's steps never shrink, and a transition that keeps growing makes its recurrence chaotic.
    """
    exempt = {getattr(m, name) for m in model.modules() for name in getattr(m, "no_weight_decay", ())}
    decayed = [p for p in model.parameters() if p.ndim > 1 and p not in exempt]
    undecayed = [p for p in model.parameters() if p.ndim < 2 or p in exempt]
    plain: dict[str, Any] = {"params": undecayed, "weight_decay": 0.0}
    shared: dict[str, Any] = {"lr": recipe.learning_rate, "betas": BETAS, "weight_decay": recipe.weight_decay}
    if recipe.optimizer == "adamw":
        return torch.optim.AdamW([{"params": decayed}, plain], fused=True, **shared)
    tables = {m.weight for m in model.modules() if isinstance(m, nn.Embedding) or m is model.get_output_embeddings()}
    hidden = dict.fromkeys(p for p in decayed if p.ndim == 2 and p not in tables)
    if recipe.optimizer == "muon_stacks":
        filters = {m.weight for m in model.modules() if isinstance(m, nn.Conv1d)}
        stacks = (p for p in model.parameters() if p.ndim == 3 and p.shape[1] == p.shape[2] > 1)
        hidden |= dict.fromkeys(p for p in stacks if p not in filters)
        plain["params"] = [p for p in undecayed if p not in hidden]
    groups = [{"params": [p for p in decayed if p not in hidden]}, plain, {"params": list(hidden)}]
    return Muon(groups, fused=not scales_loss, **shared)  # a scaler leaves it to a fused optimiser to skip a step
