"""A proof is of the files as they load by default."""

import shutil

import pytest

from statetrack.errors import InputError
from statetrack.eval import load_model
from statetrack.model_cards import push
from support.paths import FIXTURES


def replace_in(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


CHANGES = {
    "bfloat16": lambda folder: load_model(folder)[0].bfloat16().save_pretrained(folder),
    "repetition_penalty": lambda folder: replace_in(
        folder / "generation_config.json", "{", '{"repetition_penalty": 9.0,'
    ),
    "code": lambda folder: replace_in(folder / "statetrack_mixers_register.py", "argmax", "argmin"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_to_how_it_loads_ends_a_proof(cli, tmp_path, change):
    folder = shutil.copytree(FIXTURES / "format-1/278e4c2/proved", tmp_path / "run")
    verify = ("verify", folder, "--max_length", 2, "--max_tokens", 200, "--json")
    assert cli(*verify).json["verdict"] == "proved"
    CHANGES[change](folder)
    with pytest.raises(InputError, match="verify it again"):
        push(folder, "org/model", dry_run=True)
    found = cli(*verify).json
    assert found["verdict"] == "unknown" and change in found["no_proof"]
    assert "**proved**" not in (folder / "README.md").read_text() and push(folder, "org/model", dry_run=True)
