"""The output folder of a run: its recipe, metrics and checkpoints, and the rules for reusing it."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

from ...errors import InputError, brief
from ...records import RunResults
from ...settings.yaml_files import dump_yaml
from ...storage.files import LOCK, PARTIAL, claimed, has_content, remove, write_text
from ...storage.model_files import MODEL_FILES, RESULTS, matching
from ...storage.upgrades import read_record
from ..recipe import TEST_FIELDS, Recipe
from ..recipe_files import load_recipe
from .checkpoints import Checkpoints

logger = logging.getLogger(__name__)
RECIPE = "recipe.yaml"
METRICS = "metrics.jsonl"
CHECKPOINTS = "checkpoints"
LOGS = "logs"
MEMORY_FIELDS = ("gradient_accumulation_steps", "gradient_checkpointing")  # they change nothing but rounding
MODEL_CODE = ("modeling_statetrack.py", "statetrack_*.py")


class RunFolder:
    """Knows whether a folder holds a run, and how far that has come. It needs no torch."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoints = Checkpoints(path / CHECKPOINTS)
        self.best_start = Checkpoints(path / CHECKPOINTS / "best")  # of those that a restart followed

    @property
    def started(self) -> bool:
        """A recipe alone is no run: it may be the user's own file."""
        made = (self.path / METRICS).is_file() or (self.path / RESULTS).is_file() or self.checkpoints.latest()
        return (self.path / RECIPE).is_file() and bool(made)

    def recipe(self) -> Recipe:
        return load_recipe(self.path / RECIPE)

    def results(self) -> RunResults | None:
        """Returns None until the run has finished."""
        file = self.path / RESULTS
        return cast(RunResults, read_record(file, "run")) if file.is_file() else None

    def check(self, recipe: Recipe, resume: bool, overwrite: bool) -> None:
        """Refuses a use of the folder that would lose something, and changes nothing."""
        if resume and overwrite:
            raise InputError("choose one of --resume and --overwrite_output_dir")
        if recipe.model_name_or_path and Path(recipe.model_name_or_path).resolve() == self.path.resolve():
            raise InputError(f"{self.path} holds the model to fine-tune, so it cannot be the output folder too")
        if resume and self.started:
            self._check_same(recipe)
        elif resume and (checkpoint := self.checkpoints.latest()):
            raise InputError(f"{self.path / RECIPE} is missing; put it back to resume from {checkpoint}")
        elif self._has_content() and not overwrite:
            if self.started and not self.results():
                raise InputError(
                    f"{self.path} is not empty: pass --resume to continue its run, or another --output_dir"
                )
            raise InputError(
                f"{self.path} is not empty; pass --overwrite_output_dir to write over it, or another --output_dir"
            )
        elif not self.started:
            for name in (CHECKPOINTS, LOGS):
                if has_content(self.path / name):
                    raise InputError(f"{self.path / name} is in the way, and is not part of a statetrack run")

    def _has_content(self) -> bool:
        """A run that was killed as it began has left only an empty file of metrics."""
        if not has_content(self.path):
            return False
        entries = [entry for entry in self.path.iterdir() if not entry.name.startswith((PARTIAL, LOCK))]
        return entries != [self.path / METRICS] or entries[0].stat().st_size > 0

    def _check_same(self, recipe: Recipe) -> None:
        before = self.recipe().as_dict()
        now = recipe.as_dict()
        for name in now:
            if now[name] != before.get(name) and name not in (*TEST_FIELDS, *MEMORY_FIELDS):
                replace = ", or --overwrite_output_dir to replace it" if self.results() else ""
                raise InputError(
                    f"the run in {self.path} has {name} {brief(before.get(name))}, so it cannot go on with "
                    f"{brief(now[name])}; give it its own {name}, or pass another --output_dir{replace}"
                )

    @contextmanager
    def claim(self, recipe: Recipe, resume: bool, overwrite: bool) -> Iterator[None]:
        """Keeps other runs out, and starts afresh unless there is a run to resume. Removes only a run's own files."""
        with claimed(self.path):
            self.check(recipe, resume, overwrite)
            for partial in list(self.path.glob(f"{CHECKPOINTS}/**/{PARTIAL}*")):
                remove(partial)
            if not (resume and self.started):
                self._clear()
            write_text(self.path / RECIPE, dump_yaml(recipe.as_dict()))
            yield

    def _clear(self) -> None:
        owned: set[str] = set()
        if self.started:  # a run that stopped in its tests has saved its model, and no list of its files
            results = self.results()
            saved = results["files"] if results else [f.name for f in matching(self.path, MODEL_FILES + MODEL_CODE)]
            owned = {CHECKPOINTS, LOGS, *saved}
        remove(self.path / RESULTS)
        for entry in list(self.path.iterdir()):
            if entry.name in owned:
                remove(entry)
        write_text(self.path / METRICS, "")

    def log(self, record: dict[str, Any]) -> None:
        with (self.path / METRICS).open("a", encoding="utf-8") as stream:
            stream.write(json.dumps(record) + "\n")

    def forget_metrics_after(self, step: int) -> None:
        """Those steps will be taken again. A kill may also have cut the last line short."""
        file = self.path / METRICS
        lines = file.read_text(encoding="utf-8", errors="replace").splitlines() if file.is_file() else []
        steps = list(map(_step_of, lines))
        if None in steps[:-1] or (step and not file.is_file()):
            logger.warning("%s is missing or damaged, so some earlier steps are not in it.", file)
        if not step and any(steps):
            logger.warning("%s has no checkpoint, so its run starts again from step 0.", self.path)
        write_text(
            file, "".join(f"{line}\n" for line, at in zip(lines, steps, strict=True) if at is not None and at <= step)
        )


def _step_of(line: str) -> int | None:
    try:
        return int(json.loads(line)["step"])
    except (ValueError, TypeError, KeyError):
        return None
