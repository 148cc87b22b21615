"""A trace is a text in which some values, its reveals, are to be predicted from all that comes before them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, repeat
from typing import ClassVar, TypedDict

from ..errors import InputError, brief
from ..plurals import counted

Distribution = dict[str, float]  # over values; those that cannot occur are left out
Place = int | str  # a line's number in a file, or in a notebook words such as "2 of cell 3"
MAX_LENGTH = 10_000_000  # of any trace, in statements or symbols
MAX_CHARACTERS = 2**28  # of marked text, and of a row in a file


class Message(TypedDict):
    role: str  # such as system, user or assistant
    content: str


@dataclass(slots=True)
class Reveal:
    """One value of a trace that a model must predict, and what can be guessed about it without tracking."""

    start: int  # of the value, in the text
    end: int
    name: str  # of what is shown
    value: str
    commands: int  # how many came before it; in marked text, the reveal's own number
    shortcut: str | None = None  # the task's own guess that needs no state
    choices: tuple[str, ...] = ()  # see Trace.choices
    guesses: tuple[str, ...] = ()  # without a `shortcut`: several guesses, of which the best overall counts


@dataclass
class Trace:
    """A text with its reveals, in order. Every task generates these, every reader gives them, and models are trained
    and scored on nothing else. A subclass adds what its task knows of the text, such as its statements.
    """

    text: str
    reveals: Sequence[Reveal]
    task: str | None = field(default=None, kw_only=True)  # None if it is not known
    source: str = field(default="", kw_only=True)  # where a user's trace came from
    revealed_on: list[Place] = field(default_factory=list, kw_only=True)  # the line there of each reveal
    probabilistic: bool = field(default=False, kw_only=True)  # whether chance may decide its values
    messages: Sequence[Message] = field(default=(), kw_only=True)  # if it is a Conversation

    aligned: ClassVar[bool] = False  # whether its values are labels at the symbols of the text, and not in the text

    @property
    def values(self) -> list[str]:
        return [reveal.value for reveal in self.reveals]

    @property
    def where(self) -> str:
        """What an error calls the trace."""
        return self.source or "a trace"

    @cached_property
    def probabilities(self) -> list[Distribution]:
        """For each reveal, the exact distribution of its value, given all that came before."""
        return [{value: 1.0} for value in self.values]

    def choices(self, index: int) -> tuple[object, ...]:
        """Returns the values in play at that reveal, each as often as it is held. Empty if there is no closed set."""
        return self.reveals[index].choices

    def line_of(self, index: int) -> Place:
        """Returns the line on which that reveal stands."""
        if self.revealed_on:
            return self.revealed_on[index]
        return self.text.count("\n", 0, self.reveals[index].start) + 1

    def messages_before(self, index: int) -> list[Message]:
        """Returns what a chat model is sent, to be asked for that reveal."""
        return [Message(role="user", content=self.text[: self.reveals[index].start])]

    def rules(self) -> str:
        """Returns words that tell a language model how an aligned trace's answers follow from its symbols."""
        raise InputError(
            f"{self.where} is a word of no named problem, so a model cannot be told its rules; "
            "for an automaton's words, give --automaton"
        )

    def in_standard_syntax(self) -> "Trace":
        """Returns the trace as its task would write it. Marked text has no syntax but its own."""
        return self


@dataclass
class Conversation(Trace):
    """Its text has each message after its role, as in "User: …", and its reveals are messages of the assistant's."""

    answers: Sequence[int]  # the number of each reveal's message

    def messages_before(self, index: int) -> list[Message]:
        return [message.copy() for message in self.messages[: self.answers[index]]]


def marked_text(
    text: str,
    spans: Sequence[tuple[int, int]],
    choices: Iterable[Sequence[str]],
    guesses: Iterable[Sequence[str]] = (),
) -> Trace:
    """Returns the trace whose reveals are those spans of the text, in any order. Each may have choices and guesses."""
    if not spans:
        raise InputError("no answer is marked, so there is nothing to score")
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"the text has more than the limit of {MAX_CHARACTERS:,} characters")
    reveals: list[Reveal] = []
    for (start, end), options, guessed in sorted(zip(spans, choices, chain(guesses, repeat(())), strict=False)):
        if min(start, end) < 0 or max(start, end) > len(text):
            raise InputError(
                f"the span [{start}, {end}] is out of range: the text has {counted(len(text), 'character')}"
            )
        if not text[start:end].strip():
            raise InputError(f"the span [{start}, {end}] is empty, or holds only white space")
        if reveals and start < reveals[-1].end:
            raise InputError(f"the span [{start}, {end}] overlaps [{reveals[-1].start}, {reveals[-1].end}]")
        value = text[start:end].strip()  # spaces around an answer are no part of it
        start = text.index(value, start)
        options = tuple(dict.fromkeys(option.strip() for option in options))
        if options and value not in options:
            raise InputError(f"the answer {brief(value)} is not among its choices, {brief(list(options))}")
        reveal = Reveal(start, start + len(value), "answer", value, len(reveals) + 1, choices=options)
        reveal.guesses = tuple(guess.strip() for guess in guessed)
        reveals.append(reveal)
    return Trace(text, reveals)
