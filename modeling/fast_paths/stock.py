"""Puts the native kernels under a stock model of transformers.

Its recurrences are module-level functions, but each layer sends its calls through wrappers of its own, in
`_kernel_funcs`. transformers installs a kernel from the Hub as such a wrapper's `forward`, and so does this. No other
model changes, and no class, weight or config does.
"""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from torch import Tensor, nn

from ..kernels.backends import runs_directly
from ..kernels.fused import rms_norm
from .stock_functions import FUNCTIONS

Model = TypeVar("Model", bound=nn.Module)

# Arguments that do not bear on the result. Some choose among equal ways to compute it, and the rest are the model's
# own, which it hands to every function below it.
WAYS = {"chunk_size", "use_associative_scan", "use_mambapy"}
HANDED_DOWN = {
    "input_ids", "num_items_in_batch", "output_attentions", "output_hidden_states", "output_router_logits",
    "position_embeddings", "position_ids", "return_dict", "use_cache",
}  # fmt: skip
# Other classes of like names add 1 to their weight, gate first, or gate by another activation.
NORMS = {
    "KimiLinearRMSNorm", "OlmoHybridRMSNorm", "OlmoHybridRMSNormGated", "Qwen3NextRMSNormGated", "Qwen3_5RMSNormGated",
}  # fmt: skip

_signature = functools.cache(inspect.signature)


class StandIn:
    """The `forward` of one wrapper. Every call that `ours` cannot serve exactly goes on to the stock function."""

    def __init__(self, wrapper: nn.Module, ours: Callable[..., Any]) -> None:
        self.wrapper = wrapper
        self.ours = ours

    @property
    def __func__(self) -> Callable[..., Any]:
        """The stock `forward`. A layer reads this attribute, and calls it under torch.compile and torch.export."""
        return type(self.wrapper).forward

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        arguments = self._by_name(args, kwargs)
        is_known = arguments.keys() == _signature(self.ours).parameters.keys()
        result = self.ours(**arguments) if is_known and _suits_kernels(*arguments.values()) else None
        return self.__func__(self.wrapper, *args, **kwargs) if result is None else result

    def _by_name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Returns the arguments that may bear on the result, with the stock function's own defaults."""
        call = _signature(self.__func__).bind(self.wrapper, *args, **kwargs)
        call.apply_defaults()
        declared = {name: value for name, value in call.arguments.items() if name not in ("self", "kwargs", *WAYS)}
        further = call.arguments.get("kwargs", {})
        return declared | {name: value for name, value in further.items() if _matters(name, value)}


class NativeNorm:
    """The `forward` of one RMS norm. Like a StandIn, it leaves to the stock code what the kernel cannot serve."""

    def __init__(self, norm: nn.Module) -> None:
        self.norm: Any = norm

    def __call__(self, hidden_states: Tensor, gate: Tensor | None = None) -> Tensor:
        norm = self.norm
        if _suits_kernels(hidden_states, gate, norm.weight):
            return rms_norm(hidden_states, norm.weight, eps=norm.variance_epsilon, gate=gate)
        return type(norm).forward(norm, hidden_states, *([] if gate is None else [gate]))


def _matters(name: str, value: Any) -> bool:
    return value is not None and name not in HANDED_DOWN


def _suits_kernels(*arguments: Any) -> bool:
    tensors = [x for x in arguments if isinstance(x, Tensor)]
    return runs_directly("auto", *tensors) and all(x.is_cpu and x.numel() for x in tensors)


def use_native_kernels(model: Model) -> Model:
    """Makes a model of transformers run its recurrences on the native CPU kernels, and returns it.

    That covers the gated delta rule, KDA, Mamba and Mamba-2, and their short convolutions. Results change only by
    rounding, but there are no second derivatives. All that is not fp32 on the CPU still runs the stock code.

    Args:
        model: Any module. It is changed in place, as are its later copies, but not what `save_pretrained` writes.
    """
    _stand_in(model)
    return model


@contextmanager
def native_kernels(model: nn.Module) -> Iterator[None]:
    """`use_native_kernels` for a while. The model is then as it was before."""
    with _stand_in(model):
        yield


def _stand_in(model: nn.Module) -> ExitStack:
    """Puts a stand-in wherever there is no kernel yet. Closing what it returns takes those out again."""
    restore = ExitStack()
    for module, forward in _forwards(model):
        is_stock = type(module).__module__.startswith("transformers.models.")  # and not a user's namesake
        if is_stock and "forward" not in vars(module):
            module.forward = forward
            restore.callback(delattr, module, "forward")
    return restore


def _forwards(model: nn.Module) -> Iterator[tuple[nn.Module, Callable[..., Any]]]:
    for layer in model.modules():
        if type(layer).__name__ in NORMS:
            yield layer, NativeNorm(layer)
        for name, wrapper in getattr(layer, "_kernel_funcs", {}).items():
            if name in FUNCTIONS:
                yield wrapper, StandIn(wrapper, FUNCTIONS[name])
