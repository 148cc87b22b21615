"""The rungs of the probe, and the tries that it makes on each. ladder.yaml defines them."""

import functools
import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ....errors import InputError, check_names
from ....eval.theory.explanation import explain_automaton, needs_text
from ....settings.yaml_files import read_fields
from ...recipe import Recipe
from ..trial import combinations, digest
from .records import Plan, Theory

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
    automaton: str | None = None  # the file of a user's rung, which may move: its content is among a try's checksums
    theory: Theory | None = None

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


def chosen_rungs(names: Sequence[str], own: Sequence[Rung] = ()) -> list[Rung]:
    """Returns those rungs in order, or with no names the default ones. A user's own are always among them."""
    rungs = ladder() | {rung.name: rung for rung in own}
    check_names(names, rungs, "a rung")
    if not names:
        return [rung for rung in rungs.values() if not rung.asked_by]
    return [rung for rung in rungs.values() if rung.name in names or rung.asked_by in names or rung.automaton]


def automaton_rungs(files: Sequence[str | os.PathLike], subject_name: str) -> list[Rung]:
    """Returns a rung for each deterministic automaton. It is trained as the groups are."""
    rungs: dict[str, Rung] = {}
    for file in files:
        found = explain_automaton(file)
        name = found["name"]
        if name in rungs:
            raise InputError(f"two automata have the name {name}; rename one of the files")
        predictions: dict[str, str] = dict(found["architectures"])
        if found["window"] is not None:  # a table must not promise a verdict that no model can get
            predictions = dict.fromkeys([*predictions, subject_name], "needs no state")
        theory = Theory(needs=needs_text(found), architectures=predictions)
        if subject_name in predictions:
            theory["prediction"] = predictions[subject_name]
        forms = {"answer": {"task": "automaton"}}
        rungs[name] = Rung(name, ladder()["parity"].course, forms, automaton=os.fspath(file), theory=theory)
    return list(rungs.values())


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
    if rung.automaton:
        fields["automaton"] = rung.automaton
    fields["model"] = fields["model"] | subject.model | plan["settings"]
    fields |= {name: value for name, value in plan.items() if name in ("seed", *TRAINING_SETTINGS)}
    fields |= {"model_type": subject.model_type, "stock_config": subject.stock_config}
    return Recipe.from_dict(fields | {"max_train_steps": steps})
