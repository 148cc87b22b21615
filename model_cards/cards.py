"""Renders cards from what a run or a corpus recorded. No figure in a card is written by hand."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2
import yaml
from huggingface_hub import DatasetCardData, EvalResult, ModelCardData

CORPORA = {"repl": "REPL state tracking", "pfsa": "Probabilistic state tracking", "word_problem": "Word problems"}
TAGS = ["statetrack", "state-tracking"]


def as_text(value: object) -> str:
    """Markdown that shows the value as it is, on one line."""
    return re.sub(r"[^\w .,:;/-]|(?<![^\W_])_|_(?![^\W_])|:(?=/)", lambda match: f"&#{ord(match[0])};", str(value))


def fenced(text: str, language: str) -> str:
    """A code block that the text cannot close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def _render(template: str, metadata: DatasetCardData | ModelCardData, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"text": as_text, "fenced": fenced, "repr": repr}
    return f"---\n{metadata.to_yaml()}\n---\n\n{environment.get_template(template).render(**values)}"


def dataset_card(manifest: dict[str, Any], name: str) -> str:
    configs = [
        {
            "config_name": config,
            "default": index == 0,
            # Part of the cache key of `datasets`, which would otherwise serve the rows of an older folder.
            "description": f"sha256 {content['sha256']}",
            "data_files": [{"split": split, "path": f"{config}/{split}.parquet"} for split in content["splits"]],
        }
        for index, (config, content) in enumerate(manifest["configs"].items())
    ]
    kind = manifest["kind"] if manifest.get("kind") in CORPORA else "repl"
    metadata = DatasetCardData(
        license="mit",
        pretty_name=CORPORA[kind],
        task_categories=["text-generation"],
        tags=TAGS,
        configs=configs,
    )
    return _render(f"{kind}_corpus.md", metadata, name=name, **manifest)


def _eval_result(test: dict[str, Any], problem: str | None) -> EvalResult:
    shared = {"task_type": "text-generation", "dataset_config": test["config"], "dataset_split": test["split"]}
    if "stream" in test:
        name = f"Commands {test['first']} to {test['length']} of probabilistic traces: {test['stream']}"
        shared |= {"dataset_type": "pfsa-state-tracking", "dataset_name": name}
    elif problem:
        shared |= {"dataset_type": "word-problems", "dataset_name": f"Words of length {test['length']} in {problem}"}
    else:
        shared |= {
            "dataset_type": "repl-state-tracking",
            "dataset_name": f"Blind REPL traces of {test['length']} commands",
        }
    if "excess_log_loss" in test:
        shared |= {"metric_type": "excess_log_loss", "metric_name": "Excess log-loss"}
        return EvalResult(**shared, metric_value=test["excess_log_loss"])
    shared |= {"metric_type": "state_reveal_accuracy", "metric_name": "Reveal accuracy"}
    return EvalResult(**shared, metric_value=test["reveal_accuracy"])


def model_card(results: dict[str, Any], name: str) -> str:
    scores = [_eval_result(test, results["trained_on"].get("problem")) for test in results["tests"]]
    fine_tuned = results["recipe"]["model_name_or_path"] is not None
    metadata = ModelCardData(
        model_name=name,
        license=None if fine_tuned else "mit",  # a fine-tuned model is under its base model's licence
        library_name="transformers",
        pipeline_tag="text-generation",
        tags=TAGS,
        eval_results=scores or None,
    )
    recipe = yaml.safe_dump(results["recipe"], sort_keys=False, default_flow_style=None)
    return _render("model.md", metadata, name=name, recipe_yaml=recipe, **results)


def renamed(card: str, name: str, render: Callable[[str], str]) -> str:
    """The card under another name. If it has been edited since it was rendered, only its snippet changes."""
    line = re.search(r"^name = '(.*)'$", card, re.MULTILINE)
    if line is None:
        return card
    return render(name) if card == render(line[1]) else card.replace(line[0], f"name = {name!r}", 1)
