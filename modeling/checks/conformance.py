"""Holds an architecture to everything in behaviours.py."""

from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from ..backbone import CausalLM
from ..config import PREFIX
from .behaviours import CHECKS, VOCABULARY


def check_conformance(model_type: str, /, **settings: Any) -> list[str]:
    """Runs every check on a small model, and returns their names.

    Args:
        model_type: A built-in architecture or a registered mixer, with or without `statetrack_` in front.
        **settings: Fields of its config.

    Raises:
        AssertionError: It lists all the checks that fail.
    """
    failures = {}
    for name in CHECKS:
        try:
            run_check(name, model_type, **settings)
        except Exception as error:
            failures[name] = error
    if failures:
        lines = [f"{name}: {type(error).__name__}: {error}" for name, error in failures.items()]
        raise AssertionError("\n".join([f"{model_type} fails:", *lines])) from next(iter(failures.values()))
    return list(CHECKS)


def run_check(name: str, model_type: str, /, **settings: Any) -> None:
    """Runs one check on a new small model."""
    with torch.random.fork_rng(devices=[]):
        CHECKS[name](small_model(model_type, **settings))


def small_model(model_type: str, /, **settings: Any) -> CausalLM:
    """Returns a model with noise on every weight: one that starts at zero could hide a whole branch from the checks."""
    torch.manual_seed(0)
    settings = {"vocab_size": VOCABULARY, "hidden_size": 24} | settings
    config = AutoConfig.for_model(PREFIX + model_type.removeprefix(PREFIX), **settings)
    model = AutoModelForCausalLM.from_config(config).eval()
    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.1 * torch.randn_like(weight)
    return model
