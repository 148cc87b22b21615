"""The traces and the model that several commands take."""

import itertools
from argparse import Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..dataset_scripts import Automaton, load_automaton
from ..dataset_scripts.task import AnySettings, changed_settings, find_task, task_of
from ..dataset_scripts.tasks.automata.files import is_deterministic
from ..dataset_scripts.tasks.built_in import as_words_of, task_for
from ..dataset_scripts.trace import Trace
from ..errors import InputError
from ..plugins import load_plugins
from .flags import Parser, parse_settings, positive

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

READING = ("trust_outputs", "prompt_field", "completion_field")


def add_trace_flags(parser: Parser, name: str, **options: Any) -> None:
    parser.add_argument("data", metavar=name, help="A file, a folder of files, a corpus or a Hub id.", **options)
    parser.flag("dataset_config_name", str, "The corpus's config.")
    parser.flag("split", str, "The corpus's split. Default: test.")
    parser.flag("max_traces", positive, "Take only the first so many.")
    add_automaton_flag(parser)


def add_automaton_flag(parser: Parser) -> None:
    parser.flag("automaton", str, "The traces' automaton: a JSON, YAML or DOT file, a built-in name, or a seed.")


def add_model_flags(parser: Parser) -> None:
    parser.add_argument("model", metavar="MODEL", help="A folder or a Hub id, of a model or of a PEFT adapter.")
    parser.device()
    parser.plugins()
    parser.trust_remote_code()


def add_reading_flags(parser: Parser) -> None:
    parser.switch("trust_outputs", "Take any Python session as it stands, with its recorded outputs as the answers.")
    parser.flag("prompt_field", str, "The field of each row that holds its prompt, or several with commas between.")
    parser.flag("completion_field", str, "The field of each row that holds its answer.")


def add_task_flags(parser: Parser, note: str) -> None:
    parser.flag("task", str, f"Generate the traces of this task. {note}")
    help = "Its settings, such as variables=3."
    parser.flag("task_settings", str, help, nargs="+", action="extend", metavar="KEY=VALUE")


def task_settings(arguments: Namespace, model: "PreTrainedModel") -> AnySettings:
    """Returns the model's own settings with those of the flags, or another task's if --task names one."""
    from ..eval.scoring.scores import own_settings

    given = parse_settings(arguments.task_settings or [], "task_settings")
    name = task_for(arguments.automaton, arguments.task)
    if arguments.automaton:
        given["automaton"] = arguments.automaton
    try:
        own = own_settings(model)
    except InputError:
        if not name:
            raise
        own = None
    task = find_task(name) if name else task_of(own)
    return changed_settings(own if own and task_of(own) is task else task.Settings(), given)


def automaton(arguments: Namespace) -> Automaton | None:
    """Returns the `m` of probabilistic traces, if the flag names one."""
    name = arguments.automaton
    return load_automaton(name) if name and not is_deterministic(name) else None


def traces(arguments: Namespace) -> Iterator[Trace]:
    from ..dataset_scripts import read_traces

    every = read_traces(
        arguments.data,
        config=arguments.dataset_config_name,
        split=arguments.split,
        automaton=automaton(arguments),
        **{name: value for name, value in vars(arguments).items() if name in READING},
    )
    if is_deterministic(arguments.automaton):
        every = as_words_of(arguments.automaton, every)
    return itertools.islice(every, arguments.max_traces)


def model(arguments: Namespace) -> tuple["PreTrainedModel", "PreTrainedTokenizerBase"]:
    from ..eval import load_model
    from ..modeling.backbone import CausalLM
    from ..train.loop.machine import choose_device
    from ..train.loop.small_models import is_faster_on_cpu

    hide_loading_bars()
    load_plugins(arguments.plugin)
    device = choose_device(arguments.device)
    loaded, tokenizer = load_model(arguments.model, trust_remote_code=arguments.trust_remote_code)
    if not arguments.device and isinstance(loaded, CausalLM) and is_faster_on_cpu(loaded.num_parameters()):
        return loaded, tokenizer
    return loaded.to(device), tokenizer


def hide_loading_bars() -> None:
    import transformers

    transformers.logging.disable_progress_bar()
