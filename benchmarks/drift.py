"""python benchmarks/drift.py [OUTPUT_DIR]

Trains `belief_rnn` on five seeds, with and without `fade_below`, on one thread. It does so with the size and schedule
of the study belief-learning, and with the shorter recipe s3-belief. The models that were trained without fading are
also scored with it. Each figure is the excess log-loss over commands 129 to 256. It resumes.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from transformers import AutoModelForCausalLM, AutoTokenizer

from statetrack.dataset_scripts import PfsaSettings, generate_trace
from statetrack.eval import score
from statetrack.eval.reports.terminal import table
from statetrack.eval.scoring.lengths import pooled
from statetrack.train import Recipe, load_recipe, train
from statetrack.train.study.grid import load_study

SEEDS, TRACES, LENGTH = range(5), 32, 256
FADING = load_recipe("s3-belief").model["fade_below"]


def late_excess(folder: Path, fade_below: float | None, adversarial: bool) -> float:
    model = AutoModelForCausalLM.from_pretrained(folder, fade_below=fade_below)
    settings = PfsaSettings(3, LENGTH, adversarial=adversarial)
    traces = [generate_trace(settings, split="test_long", index=index) for index in range(TRACES)]
    positions = score(model, AutoTokenizer.from_pretrained(folder), traces)["by_position"]
    return pooled([each for each in positions if each["commands"] > LENGTH // 2], "excess_log_loss")


def rows_of(recipe: Recipe, root: Path) -> Iterator[tuple[str, ...]]:
    for trained, scored in ((None, None), (None, FADING), (FADING, FADING)):
        folders = [root / f"{trained}-seed-{seed}" for seed in SEEDS]
        for seed, folder in zip(SEEDS, folders, strict=True):
            model = recipe.model | {"fade_below": trained}
            train(replace(recipe, seed=seed, model=model), folder, resume=True, num_threads=1)
        streams = [[late_excess(folder, scored, adversarial) for folder in folders] for adversarial in (False, True)]
        yield str(trained), str(scored), *(", ".join(f"{each:.3f}" for each in stream) for stream in streams)


def main() -> None:
    root = Path(sys.argv[1] if sys.argv[1:] else "runs/drift")
    recipes = {
        "belief-learning": load_study("belief-learning").recipe_for("s3", "belief_rnn"),
        "s3-belief": load_recipe("s3-belief"),
    }
    rows = [(name, *row) for name, recipe in recipes.items() for row in rows_of(recipe, root / name)]
    print(table(("recipe", "fade_below in training", "in scoring", "random", "adversarial"), rows))


if __name__ == "__main__":
    main()
