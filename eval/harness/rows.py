"""The rows of the harness's tasks, and their scores. The harness loads this file by its path.

Rows are blind traces, the same that `statetrack eval --lengths` scores, and they are judged by the same rule.
"""

import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any

import datasets

from statetrack.dataset_scripts.encoding import Encoder
from statetrack.dataset_scripts.task import changed_settings, find_task
from statetrack.dataset_scripts.trace import Trace
from statetrack.errors import InputError
from statetrack.eval.harness.subject import HALF_PRECISION, Subject
from statetrack.eval.scoring.endings import Ending, endings
from statetrack.eval.scoring.lengths import planned_traces
from statetrack.eval.scoring.likelihoods import exclusive_losses, is_likeliest, spellings
from statetrack.eval.scoring.prompts import in_prompt
from statetrack.eval.scoring.questions import in_play
from statetrack.eval.scoring.scores import Asking, presented

logger = logging.getLogger("statetrack.harness")
LENGTHS = (0, 1, 2, 4, 8, 16, 32, 64)
TRACES = 100
ANSWER_TOKENS = 12  # max_gen_toks in _greedy.yaml


def load(
    subject: Subject,
    generator: str,
    settings: Mapping[str, Any] | None = None,
    task_settings: Mapping[str, Any] | None = None,
    lengths: Sequence[int] = LENGTHS,
    traces: int = TRACES,
    **options: Any,
) -> datasets.Dataset:
    """`generator` and `settings` are a task's own. The next three come from --metadata. `options` make an Asking."""
    encode = Encoder(subject.tokenizer)
    asking = Asking(raw=True, **options)
    task = find_task(generator)
    chosen = changed_settings(task.Settings(), {**(settings or {}), **(task_settings or {})})
    plan = task.tests(chosen, sorted(set(lengths)))

    by_length = []
    for planned in plan:
        length = planned.settings.length
        tested, examples = planned_traces(plan, planned, range(traces), asking.num_fewshot)
        every = presented(tested, None, asking, examples)
        shown = [in_prompt(each, shots, subject.tokenizer, asking.chat_template).trace for _, each, shots in every]
        if max(len(encode(trace).ids) for trace in shown) + ANSWER_TOKENS > subject.context:
            logger.warning("Length %d is left out of %s, since the harness would cut it.", length, generator)
        else:
            by_length.append([_row(trace, length, encode) for trace in shown])
    if not by_length:
        raise InputError(f"every length of {generator} is beyond the model's context of {subject.context:,} tokens")
    # The lengths take turns, so that --limit keeps every one.
    return datasets.Dataset.from_list([row for rows in zip(*by_length, strict=True) for row in rows])


def _row(trace: Trace, length: int, encode: Encoder) -> dict[str, Any]:
    (reveal,) = trace.reveals
    (ending,) = endings(trace)
    encoded = encode(trace)
    ((start, end),) = encoded.spans
    first, spelt = spellings(trace, 0, encoded, encode, in_play(trace, 0))

    def tokens(text: str) -> list[int]:
        return encode.tokenizer(text, verbose=False).input_ids

    prompt = encode.prompt(trace)
    if tokens(prompt) != encoded.ids[:start] or tokens(trace.text[: reveal.end]) != encoded.ids[:end]:
        raise InputError(
            "this tokenizer gives a prompt or an answer other tokens by itself than in its trace, which the harness "
            "cannot allow for; score the model with `statetrack eval --lengths`"
        )
    # The harness finds an option's tokens by counting those of the text before it, less any white space at its end.
    stem = prompt.rstrip()
    while (ids := tokens(stem)) != encoded.ids[: min(len(ids), first)]:
        stem = stem[:-1].rstrip()
    return {
        "length": length,
        "prompt": prompt,
        "target": trace.text[len(prompt) : reveal.end],
        "decoded": encode.tokenizer.decode(encoded.ids[start:end]),  # by itself it may lose its space
        "ending": ending._asdict(),
        "stem": stem,
        "options": [trace.text[len(stem) : reveal.start] + value for value in spelt],
        "spellings": list(spelt.values()),
        "true_option": 0,
    }


def greedy_scores(row: Mapping[str, Any], results: Sequence[str]) -> dict[str, float]:
    (said,) = results
    ending = Ending(**{**row["ending"], "longer": tuple(row["ending"]["longer"])})
    targets = (target for target in (row["target"], row["decoded"]) if said.startswith(target))
    right = any(not ending.is_overrun(said.removeprefix(target)) for target in targets)
    return {f"reveal_accuracy_{row['length']}": float(right)}


def choice_scores(row: Mapping[str, Any], results: Sequence[tuple[float, bool]]) -> dict[str, float]:
    losses = exclusive_losses(list(map(tuple, row["spellings"])), [-likelihood for likelihood, _ in results])
    if losses[0] == min(losses) and not is_likeliest(losses) and _look_rounded(results):
        raise InputError(f"the true value ties with another: {HALF_PRECISION}")
    return {f"choice_accuracy_{row['length']}": float(is_likeliest(losses))}


def _look_rounded(results: Sequence[tuple[float, bool]]) -> bool:
    """Whether each likelihood has at most the 11 binary digits of half precision."""
    return all((math.frexp(likelihood)[0] * 2**11).is_integer() for likelihood, _ in results)
