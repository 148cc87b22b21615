"""The command line. Each command's flags stand beside its action, which imports what it needs only when it runs."""

import argparse
import atexit
import contextlib
import gc
import json
import logging
import os
import re
import sys
from collections.abc import Sequence

from .. import __version__
from ..errors import StateTrackError, first_line
from . import (
    automaton,
    belief,
    compare,
    convert,
    data,
    evaluate,
    inspect,
    probe,
    push,
    quickstart,
    record,
    study,
    train,
    verify,
)
from .flags import Parser, is_first_process

logger = logging.getLogger("statetrack")
OUT_OF_MEMORY = re.compile("out of memory|can't allocate memory|bad_alloc")  # on a CPU, torch has no type for it
# Each module's docstring is its summary and its example.
COMMANDS = {
    "quickstart": quickstart,
    "probe": probe,
    "automaton": automaton,
    "train": train,
    "data": data,
    "record": record,
    "eval": evaluate,
    "compare": compare,
    "verify": verify,
    "belief": belief,
    "study": study,
    "inspect": inspect,
    "convert": convert,
    "push": push,
}


def build_parser() -> Parser:
    parser = Parser(
        prog="statetrack",
        description="Find out whether a sequence model can track state.",
        epilog="example: statetrack quickstart",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in COMMANDS.items():
        summary, _, example = (module.__doc__ or "").partition("\n\n")
        command = commands.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=f"example:\n  {example.strip()}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        module.add_flags(command)
        command.switch("json", "Print the result as JSON, and nothing else on standard output.")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command, and returns its exit status."""
    arguments = build_parser().parse_args(argv)
    if argv is None:  # the process is ours. Python would search torch's million objects for garbage again and again
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    handler = logging.StreamHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO if is_first_process() else logging.ERROR)
    try:
        with contextlib.redirect_stdout(sys.stderr):  # standard output is for the result alone
            content, text = COMMANDS[arguments.command].run(arguments)
    except KeyboardInterrupt as interrupt:
        print("statetrack: interrupted", *interrupt.args, sep=": ", file=sys.stderr)
        return 130
    except (StateTrackError, OSError) as error:
        return _fail(first_line(error))
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not OUT_OF_MEMORY.search(str(error)):
            raise  # a bug, ours or a mixer's, which needs its traceback
        return _fail("out of memory; use a smaller model, shorter traces or fewer tokens_per_step")
    finally:
        logger.removeHandler(handler)
    if is_first_process():
        try:
            print(json.dumps(content, indent=2) if arguments.json else text, flush=True)
        except BrokenPipeError:  # as under `| head`; Python would try to flush once more on the way out
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


def _fail(cause: str) -> int:
    print(f"statetrack: error: {cause}", file=sys.stderr)
    return 1
