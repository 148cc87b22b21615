"""A run that keeps its folder up to date as it trains, and ends with its model, its tests and its card."""

import itertools
import logging
from typing import Any

from ...errors import InputError, StateTrackError
from ...eval.loading import load_model
from ...eval.verification.verdict import require_verifiable, verify_model
from ...model_cards.verdicts import record_verdict
from ...progress import progress as progress_bar
from ...records import RunResults, Validation
from ...storage.model_files import checksum
from ..loop import machine
from ..loop.final_tests import FinalTests
from ..loop.run import Run
from .fingerprint import fingerprint, first_change
from .results import results_of, write_model, write_results
from .run_folder import RunFolder

logger = logging.getLogger(__name__)


class RecordedRun:
    """Adds to a Run its metrics, validations, checkpoints, restarts and results. Making one writes nothing."""

    def __init__(self, run: Run, folder: RunFolder, saved: dict[str, Any] | None) -> None:
        """`saved` is the record of the checkpoint that it goes on from."""
        self.run = run
        self.folder = folder
        self.writes = run.accelerator.is_main_process
        self.tests = FinalTests(run.source.test_settings, run.recipe)
        if run.recipe.verify:
            require_verifiable(run.source.test_settings)
        self.fingerprint = fingerprint(run.recipe)
        self.validated: Validation | None = None  # the latest figures; none yet if the run has just resumed
        if saved:
            changed = first_change(saved["fingerprint"], self.fingerprint)
            if changed or saved["data"] != run.source.checksum:
                raise InputError(f"{changed or 'the training data'} has changed since the run in {folder.path} began")

    def restore(self) -> None:
        if before := self.folder.checkpoints.record():
            self.folder.checkpoints.load(self.run)
            logger.info("Resuming at step %d.", self.run.progress.step)
            for name, now in self.run.conditions().items():
                if (then := before["conditions"][name]) != now:
                    logger.warning("%s was %s and is now %s, so rounding will differ.", name, then, now)
        if self.writes:
            self.folder.forget_metrics_after(self.run.progress.step)

    def fit(self) -> None:
        """Trains to the end, and again from new weights as often as the recipe allows while an answer is wrong."""
        recipe = self.run.recipe
        for restarts in itertools.count(self.run.progress.restarts(recipe)):
            self._fit_until((restarts + 1) * recipe.max_train_steps)
            if restarts >= recipe.max_restarts or not self._needs_restart():
                return
            logger.info("Validation has wrong answers. Restart %d of at most %d.", restarts + 1, recipe.max_restarts)
            self.run.restart(restarts + 1)

    def _needs_restart(self) -> bool:
        if not self.run.recipe.max_train_steps or self.folder.results():  # a finished run is only tested again
            return False
        self.validated = self.validated or self.run.validate()
        return any(self.validated["validation"].get(name) != 1 for name in self.run.validation)

    def _fit_until(self, end: int) -> None:
        recipe = self.run.recipe
        progress = self.run.progress
        bar = progress_bar(None, "Training", "step", quiet=not self.writes, initial=progress.step, total=end)

        def is_due(interval: int) -> bool:
            return progress.step == end or progress.step % interval == 0

        with bar, machine.stop_requests() as requested:
            while progress.step < end:
                figures, stop = self.run.step(requested.is_set())
                if is_due(recipe.logging_steps):
                    self._log(figures)
                    shown = {"loss": f"{figures['loss']:.3f}", "accuracy": f"{figures['running_accuracy']:.2f}"}
                    bar.set_postfix({"stage": f"{figures['stage']}/{self.run.source.stages}"} | shown, refresh=False)
                if is_due(recipe.eval_steps):
                    self._validate()
                if is_due(recipe.checkpointing_steps) or stop:
                    self.folder.checkpoints.save(self.run, self.fingerprint)
                bar.update()
                if stop:
                    raise KeyboardInterrupt(f"step {progress.step} is saved in {self.folder.path}, ready to resume")

    def _validate(self) -> None:
        self.validated = self.run.validate()
        accuracies = {f"{name}_accuracy": value for name, value in self.validated["validation"].items()}
        excess = self.validated.get("validation_excess", {})
        self._log(accuracies | {f"{name}_excess_log_loss": value for name, value in excess.items()})

    def _log(self, figures: dict[str, float]) -> None:
        progress = self.run.progress
        if figures and self.writes:
            self.folder.log({"step": progress.step, "tokens": progress.tokens, "seconds": progress.seconds} | figures)
        self.run.accelerator.log(figures, step=progress.step)

    def finish(self) -> RunResults:
        """Saves the model before it is tested, so that no failure in a test can cost it."""
        run = self.run
        model = run.whole_model()
        older = before.get("verification") if (before := self.folder.results()) else None
        files = write_model(self.folder.path, model, run.tokenizer) if self.writes else []
        results = results_of(run, self.tests, self.validated or run.validate(), self.fingerprint)
        if self.writes:
            if older and older.get("checksum") == checksum(self.folder.path):  # the run has only been tested again
                results["verification"] = older
            write_results(self.folder.path, results, files)
            if run.recipe.verify:
                self._verify_saved(results)
        run.accelerator.wait_for_everyone()
        return results

    def _verify_saved(self, results: RunResults) -> None:
        """The verdict is about the files, so it is reached on the model as anyone would load it."""
        folder = self.folder.path
        verified = checksum(folder)
        try:
            model, tokenizer = load_model(folder, trust_remote_code=self.run.trust_remote_code)
            found = verify_model(model.to(self.run.accelerator.device), tokenizer)
            if record_verdict(folder, found, verified):
                results["verification"] = found | {"checksum": verified}
        except StateTrackError as error:
            logger.warning("The model has no verdict: %s.", error)
