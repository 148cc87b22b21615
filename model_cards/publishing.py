"""Publishes to the Hub. The token comes from HF_TOKEN or `hf auth login`, and is never passed or printed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperation, CommitOperationAdd, CommitOperationDelete, HfApi, get_token
from huggingface_hub.utils import validate_repo_id

from ..errors import InputError, StateTrackError, first_line
from ..model_files import left_over
from .contents import contents


def push(folder: str | os.PathLike, repo_id: str, *, private: bool = False, dry_run: bool = False) -> dict[str, Any]:
    """Uploads a model, a corpus or the metric in one commit, and changes nothing in `folder`.

    Returns the repository's id and type, the size of each file, and the commit's URL. A dry run needs no token.
    """
    _check_id(repo_id)
    repo_type, files = contents(Path(folder), repo_id)
    url = None
    if not dry_run:
        repo_id = claim_repo(repo_id, repo_type, private=private)
        files, api = contents(Path(folder), repo_id).files, HfApi()
        with _hub_errors(f"the upload to {repo_id} failed, and can be repeated with `statetrack push`"):
            stale = left_over(api.list_repo_files(repo_id, repo_type=repo_type), files) if repo_type == "model" else []
            operations: list[CommitOperation] = [
                *map(CommitOperationAdd, files, files.values()),
                *map(CommitOperationDelete, stale),
            ]
            commit = api.create_commit(
                repo_id, operations, repo_type=repo_type, commit_message="Upload with statetrack"
            )
            url = commit.commit_url
    sizes = {name: len(file) if isinstance(file, bytes) else file.stat().st_size for name, file in files.items()}
    return {"repo_id": repo_id, "repo_type": repo_type, "files": sizes, "url": url}


def check_login(repo_id: str) -> None:
    """Finds a missing, refused or read-only token, and creates nothing."""
    _check_id(repo_id)
    if not get_token():
        raise InputError("there is no Hub token; run `hf auth login`, or set HF_TOKEN")
    with _hub_errors("the Hub could not confirm the token"):
        account = HfApi().whoami()
    if account.get("auth", {}).get("accessToken", {}).get("role") == "read":
        raise InputError("the Hub token can only read; publishing needs one that can write")


def claim_repo(repo_id: str, repo_type: str, *, private: bool) -> str:
    """Creates the repository if need be. Returns its id, with the namespace."""
    check_login(repo_id)
    api, sdk = HfApi(), "static" if repo_type == "space" else None
    with _hub_errors(f"cannot create {repo_id}"):
        repo_id = api.create_repo(repo_id, repo_type=repo_type, private=private, space_sdk=sdk, exist_ok=True).repo_id
        exposed = private and not api.repo_info(repo_id, repo_type=repo_type).private
    if exposed:
        raise InputError(f"{repo_id} already exists and is public, so nothing private was sent to it")
    return repo_id


def _check_id(repo_id: str) -> None:
    try:
        validate_repo_id(repo_id)
    except ValueError as error:
        raise InputError(first_line(error)) from None


@contextmanager
def _hub_errors(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the client raises many kinds
        cause = first_line(error).replace(get_token() or "\0", "[token]")
        raise StateTrackError(f"{what}: {cause}") from None
