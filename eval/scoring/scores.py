"""Scores any causal LM on traces."""

import functools
import itertools
import math
import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, NamedTuple

from pydantic import Field
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...dataset_scripts.encoding import Encoder
from ...dataset_scripts.readers.sources import as_traces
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
from .answers import decide
from .causality import evaluating, require_causal
from .examples import draw_examples
from .greedy import Greedy
from .prompts import in_prompt
from .questions import Question, Reply
from .tallies import Tally

TOKENS_IN_MEMORY = 2**18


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
    traces: Iterable[Trace | Mapping[str, Any]],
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
        traces: as `read_traces` or `generate_trace` gives them, or rows, such as a split from `load_dataset`.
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
    answers = answered(model, tokenizer, as_traces(traces), asking)
    with progress(answers, "Scoring", "trace", total=operator.length_hint(traces) or None) as shown:
        total = add_up(shown, show_wrong)
    scores = total.scores()
    if show_wrong:
        scores["wrong"] = total.wrong
    if checks:
        scores["mixer_checks"] = checks
    return scores


def mixer_checks(model: PreTrainedModel) -> list[str]:
    """Refuses a user's mixer whose scores would mean nothing, and returns the checks that it passed."""
    return require_sound(model)


class Answered(NamedTuple):
    """A trace, the form in which the model got it, and what the model made of it."""

    trace: Trace
    shown: Rewritten
    reply: Reply | None  # None if it is beyond the model's context
    chosen: list[bool] | None = None  # with `choices`: whether each true value was the likeliest in play


def tally(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    traces: Iterable[Trace],
    asking: Asking = PLAINLY,
    examples: Iterator[Trace] | None = None,
) -> Tally:
    return add_up(answered(model, tokenizer, traces, asking, examples))


def add_up(answers: Iterable[Answered], show_wrong: int = 0) -> Tally:
    total = Tally()
    for trace, shown, reply, chosen in answers:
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
    greedy = Greedy(model, tokenizer)
    encode = Encoder(tokenizer)
    every = presented(traces, trained_on(model), asking, examples)
    prompted = ((trace, in_prompt(shown, shots, tokenizer, asking.chat_template)) for trace, shown, shots in every)
    for group in _groups(Question(trace, shown, greedy, encode, asking.choices) for trace, shown in prompted):
        fits = [_fits(question, greedy, asking.skip_too_long) for question in group]
        asked = list(itertools.compress(group, fits))
        with evaluating(model), fast_paths(model):
            greedy.read([row for question in asked for row in question.rows])
            decide(greedy, [answer for question in asked for answer in question.answers])
        for question, was_asked in zip(group, fits, strict=True):
            if was_asked:
                yield Answered(question.trace, question.shown, question.reply(), question.chosen())
            else:
                yield Answered(question.trace, question.shown, None)


def presented(
    traces: Iterable[Trace], record: TrainedOn | None, asking: Asking, examples: Iterator[Trace] | None = None
) -> Iterator[tuple[Trace, Rewritten, list[Trace]]]:
    """Yields each trace, the form in which a model with that record is shown it, and its examples in that form.

    Each takes the next few of `examples`, or without any, others of the same data.
    """

    def show(trace: Trace) -> Rewritten:
        return Rewritten(trace, {}, set()) if asking.raw else rewrite_for(trace, record)

    admit = functools.partial(admitted, trained_on=record)  # a word from a file gets its problem, and so its choices
    every = ((trace, show(trace)) for trace in map(admit, traces))
    if asking.num_fewshot and examples is None:
        whole = list(every)
        drawn = draw_examples([shown.trace for _, shown in whole], asking.num_fewshot)
        yield from ((trace, shown, shots) for (trace, shown), shots in zip(whole, drawn, strict=True))
        return
    for trace, shown in every:
        yield trace, shown, [show(admit(shot)).trace for shot in itertools.islice(examples or (), asking.num_fewshot)]


def _groups(questions: Iterable[Question]) -> Iterator[list[Question]]:
    group = []
    tokens = 0
    for question in questions:
        group.append(question)
        tokens += sum(row.size for row in question.rows)
        if tokens >= TOKENS_IN_MEMORY:
            yield group
            group = []
            tokens = 0
    yield group


def _fits(question: Question, greedy: Greedy, may_skip: bool) -> bool:
    where = question.trace.where
    vocabulary = greedy.model.get_input_embeddings().num_embeddings
    wanted = (token for row in question.rows for _, token in row.wanted)
    if max(itertools.chain(question.rows[0].ids, wanted)) >= vocabulary:
        raise InputError(f"{where}: the tokenizer gives ids beyond the model's vocabulary of {vocabulary}")
    tokens = max(row.size for row in question.rows)
    if not greedy.fits(tokens) and not may_skip:
        raise InputError(
            f"{where} has {tokens:,} tokens, but the model's context is {greedy.context:,}; "
            "--skip_too_long counts such traces as skipped"
        )
    return greedy.fits(tokens)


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
