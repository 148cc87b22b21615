"""Runs or resumes a probe."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from ....errors import InputError, check_names
from ....modeling.architectures import ARCHITECTURES, BUILT_IN
from ....modeling.config import stored_settings
from ....plugins import ENTRY_POINTS, load_plugins
from ....settings.validation import require_whole
from ....settings.yaml_files import dump_yaml
from ....storage.files import claimed, has_content, remove, write_json, write_text
from ....storage.upgrades import newest
from ...loop.machine import PRECISIONS
from ...loop.small_models import default_device
from ..pool import InProcess, Worker, ready_workers, run_trials, stopped_afterwards, worker_devices
from ..store import TRIALS, Store
from .policy import RESULTS, TRIES, Ladder
from .records import ProbeResults
from .report import probe_report, read_results
from .rungs import Subject, automaton_rungs, chosen_rungs, ladder, plans, recipe_of
from .subject import checked_subject, stock_of, subject_name

logger = logging.getLogger(__name__)
MAX_TRIES = 1000
START_AGAIN = "choose another --output_dir, or pass --overwrite_output_dir"


def run_probe(
    model_type: str,
    output_dir: str | os.PathLike,
    *,
    model: Mapping[str, Any] | None = None,
    rungs: Sequence[str] = (),
    automata: Sequence[str | os.PathLike] = (),
    search: Mapping[str, list[Any]] | None = None,
    tries: int | None = None,
    plugins: Sequence[str | os.PathLike] = (),
    jobs: int | None = None,
    device: str | None = None,
    mixed_precision: str | None = None,
    overwrite: bool = False,
    trust_remote_code: bool = False,
) -> ProbeResults:
    """Finds what an architecture can track, writes the tables and figures, and returns the content of probe.json.

    Each finished try is saved, and the same call goes on from there.

    Args:
        model_type: a built-in architecture, one that `plugins` register, or a stock one: a type of transformers, a
            config.json, a model's folder or its name on the Hub. The prefix `hf:` picks the stock type of that name.
        output_dir: the probe's folder.
        model: the architecture's settings. The search leaves these alone. By default it has one layer of each kind.
        rungs: any of flip_flop, parity, z3, s3, a5, s5 and repl. By default, all but repl.
        automata: files of deterministic automata. Each adds a rung, named by its stem, in place of any of that name.
        search: further values to try, by the name of a model's setting, or learning_rate, weight_decay, optimizer or
            tokens_per_step.
        tries: how many a rung gets, for each combination in `search`. More than the default brings new seeds.
        plugins: the Python files that register mixers of your own. They are run.
        jobs: tries at a time, on one thread each. By default, one for each GPU, or else for each core.
        device: cpu, cuda for every GPU, or one device such as cuda:1. The default is as for `train`.
        mixed_precision: no, bf16 or fp16, for training alone.
        overwrite: start afresh, in place of the folder's probe.
        trust_remote_code: run the code that comes with a stock architecture's config.
    """
    root = Path(output_dir)
    own = automaton_rungs(automata, subject_name(model_type, {**(model or {}), **(search or {})}))
    chosen = chosen_rungs(rungs, own)
    check_names([mixed_precision or "no"], PRECISIONS, "a mixed_precision")
    for name, count in (("tries", tries), ("jobs", jobs)):
        require_whole(name, 1 if count is None else count, 1, MAX_TRIES)
    load_plugins(plugins)
    resuming = (root / RESULTS).is_file() and not overwrite
    before = read_results(root / RESULTS).get("stock") if resuming else None
    with stored_settings(resuming):  # `_resume` refuses any others than the stored ones
        subject, checks = checked_subject(
            model_type, model or {}, search or {}, chosen, tries, trust_remote_code, before
        )
    subject = replace(subject, plugins=[os.fspath(file) for file in plugins], mixed_precision=mixed_precision or "no")
    recipes = (recipe_of(subject, rung, plan, 1) for rung in chosen for plan in plans(subject, rung, 1))
    with stored_settings(resuming):
        devices = worker_devices(device or default_device(recipes, mixed_precision), jobs)
    results = ProbeResults(
        format_version=newest("probe"),
        name=subject_name(model_type, model or {}),
        model_type=subject.model_type,
        model=subject.model,
        search=subject.search,
        mixer_checks=checks,
        rungs={},
    )
    if subject.stock_config:
        results["stock"] = stock_of(subject, chosen[0])
    workers = _workers(subject, devices)
    with stopped_afterwards(workers), claimed(root):
        store = Store(root)
        try:
            if overwrite:
                _clear(root)
            else:
                _resume(root, results)
            policy = Ladder(subject, chosen, tries, results, store, len(workers))
        except InputError as error:
            raise InputError(f"{error}; {START_AGAIN}") from None
        write_json(root / RESULTS, results)
        if policy.wanted():
            logger.info("Probing %s, on %s.", results["name"], ", ".join(worker.device for worker in workers))
        run_trials(policy, store, workers)
        probe_report(results).write(root)
        _write_recipes(root, subject, policy)
    return results


def _workers(subject: Subject, devices: Sequence[str]) -> list[Worker]:
    """Another process knows a user's mixer only if a plug-in registers it."""
    installed = {entry.module.partition(".")[0] for entry in entry_points(group=ENTRY_POINTS)}
    names = {subject.model_type, *(subject.model.get("mixers") or [])} & ARCHITECTURES.keys() - set(BUILT_IN)
    modules = {ARCHITECTURES[name].backbone_class.mixer_class.__module__.partition(".")[0] for name in names}
    if len(devices) > 1 and (subject.plugins or modules <= installed):
        return ready_workers(devices, subject.plugins)
    if len(devices) > 1:
        logger.info("The mixer comes from no plug-in, so its tries run in this process, one at a time.")
    return [InProcess(devices[0], subject.plugins)]


def _clear(root: Path) -> None:
    """Removes the folder's probe, if it has one, and nothing else."""
    if (root / RESULTS).is_file():
        rungs = [*ladder(), *(folder.name for folder in (root / TRIES).glob("*"))]
        for name in (TRIALS, TRIES, *(f"{rung}.recipe.yaml" for rung in rungs)):
            remove(root / name)


def _resume(root: Path, results: ProbeResults) -> None:
    """Takes over the rungs of the folder's probe, if that is of the same thing."""
    if not (root / RESULTS).is_file():
        if has_content(root):
            raise InputError(f"{root} is not empty, and holds no probe")
        return
    before = read_results(root / RESULTS)
    for name in ("model_type", "model", "search"):
        if before.get(name) != results.get(name):
            raise InputError(f"the {name} has changed since the probe in {root} began")
    results["rungs"] = before["rungs"]


def _write_recipes(root: Path, subject: Subject, policy: Ladder) -> None:
    """Writes the recipe of each rung's best try."""
    for name, rung in policy.rungs.items():
        result = policy.results["rungs"][name]
        if result["tries"]:
            best = result["tries"][result["best"]]
            recipe = recipe_of(subject, rung, best["plan"], best["steps"])
            write_text(root / f"{name}.recipe.yaml", dump_yaml(recipe.as_dict()))
