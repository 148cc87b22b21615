"""Sequence models, as transformers classes. Nothing here knows of any task."""
# ruff: noqa: F401, F403

from .architectures import ARCHITECTURES
from .bundle import users_mixers
from .checks.soundness import UnsoundMixerError, require_sound
from .mixers.hybrid import HybridConfig, HybridForCausalLM, HybridModel
from .mixers.table import *
from .sequences.cache import detach_cache
from .sequences.states import recurrent_states, start_cache
