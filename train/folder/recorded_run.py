"""A run that keeps its folder up to date as it trains, and ends with its model, its tests and its card."""

import itertools
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import torch

from ...errors import InputError, StateTrackError
from ...eval.loading import load_model
from ...eval.verification.machine import NoProof, require_finite_machine
from ...eval.verification.verdict import lacks_proof, require_verifiable, verify_model
from ...model_cards.verdicts import is_current, set_verdict
from ...progress import progress as progress_bar
from ...records import RunResults, Validation, Verification
from ...storage.model_files import verified_files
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
        if run.recipe.verify or run.recipe.restart_unless_proved:
            require_verifiable(run.source.test_settings)
        if run.recipe.restart_unless_proved:
            _require_provable(run)
        self.fingerprint = fingerprint(run.recipe, training=run.source.whole_checksum)
        self.validated: Validation | None = None  # the latest figures; none yet if the run has just resumed
        self.before: RunResults | None = None  # of a finished run that is tested again, or trains on
        self.kept_start = 0
        self.unproved: dict[int, bool] = {}  # by the step at which a start ended
        if saved:
            changed = first_change(saved["fingerprint"], self.fingerprint)
            if changed or saved["data"] != run.source.checksum:
                raise InputError(f"{changed or 'the training data'} has changed since the run in {folder.path} began")

    def restore(self) -> None:
        self.before = self.folder.results()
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
        run = self.run
        if self.before and self.writes and run.progress.step < run.recipe.max_train_steps:
            set_verdict(self.folder.path, None)  # it is about weights that are to be replaced
        for restarts in itertools.count(run.progress.restarts(run.recipe)):
            self._fit_until((restarts + 1) * run.recipe.max_train_steps)
            if restarts >= run.recipe.max_restarts or not self._needs_restart():
                break
            if (best := self.folder.best_start.record()) is None or self._merit() > best["merit"]:
                self.folder.best_start.save(run, merit=self._merit())
            reason = "The model cannot be proved" if self._is_validated() else "Validation has wrong answers"
            logger.info("%s. Restart %d of at most %d.", reason, restarts + 1, run.recipe.max_restarts)
            run.restart(restarts + 1)
        self._keep_best_start()

    def _validation(self) -> Validation:
        self.validated = self.validated or self.run.validate()
        return self.validated

    def _needs_restart(self) -> bool:
        if not self.run.progress.step or (self.before and self.before["steps"] == self.run.progress.step):
            return False  # a finished run is only tested again
        return not self._is_validated() or self._lacks_proof()

    def _is_validated(self) -> bool:
        return all(self._validation()["validation"].get(name) == 1 for name in self.run.validation)

    def _lacks_proof(self) -> bool:
        """Returns whether a start that passes validation is searched for a proof, and gets none."""
        run = self.run
        if not (run.recipe.restart_unless_proved and self._is_validated()):
            return False
        if run.progress.step not in self.unproved:
            self.unproved[run.progress.step] = lacks_proof(run.plain_copy(), run.tokenizer, run.source.test_settings)
        return self.unproved[run.progress.step]

    def _merit(self) -> list[float]:
        """Ranks a start by its accuracy on all validation sets, then by its proof, and then by its loss."""
        figures = self._validation()
        accuracy = sum(figures["validation"].values())
        proved = [not self._lacks_proof()] if self.run.recipe.restart_unless_proved else []
        return [accuracy, *proved, -sum(figures.get("validation_loss", {}).values())]

    def _keep_best_start(self) -> None:
        """Goes back to the weights and the stage of an earlier start that did better. The totals still count all."""
        run = self.run
        last = run.progress
        if (best := self.folder.best_start.record()) and best["merit"] > self._merit():
            self.folder.best_start.load(run)
            self.validated = None
        self.kept_start = run.progress.restarts(run.recipe) + 1
        run.progress = replace(last, stage=run.progress.stage, stage_steps=run.progress.stage_steps)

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
        files = write_model(self.folder.path, model, run.tokenizer) if self.writes else []
        results = results_of(run, self.tests, self._validation(), self.fingerprint)
        if run.recipe.max_restarts:
            results["restarts"] = run.progress.restarts(run.recipe)
            results["kept_start"] = self.kept_start
        if self.writes:
            if verification := self._verdict():
                results["verification"] = verification
            write_results(self.folder.path, results, self.before, files)
        run.accelerator.wait_for_everyone()
        return results

    def _verdict(self) -> Verification | None:
        """A run that is only tested again keeps its verdict, or gets a new one if its files now differ."""
        is_retest = self.before and self.before["steps"] == self.run.progress.step
        older = self.before.get("verification") if self.before and is_retest else None
        if older and is_current(older, self.folder.path):
            return older
        if older or self.run.recipe.verify:
            return verdict_on_saved(self.folder.path, self.run.accelerator.device, self.run.trust_remote_code)
        return None


def _require_provable(run: Run) -> None:
    try:
        require_finite_machine(run.plain_copy())
    except NoProof as reason:
        raise InputError(f"restart_unless_proved would restart every time, since {reason}") from None


def verdict_on_saved(folder: Path, device: torch.device, trust_remote_code: bool) -> Verification | None:
    """A verdict is about the files, so it is reached on the model as anyone would load it."""
    verified = verified_files(folder)
    try:
        model, tokenizer = load_model(folder, trust_remote_code=trust_remote_code)
        return cast(Verification, verify_model(model.to(device), tokenizer) | verified)
    except StateTrackError as error:
        logger.warning("The model has no verdict: %s.", error)
        return None
