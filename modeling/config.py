"""The settings that every architecture shares, and their validation."""

import dataclasses
import functools
import inspect
import math
import reprlib
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ClassVar, NoReturn

from huggingface_hub.dataclasses import strict
from huggingface_hub.errors import StrictDataclassClassValidationError, StrictDataclassFieldValidationError
from torch import nn
from transformers import PreTrainedConfig

from .kernels.backends import BACKENDS

FORMAT_VERSION = 1
PREFIX = "statetrack_"  # of every model_type

# The largest value of each setting, in any architecture that has it.
LIMITS = {
    "vocab_size": 2**24,
    "hidden_size": 2**16,
    "intermediate_size": 2**19,
    "num_hidden_layers": 1024,
    "num_heads": 4096,
    "head_dim": 2**14,
    "state_size": 2**16,
    "slot_size": 2**14,
    "controller_size": 2**16,
    "num_events": 2**16,
    "dictionary_size": 2**16,
    "gate_low_rank_dim": 2**16,
    "conv_size": 2**16,
    "attention_conv_size": 2**16,
    "num_sweeps": 4096,
    "gradient_sweeps": 4096,
    "num_householder": 1024,
    "expand": 1024,
    "expand_v": 1024,
    "timescale": 2**20,
}
LARGEST_STATE = 2**28  # numbers, in one layer and for one sequence. A state can be far larger than the weights.
_ARE_STORED = ContextVar("are_stored", default=False)


@contextmanager
def stored_settings(are_stored: bool = True) -> Iterator[None]:
    """Within it, new configs count as stored ones, as those of a run that resumes must. See `refuse_if_new`."""
    token = _ARE_STORED.set(are_stored)
    try:
        yield
    finally:
        _ARE_STORED.reset(token)


def refuse(name: str, value: Any, expected: str) -> NoReturn:
    raise ValueError(f"{name} is {reprlib.repr(value)}, but must be {expected}") from None


def _make_strict(config: Any) -> Any:
    """Applies `strict`, and turns its errors, which take two lines and are no ValueErrors, into ours."""
    strict(config)
    assign = config.__setattr__
    validate = config.validate

    def assign_or_refuse(self: Any, name: str, value: Any) -> None:
        try:
            assign(self, name, value)
        except StrictDataclassFieldValidationError:
            kind = self.__dataclass_fields__[name].type
            refuse(name, value, f"of type {getattr(kind, '__name__', kind)}")

    @functools.wraps(validate)
    def validate_or_refuse(self: Any) -> None:
        try:
            validate(self)
        except StrictDataclassClassValidationError as error:
            raise ValueError(str(error.__cause__)) from None

    config.__setattr__ = assign_or_refuse
    config.validate = validate_or_refuse
    return config


@_make_strict
class StateTrackConfig(PreTrainedConfig):
    """The backbone's settings. Each architecture's config adds its mixer's, as further fields.

    A field's type and range are checked whenever it is set. Conditions on several fields go in methods named
    `validate_…`. A setting that makes no sense raises a ValueError that starts with its name.

    Args:
        vocab_size: The number of tokens.
        hidden_size: The width of the residual stream.
        num_hidden_layers: The number of blocks, each a mixer and an MLP.
        intermediate_size: The width of the MLP; twice `hidden_size` by default.
        norm_eps: The epsilon of every RMSNorm. Only the default can be exported to a stock architecture.
        tie_word_embeddings: Whether the head shares the embedding's weights.
        use_cache: Whether a forward pass in eval mode returns a cache unasked.
        backend: `auto`, `native`, `fla`, `torch` or `reference`.
    """

    keys_to_ignore_at_inference: ClassVar = ["cache"]
    number_of_conv_states: ClassVar = 8  # how many tensors the cache of transformers will hold for one mixer
    n_ctx: ClassVar = 2**31 - 1  # there is no limit. lm-evaluation-harness would otherwise cut inputs to 2,048 tokens
    any_sign: ClassVar[tuple[str, ...]] = ("pad_token_id", "bos_token_id", "eos_token_id")  # other numbers must be > 0

    vocab_size: int = 272
    hidden_size: int = 64
    num_hidden_layers: int = 2
    intermediate_size: int | None = None
    norm_eps: float | int = 1e-5
    tie_word_embeddings: bool = False
    use_cache: bool = True
    backend: str = "auto"
    pad_token_id: int | None = None
    bos_token_id: int | None = None
    eos_token_id: int | list[int] | None = None
    format_version: int = FORMAT_VERSION

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        _make_strict(cls)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.settings():
            self.check_setting(name, value)
        super().__setattr__(name, value)

    def check_setting(self, name: str, value: Any) -> None:
        """Refuses a value of the right type that is out of range."""
        if name == "format_version" and value > FORMAT_VERSION:
            refuse(name, value, f"at most {FORMAT_VERSION}; upgrade statetrack to open this model")
        if name == "backend" and value not in BACKENDS:
            refuse(name, value, f"one of {', '.join(BACKENDS)}")
        if isinstance(value, bool) or not isinstance(value, int | float):
            return
        if value > LIMITS.get(name, math.inf):
            refuse(name, value, f"at most {LIMITS[name]:,}")
        if not abs(value) <= sys.float_info.max:
            refuse(name, value, "finite")
        if value <= 0 and name not in self.any_sign:
            refuse(name, value, "positive")

    def require(self, name: str, holds: bool, expected: str) -> None:
        """Unless the condition holds, refuses the setting `name`, and says what was expected of it."""
        if not holds:
            refuse(name, getattr(self, name), expected)

    def refuse_if_new(self, name: str, value: Any, expected: str) -> None:
        """Refuses a harmful value. A stored model that has it must still open, and only gets a warning."""
        is_from_file = self.transformers_version is not None and name not in vars(self)  # only a file gives a version
        if not (is_from_file or _ARE_STORED.get()):
            refuse(name, value, expected)
        warnings.warn(f"This model was stored with {name}={value}, which should be {expected}.", stacklevel=2)

    @classmethod
    def short_name(cls) -> str:
        """Returns the model type without its prefix."""
        return cls.model_type.removeprefix(PREFIX)

    @classmethod
    def settings(cls) -> dict[str, Any]:
        """Returns the name and type of each field that is not inherited from transformers."""
        inherited = PreTrainedConfig.__dataclass_fields__
        return {field.name: field.type for field in dataclasses.fields(cls) if field.name not in inherited}

    def mixer_names(self) -> list[str]:
        """Returns the name of each layer's mixer. They differ only in a hybrid."""
        return [self.short_name()] * self.num_hidden_layers

    def mixer_config(self, name: str) -> "StateTrackConfig":
        """Returns the config that the layers with this mixer are built from."""
        return self

    def build_mixer(self, kind: Callable[..., nn.Module], depth: int) -> nn.Module:
        """Returns a new mixer. One that asks for `depth` is told how many of its kind come before it."""
        return kind(self, depth=depth) if "depth" in inspect.signature(kind).parameters else kind(self)

    @property
    def mlp_size(self) -> int:
        return self.intermediate_size or 2 * self.hidden_size

    @staticmethod
    def layer_type(settings: Mapping[str, Any]) -> str:
        """Returns the name in transformers for what a layer with these settings keeps.

        `linear_attention` is a state of constant size, `full_attention` one that grows, and `hybrid` one of each.
        """
        return "linear_attention"

    @property
    def layer_types(self) -> list[str]:
        """Tells the cache of transformers what to keep for each layer."""
        return [self.layer_type(vars(self))] * self.num_hidden_layers

    def to_dict(self) -> dict[str, Any]:
        """Returns the fields as a dict, and gives PEFT this model type's default targets for LoRA.

        PEFT keeps those in a table, and calls this method just before it looks there. So the entry is in time
        whichever package is imported first, and those who do not use PEFT never wait for its import.
        """
        if constants := sys.modules.get("peft.utils.constants"):
            constants.TRANSFORMERS_MODELS_TO_LORA_TARGET_MODULES_MAPPING.setdefault(self.model_type, "all-linear")
        return super().to_dict()

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Stops transformers from copying source files: bundle.py does that."""


class HeadsConfig(StateTrackConfig):
    """The settings of a mixer that splits its channels into heads.

    Args:
        num_heads: The number of heads.
        head_dim: The size of a head's key; by default `key_share` · `hidden_size` / `num_heads`.
    """

    key_share: ClassVar[float] = 1.0  # of hidden_size, that all heads' keys take by default

    num_heads: int = 4
    head_dim: int | None = None

    def validate_heads(self) -> None:
        if self.head_dim is None:
            keys = self.key_share * self.hidden_size
            self.require("num_heads", keys % self.num_heads == 0, f"a divisor of {keys:g}, unless head_dim is given")
        numbers = self.num_heads * self.key_size * self.state_columns
        self.require_of_heads(
            numbers <= LARGEST_STATE, f"a state of at most {LARGEST_STATE:,} numbers a layer, not {numbers:,}"
        )

    def require_of_heads(self, holds: bool, expected: str) -> None:
        """Unless the condition holds, refuses whichever setting gave the heads their size."""
        self.require("head_dim" if self.head_dim else "num_heads", holds, f"one that gives {expected}")

    @property
    def key_size(self) -> int:
        return self.head_dim or int(self.key_share * self.hidden_size) // self.num_heads

    @property
    def state_columns(self) -> int:
        """How many numbers the state holds for each channel of a key."""
        return 1


class MatrixStateConfig(HeadsConfig):
    """The settings of a mixer whose heads each keep a matrix of `key_size` by `value_size`.

    Args:
        expand_v: How many times wider a value is than a key.
    """

    expand_v: float | int = 1.0

    def validate_values(self) -> None:
        whole = math.isclose(self.key_size * self.expand_v, self.value_size)
        self.require("expand_v", whole, f"a factor that turns {self.key_size} channels into a whole number")

    @property
    def value_size(self) -> int:
        return round(self.key_size * self.expand_v)

    @property
    def state_columns(self) -> int:
        return self.value_size
