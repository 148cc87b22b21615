"""A run's checkpoints. Each appears whole or not at all, and damage to one is named and never passed over."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from pydantic import TypeAdapter

from ...errors import InputError, first_line
from ...storage.files import PARTIAL, file_checksum, remove, sync, write_json, writing
from ...storage.upgrades import newest, read_record
from ..curriculum import Progress

if TYPE_CHECKING:
    from ..loop.run import Run

PROGRESS = "progress.json"
REQUIRED = {"progress", "data", "held_out_by", "fingerprint", "conditions", "checksums"}


class Checkpoints:
    """A folder that holds the latest state of a run."""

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
        record = read_record(latest / PROGRESS, "checkpoint")
        if missing := REQUIRED - record.keys():
            _damaged(latest, f"{PROGRESS} has no {min(missing)}")
        return record

    def save(self, run: "Run", fingerprint: dict[str, str] | None = None, **notes: Any) -> None:
        """Older checkpoints are removed only once the new one is on the disk. `notes` go into its record."""
        accelerator = run.accelerator
        record = {
            "format_version": newest("checkpoint"),
            "progress": asdict(run.progress),
            "data": run.source.checksum,
            "held_out_by": run.source.held_out_by,
            "fingerprint": fingerprint or {},
            "conditions": run.conditions(),
            **notes,
        }
        final = self.folder / f"step-{run.progress.step}"
        partial = final.with_name(PARTIAL + final.name)  # the same in every process
        try:
            with writing(final):
                accelerator.save_state(str(partial))
                accelerator.wait_for_everyone()
                if accelerator.is_main_process:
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

    def load(self, run: "Run") -> None:
        """Accelerate goes on without random states that it cannot read, and no library notices a changed weight."""
        latest = self.latest()
        record = self.record()
        assert latest and record
        found = _checksums(latest)
        for name, saved in record["checksums"].items():
            if found.get(name) != saved:
                _damaged(latest, f"{name} is missing, cut short or changed")
        try:
            if missing := asdict(Progress()).keys() - record["progress"].keys():
                raise ValueError(f"{PROGRESS} has no {min(missing)}")
            run.accelerator.load_state(str(latest))
            run.progress = TypeAdapter(Progress).validate_python(record["progress"])
        except Exception as error:  # torch and safetensors raise many kinds
            _damaged(latest, first_line(error))


def _checksums(folder: Path) -> dict[str, str]:
    files = sorted(filter(Path.is_file, folder.rglob("*")))
    return {file.relative_to(folder).as_posix(): file_checksum(file) for file in files}


def _damaged(checkpoint: Path, cause: str) -> NoReturn:
    raise InputError(f"the checkpoint {checkpoint} is damaged: {cause}") from None
