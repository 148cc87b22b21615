import gc
import os
import tempfile

# Before the libraries are imported: keep their caches out of the user's, and send no telemetry.
_CACHE = tempfile.TemporaryDirectory(prefix="statetrack-tests-", ignore_cleanup_errors=True)
for _name in ("HF_DATASETS_CACHE", "HF_MODULES_CACHE", "HF_METRICS_CACHE"):
    os.environ[_name] = os.path.join(_CACHE.name, _name)  # noqa: PTH118
os.environ |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_UPDATE_DOWNLOAD_COUNTS": "0"}
gc.set_threshold(100_000)  # as the command line does

import json  # noqa: E402
from types import SimpleNamespace  # noqa: E402
from unittest.mock import patch  # noqa: E402

import pytest  # noqa: E402
import torch  # noqa: E402
from hypothesis import settings  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


def pytest_configure(config):
    """The suite's figures are the CPU's. Only the tests against flash-linear-attention may see a GPU."""
    if not any("with_fla" in path for path in config.args):
        os.environ |= {"CUDA_VISIBLE_DEVICES": "", "ACCELERATE_USE_CPU": "1"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a costly fixture go to one process, and the quickstart starts first."""
    items.sort(key=lambda item: "quickstart" not in item.fixturenames)
    for item in items:
        item.add_marker(pytest.mark.xdist_group("quickstart" if "quickstart" in item.fixturenames else item.path.stem))


@pytest.fixture(autouse=True)
def seeded():
    """So that a test's random inputs do not depend on which tests ran before it."""
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def only_built_in_tasks():
    """So that a task which one test registers is unknown to the next."""
    from statetrack.dataset_scripts.task import TASKS

    with patch.dict(TASKS):
        yield


@pytest.fixture(autouse=True, scope="module")
def only_built_in_mixers():
    """So that the mixers which one file of tests registers are unknown to the next."""
    from statetrack.modeling.architectures import ARCHITECTURES, MIXERS

    with patch.dict(ARCHITECTURES), patch.dict(MIXERS):
        yield


@pytest.fixture
def cli(capsys):
    """Runs a command in this process."""
    from statetrack.cli import main

    def run(*arguments):
        capsys.readouterr()
        status = main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        content = json.loads(out) if status == 0 and "--json" in arguments else None
        return SimpleNamespace(status=status, out=out, err=err, json=content)

    return run


@pytest.fixture(scope="session")
def quickstart(tmp_path_factory):
    """The real quickstart, run once for the whole suite."""
    from statetrack.train import quickstart

    root = tmp_path_factory.mktemp("quickstart")
    results = quickstart(root)
    return SimpleNamespace(
        root=root, results=results, model=root / "org/deltaproduct-s5-repl", corpus=root / "org/repl-state-tracking"
    )


@pytest.fixture(scope="session")
def distilgpt2():
    from huggingface_hub import snapshot_download

    try:
        snapshot_download(
            "distilbert/distilgpt2", allow_patterns=["*.json", "*.txt", "model.safetensors"], ignore_patterns="*/*"
        )
    except Exception as error:
        pytest.skip(f"distilbert/distilgpt2 cannot be downloaded: {error}")
    return "distilbert/distilgpt2"


@pytest.fixture
def in_process(monkeypatch):
    """Runs a study's trials in this process, which saves starting another. Returns the trials that have run."""
    from statetrack.train.experiments import pool
    from statetrack.train.experiments.grid import runner

    ran, outcome_of = [], pool.outcome_of
    monkeypatch.setattr(runner, "Worker", pool.InProcess)
    monkeypatch.setattr(pool, "outcome_of", lambda trial, *rest: ran.append(trial) or outcome_of(trial, *rest))
    return ran
