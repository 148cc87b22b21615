"""Runs a causal LM on rows of tokens, for its greedy choices and its log-losses at the positions that are wanted."""

import copy
import functools
import inspect
import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase
from transformers.cache_utils import DynamicCache, DynamicLayer, DynamicSlidingWindowLayer

from ...errors import NotFinite
from ...modeling.backbone import CausalLM

TOKENS_AT_ONCE = 16_384
LOGITS_AT_ONCE = 2**26
FAR = 256  # tokens into a trace, beyond which a branch starts from a cache and not from the trace's beginning


def context_length(model: PreTrainedModel) -> int | None:
    config = model.config.get_text_config()
    limits = (getattr(config, name, None) for name in ("max_position_embeddings", "max_seq_len", "seq_length"))
    prompt = getattr(getattr(model, "active_peft_config", None), "num_virtual_tokens", 0)  # one that was learnt
    return next((limit - prompt for limit in limits if isinstance(limit, int) and limit > 0), None)


def is_recurrent(model: PreTrainedModel) -> bool:
    """Whether it is one of this project's, with a state of constant size in every layer."""
    return isinstance(model, CausalLM) and set(model.config.layer_types) == {"linear_attention"}


def selects_columns(model: torch.nn.Module) -> bool:
    """Whether it can skip the logits of other positions, which are about half the work of a small pretrained model."""
    return "logits_to_keep" in inspect.signature(model.forward).parameters


def pad_right(rows: Sequence[Sequence[int] | np.ndarray], fill: int = 0) -> torch.Tensor:
    """Stacks the rows. A causal model needs no mask for this: padding comes after every token that matters."""
    padded = np.full((len(rows), max(map(len, rows))), fill, dtype=np.int64)
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)] = row
    return torch.from_numpy(padded)


@dataclass(eq=False, slots=True)
class Row:
    """The first `fork` of a trace's tokens, and then any others. `Greedy.read` fills in what is wanted of it."""

    ids: list[int]
    fork: int
    further: Sequence[int] = ()
    wanted: set[tuple[int, int]] = field(default_factory=set)  # a position, and a token that could come after it
    losses: dict[tuple[int, int], float] = field(default_factory=dict)  # −log of the probability of each of those
    best: dict[int, int] = field(default_factory=dict)  # the likeliest token after each of those positions
    best_starting_with: dict[tuple[int, str], int] = field(default_factory=dict)  # and the likeliest with that start

    @property
    def size(self) -> int:
        return self.fork + len(self.further)

    def branch(self, fork: int, further: Sequence[int]) -> "Row":
        return Row(self.ids, fork, further)


class Greedy:
    """A model and its tokenizer. It batches rows by length, and a recurrent model reads a long one in pieces."""

    def __init__(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> None:
        self.model = model
        self.context = context_length(model)
        self.decode = functools.partial(tokenizer.decode, clean_up_tokenization_spaces=False)
        self.text = functools.lru_cache(maxsize=65_536)(self._text)
        self.starting_with = functools.cache(self._starting_with)
        self.budget = max(min(TOKENS_AT_ONCE, LOGITS_AT_ONCE // len(tokenizer)), 1)
        self.selects_logits = selects_columns(model)
        # A chat model's turn may end in a token of its own.
        stops = getattr(getattr(model, "generation_config", None), "eos_token_id", None)
        self.stops = {tokenizer.eos_token_id, *(stops if isinstance(stops, list) else [stops])}

    def _text(self, tokens: tuple[int, ...]) -> str:
        """Decodes them after another token, since a tokenizer may drop the space at the start of a text."""
        return self.decode([0, *tokens]).removeprefix(self.decode([0]))

    def _starting_with(self, text: str) -> list[int]:
        return [token for token, each in enumerate(self._every_text) if each.startswith(text)]

    @functools.cached_property
    def _every_text(self) -> list[str]:
        return [self._text((token,)) for token in range(self.model.get_input_embeddings().num_embeddings)]

    def fits(self, tokens: int) -> bool:
        return self.context is None or tokens <= self.context

    @torch.no_grad()
    def read(self, rows: Sequence[Row]) -> None:
        near = []
        far = defaultdict(list)
        for row in rows:
            if row.further and row.fork > FAR and self._reads_on_from_a_cache:
                far[id(row.ids)].append(row)
            else:
                near.append(row)
        for batch in self._batches(near):
            self._read_batch(batch)
        for branches in far.values():
            self._read_along(branches)

    @functools.cached_property
    def _reads_on_from_a_cache(self) -> bool:
        """Of other models, only plain attention is sure to take several tokens after a cache."""
        if isinstance(self.model, CausalLM):
            return True
        if "cache" not in inspect.signature(self.model.forward).parameters:
            return False
        cache = self.model(torch.tensor([[0]], device=self.model.device), use_cache=True).get("cache")
        return type(cache) is DynamicCache and set(map(type, cache.layers)) <= {DynamicLayer, DynamicSlidingWindowLayer}

    def _read_along(self, branches: Sequence[Row]) -> None:
        """Reads their one trace once, and each branch from a copy of the cache, so the work stays linear."""
        cache = None
        done = 0
        for fork, here in itertools.groupby(sorted(branches, key=lambda row: row.fork), lambda row: row.fork):
            cache = self._read_batch([Row(branches[0].ids, fork - 1)], done, cache, keeps_cache=True)
            done = fork - 1
            for row in here:
                self._read_batch([row], done, copy.deepcopy(cache), keeps_cache=True)

    def _batches(self, rows: Sequence[Row]) -> Iterator[list[Row]]:
        rows = sorted(rows, key=lambda row: -row.size)
        while rows:
            count = max(self.budget // rows[0].size, 1)
            yield rows[:count]
            del rows[:count]

    def _read_batch(self, rows: Sequence[Row], done: int = 0, cache: Any = None, keeps_cache: bool = False) -> Any:
        """Reads all but the first `done` tokens, which the cache holds. Returns the cache after them."""
        ids = pad_right([[*row.ids[done : row.fork], *row.further] for row in rows])
        wanted = np.array([(number, *each) for number, row in enumerate(rows) for each in row.wanted], dtype=np.int64)
        wanted = wanted.reshape(-1, 3)
        offsets = wanted[:, 1] - done
        piece = self.budget if is_recurrent(self.model) else ids.shape[1]
        keeps_cache |= piece < ids.shape[1]
        for start in range(0, ids.shape[1], piece):
            here = (start <= offsets) & (offsets < start + piece)
            columns, places = np.unique(offsets[here] - start, return_inverse=True)
            options = {"use_cache": True, "cache": cache} if keeps_cache else {"use_cache": False}
            logits, cache = self._logits(ids[:, start : start + piece], columns, options)
            _enter(rows, wanted[here], logits, places)
            self._enter_openings(rows, {done + start + at: place for place, at in enumerate(columns.tolist())}, logits)
        return cache

    def _logits(self, ids: torch.Tensor, columns: np.ndarray, options: dict[str, Any]) -> tuple[torch.Tensor, Any]:
        """Returns the logits at those columns, and the cache."""
        keep = torch.from_numpy(columns).to(self.model.device)
        if self.selects_logits:
            options["logits_to_keep"] = keep
        output = self.model(ids.to(self.model.device), **options)
        logits = output.logits if self.selects_logits else output.logits[:, keep]
        return logits.float(), output.get("cache")

    def _enter_openings(self, rows: Sequence[Row], columns: dict[int, int], logits: torch.Tensor) -> None:
        """`columns` has the column of the logits for each position that they cover."""
        for row, own in zip(rows, logits, strict=True):
            for position, text in row.best_starting_with:
                if position in columns:
                    tokens = self.starting_with(text)
                    row.best_starting_with[position, text] = tokens[int(own[columns[position], tokens].argmax())]


def _enter(rows: Sequence[Row], wanted: np.ndarray, logits: torch.Tensor, columns: np.ndarray) -> None:
    """Each line of `wanted` has a row's number, a position and a token. `columns` has its column among the logits."""
    numbers, _, tokens = wanted.T
    best = logits.max(-1)
    if not best.values[numbers, columns].isfinite().all():
        raise NotFinite("the model's logits are not finite, so it makes no prediction to score")
    choices = best.indices[numbers, columns].tolist()
    losses = (logits.logsumexp(-1)[numbers, columns] - logits[numbers, columns, tokens]).tolist()
    for (number, position, token), choice, loss in zip(wanted.tolist(), choices, losses, strict=True):
        rows[number].best[position] = choice
        rows[number].losses[position, token] = loss
