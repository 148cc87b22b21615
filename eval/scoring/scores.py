"""Scores any causal LM on traces."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Annotated, NamedTuple

from pydantic import Field
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...dataset_scripts.encoding import Encoder
from ...dataset_scripts.task import AnySettings
from ...dataset_scripts.tasks.built_in import DEFAULT_TASK, read_trained_on
from ...dataset_scripts.trace import Trace
from ...dataset_scripts.trained_on import Rewritten, TrainedOn, admitted, rewrite_for
from ...errors import InputError
from ...modeling import require_sound
from ...modeling.fast_paths.switch import fast_paths
from ...progress import progress
from ...records import Scores, Wrong
from ...settings.validation import checked
from .causality import evaluating, require_causal
from .choices import Contest
from .endings import endings
from .greedy import Greedy, Question, Reply, context_length
from .log_loss import log_loss_terms
from .prompts import Shown, with_prompts
from .tallies import Tally

TOKENS_IN_MEMORY = 2**18
SHARED_TOKEN = "Warning: some answers share a token for this model, so each is right only if the others are too."


@checked(kw_only=True)
class Asking:
    """How a model is asked. `score` describes each field."""

    raw: bool = False
    skip_too_long: bool = False
    choices: bool = False
    num_fewshot: Annotated[int, Field(ge=0, le=1000)] = 0
    chat_template: bool = False


PLAINLY = Asking()


def score(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    traces: Iterable[Trace],
    *,
    raw: bool = False,
    skip_too_long: bool = False,
    show_wrong: int = 0,
    choices: bool = False,
    num_fewshot: int = 0,
    chat_template: bool = False,
) -> Scores:
    """Returns the metric's figures, its baselines, accuracy by position, and any excess log-loss.

    Args:
        model, tokenizer: any causal LM and its fast tokenizer, as `load_model` gives them.
        traces: as `read_traces` or `generate_trace` gives them.
        raw: score each text as it stands, and not in the form that the model was trained on.
        skip_too_long: count a trace beyond the model's context as `skipped`. Otherwise it is an error.
        show_wrong: list up to this many wrong reveals, as `wrong`.
        choices: also give `choice_accuracy`: how often the true value is the likeliest of those in play.
        num_fewshot: put so many other traces of the same data before each, with their answers.
        chat_template: show each trace as a conversation, in the tokenizer's template.
    """
    asking = Asking(
        raw=bool(raw),
        skip_too_long=bool(skip_too_long),
        choices=choices,
        num_fewshot=num_fewshot,
        chat_template=chat_template,
    )
    checks = mixer_checks(model)
    require_causal(model)
    with progress(traces, "Scoring", "trace") as shown:
        total = tally(model, tokenizer, shown, asking, show_wrong)
    scores = total.scores()
    if show_wrong:
        scores["wrong"] = total.wrong
    if checks:
        scores["mixer_checks"] = checks
    return scores


def mixer_checks(model: PreTrainedModel) -> list[str]:
    """Refuses a user's mixer whose scores would mean nothing, and returns the checks that it passed."""
    return require_sound(model)


class _Asked(NamedTuple):
    trace: Trace
    shown: Rewritten
    questions: list[Question]  # the trace's own, and then its contest's. There are none if it is beyond the context
    contest: Contest | None


class Answered(NamedTuple):
    trace: Trace
    shown: Rewritten
    reply: Reply | None  # None if it is beyond the model's context
    chosen: list[bool] | None = None  # with `choices`: whether each true value was the likeliest in play


def tally(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    traces: Iterable[Trace],
    asking: Asking = PLAINLY,
    show_wrong: int = 0,
    examples: Iterator[Trace] | None = None,
) -> Tally:
    total = Tally()
    for trace, shown, reply, chosen in answered(model, tokenizer, traces, asking, examples):
        if reply is None:
            total.totals["skipped"] += 1
            continue
        total.add(trace, [said is None for said in reply.mistakes], reply.log_losses, chosen)
        total.log_loss += math.fsum(reply.answer_losses)
        total.notes |= shown.notes
        for index, said in enumerate(reply.mistakes):
            total.totals["in_play"] += said is None or _starts_a_value(said, shown.trace, index)
            if said is not None and len(total.wrong) < show_wrong:
                total.wrong.append(wrong_reveal(trace, index, shown, said))
    return total


def _starts_a_value(said: str, trace: Trace, index: int) -> bool:
    """A wrong answer is only decoded as far as its first wrong token."""
    return bool(said) and any(str(value).startswith(said) for value in trace.choices(index))


def answered(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    traces: Iterable[Trace],
    asking: Asking = PLAINLY,
    examples: Iterator[Trace] | None = None,
) -> Iterator[Answered]:
    """Yields each trace in turn, with what the model says at its reveals. `examples` are for the few shots."""
    greedy, encode = Greedy(model, tokenizer), Encoder(tokenizer)
    record, limit = trained_on(model), context_length(model)
    vocabulary = model.get_input_embeddings().num_embeddings

    def show(trace: Trace) -> Shown:
        return trace, Rewritten(trace, {}, set()) if asking.raw else rewrite_for(trace, record)

    def ask(trace: Trace, shown: Rewritten) -> _Asked:
        encoded = encode(shown.trace)
        del encoded.ids[encoded.spans[-1][1] :]  # nothing after the last value is scored
        contest = Contest(shown.trace, encoded, encode) if asking.choices else None
        rows = [encoded.ids, *(question.encoded.ids for question in (contest.questions if contest else ()))]
        if max(map(max, rows)) >= vocabulary:
            raise InputError(f"{trace.where}: the tokenizer gives ids beyond the model's vocabulary of {vocabulary}")
        if limit and (tokens := max(map(len, rows))) > limit:
            if not asking.skip_too_long:
                raise InputError(
                    f"{trace.where} has {tokens:,} tokens, but the model's context is {limit:,}; "
                    "--skip_too_long counts such traces as skipped"
                )
            return _Asked(trace, shown, [], None)
        if any(start < end for (_, end), (start, _) in itertools.pairwise(encoded.spans)):
            shown.notes.add(SHARED_TOKEN)
        terms = log_loss_terms(trace, shown, encoded, encode)
        own = Question(encoded, endings(shown.trace), terms, contest.terms if contest else ())
        return _Asked(trace, shown, [own, *(contest.questions if contest else ())], contest)

    every: Iterable[Shown] = (show(admitted(trace, record)) for trace in traces)
    if asking.num_fewshot or asking.chat_template:
        shots = examples and (show(example)[1].trace for example in examples)
        every = with_prompts(every, tokenizer, asking.num_fewshot, asking.chat_template, shots)
    for group in _groups(itertools.starmap(ask, every)):
        with evaluating(model), fast_paths(model):
            replies = iter(greedy.answers([question for each in group for question in each.questions]))
        for trace, shown, questions, contest in group:
            if not questions:
                yield Answered(trace, shown, None)
                continue
            own, *further = itertools.islice(replies, len(questions))
            yield Answered(trace, shown, own, contest.won(own, further) if contest else None)


def _groups(asked: Iterable[_Asked]) -> Iterator[list[_Asked]]:
    group, tokens = [], 0
    for each in asked:
        group.append(each)
        tokens += sum(len(question.encoded.ids) for question in each.questions) or len(each.trace.text)
        if tokens >= TOKENS_IN_MEMORY:
            yield group
            group, tokens = [], 0
    yield group


def own_settings(model: PreTrainedModel) -> AnySettings:
    """Returns the settings of the traces that the model was trained on. Without a record, they are S5 swaps."""
    if (record := trained_on(model)) is None:
        return DEFAULT_TASK.Settings()
    if getattr(record, "automaton", None):
        raise InputError("chance decides the reveals of this model's task; score it on a corpus or a file")
    if (settings := record.settings(None)) is None:
        raise InputError("the model was trained on stored text, which cannot be generated; name a --task")
    return settings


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
