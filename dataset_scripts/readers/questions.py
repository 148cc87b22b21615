"""Makes marked text of a prompt and its answer, each of which may be text or a list of chat messages."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Any, NamedTuple

from ...errors import InputError, brief
from ..trace import Message
from .cells import is_missing, list_in, text_in
from .shapes import Shape

LISTED_MESSAGES = re.compile(r"""\s*\[\s*\{\s*['"](role|content|from)['"]""")  # as a CSV cell holds them
OTHER_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant"}  # as ShareGPT and Gemini name them
SPACED_WORD = re.compile(r"[^\W\d_]{2}[ \xa0]|[ \xa0][^\W\d_]{2}")
SENTENCE_END = re.compile(r"([?!]|[^\W\d_]:|\b[A-Z][a-z ,]+\.)\Z")
MARKED_WORD = re.compile(r"[-$]\d|\([A-Z]\)\Z")  # such as -3 or (B)
OPTION = re.compile(r"^\([A-Z]\)(?= )", re.MULTILINE)  # as BIG-Bench Hard lists them


class Marked(NamedTuple):
    """A text and the spans of its answers. If it is a conversation, each of those is one of its messages."""

    text: str
    spans: list[tuple[int, int]]
    messages: tuple[Message, ...] = ()
    answers: tuple[int, ...] = ()  # the number of each such message
    options: tuple[str, ...] = ()  # that the prompt lists


def marked_prompt(fields: Mapping[str, Any], shape: Shape) -> Marked:
    *asked, answer = shape.fields
    background = [name for name in shape.background if _has_content(fields.get(name))]
    if asked and not any(_holds_messages(fields[name]) for name in shape.fields):
        return _continued(_prompt(fields, [*background, *asked]), _filled(fields, answer), shape.between)
    given = [Message(role="system", content=text_in(fields, name)) for name in background]
    given += (message for name in asked if not is_missing(fields[name]) for message in _messages(fields, name, "user"))
    return _conversation(given, _messages(fields, answer, "assistant" if asked else None))


def _has_content(cell: object) -> bool:
    return not is_missing(cell) and cell not in ([], "[]")


def _filled(fields: Mapping[str, Any], name: str) -> str:
    if not (text := text_in(fields, name)).strip():
        raise InputError(f"the {name} is empty")
    return text


def _prompt(fields: Mapping[str, Any], names: list[str]) -> str:
    """Any of several fields may be empty, as an instruction's input often is."""
    filled = [name for name in names if not is_missing(fields[name]) and text_in(fields, name).strip()]
    return "\n".join(_filled(fields, name) for name in filled or names)


def _continued(prompt: str, answer: str, between: str) -> Marked:
    if prompt[-1].isspace() or answer[0].isspace():
        between = ""
    elif not between and _run_together(prompt, answer):
        between = " "
    text = prompt + between + answer
    options = OPTION.findall(prompt)
    return Marked(text, [(len(prompt), len(text))], options=tuple(options if answer.strip() in options else ()))


def _run_together(prompt: str, answer: str) -> bool:
    """Whether two words of a sentence would become one. Strings of symbols, and scripts such as Chinese, just go on."""
    if not SPACED_WORD.search(prompt):
        return False
    ending = unicodedata.normalize("NFC", prompt[-200:])
    ends_word = _is_spaced(ending[-1]) or SENTENCE_END.search(ending)
    return bool(ends_word and (_is_spaced(answer[0]) or MARKED_WORD.match(answer)))


def _is_spaced(character: str) -> bool:
    return character.isdigit() or character.lower() != character.upper()


def _holds_messages(cell: object) -> bool:
    return bool(LISTED_MESSAGES.match(cell)) if isinstance(cell, str) else isinstance(cell, list)


def _messages(fields: Mapping[str, Any], name: str, role: str | None) -> list[Message]:
    """Text in the place of a list is one message of that role."""
    if role and not _holds_messages(fields[name]):
        return [Message(role=role, content=_filled(fields, name))]
    return [_message(item, name) for item in list_in(fields, name)]


def _message(item: Any, name: str) -> Message:
    role = item.get("role", item.get("from")) if isinstance(item, Mapping) else None
    if not isinstance(role, str):
        raise InputError(f"the {name} must be text, or messages with a role and a content; it holds {brief(item)}")
    content = item.get("content", item.get("value"))
    if isinstance(content, list):  # of parts, which may be images
        texts: list[Any] = [part.get("text") if isinstance(part, Mapping) else None for part in content]
        content = "".join(texts) if all(isinstance(text, str) for text in texts) else content
    role = role.strip().lower()
    return Message(role=OTHER_ROLES.get(role, role), content=text_in({"content": content}, "content"))


def _conversation(given: list[Message], then: list[Message]) -> Marked:
    """Every message of the assistant's in `then` is an answer."""
    messages = (*given, *then)
    lines: list[str] = []
    spans: dict[int, tuple[int, int]] = {}
    size = 0
    for number, message in enumerate(messages):
        lines.append(f"{message['role'].capitalize()}: {message['content']}")
        size += len(lines[-1])
        if number >= len(given) and message["role"] == "assistant":
            if not number or not message["content"].strip():
                raise InputError(f"message {number + 1}, the assistant's, is empty or has no message before it")
            spans[number] = (size - len(message["content"]), size)
        size += len("\n")
    if not spans:
        raise InputError("the assistant gives no answer, so there is nothing to score")
    return Marked("\n".join(lines), list(spans.values()), messages, tuple(spans))
