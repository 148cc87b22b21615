"""A hybrid: any of the other mixers, one for each layer."""

from typing import Any

from torch import nn

from ..backbone import Backbone, build_mixer, model_classes
from ..config import HeadsConfig, StateTrackConfig
from .table import MIXERS

DEFAULT = ("gated_deltanet", "transformer")  # in turn


class HybridConfig(HeadsConfig):
    """Each mixer takes those of these settings that it knows, and then its own from `mixer_settings`."""

    model_type = "statetrack_hybrid"

    num_hidden_layers: int | None = None  # type: ignore[assignment]  # as many as there are mixers
    mixers: list[str] | None = None
    mixer_settings: dict[str, dict[str, Any]] | None = None  # by the mixer's name

    def __post_init__(self, **kwargs: Any) -> None:
        if self.mixers is None and isinstance(layers := self.num_hidden_layers or len(DEFAULT), int):
            self.require("num_hidden_layers", layers > 1, "at least 2, unless mixers is given")
            self.mixers = [DEFAULT[index % len(DEFAULT)] for index in range(layers)]
        if self.num_hidden_layers is None and isinstance(self.mixers, list):
            self.num_hidden_layers = len(self.mixers)
        super().__post_init__(**kwargs)

    def validate(self) -> None:
        super().validate()
        names = self.mixers or []
        self.require("mixers", all(name in list(MIXERS) for name in names), f"a list from {', '.join(MIXERS)}")
        self.require("num_hidden_layers", self.num_hidden_layers == len(names), f"{len(names)}, one for each mixer")
        for name, settings in (self.mixer_settings or {}).items():
            self.require("mixer_settings", name in names and isinstance(settings, dict), "settings by a mixer's name")
            own = [key for key in MIXERS[name].config_class.settings() if key not in StateTrackConfig.settings()]
            self.require("mixer_settings", set(settings) <= set(own), f"for {name} among {', '.join(own)}")
        for name in names:
            self.mixer_config(name)

    def mixer_config(self, name: str) -> StateTrackConfig:
        kind = MIXERS[name].config_class
        shared = {key: getattr(self, key) for key in HeadsConfig.settings() if key in kind.settings()}
        own = (self.mixer_settings or {}).get(name, {})
        return kind(**shared | own | {"num_hidden_layers": (self.mixers or []).count(name)})

    @property
    def layer_types(self) -> list[str]:
        return [MIXERS[name].config_class.layer_type for name in self.mixers or []]


class HybridBackbone(Backbone):
    def build_mixer(self, index: int) -> nn.Module:
        name = self.config.mixers[index]
        depth = self.config.mixers[:index].count(name)
        return build_mixer(MIXERS[name].backbone_class.mixer_class, self.config.mixer_config(name), depth)


HybridModel, HybridForCausalLM = model_classes(HybridConfig, None, HybridBackbone)
