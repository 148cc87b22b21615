"""Build the corpus, and train, score and plot an S5 tracker.

statetrack quickstart --output_dir .
"""

from argparse import Namespace
from pathlib import Path

from ..train.quickstart import MODEL, quickstart
from .flags import Parser, Result
from .train import trained


def add_flags(parser: Parser) -> None:
    parser.flag("output_dir", str, "Where org/ goes.", default=".")
    parser.flag("seed", int, "The seed of the weights and the training traces.", default=0)
    parser.overwrite()
    parser.device()


def run(arguments: Namespace) -> Result:
    from huggingface_hub.utils import disable_progress_bars

    disable_progress_bars()  # transformers follows suit. Importing it here would hold up the corpus
    results = quickstart(
        arguments.output_dir, seed=arguments.seed, overwrite=arguments.overwrite_output_dir, device=arguments.device
    )
    return trained(results, Path(arguments.output_dir, MODEL))
