"""What stands before a trace when a pretrained model is scored: solved examples, and its chat template."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import jinja2
from transformers import PreTrainedTokenizerBase

from ...dataset_scripts.trace import Trace
from ...dataset_scripts.trained_on import Rewritten
from ...errors import InputError, first_line
from ...plurals import counted

INSTRUCTION = "Continue this text with exactly the line that must come next."
Shown = tuple[Trace, Rewritten]  # a trace, and the form in which the model gets it


def with_prompts(
    traces: Iterable[Shown],
    tokenizer: PreTrainedTokenizerBase,
    num_fewshot: int,
    chat_template: bool,
    examples: Iterator[Trace] | None = None,
) -> Iterator[Shown]:
    """Each trace takes the next few of `examples`, or without any, others of the same data."""
    if chat_template and not tokenizer.chat_template:
        raise InputError("the model's tokenizer has no chat template")
    paired: Iterator[tuple[Shown, list[Trace]]]
    if examples or not num_fewshot:
        paired = ((each, list(itertools.islice(examples or (), num_fewshot))) for each in traces)
    else:
        paired = _with_neighbours(traces, num_fewshot)
    for (trace, shown), shots in paired:
        if trace.aligned:
            raise InputError(f"{trace.where} is a word problem, whose answers no prompt can show")
        prompted = _in_chat(shown.trace, shots, tokenizer) if chat_template else _after(shown.trace, shots)
        yield trace, shown._replace(trace=prompted)


def example_length(tested: Collection[int]) -> int:
    """Returns a short length that is not tested, so that no generated example is the trace that follows it."""
    return next(length for length in itertools.count(2) if length not in tested)


def _with_neighbours(traces: Iterable[Shown], count: int) -> Iterator[tuple[Shown, list[Trace]]]:
    """Gives each trace the latest others, or for the first few, the next ones."""
    stream, read_ahead = iter(traces), []
    recent: dict[str, Trace] = {}  # by text, so that a copy of a trace is never its example
    for each in stream:
        read_ahead.append(each)
        recent[each[1].trace.text] = each[1].trace
        if len(recent) > count:
            break
    if read_ahead and len(recent) <= count:
        raise InputError(
            f"num_fewshot is {count}, but the examples are other traces of the same data, which has only "
            f"{counted(len(recent), 'different one')}"
        )
    for trace, shown in itertools.chain(read_ahead, stream):
        recent.pop(shown.trace.text, None)
        examples = list(recent.values())[-count:]
        recent = {example.text: example for example in [*examples, shown.trace]}
        yield (trace, shown), examples


def _after(trace: Trace, examples: Sequence[Trace]) -> Trace:
    return _with_start(trace, "".join(example.text.rstrip("\r\n") + "\n\n" for example in examples), replacing=0)


def _in_chat(trace: Trace, examples: Sequence[Trace], tokenizer: PreTrainedTokenizerBase) -> Trace:
    """The user's turn has the text up to the line of the first reveal. The rest is the assistant's."""
    messages = []
    for each in [*examples, trace]:
        turn = _turn(each)
        messages.append({"role": "user", "content": f"{INSTRUCTION}\n\n{each.text[:turn].rstrip()}"})
        messages.append({"role": "assistant", "content": each.text[turn:].rstrip()})
    try:
        start = str(tokenizer.apply_chat_template(messages[:-1], tokenize=False, add_generation_prompt=True))
    except jinja2.TemplateError as error:
        raise InputError(f"the model's chat template fails: {first_line(error)}") from None
    if tokenizer.bos_token and tokenizer("").input_ids[:1] == [tokenizer.bos_token_id]:  # encoding will add it again
        start = start.removeprefix(tokenizer.bos_token)
    return _with_start(trace, start, replacing=_turn(trace))


def _turn(trace: Trace) -> int:
    first = trace.reveals[0].start
    return trace.text.rfind("\n", 0, first) + 1 or first


def _with_start(trace: Trace, start: str, replacing: int) -> Trace:
    """Puts `start` in the place of the first so many characters."""
    shift = len(start) - replacing
    reveals = [replace(reveal, start=reveal.start + shift, end=reveal.end + shift) for reveal in trace.reveals]
    lines = [trace.line_of(index) for index in range(len(reveals))]
    return replace(trace, text=start + trace.text[replacing:], reveals=reveals, revealed_on=lines)
