"""What each command does: a thin layer between parsed arguments and one documented function."""

import contextlib
import dataclasses
import itertools
import json
import logging
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers

from .dataset_scripts import beliefs, build_corpus, load_automaton, read_traces
from .dataset_scripts.builder import BUILDERS
from .dataset_scripts.traces import Trace
from .errors import InputError, StateTrackError, first_line
from .eval import METRIC_PATH, inspect_model, load_model, score
from .eval.belief_map import plot_belief
from .eval.report import belief_lines, length_table, summary, table
from .files import require_absent
from .mixer_files import load_mixer_files
from .model_cards.publishing import check_can_push, push
from .modeling.exchange import convert
from .train import Recipe, load_recipe, quickstart, redraw_study, run_study, train
from .train.first_run import MODEL
from .train.recipe import default_recipe, override
from .train.results import PLOT
from .train.run_folder import RunFolder
from .train.study.report import results_table
from .yaml_files import parse_yaml

logger = logging.getLogger("statetrack")
Result = tuple[dict[str, Any], str]  # for --json, and for people


def _is_first_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def run(arguments: Namespace) -> int:
    transformers.logging.disable_progress_bar()
    first_process, handler = _is_first_process(), logging.StreamHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO if first_process else logging.ERROR)
    try:
        with contextlib.redirect_stdout(sys.stderr):  # standard output is for the result alone
            content, text = COMMANDS[arguments.command](arguments)
    except (StateTrackError, OSError) as error:
        print(f"statetrack: error: {first_line(error)}", file=sys.stderr)
        return 1
    finally:
        logger.removeHandler(handler)
    if first_process:
        try:
            print(json.dumps(content, indent=2) if arguments.json else text, flush=True)
        except BrokenPipeError:  # as under `| head`; Python would try to flush once more on the way out
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


def _trained(results: dict[str, Any], folder: Path) -> Result:
    text = f"Trained for {results['steps']:,} steps in {results['seconds']:.0f} s. The model is in {folder}."
    if results["tests"]:
        text = f"{length_table(results['tests'])}\n\n{text}\nThe plot is {folder / PLOT}."
    return results, text


def _quickstart(arguments: Namespace) -> Result:
    results = quickstart(arguments.output_dir, seed=arguments.seed, overwrite=arguments.overwrite_output_dir)
    return _trained(results, Path(arguments.output_dir, MODEL))


def _train(arguments: Namespace) -> Result:
    load_mixer_files(arguments.mixer_file)
    names = [each.name for each in dataclasses.fields(Recipe)]
    overrides = {name: getattr(arguments, name) for name in names if getattr(arguments, name) is not None}
    if "model" in overrides:
        overrides["model"] = dict(map(_setting, overrides["model"]))
    for name in overrides.keys() & {"curriculum", "spaced_tests"}:
        overrides[name] = parse_yaml(overrides[name], f"--{name}")

    name = arguments.recipe or default_recipe(overrides)
    folder = RunFolder(Path(arguments.output_dir or Path("runs", Path(name).stem)))
    if arguments.resume and folder.started and not arguments.recipe:
        recipe = override(folder.recipe(), overrides)
    else:
        recipe = load_recipe(name, **overrides)
        if dropped := load_recipe(name).model.keys() - recipe.model.keys():
            logger.info("The recipe's %s does not apply to %s.", ", ".join(sorted(dropped)), recipe.model_type)
    repo_id = arguments.hub_model_id or folder.path.resolve().name
    if arguments.push_to_hub:
        check_can_push(repo_id, private=arguments.hub_private_repo)
    elif arguments.hub_model_id or arguments.hub_private_repo is not None:
        raise InputError("--hub_model_id and --hub_private_repo have no effect without --push_to_hub")
    results = train(
        recipe,
        folder.path,
        resume=arguments.resume,
        overwrite=arguments.overwrite_output_dir,
        report_to=arguments.report_to,
        num_threads=arguments.num_threads,
        trust_remote_code=arguments.trust_remote_code,
    )
    if arguments.push_to_hub and _is_first_process():
        logger.info("The model is saved in %s. Publishing it.", folder.path)
        logger.info("Published: %s", push(folder.path, repo_id, private=arguments.hub_private_repo)["url"])
    return _trained(results, folder.path)


def _setting(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--model takes KEY=VALUE, not {text!r}")
    return key, parse_yaml(value, f"--model {key}")


def _data(arguments: Namespace) -> Result:
    (builder,) = (each for each in BUILDERS.values() if arguments.corpus in (each.KIND, each.NAME))
    names = {each.name for kind in BUILDERS for each in dataclasses.fields(kind)}
    options = {name: value for name, value in vars(arguments).items() if name in names and value is not None}
    folder = arguments.output_dir or f"org/{builder.NAME}"
    manifest = build_corpus(
        folder,
        builder.settings_for(options),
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


def _traces(arguments: Namespace) -> Iterator[Trace]:
    automaton = load_automaton(arguments.automaton) if arguments.automaton else None
    traces = read_traces(
        arguments.data, config=arguments.dataset_config_name, split=arguments.split, automaton=automaton
    )
    return itertools.islice(traces, arguments.max_traces)


def _belief(arguments: Namespace) -> Result:
    if arguments.plot:
        require_absent(Path(arguments.plot), ".png", arguments.overwrite)
    traces = _traces(arguments)
    results: list[dict[str, Any]] = []
    first = next(traces)
    for trace in itertools.chain([first], traces):
        if arguments.plot and results:
            raise InputError(f"--plot draws one trace, and {arguments.data} has more; --max_traces 1 takes the first")
        reveals = beliefs(trace, tracker=arguments.tracker, precision=arguments.precision)
        results.append({"source": trace.source, "reveals": reveals})
    if arguments.plot:
        plot_belief(first, Path(arguments.plot))
    if len(results) == 1:
        return {"reveals": reveals}, belief_lines(reveals)
    return {"traces": results}, "\n\n".join(f"{each['source']}\n{belief_lines(each['reveals'])}" for each in results)


def _model(arguments: Namespace) -> tuple[transformers.PreTrainedModel, transformers.PreTrainedTokenizerBase]:
    load_mixer_files(arguments.mixer_file)
    model, tokenizer = load_model(arguments.model, trust_remote_code=arguments.trust_remote_code)
    device = arguments.device or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return model.to(device), tokenizer
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"cannot use the device {device}: {first_line(error)}") from None


def _eval(arguments: Namespace) -> Result:
    traces = _traces(arguments)
    first = next(traces)  # so that a bad file is reported before a large model is loaded
    scores = score(
        *_model(arguments),
        itertools.chain([first], traces),
        raw=arguments.raw,
        skip_too_long=arguments.skip_too_long,
        show_wrong=arguments.show_wrong,
    )
    for note in scores["notes"]:
        logger.warning(note)
    return scores, summary(scores)


def _inspect(arguments: Namespace) -> Result:
    given = list(itertools.islice(_traces(arguments), 2)) if arguments.data else []
    if not given and (arguments.split or arguments.dataset_config_name or arguments.max_traces):
        raise InputError("--split, --dataset_config_name and --max_traces have no effect without a TRACE")
    if len(given) > 1:
        raise InputError(f"the page shows one trace, and {arguments.data} has more; --max_traces 1 takes the first")
    findings = inspect_model(
        *_model(arguments),
        arguments.output_file,
        *given,
        lengths=arguments.lengths or (),
        ablation_length=arguments.ablation_length,
        traces=arguments.test_traces,
        automaton=load_automaton(arguments.automaton) if arguments.automaton else None,
        overwrite=arguments.overwrite,
    )
    scores = f"{length_table(findings['by_length'])}\n\n" if findings["by_length"] and findings["blind"] else ""
    return findings, f"{scores}The page is {arguments.output_file}, and its figures are beside it as JSON."


def _study(arguments: Namespace) -> Result:
    folder = Path(arguments.output_dir or Path("runs", Path(arguments.study).stem))
    if arguments.redraw:
        results = redraw_study(folder)
    else:
        options = {"models": arguments.models, "jobs": arguments.jobs, "shard": tuple(arguments.shard)}
        results = run_study(arguments.study, folder, mixer_files=arguments.mixer_file, **options)
    return results, f"{results_table(results)}\n\nThe results and figures are in {folder}."


def _convert(arguments: Namespace) -> Result:
    result = convert(arguments.source, arguments.target, to=arguments.to, overwrite=arguments.overwrite_output_dir)
    return result, f"Wrote a model of type {result['model_type']} to {arguments.target}."


def _push(arguments: Namespace) -> Result:
    folder = METRIC_PATH if arguments.folder == "metric" and not Path("metric").exists() else arguments.folder
    result = push(folder, arguments.repo_id, private=arguments.private, dry_run=arguments.dry_run)
    files = table(("file", "bytes"), [(name, f"{size:,}") for name, size in result["files"].items()])
    dry = f"These would go to the {result['repo_type']} {result['repo_id']}. Nothing was sent."
    return result, f"{files}\n\n{dry if arguments.dry_run else 'Published: ' + result['url']}"


COMMANDS = {
    "quickstart": _quickstart,
    "train": _train,
    "data": _data,
    "eval": _eval,
    "belief": _belief,
    "study": _study,
    "inspect": _inspect,
    "convert": _convert,
    "push": _push,
}
