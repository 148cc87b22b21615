"""What stands before a trace when a pretrained model is scored: solved examples, and its chat template."""

import functools
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jinja2
from transformers import PreTrainedTokenizerBase

from ...dataset_scripts.trace import Conversation, Message, Trace
from ...dataset_scripts.trained_on import Rewritten
from ...errors import InputError, first_line

INSTRUCTION = "Continue this text with exactly the line that must come next."
ANSWER = "\ue000"  # stands for the assistant's words, so that what a template puts before them can be found
THOUGHT_MARK = re.compile(r"([<\[◁])([^<\[◁\s]*(?:think|thought|reason)[^<\[◁\s]*)\s*\Z", re.IGNORECASE)
ENDS_THOUGHT = re.compile(r"/|end|no_?think", re.IGNORECASE)
PLAIN_TAG = re.compile(r"[\w:]+[>\]▷]")  # which the same tag with a slash closes


def in_prompt(
    shown: Rewritten, examples: Sequence[Trace], tokenizer: PreTrainedTokenizerBase, chat_template: bool
) -> Rewritten:
    """Puts the trace after its examples, and all of them in the tokenizer's chat template if that is asked for."""
    if not examples and not chat_template:
        return shown
    trace = shown.trace
    if trace.aligned:
        raise InputError(f"{trace.where} is a word problem, whose answers no prompt can show")
    return shown._replace(trace=_in_chat(trace, examples, tokenizer) if chat_template else _after(trace, examples))


def _after(trace: Trace, examples: Sequence[Trace]) -> Trace:
    return _with_start(trace, "".join(example.text.rstrip("\r\n") + "\n\n" for example in examples), replacing=0)


def _in_chat(trace: Trace, examples: Sequence[Trace], tokenizer: PreTrainedTokenizerBase) -> Trace:
    if not tokenizer.chat_template:
        raise InputError("the model's tokenizer has no chat template")
    solved = [message for example in examples for message in _messages(example) if message["role"] != "system"]
    if isinstance(trace, Conversation):
        return _conversation_in_chat(trace, solved, tokenizer)
    return _with_start(trace, _up_to_the_answer([*solved, _messages(trace)[0]], tokenizer), replacing=_turn(trace))


def _messages(trace: Trace) -> list[Message]:
    """Unless it is a conversation, the user's turn has the text up to the line of the first reveal."""
    if isinstance(trace, Conversation):
        return list(trace.messages[: trace.answers[-1] + 1])
    turn = _turn(trace)
    return [
        Message(role="user", content=f"{INSTRUCTION}\n\n{trace.text[:turn].rstrip()}"),
        Message(role="assistant", content=trace.text[turn:].rstrip()),
    ]


def _conversation_in_chat(trace: Conversation, solved: list[Message], tokenizer: PreTrainedTokenizerBase) -> Trace:
    """Its own messages go into the template, with the examples after any system message."""
    messages = _messages(trace)
    for number in trace.answers:
        messages[number] = Message(role="assistant", content=ANSWER)
    first = int(messages[0]["role"] == "system")
    pieces = _up_to_the_answer([*messages[:first], *solved, *messages[first:-1]], tokenizer).split(ANSWER)
    if len(pieces) != len(trace.reveals):
        raise InputError(f"{trace.where}: the model's chat template does not show each of its answers once")
    text = ""
    reveals = []
    for piece, reveal in zip(pieces, trace.reveals, strict=True):
        text += piece + reveal.value
        reveals.append(replace(reveal, start=len(text) - len(reveal.value), end=len(text)))
    lines = [trace.line_of(index) for index in range(len(reveals))]
    return replace(trace, text=text, reveals=reveals, revealed_on=lines)


def _up_to_the_answer(messages: list[Any], tokenizer: PreTrainedTokenizerBase) -> str:
    """Renders the conversation up to where the assistant's answer begins, past any place for its thinking."""
    render = functools.partial(tokenizer.apply_chat_template, tokenize=False, enable_thinking=False, thinking=False)
    try:
        opening = str(render(messages, add_generation_prompt=True))
        answered = str(render([*messages, {"role": "assistant", "content": ANSWER}])).rpartition(ANSWER)[0]
    except jinja2.TemplateError as error:
        raise InputError(f"the model's chat template fails: {first_line(error)}") from None
    if answered.startswith(opening):  # it may go on to name the channel of final answers, or to close a thought
        opening = answered
    opening += _end_of_thought(opening)
    if tokenizer.bos_token and tokenizer("").input_ids[:1] == [tokenizer.bos_token_id]:  # encoding will add it again
        opening = opening.removeprefix(tokenizer.bos_token)
    return opening


def _end_of_thought(opening: str) -> str:
    """Returns what closes a thought that the text ends by opening."""
    mark = THOUGHT_MARK.search(opening[-100:])
    if not mark or ENDS_THOUGHT.search(mark[2]):
        return ""
    if not PLAIN_TAG.fullmatch(mark[2]):
        raise InputError(f"the model's chat template opens a thought, {mark[0].strip()}; let it think with --generate")
    return f"{mark[1]}/{mark[2]}\n\n"


def _turn(trace: Trace) -> int:
    first = trace.reveals[0].start
    return trace.text.rfind("\n", 0, first) + 1 or first


def _with_start(trace: Trace, start: str, replacing: int) -> Trace:
    """Puts `start` in the place of the first so many characters."""
    shift = len(start) - replacing
    reveals = [replace(reveal, start=reveal.start + shift, end=reveal.end + shift) for reveal in trace.reveals]
    lines = [trace.line_of(index) for index in range(len(reveals))]
    return replace(trace, text=start + trace.text[replacing:], reveals=reveals, revealed_on=lines)
