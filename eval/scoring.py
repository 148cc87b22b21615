"""Scores any causal LM on traces."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..dataset_scripts.built_in import read_trained_on
from ..dataset_scripts.encoding import Encoder
from ..dataset_scripts.trace import Trace
from ..dataset_scripts.trained_on import Rewritten, TrainedOn, admitted, rewrite_for
from ..errors import InputError
from ..modeling import UnsoundMixerError, require_sound
from ..modeling.small_matrices import native_multiplies
from ..progress import progress
from ..records import Scores, Wrong
from .causality import evaluating, require_causal
from .endings import endings
from .greedy import Greedy, Question, Reply, context_length
from .log_loss import log_loss_terms
from .tallies import Tally

TOKENS_IN_MEMORY = 2**18
SHARED_TOKEN = "Warning: some answers share a token for this model, so each is right only if the others are too."


def score(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    traces: Iterable[Trace],
    *,
    raw: bool = False,
    skip_too_long: bool = False,
    show_wrong: int = 0,
) -> Scores:
    """Returns the metric's figures, its baselines, accuracy by position, and any excess log-loss.

    Args:
        model, tokenizer: any causal LM and its fast tokenizer, as `load_model` gives them.
        traces: as `read_traces` or `generate_trace` gives them.
        raw: score each text as it stands, and not in the form that the model was trained on.
        skip_too_long: count a trace beyond the model's context as `skipped`. Otherwise it is an error.
        show_wrong: list up to this many wrong reveals, as `wrong`.
    """
    checks = mixer_checks(model)
    require_causal(model)
    with progress(traces, "Scoring", "trace") as shown:
        total = tally(model, tokenizer, shown, raw=raw, skip_too_long=skip_too_long, show_wrong=show_wrong)
    scores = total.scores()
    if show_wrong:
        scores["wrong"] = total.wrong
    if checks:
        scores["mixer_checks"] = checks
    return scores


def mixer_checks(model: PreTrainedModel) -> list[str]:
    """Refuses a user's mixer whose scores would mean nothing, and returns the checks that it passed."""
    try:
        return require_sound(model)
    except UnsoundMixerError as error:
        raise InputError(str(error)) from None


class _Asked(NamedTuple):
    trace: Trace
    shown: Rewritten
    question: Question | None  # None if it is beyond the model's context


class Answered(NamedTuple):
    trace: Trace
    shown: Rewritten
    reply: Reply | None  # None if it is beyond the model's context


def tally(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    traces: Iterable[Trace],
    *,
    raw: bool = False,
    skip_too_long: bool = False,
    show_wrong: int = 0,
) -> Tally:
    total = Tally()
    for trace, shown, reply in answered(model, tokenizer, traces, raw=raw, skip_too_long=skip_too_long):
        if reply is None:
            total.totals["skipped"] += 1
            continue
        total.add(trace, [said is None for said in reply.mistakes], reply.log_losses)
        total.notes |= shown.notes
        for index, said in enumerate(reply.mistakes):
            if said is not None and len(total.wrong) < show_wrong:
                total.wrong.append(wrong_reveal(trace, index, shown, said))
    return total


def answered(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    traces: Iterable[Trace],
    *,
    raw: bool = False,
    skip_too_long: bool = False,
) -> Iterator[Answered]:
    """Yields each trace in turn, with what the model says at its reveals."""
    greedy, encode = Greedy(model, tokenizer), Encoder(tokenizer)
    record, limit = trained_on(model), context_length(model)
    vocabulary = model.get_input_embeddings().num_embeddings

    def ask(trace: Trace) -> _Asked:
        shown = Rewritten(trace, {}, set()) if raw else rewrite_for(trace, record)
        encoded = encode(shown.trace)
        del encoded.ids[encoded.spans[-1][1] :]  # nothing after the last value is scored
        if max(encoded.ids) >= vocabulary:
            raise InputError(f"{trace.where}: the tokenizer gives ids beyond the model's vocabulary of {vocabulary}")
        if limit and len(encoded.ids) > limit:
            if not skip_too_long:
                raise InputError(
                    f"{trace.where} has {len(encoded.ids):,} tokens, but the model's context is {limit:,}; "
                    "--skip_too_long counts such traces as skipped"
                )
            return _Asked(trace, shown, None)
        if any(start < end for (_, end), (start, _) in itertools.pairwise(encoded.spans)):
            shown.notes.add(SHARED_TOKEN)
        terms = log_loss_terms(trace, shown, encoded, encode)
        return _Asked(trace, shown, Question(encoded, endings(shown.trace), terms))

    for group in _groups(ask(admitted(trace, record)) for trace in traces):
        with evaluating(model), native_multiplies(model):
            replies = iter(greedy.answers([each.question for each in group if each.question]))
        yield from (Answered(trace, shown, question and next(replies)) for trace, shown, question in group)


def _groups(asked: Iterable[_Asked]) -> Iterator[list[_Asked]]:
    group, tokens = [], 0
    for each in asked:
        group.append(each)
        tokens += len(each.question.encoded.ids) if each.question else len(each.trace.text)
        if tokens >= TOKENS_IN_MEMORY:
            yield group
            group, tokens = [], 0
    yield group


def trained_on(model: PreTrainedModel) -> TrainedOn | None:
    record = getattr(model.config, "trained_on", None)
    return None if record is None else read_trained_on(record)


def wrong_reveal(trace: Trace, index: int, shown: Rewritten, said: str) -> Wrong:
    reveal = trace.reveals[index]
    return Wrong(
        source=trace.source,
        line=trace.line_of(index),
        commands=reveal.commands,
        variable=reveal.name,
        expected=reveal.value,
        predicted=shown.original_value(reveal.name, said),
    )
