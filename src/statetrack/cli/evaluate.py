"""Score any causal LM on a corpus, on your own file, or on generated traces of several lengths.

statetrack eval org/deltaproduct-s5-repl org/repl-state-tracking --split test_blind_64
"""

import itertools
import logging
from argparse import Namespace
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..eval.generation.server import Server
from ..eval.generation.writer import MAX_NEW_TOKENS
from ..eval.reports.terminal import length_table, summary
from ..plugins import load_plugins
from ..settings.validation import field_names
from ..storage.files import require_absent
from . import inputs
from .flags import Parser, Result, given_fields, positive

logger = logging.getLogger(__name__)
ASKING = ("raw", "choices", "num_fewshot", "chat_template", "generate", "max_new_tokens", "predictions", "overwrite")
OF_DATA = ("dataset_config_name", "split", "max_traces", *inputs.READING, "show_wrong")
OF_SWEEP = ("task", "task_settings", "test_traces", "output_file")
OF_SERVER = [name for name in field_names(Server) if name != "name"]
OF_LOADED = ("device", "skip_too_long")
PLOT = "sweep.png"
TRACES = 100


def add_flags(parser: Parser) -> None:
    inputs.add_model_flags(parser)
    inputs.add_reading_flags(parser)
    inputs.add_trace_flags(parser, "DATA", nargs="?")
    parser.switch("raw", "Score the text as it stands, and not in the form that the model was trained on.")
    parser.switch("skip_too_long", "Count traces beyond the model's context as skipped, instead of stopping.")
    parser.flag("show_wrong", positive, "List N wrong reveals, or 20.", nargs="?", const=20, default=0, metavar="N")
    parser.switch("choices", "Also score whether the true value is the likeliest of those in play.")
    parser.flag("num_fewshot", int, "Put so many other traces before each, with their answers.", default=0, metavar="N")
    parser.switch("chat_template", "Show each trace as a conversation, in the tokenizer's template.")
    parser.flag("lengths", int, "In place of DATA, generate blind traces of these lengths, and plot.", nargs="+")
    inputs.add_task_flags(parser, "With --lengths. Default: the model's own, or else S5 swaps.")
    parser.flag("test_traces", positive, f"With --lengths, how many of each. Default: {TRACES}.")
    parser.flag("output_file", str, f"With --lengths, the plot, with a PDF beside it. Default: {PLOT}.")
    parser.switch("generate", "Ask for each reveal by itself, let the model reason, and read its final answer.")
    parser.flag("max_new_tokens", positive, f"With --generate, the limit on each reply. Default: {MAX_NEW_TOKENS}.")
    parser.flag("predictions", str, "Write a line for each reveal to this file, for compare.", metavar="FILE.jsonl")
    parser.switch("overwrite", "Replace the plot and the predictions if they exist.")
    for name in OF_SERVER:
        default = getattr(Server, name, None)
        parser.field(Server, name, f"Default: {default}." if default else "")
    parser.flag("tokenizer", str, "The served model's tokenizer, if MODEL is not its folder. It is not required.")


def run(arguments: Namespace) -> Result:
    if bool(arguments.data) == bool(arguments.lengths):
        raise InputError("give either DATA to score, or --lengths to generate traces")
    for name in OF_SWEEP if arguments.data else OF_DATA:
        if getattr(arguments, name):
            raise InputError(f"--{name} has no effect with {'DATA' if arguments.data else '--lengths'}")
    served = arguments.base_url is not None
    for name in OF_LOADED if served else [*OF_SERVER, "tokenizer"]:
        if getattr(arguments, name) not in (None, False):
            raise InputError(f"--{name} has no effect {'with' if served else 'without'} --base_url")
    if arguments.max_new_tokens and not arguments.generate:
        raise InputError("--max_new_tokens has no effect without --generate")
    if arguments.predictions:
        require_absent(Path(arguments.predictions), ".jsonl", arguments.overwrite)
    elif arguments.data and arguments.overwrite:
        raise InputError("--overwrite has no effect with DATA, unless there are --predictions")
    content, text = _score(arguments) if arguments.data else _sweep(arguments)
    for note in content["notes"]:
        logger.warning(note)
    return content, text


def _model(arguments: Namespace) -> tuple[Any, Any]:
    if arguments.base_url is None:
        return inputs.model(arguments)
    from ..eval.loading import load_tokenizer

    server = Server(arguments.model, **given_fields(arguments, Server))
    load_plugins(arguments.plugin)
    if arguments.tokenizer or Path(arguments.model, "tokenizer.json").is_file():
        return server, load_tokenizer(arguments.tokenizer or arguments.model, arguments.trust_remote_code)
    return server, None


def _asking(arguments: Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in ASKING if getattr(arguments, name) is not None}


def _score(arguments: Namespace) -> Result:
    traces = inputs.traces(arguments)
    first = next(traces)  # so that a bad file is reported before a large model is loaded

    from ..eval import score

    scores = score(
        *_model(arguments),
        itertools.chain([first], traces),
        skip_too_long=arguments.skip_too_long,
        show_wrong=arguments.show_wrong,
        **_asking(arguments),
    )
    return scores, summary(scores)


def _sweep(arguments: Namespace) -> Result:
    plot = arguments.output_file or PLOT
    require_absent(Path(plot), ".png", arguments.overwrite)

    from ..eval import sweep_lengths

    model, tokenizer = _model(arguments)
    sweep = sweep_lengths(
        model,
        tokenizer,
        arguments.lengths,
        inputs.task_settings(arguments, model),
        traces=arguments.test_traces or TRACES,
        output_file=plot,
        **_asking(arguments),
    )
    return sweep, f"{length_table(sweep['tests'])}\n\nThe traces are {sweep['config']}, and the plot is {plot}."
