"""Compare two models on the same traces, from the files that eval --predictions wrote.

statetrack compare first.jsonl second.jsonl
"""

import logging
from argparse import Namespace

from ..eval.reports.terminal import comparison_text
from .flags import Parser, Result

logger = logging.getLogger(__name__)


def add_flags(parser: Parser) -> None:
    parser.add_argument("first", metavar="A.jsonl", help="One model's predictions.")
    parser.add_argument("second", metavar="B.jsonl", help="Another's. The difference is A's accuracy less B's.")
    parser.switch("choices", "Compare the choices among the values in play, and not the models' own answers.")


def run(arguments: Namespace) -> Result:
    from ..eval import compare_predictions

    comparison = compare_predictions(arguments.first, arguments.second, choices=arguments.choices)
    for note in comparison["notes"]:
        logger.warning(note)
    return comparison, comparison_text(comparison)
