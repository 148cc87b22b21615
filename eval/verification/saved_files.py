"""A proof is made in full precision, on this package's code. It is of saved files only if they load that way."""

import tempfile
from pathlib import Path

from huggingface_hub import snapshot_download
from transformers import PreTrainedModel

from ...errors import first_line
from ...modeling.bundle import auto_map, write_bundle
from ...storage.model_files import code_digest, code_files, unlike_a_proof
from ...storage.upgrades import RELEASED_REGISTER_CODE
from .machine import NoProof


def require_files_as_proved(model: PreTrainedModel) -> None:
    """Looks at the files that the model was loaded from, if any."""
    if not model.name_or_path:
        return
    folder = Path(model.name_or_path)
    if not folder.is_dir():
        try:
            folder = Path(snapshot_download(model.name_or_path, allow_patterns=["*.py", "*config.json"]))
        except (OSError, ValueError) as error:
            raise NoProof(f"the model's files cannot be read: {first_line(error)}") from None
    if reason := unlike_a_proof(folder):
        raise NoProof(reason)
    if named := getattr(model.config, "auto_map", None):
        with tempfile.TemporaryDirectory() as own:
            write_bundle(type(model.config), Path(own))
            known = (code_digest(Path(own).glob("*.py")), RELEASED_REGISTER_CODE)
        if named != auto_map(type(model.config)) or code_digest(code_files(folder)) not in known:
            raise NoProof("the code that the model carries is not statetrack's; save the model again")
