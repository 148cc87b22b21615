"""A hybrid: any of the other mixers, one for each layer."""

from typing import Any

from torch import nn

from ..backbone import model_classes
from ..config import LIMITS, HeadsConfig, StateTrackConfig, refuse
from .table import MIXERS

DEFAULT = ("gated_deltanet", "transformer")  # in turn


class HybridConfig(HeadsConfig):
    """The settings of a hybrid, beside those of `HeadsConfig`.

    Args:
        mixers: The name of each layer's mixer; by default `gated_deltanet` and `transformer` in turn.
        num_hidden_layers: By default, as many as there are mixers.
        mixer_settings: Settings by a mixer's name. They take precedence over the hybrid's own, which each mixer
            takes as far as it knows them.
        timescale: That of each mixer that has a forget gate; see gates.py.
        conv_size: That of each recurrent mixer that has a convolution.
    """

    model_type = "statetrack_hybrid"

    num_hidden_layers: int | None = None  # type: ignore[assignment]
    mixers: list[str] | None = None
    mixer_settings: dict[str, dict[str, Any]] | None = None
    timescale: float | int | None = None
    conv_size: int | None = None

    def __post_init__(self, **kwargs: Any) -> None:
        if self.mixers is None:
            layers = self.num_hidden_layers or len(DEFAULT)
            self.require("num_hidden_layers", layers > 1, "at least 2, unless mixers is given")
            self.mixers = [DEFAULT[index % len(DEFAULT)] for index in range(layers)]
        if self.num_hidden_layers is None:
            self.num_hidden_layers = len(self.mixers)
        super().__post_init__(**kwargs)

    def check_setting(self, name: str, value: Any) -> None:
        super().check_setting(name, value)
        if name != "mixers" or value is None:
            return
        if len(value) > LIMITS["num_hidden_layers"]:
            refuse(name, value, f"a list of at most {LIMITS['num_hidden_layers']:,}")
        if unknown := [mixer for mixer in value if mixer not in MIXERS]:
            advice = f"if the mixer {unknown[0]} is your own, first import the file that registers it"
            refuse(name, value, f"a list from {', '.join(MIXERS)}; {advice}")

    def validate_hybrid(self) -> None:
        names = self.mixer_names()
        self.require("num_hidden_layers", self.num_hidden_layers == len(names), f"{len(names)}, one for each mixer")
        for name, settings in (self.mixer_settings or {}).items():
            self.require("mixer_settings", name in names, "settings by a mixer's name")
            own = [key for key in MIXERS[name].config_class.settings() if key not in StateTrackConfig.settings()]
            self.require("mixer_settings", set(settings) <= set(own), f"for {name} among {', '.join(own)}")
        for name in dict.fromkeys(names):
            self.mixer_config(name)  # which validates itself

    def mixer_names(self) -> list[str]:
        return self.mixers or []

    def mixer_config(self, name: str) -> StateTrackConfig:
        kind = MIXERS[name].config_class
        known = {*HeadsConfig.settings(), "timescale", "conv_size"} & kind.settings().keys()
        shared = {key: value for key in known if (value := getattr(self, key)) is not None}
        fixed = {"num_hidden_layers": self.mixer_names().count(name), "transformers_version": self.transformers_version}
        return kind(**shared | self.own_settings(name) | fixed)

    def own_settings(self, name: str) -> dict[str, Any]:
        return (self.mixer_settings or {}).get(name, {})

    @property
    def layer_types(self) -> list[str]:
        return [MIXERS[name].config_class.layer_type(self.own_settings(name)) for name in self.mixer_names()]


def mixer_of_layer(config: HybridConfig, depth: int) -> nn.Module:
    names = config.mixer_names()
    name = names[depth]
    return config.mixer_config(name).build_mixer(MIXERS[name].backbone_class.mixer_class, names[:depth].count(name))


HybridModel, HybridForCausalLM = model_classes(HybridConfig, mixer_of_layer)
