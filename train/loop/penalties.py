"""Costs that training adds to the loss, to make a model's updates exact. None is part of the loss that is reported."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from ...modeling.gates import Choice, Gate
from ...modeling.kernels.fused import margin_cost
from ..curriculum import Progress
from ..recipe import Recipe

MARGIN = 10.0  # between the target's logit and every other


class Penalties(NamedTuple):
    """The weights that are in force at one step."""

    opening: float = 0.0
    leak: float = 0.0
    logits: float = 0.0

    @property
    def on_gates(self) -> bool:
        return bool(self.opening or self.leak)

    def of_gates(self, gates: Sequence[tuple[Gate | Choice, Tensor]], real: Tensor) -> Tensor | float:
        """Returns the gates' cost, summed over the real tokens. Each gate comes with its input."""
        return sum(
            (self.opening * gate.opening(z) + self.leak * gate.leak(z)).mean(-1)[real].sum() for gate, z in gates
        )

    def of_logits(self, logits: Tensor, targets: Tensor, backend: str = "auto") -> Tensor:
        """Cross-entropy stops caring once an answer is safe, while this still sees the smallest drift.

        The cost is summed over the tokens whose target is not negative.
        """
        return self.logits * margin_cost(logits, targets, margin=MARGIN, backend=backend).sum()


def penalties(recipe: Recipe, progress: Progress, stages: int) -> Penalties:
    """Sparsity waits for the accuracy, or it would shut every gate before any had been found useful."""
    if progress.stage == stages - 1:
        return Penalties(leak=recipe.gate_penalty, logits=recipe.logit_penalty)
    return Penalties(opening=recipe.gate_sparsity if progress.accuracy >= recipe.advance_at else 0.0)
