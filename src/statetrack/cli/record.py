"""Run a Python script of your own, and write its execution as marked text. This runs the script's code.

statetrack record examples/heap_sort.py --include heapq bisect --spacing 16
"""

import logging
from argparse import Namespace
from pathlib import Path

from ..errors import InputError
from ..plurals import counted
from .flags import Parser, Result, positive

logger = logging.getLogger(__name__)
SPACING = 8
STANDARD_INPUT = 0  # its descriptor


def add_flags(parser: Parser) -> None:
    parser.add_argument("script", metavar="SCRIPT", help="It runs with all your rights, and reads your standard input.")
    parser.add_argument("-m", "--module", action="store_true", help="SCRIPT is a module's name, as for python -m.")
    parser.add_argument("arguments", nargs="*", metavar="ARGUMENT", help="The script's own. Put -- before flags.")
    parser.flag("output_file", str, "A .jsonl file. Default: runs/ and the script's name.")
    parser.switch("overwrite", "Replace that file if it exists.")
    parser.flag("spacing", positive, f"The least number of lines between reveals. Default: {SPACING}.")
    parser.switch("blind", "Reveal one value only, at the end.")
    help = "Also record these modules. Those in the script's folder always are."
    parser.flag("include", str, help, nargs="+", action="extend", default=[], metavar="MODULE")
    parser.flag("max_seconds", float, "Stop the script after this time.", default=10)
    parser.flag("max_lines", positive, "Stop it after so many recorded lines.", default=10_000)
    parser.flag("seed", int, "For the choice of the variables that are revealed.", default=0)


def run(arguments: Namespace) -> Result:
    from ..dataset_scripts import record_script

    if arguments.blind and arguments.spacing:
        raise InputError("--spacing has no effect with --blind")
    name = arguments.script if arguments.module else Path(arguments.script).stem
    recording = record_script(
        arguments.script,
        arguments.output_file or Path("runs", f"{name}.jsonl"),
        arguments.arguments,
        module=arguments.module,
        stdin=STANDARD_INPUT,
        spacing=None if arguments.blind else arguments.spacing or SPACING,
        include=arguments.include,
        max_seconds=arguments.max_seconds,
        max_lines=arguments.max_lines,
        seed=arguments.seed,
        overwrite=arguments.overwrite,
    )
    if recording["ended"] != "finished" or not recording["reveals"]:
        logger.warning(recording["message"])
    sizes = f"{counted(recording['lines'], 'line')} and {counted(recording['reveals'], 'reveal')}"
    return recording, f"Recorded {sizes} in {recording['path']}."
