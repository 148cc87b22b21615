"""Renders cards from what a run or a corpus recorded. No figure in a card is written by hand."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
from huggingface_hub import DatasetCardData, EvalResult, ModelCardData

from ..errors import InputError
from ..plurals import counted
from ..records import RunResults, Test, Verification
from ..settings.yaml_files import dump_yaml
from .privacy import PLACEHOLDER, as_written

TAGS = ["statetrack", "state-tracking"]
VERDICT_STARTS, VERDICT_ENDS = "<!-- statetrack verify -->", "<!-- end of statetrack verify -->"
# What Markdown could take for markup inside a line. An underscore within a word is none.
MARKUP = re.compile(r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=/)|(?<=www)\.")


def as_text(value: object) -> str:
    """Returns Markdown that shows the value as it is, on one line."""
    return MARKUP.sub(lambda match: f"\\{match[0]}", " ".join(str(value).split()))


def fenced(text: str, language: str) -> str:
    """Returns a code block that the text cannot close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def _python_lines(text: str) -> str:
    """Returns Python for the text, with one literal for each of its lines."""
    return "".join(f"    {line!r}\n" for line in text.splitlines(keepends=True) or [""])


def _render(template: str, metadata: DatasetCardData | ModelCardData, **values: Any) -> str:
    return f"---\n{metadata.to_yaml()}\n---\n\n{_fill(template, **values)}"


def _fill(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "text": as_text,
        "fenced": fenced,
        "repr": repr,
        "counted": counted,
        "python_lines": _python_lines,
    }
    return environment.get_template(template).render(**values)


def dataset_card(manifest: Mapping[str, Any], name: str) -> str:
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
    metadata = DatasetCardData(
        license="mit",
        pretty_name=manifest["about"]["title"],
        task_categories=["text-generation"],
        tags=TAGS,
        configs=configs,
    )
    return _render("corpus.md", metadata, name=name, **manifest)


def _eval_result(test: Test, corpus: str) -> EvalResult:
    """The Hub groups results by config and split, so what tells a stream's parts apart is in the metric's name."""
    if "excess_log_loss" in test:
        metric, title, value = "excess_log_loss", "Excess log-loss", test["excess_log_loss"]
    else:
        metric, title, value = "state_reveal_accuracy", "Reveal accuracy", test["reveal_accuracy"]
    if "stream" in test:
        traces = f"Probabilistic traces: {test['stream']}"
        title += f", commands {test['first']} to {test['length']}"
    else:
        traces = f"Blind traces of length {test['length']}"
    return EvalResult(
        task_type="text-generation",
        dataset_type=corpus,
        dataset_name=traces,
        dataset_config=test["config"],
        dataset_split=test["split"],
        metric_type=metric,
        metric_name=title,
        metric_value=value,
    )


def model_card(results: RunResults, name: str) -> str:
    about = results["about"]
    assert about
    fine_tuned = results["recipe"]["model_name_or_path"] is not None
    metadata = ModelCardData(
        model_name=name,
        license=None if fine_tuned else "mit",  # a fine-tuned model is under its base model's licence
        library_name="transformers",
        pipeline_tag="text-generation",
        tags=TAGS,
        eval_results=[_eval_result(test, about["corpus"] or "") for test in results["tests"]] or None,
    )

    def in_use(fields: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in fields.items() if key not in about["unused_fields"]}

    recipe = in_use(results["recipe"])
    if "curriculum" in recipe:
        recipe["curriculum"] = list(map(in_use, recipe["curriculum"]))
    card = _render("model.md", metadata, name=name, recipe_yaml=dump_yaml(recipe), placeholder=PLACEHOLDER, **results)
    return with_verdict(card, results.get("verification"))


def has_verdict(card: str) -> bool:
    return VERDICT_STARTS in card or VERDICT_ENDS in card


def with_verdict(card: str, verification: Verification | None) -> str:
    """Returns the card with a section for the verdict, or none, in place of any older one. The rest stays as it is."""
    section = f"{VERDICT_STARTS}\n{_fill('verdict.md', **verification)}{VERDICT_ENDS}" if verification else ""
    if has_verdict(card):
        before, _, rest = card.partition(VERDICT_STARTS)
        if card.count(VERDICT_STARTS) != 1 or card.count(VERDICT_ENDS) != 1 or VERDICT_ENDS not in rest:
            raise InputError(f"the card's verdict must stand once between {VERDICT_STARTS} and {VERDICT_ENDS}")
        after = rest.partition(VERDICT_ENDS)[2]
        return before + section + (after if section else after.removeprefix("\n\n"))
    if not section:
        return card
    before, found, after = card.rpartition("\n## Training\n")
    return f"{before}\n{section}\n{found}{after}" if found else f"{card}\n{section}\n"


def renamed(card: str, name: str) -> str:
    """Returns the card under another name, wherever it still has the one in its snippet. The rest stays as it is."""
    line = re.search(r"""^name = ['"](.*)['"]$""", card, re.MULTILINE)  # a formatter may have changed the quotes
    if line is None:
        return card
    card = card.replace(f"\n# {as_text(line[1])}\n", f"\n# {as_text(name)}\n", 1)
    card = re.sub(rf"\n(- name|model_name): ['\"]?{as_written(line[1])}['\"]?(?=\n)", rf"\n\1: {name!r}", card)
    return card.replace(line[0], f"name = {name!r}", 1)
