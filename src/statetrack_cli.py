"""The command line's arguments. They live outside the package so that --help need not wait for transformers."""

import argparse
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any, NoReturn, get_args

PROBLEMS = "a group such as S5, A5, Z60 or D4, or parity, arithmetic or brackets"
# The fields of a recipe that are flags too: name, type and help.
RECIPE_FLAGS: list[tuple[str, Any, str]] = [
    ("model_type", str, "the architecture, such as deltanet, deltaproduct or transformer"),
    ("tokenizer", str, "syntax, pfsa or character"),
    ("model_name_or_path", str, "fine-tune this causal LM, with its own tokenizer"),
    ("task", str, "repl, pfsa for traces with unobserved actions, or word_problem"),
    ("variables", int, "the n of S_n"),
    ("commands", str, "swaps or permutations"),
    ("digits", int, "the most digits in a start value"),
    ("repeats", bool, "let start values repeat"),
    ("random_spacing", bool, "draw each gap between reveals at random"),
    ("swap_probabilities", list[float], "pfsa: each swap draws one of these; 1 is an ordinary swap"),
    ("random_start", bool, "pfsa: start from random digits, and not from 0, 1, 2..."),
    ("automaton", str, "pfsa: a JSON or YAML file, or the seed of a random automaton"),
    ("problem", str, f"word_problem: {PROBLEMS}"),
    ("generators", bool, "word_problem: draw the input from the group's generators alone"),
    ("advance_at", float, "the running reveal accuracy that ends a stage of the curriculum"),
    ("max_stage_steps", int, "end a stage after this many steps in any case"),
    ("dataset_name", str, "train on this stored corpus: a folder or a Hub id"),
    ("dataset_config_name", str, "its config"),
    ("train_file", str, "train on this file or folder of transcripts"),
    ("validation_file", str, "validate on this one"),
    ("loss", str, "next_token or reveals"),
    ("gate_sparsity", float, "while a stage that is learnt lasts out its min_steps, shut gates with this weight"),
    ("gate_penalty", float, "in the last stage, pull β to its ends and the write gate to 0 with this weight"),
    ("logit_penalty", float, "in the last stage, pull the logits to a fixed margin with this weight"),
    ("seed", int, "for the weights and the training traces"),
    ("max_train_steps", int, "optimiser steps in all"),
    ("tokens_per_step", int, "the global batch, over all processes"),
    ("optimizer", str, "adamw or muon"),
    ("learning_rate", float, "the peak rate"),
    ("weight_decay", float, "on matrices"),
    ("dropout", bool, "keep a pretrained model's dropout"),
    ("num_warmup_steps", int, "of linear warm-up"),
    ("cooldown", float, "the last share of the steps, over which the rate falls to zero"),
    ("cooldown_power", float, "1 falls linearly, and 2 spends longer at low rates"),
    ("max_grad_norm", float, "gradients are clipped to this"),
    ("gradient_accumulation_steps", int, "cut each process's batch into this many parts, to save memory"),
    ("gradient_checkpointing", bool, "recompute activations, to save memory"),
    ("logging_steps", int, "steps between lines of the metrics file"),
    ("eval_steps", int, "steps between validations"),
    ("checkpointing_steps", int, "steps between checkpoints"),
    ("validation_traces", int, "the most traces in a validation set"),
    ("test_traces", int, "blind traces at each test length"),
    ("test_lengths", list[int], "the lengths of the final blind tests"),
    ("test_floor", float, "skip the longer blind tests once one scores below this"),
    ("spaced_tests", str, "further tests in YAML, each a length and a spacing: '[[64, 4], [64, 16]]'"),
]
CORPORA = {"repl": "repl-state-tracking", "pfsa": "pfsa-state-tracking", "word_problem": "word-problems"}
OVERWRITE = ("overwrite_output_dir", None, "replace what an earlier call wrote there")
MIXER = ("mixer_file", str, "first run this Python file, which registers a mixer of your own")
TRUST = ("trust_remote_code", None, "run the code that comes with the model")


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")

    def flag(self, name: str, kind: Any, help: str, **options: Any) -> None:
        """`kind` is a type, a list of one, or None for a switch. Dashes are accepted for underscores."""
        if kind is None:
            options |= {"action": "store_true"}
        elif kind is bool:
            options |= {"action": argparse.BooleanOptionalAction}
        else:
            options |= {"type": get_args(kind)[0], "nargs": "*"} if get_args(kind) else {"type": kind}
        if default := options.get("default"):
            help += f" (default: {' '.join(map(str, default)) if isinstance(default, list) else default})"
        self.add_argument(f"--{name}", help=help, **options)
        if "_" in name:
            hidden: dict[str, Any] = options | {"default": argparse.SUPPRESS}
            self.add_argument(f"--{name.replace('_', '-')}", dest=name, help=argparse.SUPPRESS, **hidden)


def quickstart(parser: Parser) -> None:
    """Build the corpus, and train, score and plot an S5 tracker.

    statetrack quickstart --output_dir .
    """
    parser.flag("output_dir", str, "where org/ goes", default=".")
    parser.flag("seed", int, "for the weights and the training traces", default=0)
    parser.flag(*OVERWRITE)


def train(parser: Parser) -> None:
    """Train a model. Flags override the recipe.

    statetrack train --model_type deltanet --model allow_neg_eigval=false --output_dir runs/positive
    """
    parser.flag("recipe", str, "a built-in name or a YAML file (default: s5-swaps, or fine-tune for a loaded model)")
    parser.flag("output_dir", str, "where the model goes (default: runs/RECIPE)")
    parser.flag("resume", None, "continue the run in the output folder, if there is one")
    parser.flag(*OVERWRITE)
    parser.flag("model", str, "settings, such as hidden_size=128", nargs="+", action="extend", metavar="KEY=VALUE")
    parser.flag("curriculum", str, "stages in YAML, such as '[{length: 4, spacing: 1}, {length: 16, spacing: 4}]'")
    for name, kind, text in RECIPE_FLAGS:
        parser.flag(name, kind, text)
    parser.flag("report_to", str, "Accelerate's trackers, such as tensorboard or wandb", nargs="+", default=[])
    parser.flag("push_to_hub", None, "publish the finished model")
    parser.flag("hub_model_id", str, "as this repository (default: the output folder's name)")
    parser.flag("hub_private_repo", bool, "make a new repository private, or public (default: as the Hub decides)")
    parser.flag("num_threads", positive, "CPU threads for each process")
    parser.flag(*MIXER, action="append", default=[])
    parser.flag(*TRUST)


def data(parser: Parser) -> None:
    """Build a corpus as a Hub-ready folder.

    statetrack data repl --variables 4 --commands swaps --output_dir org/s4
    """
    parser.add_argument("corpus", choices=[*CORPORA, *CORPORA.values()], metavar="CORPUS", help=", ".join(CORPORA))
    parser.flag("output_dir", str, "where the corpus goes (default: org/ and the corpus's full name)")
    parser.flag("variables", int, "one config for each n of S_n (default: 5 and 3)", nargs="+")
    parser.flag("commands", str, "repl: and for each of these (default: swaps and permutations)", nargs="+")
    parser.flag("length", int, "commands in a trace (default: 64; 16 for pfsa, 32 for word_problem)")
    parser.flag("spacing", int, "commands between reveals (default: 8, or 1 for pfsa)")
    parser.flag("random_spacing", bool, "draw each gap from 0 to twice the spacing (default: only for pfsa)")
    parser.flag("digits", int, "repl: the most digits in a start value (default: 1)")
    parser.flag("repeats", bool, "repl: let start values repeat")
    parser.flag("full_spacing", positive, "pfsa: commands between full reveals, in the configs with them (default: 8)")
    parser.flag("swap_probabilities", list[float], "pfsa: each swap draws one of these (default: 0.25 0.5 0.75 1)")
    parser.flag("random_start", bool, "pfsa: start from random digits, and not from 0, 1, 2...")
    parser.flag("automaton", str, "pfsa: only this automaton, from a JSON or YAML file or from a seed")
    parser.flag("problem", str, f"word_problem: one config for each of these: {PROBLEMS}", nargs="+")
    parser.flag("generators", bool, "word_problem: draw the input from the group's generators alone")
    parser.flag("csv", None, "word_problem: also write each split as CSV, with the header seed,input,target")
    parser.flag("train_traces", positive, "in the train split", default=10_000)
    parser.flag("test_traces", positive, "in each other split", default=500)
    parser.flag("seed", int, "for the traces", default=0)
    parser.flag(*OVERWRITE)


def traces(parser: Parser, name: str, **options: Any) -> None:
    parser.add_argument("data", metavar=name, help="a file, a folder of files, a corpus or a Hub id", **options)
    parser.flag("dataset_config_name", str, "the corpus's config")
    parser.flag("split", str, "the corpus's split (default: test)")
    parser.flag("max_traces", positive, "take only the first so many")
    parser.flag("automaton", str, "the m of the traces: a JSON or YAML file, or the seed of a random one")


def loading(parser: Parser) -> None:
    parser.flag("device", str, "such as cpu or cuda (default: cuda if there is one)")
    parser.flag(*MIXER, action="append", default=[])
    parser.flag(*TRUST)


def evaluate(parser: Parser) -> None:
    """Score any causal LM on a corpus or on your own file.

    statetrack eval org/deltaproduct-s5-repl org/repl-state-tracking --split test_blind_64
    """
    parser.add_argument("model", metavar="MODEL", help="a folder or a Hub id")
    traces(parser, "DATA")
    parser.flag("raw", None, "score the text as it stands, and not in the form that the model was trained on")
    parser.flag("skip_too_long", None, "count traces beyond the model's context as skipped, instead of stopping")
    parser.flag("show_wrong", positive, "list N wrong reveals, or 20", nargs="?", const=20, default=0, metavar="N")
    loading(parser)


def inspect(parser: Parser) -> None:
    """Show how a trained model tracks state, as one HTML page and as JSON.

    statetrack inspect org/deltaproduct-s5-repl examples/session.txt --output_file runs/inspection.html
    """
    parser.add_argument("model", metavar="MODEL", help="a folder or a Hub id")
    traces(parser, "TRACE", nargs="?")
    parser.flag("output_file", str, "the page; the JSON goes beside it", default="inspection.html")
    parser.flag("overwrite", None, "replace those files if they exist")
    parser.flag("lengths", positive, "of the blind traces (default: 8 to 2048, or to 128 with attention)", nargs="+")
    parser.flag("ablation_length", positive, "of the blind traces on which heads are ablated", default=32)
    parser.flag("test_traces", positive, "for each accuracy", default=100)
    loading(parser)


def belief(parser: Parser) -> None:
    """Print the exact probabilities at each reveal of a probabilistic trace.

    statetrack belief examples/unobserved.txt --plot runs/belief.png
    """
    traces(parser, "FILE")
    parser.flag("plot", str, "draw the exact belief over time as a heat map, in this PNG file")
    parser.flag("overwrite", None, "replace that file if it exists")
    parser.flag("tracker", str, "or joint, joint_gain, marginal, marginal_renormalised", default="exact")
    parser.flag("precision", str, "of the tracker's state: fp16, bf16, fp32 or fp64", default="fp64")


def study(parser: Parser) -> None:
    """Run or resume a grid of training runs, and write JSON, a table and figures.

    statetrack study first-steps --models deltanet lstm
    """
    parser.add_argument("study", metavar="NAME", help="a built-in study or a YAML file")
    parser.flag("output_dir", str, "where the study goes (default: runs/NAME)")
    parser.flag("models", str, "run only these; any model_type may be added", nargs="+", default=[])
    parser.flag("jobs", positive, "cells at a time (default: one for each core)")
    parser.flag("shard", positive, "run only the I-th of N parts", nargs=2, default=[1, 1], metavar=("I", "N"))
    parser.flag("redraw", None, "train nothing, and draw the table and figures again from study.json")
    parser.flag(*MIXER, action="append", default=[])


def convert(parser: Parser) -> None:
    """Convert a checkpoint to or from flash-linear-attention, or to stock transformers.

    statetrack convert org/deltaproduct-s5-repl runs/for-fla --to fla
    """
    parser.add_argument("source", metavar="SOURCE", help="a folder or a Hub id, of statetrack or of fla")
    parser.add_argument("target", metavar="TARGET", help="the folder to write")
    parser.flag("to", str, "the target's format", required=True, choices=["statetrack", "fla", "olmo_hybrid"])
    parser.flag(*OVERWRITE)


def push(parser: Parser) -> None:
    """Publish a model, a corpus or the metric on the Hub, in one commit.

    statetrack push org/deltaproduct-s5-repl your-name/deltaproduct-s5-repl --dry_run
    """
    parser.add_argument("folder", metavar="FOLDER", help="a model's or a corpus's folder, or the word metric")
    parser.add_argument("repo_id", metavar="REPO_ID", help="such as your-name/its-name")
    parser.flag("private", bool, "make a new repository private, or public (default: as the Hub decides)")
    parser.flag("dry_run", None, "list what would go, and send nothing")


COMMANDS = {
    "quickstart": quickstart,
    "train": train,
    "data": data,
    "eval": evaluate,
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
    parser.add_argument("--version", action="version", version=version("statetrack"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, add_arguments in COMMANDS.items():
        summary, _, example = (add_arguments.__doc__ or "").partition("\n\n")
        command = commands.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=f"example:\n  {example.strip()}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        add_arguments(command)
        command.flag("json", None, "print the result as JSON, and nothing else on standard output")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    try:
        from statetrack.commands import run

        return run(arguments)
    except KeyboardInterrupt as interrupt:
        print("statetrack: interrupted", *interrupt.args, sep=": ", file=sys.stderr)
        return 130


if __name__ == "__main__":
    sys.exit(main())
