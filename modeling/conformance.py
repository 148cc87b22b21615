"""What must hold for any architecture before its scores mean anything. Each check takes a small model."""

import copy
import tempfile
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModelForCausalLM

from .backbone import CausalLM
from .config import PREFIX

VOCABULARY, TOLERANCE = 23, 1e-4
CHECKS: dict[str, Callable[[CausalLM], None]] = {}


def check_conformance(model_type: str, /, **settings: Any) -> list[str]:
    """Runs every check on a small model, and returns their names. An AssertionError lists all that fail."""
    failures = []
    for name in CHECKS:
        try:
            run_check(name, model_type, **settings)
        except Exception as error:
            failures.append((f"{name}: {type(error).__name__}: {error}", error))
    if failures:
        raise AssertionError("\n".join([f"{model_type} fails:", *(text for text, _ in failures)])) from failures[0][1]
    return list(CHECKS)


def run_check(name: str, model_type: str, /, **settings: Any) -> None:
    with torch.random.fork_rng(devices=[]):
        CHECKS[name](small_model(model_type, **settings))


def small_model(model_type: str, /, **settings: Any) -> CausalLM:
    """With noise on every weight: one that starts at zero could hide a whole branch from the checks."""
    torch.manual_seed(0)
    settings = {"vocab_size": VOCABULARY, "hidden_size": 24} | settings
    config = AutoConfig.for_model(PREFIX + model_type.removeprefix(PREFIX), **settings)
    model = AutoModelForCausalLM.from_config(config).eval()
    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.1 * torch.randn_like(weight)
    return model


def _check(function: Callable[[CausalLM], None]) -> Callable[[CausalLM], None]:
    CHECKS[function.__name__] = function
    return function


def _tokens(rows: int = 3, length: int = 21) -> Tensor:
    return torch.randint(VOCABULARY, (rows, length))


def _require(holds: bool | Tensor, otherwise: str) -> None:
    if not holds:
        raise AssertionError(otherwise)


def _same(actual: Tensor, expected: Tensor, otherwise: str, tolerance: float = TOLERANCE) -> None:
    error = (actual - expected).abs().max().item()
    _require(error <= tolerance, f"{otherwise} (by {error:.2g})")


def _gradients(model: CausalLM, ids: Tensor) -> dict[str, Tensor]:
    model.zero_grad()
    torch.manual_seed(0)
    model.train()(ids, labels=ids).loss.backward()
    gradients = {}
    for name, weight in model.named_parameters():
        if weight.requires_grad:
            _require(weight.grad is not None, f"{name} gets no gradient")
            _require(weight.grad.isfinite().all(), f"the gradient of {name} is not finite")
            gradients[name] = weight.grad
    return gradients


@_check
@torch.no_grad()
def causality(model: CausalLM) -> None:
    ids = _tokens()
    logits, changed = model(ids).logits, ids.clone()
    changed[:, 9] = (ids[:, 9] + 1) % VOCABULARY
    after = model(changed).logits
    _same(after[:, :9], logits[:, :9], "a later token changes the logits")
    _require((after - logits)[:, 10:].abs().max() > TOLERANCE, "an earlier token does not change the logits")
    _same(model(ids[:, :9]).logits, logits[:, :9], "the length of the sequence changes the logits")
    _same(model(ids[1:2]).logits, logits[1:2], "the other rows of the batch change the logits")


@_check
@torch.no_grad()
def cache(model: CausalLM) -> None:
    ids = _tokens()
    whole = model(ids, use_cache=False).logits
    for sizes in ([1] * 21, [2, 7, 1, 11]):
        cache, pieces = None, []
        for piece in ids.split(sizes, dim=1):
            output = model(piece, cache=cache, use_cache=True)
            cache = output.cache
            pieces.append(output.logits)
        _same(torch.cat(pieces, dim=1), whole, f"pieces of up to {max(sizes)} tokens differ from the whole sequence")


@_check
@torch.no_grad()
def padding(model: CausalLM) -> None:
    ids, real = _tokens(rows=5), torch.ones(5, 21, dtype=torch.bool)
    real[0, :12], real[1, 15:], real[2, 5:13], real[3, ::2] = False, False, False, False
    for rows in (slice(None), slice(0, 1)):
        mask = real[rows].long()
        first = model(ids[rows, :10], attention_mask=mask[:, :10], use_cache=True)
        second = model(ids[rows, 10:], attention_mask=mask, cache=first.cache)
        whole = model(ids[rows], attention_mask=mask, use_cache=False).logits
        for logits in (whole, torch.cat([first.logits, second.logits], dim=1)):
            for row, kept in enumerate(real[rows]):
                _same(logits[row, kept], model(ids[None, row, kept]).logits[0], "padding changes the logits")


@_check
def generation(model: CausalLM) -> None:
    ids, mask = _tokens(2, 6), torch.tensor([[0, 0, 1, 1, 1, 1], [1] * 6])
    for beams in (1, 3):
        options = {"attention_mask": mask, "max_new_tokens": 6, "num_beams": beams, "pad_token_id": 0}
        cached, plain = (model.generate(ids, use_cache=use, do_sample=False, **options) for use in (True, False))
        _require(torch.equal(cached, plain), f"with {beams} beams, the cache changes what is generated")


@_check
def packing(model: CausalLM) -> None:
    packed = {"position_ids": [0, 1, 2, 0, 1], "attention_mask": [1, 1, 1, 2, 2], "cu_seqlens": [0, 3, 5]}
    for name, value in packed.items():
        try:
            model(_tokens(1, 5), **{name: torch.tensor([value])})
        except ValueError as error:
            _require("packed" in str(error), str(error))
        else:
            raise AssertionError(f"sequences packed by {name} were not refused")


@_check
@torch.no_grad()
def saving(model: CausalLM) -> None:
    ids = _tokens()
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        loaded = AutoModelForCausalLM.from_pretrained(folder)
        _same(loaded(ids).logits, model(ids).logits, "the reloaded model gives other logits", tolerance=1e-6)


@_check
def gradient_checkpointing(model: CausalLM) -> None:
    ids, checkpointed = _tokens(), copy.deepcopy(model)
    checkpointed.activation_checkpointing_enable()
    expected = _gradients(model, ids)
    for name, gradient in _gradients(checkpointed, ids).items():
        _same(gradient, expected[name], f"checkpointing changes the gradient of {name}", tolerance=1e-6)


@_check
def autocast(model: CausalLM) -> None:
    ids = _tokens()
    expected = model(ids).logits
    with torch.autocast("cpu", torch.bfloat16):
        first = model(ids[:, :10], use_cache=True)
        logits = torch.cat([first.logits, model(ids[:, 10:], cache=first.cache).logits], dim=1)
        loss = model(ids, labels=ids, use_cache=False).loss
    loss.backward()
    error = ((logits - expected).norm() / expected.norm()).item()
    _require(error < 0.1, f"in bf16 the logits are off by {error:.0%}")
    gradients = (weight.grad for weight in model.parameters() if weight.grad is not None)
    _require(all(gradient.isfinite().all() for gradient in gradients), "in bf16 a gradient is not finite")


@_check
def extreme_gates(model: CausalLM) -> None:
    """An input a thousand times its usual size saturates every gate, one way or the other."""
    with torch.no_grad():
        model.get_parameter("model.layers.0.attn_norm.weight").mul_(1000)
    _gradients(model, _tokens(length=70))


@_check
def nonsense(model: CausalLM) -> None:
    kind = type(model.config)
    settings = {name: getattr(model.config, name) for name in kind.settings()}
    for name, value in settings.items():
        sized = type(value) in (int, float) and name not in kind.any_sign
        for wrong in [{1}, -1, 0] if sized else [{1}]:
            try:
                kind(**settings | {name: wrong})
            except ValueError as error:
                _require(name in str(error), f"{name}={wrong} is refused without its name: {error}")
            else:
                raise AssertionError(f"{name}={wrong} is accepted")
