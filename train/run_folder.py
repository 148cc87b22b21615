"""The output folder of a run: its recipe, metrics and checkpoints, and the rules for reusing it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import filelock
import yaml
from accelerate import Accelerator

from ..errors import InputError, first_line
from ..files import LOCK, PARTIAL, has_content, remove, sync, write_json, write_text
from ..formats import RUN_FORMAT, read_versioned
from .curriculum import Progress
from .recipe import Recipe, load_recipe

RECIPE, METRICS, RESULTS, CHECKPOINTS, LOGS = "recipe.yaml", "metrics.jsonl", "results.json", "checkpoints", "logs"
PROGRESS = "progress.json"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def started(self) -> bool:
        return (self.path / RECIPE).is_file() and (self.path / METRICS).is_file()

    def recipe(self) -> Recipe:
        return load_recipe(self.path / RECIPE)

    def results(self) -> dict[str, Any] | None:
        """None until the run has finished."""
        return read_versioned(self.path / RESULTS, RUN_FORMAT) if (self.path / RESULTS).is_file() else None

    def check(self, recipe: Recipe, resume: bool, overwrite: bool) -> None:
        """Changes nothing."""
        if resume and overwrite:
            raise InputError("choose one of --resume and --overwrite_output_dir")
        if recipe.model_name_or_path and Path(recipe.model_name_or_path).resolve() == self.path.resolve():
            raise InputError(f"{self.path} holds the model to fine-tune, so it cannot be the output folder too")
        if resume and self.started:
            before, now = self.recipe().as_dict(), recipe.as_dict()
            if name := next((name for name in now if now[name] != before[name]), None):
                raise InputError(
                    f"the run in {self.path} has {name} {before[name]!r}, so it cannot go on with {now[name]!r}; "
                    "pass --overwrite_output_dir to replace it, or another --output_dir"
                )
        elif has_content(self.path) and not overwrite:
            also = "--resume to continue its run, " if self.started else ""
            raise InputError(
                f"{self.path} is not empty; pass {also}--overwrite_output_dir to write over it, or another --output_dir"
            )
        elif not self.started:
            for name in (CHECKPOINTS, LOGS):
                if has_content(self.path / name):
                    raise InputError(f"{self.path / name} is in the way, and is not part of a statetrack run")

    @contextmanager
    def claim(self, recipe: Recipe, resume: bool, overwrite: bool) -> Iterator[None]:
        """Keeps other runs out, and starts afresh unless there is a run to resume. Removes only a run's own files."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / LOCK, blocking=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise InputError(f"another run is writing to {self.path}") from None
        try:
            self.check(recipe, resume, overwrite)
            for partial in [*self.path.glob(f"{PARTIAL}*"), *self.path.glob(f"{CHECKPOINTS}/{PARTIAL}*")]:
                remove(partial)
            if not (resume and self.started):
                self._start(recipe)
            yield
        finally:
            lock.release()

    def _start(self, recipe: Recipe) -> None:
        owned = {CHECKPOINTS, LOGS, *(self.results() or {}).get("files", [])} if self.started else ()
        remove(self.path / RESULTS)
        for entry in list(self.path.iterdir()):
            if entry.name in owned:
                remove(entry)
        write_text(self.path / METRICS, "")
        write_text(self.path / RECIPE, yaml.safe_dump(recipe.as_dict(), sort_keys=False, default_flow_style=None))

    def log(self, record: dict[str, Any]) -> None:
        with (self.path / METRICS).open("a", encoding="utf-8") as stream:
            stream.write(json.dumps(record) + "\n")

    def forget_metrics_after(self, step: int) -> None:
        """Those steps will be taken again. A kill may also have cut the last line short."""
        lines = (self.path / METRICS).read_text(encoding="utf-8").splitlines(keepends=True)
        kept = (line for line in lines if line.endswith("}\n") and json.loads(line)["step"] <= step)
        write_text(self.path / METRICS, "".join(kept))

    def _checkpoints(self) -> list[Path]:
        return [path.parent for path in self.path.glob(f"{CHECKPOINTS}/step-*/{PROGRESS}")]

    def save(self, accelerator: Accelerator, progress: Progress, conditions: dict[str, Any]) -> None:
        """The checkpoint appears whole or not at all, and only then are older ones removed."""
        final = self.path / CHECKPOINTS / f"step-{progress.step}"
        partial = final.with_name(PARTIAL + final.name)  # the same in every process
        accelerator.save_state(str(partial))
        accelerator.wait_for_everyone()
        if accelerator.is_main_process:
            write_json(partial / PROGRESS, {"format_version": RUN_FORMAT, "progress": asdict(progress)} | conditions)
            sync(partial)
            older = self._checkpoints()
            partial.rename(final)
            for checkpoint in older:
                remove(checkpoint.rename(checkpoint.with_name(PARTIAL + checkpoint.name)))
        accelerator.wait_for_everyone()

    def restore(self, accelerator: Accelerator) -> tuple[Progress, dict[str, Any]] | None:
        """Loads the latest checkpoint, if there is one. Returns its progress and the conditions it was saved under."""
        records = {path: read_versioned(path / PROGRESS, RUN_FORMAT) for path in self._checkpoints()}
        if not records:
            return None
        try:
            path = max(records, key=lambda path: records[path]["progress"]["step"])
            accelerator.load_state(str(path))
            return Progress(**records[path]["progress"]), records[path]
        except Exception as error:  # torch and safetensors raise many kinds
            raise InputError(f"the checkpoint in {self.path / CHECKPOINTS} is damaged: {first_line(error)}") from None
