"""Keeps each reply of a server as it arrives, so that a run that stops need not pay for it again."""

import os
from pathlib import Path

from ...storage.files import json_checksum, write_json
from ...storage.upgrades import newest, read_record
from .writer import Written


class SavedReplies:
    """A file for each reply, in a folder that is named by a checksum of the server and the model.

    A server cannot be asked which weights it has, and the same name may mean others tomorrow. So unless the user chose
    the folder, a run that finishes deletes its replies.
    """

    def __init__(self, folder: str | os.PathLike | None, served: object) -> None:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        self.folder = Path(folder or cache / "statetrack/replies") / json_checksum(served)[:16]
        self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        self.reused = 0  # how many replies came from an earlier run
        self.earlier_models: set[str | None] = set()  # what the server called the model in those
        self._keep = folder is not None
        self._used: set[Path] = set()

    def find(self, name: str) -> Written | None:
        path = self._path(name)
        if not path.exists():
            return None
        record = read_record(path, "reply")
        if path not in self._used:
            self.reused += 1
            self.earlier_models.add(record["model"])
            self._used.add(path)
        return Written(**record["reply"])

    def save(self, name: str, reply: Written, model: str | None) -> None:
        path = self._path(name)
        self._used.add(path)
        write_json(path, {"format_version": newest("reply"), "model": model, "reply": reply._asdict()})

    def finish(self) -> None:
        if not self._keep:
            for path in self._used:
                path.unlink(missing_ok=True)

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.json"
