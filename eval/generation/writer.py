"""The one interface to a model that writes, whether it runs in this process or behind a server."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from ...dataset_scripts.trace import Message

MAX_NEW_TOKENS = 4096  # by default


class Prompt(NamedTuple):
    content: str | list[Message]  # a text to go on with, or a conversation
    limit: int  # of the tokens to write
    stop: str | None = None  # a text at which the reply ends


class Written(NamedTuple):
    text: str
    cut_off: bool  # it was still writing at the limit
    tokens: int | None  # thinking included. A server may not say
    reasoning: str = ""  # if a server gives it apart from the text


class Writer(ABC):
    @abstractmethod
    def write(self, prompts: Sequence[Prompt]) -> list[Written | None]:
        """Returns the reply to each prompt, or None for one that is known to be beyond the model's context."""
