"""Publishes to the Hub. The token comes from HF_TOKEN or `hf auth login`, and is never passed or printed."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperation, CommitOperationAdd, CommitOperationDelete, HfApi, get_token
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.utils import validate_repo_id

from ..errors import InputError, StateTrackError, first_line, reasons
from ..storage.model_files import left_over
from .contents import Files, contents

logger = logging.getLogger(__name__)
CREATING_ROLES = ("contributor", "write", "admin")  # the members of an organisation who may create a repository


def push(
    folder: str | os.PathLike, repo_id: str, *, private: bool | None = None, dry_run: bool = False
) -> dict[str, Any]:
    """Uploads a model, a corpus or the metric to the Hub, in one commit.

    Args:
        folder: What to publish. Nothing in it changes.
        repo_id: The repository, as `namespace/name`, or as `name` in your own namespace. It is created if need be.
        private: Whether a new repository is private or public. None leaves that to the Hub, which follows an
            organisation's default. An existing repository stays as it is, and True refuses one that is public.
        dry_run: Whether only to list what would go. That needs no token.

    Returns:
        The `repo_id` and `repo_type`, the sizes of the `files` by name, and the commit's `url`.
    """
    _check_id(repo_id)
    repo_type, files = contents(Path(folder), repo_id)
    url = None
    if not dry_run:
        _account()
        repo_id = _create(repo_id, repo_type, private)
        _check_visibility(repo_id, repo_type, private)
        files = contents(Path(folder), repo_id).files  # again, since the id in the card may have gained its namespace
        url = _commit(repo_id, repo_type, files)
    sizes = {name: len(file) if isinstance(file, bytes) else file.stat().st_size for name, file in files.items()}
    return {"repo_id": repo_id, "repo_type": repo_type, "files": sizes, "url": url}


def check_can_push(repo_id: str, *, private: bool | None = None) -> None:
    """Raises now if the Hub would refuse a model later, so that nobody trains one only to learn that.

    Nothing is created where the account shows that it may create the repository. Otherwise only trying can tell, and
    if the Hub allows it, the empty repository stays.

    Args:
        repo_id: The model's repository, as for `push`.
        private: Its visibility, as for `push`.
    """
    _check_id(repo_id)
    account = _account()
    if "/" not in repo_id:
        repo_id = f"{account['name']}/{repo_id}"
    with _hub_errors(f"the Hub token cannot write to {repo_id}"):
        if not _may_write(repo_id) and not _may_create(account, namespace=repo_id.partition("/")[0]):
            with _tolerating(HTTPStatus.CONFLICT):  # with exist_ok, a refusal would pass if the repository can be read
                HfApi().create_repo(repo_id, private=private)
        exists = HfApi().repo_exists(repo_id)
    if exists:
        _check_visibility(repo_id, "model", private)


def _check_id(repo_id: str) -> None:
    try:
        validate_repo_id(repo_id)
    except ValueError as error:
        raise InputError(first_line(error)) from None


def _account() -> dict[str, Any]:
    """Returns what the Hub knows of the token and its owner. Refuses a token that is missing, wrong or read-only."""
    if not get_token():
        raise InputError("there is no Hub token; run `hf auth login`, or set HF_TOKEN")
    with _hub_errors("the Hub could not confirm the token"):
        account = HfApi().whoami()
    if _token(account).get("role") == "read":
        raise InputError("the Hub token can only read; publishing needs one that can write")
    return account


def _token(account: dict[str, Any]) -> dict[str, Any]:
    return account.get("auth", {}).get("accessToken", {})


def _may_write(repo_id: str) -> bool:
    """Asks the Hub about an existing model. Returns False if it shows none, and raises if it forbids writing."""
    with _tolerating(HTTPStatus.UNAUTHORIZED, HTTPStatus.NOT_FOUND):
        HfApi().auth_check(repo_id, write=True)
        return True
    return False


def _may_create(account: dict[str, Any], namespace: str) -> bool:
    """Returns True if both the account and its token are known to have the right to create in a namespace."""
    organisations = [each["name"] for each in account.get("orgs", []) if each.get("roleInOrg") in CREATING_ROLES]
    if namespace not in (account["name"], *organisations):
        return False
    token = _token(account)
    scopes = (token.get("fineGrained") or {}).get("scoped", [])
    writable = [scope["entity"].get("name") for scope in scopes if "repo.write" in scope["permissions"]]
    return token.get("role") == "write" or namespace in writable


def _create(repo_id: str, repo_type: str, private: bool | None) -> str:
    """Creates the repository if need be. Returns its id, with the namespace."""
    sdk = "static" if repo_type == "space" else None
    with _hub_errors(f"cannot create {repo_id}"):
        return HfApi().create_repo(repo_id, repo_type=repo_type, private=private, space_sdk=sdk, exist_ok=True).repo_id


def _check_visibility(repo_id: str, repo_type: str, private: bool | None) -> None:
    """Compares an existing repository's visibility with the one that was asked for, and never changes it."""
    if private is None:
        return
    with _hub_errors(f"cannot look up {repo_id}"):
        is_private = HfApi().repo_info(repo_id, repo_type=repo_type).private
    if private and not is_private:
        raise InputError(f"{repo_id} already exists and is public, so nothing private was sent to it")
    if is_private and not private:
        logger.warning("%s already exists and stays private. Its settings on the Hub can make it public.", repo_id)


def _commit(repo_id: str, repo_type: str, files: Files) -> str:
    """Adds the files, and removes what would be left of an older model. Returns the commit's URL."""
    api = HfApi()
    with _hub_errors(f"the upload to {repo_id} failed, and can be repeated with `statetrack push`"):
        operations: list[CommitOperation] = [CommitOperationAdd(name, file) for name, file in files.items()]
        if repo_type == "model":
            operations += [CommitOperationDelete(name) for name in left_over(api.list_repo_files(repo_id), files)]
        commit = api.create_commit(repo_id, operations, repo_type=repo_type, commit_message="Upload with statetrack")
    return commit.commit_url


@contextmanager
def _tolerating(*statuses: HTTPStatus) -> Iterator[None]:
    """Ends the block quietly if the Hub answers with one of these statuses."""
    try:
        yield
    except HfHubHTTPError as error:
        if error.response.status_code not in statuses:
            raise


@contextmanager
def _hub_errors(what: str) -> Iterator[None]:
    """Reports a failure in one line, with all of the Hub's reasons."""
    try:
        yield
    except Exception as error:  # the client raises many kinds
        said = reasons(error)
        if token := get_token():
            said = said.replace(token, "[token]")
        raise StateTrackError(f"{what}: {said}") from None
