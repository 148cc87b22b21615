"""What must hold for any architecture before its scores mean anything. Each check takes a small model."""

import copy
import tempfile
from collections.abc import Callable

import torch
from torch import Tensor, nn
from transformers import AutoModelForCausalLM

from ..backbone import CausalLM
from ..bundle import users_mixers
from ..config import LIMITS
from ..hooks import recording
from . import properties
from .soundness import keeping_random_state, require_sound

VOCABULARY = 23
TOLERANCE = 1e-4
CHECKS: dict[str, Callable[[CausalLM], None]] = {}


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


def _training_loss(model: CausalLM, ids: Tensor) -> Tensor:
    torch.manual_seed(0)  # for dropout
    return model.train()(ids, labels=ids).loss


def _gradients(model: CausalLM, loss: Tensor) -> dict[str, Tensor]:
    model.zero_grad()
    loss.backward()
    gradients = {}
    for name, weight in model.named_parameters():
        if weight.requires_grad:
            _require(weight.grad is not None, f"{name} gets no gradient")
            _require(weight.grad.isfinite().all(), f"the gradient of {name} is not finite")
            gradients[name] = weight.grad
    return gradients


def _has(model: CausalLM, check: Callable[[properties.Probe], str | None]) -> None:
    fault = check(properties.ModelProbe(model, lengths=(21, 42), absolute=TOLERANCE))
    _require(fault is None, f"the model {fault}")


@_check
@torch.no_grad()
def causality(model: CausalLM) -> None:
    _has(model, properties.causality)
    _has(model, properties.independence)
    ids = _tokens()
    changed = ids.where(torch.arange(21) != 9, (ids + 1) % VOCABULARY)
    change = model(changed).logits - model(ids).logits
    _require(change[:, 10:].abs().max() > TOLERANCE, "an earlier token does not change the logits")


@_check
def soundness(model: CausalLM) -> None:
    require_sound(model)


@_check
def cache(model: CausalLM) -> None:
    _has(model, properties.cache)


@_check
@torch.no_grad()
def start_state(model: CausalLM) -> None:
    mixers = [block.attn for block in model.model.blocks() if block.recurrent]
    with recording(mixers, inputs=True) as calls:
        model(_tokens(), use_cache=False)
    for mixer, x in calls:
        y, state = mixer(x, None)
        from_zeros, _ = mixer(x, state and tuple(torch.zeros_like(part) for part in state))
        rule = "a state of zeros must act as the start does; to learn a start state, keep the state's offset from it"
        _same(from_zeros, y, rule)


@_check
@torch.no_grad()
def padding(model: CausalLM) -> None:
    ids = _tokens(rows=5)
    real = torch.ones(5, 21, dtype=torch.bool)
    for row, padded in enumerate([slice(12), slice(15, None), slice(5, 13), slice(0, None, 2)]):
        real[row, padded] = False
    for rows in (slice(None), slice(0, 1)):
        mask = real[rows].long()
        first = model(ids[rows, :10], attention_mask=mask[:, :10], use_cache=True)
        second = model(ids[rows, 10:], attention_mask=mask, cache=first.cache)
        whole = model(ids[rows], attention_mask=mask, use_cache=False).logits
        for logits in (whole, torch.cat([first.logits, second.logits], dim=1)):
            for row, kept in enumerate(real[rows]):
                _same(logits[row, kept], model(ids[None, row, kept]).logits[0], "padding changes the logits")


@_check
@torch.no_grad()
def labels(model: CausalLM) -> None:
    ids = _tokens(rows=1, length=8)
    padded = torch.tensor([[0, 0, 1, 1, 1, 0, 1, 1, 1, 1, 1, 0]])
    spread = torch.zeros_like(padded).masked_scatter(padded.bool(), ids)
    loss = model(spread, attention_mask=padded, labels=spread, use_cache=False).loss
    _same(loss, model(ids, labels=ids).loss, "padding changes the loss")


@_check
def generation(model: CausalLM) -> None:
    ids = _tokens(2, 6)
    mask = torch.tensor([[0, 0, 1, 1, 1, 1], [1] * 6])
    for beams in (1, 3):
        options = {"attention_mask": mask, "max_new_tokens": 6, "num_beams": beams, "pad_token_id": 0}
        cached, plain = (model.generate(ids, use_cache=use, do_sample=False, **options) for use in (True, False))
        _require(torch.equal(cached, plain), f"with {beams} beams, the cache changes what is generated")


@_check
def packing(model: CausalLM) -> None:
    lengths = torch.tensor([3, 1, 9, 4, 4])
    ids = _tokens(rows=1, length=21)
    rows = ids.split(lengths.tolist(), dim=1)
    logits = torch.cat([model(row, use_cache=False).logits for row in rows], dim=1)
    numbers = torch.repeat_interleave(lengths).unsqueeze(0)
    markings = {
        "attention_mask": numbers + 1,
        "seq_idx": numbers,
        "cu_seqlens": torch.cat([lengths.new_zeros(1), lengths.cumsum(0)]),
        "position_ids": torch.cat([torch.arange(row.shape[1]) for row in rows]).unsqueeze(0),
    }
    for name, marking in markings.items():
        output = model(ids, labels=ids, **{name: marking})
        _same(output.logits, logits, f"sequences packed by {name} give other logits")

    inside = numbers[:, 1:] == numbers[:, :-1]
    expected = _gradients(model, nn.functional.cross_entropy(logits[:, :-1][inside], ids[:, 1:][inside]))
    for name, gradient in _gradients(model, output.loss).items():
        _same(gradient, expected[name], f"packing changes the gradient of {name}")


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
    ids = _tokens()
    checkpointed = copy.deepcopy(model)
    checkpointed.activation_checkpointing_enable()
    expected = _gradients(model, _training_loss(model, ids))
    for name, gradient in _gradients(checkpointed, _training_loss(checkpointed, ids)).items():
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
def half_precision(model: CausalLM) -> None:
    def new_model(dtype: torch.dtype) -> CausalLM:
        with keeping_random_state(model.device):
            return AutoModelForCausalLM.from_config(copy.deepcopy(model.config), dtype=dtype)

    wide = new_model(torch.float32)
    for dtype in (torch.float16, torch.bfloat16):
        for name, weight in new_model(dtype).named_parameters():
            _require(torch.equal(weight, wide.get_parameter(name).to(dtype)), f"{name} starts otherwise in {dtype}")


@_check
@torch.no_grad()
def module_calls(model: CausalLM) -> None:
    """Adapters, hooks and offloading act when a module is called. So here its weights are NaN at all other times."""
    ids = _tokens()
    expected = model(ids).logits
    for block in model.model.blocks():
        # torch's attention reads the weights of its own output projection.
        read = {module.out_proj for module in block.attn.modules() if isinstance(module, nn.MultiheadAttention)}
        for module in set(block.attn.modules()) - read:
            if type(module).forward is not nn.Module.forward:  # and so not a mere container
                _hide_weights_between_calls(module)
    _same(model(ids).logits, expected, "a module's weights are read from outside; call the module instead")


def _hide_weights_between_calls(module: nn.Module) -> None:
    values = {weight: weight.data for weight in module.parameters(recurse=False)}

    def show(*_: object) -> None:
        for weight, value in values.items():
            weight.data = value

    def hide(*_: object) -> None:
        for weight, value in values.items():
            weight.data = torch.full_like(value, torch.nan)

    module.register_forward_pre_hook(show, prepend=True)
    module.register_forward_hook(hide)
    hide()


@_check
def higher_derivatives(model: CausalLM) -> None:
    """A kernel may refuse a second derivative. If none does, it must be what PyTorch's own operators give."""
    plain_config = copy.deepcopy(model.config)
    plain_config.backend = "torch"
    plain = type(model)(plain_config).eval()
    plain.load_state_dict(model.state_dict())
    ids = _tokens(rows=1, length=5)
    x = model.get_input_embeddings()(ids).detach()
    direction = torch.randn_like(x)

    def curvature(each: CausalLM) -> Tensor:
        def loss(embedded: Tensor) -> Tensor:
            return each(inputs_embeds=embedded, labels=ids, use_cache=False).loss

        return torch.autograd.functional.vhp(loss, x, direction)[1]

    try:
        actual = curvature(model)
    except RuntimeError as error:
        if not users_mixers(model.config):  # a user's mixer need not have a back end that works
            _require('backend="torch"' in str(error), f"a second derivative fails, and names no back end: {error}")
    else:
        _same(actual, curvature(plain), "the second derivative is wrong")


@_check
def extreme_gates(model: CausalLM) -> None:
    """Saturates every gate, one way or the other, with an input a thousand times its usual size."""
    with torch.no_grad():
        model.get_parameter("model.layers.0.attn_norm.weight").mul_(1000)
    _gradients(model, _training_loss(model, _tokens(length=70)))


@_check
def nonsense(model: CausalLM) -> None:
    kind = type(model.config)
    settings = {name: getattr(model.config, name) for name in kind.settings()}
    for name, value in settings.items():
        wrong_values: list[object] = [{1}]
        if type(value) in (int, float) and name not in kind.any_sign:
            wrong_values += [-1, 0]
        if name in LIMITS:
            wrong_values.append(10**9)
        for wrong in wrong_values:
            try:
                kind(**settings | {name: wrong})
            except ValueError as error:
                _require(name in str(error), f"{name}={wrong} is refused without its name: {error}")
            else:
                raise AssertionError(f"{name}={wrong} is accepted")
