"""python benchmarks/exact.py [RECIPE ...] [--output_dir DIR] [--num_threads N] [--times]

Trains each exact recipe on five seeds, and prints each model's verdict. Every model is then checked without any of
statetrack's scoring: through `from_pretrained`, its tokenizer and its forward pass. s5-exact is also scored on blind
traces of a million swaps. It resumes. With --times it only trains and verifies, and times both.
"""

import argparse
import itertools
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from statetrack.dataset_scripts import TraceSettings, generate_trace, stream_traces
from statetrack.eval import load_model, score, verify_model
from statetrack.eval.reports.terminal import table
from statetrack.storage.files import read_json, write_json
from statetrack.train import load_recipe, train

RECIPES = ("s5-exact", "s5-exact-next-token", "s5-exact-permutations")
SEEDS, CHECKED_TOKENS, MILLIONS = range(5), 10_000_000, 4


def varied(settings: TraceSettings) -> Iterator[TraceSettings]:
    for spacing, period in itertools.cycle(itertools.product((1, 4, 64), (None, None, 1, 2, 3))):
        yield replace(settings, length=500, spacing=spacing, random_spacing=True, period=period)


@torch.no_grad()
def plain_check(folder: Path, settings: TraceSettings) -> dict[str, int]:
    """A reveal is wrong unless the likeliest tokens are its digit and then the line's end."""
    model, tokenizer = AutoModelForCausalLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    counts = {"tokens": 0, "reveals": 0, "wrong": 0}
    for index, each in enumerate(varied(settings)):
        if counts["tokens"] >= CHECKED_TOKENS:
            break
        trace = generate_trace(each, split="check", index=index)
        encoded = tokenizer(trace.text, return_tensors="pt", return_offsets_mapping=True)
        ids, starts = encoded.input_ids[0], encoded.offset_mapping[0, :, 0].contiguous()
        right = model(encoded.input_ids).logits[0, :-1].argmax(-1) == ids[1:]
        digits = torch.searchsorted(starts, torch.tensor([reveal.start for reveal in trace.reveals]))
        counts["tokens"] += len(ids)
        counts["reveals"] += len(digits)
        counts["wrong"] += int((~(right[digits - 1] & right[digits])).sum())
    return counts


def checked(name: str, seed: int, folder: Path, threads: int | None) -> dict[str, Any]:
    recipe = load_recipe(name, seed=seed)
    results = train(recipe, folder, resume=True, num_threads=threads)
    if not (file := folder / "checks.json").is_file():
        settings = TraceSettings(commands=recipe.commands, repeats=recipe.repeats)
        row = {**plain_check(folder, settings), "a million swaps": ""}
        if name == RECIPES[0]:
            traces = stream_traces(replace(settings, length=10**6, spacing=None), seed=seed, split="test")
            accuracy = score(*load_model(folder), itertools.islice(traces, MILLIONS))["reveal_accuracy"]
            row["a million swaps"] = f"{round(accuracy * MILLIONS)} of {MILLIONS}"
        write_json(file, row)
    return {"restarts": results["restarts"], "verdict": results["verification"]["verdict"]} | read_json(file)


def timed(name: str, seed: int, folder: Path, threads: int | None) -> dict[str, Any]:
    started = time.perf_counter()
    results = train(load_recipe(name, seed=seed), folder, overwrite=True, num_threads=threads)
    trained = time.perf_counter()
    verdict = verify_model(*load_model(folder))["verdict"]
    seconds = {"training": results["seconds"], "whole run": trained - started, "verify": time.perf_counter() - trained}
    times = {part: f"{spent:.1f} s" for part, spent in seconds.items()}
    return {"restarts": results["restarts"], "verdict": verdict} | times


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("recipes", nargs="*", default=RECIPES)
    parser.add_argument("--output_dir", type=Path, default=Path("runs/exact"))
    parser.add_argument("--num_threads", type=int)
    parser.add_argument("--times", action="store_true")
    arguments = parser.parse_args()
    measure, root = (timed, arguments.output_dir / "timed") if arguments.times else (checked, arguments.output_dir)
    rows = [
        {"recipe": name, "seed": seed} | measure(name, seed, root / name / str(seed), arguments.num_threads)
        for name, seed in itertools.product(arguments.recipes, SEEDS)
    ]
    print(table(list(rows[0]), [list(row.values()) for row in rows]))
