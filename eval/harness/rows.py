"""The rows of the harness's tasks, and their scores. The harness loads this file by its path.

Rows are blind traces, the same that `statetrack eval --lengths` scores, and they are judged by the same rule.
"""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import datasets
from transformers import AutoTokenizer

from statetrack.dataset_scripts.encoding import Encoder
from statetrack.dataset_scripts.task import changed_settings, find_task, generate_trace
from statetrack.dataset_scripts.trace import Trace
from statetrack.errors import InputError
from statetrack.eval.scoring.choices import continuations
from statetrack.eval.scoring.endings import LOOKED_AT, Ending, endings
from statetrack.eval.scoring.prompts import example_length

logger = logging.getLogger("statetrack.harness")
LENGTHS, TRACES = (0, 1, 2, 4, 8, 16, 32, 64), 100
EXAMPLES = 32  # from which the harness draws its few shots
ANSWER_TOKENS = 12  # max_gen_toks in _greedy.yaml


def load(
    generator: str,
    settings: Mapping[str, Any] | None = None,
    task_settings: Mapping[str, Any] | None = None,
    lengths: Sequence[int] = LENGTHS,
    traces: int = TRACES,
    **model: Any,
) -> dict[str, datasets.Dataset]:
    """The first two arguments are a task's own. The harness adds those of --metadata and --model_args."""
    name = model.get("tokenizer") or model.get("pretrained")
    if not isinstance(name, str):
        raise InputError("statetrack's tasks need the tokenizer's name: give the harness metadata={'tokenizer': NAME}")
    if "float32" not in str(model.get("dtype")):
        logger.warning("Pass dtype=float32 in --model_args: in half precision values tie, and a tie counts as wrong.")
    tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=model.get("trust_remote_code", False))
    encode, context = Encoder(tokenizer), model.get("max_length") or tokenizer.model_max_length
    task = find_task(generator)
    chosen = changed_settings(task.Settings(), {**(settings or {}), **(task_settings or {})})

    by_length = []
    for split, each, _ in task.tests(chosen, sorted(set(lengths))):
        generated = [generate_trace(each, split=split, index=index) for index in range(traces)]
        if max(len(encode(trace).ids) for trace in generated) + ANSWER_TOKENS > context:
            logger.warning("Length %d is left out of %s, since the harness would cut it.", each.length, generator)
        else:
            by_length.append([_row(trace, each.length, encode) for trace in generated])
    if not by_length:
        raise InputError(f"every length of {generator} is beyond the model's context")
    short = task.blind(chosen, example_length(lengths))
    examples = [_row(generate_trace(short, index=index), short.length, encode) for index in range(EXAMPLES)]
    in_turn = [row for rows in zip(*by_length, strict=True) for row in rows]  # so that --limit keeps every length
    return {"train": datasets.Dataset.from_list(examples), "test": datasets.Dataset.from_list(in_turn)}


def _row(trace: Trace, length: int, encode: Encoder) -> dict[str, Any]:
    (reveal,), (ending,) = trace.reveals, endings(trace)
    prompt, options = encode.prompt(trace), continuations(trace, 0)
    space = trace.text[len(prompt) : reveal.start]
    return {
        "length": length,
        "prompt": prompt,
        "target": space + reveal.value,
        "options": [space + text for text in options.values()],
        "true_option": list(options).index(reveal.value),
        "ending": ending._asdict(),
    }


def greedy_scores(row: Mapping[str, Any], results: Sequence[str]) -> dict[str, float]:
    (said,), target = results, row["target"]
    right = said.startswith(target) and not Ending(**row["ending"]).is_overrun(said[len(target) :][:LOOKED_AT])
    return {f"reveal_accuracy_{row['length']}": float(right)}


def choice_scores(row: Mapping[str, Any], results: Sequence[tuple[float, bool]]) -> dict[str, float]:
    others = [likelihood for likelihood, _ in results]
    true = others.pop(row["true_option"])
    return {f"choice_accuracy_{row['length']}": float(all(true > other for other in others))}
