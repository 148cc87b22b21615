"""Scores any causal LM on traces."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from tqdm.auto import tqdm
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ..dataset_scripts.encoding import Encoder
from ..dataset_scripts.presentation import Form, Presented, present, suited
from ..dataset_scripts.traces import Trace
from ..errors import InputError
from .greedy import Greedy, Question, context_length
from .log_loss import log_loss_terms
from .tallies import Tally

TOKENS_IN_MEMORY = 2**18


def score(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    traces: Iterable[Trace],
    *,
    raw: bool = False,
    skip_too_long: bool = False,
    show_wrong: int = 0,
) -> dict[str, Any]:
    """The metric's figures, its baselines, and accuracy by position. For probabilistic traces, excess log-loss too.

    Args:
        raw: score each text as it stands, and not in the form that the model was trained on.
        skip_too_long: count a trace beyond the model's context as `skipped`. Otherwise it is an error.
        show_wrong: list up to this many wrong reveals, as `wrong`.
    """
    with tqdm(traces, desc="Scoring", unit="trace", delay=2, leave=False, disable=None) as progress:
        total = tally(model, tokenizer, progress, raw=raw, skip_too_long=skip_too_long, show_wrong=show_wrong)
    return total.scores() | ({"wrong": total.wrong} if show_wrong else {})


def tally(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    traces: Iterable[Trace],
    *,
    raw: bool = False,
    skip_too_long: bool = False,
    show_wrong: int = 0,
) -> Tally:
    total, greedy, encode = Tally(), Greedy(model, tokenizer), Encoder(tokenizer)
    form, limit = trained_on(model), context_length(model)
    vocabulary = model.get_input_embeddings().num_embeddings

    def prepared() -> Iterator[list[tuple[Trace, Presented, Question]]]:
        group, tokens = [], 0
        for trace in (suited(each, form) for each in traces):
            shown = Presented(trace, {}, set()) if raw else present(trace, form)
            encoded = encode(shown.trace)
            del encoded.ids[encoded.spans[-1][1] :]  # nothing after the last value is scored
            where = trace.source or "a trace"
            if max(encoded.ids) >= vocabulary:
                raise InputError(f"{where}: the tokenizer gives ids beyond the model's vocabulary of {vocabulary}")
            if limit and len(encoded.ids) > limit:
                if not skip_too_long:
                    raise InputError(
                        f"{where} has {len(encoded.ids):,} tokens, but the model's context is {limit:,}; "
                        "--skip_too_long counts such traces as skipped"
                    )
                total.totals["skipped"] += 1
                continue
            group.append(
                (trace, shown, Question(encoded, shown.trace.values, log_loss_terms(trace, shown, encoded, encode)))
            )
            if (tokens := tokens + len(encoded.ids)) >= TOKENS_IN_MEMORY:
                yield group
                group, tokens = [], 0
        yield group

    with evaluating(model):
        for group in prepared():
            answers = greedy.answers([question for _, _, question in group])
            for (trace, shown, _), (mistakes, log_losses) in zip(group, answers, strict=True):
                total.add(trace, [said is None for said in mistakes], log_losses)
                total.notes |= shown.notes
                for index, said in enumerate(mistakes):
                    if said is not None and len(total.wrong) < show_wrong:
                        total.wrong.append(
                            _describe(trace, index, shown.original_value(trace.reveals[index].name, said))
                        )
    return total


@contextmanager
def evaluating(model: PreTrainedModel) -> Iterator[None]:
    training = model.training
    try:
        model.eval()
        yield
    finally:
        model.train(training)


def trained_on(model: PreTrainedModel) -> Form | None:
    record = getattr(model.config, "trained_on", None)
    try:
        return None if record is None else Form(**record)
    except TypeError:
        raise InputError(f"the model's trained_on is not one that this statetrack reads: {record!r}") from None


def _describe(trace: Trace, index: int, said: str) -> dict[str, Any]:
    reveal = trace.reveals[index]
    return {
        "source": trace.source,
        "line": trace.line_of(index),
        "commands": reveal.commands,
        "variable": reveal.name,
        "expected": reveal.value,
        "predicted": said,
    }
