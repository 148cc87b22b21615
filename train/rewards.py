"""Any task as prompts with answers, and their reward, for reinforcement learning in another library."""

from collections.abc import Sequence
from typing import Any

from datasets import Dataset

from ..dataset_scripts.conformance import require_sound_task
from ..dataset_scripts.task import AnySettings, as_settings, generate_trace, task_of
from ..dataset_scripts.trace import Message
from ..eval.generation.questions import as_chat, as_text, before, known_values
from ..eval.generation.reading import read_answer
from ..settings.validation import require, require_whole


def task_prompts(
    task: str | AnySettings, lengths: Sequence[int], *, traces: int = 1000, chat: bool = True, seed: int = 0
) -> Dataset:
    """Returns blind traces as the questions that `eval --generate` asks. They are drawn apart from the test traces.

    The columns are `prompt`, `answer`, `length`, and two that help to read a reply: `choices` and `text`.

    Args:
        task: a task's name, or its settings, such as a TraceSettings.
        lengths: the rows take these in turn.
        traces: how many of each length.
        chat: give each prompt as a conversation. For a model with no chat template, pass False.
        seed: of the traces.
    """
    require_whole("traces", traces, 1, 10**6)
    require("lengths", lengths, len(lengths), "a list of one or more")
    settings = as_settings(task)
    require_sound_task(settings)
    blind = [task_of(settings).blind(settings, length) for length in lengths]
    rows = []
    for index in range(traces):
        for each in blind:
            trace = generate_trace(each, seed=seed, split=f"train_blind_{each.length}", index=index)
            row = {"prompt": (as_chat if chat else as_text)(trace, -1), "answer": trace.reveals[-1].value}
            rows.append(row | {"length": each.length, "choices": known_values(trace, -1), "text": before(trace, -1)})
    return Dataset.from_list(rows)


def answer_reward(
    completions: Sequence[str | Sequence[Message]],
    answer: Sequence[str],
    choices: Sequence[Sequence[str]] | None = None,
    text: Sequence[str] | None = None,
    **unused: Any,
) -> list[float]:
    """Returns 1 for each completion whose final answer is right, as `eval --generate` reads it, and otherwise 0.

    TRL's GRPOTrainer takes it as `reward_funcs`. The arguments after the first are columns of `task_prompts`.
    """
    rewards = []
    for index, completion in enumerate(completions):
        reply = completion if isinstance(completion, str) else completion[-1].get("content") or ""
        values = choices[index] if choices else [answer[index]]
        rewards.append(float(read_answer(reply, values, text[index] if text else "") == answer[index]))
    return rewards
