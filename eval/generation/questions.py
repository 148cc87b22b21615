"""Puts one reveal to a model as a question, which holds all that comes before its value and nothing else."""

from collections.abc import Sequence

from ...dataset_scripts.trace import Message, Trace

BLANK = "___"
OPENING = f"Fill in the blank ({BLANK}) at the end of this text."
CLOSING = 'You may reason first. End with a line that has "Answer:" and then only the answer.'
NEXT_QUESTION = f"\n\n{OPENING}"  # where a model that knows no turns would go on to make up another


def before(trace: Trace, index: int) -> str:
    """Returns the text from which a reveal is predicted. A word's answer is due after its symbol."""
    reveal = trace.reveals[index]
    return trace.text[: reveal.end if trace.aligned else reveal.start]


def known_values(trace: Trace, index: int) -> list[str]:
    """Returns the values that `read_answer` should know."""
    return list(dict.fromkeys([trace.reveals[index].value, *map(str, trace.choices(index))]))


def as_chat(trace: Trace, index: int, examples: Sequence[Trace] = ()) -> list[Message]:
    """Each example is asked for its last reveal and answered, after any system message of the trace's own."""
    shots: list[Message] = []
    for example in examples:
        shots += (message for message in _question(example, -1) if message["role"] != "system")
        shots.append(Message(role="assistant", content=f"Answer: {example.reveals[-1].value}"))
    messages = _question(trace, index)
    first = int(messages[0]["role"] == "system")
    return [*messages[:first], *shots, *messages[first:]]


def as_text(trace: Trace, index: int, examples: Sequence[Trace] = ()) -> str:
    """For a model that has no chat template."""
    return "".join(f"{message['content']}\n\n" for message in as_chat(trace, index, examples))


def _question(trace: Trace, index: int) -> list[Message]:
    """A conversation is a question already, and keeps its turns."""
    if trace.messages:
        messages = trace.messages_before(index)
        last = messages.pop()["content"] if messages and messages[-1]["role"] == "user" else ""
        return [*messages, Message(role="user", content=f"{last}\n\n{CLOSING}".lstrip())]
    text = before(trace, index)
    if trace.aligned:
        text = f"{trace.rules()}\nSymbols: {text}\nResult: "
    return [Message(role="user", content=f"{OPENING}\n\n{text}{BLANK}\n\n{CLOSING}")]
