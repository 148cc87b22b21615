"""Scores any causal LM on traces."""

import itertools
import operator
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Annotated, Any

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
from ...records import Scores
from ...settings.validation import checked
from ..generation.local import LocalWriter
from ..generation.server import ServedWriter, Server
from ..generation.writer import MAX_NEW_TOKENS
from ..predictions import Predictions, writing_predictions
from .adding import Answered, add_up
from .answers import decide
from .causality import evaluating, require_causal
from .examples import draw_examples
from .greedy import Greedy, context_length
from .prompts import in_prompt
from .questions import Question
from .tallies import Tally
from .written import manner_of, written_replies

TOKENS_IN_MEMORY = 2**18
SKIP = "--skip_too_long counts such traces as skipped"


@checked(kw_only=True)
class Asking:
    """How a model is asked. `score` describes each field."""

    raw: bool = False
    skip_too_long: bool = False
    choices: bool = False
    num_fewshot: Annotated[int, Field(ge=0, le=1000)] = 0
    chat_template: bool = False
    generate: bool = False
    max_new_tokens: Annotated[int, Field(ge=1)] = MAX_NEW_TOKENS


PLAINLY = Asking()


def score(
    model: PreTrainedModel | Server,
    tokenizer: PreTrainedTokenizerBase | None,
    traces: Iterable[Trace | Mapping[str, Any]],
    *,
    raw: bool = False,
    skip_too_long: bool = False,
    show_wrong: int = 0,
    choices: bool = False,
    num_fewshot: int = 0,
    chat_template: bool = False,
    generate: bool = False,
    max_new_tokens: int = MAX_NEW_TOKENS,
    predictions: str | os.PathLike | None = None,
    overwrite: bool = False,
) -> Scores:
    """Returns the metric's figures, its baselines, accuracy by position, and any excess log-loss.

    Args:
        model, tokenizer: any causal LM and its fast tokenizer, as `load_model` gives them. Or a Server, and None.
        traces: as `read_traces` or `generate_trace` gives them, or rows, such as a split from `load_dataset`.
        raw: score each text as it stands, and not in the form that the model was trained on.
        skip_too_long: count a trace beyond the model's context as `skipped`. Otherwise it is an error.
        show_wrong: list up to this many wrong reveals, as `wrong`.
        choices: also give `choice_accuracy`: how often the true value is the likeliest of those in play.
        num_fewshot: put so many other traces of the same data before each, with their answers.
        chat_template: show each trace as a conversation, in the tokenizer's template.
        generate: ask for each reveal by itself, let the model write freely, and read its final answer.
        max_new_tokens: of each such reply, with its thinking.
        predictions: a .jsonl file, which gets a line for each reveal.
        overwrite: replace that file if it exists.
    """
    asking = Asking(
        raw=bool(raw),
        skip_too_long=bool(skip_too_long),
        choices=choices,
        num_fewshot=num_fewshot,
        chat_template=chat_template,
        generate=generate,
        max_new_tokens=max_new_tokens,
    )
    with ready(model) as (subject, checks), writing_predictions(predictions, overwrite) as lines:
        answers = answered(subject, tokenizer, as_traces(traces), asking)
        with progress(answers, "Scoring", "trace", total=operator.length_hint(traces) or None) as shown:
            total = add_up(shown, show_wrong, lines)
        scores = total.scores()
    if show_wrong:
        scores["wrong"] = total.wrong
    if checks:
        scores["mixer_checks"] = checks
    return scores


@contextmanager
def ready(model: PreTrainedModel | Server) -> Iterator[tuple[PreTrainedModel | ServedWriter, list[str]]]:
    """Yields what is to be asked during one scoring, and the checks that its mixer passed."""
    if isinstance(model, Server):
        with model.connected() as writer:
            yield writer, []
    else:
        checks = require_sound(model)
        require_causal(model)
        yield model, checks


def tally(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    traces: Iterable[Trace],
    asking: Asking = PLAINLY,
    examples: Iterator[Trace] | None = None,
    lines: Predictions | None = None,
) -> Tally:
    return add_up(answered(model, tokenizer, traces, asking, examples), lines=lines)


def answered(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    traces: Iterable[Trace],
    asking: Asking = PLAINLY,
    examples: Iterator[Trace] | None = None,
) -> Iterator[Answered]:
    """Yields each trace in turn, with what the model says at its reveals. `examples` are for the few shots."""
    if asking.generate or isinstance(model, ServedWriter):
        yield from _by_writing(model, tokenizer, traces, asking, examples)
        return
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


def _by_writing(
    model: PreTrainedModel | ServedWriter,
    tokenizer: PreTrainedTokenizerBase | None,
    traces: Iterable[Trace],
    asking: Asking,
    examples: Iterator[Trace] | None,
) -> Iterator[Answered]:
    if asking.choices:
        raise InputError("--choices needs the model's likelihoods, so it goes with neither --generate nor a server")
    record = trained_on(model)
    api = model.server.api if isinstance(model, ServedWriter) else None
    manner = manner_of(tokenizer, api, asking.generate, asking.chat_template, record is not None)
    writer = model if isinstance(model, ServedWriter) else LocalWriter(model, tokenizer, context_length(model))
    every = presented(traces, record, asking, examples, with_rules=manner != "continuing")
    with ExitStack() as while_writing:
        if isinstance(writer, LocalWriter):
            while_writing.enter_context(evaluating(model))
            while_writing.enter_context(fast_paths(model))
        for trace, shown, reply in written_replies(writer, tokenizer, every, manner, asking.max_new_tokens):
            if reply is None and not asking.skip_too_long:
                raise InputError(f"{trace.where} is beyond the model's context; {SKIP}")
            yield Answered(trace, shown, reply)


def presented(
    traces: Iterable[Trace],
    record: TrainedOn | None,
    asking: Asking,
    examples: Iterator[Trace] | None = None,
    *,
    with_rules: bool = False,
) -> Iterator[tuple[Trace, Rewritten, list[Trace]]]:
    """Yields each trace, the form in which a model with that record is shown it, and its examples in that form.

    Each takes the next few of `examples`, or without any, others of the same data. A model that is asked
    `with_rules` need not have been trained on a word problem.
    """

    def admit(trace: Trace) -> Trace:
        """A word from a file gets the model's problem, and so its choices."""
        return trace if with_rules and trace.aligned else admitted(trace, record)

    def show(trace: Trace) -> Rewritten:
        as_it_stands = asking.raw or (with_rules and trace.aligned)
        return Rewritten(trace, {}, set()) if as_it_stands else rewrite_for(trace, record)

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
        raise InputError(f"{where} has {tokens:,} tokens, but the model's context is {greedy.context:,}; {SKIP}")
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
