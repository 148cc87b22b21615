"""Runs or resumes a probe."""

import functools
import logging
import math
import os
import statistics
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import filelock

from ...errors import InputError, check_names
from ...modeling.architectures import ARCHITECTURES, BUILT_IN
from ...plugins import ENTRY_POINTS, load_plugins
from ...settings.validation import require_whole
from ...storage.files import LOCK, has_content, write_json
from ...storage.upgrades import newest
from ..loop.machine import PRECISIONS
from ..loop.steps import PASS_COST
from ..study.fingerprints import mixer_code
from ..study.workers import worker_devices
from . import rule
from .climb import Climb, Job
from .ladder import Subject, chosen_rungs, recipe_of
from .records import Plan, ProbeResults, Try
from .report import write_report
from .stored import RESULTS, read_results
from .subject import checked_subject, subject_name
from .tables import try_text
from .tries import make_try
from .workers import Workers

logger = logging.getLogger(__name__)
MAX_TRIES = 1000
START_AGAIN = "choose another --output_dir, or pass --overwrite_output_dir"


def run_probe(
    model_type: str,
    output_dir: str | os.PathLike,
    *,
    model: Mapping[str, Any] | None = None,
    rungs: Sequence[str] = (),
    search: Mapping[str, list[Any]] | None = None,
    tries: int | None = None,
    plugins: Sequence[str | os.PathLike] = (),
    jobs: int | None = None,
    device: str | None = None,
    mixed_precision: str | None = None,
    overwrite: bool = False,
) -> ProbeResults:
    """Finds what an architecture can track, writes the tables and figures, and returns the content of probe.json.

    Each finished try is saved, and the same call goes on from there.

    Args:
        model_type: a built-in architecture, or one that `plugins` register.
        output_dir: the probe's folder.
        model: the architecture's settings. The search leaves these alone. There is one layer unless they ask for more.
        rungs: any of flip_flop, parity, z3, s3, a5, s5 and repl. By default, all but repl.
        search: further values to try, by the name of a model's setting, or learning_rate, weight_decay, optimizer or
            tokens_per_step.
        tries: how many a rung gets, for each combination in `search`. More than the default brings new seeds.
        plugins: the Python files that register mixers of your own. They are run.
        jobs: tries at a time, on one thread each. By default, one for each GPU, or else for each core.
        device: cpu, cuda for every GPU, or one device such as cuda:1. By default it is CUDA if there is one.
        mixed_precision: no, bf16 or fp16, for training alone.
        overwrite: start afresh, in place of the folder's probe.
    """
    root, files, chosen = Path(output_dir), [os.fspath(file) for file in plugins], chosen_rungs(rungs)
    check_names([mixed_precision or "no"], PRECISIONS, "a mixed_precision")
    for name, count in (("tries", tries), ("jobs", jobs)):
        require_whole(name, 1 if count is None else count, 1, MAX_TRIES)
    load_plugins(files)
    subject, checks = checked_subject(model_type, model or {}, search or {}, chosen, tries)
    devices = _devices(subject, files, device, jobs)
    results = ProbeResults(
        format_version=newest("probe"),
        name=subject_name(model_type, model or {}),
        model_type=subject.model_type,
        model=subject.model,
        search=subject.search,
        mixed_precision=mixed_precision or "no",
        mixer_code=mixer_code(subject.model_type, subject.model, files),
        mixer_checks=checks,
        rungs={},
    )
    with _claimed(root):
        try:
            if not overwrite:
                _resume(root, results)
            climb = Climb(subject, chosen, tries, results["rungs"])
        except InputError as error:
            raise InputError(f"{error}; {START_AGAIN}") from None
        if not climb.finished:
            logger.info("Probing %s, on %s.", results["name"], ", ".join(devices))
        try:
            with Workers(devices, files) as workers:
                for _ in _climb(climb, subject, workers, results["mixed_precision"]):
                    write_json(root / RESULTS, results)
        except KeyboardInterrupt:
            raise KeyboardInterrupt(f"the probe in {root} is ready to resume") from None
        write_report(root, results, subject)
    return results


def _devices(subject: Subject, files: Sequence[str], device: str | None, jobs: int | None) -> list[str]:
    """Another process knows a user's mixer only if a plug-in registers it."""
    devices = worker_devices(device, jobs)
    installed = {entry.module.partition(".")[0] for entry in entry_points(group=ENTRY_POINTS)}
    names = {subject.model_type, *(subject.model.get("mixers") or [])} - set(BUILT_IN)
    modules = {ARCHITECTURES[name].backbone_class.mixer_class.__module__.partition(".")[0] for name in names}
    if len(devices) > 1 and not files and modules - installed:
        logger.info("The mixer comes from no plug-in, so its tries run in this process, one at a time.")
        return devices[:1]
    return devices


@contextmanager
def _claimed(root: Path) -> Iterator[None]:
    has_content(root)  # which refuses a file
    root.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(root / LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"another probe is writing to {root}") from None
    with lock:
        yield


def _resume(root: Path, results: ProbeResults) -> None:
    """Takes over the rungs of the folder's probe, if that is of the same thing."""
    if not (root / RESULTS).is_file():
        if has_content(root):
            raise InputError(f"{root} is not empty, and holds no probe")
        return
    before = read_results(root / RESULTS)
    for name in ("model_type", "model", "search", "mixed_precision", "mixer_code"):
        if before.get(name) != results.get(name):
            raise InputError(f"the {name} has changed since the probe in {root} began")
    results["rungs"] = before["rungs"]


def _climb(climb: Climb, subject: Subject, workers: Workers, precision: str) -> Iterator[None]:
    """Makes tries until every rung has a verdict, and yields after each."""
    while not climb.finished:
        while workers.idle and (job := climb.start_next()):
            rung, plan = climb.rungs[job.rung], climb.plan(job)
            recipe = recipe_of(subject, rung, plan, plan["first_steps"])
            workers.start(job, functools.partial(make_try, recipe, plan, job.number, precision))
        job, attempt = workers.next_result()
        climb.record(job, attempt)
        yield
        logger.info("%s%s", _progress_text(climb, job, attempt), _estimate_text(climb, len(workers.devices)))


def _progress_text(climb: Climb, job: Job, attempt: Try) -> str:
    accuracy = rule.accuracy_at(rule.shown_scores(attempt), rule.TARGET)
    outcome = "tracks" if rule.is_confirmed(attempt) else "not confirmed" if attempt["test"] else attempt["ended"]
    place = f"{job.rung}, try {job.number + 1} of {len(climb.plans[job.rung])} ({try_text(attempt['plan'])})"
    return f"{place}: {accuracy:.3f} at {rule.TARGET} after {attempt['steps']:,} steps, {outcome}."


def _estimate_text(climb: Climb, workers: int) -> str:
    """Supposes that every remaining try is needed, and stalls in its second round, as most that fail do."""
    paces = [
        attempt["seconds"] / (attempt["steps"] * _step_cost(attempt["plan"]))
        for name in climb.rungs
        for attempt in climb.results[name]["tries"]
        if attempt["steps"]
    ]
    tokens = sum(2 * plan["first_steps"] * _step_cost(plan) for plan in map(climb.plan, climb.remaining()))
    if not paces or not tokens:
        return ""
    minutes = math.ceil(statistics.median(paces) * tokens / workers / 60)
    return f" About {minutes} min left, if every try is needed."


def _step_cost(plan: Plan) -> int:
    return plan["tokens_per_step"] + PASS_COST
