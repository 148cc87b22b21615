"""A causal LM's greedy choice at each token of a value, whether that makes the reveal right, and its log-loss."""

import functools
import inspect
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...dataset_scripts.encoding import Encoded
from ...errors import NotFinite
from ...modeling.backbone import CausalLM
from .endings import JOINERS, Ending
from .log_loss import Term, answer_terms

TOKENS_AT_ONCE = 16_384
LOGITS_AT_ONCE = 2**26
NOT_ASKED = -1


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
    """Stacks the rows. A causal model needs no mask for this: padding comes after every token that matters."""
    padded = np.full((len(rows), max(map(len, rows))), fill, dtype=np.int64)
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)] = row
    return torch.from_numpy(padded)


class Question(NamedTuple):
    encoded: Encoded
    endings: list[Ending]  # without any, only the terms are wanted
    terms: list[Term] | None
    options: Sequence[Term] = ()  # further log-losses, numbered by themselves


class Reply(NamedTuple):
    mistakes: list[str | None]  # for each reveal, None if it is right, and otherwise what the model says
    log_losses: list[float] | None
    option_losses: list[float]
    answer_losses: list[float]


class Greedy:
    def __init__(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> None:
        self.model = model
        self.decode = functools.partial(tokenizer.decode, clean_up_tokenization_spaces=False)
        self.budget = max(min(TOKENS_AT_ONCE, LOGITS_AT_ONCE // len(tokenizer)), 1)
        self.streams = is_recurrent(model)
        self.selects_logits = selects_columns(model)
        # A chat model's turn may end in a token of its own.
        stops = getattr(getattr(model, "generation_config", None), "eos_token_id", None)
        self.end_of_text = {tokenizer.eos_token_id, *(stops if isinstance(stops, list) else [stops])}
        self._said = functools.lru_cache(maxsize=65_536)(self._said_tokens)
        self._token = functools.cache(self.decode)

    def answers(self, questions: Sequence[Question]) -> list[Reply]:
        answers = {}
        for batch in self._batches([len(question.encoded.ids) for question in questions]):
            for index, chosen, log_losses in zip(batch, *self._run([questions[i] for i in batch]), strict=True):
                question = questions[index]
                mistakes = self._mistakes(question, chosen) if question.endings else []
                count = len(question.encoded.spans)
                own, true, options = (part.tolist() for part in np.split(log_losses, [count, 2 * count]))
                answers[index] = Reply(mistakes, own if question.terms else None, options, true)
        return [answers[index] for index in range(len(questions))]

    def _mistakes(self, question: Question, chosen: np.ndarray) -> list[str | None]:
        ids, spans, labels = question.encoded.ids, question.encoded.spans, question.encoded.labels
        if labels:
            tokens = [int(chosen[start - 1]) for start, _ in spans]
            return [None if a == b else self._token(a) for a, b in zip(tokens, labels, strict=True)]
        mistakes = []
        for (start, end), ending in zip(spans, question.endings, strict=True):
            said, after = self._said(tuple(ids[start - 1 : end]), tuple(chosen[start - 1 : end].tolist()), ending.value)
            if after and ending.needs_more(after):
                more = self._token(self._second_after(ids, end, chosen))
                said, after = said + more, after + more
            mistakes.append(said if after is None or ending.is_overrun(after) else None)
        return mistakes

    def _said_tokens(self, true: tuple[int, ...], chosen: tuple[int, ...], value: str) -> tuple[str, str | None]:
        """Returns what the model says, and its text after the value, or None for that if it says another value.

        `true` is the token before the value and then the value's own. chosen[i] is the choice after true[i].
        """
        agreed = next((i for i, token in enumerate(true[1:]) if chosen[i] != token), len(true) - 1)
        # Decoded with the token before it, since a tokenizer may drop a leading space.
        text, truth = self.decode([true[0], *chosen[: agreed + 1]]), self.decode(true)
        said = text[len(self.decode(true[:1])) :].removeprefix(" ")
        if agreed < len(true) - 1:
            return said, None
        ended = chosen[-1] in self.end_of_text or not truth.endswith(value)  # its last token may hold what follows it
        return said, "" if ended else text[len(truth) :]

    def _second_after(self, ids: list[int], end: int, chosen: np.ndarray) -> int:
        """Returns the model's second token after a value. If its first is not the true text's, that takes a pass."""
        first = int(chosen[end - 1])
        if ids[end : end + 1] == [first] and chosen[end] != NOT_ASKED:
            return int(chosen[end])
        if end == context_length(self.model):
            return first
        longer = Encoded([*ids[:end], first], [(end, end + 1)])
        return int(self._run([Question(longer, [], None)])[0][0, end])

    def _batches(self, lengths: list[int]) -> Iterator[list[int]]:
        order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
        while order:
            size = max(self.budget // lengths[order[0]], 1)
            yield order[:size]
            order = order[size:]

    @torch.no_grad()
    def _run(self, questions: list[Question]) -> tuple[np.ndarray, np.ndarray]:
        """Returns the likeliest token after each position in or before a value, and each reveal's log-loss."""
        traces = [question.encoded for question in questions]
        ids = pad_right([trace.ids for trace in traces])
        wanted = np.zeros(ids.shape, dtype=bool)
        for row, trace in zip(wanted, traces, strict=True):
            for start, end in trace.spans:
                joined = end < len(trace.ids) and self._token(trace.ids[end]) in JOINERS
                row[start - 1 : end + joined] = True

        listed: list[tuple[float, ...]] = [
            (row, *term) for row, each in enumerate(questions) for term in each.terms or ()
        ]
        for row, each in enumerate(questions):
            count = len(each.encoded.spans)
            listed += ((row, count + reveal, *rest) for reveal, *rest in answer_terms(each.encoded))
            listed += ((row, 2 * count + reveal, *rest) for reveal, *rest in each.options)
        terms = np.array(listed).reshape(-1, 5)
        rows, reveals, positions, tokens = terms[:, :4].T.astype(np.int64)
        weights = terms[:, 4]
        log_losses = np.zeros((len(traces), reveals.max(initial=0) + 1))

        chosen, cache = np.full(ids.shape, NOT_ASKED), None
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
