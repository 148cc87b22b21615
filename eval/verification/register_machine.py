"""A register model of one layer, as a finite machine: what each window of tokens does, and what it then predicts."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor
from transformers import PreTrainedModel

from ...modeling.mixers.register import Instruction, Register
from ..scoring.greedy import pad_right
from .machine import TOO_LARGE, NoProof, Numbers, behind_best, leads, tolerance_between
from .product import Window

NUMBERS_AT_ONCE, MOST_SCORES = 2**22, 2**27


class Machine:
    """A content is a number: below N it is what that slot starts with, and N + i is what window i writes."""

    def __init__(self, model: PreTrainedModel, windows: Sequence[Window]) -> None:
        self.slots: int = model.config.state_size
        if len(windows) * self.slots * (self.slots + model.config.num_heads) > MOST_SCORES:
            raise NoProof(TOO_LARGE)
        self._exact, self._rounded = (_Numbers(model, dtype, windows) for dtype in (torch.float64, torch.float32))
        config = model.config
        widest = max(config.vocab_size, config.mlp_size, config.conv_size * config.hidden_size, self.slots**2)
        self._rows = max(NUMBERS_AT_ONCE // widest, 1)

        routes, reads, errors = [], [], []
        for part in torch.arange(len(windows)).split(self._rows):
            exact, rounded = self._exact.run(part), self._rounded.run(part)
            routes.append(behind_best(exact.routes))
            reads.append(behind_best(exact.reads))
            errors += [tolerance_between(exact.routes, rounded.routes), tolerance_between(exact.reads, rounded.reads)]
        self.tolerance = max(errors)
        # For each window, the sources that each slot might take, and the slots that each head might read.
        self.routes, self.reads = ((torch.cat(gaps) <= self.tolerance).numpy() for gaps in (routes, reads))
        if not self._rounded.contents.isfinite().all():  # zero times that is NaN, in every other slot
            raise NoProof("some of the values that the model writes are not finite")

    def margins(self, windows: Tensor, contents: Tensor, tokens: Tensor) -> tuple[Tensor, float]:
        """Returns by how much each token leads all others after that window, when the heads read those contents.

        The second result is the tolerance for these margins.
        """
        margins, errors = [], []
        for part in torch.arange(len(windows)).split(self._rows):
            logits = self._exact.predicted(windows[part], contents[part])
            errors.append(tolerance_between(logits, self._rounded.predicted(windows[part], contents[part])))
            margins.append(leads(logits, tokens[part]))
        return torch.cat(margins), max(errors)


class _Numbers(Numbers):
    """A copy of the model in one precision, with the features of each window and every content."""

    def __init__(self, model: PreTrainedModel, dtype: torch.dtype, windows: Sequence[Window]) -> None:
        super().__init__(model, dtype)
        self.mixer = cast(Register, self.block.attn)
        config = self.model.config
        # Aligned on the right, with -1 before the first token.
        self.windows = pad_right([[0] * config.conv_size, *(each[::-1] for each in windows)], fill=-1)[1:].flip(1)
        self.features = torch.empty(len(windows), config.controller_size, dtype=dtype)
        self.contents = torch.cat([self.mixer.start, torch.empty(len(windows), config.slot_size, dtype=dtype)])

    def run(self, part: Tensor) -> Instruction:
        """Returns the instructions of those windows, and keeps what `predicted` needs of them."""
        now = Instruction(*(each[:, 0] for each in self.mixer.instruction(self.inputs(self.windows[part]))))
        self.features[part] = now.features
        self.contents[len(self.mixer.start) + part] = now.value
        return now

    def predicted(self, windows: Tensor, contents: Tensor) -> Tensor:
        return self.logits(
            self.windows[windows, -1], self.mixer.output(self.contents[contents], self.features[windows])
        )
