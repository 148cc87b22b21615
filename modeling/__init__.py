"""Sequence models, as transformers classes. Nothing here knows of any task."""

from .architectures import ARCHITECTURES

# XConfig, XModel and XForCausalLM, for every architecture X.
globals().update(
    {cls.__name__: cls for lm in ARCHITECTURES.values() for cls in (lm.config_class, lm.backbone_class, lm)}
)
