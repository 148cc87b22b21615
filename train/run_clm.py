"""accelerate launch train/run_clm.py [--recipe NAME_OR_FILE] [--output_dir DIR] [--seed N] ...

Trains a causal LM on traces. It takes the flags of `statetrack train`, and with none runs the recipe `s5-swaps`.
"""

import copy
import functools
import logging
import os
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator, DistributedType
from accelerate.tracking import get_available_trackers
from accelerate.utils import set_seed
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict
from tqdm.auto import tqdm
from transformers import PreTrainedModel

from statetrack.dataset_scripts.encoding import Encoder
from statetrack.errors import InputError, NotFinite, check_names
from statetrack.eval.greedy import context_length
from statetrack.formats import RUN_FORMAT
from statetrack.modeling.gates import gates_of
from statetrack.train import machine
from statetrack.train.curriculum import Progress, learning_rate
from statetrack.train.final_tests import final_tests, settings_for
from statetrack.train.models import starting_model, switch_off_dropout
from statetrack.train.optimizers import make_optimizer
from statetrack.train.penalties import penalties
from statetrack.train.recipe import Recipe
from statetrack.train.results import describe, pooled_scores, validation_figures, write_results
from statetrack.train.run_folder import LOGS, RunFolder
from statetrack.train.sources import check_context, open_source
from statetrack.train.steps import Outcome, take_step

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
) -> dict[str, Any]:
    """Trains, tests, and leaves a model that `from_pretrained` loads. Returns the content of its results.json.

    With `resume`, continues the folder's run if it has one. Ctrl-C saves a checkpoint and then raises
    KeyboardInterrupt.
    """
    folder = RunFolder(Path(output_dir))
    check_names(report_to, [str(tracker) for tracker in get_available_trackers()], "an installed tracker")
    accelerator = Accelerator(log_with=list(report_to) or None, project_dir=folder.path / LOGS)
    folder.check(recipe, resume, overwrite)
    if resume and folder.started and (results := folder.results()):
        logger.info("The run in %s has already finished.", folder.path)
        return results

    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(num_threads or machine.default_threads(accelerator))
        machine.keep_freed_memory()
        run = Run(recipe, folder, accelerator, trust_remote_code)  # any bad input shows before the folder is touched
        accelerator.wait_for_everyone()
        if accelerator.is_main_process:
            stack.enter_context(folder.claim(recipe, resume, overwrite))
        accelerator.wait_for_everyone()

        run.restore()
        accelerator.init_trackers("statetrack", {name: str(value) for name, value in recipe.as_dict().items()})
        for tracker in accelerator.trackers:
            stack.callback(tracker.finish)
        run.fit()
        return run.finish()


class Run:
    def __init__(self, recipe: Recipe, folder: RunFolder, accelerator: Accelerator, trust_remote_code: bool) -> None:
        self.recipe, self.folder, self.accelerator = recipe, folder, accelerator
        self.quiet = None if accelerator.is_main_process else True  # for progress bars
        set_seed(recipe.seed)
        model, self.tokenizer = starting_model(recipe, trust_remote_code)
        for name in ("gate_sparsity", "gate_penalty"):
            if getattr(recipe, name) and not gates_of(model):
                raise InputError(f"{name} would have no effect, since {model.config.model_type} has no β")
        self.context = context_length(model)
        self.source, self.validation = open_source(recipe, Encoder(self.tokenizer), self.context)
        if recipe.gate_sparsity and not any(stage.min_steps for stage in recipe.curriculum[: self.source.stages - 1]):
            raise InputError("gate_sparsity would have no effect, since no stage before the last has min_steps")
        model.config.trained_on = asdict(self.source.form)
        sharded = accelerator.distributed_type == DistributedType.FSDP
        if sharded and recipe.optimizer == "muon":
            raise InputError("muon needs whole matrices, which FSDP divides; use adamw, or plain data parallelism")
        # A sharded model needs every process in every forward pass, so scoring uses a whole copy of it.
        self.unsharded = copy.deepcopy(model) if sharded else None
        if not recipe.dropout:
            switch_off_dropout(model)
        if recipe.gradient_checkpointing:
            model.activation_checkpointing_enable()
        self.model, self.optimizer = accelerator.prepare(model.train(), make_optimizer(model, recipe))
        set_seed(recipe.seed, device_specific=True)  # for dropout
        self.progress = Progress()
        self.validated: dict[str, Any] | None = None  # the latest figures; none yet if the run has just resumed

    def conditions(self) -> dict[str, Any]:
        """What must stay the same, beside the recipe, for a resumed run to end with the same bits."""
        return {
            "data": self.source.fingerprint,
            "processes": self.accelerator.num_processes,
            "threads": torch.get_num_threads(),
            "mixed_precision": self.accelerator.mixed_precision,
        }

    def restore(self) -> None:
        if restored := self.folder.restore(self.accelerator):
            self.progress, before = restored
            if before["data"] != self.source.fingerprint:
                raise InputError(f"the training data has changed since the run in {self.folder.path} began")
            logger.info("Resuming at step %d.", self.progress.step)
            for name, now in self.conditions().items():
                if before[name] != now:
                    logger.warning("%s was %s and is now %s, so rounding will differ.", name, before[name], now)
        if self.accelerator.is_main_process:
            self.folder.forget_metrics_after(self.progress.step)

    def fit(self) -> None:
        recipe, progress = self.recipe, self.progress
        bar = tqdm(
            desc="Training", initial=progress.step, total=recipe.max_train_steps, unit="step", disable=self.quiet
        )
        with bar, machine.stop_requests() as stop:
            while progress.step < recipe.max_train_steps:
                outcome = self.step(stop.is_set())
                last = progress.step == recipe.max_train_steps
                if last or progress.step % recipe.logging_steps == 0:
                    accuracies = {"accuracy": outcome.accuracy, "running_accuracy": progress.accuracy}
                    self.log(loss=outcome.loss, **accuracies, stage=progress.stage + 1)
                    stage = f"{progress.stage + 1}/{self.source.stages}"
                    bar.set_postfix(stage=stage, loss=f"{outcome.loss:.3f}", accuracy=f"{progress.accuracy:.2f}")
                progress.advance(recipe, self.source.stages)
                if last or progress.step % recipe.eval_steps == 0:
                    self.validated = self.validate()
                    excess = self.validated.get("validation_excess", {})
                    self.log(
                        **{f"{name}_accuracy": value for name, value in self.validated["validation"].items()},
                        **{f"{name}_excess_log_loss": value for name, value in excess.items()},
                    )
                if last or outcome.stop or progress.step % recipe.checkpointing_steps == 0:
                    self.folder.save(self.accelerator, progress, self.conditions())
                bar.update()
                if outcome.stop:
                    raise KeyboardInterrupt(f"step {progress.step} is saved in {self.folder.path}, ready to resume")

    def step(self, stop: bool) -> Outcome:
        started, progress, accelerator = time.perf_counter(), self.progress, self.accelerator
        size = self.source.batch_size(progress)
        share = range(progress.traces + accelerator.process_index, progress.traces + size, accelerator.num_processes)
        rows = [self.source.row(progress, index) for index in share]
        check_context(max((len(row.ids) for row in rows), default=0), self.context)
        rate = learning_rate(self.recipe, progress.step)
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
        self.unsharded.load_state_dict(get_model_state_dict(self.model, options=StateDictOptions(full_state_dict=True)))
        return self.unsharded.to(self.accelerator.device)

    def validate(self) -> dict[str, Any]:
        model, figures = self.whole_model(), {}
        for name, traces in self.validation.items():
            try:
                scores = pooled_scores(self.accelerator, model, self.tokenizer, len(traces), traces.__getitem__)
            except NotFinite as error:
                logger.warning("No score on %s: %s.", name, error)
                continue
            if scores:
                figures[name] = scores
            if not scores or scores["skipped"]:
                logger.warning("Some traces of %s are beyond the model's context, and were skipped.", name)
        return validation_figures(figures)

    def finish(self) -> dict[str, Any]:
        model, progress, source = self.whole_model(), self.progress, self.source
        settings = settings_for(source.form, source.automaton, self.recipe)
        scorer = functools.partial(pooled_scores, self.accelerator, model, self.tokenizer)
        results = {
            "format_version": RUN_FORMAT,
            "recipe": self.recipe.as_dict(),
            "steps": progress.step,
            "tokens": progress.tokens,
            "seconds": progress.seconds,
            "hardware": machine.hardware(self.accelerator),
            "finished_curriculum": progress.stage == source.stages - 1,
            "longest": source.longest(progress.stage) if progress.step else 0,
            **(self.validated or self.validate()),
            **final_tests(scorer, settings, self.recipe, self.quiet),
            **describe(model, self.tokenizer, source.form, settings),
        }
        if not results["finished_curriculum"]:
            logger.warning("The run ended in stage %d of %d.", progress.stage + 1, source.stages)
        if results["undertrained"]:
            logger.warning("The model is undertrained, so its scores are no evidence against its architecture.")
        if self.accelerator.is_main_process:
            write_results(self.folder.path, model, self.tokenizer, results)
        self.accelerator.wait_for_everyone()
        return results


if __name__ == "__main__":
    from statetrack_cli import main

    sys.exit(main(["train", *sys.argv[1:]]))
