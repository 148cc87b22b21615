"""The settings that every architecture shares, and their validation."""

import dataclasses
import math
import types
import typing
from typing import Any, ClassVar

from transformers import PreTrainedConfig

from .kernels.backends import BACKENDS

FORMAT_VERSION = 1
PREFIX = "statetrack_"  # of every model_type


def has_type(value: Any, kind: Any) -> bool:
    """isinstance for annotations. An int is a float, but a bool is neither."""
    if isinstance(kind, types.UnionType):
        return any(has_type(value, option) for option in typing.get_args(kind))
    if isinstance(value, bool):
        return kind is bool
    if kind is float:
        return isinstance(value, int | float) and math.isfinite(value)
    return isinstance(value, typing.get_origin(kind) or kind)


class StateTrackConfig(PreTrainedConfig):
    """The backbone's settings. Each architecture's config adds its mixer's, as further fields."""

    keys_to_ignore_at_inference: ClassVar = ["cache"]
    number_of_conv_states: ClassVar = 8  # how many tensors the cache of transformers will hold for one mixer
    layer_type: ClassVar = "linear_attention"  # its name for any mixer with a state of constant size
    any_sign: ClassVar[tuple[str, ...]] = ("pad_token_id", "bos_token_id", "eos_token_id")  # other numbers must be > 0

    vocab_size: int = 272
    hidden_size: int = 64
    num_hidden_layers: int = 2
    intermediate_size: int | None = None  # twice hidden_size
    norm_eps: float = 1e-5  # the only one that the stock export can have
    tie_word_embeddings: bool = False
    use_cache: bool = True
    backend: str = "auto"
    pad_token_id: int | None = None
    bos_token_id: int | None = None
    eos_token_id: int | None = None
    format_version: int = FORMAT_VERSION

    def __post_init__(self, **kwargs: Any) -> None:
        self.validate()
        super().__post_init__(**kwargs)

    @classmethod
    def short_name(cls) -> str:
        return cls.model_type.removeprefix(PREFIX)

    @classmethod
    def settings(cls) -> dict[str, Any]:
        """The name and type of each field that is not inherited from transformers."""
        inherited = {field.name for field in dataclasses.fields(PreTrainedConfig)}
        return {field.name: field.type for field in dataclasses.fields(cls) if field.name not in inherited}

    def validate(self) -> None:
        """Refuses nonsense by field name. Subclasses add their own conditions."""
        self.require(
            "format_version",
            not has_type(self.format_version, int) or self.format_version <= FORMAT_VERSION,
            f"at most {FORMAT_VERSION}; upgrade statetrack to open this model",
        )
        for name, kind in self.settings().items():
            value = getattr(self, name)
            if not isinstance(kind, str):  # annotations that a user's module has postponed go unchecked
                self.require(name, has_type(value, kind), f"of type {getattr(kind, '__name__', kind)}")
            if has_type(value, float) and name not in self.any_sign:
                self.require(name, value > 0, "positive")
        self.require_one_of("backend", BACKENDS)

    def require(self, name: str, holds: bool, expected: str) -> None:
        if not holds:
            raise ValueError(f"{name} is {getattr(self, name)!r}, but must be {expected}")

    def require_one_of(self, name: str, choices: tuple[str, ...]) -> None:
        self.require(name, getattr(self, name) in choices, f"one of {', '.join(choices)}")

    @property
    def mlp_size(self) -> int:
        return self.intermediate_size or 2 * self.hidden_size

    @property
    def layer_types(self) -> list[str]:
        """Tells the cache of transformers what to keep for each layer."""
        return [self.layer_type] * self.num_hidden_layers

    @classmethod
    def register_for_auto_class(cls, auto_class: Any = None) -> None:
        """Stops transformers from copying source files: bundle.py does that."""


class HeadsConfig(StateTrackConfig):
    """For mixers that split their channels into heads."""

    key_share: ClassVar[float] = 1.0  # of hidden_size, that all heads' keys take by default

    num_heads: int = 4
    head_dim: int | None = None  # key_share · hidden_size / num_heads

    def validate(self) -> None:
        super().validate()
        if self.head_dim is None:
            keys = self.key_share * self.hidden_size
            self.require("num_heads", keys % self.num_heads == 0, f"a divisor of {keys:g}, unless head_dim is given")

    @property
    def key_size(self) -> int:
        return self.head_dim or int(self.key_share * self.hidden_size) // self.num_heads


class MatrixStateConfig(HeadsConfig):
    """For mixers whose heads each keep a matrix of key_size by value_size."""

    expand_v: float = 1.0

    def validate(self) -> None:
        super().validate()
        whole = math.isclose(self.key_size * self.expand_v, self.value_size)
        self.require("expand_v", whole, f"a factor that turns {self.key_size} channels into a whole number")

    @property
    def value_size(self) -> int:
        return round(self.key_size * self.expand_v)
