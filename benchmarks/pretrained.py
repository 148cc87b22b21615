"""python benchmarks/pretrained.py

Scores three small pretrained models as they are, as `statetrack eval --lengths --choices` does. Each sweep's JSON and
plot go in results/as-they-are, and one that is already there is kept.
"""

import functools
from pathlib import Path

from statetrack.dataset_scripts import TraceSettings
from statetrack.dataset_scripts.task import find_task
from statetrack.eval import load_model, sweep_lengths
from statetrack.eval.reports.tables import Table
from statetrack.storage.files import read_json, write_json

FOLDER = Path(__file__).parents[1] / "results/as-they-are"
MODELS = ("distilbert/distilgpt2", "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct")
LENGTHS = (0, 1, 2, 4)
TASKS = {"s3-swaps": TraceSettings(variables=3), "copies": find_task("programs").Settings(construct="copies")}
PROMPTS = {"plain": {}, "4-shot": {"num_fewshot": 4}, "chat": {"chat_template": True}}
SWEEPS = [
    *(("s3-swaps", model, prompt) for model in MODELS for prompt in ("plain", "4-shot")),
    ("s3-swaps", MODELS[2], "chat"),
    *(("copies", model, "plain") for model in MODELS),
]
loaded = functools.lru_cache(maxsize=1)(load_model)


def row(task: str, model: str, prompt: str) -> tuple[str, ...]:
    name = model.partition("/")[2]
    file = FOLDER / f"{task}-{name}-{prompt}.json".lower()
    if not file.is_file():
        plot = {"output_file": file.with_suffix(".png"), "overwrite": True}
        write_json(file, sweep_lengths(*loaded(model), LENGTHS, TASKS[task], choices=True, **plot, **PROMPTS[prompt]))
    tests, figures = read_json(file)["tests"], ("answers_in_play", "reveal_accuracy", "choice_accuracy")
    return task, name, prompt, *(", ".join(f"{test[figure]:.2f}" for test in tests) for figure in figures)


if __name__ == "__main__":
    header = ("task", "model", "prompt", "answers in play", "accuracy", "by choice")
    print(Table(header, [row(*sweep) for sweep in SWEEPS]).markdown())
