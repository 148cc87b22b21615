"""A run's checkpoints. Each appears whole or not at all, and damage to one is named and never passed over."""

import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from ..errors import InputError, first_line
from ..files import PARTIAL, remove, sync, write_json, writing
from ..formats import RUN_FORMAT, read_versioned
from .curriculum import Progress

if TYPE_CHECKING:
    from accelerate import Accelerator

PROGRESS = "progress.json"


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _all(self) -> list[Path]:
        steps = (path for path in self.folder.glob("step-*") if path.name.removeprefix("step-").isdecimal())
        return sorted(steps, key=lambda path: int(path.name.removeprefix("step-")))

    def latest(self) -> Path | None:
        return next(reversed(self._all()), None)

    def record(self) -> dict[str, Any] | None:
        """Returns the latest checkpoint's progress, and the conditions that it was saved under."""
        if (latest := self.latest()) is None:
            return None
        if not (latest / PROGRESS).is_file():
            _damaged(latest, f"{PROGRESS} is missing")
        record = read_versioned(latest / PROGRESS, RUN_FORMAT)
        if missing := {"progress", "data", "processes", "threads", "mixed_precision"} - record.keys():
            _damaged(latest, f"{PROGRESS} has no {min(missing)}")
        return record

    def save(self, accelerator: "Accelerator", progress: Progress, conditions: dict[str, Any]) -> None:
        """Older checkpoints are removed only once the new one is on the disk."""
        final = self.folder / f"step-{progress.step}"
        partial = final.with_name(PARTIAL + final.name)  # the same in every process
        try:
            with writing(final):
                accelerator.save_state(str(partial))
                accelerator.wait_for_everyone()
                if accelerator.is_main_process:
                    record = {"format_version": RUN_FORMAT, "progress": asdict(progress)} | conditions
                    write_json(partial / PROGRESS, record)
                    sync(partial)
        except OSError:
            remove(partial)
            raise
        if accelerator.is_main_process:
            older = self._all()
            partial.rename(final)
            for checkpoint in older:
                remove(checkpoint.rename(checkpoint.with_name(PARTIAL + checkpoint.name)))
        accelerator.wait_for_everyone()

    def load(self, accelerator: "Accelerator") -> Progress:
        latest, record = self.latest(), self.record()
        assert latest and record
        # Accelerate goes on without the random states if it cannot read them, and torch checks no checksum.
        random_states = [latest / f"random_states_{rank}.pkl" for rank in range(record["processes"])]
        for file in [*random_states, *latest.glob("*.bin")]:
            if not _is_whole(file):
                _damaged(latest, f"{file.name} is missing, cut short or changed")
        try:
            if missing := asdict(Progress()).keys() - record["progress"].keys():
                raise ValueError(f"{PROGRESS} has no {min(missing)}")
            accelerator.load_state(str(latest))
            return Progress(**record["progress"])
        except Exception as error:  # torch and safetensors raise many kinds
            _damaged(latest, first_line(error))


def _is_whole(file: Path) -> bool:
    try:
        with zipfile.ZipFile(file) as archive:
            return archive.testzip() is None
    except (OSError, zipfile.BadZipFile):
        return False


def _damaged(checkpoint: Path, cause: str) -> NoReturn:
    raise InputError(f"the checkpoint {checkpoint} is damaged: {cause}") from None
