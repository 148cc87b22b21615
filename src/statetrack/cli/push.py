"""Publish a model, a corpus or the metric on the Hub, in one commit.

statetrack push org/deltaproduct-s5-repl your-name/deltaproduct-s5-repl --dry_run
"""

from argparse import Namespace
from pathlib import Path

from ..eval import METRIC_PATH
from ..eval.reports.terminal import table
from .flags import Parser, Result


def add_flags(parser: Parser) -> None:
    parser.add_argument("folder", metavar="FOLDER", help="A model's or a corpus's folder, or the word metric.")
    parser.add_argument("repo_id", metavar="REPO_ID", help="Such as your-name/its-name.")
    parser.flag("private", bool, "Make a new repository private, or public. Default: as the Hub would.")
    parser.switch("dry_run", "List what would go, and send nothing.")


def run(arguments: Namespace) -> Result:
    from ..model_cards import push

    folder = METRIC_PATH if arguments.folder == "metric" and not Path("metric").exists() else arguments.folder
    result = push(folder, arguments.repo_id, private=arguments.private, dry_run=arguments.dry_run)
    files = table(("file", "bytes"), [(name, f"{size:,}") for name, size in result["files"].items()])
    dry = f"These would go to the {result['repo_type']} {result['repo_id']}. Nothing was sent."
    return result, f"{files}\n\n{dry if arguments.dry_run else 'Published: ' + result['url']}"
