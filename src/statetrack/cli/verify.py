"""Prove a model right on every trace of its task, or find a short trace that it gets wrong.

statetrack verify org/deltaproduct-s5-repl --output_file runs/counterexample.txt
"""

import logging
from argparse import Namespace
from pathlib import Path

from ..errors import InputError, first_line
from ..eval.reports.terminal import verdict_text
from ..storage.model_files import verified_files
from . import inputs
from .flags import Parser, Result, positive

logger = logging.getLogger(__name__)


def add_flags(parser: Parser) -> None:
    inputs.add_model_flags(parser)
    inputs.add_task_flags(parser, "Default: the model's own, or else S5 swaps.")
    inputs.add_automaton_flag(parser)
    parser.flag("max_length", positive, "Of the traces in the hunt. Default: 8192, or 512 with attention.")
    parser.flag("max_tokens", positive, "About how many the hunt may score. Default: 2 million.")
    parser.flag("output_file", str, "Write a counterexample here: a .jsonl file, or .txt for a transcript.")
    parser.switch("overwrite", "Replace that file if it exists.")
    parser.flag("card", bool, "Record the verdict on a run's own task in its card and results.", default=True)


def run(arguments: Namespace) -> Result:
    from ..eval import verify_model
    from ..model_cards.verdicts import record_verdict, takes_verdict

    folder = Path(arguments.model)
    is_own_task = not (arguments.task or arguments.task_settings or arguments.automaton)
    verified = verified_files(folder) if arguments.card and is_own_task and takes_verdict(folder) else None
    model, tokenizer = inputs.model(arguments)
    found = verify_model(
        model,
        tokenizer,
        inputs.task_settings(arguments, model),
        max_length=arguments.max_length,
        max_tokens=arguments.max_tokens,
        output_file=arguments.output_file,
        overwrite=arguments.overwrite,
    )
    try:
        if verified and record_verdict(folder, found, verified):
            logger.info("The card in %s now has this verdict.", arguments.model)
    except (OSError, InputError) as error:
        logger.warning("The verdict is not in the card: %s", first_line(error))
    return found, verdict_text(found)
