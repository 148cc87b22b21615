"""python benchmarks/sweeps.py [OUTPUT_DIR]

Trains the recipe a5-fixed-point on three seeds, on one thread, and scores each model with fewer and with more sweeps.
Each cell is blind accuracy, and in brackets the largest residual on one word. It resumes.
"""

import itertools
import sys
from pathlib import Path

from transformers import AutoModelForCausalLM, AutoTokenizer

from statetrack.dataset_scripts import WordSettings, stream_traces
from statetrack.dataset_scripts.encoding import Encoder
from statetrack.eval import score
from statetrack.eval.inspection.probes import residual
from statetrack.eval.reports.terminal import table
from statetrack.train import load_recipe, train

SEEDS, WORDS = range(3), 1000
CASES = [(16, sweeps) for sweeps in (2, 4, 8, 12, 16, 20, 24)] + [(50, 24), (50, 80)]


def cell(folder: Path, length: int, sweeps: int) -> str:
    model = AutoModelForCausalLM.from_pretrained(folder, num_sweeps=sweeps)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    words = stream_traces(WordSettings("A5", length, spacing=None), split=f"test_blind_{length}")
    words = list(itertools.islice(words, WORDS))
    left = residual(model, Encoder(tokenizer)(words[0]).ids[:-1])
    return f"{score(model, tokenizer, words)['reveal_accuracy']:.3f} ({left:.2f})"


def main() -> None:
    folders = [Path(sys.argv[1] if sys.argv[1:] else "runs/sweeps", str(seed)) for seed in SEEDS]
    recipes = [load_recipe("a5-fixed-point", seed=seed) for seed in SEEDS]
    runs = [train(*each, resume=True, num_threads=1) for each in zip(recipes, folders, strict=True)]
    rows = [(*case, *(cell(folder, *case) for folder in folders)) for case in CASES]
    print(table(("length", "most sweeps", *(f"seed {seed}" for seed in SEEDS)), rows))
    print("Seconds of training:", *(round(run["seconds"]) for run in runs))


if __name__ == "__main__":
    main()
