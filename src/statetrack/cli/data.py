"""Build a corpus as a Hub-ready folder.

statetrack data repl --variables 4 --commands swaps --output_dir org/s4
"""

from argparse import Namespace

from ..dataset_scripts.task import TASKS, check_task_settings, find_task
from ..dataset_scripts.tasks.built_in import BUILT_IN_TASKS, task_for
from ..errors import InputError, check_names
from ..eval.reports.terminal import table
from ..plugins import load_plugins
from ..train import Recipe
from ..train.recipe import TASK_FIELDS
from .flags import Parser, Result, given_fields, positive
from .train import for_tasks

ONE_CONFIG_FOR_EACH = ("variables", "commands", "problem")
SHAPE = ("length", "spacing", "full_spacing")


def add_flags(parser: Parser) -> None:
    tasks = ", ".join(sorted(TASKS))
    parser.add_argument("corpus", metavar="TASK", nargs="?", help=f"{tasks}, or a task of your own.")
    parser.flag("task", str, "Another way to give TASK. With --automaton, neither is needed.")
    parser.flag("output_dir", str, "Where the corpus goes. Default: org/ and the corpus's name.")
    parser.overwrite()
    parser.plugins()
    for name, help in (("length", "The steps in a trace."), ("spacing", "The steps between reveals.")):
        usual = ", ".join(f"{getattr(task.Settings(), name)} for {task.name}" for task in BUILT_IN_TASKS)
        parser.flag(name, int, f"{help} Default: {usual}, and otherwise as for {BUILT_IN_TASKS[0].name}.")
    parser.flag("full_spacing", positive, f"The commands between full reveals. {for_tasks('full_spacing')}")
    parser.field(Recipe, "task_settings")
    for name, owner in TASK_FIELDS.items():
        if name in ONE_CONFIG_FOR_EACH:
            parser.field(owner, name, f"Each value makes a config. {for_tasks(name)}", nargs="+")
        else:
            parser.field(owner, name, for_tasks(name))
    parser.switch("csv", "Also write each split of a word problem as CSV, with the header seed,input,target.")
    parser.flag("train_traces", positive, "The size of the split train.", default=10_000)
    parser.flag("test_traces", positive, "The size of each other split.", default=500)
    parser.flag("seed", int, "The seed of the traces.", default=0)


def run(arguments: Namespace) -> Result:
    load_plugins(arguments.plugin)
    named = task_for(arguments.automaton, arguments.corpus or arguments.task)
    if named is None or (arguments.corpus and arguments.task):
        raise InputError("name one TASK, or give an --automaton")
    task, own = find_task(named), given_fields(arguments, Recipe).get("task_settings", {})
    flat = {name: value for name in (*SHAPE, *TASK_FIELDS) if (value := getattr(arguments, name)) is not None}
    check_names(flat, ("length", "spacing", *task.recipe_fields), f"an option of the corpus {task.name}")
    check_task_settings(task, own)

    from ..dataset_scripts import build_corpus

    folder = arguments.output_dir or f"org/{task.corpus_name}"
    manifest = build_corpus(
        folder,
        task.configs(**flat, **own),
        seed=arguments.seed,
        train_traces=arguments.train_traces,
        test_traces=arguments.test_traces,
        csv=arguments.csv,
        overwrite=arguments.overwrite_output_dir,
    )
    rows = [
        (name, len(config["splits"]), sum(split["traces"] for split in config["splits"].values()))
        for name, config in manifest["configs"].items()
    ]
    return manifest, f"{table(('config', 'splits', 'traces'), rows)}\n\nThe corpus is in {folder}."
