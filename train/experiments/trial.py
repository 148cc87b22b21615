"""A trial is a recipe with a seed. It is known by a key, which changes with anything that could change its result."""

import itertools
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict  # before Python 3.12, pydantic can check no other

from ...storage.files import json_checksum
from ..recipe import Recipe


class Record(TypedDict):
    """What is known of a trial. A finished one adds what it measured."""

    status: Literal["waiting", "finished", "diverged", "failed"]  # only a failure says nothing of the recipe
    folder: NotRequired[str]  # of its model, within the experiment's
    error: NotRequired[str]


@dataclass(frozen=True)
class Trial(ABC):
    """One piece of work for the pool. It holds all that another process needs to do it."""

    recipe: Recipe
    made_from: dict[str, str]  # the precision, and the checksums of the data and of the user's code
    folder: str  # where it would like to run, within the experiment's
    trusts: bool = field(default=False, kw_only=True)  # whether the code that comes with its model may run

    @cached_property
    def key(self) -> str:
        return digest(self.terms())

    def terms(self) -> dict[str, Any]:
        """Returns all that decides the result. Defaults are left out, so a field that recipes gain changes no key."""
        defaults = asdict(Recipe())
        recipe = {name: value for name, value in asdict(self.recipe).items() if value != defaults[name]}
        return {"recipe": recipe, "made_from": self.made_from}

    @abstractmethod
    def run(self, folder: Path, device: str) -> Mapping[str, Any]:
        """Does the work, on one thread, and returns the fields that it adds to the record."""


def digest(content: object) -> str:
    """Returns a checksum that is short enough for a file's name."""
    return json_checksum(content)[:16]


def combinations(values: Mapping[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(values, chosen, strict=True)) for chosen in itertools.product(*values.values())]


def settings_text(settings: Mapping[str, Any]) -> str:
    """Writes settings as they are typed on the command line."""
    return " ".join(f"{name}={typed(value)}" for name, value in settings.items())


def typed(value: object) -> str:
    return json.dumps(value) if isinstance(value, bool | None) else str(value)
