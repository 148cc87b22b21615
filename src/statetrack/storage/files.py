"""Writing that either completes or leaves nothing behind."""

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import Any

import filelock

from ..errors import InputError, first_line

PARTIAL = ".partial-"  # starts the name of anything that is still being written
LOCK = ".lock"
PATH = re.compile(r"(~|\.\.?|[A-Za-z]:|[/\\]+[\w.][^/\\]*)[/\\].+")  # one that cannot be a Hub id


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def sync(path: Path) -> None:
    """Waits until a file, or every file in a folder, is on the disk."""
    for file in path.rglob("*") if path.is_dir() else [path]:
        if file.is_file():
            with file.open("r+b") as stream:
                os.fsync(stream.fileno())


@contextmanager
def writing(target: Path) -> Iterator[None]:
    """Reports a failure to write, such as a full disk, as an OSError. torch and safetensors raise other kinds."""
    try:
        yield
    except Exception as error:
        raise OSError(f"cannot write {target}; is the disk full? {first_line(error)}") from None


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yields a path to write a file or a folder at. It becomes `target` when the block ends without an error."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f"{PARTIAL}{uuid.uuid4().hex[:8]}-{target.name}")
    try:
        yield partial
        sync(partial)
        partial.replace(target)
    finally:
        remove(partial)


@contextmanager
def staged_files(folder: Path, last: str) -> Iterator[Path]:
    """Yields a folder whose entries move into `folder` when the block ends without an error.

    The entry named `last` marks the whole as complete: an older one goes first, and the new one arrives last.
    """
    partial = folder / f"{PARTIAL}{uuid.uuid4().hex[:8]}"
    partial.mkdir(parents=True)
    try:
        yield partial
        for file in partial.glob("*.safetensors"):  # which that library lets only their owner read
            shutil.copymode(partial / last, file)
        sync(partial)
        remove(folder / last)
        for entry in sorted(partial.iterdir(), key=lambda entry: entry.name == last):
            if entry.is_dir():
                remove(folder / entry.name)
            entry.replace(folder / entry.name)
    finally:
        remove(partial)


def has_content(folder: Path) -> bool:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, not a folder")
    return folder.is_dir() and any(not entry.name.startswith((PARTIAL, LOCK)) for entry in folder.iterdir())


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Makes an output folder if need be, and refuses any other writer until the block ends, or the process does.

    Check what the folder holds inside the block. What a writer that died had left half written is removed.
    """
    has_content(folder)  # which refuses a file
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"another run of statetrack is writing to {folder}") from None
    with lock:
        for partial in folder.glob(f"{PARTIAL}*"):
            remove(partial)
        try:
            yield
        finally:
            if is_new and not has_content(folder):  # an empty folder would hide the Hub's repository of that name
                remove(folder)


def require_empty(folder: Path, overwrite: bool) -> None:
    if has_content(folder) and not overwrite:
        raise InputError(f"{folder} is not empty; choose another folder, or pass --overwrite_output_dir")


def require_absent(file: Path, suffix: str, overwrite: bool) -> None:
    if file.suffix.lower() != suffix or file.is_dir():
        raise InputError(f"{file} must be the name of a file that ends in {suffix}")
    if file.exists() and not overwrite:
        raise InputError(f"{file} exists; choose another name, or pass --overwrite")


def write_text(path: Path, text: str) -> None:
    with staged(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, allow_nan=False) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    """Reads one of the JSON objects that statetrack stores beside its results."""
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} is damaged: it does not hold a JSON object")
    return content


def file_checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def json_checksum(content: object) -> str:
    """Returns the SHA-256 of the content as JSON, with keys sorted. Users have stored these, so that form must stay."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def file_name(path: str) -> str:
    """Returns the last part of any system's path."""
    return PureWindowsPath(path).name or path


def without_folders(value: Any) -> Any:
    """Returns a copy of JSON in which each text that is a path is cut to its last name. A Hub id stays."""
    if isinstance(value, dict):
        return {name: without_folders(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(without_folders, value))
    if isinstance(value, str) and (PATH.fullmatch(value) or os.path.exists(value)):  # noqa: PTH110  (it never raises)
        return file_name(value)
    return value


def folder_name(folder: Path) -> str:
    """Returns what a card calls its folder: the path as it was given, or the last two parts of an absolute one."""
    return "/".join(folder.parts[1:][-2:]) if folder.is_absolute() else folder.as_posix()
