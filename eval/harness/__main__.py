"""python -m statetrack.eval.harness --model hf --model_args pretrained=MODEL --tasks statetrack

Runs `lm_eval` with these arguments, and with statetrack's tasks and architectures known to it.
"""

import logging
import sys
from argparse import Namespace
from importlib.util import find_spec

from ...errors import StateTrackError
from .. import HARNESS_PATH
from ..loading import forbid_conversion_requests

logger = logging.getLogger(__name__)
TRANSFORMERS = ("hf", "hf-auto", "huggingface")  # the harness's names for a model that transformers runs


def adjust(arguments: Namespace) -> None:
    """Adds our tasks to the user's, and replaces the defaults that would give other figures than `statetrack eval`."""
    from lm_eval.config.evaluate_config import EvaluatorConfig

    running = arguments.command == "run"
    given = EvaluatorConfig.from_cli(arguments) if running else arguments  # which takes in any --config file
    arguments.include_path = [HARNESS_PATH, *filter(None, [given.include_path])]
    if running and given.model in TRANSFORMERS:
        arguments.model_args = {"dtype": "float32"} | given.model_args
        if str(given.batch_size).startswith("auto"):
            logger.warning("The batch size is 1, since auto tries batches that fill the model's whole context.")
            arguments.batch_size = 1


def main() -> None:
    if not find_spec("lm_eval"):
        sys.exit("statetrack: error: this needs lm-evaluation-harness: pip install 'statetrack[harness]'")
    from lm_eval._cli import HarnessCLI
    from lm_eval.utils import setup_logging

    setup_logging()
    forbid_conversion_requests()
    parser = HarnessCLI()
    arguments = parser.parse_args()
    if arguments.command:
        adjust(arguments)
    try:
        parser.execute(arguments)
    except StateTrackError as error:
        sys.exit(f"statetrack: error: {error}")


if __name__ == "__main__":
    main()
