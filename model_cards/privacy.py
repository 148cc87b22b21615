"""Keeps a user's rows and folders out of all that may be published, whichever release wrote it."""

import re
from typing import Any, cast

from ..errors import InputError
from ..records import RunResults
from ..storage.files import file_name, without_folders

FILES = ("train_file", "validation_file", "automaton")  # the fields of a recipe that are always paths
SOURCES = ("dataset_name", "model_name_or_path")  # and those that may be a Hub id, which has one slash
PLACEHOLDER = 'prompt = "..."  # a text like those that it was trained on, up to an answer\n'


def public_results(results: RunResults) -> RunResults:
    """Returns the results with each path cut to its last name, and with no example from the user's own data."""
    public: dict[str, Any] = without_folders(results)
    recipe = results["recipe"]
    public["recipe"] |= {name: file_name(recipe[name]) for name in FILES if isinstance(recipe.get(name), str)}
    public["recipe"] |= {name: file_name(recipe[name]) for name in SOURCES if str(recipe[name]).count("/") > 1}
    public["example"] = None if _has_own_rows(results) else results["example"]
    if "verification" in results:
        public["verification"] = results["verification"]
    if about := public["about"]:
        about["plugins"] = [file_name(file) for file in about["plugins"]]
    if _differences(
        recipe.get("task_settings"), public["recipe"].get("task_settings")
    ):  # a config is named after its settings
        for test in public["tests"] + public["spaced_tests"]:
            test["config"] = recipe["task"]
    return cast(RunResults, public)


def public_card(card: str, results: RunResults) -> str:
    """Takes out of the card all that `public_results` takes out of its results. The rest stays as it is."""
    for private, public in _differences(results, public_results(results)):
        if private.endswith(public):
            card = re.sub(f"{as_written(private.removesuffix(public))}(?={as_written(public)})", "", card)
        else:
            card = re.sub(as_written(private), public.replace("\\", r"\\"), card)
    if _has_own_rows(results) and (example := results["example"]):
        card = re.sub(r"(?ms)^prompt = .*?^(?=inputs = )", PLACEHOLDER, card)
        card = re.sub(r" +# the (true|sampled) value is .*", "", card)
        prompt = example["prompt"].strip()
        literals = "\n".join(map(repr, example["prompt"].splitlines(keepends=True)))
        if len(prompt.split()) > 2 and re.search(f"{as_written(prompt)}|{as_written(literals)}", card):
            raise InputError(f"the card holds a row of the training data; take it out: {prompt[:60]!r}")
    return card


def as_written(text: str) -> str:
    """Returns a pattern for the text, however Markdown or YAML has escaped it or folded its lines."""
    words = ["".join(map(_escaped_or_not, word)) for word in re.split(r"\s+", text)]
    return r"\s+".join(words)


def _escaped_or_not(character: str) -> str:
    return "'+" if character == "'" else rf"\\?{re.escape(character)}"


def public_config(config: dict[str, Any]) -> dict[str, Any]:
    """Cuts the paths in a model's or a tokenizer's config. Its other text, such as a template, stays."""
    public = config | {name: without_folders(config[name]) for name in config if name.endswith(("_path", "_file"))}
    if settings := (config.get("trained_on") or {}).get("task_settings"):
        cut = {name: without_folders(value) for name, value in settings.items() if not isinstance(value, dict)}
        public["trained_on"] = config["trained_on"] | {"task_settings": settings | cut}
    return public


def _has_own_rows(results: RunResults) -> bool:
    """Stored data that ends in no generated tests has no generated example either."""
    return bool(results["recipe"]["train_file"] or results["recipe"]["dataset_name"]) and not results["tests"]


def _differences(private: Any, public: Any) -> list[tuple[str, str]]:
    """Returns each text that differs between two records of one shape, the longest first."""
    if isinstance(private, dict) and isinstance(public, dict):
        return _differences(list(private.values()), [public[name] for name in private])
    if isinstance(private, list) and isinstance(public, list):
        found = {pair for parts in zip(private, public, strict=True) for pair in _differences(*parts)}
        return sorted(found, key=lambda pair: -len(pair[0]))
    return [(private, public)] if isinstance(private, str) and private != public else []
