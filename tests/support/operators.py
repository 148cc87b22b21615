"""Compares an operator with its reference, forward and backward."""

import runpy
from importlib.metadata import distribution

import torch
import torch.nn.functional as F


def delta_inputs(B=2, T=37, H=3, K=20, V=13, n=1, decay=None, state=True, seed=0):
    """Unit keys, β in [0,2], and decays that include negative values, 0 and ±1 unless `decay` starts with `+`."""
    torch.manual_seed(seed)
    inputs = {
        "q": torch.randn(B, T, H, K),
        "k": F.normalize(torch.randn(B, T * n, H, K), dim=-1),
        "v": torch.randn(B, T * n, H, V),
        "beta": 2 * torch.rand(B, T * n, H),
    }
    if decay:
        size = torch.rand((B, T, H) if decay.endswith("scalar") else (B, T, H, K)) ** 0.1
        kind = torch.rand(size.shape)
        signed = torch.where(kind < 0.03, 0.0, torch.where(kind > 0.9, 1.0, size)) * torch.randn(size.shape).sign()
        inputs["decay"] = size if decay.startswith("+") else signed
    if state:
        inputs["initial_state"] = torch.randn(B, H, K, V)
    return inputs


def rwkv7_inputs(**sizes):
    inputs = delta_inputs(decay="+channel", **sizes)
    read = F.normalize(torch.randn_like(inputs["k"]), dim=-1)
    del inputs["beta"]
    return inputs | {"read": read, "erase": 2 * torch.rand_like(read) * read, "decay": 0.55 + 0.45 * inputs["decay"]}


def outputs_and_gradients(function, inputs, dtype=None):
    inputs = {name: x.detach().to(dtype or x.dtype).requires_grad_() for name, x in inputs.items()}
    outputs = function(**inputs)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    generator = torch.Generator().manual_seed(1)
    # Rounded to bf16, so that every dtype is given the same numbers.
    weights = [torch.randn(y.shape, generator=generator).bfloat16().to(y) for y in outputs]
    gradients = torch.autograd.grad(outputs, list(inputs.values()), weights)
    named = {f"output {i}": y.detach() for i, y in enumerate(outputs)}
    return named | {f"gradient of {name}": d for name, d in zip(inputs, gradients, strict=True)}


def assert_matches(function, reference, inputs, tolerance=1e-5):
    """The reference runs in float64. Errors are relative to the largest entry of each result."""
    actual = outputs_and_gradients(function, inputs)
    for name, expected in outputs_and_gradients(reference, inputs, torch.float64).items():
        assert actual[name].shape == expected.shape, name
        error = (actual[name].double() - expected).abs().max()
        assert error <= tolerance * expected.abs().max(), f"{name} is off by {error:.2g} of {expected.abs().max():.2g}"


def fla_naive(operator, name):
    """flash-linear-attention's own reference. Loaded by path, since its packages import Triton."""
    return runpy.run_path(str(distribution("fla-core").locate_file(f"fla/ops/{operator}/naive.py")))[name]


def assert_same_model(model, reference, tolerance=1e-4):
    """Logits, and the gradient of every weight."""
    ids = torch.randint(model.config.vocab_size, (2, 37))
    results = []
    for each in (model, reference):
        output = each(ids.to(each.device), labels=ids.to(each.device), use_cache=False)
        output.loss.backward()
        results.append({"logits": output.logits} | {name: weight.grad for name, weight in each.named_parameters()})
    for name, expected in results[1].items():
        error = (results[0][name].to(expected) - expected).abs().max()
        assert error <= tolerance * expected.abs().max() + 1e-8, name
