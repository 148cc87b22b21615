"""python benchmarks/quickstart_seeds.py [OUTPUT_DIR]

Trains the quickstart's recipe on five seeds, and prints blind accuracy on random swaps and on swaps that repeat.
"""

import itertools
import sys
from pathlib import Path

from statetrack.dataset_scripts import TraceSettings, stream_traces
from statetrack.eval import load_model, score
from statetrack.eval.reports.terminal import table
from statetrack.train import load_recipe, train

PERIODS = (1, 2, 3)


def row(seed: int, folder: Path) -> tuple[object, ...]:
    recipe = load_recipe("quickstart", seed=seed)
    accuracies = [test["reveal_accuracy"] for test in train(recipe, folder, resume=True)["tests"]]
    model, tokenizer = load_model(str(folder))
    for period in PERIODS:
        traces = stream_traces(TraceSettings(length=64, spacing=None, period=period), split="test")
        accuracies.append(score(model, tokenizer, itertools.islice(traces, recipe.test_traces))["reveal_accuracy"])
    return seed, *(f"{accuracy:.3f}" for accuracy in accuracies)


def main() -> None:
    output_dir = Path(sys.argv[1] if sys.argv[1:] else "runs/quickstart-seeds")
    rows = [row(seed, output_dir / str(seed)) for seed in range(5)]
    lengths = map(str, load_recipe("quickstart").test_lengths)
    print(table(("seed", *lengths, *(f"64, period {period}" for period in PERIODS)), rows))


if __name__ == "__main__":
    main()
