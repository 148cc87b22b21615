"""The real lm-evaluation-harness gives the figures of `statetrack eval`."""

import json
import subprocess
import sys

import pytest
from lm_eval import simple_evaluate
from lm_eval.tasks import TaskManager

from statetrack.dataset_scripts.task import find_task
from statetrack.errors import InputError
from statetrack.eval import HARNESS_PATH, load_model, sweep_lengths
from statetrack.eval.harness import rows


def figures(results):
    found = {name.removesuffix(",none"): x for task in results["results"].values() for name, x in task.items()}
    return {name: x for name, x in found.items() if "accuracy" in name and "stderr" not in name}


def ours(model, lengths, traces, settings=None):
    tests = sweep_lengths(*load_model(model), lengths, settings, traces=traces, choices=True, raw=True)["tests"]
    return {f"{name}_{test['length']}": test[name] for test in tests for name in ("reveal_accuracy", "choice_accuracy")}


def harness(model, tasks, **metadata):
    manager = TaskManager(include_path=HARNESS_PATH, include_defaults=False, metadata={"tokenizer": model, **metadata})
    options = {"model_args": {"pretrained": model}, "device": "cpu", "batch_size": 8, "bootstrap_iters": 0}
    return figures(simple_evaluate("hf", tasks=tasks, task_manager=manager, **options))


def test_the_documented_command_on_our_model_beyond_2048_tokens(quickstart, tmp_path):
    lengths, tasks = [8, 240, 512], "statetrack_s5_swaps,statetrack_s5_swaps_choices"
    command = [sys.executable, "-m", "statetrack.eval.harness", "--model", "hf", "--device", "cpu", "--tasks", tasks]
    command += ["--model_args", f"pretrained={quickstart.model}", "--batch_size", "8", "--output_path", tmp_path]
    subprocess.run([*command, "--metadata", json.dumps({"lengths": lengths, "traces": 24})], check=True)
    (file,) = tmp_path.rglob("results_*.json")
    found = figures(json.loads(file.read_text()))
    assert found == pytest.approx(ours(quickstart.model, lengths, 24))
    # With its start values cut off, it could not be above chance at 240 swaps, which are 2,200 tokens.
    assert found["reveal_accuracy_8"] == 1 and found["reveal_accuracy_240"] > 0.5 > found["reveal_accuracy_512"]


@pytest.mark.parametrize(("task", "generator"), [("olmo_recall", "olmo_recall"), ("s5_swaps", "repl")])
def test_a_model_of_byte_pairs(distilgpt2, task, generator):
    found = harness(distilgpt2, [f"statetrack_{task}", f"statetrack_{task}_choices"], lengths=[2, 4096], traces=16)
    assert found == pytest.approx(ours(distilgpt2, [2], 16, find_task(generator).Settings()))
    assert found["choice_accuracy_2"] > 0 and (task == "s5_swaps" or found["reveal_accuracy_2"] > 0)


def test_every_task_loads(quickstart):
    metadata = {"pretrained": str(quickstart.model), "lengths": [1], "traces": 2}
    manager = TaskManager(include_path=HARNESS_PATH, include_defaults=False, metadata=metadata)
    tasks = manager.load(["statetrack", "statetrack_choices"])["tasks"]
    assert len(tasks) == 14 and all(len(task.test_docs()) == 2 for task in tasks.values())


@pytest.mark.parametrize(("said", "right"), [(" 4", 1), (" 4 is", 1), (" 42", 0), (" 4.5", 0), ("4", 0), ("", 0)])
def test_an_answer_must_end(said, right):
    row = {"length": 1, "target": " 4", "ending": {"value": "4", "following": "\n", "longer": [], "whole_line": False}}
    assert rows.greedy_scores(row, [said]) == {"reveal_accuracy_1": right}


def test_without_the_tokenizer_there_are_no_rows():
    with pytest.raises(InputError, match="tokenizer's name"):
        rows.load("repl")
