"""Checks what a user asks to probe, before anything trains."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ....errors import InputError, check_names
from ....modeling.architectures import ARCHITECTURES
from ....modeling.checks.soundness import require_sound
from ....modeling.config import PREFIX
from ....settings.validation import require
from ...loop.models import starting_model
from ...recipe import STOCK
from ...stock.models import stock_architecture
from ...stock.sources import is_stock, public_name, stock_config
from ..trial import settings_text
from .records import Plan, Stock
from .rungs import Rung, Subject, ladder, plans, recipe_of

logger = logging.getLogger(__name__)
MAX_COMBINATIONS = 1000  # of a user's search


def checked_subject(
    model_type: str,
    model: Mapping[str, Any],
    search: Mapping[str, Any],
    rungs: Sequence[Rung],
    tries: int | None,
    trust_remote_code: bool = False,
    before: Stock | None = None,
) -> tuple[Subject, list[str]]:
    """Returns the subject, and the checks that its mixer passed if that is a user's. Refuses what any try would.

    `before` is the stock architecture that the folder's probe began with.
    """
    _check_search(search, model)
    if is_stock(model_type):
        stock = stock_config(model_type, trust_remote_code, before["config"] if before else None)
        name = STOCK + stock["model_type"]
        subject = Subject(name, dict(model), dict(search), stock_config=stock, trust_remote_code=trust_remote_code)
        settings = stock_architecture(stock, trust_remote_code).sizes
    else:
        name = model_type.removeprefix(PREFIX)
        check_names([name], ARCHITECTURES, "a model_type, unless --plugin names the file that registers it")
        config = ARCHITECTURES[name].config_class
        # An architecture with no default number of layers, as a hybrid, works it out from its other settings.
        layers = {} if config.num_hidden_layers is None else {"num_hidden_layers": 1}
        subject = Subject(name, layers | dict(model), dict(search))
        settings = set(config.settings())
    checks = _check_plans(subject, rungs, 1)

    varied = (entry["settings"] | entry.get("all_or_none", {}) for rung in ladder().values() for entry in rung.tries)
    for setting in sorted(set().union(*varied) & settings - model.keys() - search.keys()):
        wider = replace(subject, tunable=(*subject.tunable, setting))
        try:
            _check_plans(wider, list(ladder().values()), None)
            subject = wider
        except InputError as error:
            logger.warning("The search leaves %s as it is, since %s.", setting, error)
    _check_plans(subject, rungs, tries)
    return subject, checks


def _check_search(search: Mapping[str, Any], model: Mapping[str, Any]) -> None:
    combinations = 1
    for name, values in search.items():
        require(f"the search's {name}", values, isinstance(values, list) and values, "a list of values, such as [1, 2]")
        if name in model:
            raise InputError(f"{name} is both set and searched; give it to only one of --model and --search")
        combinations *= len(values)
    if combinations > MAX_COMBINATIONS:
        raise InputError(f"the search has {combinations:,} combinations, but may have at most {MAX_COMBINATIONS:,}")


def _check_plans(subject: Subject, rungs: Sequence[Rung], tries: int | None) -> list[str]:
    """Builds each different model that those tries would train, and returns the checks that its mixer passed."""
    different: dict[str, tuple[Rung, Plan]] = {}
    for rung in rungs:
        for plan in plans(subject, rung, tries):
            different.setdefault(repr(recipe_of(subject, rung, plan, 0).model), (rung, plan))
    recipes = [recipe_of(subject, *each, 0) for each in different.values()]
    passed = [require_sound(starting_model(recipe, subject.trust_remote_code)[0]) for recipe in recipes]
    return passed[0]


def stock_of(subject: Subject, rung: Rung) -> Stock:
    """Returns the config of a stock architecture, and what every try on that rung changes in it."""
    architecture = stock_architecture(subject.stock_config, subject.trust_remote_code)
    return Stock(config=subject.stock_config, changes=architecture.changes(rung.course.recipe["model"] | subject.model))


def subject_name(model_type: str, model: Mapping[str, Any]) -> str:
    """Returns what tables call it: its type, and the settings that the user gave."""
    return f"{public_name(model_type).removeprefix(PREFIX)} {settings_text(dict(sorted(model.items())))}".strip()
