"""Trials in other processes."""

import contextlib
import json
import os
import sys
import threading
import time
from dataclasses import dataclass

import filelock
import psutil
import pytest
import torch

from statetrack.train import Recipe, run_study
from statetrack.train.experiments import pool
from statetrack.train.experiments.grid import cells
from statetrack.train.experiments.trial import Trial
from support.paths import ROOT
from support.studies import TASK, study_file

DYING = """
import os
from statetrack.train.experiments.grid.cells import Cell

run = Cell.run
Cell.run = lambda cell, *rest: os._exit(9) if cell.recipe.seed == 5 else run(cell, *rest)
"""


def test_a_trial_whose_process_dies_takes_no_other_with_it(tmp_path, monkeypatch):
    monkeypatch.setattr(cells.Cell, "run", cells.Cell.run)  # the plug-in replaces it here too
    monkeypatch.chdir(tmp_path)
    (tmp_path / "evaluate.py").write_text("raise SystemExit('a script of the user, and not the library')")
    (tmp_path / "mine.py").write_text((ROOT / "examples/min_gru.py").read_text() + DYING + "print('loaded')")
    (row,) = run_study(study_file(tmp_path), "out", models=["min_gru"], plugins=["mine.py"], jobs=1)["rows"]
    assert [run["status"] for run in row["runs"]] == ["failed", "finished"]
    assert "its process ended with status 9" in (tmp_path / "out/table.md").read_text()
    assert "Running on cpu" in (tmp_path / f"out/{row['runs'][1]['folder']}.log").read_text()


@dataclass(frozen=True)
class Errand(Trial):
    def run(self, folder, device):
        print("working")
        if self.folder == "die":
            os._exit(9)
        return {"sum": torch.ones(2**20).sum().item(), "process": os.getpid()}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_forked_workers_answer_and_end_each_by_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(pool, "can_fork", lambda: True)  # whatever threads earlier tests have left
    torch.ones(2**20).sum()  # so that torch has threads at work
    first, second, third = workers = pool.ready_workers(["cpu"] * 3, [])
    with pool.stopped_afterwards(workers):
        answer = first.start(Errand(Recipe(), {}, "add"), tmp_path / "add").result(60)
        death = second.start(Errand(Recipe(), {}, "die"), tmp_path / "die").result(60)
        first.stop()
        first.join()
        assert psutil.Process(third.process.pid).status() != psutil.STATUS_ZOMBIE
    assert (answer["sum"], answer["process"]) == (2**20, first.process.pid)
    assert death == {"status": "failed", "error": "its process ended with status 9"}
    assert (tmp_path / "add.log").read_text() == "working\n"
    assert not psutil.pid_exists(third.process.pid)


@pytest.mark.parametrize(("end", "status"), [("terminate", 130), ("kill", -9)])
def test_however_a_study_ends_its_cells_stop_at_a_checkpoint(tmp_path, end, status):
    file, out = study_file(tmp_path, tasks={"s3": TASK | {"max_train_steps": 10**6}}), tmp_path / "out"
    with psutil.Popen([sys.executable, "-m", "statetrack", "study", file, "--output_dir", out, "--jobs", "1"]) as study:
        while study.poll() is None and not any(out.rglob("checkpoints/step-*")):
            time.sleep(0.05)
        (worker,) = study.children()
        getattr(study, end)()
        assert study.wait() == status
    try:
        assert end == "kill" or not worker.is_running()
        with filelock.FileLock(next(out.rglob(".lock"))).acquire(timeout=120):
            psutil.wait_procs([worker], timeout=5)
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            worker.kill()
    assert "ready to resume" in next(out.rglob("*.log")).read_text()
    assert json.loads((out / "study.json").read_text())["rows"][0]["runs"][0]["status"] == "waiting"


def test_a_cell_that_another_process_holds_is_waited_for(tmp_path, in_process):
    held = tmp_path / "out/cells/s3/gru/rate-0.01-seed-5"
    held.mkdir(parents=True)
    taken = threading.Event()

    def hold():
        with filelock.FileLock(held / ".lock"):
            taken.set()
            while not in_process:
                time.sleep(0.05)
            time.sleep(0.5)

    threading.Thread(target=hold, daemon=True).start()
    taken.wait()
    (row,) = run_study(study_file(tmp_path, seeds=[5]), tmp_path / "out", jobs=1)["rows"]
    assert row["runs"][0]["status"] == "finished"
