"""Build the corpus, and train, score and plot an S5 tracker.

statetrack quickstart --output_dir .
"""

from argparse import Namespace
from pathlib import Path

from ..train.quickstart import MODEL, quickstart
from .flags import Parser, Result
from .inputs import hide_loading_bars
from .train import trained


def add_flags(parser: Parser) -> None:
    parser.flag("output_dir", str, "Where org/ goes.", default=".")
    parser.flag("seed", int, "The seed of the weights and the training traces.", default=0)
    parser.overwrite()
    parser.device()


def run(arguments: Namespace) -> Result:
    hide_loading_bars()
    results = quickstart(
        arguments.output_dir, seed=arguments.seed, overwrite=arguments.overwrite_output_dir, device=arguments.device
    )
    return trained(results, Path(arguments.output_dir, MODEL))
