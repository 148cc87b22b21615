"""A run's checkpoints. Each appears whole or not at all, and damage to one is named and never passed over."""

import hashlib
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from pydantic import TypeAdapter

from ...errors import InputError, first_line
from ...storage.files import PARTIAL, remove, sync, write_json, writing
from ...storage.formats import RUN_FORMAT, read_versioned
from ..curriculum import Progress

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
                    write_json(partial / PROGRESS, record | {"checksums": _checksums(partial)})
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
        if name := _first_damaged(latest, record):
            _damaged(latest, f"{name} is missing, cut short or changed")
        try:
            if missing := asdict(Progress()).keys() - record["progress"].keys():
                raise ValueError(f"{PROGRESS} has no {min(missing)}")
            accelerator.load_state(str(latest))
            return TypeAdapter(Progress).validate_python(record["progress"])
        except Exception as error:  # torch and safetensors raise many kinds
            _damaged(latest, first_line(error))


def _checksums(folder: Path) -> dict[str, str]:
    found = {}
    for file in sorted(filter(Path.is_file, folder.rglob("*"))):
        with file.open("rb") as stream:
            found[file.relative_to(folder).as_posix()] = hashlib.file_digest(stream, "sha256").hexdigest()
    return found


def _first_damaged(checkpoint: Path, record: dict[str, Any]) -> str | None:
    """Accelerate goes on without random states that it cannot read, and no library here notices a changed weight."""
    if "checksums" in record:
        found = _checksums(checkpoint)
        return next((name for name, saved in record["checksums"].items() if found.get(name) != saved), None)
    # An older checkpoint has only the checksums inside torch's archives.
    random_states = [checkpoint / f"random_states_{rank}.pkl" for rank in range(record["processes"])]
    return next((file.name for file in [*random_states, *checkpoint.glob("*.bin")] if not _is_whole(file)), None)


def _is_whole(file: Path) -> bool:
    try:
        with zipfile.ZipFile(file) as archive:
            return archive.testzip() is None
    except (OSError, zipfile.BadZipFile):
        return False


def _damaged(checkpoint: Path, cause: str) -> NoReturn:
    raise InputError(f"the checkpoint {checkpoint} is damaged: {cause}") from None
