"""Print the exact probabilities at each reveal of a probabilistic trace.

statetrack belief examples/unobserved.txt --plot runs/belief.png
"""

import itertools
from argparse import Namespace
from pathlib import Path
from typing import Any

from ..dataset_scripts import beliefs
from ..errors import InputError
from ..eval.reports.terminal import belief_lines
from ..storage.files import require_absent
from . import inputs
from .flags import Parser, Result


def add_flags(parser: Parser) -> None:
    inputs.add_trace_flags(parser, "FILE")
    parser.flag("plot", str, "Draw the exact belief over time as a heat map, in this PNG file.")
    parser.switch("overwrite", "Replace that file if it exists.")
    parser.flag("tracker", str, "Or joint, joint_gain, marginal or marginal_renormalised.", default="exact")
    parser.flag("precision", str, "Of the tracker's state: fp16, bf16, fp32 or fp64.", default="fp64")


def run(arguments: Namespace) -> Result:
    if arguments.plot:
        require_absent(Path(arguments.plot), ".png", arguments.overwrite)
    traces = inputs.traces(arguments)
    first: Any = next(traces)
    results: list[dict[str, Any]] = []
    for trace in itertools.chain([first], traces):
        if arguments.plot and results:
            raise InputError(f"--plot draws one trace, and {arguments.data} has more; --max_traces 1 takes the first")
        reveals = beliefs(trace, tracker=arguments.tracker, precision=arguments.precision)
        results.append({"source": trace.source, "reveals": reveals})
    if arguments.plot:
        from ..eval.reports.belief_map import plot_belief

        plot_belief(first, Path(arguments.plot))
    if len(results) == 1:
        return {"reveals": reveals}, belief_lines(reveals)
    return {"traces": results}, "\n\n".join(f"{each['source']}\n{belief_lines(each['reveals'])}" for each in results)
