"""The traces and the model that several commands take."""

import itertools
from argparse import Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..dataset_scripts import Automaton, load_automaton
from ..dataset_scripts.built_in import DEFAULT_TASK
from ..dataset_scripts.task import AnySettings, find_task, settings_from
from ..dataset_scripts.trace import Trace
from ..plugins import load_plugins
from .flags import Parser, parse_settings, positive

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase


def add_trace_flags(parser: Parser, name: str, **options: Any) -> None:
    parser.add_argument("data", metavar=name, help="A file, a folder of files, a corpus or a Hub id.", **options)
    parser.flag("dataset_config_name", str, "The corpus's config.")
    parser.flag("split", str, "The corpus's split. Default: test.")
    parser.flag("max_traces", positive, "Take only the first so many.")
    parser.flag("automaton", str, "The m of the traces: a JSON or YAML file, or the seed of a random one.")


def add_model_flags(parser: Parser) -> None:
    parser.add_argument("model", metavar="MODEL", help="A folder or a Hub id, of a model or of a PEFT adapter.")
    parser.device()
    parser.plugins()
    parser.trust_remote_code()


def add_trust_outputs(parser: Parser) -> None:
    parser.switch("trust_outputs", "Take any Python session as it stands, with its recorded outputs as the answers.")


def add_task_flags(parser: Parser, note: str) -> None:
    parser.flag("task", str, f"Generate the traces of this task. {note}")
    help = "Its settings, such as variables=3."
    parser.flag("task_settings", str, help, nargs="+", action="extend", metavar="KEY=VALUE")


def _run_plugins(arguments: Namespace) -> None:
    """Runs each file once, however often this is called."""
    files, arguments.plugin = arguments.plugin, []
    load_plugins(files)


def task_settings(arguments: Namespace) -> AnySettings:
    """Returns the settings that the task's flags give, or None if there are none."""
    if not (arguments.task or arguments.task_settings):
        return None
    _run_plugins(arguments)
    given = parse_settings(arguments.task_settings or [], "task_settings")
    return settings_from(find_task(arguments.task or DEFAULT_TASK.name), given)


def automaton(arguments: Namespace) -> Automaton | None:
    return load_automaton(arguments.automaton) if arguments.automaton else None


def traces(arguments: Namespace) -> Iterator[Trace]:
    from ..dataset_scripts import read_traces

    every = read_traces(
        arguments.data,
        config=arguments.dataset_config_name,
        split=arguments.split,
        automaton=automaton(arguments),
        trust_outputs=getattr(arguments, "trust_outputs", False),
    )
    return itertools.islice(every, arguments.max_traces)


def model(arguments: Namespace) -> tuple["PreTrainedModel", "PreTrainedTokenizerBase"]:
    from ..eval import load_model
    from ..train.machine import choose_device

    hide_loading_bars()
    _run_plugins(arguments)
    device = choose_device(arguments.device)
    loaded, tokenizer = load_model(arguments.model, trust_remote_code=arguments.trust_remote_code)
    return loaded.to(device), tokenizer


def hide_loading_bars() -> None:
    import transformers

    transformers.logging.disable_progress_bar()
