"""Score any causal LM on a corpus or on your own file.

statetrack eval org/deltaproduct-s5-repl org/repl-state-tracking --split test_blind_64
"""

import itertools
import logging
from argparse import Namespace

from ..eval.report import summary
from . import inputs
from .flags import Parser, Result, positive

logger = logging.getLogger(__name__)


def add_flags(parser: Parser) -> None:
    inputs.add_model_flags(parser)
    inputs.add_trust_outputs(parser)
    inputs.add_trace_flags(parser, "DATA")
    parser.switch("raw", "Score the text as it stands, and not in the form that the model was trained on.")
    parser.switch("skip_too_long", "Count traces beyond the model's context as skipped, instead of stopping.")
    parser.flag("show_wrong", positive, "List N wrong reveals, or 20.", nargs="?", const=20, default=0, metavar="N")


def run(arguments: Namespace) -> Result:
    traces = inputs.traces(arguments)
    first = next(traces)  # so that a bad file is reported before a large model is loaded

    from ..eval import score

    scores = score(
        *inputs.model(arguments),
        itertools.chain([first], traces),
        raw=arguments.raw,
        skip_too_long=arguments.skip_too_long,
        show_wrong=arguments.show_wrong,
    )
    for note in scores["notes"]:
        logger.warning(note)
    return scores, summary(scores)
