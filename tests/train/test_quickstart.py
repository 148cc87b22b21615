import pytest

from statetrack.errors import InputError
from statetrack.train import quickstart as run_quickstart
from statetrack.train import run_clm


def test_whoever_may_read_the_config_may_read_the_weights(quickstart):
    config, weights = (quickstart.model / name for name in ("config.json", "model.safetensors"))
    assert weights.stat().st_mode == config.stat().st_mode


def test_a_folder_in_the_corpus_place_is_refused_before_training(tmp_path):
    (tmp_path / "org/repl-state-tracking").mkdir(parents=True)
    (tmp_path / "org/repl-state-tracking/notes.txt").touch()
    with pytest.raises(InputError, match="is not empty"):
        run_quickstart(tmp_path)
    assert not (tmp_path / "org/deltaproduct-s5-repl").exists()


def test_a_corpus_that_fails_is_reported_with_its_cause(tmp_path, monkeypatch):
    monkeypatch.setattr(run_clm, "train", lambda *args, **options: {})
    (tmp_path / "org/repl-state-tracking/s5-swaps").mkdir(parents=True)
    with pytest.raises(InputError, match=r"the corpus was not built: .*s5-swaps is in the way"):
        run_quickstart(tmp_path, overwrite=True)
