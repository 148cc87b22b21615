"""Convert a checkpoint to or from flash-linear-attention, or to stock transformers.

statetrack convert org/deltaproduct-s5-repl runs/for-fla --to fla
"""

from argparse import Namespace

from .flags import Parser, Result
from .inputs import hide_loading_bars


def add_flags(parser: Parser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="A folder or a Hub id, of statetrack or of fla.")
    parser.add_argument("target", metavar="TARGET", help="The folder to write.")
    parser.flag("to", str, "The target's format.", required=True, choices=["statetrack", "fla", "olmo_hybrid"])
    parser.overwrite()


def run(arguments: Namespace) -> Result:
    from ..modeling.exchange import convert

    hide_loading_bars()
    result = convert(arguments.source, arguments.target, to=arguments.to, overwrite=arguments.overwrite_output_dir)
    return result, f"Wrote a model of type {result['model_type']} to {arguments.target}."
