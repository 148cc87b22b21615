"""accelerate launch train/run_clm.py [--recipe NAME_OR_FILE] [--output_dir DIR] [--seed N] ...

Trains a causal LM on traces. It takes the flags of `statetrack train`, and with none runs the recipe `s5-swaps`.
"""

import logging
import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from pathlib import Path

from accelerate.tracking import get_available_trackers

from statetrack.errors import InputError, check_names
from statetrack.model_cards.verdicts import is_current, set_verdict
from statetrack.modeling.config import stored_settings
from statetrack.records import RunResults
from statetrack.storage.model_files import WEIGHT_FILES, matching
from statetrack.train.folder.fingerprint import fingerprint, first_change
from statetrack.train.folder.recorded_run import RecordedRun, verdict_on_saved
from statetrack.train.folder.run_folder import LOGS, RunFolder
from statetrack.train.loop import machine
from statetrack.train.loop.run import open_run
from statetrack.train.recipe import TEST_FIELDS, Recipe
from statetrack.train.stock.sources import with_stock_config

logger = logging.getLogger("statetrack.train")


def train(
    recipe: Recipe,
    output_dir: str | os.PathLike,
    *,
    resume: bool = False,
    overwrite: bool = False,
    report_to: Sequence[str] = (),
    num_threads: int | None = None,
    trust_remote_code: bool = False,
    device: str | None = None,
    mixed_precision: str | None = None,
) -> RunResults:
    """Trains, tests, and leaves a model that `from_pretrained` loads. Ctrl-C saves a checkpoint before it raises.

    Args:
        recipe: as `load_recipe` gives it.
        output_dir: the run's folder.
        resume: continue the folder's run, if it has one. The recipe may differ from the run's in its tests.
        overwrite: replace the folder's run.
        report_to: Accelerate's trackers, such as tensorboard.
        num_threads: CPU threads for each process.
        trust_remote_code: run the code that comes with the model to fine-tune, or with a stock architecture's config.
        device: such as cpu, cuda:1 or mps. By default the CPU for a small model, or else CUDA if there is one.
        mixed_precision: no, bf16 or fp16, for training alone. By default it is the launcher's.

    Returns:
        The content of the run's results.json.
    """
    folder = RunFolder(Path(output_dir))
    check_names(report_to, [str(tracker) for tracker in get_available_trackers()], "an installed tracker")
    before = folder.recipe().stock_config if resume and folder.started else None
    recipe = with_stock_config(recipe, trust_remote_code, before)
    folder.check(recipe, resume, overwrite)
    resuming = resume and folder.started
    if resuming and (results := _finished(folder, recipe)):
        logger.info("The run in %s has already finished.", folder.path)
        _renew_verdict(folder.path, results, recipe.verify, device, trust_remote_code)
        return results

    saved = folder.checkpoints.record() if resuming else None
    opened = open_run(
        recipe,
        device=device,
        mixed_precision=mixed_precision,
        num_threads=num_threads,
        trust_remote_code=trust_remote_code,
        held_out_by=saved["held_out_by"] if saved else "content",
        log_with=list(report_to) or None,
        project_dir=folder.path / LOGS,
    )
    with stored_settings() if saved else nullcontext(), opened as run, ExitStack() as stack:
        recorded = RecordedRun(run, folder, saved)  # any bad input shows before the folder is touched
        accelerator = run.accelerator
        accelerator.wait_for_everyone()
        if accelerator.is_main_process:
            stack.enter_context(folder.claim(recipe, resume, overwrite))
        accelerator.wait_for_everyone()

        logger.info("Running on %s: %s.", accelerator.device, machine.hardware(accelerator))
        recorded.restore()
        accelerator.init_trackers("statetrack", {name: str(value) for name, value in recipe.as_dict().items()})
        for tracker in accelerator.trackers:
            stack.callback(tracker.finish)
        recorded.fit()
        return recorded.finish()


def _finished(folder: RunFolder, recipe: Recipe) -> RunResults | None:
    """Returns the folder's results, if they are those of this recipe's data and tests."""
    if (results := folder.results()) is None:
        return None
    try:
        changed = first_change(results["fingerprint"], fingerprint(recipe))
    except InputError as error:
        logger.warning("The run's data cannot be checked: %s.", error)
        changed = None
    if changed:
        raise InputError(f"{changed} has changed since the run in {folder.path} finished; choose another --output_dir")
    before = Recipe.from_dict({name: results["recipe"][name] for name in TEST_FIELDS if name in results["recipe"]})
    same_tests = all(getattr(before, name) == getattr(recipe, name) for name in TEST_FIELDS)
    can_go_on = folder.checkpoints.latest() or not recipe.max_train_steps
    if same_tests and (recipe.max_train_steps <= results["steps"] or not can_go_on):
        return results
    if not can_go_on:
        raise InputError(f"the run in {folder.path} has no checkpoint left to test again; use statetrack eval")
    return None


def _renew_verdict(folder: Path, results: RunResults, verify: bool, device: str | None, trust: bool) -> None:
    """Drops a verdict on other files than the folder's, and reaches one if the recipe asks and there is none."""
    older = results.get("verification")
    if os.environ.get("RANK", "0") != "0" or not (older or verify) or not matching(folder, WEIGHT_FILES):
        return
    if older and is_current(older, folder):
        return
    if results.pop("verification", None):
        logger.warning("The model's files have changed since its verdict, which is dropped.")
    if verify and (found := verdict_on_saved(folder, machine.choose_device(device), trust)):
        results["verification"] = found
    set_verdict(folder, results.get("verification"))


if __name__ == "__main__":
    from statetrack.cli import main

    sys.exit(main(["train", *sys.argv[1:]]))
