"""Scores by what a model writes: its answer to a question, or the way that it goes on with the text."""

import itertools
import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from transformers import PreTrainedTokenizerBase

from ...dataset_scripts.tokenizer import tokenizes_by_line
from ...dataset_scripts.trace import Trace
from ...dataset_scripts.trained_on import Rewritten
from ...errors import InputError
from ...records import Outcome
from ..generation.questions import NEXT_QUESTION, as_chat, as_text, before, known_values
from ..generation.reading import read_answer
from ..generation.writer import Prompt, Writer, Written
from .endings import MOST_SPACES, Ending, endings
from .prompts import in_prompt
from .questions import Reply

Manner = Literal["chat", "text", "continuing"]  # the first two ask a question, and let the model reason
Presented = tuple[Trace, Rewritten, list[Trace]]
PROMPTS_AT_ONCE = 512
NO_TOKENIZER = (
    "The space before each value was left for the model to write. A model that was trained on the values alone needs "
    "it in the prompt, which --tokenizer shows."
)


def manner_of(
    tokenizer: PreTrainedTokenizerBase | None, api: str | None, generate: bool, chat: bool, is_trained: bool
) -> Manner:
    """A model that knows nothing but traces would not understand a question. Of a server's, less may be known."""
    may_chat = tokenizer is None or bool(tokenizer.chat_template)
    if api == "chat" or (api is None and may_chat and (generate or chat)):
        return "chat"
    if chat:
        raise InputError(
            "the completions endpoint has no chat" if api else "the model's tokenizer has no chat template"
        )
    knows_only_traces = tokenizer is not None and not may_chat and (is_trained or tokenizes_by_line(tokenizer))
    return "text" if generate and not knows_only_traces else "continuing"


def written_replies(
    writer: Writer, tokenizer: PreTrainedTokenizerBase | None, every: Iterable[Presented], manner: Manner, limit: int
) -> Iterator[tuple[Trace, Rewritten, Reply | None]]:
    """Asks for each reveal by itself, with the true text before it. A trace beyond the context has no reply."""
    if manner == "continuing":
        every = ((trace, in_prompt(shown, shots, tokenizer, False), []) for trace, shown, shots in every)
    to_ask, to_judge = itertools.tee(every)
    prompts = (prompt for _, shown, shots in to_ask for prompt in _prompts(shown, shots, tokenizer, manner, limit))
    groups = iter(lambda: list(itertools.islice(prompts, PROMPTS_AT_ONCE)), [])
    replies = itertools.chain.from_iterable(map(writer.write, groups))
    read = _continued if manner == "continuing" else _answered
    for trace, shown, _ in to_judge:
        written = [each for each in itertools.islice(replies, len(trace.reveals)) if each is not None]
        fits = len(written) == len(trace.reveals)
        yield trace, shown, read(shown.trace, written) if fits else None


def _prompts(
    shown: Rewritten, shots: Sequence[Trace], tokenizer: PreTrainedTokenizerBase | None, manner: Manner, limit: int
) -> Iterator[Prompt]:
    trace = shown.trace
    for index, ending in enumerate(endings(trace)):
        if manner == "chat":
            yield Prompt(as_chat(trace, index, shots), limit)
        elif manner == "text":
            yield Prompt(as_text(trace, index, shots), limit, NEXT_QUESTION)
        else:
            text = before(trace, index)
            if tokenizer is None and text.endswith(" "):
                shown.notes.add(NO_TOKENIZER)
            enough = len(f" {ending.value}{ending.following}".encode()) + MOST_SPACES  # even at a token for each byte
            yield Prompt(_up_to_a_token(text, ending.value, tokenizer), 1 if trace.aligned else enough)


def _up_to_a_token(text: str, value: str, tokenizer: PreTrainedTokenizerBase | None) -> str:
    """Takes off a last space, unless it is known to be no part of the value's first token."""
    if tokenizer is None or not text.endswith(" "):
        return text.removesuffix(" ")
    line = text.rpartition("\n")[2]
    alone, joined = tokenizer([line, line + value], add_special_tokens=False, verbose=False).input_ids
    return text if joined[: len(alone)] == alone else text.removesuffix(" ")


def _continued(trace: Trace, written: list[Written]) -> Reply:
    mistakes = [_mistake(each.text.lstrip(" "), ending) for each, ending in zip(written, endings(trace), strict=True)]
    return Reply(mistakes, [], [math.nan])


def _mistake(text: str, ending: Ending) -> str | None:
    """Returns None if the text starts with the value and ends it, and otherwise the text up to its first wrong word."""
    if text.startswith(ending.value) and not ending.is_overrun(text.removeprefix(ending.value)):
        return None
    agreed = os.path.commonprefix([text, ending.value])  # noqa: RUF071  (they are not paths)
    return agreed + "".join(re.findall(r"\w+|\W", text.removeprefix(agreed))[:1])


def _answered(trace: Trace, written: list[Written]) -> Reply:
    """A reply that was cut off is not read: it might have gone on to another answer, or to another digit."""
    mistakes: list[str | None] = []
    outcomes: list[Outcome] = []
    for index, (reveal, each) in enumerate(zip(trace.reveals, written, strict=True)):
        said = None if each.cut_off else read_answer(each.text, known_values(trace, index), before(trace, index))
        mistakes.append(None if said == reveal.value else said or "")
        if said is None:
            outcomes.append("cut_off" if each.cut_off else "unreadable")
        else:
            outcomes.append("right" if said == reveal.value else "wrong")
    return Reply(mistakes, [], [math.nan], outcomes, written)
