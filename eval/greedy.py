"""A causal LM's greedy choice at each token of a value, whether that makes the reveal right, and its log-loss."""

import functools
import inspect
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..dataset_scripts.encoding import Encoded
from ..errors import NotFinite
from ..modeling.backbone import CausalLM
from .log_loss import Term

TOKENS_AT_ONCE = 8192
LOGITS_AT_ONCE = 2**26


def context_length(model: PreTrainedModel) -> int | None:
    config = model.config.get_text_config()
    limits = (getattr(config, name, None) for name in ("max_position_embeddings", "max_seq_len", "seq_length"))
    return next((limit for limit in limits if isinstance(limit, int) and limit > 0), None)


def is_recurrent(model: PreTrainedModel) -> bool:
    """Whether it is one of this project's, with a state of constant size in every layer."""
    return isinstance(model, CausalLM) and "full_attention" not in model.config.layer_types


def selects_columns(model: torch.nn.Module) -> bool:
    """Whether it can skip the logits of other positions, which are about half the work of a small pretrained model."""
    return "logits_to_keep" in inspect.signature(model.forward).parameters


def pad_right(rows: Sequence[Sequence[int] | np.ndarray], fill: int = 0) -> torch.Tensor:
    """A causal model needs no mask for this: padding comes after every token that matters."""
    padded = np.full((len(rows), max(map(len, rows))), fill, dtype=np.int64)
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)] = row
    return torch.from_numpy(padded)


class Question(NamedTuple):
    encoded: Encoded
    values: list[str]
    terms: list[Term] | None


class Answer(NamedTuple):
    mistakes: list[str | None]  # for each reveal, None if it is right, and otherwise what the model says
    log_losses: list[float] | None


class Greedy:
    def __init__(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> None:
        self.model = model
        self.decode = functools.partial(tokenizer.decode, clean_up_tokenization_spaces=False)
        self.budget = max(min(TOKENS_AT_ONCE, LOGITS_AT_ONCE // len(tokenizer)), 1)
        self.streams = is_recurrent(model)
        self.selects_logits = selects_columns(model)
        self._judge = functools.lru_cache(maxsize=65_536)(self._judge_tokens)
        self._token = functools.cache(self.decode)

    def answers(self, questions: Sequence[Question]) -> list[Answer]:
        answers = {}
        for batch in self._batches([len(question.encoded.ids) for question in questions]):
            for index, chosen, log_losses in zip(batch, *self._run([questions[i] for i in batch]), strict=True):
                encoded, values, terms = questions[index]
                mistakes = self._mistakes(encoded, values, chosen)
                answers[index] = Answer(mistakes, log_losses[: len(values)].tolist() if terms else None)
        return [answers[index] for index in range(len(questions))]

    def _mistakes(self, encoded: Encoded, values: list[str], chosen: np.ndarray) -> list[str | None]:
        if encoded.labels:
            said = [int(chosen[start - 1]) for start, _ in encoded.spans]
            return [None if a == b else self._token(a) for a, b in zip(said, encoded.labels, strict=True)]
        return [
            self._judge(tuple(encoded.ids[start - 1 : end]), tuple(chosen[start - 1 : end].tolist()), value)
            for (start, end), value in zip(encoded.spans, values, strict=True)
        ]

    def _batches(self, lengths: list[int]) -> Iterator[list[int]]:
        order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
        while order:
            size = max(self.budget // lengths[order[0]], 1)
            yield order[:size]
            order = order[size:]

    @torch.no_grad()
    def _run(self, questions: list[Question]) -> tuple[np.ndarray, np.ndarray]:
        """The likeliest token after each position that precedes or is part of a value, and each reveal's log-loss."""
        traces = [question.encoded for question in questions]
        ids = pad_right([trace.ids for trace in traces])
        wanted = np.zeros(ids.shape, dtype=bool)
        for row, trace in zip(wanted, traces, strict=True):
            for start, end in trace.spans:
                row[start - 1 : end] = True

        terms = np.array([(row, *term) for row, each in enumerate(questions) for term in each.terms or ()]).reshape(
            -1, 5
        )
        (rows, reveals, positions, tokens), weights = terms[:, :4].T.astype(np.int64), terms[:, 4]
        log_losses = np.zeros((len(traces), max(len(trace.spans) for trace in traces)))

        chosen, cache = np.zeros(ids.shape, dtype=np.int64), None
        piece = self.budget if self.streams else ids.shape[1]
        for start in range(0, ids.shape[1], piece):
            columns = np.flatnonzero(wanted[:, start : start + piece].any(0))
            keep = torch.from_numpy(columns).to(self.model.device)
            options: dict[str, Any] = {"use_cache": False}
            if piece < ids.shape[1]:
                options = {"use_cache": True, "cache": cache}
            if self.selects_logits:
                options["logits_to_keep"] = keep
            output = self.model(ids[:, start : start + piece].to(self.model.device), **options)
            cache = output.get("cache")
            logits = output.logits if self.selects_logits else output.logits[:, keep]
            best = logits.max(-1)
            if not best.values.isfinite().cpu().numpy()[wanted[:, start + columns]].all():
                raise NotFinite("the model's logits are not finite, so it makes no prediction to score")
            chosen[:, start + columns] = best.indices.cpu().numpy()

            here = (start <= positions) & (positions < start + piece)
            at = rows[here], np.searchsorted(columns, positions[here] - start)
            surprise = logits.float().logsumexp(-1)[at] - logits[*at, tokens[here]]
            np.add.at(log_losses, (rows[here], reveals[here]), weights[here] * surprise.cpu().numpy())
        return chosen, log_losses

    def _judge_tokens(self, true: tuple[int, ...], chosen: tuple[int, ...], value: str) -> str | None:
        """`true` is the token before the value and then the value's own; chosen[i] is the choice after true[i]."""
        agreed = next((i for i, token in enumerate(true[1:]) if chosen[i] != token), len(true) - 1)
        # Decoded with the token before it, since a tokenizer may drop a leading space.
        said, truth = self.decode([true[0], *chosen[: agreed + 1]]), self.decode(true)
        if agreed == len(true) - 1:
            after = said[len(truth) :][:1] if truth.endswith(value) else ""
            if not (after.isdigit() if value[-1].isdigit() else after.isalnum()):
                return None
        return said[len(self.decode(true[:1])) :].removeprefix(" ")
