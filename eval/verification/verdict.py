"""What `statetrack verify` does: a proof where there can be one, and a hunt for a failure."""

import json
import os
import tempfile
from dataclasses import replace
from pathlib import Path

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...dataset_scripts import read_traces
from ...dataset_scripts.conformance import require_sound_task
from ...dataset_scripts.encoding import Encoder
from ...dataset_scripts.task import AnySettings, generate_trace, task_of
from ...dataset_scripts.trace import MAX_LENGTH, Trace
from ...errors import InputError, NotFinite
from ...modeling.checks.soundness import require_sound
from ...records import Proof, Verification
from ...settings.validation import require_whole
from ...storage.files import require_absent, write_text
from ..scoring.causality import require_causal
from ..scoring.greedy import is_recurrent
from ..scoring.scores import own_settings, trained_on
from .hunt import Failure, Hunter
from .machine import NoProof
from .proof import prove
from .saved_files import require_files_as_proved

MAX_TOKENS = 2_000_000
RECURRENT_LENGTH, ATTENTION_LENGTH = 8192, 512
CHECK_LENGTH, CHECK_TOKENS = 64, 100_000  # of the hunt that follows a proof, as a second opinion


def verify_model(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    settings: AnySettings = None,
    *,
    max_length: int | None = None,
    max_tokens: int | None = None,
    output_file: str | os.PathLike | None = None,
    overwrite: bool = False,
) -> Verification:
    """Returns the verdict `proved`, `refuted` or `unknown`, with its grounds. Only a finite machine can be proved.

    Args:
        model, tokenizer: any causal LM and its tokenizer, as `load_model` gives them.
        settings: those of any task, whose length, spacing, `period` and `moved` play no part. By default they are those
            that the model was trained on, or else S5 swaps.
        max_length: of the traces in the hunt. By default it is 8,192, or 512 for a model with attention.
        max_tokens: about how many the hunt may score, by default 2 million. Shrinking may take as many again.
        output_file: where to write a counterexample for `statetrack eval`: a .jsonl file, or .txt for a transcript.
        overwrite: replace that file if it exists.
    """
    max_length = max_length or (RECURRENT_LENGTH if is_recurrent(model) else ATTENTION_LENGTH)
    max_tokens = max_tokens or MAX_TOKENS
    require_whole("max_length", max_length, 1, MAX_LENGTH // 4)
    require_whole("max_tokens", max_tokens, 1, 10**12)
    settings = own_settings(model) if settings is None else settings
    require_verifiable(settings)
    settings = task_of(settings).for_tests(settings)  # a verdict is on every trace, so the hunt must not be on fewer
    if output_file:
        _require_writable(Path(output_file), settings, overwrite)
    require_sound(model)
    require_causal(model)

    hunter = Hunter(model, tokenizer, settings)
    proof = failure = None
    no_proof = ""
    try:
        try:
            proof, failure = _proof_or_failure(hunter)
        except NoProof as reason:
            no_proof = str(reason)
        limits = (min(max_length, CHECK_LENGTH), CHECK_TOKENS) if proof else (max_length, max_tokens)
        failure = failure or hunter.hunt(*limits)
        failure = failure and hunter.shrunk(failure, max_tokens)
    except NotFinite:
        raise NotFinite(
            f"the model's logits are not finite on some trace beyond length {hunter.hunted['longest']}, "
            "so it makes no prediction there"
        ) from None

    traces = hunter.language.description() if hunter.language else f"every trace of the task {hunter.task.name}"
    if failure:
        if output_file:
            write_text(Path(output_file), _as_file(failure.trace, settings, Path(output_file).suffix))
        return Verification(verdict="refuted", traces=traces, counterexample=failure.trace.text, wrong=failure.wrong)
    if proof:
        return Verification(verdict="proved", traces=traces, counterexample=None, proof=proof, assumes=_assumed(proof))
    if not hunter.hunted["traces"]:
        raise InputError("every trace is longer than the model's context")
    return Verification(verdict="unknown", traces=traces, counterexample=None, no_proof=no_proof, hunted=hunter.hunted)


def lacks_proof(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, settings: AnySettings) -> bool:
    """Returns whether the task is one on which models can be proved, and this one cannot."""
    language = task_of(settings).language(settings)
    try:
        return language is not None and prove(model, tokenizer, language).proof is None
    except NoProof:
        return True


def require_verifiable(settings: AnySettings) -> None:
    if settings is None:
        raise InputError("the model is trained on stored text, so to verify it takes a task that generates such text")
    if task_of(settings).probabilistic:
        raise InputError("chance decides the reveals of this task, so no model is right or wrong on them")
    require_sound_task(settings)


def _proof_or_failure(hunter: Hunter) -> tuple[Proof | None, Failure | None]:
    if hunter.language is None:
        raise NoProof(f"the traces of the task {hunter.task.name} cannot be searched")
    record = trained_on(hunter.model)
    if record and record != hunter.task.trained_on(hunter.settings) and record.settings(None) != hunter.settings:
        raise NoProof("the model was trained on other traces than these")
    sample = generate_trace(replace(hunter.settings, length=16, spacing=1))
    encode = Encoder(hunter.tokenizer)
    if not sample.aligned and encode.whole(sample) != encode.by_line(sample):
        raise NoProof("the model's tokenizer joins one line to the next")
    proof, suspects = prove(hunter.model, hunter.tokenizer, hunter.language)
    failure = hunter.confirmed(suspects)
    if not (proof or failure):
        raise NoProof(
            "some prediction is near a tie, or does not end a value with the line, or is wrong only where no true "
            "trace was found"
        )
    if proof:
        require_files_as_proved(hunter.model)
    return proof, failure


def _assumed(proof: Proof) -> list[str]:
    return [
        "The text is written exactly as the task writes it, and is tokenized from its start by the model's tokenizer.",
        "The model is in eval mode, and its answer is its likeliest token, given the true text before it.",
        f"Rounding changes the gap between a choice's scores by less than {proof['choice_tolerance']:.2g}, and that "
        f"between two logits by less than {proof['logit_tolerance']:.2g}. The search worked in float64, and followed "
        "both sides of every closer tie. In float32, no gap was off by more than a fiftieth of its "
        "bound. Half precision and TF32 are not covered.",
    ]


def _as_file(trace: Trace, settings: AnySettings, suffix: str) -> str:
    return trace.text if suffix.lower() == ".txt" else json.dumps(task_of(settings).row(trace)) + "\n"


def _require_writable(file: Path, settings: AnySettings, overwrite: bool) -> None:
    """A plain text file marks no answers, so it serves only where a reader finds them by itself."""
    require_absent(file, ".txt" if file.suffix.lower() == ".txt" else ".jsonl", overwrite)
    example = generate_trace(task_of(settings).blind(settings, 2), split="example")
    with tempfile.TemporaryDirectory() as folder:
        write_text(trial := Path(folder, file.name), _as_file(example, settings, file.suffix))
        try:
            reads_back = [trace.values for trace in read_traces(trial)] == [example.values]
        except InputError:
            reads_back = False
    if not reads_back:
        raise InputError(f"{file} could not mark the answers of this task; give it the ending .jsonl")
