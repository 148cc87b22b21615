"""One optimiser step over a global batch, however it is divided among processes and accumulation steps."""

import math
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from accelerate import Accelerator, DistributedType
from torch import Tensor, nn

from ...dataset_scripts.encoding import Encoded
from ...errors import NotFinite
from ...eval.scoring.greedy import pad_right, selects_columns
from ...modeling.backbone import CausalLM
from ...modeling.fast_paths.replay import Replayer
from ...modeling.gates import gates_of
from ...modeling.hooks import recording
from ...modeling.kernels.fused import cross_entropy
from ...modeling.sequences.labels import IGNORED
from ..recipe import Recipe
from .optimizers import clip_gradients, step_directly
from .penalties import Penalties

NO_PENALTIES = Penalties()
PASS_COST = 600  # a forward and backward pass costs about this many tokens beyond its own


class Batch(NamedTuple):
    """Each part is [B,T]. They are NumPy's, whose operators cost a fraction of torch's at this size."""

    inputs: np.ndarray
    targets: np.ndarray  # the next token, where it counts towards the loss
    reveal: np.ndarray  # the number of the reveal that the next token is part of, from 1; otherwise 0
    real: np.ndarray  # whether there is a next token


class Outcome(NamedTuple):
    """What one step gave, pooled over all processes."""

    loss: float
    accuracy: float
    tokens: int
    stop: bool


def collate(rows: Sequence[Encoded], loss: str) -> Batch:
    """The loss `reveals` also covers the token after each value, which is how a model learns where a value ends.

    Rows with labels have no other targets.
    """
    if not rows:  # this process must still take part in the step
        zero = np.zeros((1, 1), dtype=np.int64)
        return Batch(zero, zero + IGNORED, zero, zero.astype(bool))
    if rows[0].labels and len({(len(row.ids), len(row.spans)) for row in rows}) == 1:
        return _collate_alike(rows)
    ids = pad_right([row.ids for row in rows], fill=IGNORED).numpy()
    reveal = _reveal_numbers(rows, ids.shape[1])
    counted = (reveal > 0) | (loss == "next_token")
    counted[:, 1:] |= reveal[:, :-1] > 0
    targets = np.where(counted, ids, IGNORED)
    if labels := list(chain.from_iterable(row.labels or () for row in rows)):
        targets = np.full_like(ids, IGNORED)
        targets[reveal > 0] = labels
    return Batch(np.maximum(ids[:, :-1], 0), targets[:, 1:], reveal[:, 1:], ids[:, 1:] != IGNORED)


def _collate_alike(words: Sequence[Encoded]) -> Batch:
    """Words of one length, with as many labels each, need no padding. Those labels are at their last tokens."""
    inputs = np.array([word.ids for word in words], dtype=np.int64)[:, :-1]
    labels = np.array([word.labels for word in words])
    first = inputs.shape[1] - labels.shape[1]
    targets = np.full(inputs.shape, IGNORED, dtype=np.int64)
    targets[:, first:] = labels
    reveal = np.zeros(inputs.shape, dtype=np.int64)
    reveal[:, first:] = np.arange(1, labels.size + 1).reshape(labels.shape)
    return Batch(inputs.copy(), targets, reveal, np.ones(inputs.shape, dtype=bool))


def _reveal_numbers(rows: Sequence[Encoded], width: int) -> np.ndarray:
    bounds = np.fromiter(chain.from_iterable(chain.from_iterable(row.spans for row in rows)), dtype=np.int64)
    row_starts = np.repeat(np.arange(len(rows)) * width, [len(row.spans) for row in rows])
    starts, ends = bounds.reshape(-1, 2).T + row_starts
    sizes = ends - starts
    owners = np.repeat(np.arange(len(sizes)), sizes)  # of each token that is in a span
    within = np.arange(len(owners)) - (sizes.cumsum() - sizes)[owners]
    numbers = np.zeros(len(rows) * width, dtype=np.int64)
    numbers[starts[owners] + within] = owners + 1
    return numbers.reshape(len(rows), width)


def split_off_longest(rows: Sequence[Encoded]) -> list[Sequence[Encoded]]:
    """Makes two batches, if that saves more padding than a second pass costs."""
    rows = sorted(rows, key=lambda row: len(row.ids))
    saved = [count * (len(rows[-1].ids) - len(row.ids)) for count, row in enumerate(rows, start=1)]
    count = saved.index(max(saved)) + 1
    return [rows[:count], rows[count:]] if max(saved) > PASS_COST else [rows]


def kept_logits(model: nn.Module, bare: nn.Module, inputs: Tensor, kept: Tensor) -> Tensor:
    """Returns `model(inputs).logits[kept]`, with as few of the others worked out as the model allows."""
    if isinstance(bare, CausalLM):
        return model(inputs, use_cache=False, logits_to_keep=kept).logits
    if selects_columns(bare):
        columns = kept.any(0).nonzero().squeeze(1)
        return model(inputs, use_cache=False, logits_to_keep=columns).logits[kept[:, columns]]
    return model(inputs, use_cache=False).logits[kept]


def wrong_reveals(logits: Tensor, targets: np.ndarray, reveal: np.ndarray) -> int:
    """Counts the reveals in which the likeliest token is not always the target."""
    scored = np.flatnonzero(reveal)
    if logits.is_cpu:  # where NumPy finds the largest several times as fast
        chosen = logits.detach().float().numpy()[scored].argmax(-1)
    else:
        chosen = logits.detach().argmax(-1).cpu().numpy()[scored]
    return len(set(reveal[scored][chosen != targets[scored]].tolist()))


def take_step(
    accelerator: Accelerator,
    model: nn.Module,
    optimizer: torch.optim.Optimizer,
    rows: Sequence[Encoded],
    recipe: Recipe,
    stop: bool = False,
    penalties: Penalties = NO_PENALTIES,
    replayer: Replayer | None = None,
) -> Outcome:
    """`rows` is this process's share. The loss is the mean over every counted token of the global batch.

    `stop` is this process's wish to stop, which rides along so that all of them stop after the same step.
    """
    parts = recipe.gradient_accumulation_steps
    device = accelerator.device
    free = parts == 1 and accelerator.num_processes == 1  # processes must agree on the number of passes
    shares = split_off_longest(rows) if free else [rows[part::parts] for part in range(parts)]
    batches = [collate(share, recipe.loss) for share in shares]

    def pooled(*numbers: float) -> list[float]:
        if accelerator.num_processes == 1:
            return list(numbers)
        dtype = torch.float32 if device.type == "mps" else torch.float64
        return accelerator.reduce(torch.tensor(numbers, dtype=dtype, device=device), "sum").tolist()

    counted, tokens, reveals, stops = pooled(
        sum(int((batch.targets != IGNORED).sum()) for batch in batches),
        sum(len(row.ids) for row in rows),
        sum(len(row.spans) for row in rows),
        stop,
    )
    bare = getattr(model, "module", model)  # inside DistributedDataParallel
    backend = getattr(bare.config, "backend", "auto")

    # Accelerate's wrappers add nothing to one process without loss scaling, and take a tenth of a small model's step.
    unwrapped = accelerator.distributed_type == DistributedType.NO and accelerator.scaler is None
    if unwrapped:
        optimizer = getattr(optimizer, "optimizer", optimizer)

    def differentiate(inputs: Tensor, kept: Tensor, targets: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        """Adds one batch's gradients to the weights'. Returns its logits, and the sum of its losses."""
        with recording(gates_of(bare) if penalties.on_gates else [], inputs=True) as gates:
            logits = kept_logits(model, bare, inputs, kept)
        cost = summed = cross_entropy(logits, targets, backend=backend).sum()
        if penalties.logits:
            cost = cost + penalties.of_logits(logits, targets, backend)
        if gates:
            cost = cost + penalties.of_gates(gates, real) * (counted / tokens)
        accelerator.backward(cost * (accelerator.num_processes / counted))  # gradients are averaged over processes
        return logits, summed

    def last_pass(*tensors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Also clips the gradients, and returns their norm."""
        logits, summed = differentiate(*tensors)
        if unwrapped:
            return logits, summed, clip_gradients(optimizer, recipe.max_grad_norm)
        return logits, summed, accelerator.clip_grad_norm_(model.parameters(), recipe.max_grad_norm)

    loss, wrong = 0.0, 0
    for part, batch in enumerate(batches, start=1):
        kept = batch.targets != IGNORED
        kept[0, 0] = True  # so that a process without rows still has a loss
        due = batch.targets[kept]
        tensors = [torch.as_tensor(x, device=device) for x in (batch.inputs, kept, due, batch.real)]
        if part < len(batches):
            with accelerator.no_sync(model):
                logits, summed = differentiate(*tensors)
        elif replayer and part == 1:
            logits, summed, norm = replayer.run(last_pass, tensors, constants=(penalties, counted, tokens))
        else:
            logits, summed, norm = last_pass(*tensors)
        wrong += wrong_reveals(logits, due, batch.reveal[kept])
        loss += summed.item() / counted

    loss, all_wrong = pooled(loss, wrong)
    # In fp16 an infinite gradient is routine: the scaler skips that step.
    if not math.isfinite(loss) or (accelerator.scaler is None and not math.isfinite(norm)):
        raise NotFinite(f"the loss is {loss:.4g} and the gradient's norm is {float(norm):.4g}")
    if unwrapped and device.type == "cpu":
        step_directly(optimizer)
    else:
        optimizer.step()
        optimizer.zero_grad()
    return Outcome(loss, 1 - all_wrong / reveals, int(tokens), stops > 0)
