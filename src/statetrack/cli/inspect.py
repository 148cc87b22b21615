"""Show how a trained model tracks state, as one HTML page and as JSON.

statetrack inspect org/deltaproduct-s5-repl examples/session.txt --output_file runs/inspection.html
"""

import itertools
import logging
from argparse import Namespace

from ..errors import InputError
from ..eval.reports.terminal import length_table
from . import inputs
from .flags import Parser, Result, positive

logger = logging.getLogger(__name__)


def add_flags(parser: Parser) -> None:
    inputs.add_model_flags(parser)
    inputs.add_reading_flags(parser)
    inputs.add_trace_flags(parser, "TRACE", nargs="?")
    parser.flag("output_file", str, "The page. The JSON goes beside it.", default="inspection.html")
    parser.switch("overwrite", "Replace those files if they exist.")
    parser.flag("lengths", positive, "Of the blind traces. Default: 8 to 2048, or to 128 with attention.", nargs="+")
    parser.flag("ablation_length", positive, "Of the blind traces on which heads are ablated.", default=32)
    parser.flag("test_traces", positive, "For each accuracy.", default=100)


def run(arguments: Namespace) -> Result:
    given = list(itertools.islice(inputs.traces(arguments), 2)) if arguments.data else []
    if not given and (arguments.split or arguments.dataset_config_name or arguments.max_traces):
        raise InputError("--split, --dataset_config_name and --max_traces have no effect without a TRACE")
    if len(given) > 1:
        raise InputError(f"the page shows one trace, and {arguments.data} has more; --max_traces 1 takes the first")

    from ..eval import inspect_model

    findings = inspect_model(
        *inputs.model(arguments),
        arguments.output_file,
        *given,
        lengths=arguments.lengths or (),
        ablation_length=arguments.ablation_length,
        traces=arguments.test_traces,
        automaton=inputs.automaton(arguments),
        overwrite=arguments.overwrite,
    )
    for note in findings["trace"]["notes"] + findings["notes"]:
        logger.warning(note)
    scores = f"{length_table(findings['by_length'])}\n\n" if findings["by_length"] and findings["blind"] else ""
    return findings, f"{scores}The page is {arguments.output_file}, and its figures are beside it as JSON."
