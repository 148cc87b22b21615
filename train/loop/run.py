"""A model in training. It writes nothing: train/folder keeps a run on disk."""

import copy
import logging
import random
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from accelerate import Accelerator, DistributedType
from accelerate.utils import set_seed
from torch import nn
from transformers import PreTrainedModel

from ...dataset_scripts.encoding import Encoder
from ...dataset_scripts.trace import Trace
from ...dataset_scripts.trained_on import admitted, rewrite_for
from ...errors import InputError, NotFinite
from ...eval.scoring.greedy import context_length
from ...eval.scoring.pooling import pooled_tally
from ...eval.scoring.scores import Asking, tally, trained_on
from ...eval.scoring.tallies import Tally
from ...eval.standing import validation_figures
from ...modeling.backbone import CausalLM, copy_shared_tensors
from ...modeling.checks.soundness import require_sound
from ...modeling.fast_paths.replay import Replayer
from ...modeling.gates import Choice, gates_of
from ...records import Scores, Validation
from ..curriculum import Progress, learning_rate
from ..recipe import Recipe
from . import machine
from .memory import BYTES_TO_TRAIN, require_memory, require_room_for_pass
from .models import starting_model, switch_off_dropout
from .optimizers import make_optimizer
from .penalties import penalties
from .small_models import default_device, tuned_if_small
from .sources import Generated, Source, Stored
from .steps import take_step

logger = logging.getLogger(__name__)


class Step(NamedTuple):
    figures: dict[str, float]  # for the metrics file
    stop: bool  # some process was asked to


class Run:
    """A recipe's model, with its optimiser, its source of traces and its progress. `open_run` makes one.

    A step depends on these alone, so a run that stops and goes on has the bits of one that never stopped.
    """

    def __init__(self, recipe: Recipe, accelerator: Accelerator, trust_remote_code: bool, held_out_by: str) -> None:
        self.recipe = recipe
        self.accelerator = accelerator
        self.trust_remote_code = trust_remote_code
        self.sharded = accelerator.distributed_type == DistributedType.FSDP
        self.progress = Progress()
        self.replayer: Replayer | None = None

        set_seed(recipe.seed)
        model, self.tokenizer = starting_model(recipe, trust_remote_code)
        require_sound(model)
        self.context = context_length(model)
        self.source: Source = (Stored if recipe.stored else Generated)(recipe, Encoder(self.tokenizer), held_out_by)
        if recipe.max_train_steps or not recipe.model_name_or_path:
            model.config.trained_on = self.source.trained_on.record()
        _require_readable(model, self.source.example())

        if not recipe.dropout:
            switch_off_dropout(model)
        for module in () if isinstance(model, CausalLM) else model.modules():
            if isinstance(module, nn.RNNBase):  # or on a GPU, a checkpoint would keep one of its weights
                module.register_state_dict_post_hook(copy_shared_tensors)
        # A sharded model needs every process in every forward pass, so scoring uses a whole copy of it.
        self.unsharded = copy.deepcopy(model) if self.sharded else None
        if recipe.gradient_checkpointing:
            model.activation_checkpointing_enable()
        self.hardened = [each for each in gates_of(model) if recipe.hard_steps and isinstance(each, Choice)]
        self._check_settings(model)
        if recipe.max_train_steps:
            self._check_sizes(model.train())
        self.validation = self.source.validation()
        optimizer = make_optimizer(model, recipe, scales_loss=accelerator.scaler is not None)
        self.model, self.optimizer = accelerator.prepare(model.train(), optimizer)
        set_seed(recipe.seed, device_specific=True)  # for dropout

    def _check_settings(self, model: PreTrainedModel) -> None:
        recipe = self.recipe
        for name in ("gate_sparsity", "gate_penalty"):
            if getattr(recipe, name) and not gates_of(model):
                raise InputError(
                    f"{name} would have no effect, since {model.config.model_type} has no β, and no routes"
                )
        if recipe.hard_steps and not self.hardened:
            raise InputError(f"hard_steps would have no effect, since {model.config.model_type} makes no choices")
        if recipe.gate_sparsity and not any(stage.min_steps for stage in recipe.curriculum[: self.source.stages - 1]):
            raise InputError("gate_sparsity would have no effect, since no stage before the last has min_steps")
        if self.sharded and recipe.max_restarts:
            raise InputError("max_restarts needs whole weights, which FSDP divides; use plain data parallelism")
        if self.sharded and recipe.optimizer != "adamw":
            raise InputError("muon needs whole matrices, which FSDP divides; use adamw, or plain data parallelism")

    def _check_sizes(self, model: PreTrainedModel) -> None:
        device = self.accelerator.device
        processes = self.accelerator.num_processes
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

    def fit(self, until: int) -> None:
        """Trains on from where it stopped, up to that step."""
        while self.progress.step < until:
            self.step(stop=False)

    def step(self, stop: bool) -> Step:
        """Takes one optimiser step, and then moves on in the curriculum if it is time."""
        started = time.perf_counter()
        progress = self.progress
        size = self.source.batch_size(progress)
        share = range(self.accelerator.process_index, size, self.accelerator.num_processes)
        rows = [self.source.row(progress, progress.traces + index) for index in share]
        self._check_context(max((len(row.ids) for row in rows), default=0))
        rate = learning_rate(self.recipe, progress.steps_in_start(self.recipe))
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        weights = penalties(self.recipe, progress, self.source.stages)
        is_hard = progress.is_hard(self.recipe, self.source.stages)
        for choice in self.hardened:
            choice.train(not is_hard)
        try:
            outcome = take_step(
                self.accelerator, self.model, self.optimizer, rows, self.recipe, stop, weights, self.replayer
            )
        except NotFinite as error:
            raise NotFinite(f"stopped at step {progress.step + 1}: {error}; try a lower learning_rate") from None
        progress.record(size, outcome.tokens, outcome.accuracy)
        progress.seconds += time.perf_counter() - started
        figures = {"loss": outcome.loss, "accuracy": outcome.accuracy}
        figures |= {"running_accuracy": progress.accuracy, "stage": progress.stage + 1}
        progress.advance(self.recipe, self.source.stages)
        return Step(figures, outcome.stop)

    def restart(self, number: int) -> None:
        """The weights are drawn anew from the seed and the restart's number. The traces go on from where they were."""
        fresh = self._new_model(seed=random.Random(f"{self.recipe.seed}, {number}").getrandbits(64))
        self.whole_model().load_state_dict(fresh.state_dict())
        self.optimizer.state.clear()
        self.progress.enter(0)

    def plain_copy(self) -> PreTrainedModel:
        """Returns the model in eval mode, without what training has put into it."""
        model = self._new_model(seed=0)
        model.load_state_dict(self.whole_model().state_dict())
        return model.eval()

    def _new_model(self, seed: int) -> PreTrainedModel:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            return starting_model(self.recipe, self.trust_remote_code)[0]

    def whole_model(self) -> PreTrainedModel:
        if self.unsharded is None:
            return self.accelerator.unwrap_model(self.model)
        from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict

        self.unsharded.load_state_dict(get_model_state_dict(self.model, options=StateDictOptions(full_state_dict=True)))
        return self.unsharded.to(self.accelerator.device)

    def score(self, count: int, trace_at: Callable[[int], Trace]) -> Scores | None:
        """Has each process score its share of the traces, in fp32.

        Returns None if any is beyond the model's context, since the shorter ones would flatter it. If any process
        meets logits that are not finite, all raise NotFinite.
        """
        model = self.whole_model()

        def tally_of(share: range) -> Tally:
            return tally(model, self.tokenizer, map(trace_at, share), Asking(skip_too_long=True))

        total = pooled_tally(self.accelerator, model, count, tally_of)
        return None if total.totals["skipped"] else total.scores()

    def validate(self) -> Validation:
        sets = {}
        for name, traces in self.validation.items():
            try:
                scores = self.score(len(traces), traces.__getitem__)
            except NotFinite as error:
                logger.warning("No score on %s: %s.", name, error)
                continue
            if scores:
                sets[name] = scores
            else:
                logger.warning("No score on %s: some of its traces are beyond the model's context.", name)
        return validation_figures(sets)


@contextmanager
def open_run(
    recipe: Recipe,
    *,
    device: str | None = None,
    mixed_precision: str | None = None,
    num_threads: int | None = None,
    trust_remote_code: bool = False,
    held_out_by: str = "content",
    **trackers: Any,
) -> Iterator[Run]:
    """Sets the process up for a run, and yields the run at step 0. Any bad input shows here.

    Args:
        recipe, device, mixed_precision, num_threads, trust_remote_code: as for `train`.
        held_out_by: as for `StoredData`.
        trackers: Accelerate's `log_with` and `project_dir`.
    """
    device = device or default_device([recipe], mixed_precision)
    accelerator = machine.start_accelerator(device, mixed_precision, **trackers)
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(num_threads or machine.default_threads(accelerator))
        machine.keep_freed_memory()
        run = Run(recipe, accelerator, trust_remote_code, held_out_by)
        run.replayer = stack.enter_context(tuned_if_small(run.model, recipe, accelerator))
        yield run


def _require_readable(model: PreTrainedModel, trace: Trace) -> None:
    rewrite_for(admitted(trace, trained_on(model)), trained_on(model))
