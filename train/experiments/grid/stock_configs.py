"""Reads the configs of a study's stock architectures into the study, which then holds no path to them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ....errors import InputError
from ...recipe import STOCK
from ...stock.sources import is_stock, public_name, stock_config
from .study import Study


def with_stock_configs(
    study: Study, models: Sequence[str], before: Mapping[str, Any], trust_remote_code: bool
) -> tuple[Study, list[str]]:
    """Returns the study, and what it calls each of `models`. `before` has the configs that its folder began with."""
    entries = dict(study.models)
    configs = {name: config for name, config in before.items() if name not in entries}
    for name, entry in study.models.items():
        own = entry or {}
        if not own.get("model_name_or_path") and is_stock(source := str(own.get("model_type", name))):
            configs[name] = stock_config(source, trust_remote_code, before.get(name))
            entries[name] = own | {"model_type": STOCK + configs[name]["model_type"]}

    added: dict[str, str] = {}
    for source in dict.fromkeys(model for model in models if model not in entries and is_stock(model)):
        name = re.sub(r"\s", "-", public_name(source))
        if name in entries or name in added.values():
            raise InputError(f"the study already has a model called {name}, so it cannot add {source}")
        configs[name] = stock_config(source, trust_remote_code, before.get(name))
        added[source] = name
    return replace(study, models=entries, stock_configs=configs), [added.get(model, model) for model in models]
