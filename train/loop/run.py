"""One training run: setting it up, its loop, and its end."""

import copy
import itertools
import logging
import random
import time
from importlib.metadata import version
from typing import Any

import torch
from accelerate import Accelerator, DistributedType
from accelerate.utils import set_seed
from transformers import PreTrainedModel

from ...dataset_scripts.encoding import Encoder
from ...dataset_scripts.trained_on import admitted, rewrite_for
from ...errors import InputError, NotFinite, StateTrackError
from ...eval.loading import load_model
from ...eval.scoring.greedy import context_length
from ...eval.scoring.scores import mixer_checks, trained_on
from ...eval.standing import Standing, standing, validation_figures
from ...eval.verification.verdict import require_verifiable, verify_model
from ...model_cards.verdicts import record_verdict
from ...modeling import users_mixers
from ...modeling.backbone import CausalLM
from ...modeling.gates import gates_of
from ...progress import progress as progress_bar
from ...records import RunResults, Validation
from ...storage.formats import RUN_FORMAT
from ...storage.model_files import checksum
from ..curriculum import Progress, learning_rate
from ..folder.results import example, model_text, pooled_scores, write_model, write_results
from ..folder.run_folder import RunFolder
from ..recipe import Recipe
from . import machine
from .final_tests import FinalTests
from .memory import BYTES_TO_TRAIN, require_memory, require_room_for_pass
from .models import starting_model, switch_off_dropout
from .optimizers import make_optimizer
from .penalties import penalties
from .sources import Generated, Source, Stored
from .steps import Outcome, take_step
from .stored_data import StoredData, data_checksums, given_validation

logger = logging.getLogger(__name__)
PACKAGES = ("statetrack", "torch", "transformers", "accelerate")
WARNINGS = {
    Standing.UNDERTRAINED: "The model is undertrained, so its scores are no evidence against its architecture.",
    Standing.NOT_VALIDATED: "The model was not validated, so nothing shows whether it has learnt its task.",
    Standing.NOT_FITTED: "The model has not fitted its training data, so its scores say little of its architecture.",
}


class Run:
    def __init__(
        self, recipe: Recipe, folder: RunFolder, accelerator: Accelerator, trust_remote_code: bool, resuming: bool
    ) -> None:
        self.recipe, self.folder, self.accelerator = recipe, folder, accelerator
        self.trust_remote_code = trust_remote_code
        self.quiet = not accelerator.is_main_process
        self.sharded = accelerator.distributed_type == DistributedType.FSDP
        saved = folder.checkpoints.record() if resuming else None
        self.by_position = bool(saved and saved.get("validation_by_position", True))
        set_seed(recipe.seed)
        model, self.tokenizer = starting_model(recipe, trust_remote_code)
        mixer_checks(model)
        self.context = context_length(model)
        stored, encode = StoredData(recipe, self.by_position) if recipe.stored else None, Encoder(self.tokenizer)
        self.source: Source = Stored(recipe, encode, stored) if stored else Generated(recipe, encode)
        self.data = data_checksums(recipe, stored)
        if saved and saved["data"] != self.source.checksum:
            raise InputError(f"the training data has changed since the run in {folder.path} began")
        self.tests = FinalTests(self.source.test_settings, recipe)
        if recipe.verify:
            require_verifiable(self.source.test_settings)
        if recipe.max_train_steps or not recipe.model_name_or_path:
            model.config.trained_on = self.source.trained_on.record()
        rewrite_for(
            admitted(self.source.example(), trained_on(model)), trained_on(model)
        )  # it must be able to read them

        if not recipe.dropout:
            switch_off_dropout(model)
        # A sharded model needs every process in every forward pass, so scoring uses a whole copy of it.
        self.unsharded = copy.deepcopy(model) if self.sharded else None
        if recipe.gradient_checkpointing:
            model.activation_checkpointing_enable()
        self._check_settings(model)
        if recipe.max_train_steps:
            self._check_sizes(model.train())
        given = [] if recipe.stored else given_validation(recipe, self.source.trained_on, self.by_position)
        self.validation = {"validation": given} if given else self.source.validation()
        self.model, self.optimizer = accelerator.prepare(model.train(), make_optimizer(model, recipe))
        set_seed(recipe.seed, device_specific=True)  # for dropout
        self.progress = Progress()
        self.validated: Validation | None = None  # the latest figures; none yet if the run has just resumed

    def _check_settings(self, model: PreTrainedModel) -> None:
        recipe = self.recipe
        for name in ("gate_sparsity", "gate_penalty"):
            if getattr(recipe, name) and not gates_of(model):
                raise InputError(
                    f"{name} would have no effect, since {model.config.model_type} has no β, and no routes"
                )
        if recipe.gate_sparsity and not any(stage.min_steps for stage in recipe.curriculum[: self.source.stages - 1]):
            raise InputError("gate_sparsity would have no effect, since no stage before the last has min_steps")
        if self.sharded and recipe.max_restarts:
            raise InputError("max_restarts needs whole weights, which FSDP divides; use plain data parallelism")
        if self.sharded and recipe.optimizer != "adamw":
            raise InputError("muon needs whole matrices, which FSDP divides; use adamw, or plain data parallelism")

    def _check_sizes(self, model: PreTrainedModel) -> None:
        device, processes = self.accelerator.device, self.accelerator.num_processes
        self._check_context(self.source.most_tokens)
        count = model.num_parameters()
        own_share = count / processes if self.sharded else count
        require_memory(f"training a model of {count:,} parameters", own_share * BYTES_TO_TRAIN, device)
        batch = self.recipe.tokens_per_step // (processes * self.recipe.gradient_accumulation_steps)
        require_room_for_pass(model, batch, self.source.most_tokens, device, self.accelerator.mixed_precision != "no")

    def _check_context(self, tokens: int) -> None:
        if self.context and tokens > self.context:
            raise InputError(f"a training trace has {tokens:,} tokens, but the model's context is {self.context:,}")

    def conditions(self) -> dict[str, Any]:
        """Returns what must stay the same, beside the recipe and the data, for a resumed run to have the same bits."""
        return {
            "processes": self.accelerator.num_processes,
            "threads": torch.get_num_threads(),
            "mixed_precision": self.accelerator.mixed_precision,
        }

    def restore(self) -> None:
        if before := self.folder.checkpoints.record():
            self.progress = self.folder.checkpoints.load(self.accelerator)
            logger.info("Resuming at step %d.", self.progress.step)
            for name, now in self.conditions().items():
                if before[name] != now:
                    logger.warning("%s was %s and is now %s, so rounding will differ.", name, before[name], now)
        if self.accelerator.is_main_process:
            self.folder.forget_metrics_after(self.progress.step)

    def save(self) -> None:
        data = {"data": self.source.checksum, "validation_by_position": self.by_position}
        self.folder.checkpoints.save(self.accelerator, self.progress, data | self.conditions())

    def fit(self) -> None:
        for restarts in itertools.count(self.progress.restarts(self.recipe)):
            self._fit_until((restarts + 1) * self.recipe.max_train_steps)
            if restarts >= self.recipe.max_restarts or not self._needs_restart():
                return
            self._restart(restarts + 1)

    def _needs_restart(self) -> bool:
        if not self.recipe.max_train_steps or self.folder.results():  # a finished run is only tested again
            return False
        self.validated = self.validated or self.validate()
        return any(self.validated["validation"].get(name) != 1 for name in self.validation)

    def _restart(self, number: int) -> None:
        """The weights are drawn anew from the seed and the restart's number. The traces go on from where they were."""
        logger.info("Some validation answers are wrong. Restart %d of at most %d.", number, self.recipe.max_restarts)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(random.Random(f"{self.recipe.seed}, {number}").getrandbits(64))
            fresh, _ = starting_model(self.recipe, self.trust_remote_code)
        self.whole_model().load_state_dict(fresh.state_dict())
        self.optimizer.state.clear()
        self.progress.enter(0)

    def _fit_until(self, end: int) -> None:
        recipe, progress = self.recipe, self.progress
        bar = progress_bar(None, "Training", "step", quiet=self.quiet, initial=progress.step, total=end)
        with bar, machine.stop_requests() as stop:
            while progress.step < end:
                outcome = self.step(stop.is_set())
                last = progress.step == end
                if last or progress.step % recipe.logging_steps == 0:
                    accuracies = {"accuracy": outcome.accuracy, "running_accuracy": progress.accuracy}
                    self.log(loss=outcome.loss, **accuracies, stage=progress.stage + 1)
                    shown = {"loss": f"{outcome.loss:.3f}", "accuracy": f"{progress.accuracy:.2f}"}
                    bar.set_postfix({"stage": f"{progress.stage + 1}/{self.source.stages}"} | shown, refresh=False)
                progress.advance(recipe, self.source.stages)
                if last or progress.step % recipe.eval_steps == 0:
                    self.validated = self.validate()
                    excess = self.validated.get("validation_excess", {})
                    self.log(
                        **{f"{name}_accuracy": value for name, value in self.validated["validation"].items()},
                        **{f"{name}_excess_log_loss": value for name, value in excess.items()},
                    )
                if last or outcome.stop or progress.step % recipe.checkpointing_steps == 0:
                    self.save()
                bar.update()
                if outcome.stop:
                    raise KeyboardInterrupt(f"step {progress.step} is saved in {self.folder.path}, ready to resume")

    def step(self, stop: bool) -> Outcome:
        started, progress, accelerator = time.perf_counter(), self.progress, self.accelerator
        size = self.source.batch_size(progress)
        share = range(progress.traces + accelerator.process_index, progress.traces + size, accelerator.num_processes)
        rows = [self.source.row(progress, index) for index in share]
        self._check_context(max((len(row.ids) for row in rows), default=0))
        rate = learning_rate(self.recipe, progress.steps_in_start(self.recipe))
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        try:
            weights = penalties(self.recipe, progress, self.source.stages)
            outcome = take_step(accelerator, self.model, self.optimizer, rows, self.recipe, stop, weights)
        except NotFinite as error:
            raise NotFinite(f"stopped at step {progress.step + 1}: {error}; try a lower learning_rate") from None
        progress.record(size, outcome.tokens, outcome.accuracy)
        progress.seconds += time.perf_counter() - started
        return outcome

    def log(self, **figures: float) -> None:
        progress = self.progress
        if figures and self.accelerator.is_main_process:
            self.folder.log({"step": progress.step, "tokens": progress.tokens, "seconds": progress.seconds} | figures)
        self.accelerator.log(figures, step=progress.step)

    def whole_model(self) -> PreTrainedModel:
        if self.unsharded is None:
            return self.accelerator.unwrap_model(self.model)
        from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict

        self.unsharded.load_state_dict(get_model_state_dict(self.model, options=StateDictOptions(full_state_dict=True)))
        return self.unsharded.to(self.accelerator.device)

    def validate(self) -> Validation:
        model, sets = self.whole_model(), {}
        for name, traces in self.validation.items():
            try:
                scores = pooled_scores(self.accelerator, model, self.tokenizer, len(traces), traces.__getitem__)
            except NotFinite as error:
                logger.warning("No score on %s: %s.", name, error)
                continue
            if scores:
                sets[name] = scores
            if not scores or scores["skipped"]:
                logger.warning("Some traces of %s are beyond the model's context, and were skipped.", name)
        return validation_figures(sets)

    def finish(self) -> RunResults:
        """Saves the model before it is tested, so that no failure in a test can cost it."""
        model, progress, source = self.whole_model(), self.progress, self.source
        older = before.get("verification") if (before := self.folder.results()) else None
        files = write_model(self.folder.path, model, self.tokenizer) if self.accelerator.is_main_process else []
        checks = mixer_checks(model)  # again, since training may have opened a leak that was shut at first
        tests, spaced_tests = self.tests.run(model, self.tokenizer, self.accelerator)
        longest = source.longest(progress.stage) if progress.step else 0
        results: RunResults = {
            "format_version": RUN_FORMAT,
            "recipe": self.recipe.as_dict(),
            "data": self.data,
            "steps": progress.step,
            "tokens": progress.tokens,
            "seconds": progress.seconds,
            "hardware": machine.hardware(self.accelerator),
            "finished_curriculum": progress.stage == source.stages - 1,
            "longest": longest,
            **(self.validated or self.validate()),
            "tests": tests,
            "spaced_tests": spaced_tests,
            "model_type": model.config.model_type,
            "carries_code": isinstance(model, CausalLM) and not users_mixers(model.config),
            "parameters": model.num_parameters(),
            "trained_on": getattr(model.config, "trained_on", None),
            "versions": {package: version(package) for package in PACKAGES},
            "example": example(model, self.tokenizer, source),
            "about": model_text(model, self.recipe, source, longest),
        }
        if self.recipe.max_restarts:
            results["restarts"] = progress.restarts(self.recipe)
        if checks:
            results["mixer_checks"] = checks
        if progress.step and not results["finished_curriculum"]:
            logger.warning("The run ended in stage %d of %d.", progress.stage + 1, source.stages)
        if warning := WARNINGS.get(standing(results)):
            logger.warning(warning)
        if self.accelerator.is_main_process:
            if older and older.get("checksum") == checksum(self.folder.path):  # the run has only been tested again
                results["verification"] = older
            write_results(self.folder.path, results, files)
            if self.recipe.verify:
                self.verify_saved(results)
        self.accelerator.wait_for_everyone()
        return results

    def verify_saved(self, results: RunResults) -> None:
        """The verdict is about the files, so it is reached on the model as anyone would load it."""
        folder, verified = self.folder.path, checksum(self.folder.path)
        try:
            model, tokenizer = load_model(folder, trust_remote_code=self.trust_remote_code)
            found = verify_model(model.to(self.accelerator.device), tokenizer)
            if record_verdict(folder, found, verified):
                results["verification"] = found | {"checksum": verified}
        except StateTrackError as error:
            logger.warning("The model has no verdict: %s.", error)
