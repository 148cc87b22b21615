"""The trials of one folder, by key."""

from pathlib import Path
from typing import Any, cast

from ...storage.files import write_json
from ...storage.upgrades import newest, read_record
from .trial import Record, Trial

TRIALS = "trials"


class Store:
    """Keeps a file for each trial, so that several processes can share it. No record is ever replaced by another's."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def _file(self, key: str) -> Path:
        return self.root / TRIALS / f"{key}.json"

    def get(self, key: str) -> Any:
        """Returns the trial's record. One that has never been started is waiting."""
        file = self._file(key)
        return read_record(file, "trial")["record"] if file.is_file() else Record(status="waiting")

    def put(self, key: str, record: Record) -> None:
        write_json(self._file(key), {"format_version": newest("trial"), "record": record})

    def keep(self, key: str, record: Record) -> None:
        """Takes over a record from a report, which may be all that is left of its trial."""
        if not self._file(key).is_file():
            self.put(key, record)

    def folders(self) -> set[str]:
        return {self.get(file.stem).get("folder") for file in (self.root / TRIALS).glob("[!.]*.json")}

    def begin(self, trial: Trial) -> Path:
        """Returns the trial's folder, which no other trial has."""
        record = self.get(trial.key)
        if "folder" not in record:
            record["folder"] = f"{trial.folder}-{trial.key}" if trial.folder in self.folders() else trial.folder
            self.put(trial.key, record)
        return self.root / record["folder"]

    def end(self, trial: Trial, outcome: Record) -> Record:
        """Adds the outcome to the record. A failure in further work on a finished trial leaves that finished."""
        record = self.get(trial.key)
        record.pop("error", None)
        finished = {"status": "finished"} if record["status"] == "finished" else {}
        ended = cast(Record, record | outcome | finished)
        self.put(trial.key, ended)
        return ended
