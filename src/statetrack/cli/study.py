"""Run or resume a grid of training runs, and write JSON, a table and figures.

statetrack study first-steps --models deltanet lstm
"""

from argparse import Namespace
from pathlib import Path

from .flags import Parser, Result, positive


def add_flags(parser: Parser) -> None:
    parser.add_argument("study", metavar="NAME", help="A built-in study or a YAML file.")
    parser.flag("output_dir", str, "Where the study goes. Default: runs/NAME.")
    parser.flag("models", str, "Run only these. Any model_type may be added.", nargs="+", default=[])
    parser.flag("jobs", positive, "Cells at a time. Default: one for each GPU, or else for each core.")
    parser.flag("shard", positive, "Run only the I-th of N parts.", nargs=2, default=[1, 1], metavar=("I", "N"))
    parser.switch("redraw", "Train nothing, and draw the table and figures again from study.json.")
    parser.overwrite()
    parser.plugins()
    parser.device()
    parser.mixed_precision()
    parser.trust_remote_code()


def run(arguments: Namespace) -> Result:
    from ..eval.reports.tables import as_markdown
    from ..train import redraw_study, run_study
    from ..train.experiments.grid.report import study_report

    folder = Path(arguments.output_dir or Path("runs", Path(arguments.study).stem))
    if arguments.redraw:
        results = redraw_study(folder)
    else:
        results = run_study(
            arguments.study,
            folder,
            models=arguments.models,
            plugins=arguments.plugin,
            jobs=arguments.jobs,
            shard=tuple(arguments.shard),
            device=arguments.device,
            mixed_precision=arguments.mixed_precision,
            overwrite=arguments.overwrite_output_dir,
            trust_remote_code=arguments.trust_remote_code,
        )
    return results, f"{as_markdown(study_report(results).parts)}\n\nThe results and figures are in {folder}."
