"""Find what an architecture can track: a verdict on each rung of a ladder of tasks.

statetrack probe deltanet --model allow_neg_eigval=false
statetrack probe qwen3_next
"""

import re
from argparse import Namespace
from pathlib import Path

from ..train import Recipe
from .flags import Parser, Result, parse_settings, positive
from .inputs import hide_loading_bars


def add_flags(parser: Parser) -> None:
    kinds = "Ours, as deltanet; your own mixer; a type of transformers, as hf:mamba2; or a config, folder or Hub name."
    parser.add_argument("model_type", metavar="MODEL_TYPE", help=kinds)
    parser.field(Recipe, "model", "There is one layer of each kind unless num_hidden_layers asks for more.", default=[])
    rungs = "Any of flip_flop, parity, z3, s3, a5 and s5, which are the default, and repl."
    parser.flag("rungs", str, rungs, nargs="+", default=[], metavar="RUNG")
    automaton = "Add a rung, named by the file's stem: a deterministic automaton in JSON, YAML or DOT."
    parser.flag("automaton", str, automaton, action="append", default=[], metavar="FILE")
    search = "Also search these values of a model's setting, learning_rate or weight_decay, as in 'expand=[1,2]'."
    parser.flag("search", str, search, nargs="+", action="extend", default=[], metavar="KEY=LIST")
    parser.flag("tries", positive, "The most tries on a rung. More than the default brings new seeds.")
    parser.flag("output_dir", str, "Where the probe goes, or resumes from. Default: runs/probe-MODEL_TYPE.")
    parser.overwrite()
    parser.flag("jobs", positive, "Tries at a time. Default: one for each GPU, or else for each core.")
    parser.plugins()
    parser.device()
    parser.mixed_precision()
    parser.trust_remote_code()


def run(arguments: Namespace) -> Result:
    model = parse_settings(arguments.model, "model")
    search = parse_settings(arguments.search, "search")

    from ..train import run_probe
    from ..train.experiments.ladder.report import report_text
    from ..train.experiments.ladder.subject import subject_name

    hide_loading_bars()
    name = re.sub(r"[^\w.=]+", "-", subject_name(arguments.model_type, model | search)).strip("-")
    folder = Path(arguments.output_dir or Path("runs", f"probe-{name[:200]}"))
    results = run_probe(
        arguments.model_type,
        folder,
        model=model,
        rungs=arguments.rungs,
        automata=arguments.automaton,
        search=search,
        tries=arguments.tries,
        plugins=arguments.plugin,
        jobs=arguments.jobs,
        device=arguments.device,
        mixed_precision=arguments.mixed_precision,
        overwrite=arguments.overwrite_output_dir,
        trust_remote_code=arguments.trust_remote_code,
    )
    return results, f"{report_text(results)}\n\nEvery try, the tables and the figures are in {folder}."
