"""An edit to any of a user's files that decide a run is noticed, and nothing else is."""

import importlib
import os
import shutil
import sys

import pytest

from statetrack.errors import InputError
from statetrack.plugins import load_plugins
from statetrack.train import train
from statetrack.train.folder.fingerprint import fingerprint
from support.paths import ROOT
from support.recipes import tiny_recipe

IMPORTS = """
import importlib
import at_top
VALUE = at_top.VALUE + importlib.import_module("by" + "_name").VALUE

def later():
    from lab.lazy import VALUE
"""
HELPERS = ["at_top.py", "by_name.py", "lab/__init__.py", "lab/lazy.py", "lab/deeper.py"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    folder = tmp_path / "code"
    (folder / "lab").mkdir(parents=True)
    for name in [*HELPERS, "unrelated.py"]:
        (folder / name).write_text("VALUE = 1\n" + "from . import deeper\n" * (name == "lab/lazy.py"))
    (folder / "helped.py").write_text((ROOT / "examples/min_gru.py").read_text().replace("min_gru", "helped") + IMPORTS)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield folder
    forget_helpers()


def forget_helpers():
    for name in ("at_top", "by_name", "lab", "lab.lazy", "lab.deeper", "unrelated"):
        sys.modules.pop(name, None)


def loaded(folder):
    load_plugins([folder / "helped.py"])
    return tiny_recipe(model_type="helped", model={"hidden_size": 8}, max_train_steps=2)


def edit(file):
    """Keeps its size and its time, as an edit within one second does."""
    before = file.stat()
    file.write_text(file.read_text().replace("VALUE = 1", "VALUE = 2"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("name", HELPERS)
def test_an_edit_to_a_helper_is_noticed_and_takes_effect(folder, name):
    before = fingerprint(loaded(folder))
    edit(folder / name)
    after = fingerprint(loaded(folder))
    assert [key for key in before if before[key] != after[key]] == ["imports"]
    assert (2 if "/" in name else 3) == sys.modules["statetrack_plugin_helped"].VALUE


def test_neither_the_folder_nor_the_rest_of_the_program_counts(folder, tmp_path):
    before = fingerprint(loaded(folder))
    forget_helpers()
    moved = shutil.move(folder, tmp_path / "moved")
    importlib.invalidate_caches()
    sys.path.append(str(moved))
    edit(moved / "unrelated.py")
    for name in ("unrelated", "at_top", "lab.lazy"):
        importlib.import_module(name)
    assert fingerprint(loaded(moved)) == before
    assert list(fingerprint(tiny_recipe(), [moved / "helped.py"])) == ["train"]


def test_a_run_does_not_resume_on_other_code(folder, tmp_path):
    train(loaded(folder), tmp_path / "run")
    edit(folder / "at_top.py")
    with pytest.raises(InputError, match=r"imports has changed since .* finished"):
        train(loaded(folder), tmp_path / "run", resume=True)
    (tmp_path / "run/results.json").unlink()
    with pytest.raises(InputError, match=r"imports has changed since .* began"):
        train(loaded(folder), tmp_path / "run", resume=True)
