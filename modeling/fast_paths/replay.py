"""Repeats a small model's forward and backward pass without the Python and the autograd that ordered it.

While the batches keep one shape, every pass calls the same kernels and operators, and deciding on those calls takes
several times as long as running them. So one pass is recorded, with all the memory that it used, and later ones run
its calls again on that memory. The weights are read where they lie, so they must change only in place.

A replay has the bits of the plain pass, so no result depends on when one began.
"""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from ..kernels.backends import native

PATIENCE = 4  # passes of one kind in a row before one is recorded, which costs as much as several

# From a batch to some results, and to gradients in the weights. It has no other effect but to draw at random.
Pass = Callable[..., Sequence[Tensor]]


class Strayed(Exception):
    """An operator gave another shape or Python number than it was recorded with, so other calls might follow it."""


class Recording(TorchDispatchMode):
    """The calls of torch's operators and of native kernels that a function made."""

    def __init__(self, function: Pass, inputs: Sequence[Tensor]) -> None:
        super().__init__()
        self.calls: list[Callable[[], object]] = []
        self.inputs = [x.clone() for x in inputs]
        with self, native.listing_calls(self.calls):
            self.outputs = function(*self.inputs)

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        given, options = _as_they_stand((args, kwargs))
        result = operator(*args, **kwargs)
        again = functools.partial(operator, *given, **options)
        if _writes_to_an_input(operator):
            self.calls.append(again)
        elif "empty" in operator.__name__ or _only_views(result, given):
            pass  # what they return stays as good as it is
        elif with_out := _with_out(operator):
            self.calls.append(functools.partial(with_out, *given, **options, out=result.detach()))
        else:
            self.calls.append(functools.partial(_refill, _as_they_stand(result), again))
        return result

    def replay(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """Returns what the function would, in tensors that the next replay overwrites."""
        with torch.no_grad():
            for own, given in zip(self.inputs, inputs, strict=True):
                own.copy_(given)
            for call in self.calls:
                call()
        return self.outputs


def _as_they_stand(tensors: Any) -> Any:
    """Returns views that keep their memory alive, and their shapes even if those of the tensors change in place."""
    return tree_map_only(Tensor, Tensor.detach, tensors)


def _writes_to_an_input(operator: Any) -> bool:
    return operator._schema.is_mutable and torch.Tag.inplace_view not in operator.tags


def _only_views(result: Any, inputs: Any) -> bool:
    held = {x.untyped_storage().data_ptr() for x in tree_leaves(inputs) if isinstance(x, Tensor)}
    return all(isinstance(x, Tensor) and x.untyped_storage().data_ptr() in held for x in tree_leaves(result))


@functools.cache
def _with_out(operator: Any) -> Any:
    """Returns the form of the operator that writes to a given tensor, if it has one, and values decide no shape."""
    if torch.Tag.dynamic_output_shape in operator.tags:
        return None
    wanted = [*_arguments(operator), ("out", "Tensor")]
    forms = (getattr(operator.overloadpacket, name) for name in operator.overloadpacket.overloads())
    return next((form for form in forms if _arguments(form) == wanted), None)


def _arguments(operator: Any) -> list[tuple[str, str]]:
    return [(each.name, str(each.type)) for each in operator._schema.arguments]


def _refill(recorded: Any, operator: Callable[[], Any]) -> None:
    """Runs the operator, and puts its results where the later calls read them."""
    result = operator()
    pairs = zip(recorded, result, strict=True) if isinstance(result, tuple | list) else [(recorded, result)]
    for old, new in pairs:
        if isinstance(new, Tensor) and new.shape == old.shape:
            old.copy_(new)
        elif isinstance(new, Tensor) or new != old:
            raise Strayed


class Replayer:
    """Runs a model's passes: plainly at first, and from a recording once many in a row have been of one kind."""

    def __init__(self, model: nn.Module) -> None:
        self.weights = list(model.parameters())
        self.modules = list(model.modules())
        self.kind: object = None
        self.streak = 0
        self.recording: Recording | None = None

    def run(self, function: Pass, inputs: Sequence[Tensor], constants: Hashable) -> Sequence[Tensor]:
        """Returns `function(*inputs)`, and sets the weights' gradients. `constants` is all else that it depends on."""
        kind = constants, [module.training for module in self.modules], [x.shape for x in inputs]
        if kind != self.kind:
            self.kind = kind
            self.streak = 0
            self.recording = None
        self.streak += 1
        outputs = self._outputs(functools.partial(self._with_gradients, function), inputs)
        count = len(self.weights)
        for weight, gradient in zip(self.weights, outputs[:count], strict=True):
            weight.grad = gradient
        return outputs[count:]

    def _with_gradients(self, function: Pass, *inputs: Tensor) -> list[Any]:
        for weight in self.weights:
            weight.grad = None
        results = function(*inputs)
        return [weight.grad for weight in self.weights] + [x.detach() for x in results]

    def _outputs(self, function: Pass, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """A recording is trusted only once it has given the plain bits on the next batch, with the next weights."""
        generator = torch.get_rng_state()
        replayed = self._replay(inputs)
        if replayed and self.streak > PATIENCE + 1:
            return replayed
        torch.set_rng_state(generator)
        plain = function(*inputs)
        if self.streak == PATIENCE:
            torch.set_rng_state(generator)
            self.recording = Recording(function, inputs)
        elif not (replayed and all(a is b or torch.equal(a, b) for a, b in zip(replayed, plain, strict=True))):
            self.recording = None
        return plain

    def _replay(self, inputs: Sequence[Tensor]) -> Sequence[Tensor] | None:
        try:
            return self.recording.replay(inputs) if self.recording else None
        except Strayed:
            return None
