"""The rungs of the probe, and the tries that it makes on each. ladder.yaml defines them."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ....errors import check_names
from ....settings.yaml_files import read_fields
from ...recipe import Recipe
from ..trial import combinations, digest
from .records import Plan

FOLDER = Path(__file__).parent
# A try varies these fields of the recipe, beside the model's settings.
TRAINING_SETTINGS = ("optimizer", "learning_rate", "weight_decay", "tokens_per_step")


@dataclass(frozen=True)
class Course:
    """How a rung is trained."""

    recipe: dict[str, Any]
    tries: list[dict[str, Any]]


@dataclass(frozen=True)
class Rung:
    """One task of the ladder."""

    name: str
    course: Course
    forms: dict[str, dict[str, Any]]  # by what is asked, the fields of a recipe
    contains: list[str] = field(default_factory=list)
    asked_by: str | None = None  # if it is not climbed by default, the name that adds it

    @property
    def tries(self) -> list[dict[str, Any]]:
        """Those of its course, but for any that name other rungs."""
        return [entry for entry in self.course.tries if self.name in entry.get("rungs", [self.name])]

    @property
    def checksum(self) -> str:
        """Covers all that decides its tries, but for their plans, which each try records."""
        return digest([self.course.recipe, self.forms])


@dataclass(frozen=True)
class Subject:
    """What is probed."""

    model_type: str
    model: dict[str, Any]  # the settings of every try
    search: dict[str, list[Any]]  # the user's own additions to the search
    tunable: tuple[str, ...] = ()  # the settings that the ladder's tries may vary
    plugins: Sequence[str] = ()
    mixed_precision: str = "no"
    stock_config: dict[str, Any] = field(default_factory=dict)  # of a stock architecture
    trust_remote_code: bool = False


@functools.cache
def ladder() -> dict[str, Rung]:
    fields = read_fields(FOLDER / "ladder.yaml", FOLDER)
    courses = {name: Course(**course) for name, course in fields["courses"].items()}
    return {name: Rung(name, **rung | {"course": courses[rung["course"]]}) for name, rung in fields["rungs"].items()}


def chosen_rungs(names: Sequence[str]) -> list[Rung]:
    """Returns those rungs in the ladder's order, or with no names the default ones."""
    check_names(names, ladder(), "a rung")
    if not names:
        return [rung for rung in ladder().values() if not rung.asked_by]
    return [rung for rung in ladder().values() if rung.name in names or rung.asked_by in names]


def plans(subject: Subject, rung: Rung, tries: int | None = None) -> list[Plan]:
    """Returns a rung's tries in order: each of its own, with every combination of the user's own search.

    If `tries` asks for more than the rung has, its list starts again with new seeds.
    """
    entries = itertools.islice(itertools.cycle(rung.tries), tries or len(rung.tries))
    planned = []
    for seed, entry in enumerate(entries):
        form = entry["form"] if entry.get("form") in rung.forms else next(iter(rung.forms))
        tuned = {name: value for name, value in entry["settings"].items() if name in subject.tunable}
        if (together := entry.get("all_or_none", {})).keys() <= set(subject.tunable):
            tuned |= together
        for own in combinations(subject.search):
            optimizer, rate, decay, tokens = (own.get(name, entry[name]) for name in TRAINING_SETTINGS)
            settings = tuned | {name: value for name, value in own.items() if name not in TRAINING_SETTINGS}
            planned.append(
                Plan(
                    seed=seed,
                    form=form,
                    optimizer=optimizer,
                    learning_rate=rate,
                    weight_decay=decay,
                    tokens_per_step=tokens,
                    first_steps=entry["steps"][0],
                    most_steps=entry["steps"][1],
                    settings=settings,
                )
            )
    return planned


def recipe_of(subject: Subject, rung: Rung, plan: Plan, steps: int) -> Recipe:
    """Returns the ordinary recipe that trains the same model as that try, if it ends after so many steps."""
    fields = rung.course.recipe | rung.forms[plan["form"]]
    fields["model"] = fields["model"] | subject.model | plan["settings"]
    fields |= {name: value for name, value in plan.items() if name in ("seed", *TRAINING_SETTINGS)}
    fields |= {"model_type": subject.model_type, "stock_config": subject.stock_config}
    return Recipe.from_dict(fields | {"max_train_steps": steps})
