"""Find out whether a sequence model can track state. Importing this registers the models with transformers."""

from importlib.metadata import version
from typing import TYPE_CHECKING

from .imports import import_after, lazy_names
from .plugins import load_installed_plugins

if TYPE_CHECKING:
    from . import modeling
    from .dataset_scripts.conformance import check_task
    from .dataset_scripts.tasks.function_task import Answer, TaskInfo, register_task
    from .modeling.architectures import register_mixer
    from .modeling.checks.conformance import check_conformance
    from .modeling.fast_paths.stock import use_native_kernels

__all__ = [
    "Answer",
    "TaskInfo",
    "__version__",
    "check_conformance",
    "check_task",
    "modeling",
    "register_mixer",
    "register_task",
    "use_native_kernels",
]
__version__ = version("statetrack")
__getattr__ = lazy_names(
    __name__,
    Answer=".dataset_scripts.tasks.function_task",
    TaskInfo=".dataset_scripts.tasks.function_task",
    check_conformance=".modeling.checks.conformance",
    check_task=".dataset_scripts.conformance",
    modeling=".modeling",
    register_mixer=".modeling.architectures",
    register_task=".dataset_scripts.tasks.function_task",
    use_native_kernels=".modeling.fast_paths.stock",
)

import_after("transformers", "statetrack.modeling")
load_installed_plugins()
