"""The copy of its own code that a saved model carries, for `trust_remote_code=True`.

transformers loads such code only from sibling files. So the modules that an architecture imports with
relative imports are written side by side, `kernels/delta.py` as `statetrack_kernels_delta.py`, imports rewritten.
The native kernels are imported another way, and stay behind. Run from such a copy, this file copies it again.
"""

import importlib.util
import re
from pathlib import Path

from transformers import PreTrainedConfig

from .config import StateTrackConfig

ROOT = Path(__file__).parent
ENTRY = "modeling_statetrack"
MARK = "statetrack_"  # starts every other name, so that none is a user's own config.py or layers.py
RELATIVE_IMPORT = re.compile(r"^(\s*from )(\.+\w[\w.]*)(?= import )", re.MULTILINE)
OLDEST_TRANSFORMERS = "5.27"

ENTRY_SOURCE = (
    '"""Written by statetrack. The installed package is faster; the files beside this one work without it."""\n\n'
    "import transformers\n"
    "from packaging.version import Version\n\n"
    'if Version(transformers.__version__).release < Version("{oldest}").release:\n'
    '    raise ImportError(f"this model needs transformers>={oldest}, not {{transformers.__version__}}")\n\n'
    "try:\n"
    "    from statetrack.modeling import {names}\n"
    "except ImportError:\n"
    "    from .{module} import {names}\n"
)


def _is_ours(config: type) -> bool:
    return config.__module__.startswith((f"{__package__}.mixers.", f"{__package__}.{MARK}mixers_"))


def users_mixers(config: PreTrainedConfig) -> list[str]:
    """Returns the names of the mixers that a user's file must register before a model with this config can load.

    Args:
        config: Any model's. The list is empty for the built-in architectures, and for other libraries' models.
    """
    if not isinstance(config, StateTrackConfig):
        return []
    return [name for name in dict.fromkeys(config.mixer_names()) if not _is_ours(type(config.mixer_config(name)))]


def auto_map(config: type) -> dict[str, str]:
    """Returns where the Auto classes find the saved code."""
    name = config.__name__.removesuffix("Config")
    classes = {"AutoConfig": "Config", "AutoModel": "Model", "AutoModelForCausalLM": "ForCausalLM"}
    return {auto: f"{ENTRY}.{name}{suffix}" for auto, suffix in classes.items()}


def _parts(module: str) -> list[str]:
    return module.removeprefix(f"{__package__}.").split(".")


def _collect(module: str, sources: dict[str, str]) -> str:
    """Adds the module and all that it imports to `sources`. Returns its flat name."""
    flat = MARK + "_".join(_parts(module)).removeprefix(MARK)
    if flat not in sources:
        sources[flat] = ""  # so that a cycle of imports ends
        package = module.rpartition(".")[0]
        source = ROOT.joinpath(*_parts(module)).with_suffix(".py").read_text(encoding="utf-8")
        sources[flat] = RELATIVE_IMPORT.sub(
            lambda match: f"{match[1]}.{_collect(importlib.util.resolve_name(match[2], package), sources)}", source
        )
    return flat


def write_bundle(config: type, folder: Path) -> None:
    """Writes the code of the built-in architecture with this config class into the folder."""
    sources: dict[str, str] = {}
    names = ", ".join(target.partition(".")[2] for target in auto_map(config).values())
    module = _collect(config.__module__, sources)
    sources[ENTRY] = ENTRY_SOURCE.format(module=module, names=names, oldest=OLDEST_TRANSFORMERS)
    folder.mkdir(parents=True, exist_ok=True)
    for name, source in sources.items():
        (folder / f"{name}.py").write_text(source, encoding="utf-8")
